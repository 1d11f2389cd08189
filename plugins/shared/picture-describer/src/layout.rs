//! The sizes that providers take, and how a picture of another size is scaled and cut to suit them.

use std::num::NonZero;

use picture::{LARGEST_RATIO, SHORTEST_SIDE};
use serde::Deserialize;

/// The sides that every provider takes, in pixels.
const ACCEPTED_SIDES: std::ops::RangeInclusive<u32> = SHORTEST_SIDE..=6000;
/// An icon is enlarged until its longer side is about this.
const ICON_SIDE: u32 = 224;
/// Tiles overlap by one part in this many, so that a line of text which one cuts is whole in the next.
const OVERLAP_PARTS: u32 = 20;

/// The size settings of `plugin.toml`.
#[derive(Deserialize)]
pub struct Limits {
    pub(crate) max_bytes: u64,
    max_pixels: u64,
    scale_to: NonZero<u16>,
    pub(crate) max_frames: NonZero<u8>,
    /// The maximum number of tiles or pages.
    pub max_tiles: NonZero<u8>,
}

/// A picture's sides, whichever way it lies.
#[derive(Clone, Copy)]
pub struct Size {
    /// In pixels.
    pub long: u32,
    /// In pixels.
    pub short: u32,
}

impl From<(u32, u32)> for Size {
    fn from((width, height): (u32, u32)) -> Self {
        Self { long: width.max(height), short: width.min(height) }
    }
}

impl Size {
    /// The number of pixels.
    pub fn pixels(self) -> u64 {
        u64::from(self.long) * u64::from(self.short)
    }
}

impl Limits {
    /// The `scale_to` setting.
    pub fn side(&self) -> u32 {
        self.scale_to.get().into()
    }

    /// Whether a picture of this `size` can go to the model without being scaled or tiled.
    pub fn fits(&self, size: Size) -> bool {
        size.pixels() <= self.max_pixels
            && ACCEPTED_SIDES.contains(&size.short)
            && ACCEPTED_SIDES.contains(&size.long)
            && size.long <= size.short * LARGEST_RATIO
            && !self.is_strip(size)
    }

    /// Whether `file` is within `max_bytes`.
    pub fn accepts_file(&self, file: &[u8]) -> bool {
        file.len() as u64 <= self.max_bytes
    }

    /// The factor by which a picture is scaled, before it is cut into tiles.
    pub fn factor(&self, size: Size) -> f64 {
        let ratio = |to: u32, from: u32| f64::from(to) / f64::from(from);
        if self.is_strip(size) {
            let covered = self.side() + self.step() * (u32::from(self.max_tiles.get()) - 1);
            ratio(covered, size.long).min(ratio(self.side(), size.short)).min(1.0)
        } else if size.short < SHORTEST_SIDE && size.long < ICON_SIDE.min(self.side()) {
            (ICON_SIDE.min(self.side()) / size.long).into()
        } else {
            ratio(self.side(), size.long).min(1.0)
        }
    }

    /// Where each tile starts along a scaled picture of this length. All are equally long.
    pub fn tile_starts(&self, length: u32) -> impl Iterator<Item = u32> {
        let last = length.saturating_sub(self.side());
        let steps = last.div_ceil(self.step());
        (0..=steps).map(move |step| last * step / steps.max(1))
    }

    /// A long screenshot or a panorama, whose text would be lost if it were scaled as one picture.
    fn is_strip(&self, size: Size) -> bool {
        size.long > 2 * self.side() && u64::from(size.long) * 2 > u64::from(size.short) * 5
    }

    fn step(&self) -> u32 {
        self.side() - self.side() / OVERLAP_PARTS
    }
}

#[cfg(test)]
impl Limits {
    /// The defaults of `plugin.toml`.
    pub(crate) fn from_defaults() -> Self {
        let limits = r#"{"max_bytes":2900000,"max_pixels":4200000,"scale_to":1568,"max_frames":6,"max_tiles":12}"#;
        chatdock_sdk::serde_json::from_str(limits).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn screenshots_fit_and_extremes_do_not() {
        for size in [(28, 28), (1290, 2796), (2560, 1600)] {
            assert!(Limits::from_defaults().fits(size.into()), "{size:?}");
        }
        for size in [(20, 20), (27, 100), (4032, 3024), (300, 4000), (28, 4300)] {
            assert!(!Limits::from_defaults().fits(size.into()), "{size:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn few_tiles_cover_any_picture_with_overlap(width in 1..4000u32, height in 1..65_000u32) {
            let (limits, size) = (Limits::from_defaults(), Size::from((width, height)));
            let scaled = |side| (f64::from(side) * limits.factor(size)).round() as u32;
            let starts: Vec<_> = limits.tile_starts(scaled(size.long)).collect();
            prop_assert!(scaled(size.short) <= 1568 && starts.len() <= 12);
            prop_assert_eq!((starts[0], starts[starts.len() - 1]), (0, scaled(size.long).saturating_sub(1568)));
            prop_assert!(starts.is_sorted_by(|a, b| b - a <= 1568 - 78));
        }
    }
}
