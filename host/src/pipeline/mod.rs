//! Turns a message's attachments into text: resolve, save, describe and inject, for all of them at once.

mod attachment;
mod cache;
mod credentials;
mod describe;
mod inject;
mod inline;
mod media;
mod process;
mod request;
mod resolve;
mod single_flight;
mod workspace;

use std::sync::Arc;
use std::time::Instant;

pub use self::attachment::Attachment;
pub(crate) use self::cache::Cache;
pub use self::media::Media;
pub use self::request::{Description, Outcome, Processed, Request, Status, WorkspaceContext};
use self::single_flight::SingleFlight;
pub(crate) use self::workspace::{PruneOptions, StoredFile, Workspace};
use crate::call::Terms;
use crate::capability::Grants;
use crate::error::error;
use crate::registry::Registry;
use crate::sandbox::Sandbox;
use crate::{CallOptions, Config, Manifest, MediaKind, Result};

/// What the host may do with an attachment's own URL: the same as a plugin with this manifest.
const OWN_URL: &str =
    "name = 'own-url'\nversion = '1'\nworld = 'skill'\ndescription = 'Fetches a URL'\npublic_web = true";

/// What the pipeline keeps between messages.
pub(crate) struct Pipeline {
    described: Vec<MediaKind>,
    workspace: Workspace,
    cache: Cache,
    flights: SingleFlight,
    public_web: Arc<Grants>,
}

impl Pipeline {
    pub fn new(config: &Config) -> Result<Self> {
        let manifest = Manifest::parse(OWN_URL).map_err(|cause| error!(InvalidPlugin, "{cause}"))?;
        Ok(Self {
            described: config.describe.clone(),
            workspace: Workspace::new(config.workspace()),
            cache: Cache::new(config.cache.clone(), &config.home),
            flights: SingleFlight::default(),
            public_web: Arc::new(Grants::new(Arc::new(manifest), Default::default(), config)?),
        })
    }

    /// Says where the workspace is, after writing to it.
    pub async fn check_workspace(&self) -> Result<String> {
        self.workspace.check().await
    }

    /// Says where the description cache is, after reading from it.
    pub async fn check_cache(&self) -> Result<String> {
        self.cache.check().await
    }

    pub async fn close(&self) {
        self.cache.close().await;
    }
}

/// The stages, for one request and under its one deadline.
pub(crate) struct Stages {
    pub pipeline: Arc<Pipeline>,
    pub registry: Arc<Registry>,
    pub sandbox: Arc<Sandbox>,
    pub options: CallOptions,
    pub deadline: Instant,
    /// Which chat's share of each queue the request uses.
    pub chat_key: u64,
}

impl Stages {
    /// The parameters of one call under this request's deadline.
    fn create_terms(&self) -> Terms {
        Terms { deadline: Some(self.deadline), chat_key: Some(self.chat_key), ..Terms::from(&self.options) }
    }

    /// `work` is boxed, because copies of so large a future in each caller overflow an unoptimised build's stack.
    fn in_time<T>(&self, what: &str, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        let work = tokio::time::timeout_at(self.deadline.into(), Box::pin(work));
        async move { work.await.unwrap_or_else(|_| Err(self.sandbox.timeout(what))) }
    }
}
