//! A file that gets its name only once it is whole, so that no crash leaves a part of one behind.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

/// How a file's name starts while it is written on a file system that has no files without names, and for the
/// moment in which it replaces another.
pub(crate) const PARTIAL: &str = ".partial-";
/// How many random letters and digits follow [`PARTIAL`].
const PARTIAL_SUFFIX_LENGTH: usize = 6;

/// Whether `name` is one that this module gives to a file while it is written.
pub(crate) fn is_partial(name: &str) -> bool {
    name.strip_prefix(PARTIAL).is_some_and(|suffix| {
        suffix.len() == PARTIAL_SUFFIX_LENGTH && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

/// Makes `path` with what `write` writes. A file that is already there stays.
pub(crate) fn create(path: &Path, mode: u32, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let (mut file, partial) = start(path.parent().unwrap_or(path), mode)?;
    write(&mut file)?;
    let is_taken = |cause: &io::Error| cause.kind() == io::ErrorKind::AlreadyExists;
    let named = match partial.map(|partial| partial.persist_noclobber(path)) {
        None => nameless::link(&file, path),
        // Some network file systems have only the rename that replaces its target.
        Some(Err(failed)) if !is_taken(&failed.error) => match path.symlink_metadata() {
            Ok(_) => Ok(()),
            Err(_) => Ok(failed.path.persist(path)?),
        },
        Some(named) => named.map_err(Into::into),
    };
    named.or_else(|cause| if is_taken(&cause) { Ok(()) } else { Err(cause) })
}

/// Writes a file so that after a crash or a power cut it is whole: the old or the new. The umask narrows `mode`.
pub(crate) fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let (mut file, partial) = start(folder, mode)?;
    file.write_all(bytes).and_then(|()| file.sync_all())?;
    let link = || build_partial().make_in(folder, |name| nameless::link(&file, name));
    partial.map_or_else(|| link().map(NamedTempFile::into_temp_path), Ok)?.persist(&path)?;
    File::open(folder)?.sync_all()
}

/// Removes a file, unless it is gone already.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match std::fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Waits for an exclusive advisory lock on the directory at `path`, which lasts until the result is dropped.
pub(crate) fn lock_directory(path: &Path) -> io::Result<File> {
    loop {
        let directory = File::open(path)?;
        directory.lock()?;
        // The previous holder may have removed the directory, and a lock on that one excludes nobody.
        if directory.metadata()?.ino() == path.metadata()?.ino() {
            return Ok(directory);
        }
    }
}

fn build_partial() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PARTIAL).rand_bytes(PARTIAL_SUFFIX_LENGTH);
    builder
}

/// A file without a name, or else one with a name that goes when it is dropped.
fn start(folder: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    if let Some(file) = nameless::open(folder, mode) {
        return Ok((file, None));
    }
    let file = build_partial().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    let (file, partial) = file.into_parts();
    Ok((file, Some(partial)))
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, OFlags};

    use super::{File, Path, io};

    /// Without privileges, such a file can be given a name only through this folder.
    const DESCRIPTORS: &str = "/proc/self/fd";

    pub fn open(folder: &Path, mode: u32) -> Option<File> {
        let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, mode.into()).ok()?;
        Path::new(DESCRIPTORS).exists().then(|| file.into())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let descriptor = format!("{DESCRIPTORS}/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{File, Path, io};

    pub fn open(_: &Path, _: u32) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_has_no_name_until_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (path, entries) = (folder.path().join("a"), || fs::read_dir(folder.path()).unwrap().count());
        assert!(create(&path, 0o600, |file| file.write_all(b"half").and(Err(io::Error::other("full")))).is_err());
        create(&path, 0o600, |file| {
            assert_eq!(entries(), usize::from(!cfg!(target_os = "linux")));
            file.write_all(b"whole")
        })
        .unwrap();
        create(&path, 0o600, |file| file.write_all(b"late")).unwrap();
        assert_eq!((fs::read(&path).unwrap(), entries()), (b"whole".to_vec(), 1));
        replace(&path, b"new", 0o600).unwrap();
        assert_eq!((fs::read(&path).unwrap(), entries()), (b"new".to_vec(), 1));
    }
}
