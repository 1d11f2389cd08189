//! Selects a few frames of an animation by display time, in one pass and bounded memory.

use std::time::Duration;

use chatdock_sdk::Result;
use image::{RgbImage, RgbaImage};

use crate::decoded::{Decoded, MOST_PIXELS, Still, check, damaged};
use crate::layout::{Limits, Size};

/// Decoders hold up to four copies of the canvas.
const MAX_CANVAS_PIXELS: u64 = MOST_PIXELS / 3;
/// Each frame costs its whole canvas, however few bytes it has. Decoding stops after this many pixels.
const MAX_TOTAL_PIXELS: u64 = 600_000_000;
/// The number of candidates that are kept for each frame that is sent.
const CANDIDATES_PER_FRAME: usize = 4;

/// A decoded frame, and how long it is displayed.
pub type Frame = (RgbaImage, Duration);

/// When a frame is displayed, in milliseconds from the start.
#[derive(Debug, Clone, Copy)]
struct Interval {
    start: i64,
    end: i64,
}

/// Selects up to `max_frames` distinct frames. `open_frames` is called only if the canvas `size` is acceptable.
pub fn sample_frames<F: Iterator<Item = Result<Frame>>>(
    size: Size,
    open_frames: impl FnOnce() -> Result<F>,
    limits: &Limits,
) -> Result<Decoded> {
    check(size, MAX_CANVAS_PIXELS)?;
    let max_frames = usize::from(limits.max_frames.get());
    let shrink = |frame| picture::shrink(picture::flatten(frame), limits.side().div_ceil(2));

    let mut frames = open_frames()?;
    // The last interval is that of `latest`, which is not in `candidates` yet.
    let (mut candidates, mut intervals) = (Vec::<RgbImage>::new(), Vec::<Interval>::new());
    let mut latest: Option<RgbaImage> = None;
    for frame in frames.by_ref().take((MAX_TOTAL_PIXELS / size.pixels()) as usize) {
        let (frame, delay) = frame?;
        let start = intervals.last().map_or(0, |interval| interval.end);
        let end = start + get_display_millis(delay);
        if let Some(interval) = intervals.last_mut().filter(|_| latest.as_ref() == Some(&frame)) {
            interval.end = end;
            continue;
        }
        intervals.push(Interval { start, end });
        let Some(previous) = latest.replace(frame) else { continue };
        if intervals.len() > max_frames * CANDIDATES_PER_FRAME {
            let index = find_least_needed(&intervals, &[]);
            intervals.remove(index);
            if index == candidates.len() {
                continue;
            }
            candidates.remove(index);
        }
        candidates.push(shrink(previous)?);
    }

    let last = latest.ok_or_else(|| damaged("it has no frame"))?;
    let is_complete = frames.next().is_none();
    if candidates.is_empty() && is_complete {
        return Ok(Decoded::Still(Still::from(last)));
    }
    candidates.push(shrink(last)?);
    let required_starts = find_required_starts(&intervals, max_frames);
    while intervals.len() > max_frames {
        let index = find_least_needed(&intervals, &required_starts);
        intervals.remove(index);
        candidates.remove(index);
    }
    Ok(Decoded::Animation { frames: candidates, is_complete })
}

/// Browsers display a frame for 100 ms if its `delay` is 10 ms or less.
fn get_display_millis(delay: Duration) -> i64 {
    match u32::try_from(delay.as_millis()).unwrap_or(u32::MAX) {
        0..=10 => 100,
        millis => millis.into(),
    }
}

/// The `start` of the frame for each of `count` evenly spaced times. A frame that is displayed longer wins from
/// further away.
fn find_required_starts(intervals: &[Interval], count: usize) -> Vec<i64> {
    let duration = intervals.last().map_or(0, |interval| interval.end);
    let find_start = |step: i64| {
        let time = duration * step / (count as i64 - 1).max(1);
        let get_cost = |Interval { start, end }: &&Interval| (start - time).max(time - end).max(0) - (end - start);
        intervals.iter().min_by_key(get_cost).map(|interval| interval.start)
    };
    (0..count as i64).filter_map(find_start).collect()
}

/// The index of the frame whose removal leaves the shortest gap. It is the first or last frame only if all others
/// are in `required_starts`.
fn find_least_needed(intervals: &[Interval], required_starts: &[i64]) -> usize {
    let get_gap = |index: usize| Some(intervals.get(index + 1)?.start - intervals.get(index.checked_sub(1)?)?.end);
    let get_cost =
        |&index: &usize| (required_starts.contains(&intervals[index].start), get_gap(index).unwrap_or(i64::MAX));
    (0..intervals.len()).min_by_key(get_cost).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use image::Rgba;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The indices of the frames that are selected from an animation with these delays in milliseconds.
    fn select_indices(delays: &[u64]) -> Vec<usize> {
        let frames = (0..=u8::MAX).zip(delays).map(|(index, &delay)| {
            Ok((RgbaImage::from_pixel(1, 1, Rgba([index, 0, 0, 255])), Duration::from_millis(delay)))
        });
        match sample_frames((1, 1).into(), || Ok(frames), &Limits::from_defaults()) {
            Ok(Decoded::Animation { frames, .. }) => frames.iter().map(|frame| frame[(0, 0)][0].into()).collect(),
            _ => panic!("expected an animation"),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn equal_delays_give_distinct_frames_from_the_first_to_the_last(frame_count in 2..250usize, delay in 0..200u64) {
            let indices = select_indices(&vec![delay; frame_count]);
            prop_assert_eq!(indices.len(), frame_count.min(6));
            prop_assert_eq!((indices[0], indices[indices.len() - 1]), (0, frame_count - 1));
            prop_assert!(indices.is_sorted_by(|a, b| a < b && b - a <= frame_count / 3 + 1), "{indices:?}");
        }

        #[test]
        fn a_frame_held_for_an_eighth_of_the_time_is_selected(
            mut delays in prop::collection::vec(20..40u64, 40..250),
            held: prop::sample::Index,
        ) {
            let held_index = held.index(delays.len());
            delays[held_index] = delays.iter().sum::<u64>() / 7;
            prop_assert!(select_indices(&delays).contains(&held_index));
        }
    }
}
