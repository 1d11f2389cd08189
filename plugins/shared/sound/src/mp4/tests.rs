use std::io::Cursor;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Encodes a box of 32-bit fields, followed by child boxes.
fn encode_box(name: &[u8], fields: &[i32], children: &[Vec<u8>]) -> Vec<u8> {
    let body: Vec<_> = fields.iter().flat_map(|field| field.to_be_bytes()).chain(children.concat()).collect();
    [&(body.len() as u32 + 8).to_be_bytes(), name, &body].concat()
}

/// A video track of 40 x 30 pixels, displayed at 80 x 30 and rotated. Its time scale is 10, its second sample is
/// presented after its third, and its second sample entry starts at the fifth sample.
fn encode_track(id: i32, sample_count: i32, edit_list: &[i32]) -> Vec<u8> {
    let encode_entry = |record| {
        let fields = [&[0; 24][..], &[0, 40, 0, 30], &[0; 50]].concat();
        encode_box(b"avc1", &[], &[fields, encode_box(b"avcC", &[record], &[])])
    };
    let tables = [
        encode_box(b"stsd", &[0, 2], &[encode_entry(1), encode_entry(2)]),
        encode_box(b"ctts", &[0, 4, 1, 2, 1, 3, 1, 1, 5, 2], &[]),
        encode_box(b"stsc", &[0, 2, 1, 2, 1, 3, 4, 2], &[]),
        encode_box(b"stsz", &[0, 9, sample_count], &[]),
    ];
    let media = [
        encode_box(b"mdhd", &[0, 0, 0, 10], &[]),
        encode_box(b"hdlr", &[0, 0, i32::from_be_bytes(*b"vide")], &[]),
        encode_box(b"minf", &[], &[encode_box(b"stbl", &[], &tables)]),
    ];
    let header = [1, 0, 0, id, 0, 0, 0, 0, 0, 0, 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 0, 80 << 16, 30 << 16];
    let edits = encode_box(b"edts", &[], &[encode_box(b"elst", edit_list, &[])]);
    encode_box(b"trak", &[], &[encode_box(b"tkhd", &header, &[]), edits, encode_box(b"mdia", &[], &media)])
}

/// The movie's time scale is 1000. It follows an `mdat` with a 64-bit length, and its first track is a thumbnail.
fn encode_file(edit_list: &[i32]) -> Vec<u8> {
    let movie = [encode_box(b"mvhd", &[0, 0, 0, 1000], &[]), encode_track(6, 1, &[]), encode_track(7, 8, edit_list)];
    [b"\0\0\0\x01mdat\0\0\0\0\0\0\0\x12ab".to_vec(), encode_box(b"moov", &[], &movie)].concat()
}

fn select_video(file: &[u8]) -> Option<Track> {
    Movie::read(&mut Cursor::new(file), file.len() as u64)?.select_track(TrackKind::Video)
}

fn list_visible_samples(edit_list: &[i32]) -> Vec<i64> {
    let mut timeline = select_video(&encode_file(edit_list)).unwrap().timeline;
    (0..8).filter(|&time| timeline.advance(time).is_visible).collect()
}

#[test]
fn the_main_track_is_selected_with_its_properties() {
    let Track { id, properties, mut timeline, .. } = select_video(&encode_file(&[])).unwrap();
    assert_eq!((id, properties.size, properties.pixel_aspect), (7, (40, 30), Some(2.0)));
    assert_eq!(properties.matrix_signs, Some([0, 1, -1, 0]));
    assert_eq!(properties.configurations, [[0, 0, 0, 1], [0, 0, 0, 2]]);
    assert!((0..8).map(|time| timeline.advance(time).entry_index).eq([0, 0, 0, 0, 1, 1, 1, 1]));
}

#[test]
fn only_the_spans_of_the_edit_list_are_visible() {
    assert_eq!(list_visible_samples(&[0, 1, 800, 2, 1 << 16]), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(list_visible_samples(&[0, 3, 500, -1, 1 << 16, 200, 3, 1 << 16, 100, 7, 2 << 16]), [1, 2, 5, 6]);
    assert_eq!(list_visible_samples(&[0, 1, 200, 4, 1 << 16]), [1, 3]);
    assert_eq!(list_visible_samples(&[1 << 24, 1, 0, 200, 0, 5, 1 << 16]), [3, 4]);
}

#[test]
fn an_edit_list_without_a_duration_hides_nothing() {
    assert_eq!(list_visible_samples(&[0, 1, 0, 2, 1 << 16]).len(), 8);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_truncated_file_or_a_wrong_box_length_gives_no_track(length in 0..encode_file(&[]).len(), box_length in 19..u64::MAX) {
        let mut file = encode_file(&[]);
        prop_assert!(select_video(&file[..length]).is_none());
        file[8..16].copy_from_slice(&box_length.to_be_bytes());
        prop_assert!(select_video(&file).is_none());
    }

    #[test]
    fn an_edit_list_never_changes_presentation_times(version in 0..2, count in 0..3, fields: [i32; 10], time: i64) {
        let file = encode_file(&[&[version << 24, count], &fields[..]].concat());
        prop_assert_eq!(select_video(&file).unwrap().timeline.advance(time).presentation_time, time.saturating_add(2));
    }
}
