//! Where a test case takes the network's place, and where a recording looks on.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::{Map, Value};

use crate::{Blob, Result};

/// Answers the requests that have passed the gate, so that none is sent.
pub(crate) trait StandIn: Send + Sync {
    fn answer(&self, request: Sent) -> Result<Answer>;

    /// The time since 1970 at which the plugin's clock stands still, if it does.
    fn now(&self) -> Option<Duration>;
}

/// Is told all that reaches the plugin from outside.
pub(crate) type Witness = Arc<dyn Fn(Seen) + Send + Sync>;

/// A request as the plugin made it, and so with no credential.
pub(crate) struct Sent {
    /// The method and the URL.
    pub line: String,
    pub headers: HeaderMap,
    /// Text as it is, and only the size and type of anything else.
    pub body: String,
}

#[derive(Clone)]
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Blob,
}

/// The call's secrets are masked in each.
pub(crate) enum Seen {
    /// A resolver's input, less its credentials.
    Attachment(Value),
    Exchange(Sent, Result<Answer>),
    /// The rows that a query matched, with every column that the manifest lists.
    Rows {
        table: String,
        rows: Vec<Map<String, Value>>,
    },
    /// `path` is below the folder.
    File {
        folder: String,
        path: String,
        content: Blob,
    },
}
