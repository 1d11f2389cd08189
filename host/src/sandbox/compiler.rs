//! Compiles plugins under limits.
//!
//! Cranelift cannot be interrupted, and its time and memory grow faster than the size of a function. So oversized
//! functions are refused before it starts, and it runs on threads that a caller can abandon at a timeout.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use wasmparser::{FunctionBody, Operator, Parser, Payload};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::error::error;
use crate::{Error, PluginFile, text};

const MAX_FUNCTION_BYTES: u64 = 2 << 20;
/// SSA construction keeps a table entry for each pair of a local variable and a basic block.
const MAX_LOCALS_TIMES_BRANCHES: u64 = 100_000_000;

pub(super) struct Compiler {
    timeout: Duration,
    /// The compilations that timed out, by their file's SHA-256. A job holds the strong reference until it ends.
    abandoned_jobs: Mutex<HashMap<String, Weak<()>>>,
}

impl Compiler {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, abandoned_jobs: Mutex::default() }
    }

    /// Compiles `file` and passes the result to `finish`, which runs even after the timeout, so that it can cache it.
    /// A refusal is a [`crate::Error`].
    pub fn compile<T: Send + 'static>(
        &self,
        engine: &Engine,
        file: &PluginFile,
        finish: impl FnOnce(Component) -> wasmtime::Result<T> + Send + 'static,
    ) -> wasmtime::Result<T> {
        // Otherwise each call of the plugin would start one more job that cannot be stopped.
        if self.lock_abandoned_jobs().get(&file.sha256()).is_some_and(|job| job.strong_count() > 0) {
            return Err(self.timeout_error(file).into());
        }
        check_functions(file)?;

        // An abandoned job would occupy the global pool and starve other plugins. This pool's threads end with the
        // job, and do not delay the exit of the process. Without a panic handler, rayon aborts the process.
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|_| "chatdock-compile".to_owned()).panic_handler(drop);
        let pool = pool.build().map_err(|cause| error!(Unavailable, "cannot start a thread: {cause}"))?;
        let (sender, receiver) = mpsc::channel();
        let guard = Arc::new(());
        let job = Arc::downgrade(&guard);
        let engine = engine.clone();
        let wasm = file.bytes().clone();
        pool.spawn(move || {
            let _guard = guard;
            let _ignored_after_timeout = sender.send(Component::new(&engine, wasm).and_then(finish));
        });
        match receiver.recv_timeout(self.timeout) {
            Ok(result) => result,
            Err(RecvTimeoutError::Disconnected) => wasmtime::bail!("the compiler panicked"),
            Err(RecvTimeoutError::Timeout) => {
                self.lock_abandoned_jobs().insert(file.sha256(), job);
                Err(self.timeout_error(file).into())
            }
        }
    }

    fn lock_abandoned_jobs(&self) -> MutexGuard<'_, HashMap<String, Weak<()>>> {
        self.abandoned_jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn timeout_error(&self, file: &PluginFile) -> Error {
        error!(
            InvalidPlugin,
            "plugin {:?} did not compile within {:?}; build it in release mode, or raise limits.compile_seconds",
            file.manifest().name,
            self.timeout
        )
    }
}

fn check_functions(file: &PluginFile) -> wasmtime::Result<()> {
    for payload in Parser::new(0).parse_all(file.bytes()) {
        if let Payload::CodeSectionEntry(function) = payload?
            && let Some(excess) = find_exceeded_limit(&function)?
        {
            let name = &file.manifest().name;
            return Err(error!(
                InvalidPlugin,
                "plugin {name:?} is too complex to compile: a function has {excess}; build it in release mode, or split that function"
            )
            .into());
        }
    }
    Ok(())
}

fn find_exceeded_limit(function: &FunctionBody<'_>) -> wasmparser::Result<Option<String>> {
    let byte_count = function.as_bytes().len() as u64;
    if byte_count > MAX_FUNCTION_BYTES {
        return Ok(Some(format!("more than {} of code", text::size(MAX_FUNCTION_BYTES))));
    }
    let declarations = function.get_locals_reader()?.into_iter();
    let local_count = declarations.map(|locals| Ok(u64::from(locals?.0))).sum::<wasmparser::Result<u64>>()?;
    // Each branch takes at least a byte, so almost no function needs to be decoded.
    if local_count.saturating_mul(byte_count) <= MAX_LOCALS_TIMES_BRANCHES {
        return Ok(None);
    }
    let mut branch_count = 0;
    for operator in function.get_operators_reader()? {
        use Operator::{Block, BrIf, If, Loop};
        branch_count += u64::from(matches!(operator?, Block { .. } | BrIf { .. } | If { .. } | Loop { .. }));
    }
    Ok((local_count.saturating_mul(branch_count) > MAX_LOCALS_TIMES_BRANCHES).then(|| {
        format!("{local_count} locals and {branch_count} branches, whose product exceeds {MAX_LOCALS_TIMES_BRANCHES}")
    }))
}
