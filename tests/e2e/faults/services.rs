//! A database or a service fails in the middle of a mention, which must never be sent twice.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use chatdock::{CallOptions, Config, Context, ErrorKind, Host};
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, block_on, eventually};
use serde_json::{Value, json};

use crate::skills::{ASKER, GROUP};

fn host(home: &Chatdock, database: &Database, robot: &str, limits: &str) -> Host {
    database
        .fill("chat_room_members", &[json!({"id": 1, "chat_room_id": GROUP, "wechat_id": "w1", "nickname": "张三"})]);
    let config = format!("{}services.wechat-robot.url = '{robot}'\n{limits}", database.config());
    Host::new(Config::parse(&config).unwrap().with_home(home.home())).unwrap()
}

fn mention(host: &Host, content: &str) -> Result<(), ErrorKind> {
    let (skill, options) = (host.plugin("send-mention-message").unwrap(), CallOptions::new(Context::of(GROUP, ASKER)));
    let reply = block_on(host.run_skill(&skill, &json!({"mention": "张三", "content": content}), &options));
    reply.map(drop).map_err(|error| error.kind())
}

#[test]
fn a_restart_under_load_on_mariadb() {
    a_restart_under_load(Database::start(Engine::MariaDb));
}

#[test]
fn a_restart_under_load_on_postgres() {
    a_restart_under_load(Database::start(Engine::Postgres));
}

fn a_restart_under_load(mut database: Database) {
    let (home, robot) = (Chatdock::new(""), robot::start(Fault::None, []));
    let host = host(&home, &database, &robot.url, "");
    let (done, [successes, failures]) = (AtomicBool::new(false), [0, 0].map(AtomicUsize::new));
    let work = |worker| {
        let contents = (0..).map(|n| format!("{worker}-{n}")).take_while(|_| !done.load(Ordering::SeqCst));
        let outcomes = contents.map(|content| (mention(&host, &content), content)).inspect(|(outcome, _)| {
            if outcome.is_ok() { &successes } else { &failures }.fetch_add(1, Ordering::SeqCst);
            thread::sleep(Duration::from_millis(if outcome.is_ok() { 0 } else { 20 }));
        });
        outcomes.collect::<Vec<_>>()
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..12).map(|worker| scope.spawn(move || work(worker))).collect();
        let restart = scope.spawn(|| {
            eventually("mentions are sent", || successes.load(Ordering::SeqCst) > 100);
            database.stop();
            eventually("mentions fail", || failures.load(Ordering::SeqCst) > 12);
            let before = successes.load(Ordering::SeqCst);
            database.resume();
            eventually("mentions are sent again", || successes.load(Ordering::SeqCst) > before + 100);
        });
        let restarted = restart.join();
        done.store(true, Ordering::SeqCst);
        restarted.unwrap();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    assert_eq!(outcomes.iter().find(|(outcome, _)| !matches!(outcome, Ok(()) | Err(ErrorKind::Unavailable))), None);
    let acknowledged: BTreeSet<_> =
        outcomes.iter().filter(|(outcome, _)| outcome.is_ok()).map(|(_, text)| &**text).collect();
    let sent = robot::sent(&robot);
    assert_eq!(sent.len(), acknowledged.len());
    assert_eq!(sent.iter().map(|body| body["content"].as_str().unwrap()).collect::<BTreeSet<_>>(), acknowledged);
}

/// A robot that keeps its connections, reports each mention, and then fails as the mention's text says.
fn unreliable_robot(stream: TcpStream, heard: &mpsc::Sender<String>) -> io::Result<()> {
    const OK: &str = r#"{"code":200,"message":"","data":null}"#;
    let mut reader = BufReader::new(&stream);
    loop {
        let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
        reader.read_exact(&mut body)?;
        let content = serde_json::from_slice::<Value>(&body)?["content"].as_str().unwrap().to_owned();
        heard.send(content.clone()).unwrap();

        let send = |text: &str| (&stream).write_all(text.as_bytes());
        match content.as_str() {
            "stall" => return reader.read(&mut [0]).map(drop),
            "close" => return Ok(()),
            "reset" => return tokio::net::TcpSocket::from_std_stream(stream.try_clone()?).set_zero_linger(),
            "cut" => return send("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"),
            "drip" | "flood" => {
                send("HTTP/1.1 200 OK\r\n\r\n")?;
                let (bytes, pause) = if content == "drip" { (1, 20) } else { (1 << 16, 0) };
                loop {
                    send(&" ".repeat(bytes))?;
                    thread::sleep(Duration::from_millis(pause));
                }
            }
            _ => send(&format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{OK}", OK.len()))?,
        }
    }
}

#[test]
fn a_service_that_stalls_drips_resets_or_floods_gets_each_mention_once() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (heard, all_heard)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for (stream, heard) in listener.incoming().flatten().zip(std::iter::repeat(heard)) {
            thread::spawn(move || unreliable_robot(stream, &heard));
        }
    });
    let (home, database) = (Chatdock::new(""), Database::start(Engine::Sqlite));
    let host = host(&home, &database, &url, "limits = { call_seconds = 3, attachment_mib = 1 }");

    // Each fault meets a connection that has been used before, which is when HTTP clients like to try again.
    let script = [
        ("close", ErrorKind::Unavailable),
        ("reset", ErrorKind::Unavailable),
        ("cut", ErrorKind::Unavailable),
        ("flood", ErrorKind::TooLarge),
        ("stall", ErrorKind::Timeout),
        ("drip", ErrorKind::Timeout),
    ];
    for (fault, kind) in script {
        assert_eq!(["before", fault, "after"].map(|content| mention(&host, content)), [Ok(()), Err(kind), Ok(())]);
        assert_eq!(all_heard.try_iter().collect::<Vec<_>>(), ["before", fault, "after"]);
    }
}
