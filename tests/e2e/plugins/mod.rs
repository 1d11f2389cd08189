//! Third parties' plugins: written, tested, reviewed, installed and reloaded.

mod authoring;
mod bad_files;
mod cases;
mod compiling;
mod installing;
mod recording;
mod reloading;
mod reviewing;
mod services;
mod store;

use std::path::PathBuf;

use chatdock::{Config, Installer, PluginFile};
use chatdock_testkit::{Chatdock, Output};
use serde_json::json;

use crate::probe;

/// The probe as the skill `name`, with these lines at the end of its manifest.
fn skill(name: &str, version: &str, lines: &str) -> PluginFile {
    let manifest = format!("name = '{name}'\nversion = '{version}'\nworld = 'skill'\ndescription = 'A probe'\n{lines}");
    PluginFile::pack(probe::WASM.clone(), &manifest, None).unwrap()
}

/// A built-in plugin's code as a third party's file, with these lines at the end of its manifest.
fn copy_of(built_in: &str, name: &str, lines: &str) -> PluginFile {
    let file = Installer::new(Config::parse("").unwrap().with_home("/nonexistent")).file(built_in).unwrap();
    let world = file.manifest().world;
    let manifest = format!("name = '{name}'\nversion = '7'\nworld = '{world}'\ndescription = 'A copy'\n{lines}");
    PluginFile::pack(file.bytes().to_vec(), &manifest, None).unwrap()
}

/// Runs `plugin add --yes` on a file.
fn add(chatdock: &Chatdock, file: &PluginFile, flags: &[&str]) -> Output {
    let name = format!("{}.wasm", file.manifest().name);
    chatdock.write(&name, file.bytes());
    chatdock.run(&[&["plugin", "add", "--yes", &name], flags].concat())
}

/// Has an installed probe say `hi`.
fn greet(chatdock: &Chatdock, name: &str) -> Output {
    chatdock.run(&["run", name, "--json", &json!({"say": {"text": "hi"}}).to_string()])
}

/// Has an installed probe send a GET.
fn get(chatdock: &Chatdock, name: &str, url: &str) -> Output {
    chatdock.run(&["run", name, "--json", &json!({"send": {"method": "GET", "url": url}}).to_string()])
}

/// Where the store keeps a file.
fn stored(chatdock: &Chatdock, file: &PluginFile) -> PathBuf {
    chatdock.home().join(format!("plugins/{}.wasm", file.sha256()))
}

/// The library's view of an installation.
fn config_of(chatdock: &Chatdock) -> Config {
    Config::parse("").unwrap().with_home(chatdock.home())
}

/// `bytes` with each `old` turned into a `new` of the same length.
fn renamed(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut renamed = bytes.to_vec();
    for start in memchr::memmem::find_iter(bytes, old) {
        renamed[start..start + old.len()].copy_from_slice(new.as_bytes());
    }
    assert_ne!(renamed, bytes, "no {old} in it");
    renamed
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
