//! The resolver world.

use std::marker::PhantomData;

use serde_json::{Map, Value};

use crate::bindings::resolver::exports::chatdock::plugin::resolve;
pub use crate::bindings::resolver::exports::chatdock::plugin::resolve::MediaKind;
use crate::bindings::types;
use crate::{Blob, Call, Error, Result};

/// Fetches a channel's attachments. Export it with [`export_resolver!`](crate::export_resolver).
pub trait Resolver {
    /// Finds one attachment's bytes. After `unavailable` the host calls it again, with backoff; after any other
    /// failure it tries the attachment's own URL or data.
    fn resolve(call: &Call, attachment: Attachment) -> Result<Resolved>;
}

/// One attachment as the platform sent it, less any credentials.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attachment {
    /// What the channel says it is. The bytes may say otherwise.
    pub kind: MediaKind,
    /// The channel name that chose this resolver, in lower case.
    pub channel: String,
    /// `url`, `source_ref`, `mime_type`, `name` and the channel's own fields.
    pub fields: Map<String, Value>,
    /// Bytes that came inline, in `data` or in a `data:` URL.
    pub inline: Option<Blob>,
}

impl Attachment {
    /// The first of these fields that holds a number or text that is not blank, trimmed.
    pub fn text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|&name| match self.fields.get(name)? {
            Value::String(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    }

    /// Whether the user sent it as a file. A picture can be, and channels then fetch it another way.
    pub fn is_sent_as_file(&self) -> bool {
        let word = self.text(&["type"]).unwrap_or_default().to_ascii_lowercase();
        self.kind == MediaKind::File || matches!(word.as_str(), "file" | "document" | "doc")
    }

    /// As [`text`](Self::text), with an error that names the fields when none is set.
    pub fn require(&self, names: &[&str]) -> Result<String> {
        self.text(names).ok_or_else(|| Error::invalid_input(format!("the attachment has no {}", names.join(" or "))))
    }
}

/// Where an attachment's bytes are.
#[derive(Debug)]
pub enum Resolved {
    /// Here.
    Content(Blob),
    /// At this URL, which the host fetches under this plugin's own grants.
    Url(String),
}

#[doc(hidden)]
pub struct Export<R>(PhantomData<fn() -> R>);

impl<R: Resolver> Export<R> {
    pub const NEW: Self = Self(PhantomData);
}

impl<R: Resolver> resolve::Guest for Export<R> {
    fn resolve(attachment: resolve::Attachment) -> Result<resolve::Resolved, types::Error> {
        let resolve::Attachment { kind, channel, fields, inline } = attachment;
        let fields = serde_json::from_str(&fields).map_err(Error::from)?;
        Ok(match R::resolve(&Call(()), Attachment { kind, channel, fields, inline: inline.map(Blob) })? {
            Resolved::Content(blob) => resolve::Resolved::Content(blob.0),
            Resolved::Url(url) => resolve::Resolved::Url(url),
        })
    }
}

/// Makes this crate a resolver, with the `plugin.toml` beside its `Cargo.toml`.
#[macro_export]
macro_rules! export_resolver {
    ($resolver:ty) => {
        $crate::__export!(resolver, ResolverExport, $resolver);
    };
}
