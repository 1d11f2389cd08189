//! JPEG, decoded at the smallest of its scales (1, 1/2, 1/4 or 1/8) that is still large enough.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;

use chatdock_sdk::{Error, Result};
use image::RgbImage;
use image::metadata::Orientation;
use jpeg_decoder::{CodingProcess, Decoder, PixelFormat};
use picture_describer::{Decoded, Limits, MOST_PIXELS, Profile, Size, Still, check, convert_cmyk, damaged};

use crate::metadata;

/// A 200 MP phone photo. Only a sequential file is never held at its full size.
const MOST_SEQUENTIAL_PIXELS: u64 = 210_000_000;
/// Each block of 8 x 8 pixels takes at least one bit.
const MOST_PIXELS_A_BYTE: u64 = 8 * 64;
const END_MARKER: &[u8] = b"\xff\xd9";

pub fn decode(file: &[u8], limits: &Limits) -> Result<Decoded> {
    let mut decoder = Decoder::new(file);
    decoder.read_info().map_err(explain)?;
    let info = decoder.info().ok_or_else(|| damaged("it has no frame"))?;
    let size = Size::from((info.width.into(), info.height.into()));
    match info.coding_process {
        CodingProcess::DctSequential => check(size, MOST_SEQUENTIAL_PIXELS)?,
        CodingProcess::DctProgressive => check(size, MOST_PIXELS)?,
        CodingProcess::Lossless => return Err(Error::unsupported("lossless JPEG cannot be read")),
    }
    if size.pixels() > file.len() as u64 * MOST_PIXELS_A_BYTE {
        return Err(damaged("it is too short for the size that it claims"));
    }

    let orientation = decoder.exif_data().and_then(Orientation::from_exif_chunk).unwrap_or(Orientation::NoTransforms);
    let profile = Profile::read(decoder.icc_profile().as_deref());
    let plain =
        info.pixel_format != PixelFormat::CMYK32 && orientation == Orientation::NoTransforms && profile.is_none();
    let stripped = if plain && limits.fits(size) { metadata::strip_jpeg(file) } else { None };
    let stripped = stripped.filter(|stripped| limits.accepts_file(stripped));

    let scale = |side: u16| (f64::from(side) * limits.factor(size)).round() as u16;
    // Either side that is reached ends the decoder's search, so only the longer one is named.
    let full_size =
        if info.width >= info.height { (scale(info.width), u16::MAX) } else { (u16::MAX, scale(info.height)) };
    // A file that fits is decoded too, at the smallest scale, so that a truncated one is not sent.
    let min_size = if stripped.is_some() { (0, 0) } else { full_size };
    let ((width, height), samples) = match decode_scaled(file, &[], min_size) {
        Err(jpeg_decoder::Error::Io(error)) if error.kind() == ErrorKind::UnexpectedEof => {
            decode_without_end_marker(file, full_size)?
        }
        decoded => decoded.map_err(explain)?,
    };
    if let Some(stripped) = stripped {
        return Ok(Decoded::Stripped(stripped));
    }
    let pixels = RgbImage::from_raw(width.into(), height.into(), rgb(samples, info.pixel_format));
    Ok(Decoded::Still(Still {
        size,
        orientation,
        profile,
        ..pixels.ok_or_else(|| damaged("pixels are missing"))?.into()
    }))
}

/// The width and height that were decoded, and the samples.
type Samples = ((u16, u16), Vec<u8>);

/// Decodes `file` followed by `suffix`, at the smallest scale that reaches `min_size`.
fn decode_scaled(file: &[u8], suffix: &[u8], min_size: (u16, u16)) -> Result<Samples, jpeg_decoder::Error> {
    let file = if suffix.is_empty() { Cow::Borrowed(file) } else { [file, suffix].concat().into() };
    let mut decoder = Decoder::new(&*file);
    Ok((decoder.scale(min_size.0, min_size.1)?, decoder.decode()?))
}

/// Decodes a file that lacks only its end marker.
///
/// With a marker appended, the decoder would fill a truncated scan with grey. So the file is decoded with two
/// different paddings: the results are equal only if no padding was read as pixel data.
fn decode_without_end_marker(file: &[u8], min_size: (u16, u16)) -> Result<Samples> {
    let file = file.strip_suffix(&END_MARKER[..1]).unwrap_or(file);
    let decode_padded = |byte: u8| decode_scaled(file, &[&[byte; 16], END_MARKER].concat(), min_size).ok();
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let expected_hash = decode_padded(0).map(|samples| hasher.hash_one(samples));
    let samples = decode_padded(0xaa).filter(|samples| Some(hasher.hash_one(samples)) == expected_hash);
    samples.ok_or_else(|| damaged("its pixel data is incomplete"))
}

fn rgb(samples: Vec<u8>, format: PixelFormat) -> Vec<u8> {
    match format {
        PixelFormat::RGB24 => samples,
        PixelFormat::L8 | PixelFormat::L16 => samples.iter().flat_map(|&grey| [grey; 3]).collect(),
        PixelFormat::CMYK32 => samples.as_chunks().0.iter().flat_map(|&pixel| convert_cmyk(pixel)).collect(),
    }
}

fn explain(error: jpeg_decoder::Error) -> Error {
    match error {
        jpeg_decoder::Error::Unsupported(_) => Error::unsupported(error.to_string()),
        error => damaged(error),
    }
}
