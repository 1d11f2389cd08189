//! MCP over both transports: with the official client, and by hand as the WeChat robot speaks it.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Answer, Chatdock, Output, Served, Server, binary, media, repository, respond, tool};
use serde_json::{Value, json};

use crate::serve::{add_vision, data_url, gated_chat, serve_singly, wait_for_robot};
use crate::skills::{ASKER, Chat, GROUP};

const MENTION: &str = "send-mention-message";

/// Takes the context out of the chat's variables, so that only `_meta` can give the right one.
fn without_context(chat: Chat) -> Chat {
    Chat { chatdock: chat.chatdock.env([("ROBOT_FROM_WX_ID", ""), ("ROBOT_SENDER_WX_ID", "")]), ..chat }
}

pub fn tool_call(name: &str, arguments: Value, meta: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": name, "arguments": arguments, "_meta": meta}})
}

pub fn post(served: &Served, message: &Value) -> Value {
    let request = served.request("POST", "/mcp").header("content-type", "application/json");
    let request =
        request.header("accept", "application/json, text/event-stream").header("mcp-protocol-version", "2025-06-18");
    Answer::to(request.body(message.to_string())).json()
}

/// `chatdock mcp`, with its session open.
pub struct Piped(pub Child, BufReader<std::process::ChildStdout>);

impl Piped {
    pub fn open(chatdock: &Chatdock, flags: &[&str], revision: &str) -> Self {
        let mut command = chatdock.command(&[&["mcp"], flags].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut piped = Self(child, stdout);
        let params =
            json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "robot", "version": "1"}});
        piped.send(&json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}));
        assert_eq!(piped.receive()["result"]["protocolVersion"], revision);
        piped.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        piped
    }

    pub fn send(&mut self, message: &impl Display) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn receive(&mut self) -> Value {
        self.1.by_ref().lines().next().unwrap().unwrap().parse().unwrap()
    }

    /// Closes its input, and gives its log.
    pub fn close(self) -> String {
        let output = Output::from(self.0.wait_with_output().unwrap());
        output.ok();
        output.stderr
    }
}

#[test]
fn the_official_client_lists_and_calls_over_both_transports_with_python_tools() {
    let chat = without_context(Chat::new(Fault::None));
    let _vision = add_vision(&chat.chatdock);
    let served = chat.chatdock.serve(&[]);
    let meta = json!({"chatdock/conversation": GROUP, "chatdock/sender": ASKER});
    let calls = json!([
        {"name": MENTION, "arguments": {"mention": "张三", "ended": true}, "meta": meta},
        {"name": "find-recent-chat-media", "arguments": {"media_type": "image"}, "meta": meta},
        {"name": "describe_attachment", "arguments": {"url": data_url(&media::png(1))}},
        {"name": MENTION, "arguments": {"all": true}},
        {"name": MENTION, "arguments": {"all": true, "conversation": GROUP, "_meta": meta}},
    ]);
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        for mut job in
            [json!({"command": binary()}), json!({"url": served.url.clone() + "/mcp", "token": served.token})]
        {
            (job["mode"], job["calls"]) = (mode.into(), calls.clone());
            let mut client = chat.chatdock.program(tool("python/bin/python"));
            client.arg(repository().join("tests/clients/mcp_client.py")).arg(job.to_string());
            let seen = Output::from(client.output().unwrap()).json();
            assert_eq!(seen["revision"], revision);

            let tools = seen["tools"].as_array().unwrap();
            let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
            assert_eq!(names, ["find-recent-chat-media", MENTION, "describe_attachment"]);
            for schema in tools.iter().map(|tool| &tool["inputSchema"]) {
                assert!(schema["type"] == "object" && schema["properties"].is_object(), "{schema}");
                assert!(!schema.to_string().contains("Of\"") && !schema.to_string().contains("null"), "{schema}");
            }
            assert_eq!(
                seen["resources"][1]["text"],
                include_str!("../../plugins/skills/send-mention-message/SKILL.md")
            );
            let text = |index: usize| seen["results"][index]["content"][0]["text"].as_str().unwrap();
            assert_eq!(
                (text(0), &seen["results"][0]["structuredContent"]["ended"]),
                ("艾特消息发送成功", &json!(true))
            );
            assert!(text(1).contains("https://cdn.example.com/image/1.png") && text(2).starts_with("内容"), "{seen}");
            assert!(seen["results"][3]["isError"] == true && text(3).contains("no conversation"), "{seen}");
            assert_eq!(seen["results"][4]["isError"], true);
        }
    }
    assert_eq!(robot::sent(&chat.robot).len(), 4);
}

