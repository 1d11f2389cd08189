//! The library's one error type.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of anything in this library that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: a kind to branch on, and a message that names the cause and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What went wrong. A plugin can report the kinds up to `Failed`; the rest come from the host alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The arguments or the input make no sense.
    InvalidInput,
    /// The thing asked for does not exist.
    NotFound,
    /// The plugin's manifest does not allow it, or a service refused the credential.
    Denied,
    /// The operator or the platform has not supplied something that the call needs.
    NotConfigured,
    /// The input is sound, but of a form that cannot be handled.
    Unsupported,
    /// A limit on size or count was passed.
    TooLarge,
    /// Time ran out.
    Timeout,
    /// A database or service could not be reached, or broke off.
    Unavailable,
    /// The plugin failed for another reason.
    Failed,
    /// The plugin crashed, or the host stopped it for passing a limit.
    Stopped,
    /// Too many calls are running.
    Busy,
    /// The configuration is wrong.
    InvalidConfig,
    /// A file is not a plugin that this host can run.
    InvalidPlugin,
    /// No plugin of that name, or of that world, is loaded.
    UnknownPlugin,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause and, where there is one, the way out. Part of it may be a plugin's own text.
    pub fn message(&self) -> &str {
        &self.message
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

/// The name that JSON uses, such as `too-large`.
impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The innermost of a chain of errors.
pub(crate) fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// Makes an [`Error`] of the named kind with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] of the named kind with a formatted message.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

pub(crate) use {bail, error};
