//! Converts to sRGB. Model servers drop colour profiles, and so would see other colours.

use std::sync::Arc;

use chatdock_sdk::Result;
use image::RgbImage;
use moxcms::{ColorProfile, Layout, Transform8BitExecutor, TransformOptions};

use crate::decoded::damaged;

/// An RGB colour profile that is visibly not sRGB, such as a phone's Display P3.
pub struct Profile(Arc<Transform8BitExecutor>);

impl Profile {
    /// As in a viewer, a profile that cannot be read counts as sRGB.
    pub fn read(icc: Option<&[u8]>) -> Option<Self> {
        const PROBE: [u8; 9] = [200, 60, 60, 60, 200, 60, 100, 100, 100];
        let source =
            ColorProfile::new_from_slice(icc?).ok().filter(|it| it.color_space == moxcms::DataColorSpace::Rgb)?;
        let srgb = ColorProfile::new_srgb();
        let transform =
            source.create_transform_8bit(Layout::Rgb, &srgb, Layout::Rgb, TransformOptions::default()).ok()?;
        let mut seen = PROBE;
        transform.transform(&PROBE, &mut seen).ok()?;
        PROBE.iter().zip(seen).any(|(meant, seen)| meant.abs_diff(seen) > 4).then_some(Self(transform))
    }

    pub(crate) fn convert(&self, picture: &mut RgbImage) -> Result<()> {
        self.0.transform(&picture.clone(), picture).map_err(damaged)
    }
}
