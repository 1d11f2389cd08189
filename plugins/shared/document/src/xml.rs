//! Copies XML as a stream, replacing chosen elements and stopping early.
//!
//! The document libraries parse whole parts. Giving them an edited copy bounds their memory, and keeps what they would drop.

use std::io::BufRead;

use chatdock_sdk::Result;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::damage_error;

/// Bounds the recursion over an `Element`.
const MAX_ELEMENT_DEPTH: usize = 100;

/// What becomes of an element in the copy.
pub enum Edit {
    /// It is copied, and its children are visited. Not valid after `Visit::read_element`.
    Keep,
    /// This XML replaces it.
    Replace(String),
    /// This XML replaces it and the rest of the input.
    Stop(String),
}

impl Edit {
    /// It is omitted.
    pub const REMOVE: Self = Self::Replace(String::new());
}

/// An element that was read whole.
pub struct Element {
    tag: BytesStart<'static>,
    children: Vec<Node>,
}

enum Node {
    Element(Element),
    /// Still escaped.
    Text(String),
}

impl Element {
    /// Its local name.
    pub fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    /// The value of the attribute with this local name.
    pub fn get_attribute(&self, name: &str) -> Option<String> {
        get_attribute(&self.tag, name)
    }

    /// Its child elements.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter_map(|node| match node {
            Node::Element(element) => Some(element),
            Node::Text(_) => None,
        })
    }

    /// Its first child with this local name.
    pub fn find_child(&self, name: &str) -> Option<&Self> {
        self.children().find(|child| child.name() == name)
    }

    /// The text of all its descendants, unescaped.
    pub fn collect_text(&self) -> String {
        let collect_node = |node: &Node| match node {
            Node::Element(element) => element.collect_text(),
            Node::Text(text) => unescape(text).map_or_else(|_| text.clone(), String::from),
        };
        self.children.iter().map(collect_node).collect()
    }

    /// Its XML.
    pub fn to_xml(&self) -> String {
        let mut xml = String::with_capacity(64);
        self.write_xml(&mut xml);
        xml
    }

    /// Its tags around other XML.
    pub fn wrap_xml(&self, content: &str) -> String {
        ["<", &self.tag, ">", content, "</", self.tag.name().into_inner(), ">"].concat()
    }

    fn write_xml(&self, xml: &mut String) {
        if self.children.is_empty() {
            return xml.extend(["<", &self.tag, "/>"]);
        }
        xml.extend(["<", &self.tag, ">"]);
        for node in &self.children {
            match node {
                Node::Element(element) => element.write_xml(xml),
                Node::Text(text) => xml.push_str(text),
            }
        }
        xml.extend(["</", self.tag.name().into_inner(), ">"]);
    }
}

/// The start of an element, as `rewrite` meets it.
pub struct Visit<'a, 'input> {
    tag: &'a BytesStart<'a>,
    parent: &'a str,
    reader: &'a mut Reader<&'input mut dyn BufRead>,
    is_consumed: bool,
    is_over_budget: bool,
}

impl<'a> Visit<'a, '_> {
    /// The element's local name.
    pub fn name(&self) -> &'a str {
        self.tag.local_name().into_inner()
    }

    /// Its parent's local name.
    pub fn parent_name(&self) -> &'a str {
        self.parent.rsplit(':').next().unwrap_or_default()
    }

    /// Its namespace prefix with the colon, if it has one.
    pub fn prefix(&self) -> &'a str {
        self.tag.name().into_inner().trim_suffix(self.name())
    }

    /// The value of its attribute with this local name.
    pub fn get_attribute(&self, name: &str) -> Option<String> {
        get_attribute(self.tag, name)
    }

    /// Whether the copy already has more text than an excerpt can hold.
    pub fn is_over_budget(&self) -> bool {
        self.is_over_budget
    }

    /// Reads the whole element, which the visitor must then replace.
    pub fn read_element(&mut self) -> Result<Element> {
        self.is_consumed = true;
        read_element(self.reader, self.tag.to_owned(), 0, &mut Vec::new())
    }
}

/// Escapes `text` for use in XML.
pub fn escape_text(text: &str) -> String {
    quick_xml::escape::escape(text).into_owned()
}

