//! What the host does for plugins. Each capability checks the plugin's grants, spends the call's budget,
//! and reports what it did.
//!
//! State has three lifetimes: [`Resources`] for the host, [`Grants`] for a plugin, [`Session`] for a call.

pub(crate) mod bindings;
mod call;
mod checkpoint;
mod db;
mod files;
mod grants;
pub(crate) mod http;
mod media;
mod memory;
mod output;
mod service;
mod wasi;
mod wasi_guards;

use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker, ResourceTable};

use self::bindings::LinkOptions;
pub(crate) use self::checkpoint::{Checkpoints, Restart};
pub(crate) use self::grants::Grants;
use self::memory::{MemoryLimit, SharedMemory};
pub(crate) use self::service::Service;
use crate::call::{Call, Spool};
use crate::{Config, Limits};

/// The pools that all calls share. Nothing connects until it is used.
pub(crate) struct Resources {
    pub spool: Spool,
    memory: SharedMemory,
    http: http::Clients,
    provider_queues: http::ProviderQueues,
    tokens: http::Tokens,
    database: Option<db::Pool>,
    folders: files::Folders,
}

impl Resources {
    pub fn new(config: &Config) -> Self {
        Self {
            spool: Spool::new(config.home.join("tmp"), &config.limits),
            memory: SharedMemory::new(&config.limits),
            http: http::Clients::new(config.network.clone()),
            provider_queues: http::ProviderQueues::default(),
            tokens: http::Tokens::default(),
            database: config.database.clone().map(db::Pool::new),
            folders: files::Folders::new(config),
        }
    }

    pub async fn close(&self) {
        if let Some(database) = &self.database {
            database.close().await;
        }
    }
}

/// What one call can reach.
pub(crate) struct Access {
    pub resources: Arc<Resources>,
    pub grants: Arc<Grants>,
    pub call: Call,
    /// The call's share of the host's.
    pub spool: Spool,
}

/// The host's side of one instance.
pub(crate) struct Session {
    pub access: Arc<Access>,
    pub handles: ResourceTable,
    pub memory: MemoryLimit,
    pub skips_cache: bool,
    pub checkpoints: Checkpoints,
    wasi: wasi::Wasi,
}

impl Session {
    pub fn new(access: Arc<Access>) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(Limits::HANDLES);
        let memory = MemoryLimit::new(Arc::clone(&access));
        Self {
            wasi: wasi::Wasi::new(&access),
            access,
            handles,
            memory,
            skips_cache: false,
            checkpoints: Checkpoints::default(),
        }
    }
}

/// Offers every capability, and WASI with nothing granted.
pub(crate) fn link(linker: &mut Linker<Session>) -> wasmtime::Result<()> {
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(linker, LinkOptions::default().checkpoint(true), |session| {
        session
    })?;
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    wasi_guards::link(linker)
}
