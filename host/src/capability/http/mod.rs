//! The `http` capability: one gate for every request, whether it comes by our WIT or by `wasi:http`.

mod address;
mod client;
mod delivery;
mod guest;
mod gzip;
mod masking;
mod message;
mod model_reply;
mod pin;
mod policy;
mod provider_queue;
mod token;
mod wasi;

use std::time::{Duration, Instant};

use http::{HeaderMap, Method, StatusCode, header};
use url::Url;

pub(super) use self::client::Clients;
pub use self::guest::Exchange;
pub(crate) use self::masking::restore_attachment;
pub(crate) use self::message::Request;
use self::message::{Body, Response};
pub(crate) use self::model_reply::get_retry_after;
use self::policy::Target;
pub(super) use self::provider_queue::ProviderQueues;
pub(super) use self::token::Tokens;
pub(super) use self::wasi::WasiHooks;
use super::Access;
use crate::call::{Seen, Strength};
use crate::error::{bail, error};
use crate::{EventKind, Result, text};

const MOST_REDIRECTS: usize = 5;
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);
/// What a request keeps after a redirect. Any other header could be a credential.
const PORTABLE_HEADERS: [header::HeaderName; 5] =
    [header::ACCEPT, header::ACCEPT_LANGUAGE, header::RANGE, header::REFERER, header::USER_AGENT];

/// Checks a request against the call's grants, sends it, and follows its redirects.
///
/// It gives up a little before the call's deadline, so that the plugin can still answer with what it has.
pub(crate) async fn send(access: &Access, mut request: Request) -> Result<Response> {
    let (started, call) = (Instant::now(), &access.call);
    let left = call.deadline.saturating_duration_since(started);
    let most = left - (left / 20).min(TIME_TO_ANSWER);
    let timeout = request.timeout.map_or(most, |asked| asked.min(most));
    request.deadline = Some(started + timeout);
    // The future is large. Unboxed, its copies in each caller overflow the stack of an unoptimised build.
    let Ok(response) = tokio::time::timeout(timeout, Box::pin(follow(access, &mut request))).await else {
        let setting = if timeout == most { " (limits.call_seconds)" } else { "" };
        let error = error!(Timeout, "no answer within {timeout:.1?}{setting}");
        return call.conclude(EventKind::Request, started, Err(error), || request.to_string(), Response::to_string);
    };
    response
}

/// The host's own request, with no body, for a path at one provider of a service in the call's grants.
/// No route need allow it.
pub(crate) async fn probe(
    access: &Access,
    name: &str,
    provider: usize,
    method: Method,
    path: &str,
) -> Result<Response> {
    let Access { grants, call, .. } = access;
    let found = grants.manifest.services.get(name).zip(grants.services.get(name));
    let (grant, service) = found.ok_or_else(|| error!(Denied, "plugin {:?} has no service {name}", call.source))?;
    let target = policy::ServiceTarget { service, grant, provider, path };
    let request = Request::new(method, path.to_owned(), HeaderMap::new(), Body::default());
    let (started, response) = (Instant::now(), delivery::to_service(access, &target, &request, None, false).await);
    call.conclude(EventKind::Request, started, response, || request.to_string(), Response::to_string)
}

async fn follow(access: &Access, request: &mut Request) -> Result<Response> {
    for redirects in 0..=MOST_REDIRECTS {
        let started = Instant::now();
        let response = hop(access, request, redirects > 0).await;
        let mut response =
            access.call.conclude(EventKind::Request, started, response, || request.to_string(), Response::to_string)?;
        match response.redirect.take() {
            Some(next) if matches!(request.method, Method::GET | Method::HEAD) => {
                let portable = request.headers.iter().filter(|(name, _)| PORTABLE_HEADERS.contains(name));
                request.headers = portable.map(|(name, value)| (name.clone(), value.clone())).collect();
                request.url = next.into();
                request.body = Body::default();
            }
            _ => return Ok(response),
        }
    }
    bail!(Failed, "the server redirected more than {MOST_REDIRECTS} times")
}

/// One request and its response, from the checks to the last byte.
async fn hop(access: &Access, request: &mut Request, redirected: bool) -> Result<Response> {
    let Access { grants, call, .. } = access;
    call.budget.request()?;
    let url = Url::parse(&request.url)
        .map_err(|cause| error!(InvalidInput, "{:?} is not a URL: {cause}", text::clip(&request.url, 200)))?;
    let action = request.to_string();
    let deny = |reason: &str| error!(Denied, "plugin {:?} may not send {action}: {reason}", call.source);

    let target = policy::target(grants, &request.method, &url).map_err(|reason| deny(&reason))?;
    if let Target::Service(service) = &target
        && !service.grant.pin.is_empty()
    {
        let pins = service
            .grant
            .pin
            .iter()
            .map(|(pointer, &key)| Ok((pointer.as_str(), key, call.options.context.require(key)?)));
        let pins = pins.collect::<Result<Vec<_>>>()?;
        if url.query().is_some() {
            return Err(deny("its manifest pins the body, and a query could override that"));
        }
        let body = pin::enforce(&request.body.gather(pin::BODY_BYTES).await?, &pins).map_err(|reason| deny(&reason))?;
        request.set_json(access.spool.adopt(body, u64::MAX).await?);
    }
    if redirected && policy::service_name(&url).is_some() {
        return Err(deny("a redirect cannot name a service"));
    }
    if redirected
        && !matches!(target, Target::Service(_))
        && call.secrets.mask_bytes(url.as_str().as_bytes(), Strength::Weak).is_some()
    {
        return Err(deny("a redirect would carry a secret away from its service"));
    }

    call.history.add_url(&request.url);
    if call.options.dry_run {
        let body = request.body.describe().await;
        call.emit(EventKind::Unsent, Instant::now(), || format!("{action}\n{body}").trim_end().to_owned());
        let reply = if let Target::Service(service) = &target { service.grant.dry_run_reply.clone() } else { None };
        let body = reply.unwrap_or_default().into_bytes().into();
        return Ok(Response { status: StatusCode::OK, headers: HeaderMap::new(), body, redirect: None, sent: false });
    }
    let response = match target {
        Target::Service(service) => delivery::to_service(access, &service, request, url.query(), redirected).await,
        Target::Web(reach) => delivery::to_web(access, reach, request, url.clone()).await,
    };
    if let Some(witness) = &call.options.witness {
        let mut sent = request.as_sent().await;
        sent.line = call.secrets.mask_text(&sent.line);
        witness(Seen::Exchange(
            sent,
            response.as_ref().map(Response::as_answer).map_err(|error| call.secrets.mask_error(error)),
        ));
    }
    response
}
