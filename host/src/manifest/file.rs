//! Reads a `.wasm` file's manifest and its interfaces, without compiling or running it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Chunk, Parser, Payload};

use super::{Manifest, World};
use crate::error::{bail, error};
use crate::{Result, new_file, text};

const MANIFEST_SECTION: &str = "chatdock:manifest";
const SKILL_SECTION: &str = "chatdock:skill";
const SECTION_BYTES: usize = 256 << 10;
/// The WIT package, and the versions of it that this host serves.
const PACKAGE: &str = "chatdock:plugin/";
const VERSIONS: [&str; 1] = ["0.1.0"];
const INTERFACES: [&str; 7] = ["call", "checkpoint", "db", "files", "http", "media", "types"];
const WASI_PACKAGES: [&str; 7] = ["cli", "clocks", "filesystem", "http", "io", "random", "sockets"];

/// A component with a sound manifest. Having one grants nothing.
#[derive(Debug, Clone)]
pub struct PluginFile {
    wasm: Bytes,
    sha256: [u8; 32],
    manifest: Arc<Manifest>,
    instructions: Option<String>,
    variants: Vec<Variant>,
}

/// Code that a built-in describer runs instead for some MIME types, under the same manifest, settings and grants.
///
/// It is compiled on its own first use, so common files do not pay for rare decoders.
#[derive(Debug, Clone)]
pub(crate) struct Variant {
    pub mime_types: &'static [&'static str],
    pub file: PluginFile,
}

impl PluginFile {
    /// The size of the largest plugin. One with a Python runtime inside has about 20 MiB.
    pub const MAX_BYTES: u64 = 64 << 20;

    /// Reads and checks a file.
    pub fn read(path: &Path) -> Result<Self> {
        let wasm =
            Self::read_bytes(path).map_err(|cause| error!(InvalidPlugin, "cannot read {}: {cause}", path.display()))?;
        Self::from_bytes(wasm).map_err(|error| error.context(path.display()))
    }

    /// Reads no more of a file than it takes to see that it is too large.
    pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
        let mut wasm = Vec::new();
        File::open(path)?.take(Self::MAX_BYTES + 1).read_to_end(&mut wasm)?;
        Ok(wasm)
    }

    /// Checks a component's bytes.
    pub fn from_bytes(wasm: impl Into<Bytes>) -> Result<Self> {
        let wasm = wasm.into();
        let sha256 = Sha256::digest(&wasm).into();
        Self::with_hash(wasm, sha256)
    }

    /// For a file that the caller has just hashed.
    pub(crate) fn with_hash(wasm: Bytes, sha256: [u8; 32]) -> Result<Self> {
        let outline = Outline::read(&wasm)?;
        // Before the manifest, whose keys may be just as new.
        outline.check_version()?;
        let Some(toml) = outline.manifest else {
            bail!(
                InvalidPlugin,
                "this component has no chatdock manifest; build it with the SDK, or add one with `chatdock plugin pack`"
            );
        };
        let file = Self::from_parts(wasm.clone(), sha256, toml, outline.instructions)?;
        outline.check_interfaces(file.manifest.world)?;
        Ok(file)
    }

    /// Puts a manifest, and a skill's SKILL.md, into a component. They override any that it has.
    pub fn pack(mut wasm: Vec<u8>, manifest: &str, instructions: Option<&str>) -> Result<Self> {
        Outline::read(&wasm)?;
        for (name, text) in [(MANIFEST_SECTION, Some(manifest)), (SKILL_SECTION, instructions)] {
            if let Some(text) = text {
                CustomSection { name: name.into(), data: text.as_bytes().into() }.append_to_component(&mut wasm);
            }
        }
        Self::from_bytes(wasm)
    }

    /// The caller vouches that the parts belong together.
    pub(crate) fn from_parts(wasm: Bytes, sha256: [u8; 32], toml: &[u8], instructions: Option<&[u8]>) -> Result<Self> {
        let manifest = section_text(toml).and_then(|toml| Manifest::parse(&toml));
        let manifest = manifest.map_err(|cause| {
            if cause.contains("unknown field") || cause.contains("unknown variant") {
                error!(
                    InvalidPlugin,
                    "its manifest has an unknown name: {cause}; upgrade chatdock or, if that is a typo, fix plugin.toml"
                )
            } else {
                error!(InvalidPlugin, "its manifest is invalid: {cause}; fix plugin.toml and build it again")
            }
        })?;
        let instructions = instructions.map(section_text).transpose();
        let instructions = instructions.map_err(|cause| error!(InvalidPlugin, "its SKILL.md is invalid: {cause}"))?;
        Ok(Self { manifest: Arc::new(manifest), instructions, wasm, sha256, variants: Vec::new() })
    }

    pub(crate) fn with_variants(self, variants: Vec<Variant>) -> Self {
        Self { variants, ..self }
    }

    pub(crate) fn variants(&self) -> &[Variant] {
        &self.variants
    }

    /// The SHA-256 of this file and of each variant, in hexadecimal.
    pub(crate) fn list_hashes(&self) -> impl Iterator<Item = String> {
        [self.sha256()].into_iter().chain(self.variants.iter().map(|variant| variant.file.sha256()))
    }

    /// Writes it, whole or not at all, as a file that others may read.
    pub fn write(&self, path: &Path) -> Result<()> {
        new_file::replace(path, &self.wasm, 0o666)
            .map_err(|cause| error!(InvalidConfig, "cannot write {}: {cause}", path.display()))
    }

    /// What it is and what it asks for.
    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    /// A skill's SKILL.md.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// The whole file.
    pub fn bytes(&self) -> &Bytes {
        &self.wasm
    }

    /// The file's SHA-256, in hexadecimal.
    pub fn sha256(&self) -> String {
        hex::encode(self.sha256)
    }
}

