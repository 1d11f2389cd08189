//! Describes a picture with the `vision` service, after making it one that every provider takes.
//!
//! The `image` describer and its variants each supply a [`Decoder`].

mod animation;
mod colour;
mod decoded;
mod layout;
mod prepare;

use chatdock_sdk::model::{Model, Prompt};
use chatdock_sdk::{Blob, Call, Result};
use picture::RequestLimits;
use serde::Deserialize;

pub use crate::animation::{Frame, sample_frames};
pub use crate::colour::Profile;
pub use crate::decoded::{Decoded, MOST_PIXELS, Still, check, convert_cmyk, damaged, unsupported};
pub use crate::layout::{Limits, Size};
use crate::prepare::{Prepared, prepare};

const ONLY_THE_START: &str = "（动图很长，只看了开头）";
const ONLY_THE_FIRST_PAGES: &str = "（只看了前面几页）";

#[derive(Deserialize)]
struct Prefaces {
    contact_sheet_prompt: String,
    frames_prompt: String,
    pages_prompt: String,
    tiles_prompt: String,
}

/// Decodes `file` as the `mime_type` that the host has detected from its bytes.
pub type Decoder = fn(mime_type: &str, file: &[u8], limits: &Limits) -> Result<Decoded>;

/// Decodes `content` inside a checkpoint, and returns the model's description.
pub fn describe(call: &Call, content: Blob, decode: Decoder) -> Result<String> {
    let Prefaces { contact_sheet_prompt, frames_prompt, pages_prompt, tiles_prompt } = call.settings()?;
    let prompt: Prompt = call.settings()?;
    let model = Model::new(call, "vision")?.max_length(prompt.length());
    let prompt = prompt.text();
    let (prepared, files) =
        call.checkpoint("decode", || prepare(&content, decode, call.settings()?, RequestLimits::of(&model)))?;
    match prepared {
        Prepared::Original => picture::ask(&model, &[content], &prompt),
        Prepared::Single => picture::ask(&model, &files, &prompt),
        Prepared::Tiles => picture::ask(&model, &files, &format!("{tiles_prompt}\n{prompt}")),
        Prepared::Pages { is_complete } => {
            let description = picture::ask(&model, &files, &format!("{pages_prompt}\n{prompt}"))?;
            Ok(if is_complete { description } else { description + ONLY_THE_FIRST_PAGES })
        }
        Prepared::Frames { has_contact_sheet, is_complete } => {
            let sheet_prompt = if has_contact_sheet { contact_sheet_prompt.as_str() } else { "" };
            let description = picture::ask(&model, &files, &format!("{frames_prompt}{sheet_prompt}\n{prompt}"))?;
            Ok(if is_complete { description } else { description + ONLY_THE_START })
        }
    }
}
