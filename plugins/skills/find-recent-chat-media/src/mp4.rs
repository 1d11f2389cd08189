//! Tells a whole MP4 from one that broke off. The robot streams videos, so HTTP cannot tell.

use chatdock_sdk::Result;

/// The longest box header: a size, a type and a 64-bit size.
const HEADER_BYTES: u64 = 16;

/// Whether a file of `size` bytes stops before its boxes do, or lacks its index or its frames.
/// A file that is no MP4 has no sizes to tell by, and passes.
pub fn is_cut_short(size: u64, read: impl Fn(u64, u64) -> Result<Vec<u8>>) -> Result<bool> {
    let (mut has_index, mut has_frames) = (false, false);
    let mut offset = 0;
    while offset < size {
        let header = read(offset, HEADER_BYTES)?;
        let Some((&[a, b, c, d, ref name @ ..], rest)) = header.split_first_chunk::<8>() else {
            return Ok(!(has_index && has_frames));
        };
        if offset == 0 && name != b"ftyp" {
            return Ok(false);
        }
        // Phones append their own data after the last box.
        if has_index && has_frames && !matches!(name, b"moof" | b"mdat") {
            return Ok(false);
        }
        let length = match u32::from_be_bytes([a, b, c, d]) {
            0 => size - offset,
            1 => rest.first_chunk().map_or(u64::MAX, |&wide| u64::from_be_bytes(wide)),
            length => length.into(),
        };
        if length < 8 || length > size - offset {
            return Ok(true);
        }
        has_index |= name == b"moov";
        has_frames |= name == b"mdat";
        offset += length;
    }
    Ok(!(has_index && has_frames))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn is_cut_short(file: &[u8]) -> bool {
        let read = |offset, length| Ok(file.iter().skip(offset as usize).take(length as usize).copied().collect());
        super::is_cut_short(file.len() as u64, read).unwrap()
    }

    fn mp4(boxes: &[(&[u8; 4], usize)]) -> Vec<u8> {
        let encode =
            |&(name, size): &(&[u8; 4], usize)| [&(size as u32 + 8).to_be_bytes(), &name[..], &vec![7; size]].concat();
        boxes.iter().flat_map(encode).collect()
    }

    #[test]
    fn a_64_bit_size_is_read() {
        let file = [mp4(&[(b"ftyp", 8), (b"moov", 4)]), b"\0\0\0\x01mdat\0\0\0\0\0\0\0\x12ab".to_vec()].concat();
        assert!(!is_cut_short(&file));
        assert!(is_cut_short(&file[..file.len() - 1]));
    }

    #[test]
    fn a_trailer_and_other_formats_pass() {
        assert!(!is_cut_short(
            &[mp4(&[(b"ftyp", 8), (b"moov", 4), (b"mdat", 9)]), b"vendor's trailer".to_vec()].concat()
        ));
        assert!(!is_cut_short(b"\x1aE\xdf\xa3 a WebM file"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_proper_prefix_is_cut_short(index in 0..40usize, frames in 0..90usize, index_first: bool) {
            let mut boxes = [(b"ftyp", 16), (b"mdat", frames), (b"moov", index)];
            if index_first {
                boxes.swap(1, 2);
            }
            let file = mp4(&boxes);
            prop_assert!(!is_cut_short(&file));
            for length in 0..file.len() {
                prop_assert!(is_cut_short(&file[..length]), "{length}");
            }
        }

        #[test]
        fn any_bytes_get_an_answer(tail: Vec<u8>) {
            is_cut_short(&[mp4(&[(b"ftyp", 8)]), tail].concat());
        }
    }
}
