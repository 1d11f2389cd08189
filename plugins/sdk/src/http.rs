//! HTTP requests to the services, hosts or public web that the manifest asks for.
//!
//! ```no_run
//! # use chatdock_sdk::http;
//! let response = http::get("http://weather.service/forecast").query("city", "杭州").send()?.success()?;
//! let forecast: serde_json::Value = response.json()?;
//! # Ok::<(), chatdock_sdk::Error>(())
//! ```

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::http::{self, Body, Exchange, Field, Part, Upload};
use crate::{Blob, Error, ErrorKind, Result};

/// How much of an unexpected body an error quotes.
const EXCERPT_BYTES: u64 = 400;

/// Starts a GET request.
pub fn get<'a>(url: impl Into<String>) -> Request<'a> {
    Request::new("GET", url)
}

/// Starts a POST request.
pub fn post<'a>(url: impl Into<String>) -> Request<'a> {
    Request::new("POST", url)
}

/// Escapes text that goes into one segment of a URL's path.
pub fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The host and any port of an http(s) URL, in lower case, for a check on where the URL leads.
///
/// Gives none unless every URL parser would read the same: no user name, escape, backslash or Unicode there.
pub fn plain_authority(url: &str) -> Option<String> {
    let url = url.to_ascii_lowercase();
    let authority = url.strip_prefix("https://").or(url.strip_prefix("http://"))?.split(['/', '?', '#']).next()?;
    let is_plain = authority.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    (is_plain && !authority.is_empty()).then(|| authority.to_owned())
}

/// A request that borrows the blobs in its body. Its body is either appended parts or a form: a request
/// that was given both fails with `invalid-input`, and is not sent.
#[derive(Debug)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request<'a> {
    inner: http::Request<'a>,
    has_mixed_body: bool,
}

impl<'a> Request<'a> {
    /// Starts a request with any method.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (method, url) = (method.to_owned(), url.into());
        let inner = http::Request { method, url, headers: vec![], body: Body::Parts(vec![]), timeout_ms: None };
        Self { inner, has_mixed_body: false }
    }

    /// Adds a query parameter, escaped.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let url = &mut self.inner.url;
        url.push(if url.contains('?') { '&' } else { '?' });
        let start = url.len();
        form_urlencoded::Serializer::for_suffix(url, start).append_pair(name, value);
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.inner.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Gives up after `timeout`, so that there is time to try something else.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.inner.timeout_ms = timeout.as_millis().try_into().ok();
        self
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").bytes(serde_json::to_vec(value)?))
    }

    /// Appends bytes to the body.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.part(Part::Bytes(bytes.into()))
    }

    /// Appends a blob to the body.
    pub fn blob(self, blob: &'a Blob) -> Self {
        self.part(Part::Blob(&blob.0))
    }

    /// Appends a blob to the body as base64. The host encodes it while it sends.
    pub fn base64(self, blob: &'a Blob) -> Self {
        self.part(Part::Base64(&blob.0))
    }

    /// Adds a text field to a `multipart/form-data` body.
    pub fn form_text(self, name: &str, value: impl Into<String>) -> Self {
        self.field(name, Field::Text(value.into()))
    }

    /// Adds a file to a `multipart/form-data` body.
    pub fn form_file(self, name: &str, file_name: &str, mime_type: &str, content: &'a Blob) -> Self {
        let (file_name, mime_type) = (file_name.to_owned(), mime_type.to_owned());
        self.field(name, Field::File(Upload { file_name, mime_type, content: &content.0 }))
    }

    /// Sends it and waits for the whole response. Any status is `Ok`: see [`Response::success`].
    pub fn send(&self) -> Result<Response> {
        Ok(Response::new(http::send(self.validate_body()?)?))
    }

    fn validate_body(&self) -> Result<&http::Request<'a>> {
        if self.has_mixed_body {
            return Err(Error::invalid_input(
                "the request has both body parts (json, bytes, blob, base64) and form fields (form_text, form_file); \
                 use only one kind",
            ));
        }
        Ok(&self.inner)
    }

    fn part(mut self, part: Part<'a>) -> Self {
        match &mut self.inner.body {
            Body::Parts(parts) => parts.push(part),
            Body::Form(_) => self.has_mixed_body = true,
        }
        self
    }

    fn field(mut self, name: &str, field: Field<'a>) -> Self {
        let field = (name.to_owned(), field);
        match &mut self.inner.body {
            Body::Form(fields) => fields.push(field),
            Body::Parts(parts) if !parts.is_empty() => self.has_mixed_body = true,
            body => *body = Body::Form(vec![field]),
        }
        self
    }
}

