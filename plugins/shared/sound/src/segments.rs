//! Splits audio into mono WAV segments, the one format that every speech provider accepts.
//!
//! Speech models invent words for silence, and some drop everything after 30 seconds.

use std::io::Cursor;
use std::mem;

use chatdock_sdk::{Error, Result};

use crate::container::damaged;
use crate::downmix::Downmixer;

const MAX_SEGMENT_SECONDS: usize = 29;
/// Each segment costs one of the call's `limits.requests` (100 by default). 30 minutes make at most 75 segments,
/// which leaves requests for fallback providers.
const MIN_SEGMENT_SECONDS: usize = 24;
/// Speech needs no higher sample rate. Input is decimated by an integer factor, to less than twice this rate.
const SPEECH_RATE: u32 = 16_000;
const WINDOWS_PER_SECOND: usize = 50;
/// A window is audible above this RMS amplitude, about -55 dBFS.
const AUDIBLE_AMPLITUDE: f64 = 60.0;
/// A segment with fewer audible windows holds at most a click.
const MIN_AUDIBLE_WINDOWS: usize = 4;

/// Takes decoded audio, and emits each segment that is not silent as a WAV file.
pub struct Segmenter<'a> {
    emit: &'a mut dyn FnMut(Vec<u8>) -> Result<()>,
    remaining_seconds: f64,
    downmixer: Downmixer,
    /// Mono samples at the input's rate, too few for one sample of the output.
    pending: Vec<i16>,
    /// The sample rate of `samples`.
    rate: usize,
    samples: Vec<i16>,
}

impl<'a> Segmenter<'a> {
    /// Creates a segmenter that is full after `max_minutes` of audio.
    pub fn new(max_minutes: f64, emit: &'a mut dyn FnMut(Vec<u8>) -> Result<()>) -> Self {
        let (remaining_seconds, downmixer) = (max_minutes * 60.0, Downmixer::default());
        Self { emit, remaining_seconds, downmixer, pending: vec![], rate: 0, samples: vec![] }
    }

    /// Whether more than `max_minutes` of audio were pushed. The tolerance is for the padding that encoders add.
    pub fn is_full(&self) -> bool {
        self.remaining_seconds < -0.5
    }

    /// Adds interleaved samples.
    pub fn push(&mut self, samples: &[i16], rate: u32, channel_count: usize) -> Result<()> {
        if !(1000..=768_000).contains(&rate) || channel_count == 0 {
            return Err(damaged(format_args!("it claims {channel_count} channels at {rate} Hz")));
        }
        self.remaining_seconds -= (samples.len() / channel_count) as f64 / f64::from(rate);
        let decimation = (rate / SPEECH_RATE).max(1) as usize;
        if self.rate != rate as usize / decimation {
            self.emit_segment(self.samples.len())?;
            self.rate = rate as usize / decimation;
        }

        self.downmixer.mix_into(samples, rate, channel_count, &mut self.pending);
        let groups = self.pending.chunks_exact(decimation);
        let used_count = self.pending.len() - groups.remainder().len();
        self.samples.extend(groups.map(|group| compute_mean(group) as i16));
        self.pending.drain(..used_count);

        while self.samples.len() > MAX_SEGMENT_SECONDS * self.rate {
            self.emit_segment(self.find_pause())?;
        }
        Ok(())
    }

    /// Emits the last segment.
    pub fn finish(mut self) -> Result<()> {
        self.emit_segment(self.samples.len())
    }

    /// Returns the middle of the quietest 200 ms in which a segment may end, so that no word is split.
    fn find_pause(&self) -> usize {
        let (earliest, latest) = (MIN_SEGMENT_SECONDS * self.rate, MAX_SEGMENT_SECONDS * self.rate);
        let length = self.rate / 5;
        let starts = (earliest..latest - length).step_by(length / 4).rev();
        let quietest = starts.min_by_key(|&start| compute_amplitude(&self.samples[start..start + length]) as u32);
        quietest.map_or(latest, |start| start + length / 2)
    }

