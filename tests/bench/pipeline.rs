//! Pictures through the whole pipeline, served, with a model that takes 300 ms.

use std::cell::Cell;
use std::ops::Range;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chatdock_testkit::{Chatdock, Server, media, model, respond};
use serde_json::{Value, json};

use crate::doors::{Dialogue, Doors, Work};
use crate::measure::{self, Aim};

/// Makes a PNG of 2 MiB.
const SIDE: u32 = 836;
const ROUNDS: usize = 5;
const PICTURES: u8 = 48;

pub fn run() {
    let pictures: Arc<[Bytes]> = (0..PICTURES).map(|seed| media::png_of_side(seed, SIDE).into()).collect();
    let captions: Vec<_> = pictures.iter().map(|picture| model::caption(picture)).collect();
    let cdn = Server::start(move |request| {
        let picture = pictures[request.path[1..].parse::<usize>().unwrap()].clone();
        async move {
            if let Ok(delay) = request.parameter("ms").parse().map(Duration::from_millis) {
                tokio::time::sleep(delay).await;
            }
            respond::bytes(200, "image/png", picture)
        }
    });
    let vision = model::start(Duration::from_millis(300));
    let config =
        format!("network.allow_addresses = ['127.0.0.1/32']\n[services]\n{}", model::config("vision", &vision));
    let doors = Doors::open(Chatdock::new(&config));

    let urls =
        |seeds: Range<usize>, query: &str| seeds.map(|seed| format!("{}/{seed}{query}", cdn.url)).collect::<Vec<_>>();
    let process = |seeds: Range<usize>, query| {
        let attachments: Value =
            urls(seeds.clone(), query).iter().map(|url| json!({"type": "image", "url": url})).collect();
        let result: Value = doors.http(&Work::Process(json!({"attachments": attachments}))).parse().unwrap();
        let descriptions = result["content"].as_str().unwrap().lines().map(|line| line.split_once(": ").unwrap().1);
        assert!(descriptions.eq(&captions[seeds]), "{result}");
    };
    let seen = Cell::new(0);
    let process_new = |count, query| process(seen.replace(seen.get() + count)..seen.get(), query);

    let [python, script] = measure::python("middleware.py");
    let mut middleware =
        Dialogue::start(Command::new(python).arg(script).args([&format!("{}/v1", vision.url), model::API_KEY]));
    let mut python =
        || assert_eq!(middleware.ask(json!(urls(0..5, "?ms=100"))).parse::<Value>().unwrap(), json!(captions[..5]));

    let [first, one, five, python] = measure::medians(
        ROUNDS,
        1,
        [&mut || process_new(1, ""), &mut || process_new(1, "?ms=100"), &mut || process_new(5, "?ms=100"), &mut python],
    );
    let work = "Five 2 MiB pictures, each downloaded in 100 ms and described in 300 ms";
    measure::compare(work, five, "Python, one at a time", python, Aim::Faster(4.5));
    measure::compare("The same five", five, "one of them", one, Aim::Within(1.1));

    let model_calls = vision.received().len();
    let [repeated] = measure::medians(10, 20, [&mut || process(0..1, "")]);
    assert_eq!(vision.received().len(), model_calls, "a repeated picture reached the model");
    measure::compare(
        "A repeated 2 MiB picture, served, with no model call",
        repeated,
        "its first time",
        first,
        Aim::Faster(100.0),
    );
}
