//! Excel workbooks: each visible sheet as a table under its name, with values as Excel shows them.

mod biff;
mod number;
mod rewrite;

use std::io::{Cursor, Read, Seek};

use chatdock_sdk::Result;
use document::inline::{Line, Style, format_struck};
use document::table::Table;
use document::{Excerpt, Package, marks};
use office_oxide::cfb::CfbReader;
use office_oxide::xls::{self, XlsDocument};
use office_oxide::xlsx::{Cell, CellRef, CellValue, SheetState, Worksheet, XlsxDocument};

use self::number::NumberFormatter;
use crate::office::{convert_alignment, map_library_error, report_damage};

/// A cell takes at least this many characters of a table: `| x `.
const MIN_CELL_CHARS: usize = 4;

pub fn extract_xlsx(mut package: Package<impl Read + Seek>, excerpt: &mut Excerpt) -> Result<()> {
    rewrite::reduce_workbook(&mut package, excerpt.remaining_chars() / MIN_CELL_CHARS)?;
    let mut workbook = XlsxDocument::from_reader(Cursor::new(package.build_archive()?)).map_err(map_library_error)?;
    workbook.ensure_styles();
    let mut formatter = NumberFormatter::new(workbook.workbook.date1904);
    for sheet in workbook.worksheets.iter().filter(|sheet| sheet.state == SheetState::Visible) {
        let text = excerpt.render_nested(|nested| write_worksheet(&workbook, sheet, &mut formatter, nested));
        write_sheet(&sheet.name, &text, excerpt);
        if excerpt.is_cut() {
            break;
        }
    }
    workbook.chart_text.iter().for_each(|chart| excerpt.push_labelled(marks::CHART, chart));
    report_damage(workbook.unreadable_sheets.first().map(|(name, cause)| format!("sheet {name}: {cause}")), excerpt)
}

fn write_sheet(name: &str, text: &str, excerpt: &mut Excerpt) {
    if !text.is_empty() {
        excerpt.push_heading(1, name);
        excerpt.push_block(text);
    }
}

fn write_worksheet(workbook: &XlsxDocument, sheet: &Worksheet, formatter: &mut NumberFormatter, excerpt: &mut Excerpt) {
    let mut table = Table::default();
    for (row_index, row) in sheet.rows.iter().enumerate() {
        for cell in &row.cells {
            table.insert(row_index, cell.reference.col as usize, format_cell(workbook, cell, formatter));
        }
    }
    table.write(excerpt);
    for comment in sheet.comments.iter() {
        write_comment(&comment.cell_ref, comment.author.as_deref(), &comment.text, excerpt);
    }
    sheet.text_shapes.iter().for_each(|shape| excerpt.push_block(&shape.text));

    sheet.images.iter().for_each(|image| excerpt.push_block(&marks::format_picture(image.alt_text.as_deref())));
    let labels = [[marks::HEADER; 3], [marks::FOOTER; 3]].concat();
    for (label, text) in labels.into_iter().zip(sheet.header_footer.active(&sheet.name)) {
        // One with a page number or a date is only the default of a printed page.
        excerpt
            .push_labelled(label, &text.filter(|text| !text.contains("&[") && *text != sheet.name).unwrap_or_default());
    }
    if sheet.damage.is_some() {
        excerpt.push_block(marks::DAMAGE);
    }
}

fn write_comment(cell_name: &str, author: Option<&str>, text: &str, excerpt: &mut Excerpt) {
    excerpt.push_labelled(&marks::format_comment_label(author), &format!("({cell_name}) {text}"));
}

