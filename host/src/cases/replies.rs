//! Stands in for the network: answers each request from the case, and notes what the case did not foresee.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode, header};
use url::Url;

use super::format::{Case, Content, Exchange};
use super::judge;
use crate::call::{Answer, Sent, StandIn};
use crate::error::{bail, error};
use crate::{Error, Result};

pub(super) struct Replies {
    now: Option<Duration>,
    state: Mutex<State>,
}

struct State {
    unused: Vec<Canned>,
    differences: Vec<String>,
}

struct Canned {
    line: String,
    headers: BTreeMap<String, String>,
    sends: Option<Vec<u8>>,
    answer: Result<Answer>,
}

impl Replies {
    pub fn new(case: &Case, base: &Path) -> Result<Self> {
        let unused = case.http.iter().map(|exchange| Canned::new(exchange, base)).collect::<Result<_>>()?;
        Ok(Self {
            now: case.now.map(Duration::from_secs),
            state: Mutex::new(State { unused, differences: Vec::new() }),
        })
    }

    /// To be asked once the call is over.
    pub fn differences(&self) -> Vec<String> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let unsent = state.unused.iter().map(|canned| format!("a request was expected, but not sent: {}", canned.line));
        state.differences.iter().cloned().chain(unsent).collect()
    }
}

impl StandIn for Replies {
    fn answer(&self, request: Sent) -> Result<Answer> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let line = normalised(&request.line).unwrap_or_default();
        // Requests that run at the same time come in any order, so the closest of those on this line counts.
        let candidates = state.unused.iter().enumerate().filter(|(_, canned)| canned.line == line);
        let closest = candidates.map(|(place, canned)| (place, canned.differences(&request)));
        let Some((place, differences)) = closest.min_by_key(|(_, differences)| differences.len()) else {
            state.differences.push(format!("a request was sent, but not expected: {line}"));
            bail!(Unavailable, "the case has no reply to {line}");
        };
        state.differences.extend(differences);
        state.unused.remove(place).answer
    }

    fn now(&self) -> Option<Duration> {
        self.now
    }
}

impl Canned {
    fn new(exchange: &Exchange, base: &Path) -> Result<Self> {
        let Exchange { request, headers, sends, status, reply_headers, reply, fails } = exchange;
        let wrong = |cause: &str| error!(InvalidConfig, "the request {request:?} {cause}");
        let line = normalised(request).ok_or_else(|| wrong("must look like \"GET http://name.service/path\""))?;
        let status = StatusCode::from_u16(status.unwrap_or(200)).map_err(|_| wrong("has no valid `status`"))?;

        let header = |(name, value): (&String, &String)| {
            Some((name.parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let reply_headers: Option<HeaderMap> = reply_headers.iter().map(header).collect();
        let mut reply_headers = reply_headers.ok_or_else(|| wrong("has a malformed header in `reply_headers`"))?;
        if matches!(reply, Some(Content::Json(_))) {
            reply_headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        let bytes = |content: &Option<Content>| content.as_ref().map(|content| content.bytes(base)).transpose();
        let answer = match fails {
            Some(failure) => Err(Error::new(failure.kind, &failure.message)),
            None => Ok(Answer { status, headers: reply_headers, body: bytes(reply)?.unwrap_or_default().into() }),
        };
        Ok(Self { line, headers: headers.clone(), sends: bytes(sends)?, answer })
    }

    fn differences(&self, request: &Sent) -> Vec<String> {
        let headers = self.headers.iter().filter_map(|(name, expected)| {
            let actual = request.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
            judge::diff(&format!("the header {name} of {}", self.line), expected, &actual.unwrap_or_default())
        });
        let body =
            |expected: &Vec<u8>| judge::bytes(&format!("the body of {}", self.line), expected, request.body.as_bytes());
        headers.chain(self.sends.as_ref().and_then(body)).collect()
    }
}

/// A method and a URL, escaped in one way however they were written.
fn normalised(line: &str) -> Option<String> {
    let (method, url) = line.trim().split_once(' ')?;
    Some(format!("{} {}", method.to_ascii_uppercase(), Url::parse(url).ok()?))
}
