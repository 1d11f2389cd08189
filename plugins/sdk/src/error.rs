//! The one error type that plugins get from the host and give back to it.

use std::{fmt, io};

use crate::bindings::types;
pub use crate::bindings::types::ErrorKind;

/// The result of a plugin, and of each thing that it asks of the host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: a kind to branch on, and a message for a person or a model.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The arguments or the input make no sense.
    pub fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// The thing asked for does not exist.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// The input is sound, but of a form that this plugin cannot handle.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// A failure that no other kind fits.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts `what: ` before the message, and keeps the kind.
    #[must_use]
    pub fn context(self, what: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{what}: {}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(format!("unexpected JSON: {error}"))
    }
}

/// Recovers the host's own error from a [`BlobReader`](crate::BlobReader) or [`BlobWriter`](crate::BlobWriter).
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::failed(error.to_string()))
    }
}

#[doc(hidden)]
impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        Self::new(error.kind, error.message)
    }
}

#[doc(hidden)]
impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        Self { kind: error.kind, message: error.message }
    }
}
