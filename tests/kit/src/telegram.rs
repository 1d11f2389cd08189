//! A fake Telegram Bot API.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::json;

use crate::{Received, Response, Server, respond};

/// The usual bot's token.
pub const TOKEN: &str = "123456789:AAfake-secret_of_the_bot";
/// The largest file that the hosted service hands out.
pub const LIMIT_BYTES: usize = 20 << 20;

/// What one Bot API server has.
#[derive(Clone, Default)]
pub struct Telegram {
    /// Each bot's files, by token and then by `file_id`.
    pub bots: BTreeMap<String, BTreeMap<String, Bytes>>,
    /// With `--local`, the folder on its own disk that holds the bot's files.
    pub local_folder: Option<String>,
    /// Whether it is self-hosted without `--local`: its paths are relative, but it has no download route.
    pub is_self_hosted: bool,
}

impl Telegram {
    /// One where the usual bot has received a file.
    pub fn with(file_id: &str, content: impl Into<Bytes>) -> Self {
        Self::default().and(TOKEN, file_id, content)
    }

    /// Adds a file of any bot.
    #[must_use]
    pub fn and(mut self, token: &str, file_id: &str, content: impl Into<Bytes>) -> Self {
        self.bots.entry(token.to_owned()).or_default().insert(file_id.to_owned(), content.into());
        self
    }

    /// Starts it with plain HTTP, as a self-hosted server speaks.
    pub fn start(self) -> Server {
        Server::answering(move |request| self.answer(request))
    }

    /// Starts it with TLS.
    pub fn start_tls(self) -> Server {
        Server::start_tls(move |request| std::future::ready(self.answer(&request)))
    }

    /// The usual answer to a request, errors included.
    pub fn answer(&self, request: &Received) -> Response {
        let after = |prefix| request.path.strip_prefix(prefix)?.split_once('/');
        if let Some((token, path)) = after("/file/bot").filter(|_| self.local_folder.is_none() && !self.is_self_hosted)
        {
            let file = || self.bots.get(token)?.get(path.strip_prefix("photos/")?);
            return file().map_or_else(
                || error(404, "Not Found"),
                |file| respond::bytes(200, "application/octet-stream", file.clone()),
            );
        }
        match after("/bot").map(|(token, method)| (self.bots.get(token), method)) {
            None => error(404, "Not Found"),
            Some((None, _)) => error(401, "Unauthorized"),
            Some((Some(files), method)) if method.eq_ignore_ascii_case("getFile") => {
                self.get_file(files, request.parameter("file_id"))
            }
            Some((_, method)) if method.eq_ignore_ascii_case("getMe") => {
                respond::json(200, json!({"ok": true, "result": {"is_bot": true}}))
            }
            Some(_) => error(404, "Not Found: method not found"),
        }
    }

    fn get_file(&self, files: &BTreeMap<String, Bytes>, id: &str) -> Response {
        let Some(size) = files.get(id).map(Bytes::len) else { return error(400, "Bad Request: invalid file_id") };
        let path = match &self.local_folder {
            Some(folder) => format!("{folder}/photos/{id}"),
            None if size > LIMIT_BYTES => return error(400, "Bad Request: file is too big"),
            None => format!("photos/{id}"),
        };
        let file = json!({"file_id": id, "file_unique_id": "AQADfake", "file_size": size, "file_path": path});
        respond::json(200, json!({"ok": true, "result": file}))
    }
}

/// The line under `[services]` that makes `server` the usual bot's.
pub fn config(server: &Server) -> String {
    format!("telegram = {{ url = '{}', bot_token = '{TOKEN}' }}\n", server.url)
}

/// The answer to a bot that asks too often.
pub fn too_many_requests(seconds: u32) -> Response {
    let description = format!("Too Many Requests: retry after {seconds}");
    let body =
        json!({"ok": false, "error_code": 429, "description": description, "parameters": {"retry_after": seconds}});
    respond::with_header(respond::json(429, body), "retry-after", &seconds.to_string())
}

/// A refusal.
pub fn error(status: u16, description: &str) -> Response {
    respond::json(status, json!({"ok": false, "error_code": status, "description": description}))
}
