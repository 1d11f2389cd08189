//! Edits a stream of an Office 97 compound file in place, so that the library keeps what it would drop.

use std::cell::RefCell;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::ops::Range;

use office_oxide::cfb::CfbReader;

/// Records which bytes of a file are read, as the library does not expose a stream's sectors.
struct RecordingReader<'a> {
    cursor: Cursor<&'a [u8]>,
    ranges: &'a RefCell<Vec<Range<usize>>>,
}

impl Read for RecordingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let (start, length) = (self.cursor.position() as usize, self.cursor.read(buffer)?);
        self.ranges.borrow_mut().extend((length > 0).then(|| start..start + length));
        Ok(length)
    }
}

impl Seek for RecordingReader<'_> {
    fn seek(&mut self, position: SeekFrom) -> std::io::Result<u64> {
        self.cursor.seek(position)
    }
}

/// Applies `edit` to the stream `name` of `file`. A stream under 4096 bytes has no sectors of its own, and stays as it is.
pub fn edit_stream(file: &mut [u8], name: &str, edit: impl FnOnce(&mut [u8])) -> Option<()> {
    let ranges = RefCell::default();
    let mut streams = CfbReader::new(RecordingReader { cursor: Cursor::new(file), ranges: &ranges }).ok()?;
    ranges.take();
    let mut stream = streams.open_stream(name).ok()?;
    drop(streams);
    edit(&mut stream);
    for (offset, byte) in ranges.take().into_iter().flatten().zip(stream) {
        file[offset] = byte;
    }
    Some(())
}

pub fn read_u16(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn read_u32(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}
