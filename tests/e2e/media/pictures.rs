mod formats;
mod memory;
mod metadata;
mod provider_limits;

use chatdock_testkit::model;
use chatdock_testkit::pictures::{COLOURS, Picture};

use super::{Described, describe, describe_with, fixture};

/// The size and the corners of each picture that the model is sent.
#[track_caller]
fn seen(name: &str, file: &[u8]) -> String {
    let show = |picture: &Picture| format!("{}x{} {}", picture.size.0, picture.size.1, picture.corners());
    Vec::from_iter(describe(name, file).pictures().iter().map(show)).join(", ")
}

fn gif(colours: impl IntoIterator<Item = [u8; 3]>) -> Vec<u8> {
    Picture::gif(&Vec::from_iter(colours.into_iter().map(|colour| Picture::paint(32, 32, |_, _| colour))))
}

/// The frames of an animation made by [`gif`], from the contact sheets that were sent.
fn get_frames(described: &Described) -> Vec<Picture> {
    described.pictures().iter().flat_map(|sheet| sheet.split_sheet((32, 32))).collect()
}

/// The pictures of all requests, in the order of the answers in the description.
pub(super) fn get_tiles(described: &Described) -> Vec<Picture> {
    let mut requests: Vec<_> = described.requests.iter().map(model::sent_media).collect();
    let description = described.text();
    requests.sort_by_key(|media| description.find(&model::caption(&media[0].1)).expect("an answer is missing"));
    requests.iter().flatten().map(|(_, file)| Picture::from_jpeg(file)).collect()
}

fn opaque(_: u16) -> u8 {
    u8::MAX
}

#[test]
fn a_jpeg_or_png_that_fits_is_sent_unchanged() {
    let picture = Picture::quarters(300, 200, 20);
    for (mime_type, file) in [
        ("image/jpeg", picture.jpeg(|_| {})),
        ("image/jpeg", picture.jpeg(|encoder| encoder.set_progressive(true))),
        ("image/png", Picture::quarters(1170, 2532, 0).png(opaque)),
    ] {
        assert!(describe("picture.gif", &file).sent() == [(mime_type.to_owned(), file)]);
    }
}

#[test]
fn other_formats_and_colour_models_look_the_same_as_a_jpeg() {
    let picture = Picture::quarters(96, 64, 0);
    for (name, file) in [
        ("heic", fixture("quarters.heic")),
        ("webp", fixture("quarters.webp")),
        ("bmp", picture.bmp()),
        ("cmyk", picture.cmyk_jpeg()),
        ("sixteen-bits", picture.deep_png()),
        ("gif", Picture::gif(&[picture])),
    ] {
        assert_eq!(seen(name, &file), "96x64 RGBY", "{name}");
    }
}

#[test]
fn a_large_photo_on_its_side_arrives_upright_and_smaller() {
    let file = Picture::quarters(4032, 3024, 110).turned_jpeg(6);
    assert!(file.len() > 8_000_000, "{}", file.len());
    assert_eq!(seen("IMG_0001.JPG", &file), "1176x1568 BRYG");
}

#[test]
fn each_exif_orientation_is_applied() {
    for (orientation, corners) in (2..).zip(["GRYB", "YBGR", "BYRG", "RBGY", "BRYG", "YGBR", "GYRB"]) {
        assert_eq!(seen("a.jpg", &Picture::quarters(64, 64, 0).turned_jpeg(orientation)), format!("64x64 {corners}"));
    }
}

#[test]
fn a_colour_profile_is_applied() {
    assert_eq!(seen("a.jpg", &Picture::quarters(64, 64, 0).swapped_jpeg()), "64x64 BGR?");
}

#[test]
fn what_is_drawn_on_a_clear_ground_stays_visible() {
    for (ink, expected) in [(0, "64x64 KWKW"), (255, "64x64 WKWK")] {
        // The clear half hides the ink's own colour.
        let sticker = Picture::paint(64, 64, |_, _| [ink; 3]).png(|x| if x < 32 { 255 } else { 0 });
        assert_eq!(seen("a.png", &sticker), expected);
    }
}

#[test]
fn an_animation_becomes_its_different_frames_in_order() {
    let held = [0, 0, 0, 1, 1, 2].map(|colour| COLOURS[colour].1);
    for (name, file) in [("a.gif", gif(held)), ("a.webp", fixture("lights.webp"))] {
        let described = describe(name, &file);
        assert_eq!(String::from_iter(described.pictures().iter().filter_map(|it| it.corners().pop())), "RGB", "{name}");
        assert!(described.prompt().contains("动图"));
    }
}

#[test]
fn a_long_animation_is_sampled_from_its_first_frame_to_its_last() {
    let frames = get_frames(&describe("fade.gif", &gif((0..=250).map(|grey| [grey; 3]))));
    let greys: Vec<_> = frames.iter().map(|frame| frame.at(16, 16)[0]).collect();
    assert_eq!(greys.len(), 6);
    assert!(greys.iter().zip([0, 50, 100, 150, 200, 250]).all(|(grey, even)| grey.abs_diff(even) < 16), "{greys:?}");
}

#[test]
fn a_frame_that_is_displayed_long_is_sent() {
    let frames = (0..40).map(|index| match index {
        9 => (Picture::paint(32, 32, |_, _| COLOURS[0].1), 300),
        _ => (Picture::paint(32, 32, |_, _| [index; 3]), 2),
    });
    let frames = get_frames(&describe("a.gif", &Picture::encode_timed_gif(&Vec::from_iter(frames))));
    let colours = String::from_iter(frames.iter().map(|frame| frame.colour(16, 16)));
    assert_eq!((colours.len(), colours.matches('R').count()), (6, 1), "{colours}");
}

#[test]
fn a_long_screenshot_becomes_ordered_tiles_at_its_own_sharpness() {
    // The left half grows lighter on the way down; the right half has strokes as thin as small text's.
    let shade = |x, y| if x < 540 { (y / 47) as u8 } else { (x / 2 % 2 * 255) as u8 };
    let file = Picture::paint(1080, 12_000, |x, y| [shade(x, y); 3]).png(opaque);
    let described = describe("chat.png", &file);
    let tiles = get_tiles(&described);
    assert!(tiles.len() == 9 && tiles.iter().all(|tile| tile.size == (1080, 1568)));
    assert!(tiles.iter().all(|tile| (tile.colour(800, 700), tile.colour(802, 700)) == ('K', 'W')));
    let spans: Vec<_> = tiles.iter().map(|tile| (tile.at(9, 0)[0], tile.at(9, 1567)[0])).collect();
    assert!(spans[0].0 < 2 && spans[8].1 > 252, "{spans:?}");
    assert!(spans.is_sorted_by(|upper, lower| upper.0 < lower.0 && lower.0 < upper.1), "{spans:?}");
    assert!(described.prompt().contains("长图"));

    let few = describe_with(&["vision"], "[plugins.image]\nmax_tiles = 3", "chat.png", &file).pictures();
    assert!(few.len() == 3 && few[2].at(9, 1567)[0] > 252);
}

#[test]
fn an_icon_and_a_line_get_sizes_that_providers_take() {
    assert_eq!(seen("icon.png", &Picture::quarters(4, 4, 0).png(opaque)), "224x224 RGBY");
    assert_eq!(seen("rule.png", &Picture::quarters(3000, 2, 0).png(opaque)), "1568x28 WWWW");
}

#[test]
fn a_format_without_a_decoder_is_unsupported() {
    describe("a.psd", b"8BPS\0\x01\0\0\0\0\0\0\0\x03").assert_refused("unsupported", "JPEG, PNG, GIF");
}
