//! A plugin's place in the registry. Its file is opened only when something asks for the plugin.

use std::sync::{Arc, OnceLock};

use super::store::Entry;
use crate::{Error, Plugin, PluginFile, Result};

pub(super) struct Slot {
    pub entry: Entry,
    /// Without one, the file is in the store.
    pub built_in: Option<PluginFile>,
    pub plugin: OnceLock<Result<Plugin>>,
}

impl Slot {
    pub fn built_in(file: PluginFile) -> Arc<Self> {
        Arc::new(Self { entry: Entry::of(&file), built_in: Some(file), plugin: OnceLock::new() })
    }

    pub fn installed(entry: Entry) -> Arc<Self> {
        Arc::new(Self { entry, built_in: None, plugin: OnceLock::new() })
    }

    pub fn failed(entry: Entry, error: Error) -> Arc<Self> {
        Arc::new(Self { entry, built_in: None, plugin: OnceLock::from(Err(error)) })
    }

    /// Whether its plugin has been loaded without a fault.
    pub fn works(&self) -> bool {
        matches!(self.plugin.get(), Some(Ok(_)))
    }
}
