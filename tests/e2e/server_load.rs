//! The server beside slow work and unresponsive clients: separate lanes, body memory, timeouts and a blocked log.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Answer, Chatdock, Served, Server, eventually, media, model, respond};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::mcp::{Piped, post, tool_call};
use crate::probe;
use crate::serve::{add_vision, also_configure, data_url};
use crate::skills::Chat;

const MENTION: &str = "send-mention-message";
const ALLOW_LOOPBACK: &str = "network.allow_addresses = ['127.0.0.1/32']\n";
/// The size of each lane when `limits.concurrent_calls` is at most 32.
const MAX_IN_FLIGHT: usize = 256;
/// The largest body is then 30 MiB, and the budget 64 MiB with a headroom of 8 MiB.
const SMALL_BUDGET: &str = "limits.attachment_mib = 20\n";

/// A server that answers every request with 404, but only after the returned semaphore is closed.
fn start_blocked_cdn() -> (Server, Arc<Semaphore>) {
    let semaphore = Arc::new(Semaphore::new(0));
    let shared = Arc::clone(&semaphore);
    let cdn = Server::start(move |_| {
        let semaphore = Arc::clone(&shared);
        async move {
            semaphore.acquire().await.unwrap_err();
            respond::text(404, "")
        }
    });
    (cdn, semaphore)
}

fn create_chat_with_small_lanes() -> (Chat, Server) {
    // Each waiting request takes two sockets of this process, and the usual soft limit is 1,024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let chat = Chat::new(Fault::None);
    let vision = add_vision(&chat.chatdock);
    also_configure(
        &chat.chatdock,
        &format!("{ALLOW_LOOPBACK}limits = {{ concurrent_calls = 2, queue_seconds = 0 }}\n"),
    );
    (chat, vision)
}

/// Sends only the head of a request. The server answers `100 Continue` once it has reserved memory for the body.
fn announce_body(served: &Served, length: usize) -> TcpStream {
    served.open("/v1/process", &format!("content-length: {length}\r\nexpect: 100-continue"))
}

fn wait_for_continue(stream: &mut TcpStream) {
    let mut response = [0; 25];
    stream.read_exact(&mut response).unwrap();
    assert_eq!(&response, b"HTTP/1.1 100 Continue\r\n\r\n");
}

#[test]
fn skills_run_over_http_while_the_message_lane_is_full() {
    let ((chat, _vision), (cdn, cdn_semaphore)) = (create_chat_with_small_lanes(), start_blocked_cdn());
    let (served, link) = (chat.chatdock.serve(&[]), json!({"type": "image", "url": cdn.url}));
    let requests = [
        ("/v1/process", json!({"attachments": [link]})),
        ("/v1/resolve", link.clone()),
        ("/v1/describe", link.clone()),
        ("/mcp", tool_call("describe_attachment", link, json!({}))),
    ];
    let messages = requests.iter().cycle().take(MAX_IN_FLIGHT + 1);
    let pending: Vec<_> = messages.map(|(path, body)| served.start_post(path, body)).collect();
    assert_eq!(served.calls(1)[0]["outcome"], "busy");
    served.post("/v1/process", json!({})).assert_fails(503, "busy", "256 messages are already in flight");

    served.post(&format!("/v1/skills/{MENTION}"), json!({"arguments": {"all": true}})).json();
    assert_eq!(post(&served, &tool_call(MENTION, json!({"all": true}), json!({})))["result"]["isError"], false);
    assert_eq!(robot::sent(&chat.robot).len(), 2);

    cdn_semaphore.close();
    let responses = pending.into_iter().map(Answer::read);
    assert_eq!(responses.filter(|response| response.text.contains("HTTP 404")).count(), MAX_IN_FLIGHT);
}

#[test]
fn skills_run_over_stdio_while_the_message_lane_is_full() {
    let ((chat, _vision), (cdn, cdn_semaphore)) = (create_chat_with_small_lanes(), start_blocked_cdn());
    let mut piped = Piped::open(&chat.chatdock, &[], "2025-06-18");
    let mut describe = tool_call("describe_attachment", json!({"url": cdn.url}), json!({}));
    for index in 0..=MAX_IN_FLIGHT {
        describe["id"] = format!("describe-{index}").into();
        piped.send(&describe);
    }
    let get_text = |response: Value| response["result"]["content"][0]["text"].as_str().unwrap().to_owned();
    assert!(get_text(piped.receive()).contains("256 messages are already in flight"));

    piped.send(&tool_call(MENTION, json!({"all": true}), json!({})));
    assert_eq!(piped.receive()["result"]["isError"], false);
    cdn_semaphore.close();
    (0..MAX_IN_FLIGHT).for_each(|_| assert!(get_text(piped.receive()).contains("HTTP 404")));
    piped.close();
}

