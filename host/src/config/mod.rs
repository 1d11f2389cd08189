//! The operator's settings, read once and checked, so that later code can trust them.

mod connect;
mod database;
mod document;
mod limits;
mod locations;
mod storage;
mod syntax;
mod variables;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use url::Url;

pub(crate) use self::connect::{build_mysql_options, build_postgres_options};
pub(crate) use self::database::Database;
use self::document::Places;
pub use self::limits::Limits;
pub(crate) use self::locations::service_url;
use self::locations::{check_path_text, parse_local_path};
pub(crate) use self::storage::{CacheSettings, WorkspaceLocation};
use self::storage::{CacheTable, WorkspaceTable};
use crate::error::error;
use crate::{Error, MediaKind, Result, home, text};

/// Everything that the operator decides. `docs/configuration.md` lists the keys.
#[derive(Clone)]
pub struct Config {
    pub(crate) home: PathBuf,
    /// The absolute path of the file that was loaded.
    pub(crate) file: Option<PathBuf>,
    pub(crate) database: Option<Database>,
    pub(crate) folders: BTreeMap<String, Folder>,
    /// Each service's providers, in order of preference.
    pub(crate) services: BTreeMap<String, Vec<Provider>>,
    /// Each plugin's settings.
    pub(crate) plugins: BTreeMap<String, Map<String, Value>>,
    pub(crate) network: Network,
    pub(crate) limits: Limits,
    pub(crate) describe: Vec<MediaKind>,
    pub(crate) cache: CacheSettings,
    workspace: Option<WorkspaceLocation>,
    places: Places,
}

/// A folder that plugins may be granted.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Folder {
    pub path: PathBuf,
    /// The same folder's path on the machine that shares it.
    pub remote: Option<String>,
}

/// One place that offers a service. Only the service's definition can tell secrets from settings.
#[derive(Clone, Default)]
pub(crate) struct Provider {
    pub url: Option<Url>,
    pub values: Map<String, Value>,
}

/// Exceptions to the address rules.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    #[serde(deserialize_with = "deserialize_networks")]
    pub allow_addresses: Vec<IpNet>,
    pub public_web_via_proxy: bool,
}

/// A single address is a network of one.
fn deserialize_networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let parse_network = |(index, text): (usize, &String)| {
        text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
            serde::de::Error::custom(format_args!(
                "network.allow_addresses: item {} must be an IP address or a network such as 10.1.0.0/16, \
                 with no host name or port",
                index + 1
            ))
        })
    };
    Vec::<String>::deserialize(deserializer)?.iter().enumerate().map(parse_network).collect()
}

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    database: Option<Location>,
    describe: Option<Vec<MediaKind>>,
    workspace: Option<WorkspaceTable>,
    cache: CacheTable,
    folders: BTreeMap<String, Folder>,
    services: BTreeMap<String, Value>,
    plugins: BTreeMap<String, Map<String, Value>>,
    network: Network,
    limits: Limits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"…\" }")]
struct Location {
    url: String,
}

impl Config {
    /// Reads `file`, else the file that `CHATDOCK_CONFIG` names, else `chatdock.toml` in the home folder.
    /// Only the last may be missing.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let file = match Self::named_file(file) {
            Some(file) => file,
            None => match find_default_file(&home::locate()?) {
                Some(file) => file,
                None => return Self::parse(""),
            },
        };
        let unreadable = |cause: &dyn fmt::Display| {
            error!(InvalidConfig, "cannot read the configuration {}: {cause}", file.display())
        };
        let bytes = fs::read(&file).map_err(|cause| match find_dangling_link(&file) {
            Some(link) => unreadable(&format_args!("{} is a symbolic link whose target is missing", link.display())),
            None => unreadable(&cause),
        })?;
        let config = Self::read(&text::decode(&bytes).map_err(|cause| unreadable(&cause))?, &file)?;
        Ok(Self { file: Some(std::path::absolute(&file).map_err(|cause| unreadable(&cause))?), ..config })
    }

    /// `file`, else the file that `CHATDOCK_CONFIG` names.
    pub fn named_file(file: Option<&Path>) -> Option<PathBuf> {
        file.map(Path::to_owned).or_else(|| home::get_path_variable("CHATDOCK_CONFIG"))
    }

    /// Reads a configuration from TOML text. Relative paths in it start at the working directory.
    pub fn parse(toml: &str) -> Result<Self> {
        Self::read(toml, Path::new("configuration"))
    }

    /// Moves the home folder, as `CHATDOCK_HOME` does.
    #[must_use]
    pub fn with_home(mut self, home: impl Into<PathBuf>) -> Self {
        self.home = home.into();
        self
    }

    /// The folder where chatdock keeps what it stores.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The limits on each call.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub(crate) fn workspace(&self) -> WorkspaceLocation {
        self.workspace.clone().unwrap_or_else(|| WorkspaceLocation::Folder(self.home.join("workspace")))
    }

    /// An error about the value at a dotted `key`, with its file and line.
    pub(crate) fn error(&self, key: &str, cause: impl fmt::Display) -> Error {
        self.places.error(key, cause)
    }

    fn read(toml: &str, path: &Path) -> Result<Self> {
        let (mut file, places): (File, _) = document::read(toml, path)?;
        let base = std::path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned())).unwrap_or_default();

        let database = file.database.map(|location| Database::parse(&location.url, &base));
        let database = database.transpose().map_err(|cause| places.error("database.url", cause))?;
        for (name, Folder { path, remote }) in &mut file.folders {
            *path = parse_local_path(&base, &path.to_string_lossy())
                .map_err(|cause| places.error(&format!("folders.{name}.path"), cause))?;
            let checked = remote.as_deref().map_or(Ok(()), check_path_text);
            checked.map_err(|cause| places.error(&format!("folders.{name}.remote"), cause))?;
        }
        for (name, settings) in &file.plugins {
            check_nesting("plugins", name, settings, &places)?;
        }
        let mut services = BTreeMap::new();
        for (name, value) in file.services {
            let key = format!("services.{name}");
            if let Value::Object(table) = &value {
                check_nesting("services", &name, table, &places)?;
            }
            let tables = if let Value::Array(tables) = value { tables } else { vec![value] };
            let providers = tables.into_iter().map(|table| Provider::read(table, &key, &places));
            services.insert(name, providers.collect::<Result<_>>()?);
        }
        file.limits.check().map_err(|(key, cause)| places.error(&format!("limits.{key}"), cause))?;

        Ok(Self {
            home: home::locate()?,
            file: None,
            database,
            folders: file.folders,
            services,
            plugins: file.plugins,
            network: file.network,
            limits: file.limits,
            describe: file.describe.unwrap_or(vec![MediaKind::Image, MediaKind::Video, MediaKind::Audio]),
            cache: file.cache.check(&base, &places)?,
            workspace: file.workspace.map(|table| table.check(&base, &places)).transpose()?,
            places,
        })
    }
}

