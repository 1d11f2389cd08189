//! An S3 store in memory, for what SeaweedFS cannot do: hold a request, age an object, and act as Alibaba OSS.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use chatdock_testkit::{Received, Response, Server, eventually, respond};
use chrono::{DateTime, TimeDelta, Utc};
use tokio::sync::oneshot;

/// The URL of the bucket, to which a key is appended.
pub const BUCKET_URL: &str = "s3://chat/";
pub const ACCESS_KEY_ID: &str = "AKIAFROMTHEFILE";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Aws,
    /// Refuses path-style requests, conditional writes and bulk deletes.
    Oss,
}

pub struct FakeS3 {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

/// Releases the held request when it is dropped.
pub struct Hold {
    _release: oneshot::Sender<()>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Object>,
    /// The method of the next request for a PNG to hold, and its release.
    pending_hold: Option<(&'static str, oneshot::Receiver<()>)>,
}

struct Object {
    content: Bytes,
    modified: DateTime<Utc>,
}

impl FakeS3 {
    pub fn start(dialect: Dialect) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let server = Server::start(move |request| {
            let state = Arc::clone(&shared);
            async move {
                let is_match = |hold: &mut (&str, _)| hold.0 == request.method && request.path.ends_with(".png");
                let hold = state.lock().unwrap().pending_hold.take_if(is_match);
                if let Some((_, release)) = hold {
                    let _sender_dropped = release.await;
                }
                state.lock().unwrap().answer(dialect, &request)
            }
        });
        Self { server, state }
    }

    /// The lines of a configuration that make it the workspace, with further `options`.
    pub fn build_config(&self, options: &str) -> String {
        build_config(&self.server.url, options)
    }

    pub fn put(&self, key: &str, content: impl Into<Bytes>, age_in_days: i64) {
        let object = Object { content: content.into(), modified: Utc::now() - TimeDelta::days(age_in_days) };
        self.state.lock().unwrap().objects.insert(key.to_owned(), object);
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.state.lock().unwrap().objects.get(key).map(|object| object.content.to_vec())
    }

    /// The keys below the session directories.
    pub fn list_keys(&self) -> Vec<String> {
        self.state.lock().unwrap().objects.keys().filter(|key| key.starts_with("saved/group/")).cloned().collect()
    }

    /// Delays the next request with `method` for a PNG, before it takes effect.
    pub fn hold(&self, method: &'static str) -> Hold {
        let (release, receiver) = oneshot::channel();
        self.state.lock().unwrap().pending_hold = Some((method, receiver));
        Hold { _release: release, state: Arc::clone(&self.state) }
    }
}

impl Hold {
    pub fn wait_for_request(&self) {
        eventually("the request arrives", || self.state.lock().unwrap().pending_hold.is_none());
    }
}

/// A workspace at `endpoint`. It has credentials, so the client never asks a metadata service.
pub fn build_config(endpoint: &str, options: &str) -> String {
    format!(
        "workspace.url = '{BUCKET_URL}saved'\nworkspace.options = {{ endpoint = '{endpoint}', allow_http = true, \
         access_key_id = '{ACCESS_KEY_ID}', secret_access_key = 'secretFromTheFile'{options} }}\n"
    )
}

impl State {
    fn answer(&mut self, dialect: Dialect, request: &Received) -> Response {
        let path = percent_encoding::percent_decode_str(&request.path).decode_utf8().unwrap();
        let key = match (dialect, path.strip_prefix("/chat")) {
            (Dialect::Aws, Some(key)) => key.trim_prefix('/'),
            (Dialect::Aws, None) => return build_error(404, "NoSuchBucket"),
            (Dialect::Oss, Some(_)) => return build_error(403, "SecondLevelDomainForbidden"),
            (Dialect::Oss, None) => path.trim_prefix('/'),
        };
        let (if_match, if_none_match) = (request.header("if-match"), request.header("if-none-match"));
        let e_tag = self.objects.get(key).map(Object::get_e_tag);
        match request.method.as_str() {
            "GET" if key.is_empty() => self.list(request),
            "GET" | "HEAD" => self.objects.get(key).map_or_else(|| build_error(404, "NoSuchKey"), Object::to_response),
            "PUT" if dialect == Dialect::Oss && (if_match, if_none_match) != ("", "") => {
                build_error(501, "NotImplemented")
            }
            "PUT" if !if_match.is_empty() && e_tag.is_none() => build_error(404, "NoSuchKey"),
            "PUT" if e_tag.is_some_and(|e_tag| if_none_match == "*" || !["", &e_tag].contains(&if_match)) => {
                build_error(412, "PreconditionFailed")
            }
            "PUT" => {
                let object = Object { content: request.body.clone(), modified: Utc::now() };
                let response = respond::with_header(respond::text(200, ""), "etag", &object.get_e_tag());
                self.objects.insert(key.to_owned(), object);
                response
            }
            "DELETE" => {
                self.objects.remove(key);
                respond::text(204, "")
            }
            _ => build_error(501, "NotImplemented"),
        }
    }

    fn list(&self, request: &Received) -> Response {
        let start_after = match hex::decode(request.parameter("continuation-token")).unwrap() {
            token if token.is_empty() => request.parameter("start-after").to_owned(),
            token => String::from_utf8(token).unwrap(),
        };
        let is_listed = |key: &String| key.starts_with(request.parameter("prefix")) && *key > start_after;
        let mut objects = self.objects.iter().filter(|(key, _)| is_listed(key));
        let page: Vec<_> = objects.by_ref().take(request.parameter("max-keys").parse().unwrap_or(1000)).collect();
        let mut xml = String::from("<ListBucketResult>");
        for (key, object) in &page {
            xml += &format!(
                "<Contents><Key>{}</Key><Size>{}</Size><LastModified>{}</LastModified><ETag>{}</ETag></Contents>",
                key.replace('\r', "&#13;"),
                object.content.len(),
                object.modified.to_rfc3339(),
                object.get_e_tag(),
            );
        }
        if let (Some((last_key, _)), Some(_)) = (page.last(), objects.next()) {
            xml += &format!("<NextContinuationToken>{}</NextContinuationToken>", hex::encode(last_key));
        }
        respond::bytes(200, "application/xml", xml + "</ListBucketResult>")
    }
}

impl Object {
    /// As in S3, it depends on the content alone.
    fn get_e_tag(&self) -> String {
        format!("\"{:08x}\"", crc32fast::hash(&self.content))
    }

    fn to_response(&self) -> Response {
        let response = respond::bytes(200, "application/octet-stream", self.content.clone());
        let response = respond::with_header(response, "etag", &self.get_e_tag());
        respond::with_header(response, "last-modified", &self.modified.to_rfc2822())
    }
}

fn build_error(status: u16, code: &str) -> Response {
    respond::bytes(status, "application/xml", format!("<Error><Code>{code}</Code></Error>"))
}
