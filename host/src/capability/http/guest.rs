//! The gate as our WIT shows it: whole requests and responses, with blobs for bodies.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::Resource;

use super::message::{Body, Field, Part, Request, Response};
use crate::capability::Session;
use crate::capability::bindings::{Answer, wit};
use crate::error::{bail, error};
use crate::{Blob, Result, text};

/// The URL and the headers together.
const HEAD_BYTES: usize = 64 << 10;
const MOST_PIECES: usize = 256;

/// A request under way. It ends with its handle, and so with its call.
pub struct Exchange(MaybeDone<AbortOnDropHandle<Result<Response>>>);

impl wit::http::Host for Session {
    async fn send(&mut self, request: wit::http::Request) -> Answer<wit::http::Response> {
        let response = match self.take_request(request).await {
            Ok(request) => super::send(&self.access, request).await,
            Err(error) => Err(error),
        };
        self.give_response(response)
    }

    async fn wait_any(&mut self, exchanges: Vec<Resource<Exchange>>) -> wasmtime::Result<Option<u32>> {
        poll_fn(|context| {
            for (index, exchange) in (0..).zip(&exchanges) {
                if self.handles.get_mut(exchange)?.0.poll_unpin(context).is_ready() {
                    return Poll::Ready(Ok(Some(index)));
                }
            }
            if exchanges.is_empty() { Poll::Ready(Ok(None)) } else { Poll::Pending }
        })
        .await
    }
}

impl wit::http::HostExchange for Session {
    async fn start(&mut self, request: wit::http::Request) -> wasmtime::Result<Resource<Exchange>> {
        let (request, access) = (self.take_request(request).await, Arc::clone(&self.access));
        let task = tokio::spawn(async move { super::send(&access, request?).await });
        Ok(self.handles.push(Exchange(maybe_done(AbortOnDropHandle::new(task))))?)
    }

    async fn finish(&mut self, exchange: Resource<Exchange>) -> Answer<wit::http::Response> {
        let response = match self.handles.delete(exchange)?.0 {
            MaybeDone::Future(task) => task.await?,
            MaybeDone::Done(ended) => ended?,
            MaybeDone::Gone => wasmtime::bail!("the exchange was finished twice"),
        };
        self.give_response(response)
    }

    async fn drop(&mut self, exchange: Resource<Exchange>) -> wasmtime::Result<()> {
        Ok(self.handles.delete(exchange).map(drop)?)
    }
}

impl Session {
    async fn take_request(&mut self, request: wit::http::Request) -> Result<Request> {
        self.memory.end_decoding();
        let wit::http::Request { method, url, headers: pairs, body, timeout_ms } = request;
        let (pieces, labels) = match &body {
            wit::http::Body::Parts(parts) => (parts.len(), 0),
            wit::http::Body::Form(fields) => (fields.len(), fields.iter().map(label_bytes).sum()),
        };
        let head = method.len()
            + url.len()
            + labels
            + pairs.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        if head > HEAD_BYTES || pairs.len().max(pieces) > MOST_PIECES {
            let head = text::size(HEAD_BYTES as u64);
            bail!(TooLarge, "a request may have {head} of URL and headers, and {MOST_PIECES} headers, parts or fields");
        }

        let method = method.parse().map_err(|_| error!(InvalidInput, "{method:?} is not an HTTP method"))?;
        let mut headers = HeaderMap::with_capacity(pairs.len());
        for (name, value) in pairs {
            let (Ok(header), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value)) else {
                bail!(InvalidInput, "the header {name:?} holds a character that a header cannot");
            };
            headers.append(header, value);
        }
        let mut request = Request::new(method, url, headers, self.take_body(body).await?);
        request.timeout = timeout_ms.map(Duration::from_millis);
        Ok(request)
    }

    async fn take_body(&mut self, body: wit::http::Body) -> Result<Body> {
        match body {
            wit::http::Body::Parts(given) => {
                let mut parts = Vec::with_capacity(given.len());
                for part in given {
                    parts.push(match part {
                        wit::http::Part::Bytes(bytes) => Part::Raw(self.keep(bytes).await?),
                        wit::http::Part::Blob(blob) => Part::Raw(self.borrowed(&blob)?),
                        wit::http::Part::Base64(blob) => Part::Base64(self.borrowed(&blob)?),
                    });
                }
                Ok(Body::Parts(parts))
            }
            wit::http::Body::Form(given) => {
                let mut fields = Vec::with_capacity(given.len());
                for (name, field) in given {
                    let (content, file) = match field {
                        wit::http::Field::Text(text) => (self.keep(text.into()).await?, None),
                        wit::http::Field::File(file) => {
                            (self.borrowed(&file.content)?, Some((file.file_name, file.mime_type)))
                        }
                    };
                    fields.push(Field { name, content, file });
                }
                Ok(Body::Form(fields))
            }
        }
    }

    /// Bytes from the plugin wait in the spool, under the same budgets as any blob.
    async fn keep(&mut self, bytes: Vec<u8>) -> Result<Blob> {
        let budget = &self.access.call.budget;
        budget.store(bytes.len() as u64)?;
        self.access.spool.adopt(bytes, budget.limits.blob_bytes()).await
    }

    fn borrowed(&self, blob: &Resource<Blob>) -> Result<Blob> {
        self.handles.get(blob).cloned().map_err(|cause| error!(InvalidInput, "{cause}"))
    }

    fn give_response(&mut self, response: Result<Response>) -> Answer<wit::http::Response> {
        let Response { status, headers, body, .. } = match response {
            Ok(response) => response,
            Err(error) => return Ok(Err(error.into())),
        };
        let headers =
            headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        Ok(Ok(wit::http::Response {
            status: status.as_u16(),
            headers: headers.collect(),
            body: self.handles.push(body)?,
        }))
    }
}

fn label_bytes((name, field): &(String, wit::http::Field)) -> usize {
    match field {
        wit::http::Field::Text(_) => name.len(),
        wit::http::Field::File(file) => name.len() + file.file_name.len() + file.mime_type.len(),
    }
}
