//! Corrects the library's blocks for a page from its text spans, and lays out the pages whose blocks cannot be corrected.

use std::collections::HashSet;

use document::Excerpt;
use unpdf::parser::backend::PdfBackend;
use unpdf::parser::{LayoutAnalyzer, TextLine, TextSpan};
use unpdf::{Page, TableCell};

use super::rows::{
    Segment, are_adjacent, format_segment, group_rows, join_spans, mark_scripts, mark_styles, remove_spaces,
};
use super::spacing::SpacingBackend;
use super::tables::{self, Grid, MIN_TABLE_COLUMNS, find_row};
use super::{format_text, prose, write_table};

/// Writes `page` from its text spans and returns `true`, if the library's blocks for it cannot be corrected.
pub fn write_misread_page(backend: &dyn PdfBackend, page: &mut Page, excerpt: &mut Excerpt) -> bool {
    let Some(&page_id) = backend.pages().get(&page.number) else { return false };
    let backend = SpacingBackend::new(backend, page_id);
    let analyzer = LayoutAnalyzer::new(&backend);
    let Ok(mut spans) = analyzer.extract_page_spans(page.number) else { return false };
    for span in spans.iter_mut().filter(|span| !span.width_measured) {
        // As for a CJK font that is not embedded, in which ASCII is half as wide as the rest.
        span.width = span.text.chars().map(|character| if character.is_ascii() { 0.5 } else { 1.0 }).sum::<f32>()
            * span.font_size;
    }
    let span_count = spans.len();
    let is_upright = !spans.iter().any(TextSpan::is_rotated);
    let mut kept_spans = spans.clone();
    analyzer.filter_spans_for_page(&mut kept_spans, page.number);
    let rows = group_rows(spans);
    let lacks_numbers = is_upright && page.omitted_page_number_chars > 0 && !restore_numbers(page, &rows, &kept_spans);
    let is_overprinted = rows.iter().flatten().map(Vec::len).sum::<usize>() < span_count;
    let grids = tables::find_grids(&rows);
    let has_misread_table = is_upright && !tables::correct_tables(page, &rows, &grids, backend.has_wide_spacing());
    if is_overprinted || has_misread_table || lacks_numbers {
        write_rows(&analyzer, &rows, &grids, excerpt);
        return true;
    }
    rows.iter().for_each(|row| restore_scripts(page, row));
    prose::restore_scripts(page, &rows);
    prose::join_hyphenated_words(page, &rows);
    false
}

/// Writes `grids` as tables, other rows of numbers as the lines that they are, and the remaining `rows` as prose.
fn write_rows(analyzer: &LayoutAnalyzer<'_>, rows: &[Vec<Segment>], grids: &[Grid<'_>], excerpt: &mut Excerpt) {
    let write_prose = |rows: &[Vec<Segment>], excerpt: &mut Excerpt| {
        for rows in rows.chunk_by(|above, below| tables::is_data_row(above) == tables::is_data_row(below)) {
            if tables::is_data_row(&rows[0]) {
                let format_row = |row: &Vec<Segment>| {
                    row.iter().map(|segment| format_segment(segment).trim().to_owned()).collect::<Vec<_>>().join("\t")
                };
                excerpt.push_block(&format_text(&rows.iter().map(format_row).collect::<Vec<_>>().join("\n")));
                continue;
            }
            let spans = rows.iter().flatten().flat_map(mark_styles).collect();
            for block in analyzer.group_lines_into_blocks_pub(analyzer.group_spans_into_lines_pub(spans)) {
                let lines: Vec<_> = block.lines.iter().map(TextLine::text).collect();
                excerpt.push_block(&format_text(&lines.join("\n")));
            }
        }
    };
    let mut prose_start = 0;
    for grid in grids {
        write_prose(&rows[prose_start..grid.row_range.start], excerpt);
        write_table(&grid.to_table(), excerpt);
        prose_start = grid.row_range.end;
    }
    write_prose(&rows[prose_start..], excerpt);
}

/// Refills the rows of `page`'s tables that lost spans other than `kept_spans`. Returns whether it found them all.
fn restore_numbers(page: &mut Page, rows: &[Vec<Segment>], kept_spans: &[TextSpan]) -> bool {
    let kept_positions: HashSet<_> = kept_spans.iter().map(|span| (span.x.to_bits(), span.y.to_bits())).collect();
    let is_kept = |span: &&TextSpan| {
        span.text.trim().is_empty() || kept_positions.contains(&(span.x.to_bits(), span.y.to_bits()))
    };

    let is_table_pair = |above: &Vec<Segment>, below: &Vec<Segment>| {
        above.len().min(below.len()) >= MIN_TABLE_COLUMNS && are_adjacent(above, below)
    };
    let table_rows = rows.chunk_by(is_table_pair).filter(|table| table.len() > 1).flatten();
    table_rows.filter(|row| !row.iter().flatten().all(|span| is_kept(&span))).all(|row| {
        let damaged_row =
            find_row(page, row.iter().flatten().filter(is_kept)).filter(|found| found.cells.len() == row.len());
        damaged_row
            .map(|found| found.cells = row.iter().map(|segment| TableCell::text(join_spans(segment))).collect())
            .is_some()
    })
}

/// Marks the raised and lowered text of `row` in `page`'s tables, where the library flattens it.
fn restore_scripts(page: &mut Page, row: &[Segment]) {
    let mut marked_row = row.to_vec();
    marked_row.iter_mut().for_each(mark_scripts);
    let texts = row.iter().zip(&marked_row).map(|(segment, marked)| (join_spans(segment), join_spans(marked)));
    let changes: Vec<_> = texts.filter(|(text, marked)| text != marked).collect();
    let Some(found) = (!changes.is_empty()).then(|| find_row(page, row.iter().flatten())).flatten() else { return };
    for (text, marked) in changes {
        if let Some(cell) =
            found.cells.iter_mut().find(|cell| remove_spaces(&cell.plain_text()) == remove_spaces(&text))
        {
            cell.content = TableCell::text(marked).content;
        }
    }
}
