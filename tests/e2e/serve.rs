//! `chatdock serve`: the HTTP API, its bounds, its log and its shutdown.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Answer, Chatdock, Served, Server, binary, eventually, media, model, respond, tool};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::mcp::tool_call;
use crate::skills::{ASKER, Chat, GROUP};

const MENTION: &str = "/v1/skills/send-mention-message";

fn mention(name: &str) -> Value {
    json!({"arguments": {"mention": name, "content": "私密的话"}, "context": {"conversation": GROUP, "sender": ASKER}})
}

pub fn data_url(bytes: &[u8]) -> String {
    format!("data:image/png;base64,{}", media::base64(bytes))
}

/// Adds lines to an installation's configuration.
pub fn also_configure(chatdock: &Chatdock, lines: &str) {
    chatdock.configure(&(std::fs::read_to_string(chatdock.home().join("chatdock.toml")).unwrap() + lines));
}

/// Gives an installation a vision model.
pub fn add_vision(chatdock: &Chatdock) -> Server {
    let vision = model::start(Duration::ZERO);
    also_configure(chatdock, &format!("services.{}", model::config("vision", &vision)));
    vision
}

/// A chat whose robot answers a request only for a permit of the gate.
pub fn gated_chat() -> (Chat, Arc<Semaphore>) {
    let (robot, gate) = Server::gated(|_| respond::json(200, json!({"code": 200, "message": "", "data": null})));
    (Chat::with_robot(robot), gate)
}

pub fn wait_for_robot(chat: &Chat) {
    eventually("the plugin has reached the robot", || !chat.robot.received().is_empty());
}

#[test]
fn a_skill_runs_for_the_context_beside_its_arguments() {
    let chat = Chat::new(Fault::None);
    let served = chat.chatdock.serve(&["--conversation", "other@chatroom"]);
    let mut call = mention("张三");
    call["arguments"]["ended"] = true.into();
    let reply = served.post(MENTION, &call).json();
    assert_eq!((&reply["text"], &reply["ended"]), (&json!("艾特消息发送成功"), &json!(true)));
    assert_eq!(robot::sent(&chat.robot), [json!({"to_wxid": GROUP, "content": "私密的话", "at": reply["data"]["at"]})]);

    // With no context of its own, a call has the server's. Its arguments cannot name one.
    served.post(MENTION, json!({"arguments": {"mention": "张三"}})).assert_fails(404, "not-found", "张三");
    let smuggled = json!({"arguments": {"mention": "张三", "conversation": GROUP, "context": {"conversation": GROUP}}});
    served.post(MENTION, smuggled).assert_fails(400, "invalid-input", "conversation");
    served.post(MENTION, json!({"conversation": GROUP})).assert_fails(400, "invalid-input", "unknown field");
    served.post(MENTION, json!({"arguments": []})).assert_fails(400, "invalid-input", "参数格式错误");
    served.post("/v1/skills/send-mention", json!({})).assert_fails(404, "unknown-plugin", "send-mention-message");
    served.post("/v1/skills/image", json!({})).assert_fails(404, "unknown-plugin", "not a skill");
    assert_eq!(robot::sent(&chat.robot).len(), 1);
}

