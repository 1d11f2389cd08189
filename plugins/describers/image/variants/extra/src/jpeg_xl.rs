//! JPEG XL: still pictures and animations.

use std::time::Duration;

use chatdock_sdk::{Error, ErrorKind, Result};
use image::RgbaImage;
use jxl_oxide::{AllocTracker, CropInfo, EnumColourEncoding, JxlImage, RenderingIntent};
use picture_describer::{Decoded, Frame, Limits, MOST_PIXELS, Profile, Size, Still, check, damaged, sample_frames};

use crate::expand_to_rgba;

/// The decoder holds several 32-bit copies of each channel, so a frame is rendered in bands of about this many pixels.
const BAND_PIXELS: u32 = 4_000_000;
/// The decoder keeps every frame of an animation that it has rendered. Rendering stops after this many pixels.
const MAX_ANIMATION_PIXELS: u64 = 8_000_000;
/// With the RGBA pixels of the largest picture, this fits in the default `limits.memory_mib`.
const MAX_DECODER_BYTES: usize = 280 << 20;

/// The decoder applies the orientation.
pub fn decode(file: &[u8], limits: &Limits) -> Result<Decoded> {
    let builder = JxlImage::builder().alloc_tracker(AllocTracker::with_limit(MAX_DECODER_BYTES));
    let mut image = builder.read(file).map_err(convert_error)?;
    let size = Size::from((image.width(), image.height()));
    check(size, MOST_PIXELS)?;
    if !image.is_loading_done() {
        return Err(damaged("its last frame is incomplete"));
    }
    if image.pixel_format().has_black() {
        return Err(Error::unsupported("a CMYK JPEG XL cannot be read"));
    }
    // Without a colour management system, the decoder converts only from an enumerated colour space.
    if image.original_icc().is_none() && !image.pixel_format().is_grayscale() {
        image.request_color_encoding(EnumColourEncoding::srgb(RenderingIntent::Relative));
    }
    let frame_count = image.num_loaded_keyframes();
    if frame_count <= 1 {
        let profile = Profile::read(Some(&image.rendered_icc()));
        let (pixels, _) = render_frame(&mut image, 0)?;
        return Ok(Decoded::Still(Still { profile, ..pixels.into() }));
    }
    let rendered_count = frame_count.min((MAX_ANIMATION_PIXELS / size.pixels()).max(1) as usize);
    let frames = (0..rendered_count).map(|index| render_frame(&mut image, index));
    let frames = match sample_frames(size, || Ok(frames), limits)? {
        decoded if rendered_count == frame_count => return Ok(decoded),
        Decoded::Still(still) => vec![picture::shrink(still.pixels, limits.side())?],
        Decoded::Animation { frames, .. } => frames,
        decoded => return Ok(decoded),
    };
    Ok(Decoded::Animation { frames, is_complete: false })
}

fn render_frame(image: &mut JxlImage, index: usize) -> Result<Frame> {
    let (width, height) = (image.width(), image.height());
    let band_height = (BAND_PIXELS / width).max(1);
    let mut pixels = RgbaImage::new(width, height);
    let mut rows = pixels.rows_mut();
    for top in (0..height).step_by(band_height as usize) {
        let region = CropInfo { left: 0, top, width, height: band_height.min(height - top) };
        // Setting a region discards the earlier frames, on which an animation's next frame depends.
        if region.height < height {
            image.set_image_region(region);
        }
        let render = image.render_frame(index).map_err(convert_error)?;
        let mut stream = render.stream();
        let channel_count = stream.channels() as usize;
        let mut samples = vec![0u8; width as usize * channel_count];
        for row in rows.by_ref().take(region.height as usize) {
            stream.write_to_buffer(&mut samples);
            for (pixel, samples) in row.zip(samples.chunks_exact(channel_count)) {
                *pixel = expand_to_rgba(samples);
            }
        }
    }
    let tick_count = image.frame_header(index).map_or(0, |header| header.duration);
    let delay = image.image_header().metadata.animation.as_ref().and_then(|rate| {
        Duration::from_secs(u64::from(tick_count) * u64::from(rate.tps_denominator)).checked_div(rate.tps_numerator)
    });
    Ok((pixels, delay.unwrap_or_default()))
}

fn convert_error(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
    let mut causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |cause| cause.source());
    if causes.any(|cause| cause.is::<jxl_grid::OutOfMemory>()) {
        return Error::new(ErrorKind::TooLarge, format!("the JPEG XL needs over {} MiB", MAX_DECODER_BYTES >> 20));
    }
    damaged(error)
}
