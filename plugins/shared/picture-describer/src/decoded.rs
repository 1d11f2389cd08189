//! What a decoder returns, and the checks and errors that all decoders share.

use std::fmt::Display;

use chatdock_sdk::{Error, ErrorKind, Result};
use image::metadata::Orientation;
use image::{RgbImage, RgbaImage};

use crate::colour::Profile;
use crate::layout::Size;

/// The most pixels that are held at once: a 50 MP photo, with room for a decoder's own copy in 512 MiB.
pub const MOST_PIXELS: u64 = 52_000_000;

/// The result of decoding a file.
pub enum Decoded {
    /// A valid JPEG or PNG that needs no conversion, without its metadata.
    Stripped(Vec<u8>),
    /// One picture that needs conversion.
    Still(Still),
    /// Several frames.
    Animation {
        /// Scaled and in order.
        frames: Vec<RgbImage>,
        /// Whether they span the whole animation.
        is_complete: bool,
    },
    /// Several pages.
    Pages {
        /// Scaled and in order.
        pages: Vec<RgbImage>,
        /// Whether they are all that the file has.
        is_complete: bool,
    },
}

/// A decoded picture, before scaling, colour conversion and rotation.
pub struct Still {
    /// With any transparency flattened.
    pub pixels: RgbImage,
    /// Whether the file had no transparent pixel.
    pub was_opaque: bool,
    /// Its size in the file, which may be larger than that of `pixels`.
    pub size: Size,
    /// The rotation that is still to be applied.
    pub orientation: Orientation,
    /// The colour conversion that is still to be applied.
    pub profile: Option<Profile>,
}

impl Still {
    /// The upright sRGB pixels, at `factor` times the size in the file.
    pub fn normalize(self, factor: f64) -> Result<RgbImage> {
        // The decoder may have done some of the scaling.
        let factor = factor * f64::from(self.size.long) / f64::from(Size::from(self.pixels.dimensions()).long);
        let mut pixels = self.pixels;
        if factor != 1.0 {
            pixels = picture::scale(&pixels, factor)?;
        }
        if let Some(profile) = self.profile {
            profile.convert(&mut pixels)?;
        }
        Ok(picture::upright(pixels, self.orientation))
    }
}

impl From<RgbImage> for Still {
    fn from(pixels: RgbImage) -> Self {
        let size = pixels.dimensions().into();
        Self { pixels, was_opaque: true, size, orientation: Orientation::NoTransforms, profile: None }
    }
}

impl From<RgbaImage> for Still {
    fn from(pixels: RgbaImage) -> Self {
        Self { was_opaque: picture::is_opaque(&pixels), ..picture::flatten(pixels).into() }
    }
}

/// Converts a CMYK pixel to RGB, without a colour profile.
pub fn convert_cmyk([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| (u16::from(!ink) * u16::from(!black) / 255) as u8)
}

/// Fails if `size` is empty or has over `most_pixels`. Call it before allocating.
pub fn check(size: Size, most_pixels: u64) -> Result<()> {
    match size.pixels() {
        0 => Err(damaged("it has no pixels")),
        pixels if pixels <= most_pixels => Ok(()),
        _ => {
            let (Size { long, short }, most) = (size, most_pixels / 1_000_000);
            let message =
                format!("the picture has {long} x {short} pixels, and {most} million is the limit for its kind");
            Err(Error::new(ErrorKind::TooLarge, message))
        }
    }
}

/// The `invalid-input` error for a corrupt or truncated file.
pub fn damaged(cause: impl Display) -> Error {
    Error::invalid_input(format!("the picture is damaged or cut off: {cause}"))
}

/// The `unsupported` error for a format without a decoder.
pub fn unsupported() -> Error {
    Error::unsupported(
        "the picture's format cannot be read; JPEG, PNG, GIF, WebP, BMP, ICO, HEIC, AVIF, TIFF and JPEG XL can",
    )
}
