//! Finds the member that a name means.

use std::borrow::Cow;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// Text from a row, which is copied only when JSON had to escape it.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Deserialize)]
pub struct Member<'a> {
    #[serde(borrow)]
    pub wechat_id: Option<Text<'a>>,
    pub remark: Option<Text<'a>>,
    pub nickname: Option<Text<'a>>,
}

fn text<'a>(column: &'a Option<Text<'_>>) -> &'a str {
    column.as_ref().map_or("", |text| &text.0)
}

/// How a member's name relates to the requested name, closest first.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum MatchKind {
    Equal,
    EqualWithoutAtSign,
    Partial,
}

/// Who a name was taken to mean.
#[derive(Debug, PartialEq, Serialize)]
pub struct Match<'a> {
    pub name: &'a str,
    pub wechat_id: &'a str,
    pub remark: &'a str,
    pub nickname: &'a str,
    #[serde(skip)]
    pub kind: MatchKind,
    /// Whether another member matched by the same rule.
    #[serde(skip)]
    pub is_tied: bool,
}

/// The names that are not blank, trimmed, each once.
pub fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut seen = std::collections::BTreeSet::new();
    names.map(|name| name.trim()).filter(|name| !name.is_empty() && seen.insert(fold_to_owned(name))).collect()
}

/// Finds the member that `name` means. A leading `@` is ignored unless a member's name equals `name` with it.
pub fn find_member<'a>(name: &'a str, members: &'a [Member<'_>]) -> Option<Match<'a>> {
    let query = fold_to_owned(name);
    let as_written = find_best_match(name, &query, members);
    if !query.starts_with('@') || as_written.as_ref().is_some_and(|found| found.kind == MatchKind::Equal) {
        return as_written;
    }
    let (_, without_at_sign) = name.split_once(['@', '＠', '﹫'])?;
    let found = find_best_match(name, &fold_to_owned(without_at_sign), members)?;
    Some(if found.kind == MatchKind::Equal { Match { kind: MatchKind::EqualWithoutAtSign, ..found } } else { found })
}

/// Ranks members by the folded `query`: an equal remark, an equal nickname, a remark that contains it, then a
/// nickname that does. The first member wins a tie.
fn find_best_match<'a>(name: &'a str, query: &str, members: &'a [Member<'_>]) -> Option<Match<'a>> {
    if query.is_empty() {
        return None;
    }
    let (mut buffer, finder) = (String::new(), Finder::new(query));
    let mut best: Option<((MatchKind, usize), Match<'_>)> = None;
    for member in members {
        let (remark, nickname) = (text(&member.remark), text(&member.nickname));
        for (column_index, column) in [remark, nickname].into_iter().enumerate().filter(|(_, text)| !text.is_empty()) {
            let candidate = fold_name(column, &mut buffer);
            let kind = match candidate.len().cmp(&query.len()) {
                std::cmp::Ordering::Equal if candidate == query => MatchKind::Equal,
                std::cmp::Ordering::Greater if finder.find(candidate.as_bytes()).is_some() => MatchKind::Partial,
                _ => continue,
            };
            let (rank, wechat_id) = ((kind, column_index), text(&member.wechat_id).trim());
            match &mut best {
                // Without an id there is nobody to notify.
                _ if wechat_id.is_empty() => {}
                Some((best_rank, _)) if *best_rank < rank => {}
                // One member can have duplicate rows.
                Some((best_rank, found)) if *best_rank == rank => found.is_tied |= found.wechat_id != wechat_id,
                _ => best = Some((rank, Match { name, wechat_id, remark, nickname, kind, is_tied: false })),
            }
        }
    }
    best.map(|(_, found)| found)
}

fn fold_to_owned(name: &str) -> String {
    fold_name(name, &mut String::new()).to_owned()
}

/// Removes differences of letter case, NFKC form, kind of quote, spacing and invisible characters. Accents are kept,
/// because they distinguish people.
fn fold_name<'a>(name: &'a str, buffer: &'a mut String) -> &'a str {
    let name = name.trim();
    if !needs_unicode_folding(name) {
        buffer.clear();
        buffer.push_str(name);
        buffer.make_ascii_lowercase();
        return buffer;
    }
    fold_unicode(name, buffer);
    // A name of only invisible characters can still be matched as it is written.
    if buffer.is_empty() { name } else { buffer }
}

/// Whether folding `name` takes more than ASCII case conversion. This runs on every member's name in every call, and
/// spares ordinary names the Unicode table lookups.
pub fn needs_unicode_folding(name: &str) -> bool {
    let mut previous = ' ';
    name.chars().any(|character| match (std::mem::replace(&mut previous, character), character) {
        (' ', ' ') | (_, '"' | '`') => true,
        (_, ' '..='~' | '\u{4e00}'..='\u{9fff}' | '\u{1f300}'..='\u{1faff}') => false,
        _ => true,
    })
}

/// Replaces the content of `buffer` with the folded `name`.
pub fn fold_unicode(name: &str, buffer: &mut String) {
    // Quotes are folded before NFKC too, which would turn `´` into a space and a combining accent.
    let normalized = name.chars().filter(|&character| !is_invisible(character)).map(fold_quote).nfkc().map(fold_quote);
    // The detour through upper case also equates `ς` with `σ`, and `ß` with `ss`.
    let caseless = normalized.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    buffer.clear();
    for character in caseless {
        if !character.is_whitespace() {
            buffer.push(character);
        } else if !buffer.is_empty() && !buffer.ends_with(' ') {
            buffer.push(' ');
        }
    }
    buffer.truncate(buffer.trim_end().len());
}

fn fold_quote(character: char) -> char {
    match character {
        '"' | '`' | '´' | 'ʹ'..='ʽ' | '‘'..='‟' | '′' | '″' | '«' | '»' | '‹' | '›' | '「'..='』' | '〝'..='〟' => {
            '\''
        }
        _ => character,
    }
}

/// Unicode's default ignorable code points, and the control characters that are not whitespace.
fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}'
    ) || (character.is_control() && !character.is_whitespace())
}
