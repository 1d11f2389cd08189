//! Gives the library an edited, truncated copy of a file, and writes the model that it returns.

use std::io::{BufRead, Read, Seek};

use anydoc::{ConvertError, Format};
use chatdock_sdk::{Error, ErrorKind, Result};
use document::inline::Script;
use document::xml::{Edit, Visit, escape_text};
use document::{CUT, Excerpt, Package, damage_error, password_error};

use crate::writer::Writer;
use crate::{odf, rtf};

pub fn extract_file(mut file: impl BufRead + Seek, excerpt: &mut Excerpt) -> Result<()> {
    let (reduced_file, page_margins) = if file.fill_buf().map_err(damage_error)?.starts_with(br"{\rtf") {
        let mut content = Vec::new();
        file.read_to_end(&mut content).map_err(damage_error)?;
        (rtf::rewrite(&content, excerpt.remaining_chars())?, Vec::new())
    } else {
        reduce_package(file, excerpt.remaining_chars())?
    };
    let format = Format::from_bytes(&reduced_file)
        .ok_or_else(|| Error::unsupported("the file is not OpenDocument, RTF or EPUB"))?;
    let model = anydoc::to_document(&reduced_file, format).map_err(|error| match error {
        ConvertError::Encrypted => password_error(),
        ConvertError::ResourceLimit { .. } => {
            Error::new(ErrorKind::TooLarge, format!("{error}; send a part of the document"))
        }
        ConvertError::Unsupported(_) => Error::unsupported(error.to_string()),
        error => damage_error(error),
    })?;
    Writer::new(&model, format).write_document(excerpt);
    page_margins.iter().for_each(|text| excerpt.push_block(text));
    Ok(())
}

/// Returns the reduced archive, and the labelled page headers and footers.
fn reduce_package(file: impl Read + Seek, max_chars: usize) -> Result<(Vec<u8>, Vec<String>)> {
    let mut package = Package::open(file, max_chars)?;
    let mut editor = odf::Editor::default();
    if package.find_parts("META-INF/container.xml", "").is_empty() {
        // The content refers to the styles.
        for name in [package.find_parts("styles.xml", ""), package.find_parts("content.xml", "")].concat() {
            package.rewrite_part(&name, |visit| editor.edit_element(visit))?;
        }
    } else {
        for name in [package.find_parts("", "html"), package.find_parts("", ".htm")].concat() {
            package.rewrite_part(&name, edit_xhtml_element)?;
        }
    }
    Ok((package.build_archive()?, editor.page_margins))
}

fn edit_xhtml_element(visit: &mut Visit<'_, '_>) -> Result<Edit> {
    Ok(match visit.name() {
        _ if visit.get_attribute("hidden").is_some() => Edit::REMOVE,
        "p" | "div" if visit.is_over_budget() => Edit::Stop(format!("<p>{CUT}</p>")),
        // A phonetic guide would split the word that it annotates.
        "rp" | "rt" => Edit::REMOVE,
        name @ ("sub" | "sup") => {
            let script = Script::from_flags(name == "sup", name == "sub");
            Edit::Replace(escape_text(&script.format(&visit.read_element()?.collect_text())))
        }
        _ => Edit::Keep,
    })
}
