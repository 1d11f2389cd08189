//! The words after a plugin's name on the command line, read as its world takes them.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use chatdock::skill::{self, Invocation};
use chatdock::{Attachment, Host, Input, Manifest, Output, World};
use serde_json::json;

use super::output::{Failure, Outcome};

pub enum Words {
    Help(String),
    Input(Input),
}

impl Words {
    pub async fn read(host: &Host, manifest: &Manifest, words: &[OsString]) -> Outcome<Self> {
        let Manifest { name, version, description, world, .. } = manifest;
        let usage = match world {
            World::Skill => {
                let flags: Result<Vec<_>, _> = words.iter().cloned().map(OsString::into_string).collect();
                let flags = flags.map_err(|flag| Failure::usage(format!("the argument {flag:?} is not UTF-8")))?;
                return Ok(match skill::parse_flags(manifest, &flags)? {
                    Invocation::Help => Self::Help(skill::help(manifest)),
                    Invocation::Call(arguments) => Self::Input(Input::Arguments(arguments)),
                });
            }
            World::Resolver => format!(
                "chatdock run [OPTIONS] {name} '{{\"type\": \"image\", …}}' (or a file that holds the attachment)"
            ),
            World::Describer => format!("chatdock run [OPTIONS] {name} FILE"),
        };
        match words {
            [flag] if flag == "--help" || flag == "-h" => {
                Ok(Self::Help(format!("{name} {version}\n{description}\n\nUsage: {usage}\n")))
            }
            [word] if *world == World::Resolver => Ok(Self::Input(Input::Attachment(read_attachment(word)?))),
            [flag, word] if flag == "--json" && *world == World::Resolver => {
                Ok(Self::Input(Input::Attachment(read_attachment(word)?)))
            }
            [path] => Ok(Self::Input(Input::Content(host.read_file(Path::new(path)).await.map_err(Failure::usage)?))),
            _ => Err(Failure::usage(format!("a {world} takes one input: {usage}"))),
        }
    }
}

/// What to print for a plugin's answer.
pub async fn shown(output: Output) -> chatdock::Result<String> {
    Ok(match output {
        Output::Reply(reply) => skill::script_output(&reply),
        Output::Media(media) => {
            format!("{}\n", json!({ "url": media.data_url().await?, "mime_type": media.mime_type }))
        }
        Output::Description(text) => text + "\n",
    })
}

/// The word is the JSON itself, or the path of a file that holds it.
fn read_attachment(word: &OsStr) -> Outcome<Attachment> {
    let literal = word.as_encoded_bytes();
    let bytes = if literal.trim_ascii_start().starts_with(b"{") { Ok(literal.to_vec()) } else { std::fs::read(word) };
    let bytes = bytes.map_err(|cause| {
        Failure::usage(format!("the attachment is neither a JSON object nor a readable file: {cause}"))
    })?;
    let json = chatdock::text::decode(&bytes).map_err(Failure::usage)?;
    chatdock::json::parse(&json).map_err(|cause| Failure::failed(format!("the attachment is not valid JSON: {cause}")))
}
