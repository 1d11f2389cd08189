//! The three kinds of media, by each of their names.

use chatdock_sdk::{Error, Result};
use serde::Deserialize;

/// Each kind has its number in `messages.type`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "i64")]
pub enum Kind {
    Image = 3,
    Video = 43,
    Voice = 34,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Image, Self::Video, Self::Voice];

    /// The kinds that these arguments name, each once, in the order asked.
    pub fn parse_all<'a>(words: impl Iterator<Item = &'a String>) -> Result<Vec<Self>> {
        let mut kinds = Vec::new();
        for word in words.map(|word| word.trim()).filter(|word| !word.is_empty()) {
            let is_named = |kind: &Self| word.eq_ignore_ascii_case("all") || word.eq_ignore_ascii_case(kind.name());
            if !Self::ALL.iter().any(is_named) {
                return Err(Error::invalid_input(format!("不支持的媒体类型 {word}，可用 image、video、voice 或 all")));
            }
            for kind in Self::ALL.into_iter().filter(is_named) {
                if !kinds.contains(&kind) {
                    kinds.push(kind);
                }
            }
        }
        if kinds.is_empty() {
            return Err(Error::invalid_input("需要 media_type 或 media_types（image、video、voice 或 all）"));
        }
        Ok(kinds)
    }

    /// As arguments, results and the robot's routes spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Video => "video",
            Self::Voice => "voice",
        }
    }

    /// As the user reads it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Image => "图片",
            Self::Video => "视频",
            Self::Voice => "语音",
        }
    }
}

impl TryFrom<i64> for Kind {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        Self::ALL.into_iter().find(|&kind| kind as i64 == number).ok_or("not a media message")
    }
}
