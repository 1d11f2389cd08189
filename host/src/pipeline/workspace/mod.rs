//! Saves attachments by session, in a directory or an S3 store.
//!
//! A file's name is the hash of the bytes that were saved. So a file that has another hash was edited or written by
//! someone else, and it is never overwritten or deleted.

mod bucket;
mod directory;
mod layout;

use std::io;
use std::path::Path;
use std::time::{Instant, SystemTime};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Mutex, OnceCell, Semaphore};

use self::bucket::Bucket;
use self::layout::Destination;
pub(crate) use self::layout::StoredFile;
use super::{Attachment, WorkspaceContext};
use crate::config::WorkspaceLocation;
use crate::error::{bail, error};
use crate::{Blob, Error, Result, new_file, text};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// The file at the top that says which layout this is, and what it holds.
const MARK: &str = ".chatdock-workspace";
const FORMAT: &str = "1";
/// Bounds the threads that write to a directory, and the memory of uploads.
const MAX_CONCURRENT_SAVES: usize = 6;

pub(crate) struct Workspace {
    location: WorkspaceLocation,
    bucket: OnceCell<Bucket>,
    save_permits: Semaphore,
    /// Indexed by a hash's first byte. Two concurrent saves of one text could otherwise choose two extensions.
    text_locks: Vec<Mutex<()>>,
}

/// Which files are pruned.
#[derive(Clone, Copy)]
pub(crate) struct PruneOptions {
    /// Only those that were last sent before this time.
    pub cutoff: Option<SystemTime>,
    /// Makes every check, and deletes nothing.
    pub is_dry_run: bool,
}

