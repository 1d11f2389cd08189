use std::f64::consts::TAU;
use std::time::Duration;

use chatdock_testkit::{Chatdock, Server, media, model, respond};
use serde_json::json;

use super::{describe, describe_with, fixture, request};

/// A 16 kHz WAV with so many seconds of the low tone, of silence, and of a higher tone.
fn note(low: usize, silence: usize, high: usize) -> Vec<u8> {
    let (tone, higher) = (media::wav(30), media::wav(250));
    let sound = [tone[44..].repeat(low), vec![0; 32_000 * silence], higher[44..].repeat(high)].concat();
    let size = |more: u32| (sound.len() as u32 + more).to_le_bytes();
    [b"RIFF", &size(36), &tone[8..40], &size(0), &sound].concat()
}

/// Wraps interleaved 16-bit samples in a WAV header.
fn encode_wav(rate: u32, channel_count: u8, samples: impl Iterator<Item = i16>) -> Vec<u8> {
    let data: Vec<u8> = samples.flat_map(i16::to_le_bytes).collect();
    let (frame_bytes, size) = (channel_count * 2, data.len() as u32);
    let byte_rate = rate * u32::from(frame_bytes);
    let format =
        [[16, 0, 0, 0], [1, 0, channel_count, 0], rate.to_le_bytes(), byte_rate.to_le_bytes(), [frame_bytes, 0, 16, 0]];
    [&b"RIFF"[..], &(size + 36).to_le_bytes(), b"WAVEfmt ", format.as_flattened(), b"data", &size.to_le_bytes(), &data]
        .concat()
}

/// One second of 440 Hz.
fn create_tone(rate: u32) -> impl Iterator<Item = i16> + Clone {
    (0..rate).map(move |index| ((f64::from(index) * 440.0 * TAU / f64::from(rate)).sin() * 9000.0) as i16)
}

/// The fake speech model asserts that a WAV file is mono PCM.
#[test]
fn every_note_is_uploaded_as_mono_wav_whatever_its_format_and_name() {
    let stereo = encode_wav(44_100, 2, create_tone(44_100).flat_map(|sample| [sample; 2]));
    let fixtures = ["tone.oga", "tone.mp3", "tone.m4a", "tone.amr", "tone.webm"].map(|name| (name, fixture(name)));
    for (format, file) in fixtures.into_iter().chain([("stereo WAV", stereo)]) {
        let described = describe("voice.mp3", &file);
        assert_eq!((described.text().as_str(), described.sent()[0].0.as_str()), ("440Hz", "audio/wav"), "{format}");
        assert_eq!(described.requests[0].form["file"].file_name.as_deref(), Some("audio.wav"));
    }
}

#[test]
fn stereo_with_one_inverted_channel_is_transcribed() {
    let file = encode_wav(16_000, 2, create_tone(16_000).flat_map(|sample| [sample, -sample]));
    assert_eq!(describe("a.wav", &file).text(), "440Hz");
}

#[test]
fn thirty_minutes_in_the_shortest_segments_fit_the_request_limit_with_a_fallback_provider() {
    const RATE: u32 = 1000;
    // Pauses 21.2 s and 24.2 s after each split, so that a segment ends as early as it may.
    let is_pause = |index: usize| matches!(index % 24_200, 21_100..21_300 | 24_100.. | ..100);
    let samples = create_tone(RATE).cycle().take(1800 * RATE as usize).enumerate();
    let file = encode_wav(RATE, 1, samples.map(|(index, sample)| if is_pause(index) { 0 } else { sample }));

    let refusing = Server::answering(|_| respond::json(400, json!({"error": {"message": "unknown model"}})));
    let speech = model::start(Duration::ZERO);
    let config = format!("[services]\nspeech = [{}, {}]", model::provider(&refusing), model::provider(&speech));
    let result = Chatdock::new(&config).process(&request(&[("a.wav", &file)]));

    assert_eq!(result["outcomes"][0]["status"], "described", "{}", result["outcomes"]);
    let requests = speech.received();
    let sample_count: usize = requests.iter().map(|request| (request.form["file"].content.len() - 44) / 2).sum();
    assert_eq!((requests.len(), sample_count), (75, 1800 * RATE as usize));
}

