//! What the pipeline takes and what it answers.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Attachment;
use crate::json::{self, LargeIntegers};
use crate::{Error, MediaKind, Result};

/// A chat message with its attachments. Other fields of its JSON are ignored, and null is as good as absent.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The channel whose resolver serves attachments that name no `source`.
    pub channel: Option<String>,
    /// The user's text.
    #[serde(deserialize_with = "text_or_number")]
    pub content: String,
    /// In the order sent.
    #[serde(deserialize_with = "or_default")]
    pub attachments: Vec<Attachment>,
    /// Where to save the attachments. Without it, none is saved.
    pub workspace_context: Option<WorkspaceContext>,
    /// The kinds to describe, in place of the configuration's.
    pub describe: Option<Vec<MediaKind>>,
}

impl Request {
    /// A message with this text and these attachments.
    pub fn new(content: impl Into<String>, attachments: Vec<Attachment>) -> Self {
        Self { content: content.into(), attachments, ..Self::default() }
    }

    /// Reads a request from JSON as editors and other languages write it. Unlike plain deserialization, it accepts
    /// unpaired surrogates (as U+FFFD) and `NaN` or `Infinity` (as null), and keeps every digit of an integer that
    /// exceeds 64 bits.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        json::parse_request_with(bytes, |json| {
            let mut request: Self = serde_json::from_str(json)?;
            if request.may_have_rounded_integers() {
                request.restore_integers(serde_json::from_str(json)?)?;
            }
            Ok(request)
        })
    }

    fn may_have_rounded_integers(&self) -> bool {
        let session = self.workspace_context.iter().flat_map(|session| [&session.session_id, &session.session_type]);
        session.chain([&self.content]).any(|text| text.parse().is_ok_and(json::exceeds_64_bits))
            || self.attachments.iter().any(|attachment| LargeIntegers::may_be_in(attachment.json()))
    }

    fn restore_integers(&mut self, source: RequestSource<'_>) -> serde_json::Result<()> {
        let restore_text = |text: &mut String, source: Option<&RawValue>| {
            if let Some(digits) = source.and_then(json::get_integer_literal) {
                digits.clone_into(text);
            }
        };
        restore_text(&mut self.content, source.content);
        if let (Some(session), Some(source)) = (&mut self.workspace_context, source.workspace_context) {
            restore_text(&mut session.session_id, source.session_id);
            restore_text(&mut session.session_type, source.session_type);
        }
        for (attachment, source) in self.attachments.iter_mut().zip(source.attachments.unwrap_or_default()) {
            attachment.large_integers = LargeIntegers::collect(attachment.json(), source)?;
        }
        Ok(())
    }
}

/// The source text of the fields of a [`Request`] that can hold an integer.
#[derive(Deserialize)]
struct RequestSource<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    attachments: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    workspace_context: Option<WorkspaceContextSource<'a>>,
}

#[derive(Deserialize)]
struct WorkspaceContextSource<'a> {
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    #[serde(borrow)]
    session_type: Option<&'a RawValue>,
}

impl Serialize for Attachment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.large_integers.restore_in(self.json()).serialize(serializer)
    }
}

/// Names a session's folder in the workspace.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "`workspace_context` as an object with `session_id` and `session_type`")]
pub struct WorkspaceContext {
    /// The session's id.
    #[serde(deserialize_with = "text_or_number")]
    pub session_id: String,
    /// Its type, such as `private` or `group`.
    #[serde(deserialize_with = "text_or_number")]
    pub session_type: String,
}

/// A message after the pipeline.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Processed {
    /// The descriptions, and then the user's text.
    pub content: String,
    /// Those that were not described, less any credentials.
    pub attachments: Vec<Attachment>,
    /// One for each attachment of the request, in its order.
    pub outcomes: Vec<Outcome>,
}

/// What became of one attachment.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// Its place in the request, from 0.
    pub index: usize,
    /// Whether it was described.
    pub status: Status,
    /// What it is: by its bytes if they came, else by its own word.
    #[serde(rename = "type")]
    pub kind: MediaKind,
    /// The MIME type of its bytes, if they came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<&'static str>,
    /// Whether its description was had without running a describer for it.
    pub cached: bool,
    /// Where it is saved: a path, or an object store's URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_path: Option<String>,
    /// Why it could not be saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_error: Option<Error>,
    /// Why it was skipped, or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

/// Whether an attachment was described.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Its description is in the content.
    Described,
    /// Nothing is set up to describe it.
    Skipped,
    /// It could not be fetched or described.
    Failed,
}

/// What a describer said.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Description {
    /// The text, trimmed and not empty.
    pub text: String,
    /// Whether it came from the cache, or from another request for the same bytes.
    #[serde(skip)]
    pub cached: bool,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Platforms send ids as numbers.
fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom("expected a string")),
    }
}
