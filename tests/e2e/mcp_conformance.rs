//! The official MCP conformance suite, against `/mcp`. `docs/mcp.md` says why some of it does not apply.

use std::collections::BTreeSet;
use std::fs;

use chatdock_testkit::robot::Fault;
use chatdock_testkit::{Output, Served, Server, respond, tool};
use serde_json::{Value, json};

use crate::skills::Chat;

/// How the names of the scenarios for features that we do not offer start.
const NOT_OFFERED: [&str; 21] = [
    "completion-",
    "elicitation-",
    "http-custom-header-",
    "input-required-result-",
    "json-schema-2020-12",
    "logging-",
    "prompts-",
    "resources-read-binary",
    "resources-subscribe",
    "resources-templates-read",
    "resources-unsubscribe",
    "server-session-lifecycle",
    "server-sse-",
    "tools-call-audio",
    "tools-call-elicitation",
    "tools-call-embedded-resource",
    "tools-call-image",
    "tools-call-mixed-content",
    "tools-call-sampling",
    "tools-call-with-logging",
    "tools-call-with-progress",
];

/// Single checks that need those features, inside scenarios that apply.
const NOT_TESTABLE: [&str; 5] = [
    "sep-2549-prompts-list-caching-hints",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
];

const IN_BOTH: [&str; 6] = [
    "dns-rebinding-protection",
    "resources-list",
    "resources-read-text",
    "tools-call-error",
    "tools-call-simple-text",
    "tools-list",
];

/// The suite has no token, and asks for its own server's tools and resources by name. This adds the token
/// and puts real names in their place. Answers pass unchanged.
fn adapter(served: &Served) -> Server {
    let (client, url, token) = (served.client.clone(), served.url.clone(), served.token.clone());
    Server::start(move |request| {
        let (mut headers, mut message, mut body) = (request.headers.clone(), request.json(), request.body);
        let stand_in = match message["params"]["name"].as_str().or(message["params"]["uri"].as_str()) {
            Some("test_simple_text") => Some(("name", "send-mention-message", Some(json!({"all": true})))),
            Some("test_error_handling") => Some(("name", "send-mention-message", Some(json!({"mention": "没有人"})))),
            Some("test://static-text") => Some(("uri", "skill://send-mention-message/SKILL.md", None)),
            _ => None,
        };
        if let Some((key, name, arguments)) = stand_in {
            message["params"][key] = name.into();
            arguments.into_iter().for_each(|arguments| message["params"]["arguments"] = arguments);
            headers.get_mut("mcp-name").into_iter().for_each(|header| *header = name.parse().unwrap());
            headers.remove("content-length");
            body = message.to_string().into();
        }
        let forwarded = client.request(request.method.parse().unwrap(), format!("{url}{}", request.path));
        let answer = forwarded.headers(headers).bearer_auth(&token).body(body).send();
        async move {
            let answer = answer.await.unwrap();
            let (status, headers) = (answer.status().as_u16(), answer.headers().clone());
            let mut response = respond::bytes(status, "text/plain", answer.bytes().await.unwrap());
            *response.headers_mut() = headers;
            response
        }
    })
}

/// Runs the whole suite. Every scenario must be one that passes, or one for a feature that is not offered.
fn assert_conforms(revision: &str, particular: &[&str]) {
    let chat = Chat::new(Fault::None);
    let served = chat.chatdock.serve(&[]);
    let (adapter, results) = (adapter(&served), chat.chatdock.home().join("results"));
    let mut suite = chat.chatdock.program(tool("conformance/node"));
    suite.arg(tool("conformance/node_modules/.bin/conformance")).args(["server", "--suite", "all"]);
    suite.args(["--url", &format!("{}/mcp", adapter.url), "--spec-version", revision, "--output-dir"]).arg(&results);
    let output = Output::from(suite.output().unwrap());

    let mut passed = BTreeSet::new();
    for folder in fs::read_dir(&results).unwrap_or_else(|_| panic!("{output:#?}")).map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let scenario = &name["server-".len()..name.len() - "-2000-01-01T00-00-00-000Z".len()];
        if NOT_OFFERED.iter().any(|start| scenario.starts_with(start)) {
            continue;
        }
        let checks: Vec<Value> = serde_json::from_slice(&fs::read(folder.path().join("checks.json")).unwrap()).unwrap();
        for check in checks.iter().filter(|check| !NOT_TESTABLE.iter().any(|id| check["id"] == *id)) {
            assert!(check["status"] != "FAILURE" && check["status"] != "WARNING", "{scenario}: {check:#}");
            passed.extend((check["status"] == "SUCCESS").then(|| scenario.to_owned()));
        }
    }
    assert_eq!(passed, IN_BOTH.iter().chain(particular).map(ToString::to_string).collect());
}

#[test]
fn the_current_revision_passes_with_mcp_conformance() {
    assert_conforms(
        "2026-07-28",
        &["caching", "http-header-validation", "sep-2164-resource-not-found", "server-stateless"],
    );
}

#[test]
fn the_revision_with_a_handshake_passes_with_mcp_conformance() {
    assert_conforms("2025-11-25", &["ping", "server-initialize"]);
}
