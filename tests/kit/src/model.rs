//! A fake OpenAI-compatible model server. It names what it was sent, so a test can tell whose description it got.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Received, Response, Server, media, respond};

/// The key that it takes.
pub const API_KEY: &str = "sk-fake-model-key";

/// Starts one that answers each request with the [`caption`] of its first medium, after `delay`.
pub fn start(delay: Duration) -> Server {
    Server::start(move |request| async move {
        tokio::time::sleep(delay).await;
        answer(&request)
    })
}

/// The line under `[services]` that makes `server` the provider of `service`.
pub fn config(service: &str, server: &Server) -> String {
    format!("{service} = {}\n", provider(server))
}

/// One provider's table.
pub fn provider(server: &Server) -> String {
    format!("{{ url = '{}/v1', api_key = '{API_KEY}', model = 'fake' }}", server.url)
}

/// What the fake says of these bytes.
pub fn caption(bytes: &[u8]) -> String {
    format!("内容{:08x}", crc32fast::hash(bytes))
}

/// The usual answer to a request, errors included.
pub fn answer(request: &Received) -> Response {
    let error = |status, message: &str| {
        respond::json(status, json!({"error": {"message": message, "type": "invalid_request_error"}}))
    };
    if request.header("authorization") != format!("Bearer {API_KEY}") {
        return error(401, &format!("Incorrect API key provided: {}", request.header("authorization")));
    }
    match (request.path.as_str(), sent_media(request).first()) {
        ("/v1/chat/completions", Some((_, bytes))) => says(&caption(bytes)),
        ("/v1/audio/transcriptions", Some((_, bytes))) => respond::json(200, json!({"text": caption(bytes)})),
        (_, None) => error(400, "no media"),
        _ => error(404, "unknown route"),
    }
}

/// A chat completion with this text.
pub fn says(text: &str) -> Response {
    completion(json!({"role": "assistant", "content": text}))
}

/// A chat completion with this message.
pub fn completion(message: Value) -> Response {
    respond::json(200, json!({"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}))
}

/// The MIME type and bytes of each medium in a request.
pub fn sent_media(request: &Received) -> Vec<(String, Vec<u8>)> {
    if let Some(file) = request.form.get("file") {
        return vec![(file.content_type.clone().unwrap_or_default(), file.content.to_vec())];
    }
    let body = request.json();
    let parts =
        body["messages"].as_array().into_iter().flatten().filter_map(|message| message["content"].as_array()).flatten();
    parts.filter_map(|part| part[part["type"].as_str()?]["url"].as_str()).map(media::from_data_url).collect()
}
