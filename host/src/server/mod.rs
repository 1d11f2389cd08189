//! The doors that stay open: the HTTP API, and MCP over HTTP or standard input. They only translate;
//! the library does the work.

mod admission;
mod api;
mod body;
mod calls;
mod connections;
mod journal;
mod log_writer;
mod mcp;
mod memory_budget;
mod metrics;
mod openapi;
mod redaction;
mod refusal;
mod signals;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chatdock::{Context, Host, Token, World};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::admission::Admission;
use self::journal::Journal;
use self::signals::Signals;

/// What all requests share.
struct App {
    host: Host,
    /// For the parts of its context that a call does not name.
    context: Context,
    admission: Admission,
    journal: Arc<Journal>,
}

/// Serves HTTP until a signal comes and the running calls have finished.
pub async fn over_http(host: Host, context: Context, listener: TcpListener, token: Token) -> io::Result<()> {
    let listening = json!({"url": format!("http://{}", listener.local_addr()?), "token_in": token.to_string()});
    run(host, context, async |app, stop| {
        app.journal.announce("listening", listening);
        connections::serve(listener, api::service(&app, token), stop).await;
        Ok(())
    })
    .await
}

/// Serves MCP until standard input ends, or a signal comes and the running calls have finished.
pub async fn over_stdio(host: Host, context: Context) -> io::Result<()> {
    run(host, context, mcp::stdio::serve).await
}

async fn run(
    host: Host,
    context: Context,
    door: impl AsyncFnOnce(Arc<App>, CancellationToken) -> io::Result<()>,
) -> io::Result<()> {
    let mut signals = Signals::register()?;
    let limits = *host.config().limits();
    let app = Arc::new(App { admission: Admission::new(&limits), journal: Journal::start()?, host, context });
    let journal = Arc::clone(&app.journal);
    app.host.on_reload(move |news| match news {
        Ok(plugin) => {
            journal.announce("loaded", json!({"plugin": plugin.name(), "version": plugin.manifest().version}))
        }
        Err(error) => journal.announce("unusable", json!({"error": error})),
    });
    tokio::spawn(compile_plugins(Arc::clone(&app)));

    let stop = CancellationToken::new();
    let shutdown_timeout = async {
        signals.wait_for_shutdown().await;
        stop.cancel();
        app.journal.announce("stopping", json!({}));
        // No call takes longer, so only a client that stalls can still be there. A second signal ends the wait.
        let longest = limits.call_time() + 2 * limits.queue_time() + body::UPLOAD_TIMEOUT;
        let _either = tokio::time::timeout(longest, signals.wait_for_forced_exit()).await;
    };
    let result = tokio::select! {
        result = door(Arc::clone(&app), stop.clone()) => result,
        () = shutdown_timeout => Ok(()),
    };
    app.host.close().await;
    app.journal.flush();
    result
}

/// One at a time, to leave room for calls. Skills come first, as they are small and a chat waits for them.
async fn compile_plugins(app: Arc<App>) {
    for error in app.host.plugin_faults() {
        app.journal.announce("unusable", json!({"error": error}));
    }
    let mut plugins = app.host.plugins();
    plugins.sort_by_key(|plugin| (plugin.manifest().world != World::Skill, plugin.file().bytes().len()));
    for plugin in plugins {
        if let Err(error) = app.host.prepare(&plugin).await {
            app.journal.announce("unusable", json!({"plugin": plugin.name(), "error": error}));
        }
    }
}

/// Ignores poisoning: no critical section in the server leaves its data inconsistent.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn get_seeded_config() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
