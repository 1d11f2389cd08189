//! A million mixed calls of one server, 1% of them misbehaving. Every answer is checked, and the server's
//! memory and descriptors must be level after the warm-up.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use chatdock::PluginFile;
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::{Chatdock, Served, Server, eventually, guest, media, model, respond};
use serde_json::{Value, json};

const CLIENTS: usize = 16;
const CHATS: u64 = 7;
const ROUNDS: u64 = 10;
const WARM_UP_ROUNDS: usize = 2;
const PROBE: &str = "/v1/skills/probe";
const MANIFEST: &str = "name = 'probe'\nversion = '1'\nworld = 'skill'\ndescription = 'A probe'
    services.echo.routes = ['GET /open/*']
    tables.chat_room_members = { columns = ['wechat_id'], scope = { chat_room_id = 'conversation' } }";

fn main() {
    let calls: u64 = std::env::args().nth(1).map_or(1_000_000, |calls| calls.parse().unwrap());
    let database = Database::start(Engine::Sqlite);
    let member = |n| json!({"id": n, "chat_room_id": chat(n), "wechat_id": format!("wxid_{n}"), "nickname": "张三"});
    database.fill("chat_room_members", &(0..CHATS).map(member).collect::<Vec<_>>());
    let (vision, mentions) = (Server::answering(model::answer), &*Box::leak(Box::new(AtomicU64::new(0))));
    let services = Server::answering(move |request| {
        if request.method == "GET" {
            return respond::text(200, &request.path);
        }
        // A mention's text is its call's number, which fixes its chat and its member.
        let body = request.json();
        let n: u64 = body["content"].as_str().unwrap().parse().unwrap();
        let is_right = body["to_wxid"] == chat(n) && body["at"] == json!([format!("wxid_{}", n % CHATS)]);
        mentions.fetch_add(1, Ordering::Relaxed);
        respond::json(200, json!({"code": if is_right { 200 } else { 500 }, "message": body.to_string()}))
    });
    vision.keep_no_record();
    services.keep_no_record();

    let chatdock = Chatdock::new(&format!(
        "{}limits = {{ call_seconds = 5, memory_mib = 64 }}\n[services]\necho.url = '{url}'\nwechat-robot.url = '{url}'\n{}",
        database.config(),
        model::config("vision", &vision),
        url = services.url,
    ));
    chatdock.write("probe.wasm", PluginFile::pack(guest("probe"), MANIFEST, None).unwrap().bytes());
    chatdock.run(&["plugin", "add", "--yes", "probe.wasm"]).ok();
    let served = chatdock.serve(&[]);

    println!("    calls  seconds  memory MiB  descriptors");
    let (started, each) = (Instant::now(), calls / ROUNDS);
    let round = |round| {
        let (next, end) = (AtomicU64::new(round * each), (round + 1) * each);
        let work = || {
            let mut client = Client::connect(&served);
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&n| n < end)
                .for_each(|n| client.call(n));
        };
        thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(work))));
        eventually("the server is idle", || served.metric("chatdock_requests_in_flight") <= 1.0);
        let memory = served.memory_mib("VmRSS");
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", served.pid())).unwrap().count();
        println!("{end:9} {:8.1} {memory:11.1} {descriptors:12}", started.elapsed().as_secs_f32());
        (memory, descriptors)
    };
    let levels: Vec<_> = (0..ROUNDS).map(round).collect();

    let sent = (0..each * ROUNDS).filter(|n| n % 100 == 1).count() as u64;
    assert_eq!(mentions.load(Ordering::Relaxed), sent, "each mention is sent once");
    let (warm_memory, warm_descriptors) = levels[WARM_UP_ROUNDS - 1];
    for &(memory, descriptors) in &levels[WARM_UP_ROUNDS..] {
        // The pools of connections and of instances vary with how calls happen to overlap.
        assert!(memory < warm_memory + 24.0 && descriptors <= warm_descriptors + 2 * CLIENTS, "not level");
    }
    println!("every answer was right, and memory and descriptors were level");
}