enum Backend<'a> {
    Directory(&'a Path),
    Bucket(&'a Bucket),
}

impl PruneOptions {
    pub fn is_old_enough(self, modified: SystemTime) -> bool {
        self.cutoff.is_none_or(|cutoff| modified < cutoff)
    }
}

impl Workspace {
    pub fn new(location: WorkspaceLocation) -> Self {
        Self {
            location,
            bucket: OnceCell::new(),
            save_permits: Semaphore::new(MAX_CONCURRENT_SAVES),
            text_locks: (0..=u8::MAX).map(|_| Mutex::new(())).collect(),
        }
    }

    /// Returns the path or URL of the saved bytes. They appear there whole or not at all.
    pub async fn save(
        &self,
        session: &WorkspaceContext,
        content: &Blob,
        sha256: &[u8; 32],
        attachment: &Attachment,
    ) -> Result<String> {
        if session.session_id.trim().is_empty() {
            bail!(InvalidInput, "workspace_context has no session_id");
        }
        let destination = Destination::new(session, content, *sha256, attachment);
        let name = self.write_attachment(&destination, content).await;
        let name = name.map_err(|cause| self.build_error("save to", &cause))?;
        Ok(format!("{}/{}/{name}", self.location.to_string().trim_end_matches('/'), destination.session))
    }

    /// Writes an empty file, whose name no session's directory can have, and deletes it.
    pub async fn check(&self) -> Result<String> {
        let name = format!(".check-{}", std::process::id());
        let write = async {
            self.has_mark().await?;
            self.write_top_file(&name, Vec::new()).await
        };
        write.await.map_err(|cause| self.build_error("write to", &cause))?;
        let delete = async {
            match self.open_backend().await? {
                Backend::Directory(root) => run_blocking(root, move |root| new_file::remove(&root.join(name))).await,
                Backend::Bucket(bucket) => Ok(bucket.delete(&name).await?),
            }
        };
        delete.await.map_err(|cause| self.build_error("delete from", &cause))?;
        Ok(self.location.to_string())
    }

    /// The files with a name of chatdock's, in one session or in all. A workspace without the mark has none.
    pub async fn list_files(&self, session: Option<&WorkspaceContext>) -> Result<BoxStream<'_, Result<StoredFile>>> {
        let pages = self.list_pages(session.map(layout::resolve_session_directory)).await;
        let pages = pages.map_err(|cause| self.build_error("read", &cause))?;
        let files = pages.map_ok(|files| stream::iter(files.into_iter().map(Ok::<_, AnyError>))).try_flatten();
        Ok(files.map_err(|cause| self.build_error("read", &cause)).boxed())
    }

    /// Deletes `file`, unless it was edited or has been sent again. Returns whether it did, or in a dry run would.
    pub async fn prune_file(&self, file: &StoredFile, options: PruneOptions) -> Result<bool> {
        let prune = async {
            match self.open_backend().await? {
                Backend::Directory(root) => {
                    let file = file.clone();
                    run_blocking(root, move |root| directory::prune(root, &file, options)).await
                }
                Backend::Bucket(bucket) => Ok(bucket.prune(file, options).await?),
            }
        };
        prune.await.map_err(|cause| self.build_error("delete from", &cause))
    }

    async fn write_attachment(&self, destination: &Destination, content: &Blob) -> Result<String, AnyError> {
        // On every save, because the workspace may have been deleted since the last one.
        if !self.has_mark().await? {
            self.write_top_file(MARK, format!("{FORMAT}\n").into_bytes()).await?;
        }
        let queued_at = Instant::now();
        let text_lock = &self.text_locks[usize::from(destination.sha256[0])];
        let _text_guard = if destination.other_extensions.is_empty() { None } else { Some(text_lock.lock().await) };
        let _permit = self.save_permits.acquire().await?;
        match self.open_backend().await? {
            Backend::Directory(root) => {
                let (destination, content) = (destination.clone(), content.clone());
                run_blocking(root, move |root| directory::save(root, &destination, &content)).await
            }
            Backend::Bucket(bucket) => bucket.save(destination, content, queued_at).await,
        }
    }

    async fn write_top_file(&self, name: &str, content: Vec<u8>) -> Result<(), AnyError> {
        match self.open_backend().await? {
            Backend::Directory(root) => {
                let name = name.to_owned();
                run_blocking(root, move |root| directory::create(root, name, &content.into())).await
            }
            Backend::Bucket(bucket) => Ok(bucket.write(name, content).await?),
        }
    }

    async fn list_pages(
        &self,
        session: Option<String>,
    ) -> Result<BoxStream<'_, Result<Vec<StoredFile>, AnyError>>, AnyError> {
        if !self.has_mark().await? {
            return Ok(stream::empty().boxed());
        }
        Ok(match self.open_backend().await? {
            Backend::Directory(root) => {
                let mut sessions = run_blocking(root, directory::list_sessions).await?;
                sessions.retain(|listed| session.as_ref().is_none_or(|session| session == listed));
                let list = move |session: String| run_blocking(root, move |root| directory::list_files(root, &session));
                stream::iter(sessions).then(list).boxed()
            }
            Backend::Bucket(bucket) => bucket.list_files(session).err_into().boxed(),
        })
    }

    /// Fails for the mark of another format.
    async fn has_mark(&self) -> Result<bool, AnyError> {
        let mark = match self.open_backend().await? {
            Backend::Directory(root) => run_blocking(root, |root| directory::read(root, MARK)).await?,
            Backend::Bucket(bucket) => bucket.read(MARK).await?,
        };
        let Some(mark) = mark else { return Ok(false) };
        match text::decode(&mark)?.trim() {
            FORMAT => Ok(true),
            other => {
                Err(format!("its {MARK} names format {other:.20}, and this chatdock knows {FORMAT}; upgrade chatdock")
                    .into())
            }
        }
    }

    async fn open_backend(&self) -> Result<Backend<'_>, AnyError> {
        Ok(match &self.location {
            WorkspaceLocation::Folder(root) => Backend::Directory(root),
            WorkspaceLocation::Store(url, options) => {
                Backend::Bucket(self.bucket.get_or_try_init(|| std::future::ready(Bucket::open(url, options))).await?)
            }
        })
    }

    fn build_error(&self, action: &str, cause: &AnyError) -> Error {
        let cause = cause.to_string();
        let (cause, advice) = match &self.location {
            WorkspaceLocation::Folder(_) => (cause, ""),
            WorkspaceLocation::Store(_, options) => (bucket::mask_secrets(options, &cause), bucket::get_advice(&cause)),
        };
        error!(Unavailable, "cannot {action} the workspace {}: {}{advice}", self.location, text::clip(&cause, 1000))
    }
}

async fn run_blocking<T: Send + 'static>(
    root: &Path,
    operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, AnyError> {
    let root = root.to_owned();
    Ok(tokio::task::spawn_blocking(move || operation(&root)).await??)
}
