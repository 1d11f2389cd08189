//! The variant of the `image` describer for AVIF, JPEG XL and TIFF.

mod avif;
mod jpeg_xl;
mod tiff;

use chatdock_sdk::{Blob, Call, Describer, Result};
use image::Rgba;
use picture_describer::{Decoded, Limits, unsupported};

struct Image;

impl Describer for Image {
    fn describe(call: &Call, content: Blob) -> Result<String> {
        picture_describer::describe(call, content, decode)
    }
}

/// Decodes the types in `mime_types.txt`.
fn decode(mime_type: &str, file: &[u8], limits: &Limits) -> Result<Decoded> {
    match mime_type {
        "image/avif" => avif::decode(file, limits),
        "image/jxl" => jpeg_xl::decode(file, limits),
        "image/tiff" => tiff::decode(file, limits),
        _ => Err(unsupported()),
    }
}

/// Converts the 1 to 4 `samples` of a grey or RGB pixel, with or without alpha.
fn expand_to_rgba(samples: &[u8]) -> Rgba<u8> {
    Rgba(match *samples {
        [] => [0; 4],
        [grey] => [grey, grey, grey, u8::MAX],
        [grey, alpha] => [grey, grey, grey, alpha],
        [red, green, blue] => [red, green, blue, u8::MAX],
        [red, green, blue, alpha, ..] => [red, green, blue, alpha],
    })
}

chatdock_sdk::export_describer!(Image);
