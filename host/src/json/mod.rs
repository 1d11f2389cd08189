//! Parses JSON as JavaScript and Python write it, for every input that a platform or a model supplies.
//!
//! JavaScript writes an unpaired surrogate escape when a string is truncated inside an emoji, and Python writes
//! `NaN` and `Infinity`. Strict parsers reject the whole document. Here they become U+FFFD and `null`.

mod large_integers;

use std::borrow::Cow;

use serde::de::DeserializeOwned;

pub(crate) use self::large_integers::{LargeIntegers, exceeds_64_bits, get_integer_literal};
use crate::error::{bail, error};
use crate::{Result, text};

/// Parses any JSON value.
pub fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    parse_with(json, |json| serde_json::from_str(json))
}

/// Parses a request, which must be a JSON object.
pub fn parse_request<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    parse_request_with(bytes, |json| serde_json::from_str(json))
}

pub(crate) fn parse_request_with<T>(bytes: &[u8], parse_strictly: fn(&str) -> serde_json::Result<T>) -> Result<T> {
    let json = text::decode(bytes).map_err(|cause| error!(InvalidInput, "{cause}"))?;
    // serde would also accept an array, as the fields in declaration order.
    if !json.trim_start().starts_with('{') {
        bail!(InvalidInput, "not a valid request: expected a JSON object");
    }
    // serde quotes a string of the wrong type in full, and it may be an inline attachment.
    parse_with(&json, parse_strictly)
        .map_err(|cause| error!(InvalidInput, "not a valid request: {}", text::clip(&cause.to_string(), 500)))
}

/// Only a document that fails to parse is scanned for repairs, so valid JSON has no overhead.
fn parse_with<T>(json: &str, parse_strictly: fn(&str) -> serde_json::Result<T>) -> serde_json::Result<T> {
    parse_strictly(json).or_else(|error| match repair(json) {
        Cow::Borrowed(_) => Err(error),
        Cow::Owned(repaired) => parse_strictly(&repaired),
    })
}

/// Replaces unpaired surrogate escapes and non-finite numbers. `json` may be truncated or invalid.
pub fn repair(json: &str) -> Cow<'_, str> {
    if split_tokens(json).all(|token| repair_token(token).is_none()) {
        return Cow::Borrowed(json);
    }
    Cow::Owned(split_tokens(json).map(|token| repair_token(token).unwrap_or(Cow::Borrowed(token))).collect())
}

/// Whether the arrays and objects in `json` hold more than `max_count` values in total. It allocates nothing.
pub fn exceeds_value_count(json: &str, max_count: usize) -> bool {
    // Each nested value follows a comma or an opening bracket.
    json.len() > max_count
        && split_tokens(json).filter(|token| matches!(*token, "," | "[" | "{")).nth(max_count).is_some()
}

/// Splits `json` into quoted strings, unquoted literals and single characters, which concatenate to `json`.
fn split_tokens(mut json: &str) -> impl Iterator<Item = &str> {
    let is_literal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.');
    std::iter::from_fn(move || {
        let length = match json.chars().next()? {
            '"' => measure_string(json.as_bytes()),
            first if is_literal(first) => json.find(|c| !is_literal(c)).unwrap_or(json.len()),
            first => first.len_utf8(),
        };
        let (token, rest) = json.split_at(length);
        json = rest;
        Some(token)
    })
}

/// The length of the string that starts `json`, with its quotes. An unterminated one extends to the end.
fn measure_string(json: &[u8]) -> usize {
    let mut index = 1;
    while let Some(offset) = json.get(index..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[index + offset] == b'"' {
            return index + offset + 1;
        }
        index += offset + 2;
    }
    json.len()
}

fn repair_token(token: &str) -> Option<Cow<'_, str>> {
    if token.starts_with('"') {
        return replace_unpaired_surrogates(token).map(Cow::Owned);
    }
    // This also covers a number that overflows `f64`, such as `1e999`.
    token.parse::<f64>().is_ok_and(|number| !number.is_finite()).then_some(Cow::Borrowed("null"))
}

