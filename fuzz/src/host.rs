//! Fuzzes the host's parsers and checks. `FUZZ_TARGET` names which; an input's lines are its parts.
#![no_main]
#![expect(dead_code, unused_imports, reason = "only a part of each included module is fuzzed")]

#[path = "../../host/src/registry/asks.rs"]
mod asks;
/// No plugin is embedded here.
mod built_in {
    pub fn files() -> crate::Result<Vec<crate::PluginFile>> {
        Ok(Vec::new())
    }
}
#[path = "../../host/src/config"]
mod config {
    pub mod database;
    pub mod document;
    mod locations;
    mod syntax;
    mod variables;

    pub(crate) use locations::service_url;

    pub fn read(toml: &str) -> crate::Result<serde_json::Value> {
        Ok(document::read(toml, "fuzz".as_ref())?.0)
    }
}
#[path = "../../host/src/error.rs"]
mod error;
#[path = "../../host/src/skill/flags.rs"]
mod flags;
#[path = "../../host/src/json/mod.rs"]
mod json;
#[path = "../../host/src/manifest/mod.rs"]
mod manifest;
#[path = "../../host/src/new_file.rs"]
mod new_file;
#[path = "../../host/src/capability/http/pin.rs"]
mod pin;
#[path = "../../host/src/call/secrets.rs"]
mod secrets;
#[path = "../../host/src/text.rs"]
mod text;

use std::sync::LazyLock;

use error::{Error, ErrorKind, Result};
use manifest::{ContextKey, HostPattern, Manifest, PluginFile, check_path};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET"));
static SKILL: LazyLock<Manifest> = LazyLock::new(|| {
    let skill = include_str!("../../plugins/skills/send-mention-message/plugin.toml");
    Manifest::parse(&format!("{skill}\n[services.a]\nroutes = ['GET /open/**']")).expect("a sound manifest")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "component" => drop(PluginFile::from_bytes(bytes.to_vec()).map(|file| check_manifest(file.manifest()))),
        "manifest" => drop(Manifest::parse(&text).map(|manifest| check_manifest(&manifest))),
        "gate" => text.lines().for_each(gate),
        "words" => words(&text),
        other => panic!("no target is named {other}"),
    }
});

/// What the operator approves cannot drive the terminal, and the name is a safe file name.
fn check_manifest(manifest: &Manifest) {
    assert!(manifest.asks().iter().all(|ask| !ask.text.contains(|c: char| c.is_control() && c != '\t')));
    assert!(!manifest.name.is_empty() && !manifest.name.contains(['/', '.']));
}

/// A line as a path, a host and a pinned body: whatever passes stays within its grant.
fn gate(line: &str) {
    if let Ok(url) = Url::parse(&format!("http://a.service/open/{line}"))
        && check_path(url.path()).is_ok()
        && SKILL.services["a"].allows(&http::Method::GET, url.path())
    {
        let decoded =
            (0..6).fold(url.path().to_owned(), |path, _| percent_decode_str(&path).decode_utf8_lossy().into());
        let climbs = decoded.split(['/', '\\']).any(|segment| segment.split(';').next() == Some(".."));
        assert!(decoded.starts_with("/open/") && !climbs);
    }
    let _any_pattern = HostPattern::try_from(line.to_owned());
    if let (Ok(listed), Ok(url)) = (HostPattern::try_from("*.cdn.example".to_owned()), Url::parse(line)) {
        assert!(!listed.matches(&url) || url.domain().is_some_and(|name| name.ends_with(".cdn.example")));
    }
    if let Ok(body) = pin::enforce(line.as_bytes(), &[("/to", ContextKey::Conversation, "ours")]) {
        let body: serde_json::Map<String, Value> = serde_json::from_slice(&body).expect("an object");
        assert!(body.iter().all(|(key, value)| !key.eq_ignore_ascii_case("to") || value == "ours"));
    }
}

/// What people and services write: a configuration, a database's URL, flags, and a reply that holds a secret.
fn words(text: &str) {
    let _any_configuration = config::read(text);
    let lines: Vec<_> = text.lines().map(str::to_owned).collect();
    if let Ok(flags::Invocation::Call(Value::Object(arguments))) = flags::parse_flags(&SKILL, &lines) {
        let is_known = |name: &String| SKILL.skill.properties().any(|(known, _)| known == name);
        assert!(text.contains("--json") || arguments.keys().all(is_known));
    }
    let Some(first) = lines.first() else { return };
    let has_a_querys_key = ["user=", "password=", "application_name="].iter().any(|key| first.contains(key));
    if !has_a_querys_key
        && let Ok(database) = config::database::Database::parse(&format!("mysql://bot:{first}@db/chat"), "".as_ref())
    {
        assert_eq!(database.to_string(), "mysql://db/chat");
    }
    let secrets = secrets::Secrets::default();
    lines.iter().take(3).for_each(|secret| secrets.add(secret));
    // A placeholder's own characters may spell a part of one by chance.
    assert!(
        first.len() < 8
            || first.contains(['[', ']'])
            || first.starts_with("secret-")
            || !secrets.mask_text(text).contains(first)
    );
    assert!(!text::one_line(text).contains(['\x1b', '\n', '\r']));
}
