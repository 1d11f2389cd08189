//! An HTTP server that records what it receives and answers as a closure says.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::IntoFuture;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::serve::ListenerExt;
use bytes::Bytes;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::{RUNTIME, tls};

/// What a handler answers. [`respond`] makes the usual ones.
pub type Response = axum::response::Response;

/// A running server.
pub struct Server {
    /// Its base URL, without a trailing slash.
    pub url: String,
    /// Its port.
    pub port: u16,
    /// With TLS, its certificate in PEM, for `SSL_CERT_FILE`.
    pub certificate: Option<String>,
    log: Arc<Mutex<Option<Vec<Received>>>>,
    task: JoinHandle<std::io::Result<()>>,
}

/// A request that a server received.
#[derive(Debug, Clone)]
pub struct Received {
    /// Its method.
    pub method: String,
    /// Its path, as sent.
    pub path: String,
    /// Its query, decoded.
    pub query: BTreeMap<String, String>,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// The fields of a multipart body.
    pub form: BTreeMap<String, Field>,
}

/// A field of a multipart body.
#[derive(Debug, Clone)]
pub struct Field {
    /// A file's name.
    pub file_name: Option<String>,
    /// A file's type.
    pub content_type: Option<String>,
    /// Its bytes.
    pub content: Bytes,
}

impl Server {
    /// Starts one that speaks plain HTTP.
    pub fn start<F: Future<Output = Response> + Send>(handler: impl Fn(Received) -> F + Send + Sync + 'static) -> Self {
        Self::serve(false, handler)
    }

    /// Starts one that speaks TLS, with a certificate made for it.
    pub fn start_tls<F: Future<Output = Response> + Send>(
        handler: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Self {
        Self::serve(true, handler)
    }

    /// Starts one whose handler need not wait for anything.
    pub fn answering(handler: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        Self::start(move |request| std::future::ready(handler(&request)))
    }

    /// Starts one that answers a request only for a permit of the returned semaphore, which starts with none.
    pub fn gated(handler: fn(&Received) -> Response) -> (Self, Arc<Semaphore>) {
        let gate = Arc::new(Semaphore::new(0));
        let permits = Arc::clone(&gate);
        let server = Self::start(move |request| {
            let permits = Arc::clone(&permits);
            async move {
                permits.acquire().await.unwrap().forget();
                handler(&request)
            }
        });
        (server, gate)
    }

    /// All that it has received, in order.
    pub fn received(&self) -> Vec<Received> {
        self.log.lock().unwrap().clone().expect("this server keeps no record")
    }

    /// Stops it from keeping requests, as a benchmark sends too many.
    pub fn keep_no_record(&self) {
        *self.log.lock().unwrap() = None;
    }

    fn serve<F: Future<Output = Response> + Send>(
        secure: bool,
        handler: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Self {
        let log = Arc::new(Mutex::new(Some(Vec::new())));
        let shared = Arc::new((handler, Arc::clone(&log)));
        let app = axum::Router::new().fallback(async move |request: Request| {
            let Some(request) = Received::read(request).await else {
                return respond::text(400, "the request broke off");
            };
            shared.1.lock().unwrap().iter_mut().for_each(|log| log.push(request.clone()));
            shared.0(request).await
        });

        let _runtime = RUNTIME.enter();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        listener.set_nonblocking(true).unwrap();
        let listener = TcpListener::from_std(listener).unwrap();
        let (scheme, certificate, task) = if secure {
            let (listener, certificate) = tls::Listener::new(listener);
            ("https", Some(certificate), tokio::spawn(axum::serve(listener, app).into_future()))
        } else {
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            ("http", None, tokio::spawn(axum::serve(listener, app).into_future()))
        };
        Self { url: format!("{scheme}://127.0.0.1:{port}"), port, certificate, log, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Received {
    async fn read(request: Request) -> Option<Self> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.ok()?;
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let (method, path) = (head.method.to_string(), head.uri.path().to_owned());
        let mut received =
            Self { method, path, query, headers: head.headers, body: body.clone(), form: BTreeMap::new() };
        if let Ok(boundary) = multer::parse_boundary(received.header("content-type")) {
            let mut form = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
            while let Some(field) = form.next_field().await.ok()? {
                let (name, file_name) = (field.name()?.to_owned(), field.file_name().map(str::to_owned));
                let content_type = field.content_type().map(ToString::to_string);
                received.form.insert(name, Field { file_name, content_type, content: field.bytes().await.ok()? });
            }
        }
        Some(received)
    }

    /// A header, or the empty string.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// A query parameter or a form's text field, or the empty string.
    pub fn parameter(&self, name: &str) -> &str {
        let field = || str::from_utf8(&self.form.get(name)?.content).ok();
        self.query.get(name).map(String::as_str).or_else(field).unwrap_or_default()
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether `text` is anywhere in it.
    pub fn mentions(&self, text: &str) -> bool {
        format!("{} {:?} {:?} {}", self.path, self.query, self.headers, String::from_utf8_lossy(&self.body))
            .contains(text)
    }
}

/// A loopback port that refuses connections for as long as this process lives.
pub fn closed_port() -> u16 {
    // Bound but not listening, so that no other test can be given it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    Box::leak(Box::new(socket)).local_addr().unwrap().port()
}

/// The usual responses.
pub mod respond {
    use futures::StreamExt;

    use super::{Body, Bytes, Infallible, Response, Value};

    /// These bytes, as this type.
    pub fn bytes(status: u16, content_type: &str, body: impl Into<Body>) -> Response {
        axum::http::Response::builder().status(status).header("content-type", content_type).body(body.into()).unwrap()
    }

    /// JSON.
    pub fn json(status: u16, body: Value) -> Response {
        bytes(status, "application/json; charset=utf-8", body.to_string())
    }

    /// Plain text.
    pub fn text(status: u16, body: &str) -> Response {
        bytes(status, "text/plain", body.to_owned())
    }

    /// `response` with one more header.
    pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
        response.headers_mut().append(name, axum::http::HeaderValue::from_bytes(value.as_bytes()).unwrap());
        response
    }

    /// A 302.
    pub fn redirect(location: &str) -> Response {
        with_header(text(302, ""), "location", location)
    }

    /// A 200 with no `Content-Length`.
    pub fn chunked(content_type: &str, chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Response {
        bytes(200, content_type, Body::from_stream(futures::stream::iter(chunks.map(Ok::<_, Infallible>))))
    }

    /// A 200 whose connection is dropped after the first bytes of its body.
    pub fn broken_off(start: impl Into<Bytes>) -> Response {
        let failure = futures::stream::once(async {
            tokio::task::yield_now().await;
            Err(std::io::Error::other("broken off"))
        });
        bytes(
            200,
            "application/octet-stream",
            Body::from_stream(futures::stream::iter([Ok(start.into())]).chain(failure)),
        )
    }
}
