//! Where a database is.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::locations::{is_unexpanded_variable, parse_local_path};
use crate::text;

/// A database. Its `Display` leaves out the user and the password.
#[derive(Clone)]
pub(crate) enum Database {
    Sqlite(PathBuf),
    MySql(Url),
    Postgres(Url),
}

/// The options of a URL that name a file of CA certificates.
pub(super) const CA_OPTIONS: [&str; 4] = ["ssl-ca", "sslca", "sslrootcert", "ssl-root-cert"];

/// Whether the option `name` is the path of a certificate or a key.
pub(super) fn is_file_option(name: &str) -> bool {
    CA_OPTIONS.contains(&name) || ["ssl-cert", "sslcert", "ssl-key", "sslkey"].contains(&name)
}

/// The options that sqlx reads from a server's URL. It ignores any other, so a misspelled one would disable TLS checks.
struct UrlOptions {
    names: &'static str,
    ssl_modes: &'static str,
}

const MYSQL_OPTIONS: UrlOptions = UrlOptions {
    names: "ssl-mode, sslmode, ssl-ca, sslca, ssl-cert, sslcert, ssl-key, sslkey, tls-sni-servername, charset, \
            collation, timezone, time-zone, socket, statement-cache-capacity",
    ssl_modes: "disabled, preferred, required, verify_ca, verify_identity",
};
const POSTGRES_OPTIONS: UrlOptions = UrlOptions {
    names: "sslmode, ssl-mode, sslrootcert, ssl-root-cert, ssl-ca, sslcert, ssl-cert, sslkey, ssl-key, host, hostaddr, \
            port, dbname, user, password, application_name, options, statement-cache-capacity",
    ssl_modes: "disable, allow, prefer, require, verify-ca, verify-full",
};

impl Database {
    /// Parses a URL. Relative paths in it start at `base`. The error never quotes the text.
    pub fn parse(text: &str, base: &Path) -> Result<Self, String> {
        const EXPECTED: &str = "expected a URL that starts with sqlite://, mysql:// or postgres://";
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            ("sqlite", location) => parse_sqlite_path(location.unwrap_or(rest), base).map(Self::Sqlite),
            ("mysql" | "mariadb", Some(location)) => {
                let url = MYSQL_OPTIONS.check_url(server_url("mysql", location)?, base)?;
                if url.host_str().is_none() && !url.query_pairs().any(|(name, _)| name == "socket") {
                    Err("the URL names no host".to_owned())
                } else if url.path().trim_matches('/').is_empty() {
                    Err("the URL names no database; end it with /NAME".to_owned())
                } else {
                    Ok(Self::MySql(url))
                }
            }
            // Without a host, sqlx uses `PGHOST` or the local socket, as libpq does.
            ("postgres" | "postgresql", Some("")) => Err("the URL names no host and no database".to_owned()),
            ("postgres" | "postgresql", Some(location)) => {
                POSTGRES_OPTIONS.check_url(server_url("postgres", location)?, base).map(Self::Postgres)
            }
            _ => Err(EXPECTED.to_owned()),
        }
    }
}

impl UrlOptions {
    /// Rejects unknown options and TLS modes, and resolves the paths of certificates and keys against `base`.
    fn check_url(&self, mut url: Url, base: &Path) -> Result<Url, String> {
        if url.host_str().is_some_and(is_unexpanded_variable) {
            return Err("the host is an unexpanded variable; write it as ${NAME}".to_owned());
        }
        if url.fragment().is_some() {
            return Err("the URL has a `#` after its host, which would hide the rest; write it as %23".to_owned());
        }
        let options =
            url.query_pairs().map(|(name, value)| Ok((name.to_string(), self.check_option(&name, &value, base)?)));
        let options = options.collect::<Result<Vec<_>, String>>()?;
        if !options.is_empty() {
            url.query_pairs_mut().clear().extend_pairs(options);
        }
        Ok(url)
    }

