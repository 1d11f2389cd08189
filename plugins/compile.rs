//! How this workspace's plugins are compiled. The host's build script and the test kit both include it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

const TARGET: &str = "wasm32-wasip2";
/// With some heap from the start, a small call never grows its memory, which costs two system calls.
const FLAGS: [&str; 2] = ["-Ctarget-feature=+simd128", "-Clink-arg=--initial-heap=262144"];

/// Builds `packages` of the workspace at `root`, and gives their `.wasm` files in the same order.
///
/// `target_dir` must not be the caller's own, which its cargo has locked.
pub fn plugins(root: &Path, target_dir: &Path, packages: &[String]) -> io::Result<Vec<PathBuf>> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let libraries = Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output()?.stdout;
    if !Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir() {
        return Err(io::Error::other(format!(
            "the plugins need the {TARGET} target: run `rustup target add {TARGET}`"
        )));
    }

    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .current_dir(root)
        .args(["build", "--locked", "--profile", "plugin", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args(packages.iter().flat_map(|package| ["--package", package]))
        // This also replaces the host's flags, which mean nothing for wasm.
        .env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f"))
        // Under `cargo clippy` this would lint the plugins, and build them anew.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err(io::Error::other("the plugins did not compile; cargo's own message says why"));
    }
    let folder = target_dir.join(TARGET).join("plugin");
    Ok(packages.iter().map(|package| folder.join(package.replace('-', "_") + ".wasm")).collect())
}
