//! Frees a describer's decoding memory before it waits for a model.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::describer::chatdock::plugin::checkpoint;
use crate::{Blob, Call, Error, Result};

impl Call {
    /// Runs `decode` once in this call, and returns its state and blobs. For describers only.
    ///
    /// If `decode` has grown the instance's memory, the host replaces the instance and `describe` starts again
    /// from its first line. This function then returns the saved result without running `decode`. So put every
    /// earlier request and all expensive work inside a checkpoint too, each under its own `name`.
    ///
    /// Unstable: a plugin that calls this may need to be rebuilt for a later chatdock.
    pub fn checkpoint<S: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        decode: impl FnOnce() -> Result<(S, Vec<Blob>)>,
    ) -> Result<(S, Vec<Blob>)> {
        let invalid_state = |cause| Error::failed(format!("the state of checkpoint {name:?} is not valid: {cause}"));
        if let Some((state, blobs)) = checkpoint::load(name) {
            return Ok((serde_json::from_str(&state).map_err(invalid_state)?, blobs.into_iter().map(Blob).collect()));
        }
        let (state, blobs) = decode()?;
        let handles: Vec<_> = blobs.iter().map(|blob| &blob.0).collect();
        checkpoint::save(name, &serde_json::to_string(&state).map_err(invalid_state)?, &handles);
        Ok((state, blobs))
    }
}
