//! Adds list numbers and note references to the library's model of a Word 97 file.

use std::collections::HashMap;

use office_oxide::ir::{DocumentIR, Element, InlineContent, List, TextSpan};

use super::lists::{ParagraphNumber, compute_key};
use super::streams::{ENDNOTE_MARK, FOOTNOTE_MARK};

/// A noncharacter between a list item's number and its text.
pub const MARKER_END: char = '\u{fdd3}';

/// A paragraph's content, and whether it is a list item.
type Inlines<'a> = (&'a mut Vec<InlineContent>, bool);

/// Starts each paragraph with its number from `numbers`.
///
/// A numbered paragraph that is not in `model` has deleted or hidden text. The numbers after it are uncertain, and omitted.
pub fn insert_numbers(model: &mut DocumentIR, numbers: Vec<ParagraphNumber>) {
    let (mut paragraphs_by_key, mut counts) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, usize>::new());
    for paragraph in collect_body(model).into_iter().rev() {
        let text: String = iterate_texts(paragraph.0).map(|text| text.as_str()).collect();
        paragraphs_by_key.entry(compute_key(&text)).or_default().push(paragraph);
    }
    numbers.iter().for_each(|number| *counts.entry(&number.key).or_default() += 1);
    paragraphs_by_key.retain(|key, paragraphs| counts.get(key) == Some(&paragraphs.len()));
    for ParagraphNumber { key, marker } in numbers.iter().filter(|number| !number.key.is_empty()) {
        match (paragraphs_by_key.get_mut(key).and_then(Vec::pop), marker) {
            (Some((content, is_item)), Some(marker)) => {
                let text = format!("{marker}{}", if is_item { MARKER_END } else { ' ' });
                content.insert(0, InlineContent::Text(TextSpan::plain(text)));
            }
            (None, Some(_)) => break,
            (_, None) => {}
        }
    }
}

/// Numbers the notes from 1, and replaces their marks with references if each note has one.
pub fn link_notes(model: &mut DocumentIR) {
    for (mark, prefix) in [(FOOTNOTE_MARK, ""), (ENDNOTE_MARK, "e")] {
        let mut note_count = 0;
        for element in model.sections.iter_mut().flat_map(|section| &mut section.elements) {
            let note = match element {
                Element::Footnote(note) if mark == FOOTNOTE_MARK => note,
                Element::Endnote(note) if mark == ENDNOTE_MARK && note.marker.as_deref() == Some("endnote") => note,
                _ => continue,
            };
            note_count += 1;
            note.id = note_count;
        }
        let spans =
            collect_body(model).into_iter().flat_map(|(content, _)| content).filter_map(|inline| match inline {
                InlineContent::Text(span) if span.text.contains(mark) => Some(span),
                _ => None,
            });
        let spans: Vec<_> = spans.collect();
        let is_complete =
            spans.iter().map(|span| span.text.matches(mark).count()).sum::<usize>() == note_count as usize;
        let mut references = (1..).map(|id| if is_complete { format!("[^{prefix}{id}]") } else { String::new() });
        for span in spans {
            let replace_mark =
                |character| if character == mark { references.next() } else { Some(String::from(character)) };
            span.text = span.text.chars().filter_map(replace_mark).collect();
            span.vertical_align = None;
        }
    }
}

fn iterate_texts(content: &[InlineContent]) -> impl Iterator<Item = &String> {
    content.iter().filter_map(|inline| if let InlineContent::Text(span) = inline { Some(&span.text) } else { None })
}

/// The paragraphs of the body in reading order, without those of text boxes and notes.
fn collect_body(model: &mut DocumentIR) -> Vec<Inlines<'_>> {
    let mut paragraphs = Vec::new();
    model.sections.iter_mut().for_each(|section| collect_paragraphs(&mut section.elements, false, &mut paragraphs));
    paragraphs
}

fn collect_paragraphs<'a>(elements: &'a mut [Element], is_item: bool, paragraphs: &mut Vec<Inlines<'a>>) {
    for element in elements {
        match element {
            Element::Heading(heading) => paragraphs.push((&mut heading.content, is_item)),
            Element::Paragraph(paragraph) => paragraphs.push((&mut paragraph.content, is_item)),
            Element::List(list) => collect_items(list, paragraphs),
            Element::Table(table) => {
                let cells = table.rows.iter_mut().flat_map(|row| &mut row.cells);
                cells.for_each(|cell| collect_paragraphs(&mut cell.content, false, paragraphs));
            }
            _ => {}
        }
    }
}

/// Also removes the library's numbers.
fn collect_items<'a>(list: &'a mut List, paragraphs: &mut Vec<Inlines<'a>>) {
    list.ordered = false;
    for item in &mut list.items {
        collect_paragraphs(&mut item.content, true, paragraphs);
        if let Some(nested) = &mut item.nested {
            collect_items(nested, paragraphs);
        }
    }
}
