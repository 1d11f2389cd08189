//! What one plugin may use: its approved manifest, joined with the operator's configuration.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;

use serde_json::Value;

use super::Service;
use crate::{Config, Manifest, Result, text};

pub(crate) struct Grants {
    pub manifest: Arc<Manifest>,
    /// One for each service in the manifest.
    pub services: BTreeMap<String, Arc<Service>>,
    /// The plugin's settings, as a JSON object.
    pub settings: String,
}

impl Grants {
    pub fn new(manifest: Arc<Manifest>, services: BTreeMap<String, Arc<Service>>, config: &Config) -> Result<Self> {
        let mut settings = manifest.settings.clone();
        for (key, value) in config.plugins.get(&manifest.name).into_iter().flatten() {
            let wrong = |cause: String| config.error(&format!("plugins.{}.{key}", manifest.name), cause);
            let Some(setting) = settings.get_mut(key) else {
                return Err(wrong(format!(
                    "unknown key; this plugin's settings are: {}",
                    text::list(manifest.settings.keys())
                )));
            };
            *setting =
                like(setting, value).ok_or_else(|| wrong(format!("expected a value of the same type as {setting}")))?;
        }
        Ok(Self { manifest, services, settings: Value::Object(settings).to_string() })
    }
}

/// `value` in the type of `default`. `${VAR}` can only give text, and people leave quotes off numbers.
fn like(default: &Value, value: &Value) -> Option<Value> {
    let value = match (default, value) {
        (Value::String(_), Value::Number(number)) => number.to_string().into(),
        (Value::Number(_) | Value::Bool(_), Value::String(text)) => text.parse().ok()?,
        _ => value.clone(),
    };
    (discriminant(&value) == discriminant(default)).then_some(value)
}