/// The configuration in `home`, unless there is none. One that cannot be read must not pass for an absent one.
fn find_default_file(home: &Path) -> Option<PathBuf> {
    let file = home.join(home::CONFIGURATION_FILE);
    let is_present = match file.symlink_metadata() {
        Ok(_) => true,
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => home.exists(),
        Err(_) => find_dangling_link(home).is_some(),
    };
    is_present.then_some(file)
}

fn find_dangling_link(path: &Path) -> Option<&Path> {
    path.ancestors().find(|path| path.is_symlink() && matches!(path.try_exists(), Ok(false)))
}

/// Rejects a top-level section that was pasted below the header `[parent]`, where TOML makes it a service or a plugin.
///
/// A third party's service may have a section's name, such as `cache`, so `table` must also be valid as that section
/// and must not have a service's URL.
fn check_nesting(parent: &str, name: &str, table: &Map<String, Value>, places: &Places) -> Result<()> {
    let has_service_url = table.get("url").and_then(Value::as_str).is_some_and(|url| service_url(url).is_ok());
    let is_section = || serde_json::from_value::<File>(serde_json::json!({ name: table })).is_ok();
    if name == "services" || (!table.is_empty() && !has_service_url && is_section()) {
        let cause = format_args!(
            "`{name}` is a top-level key, but it is below the header [{parent}]; give it a header of its own, \
             such as [services.NAME]"
        );
        return Err(places.error(&format!("{parent}.{name}"), cause));
    }
    Ok(())
}

/// Shows no value, as any may be a secret.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("home", &self.home)
            .field("services", &self.services.keys())
            .finish_non_exhaustive()
    }
}

impl Provider {
    fn read(table: Value, key: &str, places: &Places) -> Result<Self> {
        let Value::Object(mut values) = table else {
            return Err(places.error(key, "expected a table such as { url = \"…\" }, or a list of them"));
        };
        let url = values.remove("url").map(|url| service_url(url.as_str().unwrap_or_default()));
        Ok(Self { url: url.transpose().map_err(|cause| places.error(&format!("{key}.url"), cause))?, values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(toml: &str) -> String {
        Config::parse(toml).unwrap_err().to_string()
    }

    #[test]
    fn an_error_names_the_line_and_never_the_value() {
        for (toml, cause) in [
            ("\ndatabse = { url = \"mysql://u:hunter2@db/x\" }", "line 2: unknown field `databse`"),
            ("\ndatabase = \"mysql://u:hunter2@db/x\"", "line 2: database: expected a table"),
            ("[limits]\ncall_seconds = 'hunter2'", "line 2: limits.call_seconds: expected a number"),
            ("\ndescribe = ['hunter2']", "line 2: describe: expected one of `image`"),
            ("\ndatabase = { url = \"mysql://u:hunter2@db:port/x\" }", "line 2: database.url: not a valid URL"),
            ("\ndatabase = { url = \"oracle://u:hunter2@db/x\" }", "line 2: database.url: expected a URL that starts"),
            ("\ndatabase = { url = \"mysql://u:hunter2@db/x }", "line 2: "),
            ("[services]\nnapcat = \"hunter2\"", "line 2: services.napcat: expected a table"),
            ("[services]\nweb = { url = \"u:hunter2@web:80\" }", "line 2: services.web.url: expected a URL"),
            ("[limits]\ncall_seconds = 0", "line 2: limits.call_seconds: must be"),
            (
                "\nservices.a.token = \"hunter2${CHATDOCK_UNSET}\"",
                "line 2: services.a.token: the variable CHATDOCK_UNSET is",
            ),
        ] {
            let message = error(toml);
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_service_has_one_provider_or_a_list() {
        let config =
            Config::parse("[services]\na = { url = ' http://a/ ' }\nb = [{ url = 'http://b' }, { key = 1 }]").unwrap();
        assert_eq!(config.services["a"][0].url.as_ref().unwrap().as_str(), "http://a/");
        assert_eq!(config.services["b"].len(), 2);
    }
}
