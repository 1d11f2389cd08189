//! Finds tables by the alignment of their text, and replaces those that the library flattened or whose cells it merged.

use std::collections::HashSet;
use std::ops::Range;

use unpdf::parser::TextSpan;
use unpdf::{Block, Page, Table, TableCell, TableRow};

use super::rows::{Segment, are_adjacent, format_segment, get_extent, get_pitch, join_spans, remove_spaces};

pub const MIN_TABLE_COLUMNS: usize = 3;
const MIN_TABLE_ROWS: usize = 3;
/// In units of the font size. Columns of prose are wider.
const MAX_HEADING_WIDTH: f32 = 12.0;
/// A row of group headings is at most this many of the table's row pitches above the next row.
const MAX_GROUP_ROW_PITCH: f32 = 1.5;
/// One cell with two numbers above each other may be a wrapped value.
const MIN_MERGED_PAIRS: usize = 2;

/// Consecutive rows of a page whose segments are aligned in columns.
pub struct Grid<'a> {
    pub row_range: Range<usize>,
    rows: &'a [Vec<Segment>],
    /// The index in `rows` of the row that has the column headings. Rows before it have headings of column groups.
    header_index: usize,
    column_count: usize,
    /// The column index of each segment in each row. A merged cell has that of its first column.
    column_indices: Vec<Vec<usize>>,
}

impl Grid<'_> {
    pub fn to_table(&self) -> Table {
        let convert_row = |(row, indices): (&Vec<Segment>, &Vec<usize>)| {
            let mut cells = vec![TableCell::text(""); self.column_count];
            for (segment, &index) in row.iter().zip(indices) {
                cells[index] = TableCell::text(format_segment(segment));
            }
            TableRow::new(cells)
        };
        Table { rows: self.rows.iter().zip(&self.column_indices).map(convert_row).collect(), ..Table::new() }
    }

    /// Whether it has empty or merged cells, and the library did not find its columns.
    fn is_flattened(&self, page: &mut Page) -> bool {
        let header = &self.rows[self.header_index];
        let has_gaps = |rows: &[Vec<Segment>]| rows.iter().any(|row| row.len() < header.len());
        (has_gaps(&self.rows[self.header_index..]) && !has_same_cells(page, header))
            || (has_gaps(self.rows) && !self.rows.iter().any(|row| has_same_cells(page, row)))
    }

    /// Replaces the consecutive blocks of `page` that have exactly this grid's characters. `None` if there are none.
    fn replace_blocks(&self, page: &mut Page) -> Option<()> {
        let sort_chars = |text: String| {
            let mut characters: Vec<_> = text.chars().collect();
            characters.sort_unstable();
            characters
        };
        let text: String = self.rows.iter().flatten().flatten().map(|span| remove_spaces(&span.text)).collect();
        let (length, expected) = (text.len(), sort_chars(text));
        let block_texts: Vec<_> = page.elements.iter().map(|block| remove_spaces(&get_block_text(block))).collect();
        let range = (0..block_texts.len()).find_map(|start| {
            let (mut text, mut end) = (String::new(), start);
            while text.len() < length {
                text += block_texts.get(end)?;
                end += 1;
            }
            (text.len() == length && sort_chars(text) == expected).then_some(start..end)
        })?;
        page.elements.splice(range, [Block::Table(self.to_table())]);
        Some(())
    }
}

