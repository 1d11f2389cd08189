//! How much one call may use. Each default stands above what users bring.

use std::time::Duration;

use serde::Deserialize;

const MIB: u64 = 1 << 20;

/// The `[limits]` table.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    call_seconds: f64,
    queue_seconds: f64,
    compile_seconds: f64,
    concurrent_calls: u32,
    memory_mib: u32,
    shared_memory_mib: u32,
    attachment_mib: u32,
    attachments: u32,
    blob_memory_mib: u32,
    requests: u32,
    rows: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            call_seconds: 120.0,
            queue_seconds: 2.0,
            compile_seconds: 120.0,
            concurrent_calls: 128,
            memory_mib: 512,
            shared_memory_mib: 1024,
            attachment_mib: 100,
            attachments: 32,
            blob_memory_mib: 64,
            requests: 100,
            rows: 20_000,
        }
    }
}

impl Limits {
    /// Live blobs, exchanges and WASI resources in one call.
    pub(crate) const HANDLES: usize = 1024;
    /// Live blobs in one call, those inside its requests too.
    pub(crate) const BLOBS: usize = 512;
    /// Elements of one WebAssembly table. A Python or JavaScript runtime needs about 8,000.
    pub(crate) const TABLE_ELEMENTS: usize = 50_000;
    /// Bytes that one call may log.
    pub(crate) const LOG_BYTES: usize = 64 << 10;
    /// Bytes of a skill's reply or of a description.
    pub(crate) const RESULT_BYTES: usize = 1 << 20;
    /// Bytes of one query's rows.
    pub(crate) const ROWS_BYTES: usize = 16 << 20;

    /// How long a call may take, computing and waiting together.
    pub fn call_time(&self) -> Duration {
        Duration::from_secs_f64(self.call_seconds)
    }

    /// How long a call waits for its turn before it is refused.
    pub fn queue_time(&self) -> Duration {
        Duration::from_secs_f64(self.queue_seconds)
    }

    /// How many calls run at once.
    pub fn concurrent_calls(&self) -> u32 {
        self.concurrent_calls
    }

    /// How long one plugin may take to compile.
    pub(crate) fn compile_time(&self) -> Duration {
        Duration::from_secs_f64(self.compile_seconds)
    }

    /// The size of the largest attachment.
    pub fn attachment_bytes(&self) -> u64 {
        u64::from(self.attachment_mib) * MIB
    }

    /// The size of the largest blob: the largest attachment as base64, inside JSON.
    pub fn blob_bytes(&self) -> u64 {
        self.attachment_bytes() * 3 / 2
    }

    /// What one call may receive or store, and what it may send: enough for a few tries at the largest blob.
    pub(crate) fn transfer_bytes(&self) -> u64 {
        self.blob_bytes() * 5
    }

    /// How many of a message's attachments are handled.
    pub(crate) fn attachments(&self) -> usize {
        self.attachments as usize
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        u64::from(self.memory_mib) * MIB
    }

    /// What all running plugins together may grow by, past the little that each has of its own.
    pub(crate) fn shared_memory_mib(&self) -> u32 {
        self.shared_memory_mib
    }

    /// What all blobs together may hold in memory. The rest goes to disk.
    pub(crate) fn blob_memory_bytes(&self) -> u64 {
        u64::from(self.blob_memory_mib) * MIB
    }

    /// HTTP requests, queries and opened files in one call.
    pub(crate) fn requests(&self) -> u32 {
        self.requests
    }

    pub(crate) fn rows(&self) -> u32 {
        self.rows
    }

    /// The same limits, with room for a single call.
    pub(crate) fn for_one_call(self) -> Self {
        Self { concurrent_calls: 1, ..self }
    }

    /// Gives the key and the range of a value that cannot work.
    pub(super) fn check(&self) -> Result<(), (&'static str, String)> {
        let ranges = [
            ("call_seconds", self.call_seconds, 0.001..=86_400.0),
            ("compile_seconds", self.compile_seconds, 0.001..=86_400.0),
            ("queue_seconds", self.queue_seconds, 0.0..=86_400.0),
            // Each call's slot reserves address space.
            ("concurrent_calls", self.concurrent_calls.into(), 1.0..=2048.0),
            ("memory_mib", self.memory_mib.into(), 2.0..=4096.0),
            ("attachment_mib", self.attachment_mib.into(), 1.0..=2048.0),
        ];
        match ranges.into_iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, _, range)) => Err((key, format!("must be between {} and {}", range.start(), range.end()))),
            None => Ok(()),
        }
    }
}
