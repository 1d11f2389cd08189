//! What a plugin is and what it asks for. `docs/manifest.md` is the reference.

mod file;
mod host_pattern;
mod route;
mod service;

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::file::PluginFile;
pub(crate) use self::file::Variant;
pub(crate) use self::host_pattern::HostPattern;
pub(crate) use self::route::check_path;
pub(crate) use self::service::{Auth, Definition, ServiceGrant, TokenAuth};
use crate::text;

/// The three kinds of plugin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum World {
    /// Fetches a channel's attachments.
    Resolver,
    /// Turns media into text.
    Describer,
    /// Acts for the agent.
    Skill,
}

impl World {
    /// The name of the interface that this world exports, and of that interface's function.
    pub(crate) fn export_name(self) -> &'static str {
        match self {
            Self::Resolver => "resolve",
            Self::Describer => "describe",
            Self::Skill => "run",
        }
    }
}

/// A plugin's `plugin.toml`, checked.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// Its name: lower-case letters, digits and single inner hyphens.
    pub name: String,
    /// Its author's version of it.
    pub version: String,
    /// What kind of plugin it is.
    pub world: World,
    /// What it is for. A model reads this to choose a skill.
    pub description: String,
    /// The channels that a resolver serves.
    #[serde(default)]
    pub channels: Vec<String>,
    /// What a describer serves: `image`, `video`, `audio`, `file`, or MIME types.
    #[serde(default)]
    pub media_types: Vec<String>,

    #[serde(default)]
    pub(crate) services: BTreeMap<String, ServiceGrant>,
    #[serde(default)]
    pub(crate) hosts: Vec<HostPattern>,
    #[serde(default)]
    pub(crate) public_web: bool,
    #[serde(default)]
    pub(crate) tables: BTreeMap<String, TableGrant>,
    #[serde(default)]
    pub(crate) folders: Vec<String>,
    /// The settings that an operator may change, with their defaults.
    #[serde(default)]
    pub(crate) settings: Map<String, Value>,
    #[serde(default)]
    pub(crate) skill: SkillSection,
}

/// What a plugin may read of one table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TableGrant {
    pub columns: Vec<String>,
    /// The columns that must equal a part of the call's context.
    #[serde(default)]
    pub scope: BTreeMap<String, ContextKey>,
}

/// A part of the call's context.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ContextKey {
    Conversation,
    Sender,
}

/// How a skill is called.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SkillSection {
    /// The JSON Schema of its arguments.
    pub arguments: Map<String, Value>,
    /// Further flags, each with the argument that it stands for.
    pub aliases: BTreeMap<String, String>,
    /// The text arguments whose flag, when repeated, keeps its last value instead of making a list.
    pub single_valued: Vec<String>,
    /// What a complaint about its arguments starts with.
    pub bad_arguments: Option<String>,
}

impl SkillSection {
    /// Each argument's name and schema.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &Value)> {
        let properties = self.arguments.get("properties").and_then(Value::as_object);
        properties.into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
    }
}

impl Manifest {
    /// The JSON Schema of a skill's arguments: always an object with `properties`.
    pub fn arguments_schema(&self) -> &Map<String, Value> {
        &self.skill.arguments
    }

    /// The error says what is wrong, and on which line where TOML can tell.
    pub(crate) fn parse(toml: &str) -> Result<Self, String> {
        let mut manifest: Self = text::from_toml(toml)?;
        manifest.channels.iter_mut().chain(&mut manifest.media_types).for_each(|name| name.make_ascii_lowercase());
        let schema = &mut manifest.skill.arguments;
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(Map::new().into());
        manifest.check_names()?;
        manifest.check_world()?;
        manifest.check_arguments()?;
        Ok(manifest)
    }

    fn check_names(&self) -> Result<(), String> {
        if let Some(name) =
            [&self.name].into_iter().chain(self.services.keys()).chain(&self.folders).find(|name| !is_name(name))
        {
            return Err(format!(
                "the name {name:?} must be up to 64 lower-case letters, digits and single inner hyphens"
            ));
        }
        if !is_word(&self.version, ".+-") {
            return Err("`version` must look like 1.2.3".to_owned());
        }
        if self.description.trim().is_empty() || self.description.len() > 1024 {
            return Err("`description` must have 1 to 1024 bytes".to_owned());
        }
        for (table, grant) in &self.tables {
            let mut names = [table].into_iter().chain(&grant.columns).chain(grant.scope.keys());
            if let Some(name) = names.find(|name| !is_word(name, "_")) {
                return Err(format!("the table or column name {name:?} may hold only letters, digits and `_`"));
            }
        }
        match self
            .channels
            .iter()
            .chain(&self.media_types)
            .find(|name| name.len() > 128 || name.contains(char::is_whitespace))
        {
            Some(name) => Err(format!("{name:?} is no channel name or media type")),
            None => Ok(()),
        }
    }

