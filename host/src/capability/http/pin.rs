//! Holds fields of a JSON body to the call's context, whichever JSON reader the service has.

use std::collections::HashSet;

use serde_json::Value;

use crate::manifest::ContextKey;

pub(super) const BODY_BYTES: u64 = 8 << 20;

/// Gives the body to send, or the reason to refuse it. Each pin is a JSON pointer and what must stand there.
///
/// The body is written anew, so the service reads what was checked: not, say, the first of two equal keys.
pub(super) fn enforce(body: &[u8], pins: &[(&str, ContextKey, &str)]) -> Result<Vec<u8>, String> {
    let body: Value =
        serde_json::from_slice(body).map_err(|_| "its manifest pins the body, which must then be JSON")?;
    for &(pointer, key, wanted) in pins {
        let holds = match body.pointer(pointer) {
            Some(Value::String(text)) => text == wanted,
            Some(Value::Number(number)) => !number.is_f64() && number.to_string() == wanted,
            _ => false,
        };
        if !holds {
            return Err(format!(
                "its manifest pins {pointer} to the calling {key}, and the body has another value there"
            ));
        }
    }
    if has_twin_keys(&body) {
        return Err("the pinned body has keys that differ only in letter case".to_owned());
    }
    serde_json::to_vec(&body).map_err(|cause| cause.to_string())
}

/// Go's reader matches keys without regard to case, by Unicode's rules: `ſ` is `s`, and `K` is `k`.
fn has_twin_keys(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let mut seen = HashSet::new();
            fields.iter().any(|(key, value)| !seen.insert(key.to_uppercase().to_lowercase()) || has_twin_keys(value))
        }
        Value::Array(items) => items.iter().any(has_twin_keys),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn enforced(body: &str) -> Result<String, String> {
        enforce(body.as_bytes(), &[("/ks", ContextKey::Conversation, "7")]).map(|body| String::from_utf8(body).unwrap())
    }

    #[test]
    fn the_pinned_field_must_be_the_context_as_text_or_as_a_whole_number() {
        assert_eq!(enforced(r#"{ "ks": 7 }"#).unwrap(), r#"{"ks":7}"#);
        assert_eq!(enforced(r#"{"ks":"8","ks":"7"}"#).unwrap(), r#"{"ks":"7"}"#);
        for body in [r#"{"ks":"8"}"#, r#"{"ks":["7"]}"#, r#"{"ks":7.0}"#, "{}", "ks=7", r#"{"ks":"7"}{"ks":"8"}"#] {
            assert!(enforced(body).is_err(), "{body}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_spelling_of_the_key_carries_another_value(
            fields in prop::collection::vec((r"(k|K|\x{212a}|\\u006b)(s|S|ſ)", "[78]"), 0..4),
        ) {
            let fields: Vec<_> = fields.iter().map(|(key, value)| format!(r#""{key}":"{value}""#)).collect();
            if let Ok(body) = enforced(&format!("{{{}}}", fields.join(","))) {
                prop_assert_eq!(body, r#"{"ks":"7"}"#);
            }
        }
    }
}
