//! H.264. A fast decoder handles 8-bit progressive 4:2:0, and a slower one the other profiles.

use chatdock_sdk::Result;
use oxideav_core::{CodecId, Decoder as _, Frame, Packet, TimeBase};
use oxideav_h264::h264_decoder::H264CodecDecoder;
use oxideav_h264::nal::rbsp_from_nal_payload;
use oxideav_h264::non_vcl::parse_sei_rbsp;
use oxideav_h264::sps::Sps;
use sound::container::damaged;
use sound::properties::ColorInfo;

use super::nal::NalStream;
use super::{Codec, Decoder, PacketType, TaggedFrames, check_frame_size};
use crate::color::Plane;

const NON_IDR_SLICE: u8 = 1;
const SLICE_PARTITION_A: u8 = 2;
const IDR_SLICE: u8 = 5;
const SEI: u8 = 6;
const SPS: u8 = 7;
const PPS: u8 = 8;
const RECOVERY_POINT_SEI: u32 = 6;

pub struct H264 {
    stream: NalStream,
    sequence: Option<Sps>,
}

impl H264 {
    pub fn new(record: &[u8]) -> Result<Self> {
        let stream = NalStream::from_avc_record(record).ok_or_else(|| damaged("its H.264 configuration is invalid"))?;
        let mut codec = Self { stream: stream.clone(), sequence: None };
        stream.parameter_sets.iter().try_for_each(|unit| codec.read_sequence(unit))?;
        Ok(codec)
    }

    /// Ignores a `unit` that is no sequence parameter set.
    fn read_sequence(&mut self, unit: &[u8]) -> Result<()> {
        let Some((_, payload)) = unit.split_first().filter(|(header, _)| *header & 0x1f == SPS) else { return Ok(()) };
        let sequence = Sps::parse(&rbsp_from_nal_payload(payload)).map_err(damaged)?;
        check_frame_size((sequence.pic_width_in_mbs() * 16, sequence.frame_height_in_mbs() * 16))?;
        self.sequence = Some(sequence);
        Ok(())
    }
}

impl Codec for H264 {
    fn classify_packet(&mut self, packet: &[u8]) -> Result<PacketType> {
        let mut is_recovery_point = false;
        for unit in self.stream.split_units(packet) {
            match unit[0] & 0x1f {
                SPS | PPS => {
                    self.read_sequence(unit)?;
                    self.stream.add_parameter_set(unit);
                }
                SEI => {
                    let messages = parse_sei_rbsp(&rbsp_from_nal_payload(&unit[1..])).unwrap_or_default();
                    is_recovery_point |= messages.iter().any(|message| message.payload_type == RECOVERY_POINT_SEI);
                }
                IDR_SLICE => return Ok(PacketType::Key),
                // The key frames of an open GOP.
                NON_IDR_SLICE if is_recovery_point && is_first_intra_slice(unit) => return Ok(PacketType::Key),
                NON_IDR_SLICE | SLICE_PARTITION_A => {
                    return Ok(if unit[0] & 0x60 == 0 { PacketType::Disposable } else { PacketType::Reference });
                }
                _ => {}
            }
        }
        Ok(PacketType::Unusable)
    }

    fn get_color(&self) -> ColorInfo {
        let signal = self.sequence.as_ref().and_then(|sequence| sequence.vui.as_ref()?.video_signal_type.as_ref());
        let Some(signal) = signal else { return ColorInfo::default() };
        let code_points = signal.colour_description.as_ref().map_or([ColorInfo::UNSPECIFIED; 3], |description| {
            [description.colour_primaries, description.transfer_characteristics, description.matrix_coefficients]
        });
        ColorInfo::new(code_points, Some(signal.video_full_range_flag))
    }

    fn get_pixel_aspect(&self) -> Option<f64> {
        /// For each `aspect_ratio_idc` from 1.
        #[rustfmt::skip]
        const RATIOS: [(u16, u16); 16] = [
            (1, 1), (12, 11), (10, 11), (16, 11), (40, 33), (24, 11), (20, 11), (32, 11),
            (80, 33), (18, 11), (15, 11), (64, 33), (160, 99), (4, 3), (3, 2), (2, 1),
        ];
        let aspect = self.sequence.as_ref()?.vui.as_ref()?.aspect_ratio.as_ref()?;
        let listed_ratio = RATIOS.get(usize::from(aspect.aspect_ratio_idc).wrapping_sub(1)).copied();
        aspect.extended_sar.or(listed_ratio).map(|(width, height)| f64::from(width) / f64::from(height))
    }

    fn create_decoder(&self) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(FastDecoder { stream: self.stream.clone(), inner: rusty_h264_decoder::Decoder::new() }))
    }

    fn create_fallback_decoder(&self) -> Option<Box<dyn Decoder>> {
        let inner = H264CodecDecoder::new(CodecId::new(oxideav_h264::CODEC_ID_STR));
        Some(Box::new(FullDecoder { stream: self.stream.clone(), sequence: self.sequence.clone()?, inner }))
    }
}

/// Whether the slice header starts with the Exp-Golomb codes of `first_mb_in_slice` 0 and `slice_type` 2 or 7.
fn is_first_intra_slice(unit: &[u8]) -> bool {
    unit.get(1).is_some_and(|&byte| byte >> 4 == 0b1011 || byte == 0b1000_1000)
}

struct FastDecoder {
    stream: NalStream,
    inner: rusty_h264_decoder::Decoder,
}

impl Decoder for FastDecoder {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        let frame = self.inner.decode(&self.stream.convert_packet(packet)).map_err(damaged)?;
        let Some((tag, frame)) = tag.zip(frame) else { return Ok(vec![]) };
        let (width, chroma_width) = (frame.width, frame.width.div_ceil(2));
        let planes = [(frame.y, width), (frame.u, chroma_width), (frame.v, chroma_width)];
        Ok(vec![(tag, planes.iter().map(|(bytes, stride)| Plane::from_bytes(bytes, *stride, 8)).collect())])
    }
}

struct FullDecoder {
    stream: NalStream,
    sequence: Sps,
    inner: H264CodecDecoder,
}

impl FullDecoder {
    fn receive_frames(&mut self) -> Result<TaggedFrames> {
        // The decoder conceals errors, which would give the model an invented picture.
        if self.inner.decode_error_count() > 0 {
            return Err(damaged("an H.264 slice cannot be decoded"));
        }
        let (luma, chroma) = (self.sequence.bit_depth_luma_minus8, self.sequence.bit_depth_chroma_minus8);
        let mut frames = Vec::new();
        while let Ok(Frame::Video(frame)) = self.inner.receive_frame() {
            let planes = frame.planes.iter().zip([luma, chroma, chroma]);
            let planes =
                planes.map(|(plane, extra_bits)| Plane::from_bytes(&plane.data, plane.stride, 8 + extra_bits as u8));
            frames.extend(frame.pts.map(|tag| (tag as usize, planes.collect())));
        }
        Ok(frames)
    }
}

impl Decoder for FullDecoder {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        let mut packet = Packet::new(0, TimeBase::new(1, 1), self.stream.convert_packet(packet));
        packet.pts = tag.map(|tag| tag as i64);
        self.inner.send_packet(&packet).map_err(damaged)?;
        self.receive_frames()
    }

    fn flush(&mut self) -> Result<TaggedFrames> {
        self.inner.flush().map_err(damaged)?;
        self.receive_frames()
    }
}