#[test]
fn silk_is_unsupported() {
    for header in [&b"\x02#!SILK_V3"[..], b"#!SILK_V3"] {
        describe("voice.amr", &[header, &[7; 500]].concat()).assert_refused("unsupported", "SILK");
    }
}

#[test]
fn silence_is_not_sent() {
    describe("a.wav", &note(0, 2, 0)).assert_refused("not-found", "silent");
    describe("a.oga", &fixture("silence.oga")).assert_refused("not-found", "silent");
}

#[test]
fn a_long_note_keeps_its_last_words_and_gains_none_from_its_pauses() {
    assert_eq!(describe("a.oga", &fixture("minute.oga")).text(), "440Hz 880Hz");
    assert_eq!(describe("a.wav", &note(25, 100, 1)).text(), "330Hz 550Hz");
    assert!(describe("a.wav", &note(59, 0, 1)).text().ends_with("550Hz"));
}

#[test]
fn a_note_past_the_limit_is_refused_rather_than_cut() {
    let described = describe_with(&["speech"], "[plugins.audio]\nmax_minutes = 1", "a.wav", &note(61, 0, 0));
    described.assert_refused("too-large", "plugins.audio.max_minutes");
}

#[test]
fn a_wav_from_a_pipe_has_no_length_and_is_whole() {
    let mut file = note(1, 0, 0);
    file[4..8].fill(0xff);
    file[40..44].fill(0xff);
    assert_eq!(describe("a.wav", &file).text(), "330Hz");
}

#[test]
fn what_was_trimmed_from_a_note_is_not_sent() {
    assert_eq!(describe("a.m4a", &fixture("tone-trimmed.m4a")).text(), "440Hz");
}

#[test]
fn alac_adpcm_adts_surround_aac_and_amr_in_3gp_are_transcribed() {
    for name in ["tone-alac.m4a", "tone-adpcm.wav", "tone.aac", "tone-surround.m4a", "tone.3gp"] {
        assert_eq!(describe(name, &fixture(name)).text(), "440Hz", "{name}");
    }
}

#[test]
fn opus_with_one_inverted_channel_is_transcribed() {
    assert_eq!(describe("a.oga", &fixture("tone-inverted.oga")).text(), "440Hz");
}

#[test]
fn concatenated_files_are_transcribed_to_the_end_of_the_last() {
    for extension in ["mp3", "aac", "oga"] {
        let file = [fixture(&format!("tone.{extension}")), fixture(&format!("tone-high.{extension}"))].concat();
        assert_eq!(describe("joined", &file).text(), "440Hz 880Hz", "{extension}");
    }
    assert_eq!(describe("joined", &[note(1, 0, 0), note(0, 0, 1)].concat()).text(), "330Hz 550Hz");
    let amr = describe("joined", &fixture("tone.amr").repeat(2));
    assert_eq!(amr.sent()[0].1.len(), 44 + 2 * 8000 * 2);
}

#[test]
fn a_file_that_lacks_only_its_last_bytes_is_transcribed() {
    let fixtures = ["tone.aac", "tone.amr", "tone.mp3", "tone-faststart.m4a"].map(|name| (name, fixture(name)));
    for (name, file) in fixtures.into_iter().chain([("tone.wav", encode_wav(8000, 1, create_tone(8000)))]) {
        assert_eq!(describe(name, &file[..file.len() - 21]).text(), "440Hz", "{name}");
    }
}

#[test]
fn a_file_that_ends_before_its_stated_duration_is_transcribed_and_marked() {
    let fixtures = ["tone.mp3", "tone-faststart.m4a"].map(|name| (name, fixture(name)));
    for (name, file) in fixtures.into_iter().chain([("tone.wav", encode_wav(8000, 1, create_tone(8000)))]) {
        assert_eq!(describe(name, &file[..file.len() * 3 / 5]).text(), "440Hz…（文件不完整，其后缺失）", "{name}");
    }
}

#[test]
fn a_wav_whose_recorder_stopped_before_writing_the_lengths_is_transcribed() {
    let mut file = note(1, 0, 0);
    file[4..8].fill(0);
    file[40..44].fill(0);
    assert_eq!(describe("a.wav", &file).text(), "330Hz");
}
