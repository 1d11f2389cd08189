//! URLs and paths as an operator writes them. No error quotes the text, because it may hold a password.

use std::path::{Path, PathBuf};

use url::Url;

/// Schemes that mark a URL whose `:` is missing or mistyped, such as `s3//bucket`.
const SCHEMES: [&str; 5] = ["s3", "http", "https", "file", "sqlite"];
const UNEXPANDED_VARIABLE: &str = "`$NAME` and `%NAME%` are not expanded; write a variable as ${NAME}";

/// Parses a service's base URL.
pub(crate) fn service_url(text: &str) -> Result<Url, String> {
    const EXPECTED: &str = "expected a URL that starts with http:// or https://";
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => match url.host_str() {
            Some("http" | "https") if url.path().starts_with("//") => Err("the URL has its scheme twice".to_owned()),
            Some(host) if is_unexpanded_variable(host) => Err(UNEXPANDED_VARIABLE.to_owned()),
            _ => Ok(url),
        },
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(EXPECTED.to_owned()),
        Err(cause) => Err(format!("not a valid URL: {cause}")),
    }
}

/// Parses a path on this machine: absolute, under `~`, relative to `base`, or a `file:` URL.
///
/// Almost any text is a valid relative path, so a mistyped URL or variable would silently name a new directory.
pub(super) fn parse_local_path(base: &Path, text: &str) -> Result<PathBuf, String> {
    let text = text.trim();
    check_path_text(text)?;
    if let Ok(url) = Url::parse(text)
        && url.scheme() == "file"
    {
        let path = url.to_file_path().ok().filter(|_| text.contains(":/") && !text.ends_with("://"));
        return path.ok_or_else(|| "a file: URL must have an absolute path, as in file:///srv/files".to_owned());
    }
    let (first, rest) = text.split_once('/').unwrap_or((text, ""));
    let scheme = first.trim_end_matches(|c: char| !c.is_alphanumeric()).to_ascii_lowercase();
    let cause = if first == "~" {
        let home = std::env::home_dir().ok_or("`~` cannot be expanded, because this user has no home directory")?;
        return Ok(home.join(rest.trim_start_matches('/')));
    } else if first.starts_with(['~', '～']) {
        "only `~/` is expanded; write the absolute path"
    } else if first.starts_with(['"', '\'', '“', '‘']) {
        "the path starts with a quotation mark; remove it from the value or from its variable"
    } else if first.contains('\\') {
        "expected a path on this machine, not a Windows path; the separator is `/`"
    } else if first.contains([':', '：']) || (rest.starts_with('/') && SCHEMES.contains(&scheme.as_str())) {
        "this looks like a mistyped or unsupported URL; if it is a relative path, start it with ./"
    } else {
        return Ok(base.join(text));
    };
    Err(cause.to_owned())
}

/// The checks that hold for a path on any machine.
pub(super) fn check_path_text(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        Err("the path is empty; set it, or remove the key".to_owned())
    } else if text.contains(char::is_control) {
        Err("the path holds a control character; between double quotes a backslash starts an escape such as \\n, \
             so write a Windows path between single quotes"
            .to_owned())
    } else if text.split(['/', '\\']).any(is_unexpanded_variable) {
        Err(UNEXPANDED_VARIABLE.to_owned())
    } else {
        Ok(())
    }
}

/// Whether a path component or a host starts with `$NAME` or `$(NAME)`, or is `%NAME%`.
pub(super) fn is_unexpanded_variable(text: &str) -> bool {
    let name = text.strip_prefix('$').or_else(|| text.strip_circumfix('%', '%'));
    name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '('))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn unusual_directory_names_are_accepted() {
        for (text, expected) in [
            ("data//files", "/etc/data/files"),
            ("s3/files", "/etc/s3/files"),
            ("./s3:files", "/etc/s3:files"),
            ("/mnt/c$/100%", "/mnt/c$/100%"),
            ("file:///srv/%24RECYCLE.BIN", "/srv/$RECYCLE.BIN"),
            (" 存 档 ", "/etc/存 档"),
        ] {
            assert_eq!(parse_local_path(Path::new("/etc"), text).unwrap(), Path::new(expected));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_mistyped_url_is_never_a_path(text in "(s3|S3|https?)(:|：|:/|//|;//|:://|: //|://)[a-z]{1,8}(/[a-z]{1,4})?") {
            prop_assert!(parse_local_path(Path::new("/etc"), &text).is_err());
        }

        #[test]
        fn an_ordinary_path_is_joined_to_the_base(text in "/?[a-z0-9._图-]{1,8}(/[a-z0-9._:图-]{1,8}){0,3}") {
            prop_assert_eq!(parse_local_path(Path::new("/etc"), &text).unwrap(), Path::new("/etc").join(&text));
        }
    }
}
