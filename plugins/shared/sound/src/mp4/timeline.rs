//! The presentation time, visibility and sample entry of each sample, none of which the demuxer reports.
//!
//! A clip that was trimmed without re-encoding still holds the removed samples. Only its edit list hides them.

use std::ops::Range;

use super::boxes::Mp4Box;

/// A longer edit list is ignored as corrupt.
const MAX_EDITS: usize = 1000;
/// Normal speed, as a 16.16 fixed-point number.
const UNIT_RATE: i128 = 1 << 16;

/// Follows one track's samples in decoding order. The default changes and hides nothing.
#[derive(Default)]
pub struct Timeline {
    /// The presentation times that are shown. Empty if all are.
    visible_spans: Vec<Range<i128>>,
    composition_offsets: Runs,
    entry_numbers: Runs,
}

/// What [`Timeline::advance`] returns.
pub struct SampleInfo {
    /// In the track's time scale.
    pub presentation_time: i64,
    pub is_visible: bool,
    pub entry_index: usize,
}

impl Timeline {
    pub fn parse(track: Mp4Box<'_>, movie_time_scale: u32) -> Self {
        let find_table = |name| track.find(&[b"mdia", b"minf", b"stbl", name]);
        let offsets = find_table(b"ctts").map(Mp4Box::get_table::<8>).unwrap_or_default();
        let offsets =
            offsets.iter().map(|run| (parse_integer(&run[..4]) as u32 as u64, parse_integer(&run[4..]) as i32));

        let chunk_runs = find_table(b"stsc").map(Mp4Box::get_table::<12>).unwrap_or_default();
        let entry_numbers = chunk_runs.iter().enumerate().map(|(index, run)| {
            let sample_count = chunk_runs.get(index + 1).map_or(u64::MAX, |next_run| {
                ((parse_integer(&next_run[..4]) - parse_integer(&run[..4])) * parse_integer(&run[4..8])) as u64
            });
            (sample_count, parse_integer(&run[8..]) as i32)
        });
        Self {
            visible_spans: parse_edit_list(track, movie_time_scale).unwrap_or_default(),
            composition_offsets: Runs(offsets.rev().collect()),
            entry_numbers: Runs(entry_numbers.rev().collect()),
        }
    }

    /// Moves to the next sample, which is decoded at `decoding_time`.
    pub fn advance(&mut self, decoding_time: i64) -> SampleInfo {
        let presentation_time = decoding_time.saturating_add(self.composition_offsets.next().unwrap_or(0).into());
        let is_in_span = self.visible_spans.iter().any(|span| span.contains(&presentation_time.into()));
        let entry_index = (self.entry_numbers.next().unwrap_or(1).max(1) - 1) as usize;
        SampleInfo { presentation_time, is_visible: is_in_span || self.visible_spans.is_empty(), entry_index }
    }
}

/// Run-length encoded values, as pairs of a count and a value. The next run is the last element.
#[derive(Default)]
struct Runs(Vec<(u64, i32)>);

impl Iterator for Runs {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        while self.0.pop_if(|(count, _)| *count == 0).is_some() {}
        let (count, value) = self.0.last_mut()?;
        *count -= 1;
        Some(*value)
    }
}

fn parse_edit_list(track: Mp4Box<'_>, movie_time_scale: u32) -> Option<Vec<Range<i128>>> {
    let list = track.find(&[b"edts", b"elst"])?;
    let time_scale = i128::from(track.find(&[b"mdia", b"mdhd"])?.get_field_after_dates()?);
    let count = Some(list.get_u32(4)? as usize).filter(|&count| count <= MAX_EDITS)?;
    let width = if list.has_long_times() { 8 } else { 4 };
    let mut spans = Vec::new();
    for edit in list.body[8..].chunks_exact(2 * width + 4).take(count) {
        let [duration, start, rate] = [&edit[..width], &edit[width..2 * width], &edit[2 * width..]].map(parse_integer);
        let length = (duration * time_scale).checked_div(movie_time_scale.into())?.checked_mul(rate)? / UNIT_RATE;
        // A start of -1 is an empty edit, which only delays the track.
        if start >= 0 && length > 0 {
            spans.push(start..start + length);
        }
    }
    Some(spans)
}

/// Parses a signed big-endian integer of up to 8 bytes.
fn parse_integer(bytes: &[u8]) -> i128 {
    let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte))
}
