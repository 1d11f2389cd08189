//! Text on its way in from files, and out to people.

use std::borrow::Cow;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::error;

/// Reads a text file as editors save it: UTF-8, or UTF-8 or UTF-16 after a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        _ => Err("the text is not UTF-8; save the file as UTF-8"),
    }
}

/// Reads a file of the user's and [decodes](decode) it. Its lines then end in a line feed alone.
pub fn read(path: &Path) -> crate::Result<String> {
    let unreadable = |cause: &dyn std::fmt::Display| error!(InvalidConfig, "cannot read {}: {cause}", path.display());
    let bytes = std::fs::read(path).map_err(|cause| unreadable(&cause))?;
    Ok(decode(&bytes).map_err(|cause| unreadable(&cause))?.replace("\r\n", "\n"))
}

/// The error says what is wrong, and on which line where TOML can tell. It may quote the text.
pub(crate) fn from_toml<T: DeserializeOwned>(toml: &str) -> Result<T, String> {
    toml::from_str(toml).map_err(|error| match error.span() {
        Some(span) => format!("line {}: {}", line_at(toml, span.start), error.message()),
        None => error.message().to_owned(),
    })
}

/// Whether `c` can start a terminal escape sequence or move the cursor. Line feeds and tabs do not count.
fn is_terminal_control(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

/// Writes each control character and bidirectional mark as `\uXXXX`. JSON stays JSON with the same meaning.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape_matching(text, |c| is_terminal_control(c) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
}

/// As [`printable`], for text that a program reads: bidirectional marks are part of names and messages, and stay.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    escape_matching(text, is_terminal_control)
}

fn escape_matching(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if needs_escape(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// As [`printable`], on one line.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// At most `bytes` of `text`, with `…` for what is cut.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        Cow::Borrowed(text)
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
    }
}

/// A number of bytes for a person to read.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
    .replace(".0 ", " ")
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// The known name that `wrong` is most likely a slip for.
pub(crate) fn near_miss<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(&wrong, name), name));
    distances.filter(|&(distance, name)| distance <= 1 + name.len() / 8).min().map(|(_, name)| name)
}

/// Names joined by commas, or `none`.
pub(crate) fn list(names: impl IntoIterator<Item: ToString>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_become_text() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\u{202e}好\r\n\tb"), "a\\u001b[2J\\u000d\\u009b\\u202e好\n\tb");
        assert_eq!(one_line("a\nb"), "a\\nb");
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        assert_eq!(decode(b"\xef\xbb\xbfa").unwrap(), "a");
        assert_eq!(decode(b"\xff\xfea\0").unwrap(), "a");
        assert!(decode(b"\xd5\xc5\xc8\xfd").is_err());
    }

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clip("你好", 4), "你…");
        assert_eq!(clip("你好", 6), "你好");
    }
}
