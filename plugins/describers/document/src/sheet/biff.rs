//! Reads what the library does not expose of an Excel 97 workbook: number format codes, and hidden rows and columns.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

const BOF: u16 = 0x0809;
const BOUND_SHEET: u16 = 0x0085;
const COLUMN_INFO: u16 = 0x007d;
const DATE_MODE: u16 = 0x0022;
const FORMAT: u16 = 0x041e;
const ROW: u16 = 0x0208;
const XF: u16 = 0x00e0;
const BIFF8_VERSION: u16 = 0x0600;

#[derive(Default)]
pub struct Layout {
    /// Whether days count from 1904.
    pub is_1904: bool,
    /// The format ID of each cell style.
    format_ids: Vec<u16>,
    format_codes: HashMap<u16, String>,
    /// By sheet name.
    hidden_cells: HashMap<String, HiddenCells>,
}

#[derive(Default)]
struct HiddenCells {
    rows: HashSet<usize>,
    columns: Vec<RangeInclusive<usize>>,
}

impl Layout {
    /// The format ID of a cell style, and its code unless it is built in.
    pub fn get_number_format(&self, style_index: u16) -> Option<(u16, Option<&str>)> {
        let id = *self.format_ids.get(usize::from(style_index))?;
        Some((id, self.format_codes.get(&id).map(String::as_str)))
    }

    pub fn is_hidden(&self, sheet_name: &str, row_index: usize, column_index: usize) -> bool {
        self.hidden_cells.get(sheet_name).is_some_and(|hidden| {
            hidden.rows.contains(&row_index) || hidden.columns.iter().any(|columns| columns.contains(&column_index))
        })
    }
}

/// Reads a `Workbook` stream as far as it is intact. The layout is empty for versions before BIFF8.
pub fn read_layout(stream: &[u8]) -> Layout {
    let mut layout = Layout::default();
    if read_u16(stream, 4) == Some(BIFF8_VERSION) {
        read_records(stream, &mut layout);
    }
    layout
}

/// Returns `None` at the end of the stream or at a truncated record.
fn read_records(stream: &[u8], layout: &mut Layout) -> Option<()> {
    let (mut offset, mut sheet_names, mut sheet_name) = (0, HashMap::new(), String::new());
    loop {
        let (kind, length) = (read_u16(stream, offset)?, usize::from(read_u16(stream, offset + 2)?));
        let record = stream.get(offset + 4..)?.get(..length)?;
        let read_field = |field_offset| read_u16(record, field_offset);
        match kind {
            DATE_MODE => layout.is_1904 = read_field(0)? == 1,
            XF => layout.format_ids.push(read_field(2)?),
            FORMAT => {
                drop(layout.format_codes.insert(read_field(0)?, read_string(record.get(4..)?, read_field(2)?.into())?))
            }
            BOUND_SHEET => {
                let sheet_offset = u32::from_le_bytes(*record.first_chunk()?) as usize;
                sheet_names.insert(sheet_offset, read_string(record.get(7..)?, (*record.get(6)?).into())?);
            }
            // A chart inside a sheet also starts with this record.
            BOF => sheet_name = sheet_names.remove(&offset).unwrap_or(sheet_name),
            ROW if read_field(12)? & 0x20 != 0 => {
                layout.hidden_cells.entry(sheet_name.clone()).or_default().rows.insert(read_field(0)?.into());
            }
            COLUMN_INFO if read_field(8)? & 1 != 0 => {
                layout
                    .hidden_cells
                    .entry(sheet_name.clone())
                    .or_default()
                    .columns
                    .push(read_field(0)?.into()..=read_field(2)?.into());
            }
            _ => {}
        }
        offset += 4 + length;
    }
}

fn read_u16(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Reads a flags byte and `char_count` characters, which are UTF-16 or Latin-1.
fn read_string(bytes: &[u8], char_count: usize) -> Option<String> {
    let (flags, text) = bytes.split_first()?;
    Some(match flags & 1 {
        0 => text.get(..char_count)?.iter().copied().map(char::from).collect(),
        _ => String::from_utf16le_lossy(text.get(..2 * char_count)?),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode_record(kind: u16, content: &[u8]) -> Vec<u8> {
        [&kind.to_le_bytes(), &(content.len() as u16).to_le_bytes(), content].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_record_keeps_the_formats_before_it(
            kind in prop::sample::select(vec![BOF, BOUND_SHEET, COLUMN_INFO, DATE_MODE, ROW, XF]),
            content in prop::collection::vec(any::<u8>(), 0..20),
            missing_bytes in 0..4usize,
        ) {
            let records = [(BOF, &b"\0\x06"[..]), (FORMAT, b"\xa4\0\x02\0\x000%"), (XF, b"\0\0\xa4\0"), (kind, &content)];
            let stream = records.map(|(kind, content)| encode_record(kind, content)).concat();
            let layout = read_layout(&stream[..stream.len() - missing_bytes]);
            prop_assert_eq!(layout.get_number_format(0), Some((164, Some("0%"))));
        }
    }
}
