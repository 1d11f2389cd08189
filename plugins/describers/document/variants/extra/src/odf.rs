//! Edits OpenDocument XML that the library would drop or misread, and truncates it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use chatdock_sdk::Result;
use document::inline::Script;
use document::xml::{Edit, Element, Visit, escape_text};
use document::{CUT, marks};

#[derive(Default)]
pub struct Editor {
    /// The labelled text of each distinct page header and footer.
    pub page_margins: Vec<String>,
    scripts: HashMap<String, Script>,
    hidden_styles: HashSet<String>,
    is_text_document: bool,
    grid: Grid,
    comment_count: usize,
}

/// The columns of a sheet.
#[derive(Default)]
struct Grid {
    hidden_columns: Vec<Range<u32>>,
    column_count: u32,
    column_index: u32,
}

impl Editor {
    pub fn edit_element(&mut self, visit: &mut Visit<'_, '_>) -> Result<Edit> {
        let style_name = visit.get_attribute("style-name").unwrap_or_default();
        let is_collapsed = matches!(visit.get_attribute("visibility").as_deref(), Some("collapse" | "filter"));
        Ok(match (visit.name(), visit.parent_name()) {
            ("style", _) => {
                let style = visit.read_element()?;
                self.record_style(&style);
                Edit::Replace(style.to_xml())
            }
            (name, "master-page") if name.starts_with("header") || name.starts_with("footer") => {
                self.record_page_margin(&visit.read_element()?);
                Edit::REMOVE
            }
            ("text", "body") => {
                self.is_text_document = true;
                Edit::Keep
            }
            // A sheet's default header and footer hold only its name and page number.
            ("spreadsheet" | "presentation", "body") => {
                self.page_margins.clear();
                Edit::Keep
            }
            ("p" | "h" | "span" | "page" | "table", _) if self.hidden_styles.contains(&style_name) => Edit::REMOVE,
            ("section", _) if visit.get_attribute("display").as_deref() == Some("none") => Edit::REMOVE,
            ("table-row", _) if is_collapsed => Edit::REMOVE,
            ("ruby-text", _) => Edit::REMOVE,
            ("p", _) if visit.is_over_budget() => Edit::Stop(format!("<text:p>{CUT}</text:p>")),
            ("annotation", parent) => self.convert_comment(&visit.read_element()?, parent),
            ("span", _) if let Some(script) = self.scripts.get(&style_name) => {
                let span = visit.read_element()?;
                let is_text_only = span.children().all(|child| matches!(child.name(), "a" | "s" | "span"));
                Edit::Replace(if is_text_only {
                    span.wrap_xml(&escape_text(&script.format(&span.collect_text())))
                } else {
                    span.to_xml()
                })
            }
            _ if self.is_text_document => Edit::Keep,
            _ => self.grid.edit_element(visit, is_collapsed),
        })
    }

    fn record_style(&mut self, style: &Element) {
        let Some(name) = style.get_attribute("name") else { return };
        let parent_name = style.get_attribute("parent-style-name").unwrap_or_default();
        let get_property = |property| style.children().find_map(|properties| properties.get_attribute(property));
        // `super`, `sub` or a signed percentage, and then the font size.
        let script = get_property("text-position").map(|position| {
            let offset = position.split(['%', ' ']).next().and_then(|offset| offset.parse::<f32>().ok()).unwrap_or(0.0);
            Script::from_flags(
                position.starts_with("super") || offset > 0.0,
                position.starts_with("sub") || offset < 0.0,
            )
        });
        // The automatic styles of the two parts may have the same names.
        match script.or_else(|| self.scripts.get(&parent_name).copied()) {
            None | Some(Script::Baseline) => self.scripts.remove(&name),
            Some(script) => self.scripts.insert(name.clone(), script),
        };
        let visibility = get_property("display").or_else(|| get_property("visibility"));
        match visibility.map_or(self.hidden_styles.contains(&parent_name), |value| {
            matches!(value.as_str(), "false" | "hidden" | "none")
        }) {
            true => self.hidden_styles.insert(name),
            false => self.hidden_styles.remove(&name),
        };
    }

    fn record_page_margin(&mut self, margin: &Element) {
        let text = margin.children().map(Element::collect_text).collect::<Vec<_>>().join("\n");
        let labelled = format!(
            "{}{}",
            if margin.name().starts_with("header") { marks::HEADER } else { marks::FOOTER },
            text.trim()
        );
        if !text.trim().is_empty()
            && margin.get_attribute("display").as_deref() != Some("false")
            && !self.page_margins.contains(&labelled)
        {
            self.page_margins.push(labelled);
        }
    }

    /// The library would write a comment's author, date and text inside the sentence, so it becomes a note.
    fn convert_comment(&mut self, comment: &Element, parent_name: &str) -> Edit {
        self.comment_count += 1;
        let label = marks::format_comment_label(comment.find_child("creator").map(Element::collect_text).as_deref());
        let paragraphs: Vec<_> = comment
            .children()
            .filter(|child| matches!(child.name(), "p" | "list"))
            .map(Element::collect_text)
            .collect();
        let paragraph = format!("<text:p>{}</text:p>", escape_text(&(label + &paragraphs.join(" "))));
        let note = format!(
            r#"<text:note text:id="comment{}"><text:note-body>{paragraph}</text:note-body></text:note>"#,
            self.comment_count
        );
        Edit::Replace(match parent_name {
            "table-cell" => format!("<text:p>{note}</text:p>"),
            "page" => format!("<draw:frame><draw:text-box>{paragraph}</draw:text-box></draw:frame>"),
            _ => note,
        })
    }
}

impl Grid {
    /// Empties the cells of hidden columns.
    fn edit_element(&mut self, visit: &Visit<'_, '_>, is_collapsed: bool) -> Edit {
        let repeat_count =
            visit.get_attribute("number-columns-repeated").and_then(|count| count.parse().ok()).unwrap_or(1);
        let advance = |index: &mut u32| std::mem::replace(index, index.saturating_add(repeat_count))..*index;
        match visit.name() {
            "table" => *self = Self::default(),
            "table-column" => {
                let columns = advance(&mut self.column_count);
                self.hidden_columns.extend(is_collapsed.then_some(columns));
            }
            "table-row" => self.column_index = 0,
            "table-cell" | "covered-table-cell" => {
                let columns = advance(&mut self.column_index);
                let is_hidden =
                    self.hidden_columns.iter().any(|hidden| hidden.start <= columns.start && columns.end <= hidden.end);
                if is_hidden && visit.name() == "table-cell" && visit.get_attribute("number-columns-spanned").is_none()
                {
                    return Edit::Replace(format!(
                        r#"<table:table-cell table:number-columns-repeated="{repeat_count}"/>"#
                    ));
                }
            }
            _ => {}
        }
        Edit::Keep
    }
}
