//! HTML, and MHTML archives of it.

use chatdock_sdk::Result;
use document::inline::{Script, format_link, format_struck};
use document::table::{Cell, Table};
use document::{Excerpt, damage_error, marks};
use encoding_rs::{Encoding, WINDOWS_1252};
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};

use crate::plain;

/// Bounds the converter's recursion.
const MAX_DEPTH: usize = 200;
const SNIFF_BYTES: usize = 2048;
/// Not `<p>` or `<div>`, with which a Markdown file may start.
const PAGE_STARTS: [&str; 7] = ["<!doctype html", "<html", "<head", "<body", "<meta", "<style", "<table"];
const SKIPPED_TAGS: [&str; 8] = ["iframe", "nav", "noscript", "rp", "rt", "script", "style", "template"];
/// The elements whose `hidden` and `style` attributes are read.
const STYLED_TAGS: &str = "a article aside b blockquote button div em font footer form h1 h2 h3 h4 h5 h6 header i img \
                           input label li ol p pre section span strong ul";

/// Whether `start` begins an HTML or MHTML file.
pub fn is_web_page(start: &[u8]) -> bool {
    let text = decode_header(start);
    let mut markup = text.trim_start();
    while let Some((_, rest)) =
        [("<?xml", "?>"), ("<!--", "-->")].iter().find_map(|(open, close)| markup.strip_prefix(open)?.split_once(close))
    {
        markup = rest.trim_start();
    }
    let ends_name = |rest: &str| rest.starts_with(|c: char| c == '>' || c.is_whitespace());
    PAGE_STARTS.iter().any(|tag| markup.strip_prefix(tag).is_some_and(ends_name)) || is_mhtml(start)
}

fn is_mhtml(start: &[u8]) -> bool {
    let text = decode_header(start);
    let header = || text.lines().take_while(|line| !line.is_empty());
    header().any(|line| line.starts_with("mime-version:"))
        && header().any(|line| {
            line.starts_with("content-type: multipart/related") || line.starts_with("content-type: text/html")
        })
}

fn decode_header(start: &[u8]) -> String {
    let encoding = Encoding::for_bom(start).map_or(WINDOWS_1252, |(encoding, _)| encoding);
    encoding.decode_with_bom_removal(&start[..start.len().min(SNIFF_BYTES)]).0.to_ascii_lowercase()
}

/// Reads `start`, which is either the whole file or its beginning.
pub fn extract(start: &[u8], is_whole: bool, excerpt: &mut Excerpt) -> Result<()> {
    let html = if is_mhtml(start) {
        let message = mail_parser::MessageParser::default().parse(start);
        message
            .and_then(|message| Some(message.body_html(0)?.into_owned()))
            .ok_or_else(|| damage_error("the MHTML has no page"))?
    } else {
        plain::decode_text(start, is_whole, excerpt)?
    };
    excerpt.push_block(&build_converter(excerpt.remaining_chars()).convert(html.as_str()).map_err(damage_error)?);
    if !is_whole {
        excerpt.cut();
    }
    Ok(())
}

fn build_converter(max_chars: usize) -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(SKIPPED_TAGS.to_vec())
        .add_handler(vec!["a", "b", "del", "em", "i", "img", "s", "strike", "strong", "sub", "sup"], convert_inline)
        .add_handler(vec!["table"], move |handlers: &dyn Handlers, element: &Element| {
            Some(convert_table(handlers, element.node, max_chars).into())
        })
        .add_handler(vec!["audio", "input", "math", "svg", "video"], convert_object)
        .add_handler(STYLED_TAGS.split_whitespace().collect::<Vec<_>>(), convert_styled)
        .build()
}

fn convert_styled(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let style = get_style(element.node);
    let get_text = || handlers.walk_children_content(element.node, element.context);
    match element.tag {
        _ if is_hidden(element.node) => None,
        "font" | "span" if style.contains("line-through") => Some(format_struck(&get_text()).into()),
        "font" | "span" if style.contains("vertical-align:super") => {
            Some(Script::Superscript.format(&get_text()).into())
        }
        "font" | "span" if style.contains("vertical-align:sub") => Some(Script::Subscript.format(&get_text()).into()),
        _ => handlers.fallback(element),
    }
}

/// Elements whose children are not their text.
fn convert_object(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let get_attribute = |name| element.node.attr(name).map(|value| value.to_string());
    let markdown = match (element.tag, get_attribute("type").as_deref()) {
        ("input", Some("checkbox" | "radio")) => if get_attribute("checked").is_some() { "☑" } else { "☐" }.to_owned(),
        ("input", Some("hidden" | "password")) => return None,
        ("input", _) => get_attribute("value")?,
        ("math", _) => get_attribute("alttext").map_or_else(|| marks::OBJECT.to_owned(), |tex| format!("${tex}$")),
        ("svg", _) => marks::format_picture(None),
        _ => marks::OBJECT.to_owned(),
    };
    Some(markdown.into())
}

fn convert_inline(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children_content(element.node, element.context);
    let markdown = match element.tag {
        "a" => format_link(&text, element.node.attr("href").as_deref()),
        "img" => marks::format_picture(element.node.attr("alt").as_deref()),
        "del" | "s" | "strike" => format_struck(&text),
        "sub" => Script::Subscript.format(&text),
        "sup" => Script::Superscript.format(&text),
        _ => text,
    };
    Some(markdown.into())
}

/// The library's own handler ignores `colspan` and `rowspan`, and flattens a table that has no `<th>`.
fn convert_table(handlers: &dyn Handlers, table: &Node<'_>, max_chars: usize) -> String {
    if is_hidden(table) {
        return String::new();
    }
    let mut excerpt = Excerpt::new(max_chars);
    let mut rows = Vec::new();
    for section in table.children().iter() {
        match section.tag_name() {
            Some("caption") => excerpt.push_block(&handlers.walk_children_content(&section, Context::BLOCK)),
            _ => {
                rows.extend(section.children().iter().filter(is_visible_element).map(|row| convert_row(handlers, &row)))
            }
        }
    }
    // A table around other tables lays out the page.
    if rows.iter().flatten().any(|cell| cell.text.contains("|\n|-|")) {
        rows.iter().flatten().for_each(|cell| excerpt.push_block(&cell.text));
    } else {
        Table::from_spanning_cells(rows).write(&mut excerpt);
    }
    format!("\n\n{}\n\n", excerpt.finish(&document::CUT.to_string()).unwrap_or_default())
}

fn convert_row(handlers: &dyn Handlers, row: &Node<'_>) -> Vec<Cell> {
    let convert_cell = |cell: Node<'_>| {
        let get_span = |name| cell.attr(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1);
        let text = handlers.walk_children_content(&cell, Context::BLOCK);
        Cell { text, column_span: get_span("colspan"), row_span: get_span("rowspan") }
    };
    row.children().iter().filter(is_visible_element).map(convert_cell).collect()
}

fn is_visible_element(node: &Node<'_>) -> bool {
    node.tag_name().is_some_and(|name| !SKIPPED_TAGS.contains(&name)) && !is_hidden(node)
}

fn is_hidden(node: &Node<'_>) -> bool {
    node.attr("hidden").is_some() || get_style(node).contains("display:none")
}

/// The `style` attribute, in lower case and without spaces.
fn get_style(node: &Node<'_>) -> String {
    node.attr("style").map_or_default(|style| style.replace(' ', "").to_ascii_lowercase())
}
