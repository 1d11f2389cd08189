//! Makes blobs: in memory while one budget for the whole host lasts, and on disk past it.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use rustix::process::{Resource, getrlimit};
use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};

use super::blob::{Blob, HEAD_BYTES, disk_error};
use super::room::Spare;
use crate::error::{bail, error};
use crate::{Error, Limits, Result, home, text};

/// A blob this small is not worth a file, and a call's share bounds how many there are.
const ALWAYS_IN_MEMORY: usize = 32 << 10;
/// One blob may take this share of the budget, so that a long video leaves room for pictures.
const LARGEST_SHARE: u64 = 2;
/// How much is copied at once, for the thread that writes it to disk.
const WRITE_BYTES: usize = 1 << 20;

/// Where all of a host's blobs are kept, or one call's share of that. Each blob holds a clone, which counts it.
#[derive(Clone)]
pub(crate) struct Spool(Arc<Share>);

struct Share {
    shared: Arc<Shared>,
    most_blobs: usize,
}

struct Shared {
    /// One permit a byte.
    memory: Arc<Semaphore>,
    /// One permit a file. They take half of the process's descriptors at most, so that connections still work.
    files: Arc<Semaphore>,
    largest_in_memory: u64,
    spare: Spare,
    folder: PathBuf,
}

/// A file without a name: nothing is left of it, however the process ends.
pub(super) struct Spill {
    pub file: File,
    _descriptor: OwnedSemaphorePermit,
}

impl Spool {
    pub fn new(folder: PathBuf, limits: &Limits) -> Self {
        let budget = limits.blob_memory_bytes();
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
        let [memory, files] = [budget, descriptors / 2].map(|permits| Arc::new(Semaphore::new(permits as usize)));
        let shared = Arc::new(Shared {
            memory,
            files,
            largest_in_memory: budget / LARGEST_SHARE,
            spare: Spare::default(),
            folder,
        });
        Self(Arc::new(Share { shared, most_blobs: usize::MAX }))
    }

    /// A share for one call.
    pub fn share(&self) -> Self {
        Self(Arc::new(Share { shared: Arc::clone(&self.0.shared), most_blobs: Limits::BLOBS }))
    }

    /// Starts a blob of at most `limit` bytes. An `expected` size past that is refused at once.
    pub fn writer(&self, limit: u64, expected: Option<u64>) -> Result<BlobWriter> {
        let expected = expected.unwrap_or(0);
        if expected > limit {
            return Err(too_large(limit));
        }
        if Arc::strong_count(&self.0) > self.0.most_blobs {
            bail!(TooLarge, "the plugin held more than {} blobs at once", self.0.most_blobs);
        }
        let buffer = Buffer { bytes: Vec::new(), paid: None, spool: self.clone() };
        Ok(BlobWriter { limit, expected, size: 0, buffer, spill: None })
    }

    /// Takes over bytes that are already in memory, without a copy if they may stay there.
    pub async fn adopt(&self, bytes: Vec<u8>, limit: u64) -> Result<Blob> {
        let mut writer = self.writer(limit, Some(bytes.len() as u64))?;
        if writer.buffer.pay_for(bytes.capacity()) {
            writer.buffer.bytes = bytes;
        } else {
            writer.write(&bytes).await?;
        }
        writer.finish().await
    }

    /// Copies a file, so that it cannot change between being hashed and being described.
    pub async fn copy(&self, file: File, limit: u64) -> Result<Blob> {
        let mut writer = self.writer(limit, file.metadata().ok().map(|metadata| metadata.len()))?;
        let mut chunk = Vec::with_capacity(writer.expected.clamp(64 << 10, 1 << 20) as usize);
        let mut file = tokio::fs::File::from_std(file);
        while file.read_buf(&mut chunk).await.map_err(|cause| error!(Failed, "cannot read the file: {cause}"))? > 0 {
            writer.write(&chunk).await?;
            chunk.clear();
        }
        writer.finish().await
    }

    async fn spill(&self) -> Result<Appender> {
        let Shared { files, folder, .. } = &*self.0.shared;
        let descriptor = Arc::clone(files).try_acquire_owned().map_err(|_| {
            error!(Busy, "too many large files are in flight; try again, or raise the limit on open files (ulimit -n)")
        })?;
        let folder = folder.clone();
        let create = move || match home::create_private(&folder) {
            Ok(()) => tempfile::tempfile_in(folder),
            Err(_) => tempfile::tempfile(),
        };
        let spill = Spill { file: on_disk(spawn_blocking(create)).await?, _descriptor: descriptor };
        Ok(Appender { spill: Arc::new(spill), last: None })
    }
}

/// A spill being written. The disk takes each piece while the next one arrives.
struct Appender {
    spill: Arc<Spill>,
    last: Option<JoinHandle<io::Result<()>>>,
}

impl Appender {
    async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(WRITE_BYTES) {
            let (spill, piece) = (Arc::clone(&self.spill), piece.to_vec());
            self.settle().await?;
            self.last = Some(spawn_blocking(move || (&spill.file).write_all(&piece)));
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let Some(last) = &mut self.last else { return Ok(()) };
        let written = on_disk(last).await;
        self.last = None;
        written
    }
}

/// Waits for a spill's blocking work.
pub(super) async fn on_disk<T>(work: impl Future<Output = Result<io::Result<T>, JoinError>>) -> Result<T> {
    work.await.map_err(io::Error::from).flatten().map_err(disk_error)
}

