//! The code generated from the WIT, and the passage of errors across the boundary.
//!
//! A host function gives two results, one inside the other. The inner error is for the plugin to handle;
//! the outer one stops the plugin.

pub(crate) use self::chatdock::plugin as wit;
pub(crate) use self::exports::chatdock::plugin as entry;
use self::wit::types;
use crate::{Error, ErrorKind, text};

wasmtime::component::bindgen!({
    path: "../wit",
    inline: "package chatdock:host; world plugin {
        include chatdock:plugin/resolver@0.1.0;
        include chatdock:plugin/describer@0.1.0;
        include chatdock:plugin/skill@0.1.0;
    }",
    world: "chatdock:host/plugin",
    imports: {
        "chatdock:plugin/checkpoint": trappable,
        "chatdock:plugin/db.select": async,
        "chatdock:plugin/files.open": async | trappable,
        "chatdock:plugin/files.is-configured": trappable,
        "chatdock:plugin/http": async | trappable,
        "chatdock:plugin/media.[method]blob.read": async | trappable,
        "chatdock:plugin/media.[method]writer.write": async | trappable,
        "chatdock:plugin/media.[static]writer.finish": async | trappable,
        "chatdock:plugin/media": trappable,
    },
    exports: { default: async },
    with: {
        "chatdock:plugin/http.exchange": super::http::Exchange,
        "chatdock:plugin/media.blob": crate::call::Blob,
        "chatdock:plugin/media.writer": crate::call::BlobWriter,
    },
});

/// What a host function that can fail gives.
pub(super) type Answer<T> = wasmtime::Result<Result<T, types::Error>>;

const MESSAGE_BYTES: usize = 4 << 10;

const KINDS: [(types::ErrorKind, ErrorKind); 9] = [
    (types::ErrorKind::InvalidInput, ErrorKind::InvalidInput),
    (types::ErrorKind::NotFound, ErrorKind::NotFound),
    (types::ErrorKind::Denied, ErrorKind::Denied),
    (types::ErrorKind::NotConfigured, ErrorKind::NotConfigured),
    (types::ErrorKind::Unsupported, ErrorKind::Unsupported),
    (types::ErrorKind::TooLarge, ErrorKind::TooLarge),
    (types::ErrorKind::Timeout, ErrorKind::Timeout),
    (types::ErrorKind::Unavailable, ErrorKind::Unavailable),
    (types::ErrorKind::Failed, ErrorKind::Failed),
];

impl types::Host for super::Session {}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        let kind = KINDS.iter().find(|(_, kind)| *kind == error.kind()).map_or(types::ErrorKind::Failed, |pair| pair.0);
        Self { kind, message: error.message().to_owned() }
    }
}

#[doc(hidden)]
impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        let kind = KINDS.iter().find(|(kind, _)| *kind == error.kind).map_or(ErrorKind::Failed, |pair| pair.1);
        Self::new(kind, text::clip(&error.message, MESSAGE_BYTES))
    }
}
