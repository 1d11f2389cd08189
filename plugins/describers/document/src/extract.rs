//! Chooses a reader by a file's content.

use std::io::{Cursor, Read, Seek};

use chatdock_sdk::{Error, Result};
use document::{Excerpt, Package, damage_error, password_error};
use office_oxide::DocumentFormat;
use office_oxide::cfb::CfbReader;

use crate::{compound, html, office, pdf, plain, sheet, slide_notes, word};

/// Enough to detect a text's encoding, however few characters are kept.
const SAMPLE_BYTES: usize = 64 << 10;
/// A web page's scripts and styles may precede its text.
const MARKUP_BYTES: usize = 4 << 20;

/// A file to read. As a trait object, it keeps one copy of the readers in the plugin.
pub trait Input: Read + Seek {}

impl<T: Read + Seek> Input for T {}

pub fn extract_file(file: &mut dyn Input, excerpt: &mut Excerpt) -> Result<()> {
    // No character takes more than four bytes.
    let text_bytes = excerpt.remaining_chars().saturating_mul(4).saturating_add(SAMPLE_BYTES);
    let (start, is_whole) = read_start(file, text_bytes)?;
    match start.as_slice() {
        [b'P', b'K', 3 | 5, 4 | 6, ..] => extract_package(file, excerpt, word::Nesting::TopLevel),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => extract_compound_file(read_start(file, usize::MAX)?.0, excerpt),
        _ if pdf::is_pdf(&start) => pdf::extract(read_start(file, usize::MAX)?.0, excerpt),
        _ if html::is_web_page(&start) => {
            let (start, is_whole) = read_start(file, text_bytes.saturating_mul(8).saturating_add(MARKUP_BYTES))?;
            html::extract(&start, is_whole, excerpt)
        }
        _ => plain::extract(&start, is_whole, excerpt),
    }
}

pub fn extract_package(file: &mut dyn Input, excerpt: &mut Excerpt, nesting: word::Nesting) -> Result<()> {
    let package = Package::open(file, excerpt.remaining_chars())?;
    let has_part = |prefix| !package.find_parts(prefix, ".xml").is_empty();
    if has_part("word/") {
        word::extract(package, excerpt, nesting)
    } else if has_part("ppt/") {
        office::extract_pptx(package, excerpt)
    } else if has_part("xl/workbook") {
        sheet::extract_xlsx(package, excerpt)
    } else {
        Err(Error::unsupported("the file is a zip archive, which holds no text of its own; send what is in it"))
    }
}

fn extract_compound_file(mut file: Vec<u8>, excerpt: &mut Excerpt) -> Result<()> {
    let streams = CfbReader::new(Cursor::new(file.as_slice())).map_err(damage_error)?;
    let has_stream = |name| streams.has_root_entry(name);
    if has_stream("EncryptedPackage") {
        Err(password_error())
    } else if has_stream("WordDocument") {
        office::extract(file, DocumentFormat::Doc, excerpt)
    } else if has_stream("PowerPoint Document") {
        compound::edit_stream(&mut file, "PowerPoint Document", slide_notes::retype_text_boxes);
        office::extract(file, DocumentFormat::Ppt, excerpt)
    } else if has_stream("Workbook") || has_stream("Book") {
        sheet::extract_xls(&file, excerpt)
    } else {
        Err(Error::unsupported("the file is not a Word, Excel or PowerPoint document; save it as docx or PDF"))
    }
}

/// Returns the first `max_bytes` of `file`, and whether they are all of it.
fn read_start(file: &mut dyn Input, max_bytes: usize) -> Result<(Vec<u8>, bool)> {
    let size = file.seek(std::io::SeekFrom::End(0)).map_err(damage_error)?;
    let mut start = vec![0; size.min(max_bytes as u64) as usize];
    file.rewind().and_then(|()| file.read_exact(&mut start)).map_err(damage_error)?;
    let is_whole = start.len() as u64 == size;
    Ok((start, is_whole))
}