fn section_text(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > SECTION_BYTES {
        return Err(format!("it is larger than {}", text::size(SECTION_BYTES as u64)));
    }
    Ok(text::decode(bytes)?.replace("\r\n", "\n"))
}

/// The interface and the version, if `name` is in chatdock's WIT package.
fn parse_interface_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(PACKAGE)?.split_once('@')
}

/// The parts of a component that say what it is.
#[derive(Default)]
struct Outline<'a> {
    manifest: Option<&'a [u8]>,
    instructions: Option<&'a [u8]>,
    imports: Vec<&'a str>,
    exports: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    fn read(wasm: &'a [u8]) -> Result<Self> {
        if wasm.len() as u64 > PluginFile::MAX_BYTES {
            let limit = text::size(PluginFile::MAX_BYTES);
            bail!(
                InvalidPlugin,
                "it is larger than a plugin may be ({limit}); build it in release mode, without debug information"
            );
        }
        if Parser::is_core_wasm(wasm) {
            bail!(
                InvalidPlugin,
                "this is a core WebAssembly module, not a component; build it for the target wasm32-wasip2"
            );
        }
        if !Parser::is_component(wasm) {
            bail!(
                InvalidPlugin,
                "this is not a WebAssembly component; a plugin is the .wasm file that a build for wasm32-wasip2 makes"
            );
        }
        Self::walk(wasm).map_err(|cause| {
            error!(
                InvalidPlugin,
                "this component is damaged or cut short ({}); build or download it again",
                cause.message()
            )
        })
    }

    /// The SDK's sections end up in a nested module, and packed ones at the end. The last of each counts.
    fn walk(mut rest: &'a [u8]) -> wasmparser::Result<Self> {
        let mut outline = Self::default();
        let (mut parser, mut outer) = (Parser::new(0), Vec::new());
        while let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? {
            rest = &rest[consumed..];
            match payload {
                Payload::ModuleSection { parser: inner, .. } | Payload::ComponentSection { parser: inner, .. } => {
                    outer.push(std::mem::replace(&mut parser, inner));
                }
                // Code is most of a file. A section that claims more than is left fails when it is parsed.
                Payload::CodeSectionStart { size, .. } if size as usize <= rest.len() => {
                    parser.skip_section();
                    rest = &rest[size as usize..];
                }
                Payload::CustomSection(section) if section.name() == MANIFEST_SECTION => {
                    outline.manifest = Some(section.data())
                }
                Payload::CustomSection(section) if section.name() == SKILL_SECTION => {
                    outline.instructions = Some(section.data())
                }
                Payload::ComponentImportSection(imports) if outer.is_empty() => {
                    for import in imports {
                        let import = import?;
                        if !matches!(import.ty, wasmparser::ComponentTypeRef::Type(_)) {
                            outline.imports.push(import.name.name);
                        }
                    }
                }
                Payload::ComponentExportSection(exports) if outer.is_empty() => {
                    for export in exports {
                        outline.exports.push(export?.name.name);
                    }
                }
                Payload::End(_) => match outer.pop() {
                    Some(enclosing) => parser = enclosing,
                    None => break,
                },
                _ => {}
            }
        }
        Ok(outline)
    }

    fn check_version(&self) -> Result<()> {
        let all = self.imports.iter().chain(&self.exports);
        if let Some((_, version)) =
            all.filter_map(|name| parse_interface_name(name)).find(|(_, version)| !VERSIONS.contains(version))
        {
            let known = text::list(VERSIONS);
            bail!(
                InvalidPlugin,
                "it was built for version {version} of chatdock's WIT, and this chatdock serves {known}; upgrade chatdock, or build it against this one's WIT"
            );
        }
        Ok(())
    }

    /// Says in a sentence what the linker would say in a page.
    fn check_interfaces(&self, world: World) -> Result<()> {
        let is_wasi = |name: &str| {
            let package = name.strip_prefix("wasi:").and_then(|name| name.split_once('/'));
            package.is_some_and(|(package, rest)| WASI_PACKAGES.contains(&package) && rest.contains("@0.2."))
        };
        let is_ours = |name| parse_interface_name(name).is_some_and(|(interface, _)| INTERFACES.contains(&interface));
        if let Some(name) = self.imports.iter().find(|name| !is_ours(name) && !is_wasi(name)) {
            let name = text::one_line(&text::clip(name, 200));
            bail!(
                InvalidPlugin,
                "it imports {name}, and chatdock offers only its own interfaces and WASI 0.2; build it without that import"
            );
        }
        let entry = world.export_name();
        if !self.exports.iter().any(|name| parse_interface_name(name).is_some_and(|(interface, _)| interface == entry))
        {
            bail!(
                InvalidPlugin,
                "its manifest says that it is a {world}, but it does not export {PACKAGE}{entry}; correct `world`, or export that interface"
            );
        }
        Ok(())
    }
}
