//! docx. It is written from the library's Word model, as its format-independent model loses most list numbers.

mod rewrite;
mod writer;

use std::io::{Cursor, Read, Seek};

use chatdock_sdk::Result;
use document::{Excerpt, Package, marks};
use office_oxide::core::relationships::Relationships;
use office_oxide::docx::DocxDocument;

use self::writer::Writer;
use crate::extract::extract_package;
use crate::office::{add_missing_index, map_library_error, report_damage};
use crate::{html, plain};

/// Whether a document is imported by another. Its own imports are then not read, which bounds the recursion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    TopLevel,
    Imported,
}

pub fn extract(mut package: Package<impl Read + Seek>, excerpt: &mut Excerpt, nesting: Nesting) -> Result<()> {
    let mut damage = None;
    add_missing_index(&mut package, "word/document.xml");
    for name in package.find_parts("word/", ".xml") {
        if ["document", "header", "footer", "footnotes", "endnotes", "comments"]
            .iter()
            .any(|kind| name["word/".len()..].starts_with(kind))
            && !package.rewrite_part(&name, rewrite::edit_element)?
        {
            damage = Some(format!("{name} is not well-formed XML"));
        }
    }
    let mut links = rewrite::ListStyleLinks::default();
    for name in package.find_parts("word/numbering", ".xml") {
        package.rewrite_part(&name, |visit| Ok(links.edit_element(visit)))?;
    }
    let model = DocxDocument::from_reader(Cursor::new(package.build_archive()?)).map_err(map_library_error)?;
    let mut import_chunk = |id: &str, excerpt: &mut Excerpt| {
        if nesting == Nesting::Imported || extract_chunk(&mut package, id, excerpt).is_none() {
            excerpt.push_block(marks::OBJECT);
        }
    };
    Writer::new(&model, &links.style_levels, &mut import_chunk).write_document(excerpt);
    report_damage(damage.or_else(|| model.unreadable_parts.first().cloned()), excerpt)
}

/// Reads the part that a `w:altChunk` imports by relationship `id`: HTML, MHTML, plain text or another docx.
fn extract_chunk(package: &mut Package<impl Read + Seek>, id: &str, excerpt: &mut Excerpt) -> Option<()> {
    let relationships_name = package.find_parts("word/_rels/document", ".rels").pop()?;
    let relationships = Relationships::parse(&package.read_part(&relationships_name).ok()?).ok()?;
    let target = &relationships.get_by_id(id)?.target;
    let name =
        target.strip_prefix('/').or(target.strip_prefix("../")).map_or_else(|| format!("word/{target}"), str::to_owned);
    let content = package.read_part(&name).ok()?;
    excerpt.push("\n\n");
    match content.as_slice() {
        [b'P', b'K', 3, 4, ..] => extract_package(&mut Cursor::new(content), excerpt, Nesting::Imported).ok(),
        _ if content.starts_with(br"{\rtf") => None,
        _ if name.ends_with(".txt") => plain::extract(&content, true, excerpt).ok(),
        _ => html::extract(&content, true, excerpt).ok(),
    }
}
