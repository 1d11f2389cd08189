//! Converts decoded planes to sRGB, as ITU-T H.273 and ITU-R BT.2100 define their samples.

use std::array;

use image::{RgbImage, RgbaImage};
use sound::properties::ColorInfo;

const IDENTITY_MATRIX: u8 = 0;
const BT_709: u8 = 1;
const PQ_TRANSFER: u8 = 16;
const HLG_TRANSFER: u8 = 18;
const SDR_GAMMA: f32 = 2.2;
/// The luminance of diffuse white in HDR video, in cd/m² (ITU-R BT.2408).
const REFERENCE_WHITE: f32 = 203.0;

type Matrix = [[f32; 3]; 3];
const BT_2020_TO_SRGB: Matrix = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]];
const DISPLAY_P3_TO_SRGB: Matrix = [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]];

/// Rows of samples without padding.
pub struct Plane {
    pub samples: Vec<u16>,
    pub width: usize,
    pub bit_depth: u8,
}

/// The luma plane, followed by two chroma planes unless the frame is monochrome.
pub type YuvFrame = Vec<Plane>;

impl Plane {
    /// Takes rows of `stride` bytes without padding. Samples of over 8 bits are little-endian pairs of bytes.
    pub fn from_bytes(bytes: &[u8], stride: usize, bit_depth: u8) -> Self {
        if bit_depth > 8 {
            let samples = bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
            return Self { samples, width: stride / 2, bit_depth };
        }
        Self { samples: bytes.iter().map(|&byte| byte.into()).collect(), width: stride, bit_depth }
    }

    fn get_height(&self) -> usize {
        self.samples.len().checked_div(self.width).unwrap_or(0)
    }

    /// Iterates over row `row_index` of a frame of `size`, normalised to 0 to 1, or for chroma to -0.5 to 0.5.
    /// Returns `None` unless the plane has that size, or half of it in either direction.
    fn iter_row(
        &self,
        row_index: usize,
        size: (usize, usize),
        is_chroma: bool,
        is_full_range: bool,
    ) -> Option<impl Iterator<Item = f32>> {
        let (x_shift, y_shift) = (u8::from(self.width < size.0), u8::from(self.get_height() < size.1));
        let row = self.samples.get((row_index >> y_shift) * self.width..)?.get(..size.0.div_ceil(1 << x_shift))?;
        let unit = 2f32.powi(i32::from(self.bit_depth) - 8);
        let (zero, range) = match (is_chroma, is_full_range) {
            (false, false) => (16.0 * unit, 219.0 * unit),
            (true, false) => (128.0 * unit, 224.0 * unit),
            (false, true) => (0.0, 256.0 * unit - 1.0),
            (true, true) => (128.0 * unit, 256.0 * unit - 1.0),
        };
        let scale = range.recip();
        Some((0..size.0).map(move |column| (f32::from(row[column >> x_shift]) - zero) * scale))
    }
}

/// Applies the range and the matrix. Returns `None` if the planes' sizes do not match.
pub fn convert_to_rgb(frame: &YuvFrame, color: ColorInfo) -> Option<RgbImage> {
    let luma = frame.first().filter(|luma| luma.get_height() > 0)?;
    let size @ (width, height) = (luma.width, luma.get_height());
    // Where the matrix is unspecified, players assume BT.709 for HD.
    let matrix = color.matrix.unwrap_or(if width.min(height) >= 720 { BT_709 } else { ColorInfo::BT_601 });
    let is_full_range = color.is_full_range.unwrap_or(false);
    // An identity matrix is valid only without subsampling.
    let is_gbr = matrix == IDENTITY_MATRIX && frame.iter().all(|plane| plane.width == width);
    let (red_weight, blue_weight) = match matrix {
        BT_709 => (0.2126, 0.0722),
        7 => (0.212, 0.087),
        9 | 10 => (0.2627, 0.0593),
        _ => (0.299, 0.114),
    };
    let green_scale = 1.0 / (1.0 - red_weight - blue_weight);
    let convert_pixel = |y: f32, u: f32, v: f32| {
        let (red, blue) = (y + 2.0 * (1.0 - red_weight) * v, y + 2.0 * (1.0 - blue_weight) * u);
        if is_gbr { [v, y, u] } else { [red, (y - red_weight * red - blue_weight * blue) * green_scale, blue] }
    };

    let mut image = RgbImage::new(width as u32, height as u32);
    for (row_index, pixels) in image.as_mut().as_chunks_mut::<3>().0.chunks_exact_mut(width).enumerate() {
        let iter_row = |plane_index: usize| {
            frame[plane_index].iter_row(row_index, size, plane_index > 0 && !is_gbr, is_full_range)
        };
        let pixels = pixels.iter_mut().zip(iter_row(0)?);
        if frame.len() < 3 {
            pixels.for_each(|(pixel, y)| *pixel = [quantize(y); 3]);
            continue;
        }
        for ((pixel, y), (u, v)) in pixels.zip(iter_row(1)?.zip(iter_row(2)?)) {
            *pixel = convert_pixel(y, u, v).map(quantize);
        }
    }
    Some(image)
}

