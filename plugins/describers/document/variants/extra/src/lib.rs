//! Extracts the text of OpenDocument, RTF and EPUB files. As a variant of `document`, it adds no compile time to common files.

mod extract;
mod odf;
mod rtf;
mod writer;

use std::io::BufReader;

use chatdock_sdk::{Blob, Call, Describer, Result};

struct DocumentExtra;

impl Describer for DocumentExtra {
    fn describe(call: &Call, content: Blob) -> Result<String> {
        document::describe(call, |excerpt| extract::extract_file(BufReader::new(content.reader()), excerpt))
    }
}

chatdock_sdk::export_describer!(DocumentExtra);
