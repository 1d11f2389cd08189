//! Where the pipeline keeps attachments and descriptions.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Database;
use super::document::Places;
use crate::Result;

const S3_SCHEME: &str = "s3://";

/// The `workspace` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"…\" }")]
pub(super) struct WorkspaceTable {
    url: String,
    #[serde(default)]
    options: BTreeMap<String, Value>,
}

/// Its `Display` is where saved files are said to be.
#[derive(Clone)]
pub(crate) enum WorkspaceLocation {
    Folder(PathBuf),
    /// With `object_store`'s options, which may hold secrets.
    Store(Url, Vec<(AmazonS3ConfigKey, String)>),
}

/// The `cache` table.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CacheTable {
    url: Option<String>,
    days: f64,
}

#[derive(Clone)]
pub(crate) struct CacheSettings {
    /// Without one, SQLite in the home folder.
    pub database: Option<Database>,
    /// Zero turns the cache off.
    pub lifetime: Duration,
}

impl WorkspaceTable {
    pub fn check(self, base: &Path, places: &Places) -> Result<WorkspaceLocation> {
        let url_error = |cause: &str| places.error("workspace.url", cause);
        let text = self.url.trim();
        if !text.get(..S3_SCHEME.len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case(S3_SCHEME)) {
            return super::parse_local_path(base, text)
                .map(WorkspaceLocation::Folder)
                .map_err(|cause| url_error(&cause));
        }
        let url = Url::parse(text).ok().filter(is_bucket_url).ok_or_else(|| {
            url_error("expected s3://BUCKET/PREFIX; the endpoint and the credentials go in workspace.options")
        })?;
        let options = self.options.into_iter().map(|(name, value)| {
            parse_option(&name, &value).map_err(|cause| places.error(&format!("workspace.options.{name}"), cause))
        });
        Ok(WorkspaceLocation::Store(url, options.collect::<Result<_>>()?))
    }
}

/// Whether `url` has a bucket, a valid prefix and nothing else. Any other part would be ignored, and yet be shown in
/// each `workspace_path`.
fn is_bucket_url(url: &Url) -> bool {
    url.host_str().is_some_and(|bucket| !bucket.is_empty() && bucket == url.authority())
        && url[url::Position::AfterPath..].is_empty()
        && object_store::path::Path::from_url_path(url.path()).is_ok()
}

/// The error never quotes `value`, which may be a secret.
fn parse_option(name: &str, value: &Value) -> Result<(AmazonS3ConfigKey, String), String> {
    let key = name.parse().map_err(|_| {
        "unknown key; the usual ones are endpoint, region, access_key_id, secret_access_key, allow_http and \
         virtual_hosted_style_request"
    })?;
    let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if matches!(key, AmazonS3ConfigKey::Endpoint | AmazonS3ConfigKey::S3Endpoint) {
        super::service_url(&value)?;
    }
    Ok((key, value))
}

impl fmt::Display for WorkspaceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Store(url, _) => url.fmt(f),
        }
    }
}

impl Default for CacheTable {
    fn default() -> Self {
        Self { url: None, days: 30.0 }
    }
}

impl CacheTable {
    pub fn check(self, base: &Path, places: &Places) -> Result<CacheSettings> {
        let database = match self.url.map(|url| Database::parse(&url, base)).transpose() {
            Ok(Some(Database::MySql(_))) => Err("the cache can be in SQLite or PostgreSQL only".to_owned()),
            other => other,
        };
        Ok(CacheSettings {
            database: database.map_err(|cause| places.error("cache.url", cause))?,
            lifetime: Duration::try_from_secs_f64(self.days * 86_400.0)
                .map_err(|_| places.error("cache.days", "must be 0 or more"))?,
        })
    }
}
