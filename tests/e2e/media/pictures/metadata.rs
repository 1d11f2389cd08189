//! No metadata reaches the provider, and removing it leaves the encoded pixels as they were.

use chatdock_testkit::media;
use chatdock_testkit::pictures::Picture;

use super::describe;

const LOCATION: &[u8] = b"31.2304N 121.4737E";

fn encode_segment(marker: u8, payload: &[&[u8]]) -> Vec<u8> {
    let payload = payload.concat();
    [&[0xff, marker][..], &(payload.len() as u16 + 2).to_be_bytes(), &payload].concat()
}

#[test]
fn a_jpeg_loses_its_metadata_thumbnails_and_trailer_and_keeps_its_scans() {
    const JFIF_END: usize = 20;
    let picture = Picture::quarters(300, 200, 20);
    let thumbnail = Picture::quarters(16, 16, 0).turned_jpeg(1);
    for expected in [
        picture.jpeg(|_| {}),
        picture.jpeg(|encoder| encoder.set_progressive(true)),
        picture.jpeg(|encoder| encoder.set_restart_interval(4)),
    ] {
        let (scans, end) = expected[JFIF_END..].split_at(expected.len() - JFIF_END - 2);
        let file = [
            &expected[..2],
            &encode_segment(0xe0, &[&expected[6..JFIF_END - 2], &[6, 1], LOCATION]),
            &encode_segment(0xe0, &[b"JFXX\0\x10", &thumbnail]),
            &encode_segment(0xe1, &[b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0", LOCATION, &thumbnail]),
            &encode_segment(0xe1, &[b"http://ns.adobe.com/xap/1.0/\0", LOCATION]),
            &encode_segment(0xed, &[b"Photoshop 3.0\0", LOCATION]),
            scans,
            &encode_segment(0xfe, &[LOCATION]),
            end,
            &thumbnail,
            // A motion photo's video does not count against `max_bytes`.
            &LOCATION.repeat(200_000),
        ];
        assert!(describe("a.jpg", &file.concat()).sent() == [("image/jpeg".to_owned(), expected.clone())]);
    }
}

#[test]
fn a_png_loses_its_ancillary_chunks_and_trailer_and_keeps_its_pixel_data() {
    const HEADER_END: usize = 33;
    let expected = media::png(1);
    let text = [b"Comment\0", LOCATION].concat();
    let metadata = [b"tEXt", b"eXIf", b"prVt"].map(|name| Picture::encode_png_chunk(name, &text)).concat();
    let (pixels, end) = expected[HEADER_END..].split_at(expected.len() - HEADER_END - 12);
    let late_text = Picture::encode_png_chunk(b"tEXt", &text);
    let file = [&expected[..HEADER_END], &metadata, pixels, &late_text, end, LOCATION].concat();
    assert!(describe("a.png", &file).sent() == [("image/png".to_owned(), expected)]);
}

#[test]
fn a_converted_picture_has_no_metadata() {
    let rotated = Picture::quarters(64, 64, 0).turned_jpeg(6);
    let file = [&rotated[..2], &encode_segment(0xfe, &[LOCATION]), &rotated[2..], LOCATION].concat();
    let (_, sent) = describe("a.jpg", &file).sent().remove(0);
    for metadata in [LOCATION, b"Exif"] {
        assert!(!sent.windows(metadata.len()).any(|window| window == metadata));
    }
}
