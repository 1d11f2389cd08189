//! What happens during a call, for traces, logs and progress.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::text;

pub(super) type Observer = (&'static [EventKind], Arc<dyn Fn(&Event) + Send + Sync>);

/// One thing that happened during a call.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// Who did it: a plugin's name, or a part of the host.
    pub source: String,
    /// What sort of thing it was.
    pub kind: EventKind,
    /// When it began.
    pub started: Instant,
    /// How long it took.
    pub took: Duration,
    /// What it was and how it ended. It holds no secret and is safe to print, but may hold chat text.
    pub text: String,
}

/// The sorts of [`Event`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// A plugin was compiled, or read from the compile cache.
    Load,
    /// A database query.
    Query,
    /// An HTTP request.
    Request,
    /// An HTTP request that a dry run kept back, with its body.
    Unsent,
    /// A file was read.
    File,
    /// The host refused something that the plugin tried.
    Denied,
    /// A line from the plugin.
    Log,
    /// The plugin's whole run. Its text is `ok` or the kind of its error.
    Run,
    /// An attachment moved on through the pipeline.
    Progress,
    /// Something is wrong in the host, and the call goes on without it.
    Warning,
}

impl Event {
    pub(super) const TEXT_BYTES: usize = 4 << 10;

    pub(super) fn new(source: &str, kind: EventKind, started: Instant, text: &str) -> Self {
        let text = match kind {
            EventKind::Unsent => text::printable(text).into_owned(),
            _ => text::one_line(&text::clip(text, Self::TEXT_BYTES)),
        };
        Self { source: source.to_owned(), kind, started, took: started.elapsed(), text }
    }
}

impl EventKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Load,
        Self::Query,
        Self::Request,
        Self::Unsent,
        Self::File,
        Self::Denied,
        Self::Log,
        Self::Run,
        Self::Progress,
        Self::Warning,
    ];
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