fn chat(n: u64) -> String {
    format!("{}@chatroom", n % CHATS)
}

/// One kept connection. A general client would take most of the machine from the server.
struct Client<'a> {
    served: &'a Served,
    stream: BufReader<TcpStream>,
}

impl<'a> Client<'a> {
    fn connect(served: &'a Served) -> Self {
        Self { served, stream: BufReader::new(TcpStream::connect(served.url.trim_start_matches("http://")).unwrap()) }
    }

    /// Makes call number `n`, and checks its answer.
    fn call(&mut self, n: u64) {
        let skill = |arguments| json!({"arguments": arguments, "context": {"conversation": chat(n)}});
        let (path, body, pointer, expected) = match n % 100 {
            0 => return self.misbehave(n / 100, skill),
            1 => {
                let mention = skill(json!({"mention": "张三", "content": n.to_string()}));
                ("/v1/skills/send-mention-message", mention, "/data/at/0", json!(format!("wxid_{}", n % CHATS)))
            }
            2 => {
                let picture = media::png((n / 100) as u8);
                let session = json!({"session_id": n % CHATS, "session_type": "group"});
                let message = json!({"attachments": [{"data": media::base64(&picture)}], "workspace_context": session});
                ("/v1/process", message, "/content", json!(format!("[图片1描述]: {}", model::caption(&picture))))
            }
            3..=5 => {
                let select = skill(json!({"select": {"table": "chat_room_members", "columns": ["wechat_id"]}}));
                (PROBE, select, "/text", json!(format!(r#"[["wxid_{}"]]"#, n % CHATS)))
            }
            6..=8 => {
                let get = skill(json!({"send": {"method": "GET", "url": format!("http://echo.service/open/{n}")}}));
                (
                    PROBE,
                    get,
                    "/text",
                    json!(json!({"body": format!("/open/{n}"), "echo": null, "status": 200}).to_string()),
                )
            }
            _ => (PROBE, skill(json!({"say": {"text": n.to_string()}})), "/text", json!(n.to_string())),
        };
        let answer = self.post(path, &body);
        assert_eq!(answer.pointer(pointer), Some(&expected), "{body} gave {answer}");
    }

    fn misbehave(&mut self, turn: u64, skill: impl Fn(Value) -> Value) {
        let (action, kind) = match (turn % 1000, turn % 8) {
            (500, _) => (json!({"mischief": "sleep"}), "timeout"),
            // A loop is given up by its client, as running to the deadline would take most of the soak's time.
            (turn, _) if turn % 100 == 1 => {
                let _hung_up = self.served.start_post(PROBE, &skill(json!({"spin": {}})));
                return thread::sleep(Duration::from_millis(20));
            }
            (_, 0) => (json!({"mischief": "recurse"}), "stopped"),
            (_, 1) => (json!({"allocate": {"mib": 100}}), "stopped"),
            (_, 2) => (json!({"hold_handles": {}}), "stopped"),
            (_, 3) => (json!({"mischief": "hold_blobs"}), "stopped"),
            (_, 4) => (json!({"panic": {"text": "no"}}), "stopped"),
            (_, 5) => (json!({"mischief": {"answer": 1025}}), "too-large"),
            (_, 6) => (json!({"send": {"method": "GET", "url": "http://echo.service/admin"}}), "denied"),
            _ => (json!({"select": {"table": "messages", "columns": ["id"]}}), "denied"),
        };
        let answer = self.post(PROBE, &skill(action.clone()));
        assert_eq!(answer["error"]["kind"], kind, "{action} gave {answer}");
    }

    fn post(&mut self, path: &str, body: &Value) -> Value {
        let (body, token) = (body.to_string(), &self.served.token);
        let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n");
        self.stream
            .get_mut()
            .write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .unwrap();
        let head = self.stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        let mut answer = vec![0; length.expect("the server hung up")];
        self.stream.read_exact(&mut answer).unwrap();
        serde_json::from_slice(&answer).unwrap()
    }
}
