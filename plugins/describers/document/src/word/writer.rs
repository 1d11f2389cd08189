//! Writes the library's Word model as Markdown.

use std::collections::HashSet;

use document::inline::{Line, Script, Style};
use document::table::{Cell, Table};
use document::{Excerpt, marks};
use office_oxide::docx::{
    self, BlockElement, DocxDocument, DrawingInfo, HyperlinkTarget, NoteBody, Paragraph, ParagraphContent, Run,
    RunContent, VerticalAlign,
};

use super::rewrite::{CHUNK, StyleLevels};
use crate::numbering::ListCounters;

/// Bounds the search through the styles that a style is based on, which may form a cycle.
const MAX_STYLE_DEPTH: usize = 20;

/// Content that a paragraph anchors. It is written after the paragraph or its table, so that it never splits a sentence.
struct Attachment<'a> {
    label: String,
    content: &'a [BlockElement],
}

pub struct Writer<'a> {
    model: &'a DocxDocument,
    style_levels: &'a StyleLevels,
    import_chunk: &'a mut dyn FnMut(&str, &mut Excerpt),
    counters: ListCounters,
    pending_notes: Vec<Attachment<'a>>,
    /// The kind and ID of each note that was referenced. A note is written once.
    seen_notes: HashSet<(&'static str, u32)>,
}

impl<'a> Writer<'a> {
    /// `import_chunk` writes the `w:altChunk` part with a given relationship ID.
    pub fn new(
        model: &'a DocxDocument,
        style_levels: &'a StyleLevels,
        import_chunk: &'a mut dyn FnMut(&str, &mut Excerpt),
    ) -> Self {
        Self {
            model,
            style_levels,
            import_chunk,
            counters: ListCounters::default(),
            pending_notes: Vec::new(),
            seen_notes: HashSet::new(),
        }
    }

    pub fn write_document(&mut self, excerpt: &mut Excerpt) {
        let model = self.model;
        for block in model.body.elements.chunks(1) {
            self.write_blocks(block, excerpt);
            self.write_pending_notes(excerpt);
        }
        let mut seen_texts = HashSet::new();
        for part in model.headers_footers.iter().filter(|part| part.active) {
            let text = self.render_blocks(&part.content, excerpt);
            if seen_texts.insert((part.is_header, text.clone())) {
                excerpt.push_labelled(if part.is_header { marks::HEADER } else { marks::FOOTER }, &text);
            }
        }
        model.comments.iter().for_each(|comment| self.queue_comment(comment.id));
        self.write_pending_notes(excerpt);
    }

    fn write_pending_notes(&mut self, excerpt: &mut Excerpt) {
        while !self.pending_notes.is_empty() {
            for Attachment { label, content } in std::mem::take(&mut self.pending_notes) {
                excerpt.push_labelled(&label, &self.render_blocks(content, excerpt));
            }
        }
    }

    fn render_blocks(&mut self, blocks: &'a [BlockElement], excerpt: &Excerpt) -> String {
        excerpt.render_nested(|nested| self.write_blocks(blocks, nested))
    }

    fn write_blocks(&mut self, blocks: &'a [BlockElement], excerpt: &mut Excerpt) {
        for block in blocks {
            match block {
                _ if excerpt.is_cut() => break,
                BlockElement::Paragraph(paragraph) => self.write_paragraph(paragraph, excerpt),
                BlockElement::Table(table) => self.write_table(table, excerpt),
            }
        }
    }

