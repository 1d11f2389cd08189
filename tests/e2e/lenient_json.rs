//! JSON as JavaScript and Python write it, through every entry point.

use std::collections::BTreeSet;

use chatdock::Request;
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, media};
use serde_json::{Value, json};

use crate::mcp::Piped;
use crate::skills::Chat;

/// The result of the same request from the command line and from the HTTP API, as text.
fn process_both_ways(chatdock: &Chatdock, request: &str) -> [String; 2] {
    let response = chatdock.serve(&[]).post("/v1/process", request);
    assert_eq!(response.status, 200, "{response:?}");
    [chatdock.run_with_input(&["process"], request).ok().to_owned(), response.text]
}

#[test]
fn a_message_keeps_its_text_and_large_integers_beside_unpaired_surrogates_and_nan() {
    let request = r#"{"content": "\ud83d\ude00 NaN \\ud83d \ud83d", "score": NaN, "attachments": [
        {"name": "\ude00", "ratio": -Infinity, "id": 18446744073709551617, "ids": [1.5, {"a": -9223372036854775809}]}]}"#;
    let attachment = r#"{"name":"�","ratio":null,"id":18446744073709551617,"ids":[1.5,{"a":-9223372036854775809}]}"#;
    let expected = format!(r#"{{"content":"😀 NaN \\ud83d �","attachments":[{attachment}],"#);
    for result in process_both_ways(&Chatdock::new(""), request) {
        assert!(result.starts_with(&expected), "{result}");
    }
    let parsed = Request::from_json(request.as_bytes()).unwrap();
    assert_eq!(serde_json::to_string(&parsed.attachments[0]).unwrap(), attachment);
}

#[test]
fn numeric_session_ids_above_64_bits_have_the_directory_of_their_digits() {
    let (chatdock, data) = (Chatdock::new(""), media::base64(b"hello"));
    let mut paths = BTreeSet::new();
    for id in ["18446744073709551617", "18446744073709551618", r#""18446744073709551618""#] {
        let session = format!(r#"{{"session_id": {id}, "session_type": "group"}}"#);
        let request = format!(r#"{{"attachments": [{{"data": "{data}"}}], "workspace_context": {session}}}"#);
        for result in process_both_ways(&chatdock, &request) {
            let path = result.parse::<Value>().unwrap()["outcomes"][0]["workspace_path"].as_str().unwrap().to_owned();
            assert!(path.contains(&format!("/group/{}/", id.trim_matches('"'))), "{path}");
            paths.insert(path);
        }
    }
    assert_eq!(paths.len(), 2);
}

#[test]
fn a_skill_gets_a_replacement_character_for_half_an_emoji() {
    let (chat, name) = (Chat::new(Fault::None), "send-mention-message");
    let (served, mut piped) = (chat.chatdock.serve(&[]), Piped::open(&chat.chatdock, &[], "2025-06-18"));
    let arguments = r#"{"all": true, "content": "好\ud83d"}"#;
    let params = format!(r#"{{"name": "{name}", "arguments": {arguments}, "_meta": {{"score": NaN}}}}"#);
    let call = format!(r#"{{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {params}}}"#);

    chat.chatdock.run(&["run", name, "--json", arguments]).ok();
    served.post(&format!("/v1/skills/{name}"), format!(r#"{{"arguments": {arguments}}}"#)).json();
    served.post("/mcp", &call).json();
    piped.send(&call);
    piped.receive();
    let contents: Vec<_> = robot::sent(&chat.robot).into_iter().map(|mut sent| sent["content"].take()).collect();
    assert_eq!(contents, vec![json!("好\u{fffd}"); 4]);
    piped.close();
}

#[test]
fn a_single_attachment_is_parsed_leniently() {
    let chatdock = Chatdock::new("");
    let attachment = format!(r#"{{"name": "\ud83d", "size": NaN, "data": "{}"}}"#, media::base64(&media::png(1)));
    assert_eq!(chatdock.run(&["run", "web", &attachment]).json()["mime_type"], "image/png");
    assert_eq!(chatdock.serve(&[]).post("/v1/resolve", &attachment).json()["mime_type"], "image/png");
}
