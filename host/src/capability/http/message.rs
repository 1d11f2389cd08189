//! Requests and responses whose bodies are blobs, so that a request can be measured, shown and sent again.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use reqwest::RequestBuilder;
use reqwest::multipart::{self, Form};
use url::Url;

use crate::call::{Answer, Sent};
use crate::error::{bail, error};
use crate::{Blob, Result, text};

/// A body up to this size is sent in one piece, with its headers.
const SMALL_BODY_BYTES: u64 = 64 << 10;

pub(crate) struct Request {
    pub(super) method: Method,
    /// As the plugin wrote it.
    pub(super) url: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Body,
    pub(super) timeout: Option<Duration>,
    /// When the host gives up. It is set when the request is sent.
    pub(super) deadline: Option<Instant>,
}

pub(super) enum Body {
    Parts(Vec<Part>),
    Form(Vec<Field>),
}

#[derive(Clone)]
pub(super) enum Part {
    Raw(Blob),
    Base64(Blob),
}

pub(super) struct Field {
    pub name: String,
    pub content: Blob,
    /// A file's name and MIME type.
    pub file: Option<(String, String)>,
}

pub(crate) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Blob,
    pub(super) redirect: Option<Url>,
    /// False for a dry run's stand-in.
    pub(super) sent: bool,
}

impl Request {
    /// Drops the headers that are the host's to set, or that could send the request somewhere else.
    pub(super) fn new(method: Method, url: String, mut headers: HeaderMap, body: Body) -> Self {
        let is_ours = |name: &str| {
            matches!(
                name,
                "accept-encoding"
                    | "connection"
                    | "content-length"
                    | "expect"
                    | "forwarded"
                    | "host"
                    | "keep-alive"
                    | "te"
                    | "trailer"
                    | "transfer-encoding"
                    | "upgrade"
                    | "x-original-url"
                    | "x-rewrite-url"
            ) || ["proxy-", "x-forwarded-", "x-http-method", "x-method-"].iter().any(|prefix| name.starts_with(prefix))
        };
        for name in headers.keys().filter(|name| is_ours(name.as_str())).cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
        Self { method, url, headers, body, timeout: None, deadline: None }
    }

    pub fn get(url: String) -> Self {
        Self::new(Method::GET, url, HeaderMap::new(), Body::default())
    }

    pub(super) async fn as_sent(&self) -> Sent {
        Sent { line: self.to_string(), headers: self.headers.clone(), body: self.body.describe().await }
    }

    pub(super) fn set_json(&mut self, json: Blob) {
        self.headers.remove(header::CONTENT_ENCODING);
        self.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.body = Body::Parts(vec![Part::Raw(json)]);
    }
}

impl Response {
    /// What came back from `url`.
    pub(super) fn received(url: &Url, Answer { status, headers, body }: Answer) -> Self {
        let location = headers.get(header::LOCATION).filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308));
        let redirect = location.and_then(|location| {
            // A relative target would inherit the password in the service's URL.
            let mut next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok()?;
            next.set_username("").and(next.set_password(None)).ok();
            Some(next)
        });
        Self { status, headers, body, redirect, sent: true }
    }

    pub(super) fn as_answer(&self) -> Answer {
        Answer { status: self.status, headers: self.headers.clone(), body: self.body.clone() }
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::Parts(Vec::new())
    }
}

impl Body {
    /// Its length, less a form's framing.
    pub fn size(&self) -> u64 {
        match self {
            Self::Parts(parts) => parts.iter().map(Part::size).sum(),
            Self::Form(fields) => fields.iter().map(|field| field.content.size()).sum(),
        }
    }

    /// The bytes of a body of parts. A form gives none.
    pub async fn gather(&self, limit: u64) -> Result<Bytes> {
        match self {
            Self::Form(_) => Ok(Bytes::new()),
            _ if self.size() > limit => bail!(TooLarge, "this request's body may have at most {}", text::size(limit)),
            Self::Parts(parts) => match parts.as_slice() {
                [Part::Raw(blob)] => blob.bytes().await,
                _ => Ok(stream(parts.clone()).try_collect::<Vec<_>>().await?.concat().into()),
            },
        }
    }

    pub async fn attach(&self, request: RequestBuilder) -> Result<RequestBuilder> {
        Ok(match self {
            Self::Parts(parts) if parts.is_empty() => request,
            Self::Parts(_) if self.size() <= SMALL_BODY_BYTES => request.body(self.gather(SMALL_BODY_BYTES).await?),
            Self::Parts(parts) => request
                .header(header::CONTENT_LENGTH, self.size())
                .body(reqwest::Body::wrap_stream(stream(parts.clone()))),
            Self::Form(fields) => {
                request.multipart(fields.iter().try_fold(Form::new(), |form, field| field.add_to(form))?)
            }
        })
    }

    /// For a person to read: text as it is, and only the size and type of anything else.
    pub async fn describe(&self) -> String {
        async fn shown(blob: &Blob) -> String {
            let bytes = if blob.size() <= SMALL_BODY_BYTES { blob.bytes().await.ok() } else { None };
            bytes.and_then(|bytes| String::from_utf8(bytes.into()).ok()).unwrap_or_else(|| format!("<{blob:?}>"))
        }

        let mut description = String::new();
        match self {
            Self::Parts(parts) => {
                for part in parts {
                    description += &match part {
                        Part::Raw(blob) => shown(blob).await,
                        Part::Base64(blob) => format!("<{blob:?}, as base64>"),
                    };
                }
            }
            Self::Form(fields) => {
                for Field { name, content, file } in fields {
                    description += &match file {
                        Some((file_name, _)) => format!("{name}: {file_name} <{content:?}>\n"),
                        None => format!("{name}: {}\n", shown(content).await),
                    };
                }
            }
        }
        description
    }
}

fn stream(parts: Vec<Part>) -> impl futures::Stream<Item = Result<Bytes>> + Send {
    futures::stream::iter(parts).flat_map(|part| match part {
        Part::Raw(blob) => blob.chunks().left_stream(),
        Part::Base64(blob) => blob.base64_chunks().right_stream(),
    })
}

impl Part {
    fn size(&self) -> u64 {
        match self {
            Self::Raw(blob) => blob.size(),
            Self::Base64(blob) => blob.size().div_ceil(3) * 4,
        }
    }
}

impl Field {
    fn add_to(&self, form: Form) -> Result<Form> {
        let mut part =
            multipart::Part::stream_with_length(reqwest::Body::wrap_stream(self.content.chunks()), self.content.size());
        if let Some((file_name, mime_type)) = &self.file {
            let typed = part.file_name(file_name.replace(char::is_control, "_")).mime_str(mime_type);
            part = typed.map_err(|_| error!(InvalidInput, "{mime_type:?} is not a MIME type"))?;
        }
        Ok(form.part(self.name.clone(), part))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sent {
            write!(f, "{}, {}", self.status, text::size(self.body.size()))
        } else {
            f.write_str("not sent (dry run)")
        }
    }
}
