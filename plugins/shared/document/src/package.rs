//! Reduces a zipped document to what an excerpt needs: the start of its text parts, and no media.

use std::collections::BTreeMap;
use std::io::{BufReader, Cursor, Read, Seek, Write};

use chatdock_sdk::{Error, ErrorKind, Result};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::xml::{self, Edit, Visit};
use crate::{damage_error, password_error};

/// Bounds all that is decompressed, because a few kilobytes of zip can expand to gigabytes.
const MAX_DECOMPRESSED_BYTES: u64 = 200 << 20;
/// Only the start of a part is read, but one that declares this size is refused unread.
const MAX_DECLARED_PART_BYTES: u64 = 2 << 30;
/// Parts with other extensions are pictures, fonts and embedded objects.
const TEXT_EXTENSIONS: [&str; 9] = ["css", "htm", "html", "ncx", "opf", "rels", "vml", "xhtml", "xml"];

/// A zip archive, and the replacements for its parts.
pub struct Package<R> {
    archive: ZipArchive<R>,
    /// Each part's index in `archive`, by its name with `/` as the separator.
    indices: BTreeMap<String, usize>,
    replacements: BTreeMap<String, String>,
    remaining_bytes: u64,
    max_chars: usize,
}

impl<R: Read + Seek> Package<R> {
    /// Opens `file`, for an excerpt of `max_chars` characters.
    pub fn open(file: R, max_chars: usize) -> Result<Self> {
        let mut archive = ZipArchive::new(file).map_err(map_zip_error)?;
        let mut indices = BTreeMap::new();
        for index in 0..archive.len() {
            let part = archive.by_index_raw(index).map_err(map_zip_error)?;
            let name = String::from_utf8_lossy(part.name_raw()).replace('\\', "/");
            if is_text_part(&name) && part.size() >= MAX_DECLARED_PART_BYTES {
                return Err(size_error());
            }
            if !name.ends_with('/') {
                indices.insert(name, index);
            }
        }
        Ok(Self { archive, indices, replacements: BTreeMap::new(), remaining_bytes: MAX_DECOMPRESSED_BYTES, max_chars })
    }

    /// The names of the parts that start with `prefix` and end with `suffix`.
    pub fn find_parts(&self, prefix: &str, suffix: &str) -> Vec<String> {
        self.indices.keys().filter(|name| name.starts_with(prefix) && name.ends_with(suffix)).cloned().collect()
    }

    /// Returns the original content of a part.
    pub fn read_part(&mut self, name: &str) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.stream_part(name, |part| part.read_to_end(&mut content))?.map_err(damage_error)?;
        Ok(content)
    }

    /// Adds or replaces a part.
    pub fn set_part(&mut self, name: &str, content: String) {
        self.replacements.insert(name.to_owned(), content);
    }

    /// Replaces a part with the copy that `visitor` edits, and returns whether it did.
    ///
    /// A part that is not well-formed UTF-8 XML stays as it is, for the document library to recover or report.
    pub fn rewrite_part(
        &mut self,
        name: &str,
        mut visitor: impl FnMut(&mut Visit<'_, '_>) -> Result<Edit>,
    ) -> Result<bool> {
        let max_chars = self.max_chars;
        let copy = self.stream_part(name, |part| xml::rewrite(&mut BufReader::new(part), max_chars, &mut visitor))?;
        Ok(copy.map(|copy| self.set_part(name, copy)).is_ok())
    }

    /// Edits the replacement of a part again, if it has one. If `visitor` fails, the replacement stays as it is.
    pub fn rewrite_replacement(&mut self, name: &str, mut visitor: impl FnMut(&mut Visit<'_, '_>) -> Result<Edit>) {
        if let Some(content) = self.replacements.get_mut(name)
            && let Ok(copy) = xml::rewrite(&mut content.as_bytes(), self.max_chars, &mut visitor)
        {
            *content = copy;
        }
    }

    /// Returns a zip archive with the replacements, the other text parts, and a placeholder for each remaining part.
    pub fn build_archive(&mut self) -> Result<Vec<u8>> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        let mut placeholders = Vec::new();
        for (name, &index) in self.indices.iter().filter(|(name, _)| !self.replacements.contains_key(*name)) {
            if is_text_part(name) {
                let part = self.archive.by_index_raw(index).map_err(map_zip_error)?;
                self.remaining_bytes = self.remaining_bytes.checked_sub(part.size()).ok_or_else(size_error)?;
                writer.raw_copy_file_rename(part, name).map_err(map_zip_error)?;
            } else {
                placeholders.push((name.clone(), " ".to_owned()));
            }
        }
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        for (name, content) in std::mem::take(&mut self.replacements).into_iter().chain(placeholders) {
            writer.start_file(name, options).map_err(map_zip_error)?;
            writer.write_all(content.as_bytes()).map_err(damage_error)?;
        }
        Ok(writer.finish().map_err(map_zip_error)?.into_inner())
    }

    fn stream_part<T>(&mut self, name: &str, read: impl FnOnce(&mut dyn Read) -> T) -> Result<T> {
        let index = *self.indices.get(name).ok_or_else(|| damage_error(format_args!("the part {name} is missing")))?;
        let mut part = self.archive.by_index(index).map_err(map_zip_error)?.take(self.remaining_bytes);
        let outcome = read(&mut part);
        self.remaining_bytes = part.limit();
        if self.remaining_bytes == 0 { Err(size_error()) } else { Ok(outcome) }
    }
}

fn is_text_part(name: &str) -> bool {
    let extension = std::path::Path::new(name).extension();
    extension.is_none_or(|extension| TEXT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

fn size_error() -> Error {
    let message = format!("the document unpacks to over {} MiB; send a part of it", MAX_DECOMPRESSED_BYTES >> 20);
    Error::new(ErrorKind::TooLarge, message)
}

fn map_zip_error(error: ZipError) -> Error {
    match error {
        ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => password_error(),
        error => damage_error(error),
    }
}
