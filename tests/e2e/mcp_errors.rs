//! MCP requests that are unusual, malformed, too large or from the wrong robot, and calls that the host stops.

use std::io::Write;

use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Answer, Chatdock};
use serde_json::{Value, json};

use crate::mcp::{Piped, post, tool_call};
use crate::probe;
use crate::serve::{also_configure, gated_chat};
use crate::skills::{Chat, GROUP};

const MENTION: &str = "send-mention-message";
const PING: &str = r#"{"jsonrpc":"2.0","id":9,"method":"ping","params":null}"#;

#[test]
fn a_trailing_slash_and_any_accept_header_work() {
    let chatdock = Chatdock::new("");
    let served = chatdock.serve(&[]);
    for path in ["/mcp", "/mcp/"] {
        for accept in ["accept: application/json\r\n", "accept: */*\r\n", ""] {
            let mut stream = served.open_without_accept(path, &format!("{accept}content-length: {}", PING.len()));
            stream.write_all(PING.as_bytes()).unwrap();
            assert_eq!(Answer::read(stream).json(), json!({"jsonrpc": "2.0", "id": 9, "result": {}}));
        }
        assert_eq!(served.get(path).status, 405);
    }
}

#[test]
fn null_arguments_are_empty_arguments() {
    let chat = Chat::new(Fault::None);
    let (served, mut piped) = (chat.chatdock.serve(&[]), Piped::open(&chat.chatdock, &[], "2025-06-18"));
    let expected = post(&served, &tool_call("find-recent-chat-media", json!({}), json!({})));
    assert!(expected["result"]["content"][0]["text"].is_string(), "{expected}");
    let call = tool_call("find-recent-chat-media", Value::Null, Value::Null);
    piped.send(&call);
    for response in [post(&served, &call), piped.receive()] {
        assert_eq!(response, expected);
    }
    piped.close();
}

#[test]
fn a_rejected_request_gets_an_error_with_its_id_and_the_session_continues() {
    let chatdock = Chatdock::new("");
    let (served, mut piped) = (chatdock.serve(&[]), Piped::open(&chatdock, &[], "2025-06-18"));
    let oversized = json!({"name": MENTION, "arguments": {"content": "a".repeat(5 << 20), "id": 1}}).to_string();
    let many_values = json!({"name": MENTION, "arguments": {"mentions": vec![0; 30_000]}}).to_string();
    for (params, code, cause) in
        [(&*oversized, -32600, "4.0 MiB"), (&*many_values, -32600, "JSON values"), ("{'name': None}", -32700, "JSON")]
    {
        let members = format!(r#""jsonrpc":"2.0","method":"tools/call","params":{params}"#);
        for request in [format!(r#"{{"id":7,{members}}}"#), format!(r#"{{{members},"id":7}}"#)] {
            let mut stream = served.open("/mcp", &format!("content-length: {}", request.len()));
            stream.write_all(request.as_bytes()).unwrap();
            piped.send(&request);
            for response in [Answer::read(stream).json(), piped.receive()] {
                assert_eq!((&response["id"], &response["error"]["code"]), (&json!(7), &json!(code)), "{response}");
                assert!(response["error"]["message"].as_str().unwrap().contains(cause), "{response}");
            }
        }
    }

    let without_id = served.post("/mcp", "not JSON");
    assert_eq!((without_id.status, without_id.text.contains("-32700")), (400, true));
    for (line, id, code) in [("not JSON", Value::Null, -32700), (r#"{"id":8}"#, json!(8), -32600)] {
        piped.send(&line);
        let response = piped.receive();
        assert_eq!((&response["id"], &response["error"]["code"]), (&id, &json!(code)));
    }
    // Nothing answers a blank line, a malformed notification or a malformed response.
    for line in ["\r", r#"{"method":"notifications/cancelled","params":1}"#, r#"{"error":1}"#, PING] {
        piped.send(&line);
    }
    assert_eq!(piped.receive()["id"], 9);
    piped.close();
}

#[test]
fn a_stalled_request_gets_an_error_with_its_id() {
    let chatdock = Chatdock::new("");
    let served = chatdock.serve(&[]);
    let mut stalled = served.open("/mcp", "content-length: 1000");
    stalled.write_all(br#"{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"na"#).unwrap();
    let oversized_without_id = served.open("/mcp", "content-length: 99999999999");

    let response = Answer::read(stalled).json();
    assert!(response["id"] == "a" && response["error"].to_string().contains("did not arrive"), "{response}");
    Answer::read(oversized_without_id).assert_fails(413, "too-large", "MiB");
}

/// Calls as the robot `code`, and as another one.
fn assert_serves_only(chatdock: &Chatdock, code: &str) {
    let (served, mut piped) = (chatdock.serve(&[]), Piped::open(chatdock, &[], "2025-06-18"));
    for (caller, is_refused) in [("another", true), (code, false)] {
        let call = tool_call(MENTION, json!({"all": true}), json!({"FromWxID": GROUP, "RobotCode": caller}));
        piped.send(&call);
        for response in [post(&served, &call), piped.receive()] {
            assert_eq!(response["result"]["isError"], is_refused, "{response}");
            assert_eq!(response.to_string().contains("one server for each robot"), is_refused, "{response}");
        }
    }
    piped.close();
}

#[test]
fn a_call_from_another_robot_than_the_databases_is_refused_on_mariadb() {
    let (database, robot) = (Database::start(Engine::MariaDb), robot::start(Fault::None, []));
    let chatdock = Chatdock::new(&format!("{}services.wechat-robot.url = '{}'\n", database.config(), robot.url));
    assert_serves_only(&chatdock, chatdock_testkit::database::NAME);
    assert_eq!(robot::sent(&robot).len(), 2);
}

#[test]
fn a_call_from_another_robot_than_the_variables_is_refused() {
    let Chat { chatdock, robot, database: _database } = Chat::new(Fault::None);
    assert_serves_only(&chatdock.env([("ROBOT_CODE", "ours")]), "ours");
    assert_eq!(robot::sent(&robot).len(), 2);
}

#[test]
fn a_skill_that_the_host_stops_says_not_to_retry() {
    let chatdock = Chatdock::new("\n");
    chatdock.write("probe.wasm", probe::file("").bytes());
    chatdock.run(&["plugin", "add", "--yes", "probe.wasm"]).ok();
    also_configure(&chatdock, "limits.call_seconds = 1\n");
    let served = chatdock.serve(&[]);
    for action in [json!({"spin": {}}), json!({"panic": {"text": "bug"}})] {
        let result = post(&served, &tool_call("probe", action, json!({})))["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(result["isError"] == true && text.ends_with("may have arrived. Do not retry the call."), "{result}");
    }
}

#[test]
fn a_mention_that_the_robot_never_confirms_says_not_to_retry() {
    let (chat, _gate) = gated_chat();
    also_configure(&chat.chatdock, "limits.call_seconds = 3\n");
    let mut piped = Piped::open(&chat.chatdock, &[], "2025-06-18");
    piped.send(&tool_call(MENTION, json!({"all": true}), json!({})));
    let result = piped.receive()["result"].take();
    // The skill's own timeout is just before the deadline, so either it or the host reports the failure.
    let has_advice = ["不要重试", "Do not retry"].iter().any(|advice| result.to_string().contains(advice));
    assert!(result["isError"] == true && has_advice, "{result}");
    piped.close();
}
