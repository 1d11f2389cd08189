//! Which plugins a host has, what each serves, and the services that they define.

mod asks;
mod built_in;
mod download;
mod installer;
mod reload;
mod review;
mod services;
mod slot;
mod spelling;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::asks::Ask;
pub use self::installer::{Installer, Listing};
pub(crate) use self::reload::Current;
pub use self::review::Review;
use self::services::Services;
use self::slot::Slot;
use self::store::{Index, Store};
use crate::capability::{Grants, Service};
use crate::error::error;
use crate::manifest::Definition;
use crate::{Config, Error, Plugin, PluginFile, Result, World, text};

/// The plugins at one moment. It never changes: a reload makes another.
#[derive(Clone)]
pub(crate) struct Registry {
    config: Arc<Config>,
    /// The built-ins, then the installed. The last to claim a name, channel or media type has it.
    slots: Vec<Arc<Slot>>,
    /// The place in `slots` of the plugin that has each name.
    named: BTreeMap<String, usize>,
    services: Services,
    /// The services that some plugin uses now.
    used: BTreeSet<String>,
    /// Why the installed plugins are unknown.
    damage: Option<Error>,
}

impl Registry {
    /// The built-in and the installed plugins, with the configuration checked against the built-in ones.
    /// It opens no installed file. `guest` is a file that will be granted for one run.
    pub fn new(config: Arc<Config>, guest: Option<&PluginFile>) -> Result<Self> {
        let index = Store::new(&config.home).index();
        let registry = Self::of(config, index.as_ref().unwrap_or(&Index::default()))?;
        for slot in registry.active().filter(|slot| slot.built_in.is_some()) {
            registry.load(slot)?;
        }
        match index {
            Ok(index) => spelling::check(&registry, index.tables, guest)?,
            Err(damage) => return Ok(registry.with_damaged_index(damage)),
        }
        Ok(registry)
    }

    /// Without the index, any stored file may be an approved replacement. So all that those files claim fails with
    /// `damage`, and no built-in plugin serves in a replacement's place.
    fn with_damaged_index(self, damage: Error) -> Self {
        let Self { config, mut slots, .. } = self;
        let entries = Store::new(&config.home).scan_files();
        for entry in entries.unwrap_or_else(|| slots.iter().map(|slot| slot.entry.clone()).collect()) {
            let error = damage.clone().context(format_args!("plugin {:?} is disabled", entry.name));
            slots.push(Slot::failed(entry, error));
        }
        Self { damage: Some(damage), ..Self::assemble(config, slots, &BTreeMap::new()) }
    }

    /// Fails if the index of installed plugins could not be read.
    pub fn check_index(&self) -> Result<()> {
        self.damage.clone().map_or(Ok(()), Err)
    }

    /// The built-in plugins alone, whatever is installed.
    pub fn built_in(config: Arc<Config>) -> Result<Self> {
        Self::of(config, &Index::default())
    }

    fn of(config: Arc<Config>, index: &Index) -> Result<Self> {
        let built_in = built_in::files()?.into_iter().map(Slot::built_in);
        let slots = built_in.chain(index.plugins.iter().cloned().map(Slot::installed)).collect();
        Ok(Self::assemble(config, slots, &index.services))
    }

