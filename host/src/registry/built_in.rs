//! The plugins that the build script compiled into this library.

use bytes::Bytes;

use crate::manifest::Variant;
use crate::{PluginFile, Result};

/// A file, with what could be read from it. Reading it at each start would page in megabytes that a run never needs.
struct Embedded {
    code: Code,
    manifest: &'static str,
    instructions: Option<&'static str>,
    /// Code to run instead for content of these MIME types.
    variants: &'static [(&'static [&'static str], Code)],
}

struct Code {
    wasm: &'static [u8],
    sha256: [u8; 32],
}

static EMBEDDED: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

pub(super) fn files() -> Result<Vec<PluginFile>> {
    let file = |Embedded { code, manifest, instructions, variants }: &Embedded| {
        let load = |&Code { wasm, sha256 }: &Code| {
            PluginFile::from_parts(
                Bytes::from_static(wasm),
                sha256,
                manifest.as_bytes(),
                instructions.map(str::as_bytes),
            )
        };
        let variants = variants.iter().map(|&(mime_types, ref code)| Ok(Variant { mime_types, file: load(code)? }));
        Ok(load(code)?.with_variants(variants.collect::<Result<_>>()?))
    };
    EMBEDDED.iter().map(file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_says_the_same_as_what_is_embedded_beside_it() {
        let told = |file: &PluginFile| format!("{:?} {:?} {}", file.manifest(), file.instructions(), file.sha256());
        let files = files().unwrap();
        let variant_files = files.iter().flat_map(PluginFile::variants).map(|variant| &variant.file);
        for file in files.iter().chain(variant_files) {
            assert_eq!(told(&PluginFile::from_bytes(file.bytes().clone()).unwrap()), told(file));
        }
    }
}