#[test]
fn a_photo_passes_large_requests_that_hold_or_wait_for_the_memory() {
    let (chatdock, (cdn, cdn_semaphore)) =
        (Chatdock::new(&format!("{ALLOW_LOOPBACK}{SMALL_BUDGET}")), start_blocked_cdn());
    let _vision = add_vision(&chatdock);
    let served = chatdock.serve(&[]);
    let large = json!({"unused": "a".repeat(13 << 20), "attachments": [{"type": "image", "url": cdn.url}]});
    let running = [(); 2].map(|()| served.start_post("/v1/process", &large));
    let mut waiting = announce_body(&served, large.to_string().len());
    eventually("all three have arrived", || served.metric("chatdock_requests_in_flight") == 3.0);

    let photo = json!({"unused": "a".repeat(1 << 20), "attachments": [{"url": data_url(&media::png(1))}]});
    assert_eq!(served.post("/v1/process", photo).json()["outcomes"][0]["status"], "described");
    waiting.set_nonblocking(true).unwrap();
    assert_eq!(waiting.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    waiting.set_nonblocking(false).unwrap();

    cdn_semaphore.close();
    wait_for_continue(&mut waiting);
    waiting.write_all(large.to_string().as_bytes()).unwrap();
    for stream in running.into_iter().chain([waiting]) {
        assert_eq!(Answer::read(stream).json()["outcomes"][0]["error"]["kind"], "not-found");
    }
}

#[test]
fn a_large_request_that_gets_no_memory_by_its_deadline_is_refused() {
    let chatdock = Chatdock::new(&format!("{SMALL_BUDGET}limits.call_seconds = 0.2"));
    let served = chatdock.serve(&[]);
    let mut upload = announce_body(&served, 30 << 20);
    wait_for_continue(&mut upload);
    Answer::read(announce_body(&served, 30 << 20)).assert_fails(503, "busy", "too many large requests");
    drop(upload);
    served.calls(2);
    wait_for_continue(&mut announce_body(&served, 30 << 20));
}

#[test]
fn a_client_that_never_reads_its_response_is_disconnected_and_its_memory_released() {
    let chatdock = Chatdock::new(SMALL_BUDGET);
    let served = chatdock.serve(&[]);
    let mut unread = served.start_post("/v1/process", &json!({"content": "a".repeat(29 << 20)}));
    served.calls(1);
    served.post("/v1/process", json!({"content": "a".repeat(1 << 20)})).json();

    // This one fits only after the unread response is dropped.
    wait_for_continue(&mut announce_body(&served, 30 << 20));
    let mut received = Vec::new();
    unread.read_to_end(&mut received).unwrap();
    assert!(received.starts_with(b"HTTP/1.1 200") && received.len() < 29 << 20, "{}", received.len());
}

#[test]
fn describe_has_one_deadline_for_the_download_and_the_model() {
    // Each stage fits in the 10 s, and both together do not.
    const STAGE_DELAY: Duration = Duration::from_secs(6);
    let vision = model::start(STAGE_DELAY);
    let cdn = Server::start(|_| async {
        tokio::time::sleep(STAGE_DELAY).await;
        respond::bytes(200, "image/png", media::png(1))
    });
    let config = format!("{ALLOW_LOOPBACK}services.{}", model::config("vision", &vision));
    let chatdock = Chatdock::new(&config);
    // This compiles the describer, so that compilation cannot be the cause of the timeout.
    chatdock.process(&json!({"attachments": [{"url": data_url(&media::png(2))}]}));
    also_configure(&chatdock, "limits.call_seconds = 10\n");
    let (served, link) = (chatdock.serve(&[]), json!({"url": cdn.url}));

    let over_mcp = served.start_post("/mcp", &tool_call("describe_attachment", link.clone(), json!({})));
    served.post("/v1/describe", link).assert_fails(504, "timeout", "limits.call_seconds");
    assert!(Answer::read(over_mcp).json()["result"].to_string().contains("limits.call_seconds"));
}

#[test]
fn a_log_that_nobody_reads_blocks_neither_reloads_nor_shutdown() {
    let chatdock = Chatdock::new("");
    chatdock.write("probe.wasm", probe::file("").bytes());
    chatdock.serve(&[]).with_unread_log(|served| {
        // Twice the capacity of a pipe.
        (0..1200).for_each(|_| assert_eq!(served.post("/v1/process", "{}").status, 200));
        let call_probe = || served.post("/v1/skills/probe", json!({"arguments": {"nothing": {}}})).status;
        chatdock.run(&["plugin", "add", "--yes", "probe.wasm"]).ok();
        eventually("the plugin is added", || call_probe() == 200);
        chatdock.run(&["plugin", "remove", "probe"]).ok();
        eventually("the plugin is removed", || call_probe() == 404);
        served.terminate();
        assert_eq!(served.wait_for_exit(), 0);
    });
}

#[test]
fn a_log_that_nobody_reads_does_not_keep_mcp_alive_after_its_input() {
    let chatdock = Chatdock::new("");
    let mut piped = Piped::open(&chatdock, &[], "2025-06-18");
    for id in 2..1200 {
        piped.send(&json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "absent"}}));
        assert_eq!(piped.receive()["id"], id);
    }
    drop(piped.0.stdin.take());
    eventually("it exits", || piped.0.try_wait().unwrap().is_some());
    piped.close();
}
