//! The `media` capability: blobs that a plugin reads in ranges or writes in pieces.

use wasmtime::component::Resource;

use super::Session;
use super::bindings::{Answer, wit};
use crate::call::{Blob, BlobWriter};
use crate::error::error;
use crate::{Result, text};

impl Session {
    /// Gives the plugin a handle for a blob, or the error in its place.
    pub(super) fn hand_over(&mut self, blob: Result<Blob>) -> Answer<Resource<Blob>> {
        Ok(match blob {
            Ok(blob) => Ok(self.handles.push(blob)?),
            Err(error) => Err(error.into()),
        })
    }
}

impl wit::media::Host for Session {}

impl wit::media::HostBlob for Session {
    fn size(&mut self, blob: Resource<Blob>) -> wasmtime::Result<u64> {
        Ok(self.handles.get(&blob)?.size())
    }

    fn mime_type(&mut self, blob: Resource<Blob>) -> wasmtime::Result<String> {
        Ok(self.handles.get(&blob)?.mime_type().to_owned())
    }

    async fn read(&mut self, blob: Resource<Blob>, offset: u64, length: u64) -> Answer<Vec<u8>> {
        let blob = self.handles.get(&blob)?.clone();
        let length = length.min(blob.size().saturating_sub(offset));
        if length > self.access.call.budget.limits.memory_bytes() {
            let error = error!(TooLarge, "{} will not fit the plugin's memory (limits.memory_mib)", text::size(length));
            return Ok(Err(error.into()));
        }
        // Before the host makes its copy, so that a call that must wait holds none.
        self.memory.make_room(length).await?;
        Ok(blob.read(offset, length).await.map(Vec::from).map_err(Into::into))
    }

    fn drop(&mut self, blob: Resource<Blob>) -> wasmtime::Result<()> {
        Ok(self.handles.delete(blob).map(drop)?)
    }
}

impl wit::media::HostWriter for Session {
    fn new(&mut self) -> wasmtime::Result<Resource<BlobWriter>> {
        let writer = self.access.spool.writer(self.access.call.budget.limits.blob_bytes(), None)?;
        Ok(self.handles.push(writer)?)
    }

    async fn write(&mut self, writer: Resource<BlobWriter>, bytes: Vec<u8>) -> Answer<()> {
        if let Err(error) = self.access.call.budget.store(bytes.len() as u64) {
            return Ok(Err(error.into()));
        }
        Ok(self.handles.get_mut(&writer)?.write(&bytes).await.map_err(Into::into))
    }

    async fn finish(&mut self, writer: Resource<BlobWriter>) -> Answer<Resource<Blob>> {
        let blob = self.handles.delete(writer)?.finish().await;
        self.hand_over(blob)
    }

    fn drop(&mut self, writer: Resource<BlobWriter>) -> wasmtime::Result<()> {
        Ok(self.handles.delete(writer).map(drop)?)
    }
}
