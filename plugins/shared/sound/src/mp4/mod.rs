//! Reads what the demuxer omits from an MP4's `moov` box, and hides from it the boxes that it need not parse.
//!
//! The demuxer rejects a whole file for one box that it dislikes: an `hvcC` over 1 KiB, a second sample entry, an
//! unusual tag, or a fault in a track that is not read.

mod boxes;
mod location;
#[cfg(test)]
mod tests;
mod timeline;

use std::ops::Range;

use self::boxes::Mp4Box;
pub use self::location::{Location, remove_location};
pub use self::timeline::Timeline;
use crate::properties::{ColorInfo, TrackKind, VideoProperties};
use crate::source::{Patch, Source, read_at};

/// Enough for the sample tables of a day of video.
const MAX_MOVIE_BYTES: u64 = 64 << 20;
/// The lengths of the fields before the child boxes, in `stsd` and in a visual sample entry.
const STSD_FIELD_BYTES: usize = 8;
const VISUAL_ENTRY_FIELD_BYTES: usize = 78;
const STSD_PATH: &[&[u8; 4]] = &[b"mdia", b"minf", b"stbl", b"stsd"];

/// The `moov` box of a file.
pub struct Movie {
    body_offset: u64,
    body: Vec<u8>,
    /// Exceeds the real length if the media data is truncated. The demuxer reads no sample of a box that does not fit.
    pub stated_file_length: u64,
}

/// The track that is read.
pub struct Track {
    pub id: u32,
    /// The type of its first sample entry, such as `mp4a`.
    pub entry_name: [u8; 4],
    /// Meaningful for a video track only.
    pub properties: VideoProperties,
    pub timeline: Timeline,
    /// The patches that leave the demuxer only what it needs for this track.
    pub patches: Vec<Patch>,
}

impl Movie {
    /// Returns `None` if the file is no MP4, or has no complete `moov` box.
    pub fn read(source: &mut dyn Source, file_length: u64) -> Option<Self> {
        let (mut movie, mut stated_file_length) = (None, file_length);
        for (name, body) in boxes::iter_top_level(source, file_length) {
            match &name {
                b"moov" if body.end <= file_length && body.end - body.start <= MAX_MOVIE_BYTES => movie = Some(body),
                b"mdat" => stated_file_length = stated_file_length.max(body.end),
                _ => {}
            }
        }
        let Range { start, end } = movie?;
        Some(Self { body_offset: start, body: read_at(source, start, end - start).ok()?, stated_file_length })
    }

    /// Returns the main track of `kind`: the first enabled one, but not a thumbnail if there is another.
    pub fn select_track(&self, kind: TrackKind) -> Option<Track> {
        let movie = Mp4Box { name: *b"moov", name_offset: 0, body: &self.body, body_offset: self.body_offset };
        let handler = Some(if kind == TrackKind::Audio { *b"soun" } else { *b"vide" });
        let has_kind = |track: &Mp4Box<'_>| track.find(&[b"mdia", b"hdlr"]).and_then(|it| it.get_bytes(8)) == handler;
        let track = iter_tracks(movie).filter(has_kind).min_by_key(|track| {
            let sample_count = track.find(&[b"mdia", b"minf", b"stbl", b"stsz"]).and_then(|sizes| sizes.get_u32(8));
            let flags = track.find(&[b"tkhd"]).and_then(|header| header.get_u32(0));
            (sample_count == Some(1), flags.is_none_or(|flags| flags & 1 == 0))
        })?;

        let header = track.find(&[b"tkhd"])?;
        let entries: Vec<_> = track.find(STSD_PATH)?.iter_children(STSD_FIELD_BYTES).collect();
        // A recorder that writes fragments writes the edit list before it knows the duration.
        let is_fragmented = movie.find(&[b"mvex"]).is_some();
        let time_scale = movie.find(&[b"mvhd"]).and_then(Mp4Box::get_field_after_dates).filter(|_| !is_fragmented);
        Some(Track {
            id: header.get_field_after_dates()?,
            entry_name: entries.first()?.name,
            properties: parse_video_properties(header, &entries).unwrap_or_default(),
            timeline: time_scale.map(|time_scale| Timeline::parse(track, time_scale)).unwrap_or_default(),
            patches: create_patches(movie, track, kind, is_fragmented),
        })
    }
}

