//! Reads and parses request bodies within limits on time, size and value count, and builds response bodies.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use chatdock::{Error, ErrorKind, Result, json, text};
use http_body_util::BodyExt;
use serde::Serialize;
use tokio::time::timeout;

use super::memory_budget::Reservation;

/// How long a whole body may take to arrive.
pub const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a client may send none of its body, or read none of its response.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A value of two bytes takes about fifty times that once it is parsed, so a limit on size does not bound memory.
const MAX_VALUE_COUNT: usize = 20_000;
/// A larger body is parsed outside the async workers, where it delays no other request.
const INLINE_PARSE_BYTES: usize = 1 << 20;

/// The next chunk, or `None` at the end of the body.
pub async fn read_chunk(body: &mut Body) -> Result<Option<Bytes>> {
    let message = match timeout(STALL_TIMEOUT, body.frame()).await {
        Ok(None) => return Ok(None),
        Ok(Some(Ok(frame))) => return Ok(Some(frame.into_data().unwrap_or_default())),
        Ok(Some(Err(_))) => "the connection failed before the end of the body".to_owned(),
        Err(_) => format!("the body did not arrive: no bytes were received for {STALL_TIMEOUT:?}"),
    };
    Err(Error::new(ErrorKind::InvalidInput, message))
}

pub async fn with_upload_timeout<T>(upload: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(UPLOAD_TIMEOUT, upload).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::InvalidInput, format!("the body did not arrive within {UPLOAD_TIMEOUT:?}")))
    })
}

pub fn check_size(size: u64, max_bytes: u64) -> Result<()> {
    if size <= max_bytes {
        return Ok(());
    }
    let max_mib = max_bytes as f64 / f64::from(1 << 20);
    let message = format!("the request is larger than its limit of {max_mib:.1} MiB; send large attachments by URL");
    Err(Error::new(ErrorKind::TooLarge, message))
}

/// Calls `parse` with the text of `body`, unless it holds too many values.
pub fn parse_json<T>(body: &[u8], parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let check_and_parse = || {
        let json = text::decode(body).map_err(|_| Error::new(ErrorKind::InvalidInput, "the request is not UTF-8"))?;
        if json::exceeds_value_count(&json, MAX_VALUE_COUNT) {
            let message = format!("the request holds more than {MAX_VALUE_COUNT} JSON values");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        parse(&json)
    };
    if body.len() > INLINE_PARSE_BYTES { tokio::task::block_in_place(check_and_parse) } else { check_and_parse() }
}

/// Serializes a response. Its size stays reserved until it is written, and the rest of `reservation` is released.
pub fn build_json_body(response: &impl Serialize, reservation: Option<Reservation>) -> Result<Body> {
    struct ReservedBytes {
        bytes: Vec<u8>,
        _reservation: Reservation,
    }

    impl AsRef<[u8]> for ReservedBytes {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    let bytes = serde_json::to_vec(response).map_err(|cause| Error::new(ErrorKind::Failed, cause.to_string()))?;
    let Some(mut reservation) = reservation else { return Ok(bytes.into()) };
    reservation.shrink_to(bytes.len() as u64);
    Ok(Bytes::from_owner(ReservedBytes { bytes, _reservation: reservation }).into())
}