/// Composites `image` on a background, with the 8-bit luma of `alpha` as its opacity.
pub fn apply_alpha(image: &RgbImage, alpha: &YuvFrame) -> Option<RgbImage> {
    let opacities = &alpha.first().filter(|plane| plane.width == image.width() as usize)?.samples;
    let pixels = image.pixels().zip(opacities).flat_map(|(rgb, &opacity)| [rgb[0], rgb[1], rgb[2], opacity as u8]);
    RgbaImage::from_raw(image.width(), image.height(), pixels.collect()).map(picture::flatten)
}

/// Converts wide-gamut primaries and HDR transfer functions. Other video is displayed as sRGB without conversion.
pub fn convert_to_srgb(image: &mut RgbImage, color: ColorInfo) {
    let is_hdr = matches!(color.transfer, Some(PQ_TRANSFER | HLG_TRANSFER));
    let gamut = match color.primaries {
        Some(11 | 12) => DISPLAY_P3_TO_SRGB,
        Some(9) => BT_2020_TO_SRGB,
        _ if is_hdr => BT_2020_TO_SRGB,
        _ => return,
    };
    let linear_values: [f32; 256] = array::from_fn(|code| linearize(code as f32 / 255.0, color.transfer));
    for pixel in image.pixels_mut() {
        let linear = pixel.0.map(|code| linear_values[usize::from(code)]);
        let linear = gamut.map(|row| (row[0] * linear[0] + row[1] * linear[1] + row[2] * linear[2]).max(0.0));
        let gain = if is_hdr { compute_tone_gain(linear.into_iter().fold(0.0, f32::max)) } else { 1.0 };
        pixel.0 = linear.map(|value| quantize((value * gain).powf(SDR_GAMMA.recip())));
    }
}

/// Returns the displayed light for a `signal` of 0 to 1, relative to diffuse white.
fn linearize(signal: f32, transfer: Option<u8>) -> f32 {
    match transfer {
        Some(PQ_TRANSFER) => {
            let power = signal.powf(1.0 / 78.843_75);
            let relative = ((power - 0.835_937_5).max(0.0) / (18.851_562 - 18.6875 * power)).powf(1.0 / 0.159_301_76);
            relative * 10_000.0 / REFERENCE_WHITE
        }
        // On a display of 1000 cd/m², with the system gamma applied to each component.
        Some(HLG_TRANSFER) if signal <= 0.5 => (signal * signal / 3.0).powf(1.2) * 1000.0 / REFERENCE_WHITE,
        Some(HLG_TRANSFER) => {
            let scene_light = (((signal - 0.559_910_7) / 0.178_832_77).exp() + 0.284_668_92) / 12.0;
            scene_light.powf(1.2) * 1000.0 / REFERENCE_WHITE
        }
        _ => signal.powf(SDR_GAMMA),
    }
}

/// Returns the factor that compresses highlights to below 1. One factor for all components keeps the hue.
fn compute_tone_gain(peak: f32) -> f32 {
    const KNEE: f32 = 0.75;
    let excess = (peak - KNEE) / (1.0 - KNEE);
    if excess <= 0.0 { 1.0 } else { (KNEE + (1.0 - KNEE) * excess / (1.0 + excess)) / peak }
}

fn quantize(value: f32) -> u8 {
    (value * 255.0 + 0.5) as u8
}