#[test]
fn ended_ends_the_robots_turn_and_its_password_is_not_logged() {
    let chat = Chat::new(Fault::None);
    let meta = json!({"FromWxID": GROUP, "SenderWxID": ASKER, "DBPassword": "hunter2", "RobotID": 1, "KnowledgeBaseCodes": null});
    let flags = ["--conversation", "other@chatroom"];
    let (served, mut piped) = (chat.chatdock.serve(&flags), Piped::open(&chat.chatdock, &flags, "2024-11-05"));
    let ending = json!({"is_call_tool_result": true, "action_type": 3});
    for (arguments, structured, is_error) in [
        (json!({"mention": "张三", "ended": true}), ending, false),
        (json!({"mention": "张三"}), Value::Null, false),
        (json!({"mention": "没有人", "ended": true}), Value::Null, true),
    ] {
        let call = tool_call(MENTION, arguments, meta.clone());
        piped.send(&call);
        for answer in [post(&served, &call), piped.receive()] {
            assert_eq!(
                (&answer["result"]["structuredContent"], &answer["result"]["isError"]),
                (&structured, &json!(is_error))
            );
        }
    }

    // Only a call that names no chat gets the server's. One that names it badly gets none.
    post(&served, &tool_call(MENTION, json!({"all": true}), json!({})));
    let badly = post(&served, &tool_call(MENTION, json!({"all": true}), json!({"chatdock/conversation": [GROUP]})));
    assert_eq!(badly["result"]["isError"], true);
    let chats: Vec<_> = robot::sent(&chat.robot).into_iter().map(|mut message| message["to_wxid"].take()).collect();
    assert_eq!(chats, [GROUP, GROUP, GROUP, GROUP, "other@chatroom"]);
    assert_eq!(post(&served, &tool_call("image", json!({}), json!({})))["error"]["code"], -32602);

    let logs = json!(served.calls(6)).to_string() + &piped.close();
    assert!(logs.contains(r#""route":"stdio""#) && !logs.contains("hunter2") && !logs.contains(GROUP), "{logs}");
}

#[test]
fn the_model_can_have_only_public_urls_described() {
    let private = Server::answering(|_| respond::bytes(200, "image/png", media::png(1)));
    let chatdock = Chatdock::new(&format!("folders.uploads.path = '.'\nservices.web.url = '{}'\n", private.url));
    let (vision, file) = (add_vision(&chatdock), chatdock.write("a.png", media::png(1)));
    let (served, path) = (chatdock.serve(&[]), file.to_str().unwrap());
    for arguments in [
        json!({"url": path}),
        json!({"url": format!("file://{path}")}),
        json!({"url": format!("{}/a.png", private.url)}),
        json!({"url": "http://web.service/a.png"}),
        json!({"url": "/a.png", "source": "web", "channel": "web", "path": path}),
        json!({"source": "web", "path": path}),
    ] {
        let answer = post(&served, &tool_call("describe_attachment", arguments, json!({})));
        assert_eq!(answer["result"]["isError"], true, "{answer}");
    }
    assert!(private.received().is_empty() && vision.received().is_empty());
}

#[test]
fn a_client_that_hangs_up_or_cancels_stops_the_plugin() {
    let call = tool_call(MENTION, json!({"all": true}), json!({}));
    let (chat, _gate) = gated_chat();
    let served = serve_singly(&chat);
    let waiting = served.start_post("/mcp", &call);
    wait_for_robot(&chat);
    drop(waiting);
    assert_eq!(served.calls(1)[0]["outcome"], "cancelled");

    let (chat, _gate) = gated_chat();
    let mut piped = Piped::open(&chat.chatdock, &[], "2025-06-18");
    piped.send(&call);
    wait_for_robot(&chat);
    piped.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}));
    let logged = BufReader::new(piped.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(logged.contains(r#""outcome":"cancelled""#), "{logged}");
    piped.close();
}

#[test]
fn a_signal_lets_a_running_call_answer_over_stdio() {
    let (chat, gate) = gated_chat();
    let mut piped = Piped::open(&chat.chatdock, &[], "2025-03-26");
    piped.send(&tool_call(MENTION, json!({"all": true}), json!({})));
    wait_for_robot(&chat);
    rustix::process::kill_process(rustix::process::Pid::from_child(&piped.0), rustix::process::Signal::TERM).unwrap();
    let logged = BufReader::new(piped.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(logged.contains("stopping"), "{logged}");
    gate.add_permits(1);
    assert_eq!(piped.receive()["result"]["content"][0]["text"], "艾特所有人消息发送成功");
    piped.close();
}
