//! The TIFF sample layouts that `oxideav_tiff` refuses or reads without their alpha, through the `tiff` crate.

use std::borrow::Cow;
use std::io::Cursor;

use chatdock_sdk::{Error, ErrorKind, Result};
use image::metadata::Orientation;
use image::{Rgba, RgbaImage};
use oxideav_tiff::ifd::TiffVariant;
use picture_describer::{Still, convert_cmyk, damaged};
use tiff::TiffError;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::{Directory, MAX_SAMPLE_BYTES};
use crate::expand_to_rgba;

// Values of `PhotometricInterpretation`.
const WHITE_IS_ZERO: u32 = 0;
const BLACK_IS_ZERO: u32 = 1;
const RGB: u32 = 2;
const PALETTE: u32 = 3;
const CMYK: u32 = 5;
// Values of `ExtraSamples`.
const PREMULTIPLIED_ALPHA: u32 = 1;
const STRAIGHT_ALPHA: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Grey or RGB, with alpha.
    Alpha {
        is_premultiplied: bool,
    },
    Cmyk16,
    Grey2,
    /// A palette of 2 or 4 colours.
    SmallPalette,
}

impl Layout {
    pub fn detect(directory: &Directory<'_>) -> Option<Self> {
        let [sample_count, bits] =
            [Tag::SamplesPerPixel, Tag::BitsPerSample].map(|tag| directory.get_value(tag).unwrap_or(1));
        match (directory.get_value(Tag::PhotometricInterpretation)?, sample_count, bits) {
            (BLACK_IS_ZERO, 2, 8 | 16) | (RGB, 4, 8 | 16) => match directory.get_value(Tag::ExtraSamples) {
                Some(PREMULTIPLIED_ALPHA) => Some(Self::Alpha { is_premultiplied: true }),
                Some(STRAIGHT_ALPHA) | None => Some(Self::Alpha { is_premultiplied: false }),
                Some(_) => None,
            },
            (CMYK, 4, 16) => Some(Self::Cmyk16),
            (WHITE_IS_ZERO | BLACK_IS_ZERO, 1, 2) => Some(Self::Grey2),
            (PALETTE, 1, 1 | 2) => Some(Self::SmallPalette),
            _ => None,
        }
    }
}

pub fn decode(file: &[u8], directory: &Directory<'_>, layout: Layout) -> Result<Still> {
    let mut file = Cow::Borrowed(file);
    if layout == Layout::SmallPalette {
        relabel_palette_as_grey(file.to_mut(), directory).ok_or_else(|| damaged("its directory is invalid"))?;
    }
    let mut limits = Limits::default();
    limits.decoding_buffer_size = MAX_SAMPLE_BYTES as usize;
    let mut decoder = Decoder::new(Cursor::new(&*file)).map_err(convert_error)?.with_limits(limits);
    decoder.seek_to_image(directory.index).map_err(convert_error)?;
    let (width, height) = decoder.dimensions().map_err(convert_error)?;
    let colour_type = decoder.colortype().map_err(convert_error)?;
    let mut buffer = DecodingResult::U8(Vec::new());
    let buffer_layout = decoder.read_image_to_buffer(&mut buffer).map_err(convert_error)?;
    if buffer.as_buffer(0).byte_len() < buffer_layout.complete_len {
        return Err(convert_error(TiffError::LimitsExceeded));
    }
    let samples = match buffer {
        DecodingResult::U8(bytes) if colour_type.bit_depth() < 8 => unpack_rows(&bytes, width, colour_type.bit_depth()),
        DecodingResult::U8(bytes) => bytes,
        DecodingResult::U16(words) => words.into_iter().map(|word| (word >> 8) as u8).collect(),
        _ => return Err(Error::unsupported("a TIFF with this SampleFormat cannot be read")),
    };

    let channel_count = usize::from(colour_type.num_samples()).min(4);
    let mut pixels = RgbaImage::new(width, height);
    let (pixel_stride, channel_stride) =
        if buffer_layout.planes > 1 { (1, width as usize * height as usize) } else { (channel_count, 1) };
    let colour_map = directory.get_values(Tag::ColorMap);
    for (index, pixel) in pixels.pixels_mut().enumerate() {
        let get_sample = |channel: usize| samples.get(index * pixel_stride + channel * channel_stride).copied();
        let channels: [u8; 4] = std::array::from_fn(|channel| get_sample(channel).unwrap_or(0));
        *pixel = match layout {
            Layout::Alpha { is_premultiplied: false } => expand_to_rgba(&channels[..channel_count]),
            Layout::Alpha { is_premultiplied: true } => unpremultiply(expand_to_rgba(&channels[..channel_count])),
            Layout::Cmyk16 => expand_to_rgba(&convert_cmyk(channels)),
            Layout::Grey2 => expand_to_rgba(&[channels[0].saturating_mul(85)]),
            Layout::SmallPalette => expand_to_rgba(&look_up_colour(&colour_map, channels[0])),
        };
    }
    let orientation =
        directory.get_value(Tag::Orientation).and_then(|tag| Orientation::from_exif(tag.try_into().ok()?));
    Ok(Still { orientation: orientation.unwrap_or(Orientation::NoTransforms), ..pixels.into() })
}

