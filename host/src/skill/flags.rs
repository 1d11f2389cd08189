//! Turns a skill's flags into its JSON arguments. Only the form is judged here; the skill judges the values.

use serde_json::{Map, Value};

use crate::error::{bail, error};
use crate::{Error, ErrorKind, Manifest, Result, text};

/// What a skill's command line asks for.
#[derive(Debug, PartialEq)]
pub enum Invocation {
    /// Its help.
    Help,
    /// A call with these arguments.
    Call(Value),
}

/// Reads the words after a skill's name: its flags, `--json '{…}'` or `--help`.
///
/// A flag's value is the next word, whatever it starts with. A repeated text or array flag makes an array, unless the
/// manifest lists it in `single_valued`. Any other repeated flag keeps its last value.
pub fn parse_flags(skill: &Manifest, words: &[String]) -> Result<Invocation> {
    parse(skill, words).map_err(|error| in_its_words(skill, error))
}

fn parse(skill: &Manifest, words: &[String]) -> Result<Invocation> {
    let mut given: Vec<(&str, &Value, Vec<&str>)> = Vec::new();
    let mut json = None;
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if matches!(word, "--help" | "-h") {
            return Ok(Invocation::Help);
        }
        let Some(flag) = word.strip_prefix("--") else {
            bail!(InvalidInput, "unexpected word {word:?}: quote a value that has spaces, and put none after a switch");
        };
        let (flag, attached) = flag.split_once('=').map_or((flag, None), |(flag, value)| (flag, Some(value)));
        let mut value =
            || attached.or_else(|| words.next()).ok_or_else(|| error!(InvalidInput, "--{flag} needs a value"));
        if flag == "json" && json.is_none() {
            json = Some(value()?);
            continue;
        }
        let (name, schema) = argument(skill, flag)?;
        let value = if type_of(schema) == "boolean" { attached.unwrap_or("true") } else { value()? };
        match given.iter_mut().find(|(known, ..)| *known == name) {
            Some((.., values)) if skill.skill.single_valued.iter().any(|listed| listed == name) => {
                *values = vec![value]
            }
            Some((.., values)) => values.push(value),
            None => given.push((name, schema, vec![value])),
        }
    }

    Ok(Invocation::Call(match json {
        Some(_) if !given.is_empty() => {
            bail!(InvalidInput, "--json holds all the arguments, so no other flag goes with it")
        }
        Some(json) => {
            crate::json::parse(json).map_err(|cause| error!(InvalidInput, "--json is not valid JSON: {cause}"))?
        }
        None => given
            .into_iter()
            .map(|(name, schema, words)| (name.to_owned(), typed(schema, &words)))
            .collect::<Map<_, _>>()
            .into(),
    }))
}

/// The argument that a flag names. `-` and `_` count as the same.
fn argument<'a>(skill: &'a Manifest, flag: &str) -> Result<(&'a str, &'a Value)> {
    let is_flag = |name: &str| name.replace('_', "-") == flag.replace('_', "-");
    let aliased = skill.skill.aliases.iter().find(|(alias, _)| is_flag(alias)).map(|(_, name)| name);
    let found = skill.skill.properties().find(|(name, _)| aliased.map_or(is_flag(name), |aliased| aliased == name));
    found.ok_or_else(|| {
        let flags = text::list(skill.skill.properties().map(|(name, _)| format!("--{name}")));
        error!(InvalidInput, "unknown flag --{flag}; the flags are: {flags}")
    })
}

/// The JSON for a flag's words. A word that does not fit the schema's type stays text, for the skill to refuse.
fn typed(schema: &Value, words: &[&str]) -> Value {
    match (type_of(schema), words) {
        ("boolean" | "integer" | "number" | "object", [.., word]) => word.trim().parse().unwrap_or((*word).into()),
        ("array", _) => words.iter().flat_map(|word| items(&schema["items"], word)).collect(),
        (_, [word]) => (*word).into(),
        _ => words.iter().flat_map(|word| items(schema, word)).collect(),
    }
}

