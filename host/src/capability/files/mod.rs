//! The `files` capability: regular files inside named folders, read only.

mod private;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use url::Url;
use wasmtime::component::Resource;

use self::private::PrivatePaths;
use super::bindings::{Answer, wit};
use super::{Access, Session};
use crate::call::Seen;
use crate::config::Folder;
use crate::error::{bail, error};
use crate::{Blob, Config, EventKind, Result, text};

const PATH_BYTES: usize = 4 << 10;

/// The directories that plugins may be granted, less the host's own files.
pub(super) struct Folders {
    by_name: BTreeMap<String, Folder>,
    private: Arc<PrivatePaths>,
}

impl Folders {
    pub fn new(config: &Config) -> Self {
        Self { by_name: config.folders.clone(), private: Arc::new(PrivatePaths::new(config)) }
    }
}

impl wit::files::Host for Session {
    fn is_configured(&mut self, folder: String) -> wasmtime::Result<bool> {
        Ok(granted(&self.access, &folder).is_ok())
    }

    async fn open(&mut self, folder: String, path: String) -> Answer<Resource<Blob>> {
        let started = Instant::now();
        let blob = read(&self.access, &folder, &path).await;
        let action = || format!("{folder}: {path}");
        let blob = self.access.call.conclude(EventKind::File, started, blob, action, |blob| format!("{blob:?}"));
        self.hand_over(blob)
    }
}

fn granted<'a>(access: &'a Access, name: &str) -> Result<&'a Folder> {
    let Access { resources, grants, call, .. } = access;
    if !grants.manifest.folders.iter().any(|folder| folder == name) {
        let asked = text::list(&grants.manifest.folders);
        bail!(
            Denied,
            "plugin {:?} may not read the folder {name:?}; the folders in its manifest are: {asked}",
            call.source
        );
    }
    resources.folders.by_name.get(name).ok_or_else(|| {
        error!(
            NotConfigured,
            "the folder {name} is not configured; set folders.{name}.path, and restart any running server"
        )
    })
}

async fn read(access: &Access, name: &str, path: &str) -> Result<Blob> {
    let Access { resources, spool, call, .. } = access;
    call.budget.request()?;
    let folder = granted(access, name)?;
    if path.len() > PATH_BYTES {
        bail!(InvalidInput, "a path may have {PATH_BYTES} bytes");
    }
    let outside = || {
        error!(
            Denied,
            "plugin {:?} may not read {path:?}: it is not a regular file inside the folder {name} (folders.{name})",
            call.source
        )
    };

    let (root, relative) = (folder.path.clone(), relative(folder, &call.secrets.unmask(path)).ok_or_else(outside)?);
    let below = call.options.witness.as_ref().map(|witness| (witness, relative.clone()));
    let private = Arc::clone(&resources.folders.private);
    let opened = tokio::task::spawn_blocking(move || {
        let directory = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?;
        let file = open_inside(&directory, &relative);
        io::Result::Ok(file.and_then(|file| Ok((private.contains_file(&root, &relative, &file)?, file))))
    });
    let file = match opened.await.map_err(io::Error::from).flatten() {
        Ok(Ok((false, file))) => file,
        Ok(Ok((true, _))) => bail!(
            Denied,
            "plugin {:?} may not read {path:?}: chatdock's configuration, home directory and databases are private, \
             even inside folders.{name}.path",
            call.source
        ),
        Err(cause) => bail!(NotConfigured, "cannot open the folder {name}: {cause}; check folders.{name}.path"),
        // The system's own refusals have a number; confinement's do not.
        Ok(Err(cause)) if cause.raw_os_error().is_none() => return Err(outside()),
        Ok(Err(cause)) if cause.kind() == io::ErrorKind::NotFound => {
            bail!(NotFound, "the folder {name} has no {path:?}")
        }
        Ok(Err(cause)) => bail!(Failed, "cannot read {path:?} in the folder {name}: {cause}"),
    };
    let blob = spool.copy(file, call.budget.limits.attachment_bytes()).await?;
    call.budget.store(blob.size())?;
    if let Some((witness, path)) = below {
        let path = call.secrets.mask_text(&path.to_string_lossy());
        witness(Seen::File { folder: name.to_owned(), path, content: blob.clone() });
    }
    Ok(blob)
}

/// Takes the folder's own path, here or on the machine that shares it, off the front of an absolute path.
fn relative(folder: &Folder, path: &str) -> Option<PathBuf> {
    let path = match Url::parse(path) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().ok()?,
        _ => PathBuf::from(path),
    };
    // The other machine may run Windows.
    let slashed = |path: &str| PathBuf::from(path.replace('\\', "/"));
    let remote = folder.remote.as_deref().map(slashed);
    if let Some(rest) = remote.and_then(|remote| Some(slashed(path.to_str()?).strip_prefix(remote).ok()?.to_owned())) {
        return Some(rest);
    }
    if path.is_relative() { Some(path) } else { path.strip_prefix(&folder.path).ok().map(Path::to_owned) }
}

fn open_inside(root: &Dir, path: &Path) -> io::Result<File> {
    // Without this flag, opening a named pipe would wait for ever.
    let file =
        root.open_with(path, OpenOptions::new().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32))?;
    if file.metadata()?.is_file() { Ok(file.into_std()) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_mapped_by_whole_components() {
        let folder = |remote: &str| Folder { path: "/mnt/qq".into(), remote: Some(remote.into()) };
        for (remote, path, expected) in [
            ("/app/QQ/", "/app/QQ/a/b.jpg", Some("a/b.jpg")),
            ("/app/QQ", "/mnt/qq/b.jpg", Some("b.jpg")),
            ("/app/QQ", "file:///mnt/qq/%E5%9B%BE.jpg", Some("图.jpg")),
            (r"C:\QQ", r"C:\QQ\a\b.jpg", Some("a/b.jpg")),
            ("/app/QQ", "/app/QQ2/b.jpg", None),
            ("/app/QQ", "file:///etc/hosts", None),
        ] {
            assert_eq!(relative(&folder(remote), path).as_deref(), expected.map(Path::new), "{path}");
        }
    }
}
