//! VP8 and VP9.

use chatdock_sdk::Result;
use oxideav_vp8::Vp8DecoderState;
use rusty_vp9::{BitReader, Vp9Decoder, parse_uncompressed_header};
use sound::container::damaged;
use sound::properties::ColorInfo;

use super::{Codec, Decoder, PacketType, TaggedFrames, check_frame_size};
use crate::color::Plane;

pub struct Vp8;

impl Codec for Vp8 {
    fn classify_packet(&mut self, packet: &[u8]) -> Result<PacketType> {
        const INTER_FRAME: u8 = 1;
        const SHOW_FRAME: u8 = 0x10;
        Ok(match *packet {
            [tag, _, _, _, _, _, width_low, width_high, height_low, height_high, ..] if tag & INTER_FRAME == 0 => {
                let parse_side = |bytes| u32::from(u16::from_le_bytes(bytes) & 0x3fff);
                check_frame_size((parse_side([width_low, width_high]), parse_side([height_low, height_high])))?;
                PacketType::Key
            }
            [tag, ..] if tag & SHOW_FRAME == 0 => PacketType::Hidden,
            [_, ..] => PacketType::Reference,
            [] => PacketType::Unusable,
        })
    }

    fn get_color(&self) -> ColorInfo {
        ColorInfo { matrix: Some(ColorInfo::BT_601), ..ColorInfo::default() }
    }

    fn create_decoder(&self) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(Vp8DecoderState::new()))
    }
}

impl Decoder for Vp8DecoderState {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        let frame = self.decode_frame(packet).map_err(damaged)?;
        let (width, chroma_width) = (frame.width as usize, frame.width.div_ceil(2) as usize);
        let planes = [(frame.y, width), (frame.u, chroma_width), (frame.v, chroma_width)];
        let planes = planes.iter().map(|(bytes, stride)| Plane::from_bytes(bytes, *stride, 8));
        Ok(Vec::from_iter(tag.map(|tag| (tag, planes.collect()))))
    }
}

#[derive(Default)]
pub struct Vp9 {
    color: ColorInfo,
}

impl Codec for Vp9 {
    fn classify_packet(&mut self, packet: &[u8]) -> Result<PacketType> {
        /// The H.273 matrix for each `color_space`.
        const MATRICES: [u8; 8] = [2, 5, 1, 6, 7, 9, 2, 0];
        const RGB: u32 = 7;
        if packet.is_empty() {
            return Ok(PacketType::Unusable);
        }
        // An inter frame may take its size from a reference frame, which has been checked.
        let Ok(header) = parse_uncompressed_header(&mut BitReader::new(packet), &[(1, 1); 8]) else {
            return Ok(PacketType::Reference);
        };
        check_frame_size((header.width, header.height))?;
        if !header.key_frame || header.show_existing_frame {
            return Ok(PacketType::Reference);
        }
        // The parser skips `color_range`. Profile 2 has one more bit before it, and profile 3 has two.
        let range_bit = packet.get(4).is_some_and(|byte| byte & 0x10 >> header.profile.saturating_sub(1) != 0);
        let matrix = MATRICES[header.color_space as usize & 7];
        let code_points = [ColorInfo::UNSPECIFIED, ColorInfo::UNSPECIFIED, matrix];
        self.color = ColorInfo::new(code_points, Some(range_bit || header.color_space == RGB));
        Ok(PacketType::Key)
    }

    fn get_color(&self) -> ColorInfo {
        self.color
    }

    fn create_decoder(&self) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(Vp9Decoder::new()))
    }
}

impl Decoder for Vp9Decoder {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        self.push(packet, None).map_err(damaged)?;
        // Makes an empty queue give `Eof`. `Again` then means only that a frame was hidden.
        Vp9Decoder::flush(self);
        let mut frames = Vec::new();
        loop {
            match self.next_frame() {
                Ok(frame) => {
                    let planes = frame.planes.iter().zip(frame.strides);
                    let planes = planes.map(|(bytes, stride)| Plane::from_bytes(bytes, stride, frame.bit_depth as u8));
                    frames.extend(tag.map(|tag| (tag, planes.collect())));
                }
                Err(rusty_vp9::Error::Again) => {}
                Err(rusty_vp9::Error::Eof) => return Ok(frames),
                Err(error) => return Err(damaged(error)),
            }
        }
    }
}
