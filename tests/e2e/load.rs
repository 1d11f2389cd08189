//! The server under large attachments, under too many requests, and as one of two replicas.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use bytes::Bytes;
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::s3::{self, Store};
use chatdock_testkit::{Answer, Chatdock, Served, Server, block_on, eventually, media, respond, robot};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::housekeeping::save;
use crate::pipeline::{Scene, caption};
use crate::serve::{also_configure, gated_chat};
use crate::skills::GROUP;

fn to_save(attachments: Value) -> Value {
    json!({"attachments": attachments, "workspace_context": {"session_id": "s", "session_type": "group"}})
}

/// This many MiB, which differ by seed and from one MiB to the next.
fn large_file(seed: u8, mib: u8) -> impl Iterator<Item = Bytes> {
    (0..mib).map(move |part| [0, seed, part, 0].repeat(1 << 18).into())
}

/// Serves `/<seed>/<MiB>`, once `together` requests have come.
fn large_files(together: usize) -> Server {
    let barrier = Arc::new(Barrier::new(together));
    Server::start(move |request| {
        let barrier = Arc::clone(&barrier);
        async move {
            barrier.wait().await;
            let (seed, mib) = request.path[1..].split_once('/').unwrap();
            respond::chunked("application/octet-stream", large_file(seed.parse().unwrap(), mib.parse().unwrap()))
        }
    })
}

fn is_large_file(bytes: &[u8], seed: u8, mib: u8) -> bool {
    bytes.chunks(1 << 20).eq(large_file(seed, mib))
}

