//! Decodes the audio of a whole file, which may be truncated, or concatenated from several files.

use chatdock_sdk::{Error, Result};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use crate::codec::Decoder;
use crate::container::{Container, damaged};
use crate::properties::TrackKind;
use crate::segments::Segmenter;
use crate::source::{Source, read_at};
use crate::{amr, framing};

/// Feeds the file's audio to `segmenter` until that is full. A file without an audio track feeds it nothing.
///
/// Returns whether the file ends before the duration that it states.
pub fn decode_file(source: &mut dyn Source, segmenter: &mut Segmenter<'_>) -> Result<bool> {
    let mut output = Output { segmenter, samples: vec![], decoded_count: 0, corrupt_count: 0 };
    let mut is_cut_off = false;
    if read_at(source, 0, framing::AMR_SIGNATURE.len() as u64)? == framing::AMR_SIGNATURE {
        decode_amr(&read_at(source, 0, u64::MAX)?, &mut output)?;
    } else {
        let mut next_part = Container::open(source, TrackKind::Audio)?;
        while let Some(mut container) = next_part.filter(|_| !output.segmenter.is_full()) {
            if container.is_adts() {
                decode_adts(&container.read_remaining_bytes()?, &mut output)?;
                break;
            }
            decode_track(&mut container, &mut output)?;
            is_cut_off = container.get_missing_fraction() > 0.0;
            next_part = container.open_next_part();
        }
    }
    // Players skip an occasional corrupt packet, as at the start of an MP3 that was cut from a longer one.
    if output.corrupt_count > output.decoded_count.div_ceil(10) {
        return Err(damaged("over a tenth of its audio packets cannot be decoded"));
    }
    Ok(is_cut_off)
}

/// Passes decoded packets to the segmenter, and counts them.
struct Output<'a, 'b> {
    segmenter: &'a mut Segmenter<'b>,
    samples: Vec<i16>,
    decoded_count: u64,
    corrupt_count: u64,
}

impl Output<'_, '_> {
    fn decode_packet(&mut self, decoder: &mut Decoder, packet: &Packet, is_visible: bool) -> Result<()> {
        /// Ends the decoding of a large file that is corrupt throughout.
        const MAX_EXCESS_CORRUPT_PACKETS: u64 = 1000;
        let Some((rate, channel_count)) = decoder.decode(packet, &mut self.samples) else {
            self.corrupt_count += 1;
            let is_hopeless = self.corrupt_count > self.decoded_count + MAX_EXCESS_CORRUPT_PACKETS;
            return if is_hopeless { Err(damaged("most of its audio packets cannot be decoded")) } else { Ok(()) };
        };
        self.decoded_count += 1;
        if is_visible { self.segmenter.push(&self.samples, rate, channel_count) } else { Ok(()) }
    }

    fn decode_frame(&mut self, decoder: &mut Decoder, frame: &[u8]) -> Result<()> {
        self.decode_packet(decoder, &Packet::new(0, Timestamp::ZERO, Duration::ZERO, frame), true)
    }
}

fn decode_track(container: &mut Container<'_>, output: &mut Output<'_, '_>) -> Result<()> {
    let (mut configuration_index, mut decoder) = (0, Decoder::for_track(container)?);
    while let Some(sample) = container.read_sample()?.filter(|_| !output.segmenter.is_full()) {
        if sample.configuration_index != configuration_index {
            (configuration_index, decoder) = (sample.configuration_index, Decoder::for_track(container)?);
        }
        output.decode_packet(&mut decoder, &sample.packet, sample.is_visible)?;
    }
    Ok(())
}

fn decode_adts(bytes: &[u8], output: &mut Output<'_, '_>) -> Result<()> {
    let mut frames = framing::split_adts_frames(bytes).peekable();
    while let Some(&(configuration, _)) = frames.peek().filter(|_| !output.segmenter.is_full()) {
        let mut decoder = Decoder::for_aac(configuration)?;
        while let Some((_, payload)) = frames.next_if(|frame| frame.0 == configuration && !output.segmenter.is_full()) {
            output.decode_frame(&mut decoder, payload)?;
        }
    }
    Ok(())
}

fn decode_amr(bytes: &[u8], output: &mut Output<'_, '_>) -> Result<()> {
    for file in framing::split_amr_files(bytes) {
        let (variant, mut frames) = amr::parse_file(file)
            .ok_or_else(|| Error::unsupported("only single-channel AMR and AMR-WB are supported"))?;
        let mut decoder = Decoder::for_amr(variant);
        while let Some(frame) = amr::take_frame(variant, &mut frames).filter(|_| !output.segmenter.is_full()) {
            output.decode_frame(&mut decoder, frame)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use codec_core::codecs::amr::{AmrCodec, AmrFrameType, AmrPayloadFrame, AmrVariant, storage};
    use codec_core::types::{CodecConfig, VariableRateCodec};

    use super::*;

    #[test]
    fn wideband_amr_and_its_pauses_keep_their_duration() {
        let mut codec = AmrCodec::new(&CodecConfig::amr_wb()).unwrap();
        let sawtooth: Vec<_> = (0..320).map(|index| index % 32 * 300 - 4800).collect();
        let create_frame = |frame_type, data| AmrPayloadFrame { frame_type, quality_ok: true, data };
        let mut frames = vec![create_frame(AmrFrameType::NoData, vec![]); 10];
        frames
            .extend((0..10).map(|_| {
                create_frame(AmrFrameType::Speech(codec.mode()), codec.encode_frame(&sawtooth).unwrap().data)
            }));

        let mut lengths = Vec::new();
        let mut emit = |wav: Vec<u8>| {
            lengths.push(wav.len());
            Ok(())
        };
        let mut segmenter = Segmenter::new(1.0, &mut emit);
        decode_file(&mut Cursor::new(storage::write(AmrVariant::WideBand, &frames).unwrap()), &mut segmenter).unwrap();
        segmenter.finish().unwrap();
        assert_eq!(lengths, [44 + 20 * 320 * 2]);
    }
}
