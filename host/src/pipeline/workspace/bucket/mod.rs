//! A workspace in an S3 store.
//!
//! S3 has no rename, so an edited object stays where it is, and the original is saved under a numbered name.
//!
//! Deletes are unconditional, so saving and pruning synchronize through a lock object. Pruning writes the lock, checks
//! that the attachment is unchanged, deletes it, and deletes the lock. A save returns only after a listing shows the
//! attachment and no lock. So either pruning sees the new write, or the save sees the deletion and writes again.

mod client;
mod settings;

use std::time::{Duration, Instant, SystemTime};

use futures::{Stream, TryStreamExt};
use object_store::{ObjectMeta, Result};

pub(super) use self::client::Bucket;
use self::client::{ListedObject, wrap_error};
pub(super) use self::settings::{get_advice, mask_secrets};
use super::layout::{Destination, LOCK_INFIX, StoredFile, parse_attachment_name};
use super::{AnyError, PruneOptions};
use crate::Blob;

/// An older object is written again, because pruning reads its age and only a write changes that.
const REFRESH_INTERVAL: Duration = Duration::from_secs(3600);
/// Longer than the two requests that a lock covers. An older lock belongs to a killed process.
const LOCK_LIFETIME: Duration = Duration::from_secs(30);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A write is repeated only when another client changed or deleted the object meanwhile.
const MAX_WRITE_ATTEMPTS: usize = 8;
/// S3's largest.
const PAGE_SIZE: usize = 1000;
/// For the few objects that share one hash.
const HASH_PAGE_SIZE: usize = 32;

impl Bucket {
    /// Returns the name of the object that holds `content`. `queued_at` is when the save began to wait for its permit.
    pub(super) async fn save(
        &self,
        destination: &Destination,
        content: &Blob,
        queued_at: Instant,
    ) -> Result<String, AnyError> {
        // Otherwise each queued save would wait for a timeout of its own, one after another.
        if self.has_stalled(queued_at) {
            return Err("the store did not answer the requests before this one".into());
        }
        let mut objects = self.list_when_unlocked(destination).await?;
        for _ in 0..MAX_WRITE_ATTEMPTS {
            let (name, existing) = match self.find_saved_object(destination, content, &objects).await? {
                Some((object, _)) if is_younger_than(&object.metadata, REFRESH_INTERVAL) => {
                    return Ok(object.name.clone());
                }
                Some((object, verified)) => (object.name.clone(), Some(verified)),
                None => (find_unused_name(destination, &objects), None),
            };
            let is_written =
                self.upload(&format!("{}/{name}", destination.session), content, existing.as_ref()).await?;
            objects = self.list_when_unlocked(destination).await?;
            if is_written && objects.iter().any(|object| object.name == name) {
                return Ok(name);
            }
        }
        Err(format!("another client changed or deleted the object during each of {MAX_WRITE_ATTEMPTS} writes").into())
    }

    /// The objects with a name of chatdock's, in one session's directory or in all.
    pub(super) fn list_files(&self, session: Option<String>) -> impl Stream<Item = Result<Vec<StoredFile>>> {
        let parse = |ListedObject { name, metadata }| {
            let (session, name) = name.rsplit_once('/')?;
            StoredFile::parse(session, name, metadata.size, metadata.last_modified.into())
        };
        let pages = self.list(&session.map_or_default(|session| session + "/"), PAGE_SIZE);
        pages.map_ok(move |objects| objects.into_iter().filter_map(parse).collect())
    }

    /// Deletes `file` if it is still old enough and has the hash in its name. Returns whether it did, or would.
    pub(super) async fn prune(&self, file: &StoredFile, options: PruneOptions) -> Result<bool> {
        let name = format!("{}/{}", file.session, file.name);
        let Some(sha256) = &file.sha256 else {
            return if options.is_dry_run { Ok(true) } else { self.delete(&name).await.map(|()| true) };
        };
        let verified = self.verify(&name, sha256).await?;
        let Some(verified) = verified.filter(|object| options.is_old_enough(object.last_modified.into())) else {
            return Ok(false);
        };
        if options.is_dry_run {
            return Ok(true);
        }
        let lock_id = getrandom::u64().map_err(|cause| wrap_error(cause.to_string()))?;
        let lock = format!("{}/{}{LOCK_INFIX}{lock_id:016x}", file.session, hex::encode(sha256));
        // After a failure the lock stays until it expires, as the store may still execute the delete.
        self.write(&lock, Vec::new()).await?;
        let is_unchanged = self.is_unchanged(&name, Some(&verified)).await?;
        if is_unchanged {
            self.delete(&name).await?;
        }
        self.delete(&lock).await?;
        Ok(is_unchanged)
    }

    /// The session's objects that start with the destination's hash, named without the session's directory.
    async fn list_when_unlocked(&self, destination: &Destination) -> Result<Vec<ListedObject>> {
        let name_prefix = format!("{}/{}", destination.session, hex::encode(destination.sha256));
        loop {
            let mut objects = self.list(&name_prefix, HASH_PAGE_SIZE).try_concat().await?;
            for object in &mut objects {
                object.name = object.name.trim_prefix(&destination.session).trim_prefix('/').to_owned();
            }
            let is_lock = |object: &ListedObject| {
                object.name.contains(LOCK_INFIX) && is_younger_than(&object.metadata, LOCK_LIFETIME)
            };
            if !objects.iter().any(is_lock) {
                return Ok(objects);
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }

    /// The first of `objects` that holds `content`, and the version that was verified.
    async fn find_saved_object<'a>(
        &self,
        destination: &Destination,
        content: &Blob,
        objects: &'a [ListedObject],
    ) -> Result<Option<(&'a ListedObject, ObjectMeta)>> {
        for object in objects {
            let has_extension = parse_attachment_name(&object.name)
                .is_some_and(|(_, extension)| destination.list_extensions().any(|known| known == extension));
            if has_extension && object.metadata.size == content.size() {
                let name = format!("{}/{}", destination.session, object.name);
                if let Some(verified) = self.verify(&name, &destination.sha256).await? {
                    return Ok(Some((object, verified)));
                }
            }
        }
        Ok(None)
    }
}

fn find_unused_name(destination: &Destination, objects: &[ListedObject]) -> String {
    let mut names = (1..).map(|copy_number| destination.format_name(destination.extension, copy_number));
    names.find(|name| objects.iter().all(|object| object.name != *name)).unwrap_or_default()
}

fn is_younger_than(object: &ObjectMeta, age: Duration) -> bool {
    SystemTime::from(object.last_modified) + age > SystemTime::now()
}
