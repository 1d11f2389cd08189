//! Names the usual causes of a TOML syntax error, which the parser reports only as an unexpected token.

/// Characters that input methods and word processors substitute, each with the ASCII character that was meant.
const LOOKALIKES: [(&str, &str, char); 11] = [
    ("“”„＂", "a curly quotation mark", '"'),
    ("‘’＇", "a curly quotation mark", '\''),
    ("，、", "a full-width comma", ','),
    ("＝", "a full-width equals sign", '='),
    ("。．", "a full-width period", '.'),
    ("［【", "a full-width bracket", '['),
    ("］】", "a full-width bracket", ']'),
    ("｛", "a full-width brace", '{'),
    ("｝", "a full-width brace", '}'),
    ("＃", "a full-width number sign", '#'),
    ("\u{3000}\u{a0}\u{200b}\u{feff}", "a non-ASCII space", ' '),
];

/// The likely cause of the parser's error `message` about `line`, with its fix. It quotes at most one punctuation mark.
pub(super) fn explain_syntax_error(line: &str, message: &str) -> Option<String> {
    if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) {
        let cause = "between double quotes a backslash starts an escape; write a Windows path between single quotes";
        return Some(format!("{message}; {cause}"));
    }
    if line.trim_start().starts_with("```") {
        return Some("this line is a Markdown code fence; remove it".to_owned());
    }
    strip_strings(line).chars().find_map(|found| {
        let (_, name, meant) = LOOKALIKES.iter().find(|(characters, ..)| characters.contains(found))?;
        Some(format!("`{found}` (U+{:04X}) is {name}; replace it with the ASCII `{meant}`", u32::from(found)))
    })
}

/// `line` without its strings and its comment. Of an unterminated string, only the non-ASCII quotation marks remain.
fn strip_strings(line: &str) -> String {
    let (mut syntax, mut string) = (String::new(), String::new());
    let (mut characters, mut open_quote) = (line.chars(), None);
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (None, '#') => break,
            (None, '"' | '\'') => open_quote = Some(character),
            (None, _) => syntax.push(character),
            (Some('"'), '\\') => string.extend(characters.next()),
            (Some(quote), _) if quote == character => (open_quote, string) = (None, String::new()),
            (Some(_), _) => string.push(character),
        }
    }
    let is_quotation_mark = |found: &char| LOOKALIKES[..2].iter().any(|(characters, ..)| characters.contains(*found));
    syntax.extend(string.chars().filter(is_quotation_mark));
    syntax
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_punctuation_outside_strings_and_comments_is_reported(text in "[a“”，。# ]{0,8}") {
            prop_assert_eq!(explain_syntax_error(&format!("a = \"{text}\\\"\" '{text}' # {text}"), ""), None);
            let cause = explain_syntax_error(&format!("a = ['{text}'＝ 1]"), "").unwrap();
            prop_assert!(cause.contains("full-width equals sign"));
        }
    }
}
