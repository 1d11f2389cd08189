//! Bearer tokens that the host fetches, keeps and renews: once, however many calls wait for one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::{HeaderMap, Method, header};
use serde_json::Value;

use super::delivery::{self, Peer};
use super::message::{Body, Request, Response};
use crate::capability::Access;
use crate::capability::service::Provider;
use crate::error::error;
use crate::manifest::TokenAuth;
use crate::{EventKind, Result, text};

const RENEW_EARLY: Duration = Duration::from_secs(180);
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);
/// Attachments can bring their own credentials, so there is no other bound on how many there are.
const MOST_TOKENS: usize = 1024;
const REPLY_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<Vec<String>, Arc<Slot>>>);

/// The last fetch, and when it ended.
type Slot = tokio::sync::Mutex<Option<(Result<Arc<Token>>, Instant)>>;

pub(super) struct Token {
    pub value: String,
    renew_at: Instant,
}

/// Where a token comes from.
pub(super) struct Source<'a> {
    pub access: &'a Access,
    pub auth: &'a TokenAuth,
    pub provider: &'a Provider,
    pub credential: &'a [&'a str],
    pub peer: &'a Peer,
}

impl Tokens {
    /// A token that is not `refused`, and is fresh as far as we know.
    pub(super) async fn get(&self, source: &Source<'_>, refused: Option<&Arc<Token>>) -> Result<Arc<Token>> {
        let asked = Instant::now();
        let slot = self.slot(source);
        let mut slot = slot.lock().await;
        let token = match &*slot {
            // A fetch that ended while this call waited speaks for it too, even if it failed.
            Some((result, ended)) if *ended > asked => result.clone(),
            Some((Ok(token), _)) if asked < token.renew_at && !refused.is_some_and(|old| Arc::ptr_eq(old, token)) => {
                Ok(Arc::clone(token))
            }
            _ => slot.insert((source.fetch().await.map(Arc::new), Instant::now())).0.clone(),
        }?;
        source.access.call.secrets.add(&token.value);
        Ok(token)
    }

    fn slot(&self, source: &Source<'_>) -> Arc<Slot> {
        let key =
            [source.provider.url.as_str(), &source.auth.path].into_iter().chain(source.credential.iter().copied());
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= MOST_TOKENS {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        Arc::clone(slots.entry(key.map(str::to_owned).collect()).or_default())
    }
}

impl Source<'_> {
    /// Some services report an expired token with status 200. A download, which may be a user's JSON file, is not read.
    pub async fn is_token_expired(&self, response: &Response) -> bool {
        let is_download = response.status.is_success()
            && (response.body.size() > REPLY_BYTES || response.headers.contains_key(header::CONTENT_DISPOSITION));
        !is_download
            && json(response).await.pointer(&self.auth.expired_at).is_some_and(|code| self.auth.expired.contains(code))
    }

    async fn fetch(&self) -> Result<Token> {
        let started = Instant::now();
        let action = || format!("POST {} (the host asks for a token)", self.auth.path);
        self.access.call.conclude(EventKind::Request, started, self.ask().await, action, |_| "got one".to_owned())
    }

    async fn ask(&self) -> Result<Token> {
        let Self { access, auth, provider, credential, peer } = *self;
        // The exchange is the host's own business, so a plugin's test case does not list it.
        if access.call.options.stand_in.is_some() {
            return Ok(Token { value: "stand-in-token".to_owned(), renew_at: Instant::now() + LONGEST_LIFE });
        }
        let mut request = Request::new(Method::POST, String::new(), HeaderMap::new(), Body::default());
        let secrets = Value::from_iter(auth.secrets.iter().cloned().zip(credential.iter().copied()));
        request.set_json(secrets.to_string().into_bytes().into());
        let response = delivery::exchange(access, peer, provider.locate(&auth.path, None), &request, None).await?;

        let reply = json(&response).await;
        let Some(value) = reply.pointer(&auth.token_at).and_then(Value::as_str).filter(|value| !value.is_empty())
        else {
            let (status, reply) = (response.status, access.call.secrets.mask_text(&reply.to_string()));
            let answer = format!("{} gave no token (HTTP {} {})", peer.name, status.as_u16(), text::clip(&reply, 300));
            return Err(if status.is_server_error() || status.as_u16() == 429 {
                error!(Unavailable, "{answer}")
            } else {
                error!(Denied, "{answer}; check its {}", text::list(&auth.secrets))
            });
        };
        let seconds = reply.pointer(&auth.seconds_at).and_then(Value::as_u64).unwrap_or(0);
        let life = Duration::from_secs(seconds).min(LONGEST_LIFE);
        Ok(Token { value: value.to_owned(), renew_at: Instant::now() + life - RENEW_EARLY.min(life / 2) })
    }
}

async fn json(response: &Response) -> Value {
    let start = response.body.read(0, REPLY_BYTES).await.unwrap_or_default();
    serde_json::from_slice(&start).unwrap_or_default()
}
