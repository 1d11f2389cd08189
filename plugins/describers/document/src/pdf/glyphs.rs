//! Corrects the characters that a PDF's fonts give for their glyphs.

use std::fmt::Write;

use unicode_normalization::UnicodeNormalization;
use unpdf::parser::raw::{PdfObject, RawDocument};

/// Unicode's `Equivalent_Unified_Ideograph` for U+2E80 to U+2EF3, which NFKC does not map.
const RADICAL_EQUIVALENTS: &str = "⺀厂乛乚乙亻冂𠘨刀刂卜㔾小小兀尣尢𡯂巳幺彑彐忄心扌攵⺚旡日月歺母民氵氺灬爫爫丬牛\
    犭王𤴔目示礻𥫗糹纟罓罒㓁冗𦉫羊𦍌𦍋耂肀聿肉𦥑艹艹艹虎衤覀西见角𧢲讠贝𧾷车辶辶辶邑\
    钅長镸长门𨸏阝雨青韦页风飞食𩙿飠饣𩠐马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟";
/// A glyph name that is one of these and a number identifies no character.
const NUMBERED_GLYPH_PREFIXES: [&str; 7] = ["cid", "glyph", "index", "C", "c", "G", "g"];
/// The limit of the PDF specification.
const MAX_OBJECT_NUMBER: i64 = 8_388_607;

/// Replaces the look-alikes that fonts often name: the radical ⼀ with 一, and the ligature ﬁ with fi.
pub fn normalize_glyphs(text: &str) -> String {
    let mut normalized = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{2e80}'..='\u{2ef3}' => normalized.extend(RADICAL_EQUIVALENTS.chars().nth(character as usize - 0x2e80)),
            '\u{2f00}'..='\u{2fdf}' | '\u{f900}'..='\u{fb06}' => normalized.extend(std::iter::once(character).nfkc()),
            _ => normalized.push(character),
        }
    }
    normalized
}

/// Appends an incremental update to `file` that renames each numbered glyph, such as `G21`, to U+FFFD.
///
/// The library would read such a glyph as the Latin letter with its code. A `ToUnicode` map still takes precedence.
pub fn append_font_update(objects: &RawDocument, file: &mut Vec<u8>) -> Option<()> {
    let object_count = objects.trailer().get(&b"Size"[..])?.as_i64()?.clamp(0, MAX_OBJECT_NUMBER) as u32;
    let (mut update, mut index) = ("\n".to_owned(), String::new());
    for number in 1..object_count {
        if let Some(object) = objects.get_object((number, 0)).filter(|object| has_numbered_glyphs(object)) {
            write!(index, "{number} 1\n{:010} 00000 n \n", file.len() + update.len()).ok()?;
            write!(update, "{number} 0 obj\n{}\nendobj\n", serialize_object(object, false)).ok()?;
        }
    }
    if index.is_empty() {
        return None;
    }
    let keyword_offset = file.windows(9).rposition(|bytes| bytes == b"startxref")?;
    let previous_index =
        String::from_utf8_lossy(&file[keyword_offset + 9..]).split_whitespace().next()?.parse().ok()?;
    let mut trailer = objects.trailer().clone();
    trailer.retain(|key, _| matches!(key.as_slice(), b"Encrypt" | b"ID" | b"Root" | b"Size"));
    trailer.insert(b"Prev".to_vec(), PdfObject::Integer(previous_index));
    let (trailer, index_offset) = (serialize_object(&PdfObject::Dict(trailer), false), file.len() + update.len());
    file.extend(format!("{update}xref\n{index}trailer\n{trailer}\nstartxref\n{index_offset}\n%%EOF\n").bytes());
    Some(())
}

fn is_numbered_glyph(name: &[u8]) -> bool {
    let number = NUMBERED_GLYPH_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes()));
    number.is_some_and(|number| {
        number.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'A'..=b'F'))
            && (number.len() == 2 || number.iter().any(u8::is_ascii_digit))
    })
}

/// A `Differences` array is the only one that starts with an integer and continues with a name.
fn is_differences_array(items: &[PdfObject]) -> bool {
    matches!(items, [PdfObject::Integer(_), PdfObject::Name(_), ..])
}

fn has_numbered_glyphs(object: &PdfObject) -> bool {
    match object {
        PdfObject::Array(items) => {
            is_differences_array(items) && items.iter().filter_map(PdfObject::as_name).any(is_numbered_glyph)
        }
        PdfObject::Dict(dictionary) => dictionary.values().any(has_numbered_glyphs),
        _ => false,
    }
}

/// `is_glyph_name` is whether `object` is in a `Differences` array.
fn serialize_object(object: &PdfObject, is_glyph_name: bool) -> String {
    let serialize_name = |name: &[u8]| {
        let escape =
            |byte: &u8| if byte.is_ascii_alphanumeric() { char::from(*byte).into() } else { format!("#{byte:02x}") };
        format!("/{}", name.iter().map(escape).collect::<String>())
    };
    match object {
        PdfObject::Null | PdfObject::Stream(_) => "null".to_owned(),
        PdfObject::Bool(value) => value.to_string(),
        PdfObject::Integer(value) => value.to_string(),
        PdfObject::Real(value) => value.to_string(),
        PdfObject::Reference(number, generation) => format!("{number} {generation} R"),
        PdfObject::Name(name) if is_glyph_name && is_numbered_glyph(name) => "/uniFFFD".to_owned(),
        PdfObject::Name(name) => serialize_name(name),
        PdfObject::Str(bytes) => format!("<{}>", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
        PdfObject::Array(items) => {
            format!(
                "[{}]",
                items.iter().map(|item| serialize_object(item, is_differences_array(items)) + " ").collect::<String>()
            )
        }
        PdfObject::Dict(dictionary) => {
            let entries = dictionary
                .iter()
                .map(|(key, value)| format!("{} {} ", serialize_name(key), serialize_object(value, false)));
            format!("<<{}>>", entries.collect::<String>())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn radicals_and_ligatures_become_ordinary_characters() {
        assert_eq!(normalize_glyphs("\u{2ed8}岛\u{2ed3}途\u{2ecb}\u{2ef3}\u{2f00} \u{fb01}n²"), "青岛长途车龟一 fin²");
    }
}