#[test]
fn the_pipeline_is_served_whole_and_by_stage() {
    let chatdock = Chatdock::new("\n");
    let _vision = add_vision(&chatdock);
    let (served, png) = (chatdock.serve(&[]), media::png_of_side(1, 400));
    let attachment = json!({"type": "image", "url": data_url(&png)});

    let request = json!({"content": "看", "attachments": [attachment, 7]});
    let processed = served.post("/v1/process", format!("\u{feff}{request}")).json();
    let text = served.post("/v1/describe", &attachment).json()["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("内容"), "{text}");
    assert_eq!(processed["content"], format!("[图片1描述]: {text}\n\n用户消息: 看"));
    assert_eq!((&processed["attachments"], &processed["outcomes"][1]["status"]), (&json!([7]), &json!("failed")));
    let resolved = served.post("/v1/resolve", json!({"data": media::base64(&png)})).json();
    assert_eq!(resolved, json!({"url": data_url(&png), "mime_type": "image/png"}));

    let line = &served.calls(3)[0];
    assert_eq!((&line["runs"][0]["plugin"], &line["warnings"]), (&json!("image"), &json!(1)));
    assert_eq!(served.metric(r#"chatdock_attachments_total{status="described"}"#), 1.0);
    let plugins = served.get("/v1/plugins").json();
    let skill = plugins["plugins"].as_array().unwrap().iter().find(|plugin| plugin["name"] == "send-mention-message");
    assert_eq!(skill.unwrap()["arguments"]["properties"]["all"]["type"], "boolean");
}

#[test]
fn all_but_the_health_check_needs_the_token() {
    let chatdock = Chatdock::new("").env([("CHATDOCK_TOKEN", "open-sesame")]);
    let served = chatdock.serve(&[]);
    let with = |path: &str, authorization: &str| {
        Answer::to(served.client.get(format!("{}{path}", served.url)).header("authorization", authorization))
    };
    for path in ["/v1/plugins", "/v1/process", "/openapi.json", "/metrics", "/mcp", "/nowhere", "/healthz/"] {
        for wrong in ["", "Bearer", "Bearer open-sesam", "Bearer open-sesame2", "Basic open-sesame", "open-sesame"] {
            let answer = with(path, wrong);
            answer.assert_fails(401, "denied", "Authorization: Bearer");
            assert_eq!(answer.headers["www-authenticate"], "Bearer");
        }
    }
    assert_eq!([with("/healthz", "").status, with("/v1/plugins", "bearer  open-sesame").status], [200; 2]);
    served.get("/nowhere").assert_fails(404, "not-found", "no such route");
    served.get("/v1/process").assert_fails(405, "unsupported", "another method");
    served.calls(42);
    assert!(!served.log().contains("open-sesam") && !chatdock.home().join("token").exists());
}

#[test]
fn a_token_is_made_once_and_kept_private() {
    let chatdock = Chatdock::new("").env([("CHATDOCK_TOKEN", " ")]);
    let [first, second] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| chatdock.serve(&[]))).map(|start| start.join().unwrap())
    });
    assert_eq!((first.token.len(), &first.token), (64, &second.token));
    assert_eq!([first.get("/metrics").status, second.get("/metrics").status], [200; 2]);
    assert!(!first.log().contains(&first.token));

    let file = chatdock.home().join("token");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let start = || chatdock.run(&["serve", "--listen", first.url.trim_start_matches("http://")]);
    start().assert_fails(2, "cannot listen on");
    std::fs::write(&file, "\r\n").unwrap();
    start().assert_fails(2, "must hold one word");
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o644)).unwrap();
    start().assert_fails(2, "chmod 600");
}

