//! Each video codec, profile and colour description, through the real decoders.

use super::videos::{LIGHTS, get_frames, list_scenes};
use super::{describe, describe_with, fixture};

#[track_caller]
fn assert_all_scenes_are_sent(variants: &[&str]) {
    for variant in variants {
        let name = format!("lights-{variant}");
        let described = describe(&name, &fixture(&name));
        assert_eq!(list_scenes(&described), LIGHTS, "{name}");
        assert!(!described.text().contains("未能读取"), "{name}: {}", described.text());
    }
}

#[test]
fn vp8_vp9_and_av1_are_decoded_to_their_end() {
    assert_all_scenes_are_sent(&["vp8.webm", "vp9.webm", "vp9-10-bit.mp4", "av1.mp4", "av1-10-bit.webm"]);
}

#[test]
fn hevc_with_one_key_frame_is_decoded_to_its_end() {
    assert_all_scenes_are_sent(&["hevc-10-bit.mkv", "hevc-422.mp4"]);
}

#[test]
fn the_other_h264_profiles_are_decoded_to_their_end() {
    assert_all_scenes_are_sent(&["h264-444.mp4", "h264-10-bit.mp4", "h264-interlaced.mp4", "h264-rgb.mp4"]);
}

#[test]
fn fragments_open_gops_and_a_thumbnail_track_lose_no_scene() {
    assert_all_scenes_are_sent(&["h264-avc3-fragmented.mp4", "h264-open-gop.mp4", "after-thumbnail.mp4"]);
}

#[test]
fn range_matrix_primaries_and_hdr_are_converted_to_srgb() {
    let sdr = ["709-full-range.mp4", "709-full-range.webm", "601.mp4"].map(|variant| (variant, 4));
    for (variant, tolerance) in sdr.into_iter().chain([("hlg.mov", 10), ("pq.webm", 10)]) {
        let pixel = get_frames(&describe("clip", &fixture(&format!("color-{variant}"))))[0].at(32, 32);
        let is_close = pixel.iter().zip([200, 90, 60]).all(|(actual, expected)| actual.abs_diff(expected) <= tolerance);
        assert!(is_close, "{variant}: {pixel:?}");
    }
}

#[test]
fn the_transparent_part_of_a_sticker_becomes_white() {
    let frame = &get_frames(&describe("sticker.webm", &fixture("sticker.webm")))[0];
    assert!(frame.at(8, 8)[0] < 10 && frame.at(56, 56)[0] > 245, "{:?} {:?}", frame.at(8, 8), frame.at(56, 56));
}

#[test]
fn anamorphic_frames_get_their_display_aspect_ratio() {
    assert_eq!(get_frames(&describe("a.mp4", &fixture("lights-anamorphic.mp4")))[0].size, (192, 64));
}

#[test]
fn a_video_that_lacks_only_its_last_bytes_is_described() {
    let file = fixture("lights-h264.mp4");
    assert_eq!(list_scenes(&describe("a.mp4", &file[..file.len() - 200])), LIGHTS);
}

#[test]
fn a_corrupt_key_frame_loses_only_its_own_scene_and_is_marked() {
    let mut file = fixture("lights-h264.mp4");
    // The last IDR slice, found by its four-byte length and its NAL header, gets an invalid slice type.
    let slice = file.windows(5).rposition(|bytes| matches!(bytes, [0, 0, 0, _, 0x65])).unwrap() + 5;
    file[slice..slice + 4].copy_from_slice(&[0x80, 0x01, 0xff, 0xff]);
    let described = describe_with(&["vision"], "", "a.mp4", &file);
    assert_eq!(list_scenes(&described), LIGHTS[..2]);
    assert!(described.text().ends_with("（部分画面未能读取）"), "{}", described.text());
}

#[test]
fn a_codec_without_a_decoder_gives_its_speech_or_names_the_remedy() {
    let file = fixture("h263.3gp");
    assert_eq!(describe("a.3gp", &file).text(), "（画面未能读取）\n语音内容：440Hz");
    describe_with(&["vision"], "", "a.3gp", &file).assert_refused("unsupported", "services.video");
}
