//! Bounds an answer that is far longer than the prompt requested.

/// A requested length counts Chinese characters or words. In a script that separates words with spaces, this many
/// characters count as one word, so that text without any space is bounded too.
const CHARS_PER_WORD: u64 = 8;
/// The overshoot that is always allowed, because models exceed a small length by the largest factor.
const MIN_OVERSHOOT: u64 = 100;

/// Returns the longest prefix of `text` within twice `requested_length`.
pub(super) fn truncate_text(text: &str, requested_length: u32) -> &str {
    let requested_length = u64::from(requested_length);
    let max_weight = (requested_length + requested_length.max(MIN_OVERSHOOT)) * CHARS_PER_WORD;
    let mut weight = 0;
    let first_excess = text.char_indices().find(|&(_, character)| {
        // U+2E80 is the start of the CJK blocks.
        weight += if character >= '\u{2e80}' { CHARS_PER_WORD } else { 1 };
        weight > max_weight
    });
    first_excess.map_or(text, |(index, _)| text[..index].trim_end())
}

#[cfg(test)]
mod tests {
    use super::truncate_text;

    #[test]
    fn only_a_large_overshoot_is_truncated() {
        for text in ["猫".repeat(600), "kitten ".repeat(450), "котёнок ".repeat(450)] {
            assert_eq!(truncate_text(&text, 300), text);
        }
        assert_eq!(truncate_text(&"猫".repeat(601), 300), "猫".repeat(600));
        assert_eq!(truncate_text(&"猫".repeat(601), 10), "猫".repeat(110));
        assert_eq!(truncate_text(&"!".repeat(20_000), 300).len(), 4800);
        assert_eq!(truncate_text("猫", u32::MAX), "猫");
    }
}