    fn write_table(&mut self, table: &'a docx::Table, excerpt: &mut Excerpt) {
        let mut convert_cell = |cell: &'a docx::TableCell| Cell {
            text: self.render_blocks(&cell.content, excerpt),
            column_span: cell.properties.as_ref().and_then(|properties| properties.grid_span).unwrap_or(1) as usize,
            // The rows below a merged cell have cells of their own.
            row_span: 1,
        };
        Table::from_spanning_cells(table.rows.iter().map(|row| row.cells.iter().map(&mut convert_cell).collect()))
            .write(excerpt);
    }

    fn write_paragraph(&mut self, paragraph: &'a Paragraph, excerpt: &mut Excerpt) {
        let (model, direct) = (self.model, paragraph.properties.as_ref());
        let style_id = direct.and_then(|properties| properties.style_id.as_deref());
        let (mut line, mut text_boxes) = (Line::default(), Vec::new());
        for content in &paragraph.content {
            let (runs, link) = match content {
                ParagraphContent::Run(run) => (std::slice::from_ref(run), None),
                ParagraphContent::Hyperlink(link) => match &link.target {
                    HyperlinkTarget::External(url) => (link.runs.as_slice(), Some(&**url)),
                    HyperlinkTarget::Internal(_) => (link.runs.as_slice(), None),
                },
            };
            runs.iter().for_each(|run| self.push_run(run, style_id, link, &mut line, &mut text_boxes));
        }
        let text = line.finish();
        if let Some(id) = text.strip_prefix(CHUNK) {
            return (self.import_chunk)(id, excerpt);
        }

        let properties = match &model.styles {
            Some(styles) => styles.effective_paragraph_properties(direct),
            None => direct.cloned().unwrap_or_default(),
        };
        let item = properties.numbering_ref.as_ref().zip(model.numbering.as_ref()).and_then(|(list, definitions)| {
            let is_from_style = direct.is_none_or(|properties| properties.numbering_ref.is_none());
            let style_level = is_from_style.then(|| self.find_style_level(list.num_id, style_id?)).flatten();
            let level_index = style_level.unwrap_or(list.ilvl);
            Some((level_index, self.counters.next_marker(definitions, list.num_id, level_index)?))
        });
        let outline_level =
            properties.outline_level.or_else(|| model.styles.as_ref()?.resolve_outline_level(style_id?));
        match (outline_level, item) {
            (Some(level @ 0..9), Some((_, marker))) if !text.trim().is_empty() => {
                excerpt.push_heading(level + 1, &format!("{marker} {text}"))
            }
            (Some(level @ 0..9), _) => excerpt.push_heading(level + 1, &text),
            (_, Some((depth, marker))) => excerpt.push_item(depth.into(), &marker, &text),
            _ => excerpt.push_block(&text),
        }
        text_boxes.into_iter().for_each(|blocks| self.write_blocks(blocks, excerpt));
    }

    /// The level of list `list_id` that is bound to the style `style_id`, or to one that it is based on.
    fn find_style_level(&self, list_id: u32, style_id: &str) -> Option<u8> {
        let levels = self.style_levels.get(&self.model.numbering.as_ref()?.instances.get(&list_id)?.abstract_num_id)?;
        let styles = &self.model.styles.as_ref()?.styles;
        let ancestors = std::iter::successors(Some(style_id), |id| styles.get(*id)?.based_on.as_deref());
        ancestors.take(MAX_STYLE_DEPTH).find_map(|id| levels.get(id).copied())
    }

    fn push_run(
        &mut self,
        run: &'a Run,
        style_id: Option<&str>,
        link: Option<&'a str>,
        line: &mut Line<'a>,
        text_boxes: &mut Vec<&'a [BlockElement]>,
    ) {
        let model = self.model;
        let properties = match &model.styles {
            Some(styles) => styles.effective_run_properties(style_id, run.properties.as_ref()),
            None => run.properties.clone().unwrap_or_default(),
        };
        if properties.hidden == Some(true) {
            return;
        }
        let script = match properties.vertical_align {
            Some(VerticalAlign::Superscript) => Script::Superscript,
            Some(VerticalAlign::Subscript) => Script::Subscript,
            _ => Script::Baseline,
        };
        let style =
            Style { script, is_struck: properties.strike == Some(true) || properties.dstrike == Some(true), link };
        for content in &run.content {
            match content {
                RunContent::Text(text) => line.push(text, style),
                RunContent::Tab => line.push_plain("\t"),
                RunContent::Break(_) => line.push_plain("\n"),
                RunContent::FormField(field) => line.push(field.display_text.as_deref().unwrap_or_default(), style),
                RunContent::Drawing(drawing) => line.push_plain(&format_drawing(drawing)),
                RunContent::TextBox(blocks) => text_boxes.push(blocks),
                RunContent::FootnoteRef(id, _) => line.push_plain(&self.queue_note(&model.footnotes, "", *id)),
                RunContent::EndnoteRef(id, _) => line.push_plain(&self.queue_note(&model.endnotes, "e", *id)),
                RunContent::CommentRef(id) | RunContent::CommentRangeStart(id) => self.queue_comment(*id),
                RunContent::DeferredPart(_) => {}
            }
        }
    }

    /// Returns the reference to the note.
    fn queue_note(&mut self, notes: &'a [NoteBody], kind: &'static str, id: u32) -> String {
        let reference = format!("[^{kind}{id}]");
        if let Some(note) = self.find_unseen_note(notes, kind, id) {
            self.pending_notes.push(Attachment { label: format!("{reference}: "), content: &note.content });
        }
        reference
    }

    fn queue_comment(&mut self, id: u32) {
        if let Some(comment) = self.find_unseen_note(&self.model.comments, "comment", id) {
            self.pending_notes.push(Attachment {
                label: marks::format_comment_label(comment.author.as_deref()),
                content: &comment.content,
            });
        }
    }

    fn find_unseen_note(&mut self, notes: &'a [NoteBody], kind: &'static str, id: u32) -> Option<&'a NoteBody> {
        self.seen_notes.insert((kind, id)).then(|| notes.iter().find(|note| note.id == id))?
    }
}

fn format_drawing(drawing: &DrawingInfo) -> String {
    if drawing.chart_rel_id.is_some() {
        format!("\n{}{}\n", marks::CHART, drawing.chart_text.join("\n"))
    } else if !drawing.dgm_text.is_empty() {
        format!("\n{}\n", drawing.dgm_text.join("\n"))
    } else if drawing.decorative || (drawing.relationship_id.is_empty() && drawing.linked_image_rid.is_none()) {
        String::new()
    } else {
        marks::format_picture(drawing.description.as_deref())
    }
}
