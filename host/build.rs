//! Compiles the built-in plugins for `wasm32-wasip2`, so that the binary can embed them.

#[path = "../plugins/compile.rs"]
mod compile;

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

/// The folders under `plugins/` whose crates every host has.
const FOLDERS: [&str; 3] = ["resolvers", "describers", "skills"];
/// The directory, in a describer's crate, of the crates that replace its code for the types in their `mime_types.txt`.
const VARIANTS: &str = "variants";
/// The crate that only `chatdock demo` embeds.
const DEMO: &str = "nosy";

/// Cargo shows what a build script printed, here the compiler's errors, only if it fails by its status.
fn main() -> ExitCode {
    embed().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn embed() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    for input in ["plugins", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    // OUT_DIR is below <target>/<profile>/build. Every profile shares one build of the plugins.
    let build_dir = out_dir.ancestors().find(|directory| directory.ends_with("build"));
    let target_dir = build_dir.and_then(|directory| directory.ancestors().nth(2)).unwrap_or(&out_dir).join("plugins");

    fs::write(out_dir.join("sdk.rs"), format!("&[{}]", sources(&root.join("plugins/sdk"), Path::new(""))?))?;

    let mut plugins = Vec::new();
    for folder in FOLDERS {
        plugins.extend(list_crates(&root.join("plugins").join(folder))?);
    }
    let mut crates = plugins.clone();
    for plugin in plugins.iter().filter(|plugin| plugin.join(VARIANTS).is_dir()) {
        crates.extend(list_crates(&plugin.join(VARIANTS))?);
    }
    let names = crates.iter().map(|folder| package_name(&folder.join("Cargo.toml")));
    let packages = names.chain([Ok(DEMO.to_owned())]).collect::<Result<Vec<_>, _>>()?;
    let files = compile::plugins(&root, &target_dir, &packages)?;
    println!("cargo::rustc-env=DEMO_PLUGIN={}", files[crates.len()].display());

    let mut dependencies = list_dependencies(&root, &env::var("TARGET")?, &[env::var("CARGO_PKG_NAME")?])?;
    dependencies.extend(list_dependencies(&root, "wasm32-wasip2", &packages)?);
    fs::write(out_dir.join("dependencies.txt"), dependencies.into_iter().collect::<String>())?;

    let mut entries = String::new();
    for (directory, file) in plugins.iter().zip(&files) {
        let manifest = fs::read_to_string(directory.join("plugin.toml"))?;
        let instructions = fs::read_to_string(directory.join("SKILL.md")).ok();
        let mut variants = String::new();
        for (variant, file) in crates.iter().zip(&files).filter(|(path, _)| path.starts_with(directory.join(VARIANTS)))
        {
            let mime_types = fs::read_to_string(variant.join("mime_types.txt"))?;
            write!(variants, "(&{:?}, {}),", Vec::from_iter(mime_types.split_whitespace()), format_code(file)?)?;
        }
        writeln!(
            entries,
            "Embedded {{ code: {}, manifest: {manifest:?}, instructions: {instructions:?}, variants: &[{variants}] }},",
            format_code(file)?
        )?;
    }
    Ok(fs::write(out_dir.join("built_in.rs"), format!("&[{entries}]"))?)
}

/// A line of `NAME vVERSION: LICENSE` for each third-party crate that is linked into `packages` on `target`.
fn list_dependencies(root: &Path, target: &str, packages: &[String]) -> Result<BTreeSet<String>, Box<dyn Error>> {
    let output = Command::new(env::var("CARGO")?)
        .current_dir(root)
        .args(["tree", "--locked", "--color", "never", "--edges", "normal,no-proc-macro", "--target", target])
        .args(["--prefix", "none", "--format", "{p}: {l}"])
        .args(packages.iter().flat_map(|package| ["--package", package]))
        .output()?;
    if !output.status.success() {
        return Err(format!("`cargo tree` failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    // A crate of this workspace is followed by its path, and a repeated crate by `(*)`.
    let tree = String::from_utf8(output.stdout)?;
    let lines = tree.lines().filter(|line| !line.is_empty() && !line.contains(" (/") && !line.ends_with("(*)"));
    Ok(lines.map(|line| format!("{line}\n")).collect())
}

/// The crates in `directory`, sorted by name.
fn list_crates(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut crates = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    crates.retain(|path| path.join("Cargo.toml").exists());
    crates.sort();
    Ok(crates)
}

/// The Rust expression that embeds the `.wasm` `file`.
fn format_code(file: &Path) -> io::Result<String> {
    let sha256 = Sha256::digest(fs::read(file)?).to_vec();
    Ok(format!("Code {{ wasm: include_bytes!({file:?}), sha256: {sha256:?} }}"))
}

/// The SDK's source and WIT as a list of names and texts, for `chatdock plugin new`.
fn sources(sdk: &Path, folder: &Path) -> Result<String, Box<dyn Error>> {
    let mut names =
        fs::read_dir(sdk.join(folder))?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    let mut entries = String::new();
    for name in names.iter().map(|name| folder.join(name)) {
        let path = sdk.join(&name);
        if path.is_dir() && (name.starts_with("src") || name.starts_with("wit")) {
            entries += &sources(sdk, &name)?;
        } else if name.extension().is_some_and(|extension| extension == "rs" || extension == "wit") {
            writeln!(entries, "({name:?}, include_str!({path:?})),")?;
        }
    }
    Ok(entries)
}

fn package_name(manifest: &Path) -> Result<String, Box<dyn Error>> {
    let text = fs::read_to_string(manifest)?;
    let name = text.lines().find_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
    Ok(name.ok_or_else(|| format!("{} names no package", manifest.display()))?.to_owned())
}
