//! Counts numbered paragraphs, since a Word file stores no list numbers.

use std::collections::{HashMap, HashSet};

use office_oxide::docx::{NumberFormat, NumberingDefinitions};

use super::format_ordinal;

const LEVEL_COUNT: usize = 9;

#[derive(Default)]
pub struct ListCounters {
    /// The last number at each level. Lists with one abstract definition continue each other.
    numbers: HashMap<u32, [Option<u32>; LEVEL_COUNT]>,
    /// The list IDs and levels that have had a paragraph. A start override applies only to the first.
    started_levels: HashSet<(u32, u8)>,
}

impl ListCounters {
    /// Counts a paragraph of list `list_id` at `level_index`, and returns its marker.
    pub fn next_marker(&mut self, definitions: &NumberingDefinitions, list_id: u32, level_index: u8) -> Option<String> {
        let (list, level) = (definitions.instances.get(&list_id)?, definitions.resolve_level(list_id, level_index)?);
        let get_start = |index| definitions.resolve_start(list_id, index).unwrap_or(1);
        let numbers = self.numbers.entry(list.abstract_num_id).or_default();
        let (number, deeper_numbers) = numbers.get_mut(level_index.into()..)?.split_first_mut()?;
        let is_restart =
            self.started_levels.insert((list_id, level_index)) && list.start_overrides.contains_key(&level_index);
        *number =
            Some(number.filter(|_| !is_restart).map_or_else(|| get_start(level_index), |last| last.saturating_add(1)));
        deeper_numbers.fill(None);
        if matches!(level.format, NumberFormat::Bullet) {
            return Some("-".to_owned());
        }
        let mut marker = level.level_text.clone();
        for (index, number) in (0..=level_index).zip(numbers) {
            let format =
                definitions.resolve_level(list_id, index).map_or(&NumberFormat::Decimal, |level| &level.format);
            let ordinal = format_ordinal(format, *number.get_or_insert_with(|| get_start(index)));
            marker = marker.replacen(&format!("%{}", index + 1), &ordinal, 1);
        }
        Some(marker).filter(|marker| !marker.is_empty())
    }
}
