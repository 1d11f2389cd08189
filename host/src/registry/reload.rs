//! Keeps a long-lived host's registry up with the store.
//!
//! A call holds the registry that it began with, so a change drops none. Looking at the index's metadata
//! on a thread costs a call nothing, and works on network file systems too, where notifications do not.

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use super::Registry;
use super::slot::Slot;
use super::store::{Index, Store};
use crate::error::error;
use crate::sandbox::Sandbox;
use crate::{Config, Error, Plugin, Result};

const INTERVAL: Duration = Duration::from_millis(200);
/// How long after a failed read the store is read again, even if the index is unchanged.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

type Observer = Box<dyn Fn(&Result<Plugin>) + Send>;

/// The registry that the next call gets.
pub(crate) struct Current {
    registry: RwLock<Arc<Registry>>,
    observers: Mutex<Vec<Observer>>,
}

/// The result of reading the store once.
#[derive(Default)]
struct Reload {
    /// Each new plugin, or why it was not loaded.
    outcomes: Vec<Result<Plugin>>,
    /// Whether a file could not be read whole. That can be transient, and ends with no change to the index.
    has_read_error: bool,
}

impl Current {
    pub fn fixed(registry: Registry) -> Arc<Self> {
        Arc::new(Self { registry: RwLock::new(Arc::new(registry)), observers: Mutex::default() })
    }

    /// One that follows the store for as long as it lives.
    pub fn watched(config: Arc<Config>, sandbox: &Arc<Sandbox>) -> Result<Arc<Self>> {
        let store = Store::new(&config.home);
        let mut seen = store.stamp();
        let registry = Registry::new(config, None)?;
        // Reading every file now means that no call waits for the disk or misses a file that an upgrade took.
        let mut known_faults: Vec<Error> = registry.faults().collect();
        let mut retry_at = (!known_faults.is_empty()).then(|| Instant::now() + RETRY_INTERVAL);

        let current = Self::fixed(registry);
        let (weak, sandbox) = (Arc::downgrade(&current), Arc::downgrade(sandbox));
        let watch = move || loop {
            thread::sleep(INTERVAL);
            let Some((current, sandbox)) = weak.upgrade().zip(sandbox.upgrade()) else { return };
            let stamp = store.stamp();
            if std::mem::replace(&mut seen, stamp) != stamp {
                known_faults.clear();
            } else if retry_at.is_none_or(|time| Instant::now() < time) {
                continue;
            }
            let Reload { mut outcomes, has_read_error } = current.reload(&store, &sandbox);
            retry_at = has_read_error.then(|| Instant::now() + RETRY_INTERVAL);
            // A retry does not report the same fault again.
            outcomes.retain(|outcome| !outcome.as_ref().is_err_and(|fault| known_faults.contains(fault)));
            known_faults.extend(outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()));
            for observer in &*current.observers.lock().unwrap_or_else(PoisonError::into_inner) {
                outcomes.iter().for_each(observer);
            }
        };
        let spawned = thread::Builder::new().name("chatdock-reload".to_owned()).spawn(watch);
        spawned.map(|_| current).map_err(|cause| error!(Unavailable, "cannot start a thread: {cause}"))
    }

    pub fn get(&self) -> Arc<Registry> {
        Arc::clone(&self.registry.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn observe(&self, observer: Observer) {
        self.observers.lock().unwrap_or_else(PoisonError::into_inner).push(observer);
    }

    fn reload(&self, store: &Store, sandbox: &Sandbox) -> Reload {
        // Held to the end, so that old machine code is not freed under the lock.
        let old = self.get();
        match store.index() {
            Ok(index) => {
                let (registry, reload) = old.reloaded(&index, sandbox);
                *self.registry.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(registry);
                reload
            }
            Err(fault) => {
                Reload { outcomes: vec![Err(fault.context("the plugins stay as they were"))], has_read_error: true }
            }
        }
    }
}

impl Registry {
    /// The registry for a new index, and how each new file fared. An unchanged plugin keeps its machine
    /// code, and a new one comes in only once it has been compiled.
    fn reloaded(&self, index: &Index, sandbox: &Sandbox) -> (Self, Reload) {
        let (built_in, installed): (Vec<_>, Vec<_>) =
            self.slots.iter().cloned().partition(|slot| slot.built_in.is_some());
        let assemble = |slots| Self::assemble(Arc::clone(&self.config), slots, &index.services);
        let granter = assemble(built_in.clone());

        let mut reload = Reload::default();
        let slots = index.plugins.iter().filter_map(|entry| {
            let old = installed.iter().find(|old| (&old.entry.name, old.entry.world) == (&entry.name, entry.world));
            if old.is_some_and(|old| old.entry == *entry && old.works()) {
                return old.cloned();
            }
            let new = Slot::installed(entry.clone());
            let file = granter.file(&new);
            reload.has_read_error |= file.is_err();
            let plugin = new.plugin.get_or_init(|| granter.grant(file?)).clone();
            match plugin.and_then(|plugin| sandbox.prepare_blocking(&plugin).map(|()| plugin)) {
                Ok(plugin) => {
                    reload.outcomes.push(Ok(plugin));
                    Some(new)
                }
                Err(fault) => {
                    reload
                        .outcomes
                        .push(Err(fault.context(format_args!("{} {} was not loaded", entry.name, entry.version))));
                    old.cloned()
                }
            }
        });
        (assemble(built_in.into_iter().chain(slots).collect()), reload)
    }
}
