//! What adding a file would mean: what it may do, what is new in that, and what it takes from other plugins.

use std::sync::Arc;

use super::store::{Entry, Index, Store};
use super::{Registry, services, spelling};
use crate::manifest::{Auth, Definition};
use crate::{Ask, Config, MediaKind, PluginFile, Result, World, text};

/// What an operator approves by adding a file.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Review {
    /// The installed version that it upgrades.
    pub upgrades: Option<String>,
    /// What it asks for beyond what that version was given: all, if it is no upgrade.
    pub new: Vec<Ask>,
    /// What it asks for that is approved already.
    pub approved: Vec<Ask>,
    /// What it takes over, in plain words. Each needs the operator's leave to replace.
    pub takeovers: Vec<String>,
}

/// A review, with what the store holds once it is approved.
pub(super) struct Plan {
    pub review: Review,
    pub index: Index,
    pub upgraded: Option<Entry>,
}

/// With `replace`, an upgrade also takes back what later plugins took from it.
pub(super) fn plan(config: &Arc<Config>, mut index: Index, file: &PluginFile, replace: bool) -> Result<Plan> {
    let (registry, entry) = (Registry::of(Arc::clone(config), &index)?, Entry::of(file));
    let is_same = |other: &Entry| other.name == entry.name && other.world == entry.world;
    let place = index.plugins.iter().position(is_same);
    let upgraded = place.map(|place| index.plugins.remove(place));
    let mut takeovers = takeovers(&registry, &entry, upgraded.as_ref().filter(|_| !replace));

    let mut asks = file.manifest().asks();
    let mut definitions = Vec::new();
    for (name, grant) in &file.manifest().services {
        let (definition, known) = (&grant.definition, registry.definition(name));
        if let Some(known) = known {
            let mut others = registry.slots.iter().filter(|slot| slot.built_in.is_some() || !is_same(&slot.entry));
            if let Some(user) = others.find(|slot| slot.entry.services.contains(name)) {
                match definition.find_conflict(known) {
                    Some(key) => return Err(services::conflict_error(name, key, Some(&user.entry.name))),
                    None => continue,
                }
            }
            if definition.is_empty() || definition == known {
                continue;
            }
            // With no other user, even a compatible definition replaces the stored one, so that an upgrade can narrow it.
            takeovers.push(format!(
                "the service {name}, which it defines anew (its url, auth, settings, check, from_attachment or recipients differs)"
            ));
        }
        definitions.extend(what_it_decides(config, name, definition, known));
        index.services.insert(name.clone(), definition.clone());
    }

    // An old file that cannot be read vouches for nothing.
    let old_file = upgraded.as_ref().and_then(|old| Store::new(&config.home).file(old).ok());
    let before = old_file.map(|old| old.manifest().asks()).unwrap_or_default();
    let approved = asks.extract_if(.., |ask| before.contains(ask)).collect();
    let upgrades = upgraded.as_ref().map(|old| old.version.clone());

    if let Some(old) = &upgraded {
        let added = entry.serves.iter().filter(|served| !old.serves.contains(served));
        asks.extend(
            added.map(|served| Ask {
                text: text::one_line(&format!("be given the attachments of {served}")),
                broad: true,
            }),
        );
    }

    index.tables.extend(spelling::tables(file.manifest()));
    index.plugins.insert(place.filter(|_| !replace).unwrap_or(index.plugins.len()), entry);
    Ok(Plan { review: Review { upgrades, new: [definitions, asks].concat(), approved, takeovers }, index, upgraded })
}

/// What `entry` claims that another plugin has now, less what its `old` version claimed too.
fn takeovers(registry: &Registry, entry: &Entry, old: Option<&Entry>) -> Vec<String> {
    let mut taken = Vec::new();
    if let (Ok(holder), None) = (registry.slot(&entry.name), old) {
        let Entry { name, world, .. } = &holder.entry;
        if holder.built_in.is_some() {
            taken.push(format!("the name of the built-in {world} {name}"));
        } else if *world != entry.world {
            taken.push(format!("the name of the installed {world} {name}"));
        }
    }
    for served in entry.serves.iter().filter(|served| !old.is_some_and(|old| old.serves.contains(served))) {
        let is_describer = entry.world == World::Describer;
        // A MIME type is taken from whichever plugin describes its whole kind.
        let kind = is_describer.then(|| MediaKind::from_word(served).unwrap_or(MediaKind::File).to_string());
        let holder = registry.serving(entry.world, served).or_else(|| registry.serving(entry.world, &kind?));
        if let Some(holder) = holder.filter(|holder| holder.entry.name != entry.name) {
            let what = if is_describer { "media type" } else { "channel" };
            taken.push(format!("the {what} {} from plugin {}", text::one_line(served), holder.entry.name));
        }
    }
    taken
}

/// Whoever defines a service decides what becomes of the values in the operator's table for it.
fn what_it_decides(config: &Config, name: &str, definition: &Definition, known: Option<&Definition>) -> Vec<Ask> {
    let configured = config.services.get(name).map_or(&[][..], Vec::as_slice);
    let held = |keys: &[String]| {
        let is_held = configured.iter().any(|table| keys.iter().any(|key| table.values.contains_key(key)));
        if is_held { ", which you have ALREADY configured," } else { "" }
    };
    let place = |definition: &Definition| match &definition.url {
        Some(url) => format!("{url} (unless you set services.{name}.url)"),
        None => format!("the URL that you set in services.{name}.url"),
    };

    let mut asks = Vec::new();
    if let keys @ [_, ..] = definition.secret_keys() {
        let (list, until_now) = (text::list(keys), known.map(|known| format!("; until now it was {}", place(known))));
        asks.push(format!(
            "decide that the secret {list} of services.{name}{} goes to {}{}",
            held(keys),
            place(definition),
            until_now.unwrap_or_default()
        ));
        if definition.from_attachment {
            asks.push(format!("have {list} taken out of EVERY channel's attachments, as a secret"));
        }
    }
    let ids = if let Some(Auth::Token(token)) = &definition.auth { &token.ids[..] } else { &[] };
    if let keys @ [_, ..] = [&definition.settings, ids].concat().as_slice() {
        asks.push(format!("decide that {} of services.{name}{} is NO secret", text::list(keys), held(keys)));
    }
    asks.iter().map(|text| Ask { text: text::one_line(text), broad: true }).collect()
}
