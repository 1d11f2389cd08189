//! Makes an error message safe to log. It holds no secret, but it can quote a signed URL, a path or a file name.

use url::Url;

const MAX_CHARS: usize = 300;

/// Reduces each URL to its origin, and replaces each quoted string and each path with `…`.
pub fn redact_message(message: &str) -> String {
    let unquoted = remove_quoted_text(message);
    let words: Vec<_> = unquoted.split_whitespace().map(redact_word).collect();
    words.join(" ").chars().take(MAX_CHARS).collect()
}

fn remove_quoted_text(message: &str) -> String {
    let (mut output, mut chars) = (String::new(), message.chars());
    while let Some(c) = chars.next() {
        output.push(c);
        if c == '"' {
            while let Some(c) = chars.next().filter(|&c| c != '"') {
                if c == '\\' {
                    chars.next();
                }
            }
            output.push_str("…\"");
        }
    }
    output
}

fn redact_word(word: &str) -> String {
    // A MIME type has one slash, between two names.
    if !(word.starts_with('/') || word.matches('/').count() > 1 || word.contains('=')) {
        return word.to_owned();
    }
    match Url::parse(word).map(|url| url.origin()) {
        Ok(origin) if origin.is_tuple() => format!("{}/…", origin.ascii_serialization()),
        _ => "…".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::server::get_seeded_config())]

        #[test]
        fn only_the_cause_and_the_origin_remain(name in r#"(a|好|"|\\| |/|\n){0,6}"#, path in "[a-z/?&=#%.]{0,8}") {
            let message = format!("no image/png {name:?} at https://user:password@cdn.example/{path} or /srv{path} (HTTP 404)");
            prop_assert_eq!(redact_message(&message), r#"no image/png "…" at https://cdn.example/… or … (HTTP 404)"#);
        }
    }
}
