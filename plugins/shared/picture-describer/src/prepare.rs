//! From a file's bytes to what the model is sent.

use chatdock_sdk::{Blob, Result};
use image::{GenericImageView, RgbImage};
use picture::RequestLimits;
use serde::{Deserialize, Serialize};

use crate::Decoder;
use crate::decoded::{Decoded, Still};
use crate::layout::{Limits, Size};

/// How the prepared files relate to the attachment.
#[derive(Serialize, Deserialize)]
pub enum Prepared {
    /// There are no files: the attachment has no metadata and is sent as it is.
    Original,
    Single,
    Tiles,
    Pages {
        is_complete: bool,
    },
    Frames {
        has_contact_sheet: bool,
        is_complete: bool,
    },
}

pub fn prepare(
    content: &Blob,
    decode: Decoder,
    mut limits: Limits,
    mut request: RequestLimits,
) -> Result<(Prepared, Vec<Blob>)> {
    limits.max_bytes = limits.max_bytes.min(request.max_image_bytes);
    request.max_image_bytes = limits.max_bytes;
    let file = content.to_vec()?;
    let decoded = decode(&content.mime_type(), &file, &limits)?;
    if matches!(&decoded, Decoded::Stripped(stripped) if *stripped == file) {
        return Ok((Prepared::Original, Vec::new()));
    }
    // The scaled picture can then reuse its memory.
    drop(file);
    let (prepared, files) = match decoded {
        Decoded::Stripped(file) => (Prepared::Single, vec![file]),
        Decoded::Still(still) => convert(still, &limits)?,
        Decoded::Pages { pages, is_complete } => {
            let files = pages.into_iter().map(|page| picture::jpeg(page, limits.max_bytes));
            (Prepared::Pages { is_complete }, files.collect::<Result<_>>()?)
        }
        Decoded::Animation { frames, is_complete } => {
            let frame_count = frames.len();
            let files = picture::encode_frames(frames, request)?;
            (Prepared::Frames { has_contact_sheet: files.len() < frame_count, is_complete }, files)
        }
    };
    Ok((prepared, files.iter().map(|file| Blob::from_bytes(file)).collect::<Result<_>>()?))
}

fn convert(still: Still, limits: &Limits) -> Result<(Prepared, Vec<Vec<u8>>)> {
    let factor = limits.factor(still.size);
    let pixels = still.normalize(factor)?;
    if Size::from(pixels.dimensions()).long <= limits.side() {
        return Ok((Prepared::Single, vec![picture::jpeg(pixels, limits.max_bytes)?]));
    }
    let files = tiles(&pixels, limits).map(|tile| picture::jpeg(tile, limits.max_bytes));
    Ok((Prepared::Tiles, files.collect::<Result<_>>()?))
}

/// From top to bottom, or from left to right.
fn tiles(strip: &RgbImage, limits: &Limits) -> impl Iterator<Item = RgbImage> {
    let (width, height) = strip.dimensions();
    limits.tile_starts(width.max(height)).map(move |start| {
        if height > width {
            strip.view(0, start, width, limits.side()).to_image()
        } else {
            strip.view(start, 0, limits.side(), height).to_image()
        }
    })
}
