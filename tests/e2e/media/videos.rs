use std::sync::Arc;

use chatdock_testkit::pictures::Picture;
use chatdock_testkit::{Chatdock, Server, model, respond};
use serde_json::json;

use super::{Described, describe, describe_with, fixture, request};

pub(super) const LIGHTS: [&str; 3] = ["WRRR", "WGGG", "WBBB"];

/// Returns the frames of all requests, in the order of their answers in the description.
pub(super) fn get_frames(described: &Described) -> Vec<Picture> {
    let description = described.text();
    let mut requests: Vec<_> = described.requests.iter().map(model::sent_media).collect();
    requests.retain(|media| media[0].0 == "image/jpeg");
    requests.sort_by_key(|media| description.find(&model::caption(&media[0].1)).expect("an answer is missing"));
    requests.iter().flatten().map(|(_, file)| Picture::from_jpeg(file)).collect()
}

/// Returns the corners of the frames that were sent, without consecutive duplicates.
pub(super) fn list_scenes(described: &Described) -> Vec<String> {
    let mut scenes: Vec<_> = get_frames(described).iter().map(Picture::corners).collect();
    scenes.dedup();
    scenes
}

fn refusing(service: &str) -> (Server, String) {
    let server = Server::answering(|_| respond::json(400, json!({"error": {"message": "invalid message format"}})));
    let config = model::config(service, &server);
    (server, config)
}

#[test]
fn a_model_that_takes_only_pictures_gets_key_frames_and_the_transcript() {
    let described = describe("a.mp4", &fixture("lights-h264.mp4"));
    assert_eq!(list_scenes(&described), LIGHTS);
    assert!(described.prompt().contains("\"440Hz\""), "{}", described.prompt());
    assert_eq!(described.text(), format!("{}\n语音内容：440Hz", model::caption(&described.sent()[0].1)));
}

#[test]
fn eight_frames_reach_a_provider_that_accepts_five_pictures_a_request() {
    let described = describe_with(&["vision"], "", "a.mp4", &fixture("counter.mp4"));
    assert!(described.requests.iter().all(|request| model::sent_media(request).len() <= 5));
    let brightness: Vec<_> = get_frames(&described).iter().map(|frame| frame.at(0, 0)[0]).collect();
    assert!(brightness.len() == 8 && brightness.is_sorted_by(|a, b| a < b), "{brightness:?}");
}

#[test]
fn a_vision_model_alone_is_enough() {
    let described = describe_with(&["vision"], "", "a.mp4", &fixture("lights-h264.mp4"));
    assert_eq!(list_scenes(&described), LIGHTS);
    assert_eq!(described.text(), model::caption(&described.sent()[0].1));
}

#[test]
fn ten_bit_hevc_on_its_side_is_turned_upright() {
    let described = describe("IMG_0002.MOV", &fixture("lights-hevc-turned.mov"));
    assert_eq!(list_scenes(&described), ["RWRR", "GWGG", "BWBB"]);
    assert_eq!(get_frames(&described)[0].size, (64, 96));
    assert!(described.requests.iter().all(|request| request.path.ends_with("/chat/completions")));
}

#[test]
fn a_short_clip_with_one_key_frame_is_seen_to_its_end() {
    assert_eq!(list_scenes(&describe("a.mp4", &fixture("lights-one-key-frame.mp4"))), LIGHTS);
}

#[test]
fn what_was_trimmed_away_is_neither_seen_nor_heard() {
    let described = describe("a.mp4", &fixture("lights-trimmed.mp4"));
    assert_eq!(list_scenes(&described), LIGHTS[2..]);
    assert!(described.text().ends_with("语音内容：440Hz"), "{}", described.text());
}

#[test]
fn an_hevc_clip_that_was_trimmed_between_key_frames_shows_what_remains() {
    assert_eq!(list_scenes(&describe("a.mp4", &fixture("lights-hevc-trimmed.mp4"))), LIGHTS[2..]);
}

#[test]
fn a_video_model_gets_the_video_whole_unless_it_is_too_large() {
    let file = fixture("lights-h264.mp4");
    assert!(describe_with(&["video", "vision"], "", "a", &file).sent() == [("video/mp4".to_owned(), file.clone())]);
    for services in [&["video", "vision"][..], &["video"]] {
        assert_eq!(list_scenes(&describe_with(services, "[plugins.video]\nmax_bytes = 1000", "a", &file)), LIGHTS);
    }
}

