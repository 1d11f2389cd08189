//! TIFF, AVIF, JPEG XL, ICO and rotated HEIC, and files without their end marker.

use chatdock_testkit::pictures::Picture;
use chatdock_testkit::{Chatdock, Server, media, model, repository};

use super::super::request;
use super::{Described, describe, describe_with, gif, opaque, seen};

/// Reads a file that `tests/fixtures/pictures/make.py` made.
fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures/pictures").join(name)).unwrap()
}

/// Asserts the size and corner colours of what the model is sent for each of the space-separated fixture `names`.
#[track_caller]
fn assert_sent(names: &str, expected: &str) {
    for name in names.split(' ') {
        assert_eq!(seen("picture", &read_fixture(name)), expected, "{name}");
    }
}

fn get_colours(described: &Described) -> String {
    described.pictures().iter().map(|picture| picture.colour(16, 16)).collect()
}

#[test]
fn each_tiff_compression_and_sample_layout_is_read() {
    assert_sent("rgb-lzw.tif rgb-deflate.tif ycbcr-jpeg.tif big-tiled.tif", "90x64 RGBY");
    assert_sent("cmyk.tif cmyk-16.tif palette.tif palette-2.tif", "90x64 RGBY");
    assert_sent("fax-group3.tif fax-group4.tif rgba.tif grey-alpha.tif rgba-16-planar.tif", "90x64 KWWK");
    assert_sent("rotated.tif", "64x90 BRYG");
}

#[test]
fn the_pages_of_a_tiff_are_sent_in_order_and_omitted_ones_are_marked() {
    let file = read_fixture("pages.tif");
    let described = describe("scan.tif", &file);
    assert_eq!(get_colours(&described), "RGB");
    assert!(described.prompt().contains("几页") && !described.text().contains("只看了"));

    let described = describe_with(&["vision"], "[plugins.image]\nmax_tiles = 2", "scan.tif", &file);
    assert_eq!(get_colours(&described), "RG");
    assert!(described.text().ends_with("（只看了前面几页）"));
}

#[test]
fn avif_is_read_upright_and_with_its_alpha() {
    assert_sent("rgb.avif rgb-10.avif", "90x64 RGBY");
    assert_sent("rotated.avif", "64x90 BRYG");
    assert_sent("rgba.avif", "90x64 KWWK");
}

#[test]
fn jpeg_xl_is_read_lossy_and_lossless() {
    assert_sent("lossy.jxl lossless.jxl", "90x64 RGBY");
    assert_sent("large.jxl", "1568x1307 RGBY");
    assert_sent("grey.jxl rgba.jxl", "90x64 KWWK");
}

#[test]
fn each_heic_rotation_and_mirroring_is_applied_once() {
    for (orientation, expected) in [(3, "90x64 YBGR"), (5, "64x90 RBGY"), (6, "64x90 BRYG"), (8, "64x90 GYRB")] {
        assert_sent(&format!("orientation-{orientation}.heic"), expected);
    }
}

#[test]
fn avif_and_jpeg_xl_animations_become_their_frames() {
    for name in ["lights.avif", "lights.jxl"] {
        assert_eq!(get_colours(&describe(name, &read_fixture(name))), "RGB", "{name}");
    }
}

#[test]
fn the_largest_picture_of_an_ico_is_sent() {
    for name in ["rgb-png.ico", "palette-png.ico"] {
        let (mime_type, file) = describe(name, &read_fixture(name)).sent().remove(0);
        let size_in_header = &file[16..24];
        assert_eq!((mime_type.as_str(), size_in_header), ("image/png", &[0, 0, 0, 45, 0, 0, 0, 32][..]), "{name}");
    }
    assert_sent("rgba-bmp.ico", "45x32 KWWK");
}

