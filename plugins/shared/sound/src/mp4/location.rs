//! Removes the position that a camera recorded from a video file, without encoding it again.

use std::ops::Range;

use super::boxes::Mp4Box;

const METADATA_BOXES: [&[u8; 4]; 4] = [b"udta", b"meta", b"uuid", b"gps "];
/// The keys of a position in QuickTime and 3GPP user data, Apple's and ffmpeg's item lists, XMP and dash cameras.
const LOCATION_KEYS: [&[u8]; 5] = [b"\xa9xyz", b"loci", b"location", b"GPS", b"gps "];
/// GoPro's and Google's telemetry tracks, whose samples lie between those of the video, and Matroska's tag.
const UNREMOVABLE_KEYS: [&[u8]; 3] = [b"\0gpmd", b"\0camm", b"LOCATION"];

/// What [`remove_location`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Location {
    /// The file has no position, and is unchanged.
    Absent,
    /// The file no longer has its position.
    Removed,
    /// The file may still have a position.
    Unremovable,
}

/// Turns each metadata box that holds a position into a zeroed `free` box, which keeps all offsets valid.
pub fn remove_location(file: &mut [u8]) -> Location {
    let mut boxes = Vec::new();
    collect_location_boxes(Mp4Box { name: [0; 4], name_offset: 0, body: file, body_offset: 0 }, 0, &mut boxes);
    for (name_offset, body) in &boxes {
        file[*name_offset..][..4].copy_from_slice(b"free");
        file[body.clone()].fill(0);
    }
    match (contains_any(file, &UNREMOVABLE_KEYS), boxes.is_empty()) {
        (true, _) => Location::Unremovable,
        (false, true) => Location::Absent,
        (false, false) => Location::Removed,
    }
}

/// Metadata belongs to the file, the movie or a track, so `depth` is at most 2.
fn collect_location_boxes(parent: Mp4Box<'_>, depth: u8, boxes: &mut Vec<(usize, Range<usize>)>) {
    for child in parent.iter_children(0) {
        if matches!((&child.name, depth), (b"moov", 0) | (b"trak", 1)) {
            collect_location_boxes(child, depth + 1, boxes);
        } else if METADATA_BOXES.contains(&&child.name)
            && (contains_any(&child.name, &LOCATION_KEYS) || contains_any(child.body, &LOCATION_KEYS))
        {
            let body_offset = child.body_offset as usize;
            boxes.push((child.name_offset as usize, body_offset..body_offset + child.body.len()));
        }
    }
}

fn contains_any(bytes: &[u8], keys: &[&[u8]]) -> bool {
    keys.iter().any(|key| memchr::memmem::find(bytes, key).is_some())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode_box(name: &[u8; 4], body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32 + 8).to_be_bytes(), name, body].concat()
    }

    #[test]
    fn a_position_outside_the_metadata_boxes_is_reported() {
        assert_eq!(remove_location(&mut b"\x1a\x45\xdf\xa3LOCATION+39.9".to_vec()), Location::Unremovable);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_box_with_the_position_changes(key in prop::sample::select(&LOCATION_KEYS[..]), media: Vec<u8>) {
            let position = [key, b"+39.9042+116.4074/"].concat();
            let encode_file = |metadata: Vec<u8>| {
                let movie = [encode_box(b"udta", b"encoder"), encode_box(b"trak", &metadata)].concat();
                [encode_box(b"mdat", &media), encode_box(b"moov", &movie)].concat()
            };
            let mut file = encode_file(encode_box(b"meta", &position));
            prop_assert_eq!(remove_location(&mut file), Location::Removed);
            prop_assert_eq!(&file, &encode_file(encode_box(b"free", &vec![0; position.len()])));
            prop_assert_eq!(remove_location(&mut file), Location::Absent);
        }
    }
}