#[test]
fn a_videos_position_does_not_reach_the_model() {
    const USER_DATA: &[u8] = b"\0\0\0\x26udta\0\0\0\x1e\xa9xyz\0\x12\x15\xc7+39.9042+116.4074/";
    let file = fixture("lights-h264.mp4");
    let sent = describe_with(&["video"], "", "a.mp4", &[&file, USER_DATA].concat()).sent();
    assert!(sent == [("video/mp4".to_owned(), [&file[..], b"\0\0\0\x26free", &[0; 30]].concat())]);
}

#[test]
fn a_webm_that_lacks_its_last_bytes_is_read() {
    let file = fixture("lights-vp9.webm");
    assert_eq!(list_scenes(&describe_with(&["vision"], "", "a.webm", &file[..file.len() - 10])), LIGHTS);
}

#[test]
fn frames_stand_in_when_the_video_model_fails() {
    let (video, config) = refusing("video");
    assert_eq!(list_scenes(&describe_with(&["vision"], &config, "a.mp4", &fixture("lights-h264.mp4"))), LIGHTS);
    assert_eq!(video.received().len(), 1);
}

#[test]
fn a_video_that_is_sent_whole_gets_its_transcript_too() {
    let file = fixture("lights-h264.mp4");
    let described = describe_with(&["video", "speech"], "", "a.mp4", &file);
    assert!(described.prompt().contains("\"440Hz\""), "{}", described.prompt());
    assert_eq!(described.text(), format!("{}\n语音内容：440Hz", model::caption(&file)));
}

/// Decoding 1080p frames restarts the describer, after it has sent the audio and the whole video.
#[test]
fn a_video_model_that_refuses_the_clip_gets_frames_and_no_request_is_repeated() {
    let video = Server::answering(|request| match model::sent_media(request)[0].0.as_str() {
        "video/mp4" => respond::json(400, json!({"error": {"message": "invalid message format"}})),
        _ => model::answer(request),
    });
    let described = describe_with(&["speech"], &model::config("video", &video), "a.mp4", &fixture("lights-1080p.mp4"));
    assert!(described.text().ends_with("语音内容：440Hz"), "{}", described.text());
    let mime_types: Vec<_> = video.received().iter().map(|request| model::sent_media(request)[0].0.clone()).collect();
    assert_eq!(mime_types, ["video/mp4", "image/jpeg"]);
    assert_eq!(described.requests.len(), 1);
}

/// Only one call at a time can exceed the shared memory, and the model answers only once both calls have reached it.
#[test]
fn decoding_memory_is_freed_before_the_model_answers() {
    let barrier = Arc::new(tokio::sync::Barrier::new(2));
    let vision = Server::start(move |request| {
        let barrier = Arc::clone(&barrier);
        async move {
            barrier.wait().await;
            model::answer(&request)
        }
    });
    let first = fixture("lights-1080p.mp4");
    let second = [&first[..], b"\0\0\0\x08free"].concat();
    let config = format!("limits.shared_memory_mib = 1\n[services]\n{}", model::config("vision", &vision));
    let result = Chatdock::new(&config).process(&request(&[("a.mp4", &first), ("b.mp4", &second)]));
    assert_eq!([0, 1].map(|index| &result["outcomes"][index]["status"]), ["described"; 2], "{}", result["outcomes"]);
}

#[test]
fn a_long_answer_is_cut_at_the_length_setting() {
    let video = Server::answering(|_| model::says(&"长".repeat(20_000)));
    let text = describe_with(&[], &model::config("video", &video), "a.mp4", &fixture("lights-h264.mp4")).text();
    assert!(text.ends_with("长…（其后被截断）") && text.chars().count() < 3000, "{text}");
}

#[test]
fn a_failed_transcript_is_marked_and_the_frames_are_still_described() {
    let (_speech, config) = refusing("speech");
    let described = describe_with(&["vision"], &config, "a.mp4", &fixture("lights-h264.mp4"));
    assert_eq!(described.text(), model::caption(&described.sent()[0].1) + "（声音未能转写）");
}

#[test]
fn a_description_without_its_transcript_is_not_cached() {
    let ((_speech, config), vision) = (refusing("speech"), model::start(std::time::Duration::ZERO));
    let chatdock = Chatdock::new(&format!("[services]\n{}{config}", model::config("vision", &vision)));
    chatdock.write("a.mp4", fixture("lights-h264.mp4"));
    (0..2).for_each(|_| assert!(chatdock.run(&["process", "--attach", "a.mp4"]).ok().contains("声音未能转写")));
    assert_eq!(vision.received().len(), 2);
}
