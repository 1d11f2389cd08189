//! A request through `wasi:http`, as another language's HTTP client would make it.

use std::fmt::Debug;
use std::io::{Read, Write};

use chatdock_sdk::serde_json::Value;
use chatdock_sdk::{Error, Result, json};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};

fn failed(cause: impl Debug) -> Error {
    Error::failed(format!("{cause:?}"))
}

pub fn send(send: crate::Send) -> Result<Value> {
    let rest = send.url.trim_start_matches("http://");
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let headers: Vec<_> = send.headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
    let request = OutgoingRequest::new(Fields::from_list(&headers).map_err(failed)?);
    request.set_method(&Method::Other(send.method)).map_err(failed)?;
    request.set_scheme(Some(&Scheme::Http)).map_err(failed)?;
    request.set_authority(Some(authority)).map_err(failed)?;
    request.set_path_with_query(Some(path)).map_err(failed)?;

    let body = request.body().map_err(failed)?;
    let pending = outgoing_handler::handle(request, None).map_err(failed)?;
    body.write().map_err(failed)?.write_all(send.body.unwrap_or_default().as_bytes())?;
    OutgoingBody::finish(body, None).map_err(failed)?;
    pending.subscribe().block();

    let response = pending.get().ok_or_else(|| failed("no response"))?.map_err(failed)?.map_err(failed)?;
    let (body, mut text) = (response.consume().map_err(failed)?, String::new());
    body.stream().map_err(failed)?.read_to_string(&mut text)?;
    Ok(json!({"status": response.status(), "body": text}))
}