fn thirty_two_large_attachments(config: &str, inline: bool, read: impl Fn(&str) -> Bytes) {
    let (scene, files) = (Scene::new(config), large_files(32));
    let served = scene.chatdock.serve(&[]);

    let send = |seed| {
        let attachment = if inline {
            json!({"type": "file", "data": media::base64(&large_file(seed, 20).collect::<Vec<_>>().concat())})
        } else {
            json!({"type": "file", "url": format!("{}/{seed}/20", files.url)})
        };
        Answer::read(served.start_post("/v1/process", &to_save(json!([attachment])))).json()
    };
    let results = thread::scope(|threads| {
        let clients: Vec<_> = (0..32).map(|seed| threads.spawn(move || send(seed))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect::<Vec<_>>()
    });
    for (seed, result) in (0..).zip(results) {
        let path = result["outcomes"][0]["workspace_path"].as_str().unwrap_or_else(|| panic!("{result}"));
        assert!(is_large_file(&read(path), seed, 20));
    }
    let peak = served.memory_mib("VmHWM");
    println!("the server's peak was {peak:.0} MiB{}", if inline { ", inline" } else { "" });
    assert!(peak < 400.0);
}

#[test]
fn thirty_two_attachments_of_20_mib_at_once_fit_in_400_mib() {
    for inline in [false, true] {
        thirty_two_large_attachments("", inline, |path| std::fs::read(path).unwrap().into());
    }
}

#[test]
fn thirty_two_attachments_of_20_mib_at_once_fit_in_400_mib_on_seaweedfs() {
    let store = Store::start();
    thirty_two_large_attachments(&store.config(), false, |url| store.read(url).unwrap());
}

#[test]
fn at_ten_times_the_concurrency_limit_each_request_is_answered_or_cleanly_refused() {
    let (chat, gate) = gated_chat();
    also_configure(&chat.chatdock, "limits = { concurrent_calls = 32, queue_seconds = 0.2 }");
    let served = chat.chatdock.serve(&[]);
    let mention = |n: usize| json!({"arguments": {"mention": "张三", "content": n.to_string()}, "context": {"conversation": GROUP}});
    let pending: Vec<_> = (0..320).map(|n| served.start_post("/v1/skills/send-mention-message", &mention(n))).collect();

    // The robot holds those that got in, so all the others must be turned away.
    served.calls(288);
    assert_eq!(served.get("/healthz").status, 200);
    gate.add_permits(33);
    let mut answered = Vec::new();
    for (n, answer) in pending.into_iter().map(Answer::read).enumerate() {
        if answer.status == 200 {
            answered.push(n);
        } else {
            answer.assert_fails(503, "busy", "try again");
            assert!(answer.headers.contains_key("retry-after"));
        }
    }
    let mut sent: Vec<usize> =
        robot::sent(&chat.robot).iter().map(|body| body["content"].as_str().unwrap().parse().unwrap()).collect();
    sent.sort_unstable();
    assert_eq!((answered.len(), &sent), (32, &answered));
    served.post("/v1/skills/send-mention-message", mention(320)).json();
}

/// The result, unless the server died first.
fn try_process(served: &Served, request: &Value) -> Option<Value> {
    let request = served.request("POST", "/v1/process").body(request.to_string());
    block_on(async { request.send().await.ok()?.text().await.ok()?.parse().ok() })
}

#[test]
fn one_of_two_replicas_is_killed_under_load_on_postgres_and_on_seaweedfs() {
    let (database, store, files) = (Database::start(Engine::Postgres), Store::start(), large_files(1));
    let shared = format!("cache.url = '{}'\n{}", database.url(), store.config());
    let scene = Scene::new(&shared);
    let second_home = Chatdock::new(&scene.config(&shared));
    let replicas = [scene.chatdock.serve(&[]), second_home.serve(&[])];

    // Each message has a picture, and a file that takes two parts to upload.
    let message =
        |seed| to_save(json!([scene.picture(seed), {"type": "file", "url": format!("{}/{seed}/6", files.url)}]));
    let (next, acknowledged) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let answered_by = |replica| acknowledged.lock().unwrap().values().filter(|(by, _)| *by == replica).count();
    let work = |replica: usize, enough: usize| {
        while answered_by(replica) < enough {
            let seed = u8::try_from(next.fetch_add(1, Ordering::SeqCst)).unwrap();
            let Some(result) = try_process(&replicas[replica], &message(seed)) else { return };
            acknowledged.lock().unwrap().insert(seed, (replica, result));
        }
    };
    thread::scope(|scope| {
        for (replica, enough) in [(0, 100), (1, 12)].repeat(3) {
            scope.spawn(move || work(replica, enough));
        }
        eventually("the first replica has answered", || answered_by(0) >= 6);
        replicas[0].kill();
    });
    let unanswered = (0..next.into_inner() as u8).filter(|seed| !acknowledged.lock().unwrap().contains_key(seed));
    let unanswered: Vec<_> = unanswered.collect();
    assert!(!unanswered.is_empty() && answered_by(1) >= 12);

    let assert_stored = |seed, result: &Value| {
        let stored = |index: usize| store.read(result["outcomes"][index]["workspace_path"].as_str()?);
        assert!(stored(0).is_some_and(|picture| picture == media::png(seed)), "{result}");
        assert!(stored(1).is_some_and(|file| is_large_file(&file, seed, 6)), "{result}");
    };
    let model_calls = scene.model.received().len();
    for (&seed, (_, result)) in &*acknowledged.lock().unwrap() {
        assert_stored(seed, result);
        let again = replicas[1].post("/v1/process", json!({"attachments": [scene.picture(seed)]})).json();
        assert_eq!(again["content"], format!("[图片1描述]: {}", caption(seed)));
        assert_eq!(again["outcomes"][0]["cached"], true);
    }
    assert_eq!(scene.model.received().len(), model_calls);
    for seed in unanswered {
        assert_stored(seed, &replicas[1].post("/v1/process", message(seed)).json());
    }
}

#[test]
fn a_workspace_is_marked_listed_and_pruned_on_seaweedfs() {
    let store = Store::start();
    let chatdock = Chatdock::new(&store.config());
    let [kept, gone] =
        ["a", "ab"].map(|id| save(&chatdock, id, &media::png(1))["workspace_path"].as_str().unwrap().to_owned());
    assert_eq!(store.read(&format!("{}/.chatdock-workspace", s3::WORKSPACE)).unwrap(), "1\n");
    assert_eq!(chatdock.run(&["workspace", "list", "--json"]).json()["group/a"]["count"], 1);

    chatdock.run(&["workspace", "prune", "--older-than", "1", "--yes"]).ok();
    chatdock.run(&["workspace", "prune", "--session", "group/ab", "--yes"]).ok();
    assert_eq!((store.read(&kept), store.read(&gone)), (Some(media::png(1).into()), None));

    chatdock.configure(&store.config().replace("secret_access_key = '", "secret_access_key = 'wrong"));
    assert!(save(&chatdock, "a", &media::png(2))["workspace_error"].to_string().contains("403"));
}
