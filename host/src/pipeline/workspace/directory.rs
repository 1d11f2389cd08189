//! A workspace on a file system. Every function blocks.
//!
//! A new file never replaces an entry. To refresh, rename or delete an existing one, a process holds the lock on the
//! session's directory.

use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::PruneOptions;
use super::layout::{Destination, StoredFile, is_directory_name};
use crate::{Blob, home, new_file};

/// Pruning removes a directory when it becomes empty, which fails a concurrent save into it.
const MAX_SAVE_ATTEMPTS: usize = 8;
const BUFFER_BYTES: usize = 64 << 10;

/// The content of the file `name` at the top, if it exists.
pub(super) fn read(root: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    match fs::read(root.join(name)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        content => content.map(Some),
    }
}

/// Creates the file at `relative_path` and its directories, durably. An existing file stays.
pub(super) fn create(root: &Path, relative_path: impl AsRef<Path>, content: &Blob) -> io::Result<()> {
    let path = root.join(relative_path);
    home::create_private(root)?;
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    new_file::create(&path, 0o666, |file| content.write_to(file).and_then(|()| file.sync_all()))?;
    let mut directories = path.ancestors().skip(1).take_while(|directory| directory.starts_with(root));
    directories.try_for_each(|directory| File::open(directory)?.sync_all())
}

/// Returns the name of the file that holds `content`.
pub(super) fn save(root: &Path, destination: &Destination, content: &Blob) -> io::Result<String> {
    for _ in 1..MAX_SAVE_ATTEMPTS {
        match try_save(root, destination, content) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => {}
            result => return result,
        }
    }
    try_save(root, destination, content)
}

/// Each session's `<session type>/<session id>`.
pub(super) fn list_sessions(root: &Path) -> io::Result<Vec<String>> {
    let list_directories = |parent: &Path| -> io::Result<Vec<String>> {
        let directories = list_entries(parent)?
            .into_iter()
            .filter(|(name, entry)| is_directory_name(name) && entry.file_type().is_ok_and(|kind| kind.is_dir()));
        Ok(directories.map(|(name, _)| name).collect())
    };
    let mut sessions = Vec::new();
    for session_type in list_directories(root)? {
        let session_ids = list_directories(&root.join(&session_type))?;
        sessions.extend(session_ids.iter().map(|session_id| format!("{session_type}/{session_id}")));
    }
    Ok(sessions)
}

/// The regular files of one session that have a name of chatdock's.
pub(super) fn list_files(root: &Path, session: &str) -> io::Result<Vec<StoredFile>> {
    let files = list_entries(&root.join(session))?.into_iter().filter_map(|(name, entry)| {
        let metadata = entry.metadata().ok().filter(Metadata::is_file)?;
        StoredFile::parse(session, &name, metadata.len(), metadata.modified().ok()?)
    });
    Ok(files.collect())
}

/// Deletes `file` if it is still old enough and has the hash in its name. Returns whether it did, or would.
pub(super) fn prune(root: &Path, file: &StoredFile, options: PruneOptions) -> io::Result<bool> {
    match try_prune(&root.join(&file.session), file, options) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        result => result,
    }
}

fn try_save(root: &Path, destination: &Destination, content: &Blob) -> io::Result<String> {
    let directory = root.join(&destination.session);
    let new_name = destination.format_name(destination.extension, 1);
    let list_existing_names = || {
        let names = destination.list_extensions().map(|extension| destination.format_name(extension, 1));
        names.filter(|name| has_entry(&directory.join(name))).collect::<Vec<_>>()
    };
    if !list_existing_names().is_empty() {
        let _lock = new_file::lock_directory(&directory)?;
        let existing_names = list_existing_names();
        for name in &existing_names {
            if refresh_if_equal(&directory.join(name), content)? {
                return Ok(name.clone());
            }
        }
        if existing_names.contains(&new_name) {
            rename_as_edited(&directory, &new_name)?;
        }
    }
    create(root, Path::new(&destination.session).join(&new_name), content)?;
    Ok(new_name)
}

/// If the file at `path` holds `content`, sets its modification time, which pruning reads as the time it was last sent.
fn refresh_if_equal(path: &Path, content: &Blob) -> io::Result<bool> {
    if !fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() == content.size()) {
        return Ok(false);
    }
    let file = File::open(path)?;
    let is_equal = content.write_to(&mut Comparison(&file)).is_ok();
    if is_equal {
        let _owned_by_another_user = file.set_modified(SystemTime::now());
    }
    Ok(is_equal)
}

/// Gives an entry an unused name that is never pruned, and returns its new path. The caller holds the lock.
fn rename_as_edited(directory: &Path, name: &str) -> io::Result<PathBuf> {
    let path = directory.join(name);
    let mut nanoseconds =
        path.symlink_metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    loop {
        let new_path = directory.join(format!("edited-{nanoseconds}-{name}"));
        if !has_entry(&new_path) {
            return fs::rename(&path, &new_path).map(|()| new_path);
        }
        nanoseconds += 1;
    }
}

fn try_prune(directory: &Path, file: &StoredFile, options: PruneOptions) -> io::Result<bool> {
    let path = directory.join(&file.name);
    let verified = path.symlink_metadata()?;
    if !verified.is_file() || !options.is_old_enough(verified.modified()?) {
        return Ok(false);
    }
    match file.sha256.map(|expected| hash_file(&path).map(|actual| actual == expected)) {
        None | Some(Ok(true)) => {}
        Some(Err(cause)) if cause.kind() != ErrorKind::PermissionDenied => return Err(cause),
        Some(_) => return Ok(false),
    }
    if options.is_dry_run {
        return Ok(true);
    }

    let get_version = |metadata: &Metadata| (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec());
    let is_unchanged = |path: &Path| path.symlink_metadata().map(|now| get_version(&now) == get_version(&verified));
    let _lock = new_file::lock_directory(directory)?;
    if !is_unchanged(&path)? {
        return Ok(false);
    }
    // An editor takes no lock. After the rename it cannot open this file, so the second check is final.
    let renamed = rename_as_edited(directory, &file.name)?;
    if !is_unchanged(&renamed)? {
        let _name_is_taken = fs::hard_link(&renamed, &path).and_then(|()| fs::remove_file(&renamed));
        return Ok(false);
    }
    fs::remove_file(&renamed)?;
    let _not_empty = directory.ancestors().take(2).try_for_each(fs::remove_dir);
    Ok(true)
}

/// The entries that have UTF-8 names. A directory that is gone or that this user may not read has none.
fn list_entries(directory: &Path) -> io::Result<Vec<(String, DirEntry)>> {
    match fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => {
            Ok(entries.into_iter().filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry))).collect())
        }
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(Vec::new()),
        Err(cause) => Err(cause),
    }
}

/// Unlike [`Path::exists`], it is true for a dangling symbolic link.
fn has_entry(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn hash_file(path: &Path) -> io::Result<[u8; 32]> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(BUFFER_BYTES, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hasher.finalize().into())
}

/// Fails at the first write that differs from the file.
struct Comparison<'a>(&'a File);

impl Write for Comparison<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut buffer = [0; BUFFER_BYTES];
        let length = bytes.len().min(buffer.len());
        self.0.read_exact(&mut buffer[..length])?;
        if buffer[..length] == bytes[..length] { Ok(length) } else { Err(ErrorKind::InvalidData.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
