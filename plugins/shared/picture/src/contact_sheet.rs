//! Fits the frames of an animation into one request, so that the model sees the whole motion at once.

use chatdock_sdk::Result;
use image::{Rgb, RgbImage, imageops};

use crate::{RequestLimits, jpeg, shrink};

/// The width of the line between two frames, in pixels.
const GAP: u32 = 8;
const BACKGROUND: Rgb<u8> = Rgb([128; 3]);
/// The longest side of a contact sheet, in pixels. Models scale larger pictures down.
const MAX_SHEET_SIDE: u32 = 2048;

/// Encodes `frames`, in order, as JPEG files that fit in one request.
///
/// If there are more than `limits.max_images`, consecutive frames share a contact sheet.
pub fn encode_frames(frames: Vec<RgbImage>, limits: RequestLimits) -> Result<Vec<Vec<u8>>> {
    let file_count = frames.len().min(limits.max_images);
    let max_bytes = limits.max_image_bytes.min(limits.max_request_bytes() / file_count.max(1) as u64);
    let mut frames = frames.into_iter();
    let encode_next = |remaining_files: usize| {
        let frame_count = frames.len() / remaining_files;
        let picture = match <[_; 1]>::try_from(Vec::from_iter(frames.by_ref().take(frame_count))) {
            Ok([frame]) => frame,
            Err(frames) => shrink(compose_sheet(&frames), MAX_SHEET_SIDE)?,
        };
        jpeg(picture, max_bytes)
    };
    (1..=file_count).rev().map(encode_next).collect()
}

/// Arranges `frames` in reading order, in the grid whose longest side is shortest.
fn compose_sheet(frames: &[RgbImage]) -> RgbImage {
    let cell_width = frames.iter().map(RgbImage::width).max().unwrap_or(0) + GAP;
    let cell_height = frames.iter().map(RgbImage::height).max().unwrap_or(0) + GAP;
    let frame_count = frames.len() as u32;
    let get_size = |columns: u32| (columns * cell_width - GAP, frame_count.div_ceil(columns) * cell_height - GAP);
    let get_cost = |&columns: &u32| {
        let (width, height) = get_size(columns);
        (width.max(height), width.min(height))
    };
    let columns = (1..=frame_count).rev().min_by_key(get_cost).unwrap_or(1);
    let (width, height) = get_size(columns);
    let mut sheet = RgbImage::from_pixel(width, height, BACKGROUND);
    for (index, frame) in (0..).zip(frames) {
        let (left, top) = (index % columns * cell_width, index / columns * cell_height);
        imageops::replace(&mut sheet, frame, left.into(), top.into());
    }
    sheet
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grid_is_nearly_square() {
        for (frame_size, frame_count, expected) in
            [((160, 90), 2, (160, 188)), ((90, 160), 2, (188, 160)), ((32, 32), 2, (72, 32)), ((32, 32), 6, (112, 72))]
        {
            let frames = vec![RgbImage::new(frame_size.0, frame_size.1); frame_count];
            assert_eq!(compose_sheet(&frames).dimensions(), expected);
        }
    }

    #[test]
    fn frames_share_a_file_only_above_max_images() {
        let limits = RequestLimits { max_images: 4, max_image_bytes: 100_000 };
        for (frame_count, expected) in [(0, 0), (3, 3), (4, 4), (5, 4), (20, 4)] {
            assert_eq!(encode_frames(vec![RgbImage::new(32, 32); frame_count], limits).unwrap().len(), expected);
        }
    }
}
