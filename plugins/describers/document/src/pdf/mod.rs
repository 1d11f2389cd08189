//! PDF, page by page. The library finds the reading order, the tables and the raised text.

mod annotations;
mod glyphs;
mod prose;
mod rows;
mod spacing;
mod spans;
mod tables;

use std::ops::ControlFlow;

use chatdock_sdk::{Error, Result};
use document::inline::{Line, Script, Style};
use document::table::{Cell, Table};
use document::{Excerpt, damage_error, marks, password_error};
use unpdf::parser::backend::RawBackend;
use unpdf::parser::raw::RawDocument;
use unpdf::{Block, InlineContent, Page, PageStreamOptions, Paragraph, ParseEvent, PdfParser, TableCell, TextStyle};

/// Pictures that cover less of a page are rules, bullets and logos.
const MIN_PICTURE_COVERAGE: f32 = 0.02;
/// A scan has pictures that cover this much of the page, and under this many visible characters, as of a watermark.
const SCAN_THRESHOLDS: [(f32, u32); 2] = [(0.1, 60), (0.7, 400)];
/// A page that has no text and fills this many paths has had its text converted to outlines.
const MIN_OUTLINE_FILLS: u32 = 20;

/// Viewers allow a byte order mark or white space before the header.
pub fn is_pdf(start: &[u8]) -> bool {
    start.trim_prefix("\u{feff}".as_bytes()).trim_ascii_start().starts_with(b"%PDF-")
}

