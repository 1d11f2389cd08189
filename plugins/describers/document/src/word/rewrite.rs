//! Edits WordprocessingML that the library would drop or misread, and truncates it.

use std::collections::HashMap;

use chatdock_sdk::Result;
use document::xml::{Edit, Visit, escape_text};
use document::{CUT, marks};

use crate::omml;

/// A noncharacter that starts the paragraph that stands for a `w:altChunk`. The relationship ID follows it.
pub const CHUNK: char = '\u{fdd2}';

pub fn edit_element(visit: &mut Visit<'_, '_>) -> Result<Edit> {
    let w = visit.prefix();
    let format_text = |text: &str| format!("<{w}t>{}</{w}t>", escape_text(text));
    let format_paragraph = |text: &str| format!("<{w}p><{w}r>{}</{w}r></{w}p>", format_text(text));
    Ok(match visit.name() {
        "p" if visit.is_over_budget() && visit.parent_name() != "txbxContent" => {
            Edit::Stop(format_paragraph(&CUT.to_string()))
        }
        "altChunk" => {
            Edit::Replace(format_paragraph(&format!("{CHUNK}{}", visit.get_attribute("id").unwrap_or_default())))
        }
        "oMath" => omml::rewrite_equation(visit)?,
        "object" => Edit::Replace(format_text(marks::OBJECT)),
        // A phonetic guide would split the word that it annotates.
        "ruby" => {
            let ruby = visit.read_element()?;
            Edit::Replace(format_text(
                ruby.find_child("rubyBase").map(|base| base.collect_text()).unwrap_or_default().trim(),
            ))
        }
        // The library maps a symbol font's code only in its `F0xx` spelling, and Word accepts `00xx` too.
        "sym" => match (
            visit.get_attribute("font"),
            visit.get_attribute("char").and_then(|code| u8::from_str_radix(&code, 16).ok()),
        ) {
            (Some(font), Some(code)) => {
                Edit::Replace(format!(r#"<{w}sym {w}font="{}" {w}char="F0{code:02X}"/>"#, escape_text(&font)))
            }
            _ => Edit::Keep,
        },
        // The library ignores the columns that a row skips, so they become an empty cell.
        "trPr" if visit.parent_name() == "tr" => {
            let properties = visit.read_element()?;
            let skipped_columns =
                properties.find_child("gridBefore").and_then(|grid| grid.get_attribute("val")?.parse::<u8>().ok());
            let empty_cell = skipped_columns
                .filter(|count| *count > 0)
                .map(|count| format!(r#"<{w}tc><{w}tcPr><{w}gridSpan {w}val="{count}"/></{w}tcPr><{w}p/></{w}tc>"#));
            Edit::Replace(properties.to_xml() + &empty_cell.unwrap_or_default())
        }
        _ => Edit::Keep,
    })
}

/// Points each list at the definition that has its levels. The library does not follow a link to a list style.
#[derive(Default)]
pub struct ListStyleLinks {
    definition_id: String,
    /// The style that each definition without levels links to, by definition ID.
    linked_styles: HashMap<String, String>,
    /// The ID of the definition that has each style's levels.
    style_definitions: HashMap<String, String>,
    level_index: Option<u8>,
    pub style_levels: StyleLevels,
}

/// The list level that a `w:pStyle` binds to a paragraph style, by definition ID and style ID. The library ignores it.
pub type StyleLevels = HashMap<u32, HashMap<String, u8>>;

impl ListStyleLinks {
    /// Edits an element of `numbering.xml`, in which the definitions precede the lists.
    pub fn edit_element(&mut self, visit: &Visit<'_, '_>) -> Edit {
        let (w, get_value) = (visit.prefix(), || visit.get_attribute("val").unwrap_or_default());
        match visit.name() {
            "abstractNum" => self.definition_id = visit.get_attribute("abstractNumId").unwrap_or_default(),
            "num" => self.definition_id.clear(),
            "lvl" => self.level_index = visit.get_attribute("ilvl").and_then(|index| index.parse().ok()),
            "pStyle" if let (Ok(id), Some(index)) = (self.definition_id.parse(), self.level_index) => {
                self.style_levels.entry(id).or_default().insert(get_value(), index);
            }
            "numStyleLink" => drop(self.linked_styles.insert(self.definition_id.clone(), get_value())),
            "styleLink" => drop(self.style_definitions.insert(get_value(), self.definition_id.clone())),
            "abstractNumId"
                if let Some(id) =
                    self.linked_styles.get(&get_value()).and_then(|style| self.style_definitions.get(style)) =>
            {
                return Edit::Replace(format!(r#"<{w}abstractNumId {w}val="{}"/>"#, escape_text(id)));
            }
            _ => {}
        }
        Edit::Keep
    }
}
