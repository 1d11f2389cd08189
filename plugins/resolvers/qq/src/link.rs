//! A download link in a QQ message.

use std::time::Duration;

use chatdock_sdk::{Blob, Result, http};

/// The same as `hosts` in the manifest.
const QQ_HOSTS: [&str; 4] = ["multimedia.nt.qq.com.cn", "gchat.qpic.cn", "gxh.vip.qq.com", "*.ftn.qq.com"];

pub const BROWSER_HEADERS: [(&str, &str); 3] = [
    (
        "User-Agent",
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
    ),
    ("Accept", "*/*"),
    ("Referer", "https://im.qq.com/"),
];

/// An http(s) URL.
#[derive(PartialEq)]
pub struct Link(String);

impl Link {
    /// Undoes the escapes of a CQ string. Gives none for the local path that NapCat puts where it has no link.
    pub fn new(text: &str) -> Option<Self> {
        let escapes = [("&#44;", ","), ("&#91;", "["), ("&#93;", "]"), ("&amp;", "&")];
        let url = escapes.iter().fold(text.to_owned(), |url, (escape, plain)| url.replace(escape, plain));
        http::plain_authority(&url).map(|_| Self(url))
    }

    pub fn url(&self) -> &str {
        &self.0
    }

    pub fn is_on_qq(&self) -> bool {
        let host = http::plain_authority(&self.0).unwrap_or_default();
        QQ_HOSTS.iter().any(|listed| listed.strip_prefix('*').map_or(host == *listed, |parent| host.ends_with(parent)))
    }

    pub fn download(&self, time: Duration) -> Result<Blob> {
        let request = BROWSER_HEADERS.iter().fold(http::get(&self.0), |get, (name, value)| get.header(name, value));
        Ok(request.timeout(time).send()?.success()?.body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manifest_lists_the_same_hosts() {
        assert!(include_str!("../plugin.toml").contains(&format!("hosts = {QQ_HOSTS:?}\n")));
    }

    #[test]
    fn a_link_is_on_qq_only_if_no_parser_could_read_another_host() {
        let is_on_qq = |url| Link::new(url).is_some_and(|link| link.is_on_qq());
        assert!(is_on_qq("HTTPS://GCHAT.qpic.cn/a") && is_on_qq("https://sh.ftn.qq.com?a"));
        for url in [
            "https://gchat.qpic.cn.example/",
            "https://gchat.qpic.cn@a.example/",
            r"https://a.example\.ftn.qq.com/",
            "https://a.example#.ftn.qq.com/",
            "https://aftn.qq.com/",
            "https://gchat.qpic.cn:3000/",
            "file://gchat.qpic.cn/a",
            "/app/gchat.qpic.cn",
        ] {
            assert!(!is_on_qq(url), "{url}");
        }
    }

    #[test]
    fn an_ampersand_is_unescaped_last() {
        assert_eq!(Link::new("http://a/?b&#44;c&amp;d&amp;#44;").unwrap().url(), "http://a/?b,c&d&#44;");
    }
}
