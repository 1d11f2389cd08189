//! The signals that stop the server.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    /// `None` under `nohup`, where a handler would stop the server at logout.
    hangup: Option<Signal>,
}

impl Signals {
    pub fn register() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Waits for SIGTERM, SIGINT or SIGHUP.
    pub async fn wait_for_shutdown(&mut self) {
        let Self { terminate, interrupt, hangup } = self;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    }

    /// Waits for SIGTERM or SIGINT. SIGHUP does not count, because closing a terminal can send it twice.
    pub async fn wait_for_forced_exit(&mut self) {
        self.hangup = None;
        self.wait_for_shutdown().await;
    }
}

#[expect(unsafe_code, reason = "only sigaction(2) reports the disposition of a signal")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only writes to `current`.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
