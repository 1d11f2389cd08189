//! What a container states about a track, in the same terms for MP4 and Matroska.

/// The kind of track to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrackKind {
    /// An audio track.
    Audio,
    /// A video track.
    Video,
}

/// The display properties and the codec of a video track.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct VideoProperties {
    /// The MP4 sample entry type, such as `avc1`, or the Matroska codec ID, such as `V_VP9`.
    pub codec_name: String,
    /// The decoder configuration records. An MP4 that was joined from several encodings has one for each.
    pub configurations: Vec<Vec<u8>>,
    /// The coded width and height in pixels.
    pub size: (u32, u32),
    /// The width of a pixel divided by its height, if stated.
    pub pixel_aspect: Option<f64>,
    /// The signs of the elements a, b, c and d of the display matrix, if stated.
    pub matrix_signs: Option<[i32; 4]>,
    /// How samples map to colours.
    pub color: ColorInfo,
}

impl VideoProperties {
    /// Derives the pixel aspect ratio from the display size, unless it is already known or the two sizes agree.
    pub(crate) fn apply_display_size(&mut self, width: f64, height: f64) {
        let aspect = width * f64::from(self.size.1) / (height * f64::from(self.size.0));
        self.pixel_aspect = self.pixel_aspect.or((aspect.is_normal() && aspect != 1.0).then_some(aspect));
    }
}

/// Code points of ITU-T H.273. `None` is unspecified.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ColorInfo {
    /// `ColourPrimaries`.
    pub primaries: Option<u8>,
    /// `TransferCharacteristics`.
    pub transfer: Option<u8>,
    /// `MatrixCoefficients`.
    pub matrix: Option<u8>,
    /// `VideoFullRangeFlag`.
    pub is_full_range: Option<bool>,
}

impl ColorInfo {
    /// The code point for an unspecified value.
    pub const UNSPECIFIED: u8 = 2;
    /// The code point of the matrix for SD video.
    pub const BT_601: u8 = 6;

    /// Takes the code points in the order primaries, transfer, matrix.
    pub fn new(code_points: [u8; 3], is_full_range: Option<bool>) -> Self {
        let [primaries, transfer, matrix] = code_points.map(Self::parse_code_point);
        Self { primaries, transfer, matrix, is_full_range }
    }

    /// Fills each unspecified field from `fallback`.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            primaries: self.primaries.or(fallback.primaries),
            transfer: self.transfer.or(fallback.transfer),
            matrix: self.matrix.or(fallback.matrix),
            is_full_range: self.is_full_range.or(fallback.is_full_range),
        }
    }

    pub(crate) fn parse_code_point(value: u8) -> Option<u8> {
        (value != Self::UNSPECIFIED).then_some(value)
    }
}
