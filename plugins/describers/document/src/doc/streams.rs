//! The structures of a Word 97 file that the library does not expose: text positions, styles and property pages.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::compound::{read_u16, read_u32};

// Offsets in the file header. Each of a structure holds its offset in the table stream, then its length.
const TEXT_LENGTH: usize = 0x4c;
const STYLE_SHEET: usize = 0xa2;
const FOOTNOTE_REFERENCES: usize = 0xaa;
const CHARACTER_PAGES: usize = 0xfa;
const PARAGRAPH_PAGES: usize = 0x102;
const PIECE_TABLE: usize = 0x1a2;
const ENDNOTE_REFERENCES: usize = 0x20a;

const PAGE_BYTES: usize = 512;
const COMPRESSED_FLAG: usize = 1 << 30;
/// Bounds the search through the styles that a style is based on, which may form a cycle.
const MAX_STYLE_DEPTH: usize = 20;

// The codes of properties.
const CHARACTER_STYLE: u16 = 0x4a30;
const TABLE_DEFINITION: u16 = 0xd608;
/// Hidden, struck, doubly struck, and raised or lowered. Each has an operand of one byte.
const MEANINGFUL_PROPERTIES: [u16; 4] = [0x083c, 0x0837, 0x2a53, 0x2a48];

const NOTE_REFERENCE: u8 = 2;
/// Control characters that the library keeps, in place of the note references that it drops.
pub const FOOTNOTE_MARK: char = '\u{3}';
pub const ENDNOTE_MARK: char = '\u{4}';

pub struct Streams<'a> {
    pub main: &'a [u8],
    pub table: &'a [u8],
}

#[derive(Default)]
pub struct Style<'a> {
    base_index: usize,
    /// The paragraph properties of a paragraph style, or the character properties of a character style.
    properties: &'a [u8],
}

pub struct ParagraphFormat<'a> {
    /// Where the text that it applies to ends in the main stream.
    pub end_offset: usize,
    pub style_index: usize,
    pub properties: &'a [u8],
}

impl<'a> Streams<'a> {
    /// The part of the table stream that the header locates at `header_offset`.
    pub fn get_range(&self, header_offset: usize) -> Option<Range<usize>> {
        let start = read_u32(self.main, header_offset)?;
        Some(start..start.checked_add(read_u32(self.main, header_offset + 4)?)?)
    }

