//! Expands `${NAME}` in the configuration's strings.

use std::env::VarError;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The last segments of the keys whose values are paths or URLs.
const LOCATION_KEYS: [&str; 4] = ["url", "path", "remote", "endpoint"];
/// `:` stays, so that one variable can hold `user:password`.
const CREDENTIAL_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b':');

/// Replaces each `${NAME}` in `text`, the value of the dotted `key`, once. `$${` stands for `${` itself, and any
/// other `$` is literal.
pub(super) fn expand_variables(
    key: &str,
    mut text: &str,
    lookup: impl Fn(&str) -> Result<String, VarError>,
) -> Result<String, String> {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let is_location =
        !key.starts_with("plugins.") && key.rsplit('.').next().is_some_and(|name| LOCATION_KEYS.contains(&name));
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let variable = after.split_once('}').filter(|(name, _)| is_name(name));
        let (name, rest) =
            variable.ok_or("`${` must start a variable, as in ${NAME}; write `$${` for the text itself")?;
        let value = lookup(name).map_err(|cause| match cause {
            VarError::NotPresent => format!("the variable {name} is not set"),
            VarError::NotUnicode(_) => format!("the variable {name} is not UTF-8"),
        })?;
        // An environment file that was saved on Windows leaves a carriage return on each value.
        let value = value.trim_end_matches(['\r', '\n']);
        if !is_location {
            expanded.push_str(value);
        } else if is_credential_position(&expanded, rest) {
            expanded.extend(utf8_percent_encode(value, CREDENTIAL_ESCAPES));
        } else if value.trim().is_empty() {
            // The remainder would be another valid location: `${ROOT}/files` would become `/files`.
            return Err(format!("the variable {name} is empty"));
        } else if expanded.starts_with("sqlite:") {
            expanded.push_str(&value.replace('%', "%25"));
        } else {
            expanded.push_str(value);
        }
        text = rest;
    }
    Ok(expanded + text)
}

/// Whether a variable between `prefix` and `suffix` is part of a URL's login or is its `password` option.
/// The value is then literal text, whereas a variable that holds a whole URL is already percent-encoded.
fn is_credential_position(prefix: &str, suffix: &str) -> bool {
    let is_in_authority = prefix.split_once("://").is_some_and(|(_, authority)| !authority.contains('/'));
    let precedes_host = suffix.split(['/', '?']).next().is_some_and(|authority| authority.contains('@'));
    (is_in_authority && precedes_host) || prefix.ends_with("?password=") || prefix.ends_with("&password=")
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;
    use url::Url;

    use super::*;

    fn expand_with(key: &str, text: &str, value: &str) -> Result<String, String> {
        expand_variables(key, text, |_| Ok(value.to_owned()))
    }

    #[test]
    fn a_value_is_not_expanded_again() {
        assert_eq!(expand_with("key", "a$b ${X}$${X}", "${Y}").unwrap(), "a$b ${Y}${X}");
        assert!(expand_with("key", "${X", "").is_err());
    }

    #[test]
    fn only_credentials_are_percent_encoded() {
        for (text, value, expected) in [
            ("${X}", "mysql://u:a%40b@db/x", "mysql://u:a%40b@db/x"),
            ("mysql://${X}@db/x", "u:a%b", "mysql://u:a%25b@db/x"),
            ("mysql://u:${X}@db/x", "", "mysql://u:@db/x"),
            ("https://${X}/a@b", "host:1/v1", "https://host:1/v1/a@b"),
            ("sqlite://${X}/a.db", "/100%41", "sqlite:///100%2541/a.db"),
        ] {
            assert_eq!(expand_with("database.url", text, value).unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_text_is_unchanged(text in "[a${}]{0,12}") {
            let expanded = expand_variables("key", &text.replace("${", "$${"), |_| Err(VarError::NotPresent));
            prop_assert_eq!(expanded.unwrap(), text);
        }

        #[test]
        fn a_password_from_a_variable_is_literal(password in "[a4%@#/?:&=+ 密]{1,12}") {
            let text = expand_with("database.url", "postgres://u:${X}@db/x?password=${X}", &password).unwrap();
            let url = Url::parse(&text).unwrap();
            prop_assert_eq!(percent_decode_str(url.password().unwrap()).decode_utf8().unwrap(), &*password);
            prop_assert_eq!(url.query_pairs().next().unwrap().1, &*password);
        }
    }
}
