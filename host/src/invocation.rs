//! What goes into a plugin of any world, and what comes out.

use serde_json::Value;

use crate::{Attachment, Blob, Media, Reply};

/// A plugin's input.
#[derive(Debug, Clone)]
pub enum Input {
    /// A skill's: a JSON object.
    Arguments(Value),
    /// A resolver's.
    Attachment(Attachment),
    /// A describer's.
    Content(Blob),
}

/// A plugin's answer.
#[derive(Debug, Clone)]
pub enum Output {
    /// A skill's.
    Reply(Reply),
    /// A resolver's.
    Media(Media),
    /// A describer's.
    Description(String),
}