    pub fn get_structure(&self, header_offset: usize) -> Option<&'a [u8]> {
        self.table.get(self.get_range(header_offset)?)
    }

    /// The offset in the main stream and the character of each UTF-16 code unit of the body.
    pub fn read_text(&self) -> Option<Vec<(usize, char)>> {
        let mut pieces = self.get_structure(PIECE_TABLE)?;
        while pieces.first() == Some(&1) {
            pieces = pieces.get(3 + usize::from(read_u16(pieces, 1)?)..)?;
        }
        let (length, pieces) = (read_u32(self.main, TEXT_LENGTH)?.min(self.main.len()), pieces.get(5..)?);
        let (piece_count, mut text) = (pieces.len().checked_sub(4)? / 12, Vec::new());
        for index in 0..piece_count {
            let location = read_u32(pieces, 4 * (piece_count + 1) + 8 * index + 2)?;
            for position in 0..read_u32(pieces, 4 * (index + 1))?.min(length).saturating_sub(text.len()) {
                text.push(if location & COMPRESSED_FLAG == 0 {
                    let offset = location.checked_add(2 * position)?;
                    (offset, char::from_u32(read_u16(self.main, offset)?.into()).unwrap_or(' '))
                } else {
                    let offset = (location ^ COMPRESSED_FLAG) / 2 + position;
                    let bytes = self.main.get(offset..=offset)?;
                    (offset, encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.chars().next()?)
                });
            }
        }
        Some(text)
    }

    pub fn read_styles(&self) -> Option<Vec<Style<'a>>> {
        let sheet = self.get_structure(STYLE_SHEET)?;
        let (mut offset, name_offset) = (2 + usize::from(read_u16(sheet, 0)?), usize::from(read_u16(sheet, 4)?));
        let parse_style = |definition: &'a [u8]| {
            let (kind_and_base, name_length) = (read_u16(definition, 2)?, read_u16(definition, name_offset)?);
            let properties = read_sized(definition, name_offset + 4 + 2 * usize::from(name_length))?;
            // A paragraph style's properties follow its own index.
            let properties = if kind_and_base & 0xf == 1 { properties.get(2..)? } else { properties };
            Some(Style { base_index: usize::from(kind_and_base >> 4), properties })
        };
        let read_style = |_| {
            let definition = read_sized(sheet, offset)?;
            offset += 2 + definition.len().next_multiple_of(2);
            Some(parse_style(definition).unwrap_or_default())
        };
        (0..read_u16(sheet, 2)?).map(read_style).collect()
    }

    /// The offset and content of each property page that the header lists at `header_offset`.
    fn read_pages(&self, header_offset: usize) -> Vec<(usize, &'a [u8])> {
        let index = self.get_structure(header_offset).unwrap_or_default();
        let count = index.len().saturating_sub(4) / 8;
        let offsets: BTreeSet<_> =
            (0..count).filter_map(|entry| read_u32(index, 4 * (count + 1 + entry))?.checked_mul(PAGE_BYTES)).collect();
        offsets.into_iter().filter_map(|offset| Some((offset, self.main.get(offset..)?.get(..PAGE_BYTES)?))).collect()
    }

    /// Sorted by `end_offset`.
    pub fn read_paragraph_formats(&self) -> Vec<ParagraphFormat<'a>> {
        let mut formats = Vec::new();
        for (_, page) in self.read_pages(PARAGRAPH_PAGES) {
            let count = usize::from(page[PAGE_BYTES - 1]);
            formats.extend((0..count).filter_map(|index| {
                let offset = 2 * usize::from(*page.get(4 * (count + 1) + 13 * index)?);
                let content = match page.get(offset..)? {
                    _ if offset == 0 => &[0, 0],
                    [0, word_count, rest @ ..] => rest.get(..2 * usize::from(*word_count))?,
                    [word_count, rest @ ..] => rest.get(..(2 * usize::from(*word_count)).checked_sub(1)?)?,
                    [] => return None,
                };
                let (end_offset, style_index) = (read_u32(page, 4 * (index + 1))?, read_u16(content, 0)?.into());
                Some(ParagraphFormat { end_offset, style_index, properties: content.get(2..)? })
            }));
        }
        formats.sort_by_key(|format| format.end_offset);
        formats
    }

    /// Replaces the note references of `text` with their marks in `copy`, a copy of the main stream.
    pub fn mark_note_references(&self, text: &[(usize, char)], copy: &mut [u8]) {
        for (header_offset, mark) in [(FOOTNOTE_REFERENCES, FOOTNOTE_MARK), (ENDNOTE_REFERENCES, ENDNOTE_MARK)] {
            let positions = self.get_structure(header_offset).unwrap_or_default();
            for index in 0..positions.len().saturating_sub(4) / 6 {
                if let Some(&(offset, character)) = read_u32(positions, 4 * index).and_then(|index| text.get(index))
                    && character == char::from(NOTE_REFERENCE)
                {
                    copy[offset] = mark as u8;
                }
            }
        }
    }

    /// Replaces a character style, which the library ignores, with its first meaningful property in `copy`.
    pub fn inline_character_styles(&self, styles: &[Style<'_>], copy: &mut [u8]) {
        for (page_offset, page) in self.read_pages(CHARACTER_PAGES) {
            let count = usize::from(page[PAGE_BYTES - 1]);
            let inline_style = |index| {
                let offset = Some(2 * usize::from(*page.get(4 * (count + 1) + index)?)).filter(|offset| *offset > 0)?;
                let properties = page.get(offset + 1..offset + 1 + usize::from(page[offset]))?;
                let style_index = read_u16(find_property(properties, CHARACTER_STYLE)?, 0)?.into();
                let (code, operand) = MEANINGFUL_PROPERTIES.into_iter().find_map(|code| {
                    Some((code, find_style_property(styles, style_index, code).filter(|operand| *operand != [0])?))
                })?;
                let mut inlined = [&[0][..], &code.to_le_bytes(), operand].concat();
                for (code, operand) in iterate_properties(properties).filter(|(code, _)| *code != CHARACTER_STYLE) {
                    inlined.extend([&code.to_le_bytes(), operand].concat());
                }
                inlined[0] = (inlined.len() - 1) as u8;
                Some((page_offset + offset, inlined))
            };
            for (offset, inlined) in (0..count).filter_map(inline_style) {
                copy[offset..][..inlined.len()].copy_from_slice(&inlined);
            }
        }
    }
}

/// The bytes that follow their 16-bit count at `offset`.
fn read_sized(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    bytes.get(offset + 2..)?.get(..read_u16(bytes, offset)?.into())
}

/// The code and operand of each property in `bytes`.
fn iterate_properties(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let code = read_u16(bytes, 0)?;
        let length = match code >> 13 {
            0 | 1 => 1,
            3 => 4,
            6 if code == TABLE_DEFINITION => usize::from(read_u16(bytes, 2)?) + 1,
            6 => usize::from(*bytes.get(2)?) + 1,
            7 => 3,
            _ => 2,
        };
        let (operand, rest) = bytes[2..].split_at_checked(length)?;
        bytes = rest;
        Some((code, operand))
    })
}

/// The operand of the last property with `code`.
pub fn find_property(properties: &[u8], code: u16) -> Option<&[u8]> {
    iterate_properties(properties).filter(|(found, _)| *found == code).last().map(|(_, operand)| operand)
}

/// As `find_property`, in the style at `index` and those that it is based on.
pub fn find_style_property<'a>(styles: &[Style<'a>], index: usize, code: u16) -> Option<&'a [u8]> {
    let ancestors = std::iter::successors(styles.get(index), |style| styles.get(style.base_index));
    ancestors.take(MAX_STYLE_DEPTH).find_map(|style| find_property(style.properties, code))
}
