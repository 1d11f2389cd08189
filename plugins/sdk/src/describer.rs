//! The describer world.

use std::marker::PhantomData;

use crate::bindings::describer::exports::chatdock::plugin::describe;
use crate::bindings::{media, types};
use crate::{Blob, Call, Result};

/// Turns media into text for a language model. Export it with [`export_describer!`](crate::export_describer).
pub trait Describer {
    /// Says what `content` shows or holds. The host caches the answer by the bytes.
    fn describe(call: &Call, content: Blob) -> Result<String>;
}

#[doc(hidden)]
pub struct Export<D>(PhantomData<fn() -> D>);

impl<D: Describer> Export<D> {
    pub const NEW: Self = Self(PhantomData);
}

impl<D: Describer> describe::Guest for Export<D> {
    fn describe(content: media::Blob) -> Result<String, types::Error> {
        Ok(D::describe(&Call(()), Blob(content))?)
    }
}

/// Makes this crate a describer, with the `plugin.toml` beside its `Cargo.toml`.
#[macro_export]
macro_rules! export_describer {
    ($describer:ty) => {
        $crate::__export!(describer, DescriberExport, $describer);
    };
}
