//! The video codecs, behind one interface that classifies packets and one that decodes them.

mod av1;
mod h264;
mod hevc;
mod nal;
mod vpx;

use chatdock_sdk::{Error, ErrorKind, Result};
use sound::properties::{ColorInfo, VideoProperties};

use crate::color::YuvFrame;

/// A little over 4K.
const MAX_PIXELS: u64 = 4096 * 3072;
const REMEDY: &str = "a model in `services.video` may take it whole";

/// How a packet relates to the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PacketType {
    /// Decoding can start here.
    Key,
    /// Later frames may depend on it.
    Reference,
    /// No other frame depends on it.
    Disposable,
    /// Later frames may depend on it, but it is never displayed.
    Hidden,
    /// It holds no frame, or one that cannot be decoded from the preceding key frame.
    Unusable,
}

/// The state of a stream that persists across key frames.
pub trait Codec {
    /// Must see every packet in order, because one may hold parameters for later ones. Fails with `too-large` for a
    /// frame size over [`MAX_PIXELS`], before any decoder allocates for it.
    fn classify_packet(&mut self, packet: &[u8]) -> Result<PacketType>;

    /// Returns what the stream's latest parameters state about colours.
    fn get_color(&self) -> ColorInfo;

    /// Returns the width of a pixel divided by its height, if the stream's latest parameters state it.
    fn get_pixel_aspect(&self) -> Option<f64> {
        None
    }

    /// Creates a decoder for the key frame that was classified last.
    fn create_decoder(&self) -> Result<Box<dyn Decoder>>;

    /// Like [`Self::create_decoder`], for a slower decoder that supports more profiles, if there is one.
    fn create_fallback_decoder(&self) -> Option<Box<dyn Decoder>> {
        None
    }
}

/// Frames, each with the tag of its packet.
pub type TaggedFrames = Vec<(usize, YuvFrame)>;

/// Decodes the packets from one key frame on.
pub trait Decoder {
    /// Only a packet with a `tag` produces a frame. A decoder that reorders frames returns it from a later call.
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames>;

    /// Returns the frames that are still held back.
    fn flush(&mut self) -> Result<TaggedFrames> {
        Ok(vec![])
    }
}

/// Creates the codec for one of a track's configurations.
pub fn create_codec(properties: &VideoProperties, configuration_index: usize) -> Result<Box<dyn Codec>> {
    check_frame_size(properties.size)?;
    let configuration = properties.configurations.get(configuration_index).map_or(&[][..], Vec::as_slice);
    Ok(match properties.codec_name.as_str() {
        "avc1" | "avc3" | "dva1" | "dvav" | "V_MPEG4/ISO/AVC" => Box::new(h264::H264::new(configuration)?),
        "hvc1" | "hev1" | "dvh1" | "dvhe" | "V_MPEGH/ISO/HEVC" => Box::new(hevc::Hevc::new(configuration)?),
        "vp08" | "V_VP8" => Box::new(vpx::Vp8),
        "vp09" | "V_VP9" => Box::new(vpx::Vp9::default()),
        "av01" | "V_AV1" => Box::new(av1::Av1::new(configuration)?),
        name => return Err(unsupported(&format!("the codec {name:?}"))),
    })
}

fn check_frame_size((width, height): (u32, u32)) -> Result<()> {
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(Error::new(ErrorKind::TooLarge, format!("frames of {width} x {height} are over 4K; {REMEDY}")));
    }
    Ok(())
}

/// The error for a valid `input` that no decoder supports.
pub fn unsupported(input: &str) -> Error {
    Error::unsupported(format!("frames cannot be taken from {input}; {REMEDY}"))
}
