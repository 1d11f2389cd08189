//! HEVC. A fast decoder handles Main and Main 10, and a slower one the range extensions (4:2:2, 4:4:4, 12 bits).

use chatdock_sdk::Result;
use heifer_hevc_dec::decoder::DecodeOptions;
use heifer_hevc_dec::sequence::SequenceDecoder;
use rusty_h265::nal::{NalHeader, NalType, unescape};
use rusty_h265::ps::{Sps, parse_sps};
use sound::container::damaged;
use sound::properties::ColorInfo;

use super::nal::NalStream;
use super::{Codec, Decoder, MAX_PIXELS, PacketType, TaggedFrames, check_frame_size, unsupported};
use crate::color::Plane;

pub struct Hevc {
    stream: NalStream,
    sequence: Option<Sps>,
}

impl Hevc {
    pub fn new(record: &[u8]) -> Result<Self> {
        let mut stream =
            NalStream::from_hevc_record(record).ok_or_else(|| damaged("its HEVC configuration is invalid"))?;
        let units = std::mem::take(&mut stream.parameter_sets);
        let mut codec = Self { stream, sequence: None };
        units.iter().try_for_each(|unit| codec.read_unit(unit).map(drop))?;
        Ok(codec)
    }

    /// Records a parameter set, or returns the type of a slice's packet.
    fn read_unit(&mut self, unit: &[u8]) -> Result<Option<PacketType>> {
        let Some(header) = parse_base_layer_header(unit) else { return Ok(None) };
        if header.nal_type == NalType::Sps {
            let sequence = parse_sps(&unescape(&unit[2..]).data).map_err(damaged)?;
            check_frame_size((sequence.width, sequence.height))?;
            self.sequence = Some(sequence);
        }
        // A higher temporal sub-layer may refer to a sub-layer non-reference picture.
        let is_top_sub_layer = self.sequence.as_ref().is_some_and(|it| header.temporal_id >= it.max_sub_layers_minus1);
        Ok(match header.nal_type {
            NalType::Vps | NalType::Sps | NalType::Pps => {
                self.stream.add_parameter_set(unit);
                None
            }
            unit_type if !unit_type.is_vcl() => None,
            unit_type if unit_type.is_irap() => Some(PacketType::Key),
            unit_type if unit_type.is_rasl() => Some(PacketType::Unusable),
            unit_type if unit_type.is_sub_layer_non_ref() && is_top_sub_layer => Some(PacketType::Disposable),
            _ => Some(PacketType::Reference),
        })
    }
}

/// Other layers hold an alpha channel or the second view of a spatial video.
fn parse_base_layer_header(unit: &[u8]) -> Option<NalHeader> {
    NalHeader::parse(unit).filter(|header| header.layer_id == 0)
}

impl Codec for Hevc {
    fn classify_packet(&mut self, packet: &[u8]) -> Result<PacketType> {
        let mut units = self.stream.split_units(packet);
        units.find_map(|unit| self.read_unit(unit).transpose()).unwrap_or(Ok(PacketType::Unusable))
    }

    fn get_color(&self) -> ColorInfo {
        let Some(vui) = self.sequence.as_ref().and_then(|sequence| sequence.vui.as_ref()) else {
            return ColorInfo::default();
        };
        // The parser leaves absent fields 0, which is a reserved value for the primaries.
        let code_points = match vui.colour_primaries {
            0 => [ColorInfo::UNSPECIFIED; 3],
            primaries => [primaries, vui.transfer_characteristics, vui.matrix_coeffs],
        };
        ColorInfo::new(code_points, vui.video_full_range_flag.then_some(true))
    }

    fn get_pixel_aspect(&self) -> Option<f64> {
        let vui = self.sequence.as_ref()?.vui.as_ref().filter(|vui| vui.sar_height > 0)?;
        Some(f64::from(vui.sar_width) / f64::from(vui.sar_height))
    }

    fn create_decoder(&self) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(FastDecoder { stream: self.stream.clone(), inner: rusty_h265::Decoder::new() }))
    }

    fn create_fallback_decoder(&self) -> Option<Box<dyn Decoder>> {
        let inner = SequenceDecoder::new(DecodeOptions { max_pixels: MAX_PIXELS, ..Default::default() });
        Some(Box::new(FullDecoder { stream: self.stream.clone(), inner }))
    }
}

struct FastDecoder {
    stream: NalStream,
    inner: rusty_h265::Decoder,
}

impl FastDecoder {
    fn receive_frames(&mut self) -> TaggedFrames {
        let mut frames = Vec::new();
        while let Ok(rusty_h265::Frame { picture, pts, .. }) = self.inner.next_frame() {
            let Some(tag) = pts else { continue };
            let (left, top, width, height) = picture.crop;
            let formats = [(1, picture.bit_depth_luma), (2, picture.bit_depth_chroma), (2, picture.bit_depth_chroma)];
            let planes = picture.planes.iter().zip(formats).map(|(plane, (divisor, bit_depth))| {
                let rows = (top / divisor..(top + height) / divisor).map(|row| plane.row(row));
                let samples = rows.flat_map(|row| &row[left / divisor..(left + width) / divisor]).copied().collect();
                Plane { samples, width: width / divisor, bit_depth }
            });
            frames.push((tag as usize, planes.collect()));
        }
        frames
    }
}

impl Decoder for FastDecoder {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        self.inner.push_annexb(&self.stream.convert_packet(packet), tag.map(|tag| tag as i64)).map_err(damaged)?;
        Ok(self.receive_frames())
    }

    fn flush(&mut self) -> Result<TaggedFrames> {
        self.inner.flush();
        Ok(self.receive_frames())
    }
}

struct FullDecoder {
    stream: NalStream,
    inner: SequenceDecoder,
}

impl Decoder for FullDecoder {
    fn decode(&mut self, packet: &[u8], tag: Option<usize>) -> Result<TaggedFrames> {
        let frame = self.inner.decode(&self.stream.convert_packet(packet)).map_err(|error| match error {
            heifer_hevc_dec::Error::Unimplemented(feature) => unsupported(&format!("this HEVC stream ({feature})")),
            error => damaged(error),
        })?;
        let Some(tag) = tag else { return Ok(vec![]) };
        let [luma_depth, chroma_depth] = frame.bit_depth;
        let formats = frame.widths.into_iter().zip([luma_depth, chroma_depth, chroma_depth]);
        let planes = frame.planes.into_iter().zip(formats).take(if frame.chroma_format == 0 { 1 } else { 3 });
        let planes = planes.map(|(samples, (width, bit_depth))| Plane { samples, width: width as usize, bit_depth });
        Ok(vec![(tag, planes.collect())])
    }
}
