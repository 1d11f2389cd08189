//! Reads what the demuxer omits from a Matroska or WebM video track: its display properties and its alpha channel.

use std::io::{BufReader, Read, Seek};

use crate::properties::{ColorInfo, VideoProperties};
use crate::source::Source;

/// The first bytes of a Matroska file.
pub const SIGNATURE: [u8; 4] = [0x1a, 0x45, 0xdf, 0xa3];

const TRACK_ENTRY: u64 = 0xae;
const CLUSTER: u64 = 0x1f43_b675;
/// Segment, Tracks, Video, Colour, Projection, BlockGroup, BlockAdditions and BlockMore. Their children are read in
/// sequence, which also suits a live recording, whose parent elements have no size.
const OTHER_PARENTS: [u64; 8] = [0x1853_8067, 0x1654_ae6b, 0xe0, 0x55b0, 0x7670, 0xa0, 0x75a1, 0xa6];
const SIMPLE_BLOCK: u64 = 0xa3;
const BLOCK: u64 = 0xa1;
const BLOCK_ADDITIONAL: u64 = 0xa5;
const MAX_TRACKS: usize = 256;
/// A larger element before the first cluster is an attachment or padding, and is skipped.
const MAX_FIELD_BYTES: u64 = 1 << 16;

/// A `TrackEntry` element.
#[derive(Default)]
pub struct Track {
    pub number: u64,
    pub properties: VideoProperties,
    /// The alpha channel's packet for each block of the track. Empty if the track is opaque.
    pub alpha_packets: Vec<Vec<u8>>,
    is_video: bool,
    is_not_default: bool,
    has_alpha: bool,
    display_size: (f64, f64),
}

/// Returns the first default video track, or else the first video track.
pub fn read_video_track(source: &mut dyn Source) -> Option<Track> {
    source.rewind().ok()?;
    let mut reader = BufReader::new(source);
    let mut tracks = Vec::<Track>::new();
    while let Some((id, size)) = read_header(&mut reader).filter(|&(id, _)| id != CLUSTER && tracks.len() < MAX_TRACKS)
    {
        match tracks.last_mut() {
            _ if id == TRACK_ENTRY => tracks.push(Track::default()),
            _ if OTHER_PARENTS.contains(&id) => {}
            Some(track) if size <= MAX_FIELD_BYTES => track.set_field(id, read_body(&mut reader, size)),
            _ => skip_bytes(&mut reader, size)?,
        }
    }
    let mut track = tracks.into_iter().filter(|track| track.is_video).min_by_key(|track| track.is_not_default)?;
    track.properties.apply_display_size(track.display_size.0, track.display_size.1);
    if track.has_alpha {
        read_alpha_packets(&mut reader, &mut track);
    }
    Some(track)
}

/// Whether the `Segment` in `header`, the start of a file, ends after `file_length`.
pub fn is_truncated(header: &[u8], file_length: u64) -> bool {
    let get_stated_length = || {
        let mut rest = header.starts_with(&SIGNATURE).then_some(header)?;
        let (_, ebml_size) = read_header(&mut rest)?;
        rest = rest.get(usize::try_from(ebml_size).ok()?..)?;
        read_variable_integer(&mut rest)?;
        let (size, size_length) = read_variable_integer(&mut rest)?;
        // A live recording has all bits set, for an unknown size.
        (size + 1 != 1 << (7 * size_length)).then(|| (header.len() - rest.len()) as u64 + size)
    };
    get_stated_length().is_some_and(|stated_length| stated_length > file_length)
}

impl Track {
    fn set_field(&mut self, id: u64, body: Vec<u8>) {
        let (number, properties) = (parse_unsigned(&body), &mut self.properties);
        match id {
            0xd7 => self.number = number,
            0x83 => self.is_video = number == 1,
            0x88 => self.is_not_default = number == 0,
            0x86 => properties.codec_name = String::from_utf8_lossy(&body).trim_end_matches('\0').to_owned(),
            0x63a2 => properties.configurations = vec![body],
            0xb0 => properties.size.0 = number.try_into().unwrap_or(u32::MAX),
            0xba => properties.size.1 = number.try_into().unwrap_or(u32::MAX),
            0x54b0 => self.display_size.0 = number as f64,
            0x54ba => self.display_size.1 = number as f64,
            0x53c0 => self.has_alpha = number == 1,
            0x55b1 => properties.color.matrix = ColorInfo::parse_code_point(number as u8),
            0x55b9 => properties.color.is_full_range = matches!(number, 1 | 2).then_some(number == 2),
            0x55ba => properties.color.transfer = ColorInfo::parse_code_point(number as u8),
            0x55bb => properties.color.primaries = ColorInfo::parse_code_point(number as u8),
            // ProjectionPoseRoll, in degrees counter-clockwise.
            0x7675 => {
                let degrees =
                    if body.len() == 4 { f32::from_bits(number as u32).into() } else { f64::from_bits(number) };
                let (sine, cosine) = degrees.to_radians().sin_cos();
                properties.matrix_signs = Some([cosine, -sine, sine, cosine].map(|element| element.round() as i32));
            }
            _ => {}
        }
    }
}

