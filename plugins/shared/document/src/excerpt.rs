//! The start of a document's text. Readers stop once it is cut, so a huge document costs no more than a short one.

use crate::inline::SCRIPT_END;

/// A noncharacter that cuts the excerpt that it is pushed to. It passes through a parser from where the input was truncated.
pub const CUT: char = '\u{fdd0}';

/// Text with a limit on its length.
pub struct Excerpt {
    text: String,
    remaining_chars: usize,
    is_cut: bool,
    /// White space that is kept only if more text follows.
    gap: String,
    is_after_script: bool,
    is_in_list: bool,
}

impl Excerpt {
    /// Starts an excerpt of at most `max_chars` characters.
    pub fn new(max_chars: usize) -> Self {
        let (text, gap) = Default::default();
        Self { text, remaining_chars: max_chars, is_cut: false, gap, is_after_script: false, is_in_list: false }
    }

    /// Whether text was lost, so that further text is ignored.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Whether it has no text.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// How many more characters fit.
    pub fn remaining_chars(&self) -> usize {
        self.remaining_chars
    }

    /// Records that the document continues after what was read.
    pub fn cut(&mut self) {
        self.is_cut = true;
    }

    /// Appends `text` without control characters, trailing spaces and runs of empty lines.
    pub fn push(&mut self, text: &str) {
        for character in text.chars() {
            match character {
                _ if self.is_cut => return,
                CUT => self.is_cut = true,
                SCRIPT_END => self.is_after_script = true,
                '\n' | '\x0b' | '\x0c' => self.gap = if self.gap.starts_with('\n') { "\n\n" } else { "\n" }.to_owned(),
                ' ' | '\t' if self.gap.len() <= self.remaining_chars => self.gap.push(character),
                _ if character.is_control() || matches!(character, ' ' | '\u{feff}') => {}
                _ => self.write_char(character),
            }
        }
    }

    /// Appends `text` after an empty line, unless it is blank.
    pub fn push_block(&mut self, text: &str) {
        self.push_labelled("", text);
    }

    /// Appends `label` and `text` as one block, unless `text` is blank.
    pub fn push_labelled(&mut self, label: &str, text: &str) {
        if !text.trim().is_empty() {
            self.is_in_list = false;
            self.push("\n\n");
            self.push(label);
            self.push(text.trim());
        }
    }

    /// Appends a heading. `level` starts at 1.
    pub fn push_heading(&mut self, level: u8, text: &str) {
        self.push_labelled(&format!("{} ", "#".repeat(level.clamp(1, 6).into())), &text.replace('\n', " "));
    }

    /// Appends a list item. `depth` starts at 0.
    pub fn push_item(&mut self, depth: usize, marker: &str, text: &str) {
        if !text.trim().is_empty() {
            let indent = "  ".repeat(depth.min(8));
            self.push(if self.is_in_list { "\n" } else { "\n\n" });
            self.push(&format!("{indent}{marker} {}", text.trim().replace('\n', &format!("\n{indent}  "))));
            self.is_in_list = true;
        }
    }

    /// Returns what `write` writes to a separate excerpt with this one's remaining length, as for a table cell.
    pub fn render_nested(&self, write: impl FnOnce(&mut Self)) -> String {
        let mut nested = Self::new(self.remaining_chars);
        write(&mut nested);
        nested.text.extend(nested.is_cut.then_some(CUT));
        nested.text
    }

    /// Returns the text, if there is any, with `cut_mark` if it was cut.
    pub fn finish(self, cut_mark: &str) -> Option<String> {
        (!self.text.trim().is_empty()).then(|| self.text + if self.is_cut { cut_mark } else { "" })
    }

    fn write_char(&mut self, character: char) {
        // Without a space, `10^6` before `2` would read as `10^62`.
        let is_same_class = |last: char| {
            (last.is_ascii_digit() && character.is_ascii_digit())
                || (last.is_ascii_alphabetic() && character.is_ascii_alphabetic())
        };
        if std::mem::take(&mut self.is_after_script) && self.gap.is_empty() && self.text.ends_with(is_same_class) {
            self.gap.push(' ');
        }
        let gap = if self.text.is_empty() { self.gap.trim_start_matches(['\n', ' ']) } else { &self.gap };
        match self.remaining_chars.checked_sub(gap.len() + 1) {
            Some(remaining_chars) => {
                self.remaining_chars = remaining_chars;
                self.text.push_str(gap);
                self.text.push(character);
            }
            None => self.is_cut = true,
        }
        self.gap.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn limit_text(text: &str, max_chars: usize) -> Option<String> {
        let mut excerpt = Excerpt::new(max_chars);
        excerpt.push(text);
        excerpt.finish("…")
    }

    #[test]
    fn indents_are_kept_and_redundant_white_space_is_removed() {
        assert_eq!(limit_text("\n a \r\n\r\n\r\n\r\n  b\tc\x1b\n", 99).as_deref(), Some("a\n\n  b\tc"));
        assert_eq!(limit_text(" \n\u{3000}", 99), None);
    }

    #[test]
    fn a_cut_in_a_nested_excerpt_cuts_its_parent() {
        let mut excerpt = Excerpt::new(99);
        let nested = excerpt.render_nested(|nested| nested.push(&format!("a{CUT}b")));
        excerpt.push(&format!("{nested}c"));
        assert_eq!(excerpt.finish("…").as_deref(), Some("a…"));
    }

    proptest! {
        #![proptest_config(crate::seeded_config())]

        #[test]
        fn the_cut_is_marked_exactly_when_text_is_lost(text in "文[a文😀 \n]{0,30}", max_chars in 1..30usize) {
            let (whole, kept) = (limit_text(&text, 99).unwrap(), limit_text(&text, max_chars).unwrap());
            match kept.strip_suffix('…') {
                Some(kept) => prop_assert!(whole.starts_with(kept) && kept.chars().count() <= max_chars),
                None => prop_assert_eq!(&kept, &whole),
            }
            prop_assert_eq!(kept.ends_with('…'), whole.chars().count() > max_chars);
        }
    }
}