/// The `tiff` crate refuses palettes. As grey, the indices are returned unchanged.
fn relabel_palette_as_grey(file: &mut [u8], directory: &Directory<'_>) -> Option<()> {
    let (first_entry, entry_length, value_length) = match directory.header.variant {
        TiffVariant::Classic => (2, 12, 4),
        TiffVariant::Big => (8, 20, 8),
    };
    let index = directory.entries.iter().position(|entry| entry.tag == Tag::PhotometricInterpretation.to_u16())?;
    let entry_end = usize::try_from(directory.offset).ok()?.checked_add(first_entry + (index + 1) * entry_length)?;
    let value = file.get_mut(entry_end - value_length..entry_end)?;
    *value.iter_mut().find(|byte| u32::from(**byte) == PALETTE)? = BLACK_IS_ZERO as u8;
    Some(())
}

/// One byte for each sample of 1 or 2 `bits`. Each packed row starts at a byte boundary.
fn unpack_rows(bytes: &[u8], width: u32, bits: u8) -> Vec<u8> {
    let unpack = |byte: &u8| {
        let byte = *byte;
        (0..8 / bits).rev().map(move |index| (byte >> (index * bits)) & ((1 << bits) - 1))
    };
    let rows = bytes.chunks((width as usize * usize::from(bits)).div_ceil(8));
    rows.flat_map(|row| row.iter().flat_map(unpack).take(width as usize)).collect()
}

/// `colour_map` holds all 16-bit reds, then all greens, then all blues.
fn look_up_colour(colour_map: &[u32], index: u8) -> [u8; 3] {
    let get_channel = |channel: usize| colour_map.get(channel * (colour_map.len() / 3) + usize::from(index));
    std::array::from_fn(|channel| get_channel(channel).map_or(0, |value| (value >> 8) as u8))
}

fn unpremultiply(Rgba([red, green, blue, alpha]): Rgba<u8>) -> Rgba<u8> {
    let divide = |channel: u8| (u16::from(channel) * 255 / u16::from(alpha.max(1))).min(255) as u8;
    Rgba([divide(red), divide(green), divide(blue), alpha])
}

fn convert_error(error: TiffError) -> Error {
    match error {
        TiffError::LimitsExceeded => {
            Error::new(ErrorKind::TooLarge, format!("the TIFF has over {MAX_SAMPLE_BYTES} bytes of samples"))
        }
        TiffError::UnsupportedError(cause) => Error::unsupported(format!("the TIFF cannot be read: {cause}")),
        error => damaged(error),
    }
}
