//! Comments, text boxes and filled form fields, which are not part of a page's content.

use std::collections::HashMap;

use document::marks;
use unpdf::parser::raw::{PdfDict, PdfObject, RawDocument};

/// Bounds the search through a form field's ancestors, which may form a cycle.
const MAX_FIELD_DEPTH: usize = 16;
/// The `Hidden` and `NoView` annotation flags.
const HIDDEN_FLAGS: i64 = 0x22;

/// Returns the labelled text of each visible annotation, by page number.
pub fn collect_annotations(objects: &RawDocument) -> HashMap<u32, Vec<String>> {
    let collect_page = |(number, id)| {
        let annotations = get_value(objects, objects.get_dict(id).ok()?, "Annots")?.as_array()?;
        let mut texts: Vec<_> = annotations
            .iter()
            .filter_map(|annotation| format_annotation(objects, objects.resolve(annotation).as_dict()?))
            .collect();
        // Each button of a radio group has the group's value.
        texts.dedup();
        Some((number, texts))
    };
    objects.pages().into_iter().filter_map(collect_page).collect()
}

fn format_annotation(objects: &RawDocument, annotation: &PdfDict) -> Option<String> {
    if get_value(objects, annotation, "F").and_then(PdfObject::as_i64).unwrap_or(0) & HIDDEN_FLAGS != 0 {
        return None;
    }
    let get_text = |key| format_value(objects, get_value(objects, annotation, key)?);
    match get_value(objects, annotation, "Subtype")?.as_name()? {
        b"Link" | b"Popup" => None,
        b"Widget" => {
            let get_inherited = |key| {
                let fields =
                    std::iter::successors(Some(annotation), |field| get_value(objects, field, "Parent")?.as_dict());
                format_value(objects, fields.take(MAX_FIELD_DEPTH).find_map(|field| get_value(objects, field, key))?)
            };
            let name = get_inherited("TU").or_else(|| get_inherited("T")).unwrap_or_default();
            Some(format!("{}{name}：{}", marks::FORM_FIELD, get_inherited("V")?))
        }
        _ => Some(marks::format_comment_label(get_text("T").as_deref()) + &get_text("Contents")?),
    }
}

fn get_value<'a>(objects: &'a RawDocument, dictionary: &'a PdfDict, key: &str) -> Option<&'a PdfObject> {
    Some(objects.resolve(dictionary.get(key.as_bytes())?))
}

/// `None` for a blank text and for a button that is off.
fn format_value(objects: &RawDocument, value: &PdfObject) -> Option<String> {
    // A byte order mark selects UTF-16 or UTF-8. PDFDocEncoding has the letters of Windows-1252.
    let decode = |bytes: &[u8]| encoding_rs::WINDOWS_1252.decode(bytes).0.replace('\r', "\n");
    let text = match value {
        PdfObject::Str(bytes) => decode(bytes),
        PdfObject::Name(name) if name != b"Off" => String::from_utf8_lossy(name).into_owned(),
        PdfObject::Array(choices) => choices
            .iter()
            .filter_map(|choice| objects.resolve(choice).as_str_bytes())
            .map(decode)
            .collect::<Vec<_>>()
            .join(", "),
        _ => return None,
    };
    Some(text).filter(|text| !text.trim().is_empty())
}
