//! Writes the library's model as Markdown.

use std::collections::HashMap;

use anydoc::Format;
use anydoc::model::{Block, CellSlot, Document, Inline, LinkTarget, List, checkbox_text};
use document::inline::{Line, Script, Style};
use document::table::Table;
use document::{Excerpt, marks};

use crate::rtf;

pub struct Writer<'a> {
    model: &'a Document,
    format: Format,
    /// The notes that have not been referenced yet, by ID.
    unseen_notes: HashMap<&'a str, &'a [Block]>,
    /// The label and content of the notes that follow the current block.
    pending_notes: Vec<(String, &'a [Block])>,
    references: HashMap<&'a str, String>,
}

impl<'a> Writer<'a> {
    pub fn new(model: &'a Document, format: Format) -> Self {
        let unseen_notes = model.notes.iter().map(|note| (note.id.as_str(), note.blocks.as_slice())).collect();
        Self { model, format, unseen_notes, pending_notes: Vec::new(), references: HashMap::new() }
    }

    pub fn write_document(&mut self, excerpt: &mut Excerpt) {
        for block in self.model.blocks.chunks(1) {
            self.write_blocks(block, excerpt);
            while !self.pending_notes.is_empty() {
                for (label, blocks) in std::mem::take(&mut self.pending_notes) {
                    let text = self.render_blocks(blocks, excerpt);
                    if ![marks::HEADER, marks::FOOTER].iter().any(|mark| mark.trim() == text) {
                        excerpt.push_labelled(&label, &text);
                    }
                }
            }
        }
    }

    fn render_blocks(&mut self, blocks: &'a [Block], excerpt: &Excerpt) -> String {
        excerpt.render_nested(|nested| self.write_blocks(blocks, nested))
    }

    fn write_blocks(&mut self, blocks: &'a [Block], excerpt: &mut Excerpt) {
        for block in blocks {
            match block {
                _ if excerpt.is_cut() => break,
                Block::Heading { level, content, .. } => excerpt.push_heading(*level, &self.format_inlines(content)),
                Block::Paragraph(content) => excerpt.push_block(&self.format_inlines(content)),
                Block::List(list) => self.write_list(list, 0, excerpt),
                Block::BlockQuote(blocks) => {
                    // The library returns a slide's notes as a quotation.
                    let label = if self.format == Format::Odp { marks::SPEAKER_NOTES } else { "> " };
                    excerpt.push_labelled(label, &self.render_blocks(blocks, excerpt));
                }
                Block::CodeBlock { text, .. } => excerpt.push_block(&format!("```\n{}\n```", text.trim_end())),
                Block::Math(latex) => excerpt.push_block(&format!("${latex}$")),
                Block::Rule => {}
                Block::Table(source) => {
                    let mut table = Table::default();
                    for (row_index, row) in source.grid.iter().enumerate() {
                        for (column_index, slot) in row.iter().enumerate() {
                            if let CellSlot::Origin(cell) = slot {
                                table.insert(row_index, column_index, self.render_blocks(&cell.blocks, excerpt));
                            }
                        }
                    }
                    table.write(excerpt);
                }
            }
        }
    }

    fn write_list(&mut self, list: &'a List, depth: usize, excerpt: &mut Excerpt) {
        for (index, item) in (0..).zip(&list.items) {
            let mut marker = item
                .marker_label
                .clone()
                .filter(|_| list.ordered())
                .unwrap_or_else(|| list.marker.label(list.start.saturating_add(index)));
            for block in item.blocks.chunks(1) {
                match block {
                    [Block::List(nested)] => self.write_list(nested, depth + 1, excerpt),
                    _ => excerpt.push_item(
                        depth,
                        &std::mem::replace(&mut marker, " ".to_owned()),
                        &self.render_blocks(block, excerpt),
                    ),
                }
            }
        }
    }

    fn format_inlines(&mut self, inlines: &'a [Inline]) -> String {
        let mut line = Line::default();
        self.push_inlines(inlines, None, &mut line);
        line.finish()
    }

    fn push_inlines(&mut self, inlines: &'a [Inline], link: Option<&'a str>, line: &mut Line<'a>) {
        for inline in inlines {
            match inline {
                Inline::Text { text, style } => {
                    let script = if self.format == Format::Rtf {
                        rtf::decode_script(style.bold, style.italic)
                    } else {
                        Some(Script::Baseline)
                    };
                    if let Some(script) = script {
                        line.push(text, Style { script, is_struck: style.strike, link });
                    }
                }
                Inline::Link { content, target: LinkTarget::External(url) } => {
                    self.push_inlines(content, Some(url), line)
                }
                Inline::Link { content, .. } => self.push_inlines(content, None, line),
                Inline::Image { alt, .. } => line.push_plain(&marks::format_picture(Some(alt))),
                Inline::NoteRef(id) => line.push_plain(&self.queue_note(id)),
                Inline::LineBreak => line.push_plain("\n"),
                Inline::Math(latex) => line.push_plain(&format!("${latex}$")),
                Inline::Checkbox(is_checked) => line.push_plain(checkbox_text(*is_checked)),
                Inline::Anchor(_) => {}
            }
        }
    }

    /// Returns the reference to note `id`. Comments, headers and footers arrive as notes with a label, and have none.
    fn queue_note(&mut self, id: &'a str) -> String {
        if let Some(blocks) = self.unseen_notes.remove(id) {
            let start = match blocks.first() {
                Some(Block::Paragraph(inlines)) => anydoc::model::inlines_to_plain_text(inlines),
                _ => String::new(),
            };
            if [marks::COMMENT, marks::HEADER, marks::FOOTER].iter().any(|mark| start.starts_with(mark.trim())) {
                self.pending_notes.push((String::new(), blocks));
            } else {
                let reference = format!("[^{}]", self.references.len() + 1);
                self.pending_notes.push((format!("{reference}: "), blocks));
                self.references.insert(id, reference);
            }
        }
        self.references.get(id).cloned().unwrap_or_default()
    }
}
