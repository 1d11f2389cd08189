//! Fuzzes the container and framing parsers of the audio and video describers. None may panic or hang.
#![no_main]
#![expect(dead_code, reason = "only a part of each included module is fuzzed")]

#[path = "../../plugins/shared/sound/src/framing.rs"]
mod framing;
#[path = "../../plugins/shared/sound/src/matroska.rs"]
mod matroska;
#[path = "../../plugins/shared/sound/src/mp4/mod.rs"]
mod mp4;
#[path = "../../plugins/describers/video/src/codec/nal.rs"]
mod nal;
#[path = "../../plugins/shared/sound/src/properties.rs"]
mod properties;
#[path = "../../plugins/shared/sound/src/source.rs"]
mod source;

use std::io::Cursor;

use crate::nal::NalStream;
use crate::properties::TrackKind;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _any_outcome: mp4::Location = mp4::remove_location(&mut bytes.to_vec());
    let _any_answer = matroska::is_truncated(bytes, bytes.len() as u64);
    let mut records = vec![vec![]];
    let mut patches = framing::create_wav_patches(bytes);
    if let Some(movie) = mp4::Movie::read(&mut Cursor::new(bytes), bytes.len() as u64) {
        for mut track in [TrackKind::Audio, TrackKind::Video].into_iter().filter_map(|kind| movie.select_track(kind)) {
            for time in [i64::MIN, -1, 0, 1, 1024, i64::MAX] {
                track.timeline.advance(time);
            }
            records.extend(track.properties.configurations);
            patches.extend(track.patches);
        }
    }
    assert!(patches.iter().all(|(offset, _)| *offset <= bytes.len() as u64 + 4), "a patch is outside the file");

    records.extend(
        matroska::read_video_track(&mut Cursor::new(bytes))
            .into_iter()
            .flat_map(|track| track.properties.configurations),
    );
    for record in records.iter().take(4) {
        for mut stream in
            [NalStream::from_avc_record(record), NalStream::from_hevc_record(record)].into_iter().flatten()
        {
            stream.split_units(bytes).take(100).for_each(|unit| stream.add_parameter_set(unit));
            stream.convert_packet(bytes);
        }
    }

    assert_eq!(framing::split_amr_files(bytes).map(<[u8]>::len).sum::<usize>(), bytes.len());
    assert!(framing::split_adts_frames(bytes).map(|(_, payload)| payload.len()).sum::<usize>() <= bytes.len());
});