pub fn extract(mut file: Vec<u8>, excerpt: &mut Excerpt) -> Result<()> {
    // The parser would recover it, and give the remaining pages as if they were all.
    if !file.windows(5).rev().any(|bytes| bytes == b"%%EOF") {
        return Err(damage_error("the PDF has no end"));
    }
    file.drain(..file.iter().position(|byte| *byte == b'%').unwrap_or(0));
    let objects = RawDocument::load(&file).map_err(map_library_error)?;
    let page_annotations = annotations::collect_annotations(&objects);
    glyphs::append_font_update(&objects, &mut file);
    drop(objects);
    let parser = PdfParser::from_bytes(&file).map_err(map_library_error)?;
    let backend = RawBackend::load_bytes(&file).map_err(map_library_error)?;
    drop(file);

    let (mut has_text, mut has_unmapped_glyphs, mut has_damage) = (false, false, false);
    let options = PageStreamOptions { parallel: false, ..PageStreamOptions::default() };
    let quality = parser.for_each_page(options, |event| {
        match event {
            ParseEvent::PageParsed(mut page) => {
                let text = excerpt.render_nested(|nested| {
                    if !spans::write_misread_page(&backend, &mut page, nested) {
                        page.elements.iter().for_each(|block| write_block(block, nested));
                    }
                    page_annotations.get(&page.number).into_iter().flatten().for_each(|text| nested.push_block(text));
                });
                has_text |= !text.replace(marks::UNMAPPED_GLYPHS, "").trim().is_empty();
                has_unmapped_glyphs |= text.contains(marks::UNMAPPED_GLYPHS) || has_dropped_glyphs(&page);
                has_damage |= page.undecodable_content_streams > 0;
                write_page(&page, &text, excerpt);
            }
            ParseEvent::PageFailed { page, .. } => {
                has_damage = true;
                excerpt.push_block(&marks::format_damaged_page(page));
            }
            _ => {}
        }
        if excerpt.is_cut() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if quality.map_err(map_library_error)?.pages_incomplete {
        has_damage = true;
        excerpt.push_block(marks::DAMAGE);
    }
    match (has_text, has_unmapped_glyphs, has_damage) {
        (true, ..) => Ok(()),
        (_, true, _) => {
            Err(Error::unsupported("the PDF's fonts do not say which characters they show; send it as pictures"))
        }
        (.., true) => Err(damage_error("no page of the PDF can be parsed")),
        _ => Err(Error::not_found("the PDF holds no text, as when it is scanned; send its pages as pictures")),
    }
}

fn map_library_error(error: unpdf::Error) -> Error {
    match error {
        unpdf::Error::Encrypted | unpdf::Error::InvalidPassword => password_error(),
        error => damage_error(error),
    }
}

fn has_dropped_glyphs(page: &Page) -> bool {
    page.suppressed_text_runs > 0 || page.undecoded_text_codes > 0
}

/// Writes a page's `text` with the marks for what it lacks.
fn write_page(page: &Page, text: &str, excerpt: &mut Excerpt) {
    let is_scan = SCAN_THRESHOLDS
        .iter()
        .any(|&(coverage, char_count)| page.image_coverage >= coverage && page.painted_text_chars < char_count)
        || (page.text_op_count == 0 && page.fill_op_count >= MIN_OUTLINE_FILLS);
    if is_scan && page.invisible_text_chars > 0 && !page.ocr_text_suppressed {
        excerpt.push_block(&marks::format_recognized_page(page.number));
    } else if is_scan {
        excerpt.push_block(&marks::format_scanned_page(page.number));
    }
    excerpt.push_block(text);
    if !is_scan && page.image_coverage >= MIN_PICTURE_COVERAGE {
        excerpt.push_block(&marks::format_picture(None));
    }
    if has_dropped_glyphs(page) {
        excerpt.push_block(marks::UNMAPPED_GLYPHS);
    }
    if page.undecodable_content_streams > 0 {
        excerpt.push_block(&marks::format_damaged_page(page.number));
    }
}

fn write_block(block: &Block, excerpt: &mut Excerpt) {
    match block {
        Block::Paragraph(paragraph) => match (paragraph.style.heading_level, &paragraph.style.list_info) {
            (Some(level), _) => excerpt.push_heading(level, &format_paragraph(paragraph)),
            (_, Some(list)) => {
                let marker = list.item_number.map_or_else(|| "-".to_owned(), |number| format!("{number}."));
                excerpt.push_item(list.level.into(), &marker, &format_paragraph(paragraph));
            }
            _ => excerpt.push_block(&format_paragraph(paragraph)),
        },
        Block::Table(table) => write_table(table, excerpt),
        Block::Code { content } | Block::Raw { content } => excerpt.push_block(&format_text(content)),
        _ => {}
    }
}

fn format_text(text: &str) -> String {
    let mut line = Line::default();
    line.push_plain(&glyphs::normalize_glyphs(text));
    line.finish()
}

fn write_table(table: &unpdf::Table, excerpt: &mut Excerpt) {
    let convert_cell = |cell: &TableCell| Cell {
        text: cell.content.iter().map(format_paragraph).collect::<Vec<_>>().join("\n"),
        column_span: cell.colspan.into(),
        row_span: cell.rowspan.into(),
    };
    let rows: Vec<Vec<_>> = table.rows.iter().map(|row| row.cells.iter().map(convert_cell).collect()).collect();
    excerpt.push_block(table.caption.as_deref().unwrap_or_default());
    // Labels beside their values have no header row.
    if rows.iter().all(|row| row.len() == 2 && row[0].text.trim_end().ends_with([':', '：'])) {
        excerpt.push_block(
            &rows.iter().map(|row| format!("{} {}\n", row[0].text.trim(), row[1].text.trim())).collect::<String>(),
        );
    } else {
        Table::from_spanning_cells(rows).write(excerpt);
    }
}

fn format_paragraph(paragraph: &Paragraph) -> String {
    let convert_style = |style: &TextStyle| Style {
        script: Script::from_flags(style.superscript, style.subscript),
        is_struck: style.strikethrough,
        link: None,
    };
    let mut line = Line::default();
    for inline in &paragraph.content {
        match inline {
            InlineContent::Text(run) => line.push(&glyphs::normalize_glyphs(&run.text), convert_style(&run.style)),
            InlineContent::Link { text, url, style, .. } => {
                line.push(&glyphs::normalize_glyphs(text), Style { link: Some(url), ..convert_style(style) });
            }
            InlineContent::LineBreak => line.push_plain("\n"),
            InlineContent::Image { alt_text, .. } => line.push_plain(&marks::format_picture(alt_text.as_deref())),
        }
    }
    line.finish()
}