    fn emit_segment(&mut self, length: usize) -> Result<()> {
        let rest = self.samples.split_off(length);
        let segment = mem::replace(&mut self.samples, rest);
        let windows = segment.chunks((self.rate / WINDOWS_PER_SECOND).max(1));
        let mut audible_windows = windows.filter(|window| compute_amplitude(window) > AUDIBLE_AMPLITUDE);
        if audible_windows.nth(MIN_AUDIBLE_WINDOWS - 1).is_none() {
            return Ok(());
        }
        (self.emit)(encode_wav(&segment, self.rate as u32).map_err(|error| Error::failed(error.to_string()))?)
    }
}

fn compute_mean(samples: &[i16]) -> i64 {
    samples.iter().map(|&sample| i64::from(sample)).sum::<i64>() / samples.len() as i64
}

/// The root mean square around the mean, because cheap microphones add a DC offset.
fn compute_amplitude(samples: &[i16]) -> f64 {
    let mean = compute_mean(samples);
    let energy: i64 = samples.iter().map(|&sample| (i64::from(sample) - mean).pow(2)).sum();
    (energy as f64 / samples.len() as f64).sqrt()
}

fn encode_wav(samples: &[i16], sample_rate: u32) -> hound::Result<Vec<u8>> {
    let format =
        hound::WavSpec { channels: 1, sample_rate, bits_per_sample: 16, sample_format: hound::SampleFormat::Int };
    let mut file = Cursor::new(Vec::new());
    let mut writer = hound::WavWriter::new(&mut file, format)?;
    samples.iter().try_for_each(|&sample| writer.write_sample(sample))?;
    writer.finalize()?;
    Ok(file.into_inner())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn create_sawtooth(sample_count: usize) -> Vec<i16> {
        (0..sample_count).map(|index| (index % 19) as i16 * 500 - 4500).collect()
    }

    /// Returns each segment's rate and samples.
    fn split_audio(audio: &[i16], rate: u32, channel_count: usize, packet_length: usize) -> Vec<(u32, Vec<i16>)> {
        let mut segments = Vec::new();
        let mut emit = |file: Vec<u8>| {
            let wav = hound::WavReader::new(&file[..]).unwrap();
            segments.push((wav.spec().sample_rate, wav.into_samples().map(Result::unwrap).collect()));
            Ok(())
        };
        let mut segmenter = Segmenter::new(2.0, &mut emit);
        for packet in audio.chunks(packet_length * channel_count) {
            segmenter.push(packet, rate, channel_count).unwrap();
        }
        segmenter.finish().unwrap();
        segments
    }

    #[test]
    fn hiss_an_offset_and_a_click_are_silence() {
        let mut audio: Vec<_> = create_sawtooth(16_000).iter().map(|sample| 900 + sample / 100).collect();
        audio[5000..5100].fill(20_000);
        assert_eq!(split_audio(&audio, 8000, 1, 160), []);
    }

    #[test]
    fn a_segment_ends_in_a_pause() {
        let mut audio = create_sawtooth(40_000);
        audio[26_000..26_300].fill(0);
        assert!((26_000..26_300).contains(&split_audio(&audio, 1000, 1, 20)[0].1.len()));
    }

    #[test]
    fn stereo_at_48_khz_becomes_mono_of_the_same_duration() {
        let segments = split_audio(&create_sawtooth(2 * 48_000), 48_000, 2, 1024);
        assert_eq!((segments[0].0, segments[0].1.len()), (16_000, 16_000));
    }

    #[test]
    fn the_limit_tolerates_encoder_padding() {
        let mut emit = |_| Ok(());
        let mut segmenter = Segmenter::new(2.0, &mut emit);
        segmenter.push(&create_sawtooth(120_100), 1000, 1).unwrap();
        assert!(!segmenter.is_full());
        segmenter.push(&create_sawtooth(900), 1000, 1).unwrap();
        assert!(segmenter.is_full());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_sample_is_lost_and_no_segment_is_too_long(sample_count in 100..110_000usize, packet_length in 1..70_000usize) {
            let audio = create_sawtooth(sample_count);
            let segments: Vec<_> = split_audio(&audio, 1000, 1, packet_length).into_iter().map(|(_, samples)| samples).collect();
            prop_assert!(segments.iter().all(|segment| segment.len() <= 29_000));
            prop_assert_eq!(segments.concat(), audio);
        }
    }
}
