//! Tries all that a host depends on, and says how to mend what fails. It runs no plugin, reads no row and
//! sends no message.

mod models;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use futures::future::join_all;
use http::{Method, StatusCode};

use crate::capability::{Service, http as gate};
use crate::error::error;
use crate::manifest::Auth;
use crate::sandbox::compile_cache;
use crate::{Config, ErrorKind, Host, Plugin, Result, home, text, wechat_robot};

/// Longer than a connection may take, so that a failure to connect is named as one.
const PATIENCE: Duration = Duration::from_secs(12);

/// The result of one check.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// How it went.
    pub health: Health,
    /// What was checked, such as `service vision`.
    pub subject: String,
    /// What was found and, for a fault, how to mend it. It holds no secret.
    pub text: String,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// It works.
    Sound,
    /// It is not configured, so the plugins that need it are off.
    Unused,
    /// It may not work.
    Doubtful,
    /// It does not work.
    Broken,
}

impl Finding {
    fn new(health: Health, subject: impl Into<String>, text: impl AsRef<str>) -> Self {
        Self { health, subject: subject.into(), text: text::one_line(text.as_ref()) }
    }

    fn of(subject: impl Into<String>, result: Result<String>) -> Self {
        match result {
            Ok(text) => Self::new(Health::Sound, subject, text),
            Err(error) => Self::new(Health::Broken, subject, error.message()),
        }
    }
}

/// Makes every check. It also fills the compile cache, so the first call after it is quick.
pub async fn examine(host: &Host) -> Vec<Finding> {
    let (config, plugins) = (host.config(), host.plugins());
    let (storage, tables, services) = tokio::join!(storage(host), tables(host, &plugins), services(host, &plugins));
    let mut findings = [storage, tables, services, folders(config, &plugins)].concat();
    if let missing @ [_, ..] = wechat_robot::missing_variables().as_slice() {
        findings.push(Finding::new(Health::Doubtful, "variables", format!("not set: {}", text::list(missing))));
    }
    for plugin in &plugins {
        let ready = host.prepare(plugin).await.map(|()| format!("{} is ready", plugin.manifest().version));
        findings.push(Finding::of(format!("plugin {}", plugin.name()), ready));
    }
    findings.extend(host.plugin_faults().into_iter().map(|fault| Finding::of("installed plugin", Err(fault))));
    findings
}

async fn in_time<T>(check: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(PATIENCE, check).await;
    result.unwrap_or_else(|_| Err(error!(Timeout, "no answer within {PATIENCE:?}")))
}

/// Adds the way out to an error that does not name one.
fn advise<T>(result: Result<T>, advice: &str) -> Result<T> {
    result.map_err(|error| crate::Error::new(error.kind(), format!("{error}; {advice}")))
}

async fn storage(host: &Host) -> Vec<Finding> {
    let home = host.config().home();
    let writable = home::create_private(home).and_then(|()| tempfile::tempfile_in(home));
    let writable = writable.map(|_| home.display().to_string()).map_err(|cause: io::Error| {
        error!(InvalidConfig, "cannot write in {}: {cause}; set CHATDOCK_HOME to a writable folder", home.display())
    });
    let pipeline = host.pipeline();
    let (workspace, cache) = tokio::join!(in_time(pipeline.check_workspace()), in_time(pipeline.check_cache()));
    vec![
        Finding::of("home folder", writable),
        check_compile_cache(home),
        Finding::of("workspace", advise(workspace, "check workspace.url, and that this user may write there")),
        Finding::of("description cache", advise(cache, "check cache.url")),
    ]
}

fn check_compile_cache(home: &Path) -> Finding {
    let directory = home.join(compile_cache::FOLDER);
    let (health, text) = match compile_cache::check_writable(home) {
        Ok(()) => (Health::Sound, directory.display().to_string()),
        Err(cause) => (
            Health::Doubtful,
            format!(
                "cannot use {}: {cause}; each run compiles its plugins until only this user can write there",
                directory.display()
            ),
        ),
    };
    Finding::new(health, "compile cache", text)
}

async fn tables(host: &Host, plugins: &[Plugin]) -> Vec<Finding> {
    let Some(database) = &host.config().database else {
        let readers = plugins.iter().filter(|plugin| !plugin.manifest().tables.is_empty()).map(Plugin::name);
        let text = format!("not configured; set database.url to use {}", text::list(readers));
        return vec![Finding::new(Health::Unused, "database", text)];
    };
    let mut findings = vec![Finding::new(Health::Sound, "database", database.to_string())];
    for plugin in plugins {
        for (table, grant) in &plugin.manifest().tables {
            let columns: Vec<_> = grant.columns.iter().chain(grant.scope.keys()).cloned().collect();
            let (name, listed) = (plugin.name(), text::list(&columns));
            let result = match in_time(host.sandbox().resources.check_table(table, columns)).await {
                Ok(()) => Ok(format!("has the columns that {name} reads")),
                Err(error) if error.kind() == ErrorKind::Failed => advise(
                    Err(error),
                    &format!(
                        "{name} reads {listed}: point database.url at the platform's database, as a user who may select them"
                    ),
                ),
                // No table can be reached, so once is enough.
                Err(error) => return vec![Finding::of("database", Err(error))],
            };
            findings.push(Finding::of(format!("table {table}"), result));
        }
    }
    findings
}

