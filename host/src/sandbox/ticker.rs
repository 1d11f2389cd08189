//! The clock that makes running plugins yield. It sleeps while none runs.

use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

/// How long a plugin computes before others get a turn.
pub(super) const TICK: Duration = Duration::from_millis(2);

pub(super) struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: &wasmtime::Engine) -> std::io::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let (engine, running) = (engine.clone(), Arc::downgrade(&calls));
        let thread = thread::Builder::new().name("chatdock-ticker".to_owned()).spawn(move || {
            while let Some(calls) = running.upgrade().map(|calls| calls.load(Ordering::Acquire)) {
                if calls == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    /// Keeps the clock running until the guard is dropped.
    pub fn keep_ticking(&self) -> impl Drop {
        if self.calls.fetch_add(1, Ordering::AcqRel) == 0 {
            self.thread.unpark();
        }
        DropGuard::new(&self.calls, |calls| _ = calls.fetch_sub(1, Ordering::AcqRel))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // The thread ends when it wakes to find the count gone.
        self.calls = Arc::default();
        self.thread.unpark();
    }
}
