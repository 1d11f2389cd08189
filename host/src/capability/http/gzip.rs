//! Decompresses a response that a server gzipped although no request asks for that.

use std::io::Write;

use flate2::write::MultiGzDecoder;
use futures::TryStreamExt;
use http::{HeaderMap, header};

use crate::capability::Access;
use crate::error::error;
use crate::{Blob, Result};

/// Deflate expands by at most 1032 times, so one slice gives at most about 4 MiB.
const SLICE_BYTES: usize = 4 << 10;

/// The body without its `Content-Encoding: gzip`. A file that is itself a gzip archive stays as it is.
pub(super) async fn decode_body(access: &Access, headers: &mut HeaderMap, body: Blob) -> Result<Blob> {
    let get_header =
        |name| headers.get(name).and_then(|value| value.to_str().ok()).map_or_default(str::to_ascii_lowercase);
    let is_archive = ["gzip", "x-tar"].iter().any(|name| get_header(header::CONTENT_TYPE).contains(name));
    if !get_header(header::CONTENT_ENCODING).contains("gzip") || is_archive || body.size() == 0 {
        return Ok(body);
    }
    headers.remove(header::CONTENT_ENCODING);
    headers.remove(header::CONTENT_LENGTH);

    let invalid_gzip = |cause| error!(Failed, "its gzip encoding is not valid: {cause}");
    let mut writer = access.spool.writer(access.call.budget.limits.blob_bytes(), None)?;
    let mut decoder = MultiGzDecoder::new(Vec::new());
    let mut chunks = std::pin::pin!(body.chunks());
    while let Some(chunk) = chunks.try_next().await? {
        for slice in chunk.chunks(SLICE_BYTES) {
            decoder.write_all(slice).map_err(invalid_gzip)?;
            let decoded = std::mem::take(decoder.get_mut());
            access.call.budget.store(decoded.len() as u64)?;
            writer.write(&decoded).await?;
        }
    }
    writer.write(&decoder.finish().map_err(invalid_gzip)?).await?;
    writer.finish().await
}