async fn services(host: &Host, plugins: &[Plugin]) -> Vec<Finding> {
    let mut users = BTreeMap::<_, (&Service, Vec<_>)>::new();
    for plugin in plugins {
        for (name, service) in &plugin.grants().services {
            users.entry(name).or_insert((service, Vec::new())).1.push(plugin);
        }
    }
    let configured = &host.config().services;
    let (mut checks, mut others) = (Vec::new(), Vec::new());
    for (&name, (service, users)) in &users {
        // A service that only has a default URL is left alone: the operator never chose to contact it.
        if configured.contains_key(name) {
            checks.extend((0..service.providers.len()).map(|index| provider(host, users[0], service, index)));
        } else {
            let users = text::list(users.iter().map(|plugin| plugin.name()));
            let text = format!("not configured; set services.{name} for {users}");
            others.push(Finding::new(Health::Unused, format!("service {name}"), text));
        }
    }
    for name in configured.keys().filter(|name| !users.contains_key(name)) {
        let text = format!("no plugin uses it; the services in use are: {}", text::list(users.keys()));
        others.push(Finding::new(Health::Doubtful, format!("service {name}"), text));
    }
    [join_all(checks).await, others].concat()
}

/// Gets the path that the service's definition names as harmless, else its root, with the credential.
async fn provider(host: &Host, user: &Plugin, service: &Service, index: usize) -> Finding {
    let Service { name, definition, providers } = service;
    let subject =
        format!("service {name}{}", if providers.len() > 1 { format!(" ({})", index + 1) } else { String::new() });
    let (path, access) = (definition.check.as_deref(), host.sandbox().access(user.grants(), Default::default()));
    let base = providers[index].url.path().trim_end_matches('/');
    let mut routes = user.manifest().services.get(name).into_iter().flat_map(|grant| &grant.routes);
    if !base.is_empty() && routes.any(|route| route.starts_with(base)) {
        let text = format!("its routes start with {base} already; take that off the end of services.{name}.url");
        return Finding::new(Health::Doubtful, subject, text);
    }
    let response = match in_time(gate::probe(&access, name, index, Method::GET, path.unwrap_or("/"))).await {
        Ok(response) => response,
        Err(error) if error.kind() == ErrorKind::NotConfigured && definition.from_attachment => {
            return Finding::new(Health::Doubtful, subject, format!("{error}, unless each attachment brings its own"));
        }
        Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Timeout) => {
            return Finding::of(subject, advise(Err(error), &format!("start it, or mend services.{name}.url")));
        }
        Err(error) => return Finding::of(subject, Err(error)),
    };

    let status = response.status;
    let keys = text::list(definition.secret_keys().iter().map(|key| format!("services.{name}.{key}")));
    let was_presented = definition
        .auth
        .as_ref()
        .is_some_and(|auth| path.is_some() || matches!(auth, Auth::Bearer(_) | Auth::Header { .. }));
    let (health, text) = match (status, path) {
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) if was_presented => {
            (Health::Broken, format!("it refused the credential (HTTP {status}); mend {keys}"))
        }
        _ if status.is_server_error() => (Health::Broken, format!("it answered HTTP {status}; look at its own log")),
        (_, Some(path)) if !status.is_success() => {
            (Health::Doubtful, format!("GET {path} got HTTP {status}; check the path in services.{name}.url"))
        }
        (_, Some(path)) => (Health::Sound, format!("it answers GET {path}")),
        (_, None) => (Health::Sound, "it can be reached".to_owned()),
    };
    if health != Health::Broken
        && let Some(text) = models::check_transcription_route(&access, name, index).await
    {
        return Finding::new(Health::Broken, subject, text);
    }
    if health == Health::Sound
        && let Some(text) = models::check_model_name(name, &providers[index].settings, &response.body).await
    {
        return Finding::new(Health::Doubtful, subject, text);
    }
    Finding::new(health, subject, text)
}

fn folders(config: &Config, plugins: &[Plugin]) -> Vec<Finding> {
    let configured = config.folders.iter().map(|(name, folder)| {
        let path = folder.path.display();
        let readable = fs::read_dir(&folder.path).map(|_| path.to_string()).map_err(|cause| {
            error!(NotConfigured, "cannot read {path}: {cause}; make or mount it, or mend folders.{name}.path")
        });
        Finding::of(format!("folder {name}"), readable)
    });
    let wanted = plugins.iter().flat_map(|plugin| plugin.manifest().folders.iter().map(move |name| (name, plugin)));
    let missing = wanted.filter(|(name, _)| !config.folders.contains_key(*name)).map(|(name, plugin)| {
        let text = format!("not configured; set folders.{name}.path to let {} read files there", plugin.name());
        Finding::new(Health::Unused, format!("folder {name}"), text)
    });
    configured.chain(missing).collect()
}
