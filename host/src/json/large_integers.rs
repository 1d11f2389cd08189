//! Preserves integers outside the 64-bit range, which a [`Value`] rounds to `f64`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The source text of the large integers in one [`Value`], in a tree of the same shape.
#[derive(Debug, Clone, Default)]
pub(crate) enum LargeIntegers {
    #[default]
    None,
    Literal(Box<RawValue>),
    Array(Vec<Self>),
    Object(BTreeMap<String, Self>),
}

impl LargeIntegers {
    /// Whether parsing may have rounded an integer in `value`.
    pub fn may_be_in(value: &Value) -> bool {
        match value {
            Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(exceeds_64_bits),
            Value::Array(items) => items.iter().any(Self::may_be_in),
            Value::Object(fields) => fields.values().any(Self::may_be_in),
            _ => false,
        }
    }

    /// Collects them from `source`, the text that `value` was parsed from.
    pub fn collect(value: &Value, source: &RawValue) -> serde_json::Result<Self> {
        Ok(match value {
            _ if !Self::may_be_in(value) => Self::None,
            Value::Array(items) => {
                let sources: Vec<&RawValue> = serde_json::from_str(source.get())?;
                let items = items.iter().zip(sources).map(|(item, source)| Self::collect(item, source));
                Self::Array(items.collect::<Result<_, _>>()?)
            }
            Value::Object(_) => {
                let sources: BTreeMap<String, &RawValue> = serde_json::from_str(source.get())?;
                let fields = sources
                    .into_iter()
                    .map(|(key, source)| Self::collect(&value[&key], source).map(|tree| (key, tree)));
                Self::Object(fields.collect::<Result<_, _>>()?)
            }
            _ => Self::Literal(source.to_owned()),
        })
    }

    /// `value`, serialized with its original integers. Fields may have been removed from it since parsing.
    pub fn restore_in<'a>(&'a self, value: &'a Value) -> impl Serialize {
        Restored(value, Some(self))
    }
}

/// Whether a parsed float is large enough to have been an integer literal that `i64` and `u64` cannot hold.
pub(crate) fn exceeds_64_bits(number: f64) -> bool {
    number <= i64::MIN as f64 || number >= u64::MAX as f64
}

/// The digits of `source`, if it is an integer.
pub(crate) fn get_integer_literal(source: &RawValue) -> Option<&str> {
    Some(source.get()).filter(|text| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'))
}

struct Restored<'a>(&'a Value, Option<&'a LargeIntegers>);

impl Serialize for Restored<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self(Value::Number(_), Some(LargeIntegers::Literal(source))) => source.serialize(serializer),
            Self(Value::Array(items), Some(LargeIntegers::Array(trees))) => {
                serializer.collect_seq(items.iter().enumerate().map(|(index, item)| Self(item, trees.get(index))))
            }
            Self(Value::Object(fields), Some(LargeIntegers::Object(trees))) => {
                serializer.collect_map(fields.iter().map(|(key, field)| (key, Self(field, trees.get(key)))))
            }
            Self(value, _) => value.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn generate_json() -> impl Strategy<Value = String> {
        let scalar = r#"-?[1-9][0-9]{17,40}|1844674407370955161[4-7]|-922337203685477580[7-9]|"[0-9]{25}"|1\.5|null"#;
        scalar.prop_recursive(3, 30, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(","))),
                (inner.clone(), inner).prop_map(|(first, second)| format!(r#"{{"b":{first},"a":{second}}}"#)),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn integers_of_any_size_round_trip(json in generate_json()) {
            let value: Value = json.parse().unwrap();
            let integers = LargeIntegers::collect(&value, serde_json::from_str(&json).unwrap()).unwrap();
            prop_assert_eq!(serde_json::to_string(&integers.restore_in(&value)).unwrap(), json);
        }
    }
}
