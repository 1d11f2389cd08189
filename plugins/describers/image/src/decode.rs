//! Decodes a picture by what its bytes say it is. The size that it claims is checked before memory is taken.

use std::borrow::Cow;
use std::io::Cursor;

use chatdock_sdk::{Error, ErrorKind, Result};
use image::codecs::bmp::BmpDecoder;
use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::Orientation;
use image::{AnimationDecoder, ColorType, DynamicImage, Frames, ImageDecoder, ImageError, RgbaImage};
use picture_describer::{
    Decoded, Frame, Limits, MOST_PIXELS, Profile, Size, Still, check, damaged, sample_frames, unsupported,
};

use crate::metadata::{self, PNG_END};
use crate::{heic, jpeg};

/// Always appended, because pixel data can end with the same byte.
const GIF_END: &[u8] = b";";

/// Decodes `file` as the `mime_type` that the host has detected from its bytes.
pub fn decode(mime_type: &str, file: &[u8], limits: &Limits) -> Result<Decoded> {
    match mime_type {
        "image/jpeg" => jpeg::decode(file, limits),
        "image/png" => png(file, limits),
        "image/bmp" => still(BmpDecoder::new(Cursor::new(file)).map_err(damaged)?).map(Decoded::Still),
        "image/gif" => {
            let gif = GifDecoder::new(Cursor::new([file, GIF_END].concat())).map_err(damaged)?;
            sample_frames(gif.dimensions().into(), || Ok(convert_frames(gif.into_frames())), limits)
        }
        "image/webp" => match WebPDecoder::new(Cursor::new(file)).map_err(damaged)? {
            webp if webp.has_animation() => {
                sample_frames(webp.dimensions().into(), || Ok(convert_frames(webp.into_frames())), limits)
            }
            webp => still(webp).map(Decoded::Still),
        },
        "image/vnd.microsoft.icon" => decode_icon(file, limits),
        "image/heic" | "image/heif" | "image/heic-sequence" | "image/heif-sequence" => {
            heic::decode(file).map(Decoded::Still)
        }
        _ => Err(unsupported()),
    }
}

/// Viewers do not need the end `marker`. Truncated pixel data still fails to decode with it.
fn append_end_marker<'a>(file: &'a [u8], marker: &[u8]) -> Cow<'a, [u8]> {
    if file.ends_with(marker) { file.into() } else { [file, marker].concat().into() }
}

fn convert_frames(frames: Frames<'_>) -> impl Iterator<Item = Result<Frame>> {
    frames.map(|frame| {
        let frame = frame.map_err(damaged)?;
        let delay = frame.delay().into();
        Ok((frame.into_buffer(), delay))
    })
}

/// Decodes the largest picture of an ICO file.
fn decode_icon(file: &[u8], limits: &Limits) -> Result<Decoded> {
    let directory = ico::IconDir::read(Cursor::new(file)).map_err(damaged)?;
    let get_size = |entry: &ico::IconDirEntry| Size::from((entry.width(), entry.height()));
    let largest = directory.entries().iter().max_by_key(|entry| (get_size(entry).pixels(), entry.bits_per_pixel()));
    let entry = largest.ok_or_else(|| damaged("it has no icon"))?;
    if entry.is_png() {
        return png(entry.data(), limits);
    }
    check(get_size(entry), MOST_PIXELS)?;
    let icon = entry.decode().map_err(damaged)?;
    let pixels = RgbaImage::from_raw(icon.width(), icon.height(), icon.into_rgba_data());
    Ok(Decoded::Still(pixels.ok_or_else(|| damaged("pixels are missing"))?.into()))
}

fn png(file: &[u8], limits: &Limits) -> Result<Decoded> {
    let png = PngDecoder::with_limits(Cursor::new(append_end_marker(file, PNG_END)), image::Limits::default())
        .map_err(|error| match error {
            ImageError::Limits(_) => {
                Error::new(ErrorKind::TooLarge, "the picture has more pixels than fit in a describer")
            }
            error => damaged(error),
        })?;
    if png.is_apng().map_err(damaged)? {
        let size = png.dimensions().into();
        let animation = png.apng().map_err(damaged)?;
        return sample_frames(size, || Ok(convert_frames(animation.into_frames())), limits);
    }
    let eight_bits = matches!(png.color_type(), ColorType::L8 | ColorType::La8 | ColorType::Rgb8 | ColorType::Rgba8);
    let still = still(png)?;
    let plain = eight_bits && still.orientation == Orientation::NoTransforms && still.profile.is_none();
    if plain
        && still.was_opaque
        && limits.fits(still.size)
        && let Some(stripped) = metadata::strip_png(file).filter(|stripped| limits.accepts_file(stripped))
    {
        return Ok(Decoded::Stripped(stripped));
    }
    Ok(Decoded::Still(still))
}

fn still(mut decoder: impl ImageDecoder) -> Result<Still> {
    let bytes_a_pixel = u64::from(decoder.color_type().bytes_per_pixel());
    check(decoder.dimensions().into(), MOST_PIXELS * 4 / bytes_a_pixel.max(4))?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let profile = Profile::read(decoder.icc_profile().ok().flatten().as_deref());
    let pixels = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    let still = if pixels.has_alpha() { pixels.into_rgba8().into() } else { pixels.into_rgb8().into() };
    Ok(Still { orientation, profile, ..still })
}
