//! A fake Feishu: tenant tokens, and the three routes that download.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;

use crate::{Received, Response, Server, respond};

/// The usual app's id and secret.
pub const APP: (&str, &str) = ("cli_fake0001", "fakeSecretOfTheFirstApp");
/// Another app's.
pub const OTHER_APP: (&str, &str) = ("cli_fake0002", "fakeSecretOfTheOtherApp");

const TOKEN_PATH: &str = "/open-apis/auth/v3/tenant_access_token/internal";
/// Long enough for calls that start together to find a token on its way.
const TOKEN_DELAY: Duration = Duration::from_millis(100);

/// A picture or a file.
#[derive(Clone)]
pub struct Resource {
    /// The id of the one app that may read it.
    pub app_id: &'static str,
    /// The message that a user sent it in. Without one, the app uploaded it.
    pub message_id: Option<&'static str>,
    /// It starts with `img_` or `file_`.
    pub key: String,
    /// Its bytes.
    pub content: Bytes,
}

/// A running fake.
pub struct Feishu {
    /// Its server.
    pub server: Server,
    /// Only tokens of this generation work.
    generation: Arc<AtomicU32>,
}

impl Resource {
    /// What a user sent to the usual app.
    pub fn sent(message_id: &'static str, key: &str, content: impl Into<Bytes>) -> Self {
        Self { message_id: Some(message_id), ..Self::uploaded(key, content) }
    }

    /// What the usual app uploaded.
    pub fn uploaded(key: &str, content: impl Into<Bytes>) -> Self {
        Self { app_id: APP.0, message_id: None, key: key.to_owned(), content: content.into() }
    }
}

impl Feishu {
    /// Starts one that has these resources.
    pub fn start(resources: Vec<Resource>) -> Self {
        Self::start_with_faults(resources, |_| None)
    }

    /// As [`start`](Self::start), but a download gets the response of `inject_fault` if that returns one.
    pub fn start_with_faults(
        resources: Vec<Resource>,
        inject_fault: impl Fn(&Received) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let generation = Arc::new(AtomicU32::new(0));
        let current = Arc::clone(&generation);
        let server = Server::start(move |request| {
            let generation = current.load(Ordering::SeqCst);
            let (delay, response) = match (request.method.as_str(), request.path.as_str()) {
                ("POST", TOKEN_PATH) => (TOKEN_DELAY, issue_token(&request, generation)),
                _ => (
                    Duration::ZERO,
                    inject_fault(&request).unwrap_or_else(|| download(&request, generation, &resources)),
                ),
            };
            async move {
                tokio::time::sleep(delay).await;
                response
            }
        });
        Self { server, generation }
    }

    /// The line under `[services]` that makes it the usual app's.
    pub fn config(&self) -> String {
        format!("feishu = {{ url = '{}', app_id = '{}', app_secret = '{}' }}\n", self.server.url, APP.0, APP.1)
    }

    /// Ends every token before its time.
    pub fn expire_tokens(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    /// How often it was asked for a token.
    pub fn token_requests(&self) -> usize {
        self.server.received().iter().filter(|request| request.path == TOKEN_PATH).count()
    }
}

/// A refusal.
pub fn error(status: u16, code: u32, msg: &str) -> Response {
    respond::json(status, json!({"code": code, "msg": msg}))
}

fn token(app_id: &str, generation: u32) -> String {
    format!("t-fake{generation}x{:08x}", crc32fast::hash(app_id.as_bytes()))
}

fn issue_token(request: &Received, generation: u32) -> Response {
    let body = request.json();
    match [APP, OTHER_APP].into_iter().find(|(id, _)| body["app_id"] == *id) {
        None => error(400, 10_003, "invalid param"),
        Some((_, secret)) if body["app_secret"] != secret => error(200, 10_014, "app secret invalid"),
        Some((id, _)) => respond::json(
            200,
            json!({"code": 0, "msg": "ok", "tenant_access_token": token(id, generation), "expire": 7200}),
        ),
    }
}

fn download(request: &Received, generation: u32, resources: &[Resource]) -> Response {
    let Some(bearer) = request.header("authorization").strip_prefix("Bearer ") else {
        return error(400, 99_991_661, "Missing access token for authorization.");
    };
    let Some((app_id, _)) = [APP, OTHER_APP].into_iter().find(|(id, _)| token(id, generation) == bearer) else {
        return error(400, 99_991_663, "Invalid access token for authorization.");
    };
    let segments: Vec<_> = request.path.trim_start_matches("/open-apis/im/v1/").split('/').collect();
    let (message_id, key, asked_type) = match segments[..] {
        ["messages", message_id, "resources", key] => (Some(message_id), key, request.parameter("type")),
        ["images", key] => (None, key, "image"),
        ["files", key] => (None, key, "file"),
        _ => return respond::text(404, "404 page not found"),
    };
    if asked_type != if key.starts_with("img_") { "image" } else { "file" } {
        return error(400, 234_001, "Invalid request param.");
    }
    match resources.iter().find(|resource| resource.key == key && resource.message_id == message_id) {
        None if message_id.is_none() => error(400, 234_008, "The app is not the resource sender."),
        None => error(400, 234_003, "File not in msg."),
        Some(resource) if resource.app_id != app_id => error(400, 234_004, "App not in chat."),
        Some(resource) => respond::with_header(
            respond::bytes(
                200,
                if resource.content.starts_with(b"\x89PNG") { "image/png" } else { "application/octet-stream" },
                resource.content.clone(),
            ),
            "content-disposition",
            "attachment; filename=\"附件\"",
        ),
    }
}
