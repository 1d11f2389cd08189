//! Markdown tables in which every value keeps its column.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::{CUT, Excerpt};

/// Beyond this, empty columns are removed, so that a stray cell in column 16,384 does not fill the excerpt.
const MAX_EMPTY_COLUMNS: usize = 64;
/// The limit that HTML sets. Word's is 63.
const MAX_COLUMN_SPAN: usize = 1000;

/// A cell of a row that omits the positions that merged cells cover.
pub struct Cell {
    /// Its Markdown.
    pub text: String,
    /// How many columns it covers.
    pub column_span: usize,
    /// How many rows it covers.
    pub row_span: usize,
}

/// The non-blank cells of a table, by row and column index.
#[derive(Default)]
pub struct Table {
    rows: BTreeMap<usize, BTreeMap<usize, String>>,
    is_cut: bool,
}

impl Table {
    /// Lays out rows as HTML does: each cell takes the next position that no earlier cell covers.
    pub fn from_spanning_cells(rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        let mut table = Self::default();
        // For the first column of each cell that spans rows: its column span, and the first row after it.
        let mut row_spans = BTreeMap::<usize, (usize, usize)>::new();
        for (row_index, cells) in rows.into_iter().enumerate() {
            let mut column_index = 0;
            for Cell { text, column_span, row_span } in cells {
                while let Some((span, _)) = row_spans.get(&column_index).filter(|(_, end)| *end > row_index) {
                    column_index += span;
                }
                let column_span = column_span.clamp(1, MAX_COLUMN_SPAN);
                if row_span > 1 {
                    row_spans.insert(column_index, (column_span, row_index.saturating_add(row_span)));
                }
                table.insert(row_index, column_index, text);
                column_index = column_index.saturating_add(column_span);
            }
        }
        table
    }

    /// Sets a cell's Markdown.
    pub fn insert(&mut self, row_index: usize, column_index: usize, text: String) {
        if text.trim().starts_with(CUT) {
            self.is_cut = true;
        } else if !text.trim().is_empty() {
            self.rows.entry(row_index).or_default().insert(column_index, text);
        }
    }

    /// Appends the table, with its first row as the header. A table with one cell is only a frame around text.
    pub fn write(&self, excerpt: &mut Excerpt) {
        let mut columns: Vec<_> = self.rows.values().flat_map(BTreeMap::keys).copied().collect();
        if columns.len() == 1 {
            self.rows.values().flat_map(BTreeMap::values).for_each(|text| excerpt.push_block(text));
        } else if let Some(&last_column) = columns.iter().max() {
            columns.sort_unstable();
            columns.dedup();
            if last_column - (columns.len() - 1) <= MAX_EMPTY_COLUMNS {
                columns = (0..=last_column).collect();
            }
            self.write_rows(&columns, excerpt);
        }
        if self.is_cut {
            excerpt.cut();
        }
    }

    fn write_rows(&self, columns: &[usize], excerpt: &mut Excerpt) {
        for (index, row) in self.rows.values().enumerate() {
            let mut line = String::new();
            for column in columns {
                if let Some(text) = row.get(column) {
                    line.extend([" ", &escape_cell(text.trim())]);
                }
                line.push_str(" |");
            }
            match index {
                0 => excerpt.push_block(&format!("|{line}\n|{}", "-|".repeat(columns.len()))),
                _ => excerpt.push(&format!("\n|{line}")),
            }
            if excerpt.is_cut() {
                break;
            }
        }
    }
}

fn escape_cell(text: &str) -> Cow<'_, str> {
    if !text.bytes().any(|byte| byte == b'|' || byte.is_ascii_control()) {
        return text.into();
    }
    let lines: Vec<_> =
        text.split(['\n', '\r', '\x0b', '\x0c']).map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join("<br>").replace('|', "\\|").replace('\t', " ").into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn render_table(table: &Table) -> String {
        let mut excerpt = Excerpt::new(usize::MAX);
        table.write(&mut excerpt);
        excerpt.finish("").unwrap()
    }

    #[test]
    fn merged_cells_do_not_shift_their_neighbours() {
        let cell = |text: &str, column_span, row_span| Cell { text: text.to_owned(), column_span, row_span };
        let rows = [vec![cell("a", 2, 2), cell("b", 1, 1)], vec![cell("c|\nd", 1, 1)], vec![cell("e", 1, 1)]];
        assert_eq!(
            render_table(&Table::from_spanning_cells(rows)),
            "| a | | b |\n|-|-|-|\n| | | c\\|<br>d |\n| e | | |"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_config())]

        #[test]
        fn each_value_is_under_its_heading(cells in prop::collection::vec((1..5usize, 0..200usize), 1..20)) {
            let mut table = Table::default();
            for (row_index, column_index) in cells {
                table.insert(0, column_index, column_index.to_string());
                table.insert(row_index, column_index, column_index.to_string());
            }
            let text = render_table(&table);
            let headings: Vec<_> = text.lines().next().unwrap().split('|').collect();
            for line in text.lines().skip(2) {
                prop_assert_eq!(line.split('|').count(), headings.len());
                prop_assert!(line.split('|').zip(&headings).all(|(value, heading)| value == " " || value == *heading));
            }
        }
    }
}
