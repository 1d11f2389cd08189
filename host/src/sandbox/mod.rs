//! Runs plugins: one fresh instance for each call, under the call's deadline and limits.

mod admission;
pub(crate) mod compile_cache;
mod compiler;
mod engine;
mod plugin;
mod ticker;
mod worlds;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use wasmtime::component::ResourceTableError;
use wasmtime::{Store, Trap, UpdateDeadline};

use self::admission::Admission;
use self::engine::Engine;
pub(crate) use self::engine::Lifetime;
pub use self::plugin::Plugin;
use self::plugin::Prepared;
use self::ticker::Ticker;
use self::worlds::Input;
pub use self::worlds::Reply;
pub(crate) use self::worlds::{Arguments, Content, Described, Resolved, Unresolved};
use crate::call::{Call, Terms};
use crate::capability::{Access, Grants, Resources, Restart, Session};
use crate::error::error;
use crate::{Config, Error, EventKind, Limits, Result, text};

pub(crate) struct Sandbox {
    pub resources: Arc<Resources>,
    pub limits: Limits,
    engine: Arc<Engine>,
    ticker: Ticker,
    admission: Admission,
}

impl Sandbox {
    pub fn new(config: &Config, lifetime: Lifetime) -> Result<Self> {
        let engine = Engine::new(config, lifetime)
            .map_err(|cause| error!(InvalidConfig, "cannot start the WebAssembly engine: {cause:#}"))?;
        let ticker =
            Ticker::start(engine.wasmtime()).map_err(|cause| error!(Unavailable, "cannot start a thread: {cause}"))?;
        Ok(Self {
            resources: Arc::new(Resources::new(config)),
            limits: config.limits,
            engine: Arc::new(engine),
            ticker,
            admission: Admission::new(config.limits),
        })
    }

    /// Compiles a plugin, or reads it from the cache, unless that is done.
    pub async fn prepare(&self, plugin: &Plugin) -> Result<()> {
        plugin.prepared(&self.engine, &crate::CallOptions::default()).await.map(drop)
    }

    /// The same, for a thread outside any runtime.
    pub fn prepare_blocking(&self, plugin: &Plugin) -> Result<()> {
        plugin.prepare_blocking(&self.engine)
    }

    /// What a call under `grants` can reach, with or without an instance.
    pub fn access(&self, grants: &Arc<Grants>, terms: Terms) -> Arc<Access> {
        let call = Call::new(&grants.manifest.name, terms, self.limits);
        let spool = self.resources.spool.share();
        Arc::new(Access { resources: Arc::clone(&self.resources), grants: Arc::clone(grants), call, spool })
    }

    /// One call from start to end.
    pub async fn call<I: Input>(&self, plugin: &Plugin, terms: Terms, input: I) -> Result<I::Output> {
        plugin.expect(I::WORLD)?;
        let prepared = plugin.prepared(&self.engine, &terms.options).await?;
        let slot = self.admission.acquire_slot(I::WORLD, terms.get_chat_key());
        let _slot = match terms.deadline.or(terms.options.deadline) {
            Some(deadline) => tokio::time::timeout_at(deadline.into(), slot).await.map_err(|_| {
                self.timeout(format_args!("waiting for a free slot (limits.concurrent_calls) for {:?}", plugin.name()))
            })??,
            None => slot.await?,
        };
        let _ticking = self.ticker.keep_ticking();
        let (started, access) = (Instant::now(), self.access(plugin.grants(), terms));
        let mut store = self.store(&access);

        let run = self.enter(prepared, &mut store, input);
        let ended = tokio::time::timeout_at(access.call.deadline.into(), run).await;

        let (name, output) = (plugin.name(), store.data().output());
        output.lines().filter(|line| !line.trim().is_empty()).for_each(|line| access.call.log(line));
        let result = match ended {
            Ok(Ok(result)) => result,
            Ok(Err(trap)) => Err(error!(Stopped, "plugin {name:?} was stopped: {}", stop_reason(&trap, &output))),
            Err(_) => Err(self.timeout(format_args!("plugin {name:?} was stopped: it"))),
        };
        // The plugin's message may quote a reply that holds a secret too short to be masked there.
        let result = result.map_err(|error| access.call.secrets.mask_error(&error));
        let outcome = || result.as_ref().map_or_else(|error| error.kind().to_string(), |_| "ok".to_owned());
        access.call.emit(EventKind::Run, started, outcome);
        result
    }

    /// Calls the export in a fresh instance, and again in another one after each checkpoint that frees memory.
    async fn enter<I: Input>(
        &self,
        prepared: &Prepared,
        store: &mut Store<Session>,
        mut input: I,
    ) -> wasmtime::Result<Result<I::Output>> {
        loop {
            let next_input = input.clone_for_restart();
            let instance = prepared.instance.instantiate_async(&mut *store).await?;
            match (input.enter(store, &instance, &prepared.entry).await, next_input) {
                (Err(trap), Some(next_input)) if trap.is::<Restart>() => input = next_input,
                (ended, _) => return ended,
            }
            let next_store = self.store(&store.data().access);
            let previous = std::mem::replace(store, next_store).into_data();
            store.data_mut().checkpoints = previous.checkpoints;
            store.data_mut().skips_cache = previous.skips_cache;
        }
    }

    /// Says that `what` did not end by the deadline.
    pub fn timeout(&self, what: impl fmt::Display) -> Error {
        error!(Timeout, "{what} did not finish within {:?} (limits.call_seconds)", self.limits.call_time())
    }

    fn store(&self, access: &Arc<Access>) -> Store<Session> {
        let mut store = Store::new(self.engine.wasmtime(), Session::new(Arc::clone(access)));
        store.limiter_async(|session| &mut session.memory);
        store.set_hostcall_fuel(self.limits.blob_bytes() as usize);
        // Tokio's own yield also lets timers and sockets be polled, which is how a deadline ends a busy loop.
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().memory.add_cpu_time(ticker::TICK);
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store.set_epoch_deadline(1);
        store
    }
}

/// Why a plugin trapped. A panic's own message is in its `output`.
fn stop_reason(trap: &wasmtime::Error, output: &str) -> String {
    let cause = trap.root_cause();
    if matches!(cause.downcast_ref(), Some(ResourceTableError::Full)) {
        return format!("it held more than {} handles at once", Limits::HANDLES);
    }
    let last_words: Vec<_> =
        output.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("note: ")).collect();
    match (trap.downcast_ref::<Trap>(), &last_words[last_words.len().saturating_sub(2)..]) {
        (Some(Trap::StackOverflow), _) => "its calls nested too deep".to_owned(),
        (Some(_), []) => format!("it crashed ({cause})"),
        (Some(_), words) => format!("it crashed ({})", text::one_line(&text::clip(&words.join(" "), 500))),
        (None, _) => text::one_line(&text::clip(&cause.to_string(), 500)),
    }
}
