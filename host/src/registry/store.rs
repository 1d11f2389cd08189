//! The installed plugins on disk: an index of approvals, and each approved file under its SHA-256.
//!
//! This is a released format; `tests/fixtures` keeps an index of each version. A writer holds the lock,
//! writes the file before the index that names it, and puts each in place by renaming. So a reader needs
//! no lock, and a writer that is killed changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{bail, error};
use crate::manifest::Definition;
use crate::{Error, PluginFile, Result, World, home, new_file};

const VERSION: u32 = 1;
const INDEX: &str = "installed.json";

pub(super) struct Store {
    folder: PathBuf,
}

/// All that a host must know before it opens any plugin's file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Index {
    version: u32,
    /// Where two have the same name, channel or media type, the later one counts.
    pub plugins: Vec<Entry>,
    /// The services that installed plugins defined. Each outlives its plugin, as the operator's secret may.
    pub services: BTreeMap<String, Definition>,
    /// The configuration's tables that installed plugins have used, such as `folders.scans`.
    pub tables: BTreeSet<String>,
}

/// The approval of one file, with what it serves.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub name: String,
    pub version: String,
    pub world: World,
    pub sha256: String,
    /// A resolver's channels, or a describer's media types.
    pub serves: Vec<String>,
    pub services: Vec<String>,
}

/// The right to write, until it is dropped.
pub(super) struct Lock<'a> {
    store: &'a Store,
    _held: File,
}

impl Default for Index {
    fn default() -> Self {
        Self { version: VERSION, plugins: Vec::new(), services: BTreeMap::new(), tables: BTreeSet::new() }
    }
}

impl Entry {
    pub fn of(file: &PluginFile) -> Self {
        let manifest = file.manifest();
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            world: manifest.world,
            sha256: file.sha256(),
            serves: [&manifest.channels[..], &manifest.media_types].concat(),
            services: manifest.services.keys().cloned().collect(),
        }
    }
}

impl Store {
    pub fn new(home: &Path) -> Self {
        Self { folder: home.join("plugins") }
    }

    pub fn index(&self) -> Result<Index> {
        #[derive(Deserialize)]
        struct Mark {
            version: u32,
        }

        let path = self.folder.join(INDEX);
        let json = match fs::read(&path) {
            Ok(json) => json,
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Index::default());
            }
            Err(cause) => bail!(InvalidConfig, "cannot read {}: {cause}; check its owner and mode", path.display()),
        };
        match serde_json::from_slice::<Index>(&json) {
            Ok(index) if index.version == VERSION => Ok(index),
            Err(cause) if !serde_json::from_slice(&json).is_ok_and(|Mark { version }| version != VERSION) => bail!(
                InvalidConfig,
                "{} is damaged ({cause}); restore it, or delete it and add the plugins again",
                path.display()
            ),
            _ => bail!(InvalidConfig, "{} was written by a newer chatdock; upgrade this one", path.display()),
        }
    }

    /// Changes whenever the index is written.
    pub fn stamp(&self) -> Option<(u64, u64, SystemTime)> {
        let metadata = self.folder.join(INDEX).metadata().ok()?;
        Some((metadata.ino(), metadata.len(), metadata.modified().ok()?))
    }

    /// The very bytes that were approved.
    pub fn file(&self, entry: &Entry) -> Result<PluginFile> {
        let (name, path) = (&entry.name, self.path(&entry.sha256));
        let unusable = |cause: String| {
            error!(
                InvalidPlugin,
                "the file of plugin {name:?} {cause}; approve it again with `chatdock plugin add`, or remove the plugin"
            )
        };
        let wasm = PluginFile::read_bytes(&path)
            .map_err(|cause| unusable(format!("cannot be read ({}: {cause})", path.display())))?;
        let sha256 = Sha256::digest(&wasm).into();
        if hex::encode(sha256) != entry.sha256 {
            return Err(unusable("has changed since it was approved".to_owned()));
        }
        PluginFile::with_hash(wasm.into(), sha256).map_err(|error| error.context(format_args!("plugin {name:?}")))
    }

    /// What each stored file claims, whether or not it is approved. `None` if any of them cannot be read.
    pub fn scan_files(&self) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.folder).ok()? {
            let file = file.ok()?;
            if file.file_name().to_str().and_then(parse_file_name).is_some() {
                entries.push(Entry::of(&PluginFile::read(&file.path()).ok()?));
            }
        }
        Some(entries)
    }

    /// Waits for any other writer.
    pub fn lock(&self) -> Result<Lock<'_>> {
        let file = home::create_private(&self.folder).and_then(|()| File::create(self.folder.join("lock")));
        let held = file.and_then(|file| file.lock().map(|()| file)).map_err(|cause| self.unwritable(&cause))?;
        Ok(Lock { store: self, _held: held })
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.folder.join(format!("{sha256}.wasm"))
    }

    fn unwritable(&self, cause: &io::Error) -> Error {
        let folder = self.folder.display();
        error!(InvalidConfig, "cannot write to {folder}: {cause}; CHATDOCK_HOME must be a writable folder with room")
    }
}

/// The SHA-256 in the name of a stored plugin file.
fn parse_file_name(name: &str) -> Option<&str> {
    name.strip_suffix(".wasm").filter(|stem| stem.len() == 64 && hex::decode(stem).is_ok())
}

impl Lock<'_> {
    pub fn put(&self, file: &PluginFile) -> Result<()> {
        new_file::replace(&self.store.path(&file.sha256()), file.bytes(), 0o644)
            .map_err(|cause| self.store.unwritable(&cause))
    }

    /// Writes the index, then deletes the files that neither it nor `spared` names.
    pub fn commit(self, index: &Index, spared: Option<&Entry>) -> Result<()> {
        let store = self.store;
        let json = serde_json::to_vec_pretty(index).map_err(io::Error::from);
        json.and_then(|json| new_file::replace(&store.folder.join(INDEX), &json, 0o644))
            .map_err(|cause| store.unwritable(&cause))?;

        let kept: BTreeSet<_> = index.plugins.iter().chain(spared).map(|entry| entry.sha256.as_str()).collect();
        let is_unused = |name: &str| match parse_file_name(name) {
            Some(sha256) => !kept.contains(sha256),
            None => name.starts_with(new_file::PARTIAL),
        };
        for file in fs::read_dir(&store.folder).into_iter().flatten().flatten() {
            if file.file_name().to_str().is_some_and(is_unused) {
                let _left_for_the_next_writer = fs::remove_file(file.path());
            }
        }
        Ok(())
    }
}
