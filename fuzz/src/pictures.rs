//! Fuzzes the removal of metadata from JPEG and PNG files.
#![no_main]

#[path = "../../plugins/describers/image/src/metadata.rs"]
mod metadata;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_idempotent(metadata::strip_jpeg, &[b"\xff\xd8", bytes].concat());
    assert_idempotent(metadata::strip_png, &[b"\x89PNG\r\n\x1a\n", bytes].concat());
});

/// A stripped file must parse again, and have nothing left to remove.
fn assert_idempotent(strip: fn(&[u8]) -> Option<Vec<u8>>, file: &[u8]) {
    if let Some(stripped) = strip(file) {
        assert_eq!(strip(&stripped), Some(stripped));
    }
}
