//! Groups a page's text spans by position.

use document::inline::{Script, format_struck};
use unpdf::parser::{TextLine, TextSpan};

// Lengths are in units of the font size.
/// Bold is faked by drawing text again within this offset.
const MAX_OVERPRINT_OFFSET: f32 = 0.1;
const MAX_BASELINE_OFFSET: f32 = 0.6;
const MIN_SCRIPT_OFFSET: f32 = 0.12;
const MAX_SCRIPT_SIZE: f32 = 0.85;
const MIN_CELL_GAP: f32 = 1.0;
const MAX_ROW_PITCH: f32 = 3.5;

/// Spans of one row with no wide gap between them.
pub type Segment = Vec<TextSpan>;

pub fn remove_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

pub fn join_spans(segment: &Segment) -> String {
    TextLine::from_spans(segment.clone()).text()
}

/// The distance between the baselines of two rows.
pub fn get_pitch(above: &[Segment], below: &[Segment]) -> f32 {
    above[0][0].y - below[0][0].y
}

pub fn are_adjacent(above: &[Segment], below: &[Segment]) -> bool {
    get_pitch(above, below) < MAX_ROW_PITCH * above[0][0].font_size
}

/// Groups `spans` into rows from the top and segments from the left. Only overprinted copies are dropped.
pub fn group_rows(mut spans: Vec<TextSpan>) -> Vec<Vec<Segment>> {
    spans.sort_by(|left, right| right.y.total_cmp(&left.y));
    let is_same_row = |above: &TextSpan, below: &TextSpan| {
        above.y - below.y < MAX_BASELINE_OFFSET * above.font_size.max(below.font_size)
    };
    let group_row = |row: &mut [TextSpan]| {
        row.sort_by(|left, right| left.x.total_cmp(&right.x));
        let mut segments: Vec<Segment> = Vec::new();
        for span in row.iter() {
            let is_near = |other: &&TextSpan| span.x - other.x < MAX_OVERPRINT_OFFSET * span.font_size;
            let is_copy = |other: &TextSpan| {
                other.text == span.text
                    && (span.y - other.y).abs() < MAX_OVERPRINT_OFFSET * span.font_size
                    && !span.text.trim().is_empty()
            };
            match segments.last_mut() {
                Some(segment) if segment.iter().rev().take_while(is_near).any(is_copy) => {}
                Some(segment)
                    if span.x - get_extent(segment).1 < MIN_CELL_GAP * span.font_size
                        || span.text.trim().is_empty() =>
                {
                    segment.push(span.clone())
                }
                _ => segments.push(vec![span.clone()]),
            }
        }
        segments
    };
    spans.chunk_by_mut(is_same_row).map(group_row).collect()
}

/// The left and right edges of a segment's ink.
pub fn get_extent(segment: &Segment) -> (f32, f32) {
    let last = segment.iter().rfind(|span| !span.text.trim().is_empty()).unwrap_or(&segment[0]);
    (segment[0].x, last.x + last.ink_width.unwrap_or(last.width))
}

/// Marks each span that is smaller than the one before it, and above or below its baseline.
pub fn mark_scripts(segment: &mut Segment) {
    let (mut baseline, mut font_size) = (segment[0].y, segment[0].font_size);
    for span in segment {
        if span.font_size < MAX_SCRIPT_SIZE * font_size {
            let offset = (span.y - baseline) / font_size;
            span.text = Script::from_flags(offset > MIN_SCRIPT_OFFSET, offset < -MIN_SCRIPT_OFFSET).format(&span.text);
            span.links.clear();
        } else {
            (baseline, font_size) = (span.y, span.font_size);
        }
    }
}

/// A copy of `segment` whose raised, lowered and struck text is Markdown.
pub fn mark_styles(segment: &Segment) -> Segment {
    let mut marked = segment.clone();
    mark_scripts(&mut marked);
    for span in marked.iter_mut().filter(|span| span.is_struck) {
        span.text = format_struck(&span.text);
        span.links.clear();
    }
    marked
}

pub fn format_segment(segment: &Segment) -> String {
    TextLine::from_spans(mark_styles(segment)).text()
}
