//! Writes JSON lines to standard error from a dedicated thread.
//!
//! A write blocks for as long as nobody reads the pipe, so no other thread of the server may write there.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{mem, thread};

use serde::Serialize;

use super::lock;

/// Lines are written in batches, so that a call makes no system call for its own.
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
/// Further lines are dropped, which bounds memory while the writer is blocked.
const MAX_PENDING_LINES: usize = 1 << 15;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct LogWriter<T> {
    state: Mutex<State<T>>,
    state_changed: Condvar,
}

struct State<T> {
    pending: Vec<T>,
    /// The next batch is written without waiting for the batch interval.
    is_urgent: bool,
    is_writing: bool,
}

impl<T: Serialize + Send + 'static> LogWriter<T> {
    pub fn start() -> io::Result<Arc<Self>> {
        let state = State { pending: Vec::new(), is_urgent: false, is_writing: false };
        let log = Arc::new(Self { state: Mutex::new(state), state_changed: Condvar::new() });
        let writer = Arc::clone(&log);
        thread::Builder::new().name("log".to_owned()).spawn(move || {
            loop {
                writer.write_next_batch();
            }
        })?;
        Ok(log)
    }

    /// Queues a line without blocking. Returns false if the queue is full and the line was dropped.
    pub fn push_line(&self, line: T) -> bool {
        let mut state = lock(&self.state);
        match state.pending.len() {
            MAX_PENDING_LINES.. => return false,
            0 => self.state_changed.notify_all(),
            _ => {}
        }
        state.pending.push(line);
        true
    }

    /// Has the queued lines written now, without blocking.
    pub fn request_flush(&self) {
        lock(&self.state).is_urgent = true;
        self.state_changed.notify_all();
    }

    /// Blocks until the queued lines are written, or for `FLUSH_TIMEOUT`.
    pub fn flush(&self) {
        self.request_flush();
        let has_unwritten_lines = |state: &mut State<T>| state.is_writing || !state.pending.is_empty();
        drop(self.state_changed.wait_timeout_while(lock(&self.state), FLUSH_TIMEOUT, has_unwritten_lines));
    }

    fn write_next_batch(&self) {
        drop(self.state_changed.wait_while(lock(&self.state), |state| state.pending.is_empty()));
        drop(self.state_changed.wait_timeout_while(lock(&self.state), BATCH_INTERVAL, |state| !state.is_urgent));
        let lines = {
            let mut state = lock(&self.state);
            (state.is_urgent, state.is_writing) = (false, true);
            mem::take(&mut state.pending)
        };
        let mut batch = Vec::new();
        for line in lines {
            if serde_json::to_writer(&mut batch, &line).is_ok() {
                batch.push(b'\n');
            }
        }
        // A failure to write the log has nowhere to be reported.
        drop(io::stderr().write_all(&batch));
        lock(&self.state).is_writing = false;
        self.state_changed.notify_all();
    }
}
