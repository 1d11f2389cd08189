//! The host's own files, which no granted directory exposes.
//!
//! Files are compared by device and inode, so that a link, a bind mount or another spelling of a path does not matter.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Database;
use crate::{Config, home};

/// A SQLite database's rows are also in these files beside it.
const SQLITE_SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-journal"];

pub(super) struct PrivatePaths {
    home: PathBuf,
    /// Files, and directories with all that is below them. They need not exist yet.
    paths: Vec<PathBuf>,
    databases: Vec<PathBuf>,
}

impl PrivatePaths {
    pub fn new(config: &Config) -> Self {
        let mut paths: Vec<_> = home::PRIVATE_ENTRIES.iter().map(|name| config.home.join(name)).collect();
        paths.extend(config.file.clone());
        // `/proc/self/environ` is a regular file, and holds every secret that came from a variable.
        paths.push("/proc".into());
        let databases = config.database.iter().chain(&config.cache.database).filter_map(|database| match database {
            Database::Sqlite(path) => Some(path.clone()),
            Database::MySql(_) | Database::Postgres(_) => None,
        });
        Self { home: config.home.clone(), paths, databases: databases.collect() }
    }

    /// Whether `file`, which was opened as `relative` inside the granted directory `root`, is private.
    pub fn contains_file(&self, root: &Path, relative: &Path, file: &File) -> io::Result<bool> {
        let identities = list_identities(&root.join(relative))?;
        // If a link was replaced after the file was opened, its location is unknown.
        if identities.first() != Some(&get_identity(&file.metadata()?)) {
            return Ok(true);
        }
        // All of the home directory is private, unless the operator granted that directory or one inside it.
        let root_identities = list_identities(root)?;
        let home = find_identity(&self.home).filter(|home| !root_identities.contains(home));
        let databases = self.databases.iter().filter_map(|path| path.canonicalize().ok()).flat_map(|path| {
            SQLITE_SUFFIXES.map(|suffix| PathBuf::from(OsString::from_iter([path.as_os_str(), suffix.as_ref()])))
        });
        let private = self.paths.iter().cloned().chain(databases).filter_map(|path| find_identity(&path));
        Ok(private.chain(home).any(|identity| identities.contains(&identity)))
    }
}

/// A device and an inode.
type Identity = (u64, u64);

fn get_identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

fn find_identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().as_ref().map(get_identity)
}

/// The identities of the file that `path` resolves to, and then of each directory above it.
fn list_identities(path: &Path) -> io::Result<Vec<Identity>> {
    path.canonicalize()?.ancestors().map(|path| Ok(get_identity(&fs::metadata(path)?))).collect()
}
