//! The NAL unit framing that H.264 and HEVC share, and their configuration records (ISO/IEC 14496-15).

use std::iter;

/// Enough for any encoder. It bounds the memory for a stream that redefines its parameters endlessly.
const MAX_PARAMETER_SETS: usize = 64;
const START_CODE: &[u8] = &[0, 0, 0, 1];

/// A stream's framing and its parameter sets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NalStream {
    /// The size of the length that precedes each unit in a packet. `None` for start codes instead.
    length_bytes: Option<usize>,
    /// In the order of their last occurrence, so that a redefinition takes effect.
    pub parameter_sets: Vec<Vec<u8>>,
}

impl NalStream {
    /// Parses an `avcC` record. Without one, packets have start codes, as in Chrome's Matroska recordings.
    pub fn from_avc_record(record: &[u8]) -> Option<Self> {
        if record.is_empty() {
            return Some(Self { length_bytes: None, parameter_sets: vec![] });
        }
        let (&[.., length_size], mut rest) = record.split_first_chunk::<5>()?;
        let mut parameter_sets = Vec::new();
        for count_mask in [0x1f, 0xff] {
            for _ in 0..rest.split_off_first()? & count_mask {
                parameter_sets.push(take_unit(&mut rest, 2)?.to_vec());
            }
        }
        Some(Self { length_bytes: Some(usize::from(length_size & 3) + 1), parameter_sets })
    }

    /// Parses an `hvcC` record.
    pub fn from_hevc_record(record: &[u8]) -> Option<Self> {
        let (&[.., length_size, array_count], mut rest) = record.split_first_chunk::<23>()?;
        let mut parameter_sets = Vec::new();
        for _ in 0..array_count {
            for _ in 0..parse_unsigned(&rest.split_off(..3)?[1..]) {
                parameter_sets.push(take_unit(&mut rest, 2)?.to_vec());
            }
        }
        Some(Self { length_bytes: Some(usize::from(length_size & 3) + 1), parameter_sets })
    }

    /// Iterates over the units of `packet` that are complete and not empty.
    pub fn split_units<'a>(&self, mut packet: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let length_bytes = self.length_bytes;
        let take_next = move || match length_bytes {
            Some(length_bytes) => take_unit(&mut packet, length_bytes),
            None => take_delimited_unit(&mut packet),
        };
        iter::from_fn(take_next).filter(|unit| !unit.is_empty())
    }

    /// Records a parameter set that a packet holds.
    pub fn add_parameter_set(&mut self, unit: &[u8]) {
        self.parameter_sets.retain(|known| known != unit);
        self.parameter_sets.push(unit.to_vec());
        self.parameter_sets.drain(..self.parameter_sets.len().saturating_sub(MAX_PARAMETER_SETS));
    }

    /// Converts `packet` to an Annex B byte stream. The first call puts the parameter sets before it.
    pub fn convert_packet(&mut self, packet: &[u8]) -> Vec<u8> {
        let units = self.parameter_sets.iter().map(Vec::as_slice).chain(self.split_units(packet));
        let stream = units.flat_map(|unit| [START_CODE, unit]).collect::<Vec<_>>().concat();
        self.parameter_sets.clear();
        stream
    }
}

fn take_unit<'a>(bytes: &mut &'a [u8], length_bytes: usize) -> Option<&'a [u8]> {
    let length = parse_unsigned(bytes.split_off(..length_bytes)?);
    bytes.split_off(..length)
}

/// Removes the bytes up to and including the next start code, and returns them without it and its leading zeros.
fn take_delimited_unit<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.first()?;
    let length = bytes.windows(3).position(|window| window == &START_CODE[1..]).unwrap_or(bytes.len());
    let unit = bytes.split_off(..length)?;
    *bytes = bytes.get(3..).unwrap_or_default();
    Some(&unit[..unit.iter().rposition(|&byte| byte != 0).map_or(0, |index| index + 1)])
}

fn parse_unsigned(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode_unit(unit: &[u8]) -> Vec<u8> {
        [&(unit.len() as u16).to_be_bytes(), unit].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_record_is_parsed_whole_or_not_at_all(sequence: Vec<u8>, picture: Vec<u8>) {
            let (first, second) = (encode_unit(&sequence), encode_unit(&picture));
            let avc = [&[1, 100, 0, 31, 0xff, 0xe1][..], &first, &[1], &second].concat();
            let hevc = [&[1; 21][..], &[0xff, 2, 33, 0, 1], &first, &[34, 0, 1], &second].concat();
            let expected = Some(NalStream { length_bytes: Some(4), parameter_sets: vec![sequence, picture] });
            prop_assert_eq!(&NalStream::from_avc_record(&avc), &expected);
            prop_assert_eq!(&NalStream::from_hevc_record(&hevc), &expected);
            prop_assert!((1..avc.len()).all(|length| NalStream::from_avc_record(&avc[..length]).is_none()));
            prop_assert!((0..hevc.len()).all(|length| NalStream::from_hevc_record(&hevc[..length]).is_none()));
        }

        #[test]
        fn both_framings_give_the_same_units(units in vec(vec(1..=255u8, 1..20), 0..5)) {
            let packet: Vec<_> = units.iter().flat_map(|unit| encode_unit(unit)).collect();
            let converted = NalStream { length_bytes: Some(2), parameter_sets: vec![] }.convert_packet(&packet);
            let delimited = NalStream::from_avc_record(&[]).unwrap();
            prop_assert_eq!(delimited.split_units(&converted).collect::<Vec<_>>(), units);
        }
    }
}