#[test]
fn the_image_settings_and_command_apply_to_every_format() {
    let server = Server::answering(model::answer);
    let settings = "[plugins.image]\nprompt = 'Custom'\nscale_to = 45";
    let chatdock = Chatdock::new(&format!("[services]\n{}{settings}", model::config("vision", &server)));
    for (index, name) in ["rgb.avif", "lossy.jxl", "rgb-lzw.tif"].into_iter().enumerate() {
        let path = repository().join("tests/fixtures/pictures").join(name);
        let output = chatdock.run(&["run", "image", path.to_str().unwrap()]).ok().to_owned();
        let received = server.received().remove(index);
        let (_, file) = model::sent_media(&received).remove(0);
        assert!(output.contains(&model::caption(&file)) && received.mentions("Custom"), "{name}: {output}");
        assert_eq!(Picture::from_jpeg(&file).size, (45, 32), "{name}");
    }
}

#[test]
fn a_picture_without_its_end_marker_is_read() {
    let picture = Picture::quarters(200, 200, 50);
    let progressive = picture.jpeg(|encoder| encoder.set_progressive(true));
    for (file, marker_length) in [(picture.jpeg(|_| {}), 2), (progressive, 2), (media::png(1), 12)] {
        let sent = describe("picture", &file[..file.len() - marker_length]).sent();
        assert!(sent[0].1 == file);
    }
    let rotated = picture.turned_jpeg(6);
    assert_eq!(seen("a.jpg", &rotated[..rotated.len() - 1]), "200x200 BRYG");
    let png = picture.png(opaque);
    assert_eq!(seen("a.png", &png[..png.len() - 7]), "200x200 RGBY");
    let animation = gif([[255, 0, 0], [0, 0, 255]]);
    assert_eq!(get_colours(&describe("a.gif", &animation[..animation.len() - 1])), "RB");
}

#[test]
fn a_jpeg_that_lacks_its_last_rows_is_refused() {
    let picture = Picture::quarters(200, 200, 50);
    for file in [picture.jpeg(|_| {}), picture.jpeg(|encoder| encoder.set_progressive(true))] {
        describe("a.jpg", &file[..file.len() - 500]).assert_refused("invalid-input", "incomplete");
    }
}

/// Sends `files` in one message with 32 MiB of memory, and asserts that each fails with the `expected` error kind.
#[track_caller]
fn assert_all_fail(files: &[(&str, Vec<u8>)], expected: &str) {
    let server = Server::answering(model::answer);
    let chatdock = Chatdock::new(&format!("limits.memory_mib = 32\n[services]\n{}", model::config("vision", &server)));
    let result = chatdock.process(&request(&Vec::from_iter(files.iter().map(|(name, file)| (*name, &file[..])))));
    for (index, (name, _)) in files.iter().enumerate() {
        assert_eq!(result["outcomes"][index]["error"]["kind"], expected, "{name}: {}", result["outcomes"][index]);
    }
    assert_eq!(server.received().len(), 0);
}

#[test]
fn a_truncated_file_is_invalid_input() {
    let names = ["rgb-lzw.tif", "big-tiled.tif", "cmyk-16.tif", "rgb.avif", "lossy.jxl", "rgba-bmp.ico"];
    let mut files = names.map(|name| (name, read_fixture(name)));
    files.iter_mut().for_each(|(_, file)| file.truncate(file.len() * 4 / 5));
    assert_all_fail(&files, "invalid-input");
}

#[test]
fn a_small_file_that_claims_a_huge_size_is_too_large() {
    let patch = |mut file: Vec<u8>, marker: &[u8], value: &[u8]| {
        let start = file.windows(marker.len()).position(|window| window == marker).unwrap() + marker.len();
        file[start..start + value.len()].copy_from_slice(value);
        file
    };
    let huge = 30_000u16;
    let wide_tiff = patch(read_fixture("rgb-lzw.tif"), b"\x00\x01\x03\0\x01\0\0\0", &huge.to_le_bytes());
    let files = [
        ("a.tif", patch(wide_tiff, b"\x01\x01\x03\0\x01\0\0\0", &huge.to_le_bytes())),
        ("a.avif", patch(read_fixture("rgb.avif"), b"ispe\0\0\0\0", &u32::from(huge).to_be_bytes().repeat(2))),
        ("a.jxl", read_fixture("oversized.jxl")),
    ];
    assert_all_fail(&files, "too-large");
}
