//! Tries one way after another: shares out the time, tells the trace, and keeps error pages out.

use std::ops::ControlFlow;
use std::time::Duration;

use chatdock_sdk::serde_json::{self, Value};
use chatdock_sdk::{Blob, Call, Error, ErrorKind, MediaKind, Result};

/// How much of a file's start tells whether it is an error page.
const HEAD_BYTES: u64 = 512;

/// Breaks with the search's outcome, or goes on to the next way.
pub type Step<T = ()> = ControlFlow<Result<Blob>, T>;

pub struct Attempts<'a> {
    call: &'a Call,
    kind: MediaKind,
    failures: Vec<Error>,
}

impl<'a> Attempts<'a> {
    pub fn new(call: &'a Call, kind: MediaKind) -> Self {
        Self { call, kind, failures: Vec::new() }
    }

    /// Asks something that later ways need. Like [`fetch`](Self::fetch), it leaves them half the time.
    pub fn ask<T>(&mut self, way: &str, ask: impl FnOnce(Duration) -> Result<T>) -> Step<Option<T>> {
        let answer = ask(self.call.time_left() / 2);
        self.note(way, answer)
    }

    /// Tries one way to the bytes.
    pub fn fetch(&mut self, way: &str, fetch: impl FnOnce(Duration) -> Result<Blob>) -> Step {
        self.deliver(way, fetch(self.call.time_left() / 2))
    }

    /// Tries the last way, which leaves only the time to report.
    pub fn fetch_last(&mut self, way: &str, fetch: impl FnOnce(Duration) -> Result<Blob>) -> Step {
        self.deliver(way, fetch(self.call.time_left() * 19 / 20))
    }

    /// Every failure in one, of the last one's kind. It is `unavailable` if any failure is, so that the host retries.
    pub fn failure(&self) -> Option<Error> {
        let causes: Vec<_> = self.failures.iter().map(Error::to_string).collect();
        let transient = self.failures.iter().find(|error| error.kind() == ErrorKind::Unavailable);
        Some(Error::new(transient.or(self.failures.last())?.kind(), causes.join("; ")))
    }

    fn deliver(&mut self, way: &str, content: Result<Blob>) -> Step {
        let content = content.and_then(|content| refuse_error_page(content, self.kind));
        let Some(content) = self.note(way, content)? else { return Step::Continue(()) };
        self.call.log(format!("fetched by {way}"));
        Step::Break(Ok(content))
    }

    fn note<T>(&mut self, way: &str, result: Result<T>) -> Step<Option<T>> {
        match result.map_err(|error| error.context(way)) {
            Ok(value) => Step::Continue(Some(value)),
            // It would be as large by any other way.
            Err(error) if error.kind() == ErrorKind::TooLarge => Step::Break(Err(error)),
            Err(error) => {
                self.call.log(error.to_string());
                self.failures.push(error);
                Step::Continue(None)
            }
        }
    }
}

/// Text is never a picture, a video or a sound. A file may be any text but the complaint of QQ's servers.
fn refuse_error_page(content: Blob, kind: MediaKind) -> Result<Blob> {
    let head = content.read(0, HEAD_BYTES)?;
    let is_page = match kind {
        MediaKind::File => serde_json::from_slice::<Value>(&head)
            .is_ok_and(|json| json["retcode"].as_i64().is_some_and(|code| code < 0) && json["retmsg"].is_string()),
        _ => {
            let has_media_type = ["image/", "video/", "audio/"].iter().any(|top| content.mime_type().starts_with(top));
            !has_media_type && head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
        }
    };
    match head.as_slice() {
        [] => Err(Error::failed("the file came empty")),
        page if is_page => Err(Error::failed(format!("an error page came: {:.200}", String::from_utf8_lossy(page)))),
        _ => Ok(content),
    }
}
