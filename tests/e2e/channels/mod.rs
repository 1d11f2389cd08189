//! The built-in resolvers, against fakes of their channels.

mod feishu;
mod qq;
mod qq_identity;
mod qq_timeouts;
mod telegram;
mod transient_failures;
mod web;

use chatdock_testkit::{Chatdock, Output, Server, media};
use serde_json::{Value, json};

/// Lets a public URL be one of the test's own servers.
const ALLOW_LOOPBACK: &str = "network.allow_addresses = ['127.0.0.1/32']\n";

/// Runs one resolver alone, with a trace.
fn run(chatdock: &Chatdock, resolver: &str, attachment: &Value) -> Output {
    chatdock.run(&["run", "--trace", resolver, &attachment.to_string()])
}

/// The bytes that a resolver's run gave.
#[track_caller]
fn bytes(output: &Output) -> Vec<u8> {
    media::from_data_url(output.json()["url"].as_str().unwrap()).1
}

/// A message whose attachments are saved, so that they are fetched with no model at hand.
pub fn message(channel: &str, attachments: &[Value]) -> Value {
    let session = json!({"session_id": "s", "session_type": "private"});
    json!({"channel": channel, "content": "看", "attachments": attachments, "workspace_context": session})
}

/// The bytes that were saved for the attachment at `index`.
#[track_caller]
pub fn saved(result: &Value, index: usize) -> Vec<u8> {
    let path = result["outcomes"][index]["workspace_path"].as_str();
    std::fs::read(path.unwrap_or_else(|| panic!("nothing was saved: {result:#}"))).unwrap()
}

/// The path of each request that a server received.
fn paths(server: &Server) -> Vec<String> {
    server.received().into_iter().map(|request| request.path).collect()
}
