//! A file that is cut off, or that claims a huge size, fails alone and by the describer's own word.

use std::time::Duration;

use chatdock_testkit::documents::{docx, pdf};
use chatdock_testkit::pictures::Picture;
use chatdock_testkit::{Chatdock, media, model};

use super::{fixture, request};

/// Sends the files beside a sound picture, with far less memory than any of them claims to need.
#[track_caller]
fn assert_each_fails_alone(files: &[(&str, Vec<u8>)], kind: &str) {
    let models = model::start(Duration::ZERO);
    let services = model::config("vision", &models) + &model::config("speech", &models);
    let sound = media::png(1);
    let all: Vec<_> = files.iter().map(|(name, file)| (*name, &file[..])).chain([("sound.png", &sound[..])]).collect();
    let result = Chatdock::new(&format!("limits.memory_mib = 32\n[services]\n{services}")).process(&request(&all));

    for ((name, _), outcome) in files.iter().zip(result["outcomes"].as_array().unwrap()) {
        let error = &outcome["error"];
        assert!(error["kind"] == kind && !error["message"].as_str().unwrap().contains("memory"), "{name}: {outcome}");
    }
    assert_eq!(result["content"], format!("[图片{}描述]: {}", all.len(), model::caption(&sound)));
    assert_eq!(models.received().len(), 1);
}

/// Overwrites bytes at `offset` from the last place where `marker` is.
fn patch(mut file: Vec<u8>, marker: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let start = file.windows(marker.len()).rposition(|window| window == marker).unwrap() + offset;
    file[start..start + bytes.len()].copy_from_slice(bytes);
    file
}

fn jpeg_claiming(side: u16) -> Vec<u8> {
    patch(Picture::quarters(16, 16, 0).jpeg(|_| {}), b"\xff\xc0", 5, &side.to_be_bytes().repeat(2))
}

#[test]
fn a_file_that_is_cut_off_fails_alone() {
    let picture = Picture::quarters(200, 200, 50);
    let mut files = vec![
        ("a.jpg", picture.jpeg(|_| {})),
        ("a.png", media::png(2)),
        ("a.bmp", picture.bmp()),
        ("a.gif", Picture::gif(&[picture])),
        ("a.pdf", pdf("null", &["BT /Latin 9 Tf (Hello) Tj ET"])),
        ("a.docx", docx("<w:p><w:r><w:t>Hello</w:t></w:r></w:p>")),
    ];
    let fixtures = "quarters.heic quarters.webp lights.webp tone.m4a lights-h264.mp4 lights-hevc-turned.mov";
    files.extend(fixtures.split(' ').map(|name| (name, fixture(name))));
    files.iter_mut().for_each(|(_, file)| file.truncate(file.len() * 2 / 3));
    assert_each_fails_alone(&files, "invalid-input");
}

#[test]
fn a_corrupt_file_fails_alone() {
    let files = [
        ("a.png", patch(media::png(2), b"IDAT", 100, b"damage")),
        ("a.jpg", jpeg_claiming(14_000)),
        ("a.docx", docx("<w:p><w:t>Hello</w:p>")),
        ("a.mp4", media::mp4(1)),
    ];
    assert_each_fails_alone(&files, "invalid-input");
}

#[test]
fn a_small_file_that_claims_a_huge_size_is_refused_before_memory_is_taken() {
    let small = || Picture::quarters(16, 16, 0);
    let huge = 30_000u32;
    let files = [
        ("a.jpg", jpeg_claiming(65_000)),
        ("a.png", media::png_claiming(huge)),
        ("a.gif", patch(Picture::gif(&[small()]), b"GIF89a", 6, &[0xff; 4])),
        ("a.bmp", patch(small().bmp(), b"BM", 18, &huge.to_le_bytes().repeat(2))),
        ("a.webp", patch(fixture("lights.webp"), b"VP8X", 12, &huge.to_le_bytes()[..3].repeat(2))),
        ("a.heic", patch(fixture("quarters.heic"), b"ispe", 8, &huge.to_be_bytes().repeat(2))),
        ("a.mp4", patch(fixture("lights-h264.mp4"), b"avc1\0\0\0\0\0\0", 28, &[0xff; 4])),
        ("a.docx", patch(docx(""), b"PK\x01\x02", 24, &(2u32 << 30).to_le_bytes())),
    ];
    assert_each_fails_alone(&files, "too-large");
}
