//! A service in a manifest: the routes asked of it, and how its credential is presented.

use std::collections::BTreeMap;

use http::{HeaderName, Method};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::ContextKey;
use super::route::Route;
use crate::config;

/// What a plugin may ask of one service.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Table")]
pub(crate) struct ServiceGrant {
    pub routes: Vec<Route>,
    /// JSON pointers into each request's body, with the part of the context that must stand there.
    pub pin: BTreeMap<String, ContextKey>,
    /// What the plugin is answered in a dry run.
    pub dry_run_reply: Option<String>,
    pub definition: Definition,
}

/// What a service is, whoever uses it. The first plugin to name a service fixes this for all.
/// The index of installed plugins stores it in this form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// Where it lives unless the operator says otherwise.
    pub url: Option<Url>,
    pub auth: Option<Auth>,
    /// The keys of the operator's table that plugins may read.
    pub settings: Vec<String>,
    /// Whether an attachment may carry the credential, under the same keys.
    pub from_attachment: bool,
    /// A path whose GET does nothing but test the credential, for `chatdock doctor`.
    pub check: Option<String>,
    /// For each route, the JSON pointer to the body's field that selects the chat.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub recipients: BTreeMap<Route, String>,
}

/// How the host presents the credential. Each `secret` is a key of the operator's table for the service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Auth {
    Bearer(String),
    Header {
        name: String,
        secret: String,
        #[serde(default)]
        prefix: String,
    },
    /// Into the path, straight after whichever of these starts it.
    Path {
        secret: String,
        after: Vec<String>,
    },
    Token(TokenAuth),
}

/// A bearer token that the host gets in exchange for the operator's secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenAuth {
    /// The path to POST the secrets to, as a JSON object.
    pub path: String,
    pub secrets: Vec<String>,
    /// Those of `secrets` that only name the account, and so are left as they are in a user's file.
    #[serde(default)]
    pub ids: Vec<String>,
    /// JSON pointers into that reply.
    pub token_at: String,
    pub seconds_at: String,
    /// A failed response means "get a new token" when it has one of these values at this pointer.
    pub expired_at: String,
    pub expired: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    routes: Vec<Route>,
    #[serde(default)]
    pin: BTreeMap<String, ContextKey>,
    dry_run_reply: Option<String>,
    url: Option<String>,
    auth: Option<Auth>,
    #[serde(default)]
    settings: Vec<String>,
    #[serde(default)]
    from_attachment: bool,
    check: Option<String>,
    #[serde(default)]
    recipients: BTreeMap<Route, String>,
}

impl ServiceGrant {
    pub fn allows(&self, method: &Method, path: &str) -> bool {
        self.routes.iter().any(|route| route.matches(method, path))
    }
}

impl Auth {
    /// Whether `known` presents the same secrets in the same way.
    fn is_compatible_with(&self, known: &Self) -> bool {
        match (self, known) {
            (Self::Path { secret, after }, Self::Path { secret: known_secret, after: known_after }) => {
                secret == known_secret && is_subset(after, known_after)
            }
            // The other fields only describe the service's replies.
            (Self::Token(token), Self::Token(known)) => {
                token.path == known.path && token.secrets == known.secrets && is_subset(&token.ids, &known.ids)
            }
            _ => self == known,
        }
    }
}

fn is_subset(items: &[String], superset: &[String]) -> bool {
    items.iter().all(|item| superset.contains(item))
}