/// A word that is a JSON array stands for its items. Where the items are strings, `[运营]小周` and `[666]` are items.
fn items(schema: &Value, word: &str) -> Vec<Value> {
    let expects_strings = !schema["type"].is_null() && type_of(schema) == "string";
    let array = serde_json::from_str::<Vec<Value>>(word).ok();
    array
        .filter(|items| !expects_strings || items.iter().all(Value::is_string))
        .unwrap_or_else(|| vec![typed(schema, &[word])])
}

/// Starts a complaint about arguments as the skill's manifest says, whether the skill or the host found the fault.
pub(super) fn in_its_words(skill: &Manifest, error: Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidInput => error.context(skill.skill.bad_arguments.as_deref().unwrap_or("invalid arguments")),
        _ => error,
    }
}

/// The JSON Schema type of an argument. One that may also be null counts as its other type.
pub(super) fn type_of(schema: &Value) -> &str {
    let first = |types: &'_ Vec<Value>| types.iter().position(|name| name != "null");
    match &schema["type"] {
        Value::Array(types) => first(types).and_then(|index| types[index].as_str()),
        other => other.as_str(),
    }
    .unwrap_or("string")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parsed(words: &[&str]) -> Result<Invocation> {
        let skill = Manifest::example(
            "[skill]\naliases = { everyone = 'all' }\n[skill.arguments.properties]\nfull_name = { type = 'string' }\n\
             all = { type = 'boolean' }\ncount = { type = ['null', 'integer'] }\nids = { type = 'array', items = { type = 'integer' } }",
        );
        parse_flags(&skill.unwrap(), &words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>())
    }

    #[test]
    fn flags_take_the_types_of_the_schema() {
        for (words, arguments) in [
            (
                &["--full-name", "7", "--count=-3", "--everyone"][..],
                json!({"full_name": "7", "count": -3, "all": true}),
            ),
            (&["--ids", "1", "--ids", "[2,3]", "--all=false"], json!({"ids": [1, 2, 3], "all": false})),
            (&["--full_name", "[a]b", "--full_name", r#"["c"]"#], json!({"full_name": ["[a]b", "c"]})),
            (&["--count", "two", "--all", "--all"], json!({"count": "two", "all": true})),
            (&["--count=1", "--count=2"], json!({"count": 2})),
            (&["--full_name", "Ann", "--full_name", "[666]"], json!({"full_name": ["Ann", "[666]"]})),
            (&["--json", r#"{"a":1}"#], json!({"a": 1})),
        ] {
            assert_eq!(parsed(words), Ok(Invocation::Call(arguments)));
        }
        assert_eq!(parsed(&["--all", "-h"]), Ok(Invocation::Help));
    }

    #[test]
    fn a_wrong_form_names_its_cause() {
        for (words, cause) in [
            (&["--all", "true"][..], "unexpected word \"true\""),
            (&["--count"], "--count needs a value"),
            (&["--conversation", "x"], "unknown flag --conversation; the flags are: --full_name, --all"),
            (&["--json", "{}", "--all"], "no other flag"),
            (&["--json", "{"], "not valid JSON"),
        ] {
            let message = parsed(words).unwrap_err().to_string();
            assert!(message.starts_with("invalid arguments: ") && message.contains(cause), "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_arrives_as_it_was_written(text in r#"(--help|--all|--|-|=|\[|"|\PC){0,5}"#) {
            let expected = Ok(Invocation::Call(json!({"full_name": text})));
            prop_assert_eq!(&parsed(&["--full_name", &text]), &expected);
            prop_assert_eq!(&parsed(&[&format!("--full_name={text}")]), &expected);
        }

        #[test]
        fn flags_give_only_arguments_that_the_schema_has(words in prop::collection::vec(r"(--)?(all|ids|count|x)?=?\PC{0,2}", 0..5)) {
            if let Ok(Invocation::Call(arguments)) = parsed(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
                prop_assert!(arguments.as_object().unwrap().keys().all(|name| ["all", "ids", "count"].contains(&name.as_str())));
            }
        }
    }
}
