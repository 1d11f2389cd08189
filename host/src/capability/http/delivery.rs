//! Sends a request that has passed the checks: adds the credential, and keeps it out of the response.

use http::{HeaderName, HeaderValue, Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::address::Reach;
use super::masking::{Responder, mask_response};
use super::message::{Body, Request, Response};
use super::policy::ServiceTarget;
use super::provider_queue::QueuedRequest;
use super::{client, gzip, model_reply};
use crate::Result;
use crate::call::{Answer, Strength};
use crate::capability::Access;
use crate::error::bail;
use crate::manifest::Auth;

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The other side of an exchange.
pub(super) struct Peer {
    /// What messages call it. The URL may hold a secret.
    pub name: String,
    reach: Reach,
    is_service: bool,
}

pub(super) async fn to_web(access: &Access, reach: Reach, request: &Request, url: Url) -> Result<Response> {
    let peer = Peer { name: url.host_str().unwrap_or_default().to_owned(), reach, is_service: false };
    // An attachment's own URL may hold a token, which an error page would repeat.
    let holds_secret = access.call.secrets.mask_bytes(url.as_str().as_bytes(), Strength::Common).is_some();
    let response = exchange(access, &peer, url, request, None).await?;
    if holds_secret { mask_response(access, response, Responder::Other).await } else { Ok(response) }
}

pub(super) async fn to_service(
    access: &Access,
    target: &ServiceTarget<'_>,
    request: &Request,
    query: Option<&str>,
    redirected: bool,
) -> Result<Response> {
    let Access { resources, call, .. } = access;
    let &ServiceTarget { service, path, .. } = target;
    let provider = service.providers.get(target.provider).ok_or_else(|| service.not_configured())?;
    let credential = if redirected { Vec::new() } else { service.credential(provider, &call.carried)? };
    service.secrets().chain(credential.iter().copied()).for_each(|secret| call.secrets.add(secret));
    service.ids(&call.carried).for_each(|id| call.secrets.add_id(id));

    let authority = &provider.url[url::Position::BeforeHost..url::Position::AfterPort];
    let name = format!("the service {} at {authority}", service.name);
    let peer = Peer { name, reach: Reach::of(provider), is_service: true };
    let send = |path: &str, header| Box::pin(exchange(access, &peer, provider.locate(path, query), request, header));
    let bearer = |token: &str| secret_header(header::AUTHORIZATION.as_str(), "Bearer ", token).map(Some);
    let send_with_credential = || async {
        match (&service.definition.auth, credential.first()) {
            (Some(Auth::Bearer(_)), Some(secret)) => send(path, bearer(secret)?).await,
            (Some(Auth::Header { name, prefix, .. }), Some(secret)) => {
                send(path, Some(secret_header(name, prefix, secret)?)).await
            }
            (Some(Auth::Path { after, .. }), Some(secret)) => send(&with_secret(path, after, secret), None).await,
            (Some(Auth::Token(auth)), Some(_)) => {
                let source = super::token::Source { access, auth, provider, credential: &credential, peer: &peer };
                let token = resources.tokens.get(&source, None).await?;
                match send(path, bearer(&token.value)?).await? {
                    // A request that was refused has had no effect, so it can be sent again.
                    refused if source.is_token_expired(&refused).await => {
                        send(path, bearer(&resources.tokens.get(&source, Some(&token)).await?.value)?).await
                    }
                    response => Ok(response),
                }
            }
            _ => send(path, None).await,
        }
    };

    let responder =
        if model_reply::is_model_request(&request.method, path) { Responder::Model } else { Responder::Other };
    // A test case lists each reply once, so it is never retried.
    let response = if responder == Responder::Model && call.options.stand_in.is_none() {
        let deadline = request.deadline.unwrap_or(call.deadline);
        let has_fallback = target.provider + 1 < service.providers.len();
        let queue = resources.provider_queues.get_queue(provider);
        queue.send(QueuedRequest { call, peer: &peer.name, deadline, has_fallback }, send_with_credential).await?
    } else {
        send_with_credential().await?
    };
    mask_response(access, response, responder).await
}

fn secret_header(name: &str, prefix: &str, secret: &str) -> Result<(HeaderName, HeaderValue)> {
    let (Ok(name), Ok(mut value)) = (name.parse(), HeaderValue::try_from(format!("{prefix}{secret}"))) else {
        bail!(NotConfigured, "the service's credential holds a line break or another character that a header cannot");
    };
    value.set_sensitive(true);
    Ok((name, value))
}

/// The service's definition says where the secret goes. A plugin cannot put it anywhere else in the path.
fn with_secret(path: &str, after: &[String], secret: &str) -> String {
    let split =
        after.iter().find_map(|prefix| Some((prefix, path.strip_prefix(prefix).filter(|rest| rest.starts_with('/'))?)));
    split.map_or(path.to_owned(), |(prefix, rest)| format!("{prefix}{}{rest}", utf8_percent_encode(secret, IN_PATH)))
}

/// Sends `request` to `url` and takes in the whole response, secrets and all.
pub(super) async fn exchange(
    access: &Access,
    peer: &Peer,
    url: Url,
    request: &Request,
    credential: Option<(HeaderName, HeaderValue)>,
) -> Result<Response> {
    let Access { resources, call, .. } = access;
    let &Peer { name: ref peer, reach, is_service } = peer;
    call.budget.send(request.body.size())?;
    if let Some(stand_in) = &call.options.stand_in {
        resources.http.check(reach, &url)?;
        return Ok(Response::received(&url, stand_in.answer(request.as_sent().await)?));
    }
    let mut headers = request.headers.clone();
    if matches!(request.body, Body::Form(_)) {
        headers.remove(header::CONTENT_TYPE);
    }
    // In pieces, an echoed secret would pass the masking.
    if call.secrets.longest() > 0 {
        headers.remove(header::RANGE);
    }
    if let Some((name, value)) = credential {
        headers.insert(name, value);
    }
    let failure = |cause| client::failure(peer, &url, &cause);
    let outgoing = resources.http.choose(reach, &url)?.request(request.method.clone(), url.clone()).headers(headers);
    let incoming = request.body.attach(outgoing).await?.send().await;
    if is_service && !incoming.as_ref().is_err_and(reqwest::Error::is_connect) {
        call.history.set_service_reachable();
    }
    let mut incoming = incoming.map_err(failure)?;

    let expected = incoming.content_length().filter(|_| request.method != Method::HEAD);
    let add_context = |error: crate::Error| error.context(format_args!("the response from {peer}"));
    let mut body = access.spool.writer(call.budget.limits.blob_bytes(), expected).map_err(add_context)?;
    while let Some(chunk) = incoming.chunk().await.map_err(failure)? {
        call.budget.store(chunk.len() as u64)?;
        body.write(&chunk).await.map_err(add_context)?;
    }
    let mut headers = std::mem::take(incoming.headers_mut());
    let body = gzip::decode_body(access, &mut headers, body.finish().await?).await.map_err(add_context)?;
    Ok(Response::received(&url, Answer { status: incoming.status(), headers, body }))
}
