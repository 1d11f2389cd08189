//! Chooses the timeout of each NapCat action, and remembers when further actions cannot succeed.
//!
//! `get_file` blocks for up to two minutes while QQ downloads. If the attachment has a link to fall back to, each
//! action gets only a short timeout.

use std::time::Duration;

use chatdock_sdk::{Error, ErrorKind, Result};

const SHORT_TIMEOUT: Duration = Duration::from_secs(3);
/// The short timeout grows by one second for this many bytes in the reply.
const MIN_BYTES_PER_SECOND: u64 = 4 << 20;

pub struct NapCatTimeouts {
    has_fallback: bool,
    last_error_kind: Option<ErrorKind>,
}

impl NapCatTimeouts {
    pub fn new(has_fallback: bool) -> Self {
        Self { has_fallback, last_error_kind: None }
    }

    /// Runs `action` with a timeout of at most `max_timeout`. `reply_size` is the size of the file that it returns.
    pub fn run_action<T>(
        &mut self,
        max_timeout: Duration,
        reply_size: Option<u64>,
        action: impl FnOnce(Duration) -> Result<T>,
    ) -> Result<T> {
        let short_timeout = SHORT_TIMEOUT + Duration::from_secs(reply_size.unwrap_or(0) / MIN_BYTES_PER_SECOND);
        let result = action(if self.has_fallback { short_timeout.min(max_timeout) } else { max_timeout });
        self.last_error_kind = result.as_ref().err().map(Error::kind);
        result
    }

    pub fn has_short_timeout_expired(&self) -> bool {
        self.has_fallback && self.last_error_kind == Some(ErrorKind::Timeout)
    }

    /// False after NapCat has stalled or has rejected the token.
    pub fn is_napcat_usable(&self) -> bool {
        !self.has_short_timeout_expired() && self.last_error_kind != Some(ErrorKind::Denied)
    }
}
