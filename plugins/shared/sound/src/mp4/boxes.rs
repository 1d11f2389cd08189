//! The box structure of an MP4, MOV or 3GP file.

use std::iter;
use std::ops::Range;

use crate::source::{Source, read_at};

/// Bounds the search through a file that consists of tiny boxes.
const MAX_SIBLINGS: usize = 256;
/// A fragmented file has two for each fragment.
const MAX_TOP_LEVEL_BOXES: usize = 100_000;

/// A box in memory.
#[derive(Clone, Copy)]
pub struct Mp4Box<'a> {
    pub name: [u8; 4],
    /// The file offset of `name`.
    pub name_offset: u64,
    pub body: &'a [u8],
    /// The file offset of `body`.
    pub body_offset: u64,
}

impl<'a> Mp4Box<'a> {
    /// Iterates over the boxes that follow `field_bytes` of this box's own fields.
    pub fn iter_children(self, field_bytes: usize) -> impl Iterator<Item = Mp4Box<'a>> {
        let mut position = field_bytes;
        let read_next = move || {
            let (rest, offset) = (self.body.get(position..)?, self.body_offset + position as u64);
            let (name, header_length, length) = parse_header(rest, rest.len() as u64)?;
            let body = rest.get(header_length as usize..usize::try_from(length).ok()?)?;
            position += length as usize;
            Some(Self { name, name_offset: offset + 4, body, body_offset: offset + header_length })
        };
        iter::from_fn(read_next).take(MAX_SIBLINGS)
    }

    /// Returns the first box at `path` below this one.
    pub fn find(self, path: &[&[u8; 4]]) -> Option<Self> {
        path.iter().try_fold(self, |parent, name| parent.iter_children(0).find(|child| child.name == **name))
    }

    pub fn get_bytes<const N: usize>(self, offset: usize) -> Option<[u8; N]> {
        self.body.get(offset..)?.first_chunk().copied()
    }

    pub fn get_u32(self, offset: usize) -> Option<u32> {
        self.get_bytes(offset).map(u32::from_be_bytes)
    }

    /// Whether this full box has version 1, whose times have 64 bits.
    pub fn has_long_times(self) -> bool {
        self.body.first() == Some(&1)
    }

    /// Returns the field after the two dates: the time scale of `mvhd` and `mdhd`, or the ID of `tkhd`.
    pub fn get_field_after_dates(self) -> Option<u32> {
        self.get_u32(if self.has_long_times() { 20 } else { 12 })
    }

    /// Returns the entries of a full box that holds a count and entries of `N` bytes.
    pub fn get_table<const N: usize>(self) -> &'a [[u8; N]] {
        let entries = self.body.get(8..).unwrap_or_default().as_chunks().0;
        &entries[..entries.len().min(self.get_u32(4).unwrap_or(0) as usize)]
    }
}

/// Iterates over the file's top-level boxes, as their names and the file ranges of their bodies. The last box of a
/// truncated file ends after `file_length`.
pub fn iter_top_level(source: &mut dyn Source, file_length: u64) -> impl Iterator<Item = ([u8; 4], Range<u64>)> {
    let mut offset = 0;
    let read_next = move || {
        let remaining_length = file_length.checked_sub(offset)?;
        let (name, header_length, length) = parse_header(&read_at(source, offset, 16).ok()?, remaining_length)?;
        let body = offset + header_length..offset.checked_add(length)?;
        offset = body.end;
        Some((name, body))
    };
    iter::from_fn(read_next).take(MAX_TOP_LEVEL_BOXES)
}

/// Returns a box's name, header length and total length. A length of 0 stands for `remaining_length`.
fn parse_header(bytes: &[u8], remaining_length: u64) -> Option<([u8; 4], u64, u64)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (name, rest) = rest.split_first_chunk()?;
    let (header_length, length) = match u32::from_be_bytes(*length) {
        0 => (8, remaining_length),
        1 => (16, u64::from_be_bytes(*rest.first_chunk()?)),
        length => (8, length.into()),
    };
    (length >= header_length).then_some((*name, header_length, length))
}
