//! The secrets that a call has touched, and how they are kept out of what it sees and says.

use std::sync::{Arc, Mutex, PoisonError};

use memchr::memmem;
use serde_json::Value;

use crate::Error;

/// A shorter part of a secret is not looked for by itself.
const MIN_PART_BYTES: usize = 8;
/// A shorter secret is [`Strength::Common`].
const MIN_WEAK_BYTES: usize = 6;
/// A shorter secret is never [`Strength::Strong`].
const MIN_STRONG_BYTES: usize = 12;
/// No word or everyday number is this long.
const KEY_BYTES: usize = 20;
/// What people give as the key of a local server that ignores it.
const PLACEHOLDER_SECRETS: [&str; 11] = [
    "anything",
    "localhost",
    "not-needed",
    "optional",
    "password",
    "placeholder",
    "required",
    "sk-no-key-required",
    "something",
    "whatever",
    "your-api-key",
];

/// How sure it is that an occurrence of a secret's text is the secret, and not a coincidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// `none`, `12345678`, or an account's id. Valid replies hold these too, so only errors and traces are masked.
    Common,
    /// `sk-1234` or `admin123`. A service's reply is unlikely to hold it, but a user's text may.
    Weak,
    /// A generated key, which never occurs by chance.
    Strong,
}

/// A growing list of secrets. Each is masked as `[secret-N]`, by its index in the list.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<Arc<Vec<Secret>>>>);

#[derive(Clone)]
struct Secret {
    text: String,
    strength: Strength,
}

impl Strength {
    fn estimate(secret: &str) -> Self {
        let stem = secret.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_word_and_number = secret.len() < KEY_BYTES && stem.bytes().skip(1).all(|c| c.is_ascii_lowercase());
        match secret.len() {
            _ if PLACEHOLDER_SECRETS.contains(&secret) || (is_word_and_number && stem.is_empty()) => Self::Common,
            ..MIN_WEAK_BYTES => Self::Common,
            MIN_STRONG_BYTES.. if !is_word_and_number => Self::Strong,
            _ => Self::Weak,
        }
    }
}

impl Secret {
    /// A plain word or number counts only as a whole: `13812345678` does not hold `12345678`.
    fn find_spans(&self, bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
        let is_same_class = |a: Option<&u8>, b: Option<&u8>| {
            a.zip(b).is_some_and(|(a, b)| {
                (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
            })
        };
        let text = self.text.as_bytes();
        let is_plain = self.strength < Strength::Strong
            && (text.iter().all(u8::is_ascii_digit) || text.iter().all(u8::is_ascii_alphabetic));
        memmem::find_iter(bytes, text).map(|start| (start, start + text.len())).filter(move |&(start, end)| {
            let follows_escape = matches!(bytes[..start], [.., b'%', _, _] | [.., b'\\', _]);
            let starts_word = follows_escape || !is_same_class(bytes[..start].last(), text.first());
            !is_plain || (starts_word && !is_same_class(text.last(), bytes.get(end)))
        })
    }
}

impl Secrets {
    /// Whether a parameter's or an option's name suggests a credential. Masking the others would spoil honest text.
    pub fn is_name_of_one(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        ["auth", "code", "credential", "key", "pass", "pwd", "secret", "sig", "token"]
            .iter()
            .any(|word| name.contains(word))
    }

    /// The segments of a URL's path that look like a key, as in a webhook's.
    pub fn in_path(path: &str) -> impl Iterator<Item = &str> {
        path.split('/').filter(|text| text.len() >= KEY_BYTES && text.contains(|c: char| c.is_ascii_digit()))
    }

    /// Adds a secret, its URL-encoded and JSON-escaped forms, and each long part that any escaping leaves whole.
    pub fn add(&self, secret: &str) {
        let mut list = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut push = |text: &str, strength| {
            if !text.is_empty() && !list.iter().any(|known| known.text == text) {
                Arc::make_mut(&mut list).push(Secret { text: text.to_owned(), strength });
            }
        };
        let strength = Strength::estimate(secret);
        push(secret, strength);
        let mut has_strong_part = false;
        let parts = secret.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        // Digits alone are an account's id, as in a Telegram token.
        for part in parts.filter(|part| part.len() >= MIN_PART_BYTES && !part.bytes().all(|c| c.is_ascii_digit())) {
            // A word, as in `Administrator@2024`, is also in valid replies.
            let is_strong = Strength::estimate(part) == Strength::Strong;
            push(part, if is_strong { Strength::Strong } else { Strength::Common });
            has_strong_part |= is_strong;
        }
        if !has_strong_part {
            push(&url::form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>(), strength);
            push(Value::from(secret).to_string().strip_circumfix('"', '"').unwrap_or_default(), strength);
        }
    }

    /// Adds an account's id, which users' files and valid replies may name.
    pub fn add_id(&self, id: &str) {
        let mut list = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let list = Arc::make_mut(&mut list);
        match list.iter_mut().find(|known| known.text == id) {
            Some(known) => known.strength = Strength::Common,
            None => list.extend((!id.is_empty()).then(|| Secret { text: id.to_owned(), strength: Strength::Common })),
        }
    }

    /// Masks every secret, however short: for errors, headers and traces.
    pub fn mask_text(&self, text: &str) -> String {
        self.mask_bytes(text.as_bytes(), Strength::Common)
            .map_or_else(|| text.to_owned(), String::from_utf8_lossy_owned)
    }

