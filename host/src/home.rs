//! The folder where chatdock keeps what it stores.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::Result;
use crate::error::error;

pub(crate) const CONFIGURATION_FILE: &str = "chatdock.toml";
/// Every file and directory that chatdock reads or writes at the top of the home directory. No plugin may read them.
pub(crate) const PRIVATE_ENTRIES: [&str; 6] = [CONFIGURATION_FILE, "token", "cache", "plugins", "tmp", "workspace"];

/// A variable's value without a trailing line ending, unless it is unset or blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok().filter(|value| !value.trim().is_empty())?;
    Some(value.trim_end_matches(['\r', '\n']).to_owned())
}

/// As [`variable`], for a path, which need not be UTF-8.
pub(crate) fn get_path_variable(name: &str) -> Option<PathBuf> {
    match env::var(name) {
        Err(env::VarError::NotUnicode(path)) => Some(path.into()),
        _ => variable(name).map(PathBuf::from),
    }
}

/// `CHATDOCK_HOME`, else `~/.chatdock`.
pub(crate) fn locate() -> Result<PathBuf> {
    let home = get_path_variable("CHATDOCK_HOME").or_else(|| Some(env::home_dir()?.join(".chatdock")));
    home.and_then(|home| std::path::absolute(home).ok())
        .ok_or_else(|| error!(InvalidConfig, "this user has no home folder; set CHATDOCK_HOME"))
}

/// Makes a folder, and those above it, that only this user can enter.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
