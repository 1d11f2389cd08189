//! What is sent to a model. Strict servers refuse unknown fields, and no length field suits them all,
//! so a request holds only what every server takes.

use serde::Deserialize;
use serde_json::json;

use super::Settings;
use crate::http::{self, Request};
use crate::{Blob, Provider};

/// A piece of a chat message. Media is sent as a `data:` URL of the type that its bytes show.
#[derive(Debug, Clone, Copy)]
pub enum Part<'a> {
    /// Words.
    Text(&'a str),
    /// A picture. JPEG and PNG are the formats that every provider takes.
    Image(&'a Blob),
    /// A video, which only some providers take.
    Video(&'a Blob),
}

/// A describer's `prompt`, `language` and `length` settings.
#[derive(Debug, Deserialize)]
pub struct Prompt {
    prompt: String,
    language: String,
    length: u32,
}

impl Prompt {
    /// The prompt, with `{language}` and `{length}` filled in.
    pub fn text(&self) -> String {
        self.prompt.replace("{length}", &self.length.to_string()).replace("{language}", &self.language)
    }

    /// The `length` setting, for [`Model::max_length`](super::Model::max_length).
    pub fn length(&self) -> u32 {
        self.length
    }
}

/// Sound to transcribe.
#[derive(Debug, Clone, Copy)]
pub struct Recording<'a> {
    /// The file.
    pub content: &'a Blob,
    /// The extension that fits its bytes, such as `ogg`. Providers choose their decoder by it.
    pub extension: &'a str,
}

/// What helps a speech model. An empty hint is not sent.
#[derive(Debug, Default, Deserialize)]
pub struct SpeechHints {
    /// The language spoken, as an ISO 639-1 code. Without it the model detects the language.
    pub language: String,
    /// Names and terms to expect.
    pub prompt: String,
}

pub(super) fn chat<'a>(provider: &Provider<Settings>, message: &[Part<'a>]) -> Request<'a> {
    let Settings { model, stream, .. } = &provider.settings;
    let model = model.as_ref().map(|model| format!(r#""model":{},"#, json!(model))).unwrap_or_default();
    let mut request = http::post(format!("{}/chat/completions", provider.url))
        .header("content-type", "application/json")
        .bytes(format!(r#"{{{model}"stream":{stream},"messages":[{{"role":"user","content":["#));
    for (place, part) in message.iter().enumerate() {
        if place > 0 {
            request = request.bytes(",");
        }
        request = match *part {
            Part::Text(text) => request.bytes(json!({"type": "text", "text": text}).to_string()),
            Part::Image(blob) => media(request, "image_url", blob),
            Part::Video(blob) => media(request, "video_url", blob),
        };
    }
    request.bytes("]}]}")
}

fn media<'a>(request: Request<'a>, kind: &str, blob: &'a Blob) -> Request<'a> {
    let opening = format!(r#"{{"type":"{kind}","{kind}":{{"url":"data:{};base64,"#, blob.mime_type());
    request.bytes(opening).base64(blob).bytes(r#""}}"#)
}

pub(super) fn transcription<'a>(
    provider: &Provider<Settings>,
    Recording { content, extension }: Recording<'a>,
    hints: &SpeechHints,
) -> Request<'a> {
    let model = provider.settings.model.as_deref().unwrap_or_default();
    [("model", model), ("language", &hints.language), ("prompt", &hints.prompt)]
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .fold(http::post(format!("{}/audio/transcriptions", provider.url)), |form, (name, value)| {
            form.form_text(name, value)
        })
        .form_file("file", &format!("audio.{extension}"), &content.mime_type(), content)
}
