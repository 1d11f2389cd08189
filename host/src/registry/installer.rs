//! Adds, lists and removes the plugins in a home folder.

use std::sync::Arc;

use serde::Serialize;

use super::review::{self, Plan};
use super::store::Store;
use super::{Registry, Review, download};
use crate::error::bail;
use crate::sandbox::{Lifetime, Sandbox};
use crate::{Config, Error, PluginFile, Result, World};

/// The plugins installed in a configuration's home folder. Many processes may use one at once, and
/// each long-lived [`Host`](crate::Host) on that folder follows the changes.
///
/// It needs no host, so it works when a plugin or its configuration is broken. Its methods block.
#[derive(Debug)]
pub struct Installer {
    config: Arc<Config>,
}

/// One plugin in a list.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Its name.
    pub name: String,
    /// Its author's version of it.
    pub version: String,
    /// What kind of plugin it is.
    pub world: World,
    /// The SHA-256 of its file, in hexadecimal.
    pub sha256: String,
    /// Whether it came with chatdock.
    pub built_in: bool,
    /// Whether a later plugin has taken its name.
    pub replaced: bool,
    /// The channels or media types that it serves now.
    pub serves: Vec<String>,
    /// Why it cannot be called.
    pub fault: Option<Error>,
}

impl Installer {
    /// Reads nothing yet.
    pub fn new(config: Config) -> Self {
        Self { config: Arc::new(config) }
    }

    /// Every plugin, the built-in ones first. Each installed file is checked against its approval.
    pub fn list(&self) -> Result<Vec<Listing>> {
        let registry = self.registry()?;
        let listings = registry.slots.iter().enumerate().map(|(place, slot)| {
            let (entry, replaced) = (slot.entry.clone(), registry.named[&slot.entry.name] != place);
            let has = |served: &String| registry.serving(entry.world, served).is_some_and(|s| Arc::ptr_eq(s, slot));
            Listing {
                serves: entry.serves.into_iter().filter(has).collect(),
                name: entry.name,
                version: entry.version,
                world: entry.world,
                sha256: entry.sha256,
                built_in: slot.built_in.is_some(),
                replaced,
                fault: if replaced { None } else { registry.load(slot).err() },
            }
        });
        Ok(listings.collect())
    }

    /// The file of the built-in or installed plugin of that name.
    pub fn file(&self, name: &str) -> Result<PluginFile> {
        let registry = self.registry()?;
        registry.file(registry.slot(name)?)
    }

    /// Fetches a file from a URL that the operator gave. Unlike the other methods, it needs a Tokio runtime.
    pub async fn download(url: &str) -> Result<PluginFile> {
        download::plugin(url).await
    }

    /// What adding a file would mean, without running it. Fails if it can never be added here.
    pub fn review(&self, file: &PluginFile, replace: bool) -> Result<Review> {
        Ok(review::plan(&self.config, self.store().index()?, file, replace)?.review)
    }

    /// Installs or upgrades a plugin, if `approve` agrees to its review and it compiles. Says whether it did.
    ///
    /// Without `replace`, a file that would take anything over is refused.
    pub fn add(&self, file: &PluginFile, replace: bool, approve: impl FnOnce(&Review) -> bool) -> Result<bool> {
        let (store, name) = (self.store(), &file.manifest().name);
        let Plan { review, index, .. } = review::plan(&self.config, store.index()?, file, replace)?;
        if !replace && !review.takeovers.is_empty() {
            let taken = review.takeovers.join(", and ");
            bail!(InvalidPlugin, "plugin {name:?} would take over {taken}; if you mean that, add it with --replace");
        }
        let plugin = Registry::of(Arc::clone(&self.config), &index)?.grant(file.clone())?;
        if !approve(&review) {
            return Ok(false);
        }
        // A server's engine is the stricter one. This also fills the compile cache for every host.
        let mut config = Config::clone(&self.config);
        config.limits = config.limits.for_one_call();
        Sandbox::new(&config, Lifetime::Long)?.prepare_blocking(&plugin)?;

        let lock = store.lock()?;
        let plan = review::plan(&self.config, store.index()?, file, replace)?;
        let asks_no_more = plan.review.new.iter().all(|ask| review.new.contains(ask) || review.approved.contains(ask));
        if !asks_no_more || plan.review.takeovers.iter().any(|taken| !review.takeovers.contains(taken)) {
            bail!(Busy, "the installed plugins changed while {name:?} was reviewed; add it again");
        }
        lock.put(file)?;
        // A process that has just read the old index may still open the old file.
        lock.commit(&plan.index, plan.upgraded.as_ref()).map(|()| true)
    }

    /// Removes an installed plugin and its approval. What it took from other plugins is theirs again.
    pub fn remove(&self, name: &str) -> Result<()> {
        let store = self.store();
        let lock = store.lock()?;
        let mut index = store.index()?;
        let Some(place) = index.plugins.iter().rposition(|entry| entry.name == name) else {
            Registry::of(Arc::clone(&self.config), &index)?.slot(name)?;
            bail!(InvalidPlugin, "plugin {name:?} is built in; it can be replaced, but not removed");
        };
        index.plugins.remove(place);
        lock.commit(&index, None)
    }

    fn store(&self) -> Store {
        Store::new(&self.config.home)
    }

    fn registry(&self) -> Result<Registry> {
        Registry::of(Arc::clone(&self.config), &self.store().index()?)
    }
}
