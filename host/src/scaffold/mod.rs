//! Writes a new plugin's project, with a copy of the SDK and the WIT that this chatdock was built from.

use std::path::Path;
use std::{fs, io};

use toml::{Table, Value};

use crate::error::{bail, error};
use crate::manifest::is_name;
use crate::registry::Registry;
use crate::{Config, Result, World};

type Files = &'static [(&'static str, &'static str)];

const SDK_FOLDER: &str = "chatdock-sdk";
const SDK: Files = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const SDK_MANIFEST: &str = include_str!("../../../plugins/sdk/Cargo.toml");
const WORKSPACE_MANIFEST: &str = include_str!("../../../Cargo.toml");
/// The first build keeps the versions that the SDK was tested with, and drops the rest.
const LOCK: &str = include_str!("../../../Cargo.lock");
/// A crate of one of these names would collide with the project's own dependencies.
const TAKEN: [&str; 6] = ["chatdock-sdk", "serde", "std", "core", "alloc", "test"];

const COMMON: Files = &[
    ("Cargo.toml", include_str!("Cargo.toml.in")),
    ("README.md", include_str!("README.md.in")),
    (".gitignore", "/target\n"),
];

macro_rules! template {
    ($world:literal $(, $more:literal)?) => {
        &[
            ("plugin.toml", include_str!(concat!($world, "/plugin.toml.in"))),
            ("src/lib.rs", include_str!(concat!($world, "/lib.rs.in"))),
            ("tests/cases.toml", include_str!(concat!($world, "/cases.toml.in"))),
            $(($more, include_str!(concat!($world, "/", $more, ".in"))),)?
        ]
    };
}

/// Makes a project that builds and passes its tests as it is. The plugin is named after `folder`, which
/// must be new or empty.
pub fn create(folder: &Path, world: World) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    if !is_name(&name) || !name.starts_with(char::is_alphabetic) {
        bail!(
            InvalidPlugin,
            "{name:?} cannot name a plugin; start with a letter, and use up to 64 lower-case letters, digits and single inner hyphens"
        );
    }
    if TAKEN.contains(&&*name) {
        bail!(InvalidPlugin, "{name:?} is the name of a crate that the project needs; choose another");
    }
    // The template defines a service of the plugin's name.
    if world == World::Resolver && Registry::built_in(Config::parse("")?.into())?.definition(&name).is_some() {
        bail!(InvalidPlugin, "{name:?} is the name of a built-in service; choose another");
    }
    if fs::read_dir(folder).map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        bail!(InvalidPlugin, "{} exists and is not an empty folder; choose another name", folder.display());
    }
    write(folder, &name, world).map_err(|cause| error!(InvalidConfig, "cannot write {}: {cause}", folder.display()))
}

fn write(folder: &Path, name: &str, world: World) -> io::Result<()> {
    let put = |path: &str, text: &str| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text))
    };
    let own: Files = match world {
        World::Resolver => template!("resolver"),
        World::Describer => template!("describer"),
        World::Skill => template!("skill", "SKILL.md"),
    };
    for (path, text) in COMMON.iter().chain(own) {
        put(path, &text.replace("{{name}}", name).replace("{{library}}", &name.replace('-', "_")))?;
    }
    for (path, text) in SDK {
        put(&format!("{SDK_FOLDER}/{path}"), text)?;
    }
    let manifest = sdk_manifest().ok_or_else(|| io::Error::other("this chatdock's copy of the SDK is malformed"))?;
    put(&format!("{SDK_FOLDER}/Cargo.toml"), &manifest)?;
    put("Cargo.lock", LOCK)
}

/// The SDK's `Cargo.toml`, with all that it inherits from its workspace written out.
fn sdk_manifest() -> Option<String> {
    let (sdk, root): (Table, Table) = (SDK_MANIFEST.parse().ok()?, WORKSPACE_MANIFEST.parse().ok()?);
    let mut manifest = Table::new();
    for section in ["package", "dependencies"] {
        let mut table = sdk.get(section)?.as_table()?.clone();
        for (key, value) in table.iter_mut().filter(|(_, value)| value.get("workspace").is_some()) {
            *value = root.get("workspace")?.get(section)?.get(key)?.clone();
        }
        manifest.insert(section.to_owned(), Value::Table(table));
    }
    manifest.extend(sdk.get("features").map(|features| ("features".to_owned(), features.clone())));
    // Its own tests need crates that the project does not.
    Some(format!("{manifest}\n[lib]\ntest = false\ndoctest = false\n"))
}
