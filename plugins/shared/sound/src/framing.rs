//! Framing of the audio formats whose joined or unfinished files the libraries reject or misread.

use std::iter;

use crate::source::Patch;

/// The start of the signatures of AMR and AMR-WB.
pub const AMR_SIGNATURE: &[u8] = b"#!AMR";

/// Returns patches that mark the lengths in a WAV header as unknown, where a recorder never filled them in.
pub fn create_wav_patches(header: &[u8]) -> Vec<Patch> {
    const UNKNOWN_LENGTH: [u8; 4] = [0xff; 4];
    if !header.starts_with(b"RIFF") || header.get(8..12) != Some(b"WAVE") {
        return vec![];
    }
    let mut patches = vec![(4, UNKNOWN_LENGTH)];
    let mut offset = 12;
    while let Some((&[name @ .., a, b, c, d], _)) = header.get(offset..).and_then(<[u8]>::split_first_chunk::<8>) {
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if &name == b"data" {
            patches.extend((length == 0).then_some((offset as u64 + 4, UNKNOWN_LENGTH)));
            break;
        }
        offset = (offset + 8 + length % 2).saturating_add(length);
    }
    patches
}

/// Splits concatenated AMR files. Each part starts with its signature.
pub fn split_amr_files(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let next_signature = bytes.get(1..)?.windows(AMR_SIGNATURE.len()).position(|window| window == AMR_SIGNATURE);
        bytes.split_off(..next_signature.map_or(bytes.len(), |index| index + 1))
    })
}

/// Iterates over the complete frames of an ADTS stream, as pairs of an `AudioSpecificConfig` and a payload.
/// Concatenated files may differ in that configuration, and may have ID3 tags between them.
pub fn split_adts_frames(mut bytes: &[u8]) -> impl Iterator<Item = ([u8; 2], &[u8])> {
    iter::from_fn(move || {
        loop {
            // A frame counts only if a frame, a tag or the end follows, because other data can hold a sync word.
            if let Some((configuration, payload, rest)) = parse_adts_frame(bytes)
                && matches!(
                    rest,
                    [] | [0xff] | [0xff, 0xf0..=0xff, ..] | [b'I', b'D', b'3', ..] | [b'T', b'A', b'G', ..]
                )
            {
                bytes = rest;
                return Some((configuration, payload));
            }
            bytes.split_off_first()?;
        }
    })
}

fn parse_adts_frame(bytes: &[u8]) -> Option<([u8; 2], &[u8], &[u8])> {
    let header = bytes.first_chunk::<7>().filter(|header| header[0] == 0xff && header[1] & 0xf6 == 0xf0)?;
    let [_, flags, format, high, middle, low, _] = header.map(usize::from);
    let (frame, rest) = bytes.split_at_checked((high & 3) << 11 | middle << 3 | low >> 5)?;
    let (object_type, rate_index, channels) = ((format >> 6) + 1, format >> 2 & 0xf, (format & 1) << 2 | high >> 6);
    let configuration = (object_type << 11 | rate_index << 7 | channels << 3) as u16;
    let header_length = if flags & 1 == 0 { 9 } else { 7 };
    Some((configuration.to_be_bytes(), frame.get(header_length..)?, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// AAC-LC, 44.1 kHz, stereo.
    fn encode_adts_frame(payload: &[u8]) -> Vec<u8> {
        let length = payload.len() + 7;
        [&[0xff, 0xf1, 0x50, 0x80, (length >> 3) as u8, (length << 5) as u8 | 0x1f, 0xfc], payload].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn adts_frames_are_found_around_a_tag_and_before_a_truncated_frame(first: Vec<u8>, second: Vec<u8>, length in 0..20usize) {
            let last = encode_adts_frame(&[0; 20]);
            let stream = [&encode_adts_frame(&first)[..], b"ID3\x04tag", &encode_adts_frame(&second), &last[..length]].concat();
            let frames: Vec<_> = split_adts_frames(&stream).collect();
            prop_assert_eq!(frames, [([0x12, 0x10], &first[..]), ([0x12, 0x10], &second[..])]);
        }

        #[test]
        fn concatenated_amr_files_are_split_at_their_signatures(first: Vec<u8>, second: Vec<u8>) {
            let files = [[b"#!AMR\n", &first[..]].concat(), [b"#!AMR-WB\n", &second[..]].concat()];
            let joined = files.concat();
            prop_assert_eq!(split_amr_files(&joined).collect::<Vec<_>>(), files);
        }

        #[test]
        fn only_an_empty_data_length_is_patched(format: Vec<u8>, data_length in 0..2u32) {
            let chunk = [&(format.len() as u32).to_le_bytes(), &format[..], &[0][..format.len() % 2]].concat();
            let header = [b"RIFF\0\0\0\0WAVEfmt ", &chunk[..], b"data", &data_length.to_le_bytes()].concat();
            let offsets: Vec<_> = create_wav_patches(&header).iter().map(|&(offset, _)| offset as usize).collect();
            prop_assert_eq!(offsets, &[4, header.len() - 4][..2 - data_length as usize]);
        }
    }
}
