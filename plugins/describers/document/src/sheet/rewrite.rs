//! Reduces an xlsx to its first visible cells and the shared strings that they use.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::ops::RangeInclusive;

use chatdock_sdk::Result;
use document::xml::{Edit, Element, Visit};
use document::{CUT, Package};

/// Each used shared string's index in the reduced table, by its original index.
type StringIndices = HashMap<usize, usize>;

/// Keeps the rows of each sheet until they hold over `max_cells` values.
pub fn reduce_workbook(package: &mut Package<impl Read + Seek>, max_cells: usize) -> Result<()> {
    let mut string_indices = StringIndices::new();
    let (strings_names, other_names): (Vec<_>, Vec<_>) = package
        .find_parts("xl/", ".xml")
        .into_iter()
        .partition(|name| name.eq_ignore_ascii_case("xl/sharedStrings.xml"));
    let mut are_all_rewritten = true;
    let is_sheet = |name: &&String| name.contains("sheets/") || name.starts_with("xl/sheet");
    for name in other_names.iter().filter(is_sheet) {
        let mut sheet = SheetEditor::new(max_cells, (!strings_names.is_empty()).then_some(&mut string_indices));
        if !package.rewrite_part(name, |visit| sheet.edit_element(visit))? {
            are_all_rewritten = false;
        }
    }
    for name in other_names.iter().filter(|name| name.starts_with("xl/pivotCache/pivotCacheRecords")) {
        package.set_part(name, "<pivotCacheRecords/>".to_owned());
    }
    let Some(strings_name) = strings_names.first() else { return Ok(()) };
    if are_all_rewritten && reduce_strings(package, strings_name, &string_indices)? {
        return Ok(());
    }
    // A part that was left as it is has the original indices, so every other sheet needs them too.
    for name in other_names.iter().filter(is_sheet) {
        let mut sheet = SheetEditor::new(max_cells, None);
        package.rewrite_part(name, |visit| sheet.edit_element(visit))?;
    }
    Ok(())
}

/// Returns whether the table was well-formed, and so replaced.
fn reduce_strings(package: &mut Package<impl Read + Seek>, name: &str, indices: &StringIndices) -> Result<bool> {
    let mut strings = vec!["<si><t/></si>".to_owned(); indices.len()];
    let (mut original_index, last_index) = (0, indices.keys().max().copied());
    let is_rewritten = package.rewrite_part(name, |visit| {
        if visit.name() != "si" {
            return Ok(Edit::Keep);
        }
        if Some(original_index) > last_index {
            return Ok(Edit::Stop(String::new()));
        }
        if let Some(&index) = indices.get(&original_index) {
            strings[index] = encode_struck_runs(visit.read_element()?.to_xml());
        }
        original_index += 1;
        Ok(Edit::REMOVE)
    })?;
    if is_rewritten {
        package.set_part(name, format!("<sst>{}</sst>", strings.concat()));
    }
    Ok(is_rewritten)
}

struct SheetEditor<'a> {
    remaining_cells: Option<usize>,
    /// `None` keeps the original indices.
    string_indices: Option<&'a mut StringIndices>,
    /// Column numbers, from 1.
    hidden_columns: Vec<RangeInclusive<u32>>,
    column_number: u32,
}

impl<'a> SheetEditor<'a> {
    fn new(max_cells: usize, string_indices: Option<&'a mut StringIndices>) -> Self {
        Self { remaining_cells: Some(max_cells), string_indices, hidden_columns: Vec::new(), column_number: 0 }
    }

    fn edit_element(&mut self, visit: &mut Visit<'_, '_>) -> Result<Edit> {
        let is_hidden = || matches!(visit.get_attribute("hidden").as_deref(), Some("1" | "true"));
        Ok(match visit.name() {
            "col" if is_hidden() => {
                let get_bound = |name| visit.get_attribute(name)?.parse::<u32>().ok();
                self.hidden_columns.extend(get_bound("min").zip(get_bound("max")).map(|(min, max)| min..=max));
                Edit::Keep
            }
            "row" if is_hidden() => Edit::REMOVE,
            "row" => self.edit_row(visit)?,
            _ => Edit::Keep,
        })
    }

    fn edit_row(&mut self, visit: &mut Visit<'_, '_>) -> Result<Edit> {
        let (x, row) = (visit.prefix(), visit.read_element()?);
        let is_full = self.remaining_cells.is_none() || visit.is_over_budget();
        self.column_number = 0;
        let cells: String =
            row.children().filter(|child| child.name() == "c").map(|cell| self.edit_cell(cell, x)).collect();
        Ok(if !cells.contains("</") {
            Edit::REMOVE
        } else if is_full {
            Edit::Stop(row.wrap_xml(&format!(r#"<{x}c t="str"><{x}v>{CUT}</{x}v></{x}c>"#)))
        } else {
            Edit::Replace(row.wrap_xml(&cells))
        })
    }

    fn edit_cell(&mut self, cell: &Element, x: &str) -> String {
        let reference = cell.get_attribute("r");
        self.column_number = reference.as_deref().map_or(self.column_number.saturating_add(1), parse_column_number);
        let cell_type = cell.get_attribute("t").unwrap_or_default();
        let value = cell.find_child("v").map(|value| value.collect_text());
        let is_blank = cell.children().next().is_none()
            || (cell_type == "str" && value.as_deref() == Some("") && !cell.collect_text().contains("DISPIMG"));
        if is_blank || self.hidden_columns.iter().any(|columns| columns.contains(&self.column_number)) {
            // A cell without a reference is located by the cells before it.
            return if reference.is_some() { String::new() } else { format!("<{x}c/>") };
        }
        self.remaining_cells = self.remaining_cells.and_then(|count| count.checked_sub(1));
        match (&mut self.string_indices, value.and_then(|value| value.trim().parse().ok())) {
            (Some(indices), Some(original_index)) if cell_type == "s" => {
                let next_index = indices.len();
                cell.wrap_xml(&format!("<{x}v>{}</{x}v>", indices.entry(original_index).or_insert(next_index)))
            }
            _ => encode_struck_runs(cell.to_xml()),
        }
    }
}

/// The library reads a run's font name but not its `strike`, so the name carries that. See [`is_struck_run`].
fn encode_struck_runs(xml: String) -> String {
    const REPLACEMENTS: [(&str, &str); 6] = [
        ("<rFont", "<scheme"),
        ("</rFont", "</scheme"),
        ("<strike/", r#"<rFont val="1"/"#),
        ("<strike>", r#"<rFont val="1">"#),
        ("<strike ", "<rFont "),
        ("</strike", "</rFont"),
    ];
    if xml.contains("<strike") { REPLACEMENTS.iter().fold(xml, |xml, (old, new)| xml.replace(old, new)) } else { xml }
}

/// Whether a run of the reduced workbook, with this font name, is struck through.
pub fn is_struck_run(font_name: Option<&str>) -> bool {
    matches!(font_name, Some("1" | "true"))
}

/// The column number of a cell reference: 28 for `AB7`.
fn parse_column_number(reference: &str) -> u32 {
    let letters = reference.bytes().take_while(u8::is_ascii_uppercase).take(3);
    letters.fold(0, |number, letter| number * 26 + u32::from(letter - b'A') + 1)
}
