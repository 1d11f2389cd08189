//! Machine code kept on disk, so that a one-shot run does not compile.
//!
//! What is read here is run unchecked. So a file is used only if it is this user's alone, was written
//! for these very bytes and this engine, and still has the checksum that was appended to it.

use std::fs::{self, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

use super::Lifetime;
use super::compiler::Compiler;
use crate::{Config, PluginFile, home, new_file};

/// Below the home folder. Each file's name starts with its plugin's SHA-256, and ends with its format's version.
pub(crate) const FOLDER: &str = "cache/compiled";
const ENTRY_SUFFIX: &str = ".v1";
const CHECKSUM_BYTES: u64 = 4;

pub(super) struct CompileCache {
    directory: PathBuf,
    engine_hash: u64,
    lifetime: Lifetime,
    compiler: Compiler,
}

impl CompileCache {
    pub fn new(config: &Config, engine: &Engine, lifetime: Lifetime) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self {
            directory: config.home.join(FOLDER),
            engine_hash: hasher.finish(),
            lifetime,
            compiler: Compiler::new(config.limits.compile_time()),
        }
    }

    /// Also says where the machine code came from. A cache that cannot be read or written only costs time.
    pub fn component(&self, engine: &Engine, file: &PluginFile) -> wasmtime::Result<(Component, String)> {
        let name = format!("{}-{:016x}{ENTRY_SUFFIX}", file.sha256(), self.engine_hash);
        if let Ok(component) = self.load(engine, &name) {
            return Ok((component, "read from the compile cache".to_owned()));
        }
        let directory = self.directory.clone();
        self.compiler.compile(engine, file, move |component| {
            let origin = match store_entry(&directory, &name, &component.serialize()?) {
                Ok(()) => "compiled, and cached for the next run".to_owned(),
                Err(cause) => format!("compiled, but not cached in {}: {cause}", directory.display()),
            };
            Ok((component, origin))
        })
    }

    #[expect(unsafe_code, reason = "loading machine code cannot be checked by the compiler")]
    fn load(&self, engine: &Engine, name: &str) -> wasmtime::Result<Component> {
        let path = self.directory.join(name);
        let mut file = File::open(&path)?;
        let metadata = file.metadata()?;
        check_private(&self.directory.metadata()?)?;
        check_private(&metadata)?;
        match self.lifetime {
            // A mapping would change, or raise SIGBUS, when another program overwrites the file in place.
            Lifetime::Long => {
                let mut entry = Vec::new();
                file.read_to_end(&mut entry)?;
                verify_checksum(entry.as_slice(), entry.len() as u64, name)?;
                // SAFETY: only this user can have written the file, and the checksum of this private copy shows
                // that it is what `Component::serialize` gave for this name.
                unsafe { Component::deserialize(engine, &entry) }
            }
            // Copying would take longer than the rest of the run.
            Lifetime::OneShot => {
                verify_checksum(BufReader::with_capacity(64 << 10, file), metadata.len(), name)?;
                // SAFETY: only this user can have written the file or can replace it, `store_entry` never changes a
                // file in place, and the checksum shows that it is what `Component::serialize` gave for this name.
                unsafe { Component::deserialize_file(engine, &path) }
            }
        }
    }
}

/// Checks that the cache of the home directory `home` can store entries that a later run will trust.
pub(crate) fn check_writable(home: &Path) -> io::Result<()> {
    let directory = home.join(FOLDER);
    prepare_directory(&directory)?;
    tempfile::tempfile_in(directory).map(drop)
}

/// Creates `directory`, or takes write access to it away from others. Kubernetes grants that to a volume's group.
fn prepare_directory(directory: &Path) -> io::Result<()> {
    home::create_private(directory)?;
    let metadata = directory.metadata()?;
    if !is_owned(&metadata) || check_private(&metadata).is_ok() {
        return check_private(&metadata);
    }
    // Another user could have moved any file of ours here under an entry's name. The first pass removes those before
    // a concurrent process can trust the directory, and the second removes any that arrived before the mode changed.
    remove_entries(directory)?;
    fs::set_permissions(directory, Permissions::from_mode(metadata.mode() & !0o022))?;
    remove_entries(directory)?;
    check_private(&directory.metadata()?)
}

fn remove_entries(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().ends_with(ENTRY_SUFFIX.as_bytes()) {
            new_file::remove(&entry.path())?;
        }
    }
    Ok(())
}

fn store_entry(directory: &Path, name: &str, code: &[u8]) -> io::Result<()> {
    let mut checksum = start_checksum(name);
    checksum.update(code);
    prepare_directory(directory)?;
    let path = directory.join(name);
    new_file::remove(&path)?;
    new_file::create(&path, 0o600, |file| {
        // Some file systems ignore the requested owner and mode.
        check_private(&file.metadata()?)?;
        file.write_all(code).and_then(|()| file.write_all(&checksum.finalize().to_le_bytes()))
    })
}

/// It covers the name too, so that one plugin's file cannot pass for another's.
fn start_checksum(name: &str) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(name.as_bytes());
    checksum
}

fn is_owned(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

fn check_private(metadata: &Metadata) -> io::Result<()> {
    if !is_owned(metadata) {
        return Err(io::Error::other(format!("it belongs to another user (uid {})", metadata.uid())));
    }
    if metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("its file system lets other users write there"));
    }
    Ok(())
}

/// `entry` has `length` bytes: the code, then its checksum.
fn verify_checksum(entry: impl BufRead, length: u64, name: &str) -> io::Result<()> {
    let mut code = entry.take(length.saturating_sub(CHECKSUM_BYTES));
    let mut checksum = start_checksum(name);
    while let chunk @ [_, ..] = code.fill_buf()? {
        let length = chunk.len();
        checksum.update(chunk);
        code.consume(length);
    }
    let mut stored = [0; CHECKSUM_BYTES as usize];
    code.into_inner().read_exact(&mut stored)?;
    if checksum.finalize().to_le_bytes() == stored { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}
