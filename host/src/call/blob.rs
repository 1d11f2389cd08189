//! Bytes that the host holds for a call, in memory or in a file without a name.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};

use super::file_type::{FileType, detect_type, is_text};
use super::spool::{Spill, on_disk};
use crate::error::error;
use crate::{Error, Result};

/// A multiple of 3, so that chunks can be turned into base64 one by one, and small enough to stay in cache.
const CHUNK_BYTES: u64 = 192 << 10;
/// So that the disk is read while a chunk is hashed or sent.
const READS_AHEAD: usize = 3;
/// How much of the start decides whether a blob is text.
pub(super) const HEAD_BYTES: usize = 8 << 10;
/// Bounds the blocking reads that type detection makes in a blob on disk. A container's index needs far fewer.
const MAX_DETECTION_READS: usize = 4096;

/// Bytes that never change. A clone shares them.
#[derive(Clone)]
pub struct Blob(Storage);

#[derive(Clone)]
enum Storage {
    Memory(Bytes),
    Disk { spill: Arc<Spill>, size: u64, head: Bytes },
}

impl Blob {
    pub(crate) const UNKNOWN_TYPE: &str = "application/octet-stream";

    pub(super) fn on_disk(spill: Arc<Spill>, size: u64, head: Bytes) -> Self {
        Self(Storage::Disk { spill, size, head })
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        match &self.0 {
            Storage::Memory(bytes) => bytes.len() as u64,
            Storage::Disk { size, .. } => *size,
        }
    }

    /// The MIME type that its bytes show. Plain text and unknown formats are `application/octet-stream`.
    pub fn mime_type(&self) -> &'static str {
        self.detect_type().map_or(Self::UNKNOWN_TYPE, |file_type| file_type.mime_type)
    }

    /// All of it, in memory.
    pub async fn bytes(&self) -> Result<Bytes> {
        self.read(0, self.size()).await
    }

    /// Up to `length` bytes from `offset`; fewer only at the end.
    pub async fn read(&self, offset: u64, length: u64) -> Result<Bytes> {
        let start = offset.min(self.size());
        let length = length.min(self.size() - start) as usize;
        match &self.0 {
            Storage::Memory(bytes) => Ok(bytes.slice(start as usize..start as usize + length)),
            Storage::Disk { spill, .. } => {
                let spill = Arc::clone(spill);
                on_disk(tokio::task::spawn_blocking(move || {
                    let mut buffer = vec![0; length];
                    spill.file.read_exact_at(&mut buffer, start).map(|()| buffer.into())
                }))
                .await
            }
        }
    }

    /// All of it, a piece at a time.
    pub fn chunks(&self) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        let blob = self.clone();
        let reads = futures::stream::iter((0..self.size()).step_by(CHUNK_BYTES as usize)).map(move |offset| {
            let blob = blob.clone();
            async move {
                // A blob in memory is always ready, and a long one would keep other calls waiting.
                tokio::task::coop::consume_budget().await;
                blob.read(offset, CHUNK_BYTES).await
            }
        });
        reads.buffered(if matches!(self.0, Storage::Disk { .. }) { READS_AHEAD } else { 1 })
    }

    /// Writes all of it. It blocks.
    pub(crate) fn write_to(&self, out: &mut impl io::Write) -> io::Result<()> {
        match &self.0 {
            Storage::Memory(bytes) => out.write_all(bytes),
            Storage::Disk { spill, size, .. } => {
                let mut buffer = vec![0; CHUNK_BYTES as usize];
                (0..*size).step_by(buffer.len()).try_for_each(|offset| {
                    let chunk = &mut buffer[..CHUNK_BYTES.min(size - offset) as usize];
                    spill.file.read_exact_at(chunk, offset).and_then(|()| out.write_all(chunk))
                })
            }
        }
    }

    /// All of it as base64, a piece at a time.
    pub fn base64_chunks(&self) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        self.chunks().map_ok(|chunk| base64_simd::STANDARD.encode_type::<Vec<u8>>(&chunk).into())
    }

    pub(crate) async fn sha256(&self) -> Result<[u8; 32]> {
        let hash = self.chunks().try_fold(Sha256::new(), async |hash, chunk| Ok(hash.chain_update(chunk)));
        Ok(hash.await?.finalize().into())
    }

    /// Its first bytes.
    pub(crate) fn head(&self) -> &[u8] {
        let (Storage::Memory(head) | Storage::Disk { head, .. }) = &self.0;
        &head[..head.len().min(HEAD_BYTES)]
    }

    /// The usual file extension for the type that its bytes show. `None` for plain text and unknown formats.
    pub(crate) fn extension(&self) -> Option<&'static str> {
        self.detect_type().map(|file_type| file_type.extension)
    }

    /// Whether its first bytes are text, in any encoding.
    pub(crate) fn is_text(&self) -> bool {
        is_text(self.head())
    }

    fn detect_type(&self) -> Option<FileType> {
        match &self.0 {
            Storage::Memory(bytes) => detect_type(self.head(), io::Cursor::new(bytes)),
            Storage::Disk { spill, size, .. } => {
                let reader = SpillReader { spill, size: *size, position: 0, remaining_reads: MAX_DETECTION_READS };
                detect_type(self.head(), io::BufReader::new(reader))
            }
        }
    }
}

/// Reads a spill at a position of its own, because clones of a blob share one file descriptor.
struct SpillReader<'a> {
    spill: &'a Spill,
    size: u64,
    position: u64,
    remaining_reads: usize,
}

impl io::Read for SpillReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.remaining_reads = self.remaining_reads.checked_sub(1).ok_or(io::ErrorKind::QuotaExceeded)?;
        let byte_count = self.spill.file.read_at(buffer, self.position)?;
        self.position += byte_count as u64;
        Ok(byte_count)
    }
}

impl io::Seek for SpillReader<'_> {
    fn seek(&mut self, target: io::SeekFrom) -> io::Result<u64> {
        let position = match target {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            io::SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub(super) fn disk_error(cause: io::Error) -> Error {
    error!(Unavailable, "cannot keep a large file in the home folder's tmp: {cause}")
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Memory(bytes))
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", crate::text::size(self.size()), self.mime_type())
    }
}
