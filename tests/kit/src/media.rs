//! Small, valid media files. Two with different seeds differ.

use std::f64::consts::TAU;

/// A 32 x 32 PNG of one colour.
pub fn png(seed: u8) -> Vec<u8> {
    png_of_side(seed, 32)
}

/// A square PNG of one colour. It is not compressed, so it has three bytes a pixel.
pub fn png_of_side(seed: u8, side: u32) -> Vec<u8> {
    let row = [&[0][..], &[seed, 128, !seed].repeat(side as usize)].concat();
    let mut zlib = vec![0x78, 0x01];
    let (mut a, mut b) = (1u32, 0u32);
    for index in 1..=side {
        let length = row.len() as u16;
        zlib.extend([&[u8::from(index == side)][..], &length.to_le_bytes(), &(!length).to_le_bytes(), &row].concat());
        for &byte in &row {
            a = (a + u32::from(byte)) % 65_521;
            b = (b + a) % 65_521;
        }
    }
    zlib.extend((b << 16 | a).to_be_bytes());
    png_file(side, &zlib)
}

/// A PNG whose header claims this side, and which has no pixels.
pub fn png_claiming(side: u32) -> Vec<u8> {
    png_file(side, &[])
}

fn png_file(side: u32, zlib: &[u8]) -> Vec<u8> {
    let chunk = |name: &[u8; 4], data: &[u8]| {
        let named = [name, data].concat();
        [&(data.len() as u32).to_be_bytes()[..], &named, &crc32fast::hash(&named).to_be_bytes()].concat()
    };
    let header = [&side.to_be_bytes()[..], &side.to_be_bytes(), &[8, 2, 0, 0, 0]].concat();
    [b"\x89PNG\r\n\x1a\n".to_vec(), chunk(b"IHDR", &header), chunk(b"IDAT", zlib), chunk(b"IEND", &[])].concat()
}

/// A second of a loud tone, as 16 kHz mono WAV.
pub fn wav(seed: u8) -> Vec<u8> {
    wav_of_seconds(seed, 1)
}

/// The same tone, of any length.
pub fn wav_of_seconds(seed: u8, seconds: usize) -> Vec<u8> {
    const RATE: u32 = 16_000;
    let sample =
        |index| ((f64::from(index) * (300.0 + f64::from(seed)) * TAU / f64::from(RATE)).sin() * 12_000.0) as i16;
    let data = (0..RATE).map(sample).flat_map(i16::to_le_bytes).collect::<Vec<_>>().repeat(seconds);
    let (size, riff_size) = ((data.len() as u32).to_le_bytes(), (data.len() as u32 + 36).to_le_bytes());
    let format =
        [&b"\x10\0\0\0\x01\0\x01\0"[..], &RATE.to_le_bytes(), &(RATE * 2).to_le_bytes(), b"\x02\0\x10\0"].concat();
    [&b"RIFF"[..], &riff_size, b"WAVEfmt ", &format, b"data", &size, &data].concat()
}

/// The outer boxes of an MP4, with nothing playable inside.
pub fn mp4(seed: u8) -> Vec<u8> {
    let boxed = |name: &[u8; 4], data: &[u8]| [&(data.len() as u32 + 8).to_be_bytes()[..], name, data].concat();
    [boxed(b"ftyp", b"isom\0\0\x02\0isommp41"), boxed(b"moov", &[]), boxed(b"mdat", &[seed; 2000])].concat()
}

/// Standard base64.
pub fn base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

/// The MIME type and the bytes in a base64 `data:` URL.
pub fn from_data_url(url: &str) -> (String, Vec<u8>) {
    let (mime_type, data) =
        url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")).expect("a data: URL");
    (mime_type.to_owned(), base64_simd::STANDARD.decode_to_vec(data).unwrap())
}
