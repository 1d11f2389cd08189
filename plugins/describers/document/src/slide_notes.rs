//! Puts all of a notes page's text where the library reads it. LibreOffice stores notes in text boxes too.

use chatdock_sdk::Result;
use document::xml::{Edit, Element, Visit};

use crate::compound::{read_u16, read_u32};

// The types of ppt records.
const NOTES_PAGE: u16 = 0x03f0;
const SHAPE: u16 = 0xf004;
const PLACEHOLDER: u16 = 0x0bc3;
const TEXT_HEADER: u16 = 0x0f9f;
const RECORD_HEADER_BYTES: usize = 8;
const CONTAINER_VERSION: u16 = 0xf;
const NOTES_TEXT_TYPE: u8 = 2;

/// Replaces the shapes of a pptx notes page with one body placeholder that has their paragraphs.
pub fn merge_shapes(visit: &mut Visit<'_, '_>) -> Result<Edit> {
    if visit.name() != "spTree" {
        return Ok(Edit::Keep);
    }
    let (p, tree) = (visit.prefix(), visit.read_element()?);
    let properties = format!(r#"<{p}nvSpPr><{p}nvPr><{p}ph type="body"/></{p}nvPr></{p}nvSpPr>"#);
    let shape = format!("<{p}sp>{properties}<{p}txBody>{}</{p}txBody></{p}sp>", collect_paragraphs(&tree));
    Ok(Edit::Replace(tree.wrap_xml(&shape)))
}

/// The XML of the paragraphs under `element`, without the page's number, date, header and footer.
fn collect_paragraphs(element: &Element) -> String {
    let get_placeholder_type =
        || element.find_child("nvSpPr")?.find_child("nvPr")?.find_child("ph")?.get_attribute("type");
    match element.name() {
        "p" => element.to_xml(),
        "Fallback" => String::new(),
        "sp" if get_placeholder_type().is_some_and(|kind| kind != "body") => String::new(),
        _ => element.children().map(collect_paragraphs).collect(),
    }
}

/// Gives the text type of notes to each shape of a ppt notes page that is not a placeholder.
pub fn retype_text_boxes(stream: &mut [u8]) {
    let (mut offset, mut notes_end, mut is_placeholder) = (0, 0, false);
    while let (Some(options), Some(kind), Some(length)) =
        (read_u16(stream, offset), read_u16(stream, offset + 2), read_u32(stream, offset + 4))
    {
        let start = offset + RECORD_HEADER_BYTES;
        let end = start.saturating_add(length).min(stream.len());
        match kind {
            NOTES_PAGE => notes_end = end,
            SHAPE | PLACEHOLDER => is_placeholder = kind == PLACEHOLDER,
            TEXT_HEADER if start < end.min(notes_end) && !is_placeholder => stream[start] = NOTES_TEXT_TYPE,
            _ => {}
        }
        offset = if options & 0xf == CONTAINER_VERSION && start < notes_end { start } else { end };
    }
}
