//! The gate as `wasi:http` shows it, for the HTTP clients that other languages bring.

use std::sync::Arc;

use futures::TryStreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use wasmtime_wasi_http::{RequestOptions, WasiBody, WasiHttpHooks};

use super::message::{Body, Part, Request};
use crate::capability::Access;
use crate::error::error;
use crate::{Error, Result};

type Pending<T> = Box<dyn Future<Output = wasmtime_wasi_http::Result<T>> + Send>;

pub(crate) struct WasiHooks(pub Arc<Access>);

impl WasiHttpHooks for WasiHooks {
    /// The host holds two of these for each request that a plugin has written to and not yet sent.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        16 << 10
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let access = Arc::clone(&self.0);
        Box::new(async move {
            let mut request = take_in(&access, request).await.map_err(to_wasi)?;
            request.timeout = options.and_then(|options| options.first_byte_timeout);
            let answer = super::send(&access, request).await.map_err(to_wasi)?;

            let body = StreamBody::new(answer.body.chunks().map_ok(Frame::data).map_err(to_wasi));
            let mut response = http::Response::new(body.boxed_unsync());
            (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }
}

/// The whole body is taken in first: a pin can judge only all of it.
async fn take_in(access: &Access, request: http::Request<WasiBody>) -> Result<Request> {
    let (head, body) = request.into_parts();
    let mut writer = access.spool.writer(access.call.budget.limits.blob_bytes(), None)?;
    let mut chunks = body.into_data_stream();
    while let Some(chunk) =
        chunks.try_next().await.map_err(|cause| error!(InvalidInput, "the body was not finished: {cause}"))?
    {
        access.call.budget.store(chunk.len() as u64)?;
        writer.write(&chunk).await?;
    }
    let parts = Some(writer.finish().await?).filter(|blob| blob.size() > 0).map(Part::Raw);
    Ok(Request::new(head.method, head.uri.to_string(), head.headers, Body::Parts(parts.into_iter().collect())))
}

/// Of WASI's error codes, only this one can carry a sentence.
fn to_wasi(error: Error) -> wasmtime_wasi_http::Error {
    wasmtime_wasi_http::Error::InternalError(Some(format!("{}: {error}", error.kind())))
}
