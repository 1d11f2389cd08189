//! What a manifest asks for, in the words that an operator approves.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Serialize;

use super::built_in;
use crate::manifest::{ContextKey, Definition};
use crate::{Manifest, PluginFile, text};

/// One thing that a plugin asks to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Ask {
    /// What it is, in plain words.
    pub text: String,
    /// Whether it reaches past the calling chat or may expose a secret, and so deserves a second look.
    pub broad: bool,
}

/// As a line of a list, which starts with `!` if it is broad.
impl fmt::Display for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.broad { '!' } else { '-' }, self.text)
    }
}

/// Only these manifests are trusted to say which column of a table, or which field of a route, names the chat.
static TRUSTED: LazyLock<Vec<PluginFile>> = LazyLock::new(|| built_in::files().unwrap_or_default());

/// Parts of a column's name that suggest a credential, or a document that can contain one.
const SECRET_SUBSTRINGS: [&str; 14] = [
    "authorization",
    "base_url",
    "config",
    "cookie",
    "credential",
    "dsn",
    "header",
    "passphrase",
    "passw",
    "pwd",
    "secret",
    "setting",
    "token",
    "webhook",
];
/// These count only at the end of a word, so that `author` and `keyword` do not match.
const SECRET_SUFFIXES: [&str; 4] = ["auth", "key", "keys", "pass"];

fn may_hold_secret(column: &str) -> bool {
    let column = column.to_lowercase();
    let mut words = column.split(|c: char| !c.is_alphabetic());
    SECRET_SUBSTRINGS.iter().any(|part| column.contains(part))
        || words.any(|word| SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix)))
}

/// Whether `scope` names the conversation, and does so in each column in which a built-in plugin does.
fn is_scoped_to_chat(table: &str, scope: &BTreeMap<String, ContextKey>) -> bool {
    let names_chat = |key: &ContextKey| *key == ContextKey::Conversation;
    let tables = TRUSTED.iter().flat_map(|file| &file.manifest().tables);
    // Some databases ignore the letter case of a table's name.
    let scopes = tables.filter(|(name, _)| name.eq_ignore_ascii_case(table)).flat_map(|(_, grant)| &grant.scope);
    let mut required = scopes.filter(|(_, key)| names_chat(key));
    scope.values().any(names_chat) && required.all(|(column, key)| scope.get(column) == Some(key))
}

fn find_built_in_definition(service: &str) -> Option<&'static Definition> {
    let grants = TRUSTED.iter().filter_map(|file| file.manifest().services.get(service));
    grants.map(|grant| &grant.definition).find(|definition| !definition.is_empty())
}

impl Manifest {
    /// All that this plugin may do once it is approved.
    pub fn asks(&self) -> Vec<Ask> {
        let mut asks = Vec::new();
        let mut ask = |text: String, broad| asks.push(Ask { text: text::one_line(&text), broad });
        let bound = |(name, key): (&String, &ContextKey)| format!("{name} is the calling {key}");

        for (table, grant) in &self.tables {
            let rows = if grant.scope.is_empty() {
                "the rows of EVERY chat".to_owned()
            } else {
                format!("only rows where {}", text::list(grant.scope.iter().map(bound)))
            };
            let secret_columns: Vec<_> = grant.columns.iter().filter(|column| may_hold_secret(column)).collect();
            let warning = match secret_columns.as_slice() {
                [] => String::new(),
                columns => format!("; {} may hold a SECRET", text::list(columns)),
            };
            let is_broad = !secret_columns.is_empty() || !is_scoped_to_chat(table, &grant.scope);
            ask(format!("read {} from the table {table}: {rows}{warning}", text::list(&grant.columns)), is_broad);
        }
        for (service, grant) in &self.services {
            let place = grant.definition.url.as_ref().map(|url| format!(" ({url})")).unwrap_or_default();
            let content = if grant.pin.is_empty() {
                "with ANY content".to_owned()
            } else {
                format!("only where {}", text::list(grant.pin.iter().map(bound)))
            };
            let built_in =
                find_built_in_definition(service).filter(|known| grant.definition.find_conflict(known).is_none());
            let definition = built_in.unwrap_or(&grant.definition);
            for route in &grant.routes {
                let recipient = built_in.and_then(|known| known.recipients.get(route));
                let within_chat =
                    recipient.and_then(|pointer| grant.pin.get(pointer)) == Some(&ContextKey::Conversation);
                let warning = if within_chat || grant.pin.is_empty() { "" } else { "; this may still reach ANY chat" };
                ask(format!("send {route} to the service {service}{place}, {content}{warning}"), !within_chat);
            }
            if let Some(path) = &grant.definition.check {
                ask(format!("have `chatdock doctor` send GET {path} to the service {service}{place}"), false);
            }
            if let keys @ [_, ..] = grant.definition.settings.as_slice() {
                ask(format!("read {} of services.{service}", text::list(keys)), false);
            }
            if let keys @ [_, ..] = definition.secret_keys() {
                let carried = if definition.from_attachment { ", or an attachment's own," } else { "" };
                ask(
                    format!(
                        "have the host present {} of services.{service}{carried} to that service",
                        text::list(keys)
                    ),
                    false,
                );
            }
        }
        for host in &self.hosts {
            ask(format!("send any request to {host}"), true);
        }
        if self.public_web {
            ask("fetch from ANY address on the public web".to_owned(), true);
        }
        for folder in &self.folders {
            ask(format!("read any file in the folder {folder}"), true);
        }
        asks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_or_scope_that_holds_nothing_in_stands_out() {
        let robot = "[services.wechat-robot]\nroutes = ['POST /api/v1/robot/message/send/text']";
        for (lines, broad) in [
            (format!("{robot}\npin = {{ '/to_wxid' = 'sender' }}"), true),
            (format!("{robot}\npin = {{ '/note' = 'conversation' }}"), true),
            (
                "[services.mine]\nurl = 'https://a.example'\nroutes = ['POST /']\npin = { '/to' = 'conversation' }"
                    .into(),
                true,
            ),
            ("tables.messages = { columns = ['id'], scope.from_wxid = 'conversation' }".into(), false),
            ("tables.messages = { columns = ['id'], scope.content = 'conversation' }".into(), true),
            ("tables.Messages = { columns = ['id'], scope.content = 'conversation' }".into(), true),
        ] {
            assert_eq!(Manifest::example(&lines).unwrap().asks()[0].broad, broad, "{lines}");
        }
    }

    #[test]
    fn secret_columns_are_recognised_by_name() {
        for column in ["chat_api_key", "apiKey", "API_KEY2", "tts_settings", "password_hash", "basic_auth"] {
            assert!(may_hold_secret(column), "{column}");
        }
        for column in ["author", "keyword", "country_code", "signature", "passenger", "attachment_url"] {
            assert!(!may_hold_secret(column), "{column}");
        }
    }

    #[test]
    fn a_route_of_a_known_service_says_whose_secret_it_uses() {
        let asks = Manifest::example("services.telegram.routes = ['POST /bot/sendMessage']").unwrap().asks();
        assert!(asks[1].text.contains("bot_token of services.telegram"), "{asks:?}");
    }
}
