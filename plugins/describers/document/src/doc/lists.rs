//! Computes the list numbers of a Word 97 file. The library takes them from the wrong list, and restarts them.

use document::xml::escape_text;
use office_oxide::docx::NumberingDefinitions;

use super::streams::{Streams, Style, find_property, find_style_property};
use crate::compound::{read_u16, read_u32};
use crate::numbering::ListCounters;

// Offsets in the file header.
const DEFINITIONS: usize = 0x2e2;
const INSTANCES: usize = 0x2ea;
// The codes of paragraph properties.
const LIST_ID: u16 = 0x460b;
const LIST_LEVEL: u16 = 0x260a;

const DEFINITION_BYTES: usize = 28;
const LEVEL_BYTES: usize = 28;
const INSTANCE_BYTES: usize = 16;
const OVERRIDE_BYTES: usize = 8;
/// Word's limit is lower.
const MAX_LEVEL_TEXT_CHARS: usize = 255;

pub struct ParagraphNumber {
    /// The result of `compute_key` for the paragraph's text.
    pub key: String,
    /// `None` for a bullet and outside lists.
    pub marker: Option<String>,
}

/// Identifies a paragraph in both the file and the library's model, which differ in white space and symbols.
pub fn compute_key(text: &str) -> String {
    text.chars().filter(|character| character.is_alphanumeric() && character.len_utf16() == 1).collect()
}

/// Each paragraph of `text`, the body of the file.
pub fn number_paragraphs(
    streams: &Streams<'_>,
    styles: &[Style<'_>],
    text: &[(usize, char)],
) -> Option<Vec<ParagraphNumber>> {
    let (definitions, formats) = (read_definitions(streams)?, streams.read_paragraph_formats());
    let mut counters = ListCounters::default();
    let mut count_paragraph = |mark_offset: usize| {
        let format = formats.get(formats.partition_point(|format| format.end_offset <= mark_offset))?;
        let get_property = |code| {
            find_property(format.properties, code).or_else(|| find_style_property(styles, format.style_index, code))
        };
        let list_id = read_u16(get_property(LIST_ID)?, 0)?.cast_signed().unsigned_abs();
        let level_index = get_property(LIST_LEVEL).map_or(0, |operand| operand[0]);
        counters.next_marker(&definitions, list_id.into(), level_index).filter(|marker| marker != "-")
    };
    // For each open field, whether its instruction has ended.
    let (mut fields, mut content, mut paragraphs) = (Vec::new(), String::new(), Vec::new());
    for &(offset, character) in text {
        match character {
            '\u{13}' => fields.push(false),
            '\u{14}' if let Some(has_result) = fields.last_mut() => *has_result = true,
            '\u{15}' => drop(fields.pop()),
            '\r' | '\u{7}' => {
                let key = compute_key(&std::mem::take(&mut content));
                paragraphs.push(ParagraphNumber { key, marker: count_paragraph(offset) });
            }
            _ if fields.iter().all(|has_result| *has_result) => content.push(character),
            _ => {}
        }
    }
    Some(paragraphs)
}

/// The library builds definitions only from a docx's XML, so they are converted to that.
fn read_definitions(streams: &Streams<'_>) -> Option<NumberingDefinitions> {
    let (headers, instances) = (streams.get_structure(DEFINITIONS)?, streams.get_structure(INSTANCES)?);
    let (count, mut xml) = (usize::from(read_u16(headers, 0)?), String::new());
    // The levels follow the headers, and are not counted in the structure's length.
    let mut levels = streams.table.get(streams.get_range(DEFINITIONS)?.start + 2 + count * DEFINITION_BYTES..)?;
    for header in headers[2..].as_chunks::<DEFINITION_BYTES>().0.iter().take(count) {
        let (id, level_count) = (read_u32(header, 0)?, if header[26] & 1 == 0 { 9 } else { 1 });
        let levels: String = (0..level_count).map(|index| convert_level(&mut levels, index)).collect::<Option<_>>()?;
        xml += &format!(r#"<w:abstractNum w:abstractNumId="{id}">{levels}</w:abstractNum>"#);
    }

    let headers_length = read_u32(instances, 0)?.checked_mul(INSTANCE_BYTES)?;
    let (headers, mut data) = instances.get(4..)?.split_at_checked(headers_length)?;
    for (id, header) in (1..).zip(headers.as_chunks::<INSTANCE_BYTES>().0) {
        // Each instance's data starts with a text position.
        data = data.get(4..).unwrap_or_default();
        let overrides: String = (0..header[12]).map(|_| convert_override(&mut data)).collect::<Option<_>>()?;
        let definition_id = read_u32(header, 0)?;
        xml += &format!(r#"<w:num w:numId="{id}"><w:abstractNumId w:val="{definition_id}"/>{overrides}</w:num>"#);
    }
    NumberingDefinitions::parse(format!("<w:numbering>{xml}</w:numbering>").as_bytes()).ok()
}

/// Consumes one level override from the start of `bytes`, and returns its XML.
fn convert_override(bytes: &mut &[u8]) -> Option<String> {
    let header = bytes.split_off(..OVERRIDE_BYTES)?;
    let (index, has_start, has_level) = (header[4] & 0xf, header[4] & 0x10 != 0, header[4] & 0x20 != 0);
    let start = read_u32(if has_level { bytes } else { header }, 0)?;
    let start = if has_start { format!(r#"<w:startOverride w:val="{start}"/>"#) } else { String::new() };
    let level = if has_level { convert_level(bytes, index)? } else { String::new() };
    Some(format!(r#"<w:lvlOverride w:ilvl="{index}">{start}{level}</w:lvlOverride>"#))
}

/// Consumes the level `index` from the start of `bytes`, and returns its XML.
fn convert_level(bytes: &mut &[u8], index: u8) -> Option<String> {
    let header = bytes.split_off(..LEVEL_BYTES)?;
    bytes.split_off(..usize::from(header[24]) + usize::from(header[25]))?;
    let length = usize::from(read_u16(bytes.split_off(..2)?, 0)?);
    let units = bytes.split_off(..2 * length)?.as_chunks::<2>().0.iter().take(MAX_LEVEL_TEXT_CHARS);
    let convert_unit = |unit: &[u8; 2]| match u16::from_le_bytes(*unit) {
        level_index @ 0..9 => format!("%{}", level_index + 1),
        unit => String::from_utf16_lossy(&[unit]),
    };
    let format = match header[4] {
        1 => "upperRoman",
        2 => "lowerRoman",
        3 => "upperLetter",
        4 => "lowerLetter",
        11 | 33 | 35 | 37 | 39 => "chineseCounting",
        18 | 28 => "decimalEnclosedCircle",
        22 => "decimalZero",
        23 => "bullet",
        30 => "ideographTraditional",
        255 => "none",
        _ => "decimal",
    };
    let (start, text) = (read_u32(header, 0)?, escape_text(&units.map(convert_unit).collect::<String>()));
    let properties = format!(r#"<w:start w:val="{start}"/><w:numFmt w:val="{format}"/><w:lvlText w:val="{text}"/>"#);
    Some(format!(r#"<w:lvl w:ilvl="{index}">{properties}</w:lvl>"#))
}