impl Definition {
    /// Whether the manifest only uses the service, and defines nothing about it.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The first key whose value contradicts `known` or adds to it. With none, the two are compatible, and the host
    /// uses `known`. A subset is compatible, so that a service can gain keys after a plugin has copied its definition.
    /// `check` is not compared: a plugin cannot observe it.
    pub fn find_conflict(&self, known: &Self) -> Option<&'static str> {
        let Self { url, auth, settings, from_attachment, check: _, recipients } = self;
        let is_auth_compatible = |auth: &Auth| known.auth.as_ref().is_some_and(|known| auth.is_compatible_with(known));
        let comparisons = [
            ("url", url.is_none() || *url == known.url),
            ("auth", auth.as_ref().is_none_or(is_auth_compatible)),
            ("settings", is_subset(settings, &known.settings)),
            ("from_attachment", !from_attachment || known.from_attachment),
            ("recipients", recipients.iter().all(|(route, pointer)| known.recipients.get(route) == Some(pointer))),
        ];
        comparisons.into_iter().find(|(_, is_compatible)| !is_compatible).map(|(key, _)| key)
    }

    /// The keys of the operator's table that hold the credential.
    pub fn secret_keys(&self) -> &[String] {
        match &self.auth {
            None => &[],
            Some(Auth::Bearer(secret) | Auth::Header { secret, .. } | Auth::Path { secret, .. }) => {
                std::slice::from_ref(secret)
            }
            Some(Auth::Token(token)) => &token.secrets,
        }
    }

    /// A header may be left out for a server that the operator runs. A public service always wants one.
    pub fn needs_secrets(&self) -> bool {
        self.url.is_some() || matches!(self.auth, Some(Auth::Path { .. } | Auth::Token(_)))
    }
}

impl TryFrom<Table> for ServiceGrant {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let Table { routes, pin, dry_run_reply, url, auth, settings, from_attachment, check, recipients } = table;
        let url = url.as_deref().map(config::service_url).transpose().map_err(|cause| format!("`url`: {cause}"))?;
        let definition = Definition { url, auth, settings, from_attachment, check, recipients };
        if let Some(route) = definition.recipients.keys().find(|route| route.has_wildcard()) {
            return Err(format!("`recipients` cannot list {route}: a wildcard also matches routes with other fields"));
        }

        let mut rooted: Vec<_> = pin.keys().chain(&definition.check).chain(definition.recipients.values()).collect();
        match &definition.auth {
            Some(Auth::Header { name, .. }) if name.parse::<HeaderName>().is_err() => {
                return Err(format!("{name:?} is no header name"));
            }
            Some(Auth::Path { after, .. }) => rooted.extend(after),
            Some(Auth::Token(token)) => {
                rooted.extend([&token.path, &token.token_at, &token.seconds_at, &token.expired_at])
            }
            _ => {}
        }
        if let Some(text) = rooted.into_iter().find(|text| !text.starts_with('/')) {
            return Err(format!("{text:?} must start with `/`"));
        }
        if let Some(key) =
            definition.settings.iter().find(|&key| key == "url" || definition.secret_keys().contains(key))
        {
            return Err(format!("`settings` cannot list {key:?}: no plugin reads a service's URL or secrets"));
        }
        Ok(Self { routes, pin, dry_run_reply, definition })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;

    fn generate_definition() -> impl Strategy<Value = Definition> {
        let keys = || subsequence(["a", "b"].map(String::from).to_vec(), 0..=2);
        let auth = (0..3, select(&["a", "b"]), keys()).prop_map(|(kind, secret, after)| match kind {
            0 => None,
            1 => Some(Auth::Bearer(secret.to_owned())),
            _ => Some(Auth::Path { secret: secret.to_owned(), after }),
        });
        let url = select(&["", "https://a.example", "https://b.example"]).prop_map(|url| url.parse().ok());
        (url, auth, keys(), any::<bool>()).prop_map(|(url, auth, settings, from_attachment)| Definition {
            url,
            auth,
            settings,
            from_attachment,
            ..Definition::default()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

        #[test]
        fn a_compatible_definition_adds_nothing(copy in generate_definition(), known in generate_definition()) {
            if copy.find_conflict(&known).is_none() {
                prop_assert!(copy.url.iter().all(|url| known.url.as_ref() == Some(url)));
                prop_assert!(is_subset(copy.secret_keys(), known.secret_keys()));
                prop_assert!(is_subset(&copy.settings, &known.settings));
                prop_assert!(copy.from_attachment <= known.from_attachment);
            }
        }

        #[test]
        fn a_copy_stays_compatible_when_the_service_gains_keys(copy in generate_definition()) {
            let mut known = Definition { check: Some("/health".to_owned()), from_attachment: true, ..copy.clone() };
            known.settings.insert(0, "c".to_owned());
            prop_assert_eq!(copy.find_conflict(&known), None);
        }
    }
}
