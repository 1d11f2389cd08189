//! Calls a skill, and gives it a command line made from its schema.

mod flags;
mod help;

use serde_json::Value;

pub use self::flags::{Invocation, parse_flags};
use self::flags::{in_its_words, type_of};
pub use self::help::help;
pub(crate) use self::help::usage;
use crate::error::error;
use crate::sandbox::{Arguments, Sandbox};
use crate::{CallOptions, Plugin, Reply, Result};

pub(crate) async fn run(sandbox: &Sandbox, skill: &Plugin, arguments: &Value, options: &CallOptions) -> Result<Reply> {
    let reply = match arguments {
        Value::Object(_) => sandbox.call(skill, options.into(), Arguments(arguments.to_string())).await,
        _ => Err(error!(InvalidInput, "the arguments must be a JSON object")),
    };
    reply.map_err(|error| in_its_words(skill.manifest(), error))
}

/// A reply as a script prints it. Nothing may follow: the WeChat robot ends its agent's turn only when
/// `ended` is the very last of the output.
pub fn script_output(reply: &Reply) -> String {
    format!("{}\n{}", crate::text::escape_controls(&reply.text), if reply.ended { "ended" } else { "" })
}
