//! A phone's photo beside Pillow, and the memory that the largest video takes.

use std::cell::RefCell;
use std::process::Command;
use std::time::Duration;

use chatdock::{Blob, CallOptions, Config, Host};
use chatdock_testkit::pictures::Picture;
use chatdock_testkit::{Chatdock, block_on, model};

use crate::doors::Dialogue;
use crate::measure::{self, Aim};

/// Makes the file 2 MB; a phone's has 2 to 4.
const GRAIN: u8 = 14;
const VIDEO_AIM_MIB: f64 = 200.0;

pub fn run() {
    photo(1568, Aim::Faster(2.0));
    // A quarter of the photo's side, which the decoder gives with no resizing.
    photo(1008, Aim::None);
    video();
}

/// chatdock's time is a whole call, with the request to a model that answers at once. Pillow's ends at the JPEG.
fn photo(side: u16, aim: Aim) {
    let (vision, home) = (model::start(Duration::ZERO), Chatdock::new(""));
    let file = Picture::quarters(4032, 3024, GRAIN).turned_jpeg(6);
    let work = format!("A 12 MP JPEG of {:.1} MB, ready for the model at {side} px", file.len() as f64 / 1e6);

    let [python, script] = measure::python("photo.py");
    let python =
        Dialogue::start(Command::new(python).args([script, home.write("photo.jpg", &file)]).arg(side.to_string()));
    let python = RefCell::new(python);
    let pillow = |way: &str| assert_eq!(python.borrow_mut().ask(way), format!("{} {side}", side / 4 * 3));

    let config =
        Config::parse(&format!("plugins.image.scale_to = {side}\n[services]\n{}", model::config("vision", &vision)))
            .unwrap();
    let host = Host::new(config.with_home(home.home())).unwrap();
    let (describer, photo) = (host.plugin("image").unwrap(), Blob::from(file));
    let mut ours = || drop(block_on(host.run_describer(&describer, photo.clone(), &CallOptions::default())).unwrap());
    ours();
    let sent = Picture::from_jpeg(&model::sent_media(&vision.received()[0])[0].1);
    assert_eq!((sent.size, sent.corners().as_str()), ((side / 4 * 3, side), "BRYG"));

    let [ours, plain, draft] = measure::medians(15, 1, [&mut ours, &mut || pillow("plain"), &mut || pillow("draft")]);
    measure::compare(&work, ours, "Pillow", plain, aim);
    measure::compare(&work, ours, "Pillow with `draft`", draft, Aim::None);
}

/// The peak resident memory of a whole `chatdock process`.
fn video() {
    let (vision, speech) = (model::start(Duration::ZERO), model::start(Duration::ZERO));
    let services = model::config("vision", &vision) + &model::config("speech", &speech);
    let chatdock = Chatdock::new(&format!("[services]\n{services}"));
    let recipe = "-loglevel error -f lavfi -i testsrc2=1920x1080:d=20:r=30 -f lavfi -i sine=d=20:r=48000 -g 30 \
                  -preset ultrafast -b:v 41M -minrate 41M -maxrate 41M -bufsize 8M -nal-hrd cbr video.mp4";
    assert!(Command::new("ffmpeg").args(recipe.split(' ')).current_dir(chatdock.home()).status().unwrap().success());
    let mib = chatdock.home().join("video.mp4").metadata().unwrap().len() >> 20;
    assert!((95..100).contains(&mib), "the video has {mib} MiB");

    // The first run compiles the describer. `run` leaves nothing in the description cache.
    chatdock.run(&["run", "video", "video.mp4"]).ok();
    let peak = measure::peak_mib(&chatdock.command(&["process", "--attach", "video.mp4"]));
    let frame_count: usize = vision.received().iter().map(|request| model::sent_media(request).len()).sum();
    assert_eq!((frame_count, speech.received().len()), (2 * 8, 2));

    let figures = (format!("{peak:.0} MiB"), format!("the aim: {VIDEO_AIM_MIB} MiB"));
    measure::row(
        &format!("The peak memory for a 1080p video of {mib} MiB"),
        figures,
        peak / VIDEO_AIM_MIB,
        Aim::Within(1.0),
    );
}
