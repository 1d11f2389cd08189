//! An attachment as a platform sends it, and what can be read off it before anything is fetched.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::inline::is_inline_url;
use crate::error::{bail, error};
use crate::json::LargeIntegers;
use crate::{Blob, MediaKind, Result};

/// Extensions that are registered for sound or video, and that people send source code and playlists with.
const TEXT_WITH_A_MEDIA_TYPE: [&str; 6] = ["ts", "mts", "mod", "m3u", "m3u8", "pls"];

/// One attachment: a JSON object with `type`, `url`, `source`, `source_ref`, `mime_type`, `name` and its
/// channel's own fields, all optional. Any other JSON is a malformed attachment, which fails alone.
#[derive(Debug, Clone, Deserialize)]
#[serde(transparent)]
pub struct Attachment {
    json: Value,
    #[serde(skip)]
    content: Option<Blob>,
    #[serde(skip)]
    pub(super) large_integers: LargeIntegers,
}

impl From<Value> for Attachment {
    fn from(json: Value) -> Self {
        Self { json, content: None, large_integers: LargeIntegers::None }
    }
}

/// It rules nothing out, as a malformed attachment is taken, and comes back as it was.
impl JsonSchema for Attachment {
    fn schema_name() -> Cow<'static, str> {
        "Attachment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "An object with these strings, all optional, and its channel's own fields.",
            "properties": {
                "type": {"description": "image, video, audio or file; or a MIME type, or a channel's word for one"},
                "url": {"description": "A public http(s) URL, or a data: URL"},
                "data": {"description": "The bytes, as base64"},
                "source": {"description": "The channel whose resolver fetches it"},
                "source_ref": {"description": "That channel's id for it"},
                "mime_type": {"description": "What it claims to be; its bytes decide"},
                "name": {"description": "Its file name"},
            },
        })
    }
}

impl Attachment {
    /// An attachment whose bytes the caller already has. No resolver is asked.
    pub fn from_blob(name: &str, content: Blob) -> Self {
        Self { json: serde_json::json!({ "name": name }), content: Some(content), large_integers: LargeIntegers::None }
    }

    /// Its JSON.
    pub fn json(&self) -> &Value {
        &self.json
    }

    pub(super) fn json_mut(&mut self) -> &mut Value {
        &mut self.json
    }

    pub(super) fn content(&self) -> Option<&Blob> {
        self.content.as_ref()
    }

    /// A field's text, unless it is blank.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.json[name].as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    pub(super) fn fields(&self) -> Result<&Map<String, Value>> {
        let fields =
            self.json.as_object().ok_or_else(|| error!(InvalidInput, "an attachment must be a JSON object"))?;
        let is_wrong = |name: &&str| !matches!(self.json[*name], Value::Null | Value::String(_));
        match ["type", "url", "source", "mime_type"].into_iter().find(is_wrong) {
            Some(name) => bail!(InvalidInput, "the attachment's `{name}` must be a string"),
            None => Ok(fields),
        }
    }

    /// What it claims to be. `None` when nothing says, so that only the bytes can.
    pub(super) fn claimed_kind(&self) -> Option<MediaKind> {
        let by_word = |name| self.text(name).and_then(MediaKind::from_word);
        let get_extension = |name| Some(self.text(name)?.rsplit_once('.')?.1);
        let by_extension =
            |extension: Option<&str>| MediaKind::from_word(mime_guess::from_ext(extension?).first_raw()?);
        let extensions = ["name", "file_name"].map(get_extension);
        // A browser derives `mime_type` from the name, so for these neither says anything.
        let may_be_text =
            |extension: &&str| TEXT_WITH_A_MEDIA_TYPE.iter().any(|text| text.eq_ignore_ascii_case(extension));
        if extensions.iter().flatten().any(may_be_text) {
            return by_word("type");
        }
        let claims = [by_word("type"), by_word("mime_type"), by_extension(extensions[0]), by_extension(extensions[1])];
        let media = claims.into_iter().flatten().find(|&kind| kind != MediaKind::File);
        // `application/octet-stream` says nothing, so only the type can say "file".
        media.or(claims[0])
    }

    /// The names that may choose its resolver, in order: its `source`, then the request's `channel`.
    pub(super) fn get_channels<'a>(&'a self, channel: Option<&'a str>) -> impl Iterator<Item = String> {
        [self.text("source"), channel].into_iter().flatten().map(|name| name.trim().to_lowercase())
    }

    /// The field that holds its bytes inline, with its text.
    pub(super) fn inline(&self) -> Option<(&'static str, &str)> {
        let get_inline_url = |name| Some((name, self.text(name).filter(|url| is_inline_url(url))?));
        self.text("data")
            .map(|data| ("data", data))
            .or_else(|| ["url", "file", "source_ref"].into_iter().find_map(get_inline_url))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_claimed_kind_comes_from_the_type_then_the_mime_type_then_the_name() {
        use MediaKind::{Audio, File, Image, Video};
        for (json, kind) in [
            (json!({"type": " PHOTO "}), Some(Image)),
            (json!({"type": "Audio/OGG; codecs=opus"}), Some(Audio)),
            (json!({"type": "record", "name": "a.mp4"}), Some(Audio)),
            (json!({"type": "media"}), Some(Video)),
            (json!({"type": "document", "mime_type": "image/png"}), Some(Image)),
            (json!({"type": "file", "mime_type": "application/octet-stream", "name": "IMG.HEIC"}), Some(Image)),
            (json!({"type": "file", "name": "logo.svg"}), Some(File)),
            (json!({"type": "file", "name": "index.ts"}), Some(File)),
            (json!({"name": "index.ts", "mime_type": "video/mp2t"}), None),
            (json!({"mime_type": "application/octet-stream"}), None),
        ] {
            assert_eq!(Attachment::from(json.clone()).claimed_kind(), kind, "{json}");
        }
    }
}
