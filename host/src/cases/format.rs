//! A file of cases as it is written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml::Spanned;

use crate::error::{bail, error};
use crate::{ErrorKind, Input, Result, World, text};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CaseFile {
    /// The name of the plugin that the cases are for.
    pub plugin: Option<String>,
    #[serde(default, rename = "case")]
    pub cases: Vec<Case>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub name: Spanned<String>,
    #[serde(default, deserialize_with = "id")]
    pub conversation: Option<String>,
    #[serde(default, deserialize_with = "id")]
    pub sender: Option<String>,
    /// Seconds since 1970.
    pub now: Option<u64>,
    pub arguments: Option<Json>,
    pub attachment: Option<Json>,
    pub content: Option<Content>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
    /// Each is a table as in the configuration, a list of them, or `false`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub services: Map<String, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rows: BTreeMap<String, Vec<Map<String, Value>>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, Folder>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<Exchange>,
    pub expect: Expect,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Folder {
    pub remote: Option<String>,
    pub files: BTreeMap<String, Content>,
}

/// A request that the plugin must make, and what it is answered.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Exchange {
    pub request: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    pub sends: Option<Content>,
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reply_headers: BTreeMap<String, String>,
    pub reply: Option<Content>,
    /// In place of any reply.
    pub fails: Option<Failure>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expect {
    pub text: Option<String>,
    pub data: Option<Json>,
    pub ended: Option<bool>,
    pub mime_type: Option<String>,
    pub content: Option<Content>,
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Failure {
    pub kind: ErrorKind,
    #[serde(default)]
    pub message: String,
}

/// Bytes, in whichever way is easiest to write.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Content {
    Text(String),
    Json(Json),
    Base64(String),
    /// From the folder of the case's file.
    File(PathBuf),
}

/// A TOML value, or JSON text in a string: TOML has no null.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Json(pub Value);

impl TryFrom<Value> for Json {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(json) => json.parse().map(Self).map_err(|cause| format!("expected JSON text: {cause}")),
            value => Ok(Self(value)),
        }
    }
}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fits_toml = self.0.is_object() && toml::Value::try_from(&self.0).is_ok();
        if fits_toml { self.0.serialize(serializer) } else { serializer.collect_str(&self.0) }
    }
}

/// Many channels' ids are numbers, which people write without quotes.
fn id<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(id) => Ok(Some(id)),
        Value::Number(id) if !id.is_f64() => Ok(Some(id.to_string())),
        _ => Err(serde::de::Error::custom("expected an id in quotes")),
    }
}

/// Where the files that a file of cases names are.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

impl CaseFile {
    /// Also gives its text.
    pub fn read(path: &Path) -> Result<(String, Self)> {
        let toml = text::read(path)?;
        let file = text::from_toml(&toml).map_err(|cause| error!(InvalidConfig, "{}, {cause}", path.display()))?;
        Ok((toml, file))
    }
}

impl Case {
    pub fn input(&self, world: World, base: &Path) -> Result<Input> {
        Ok(match (world, self.arguments.clone(), self.attachment.clone(), &self.content) {
            (World::Skill, arguments, None, None) => Input::Arguments(arguments.map_or(Map::new().into(), |a| a.0)),
            (World::Resolver, None, Some(Json(attachment)), None) => Input::Attachment(attachment.into()),
            (World::Describer, None, None, Some(content)) => Input::Content(content.bytes(base)?.into()),
            (World::Skill, ..) => bail!(InvalidConfig, "a skill's input is `arguments` alone"),
            (World::Resolver, ..) => bail!(InvalidConfig, "a resolver's input is `attachment` alone"),
            (World::Describer, ..) => bail!(InvalidConfig, "a describer's input is `content` alone"),
        })
    }
}

impl Expect {
    /// An expectation that could never be compared would pass without a word.
    pub fn check_fits(&self, world: World) -> Result<()> {
        let keys = [
            ("text", self.text.is_some(), world != World::Resolver),
            ("data", self.data.is_some(), world == World::Skill),
            ("ended", self.ended.is_some(), world == World::Skill),
            ("mime_type", self.mime_type.is_some(), world == World::Resolver),
            ("content", self.content.is_some(), world == World::Resolver),
        ];
        for (key, _, fits) in keys.into_iter().filter(|&(_, is_given, _)| is_given) {
            if !fits {
                bail!(InvalidConfig, "a {world}'s answer has no `{key}`; remove expect.{key}");
            }
            if self.error.is_some() {
                bail!(InvalidConfig, "a call that fails has no `{key}`; remove expect.{key} or expect.error");
            }
        }
        Ok(())
    }
}

impl Content {
    pub fn bytes(&self, base: &Path) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::Json(Json(json)) => Ok(json.to_string().into()),
            Self::Base64(text) => base64_simd::forgiving_decode_to_vec(text.as_bytes())
                .map_err(|_| error!(InvalidConfig, "{:?} is not base64", text::clip(text, 40))),
            Self::File(path) => fs::read(base.join(path))
                .map_err(|cause| error!(InvalidConfig, "cannot read {}: {cause}", base.join(path).display())),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<u64>().prop_map(Value::from),
            "[a\"'\\\\\n 好]{0,4}".prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("[a. ]{0,2}", inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_json_survives_a_case_file(value in any_json()) {
            let value = json!({ "value": value });
            let toml = toml::to_string(&Expect { data: Some(Json(value.clone())), ..Expect::default() }).unwrap();
            prop_assert_eq!(toml::from_str::<Expect>(&toml).unwrap().data.unwrap().0, value);
        }
    }
}