    fn assemble(config: Arc<Config>, slots: Vec<Arc<Slot>>, installed: &BTreeMap<String, Definition>) -> Self {
        let built_in = slots.iter().flat_map(|slot| &slot.built_in).flat_map(|file| &file.manifest().services);
        // A built-in may use a service that a later one defines.
        let (bare, defined): (Vec<_>, Vec<_>) =
            built_in.map(|(name, grant)| (name, &grant.definition)).partition(|&(_, definition)| definition.is_empty());
        let mut services = Services::default();
        for (name, definition) in defined.into_iter().chain(bare).chain(installed) {
            services.define(name, definition, &config);
        }
        let named = slots.iter().enumerate().map(|(place, slot)| (slot.entry.name.clone(), place)).collect();
        let used = slots.iter().flat_map(|slot| slot.entry.services.iter().cloned()).collect();
        Self { config, slots, named, services, used, damage: None }
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// Gives a file all that its manifest asks for. It does not register it.
    pub fn grant(&self, file: PluginFile) -> Result<Plugin> {
        let manifest = Arc::clone(file.manifest());
        // The unreadable index may define such a service otherwise.
        if let Some(damage) = &self.damage
            && manifest.services.keys().any(|name| self.definition(name).is_none())
        {
            return Err(damage.clone());
        }
        let services = self.services.of(&manifest, &self.config)?;
        Ok(Plugin::new(file, Grants::new(manifest, services, &self.config)?))
    }

    /// This registry, knowing the services of a granted plugin too.
    pub fn with_services_of(mut self: Arc<Self>, plugin: &Plugin) -> Arc<Self> {
        for (name, service) in &plugin.grants().services {
            if !self.used.contains(name) {
                let registry = Arc::make_mut(&mut self);
                registry.services.define(name, &service.definition, &registry.config);
                registry.used.insert(name.clone());
            }
        }
        self
    }

    /// Those that work, in order of name. This opens every file.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.active().filter_map(|slot| self.load(slot).ok())
    }

    /// Why the others do not.
    pub fn faults(&self) -> impl Iterator<Item = Error> {
        self.damage.clone().into_iter().chain(self.active().filter_map(|slot| self.load(slot).err()))
    }

    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.used.iter().filter_map(|name| self.services.get(name))
    }

    pub fn definition(&self, service: &str) -> Option<&Definition> {
        self.services.definition(service)
    }

    /// Whether a plugin has this name, even one that cannot be loaded.
    pub fn contains(&self, name: &str) -> bool {
        self.named.contains_key(name)
    }

    pub fn plugin(&self, name: &str) -> Result<&Plugin> {
        self.load(self.slot(name)?)
    }

    pub fn resolver(&self, channel: &str) -> Option<Result<&Plugin>> {
        self.serving(World::Resolver, channel).map(|slot| self.load(slot))
    }

    /// `media_type` is a MIME type, or `image`, `video`, `audio` or `file`.
    pub fn describer(&self, media_type: &str) -> Option<Result<&Plugin>> {
        self.serving(World::Describer, media_type).map(|slot| self.load(slot))
    }

    /// All that some describer serves.
    pub fn media_types(&self) -> impl Iterator<Item = &String> {
        self.active().filter(|slot| slot.entry.world == World::Describer).flat_map(|slot| &slot.entry.serves)
    }

    /// The slots that have their names, in order of name.
    fn active(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.named.values().map(|&place| &self.slots[place])
    }

    fn serving(&self, world: World, served: &str) -> Option<&Arc<Slot>> {
        let claims = |slot: &Slot| slot.entry.world == world && slot.entry.serves.iter().any(|name| name == served);
        let place = self.named.values().filter(|&&place| claims(&self.slots[place])).max()?;
        Some(&self.slots[*place])
    }

    fn slot(&self, name: &str) -> Result<&Arc<Slot>> {
        let names = || self.named.keys().map(String::as_str);
        let unknown = || match text::near_miss(name, names()) {
            Some(meant) => error!(UnknownPlugin, "no plugin is named {name:?}; did you mean {meant}?"),
            None => error!(
                UnknownPlugin,
                "no plugin is named {:?}; there are: {}",
                text::clip(name, 100),
                text::list(names())
            ),
        };
        self.named.get(name).map(|&place| &self.slots[place]).ok_or_else(|| self.damage.clone().unwrap_or_else(unknown))
    }

    fn file(&self, slot: &Slot) -> Result<PluginFile> {
        slot.built_in.clone().map_or_else(|| Store::new(&self.config.home).file(&slot.entry), Ok)
    }

    fn load<'a>(&self, slot: &'a Slot) -> Result<&'a Plugin> {
        slot.plugin.get_or_init(|| self.grant(self.file(slot)?)).as_ref().map_err(Error::clone)
    }
}
