//! Takes transparency out. Model servers would drop it, and show whatever colour hides beneath.

use image::{RgbImage, Rgba, RgbaImage};

const WHITE: u16 = 255;
const MIDDLE_GREY: u16 = 144;
const DARK_GREY: u16 = 48;

/// Whether nothing shows through.
pub fn is_opaque(picture: &RgbaImage) -> bool {
    picture.pixels().all(|pixel| pixel[3] == u8::MAX)
}

/// A colour that leaves what is drawn visible: white, unless white is drawn straight onto the transparency.
fn background(picture: &RgbaImage) -> u16 {
    let is_drawn = |pixel: &Rgba<u8>| pixel[3] > 32;
    let is_white = |pixel: &Rgba<u8>| pixel.0[..3].iter().all(|&channel| channel >= 220);
    if is_opaque(picture) {
        return WHITE;
    }
    let drawn = || picture.pixels().filter(|pixel| is_drawn(pixel));
    if drawn().filter(|pixel| !is_white(pixel)).count() < drawn().count().div_ceil(200) {
        return DARK_GREY;
    }
    let (mut edges, mut white_edges) = (0, 0);
    for (left, right) in picture.pixels().zip(picture.pixels().skip(1)).filter(|(a, b)| is_drawn(a) != is_drawn(b)) {
        edges += 1;
        white_edges += u64::from(is_white(if is_drawn(left) { left } else { right }));
    }
    if white_edges * 3 > edges { MIDDLE_GREY } else { WHITE }
}

/// Lays the picture on white or, where some of it would vanish there, on grey.
pub fn flatten(picture: RgbaImage) -> RgbImage {
    let background = background(&picture);
    let (width, height) = picture.dimensions();
    // In place, so that a large photo is not held twice.
    let mut samples = picture.into_raw();
    let pixel_count = samples.len() / 4;
    for index in 0..pixel_count {
        let [red, green, blue, alpha] = samples.as_chunks::<4>().0[index].map(u16::from);
        let blend = |channel: u16| ((channel * alpha + background * (255 - alpha) + 127) / 255) as u8;
        samples.as_chunks_mut::<3>().0[index] = [red, green, blue].map(blend);
    }
    samples.truncate(pixel_count * 3);
    samples.shrink_to_fit();
    RgbImage::from_raw(width, height, samples).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_background_leaves_each_mark_visible() {
        let (white, faint, red) = ([255; 4], [255, 255, 255, 110], [255, 0, 0, 255]);
        for (marks, expected) in [([red, red], WHITE), ([white, red], MIDDLE_GREY), ([faint, faint], DARK_GREY)] {
            let picture =
                RgbaImage::from_fn(5, 1, |x, _| Rgba(if x % 2 == 1 { marks[x as usize / 2] } else { [0; 4] }));
            assert_eq!(background(&picture), expected);
        }
    }
}
