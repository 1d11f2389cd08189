//! A paragraph's text, with only the formatting that changes its meaning. Bold and italic would only split words.

use crate::marks::UNMAPPED_GLYPHS;

/// A noncharacter that ends a superscript or subscript. `Excerpt` makes it a space where the end would be ambiguous.
pub(crate) const SCRIPT_END: char = '\u{fdd1}';

/// A run's position relative to the baseline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Script {
    /// On it.
    #[default]
    Baseline,
    /// Above it.
    Superscript,
    /// Below it.
    Subscript,
}

impl Script {
    /// The position for a parser's two flags.
    pub fn from_flags(is_superscript: bool, is_subscript: bool) -> Self {
        match (is_superscript, is_subscript) {
            (true, _) => Self::Superscript,
            (_, true) => Self::Subscript,
            _ => Self::Baseline,
        }
    }

    /// Writes `text` at this position, as `^2`, `_2` or `^{n+1}`.
    pub fn format(self, text: &str) -> String {
        let sign = match self {
            Self::Baseline => return text.to_owned(),
            Self::Superscript => '^',
            Self::Subscript => '_',
        };
        wrap_trimmed(text, |text| match text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            true => format!("{sign}{text}{SCRIPT_END}"),
            false => format!("{sign}{{{text}}}"),
        })
    }
}

/// A run's formatting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Style<'a> {
    /// Its vertical position.
    pub script: Script,
    /// Whether it is struck through.
    pub is_struck: bool,
    /// The URL that it links to.
    pub link: Option<&'a str>,
}

/// Collects runs, and joins neighbours of one style.
#[derive(Default)]
pub struct Line<'a> {
    runs: Vec<(Style<'a>, String)>,
}

impl<'a> Line<'a> {
    /// Appends a run.
    pub fn push(&mut self, text: &str, style: Style<'a>) {
        match self.runs.last_mut() {
            Some((last_style, last_text)) if *last_style == style => last_text.push_str(text),
            _ if text.is_empty() => {}
            _ => self.runs.push((style, text.to_owned())),
        }
    }

    /// Appends a run without formatting.
    pub fn push_plain(&mut self, text: &str) {
        self.push(text, Style::default());
    }

    /// Returns the runs as Markdown.
    pub fn finish(self) -> String {
        let format_run = |(style, text): &(Style<'_>, String)| {
            let text = style.script.format(&mark_unmapped_glyphs(text));
            if style.is_struck { format_struck(&text) } else { text }
        };
        let links = self.runs.chunk_by(|(left, _), (right, _)| left.link == right.link);
        links.map(|runs| format_link(&runs.iter().map(format_run).collect::<String>(), runs[0].0.link)).collect()
    }
}

/// Writes `text` as struck through.
pub fn format_struck(text: &str) -> String {
    wrap_trimmed(text, |text| format!("~~{text}~~"))
}

/// Writes `text` as a link, if `url` leads outside the document and `text` does not already show it.
pub fn format_link(text: &str, url: Option<&str>) -> String {
    let address =
        url.and_then(|url| ["https://", "http://", "mailto:"].iter().find_map(|scheme| url.strip_prefix(scheme)));
    match url.zip(address) {
        Some((url, address)) if !text.contains(address.trim_end_matches('/')) => {
            wrap_trimmed(text, |text| format!("[{text}]({url})"))
        }
        _ => text.to_owned(),
    }
}

/// Replaces each run of U+FFFD with one mark.
fn mark_unmapped_glyphs(text: &str) -> String {
    let mut marked = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            char::REPLACEMENT_CHARACTER if marked.trim_end().ends_with(UNMAPPED_GLYPHS) => {}
            char::REPLACEMENT_CHARACTER => marked.push_str(UNMAPPED_GLYPHS),
            _ => marked.push(character),
        }
    }
    marked
}

/// Applies `wrap` to `text` inside its surrounding white space, unless it is blank.
fn wrap_trimmed(text: &str, wrap: impl FnOnce(&str) -> String) -> String {
    match text.trim() {
        "" => text.to_owned(),
        trimmed => text.replacen(trimmed, &wrap(trimmed), 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Excerpt;

    #[test]
    fn a_script_is_joined_across_runs_and_never_merges_with_what_follows() {
        let raised = Style { script: Script::Superscript, ..Style::default() };
        let mut line = Line::default();
        for (base, exponents) in [("10", ["1", "2"]), ("3 x", ["n", "+1 "]), ("m", ["2", ""])] {
            line.push_plain(base);
            exponents.iter().for_each(|exponent| line.push(exponent, raised));
        }
        let mut excerpt = Excerpt::new(99);
        excerpt.push(&line.finish());
        assert_eq!(excerpt.finish("").unwrap(), "10^12 3 x^{n+1} m^2");
    }
}