/// Reads the clusters up to the end of the file or the first malformed element.
fn read_alpha_packets(reader: &mut BufReader<impl Read + Seek>, track: &mut Track) -> Option<()> {
    let mut is_track_block = false;
    loop {
        match read_header(reader)? {
            (id, _) if id == CLUSTER || OTHER_PARENTS.contains(&id) => {}
            (SIMPLE_BLOCK | BLOCK, size) => {
                let (track_number, length) = read_variable_integer(reader)?;
                is_track_block = track_number == track.number;
                track.alpha_packets.extend(is_track_block.then(Vec::new));
                skip_bytes(reader, size.checked_sub(length)?)?;
            }
            (BLOCK_ADDITIONAL, size) if is_track_block => *track.alpha_packets.last_mut()? = read_body(reader, size),
            (_, size) => skip_bytes(reader, size)?,
        }
    }
}

/// Returns an element's ID, which includes its length marker, and its size.
fn read_header(reader: &mut impl Read) -> Option<(u64, u64)> {
    let (id, length) = read_variable_integer(reader)?;
    Some((id | 1 << (7 * length), read_variable_integer(reader)?.0))
}

/// Returns the value and its length in bytes.
fn read_variable_integer(reader: &mut impl Read) -> Option<(u64, u64)> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes[..1]).ok()?;
    let length = bytes[0].leading_zeros() as usize + 1;
    reader.read_exact(bytes.get_mut(1..length)?).ok()?;
    Some((parse_unsigned(&bytes[..length]) ^ 1 << (7 * length), length as u64))
}

/// Returns no bytes after a read error. The demuxer reports that error.
fn read_body(reader: &mut impl Read, size: u64) -> Vec<u8> {
    let mut body = Vec::new();
    reader.take(size).read_to_end(&mut body).map(|_| body).unwrap_or_default()
}

fn skip_bytes(reader: &mut BufReader<impl Read + Seek>, count: u64) -> Option<()> {
    reader.seek_relative(count.try_into().ok()?).ok()
}

fn parse_unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode_element(id: &[u8], body: &[u8]) -> Vec<u8> {
        [id, &(0x4000 | body.len() as u16).to_be_bytes(), body].concat()
    }

    /// A live recording: audio track 1, and video track 2 with alpha. Each video block follows an audio block.
    fn encode_file(alpha_packets: &[Vec<u8>]) -> Vec<u8> {
        let video =
            encode_element(b"\xe0", b"\xb0\x81\x28\xba\x81\x1e\x54\xb0\x81\x50\x54\xba\x81\x1e\x53\xc0\x81\x01");
        let mut file = b"\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\xff\x16\x54\xae\x6b\xff".to_vec();
        file.extend(encode_element(b"\xae", b"\xd7\x81\x01\x83\x81\x02"));
        file.extend(encode_element(b"\xae", &[&b"\xd7\x81\x02\x83\x81\x01\x86\x85V_VP9"[..], &video].concat()));
        for packet in alpha_packets {
            file.extend(b"\x1f\x43\xb6\x75\xff\xa3\x85\x81\0\0\0a");
            let additions = encode_element(b"\x75\xa1", &encode_element(b"\xa6", &encode_element(b"\xa5", packet)));
            file.extend(encode_element(b"\xa0", &[&b"\xa1\x85\x82\0\0\0v"[..], &additions].concat()));
        }
        file
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_video_block_gets_its_alpha_packet(alpha_packets: Vec<Vec<u8>>) {
            let track = read_video_track(&mut Cursor::new(encode_file(&alpha_packets))).unwrap();
            prop_assert_eq!((track.number, &*track.properties.codec_name), (2, "V_VP9"));
            prop_assert_eq!(track.properties.pixel_aspect, Some(2.0));
            prop_assert_eq!(track.alpha_packets, alpha_packets);
        }
    }
}
