//! Removes secrets from what a service says, and never rewrites a user's bytes.
//!
//! | Body | What is masked |
//! |---|---|
//! | An error, by its status or its JSON | Every secret |
//! | A model's answer, which repeats a user's words | Strong secrets |
//! | Other text up to 1 MiB | Weak and strong secrets |
//! | Anything else | Nothing. It is withheld if it holds a strong secret |
//!
//! A resolver may return any body as the attachment. [`restore_attachment`] then undoes the masking.

use futures::TryStreamExt;
use http::{HeaderMap, HeaderValue, header};
use serde_json::Value;

use super::message::Response;
use super::model_reply;
use crate::call::{Secrets, Strength, Terms};
use crate::capability::Access;
use crate::error::error;
use crate::{Blob, Result};

const MAX_MASKED_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Responder {
    Model,
    Other,
}

pub(super) async fn mask_response(access: &Access, mut response: Response, responder: Responder) -> Result<Response> {
    let secrets = &access.call.secrets;
    if secrets.longest() == 0 {
        return Ok(response);
    }
    mask_headers(secrets, &mut response.headers);
    if response.body.size() > MAX_MASKED_BYTES {
        return refuse_strong_secrets(secrets, &response.body).await.map(|()| response);
    }
    let body = response.body.bytes().await?;
    // Most bodies hold no secret, and need not be parsed.
    if secrets.mask_bytes(&body, Strength::Common).is_none() {
        return Ok(response);
    }
    let json = serde_json::from_slice::<Value>(&body).ok();
    let masked = if !response.status.is_success() || is_error(&body, json.as_ref(), responder) {
        mask_error_body(secrets, &body, json)
    } else if str::from_utf8(&body).is_ok() {
        secrets.mask_bytes(&body, if responder == Responder::Model { Strength::Strong } else { Strength::Weak })
    } else {
        refuse_strong_secrets(secrets, &response.body).await?;
        None
    };
    if let Some(masked) = masked {
        response.headers.remove(header::CONTENT_LENGTH);
        let original = std::mem::replace(&mut response.body, access.spool.adopt(masked, u64::MAX).await?);
        if response.status.is_success() {
            access.call.history.add_masked_body(&response.body, original);
        }
    }
    Ok(response)
}

/// An attachment's bytes as they were received. Fails if they hold a strong secret: those are neither changed nor
/// passed on.
pub(crate) async fn restore_attachment(terms: &Terms, content: Blob) -> Result<Blob> {
    let Some(original) = terms.history.get_original_body(&content) else { return Ok(content) };
    refuse_strong_secrets(&terms.secrets, &original).await.map(|()| original)
}

/// Whether a body with a successful status is an error, by the conventions of the chat and model APIs.
fn is_error(body: &[u8], json: Option<&Value>, responder: Responder) -> bool {
    let is_failure_code = |code: &Value| match code {
        Value::Number(number) => !matches!(number.as_u64(), Some(0 | 200)),
        code => code.as_str().is_some_and(|text| !matches!(text, "0" | "200")),
    };
    let is_answer =
        || [r#""choices""#, r#""text""#].iter().any(|key| memchr::memmem::find(body, key.as_bytes()).is_some());
    let has_failure_field = |json: &Value| {
        json["ok"] == false || ["code", "errcode", "retcode"].iter().any(|key| is_failure_code(&json[key]))
    };
    model_reply::find_error(body).is_some()
        || if responder == Responder::Model { !is_answer() } else { json.is_some_and(has_failure_field) }
}

/// In JSON, short secrets are masked only inside strings, so that a key such as `400` leaves the JSON valid.
fn mask_error_body(secrets: &Secrets, body: &[u8], json: Option<Value>) -> Option<Vec<u8>> {
    let Some(mut json) = json else { return secrets.mask_bytes(body, Strength::Common) };
    let masked = secrets.mask_strings(&mut json, Strength::Common).then(|| json.to_string().into_bytes());
    secrets.mask_bytes(masked.as_deref().unwrap_or(body), Strength::Strong).or(masked)
}

fn mask_headers(secrets: &Secrets, headers: &mut HeaderMap) {
    // A session cookie is a credential too.
    headers.remove(header::SET_COOKIE);
    for (name, value) in headers.iter_mut() {
        let is_number = [header::CONTENT_LENGTH, header::RETRY_AFTER].contains(name);
        let min_strength = if is_number { Strength::Weak } else { Strength::Common };
        if let Some(masked) = secrets.mask_bytes(value.as_bytes(), min_strength) {
            *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

async fn refuse_strong_secrets(secrets: &Secrets, body: &Blob) -> Result<()> {
    let overlap = secrets.longest();
    let has_secret = |bytes: &[u8]| secrets.mask_bytes(bytes, Strength::Strong).is_some();
    let search = body.chunks().try_fold(Vec::new(), |mut boundary, chunk| {
        boundary.extend_from_slice(&chunk[..overlap.min(chunk.len())]);
        std::future::ready(if has_secret(&boundary) || has_secret(&chunk) {
            Err(error!(Denied, "the service's response is withheld: it holds one of the service's secrets"))
        } else {
            Ok(chunk[chunk.len().saturating_sub(overlap)..].to_vec())
        })
    });
    search.await.map(drop)
}