/// A whole response, whose body is still in the host.
#[derive(Debug)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The body.
    pub body: Blob,
    headers: Vec<(String, String)>,
}

impl Response {
    fn new(response: http::Response) -> Self {
        Self { status: response.status, body: Blob(response.body), headers: response.headers }
    }

    /// The first header of that name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The header `name` as a whole number of seconds, as in `Retry-After`.
    pub fn header_seconds(&self, name: &str) -> Option<Duration> {
        self.header(name)?.trim().parse().ok().map(Duration::from_secs)
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Itself if the status is 2xx, else [`error`](Self::error).
    pub fn success(self) -> Result<Self> {
        if self.is_success() { Ok(self) } else { Err(self.error()) }
    }

    /// An error of the kind that the status suggests, which quotes the start of the body.
    pub fn error(&self) -> Error {
        let kind = match self.status {
            401 | 403 => ErrorKind::Denied,
            404 | 410 => ErrorKind::NotFound,
            413 => ErrorKind::TooLarge,
            408 | 429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Failed,
        };
        let start = self.body.read(0, EXCERPT_BYTES).unwrap_or_default();
        Error::new(kind, format!("HTTP {} {}", self.status, String::from_utf8_lossy(&start).trim()).trim_end())
    }

    /// The body as text.
    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy_owned(self.body.to_vec()?))
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body.to_vec()?)
            .map_err(|cause| self.error().context(format_args!("unexpected reply ({cause})")))
    }
}

/// Requests that run at the same time, each with a tag. Iterating yields them as they end, and
/// more may be started in between.
#[derive(Debug)]
pub struct Batch<Tag> {
    running: Vec<(Tag, Exchange)>,
    rejected: Vec<(Tag, Error)>,
}

impl<Tag> Batch<Tag> {
    /// An empty batch.
    pub fn new() -> Self {
        Self { running: Vec::new(), rejected: Vec::new() }
    }

    /// Starts a request.
    pub fn start(&mut self, tag: Tag, request: &Request<'_>) {
        match request.validate_body() {
            Ok(request) => self.running.push((tag, Exchange::start(request))),
            Err(error) => self.rejected.push((tag, error)),
        }
    }
}

impl<Tag> Default for Batch<Tag> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Tag> Iterator for Batch<Tag> {
    type Item = (Tag, Result<Response>);

    fn next(&mut self) -> Option<Self::Item> {
        if let Some((tag, error)) = self.rejected.pop() {
            return Some((tag, Err(error)));
        }
        let exchanges: Vec<_> = self.running.iter().map(|(_, exchange)| exchange).collect();
        let ended = http::wait_any(&exchanges)?;
        let (tag, exchange) = self.running.remove(ended as usize);
        Some((tag, Exchange::finish(exchange).map(Response::new).map_err(Error::from)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_plain_authority_is_what_a_url_parser_reads(rest in r"(a|B|a\.b|:x|:81|@|/|\\|\?|#|%2e|。|\t){0,7}") {
            let url = format!("http://{rest}");
            if let (Some(authority), Ok(parsed)) = (super::plain_authority(&url), url::Url::parse(&url)) {
                prop_assert_eq!(authority, parsed.authority());
            }
        }
    }
}