    /// Masks every secret in an error's message.
    pub fn mask_error(&self, error: &Error) -> Error {
        Error::new(error.kind(), self.mask_text(error.message()))
    }

    /// The masked bytes, if they hold a secret of at least `min_strength`.
    pub fn mask_bytes(&self, bytes: &[u8], min_strength: Strength) -> Option<Vec<u8>> {
        let list = self.list();
        let mut found = Vec::new();
        for (index, secret) in list.iter().enumerate().filter(|(_, secret)| secret.strength >= min_strength) {
            found.extend(secret.find_spans(bytes).map(|(start, end)| (start, end, index)));
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|&(start, end, _)| (start, std::cmp::Reverse(end)));
        let (mut masked, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for (start, end, index) in found {
            if end > done {
                masked.extend_from_slice(&bytes[done..start.max(done)]);
                masked.extend_from_slice(placeholder(index).as_bytes());
                done = end;
            }
        }
        masked.extend_from_slice(&bytes[done..]);
        Some(masked)
    }

    /// Masks each string in `json`, at any depth. Returns whether any was changed.
    pub fn mask_strings(&self, json: &mut Value, min_strength: Strength) -> bool {
        let mask_next = |is_changed, value| self.mask_strings(value, min_strength) | is_changed;
        match json {
            Value::String(text) => {
                let masked = self.mask_bytes(text.as_bytes(), min_strength);
                masked.map(|masked| *text = String::from_utf8_lossy_owned(masked)).is_some()
            }
            Value::Object(fields) => fields.values_mut().fold(false, mask_next),
            Value::Array(items) => items.iter_mut().fold(false, mask_next),
            _ => false,
        }
    }

    /// Puts the secrets back into a path that a service answered.
    pub fn unmask(&self, text: &str) -> String {
        self.list()
            .iter()
            .enumerate()
            .fold(text.to_owned(), |text, (index, secret)| text.replace(&placeholder(index), &secret.text))
    }

    /// The length of the longest, which is how far one can straddle two chunks.
    pub fn longest(&self) -> usize {
        self.list().iter().map(|secret| secret.text.len()).max().unwrap_or(0)
    }

    fn list(&self) -> Arc<Vec<Secret>> {
        Arc::clone(&self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn placeholder(index: usize) -> String {
    format!("[secret-{}]", index + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn secrets(list: &[&str]) -> Secrets {
        let secrets = Secrets::default();
        list.iter().for_each(|secret| secrets.add(secret));
        secrets
    }

    #[test]
    fn a_token_is_masked_whatever_became_of_its_colon() {
        let secrets = secrets(&["123456789:AAfake-token_1"]);
        let text = "/123456789:AAfake-token_1/a /123456789~AAfake-token_1/a %3AAAfake-token_1 id=123456789";
        let masked = secrets.mask_text(text);
        assert_eq!(masked, "/[secret-1]/a /123456789~[secret-2]/a %3A[secret-2] id=123456789");
        assert_eq!(secrets.unmask(&masked), text);
    }

    #[test]
    fn strength_follows_how_likely_a_coincidence_is() {
        for (expected, texts) in [
            (Strength::Common, &["a", "none", "anything", "12345678", "13812345678", "sk-no-key-required"][..]),
            (Strength::Weak, &["sk-1234", "admin123", "Password123456", "Abc@1234"]),
            (Strength::Strong, &["a3f9c27be01d", "sk-fake-model-key", "12345678901234567890"]),
        ] {
            texts.iter().for_each(|text| assert_eq!(Strength::estimate(text), expected, "{text}"));
        }
    }

    #[test]
    fn a_short_secret_is_masked_only_in_errors_and_only_as_a_whole_word() {
        let secrets = secrets(&["none", "anything", "12345678"]);
        assert_eq!(secrets.mask_bytes(b"none of anything, 12345678", Strength::Weak), None);
        assert_eq!(secrets.mask_text("bad key: none, nonetheless"), "bad key: [secret-1], nonetheless");
        assert_eq!(
            secrets.mask_text("13812345678 /bot12345678/ Bearer%2012345678"),
            "13812345678 /bot[secret-3]/ Bearer%20[secret-3]"
        );
    }

    #[test]
    fn a_word_in_a_password_is_left_in_valid_replies() {
        let secrets = secrets(&["Administrator@2024"]);
        assert_eq!(secrets.mask_bytes(b"ask the Administrator", Strength::Weak), None);
        assert!(secrets.mask_bytes(b"Administrator%402024", Strength::Strong).is_some());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_strong_secret_is_left_even_where_they_overlap(
            a in "[aB]{10,12}-B",
            b in "[aB]{10,12}-B",
            around in "[aB ]{0,20}",
        ) {
            let masked = secrets(&[&a, &b]).mask_text(&format!("{around}{a}{b}{around}{a}"));
            prop_assert!(!masked.contains(&a) && !masked.contains(&b), "{masked}");
        }

        #[test]
        fn a_secret_of_any_length_is_masked_in_an_error_however_it_is_quoted(secret in "[A-Z7-9@+/\"]{1,24}") {
            let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            let secrets = secrets(&[&secret]);
            for quoted in [&secret, &encoded, &Value::from(&*secret).to_string()] {
                let masked = secrets.mask_text(&format!("bad key: {quoted}."));
                prop_assert!(masked.contains("[secret-") && !masked.contains(quoted.as_str()), "{masked}");
            }
        }
    }
}
