//! Files in the folders that the manifest lists under `folders`.

use crate::bindings::files;
use crate::{Blob, Result};

/// Whether `folder` is granted and the operator has said where it is.
pub fn is_configured(folder: &str) -> bool {
    files::is_configured(folder)
}

/// Reads a regular file. `path` is relative to the folder, or absolute and inside it, here or on the
/// machine that shares it.
pub fn open(folder: &str, path: &str) -> Result<Blob> {
    Ok(Blob(files::open(folder, path)?))
}