#[test]
fn a_bad_body_is_refused_with_its_cause() {
    let chatdock = Chatdock::new("limits.attachment_mib = 2");
    let served = chatdock.serve(&[]);
    served.post("/v1/process", r#"{"content": "#).assert_fails(400, "invalid-input", "line 1 column 12");
    served.post("/v1/process", "[]").assert_fails(400, "invalid-input", "expected a JSON object");
    served.post("/v1/resolve", format!(r#"{{"a":{}"#, "[".repeat(9000))).assert_fails(
        400,
        "invalid-input",
        "recursion",
    );
    for path in ["/v1/process", MENTION, "/mcp"] {
        let crumbs = format!(r#"{{"attachments":[{}0]}}"#, "0,".repeat(1_000_000));
        served.post(path, crumbs).assert_fails(413, "too-large", "JSON values");
    }
    for path in ["/v1/process", MENTION] {
        // Refused by its length alone, before a byte of it is sent.
        Answer::read(served.open(path, "content-length: 99999999999")).assert_fails(413, "too-large", "MiB");
    }

    // A client that sends all before it reads still gets its answer, with a length or without.
    let megabyte = " ".repeat(1 << 20);
    for (header, piece) in [
        ("content-length: 33554432", megabyte.clone()),
        ("transfer-encoding: chunked", format!("100000\r\n{megabyte}\r\n")),
    ] {
        let mut stream = served.open("/v1/process", header);
        (0..32).for_each(|_| stream.write_all(piece.as_bytes()).unwrap());
        Answer::read(stream).assert_fails(413, "too-large", "3.0 MiB");
    }
}

/// A server that takes one call at a time.
pub fn serve_singly(chat: &Chat) -> Served {
    also_configure(&chat.chatdock, "limits = { concurrent_calls = 1, queue_seconds = 0 }\n");
    chat.chatdock.serve(&[])
}

#[test]
fn a_full_server_says_when_to_retry_and_a_client_that_hangs_up_frees_it() {
    let (chat, gate) = gated_chat();
    let served = serve_singly(&chat);
    let waiting = served.start_post(MENTION, &mention("张三"));
    wait_for_robot(&chat);
    let refused = served.post(MENTION, mention("张三"));
    refused.assert_fails(503, "busy", "limits.concurrent_calls");
    assert_eq!(refused.headers["retry-after"], "1");
    let over_mcp = served.post("/mcp", tool_call("send-mention-message", json!({"all": true}), json!({}))).json();
    assert!(over_mcp["result"].to_string().contains("limits.concurrent_calls"), "{over_mcp}");
    served.post("/v1/process", json!({})).json();
    let ping = served.request("POST", "/mcp").header("content-type", "application/json");
    let ping = ping
        .header("accept", "application/json, text/event-stream")
        .body(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    assert_eq!(Answer::to(ping).json()["result"], json!({}));
    assert_eq!((served.get("/healthz").status, served.metric("chatdock_requests_in_flight")), (200, 1.0));

    drop(waiting);
    assert_eq!(served.calls(4)[3]["outcome"], "cancelled");
    // The only instance is free, though the robot never answered the first call.
    gate.add_permits(2);
    served.post(MENTION, mention("张三")).json();
}

/// Starts the server with this disposition of SIGHUP, whatever the test process has inherited.
fn serve_with_hangup(chatdock: &Chatdock, disposition: &str) -> Served {
    let mut command = chatdock.program("/usr/bin/env");
    command.arg(format!("--{disposition}-signal=HUP")).arg(binary()).args(["serve", "--listen", "127.0.0.1:0"]);
    Served::start(command)
}

#[test]
fn shutdown_lets_a_running_call_finish() {
    for send_signal in [Served::terminate, Served::hang_up] {
        let (chat, gate) = gated_chat();
        let mut served = serve_with_hangup(&chat.chatdock, "default");
        let _idle_connection = served.get("/healthz");
        let running = served.start_post(MENTION, &mention("张三"));
        wait_for_robot(&chat);
        send_signal(&served);
        eventually("it stops listening", || std::net::TcpStream::connect(&served.url["http://".len()..]).is_err());
        served.hang_up();

        gate.add_permits(1);
        assert_eq!(Answer::read(running).json()["text"], "艾特消息发送成功");
        assert_eq!(served.wait(), 0);
        assert!(served.log().lines().last().unwrap().contains(r#""outcome":"ok""#), "{}", served.log());
    }
}

#[test]
fn a_server_under_nohup_ignores_sighup() {
    let chatdock = Chatdock::new("");
    let served = serve_with_hangup(&chatdock, "ignore");
    served.hang_up();
    served.post("/v1/process", json!({})).json();
    served.calls(1);
    assert!(!served.log().contains("stopping"), "{}", served.log());
}

#[test]
fn the_log_has_the_cause_of_each_failed_attachment_without_its_url_or_path() {
    let cdn = Server::answering(|_| respond::text(403, "expired"));
    let link = json!({"type": "image", "url": format!("{}/private.jpg?signature=private", cdn.url)});
    let upload = json!({"type": "image", "source": "web", "path": "private photo.jpg"});
    for (config, kind, cause) in
        [("network.allow_addresses = ['127.0.0.1/32']\n", "failed", "HTTP 403"), ("", "denied", "127.0.0.1 is refused")]
    {
        let chatdock = Chatdock::new(&format!("{config}folders.uploads.path = 'uploads'\n"));
        chatdock.write("uploads/other.jpg", "");
        let _vision = add_vision(&chatdock);
        let served = chatdock.serve(&[]);
        served.post("/v1/process", json!({"attachments": [link, link, upload]})).json();
        served.post("/v1/describe", &link);

        let lines = served.calls(2);
        assert_eq!([&lines[0]["outcome"], &lines[1]["outcome"]], ["partial", kind]);
        let [link_cause, upload_cause] = &lines[0]["causes"].as_array().unwrap()[..] else { panic!("{lines:?}") };
        assert!(link_cause["kind"] == kind && link_cause["message"].as_str().unwrap().contains(cause), "{link_cause}");
        assert_eq!((&upload_cause["kind"], &lines[1]["causes"][0]), (&json!("not-found"), link_cause));
        assert!(["private.jpg", "signature", "photo"].iter().all(|word| !served.log().contains(word)), "{lines:?}");
    }
}

#[test]
fn the_log_and_the_metrics_count_calls_and_quote_nothing() {
    let (chat, private) = (Chat::new(Fault::None), Server::answering(|_| respond::text(200, "")));
    let served = chat.chatdock.serve(&[]);
    served.post(MENTION, mention("张三")).json();
    served.post(MENTION, mention("私密的人")).assert_fails(404, "not-found", "私密的人");
    served.post("/v1/resolve", json!({"url": format!("{}/confidential", private.url)})).assert_fails(403, "denied", "");
    served.post("/v1/skills/confidential", json!({})).assert_fails(404, "unknown-plugin", "");

    let lines = served.calls(4);
    assert!(lines.iter().all(|line| line["duration_ms"].as_f64().unwrap() > 0.0 && line["time"].is_string()));
    let facts: Vec<_> = lines.iter().map(|line| json!([line["plugin"], line["outcome"], line["denials"]])).collect();
    let name = "send-mention-message";
    assert_eq!(
        json!(facts),
        json!([[name, "ok", 0], [name, "not-found", 0], [null, "denied", 1], [null, "unknown-plugin", 0]])
    );
    assert_eq!(served.metric(&format!(r#"chatdock_calls_total{{outcome="ok",plugin="{name}"}}"#)), 1.0);
    assert_eq!(served.metric(&format!(r#"chatdock_call_seconds_count{{plugin="{name}"}}"#)), 2.0);
    assert_eq!(served.metric(r#"chatdock_denials_total{plugin="own-url"}"#), 1.0);
    let told = json!(lines).to_string() + &served.get("/metrics").text;
    assert!(["私密", "张三", "confidential", GROUP, ASKER].iter().all(|word| !told.contains(word)), "{told}");
}

#[test]
fn fuzzing_finds_no_crash_and_no_undocumented_reply_with_python_tools() {
    // Whatever URL the fuzzer makes up, the request ends at this proxy.
    let (chat, proxy) = (Chat::new(Fault::None), Server::answering(|_| respond::text(404, "")));
    let _vision = add_vision(&chat.chatdock);
    also_configure(&chat.chatdock, "network.public_web_via_proxy = true\n");
    let chatdock = chat.chatdock.env([("ALL_PROXY", &proxy.url)]);
    let served = chatdock.serve(&[]);

    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,\
                  response_schema_conformance,unsupported_method,ignored_auth";
    let mut fuzzer = chatdock.program(tool("python/bin/schemathesis"));
    fuzzer.env_remove("ALL_PROXY").args(["run", &format!("{}/openapi.json", served.url), "--checks", checks]);
    fuzzer.args(["--header", &format!("Authorization: Bearer {}", served.token)]);
    fuzzer.args([
        "--seed",
        "1",
        "--max-examples",
        "20",
        "--phases",
        "coverage,fuzzing",
        "--suppress-health-check",
        "all",
    ]);
    chatdock_testkit::Output::from(fuzzer.output().unwrap()).ok();
    for route in ["/v1/process", "/v1/resolve", "/v1/describe", "/v1/skills/{name}"] {
        assert!(served.metric(&format!(r#"chatdock_request_seconds_count{{route="{route}"}}"#)) >= 20.0, "{route}");
    }
}
