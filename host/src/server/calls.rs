//! The calls that the HTTP API and MCP both offer.

use std::sync::Arc;
use std::time::Instant;

use chatdock::{CallOptions, Context, Description, Error, ErrorKind, Plugin, Reply, Result, World};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::App;
use super::journal::Record;
use super::memory_budget::Reservation;

/// A skill that the host stops cannot say this itself, and the WeChat robot never shows SKILL.md to its model.
const INTERRUPTED_SKILL_ADVICE: &str = "A message that it was sending may have arrived. Do not retry the call.";

/// Something to describe, by its URL.
// A model may write this. So it has no channel, id, path or credential, with which a resolver would fetch
// what the model's chat was never sent: only the host fetches, and only from the public web.
#[derive(Deserialize, JsonSchema)]
pub struct Link {
    /// A public http(s) URL, or a data: URL.
    url: String,
    /// What it is, if known. Its bytes decide.
    #[serde(rename = "type", default)]
    #[schemars(with = "String", extend("enum" = ["image", "video", "audio", "file"]), skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
}

impl App {
    /// The skills that the host has at this moment.
    pub fn skills(&self) -> impl Iterator<Item = Plugin> + use<> {
        self.host.plugins().into_iter().filter(|plugin| plugin.manifest().world == World::Skill)
    }

    pub async fn run_skill(
        &self,
        record: &Arc<Record>,
        skill: &Plugin,
        arguments: &Value,
        context: &Context,
    ) -> Result<Reply> {
        let (options, started) = (record.skill_options(skill, context.or(&self.context)), Instant::now());
        self.host.run_skill(skill, arguments, &options).await.map_err(|error| {
            let is_interrupted = match error.kind() {
                ErrorKind::Stopped => true,
                // An earlier timeout is the skill's own error, and the skill knows what it had sent.
                ErrorKind::Timeout => started.elapsed() >= self.host.config().limits().call_time(),
                _ => false,
            };
            if is_interrupted {
                Error::new(error.kind(), format!("{error}. {INTERRUPTED_SKILL_ADVICE}"))
            } else {
                error
            }
        })
    }

    /// Both stages share the deadline in `options`. `reservation` covers the request's body.
    pub async fn describe(
        &self,
        record: &Record,
        Link { url, kind }: Link,
        options: &CallOptions,
        reservation: Option<Reservation>,
    ) -> Result<Description> {
        let mut attachment = json!({ "type": kind });
        // Moved in, as it may be a data: URL of a hundred megabytes.
        attachment["url"] = url.into();
        let record_failure = |error: &Error| record.record_failure(error);
        let media = self.host.resolve(attachment.into(), None, options).await.inspect_err(record_failure)?;
        // The bytes are now a blob, which the library bounds.
        drop(reservation);
        self.host.describe(&media, options).await.inspect_err(record_failure)
    }
}