    fn check_world(&self) -> Result<(), String> {
        for (key, served, world) in
            [("channels", &self.channels, World::Resolver), ("media_types", &self.media_types, World::Describer)]
        {
            if served.is_empty() == (self.world == world) {
                return Err(format!("a {world} must list `{key}`, and no other plugin may"));
            }
        }
        let is_media_type = |name: &str| matches!(name, "image" | "video" | "audio" | "file") || name.contains('/');
        if let Some(name) = self.media_types.iter().find(|name| !is_media_type(name)) {
            return Err(format!("the media type {name:?} must be image, video, audio, file or a MIME type"));
        }
        if self.world == World::Describer && !self.tables.is_empty() {
            return Err("a describer cannot read tables, as its answers are cached across chats".to_owned());
        }
        Ok(())
    }

    fn check_arguments(&self) -> Result<(), String> {
        let schema = &self.skill.arguments;
        // Model providers refuse a tool whose schema has a choice at the top.
        let has_choice = ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.contains_key(*key));
        if has_choice || schema["type"] != "object" || !schema["properties"].is_object() {
            return Err(
                "`skill.arguments` must be an object schema with no anyOf, oneOf or allOf at its top".to_owned()
            );
        }
        let arguments = || self.skill.properties().map(|(name, _)| name);
        let mut flags = arguments().chain(self.skill.aliases.keys().map(String::as_str));
        if let Some(name) = flags.find(|&name| !is_word(name, "_-") || matches!(name, "json" | "help")) {
            return Err(format!(
                "{name:?} cannot be an argument's name: use letters, digits, `_` and `-`, and not json or help"
            ));
        }
        if let Some(name) = self.skill.single_valued.iter().find(|&listed| !arguments().any(|name| name == listed)) {
            return Err(format!("`single_valued` lists {name:?}, which is no argument"));
        }
        match self.skill.aliases.iter().find(|&(_, target)| !arguments().any(|name| name == target)) {
            Some((alias, target)) => Err(format!("the alias {alias:?} stands for {target:?}, which is no argument")),
            None => Ok(()),
        }
    }
}

/// The rule for an Agent Skill's name. It also makes a safe file name and host name.
pub(crate) fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name
            .split('-')
            .all(|part| !part.is_empty() && part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()))
}

fn is_word(word: &str, punctuation: &str) -> bool {
    (1..=64).contains(&word.len()) && word.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ContextKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
impl Manifest {
    /// A skill's manifest with these further lines.
    pub(crate) fn example(lines: &str) -> Result<Self, String> {
        Self::parse(&format!("name = 'a'\nversion = '1'\nworld = 'skill'\ndescription = 'd'\n{lines}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_wrong_manifest_says_why() {
        for (lines, cause) in [
            ("host = []", "line 5: unknown field `host`"),
            ("channels = ['x']", "a resolver must list `channels`"),
            ("folders = ['../x']", "lower-case letters"),
            ("[tables.'a`b']\ncolumns = []", "only letters"),
            ("[tables.a]\ncolumns = []\nscope = { a = 'everyone' }", "line 7: unknown variant `everyone`"),
            ("[services.a]\nroutes = ['/x']", "line 6: the route"),
            ("[services.a]\nroutes = []\nrecipients = { 'POST /*' = '/to' }", "a wildcard"),
            ("[services.a]\nroutes = []\nrecipients = { 'POST /a' = 'to' }", "must start with `/`"),
            ("[skill.arguments]\nanyOf = []", "no anyOf"),
            ("[skill.arguments.properties]\njson = {}", "not json or help"),
            ("[skill]\naliases = { a = 'b' }", "no argument"),
        ] {
            let message = Manifest::example(lines).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_manifest_is_refused_or_keeps_a_safe_name(at in 0..900usize, cut in 0..9usize, insert in "[ -~\n]{0,4}") {
            let mut toml = include_str!("../../../plugins/skills/send-mention-message/plugin.toml").to_owned();
            toml.replace_range(toml.floor_char_boundary(at)..toml.floor_char_boundary(at + cut), &insert);
            if let Ok(manifest) = Manifest::parse(&toml) {
                prop_assert!(!manifest.name.is_empty() && !manifest.name.contains(['/', '.', ' ']));
                prop_assert_eq!(&manifest.arguments_schema()["type"], "object");
            }
        }
    }
}
