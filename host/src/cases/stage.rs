//! Makes a case's host. Of the operator's things it uses the compile cache alone.

use std::fs;
use std::path::{Component, Path};
use std::sync::Arc;

use serde_json::{Map, Value};
use tempfile::TempDir;

use super::format::Case;
use super::rows;
use crate::call::Secrets;
use crate::config::{Database, Folder, Provider, service_url};
use crate::error::{bail, error};
use crate::manifest::Definition;
use crate::registry::Registry;
use crate::{Config, Host, Manifest, Result, text};

/// The host's database and folders last as long as the folder that comes with it.
pub(super) async fn host(case: &Case, manifest: &Manifest, base: &Path) -> Result<(Host, TempDir)> {
    check_declared("services", case.services.keys(), &manifest.services.keys().collect::<Vec<_>>())?;
    check_declared("folders", case.folders.keys(), &manifest.folders.iter().collect::<Vec<_>>())?;
    let scratch =
        tempfile::tempdir().map_err(|cause| error!(Unavailable, "cannot make a temporary folder: {cause}"))?;
    let mut config = Config::parse("")?;
    config.plugins.insert(manifest.name.clone(), case.settings.clone());

    let (known, secrets) = (Registry::built_in(Arc::new(config.clone()))?, Secrets::default());
    for (name, grant) in &manifest.services {
        let definition = known.definition(name).unwrap_or(&grant.definition);
        let tables = match case.services.get(name) {
            Some(Value::Bool(false)) => continue,
            Some(Value::Array(tables)) => tables.clone(),
            table => vec![table.cloned().unwrap_or(Map::new().into())],
        };
        let providers = tables.into_iter().map(|table| provider(name, definition, table, &secrets));
        config.services.insert(name.clone(), providers.collect::<Result<_>>()?);
    }

    for (name, folder) in &case.folders {
        let root = scratch.path().join("folders").join(name);
        let unwritable = |cause| error!(Unavailable, "cannot write the files of folders.{name}: {cause}");
        fs::create_dir_all(&root).map_err(unwritable)?;
        for (path, content) in &folder.files {
            if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
                bail!(InvalidConfig, "folders.{name}: the path {path:?} must stay inside the folder");
            }
            let (path, bytes) = (root.join(secrets.unmask(path)), content.bytes(base)?);
            fs::create_dir_all(path.parent().unwrap_or(&root))
                .and_then(|()| fs::write(&path, bytes))
                .map_err(unwritable)?;
        }
        config.folders.insert(name.clone(), Folder { path: root, remote: folder.remote.clone() });
    }

    if !(manifest.tables.is_empty() && case.rows.is_empty()) {
        let database = scratch.path().join("rows.db");
        rows::write(&database, case, manifest).await?;
        config.database = Some(Database::Sqlite(database));
    }
    Ok((Host::fixed(Registry::built_in(Arc::new(config))?)?, scratch))
}

/// Makes up the URL and the secrets that the case leaves out.
fn provider(service: &str, definition: &Definition, table: Value, secrets: &Secrets) -> Result<Provider> {
    let Value::Object(mut values) = table else {
        bail!(InvalidConfig, "services.{service}: expected a table, a list of tables, or false");
    };
    let url = match (values.remove("url"), &definition.url) {
        (Some(url), _) => service_url(url.as_str().unwrap_or_default()),
        (None, Some(usual)) => Ok(usual.clone()),
        (None, None) => service_url(&format!("https://{service}.test")),
    };
    for key in definition.secret_keys() {
        let secret = values.entry(key).or_insert_with(|| format!("made-up-{service}-{key}").into());
        secrets.add(secret.as_str().unwrap_or_default());
    }
    Ok(Provider { url: Some(url.map_err(|cause| error!(InvalidConfig, "services.{service}.url: {cause}"))?), values })
}

fn check_declared<'a>(section: &str, mut used: impl Iterator<Item = &'a String>, declared: &[&String]) -> Result<()> {
    match used.find(|name| !declared.contains(name)) {
        Some(name) => bail!(InvalidConfig, "{section}.{name}: the manifest's {section} are: {}", text::list(declared)),
        None => Ok(()),
    }
}