/// Memory that is paid for until its last reader is gone.
struct Buffer {
    bytes: Vec<u8>,
    paid: Option<OwnedSemaphorePermit>,
    spool: Spool,
}

impl Buffer {
    fn pay_for(&mut self, capacity: usize) -> bool {
        let shared = &self.spool.0.shared;
        if capacity <= ALWAYS_IN_MEMORY {
            return true;
        }
        let owed = capacity.saturating_sub(self.paid.as_ref().map_or(0, OwnedSemaphorePermit::num_permits));
        let permit = (capacity as u64 <= shared.largest_in_memory)
            .then(|| Arc::clone(&shared.memory).try_acquire_many_owned(owed.try_into().ok()?).ok());
        match (permit.flatten(), &mut self.paid) {
            (None, _) => return false,
            (Some(permit), Some(paid)) => paid.merge(permit),
            (permit, paid) => *paid = permit,
        }
        true
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.spool.0.shared.spare.keep(std::mem::take(&mut self.bytes));
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A blob being written.
pub struct BlobWriter {
    limit: u64,
    expected: u64,
    size: u64,
    /// All of the blob; or, once there is a file, only its head.
    buffer: Buffer,
    spill: Option<Appender>,
}

impl BlobWriter {
    pub(crate) async fn write(&mut self, chunk: &[u8]) -> Result<()> {
        self.size += chunk.len() as u64;
        if self.size > self.limit {
            return Err(too_large(self.limit));
        }
        if self.spill.is_none() && !self.make_room() {
            let mut spill = self.buffer.spool.spill().await?;
            spill.append(&self.buffer.bytes).await?;
            let written = std::mem::take(&mut self.buffer.bytes);
            self.keep_head(&written);
            (self.buffer.paid, self.spill) = (None, Some(spill));
        }
        match &mut self.spill {
            None => self.buffer.bytes.extend_from_slice(chunk),
            Some(spill) => {
                spill.append(chunk).await?;
                self.keep_head(chunk);
            }
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Blob> {
        let written = match &mut self.spill {
            Some(appender) => {
                appender.settle().await?;
                appender.spill.file.metadata().map_err(disk_error)?.len()
            }
            None => self.buffer.bytes.len() as u64,
        };
        if written < self.size {
            bail!(Failed, "a write to this blob failed, so it is not whole");
        }
        let bytes = Bytes::from_owner(self.buffer);
        Ok(match self.spill {
            Some(Appender { spill, .. }) => Blob::on_disk(spill, self.size, bytes),
            None => bytes.into(),
        })
    }

    fn make_room(&mut self) -> bool {
        let (needed, capacity) = (self.size as usize, self.buffer.bytes.capacity());
        if needed <= capacity {
            return true;
        }
        let wanted = if self.size <= self.expected { self.expected as usize } else { needed.max(capacity * 2) };
        let paid = self.buffer.pay_for(wanted);
        if paid {
            self.buffer.spool.0.shared.spare.grow(&mut self.buffer.bytes, wanted);
        }
        paid
    }

    fn keep_head(&mut self, bytes: &[u8]) {
        let missing = HEAD_BYTES.saturating_sub(self.buffer.bytes.len());
        self.buffer.bytes.extend_from_slice(&bytes[..missing.min(bytes.len())]);
    }
}

fn too_large(limit: u64) -> Error {
    error!(TooLarge, "it is larger than {} (set by limits.attachment_mib)", text::size(limit))
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn a_blob_is_the_same_in_memory_and_on_disk_and_gives_its_memory_back() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::new(folder.path().into(), &toml::from_str("blob_memory_mib = 1").unwrap());
        for (size, in_memory) in [(100_001, true), (1_000_001, false)] {
            let bytes: Vec<u8> = b"GIF89a".iter().copied().chain((0..size).map(|n| (n % 251) as u8)).collect();
            let mut writer = spool.writer(1 << 20, None).unwrap();
            for chunk in bytes.chunks(5000) {
                writer.write(chunk).await.unwrap();
            }
            let blob = writer.finish().await.unwrap();

            assert_eq!(spool.0.shared.memory.available_permits() < 1 << 20, in_memory);
            assert_eq!((blob.bytes().await.unwrap(), blob.mime_type()), (bytes.clone().into(), "image/gif"));
            assert_eq!(blob.read(size + 4, u64::MAX).await.unwrap(), bytes[bytes.len() - 2..]);
            let base64: Vec<_> = blob.base64_chunks().try_collect().await.unwrap();
            assert_eq!(base64_simd::STANDARD.decode_to_vec(base64.concat()).unwrap(), bytes);
        }
        assert_eq!(spool.0.shared.memory.available_permits(), 1 << 20);
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn blobs_on_disk_leave_descriptors_for_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::new(folder.path().into(), &toml::from_str("blob_memory_mib = 0").unwrap());
        let files = &spool.0.shared.files;
        files.forget_permits(files.available_permits() - 1);
        let large = || spool.adopt(vec![0; 1 << 16], u64::MAX);

        let first = large().await.unwrap();
        assert_eq!(large().await.unwrap_err().kind(), crate::ErrorKind::Busy);
        drop(first);
        large().await.unwrap();
    }

    #[tokio::test]
    async fn a_blob_that_passed_its_limit_cannot_be_finished() {
        let spool = Spool::new(PathBuf::new(), &Limits::default());
        assert!(spool.writer(4, Some(5)).is_err());
        let mut writer = spool.writer(4, None).unwrap();
        assert!(writer.write(b"12345").await.is_err());
        assert!(writer.finish().await.is_err());
    }
}
