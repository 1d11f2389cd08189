//! `chatdock run --record`: a real call becomes a case that passes offline and holds no secret.

use std::fs;

use chatdock_testkit::feishu::{self, Feishu, Resource};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::telegram::{self, Telegram};
use chatdock_testkit::{Chatdock, Output, Server, media, model, respond};
use serde_json::json;

use super::{assert_holds, skill};
use crate::skills::Chat;

const CASES: &str = "recorded/cases.toml";

fn record(chatdock: &Chatdock, words: &[&str]) -> Output {
    chatdock.run(&[&["run", "--record", CASES], words].concat())
}

/// Replays the cases in an installation that has nothing else, and gives all that was recorded as text.
#[track_caller]
fn replay(chatdock: &Chatdock, files: &[&str], count: usize) -> String {
    let paths = [&[CASES], files].concat().into_iter().map(|name| chatdock.home().join(name).display().to_string());
    let args: Vec<_> = ["plugin", "test"].map(str::to_owned).into_iter().chain(paths).collect();
    assert_holds(Chatdock::new("").run(&args).ok(), &format!("\n{count} passed\n"));
    let files = fs::read_dir(chatdock.home().join("recorded")).unwrap();
    files.map(|file| String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned()).collect()
}

#[test]
fn a_skills_rows_requests_and_failures_are_added_to_the_file() {
    let chat = Chat::new(Fault::None);
    record(&chat.chatdock, &["send-mention-message", "--mention", "老李", "--content", "开会"]).ok();
    record(&chat.chatdock, &["send-mention-message", "--mention", "无人"]).assert_fails(1, "未找到");
    assert_holds(&replay(&chat.chatdock, &[], 2), "name = \"recorded call 2\"");
    assert_eq!(robot::sent(&chat.robot).len(), 1);
    record(&chat.chatdock, &["find-recent-chat-media"])
        .assert_fails(2, "holds the cases of plugin send-mention-message");
}

#[test]
fn the_command_and_the_file_say_what_was_recorded() {
    let chat = Chat::new(Fault::None);
    let output = record(&chat.chatdock, &["send-mention-message", "--mention", "老李", "--ended"]);
    assert!(output.ok().ends_with("\nended"));
    let file = fs::read_to_string(chat.chatdock.home().join(CASES)).unwrap();
    let row_count = file.matches("[[case.rows.chat_room_members]]").count();
    assert!(row_count > 0, "{file}");
    for text in [&output.stderr, &file] {
        assert_holds(text, &format!(" {row_count} row(s) of the table chat_room_members, 1 HTTP request(s)"));
        assert_holds(text, "review them before you commit");
    }
}

#[test]
fn recordings_at_once_lose_nothing_and_a_file_that_cannot_take_one_is_left_alone() {
    let chatdock = Chatdock::new("");
    let args = ["run", "--record", "cases.toml", "send-mention-message", "--json", "{}"];
    std::thread::scope(|threads| (0..6).for_each(|_| drop(threads.spawn(|| chatdock.run(&args)))));
    let cases = || std::fs::read_to_string(chatdock.home().join("cases.toml")).unwrap();
    assert_eq!(cases().matches("[[case]]").count(), 6);

    chatdock.write("cases.toml", "case = []");
    assert!(chatdock.run(&args).mentions("cannot record into cases.toml"));
    assert_eq!(cases(), "case = []");
}

#[test]
fn a_skill_that_reads_the_clock_and_sends_at_once_is_replayed() {
    let chat = Chat::new(Fault::None);
    record(&chat.chatdock, &["find-recent-chat-media", "--media_type", "all", "--count", "5"]).ok();
    assert_holds(&replay(&chat.chatdock, &[], 1), "\nnow = ");
}

#[test]
fn a_token_is_left_out_whether_configured_or_carried() {
    const CARRIED: &str = "987654321:AAcarried-by_the_attachment";
    let server = Telegram::with("a", media::png_of_side(1, 64)).and(CARRIED, "b", media::png(2)).start();
    let chatdock = Chatdock::new(&format!("services.{}", telegram::config(&server)));
    let url = format!("{}/file/bot{CARRIED}/b", server.url);
    for attachment in [json!({"file_id": "a"}), json!({"file_id": "b", "bot_token": CARRIED, "url": url})] {
        record(&chatdock, &["telegram", &attachment.to_string()]).ok();
    }
    let recorded = replay(&chatdock, &[], 2);
    assert!([telegram::TOKEN, CARRIED].iter().all(|token| !recorded.contains(token.split_once(':').unwrap().1)));
}

#[test]
fn the_hosts_own_exchange_for_a_token_is_left_out() {
    let feishu = Feishu::start(vec![Resource::sent("om_1", "img_a", media::png(1))]);
    let chatdock = Chatdock::new(&format!("services.{}", feishu.config()));
    record(&chatdock, &["feishu", r#"{"message_id": "om_1", "image_key": "img_a"}"#]).ok();
    let (recorded, token) =
        (replay(&chatdock, &[], 1), feishu.server.received()[1].header("authorization")[7..].to_owned());
    assert!(!recorded.contains(feishu::APP.1) && !recorded.contains(&token) && !recorded.contains("tenant_access"));
}

#[test]
fn a_describer_keeps_its_settings_and_not_its_key() {
    let vision = model::start(std::time::Duration::ZERO);
    let chatdock = Chatdock::new(&format!("plugins.image.length = 20\nservices.{}", model::config("vision", &vision)));
    chatdock.write("a.png", media::png(1));
    record(&chatdock, &["image", "a.png"]).ok();
    assert!(!replay(&chatdock, &[], 1).contains(model::API_KEY));
}

#[test]
fn echoed_secrets_cookies_and_passwords_are_left_out_and_files_and_denials_kept() {
    let service = Server::answering(|request| match request.path.as_str() {
        "/moved" => respond::redirect("/echo"),
        _ => respond::with_header(respond::text(200, "marker-token, pin 4711"), "set-cookie", "marker-cookie"),
    });
    let url = service.url.replace("//", "//user:marker-password@");
    let chatdock = Chatdock::new(&format!(
        "folders.docs.path = 'docs'\nservices.acme = [{{ url = '{url}', token = 'marker-token' }}, {{ url = '{url}', token = '4711' }}]"
    ));
    let asks = "folders = ['docs']\nservices.acme = { routes = ['GET /*'], auth = { bearer = 'token' } }";
    chatdock.write("probe.wasm", skill("probe", "1", asks).bytes());
    let document = chatdock.write("docs/会议/a.txt", "Minutes");
    let get = |path: &str| json!({"send": {"method": "GET", "url": format!("http://acme.service{path}")}});
    for (action, status) in
        [(get("/moved"), 0), (get("/a/b"), 1), (json!({"open": {"folder": "docs", "path": document}}), 0)]
    {
        assert_eq!(record(&chatdock, &["--grant", "probe.wasm", "--json", &action.to_string()]).status, status);
    }
    let recorded = replay(&chatdock, &["probe.wasm"], 3);
    assert!(!recorded.contains("marker") && !recorded.contains("pin 4711"), "{recorded}");
    assert_holds(&recorded, "denials = [");
}
