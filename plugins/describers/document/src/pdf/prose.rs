//! Corrects the library's paragraphs: it leaves a space in a word that a line end splits, and misses some raised text.

use std::collections::HashSet;

use unpdf::{Block, InlineContent, Page};

use super::rows::{Segment, join_spans, mark_scripts, remove_spaces};
use super::tables::get_block_text;

const SOFT_HYPHEN: char = '\u{ad}';
const HYPHENS: [char; 3] = ['-', '\u{2010}', SOFT_HYPHEN];
/// A hyphen before one of these is suspended, as in `single- or multi-turn`.
const CONJUNCTIONS: [&str; 9] = ["and", "or", "to", "und", "oder", "bis", "en", "of", "och"];

/// Marks each raised or lowered span of `rows` that is plain text in `page`'s paragraphs.
pub fn restore_scripts(page: &mut Page, rows: &[Vec<Segment>]) {
    // The sizes and baselines of an OCR layer vary from glyph to glyph.
    if page.invisible_text_chars > 0 {
        return;
    }
    let page_text: String = page.elements.iter().map(|block| remove_spaces(&get_block_text(block))).collect();
    for segment in rows.iter().flatten() {
        let mut marked = segment.clone();
        mark_scripts(&mut marked);
        // From the right, so that the text before each span is still unmarked.
        for index in (1..segment.len()).rev().filter(|&index| marked[index].text != segment[index].text) {
            let (base, script) = (segment[index - 1].text.trim_start(), segment[index].text.trim_end());
            let plain = format!("{base}{script}");
            // Otherwise an ordinary `106` could be taken for `10^6`.
            if !base.is_empty()
                && page_text.matches(&remove_spaces(&plain)).count() == 1
                && let Some(text) = iterate_runs(page).find(|text| text.contains(&plain))
            {
                *text = text.replacen(&plain, &format!("{base}{}", marked[index].text.trim_end()), 1);
            }
        }
    }
}

/// Joins the words that are hyphenated at the line ends of `rows`.
///
/// The hyphen may belong to the word, so it is removed only if it is soft or the page also has the word without it.
pub fn join_hyphenated_words(page: &mut Page, rows: &[Vec<Segment>]) {
    let lines: Vec<_> = rows.iter().flatten().map(join_spans).collect();
    let line_ends: HashSet<_> = lines
        .iter()
        .filter_map(|line| line.split_whitespace().next_back())
        .filter(|word| word.strip_suffix(HYPHENS).is_some_and(|stem| stem.ends_with(char::is_alphanumeric)))
        .collect();
    let normalize_word = |word: &str| word.trim_matches(|character: char| !character.is_alphabetic()).to_lowercase();
    let page_words: HashSet<_> = lines.iter().flat_map(|line| line.split_whitespace()).map(normalize_word).collect();
    for text in iterate_runs(page) {
        let words: Vec<_> = text.split(' ').collect();
        let mut joined = words[0].to_owned();
        for &[previous, word] in words.array_windows() {
            if !line_ends.contains(previous) || word.is_empty() || CONJUNCTIONS.contains(&word) {
                joined.push(' ');
            } else if previous.ends_with(SOFT_HYPHEN)
                || (previous.trim_end_matches(HYPHENS).ends_with(char::is_alphabetic)
                    && word.starts_with(char::is_lowercase)
                    && page_words.contains(&normalize_word(&[previous.trim_end_matches(HYPHENS), word].concat())))
            {
                joined.pop();
            }
            joined.push_str(word);
        }
        *text = joined;
    }
}

/// The text of each run in `page`'s paragraphs.
fn iterate_runs(page: &mut Page) -> impl Iterator<Item = &mut String> {
    let paragraphs = page.elements.iter_mut().filter_map(|block| match block {
        Block::Paragraph(paragraph) => Some(paragraph),
        _ => None,
    });
    paragraphs.flat_map(|paragraph| &mut paragraph.content).filter_map(|inline| match inline {
        InlineContent::Text(run) => Some(&mut run.text),
        _ => None,
    })
}
