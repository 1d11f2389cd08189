//! Edits the control words of RTF that the library would drop or misread, and truncates it.
//!
//! The library tracks bold and italic through groups and styles, but not raised, lowered or hidden text. Since bold and
//! italic are not written, they carry those three instead.

use chatdock_sdk::Result;
use document::inline::Script;
use document::{CUT, damage_error, marks};

/// Decodes the style of a run of rewritten RTF. `None` is hidden text.
pub fn decode_script(is_bold: bool, is_italic: bool) -> Option<Script> {
    (!(is_bold && is_italic)).then(|| Script::from_flags(is_bold, is_italic))
}

/// Returns the edited copy of `rtf`, with enough paragraphs for an excerpt of `max_chars` characters.
pub fn rewrite(rtf: &[u8], max_chars: usize) -> Result<Vec<u8>> {
    let (mut output, mut rest) = (Vec::new(), rtf);
    let (mut depth, mut paragraph_count) = (0usize, 0);
    let mut has_offset = false;
    while let Some((token, word, parameter)) = split_token(&mut rest) {
        let is_on = parameter != Some(0);
        // `\up0` ends only what `\up` began: Word also writes it after `\super`.
        let ends_offset = matches!(word, b"up" | b"dn") && !is_on && std::mem::take(&mut has_offset);
        has_offset |= matches!(word, b"up" | b"dn") && is_on;
        let replacement = match word {
            _ if ends_offset => r"\b0\i0 ".to_owned(),
            b"b" | b"i" => r"\ltrch ".to_owned(),
            b"super" | b"up" if is_on => r"\b\i0 ".to_owned(),
            b"sub" | b"dn" if is_on => r"\b0\i ".to_owned(),
            b"v" | b"deleted" if is_on => r"\b\i ".to_owned(),
            b"nosupersub" | b"super" | b"sub" | b"v" | b"deleted" => r"\b0\i0 ".to_owned(),
            b"header" | b"headerf" | b"headerl" | b"headerr" => start_note(marks::HEADER),
            b"footer" | b"footerf" | b"footerl" | b"footerr" => start_note(marks::FOOTER),
            b"annotation" => {
                output.truncate(output.trim_ascii_end().trim_suffix(br"\*").len());
                start_note(marks::COMMENT)
            }
            b"par" | b"cell" if paragraph_count > max_chars => {
                output.extend(
                    token
                        .iter()
                        .copied()
                        .chain(format!(r"{{\plain{}}}{}", encode_text(&CUT.to_string()), "}".repeat(depth)).bytes()),
                );
                return Ok(output);
            }
            _ => {
                paragraph_count += usize::from(matches!(word, b"par" | b"cell"));
                output.extend_from_slice(token);
                match token {
                    b"{" => depth += 1,
                    b"}" if depth <= 1 => return Ok(output),
                    b"}" => depth -= 1,
                    _ => {}
                }
                continue;
            }
        };
        output.extend(replacement.bytes());
    }
    Err(damage_error("the RTF ends inside a group"))
}

fn start_note(label: &str) -> String {
    format!(r"\footnote{{\plain{}}}", encode_text(label))
}

fn encode_text(text: &str) -> String {
    format!(r"\uc0{}", text.encode_utf16().map(|unit| format!(r"\u{} ", unit.cast_signed())).collect::<String>())
}

/// Removes the next token from `rest`. Returns it, and its name and parameter if it is a control word.
fn split_token<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8], Option<i64>)> {
    let input = *rest;
    let count_while =
        |start: usize, accepts: fn(&u8) -> bool| input[start..].iter().take_while(|byte| accepts(byte)).count();
    let (mut word, mut parameter) = (&input[..0], None);
    let length = match input {
        [] => return None,
        [b'\\', letter, ..] if letter.is_ascii_alphabetic() => {
            let word_end = 1 + count_while(1, u8::is_ascii_alphabetic);
            let digits_start = word_end + usize::from(input.get(word_end) == Some(&b'-'));
            let end = digits_start + count_while(digits_start, u8::is_ascii_digit);
            word = &input[1..word_end];
            parameter = str::from_utf8(&input[word_end..end]).ok().and_then(|digits| digits.parse().ok());
            // The parameter of `\bin` is the length of the binary data that follows it.
            let binary_length = parameter.filter(|_| word == b"bin").and_then(|length| usize::try_from(length).ok());
            (end + usize::from(input.get(end) == Some(&b' '))).saturating_add(binary_length.unwrap_or(0))
        }
        [b'\\', ..] => 2,
        [b'{' | b'}', ..] => 1,
        _ => count_while(0, |byte| !b"\\{}".contains(byte)),
    };
    Some((rest.split_off(..length.min(input.len()))?, word, parameter))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn escaped_and_binary_text_is_never_edited(body in r"(\\\\b |\\\{|\\\}|\\bin3 \\v\}|\\fs-2 |\{x\}|\\'e9|山){0,12}") {
            let rtf = format!(r"{{\rtf1 {body}}}");
            prop_assert_eq!(rewrite(rtf.as_bytes(), 99).unwrap(), rtf.as_bytes());
        }
    }
}
