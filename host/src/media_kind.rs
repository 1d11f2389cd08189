//! The four kinds of attachment, and the many words for them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

/// What an attachment is, broadly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MediaKind {
    /// A picture, a sticker or an animation.
    Image,
    /// A video.
    Video,
    /// A voice note or other sound.
    Audio,
    /// Anything else.
    File,
}

impl MediaKind {
    /// Reads a channel's word for a kind, or a MIME type, in any letter case.
    pub fn from_word(word: &str) -> Option<Self> {
        let word = word.trim().to_ascii_lowercase();
        Some(match word.split_once('/').unwrap_or((&word, "")) {
            // Markup, which no vision model takes for a picture.
            ("image", subtype) if subtype.starts_with("svg") => Self::File,
            ("image" | "img" | "photo" | "pic" | "picture" | "sticker" | "mface" | "gif", _) => Self::Image,
            ("video" | "media" | "video_note" | "short_video" | "animation" | "live_photo", _) => Self::Video,
            ("audio" | "voice" | "record" | "ptt" | "music", _) | ("application", "ogg") => Self::Audio,
            ("file" | "document" | "doc" | "application" | "text", _) => Self::File,
            _ => return None,
        })
    }
}

impl<'de> Deserialize<'de> for MediaKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?;
        Self::from_word(&word).ok_or_else(|| de::Error::unknown_variant(&word, &["image", "video", "audio", "file"]))
    }
}

impl fmt::Display for MediaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
