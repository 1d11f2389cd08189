//! AV1.

use chatdock_sdk::Result;
use heifer_av1_dec::{FrameParser, ObuType, Picture, SequenceHeader, obus};
use sound::container::damaged;
use sound::properties::ColorInfo;

use super::{Codec, Decoder, MAX_PIXELS, PacketType, TaggedFrames, check_frame_size};
use crate::color::Plane;

/// The fields of an `av1C` record before its OBUs.
const RECORD_FIELD_BYTES: usize = 4;

pub struct Av1 {
    configuration_obus: Vec<u8>,
    sequence: Option<SequenceHeader>,
}

impl Av1 {
    pub fn new(record: &[u8]) -> Result<Self> {
        let configuration_obus = record.get(RECORD_FIELD_BYTES..).unwrap_or_default();
        let mut codec = Self { configuration_obus: configuration_obus.to_vec(), sequence: None };
        codec.classify_packet(configuration_obus)?;
        Ok(codec)
    }
}

impl Codec for Av1 {
    fn classify_packet(&mut self, packet: &[u8]) -> Result<PacketType> {
        /// `show_existing_frame` 0, `frame_type` 0 and `show_frame` 1.
        const SHOWN_KEY_FRAME: u8 = 0b0001;
        for obu in obus(packet) {
            // The decoder reports the error if a sampled frame depends on this packet.
            let Ok(obu) = obu else { return Ok(PacketType::Reference) };
            match obu.obu_type {
                ObuType::SequenceHeader => {
                    let sequence = SequenceHeader::parse(obu.payload).map_err(damaged)?;
                    check_frame_size((sequence.max_frame_width, sequence.max_frame_height))?;
                    self.sequence = Some(sequence);
                }
                ObuType::Frame | ObuType::FrameHeader => {
                    let is_key = obu.payload.first().is_some_and(|byte| byte >> 4 == SHOWN_KEY_FRAME)
                        || self.sequence.as_ref().is_some_and(|sequence| sequence.reduced_still_picture_header);
                    return Ok(if is_key { PacketType::Key } else { PacketType::Reference });
                }
                _ => {}
            }
        }
        Ok(PacketType::Unusable)
    }

    fn get_color(&self) -> ColorInfo {
        self.sequence.as_ref().map_or_else(ColorInfo::default, |SequenceHeader { color, .. }| {
            let code_points = [color.color_primaries, color.transfer_characteristics, color.matrix_coefficients];
            ColorInfo::new(code_points, Some(color.full_range))
        })
    }

    fn create_decoder(&self) -> Result<Box<dyn Decoder>> {
        let parser = FrameParser::from_config(&self.configuration_obus).map_err(damaged)?;
        Ok(Box::new(Av1Decoder { parser, inner: heifer_av1_dec::Decoder::new().with_max_pixels(MAX_PIXELS) }))
    }
}

struct Av1Decoder {
    parser: FrameParser,
    inner: heifer_av1_dec::Decoder,
}

impl Decoder for Av1Decoder {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        let mut shown = None;
        for frame in self.parser.parse(packet).map_err(damaged)? {
            shown = self.inner.decode_native(&frame).map_err(damaged)?.or(shown);
        }
        let Some((tag, picture)) = tag.zip(shown) else { return Ok(vec![]) };
        let Picture { width, bit_depth, subsampling_x, planes, .. } = picture.into();
        let chroma_width = if subsampling_x { width.div_ceil(2) } else { width };
        let planes = planes.into_iter().zip([width, chroma_width, chroma_width]);
        Ok(vec![(tag, planes.map(|(samples, width)| Plane { samples, width: width as usize, bit_depth }).collect())])
    }
}