/// Replaces the blocks of `page` that misread one of `grids`. Returns whether no misread table remains.
pub fn correct_tables(page: &mut Page, rows: &[Vec<Segment>], grids: &[Grid<'_>], has_wide_spacing: bool) -> bool {
    let word_pairs = collect_word_pairs(page);
    let are_replaced = grids.iter().all(|grid| {
        let is_misread = has_merged_rows(grid.rows, &word_pairs)
            || (page.ruled_tables == 0 && grid.is_flattened(page))
            || (has_wide_spacing && grid.rows.iter().any(|row| is_data_row(row) && !has_same_cells(page, row)));
        !is_misread || grid.replace_blocks(page).is_some()
    });
    are_replaced && !has_merged_rows(rows, &collect_word_pairs(page))
}

/// Whether `row` has as many segments as a table's, and one is a number.
pub fn is_data_row(row: &[Segment]) -> bool {
    row.len() >= MIN_TABLE_COLUMNS && row.iter().any(|segment| is_number(&join_spans(segment)))
}

fn is_number(text: &str) -> bool {
    text.contains(|character: char| character.is_ascii_digit()) && !text.contains(char::is_alphabetic)
}

/// Whether numbers that are above each other in `rows` are among the `word_pairs` of single cells.
fn has_merged_rows(rows: &[Vec<Segment>], word_pairs: &HashSet<[String; 2]>) -> bool {
    let is_merged = |(upper, lower): &(&Segment, &Segment)| {
        let ((left, right), (lower_left, lower_right)) = (get_extent(upper), get_extent(lower));
        left < lower_right && lower_left < right && {
            let pair = [upper, lower].map(|segment| join_spans(segment).trim().to_owned());
            pair.iter().all(|text| is_number(text)) && word_pairs.contains(&pair)
        }
    };
    // The continuation line of a wrapped row has fewer segments.
    let row_pairs = rows.array_windows().filter(|[above, below]| {
        above.len() >= MIN_TABLE_COLUMNS && above.len() == below.len() && are_adjacent(above, below)
    });
    row_pairs.flat_map(|[above, below]| above.iter().zip(below)).filter(is_merged).count() >= MIN_MERGED_PAIRS
}

/// Each two consecutive words in a cell of `page`'s tables.
fn collect_word_pairs(page: &mut Page) -> HashSet<[String; 2]> {
    let mut pairs = HashSet::new();
    for cell in iterate_rows(page).flat_map(|row| &row.cells) {
        let words: Vec<_> = cell.plain_text().split_whitespace().map(str::to_owned).collect();
        pairs.extend(words.array_windows().cloned());
    }
    pairs
}

/// Whether a row of `page`'s tables has the text of `row`, in as many cells as it has segments.
fn has_same_cells(page: &mut Page, row: &[Segment]) -> bool {
    find_row(page, row.iter().flatten()).is_some_and(|found| {
        found.cells.iter().filter(|cell| !cell.plain_text().trim().is_empty()).count() == row.len()
    })
}

/// The first row of `page`'s tables that has the text of `spans`.
pub fn find_row<'a, 'b>(page: &'a mut Page, spans: impl Iterator<Item = &'b TextSpan>) -> Option<&'a mut TableRow> {
    let text: String = spans.map(|span| remove_spaces(&span.text)).collect();
    iterate_rows(page)
        .find(|row| row.cells.iter().map(|cell| remove_spaces(&cell.plain_text())).collect::<String>() == text)
}

fn iterate_rows(page: &mut Page) -> impl Iterator<Item = &mut TableRow> {
    let tables =
        page.elements.iter_mut().filter_map(|block| if let Block::Table(table) = block { Some(table) } else { None });
    tables.flat_map(|table| &mut table.rows)
}

pub fn get_block_text(block: &Block) -> String {
    match block {
        Block::Paragraph(paragraph) => paragraph.plain_text(),
        Block::Table(table) => {
            table.rows.iter().flat_map(|row| &row.cells).map(|cell| cell.plain_text() + " ").collect()
        }
        Block::Code { content } | Block::Raw { content } => content.clone(),
        _ => String::new(),
    }
}

/// The grids of `rows`, from the top. They do not overlap.
pub fn find_grids(rows: &[Vec<Segment>]) -> Vec<Grid<'_>> {
    let (mut grids, mut header_index) = (Vec::<Grid<'_>>::new(), 0);
    while header_index < rows.len() {
        let grid = find_grid(rows, grids.last().map_or(0, |grid| grid.row_range.end), header_index);
        header_index = grid.as_ref().map_or(header_index + 1, |grid| grid.row_range.end);
        grids.extend(grid);
    }
    grids
}

