//! Parses a client's JSON-RPC message for either transport, and builds the error response for a rejected one.

use std::fmt;

use chatdock::{Error, ErrorKind, Result, json};
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, RequestId, ServerJsonRpcMessage};
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

use crate::server::body::parse_json;

/// How much of each end of a rejected message is searched for its id.
const EXCERPT_BYTES: usize = 4 << 10;

/// Parses a message and removes its null parameters: Go writes a nil map as `null`, which `rmcp` rejects.
pub fn parse_message(bytes: &[u8]) -> Result<Value> {
    let mut message: Value = parse_json(bytes, |text| {
        json::parse(text)
            .map_err(|cause| Error::new(ErrorKind::InvalidInput, format!("the request is not valid JSON: {cause}")))
    })?;
    if let Some(fields) = message.as_object_mut() {
        match fields.get_mut("params") {
            Some(Value::Object(params)) => params.retain(|_, value| !value.is_null()),
            Some(Value::Null) => drop(fields.remove("params")),
            _ => {}
        }
    }
    Ok(message)
}

pub fn build_error_response(error: &Error, id: Option<RequestId>) -> ServerJsonRpcMessage {
    let code = match error.kind() {
        ErrorKind::InvalidInput => ErrorCode::PARSE_ERROR,
        ErrorKind::Busy => ErrorCode::INTERNAL_ERROR,
        _ => ErrorCode::INVALID_REQUEST,
    };
    ServerJsonRpcMessage::error(ErrorData::new(code, error.to_string(), Some(json!({"kind": error.kind()}))), id)
}

/// Both ends of a message that cannot be parsed whole. The Go and Python clients write the id before the
/// parameters, and the TypeScript client writes it last.
#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Excerpt {
    pub fn new(bytes: &[u8]) -> Self {
        let mut excerpt = Self::default();
        excerpt.push_bytes(bytes);
        excerpt
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.head.extend_from_slice(&bytes[..bytes.len().min(EXCERPT_BYTES - self.head.len())]);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(EXCERPT_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(EXCERPT_BYTES));
    }

    /// The id among the first members. The message may be incomplete.
    pub fn find_leading_id(&self) -> Option<RequestId> {
        let head = String::from_utf8_lossy(&self.head);
        // Digits at the very end may be the start of a longer id.
        let head = json::repair(head.trim_end_matches(|c: char| c.is_ascii_digit()));
        let mut id = None;
        // The parser is expected to fail, at the truncation or at the syntax error.
        drop(serde_json::Deserializer::from_str(&head).deserialize_map(IdVisitor(&mut id)));
        id
    }

    /// The id among the first or the last members of a message that was received to its end.
    pub fn find_id(&self) -> Option<RequestId> {
        self.find_leading_id().or_else(|| {
            let tail = String::from_utf8_lossy(&self.tail);
            let (before, after) = tail.rsplit_once(r#""id""#)?;
            // A nested member is followed by more closing brackets than this object has.
            let mut last_members: Value = json::parse(&format!(r#"{{"id"{after}"#)).ok()?;
            before.trim_end().ends_with(',').then(|| serde_json::from_value(last_members["id"].take()).ok())?
        })
    }
}

/// Stores the top-level `id` as soon as it is read.
struct IdVisitor<'a>(&'a mut Option<RequestId>);

impl<'de> Visitor<'de> for IdVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            if key == "id" {
                *self.0 = members.next_value()?;
                break;
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::server::get_seeded_config())]

        #[test]
        fn only_the_whole_top_level_id_is_found(
            id in prop_oneof![any::<i64>().prop_map(Value::from), "[a-z0-9好]{0,6}".prop_map(Value::from)],
            padding_bytes in 0..3 * EXCERPT_BYTES,
            chunk_bytes in 100..2 * EXCERPT_BYTES,
            truncated_bytes in 0..50usize,
        ) {
            let params = json!({"text": "a".repeat(padding_bytes) + r#","id":2}"#, "id": 1});
            let expected: Option<RequestId> = serde_json::from_value(id.clone()).unwrap();
            for (message, expected) in [
                (json!({"jsonrpc": "2.0", "id": id, "params": params}), &expected),
                (json!({"params": params, "jsonrpc": "2.0", "id": id}), &expected),
                (json!({"jsonrpc": "2.0", "params": params}), &None),
            ] {
                let (bytes, mut excerpt) = (message.to_string().into_bytes(), Excerpt::default());
                bytes.chunks(chunk_bytes).for_each(|chunk| excerpt.push_bytes(chunk));
                prop_assert_eq!(&excerpt.find_id(), expected);
                let partial = Excerpt::new(&bytes[..truncated_bytes]).find_leading_id();
                prop_assert!(partial.is_none() || partial == *expected);
            }
        }
    }
}
