//! The media that people really send, through the real describers: what the model is sent, and what fails.

mod damaged;
mod documents;
mod pictures;
mod video_codecs;
mod videos;
mod voice;

use chatdock_testkit::pictures::Picture;
use chatdock_testkit::{Chatdock, Received, Server, media, model, repository, respond};
use serde_json::{Value, json};

/// A file that `tests/fixtures/media/make.sh` made.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures/media").join(name)).unwrap()
}

/// What became of one file.
#[derive(Debug)]
struct Described {
    result: Value,
    requests: Vec<Received>,
}

/// Sends a file with no type, to an installation that has a vision and a speech model.
fn describe(name: &str, file: &[u8]) -> Described {
    describe_with(&["vision", "speech"], "", name, file)
}

/// `more` goes on from the end of the configuration's `[services]`.
fn describe_with(services: &[&str], more: &str, name: &str, file: &[u8]) -> Described {
    let models = Server::answering(|request| match request.form.get("file") {
        Some(file) if file.content.starts_with(b"RIFF") => respond::json(200, json!({"text": hear(&file.content)})),
        _ => model::answer(request),
    });
    let services: String = services.iter().map(|service| model::config(service, &models)).collect();
    let result = Chatdock::new(&format!("[services]\n{services}{more}")).process(&request(&[(name, file)]));
    Described { result, requests: models.received() }
}

fn request(files: &[(&str, &[u8])]) -> Value {
    let attachment = |&(name, file): &(&str, &[u8])| json!({"name": name, "data": media::base64(file)});
    json!({"describe": ["image", "video", "audio", "file"], "attachments": Vec::from_iter(files.iter().map(attachment))})
}

/// A speech model with the faults of real ones: it drops all past 30 seconds, and says "you" for silence.
/// Its words are the pitches of the tones that it hears, to the nearest 110 Hz.
fn hear(wav: &[u8]) -> String {
    assert_eq!((&wav[8..16], &wav[20..24]), (&b"WAVEfmt "[..], &[1, 0, 1, 0][..]), "not mono PCM");
    let rate = u32::from_le_bytes(wav[24..28].try_into().unwrap()) as usize;
    let samples: Vec<_> = wav[44..].as_chunks().0.iter().map(|&bytes| i16::from_le_bytes(bytes)).collect();
    let is_loud =
        |moment: &&[i16]| moment.chunks_exact(rate / 100).all(|wave| wave.iter().any(|&sample| sample > 1000));
    let pitch = |moment: &[i16]| moment.windows(2).filter(|pair| pair[0] < 0 && pair[1] >= 0).count() * 5;
    let moments = samples.chunks_exact(rate / 5).take(30 * 5).filter(is_loud);
    let mut words: Vec<_> = moments.map(|moment| format!("{}Hz", (pitch(moment) + 55) / 110 * 110)).collect();
    words.dedup();
    if words.is_empty() { "you".to_owned() } else { words.join(" ") }
}

impl Described {
    /// The description, without its label and indents.
    #[track_caller]
    fn text(&self) -> String {
        assert_eq!(self.result["outcomes"][0]["status"], "described", "{}", self.result["outcomes"]);
        self.result["content"].as_str().unwrap().split_once(": ").unwrap().1.replace("\n  ", "\n")
    }

    /// The media of the last request.
    #[track_caller]
    fn sent(&self) -> Vec<(String, Vec<u8>)> {
        self.text();
        model::sent_media(self.requests.last().unwrap())
    }

    /// The converted pictures of the last request, after asserting that every provider takes them.
    #[track_caller]
    fn pictures(&self) -> Vec<Picture> {
        let decode = |(mime_type, file): (String, Vec<u8>)| {
            assert!(mime_type == "image/jpeg" && media::base64(&file).len() < 5_000_000, "{mime_type}");
            let picture = Picture::from_jpeg(&file);
            let (short, long) = (picture.size.0.min(picture.size.1), picture.size.0.max(picture.size.1));
            assert!(short >= 14 && long <= 6000 && long / short < 200, "{short} x {long}");
            picture
        };
        self.sent().into_iter().map(decode).collect()
    }

    fn prompt(&self) -> String {
        let message = self.requests.last().unwrap().json()["messages"][0]["content"].take();
        message.as_array().unwrap().last().unwrap()["text"].as_str().unwrap().to_owned()
    }

    /// Asserts the failure, and that no model was called.
    #[track_caller]
    fn assert_refused(&self, kind: &str, cause: &str) {
        let error = &self.result["outcomes"][0]["error"];
        assert!(
            error["kind"] == kind && error["message"].as_str().unwrap().contains(cause),
            "{}",
            self.result["outcomes"]
        );
        assert_eq!((self.requests.len(), &self.result["content"]), (0, &json!("")));
    }
}
