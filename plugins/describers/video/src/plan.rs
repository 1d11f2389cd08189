//! Chooses the frames to decode: evenly spread in time, and key frames where those are near enough.

use crate::codec::PacketType;

/// About 10 seconds of 720p. A plan that decodes more pixels is replaced by one that prefers key frames more.
const PREFERRED_MAX_PIXELS: u64 = 280_000_000;
/// Phones write a key frame every second. Those frames alone show enough of a clip that is costly to decode.
const COSTLY_TOLERANCE_SECONDS: f64 = 1.0;

/// One packet of a track. Tracks are listed in decoding order.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub packet_type: PacketType,
    pub seconds: f64,
    pub is_visible: bool,
}

/// A frame that can be decoded and is displayed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Target {
    pub index: usize,
    /// The index of the key frame at which its decoding starts.
    pub key_index: usize,
    pub seconds: f64,
}

/// Returns up to `max_count` targets in decoding order, for frames of `pixel_count` pixels.
pub fn choose_targets(entries: &[Entry], max_count: usize, pixel_count: u64) -> Vec<Target> {
    let candidates = list_candidates(entries);
    let times = || candidates.iter().map(|candidate| candidate.seconds);
    let Some((start, end)) = times().reduce(f64::min).zip(times().reduce(f64::max)) else { return vec![] };
    let interval = (end - start) / (max_count - 1).max(1) as f64;

    let choose_within = |tolerance: f64| {
        let choose_target = |step: usize| {
            let get_distance = |target: &&Target| (target.seconds - start - interval * step as f64).abs();
            let compare = |a: &&Target, b: &&Target| get_distance(a).total_cmp(&get_distance(b));
            let key = candidates.iter().filter(|target| target.index == target.key_index).min_by(compare);
            key.filter(|key| get_distance(key) <= tolerance).or_else(|| candidates.iter().min_by(compare)).copied()
        };
        let mut targets: Vec<_> = (0..max_count).filter_map(choose_target).collect();
        targets.sort_by_key(|target| target.index);
        targets.dedup();
        targets
    };
    let targets = choose_within(interval / 2.0);
    let runs = targets.chunk_by(|a, b| a.key_index == b.key_index).filter_map(<[Target]>::last);
    let frame_count: usize = runs.map(|last| last.index - last.key_index + 1).sum();
    if frame_count as u64 * pixel_count <= PREFERRED_MAX_PIXELS {
        return targets;
    }
    choose_within(interval.max(COSTLY_TOLERANCE_SECONDS))
}

fn list_candidates(entries: &[Entry]) -> Vec<Target> {
    let mut latest_key = None;
    let create_candidate = |(index, entry): (usize, &Entry)| {
        match entry.packet_type {
            PacketType::Key => latest_key = Some(index),
            PacketType::Reference | PacketType::Disposable => {}
            PacketType::Hidden | PacketType::Unusable => return None,
        }
        // In an open GOP, a frame that is displayed before its key frame depends on the previous GOP.
        let key_index = latest_key.filter(|&key_index| entries[key_index].seconds <= entry.seconds)?;
        entry.is_visible.then_some(Target { index, key_index, seconds: entry.seconds })
    };
    entries.iter().enumerate().filter_map(create_candidate).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// At 30 frames a second.
    fn choose_indices(
        frame_count: usize,
        is_key: impl Fn(usize) -> bool,
        max_count: usize,
        pixel_count: u64,
    ) -> Vec<usize> {
        let create_entry = |index| {
            let packet_type = if is_key(index) { PacketType::Key } else { PacketType::Reference };
            Entry { packet_type, seconds: index as f64 / 30.0, is_visible: true }
        };
        let entries: Vec<_> = (0..frame_count).map(create_entry).collect();
        choose_targets(&entries, max_count, pixel_count).iter().map(|target| target.index).collect()
    }

    #[test]
    fn a_burst_of_key_frames_does_not_displace_the_rest() {
        assert_eq!(choose_indices(301, |index| index < 20 || index % 110 == 0, 4, 1), [0, 110, 220, 300]);
    }

    #[test]
    fn a_short_4k_clip_from_a_phone_is_sampled_at_its_key_frames() {
        assert_eq!(choose_indices(120, |index| index % 30 == 0, 8, 3840 * 2160), [0, 30, 60, 90]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_part_of_a_clip_is_far_from_a_target(frame_count in 1..2000usize, key_interval in 1..3000usize, pixel_count in 1..9_000_000u64) {
            let indices = choose_indices(frame_count, |index| index % key_interval == 0, 8, pixel_count);
            let max_distance = frame_count / 14 + (frame_count / 7).max(30) + 2;
            prop_assert!(indices.len() <= 8);
            prop_assert!((0..frame_count).all(|frame| indices.iter().any(|index| index.abs_diff(frame) <= max_distance)));
        }
    }
}
