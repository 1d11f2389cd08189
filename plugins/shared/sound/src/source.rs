//! The input of the demuxer, with the few bytes replaced for which it would reject a playable file.

use std::io::{self, Read, Seek, SeekFrom};

/// What a file is read from.
pub trait Source: Read + Seek + Send + Sync {}

impl<T: Read + Seek + Send + Sync> Source for T {}

/// Four bytes that replace those at a file offset.
pub type Patch = (u64, [u8; 4]);

/// Reads a source with patches applied.
pub(crate) struct PatchedSource<'a> {
    pub source: &'a mut dyn Source,
    /// The length that is reported.
    pub length: u64,
    /// False makes the demuxer read from start to end, and ignore an index that lies past the end.
    pub is_seekable: bool,
    pub patches: Vec<Patch>,
}

impl Read for PatchedSource<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.source.stream_position()?;
        let length = self.source.read(buffer)?;
        for (offset, byte) in self.patches.iter().flat_map(|&(offset, bytes)| (offset..).zip(bytes)) {
            if let Some(index) = offset.checked_sub(start).filter(|&index| index < length as u64) {
                buffer[index as usize] = byte;
            }
        }
        Ok(length)
    }
}

impl Seek for PatchedSource<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.source.seek(match position {
            SeekFrom::End(delta) => SeekFrom::Start(self.length.saturating_add_signed(delta)),
            position => position,
        })
    }
}

/// Reads up to `max_length` bytes at `offset`; fewer only at the end of the file.
pub(crate) fn read_at(source: &mut dyn Source, offset: u64, max_length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.seek(SeekFrom::Start(offset))?;
    source.take(max_length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