/// Copies `input`, as `visitor` edits each element. `max_chars` is the length of the excerpt that it is read for.
pub fn rewrite(
    input: &mut dyn BufRead,
    max_chars: usize,
    visitor: &mut dyn FnMut(&mut Visit<'_, '_>) -> Result<Edit>,
) -> Result<String> {
    // Field codes and deleted text count as text here, and some writers use 500 bytes of markup for a character.
    let char_budget = max_chars.saturating_mul(2).saturating_add(4096);
    let byte_budget = char_budget.saturating_mul(512);
    let mut reader = Reader::from_reader(input);
    reader.config_mut().expand_empty_elements = true;
    let (mut output, mut open_names, mut char_count) = (String::new(), Vec::<String>::new(), 0);
    let (mut buffer, mut skip_buffer) = (Vec::new(), Vec::new());
    // A start tag lacks its `>` until the next event, as the libraries expect an empty element to have one tag.
    let mut is_tag_open = false;
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer).map_err(damage_error)?;
        let was_tag_open = std::mem::take(&mut is_tag_open);
        if was_tag_open {
            output.push_str(if matches!(event, Event::End(_)) { "/>" } else { ">" });
        }
        match event {
            Event::Start(tag) => {
                let is_over_budget = char_count > char_budget || output.len() > byte_budget;
                let parent = open_names.last().map_or("", String::as_str);
                let mut visit = Visit { tag: &tag, parent, reader: &mut reader, is_consumed: false, is_over_budget };
                match visitor(&mut visit)? {
                    Edit::Keep => {
                        output.extend(["<", &tag]);
                        open_names.push(tag.name().into_inner().to_owned());
                        is_tag_open = true;
                    }
                    Edit::Replace(xml) => {
                        if !visit.is_consumed {
                            skip_buffer.clear();
                            reader.read_to_end_into(tag.name(), &mut skip_buffer).map_err(damage_error)?;
                        }
                        output.push_str(&xml);
                    }
                    Edit::Stop(xml) => {
                        output.push_str(&xml);
                        output.extend(open_names.iter().rev().flat_map(|name| ["</", name, ">"]));
                        return Ok(output);
                    }
                }
            }
            Event::End(tag) => {
                open_names.pop();
                if !was_tag_open {
                    output.extend(["</", &tag, ">"]);
                }
            }
            Event::Eof if open_names.is_empty() => return Ok(output),
            Event::Eof => return Err(damage_error("the XML ends inside an element")),
            event => {
                let text = to_escaped_text(&event);
                char_count += text.trim().chars().count();
                output.push_str(&text);
            }
        }
    }
}

fn read_element(
    reader: &mut Reader<&mut dyn BufRead>,
    tag: BytesStart<'static>,
    depth: usize,
    buffer: &mut Vec<u8>,
) -> Result<Element> {
    if depth > MAX_ELEMENT_DEPTH {
        return Err(damage_error(format_args!("XML elements are nested over {MAX_ELEMENT_DEPTH} deep")));
    }
    let mut children = Vec::new();
    loop {
        buffer.clear();
        children.push(match reader.read_event_into(buffer).map_err(damage_error)? {
            Event::Start(child) => Node::Element(read_element(reader, child.into_owned(), depth + 1, buffer)?),
            Event::End(_) => return Ok(Element { tag, children }),
            Event::Eof => return Err(damage_error("the XML ends inside an element")),
            event => Node::Text(to_escaped_text(&event)),
        });
    }
}

/// Empty for comments, declarations and processing instructions.
fn to_escaped_text(event: &Event<'_>) -> String {
    match event {
        Event::Text(text) => (**text).to_owned(),
        Event::CData(text) => escape_text(text),
        Event::GeneralRef(name) => format!("&{};", &**name),
        _ => String::new(),
    }
}

fn get_attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let attribute =
        tag.attributes().with_checks(false).flatten().find(|found| found.key.local_name().into_inner() == name)?;
    Some(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn generate_xml() -> impl Strategy<Value = String> {
        let leaf = "(<x:b k='&lt;'/>|山|&amp;| )".prop_map(String::from);
        let wrap = |children: Vec<String>| format!("<p>t{}</p>", children.concat());
        leaf.prop_recursive(4, 30, 4, move |inner| prop::collection::vec(inner, 0..4).prop_map(wrap))
            .prop_map(|content| format!("<root>{content}</root>"))
    }

    proptest! {
        #![proptest_config(crate::seeded_config())]

        #[test]
        fn a_copy_without_edits_is_identical(xml in generate_xml()) {
            prop_assert_eq!(&rewrite(&mut xml.as_bytes(), 99, &mut |_| Ok(Edit::Keep)).unwrap(), &xml);
        }

        #[test]
        fn an_edited_copy_is_well_formed(xml in generate_xml(), choices in prop::collection::vec(0..6u8, 40)) {
            let mut choices = choices.into_iter();
            let copy = rewrite(&mut xml.as_bytes(), 99, &mut |visit| Ok(match choices.next() {
                Some(0) => Edit::REMOVE,
                Some(1) => Edit::Replace(visit.read_element()?.to_xml()),
                Some(2) => Edit::Stop("<end/>".to_owned()),
                _ => Edit::Keep,
            }));
            prop_assert!(rewrite(&mut copy.unwrap().as_bytes(), 99, &mut |_| Ok(Edit::Keep)).is_ok());
        }
    }
}
