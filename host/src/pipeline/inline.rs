//! Decodes the bytes that an attachment carries inline.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::Result;
use crate::error::error;

/// OneBot's scheme for inline bytes.
const BASE64_SCHEME: &str = "base64://";
const DATA_SCHEME: &str = "data:";

/// Whether a URL holds the bytes itself.
pub(super) fn is_inline_url(url: &str) -> bool {
    strip_scheme(url, DATA_SCHEME).or_else(|| strip_scheme(url, BASE64_SCHEME)).is_some()
}

/// Decodes a `data:` URL, a `base64://` URL, or bare base64 in the standard or the URL-safe alphabet.
pub(super) fn decode_inline(text: &str) -> Result<Vec<u8>> {
    let base64 = match strip_scheme(text, DATA_SCHEME).and_then(|rest| rest.split_once(',')) {
        Some((head, body)) if head.trim_end().to_ascii_lowercase().ends_with("base64") => body,
        Some((_, body)) => return Ok(percent_decode_str(body).collect()),
        None => strip_scheme(text, BASE64_SCHEME).unwrap_or(text),
    };
    base64_simd::forgiving_decode_to_vec(&normalize_base64(base64))
        .map_err(|_| error!(InvalidInput, "the attachment's inline data is neither base64 nor a data: URL"))
}

/// The text in the standard alphabet, without percent-encoding. It is copied only if that changes it.
fn normalize_base64(text: &str) -> Cow<'_, [u8]> {
    if memchr::memchr3(b'%', b'-', b'_', text.as_bytes()).is_none() {
        return text.as_bytes().into();
    }
    let standardize = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    percent_decode_str(text).map(standardize).collect()
}

fn strip_scheme<'a>(text: &'a str, scheme: &str) -> Option<&'a str> {
    text.split_at_checked(scheme.len()).filter(|(start, _)| start.eq_ignore_ascii_case(scheme)).map(|(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use base64_simd::{STANDARD, URL_SAFE_NO_PAD};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn inline_data_comes_in_several_forms() {
        for text in ["aGk/", "aG\r\nk/", "aGk_", "base64://aGk/", "DATA:; BASE64 ,aGk%2F", "data:text/plain,hi%3F"] {
            assert_eq!(decode_inline(text).unwrap(), b"hi?", "{text}");
        }
        assert!(decode_inline("not base64!").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_encoding_gives_the_same_bytes(bytes: Vec<u8>) {
            let standard = STANDARD.encode_to_string(&bytes);
            let escaped: String = url::form_urlencoded::byte_serialize(standard.as_bytes()).collect();
            for text in [standard, URL_SAFE_NO_PAD.encode_to_string(&bytes), format!("data:;base64,{escaped}")] {
                prop_assert_eq!(&decode_inline(&text).unwrap(), &bytes);
            }
        }
    }
}
