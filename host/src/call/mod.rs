//! One call of a plugin: who it is for, what it may spend, and what is told about it.

mod blob;
mod budget;
mod event;
mod file_type;
mod harness;
mod request_history;
mod room;
mod secrets;
mod spool;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::blob::Blob;
pub(crate) use self::budget::Budget;
use self::event::Observer;
pub use self::event::{Event, EventKind};
pub(crate) use self::harness::{Answer, Seen, Sent, StandIn, Witness};
pub(crate) use self::request_history::RequestHistory;
pub(crate) use self::secrets::{Secrets, Strength};
pub use self::spool::BlobWriter;
pub(crate) use self::spool::Spool;
use crate::error::error;
use crate::manifest::ContextKey;
use crate::{Error, ErrorKind, Limits, Result, text};

/// The chat that a call acts for. It comes from the platform, never from a model's arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Context {
    /// The id of the group or the private chat.
    #[serde(default, deserialize_with = "id")]
    conversation: Option<String>,
    /// The id of who asked.
    #[serde(default, deserialize_with = "id")]
    sender: Option<String>,
}

/// Some platforms' ids are numbers.
fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(id) => Ok(Some(id)),
        Value::Number(id) if !id.is_f64() => Ok(Some(id.to_string())),
        _ => Err(serde::de::Error::custom("an id must be a string or a whole number")),
    }
}

impl Context {
    /// A context of which either part may be unknown. A blank one counts as unknown.
    pub fn new(conversation: Option<String>, sender: Option<String>) -> Self {
        Self { conversation, sender }
    }

    /// A context with both parts.
    pub fn of(conversation: impl Into<String>, sender: impl Into<String>) -> Self {
        Self::new(Some(conversation.into()), Some(sender.into()))
    }

    /// The context that stands in a JSON object under these two keys. No other key is read.
    pub fn from_keys(object: &serde_json::Map<String, Value>, conversation: &str, sender: &str) -> Result<Self> {
        let part = |key| {
            let id = object.get(key).map_or(Ok(None), id);
            id.map_err(|cause| error!(InvalidInput, "{key}: {cause}"))
        };
        Ok(Self::new(part(conversation)?, part(sender)?))
    }

    /// Takes from `other` the parts that this one lacks.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        let part = |key| self.get(key).or(other.get(key)).map(str::to_owned);
        Self::new(part(ContextKey::Conversation), part(ContextKey::Sender))
    }

    pub(crate) fn get(&self, key: ContextKey) -> Option<&str> {
        let part = match key {
            ContextKey::Conversation => &self.conversation,
            ContextKey::Sender => &self.sender,
        };
        part.as_deref().map(str::trim).filter(|id| !id.is_empty())
    }

    pub(crate) fn require(&self, key: ContextKey) -> Result<&str> {
        self.get(key).ok_or_else(|| {
            error!(
                NotConfigured,
                "this call has no {key}; name it with --{key}, in the HTTP API's `context`, or in MCP's `_meta`"
            )
        })
    }
}

/// How to make a call. The default has no context, really sends, and reports nothing.
#[derive(Clone, Default)]
#[must_use]
pub struct CallOptions {
    pub(crate) context: Context,
    pub(crate) dry_run: bool,
    pub(crate) deadline: Option<Instant>,
    pub(crate) stand_in: Option<Arc<dyn StandIn>>,
    pub(crate) witness: Option<Witness>,
    observers: Vec<Observer>,
}

impl CallOptions {
    /// Options for a call in `context`.
    pub fn new(context: Context) -> Self {
        Self { context, ..Self::default() }
    }

    /// Checks each HTTP request and reports it as [`EventKind::Unsent`], in place of sending it.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Ends every call that is made with these options by `deadline`, so that several calls can share one.
    /// Without it, each has `limits.call_seconds` from its own start.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Calls `observer` with each event of these kinds, as it ends. Other kinds cost nothing.
    pub fn observe(mut self, kinds: &'static [EventKind], observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.push((kinds, Arc::new(observer)));
        self
    }

