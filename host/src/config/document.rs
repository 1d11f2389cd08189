//! Reads the TOML of a configuration: fills in `${VAR}`, and remembers each key's line for errors.
//!
//! No error here quotes the file, because any line of it may hold a password.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::syntax::explain_syntax_error;
use super::variables::expand_variables;
use crate::error::error;
use crate::{Error, Result, text};

/// Where each dotted key is written.
#[derive(Clone)]
pub(super) struct Places {
    file: String,
    lines: HashMap<String, usize>,
    /// Each key with the span of its value, a table before what is in it.
    values: Vec<(String, std::ops::Range<usize>)>,
}

impl Places {
    pub fn error(&self, key: &str, cause: impl fmt::Display) -> Error {
        self.error_on(self.lines.get(key).copied(), format_args!("{key}: {cause}"))
    }

    fn error_on(&self, line: Option<usize>, cause: impl fmt::Display) -> Error {
        match line {
            Some(line) => error!(InvalidConfig, "{}, line {line}: {cause}", self.file),
            None => error!(InvalidConfig, "{}: {cause}", self.file),
        }
    }

    fn describe_syntax_error(&self, toml: &str, error: &toml::de::Error) -> Error {
        let line = error.span().map(|span| text::line_at(toml, span.start));
        let cause = line.and_then(|line| explain_syntax_error(toml.lines().nth(line - 1)?, error.message()));
        self.error_on(line, cause.as_deref().unwrap_or(error.message()))
    }

    fn toml_error(&self, toml: &str, error: &toml::de::Error) -> Error {
        let offset = error.span().map(|span| span.start);
        let line = offset.map(|offset| text::line_at(toml, offset));
        let message = error.message();
        // serde would quote the value that it did not expect, and name Rust's types.
        let about_value =
            ["invalid type", "invalid value", "unknown variant"].iter().any(|start| message.starts_with(start));
        let Some((_, expected)) = message.rsplit_once(", expected ").filter(|_| about_value) else {
            return self.error_on(line, message);
        };
        let expected = match expected {
            "f64" => "a number, without quotes",
            "u32" => "a whole number from 0 up, without quotes",
            "a sequence" => "a list",
            other if other == "a map" || other.starts_with("struct ") => "a table",
            other => other,
        };
        let key = self.values.iter().rfind(|(_, span)| offset.is_some_and(|offset| span.contains(&offset)));
        self.error_on(
            line,
            format_args!("{}expected {expected}", key.map_or(String::new(), |(key, _)| format!("{key}: "))),
        )
    }

    fn visit_table(&mut self, toml: &str, prefix: &str, table: &mut DeTable<'_>) -> Result<()> {
        for (name, value) in table.iter_mut() {
            let key = format!("{prefix}{}", name.get_ref());
            self.lines.insert(key.clone(), text::line_at(toml, name.span().start));
            self.values.push((key.clone(), value.span()));
            self.visit(toml, &key, value.get_mut())?;
        }
        Ok(())
    }

    fn visit(&mut self, toml: &str, key: &str, value: &mut DeValue<'_>) -> Result<()> {
        match value {
            DeValue::String(text) if text.contains("${") => {
                let expanded = expand_variables(key, text, |name| std::env::var(name));
                *text = expanded.map_err(|cause| self.error(key, cause))?.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.visit(toml, key, item.get_mut())),
            DeValue::Table(table) => self.visit_table(toml, &format!("{key}."), table),
            _ => Ok(()),
        }
    }
}

pub(super) fn read<T: DeserializeOwned>(toml: &str, file: &Path) -> Result<(T, Places)> {
    let mut places = Places { file: file.display().to_string(), lines: HashMap::new(), values: Vec::new() };
    let mut table = DeTable::parse(toml).map_err(|error| places.describe_syntax_error(toml, &error))?;
    places.visit_table(toml, "", table.get_mut())?;
    let value = T::deserialize(Deserializer::from(table)).map_err(|error| places.toml_error(toml, &error))?;
    Ok((value, places))
}
