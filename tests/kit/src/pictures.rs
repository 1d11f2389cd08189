//! Pictures whose colours tell which way up they are, and the files to hold them.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

/// The colours that [`Picture::colour`] knows, by their initials: red, green, blue, yellow, white and black (K).
pub const COLOURS: [(char, [u8; 3]); 6] =
    [('R', [255, 0, 0]), ('G', [0, 255, 0]), ('B', [0, 0, 255]), ('Y', [255, 255, 0]), ('W', [255; 3]), ('K', [0; 3])];

/// RGB pixels, row by row.
#[derive(Clone)]
pub struct Picture {
    /// Its width and height.
    pub size: (u16, u16),
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    /// A picture with the colour that `paint` gives for each x and y.
    pub fn paint(width: u16, height: u16, mut paint: impl FnMut(u16, u16) -> [u8; 3]) -> Self {
        let places = (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
        Self { size: (width, height), pixels: places.map(|(x, y)| paint(x, y)).collect() }
    }

    /// Red, green, blue and yellow quarters in reading order, with so much grain as a camera adds.
    pub fn quarters(width: u16, height: u16, grain: u8) -> Self {
        let mut random = 1u32;
        Self::paint(width, height, |x, y| {
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let noise = (((random >> 24) * u32::from(grain)) >> 8) as u8;
            COLOURS[usize::from(y >= height / 2) * 2 + usize::from(x >= width / 2)].1.map(|full| full.abs_diff(noise))
        })
    }

    /// Decodes a JPEG, and heeds neither its orientation nor its colour profile, as a model server would.
    pub fn from_jpeg(file: &[u8]) -> Self {
        let mut decoder = jpeg_decoder::Decoder::new(file);
        let (samples, info) = (decoder.decode().unwrap(), decoder.info().unwrap());
        assert_eq!(info.pixel_format, jpeg_decoder::PixelFormat::RGB24);
        Self { size: (info.width, info.height), pixels: samples.as_chunks().0.to_vec() }
    }

    /// The frames on a contact sheet, in reading order. A picture of `frame_size` is its own only frame.
    pub fn split_sheet(&self, (width, height): (u16, u16)) -> Vec<Self> {
        const GAP: u16 = 8;
        let get_offsets = |side: u16, frame_side: u16| (0..side).step_by((frame_side + GAP).into());
        let crop = |left, top| Self::paint(width, height, |x, y| self.at(left + x, top + y));
        let rows = get_offsets(self.size.1, height);
        rows.flat_map(|top| get_offsets(self.size.0, width).map(move |left| crop(left, top))).collect()
    }

    /// One pixel.
    pub fn at(&self, x: u16, y: u16) -> [u8; 3] {
        self.pixels[usize::from(y) * usize::from(self.size.0) + usize::from(x)]
    }

    /// The initial of one pixel's colour, or `?`.
    pub fn colour(&self, x: u16, y: u16) -> char {
        let is_near = |colour: [u8; 3]| colour.iter().zip(self.at(x, y)).all(|(a, b)| a.abs_diff(b) < 80);
        COLOURS.iter().find(|(_, colour)| is_near(*colour)).map_or('?', |&(initial, _)| initial)
    }

    /// The colours near its corners in reading order: `RGBY` for [`quarters`](Self::quarters).
    pub fn corners(&self) -> String {
        let colour = |(x, y)| self.colour(self.size.0 / 8 * x, self.size.1 / 8 * y);
        [(1, 1), (7, 1), (1, 7), (7, 7)].into_iter().map(colour).collect()
    }

    /// A JPEG as a phone writes it, after `adjust` has had its say.
    pub fn jpeg(&self, adjust: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
        self.jpeg_of(self.pixels.as_flattened(), ColorType::Rgb, adjust)
    }

    /// A JPEG with an EXIF orientation. With 6, a viewer turns it clockwise.
    pub fn turned_jpeg(&self, orientation: u8) -> Vec<u8> {
        let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
        self.jpeg(|encoder| encoder.add_exif_metadata(&exif).unwrap())
    }

    /// A JPEG with a colour profile by which red and blue change places.
    pub fn swapped_jpeg(&self) -> Vec<u8> {
        let numbers = |numbers: &[usize]| Vec::from_iter(numbers.iter().flat_map(|&it| (it as u32).to_be_bytes()));
        let primary = |xyz: [f64; 3]| [&b"XYZ \0\0\0\0"[..], &numbers(&xyz.map(|it| (it * 65536.0) as usize))].concat();
        let primaries = [[0.1431, 0.0606, 0.7141], [0.3851, 0.7169, 0.0971], [0.4361, 0.2225, 0.0139]].map(primary);
        let gamma = b"curv\0\0\0\0\0\0\0\x01\x02\x33\0\0\0\0\0\0";
        let tag = |(place, name): (usize, &&[u8; 4])| [&name[..], &numbers(&[204 + 20 * place.min(3), 20])].concat();
        let tags = [b"rXYZ", b"gXYZ", b"bXYZ", b"rTRC", b"gTRC", b"bTRC"].iter().enumerate().flat_map(tag).collect();
        let header = [&numbers(&[284, 0, 0x0210_0000])[..], b"mntrRGB XYZ ", &[0; 12], b"acsp", &[0; 88]].concat();
        let profile = [header, numbers(&[6]), tags, primaries.concat(), gamma.to_vec()].concat();
        self.jpeg(|encoder| encoder.add_icc_profile(&profile).unwrap())
    }

    /// A JPEG for print, in inks.
    pub fn cmyk_jpeg(&self) -> Vec<u8> {
        let inks: Vec<_> = self.pixels.iter().flat_map(|&[r, g, b]| [!r, !g, !b, 0]).collect();
        self.jpeg_of(&inks, ColorType::CmykAsYcck, |_| {})
    }

    /// A PNG with an alpha channel, whose value `alpha` gives for each x.
    pub fn png(&self, alpha: impl Fn(u16) -> u8) -> Vec<u8> {
        let pixels = self.pixels.iter().zip((0..self.size.0).cycle());
        self.png_of(&Vec::from_iter(pixels.flat_map(|(&[r, g, b], x)| [r, g, b, alpha(x)])), png::BitDepth::Eight)
    }

    /// A PNG with sixteen bits a sample.
    pub fn deep_png(&self) -> Vec<u8> {
        let samples = self.pixels.iter().flat_map(|&[r, g, b]| [r, r, g, g, b, b, 255, 255]);
        self.png_of(&Vec::from_iter(samples), png::BitDepth::Sixteen)
    }

    /// A PNG chunk with its length and checksum.
    pub fn encode_png_chunk(name: &[u8; 4], data: &[u8]) -> Vec<u8> {
        let body = [name, data].concat();
        [&(data.len() as u32).to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat()
    }

    /// A BMP. The width must be a multiple of four.
    pub fn bmp(&self) -> Vec<u8> {
        let (width, height) = (u32::from(self.size.0), u32::from(self.size.1));
        let header = [54 + 3 * width * height, 0, 54, 40, width, height, 24 << 16 | 1, 0, 0, 0, 0, 0, 0];
        let rows = self.pixels.chunks(width as usize).rev().flatten().flat_map(|&[r, g, b]| [b, g, r]);
        b"BM".iter().copied().chain(header.into_iter().flat_map(u32::to_le_bytes)).chain(rows).collect()
    }

    /// A GIF with these frames.
    pub fn gif(frames: &[Self]) -> Vec<u8> {
        Self::encode_timed_gif(&Vec::from_iter(frames.iter().map(|frame| (frame.clone(), 0))))
    }

    /// A GIF with these frames, each with its delay in hundredths of a second.
    pub fn encode_timed_gif(frames: &[(Self, u16)]) -> Vec<u8> {
        let (width, height) = frames[0].0.size;
        let mut encoder = gif::Encoder::new(Vec::new(), width, height, &[]).unwrap();
        for (picture, delay) in frames {
            let frame = gif::Frame::from_rgb(width, height, picture.pixels.as_flattened());
            encoder.write_frame(&gif::Frame { delay: *delay, ..frame }).unwrap();
        }
        encoder.into_inner().unwrap()
    }

    fn jpeg_of(&self, samples: &[u8], colours: ColorType, adjust: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, 92);
        encoder.set_sampling_factor(SamplingFactor::F_2_2);
        adjust(&mut encoder);
        encoder.encode(samples, self.size.0, self.size.1, colours).unwrap();
        file
    }

    fn png_of(&self, samples: &[u8], depth: png::BitDepth) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.size.0.into(), self.size.1.into());
        encoder.set_color(png::ColorType::Rgba);
        encoder.set_depth(depth);
        encoder.write_header().unwrap().write_image_data(samples).unwrap();
        file
    }
}