    /// Reports something that began at `started` and has just ended.
    pub(crate) fn emit(&self, source: &str, kind: EventKind, started: Instant, text: impl FnOnce() -> String) {
        let mut observers = self.observers.iter().filter(|(kinds, _)| kinds.contains(&kind)).peekable();
        if observers.peek().is_some() {
            let event = Event::new(source, kind, started, &text());
            observers.for_each(|(_, observer)| observer(&event));
        }
    }
}

/// What a call's caller decides, beyond its options.
#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub options: CallOptions,
    /// Shared by several calls. Without one, the call has the usual time from its start.
    pub deadline: Option<Instant>,
    /// Credentials that an attachment brought, by key.
    pub carried: BTreeMap<String, String>,
    pub secrets: Secrets,
    pub history: RequestHistory,
    /// Which chat's share of each queue the call uses. Without one, that of the context's conversation.
    pub chat_key: Option<u64>,
}

impl Terms {
    pub fn get_chat_key(&self) -> u64 {
        self.chat_key.unwrap_or_else(|| hash_chat(self.options.context.get(ContextKey::Conversation)))
    }
}

/// The key under which a chat waits in the queues. A collision only makes two chats share their turns.
pub(crate) fn hash_chat(chat: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(chat)
}

impl From<&CallOptions> for Terms {
    fn from(options: &CallOptions) -> Self {
        Self { options: options.clone(), ..Self::default() }
    }
}

/// A running call, shared by the plugin's instance and its requests under way.
pub(crate) struct Call {
    /// The name of the plugin.
    pub source: String,
    pub options: CallOptions,
    pub deadline: Instant,
    pub carried: BTreeMap<String, String>,
    pub secrets: Secrets,
    pub history: RequestHistory,
    /// Identifies the calling chat to a [`FairSemaphore`](crate::FairSemaphore).
    pub chat_key: u64,
    pub budget: Budget,
}

impl Call {
    pub fn new(source: &str, terms: Terms, limits: Limits) -> Self {
        let chat_key = terms.get_chat_key();
        let Terms { options, deadline, carried, secrets, history, .. } = terms;
        let deadline = deadline.or(options.deadline).unwrap_or_else(|| Instant::now() + limits.call_time());
        Self {
            source: source.to_owned(),
            options,
            deadline,
            carried,
            secrets,
            history,
            chat_key,
            budget: Budget::new(limits),
        }
    }

    pub fn emit(&self, kind: EventKind, started: Instant, text: impl FnOnce() -> String) {
        self.options.emit(&self.source, kind, started, || self.secrets.mask_text(&text()));
    }

    /// Adds a plugin's own words to the trace, while its log budget lasts.
    pub fn log(&self, message: &str) {
        if let Some(bytes) = self.budget.log(message.len()) {
            self.emit(EventKind::Log, Instant::now(), || text::clip(message, bytes).into_owned());
        }
    }

    /// Every use of a capability ends here: it is reported, and its error loses any secret.
    pub fn conclude<T>(
        &self,
        kind: EventKind,
        started: Instant,
        result: Result<T>,
        action: impl FnOnce() -> String,
        outcome: impl FnOnce(&T) -> String,
    ) -> Result<T> {
        let error = match result {
            Ok(value) => {
                self.emit(kind, started, || format!("{} → {}", action(), outcome(&value)));
                return Ok(value);
            }
            Err(error) => {
                Error::new(error.kind(), text::clip(&self.secrets.mask_text(error.message()), Event::TEXT_BYTES))
            }
        };
        if self.budget.may_report_failure() {
            match error.kind() {
                ErrorKind::Denied => self.emit(EventKind::Denied, started, || error.to_string()),
                _ => self.emit(kind, started, || format!("{} → {error}", action())),
            }
        }
        Err(error)
    }
}
