//! Catches a misspelt table in the configuration, which would otherwise be left unused without a word.

use std::collections::BTreeSet;

use super::Registry;
use crate::{Manifest, PluginFile, Result, text};

/// The dotted names of the configuration's tables that a plugin uses.
pub(super) fn tables(manifest: &Manifest) -> impl Iterator<Item = String> {
    let services = manifest.services.keys().map(|name| format!("services.{name}"));
    let folders = manifest.folders.iter().map(|name| format!("folders.{name}"));
    services.chain(folders).chain([format!("plugins.{}", manifest.name)])
}

/// A table may be for a plugin that is not here yet, but one whose name is nearly a built-in's is a slip.
/// An installed plugin's names are never suggested, so that installing one cannot stop the host.
pub(super) fn check(registry: &Registry, mut known: BTreeSet<String>, guest: Option<&PluginFile>) -> Result<()> {
    let config = &registry.config;
    let built_in: BTreeSet<_> =
        registry.slots.iter().flat_map(|slot| &slot.built_in).flat_map(|file| tables(file.manifest())).collect();
    known.extend(guest.into_iter().flat_map(|file| tables(file.manifest())));

    let sections: [(_, Vec<_>); 3] = [
        ("services.", config.services.keys().collect()),
        ("plugins.", config.plugins.keys().collect()),
        ("folders.", config.folders.keys().collect()),
    ];
    for (section, names) in sections {
        for name in names {
            let table = format!("{section}{name}");
            if !built_in.contains(&table)
                && !known.contains(&table)
                && let Some(meant) = text::near_miss(name, built_in.iter().filter_map(|t| t.strip_prefix(section)))
            {
                return Err(config.error(&table, format_args!("unknown name; did you mean {meant}?")));
            }
        }
    }
    Ok(())
}
