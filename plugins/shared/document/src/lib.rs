//! What the document describers share: their settings, the Markdown that they write, and bounded reading of zipped XML.

mod excerpt;
pub mod inline;
pub mod marks;
mod package;
pub mod table;
pub mod xml;

use std::fmt::Display;
use std::num::NonZero;

use chatdock_sdk::{Call, Error, Result};
use serde::Deserialize;

pub use self::excerpt::{CUT, Excerpt};
pub use self::package::Package;

#[derive(Deserialize)]
struct Settings {
    length: NonZero<u32>,
    cut_mark: String,
}

/// Returns the text that `extract` writes, limited by the call's `length` and `cut_mark` settings.
pub fn describe(call: &Call, extract: impl FnOnce(&mut Excerpt) -> Result<()>) -> Result<String> {
    let Settings { length, cut_mark } = call.settings()?;
    let mut excerpt = Excerpt::new(length.get() as usize);
    extract(&mut excerpt)?;
    excerpt.finish(&cut_mark).ok_or_else(|| Error::not_found("the file holds no text"))
}

/// The error for a file that is corrupt or truncated.
pub fn damage_error(cause: impl Display) -> Error {
    Error::invalid_input(format!("the document is damaged or cut off: {cause}"))
}

/// The error for an encrypted file.
pub fn password_error() -> Error {
    Error::unsupported("the document has a password; send it without one")
}

#[cfg(test)]
fn seeded_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
