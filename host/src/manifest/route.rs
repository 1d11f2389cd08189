//! Routes: a method and a path, in which `*` is one segment and a last `**` is any number.

use std::borrow::Cow;
use std::fmt;

use http::Method;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Route {
    pub method: Method,
    path: String,
}

impl Route {
    pub fn has_wildcard(&self) -> bool {
        self.path.contains('*')
    }

    /// Whether its path starts with these whole segments.
    pub fn starts_with(&self, segments: &str) -> bool {
        self.path.strip_prefix(segments).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// `path` is a parsed URL's, and has passed [`check_path`].
    pub fn matches(&self, method: &Method, path: &str) -> bool {
        let mut segments = path.split('/');
        for pattern in self.path.split('/') {
            match (pattern, segments.next()) {
                ("**", Some(_)) => return *method == self.method,
                ("*", Some(segment)) if !segment.is_empty() => {}
                (_, Some(segment)) if percent_decode(segment.as_bytes()).eq(percent_decode(pattern.as_bytes())) => {}
                _ => return false,
            }
        }
        *method == self.method && segments.next().is_none()
    }
}

/// Refuses a path that a server could read as another path: by decoding a slash or a dot segment, once
/// or several times over, or by dropping what follows a `;`.
pub(crate) fn check_path(path: &str) -> Result<(), &'static str> {
    /// No server decodes more often, and each round costs a pass.
    const ROUNDS: usize = 4;

    for segment in path.split('/') {
        let mut segment = Cow::from(segment.as_bytes());
        for round in 1.. {
            let name = segment.split(|&byte| byte == b';').next().unwrap_or_default();
            if round > ROUNDS || matches!(name, b"." | b"..") || segment.iter().any(|byte| b"/\\\0".contains(byte)) {
                return Err("its path hides a slash or a dot segment");
            }
            match Cow::from(percent_decode(&segment)) {
                Cow::Borrowed(_) => break,
                Cow::Owned(decoded) => segment = Cow::Owned(decoded),
            }
        }
    }
    Ok(())
}

impl TryFrom<String> for Route {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let wrong = || format!("the route {text:?} must look like \"GET /users/*/files/**\", with no query");
        let (method, path) = text.split_once(' ').ok_or_else(wrong)?;
        let method: Method = method.to_ascii_uppercase().parse().map_err(|_| wrong())?;
        let path = path.trim();
        let wildcards_stand_alone =
            path.strip_suffix("/**").unwrap_or(path).split('/').all(|segment| segment == "*" || !segment.contains('*'));
        let is_plain = !path.contains(|c: char| c.is_whitespace() || c.is_control() || c == '?' || c == '#');
        // TRACE echoes the credential, and CONNECT opens a tunnel.
        let is_safe = !matches!(method, Method::TRACE | Method::CONNECT);
        if !(path.starts_with('/') && wildcards_stand_alone && is_plain && is_safe) || check_path(path).is_err() {
            return Err(wrong());
        }
        Ok(Self { method, path: path.to_owned() })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

impl Serialize for Route {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(route: &str, path: &str) -> bool {
        Route::try_from(route.to_owned()).unwrap().matches(&Method::GET, path)
    }

    #[test]
    fn wildcards_stand_for_whole_segments() {
        assert!(matches("GET /a/*/c", "/a/b/c") && matches("GET /a/**", "/a/b/c") && matches("get /图", "/%E5%9B%BE"));
        for path in ["/a//c", "/a/b/c/", "/a/b", "/a/b/b/c", "/A/b/c"] {
            assert!(!matches("GET /a/*/c", path), "{path}");
        }
        assert!(!matches("GET /a/**", "/ab") && !matches("GET /a/**", "/a") && !matches("POST /**", "/a"));
    }

    #[test]
    fn a_malformed_route_is_refused() {
        for route in ["/a", "GET a", "GET /a*", "GET /**/a", "GET /a?b=c", "GET /a/../b", "TRACE /"] {
            assert!(Route::try_from(route.to_owned()).is_err(), "{route}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, ..crate::seeded() })]

        #[test]
        fn an_allowed_path_stays_below_its_route_however_often_it_is_decoded(
            tail in r"(\.|\.\.|/|/|\\|;|a|%2e|%2E|%2f|%5c|%25|2e|2f){0,8}",
        ) {
            let url = url::Url::parse(&format!("http://a.service/open/{tail}")).unwrap();
            if check_path(url.path()).is_ok() && matches("GET /open/**", url.path()) {
                let mut path = url.path().to_owned();
                for _ in 0..6 {
                    path = percent_decode(path.as_bytes()).decode_utf8_lossy().into_owned();
                    let climbs = path.split(['/', '\\']).any(|segment| segment.split(';').next() == Some(".."));
                    prop_assert!(path.starts_with("/open/") && !climbs, "{path}");
                }
            }
        }
    }
}
