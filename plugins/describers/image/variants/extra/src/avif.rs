//! AVIF: still pictures, grids and animations.

use std::time::Duration;

use chatdock_sdk::{Error, ErrorKind, Result};
use heifer::{Image, Options, PreviewOptions};
use image::RgbaImage;
use picture_describer::{Decoded, Limits, MOST_PIXELS, Size, Still, check, damaged, sample_frames};

/// The decoder applies the container's rotation and converts to sRGB, with tone mapping for HDR.
pub fn decode(file: &[u8], limits: &Limits) -> Result<Decoded> {
    let options = Options::new().with_max_threads(1).with_max_pixels(MOST_PIXELS).with_fallback_to_coded_color(true);
    let mut decoder = heifer::open(file).map_err(convert_error)?.with_options(options).to_srgb();
    if let Some(sequence) = decoder.sequence_info().map_err(convert_error)? {
        let delays =
            sequence.frames.iter().map(|frame| Duration::try_from_secs_f64(frame.duration).unwrap_or_default());
        let open_frames = || {
            let frames = decoder.frames_rgba8().map_err(convert_error)?.zip(delays);
            Ok(frames.map(|(frame, delay)| Ok((convert_image(frame)?, delay))))
        };
        return sample_frames((sequence.width, sequence.height).into(), open_frames, limits);
    }
    let info = decoder.info().map_err(convert_error)?;
    let size = Size::from((info.width, info.height));
    check(size, MOST_PIXELS)?;
    let max_side = (f64::from(size.long) * limits.factor(size)).ceil() as u32;
    let pixels = convert_image(decoder.preview_rgba8(&PreviewOptions::new(max_side, max_side)))?;
    Ok(Decoded::Still(Still { size, ..pixels.into() }))
}

fn convert_image(decoded: Result<Image<u8>, heifer::Error>) -> Result<RgbaImage> {
    let Image { width, height, data, .. } = decoded.map_err(convert_error)?;
    RgbaImage::from_raw(width, height, data).ok_or_else(|| damaged("pixels are missing"))
}

fn convert_error(error: heifer::Error) -> Error {
    match error {
        heifer::Error::LimitExceeded(_) => Error::new(ErrorKind::TooLarge, format!("the AVIF is too large: {error}")),
        heifer::Error::Unsupported(_) | heifer::Error::MissingFeature { .. } => {
            Error::unsupported(format!("the AVIF cannot be read: {error}"))
        }
        error => damaged(error),
    }
}