fn format_cell(workbook: &XlsxDocument, cell: &Cell, formatter: &mut NumberFormatter) -> String {
    // WPS shows a picture in a cell with this function, and Excel with value metadata on an error.
    let is_wps_picture = |text: &str| text.trim_prefix('=').trim_prefix("_xlfn.").starts_with("DISPIMG(");
    let rich_text = match &cell.value {
        CellValue::SharedString(index) => {
            workbook.shared_strings.get_shared(*index).and_then(|string| string.rich_text.as_ref())
        }
        _ => cell.rich_runs(),
    };
    let text = match (&cell.value, rich_text) {
        (CellValue::Number(number), _) => {
            let style = workbook.styles.as_ref().zip(cell.style_index);
            let format_id = style.and_then(|(styles, index)| styles.number_format_id_for(index));
            formatter.format(
                *number,
                format_id.unwrap_or(0),
                style.and_then(|(styles, index)| styles.number_format_override_for(index)),
            )
        }
        (_, Some(runs)) if !runs.is_empty() => {
            let mut line = Line::default();
            for run in runs.iter() {
                let is_struck = rewrite::is_struck_run(run.font_name.as_deref());
                line.push(
                    &run.text,
                    Style { script: convert_alignment(run.vert_align.as_ref()), is_struck, link: None },
                );
            }
            line.finish()
        }
        // A program that writes formulas need not calculate them.
        (CellValue::Empty, _) => cell.formula().map(|formula| format!("={formula}")).unwrap_or_default(),
        _ => workbook.format_cell_value(cell),
    };
    let is_picture = is_wps_picture(&text)
        || cell.formula().is_some_and(is_wps_picture)
        || (cell.vm().is_some() && matches!(cell.value, CellValue::Error(_) | CellValue::Empty));
    let font = workbook.styles.as_ref().zip(cell.style_index).and_then(|(styles, index)| styles.font_for(index));
    match rich_text {
        _ if is_picture => marks::format_picture(None),
        None if font.is_some_and(|font| font.strike) => format_struck(&text),
        _ => text,
    }
}

pub fn extract_xls(file: &[u8], excerpt: &mut Excerpt) -> Result<()> {
    let workbook = XlsDocument::from_reader(Cursor::new(file)).map_err(map_library_error)?;
    let stream = CfbReader::new(Cursor::new(file)).and_then(|mut streams| streams.open_stream("Workbook"));
    let layout = biff::read_layout(&stream.unwrap_or_default());
    let mut formatter = NumberFormatter::new(layout.is_1904);
    for sheet in workbook.sheets.iter().filter(|sheet| !sheet.hidden) {
        let text = excerpt.render_nested(|nested| write_xls_sheet(sheet, &layout, &mut formatter, nested));
        write_sheet(&sheet.name, &text, excerpt);
        if excerpt.is_cut() {
            break;
        }
    }
    excerpt.push_labelled(marks::CHART, &workbook.chart_text().join("\n"));
    workbook.images().iter().for_each(|_| excerpt.push_block(&marks::format_picture(None)));
    report_damage(workbook.truncated().then(|| workbook.notices().join("; ")), excerpt)
}

fn write_xls_sheet(sheet: &xls::Sheet, layout: &biff::Layout, formatter: &mut NumberFormatter, excerpt: &mut Excerpt) {
    let (mut table, mut char_count) = (Table::default(), 0);
    for (row_index, row) in sheet.rows.iter().enumerate() {
        if char_count > excerpt.remaining_chars() {
            break;
        }
        for (column_index, value) in row.iter().enumerate() {
            if *value == xls::CellValue::Empty || layout.is_hidden(&sheet.name, row_index, column_index) {
                continue;
            }
            let format =
                sheet.xf.get(row_index).and_then(|styles| layout.get_number_format(*styles.get(column_index)?));
            let text = match (value, format) {
                (xls::CellValue::Number(number), Some((id, code))) => formatter.format(*number, id.into(), code),
                _ => sheet.display_text(row_index, column_index).unwrap_or_default().into_owned(),
            };
            // Fewer than the table writes, so that it is always cut if rows were skipped.
            char_count += text.chars().filter(|character| character.is_alphanumeric()).count();
            table.insert(row_index, column_index, text);
        }
    }
    table.write(excerpt);
    for comment in &sheet.comments {
        let cell_name = format!("{}{}", CellRef::col_name(comment.col.into()), u32::from(comment.row) + 1);
        write_comment(&cell_name, comment.author.as_deref(), &comment.text, excerpt);
    }
}
