//! Removes everything but the pixels from a JPEG or PNG, without encoding it again.
//!
//! Only what a decoder needs is copied, so unknown kinds of metadata, thumbnails and trailers are dropped too.
//! The `img-parts` crate treats all that follows a JPEG's first scan header as opaque. It would keep the trailer (a
//! motion photo's video, a second picture with its own EXIF) and the segments between progressive scans.

const MARKER_PREFIX: u8 = 0xff;
// JPEG markers, by their names in ITU-T T.81.
const SOF0: u8 = 0xc0;
const SOF2: u8 = 0xc2;
const DHT: u8 = 0xc4;
const RST0: u8 = 0xd0;
const RST7: u8 = 0xd7;
const SOI: u8 = 0xd8;
const EOI: u8 = 0xd9;
const SOS: u8 = 0xda;
const DQT: u8 = 0xdb;
const DRI: u8 = 0xdd;
const APP0: u8 = 0xe0;
const APP14: u8 = 0xee;
/// The bytes of a JFIF or Adobe segment that declare the colour space. A JFIF thumbnail follows them.
const COLOUR_HEADER_LENGTH: usize = 12;

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// The `IEND` chunk.
pub const PNG_END: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";
/// The bytes of a chunk's length, type and checksum.
const CHUNK_OVERHEAD: usize = 12;

/// Returns `None` if a chunk is truncated.
pub fn strip_png(file: &[u8]) -> Option<Vec<u8>> {
    let mut rest = file.strip_prefix(PNG_SIGNATURE)?;
    let mut output = PNG_SIGNATURE.to_vec();
    while !rest.is_empty() && !rest.starts_with(PNG_END) {
        let data_length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        let chunk = rest.split_off(..data_length.checked_add(CHUNK_OVERHEAD)?)?;
        if matches!(&chunk[4..8], b"IHDR" | b"PLTE" | b"IDAT") {
            output.extend(chunk);
        }
    }
    output.extend(PNG_END);
    Some(output)
}

/// Returns `None` if a segment is truncated.
pub fn strip_jpeg(file: &[u8]) -> Option<Vec<u8>> {
    let mut rest = file.strip_prefix(&[MARKER_PREFIX, SOI])?;
    let mut output = vec![MARKER_PREFIX, SOI];
    let mut is_in_scan = false;
    loop {
        let (data, marker_and_rest) = rest.split_at(find_marker(rest).unwrap_or(rest.len()));
        if is_in_scan {
            output.extend(data);
        }
        let (marker, segment) = match *marker_and_rest {
            [_, marker, ref segment @ ..] if marker != EOI => (marker, segment),
            _ => break,
        };
        let length = u16::from_be_bytes(*segment.first_chunk()?);
        let payload = segment.get(2..length.into())?;
        if let Some(payload) = filter_payload(marker, payload) {
            output.extend([MARKER_PREFIX, marker]);
            output.extend(u16::try_from(payload.len() + 2).ok()?.to_be_bytes());
            output.extend(payload);
        }
        rest = segment.get(length.into()..)?;
        is_in_scan = marker == SOS;
    }
    output.extend([MARKER_PREFIX, EOI]);
    Some(output)
}

/// The index of the next marker. Stuffed zeros, fill bytes and restart markers belong to the scan data.
fn find_marker(data: &[u8]) -> Option<usize> {
    data.array_windows()
        .position(|&[first, second]| first == MARKER_PREFIX && !matches!(second, 0 | RST0..=RST7 | MARKER_PREFIX))
}

/// The part of a segment's `payload` that a decoder needs, if any.
fn filter_payload(marker: u8, payload: &[u8]) -> Option<Vec<u8>> {
    const NO_THUMBNAIL: [u8; 2] = [0, 0];
    let colour_header = payload.get(..COLOUR_HEADER_LENGTH);
    match marker {
        SOF0..=SOF2 | DHT | DQT | DRI | SOS => Some(payload.to_vec()),
        APP0 if payload.starts_with(b"JFIF\0") => Some([colour_header?, &NO_THUMBNAIL].concat()),
        APP14 if payload.starts_with(b"Adobe") => Some(colour_header?.to_vec()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode_segment(marker: u8, payload: &[u8]) -> Vec<u8> {
        [&[MARKER_PREFIX, marker][..], &(payload.len() as u16 + 2).to_be_bytes(), payload].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn metadata_is_dropped_before_between_and_after_scans(marker in 0xe1..=0xedu8, payload: Vec<u8>, trailer: Vec<u8>) {
            let (start, end) = (vec![MARKER_PREFIX, SOI], vec![MARKER_PREFIX, EOI]);
            let scan = [encode_segment(SOS, &[1, 2]), vec![7, MARKER_PREFIX, 0, MARKER_PREFIX, RST0, 9]].concat();
            let metadata = encode_segment(marker, &[&payload[..], &end].concat());
            let file = [&start, &metadata, &scan, &metadata, &scan, &end, &trailer].map(Vec::as_slice).concat();
            prop_assert_eq!(strip_jpeg(&file), Some([start, scan.clone(), scan, end].concat()));
        }

        #[test]
        fn only_critical_png_chunks_are_kept(name in "[a-z][a-zA-Z]{3}", data: Vec<u8>, trailer: Vec<u8>) {
            let encode_chunk = |name: &[u8]| [&(data.len() as u32).to_be_bytes()[..], name, &data, &[0; 4]].concat();
            let (pixels, metadata) = (encode_chunk(b"IDAT"), encode_chunk(name.as_bytes()));
            let file = [PNG_SIGNATURE, &metadata, &pixels, &metadata, PNG_END, &trailer].concat();
            prop_assert_eq!(strip_png(&file), Some([PNG_SIGNATURE, &pixels, PNG_END].concat()));
            prop_assert_eq!(strip_png(&file[..PNG_SIGNATURE.len() + metadata.len() - 1]), None);
        }

        #[test]
        fn stripping_any_bytes_is_idempotent(
            bytes in prop::collection::vec(prop::sample::select(vec![0, 2, 3, DHT, SOS, APP0, RST0, EOI, 0xff, 0xff]), 0..40),
        ) {
            if let Some(stripped) = strip_jpeg(&[&[MARKER_PREFIX, SOI][..], &bytes].concat()) {
                prop_assert_eq!(strip_jpeg(&stripped), Some(stripped));
            }
        }
    }
}
