//! `chatdock serve` beside `wasmtime serve` with its pooling allocator, each running its own form of one component.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use chatdock_testkit::{Chatdock, eventually, guest, media};
use serde_json::{Value, json};

use crate::doors::GROUP;
use crate::measure::{self, Aim};
use crate::wire::{self, Sink, Wire};

/// Both servers, with one sink behind them. Ours is first in each pair.
struct Servers {
    sink: Sink,
    addresses: [String; 2],
    ours: chatdock_testkit::Served,
    theirs: Child,
    _home: Chatdock,
}

impl Servers {
    fn start(media: &[u8]) -> Self {
        let sink = Sink::start(media);
        let home = Chatdock::new(&format!(
            "[services]\nwechat-robot.url = 'http://{0}'\nsink.url = 'http://{0}'",
            sink.address
        ));
        home.write("relay.wasm", guest("relay"));
        home.run(&["plugin", "add", "--yes", "relay.wasm"]).ok();
        let ours = home.serve(&[]);

        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let theirs = Command::new("wasmtime")
            .args(["serve", "-S", "cli", "-O", "pooling-allocator=y", "--addr", &address])
            .arg(home.write("peer.wasm", guest("wasi-relay")))
            .stderr(Stdio::null())
            .spawn()
            .expect("wasmtime is on the path, as under `./dev bench`");
        eventually("wasmtime listens", || TcpStream::connect(&address).is_ok());
        Self {
            sink,
            addresses: [ours.url.trim_start_matches("http://").to_owned(), address],
            ours,
            theirs,
            _home: home,
        }
    }

    /// One request that both take.
    fn request(&self, skill: &str, arguments: Value) -> Vec<u8> {
        let body =
            json!({"arguments": arguments, "context": {"conversation": GROUP, "sender": "wxid_asker"}}).to_string();
        let (token, sink, length) = (&self.ours.token, &self.sink.address, body.len());
        let headers = format!(
            "authorization: Bearer {token}\r\nx-sink: {sink}\r\ncontent-type: application/json\r\ncontent-length: {length}"
        );
        format!("POST /v1/skills/{skill} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n\r\n{body}").into()
    }

    /// Asserts that each answers `answer`, after sending `sent` to the sink.
    fn verify(&self, request: &[u8], answer: &str, sent: &Value) {
        for address in &self.addresses {
            let ask = async { Wire::connect(address).await.ask(request, answer).await };
            assert!(self.sink.capture(|| measure::runtime().block_on(ask)) == *sent, "{address} sent something else");
        }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        let _already_ended = self.theirs.kill().and_then(|()| self.theirs.wait());
    }
}

pub fn one_post() {
    const SENT: &str = "艾特所有人消息发送成功";
    let (servers, runtime) = (Servers::start(&[]), measure::runtime());
    let request = servers.request("send-mention-message", json!({"all": true, "content": "开会"}));
    servers.verify(&request, SENT, &json!({"to_wxid": GROUP, "content": "开会", "at": ["notify@all"]}));

    let turn = |address: &String| runtime.block_on(wire::load(address, &request, SENT, 16, Duration::from_secs(1)));
    let turns: Vec<_> = (0..8).map(|_| servers.addresses.each_ref().map(turn)).skip(1).collect();
    let median = |figure: fn(&wire::Load) -> Duration| {
        [0, 1].map(|side| measure::median(turns.iter().map(|turn| figure(&turn[side])).collect()))
    };
    let ([ours, theirs], [our_p99, their_p99]) = (median(|load| load.each), median(|load| load.p99));
    let rate = |each: Duration| format!("{:.0}/s", 1.0 / each.as_secs_f64());
    let figures = (rate(ours), format!("`wasmtime serve`: {}", rate(theirs)));
    measure::row("One outbound POST, served, 16 connections", figures, ours.div_duration_f64(theirs), Aim::Faster(2.0));
    measure::compare("One outbound POST, served, p99", our_p99, "`wasmtime serve`", their_p99, Aim::Faster(1.0));
}

pub fn relay() {
    let file: Vec<u8> = (0..20u32 << 20).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let (servers, runtime) = (Servers::start(&file), measure::runtime());
    let request = servers.request("relay", json!({}));
    servers.verify(&request, "relayed", &json!({"data": media::base64(&file)}));

    let [mut ours, mut theirs] = servers.addresses.each_ref().map(|address| {
        let (mut wire, runtime, request) = (runtime.block_on(Wire::connect(address)), &runtime, &request);
        move || runtime.block_on(wire.ask(request, "relayed"))
    });
    let [ours, theirs] = measure::medians(10, 5, [&mut ours, &mut theirs]);
    measure::compare(
        "20 MiB fetched and sent on as base64, served",
        ours,
        "`wasmtime serve`",
        theirs,
        Aim::Faster(3.0),
    );
}
