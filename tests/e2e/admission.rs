//! Skills, downloads, decoding and waiting for a model each have their own bound.

use std::thread;
use std::time::Duration;

use chatdock::{Config, Host};
use chatdock_testkit::pictures::Picture;
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Answer, Chatdock, Served, Server, binary, block_on, media, model, respond};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::pipeline::{Scene, statuses};
use crate::probe;
use crate::providers::{assert_described, in_chat, process_album, start_host, wait_for_requests};
use crate::serve::also_configure;
use crate::skills::{Chat, GROUP};

fn create_message(files: impl IntoIterator<Item = Vec<u8>>) -> Value {
    json!({"attachments": Vec::from_iter(files.into_iter().map(|file| json!({"data": media::base64(&file)})))})
}

#[test]
fn mentions_succeed_and_no_picture_is_dropped_while_a_slow_model_holds_every_slot() {
    for (message_count, picture_count) in [(15, 9), (128, 1)] {
        let (chat, (model, gate)) = (Chat::new(Fault::None), Server::gated(model::answer));
        also_configure(&chat.chatdock, &format!("services.{}", model::config("vision", &model)));
        let served = chat.chatdock.serve(&[]);
        let send = |index: u8| {
            let pictures = (0..picture_count).map(|offset| media::png(index * picture_count + offset));
            served.start_post("/v1/process", &create_message(pictures))
        };
        let messages: Vec<_> = (0..message_count).map(send).collect();

        block_on(wait_for_requests(&model, 128));
        // Longer than limits.queue_seconds, which must not apply to the pictures that still wait for a slot.
        thread::sleep(Duration::from_secs(3));
        for _ in 0..10 {
            let mention = json!({"arguments": {"mention": "张三"}, "context": {"conversation": GROUP}});
            served.post("/v1/skills/send-mention-message", mention).json();
        }
        gate.add_permits(135);
        for message in messages {
            assert_eq!(statuses(&Answer::read(message).json()), vec!["described"; picture_count.into()]);
        }
        assert_eq!(robot::sent(&chat.robot).len(), 10);
    }
}

#[test]
fn an_album_with_more_pictures_than_slots_waits_for_itself() {
    let scene = Scene::with_model("", model::start(Duration::from_millis(300)));
    let host = start_host(&scene, "limits = { concurrent_calls = 8, queue_seconds = 0 }");
    assert_described(&block_on(process_album(&host, in_chat("a"), 0..9)));
}

#[test]
fn one_chat_that_holds_every_skill_slot_does_not_block_another() {
    let service = Server::start(|request| async move {
        if request.path == "/stalled" { std::future::pending().await } else { respond::text(200, "fine") }
    });
    let (home, config) =
        (Chatdock::new(""), format!("limits.concurrent_calls = 8\nservices.a.url = '{}'", service.url));
    let host = Host::new(Config::parse(&config).unwrap().with_home(home.home())).unwrap();
    let plugin = host.grant(probe::file("services.a.routes = ['GET /*']")).unwrap();
    let get = async |chat: &str, path: &str| {
        let action = json!({"send": {"method": "GET", "url": format!("http://a.service/{path}")}});
        host.run_skill(&plugin, &action, &in_chat(chat)).await
    };
    let other_chat = async {
        wait_for_requests(&service, 8).await;
        get("b", "open").await
    };
    block_on(async {
        tokio::select! {
            ended = join_all((0..20).map(|_| get("a", "stalled"))) => panic!("{ended:?}"),
            reply = other_chat => assert!(reply.unwrap().text.contains("fine")),
        }
    });
}

#[test]
fn decoding_memory_is_freed_before_the_model_answers() {
    let (model, gate) = Server::gated(model::answer);
    let scene = Scene::with_model("", model);
    let served = scene.chatdock.serve(&[]);
    // Each decodes to 36 MB. The bytes after its end make it a file of its own.
    let screenshot = Picture::quarters(4000, 3000, 0).png(|_| 255);
    let message = served.start_post("/v1/process", &create_message((0..12).map(|n| [&screenshot[..], &[n]].concat())));

    block_on(wait_for_requests(&scene.model, 12));
    let (waiting_mib, peak_mib) = (served.memory_mib("RssAnon"), served.memory_mib("VmHWM"));
    gate.add_permits(12);
    assert_eq!(statuses(&Answer::read(message).json()), ["described"; 12]);
    let core_count = thread::available_parallelism().unwrap().get() as f64;
    assert!(
        waiting_mib < 100.0 && peak_mib < 200.0 + 100.0 * core_count,
        "{waiting_mib} MiB, and {peak_mib} at the peak"
    );
}

#[test]
fn a_server_works_in_256_gib_of_address_space() {
    let scene = Scene::new("");
    let mut command = scene.chatdock.program("/bin/sh");
    command.args(["-c", "ulimit -v 268435456 && exec \"$@\"", "sh"]).arg(binary());
    command.args(["serve", "--listen", "127.0.0.1:0"]);
    let served = Served::start(command);
    let result = Answer::read(served.start_post("/v1/process", &create_message((0..9).map(media::png)))).json();
    assert_eq!(statuses(&result), ["described"; 9]);
}
