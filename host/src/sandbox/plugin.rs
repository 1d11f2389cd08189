//! A plugin that has its grants, and its machine code once it has been called.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::OnceCell;
use wasmtime::component::InstancePre;

use super::engine::Engine;
use super::worlds::Entry;
use crate::capability::{Grants, Session};
use crate::error::{bail, error};
use crate::{Blob, CallOptions, EventKind, Manifest, PluginFile, Result, World};

/// A plugin that a [`Host`](crate::Host) can call. A clone is the same plugin.
#[derive(Clone)]
pub struct Plugin(Arc<Inner>);

struct Inner {
    file: PluginFile,
    grants: Arc<Grants>,
    prepared: OnceCell<Prepared>,
    /// One for each of `file.variants()`.
    variants: Vec<Plugin>,
}

/// Compiled and linked: an instance is now a matter of microseconds.
pub(super) struct Prepared {
    pub instance: InstancePre<Session>,
    pub entry: Entry,
}

impl Plugin {
    pub(crate) fn new(file: PluginFile, grants: Grants) -> Self {
        Self::with_shared_grants(file, &Arc::new(grants))
    }

    fn with_shared_grants(file: PluginFile, grants: &Arc<Grants>) -> Self {
        let variants = file.variants().iter().map(|variant| Self::with_shared_grants(variant.file.clone(), grants));
        let variants = variants.collect();
        Self(Arc::new(Inner { file, grants: Arc::clone(grants), prepared: OnceCell::new(), variants }))
    }

    /// The variant of this describer for the type of `content`, else itself.
    pub(crate) fn select_variant(&self, content: &Blob) -> &Self {
        if self.0.variants.is_empty() {
            return self;
        }
        let mime_type = content.mime_type();
        let index = self.file().variants().iter().position(|variant| variant.mime_types.contains(&mime_type));
        index.map_or(self, |index| &self.0.variants[index])
    }

    /// The name in its manifest.
    pub fn name(&self) -> &str {
        &self.manifest().name
    }

    /// What it is and what it may do.
    pub fn manifest(&self) -> &Manifest {
        self.0.file.manifest()
    }

    /// The file that it came from.
    pub fn file(&self) -> &PluginFile {
        &self.0.file
    }

    pub(crate) fn grants(&self) -> &Arc<Grants> {
        &self.0.grants
    }

    pub(crate) fn expect(&self, world: World) -> Result<()> {
        if self.manifest().world != world {
            bail!(UnknownPlugin, "plugin {:?} is a {}, not a {world}", self.name(), self.manifest().world);
        }
        Ok(())
    }

    pub(super) async fn prepared(&self, engine: &Arc<Engine>, options: &CallOptions) -> Result<&Prepared> {
        if let Some(prepared) = self.0.prepared.get() {
            return Ok(prepared);
        }
        // A task of its own, so that a caller who gives up does not throw the work away.
        let (plugin, engine, options) = (self.clone(), Arc::clone(engine), options.clone());
        let task = tokio::spawn(async move {
            plugin.0.prepared.get_or_try_init(|| plugin.prepare(engine, options)).await.map(drop)
        });
        task.await.map_err(|cause| self.unusable(cause))??;
        self.0.prepared.get().ok_or_else(|| self.unusable("it was not compiled"))
    }

    pub(super) fn prepare_blocking(&self, engine: &Engine) -> Result<()> {
        let _unless_a_call_was_first = self.0.prepared.set(self.link(engine)?.0);
        Ok(())
    }

    async fn prepare(&self, engine: Arc<Engine>, options: CallOptions) -> Result<Prepared> {
        let (started, plugin) = (Instant::now(), self.clone());
        let work = tokio::task::spawn_blocking(move || plugin.link(&engine));
        let (prepared, origin) = work.await.map_err(|cause| self.unusable(cause))??;
        options.emit(self.name(), EventKind::Load, started, || origin);
        Ok(prepared)
    }

    fn link(&self, engine: &Engine) -> Result<(Prepared, String)> {
        let unusable = |cause: wasmtime::Error| {
            cause.downcast_ref::<crate::Error>().cloned().unwrap_or_else(|| self.unusable(format!("{cause:#}")))
        };
        let (instance, origin) = engine.link(self.file()).map_err(unusable)?;
        Ok((Prepared { entry: Entry::find(self.manifest().world, &instance).map_err(unusable)?, instance }, origin))
    }

    fn unusable(&self, cause: impl fmt::Display) -> crate::Error {
        let cause = cause.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        error!(
            InvalidPlugin,
            "plugin {:?} cannot run on this host ({cause}); build it again against this chatdock's WIT",
            self.name()
        )
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plugin").field(&self.name()).finish()
    }
}
