//! Types for a skill's arguments that forgive what models get slightly wrong.

use std::fmt;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer};

/// The arguments of a skill that takes none.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoArgs {}

/// A list of strings, given as an array, as one string, or as a string that holds a JSON array of strings.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Strings(pub Vec<String>);

/// A whole number, given as a number or as its digits. One past the range of `i64` counts as the nearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Integer(pub i64);

/// A switch, given as a boolean or as the word `true` or `false`. Null is off.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Switch(pub bool);

/// Reads JSON, and names the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| remove_position(&error))
}

/// Formats a JSON error without its line and column, which refer to generated JSON that the user never sees.
pub(crate) fn remove_position(error: &impl fmt::Display) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned()
}

impl<'de> Deserialize<'de> for Strings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lenient;

        impl<'de> Visitor<'de> for Lenient {
            type Value = Vec<String>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or an array of strings")
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Vec::new())
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(serde_json::from_str(text).unwrap_or_else(|_| vec![text.to_owned()]))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Lenient).map(Self)
    }
}

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lenient;

        impl Visitor<'_> for Lenient {
            type Value = i64;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a whole number")
            }

            fn visit_i64<E>(self, number: i64) -> Result<i64, E> {
                Ok(number)
            }

            fn visit_u64<E>(self, number: u64) -> Result<i64, E> {
                Ok(number.try_into().unwrap_or(i64::MAX))
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<i64, E> {
                let whole = number.fract() == 0.0;
                whole.then_some(number as i64).ok_or_else(|| E::invalid_value(de::Unexpected::Float(number), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<i64, E> {
                match (text.trim().parse(), text.trim().parse()) {
                    (Ok(number), _) => Ok(number),
                    (_, Ok(number)) => self.visit_f64(number),
                    _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
                }
            }
        }

        deserializer.deserialize_any(Lenient).map(Self)
    }
}

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lenient;

        impl Visitor<'_> for Lenient {
            type Value = bool;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true or false")
            }

            fn visit_unit<E>(self) -> Result<bool, E> {
                Ok(false)
            }

            fn visit_bool<E>(self, on: bool) -> Result<bool, E> {
                Ok(on)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<bool, E> {
                text.trim().to_ascii_lowercase().parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        deserializer.deserialize_any(Lenient).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_come_in_three_forms() {
        let two = Ok(Strings(vec!["a".into(), "b".into()]));
        assert_eq!(parse(r#"["a","b"]"#), two);
        assert_eq!(parse(r#""[\"a\",\"b\"]""#), two);
        assert_eq!(parse(r#""[运营]小周""#), Ok(Strings(vec!["[运营]小周".into()])));
        assert!(parse::<Strings>("[3]").is_err());
    }

    #[test]
    fn integers_are_whole_and_saturate() {
        for (json, number) in [("3", 3), ("3.0", 3), (r#"" 3""#, 3), ("1e30", i64::MAX), (r#""-1""#, -1)] {
            assert_eq!(parse(json), Ok(Integer(number)), "{json}");
        }
        for json in ["1.5", r#""two""#, r#""inf""#, r#""NaN""#, "true"] {
            assert!(parse::<Integer>(json).is_err(), "{json}");
        }
    }

    #[test]
    fn a_switch_is_true_or_false() {
        assert_eq!(parse(r#""False""#), Ok(Switch(false)));
        assert_eq!(parse("true"), Ok(Switch(true)));
        assert!(parse::<Switch>(r#""maybe""#).is_err());
    }

    #[test]
    fn an_error_names_the_field_and_no_place_in_the_json() {
        let error = parse::<std::collections::BTreeMap<String, Integer>>(r#"{"count":"two"}"#);
        assert_eq!(error, Err(r#"count: invalid value: string "two", expected a whole number"#.into()));
    }
}
