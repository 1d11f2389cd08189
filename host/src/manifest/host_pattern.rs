//! A listed host: `api.example`, `*.cdn.example` for all below it, either with a port.

use std::fmt;

use serde::Deserialize;
use url::{Host, Url};

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HostPattern {
    host: Host,
    subdomains: bool,
    /// Without one, the usual port of each scheme.
    port: Option<u16>,
}

impl HostPattern {
    pub fn matches(&self, url: &Url) -> bool {
        let port_fits = self.port.map_or(url.port().is_none(), |port| url.port_or_known_default() == Some(port));
        port_fits
            && match (&self.host, url.host()) {
                (Host::Domain(parent), Some(Host::Domain(name))) if self.subdomains => {
                    name.strip_suffix(parent).is_some_and(|below| below.ends_with('.'))
                }
                (host, Some(other)) => other == *host,
                (_, None) => false,
            }
    }

    /// Whether it names an address, or this machine, rather than a name that DNS could point anywhere.
    pub fn is_address(&self) -> bool {
        !matches!(&self.host, Host::Domain(name) if name != "localhost")
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let wrong =
            || format!("the host {text:?} must look like api.example.com or *.example.com, with an optional :port");
        let rest = text.strip_prefix("*.");
        let (subdomains, rest) = (rest.is_some(), rest.unwrap_or(&text));
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port.parse().map_err(|_| wrong())?)),
            _ => (rest, None),
        };
        let host = Host::parse(host).map_err(|_| wrong())?;
        let is_sound = match &host {
            Host::Domain(name) => !name.contains('*') && (!subdomains || name.trim_matches('.').contains('.')),
            _ => !subdomains,
        };
        if is_sound { Ok(Self { host, subdomains, port }) } else { Err(wrong()) }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, url: &str) -> bool {
        HostPattern::try_from(pattern.to_owned()).unwrap().matches(&url.parse().unwrap())
    }

    #[test]
    fn a_host_matches_only_itself_on_its_port() {
        assert!(matches("API.example", "https://api.EXAMPLE/x") && matches("[::1]:81", "http://[::1]:81"));
        assert!(matches("a.example:443", "https://a.example"));
        for url in ["http://api.example:81", "http://api.example@b.example", "http://x.api.example"] {
            assert!(!matches("api.example", url), "{url}");
        }
        for pattern in ["*", "*.com", "a.*.example", "https://a.example", "a.example/x", "*.10.0.0.1", ""] {
            assert!(HostPattern::try_from(pattern.to_owned()).is_err(), "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_wildcard_matches_only_names_below_it(label in "[a-w]{1,5}") {
            let is_listed = |host: String| matches("*.cdn.example", &format!("https://{host}/"));
            let (below, glued, above) = (format!("{label}.cdn.example"), format!("{label}cdn.example"), format!("a.cdn.example.{label}"));
            prop_assert!(is_listed(below) && !is_listed(glued) && !is_listed(above));
        }
    }
}
