//! Fuzzes the document parsers that are not a library's. `FUZZ_TARGET` selects one.
#![no_main]
#![expect(dead_code, unused_imports, reason = "only a part of each included module is fuzzed")]

// Only this crate is instrumented, so the shared crate is a module of it.
extern crate self as document;

#[path = "../../plugins/describers/document/src/sheet/biff.rs"]
mod biff;
#[path = "../../plugins/describers/document/src/compound.rs"]
mod compound;
#[path = "../../plugins/describers/document/src/doc/mod.rs"]
mod doc;
#[path = "../../plugins/describers/document/src/numbering/mod.rs"]
mod numbering;
#[path = "../../plugins/describers/document/variants/extra/src/odf.rs"]
mod odf;
#[path = "../../plugins/describers/document/src/omml.rs"]
mod omml;
#[path = "../../plugins/describers/document/src/pdf/mod.rs"]
mod pdf;
#[path = "../../plugins/describers/document/src/plain.rs"]
mod plain;
#[path = "../../plugins/describers/document/variants/extra/src/rtf.rs"]
mod rtf;
#[path = "../../plugins/shared/document/src/lib.rs"]
mod shared;
#[path = "../../plugins/describers/document/src/sheet/rewrite.rs"]
mod sheet;
#[path = "../../plugins/describers/document/src/slide_notes.rs"]
mod slide_notes;
#[path = "../../plugins/describers/document/src/word/rewrite.rs"]
mod word;

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use zip::write::SimpleFileOptions;

use self::shared::*;

const MAX_CHARS: usize = 8;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("fuzz/run sets FUZZ_TARGET"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match TARGET.as_str() {
    "biff" => drop(biff::read_layout(&[b"\x09\x08\x02\0\0\x06", bytes].concat())),
    "office-xml" => fuzz_xml(bytes),
    "office-97" => fuzz_office_97(bytes),
    "pdf" => fuzz_pdf(bytes),
    "rtf" => drop(rtf::rewrite(&[br"{\rtf1", bytes].concat(), MAX_CHARS)),
    "text" => {
        let mut excerpt = Excerpt::new(MAX_CHARS);
        let _any_outcome = plain::extract(bytes, true, &mut excerpt);
        assert!(excerpt.finish("").is_none_or(|text| text.chars().count() <= MAX_CHARS));
    }
    other => panic!("there is no target {other}"),
});

/// `bytes` is each stream of the file.
fn fuzz_office_97(bytes: &[u8]) {
    slide_notes::retype_text_boxes(&mut bytes.to_vec());
    doc::Supplement::from_streams(&mut bytes.to_vec(), [bytes; 2]);
}

/// The first line of `bytes` is a font's encoding, and the rest a page's content. The file around them is valid.
fn fuzz_pdf(bytes: &[u8]) {
    let (encoding, content) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    let objects = [
        b"<</Type/Catalog/Pages 2 0 R>>".to_vec(),
        b"<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 595 842]>>".to_vec(),
        b"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 4 0 R>>>>/Contents 5 0 R>>".to_vec(),
        [b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding ", encoding, b">>"].concat(),
        [format!("<</Length {}>>\nstream\n", content.len()).as_bytes(), content, b"\nendstream"].concat(),
    ];
    let (mut file, mut index) = (b"%PDF-1.4\n".to_vec(), String::new());
    for (number, object) in (1..).zip(&objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
    }
    let trailer = format!("trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len());
    file.extend(format!("xref\n0 6\n0000000000 65535 f \n{index}{trailer}").bytes());
    let _any_outcome = pdf::extract(file, &mut Excerpt::new(1000));
}

fn fuzz_xml(bytes: &[u8]) {
    let mut editor = odf::Editor::default();
    let _any_outcome = xml::rewrite(&mut &*bytes, MAX_CHARS, &mut word::edit_element);
    let _any_outcome = xml::rewrite(&mut &*bytes, MAX_CHARS, &mut |visit| editor.edit_element(visit));

    let _any_outcome = xml::rewrite(&mut &*bytes, MAX_CHARS, &mut slide_notes::merge_shapes);

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in ["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"] {
        archive
            .start_file(name, SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored))
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    let mut package = Package::open(archive.finish().unwrap(), MAX_CHARS).unwrap();
    sheet::reduce_workbook(&mut package, 2).expect("a part that is not XML is left as it is");
}
