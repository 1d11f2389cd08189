//! Checks for providers of the OpenAI-compatible API. Each gives the problem that it found, and runs no model.

use http::{Method, StatusCode};
use serde::Deserialize;

use super::in_time;
use crate::capability::{Access, http as gate};
use crate::{Blob, text};

const SPEECH_SERVICE: &str = "speech";
const TRANSCRIPTION_PATH: &str = "/audio/transcriptions";
const SUGGESTION_COUNT: usize = 3;
const MAX_NAME_BYTES: usize = 200;

#[derive(Deserialize)]
struct Settings {
    model: String,
}

#[derive(Deserialize)]
struct ModelList {
    data: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
}

/// Many providers list their models but cannot transcribe. One that can rejects an empty POST as a bad request.
pub(super) async fn check_transcription_route(access: &Access, service: &str, provider: usize) -> Option<String> {
    if service != SPEECH_SERVICE {
        return None;
    }
    let status = in_time(gate::probe(access, service, provider, Method::POST, TRANSCRIPTION_PATH)).await.ok()?.status;
    matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED).then(|| {
        format!(
            "it has no route POST {TRANSCRIPTION_PATH} (HTTP {status}); check the path in services.{service}.url, or use a provider that transcribes"
        )
    })
}

/// Compares `model` in a provider's JSON `settings` with `body`, if that is a list of models.
pub(super) async fn check_model_name(service: &str, settings: &str, body: &Blob) -> Option<String> {
    let Settings { model } = serde_json::from_str(settings).ok()?;
    let ModelList { data } = serde_json::from_slice(&body.bytes().await.ok()?).ok()?;
    // Gemini lists `models/NAME` and Ollama lists `NAME:latest`. Both accept the bare name.
    let is_match =
        |id: &str| [Some(id), id.strip_prefix("models/"), id.strip_suffix(":latest")].contains(&Some(&model));
    if data.is_empty() || data.iter().any(|listed| is_match(&listed.id)) {
        return None;
    }
    let mut names: Vec<_> = data.iter().map(|listed| text::clip(&listed.id, MAX_NAME_BYTES)).collect();
    names.sort_by_cached_key(|name| strsim::damerau_levenshtein(&model.to_lowercase(), &name.to_lowercase()));
    Some(format!(
        "it does not list the model {model:?}; check services.{service}.model. The nearest names are {}",
        text::list(names.iter().take(SUGGESTION_COUNT))
    ))
}
