//! Requests fit the strictest known providers by default, and the limits that a provider states.

use chatdock_testkit::pictures::{COLOURS, Picture};
use chatdock_testkit::{Chatdock, Server, model, respond};
use serde_json::json;

use super::super::request;
use super::{Described, get_frames, get_tiles, gif, opaque};

/// Describes `file` with a provider that refuses what Groq, GLM, Qwen-VL or Volcengine would.
fn describe_strictly(provider_settings: &str, file: &[u8]) -> Described {
    let server = Server::answering(|request| {
        let media = model::sent_media(request);
        let is_valid_size = |(_, file): &(String, Vec<u8>)| {
            let (width, height) = Picture::from_jpeg(file).size;
            let (short, long) = (u32::from(width.min(height)), u32::from(width.max(height)));
            short >= 28 && long <= 6000 && long <= short * 150
        };
        if media.len() <= 5 && request.body.len() <= 4_000_000 && media.iter().all(is_valid_size) {
            return model::answer(request);
        }
        respond::json(400, json!({"error": {"message": "the request exceeds a limit"}}))
    });
    let (url, api_key) = (&server.url, model::API_KEY);
    let config = format!("[services.vision]\nurl = '{url}/v1'\napi_key = '{api_key}'\nmodel = 'fake'\n");
    let result = Chatdock::new(&(config + provider_settings)).process(&request(&[("picture", file)]));
    Described { result, requests: server.received() }
}

fn count_pictures(described: &Described) -> Vec<usize> {
    described.requests.iter().map(|request| model::sent_media(request).len()).collect()
}

#[test]
fn every_frame_of_an_animation_is_in_one_request() {
    let file = gif(COLOURS.map(|(_, colour)| colour));
    for (settings, expected) in [("", 4), ("max_images = 1", 1), ("max_images = 5", 5)] {
        let described = describe_strictly(settings, &file);
        assert_eq!(count_pictures(&described), [expected]);
        assert_eq!(String::from_iter(get_frames(&described).iter().map(|frame| frame.colour(16, 16))), "RGBYWK");
        assert!(described.prompt().contains("从左到右"));
    }
}

#[test]
fn every_tile_of_a_long_screenshot_is_described_in_order() {
    let file = Picture::paint(200, 17_000, |_, y| [(y / 67) as u8; 3]).png(opaque);
    for (settings, expected) in [("", vec![4; 3]), ("max_images = 1", vec![1; 12])] {
        let described = describe_strictly(settings, &file);
        assert_eq!(count_pictures(&described), expected);
        assert!(described.prompt().contains(&format!("of 12. Describe only these, in 1/{} of", expected.len())));
        let shades: Vec<_> = get_tiles(&described).iter().map(|tile| tile.at(9, 0)[0]).collect();
        assert!(shades.is_sorted_by(|upper, lower| upper < lower), "{shades:?}");
        assert!(described.text().starts_with(&format!("(1/{}) ", expected.len())), "{}", described.text());
    }
}

#[test]
fn a_file_above_the_byte_limit_is_converted_to_fit() {
    let file = chatdock_testkit::media::png_of_side(1, 1080);
    assert!((3_400_000..3_700_000).contains(&file.len()));
    assert_eq!(describe_strictly("", &file).pictures()[0].size, (1080, 1080));

    let described = describe_strictly("max_image_bytes = 20_000", &Picture::quarters(1500, 1500, 110).jpeg(|_| {}));
    assert!(described.sent()[0].1.len() <= 20_000);
    assert_eq!(described.pictures()[0].corners(), "RGBY");
}

#[test]
fn a_small_sticker_is_enlarged_and_a_thin_strip_is_padded() {
    let sticker = &describe_strictly("", &Picture::quarters(20, 20, 0).png(opaque)).pictures()[0];
    assert_eq!((sticker.size, sticker.corners().as_str()), ((220, 220), "RGBY"));
    assert_eq!(describe_strictly("", &Picture::quarters(3000, 16, 0).png(opaque)).pictures()[0].size, (1568, 28));
}

#[test]
fn an_answer_far_above_the_length_setting_is_truncated_and_marked() {
    let answer: String = (0..4000).map(|number| format!("{number:04}，")).collect();
    let server = Server::answering(move |_| model::says(&answer));
    let chatdock = Chatdock::new(&format!("[services]\n{}", model::config("vision", &server)));
    let result = chatdock.process(&request(&[("a.png", &chatdock_testkit::media::png(1))]));
    let text = Described { result, requests: server.received() }.text();
    assert!(text.starts_with("0000，") && text.ends_with("…（其后被截断）") && text.chars().count() < 5000, "{text}");
}