/// The grid whose columns are the segments of `rows[header_index]`. It starts at `min_index` or later.
fn find_grid(rows: &[Vec<Segment>], min_index: usize, header_index: usize) -> Option<Grid<'_>> {
    let [header, next_row, ..] = &rows[header_index..] else { return None };
    if header.len() < MIN_TABLE_COLUMNS || !header.iter().all(is_narrow) || header.iter().any(is_separator) {
        return None;
    }
    // The rest of an interrupted table would have values as its headings.
    if let [.., above] = &rows[..header_index]
        && is_data_row(above)
        && is_data_row(header)
        && are_adjacent(above, header)
    {
        return None;
    }
    let mut columns: Vec<_> = header.iter().map(get_extent).collect();
    let mut end = header_index + 1;
    while let Some(row) = rows.get(end)
        && are_adjacent(&rows[end - 1], row)
        && let extended = extend_columns(&columns, row)
        && assign_columns(row, &extended, false).is_some()
    {
        (columns, end) = (extended, end + 1);
    }
    let mut column_indices: Vec<_> =
        rows[header_index..end].iter().map_while(|row| assign_columns(row, &columns, false)).collect();
    // A short line after the table is prose.
    while column_indices.pop_if(|indices| *indices == [0]).is_some() {}

    let mut start = header_index;
    while start > min_index
        && let row = &rows[start - 1]
        && row.len() > 1
        && get_pitch(row, &rows[start]) <= MAX_GROUP_ROW_PITCH * get_pitch(header, next_row)
        && are_adjacent(row, &rows[start])
        && row.iter().any(is_narrow)
        && !row.iter().any(|segment| join_spans(segment).contains([':', '：']))
        && let Some(indices) = assign_columns(row, &columns, true)
    {
        column_indices.insert(0, indices);
        start -= 1;
    }
    let row_range = start..start + column_indices.len();
    (column_indices.iter().filter(|indices| indices.len() > 1).count() >= MIN_TABLE_ROWS).then(|| Grid {
        rows: &rows[row_range.clone()],
        row_range,
        header_index: header_index - start,
        column_count: columns.len(),
        column_indices,
    })
}

/// `columns` with one more for each segment of a data `row` that is under no heading.
fn extend_columns(columns: &[(f32, f32)], row: &[Segment]) -> Vec<(f32, f32)> {
    let mut extended = columns.to_vec();
    if is_data_row(row) {
        for segment in row.iter().filter(|segment| is_narrow(segment)) {
            let range = find_overlap(&extended, segment, segment[0].font_size);
            if range.is_empty() {
                extended.insert(range.start, get_extent(segment));
            }
        }
    }
    extended
}

/// The indices of the sorted `columns` that are within `margin` of `segment`.
fn find_overlap(columns: &[(f32, f32)], segment: &Segment, margin: f32) -> Range<usize> {
    let (left, right) = get_extent(segment);
    columns.partition_point(|column| column.1 + margin <= left)
        ..columns.partition_point(|column| column.0 - margin < right)
}

/// Whether `segment` is punctuation that is aligned between labels and their values, and so is no heading.
fn is_separator(segment: &Segment) -> bool {
    matches!(join_spans(segment).trim(), ":" | "：" | ")")
}

fn is_narrow(segment: &Segment) -> bool {
    let (left, right) = get_extent(segment);
    right - left <= MAX_HEADING_WIDTH * segment[0].font_size
}

/// The index in `columns` of each segment of `row`, if no two share a column.
///
/// With `is_group_row`, a segment may also be centred between two columns.
fn assign_columns(row: &[Segment], columns: &[(f32, f32)], is_group_row: bool) -> Option<Vec<usize>> {
    let mut free_index = 0;
    let assign_column = |segment: &Segment| {
        let find_overlap = |margin| find_overlap(columns, segment, margin);
        let range = match [0.0, segment[0].font_size].map(find_overlap).into_iter().find(|range| !range.is_empty()) {
            Some(range) => range,
            None if is_group_row => find_overlap(0.0).start.checked_sub(1).map(|index| index..index + 1)?,
            None => return None,
        };
        // A number belongs to one column, and a long or single segment across columns is prose.
        let may_span = || is_group_row || (row.len() > 1 && is_narrow(segment) && !is_number(&join_spans(segment)));
        let is_free = std::mem::replace(&mut free_index, range.end) <= range.start;
        (is_free && (range.len() == 1 || may_span())).then_some(range.start)
    };
    row.iter().map(assign_column).collect()
}

#[cfg(test)]
mod tests {
    use super::super::rows::group_rows;
    use super::*;

    /// The number of grids in three rows that end with `last_text`.
    fn count_grids(last_text: &str) -> usize {
        let create_row = |y| {
            [(50.0, "Ann"), (150.0, "Lee"), (250.0, last_text)]
                .map(|(x, text)| TextSpan { width: 20.0, ..TextSpan::new(text.to_owned(), x, y, 12.0, String::new()) })
        };
        find_grids(&group_rows([700.0, 686.0, 672.0].into_iter().flat_map(create_row).collect())).len()
    }

    #[test]
    fn aligned_colons_are_no_column() {
        assert_eq!([count_grids("Rent"), count_grids(":")], [1, 0]);
    }
}
