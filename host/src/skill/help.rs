//! A skill's `--help`, made from its manifest.

use serde_json::Value;

use super::type_of;
use crate::Manifest;

/// What the skill is for, and a line for each of its flags.
pub fn help(skill: &Manifest) -> String {
    usage(skill, &format!("chatdock run [OPTIONS] {}", skill.name))
}

/// The help of a skill that `command` runs.
pub(crate) fn usage(skill: &Manifest, command: &str) -> String {
    let Manifest { name, version, description, .. } = skill;
    let required = skill.arguments_schema().get("required").and_then(Value::as_array);
    let mut rows = Vec::new();
    for (argument, schema) in skill.skill.properties() {
        let aliases = skill.skill.aliases.iter().filter(|(_, target)| *target == argument);
        let aliases: String = aliases.map(|(alias, _)| format!(", --{alias}")).collect();
        let is_required = required.is_some_and(|names| names.iter().any(|name| name == argument));
        let meaning = schema["description"].as_str().unwrap_or_default();
        rows.push((
            format!("--{argument}{aliases}{}", value_hint(schema)),
            [meaning, if is_required { " (required)" } else { "" }].concat(),
        ));
    }
    rows.push(("--json <object>".to_owned(), "All the arguments as JSON, in place of flags".to_owned()));
    rows.push(("-h, --help".to_owned(), "Print this help".to_owned()));

    let width = rows.iter().map(|(flag, _)| flag.chars().count()).max().unwrap_or(0);
    let flags: String = rows.iter().map(|(flag, meaning)| format!("  {flag:width$}  {meaning}\n")).collect();
    format!("{name} {version}\n{description}\n\nUsage: {command} [FLAGS]\n\nFlags:\n{flags}")
}

fn value_hint(schema: &Value) -> String {
    match (type_of(schema), schema["enum"].as_array()) {
        ("boolean", _) => String::new(),
        ("array", _) => value_hint(&schema["items"]) + "...",
        (_, Some(choices)) => {
            let choices: Vec<_> =
                choices.iter().map(|choice| choice.as_str().map_or(choice.to_string(), str::to_owned)).collect();
            format!(" <{}>", choices.join("|"))
        }
        ("string", None) => " <text>".to_owned(),
        (other, None) => format!(" <{other}>"),
    }
}