fn replace_unpaired_surrogates(string: &str) -> Option<String> {
    const REPLACEMENT: &str = r"\ufffd";
    const ESCAPE_BYTES: usize = REPLACEMENT.len();
    let read_code_unit = |start: usize| {
        let digits = string.get(start..start + ESCAPE_BYTES)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut repaired, mut index) = (None, 0);
    while let Some(offset) = string.as_bytes().get(index..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        let (start, end) = (index + offset, index + offset + ESCAPE_BYTES);
        index = match (read_code_unit(start), read_code_unit(end)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => end + ESCAPE_BYTES,
            (Some(0xd800..=0xdfff), _) => {
                repaired.get_or_insert_with(|| string.to_owned()).replace_range(start..end, REPLACEMENT);
                end
            }
            _ => start + 2,
        };
    }
    repaired
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// Strings that resemble the syntax and the literals that are repaired.
    const STRING: &str = r#"(a|好|,|\[|\{|"|\\|\\ud83d|NaN|1e999){0,4}"#;

    fn generate_value() -> impl Strategy<Value = Value> {
        prop_oneof![STRING.prop_map(Value::from), any::<i64>().prop_map(Value::from)].prop_recursive(
            3,
            30,
            4,
            |inner| {
                prop_oneof![
                    prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from),
                    prop::collection::vec((STRING, inner), 1..4).prop_map(Value::from_iter),
                ]
            },
        )
    }

    fn count_nested_values(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(|item| 1 + count_nested_values(item)).sum(),
            Value::Object(fields) => fields.values().map(|field| 1 + count_nested_values(field)).sum(),
            _ => 0,
        }
    }

    #[test]
    fn other_syntax_errors_keep_their_position() {
        let error = parse::<Value>("{\"a\": \"\\ud83d\",\n\"b\": None}").unwrap_err();
        assert_eq!((error.line(), error.column()), (2, 6));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escapes_decode_as_lossy_utf16_and_non_finite_numbers_as_null(
            code_units in prop::collection::vec(prop_oneof![0xd7ff..=0xe000u16, 0..0x80u16], 0..8),
            prefix in STRING,
            number in "NaN|-?Infinity|-?1e999",
            neighbour in generate_value(),
        ) {
            let escapes: String = code_units.iter().map(|unit| format!(r"\u{unit:04X}")).collect();
            let quoted_prefix = json!(prefix).to_string();
            let string = format!("{}{escapes}\"", &quoted_prefix[..quoted_prefix.len() - 1]);
            let expected = prefix + &String::from_utf16_lossy(&code_units);
            prop_assert_eq!(
                parse::<Value>(&format!("{{{string}: [{neighbour},{number}, {string}]}}")).unwrap(),
                json!({&expected: [neighbour, null, expected]})
            );
        }

        #[test]
        fn valid_json_is_not_modified(value in generate_value()) {
            prop_assert!(matches!(repair(&value.to_string()), Cow::Borrowed(_)));
        }

        #[test]
        fn repair_is_idempotent_on_any_text(text in r#"("|\\|\\u|d83d|de00|好|NaN|-|,){0,12}"#) {
            prop_assert_eq!(&split_tokens(&text).collect::<String>(), &text);
            let repaired = repair(&text);
            prop_assert!(matches!(repair(&repaired), Cow::Borrowed(_)));
        }

        #[test]
        fn values_are_counted_whatever_the_strings_hold(value in generate_value(), max_count in 0..12usize, length in 0..40usize) {
            let (text, count) = (value.to_string(), count_nested_values(&value));
            prop_assert_eq!(exceeds_value_count(&text, max_count), count > max_count);
            prop_assert!(!exceeds_value_count(&text[..text.floor_char_boundary(length)], count));
        }
    }
}
