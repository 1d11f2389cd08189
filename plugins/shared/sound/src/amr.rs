//! AMR and AMR-WB, the codecs of QQ's and WeCom's voice notes and of Android's recorder.

pub use codec_core::codecs::amr::AmrVariant;
use codec_core::codecs::amr::{AmrFrameType, nb, wb};

/// Decodes frames in the storage format of RFC 4867, which 3GP samples also use.
pub struct AmrDecoder {
    variant: AmrVariant,
    narrowband: nb::decoder::Decoder,
    wideband: wb::decoder::Decoder,
}

impl AmrDecoder {
    pub fn new(variant: AmrVariant) -> Self {
        Self { variant, narrowband: nb::decoder::Decoder::new(), wideband: wb::decoder::Decoder::new() }
    }

    /// Appends the audio of all frames in `packet` to `samples`, and returns the sample rate.
    pub fn decode(&mut self, mut packet: &[u8], samples: &mut Vec<i16>) -> Option<u32> {
        while let Some((header, payload)) = take_frame(self.variant, &mut packet).and_then(<[u8]>::split_first) {
            let speech = match (parse_frame_type(self.variant, *header)?, self.variant) {
                (AmrFrameType::Speech(mode), AmrVariant::NarrowBand) => {
                    self.narrowband.decode(mode.index(), payload).map(Vec::from)
                }
                (AmrFrameType::Speech(mode), AmrVariant::WideBand) => {
                    self.wideband.decode(mode, payload).map(Vec::from)
                }
                // The other frame types stand for pauses.
                _ => None,
            };
            samples.extend(speech.unwrap_or_else(|| vec![0; self.variant.frame_samples()]));
        }
        Some(self.variant.sample_rate())
    }
}

/// Returns the variant that the signature of `file` names, and the frames after it.
pub fn parse_file(file: &[u8]) -> Option<(AmrVariant, &[u8])> {
    let variants = [AmrVariant::NarrowBand, AmrVariant::WideBand];
    variants.into_iter().find_map(|variant| Some((variant, file.strip_prefix(variant.storage_magic())?)))
}

/// Removes the next frame from `bytes`, if it is complete. An invalid header counts as a frame of one byte.
pub fn take_frame<'a>(variant: AmrVariant, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let payload_length = parse_frame_type(variant, *bytes.first()?).map_or(0, AmrFrameType::octet_aligned_bytes);
    bytes.split_off(..=payload_length)
}

fn parse_frame_type(variant: AmrVariant, header: u8) -> Option<AmrFrameType> {
    AmrFrameType::from_index(variant, header >> 3 & 0xf).ok()
}
