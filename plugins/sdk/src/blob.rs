//! Bytes that stay in the host until a plugin reads them.

use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::bindings::media;
use crate::{Error, Result};

/// Bytes that the host holds. Passing one on, to a request or as a result, copies nothing.
#[derive(Debug)]
pub struct Blob(pub(crate) media::Blob);

impl Blob {
    /// Hands bytes to the host.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut writer = BlobWriter::new();
        writer.write_all(bytes)?;
        writer.finish()
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// The MIME type that its first bytes show, else `application/octet-stream`.
    pub fn mime_type(&self) -> String {
        self.0.mime_type()
    }

    /// Copies up to `length` bytes from `offset` into the plugin; fewer only at the end.
    pub fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        Ok(self.0.read(offset, length)?)
    }

    /// Copies all of it into the plugin.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        self.read(0, u64::MAX)
    }

    /// A reader for decoders that need not hold the whole. Each read asks the host, so buffer small ones.
    pub fn reader(&self) -> BlobReader<'_> {
        BlobReader { blob: self, position: 0 }
    }
}

/// Reads a [`Blob`] through [`Read`] and [`Seek`].
#[derive(Debug)]
pub struct BlobReader<'a> {
    blob: &'a Blob,
    position: u64,
}

impl Read for BlobReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.blob.read(self.position, buffer.len() as u64).map_err(io::Error::other)?;
        self.position += bytes.len() as u64;
        bytes.as_slice().read(buffer)
    }
}

impl Seek for BlobReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.blob.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Makes a [`Blob`] through [`Write`]. Each write asks the host, so buffer small ones.
#[derive(Debug)]
pub struct BlobWriter(media::Writer);

impl BlobWriter {
    /// Starts an empty blob.
    pub fn new() -> Self {
        Self(media::Writer::new())
    }

    /// Ends the writing.
    pub fn finish(self) -> Result<Blob> {
        Ok(Blob(media::Writer::finish(self.0)?))
    }
}

impl Default for BlobWriter {
    fn default() -> Self {
        Self::new()
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| io::Error::other(Error::from(error)))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