fn iter_tracks(movie: Mp4Box<'_>) -> impl Iterator<Item = Mp4Box<'_>> {
    movie.iter_children(0).filter(|child| &child.name == b"trak")
}

fn create_patches(movie: Mp4Box<'_>, selected: Mp4Box<'_>, kind: TrackKind, is_fragmented: bool) -> Vec<Patch> {
    let hide = |hidden: Mp4Box<'_>| (hidden.name_offset, *b"free");
    let hide_unused = |parent: Mp4Box<'_>| [b"udta", b"meta", b"edts"].map(|name| parent.find(&[name]).map(hide));
    let mut patches: Vec<_> = hide_unused(movie).into_iter().flatten().collect();
    for track in iter_tracks(movie) {
        let is_selected = track.name_offset == selected.name_offset;
        // Fragments refer to every track, so none can be hidden.
        if !is_selected && !is_fragmented {
            patches.push(hide(track));
            continue;
        }
        patches.extend(hide_unused(track).into_iter().flatten());
        if let Some(descriptions) = track.find(STSD_PATH) {
            patches.push((descriptions.body_offset + 4, 1u32.to_be_bytes()));
            let is_entry_needed = is_selected && kind == TrackKind::Audio;
            patches.extend(descriptions.iter_children(STSD_FIELD_BYTES).next().filter(|_| !is_entry_needed).map(hide));
        }
    }
    patches
}

fn parse_video_properties(header: Mp4Box<'_>, entries: &[Mp4Box<'_>]) -> Option<VideoProperties> {
    let entry = *entries.first()?;
    let get_configuration = |&entry| {
        find_extension(entry, &[b"avcC", b"hvcC", b"av1C"]).map(|record| record.body.to_vec()).unwrap_or_default()
    };
    let parse_aspect = |aspect: Mp4Box<'_>| Some(f64::from(aspect.get_u32(0)?) / f64::from(aspect.get_u32(4)?));
    let matrix_offset = if header.has_long_times() { 52 } else { 40 };
    let get_sign = |offset| Some(header.get_u32(matrix_offset + offset)?.cast_signed().signum());
    let size = entry.get_u32(24)?;
    let mut properties = VideoProperties {
        codec_name: entry.name.escape_ascii().to_string(),
        configurations: entries.iter().map(get_configuration).collect(),
        size: (size >> 16, size & 0xffff),
        pixel_aspect: find_extension(entry, &[b"pasp"]).and_then(parse_aspect).filter(|aspect| aspect.is_normal()),
        matrix_signs: Some([get_sign(0)?, get_sign(4)?, get_sign(12)?, get_sign(16)?]),
        color: find_extension(entry, &[b"colr"]).and_then(parse_color).unwrap_or_default(),
    };
    properties
        .apply_display_size(header.get_u32(matrix_offset + 36)?.into(), header.get_u32(matrix_offset + 40)?.into());
    Some(properties)
}

fn find_extension<'a>(entry: Mp4Box<'a>, names: &[&[u8; 4]]) -> Option<Mp4Box<'a>> {
    entry.iter_children(VISUAL_ENTRY_FIELD_BYTES).find(|child| names.contains(&&child.name))
}

fn parse_color(color: Mp4Box<'_>) -> Option<ColorInfo> {
    let is_full_range = match &color.get_bytes(0)? {
        b"nclx" => Some(color.body.get(10)? & 0x80 != 0),
        b"nclc" => None,
        _ => return None,
    };
    let [_, primaries, _, transfer, _, matrix] = color.get_bytes(4)?;
    Some(ColorInfo::new([primaries, transfer, matrix], is_full_range))
}
