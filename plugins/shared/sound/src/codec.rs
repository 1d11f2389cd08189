//! Decodes audio packets to interleaved 16-bit samples.

use std::mem;

use chatdock_sdk::{Error, Result};
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_OPUS};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;

use crate::amr::{AmrDecoder, AmrVariant};
use crate::container::{Container, convert_error, damaged};

const OPUS_RATE: u32 = 16_000;
/// The longest Opus packet, 120 ms.
const OPUS_MAX_FRAMES: usize = OPUS_RATE as usize * 120 / 1000;

/// The decoder of one stream.
pub enum Decoder {
    Amr(Box<AmrDecoder>),
    /// For the AAC streams that Symphonia rejects: surround sound, and profiles such as Main and ELD.
    ExtendedAac(Box<rusty_aac::AacDecoder>),
    /// With its channel count.
    Opus(Box<opus_rs::OpusDecoder>, usize),
    Symphonia(Box<dyn AudioDecoder>),
}

impl Decoder {
    /// Creates the decoder for the container's current stream.
    pub fn for_track(container: &Container<'_>) -> Result<Self> {
        match (container.get_entry_name().as_ref(), container.get_audio_parameters()) {
            (Some(b"samr"), _) => Ok(Self::for_amr(AmrVariant::NarrowBand)),
            (Some(b"sawb"), _) => Ok(Self::for_amr(AmrVariant::WideBand)),
            (_, Some(parameters)) => Self::new(parameters.clone()),
            (_, None) => Err(Error::unsupported("the audio track's codec is not supported")),
        }
    }

    pub fn for_amr(variant: AmrVariant) -> Self {
        Self::Amr(Box::new(AmrDecoder::new(variant)))
    }

    /// `configuration` is an `AudioSpecificConfig`.
    pub fn for_aac(configuration: [u8; 2]) -> Result<Self> {
        Self::new(AudioCodecParameters::new().for_codec(CODEC_ID_AAC).with_extra_data(configuration.into()).clone())
    }

    fn new(mut parameters: AudioCodecParameters) -> Result<Self> {
        match (parameters.codec, &mut parameters.extra_data) {
            (CODEC_ID_OPUS, header) => {
                // Byte 9 of the `OpusHead` structure. Not every demuxer reports the channels.
                let channel_count = header.as_ref().and_then(|header| header.get(9)).map_or(2, |&count| count.into());
                if channel_count > 2 {
                    return Err(Error::unsupported(format!("Opus with {channel_count} channels is not supported")));
                }
                let decoder = opus_rs::OpusDecoder::new(OPUS_RATE as i32, channel_count).map_err(damaged)?;
                return Ok(Self::Opus(Box::new(decoder), channel_count));
            }
            (CODEC_ID_AAC, Some(configuration)) => {
                let core = get_aac_core(configuration);
                let configuration = mem::replace(configuration, core);
                return create_symphonia_decoder(&parameters).map(Self::Symphonia).or_else(|error| {
                    let decoder = rusty_aac::AacDecoder::with_config_bytes(&configuration).map_err(|_| error)?;
                    Ok(Self::ExtendedAac(Box::new(decoder)))
                });
            }
            _ => {}
        }
        create_symphonia_decoder(&parameters).map(Self::Symphonia)
    }

    /// Replaces `samples`, and returns their rate and channel count. Returns `None` for a corrupt packet.
    pub fn decode(&mut self, packet: &Packet, samples: &mut Vec<i16>) -> Option<(u32, usize)> {
        samples.clear();
        match self {
            Self::Amr(decoder) => decoder.decode(&packet.data, samples).map(|rate| (rate, 1)),
            Self::ExtendedAac(decoder) => {
                let audio = decoder.decode(&packet.data, None).ok()?;
                samples.extend(audio.samples.iter().map(quantize_sample));
                Some((audio.sample_rate, audio.channels.into()))
            }
            Self::Opus(decoder, channel_count) => {
                let output = &mut [0.0; 2 * OPUS_MAX_FRAMES][..*channel_count * OPUS_MAX_FRAMES];
                let frame_count = decoder.decode(&packet.data, OPUS_MAX_FRAMES, output).ok()?;
                samples.extend(output.iter().take(frame_count * *channel_count).map(quantize_sample));
                Some((OPUS_RATE, *channel_count))
            }
            Self::Symphonia(decoder) => {
                if decoder.decode(packet).is_err() {
                    // The MP3 decoder rejects a change of rate or channels, as between concatenated files.
                    let mut replacement = create_symphonia_decoder(decoder.codec_params()).ok()?;
                    replacement.decode(packet).ok()?;
                    *decoder = replacement;
                }
                let audio = decoder.last_decoded();
                audio.copy_to_vec_interleaved(samples);
                Some((audio.spec().rate(), audio.spec().channels().count()))
            }
        }
    }
}

fn create_symphonia_decoder(parameters: &AudioCodecParameters) -> Result<Box<dyn AudioDecoder>> {
    // Gapless playback would drop all that follows the first of several concatenated MP3 files.
    let options = AudioDecoderOptions::default().gapless(false);
    symphonia::default::get_codecs().make_audio_decoder(parameters, &options).map_err(convert_error)
}

fn quantize_sample(sample: &f32) -> i16 {
    (sample * 32_768.0) as i16
}

/// HE-AAC, which short-video apps use, is plain AAC with the treble on top. The decoder refuses the
/// whole, so this gives it the configuration of the plain part, which holds the speech.
fn get_aac_core(configuration: &[u8]) -> Box<[u8]> {
    const PLAIN: u8 = 2;
    match *configuration {
        [first, second, ..] if matches!(first >> 3, 5 | 29) => [PLAIN << 3 | first & 7, second & 0xf8].into(),
        [first, second, ..] if first >> 3 == PLAIN && second & 0x78 != 0 => [first, second].into(),
        _ => configuration.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_of_he_aac_becomes_plain_aac_at_half_the_rate() {
        assert_eq!(*super::get_aac_core(&[0x2b, 0x92, 0x08, 0x00]), [0x13, 0x90]);
        assert_eq!(*super::get_aac_core(&[0xeb, 0x8a, 0x08, 0x00]), [0x13, 0x88]);
        assert_eq!(*super::get_aac_core(&[0x13, 0x90, 0x56, 0xe5, 0xa0]), [0x13, 0x90]);
    }
}
