//! A service's definition joined with the operator's configuration: where it is, and with which secrets.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;

use crate::call::Secrets;
use crate::error::error;
use crate::manifest::{Auth, Definition};
use crate::{Config, Error, Result, config, text};

pub(crate) struct Service {
    pub name: String,
    pub definition: Definition,
    /// In order of preference. Empty when the service is not configured.
    pub providers: Vec<Provider>,
}

pub(crate) struct Provider {
    pub url: Url,
    /// Whether the operator wrote the URL, or saw its very address. A name in a manifest may lead anywhere.
    pub is_vouched_for: bool,
    /// The keys that plugins may read, as a JSON object.
    pub settings: String,
    secrets: BTreeMap<String, String>,
    secrets_in_url: Vec<String>,
}

impl Service {
    pub fn new(name: &str, definition: Definition, config: &Config) -> Result<Self> {
        let providers = match config.services.get(name) {
            Some(tables) => tables.iter().map(|table| Provider::new(name, table, &definition, config)).collect(),
            // A public service may do without a secret, or get one from each attachment.
            None if definition.url.is_some() && (definition.auth.is_none() || definition.from_attachment) => {
                Provider::new(name, &config::Provider::default(), &definition, config).map(|provider| vec![provider])
            }
            None => Ok(Vec::new()),
        }?;
        Ok(Self { name: name.to_owned(), definition, providers })
    }

    /// The values for the definition's secret keys: the attachment's if it has them all, else the
    /// provider's. Empty where the service can do without.
    pub fn credential<'a>(
        &self,
        provider: &'a Provider,
        carried: &'a BTreeMap<String, String>,
    ) -> Result<Vec<&'a str>> {
        let keys = self.definition.secret_keys();
        let all_of =
            |secrets: &'a BTreeMap<_, String>| keys.iter().map(|key| Some(secrets.get(key)?.as_str())).collect();
        let carried: Option<Vec<_>> = self.definition.from_attachment.then(|| all_of(carried)).flatten();
        match carried.or_else(|| all_of(&provider.secrets)) {
            Some(values) => Ok(values),
            None if self.definition.needs_secrets() => Err(self.not_configured()),
            None => Ok(Vec::new()),
        }
    }

    /// Every secret that the operator configured for it.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.providers.iter().flat_map(Provider::secrets)
    }

    /// The parts of its credentials, configured or carried, that only name an account; and the parts of its URLs'
    /// paths that may be either.
    pub fn ids<'a>(&'a self, carried: &'a BTreeMap<String, String>) -> impl Iterator<Item = &'a str> {
        let keys = self.id_keys();
        let credentials = self.providers.iter().map(|provider| &provider.secrets).chain([carried]);
        let ids = credentials.flat_map(move |values| keys.iter().filter_map(|key| values.get(key)));
        let in_paths = self.providers.iter().flat_map(|provider| Secrets::in_path(provider.url.path()));
        ids.map(String::as_str).chain(in_paths.filter(|part| !self.secrets().any(|secret| secret.contains(part))))
    }

    /// The keys of its credential that only name an account.
    pub fn id_keys(&self) -> &[String] {
        if let Some(Auth::Token(token)) = &self.definition.auth { &token.ids } else { &[] }
    }

    pub fn not_configured(&self) -> Error {
        let url = self.definition.url.is_none().then_some("url");
        let secrets = self.definition.secret_keys().iter().filter(|_| self.definition.needs_secrets());
        let name = &self.name;
        let keys = url.into_iter().chain(secrets.map(String::as_str)).map(|key| format!("services.{name}.{key}"));
        error!(
            NotConfigured,
            "the service {name} is not configured; set {}, and restart any running server",
            text::list(keys)
        )
    }
}

impl Provider {
    fn new(service: &str, table: &config::Provider, definition: &Definition, config: &Config) -> Result<Self> {
        let (mut settings, mut secrets) = (Map::new(), BTreeMap::new());
        for (key, value) in &table.values {
            let wrong = |cause: &str| config.error(&format!("services.{service}.{key}"), cause);
            if definition.settings.contains(key) {
                settings.insert(key.clone(), value.clone());
            } else if definition.secret_keys().contains(key) {
                let secret = match value {
                    Value::String(text) => text.trim().to_owned(),
                    Value::Number(number) if !number.is_f64() => number.to_string(),
                    _ => return Err(wrong("expected text in quotes")),
                };
                secrets.extend((!secret.is_empty()).then(|| (key.clone(), secret)));
            } else {
                let known = definition.secret_keys().iter().chain(&definition.settings).map(String::as_str);
                return Err(wrong(&format!(
                    "unknown key; this service takes {}",
                    text::list(["url"].into_iter().chain(known))
                )));
            }
        }
        let url = table.url.as_ref().or(definition.url.as_ref());
        let url = url.ok_or_else(|| config.error(&format!("services.{service}"), "`url` is missing"))?;
        Ok(Self {
            url: url.clone(),
            is_vouched_for: table.url.is_some() || url.domain().is_none_or(|name| name == "localhost"),
            settings: Value::Object(settings).to_string(),
            secrets,
            secrets_in_url: secrets_in(url),
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.values().chain(&self.secrets_in_url).map(String::as_str)
    }

    /// The real URL of a path and query that a plugin asked for.
    pub fn locate(&self, path: &str, query: Option<&str>) -> Url {
        let mut url = self.url.clone();
        url.set_path(&[self.url.path().trim_end_matches('/'), path].concat());
        match (query, self.url.query()) {
            (Some(asked), Some(configured)) => url.set_query(Some(&format!("{configured}&{asked}"))),
            (asked, configured) => url.set_query(asked.or(configured)),
        }
        url
    }

    /// The path of `url` below this provider, if it is there.
    pub fn path_of<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let path = url.path().strip_prefix(self.url.path().trim_end_matches('/'))?;
        (path.starts_with('/') && url.origin() == self.url.origin()).then_some(path)
    }
}

/// A URL's password, or else its user; the `Basic` header that they become; and its query's credentials.
fn secrets_in(url: &Url) -> Vec<String> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let query = url.query_pairs().filter(|(name, _)| Secrets::is_name_of_one(name));
    let mut secrets: Vec<_> = query.map(|(_, value)| value.into_owned()).collect();
    let secret = url.password().unwrap_or(url.username());
    if !secret.is_empty() {
        let login = format!("{}:{}", decode(url.username()), decode(url.password().unwrap_or_default()));
        secrets.extend([decode(secret), base64_simd::STANDARD.encode_to_string(login)]);
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_a_manifest_gives_is_not_trusted_to_lead_inside() {
        let is_vouched_for = |config: &str, url: &str| {
            let definition = Definition { url: url.parse().ok(), ..Definition::default() };
            Service::new("a", definition, &Config::parse(config).unwrap()).unwrap().providers[0].is_vouched_for
        };
        assert!(!is_vouched_for("", "https://a.example") && !is_vouched_for("services.a = {}", "https://a.example"));
        assert!(is_vouched_for("services.a.url = 'http://inside'", "https://a.example"));
        assert!(is_vouched_for("", "http://127.0.0.1:9"));
    }
}
