//! A plugin's project: a folder with a `plugin.toml`, its cases in `tests`, and somewhere a build.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{bail, error};
use crate::{Manifest, Result, home, text};

pub(super) const BUILD: &str = "cargo build --release --target wasm32-wasip2";
const MANIFEST: &str = "plugin.toml";

/// The folder in which a plugin is written.
#[derive(Debug)]
pub struct Project {
    folder: PathBuf,
    name: String,
}

impl Project {
    /// The project that `path` is in, or is.
    pub fn around(path: &Path) -> Result<Option<Self>> {
        let absolute = fs::canonicalize(path).unwrap_or_default();
        let Some(folder) = absolute.ancestors().find(|folder| folder.join(MANIFEST).is_file()) else { return Ok(None) };
        let path = folder.join(MANIFEST);
        let manifest = Manifest::parse(&text::read(&path)?);
        let manifest = manifest.map_err(|cause| error!(InvalidPlugin, "{}, {cause}", path.display()))?;
        Ok(Some(Self { folder: folder.to_owned(), name: manifest.name }))
    }

    /// Its files of cases, in order of name.
    pub fn case_files(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder.join("tests");
        let paths = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_toml = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
        let mut paths: Vec<_> = paths.filter(is_toml).collect();
        if paths.is_empty() {
            bail!(
                InvalidConfig,
                "{} has no .toml file; write a case, or record one with `chatdock run --record`",
                folder.display()
            );
        }
        paths.sort();
        Ok(paths)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The newest of its builds: cargo's, or the file that `plugin pack` writes.
    pub(super) fn built(&self) -> Option<PathBuf> {
        let cargo = text::read(&self.folder.join("Cargo.toml")).ok().and_then(|toml| toml.parse::<toml::Table>().ok());
        let name_of = |section: &str| cargo.as_ref()?.get(section)?.get("name")?.as_str();
        let library = name_of("lib").or(name_of("package")).unwrap_or(&self.name).replace('-', "_");

        // A workspace keeps its builds further up.
        let is_cargos = |folder: &&Path| folder.join("Cargo.toml").is_file();
        let targets = self.folder.ancestors().filter(is_cargos).map(|folder| folder.join("target"));
        let targets = targets.chain(home::variable("CARGO_TARGET_DIR").map(PathBuf::from));
        let builds = targets.flat_map(|target| {
            ["release", "debug"].map(|profile| target.join(format!("wasm32-wasip2/{profile}/{library}.wasm")))
        });
        let builds = builds.chain([self.folder.join(format!("{}.wasm", self.name))]);
        builds.filter_map(|path| Some((modified(&path)?, path))).max().map(|(_, path)| path)
    }
}

/// Cases that passed on an old build would say nothing of the code. Cargo lists a build's sources beside it.
pub(super) fn check_fresh(build: &Path) -> Result<()> {
    let rule = fs::read_to_string(build.with_extension("d")).unwrap_or_default();
    if rule.is_empty() && modified(&build.with_file_name(MANIFEST)) > modified(build) {
        bail!(InvalidPlugin, "{MANIFEST} has changed since {} was packed; pack it again", build.display());
    }
    let mut sources = shlex::Shlex::new(&rule).skip(1).map(PathBuf::from);
    match sources.find(|source| modified(source) > modified(build)) {
        Some(source) => bail!(InvalidPlugin, "{} has changed since the build; run `{BUILD}` again", source.display()),
        None => Ok(()),
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
