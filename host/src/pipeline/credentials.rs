//! Removes an attachment's credentials before any plugin or result can see them.

use serde_json::Value;

use super::{Attachment, Stages};
use crate::Plugin;
use crate::call::{Secrets, Strength, Terms};
use crate::capability::Service;

/// An attachment without its credentials.
pub(super) struct Prepared {
    pub attachment: Attachment,
    /// Holds the credentials.
    pub terms: Terms,
    /// Its own URL as it came, with any secret in it.
    pub url: Option<String>,
}

impl Stages {
    /// Removes the credentials of the channel that serves the attachment: that of its `source`, of `channel`, or of
    /// `resolver`. In another channel's attachment, a field of the same name is ordinary data.
    pub(super) fn prepare(
        &self,
        mut attachment: Attachment,
        channel: Option<&str>,
        resolver: Option<&Plugin>,
    ) -> Prepared {
        let by_channel = attachment.get_channels(channel).filter_map(|name| self.registry.resolver(&name)?.ok());
        let resolvers: Vec<_> = by_channel.chain(resolver).collect();
        let all_services = || self.registry.services().filter(|service| service.definition.from_attachment);
        // With no resolver the channel is unknown, so any channel's secret counts, but no account's id.
        let is_own = |service: &&Service| {
            resolvers.is_empty() || resolvers.iter().any(|plugin| plugin.grants().services.contains_key(&service.name))
        };

        let mut terms = self.create_terms();
        let is_inline = matches!(attachment.inline(), Some(("url", _)));
        let url = attachment.text("url").filter(|_| !is_inline).map(str::to_owned);
        for service in all_services().filter(is_own) {
            for key in service.definition.secret_keys() {
                let is_id = service.id_keys().contains(key);
                if !(is_id && resolvers.is_empty()) {
                    terms.carried.extend(attachment.text(key).map(|value| (key.clone(), value.to_owned())));
                    remove_key(attachment.json_mut(), key, (!is_id).then_some(&terms.secrets));
                }
            }
        }
        // A link may hold a carried credential, however short. Only a strong secret is looked for elsewhere.
        mask_fields(&mut attachment, &terms.secrets, is_link, Strength::Common);
        for service in all_services() {
            let is_id = |secret: &&str| service.ids(&terms.carried).any(|id| id == *secret);
            service.secrets().filter(|secret| !is_id(secret)).for_each(|secret| terms.secrets.add(secret));
        }
        mask_fields(&mut attachment, &terms.secrets, |_| true, Strength::Strong);
        Prepared { attachment, terms, url }
    }
}

/// Removes the fields that are named `key`, at any depth, and adds their values to `secrets`.
fn remove_key(json: &mut Value, key: &str, secrets: Option<&Secrets>) {
    match json {
        Value::Object(fields) => fields.retain(|name, value| {
            let is_credential = key.eq_ignore_ascii_case(name);
            match (value.as_str(), secrets) {
                (Some(secret), Some(secrets)) if is_credential => secrets.add(secret.trim()),
                _ => remove_key(value, key, secrets),
            }
            !is_credential
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| remove_key(item, key, secrets)),
        _ => {}
    }
}

/// Masks the selected fields. The inline data is the user's bytes, so it is never masked.
fn mask_fields(
    attachment: &mut Attachment,
    secrets: &Secrets,
    is_selected: fn(&Value) -> bool,
    min_strength: Strength,
) {
    let inline_field = attachment.inline().map(|(name, _)| name);
    match attachment.json_mut() {
        Value::Object(fields) => {
            for (_, value) in fields.iter_mut().filter(|(name, _)| Some(name.as_str()) != inline_field) {
                if is_selected(value) {
                    secrets.mask_strings(value, min_strength);
                }
            }
        }
        malformed => _ = secrets.mask_strings(malformed, min_strength),
    }
}

fn is_link(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with('/') || text.contains("://"))
}
