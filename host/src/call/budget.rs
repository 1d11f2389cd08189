//! What one call has spent of its limits. Its requests run side by side, so the counts are atomic.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::bail;
use crate::{Limits, Result, text};

/// What a log line costs beyond its text, so that empty lines run out too.
const LOG_LINE_BYTES: u64 = 64;

pub(crate) struct Budget {
    pub limits: Limits,
    requests: AtomicU64,
    failures: AtomicU64,
    stored: AtomicU64,
    sent: AtomicU64,
    logged: AtomicU64,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        let [requests, failures, stored, sent, logged] = Default::default();
        Self { limits, requests, failures, stored, sent, logged }
    }

    /// Counts one HTTP request, query or opened file, allowed or not.
    pub fn request(&self) -> Result<()> {
        let limit = self.limits.requests();
        if spend(&self.requests, 1) > limit.into() {
            bail!(TooLarge, "the plugin made more than {limit} requests and queries in one call (limits.requests)");
        }
        Ok(())
    }

    /// Counts bytes that the host keeps for the plugin.
    pub fn store(&self, bytes: u64) -> Result<()> {
        self.transfer(&self.stored, bytes, "took in")
    }

    /// Counts bytes that the plugin sends out.
    pub fn send(&self, bytes: u64) -> Result<()> {
        self.transfer(&self.sent, bytes, "sent")
    }

    /// How much of a log line fits, if any does.
    pub fn log(&self, bytes: usize) -> Option<usize> {
        let cost = bytes as u64 + LOG_LINE_BYTES;
        let before = spend(&self.logged, cost) - cost;
        (Limits::LOG_BYTES as u64).checked_sub(before).map(|left| left as usize)
    }

    /// A plugin that keeps trying after its last request must not flood the trace.
    pub fn may_report_failure(&self) -> bool {
        spend(&self.failures, 1) <= u64::from(self.limits.requests()) + 1
    }

    fn transfer(&self, count: &AtomicU64, bytes: u64, verb: &str) -> Result<()> {
        let limit = self.limits.transfer_bytes();
        if spend(count, bytes) > limit {
            bail!(
                TooLarge,
                "the plugin {verb} more than {} in one call (set by limits.attachment_mib)",
                text::size(limit)
            );
        }
        Ok(())
    }
}

/// Adds to a count and gives the new total.
fn spend(count: &AtomicU64, amount: u64) -> u64 {
    count.fetch_add(amount, Ordering::Relaxed) + amount
}