    /// Returns the value to use. `name` is not quoted in errors: it may be the end of a password that holds a `&`.
    fn check_option(&self, name: &str, value: &str, base: &Path) -> Result<String, String> {
        let Self { names, ssl_modes } = self;
        let name = if name.strip_circumfix("options[", ']').is_some() { "options" } else { name };
        if !names.split(", ").any(|known| known == name) {
            Err(match text::near_miss(name, names.split(", ")) {
                Some(known) => format!("the URL has an unknown option; did you mean {known}?"),
                None => format!("the URL has an unknown option; the options are {names}"),
            })
        } else if matches!(name, "ssl-mode" | "sslmode")
            && !ssl_modes.split(", ").any(|mode| mode.eq_ignore_ascii_case(value))
        {
            Err(format!("the option {name} must be one of {ssl_modes}"))
        } else if is_file_option(name) {
            let path = parse_local_path(base, value).map_err(|cause| format!("the option {name}: {cause}"))?;
            Ok(path.to_string_lossy().into_owned())
        } else {
            Ok(value.to_owned())
        }
    }
}

fn parse_sqlite_path(location: &str, base: &Path) -> Result<PathBuf, String> {
    let (path, query) = location.split_once('?').unwrap_or((location, ""));
    // URLs that are shared with other programs often have `mode`. The file's use decides the mode here.
    if url::form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name != "mode") {
        return Err("the URL has an unknown option; SQLite takes none, and a `?` in its path is written %3F".to_owned());
    }
    parse_local_path(base, &percent_decode_str(path).decode_utf8_lossy())
}

/// People paste passwords as they are, so all before the last `@` is the login, `#`, `/` and `?` included.
fn server_url(scheme: &str, rest: &str) -> Result<Url, String> {
    // An `@` after `/name?` belongs to the query only if that has a key whose value may hold one.
    let starts_query = |&(at, _): &(usize, &str)| {
        let mut keys = rest[at + 1..].split('&').filter_map(|pair| Some(pair.split_once('=')?.0));
        rest[..at].contains('/') && keys.any(|key| ["user", "password", "application_name"].contains(&key))
    };
    let query = rest.match_indices('?').find(starts_query).map_or(rest.len(), |(at, _)| at);
    let (login, place) = rest[..query].rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    let mut url = Url::parse(&format!("{scheme}://{place}")).map_err(|cause| format!("not a valid URL: {cause}"))?;
    if !login.is_empty() {
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        url.set_username(user).and(url.set_password(password)).map_err(|()| "the URL names no host")?;
    }
    Ok(url)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "{}", path.display()),
            Self::MySql(url) | Self::Postgres(url) => {
                write!(f, "{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_relative_sqlite_path_starts_beside_the_configuration() {
        for (url, path) in [
            ("sqlite://聊天 1.db", "/etc/聊天 1.db"),
            ("SQLite:///a.db?mode=ro", "/a.db"),
            ("sqlite:a.db", "/etc/a.db"),
        ] {
            assert_eq!(Database::parse(url, Path::new("/etc")).unwrap().to_string(), path);
        }
    }

    #[test]
    fn a_password_in_the_query_is_not_taken_for_the_host() {
        let database = Database::parse("postgres://db/chat?user=bot&password=a@b/c", Path::new("")).unwrap();
        assert_eq!(database.to_string(), "postgres://db/chat");
    }

    #[test]
    fn a_password_that_looks_like_a_query_is_not_shown() {
        let database = Database::parse("mysql://bot:12/ab?c=d@db/chat?ssl-mode=required", Path::new("")).unwrap();
        assert_eq!(database.to_string(), "mysql://db/chat");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_unknown_option_is_rejected_and_not_quoted(scheme in "mysql|postgres|sqlite", name in "[a-z_-]{0,8}[0-9]{2}") {
            let cause = Database::parse(&format!("{scheme}://db/chat?{name}x=1"), Path::new("")).err().unwrap();
            let quoted_name = format!("{name}x");
            prop_assert!(cause.contains("unknown option") && !cause.contains(&quoted_name));
        }

        #[test]
        fn a_pasted_password_survives_and_is_not_shown(password in "[a-z@#/?:\\[\\\\ 密]{1,12}") {
            let database = Database::parse(&format!("mysql://bot:{password}@db:3307/chat"), Path::new("")).unwrap();
            prop_assert_eq!(database.to_string(), "mysql://db:3307/chat");
            let Database::MySql(url) = database else { unreachable!() };
            prop_assert_eq!(percent_decode_str(url.password().unwrap()).decode_utf8().unwrap(), password);
        }
    }
}
