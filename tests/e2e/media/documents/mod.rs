//! Documents and text files, through the real describers.

mod other_formats;
mod pdf;
mod sheets;
mod slides;
mod text;
mod word;
mod word_97;

use chatdock_testkit::documents::{compound_file, docx, zip};

use super::{Described, describe_with};

const CUT_MARK: &str = "…（内容过长，其后已省略）";

/// No service is configured.
fn read_file(file: &[u8]) -> Described {
    describe_with(&[], "", "file.dat", file)
}

/// Asserts that a huge file gives its start and the cut mark, with less memory than parsing all of it takes.
#[track_caller]
fn assert_reads_only_the_start(file: &[u8], expected_start: &str) {
    let text = describe_with(&[], "[limits]\nmemory_mib = 32", "file.dat", file).text();
    assert!(text.starts_with(expected_start) && text.ends_with(CUT_MARK), "{text}");
    assert!((7990..=8000).contains(&text.trim_suffix(CUT_MARK).chars().count()), "{text}");
}

#[test]
fn a_file_with_no_text_to_read_says_why() {
    read_file(&zip(&[("notes.txt", "hello")])).assert_refused("unsupported", "zip archive");
    read_file(&Vec::from_iter((0..4000u32).map(|index| (index * index / 7) as u8)))
        .assert_refused("unsupported", "no text");
    read_file(b"h\0e\0l\0l\0o\0").assert_refused("unsupported", "byte order mark");
    read_file(&compound_file(&[("EncryptedPackage", b"secret")])).assert_refused("unsupported", "password");
    read_file(&compound_file(&[("Contents", b"other")])).assert_refused("unsupported", "docx");
    read_file(&docx("<w:p/>")).assert_refused("not-found", "no text");
    read_file(br"{\rtf1 cut off").assert_refused("invalid-input", "cut off");
}
