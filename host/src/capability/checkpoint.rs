//! The `checkpoint` capability: results that outlive a describer's instance, so that its memory can be freed.

use std::collections::HashMap;
use std::fmt;

use wasmtime::component::Resource;

use super::Session;
use super::bindings::wit;
use crate::{Blob, Limits};

/// Each save may cost a new instance, so their number is bounded.
const MAX_SAVES: usize = 8;

/// What one call has saved, by name.
#[derive(Default)]
pub(crate) struct Checkpoints {
    saved: HashMap<String, (String, Vec<Blob>)>,
    save_count: usize,
}

/// The trap that asks the sandbox to call the export again in a fresh instance.
#[derive(Debug)]
pub(crate) struct Restart;

impl wit::checkpoint::Host for Session {
    fn save(&mut self, name: String, state: String, blobs: Vec<Resource<Blob>>) -> wasmtime::Result<()> {
        self.checkpoints.save_count += 1;
        wasmtime::ensure!(self.checkpoints.save_count <= MAX_SAVES, "it saved more than {MAX_SAVES} checkpoints");
        wasmtime::ensure!(
            name.len() + state.len() <= Limits::RESULT_BYTES && blobs.len() <= Limits::BLOBS,
            "its checkpoint has more than {} bytes of state or {} blobs",
            Limits::RESULT_BYTES,
            Limits::BLOBS
        );
        let blobs = blobs.iter().map(|blob| self.handles.get(blob).cloned()).collect::<Result<_, _>>()?;
        self.checkpoints.saved.insert(name, (state, blobs));
        if self.memory.is_large() { Err(Restart.into()) } else { Ok(()) }
    }

    fn load(&mut self, name: String) -> wasmtime::Result<Option<(String, Vec<Resource<Blob>>)>> {
        let Some((state, blobs)) = self.checkpoints.saved.get(&name) else { return Ok(None) };
        let handles = blobs.iter().map(|blob| self.handles.push(blob.clone())).collect::<Result<_, _>>()?;
        Ok(Some((state.clone(), handles)))
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it saved a checkpoint, which only a describer may do")
    }
}

impl std::error::Error for Restart {}
