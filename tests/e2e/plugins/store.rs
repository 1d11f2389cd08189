//! The store of installed plugins: its released form, many writers, and faults that must stay small.

use std::time::{Duration, Instant};
use std::{fs, thread};

use chatdock::{Host, PluginFile};
use chatdock_testkit::{Chatdock, closed_port, media};
use serde_json::{Value, json};

use super::{add, assert_holds, config_of, copy_of, greet, skill, stored};

const INDEX: &str = "plugins/installed.json";

fn index(chatdock: &Chatdock) -> Value {
    fs::read_to_string(chatdock.home().join(INDEX)).unwrap().parse().unwrap()
}

#[test]
fn the_first_version_of_the_index_is_read_and_still_written() {
    let manifest = include_str!("../../fixtures/installed-v1.toml");
    let file = PluginFile::pack(crate::probe::WASM.clone(), manifest, None).unwrap();
    // The compiler decides the file's bytes, so the fixture leaves its hash open.
    let released = include_str!("../../fixtures/installed-v1.json").replace("SHA-256", &file.sha256());

    let old = Chatdock::new("");
    old.write(INDEX, &released);
    fs::write(stored(&old, &file), file.bytes()).unwrap();
    assert_eq!(greet(&old, "archive").ok(), "hi\n");

    let new = Chatdock::new("");
    add(&new, &file, &[]).ok();
    assert_eq!(index(&new), released.parse::<Value>().unwrap());
}

#[test]
fn an_index_that_cannot_be_read_is_left_alone_and_stops_no_built_in() {
    let chatdock = Chatdock::new("");
    for (json, cause) in [(r#"{"version": 2, "plugins": {}}"#, "by a newer chatdock"), (r#"{"vers"#, "is damaged")] {
        let path = chatdock.write(INDEX, json);
        add(&chatdock, &skill("probe", "1", ""), &[]).assert_fails(2, cause);
        greet(&chatdock, "probe").assert_fails(2, cause);
        chatdock.run(&["run", "send-mention-message", "--help"]).ok();
        assert_eq!(fs::read_to_string(path).unwrap(), json);
    }
}

#[test]
fn a_built_in_does_not_serve_in_place_of_its_replacement_while_the_index_is_damaged() {
    let url = format!("http://127.0.0.1:{}", closed_port());
    let chatdock = Chatdock::new(&format!("services.vision.url = '{url}'\nservices.telegram.url = '{url}'"));
    let replacement = skill("send-mention-message", "1", "");
    add(&chatdock, &replacement, &["--replace"]).ok();
    add(&chatdock, &copy_of("web", "other", "channels = ['telegram']"), &["--replace"]).ok();
    chatdock.write(INDEX, "{");

    chatdock.run(&["run", "send-mention-message", "--all"]).assert_fails(2, "installed.json is damaged");
    let result = chatdock.process(&json!({"channel": "telegram", "attachments": [{"type": "image", "file_id": "a"}]}));
    assert_holds(&result["outcomes"][0]["error"].to_string(), "installed.json is damaged");
    chatdock.run(&["skill", "export", "skills"]).assert_fails(2, "installed.json is damaged");
    chatdock.run(&["run", "find-recent-chat-media", "--help"]).ok();

    // A file that cannot be read could replace any plugin.
    fs::write(stored(&chatdock, &replacement), "").unwrap();
    chatdock.run(&["run", "find-recent-chat-media", "--help"]).assert_fails(2, "installed.json is damaged");
}

#[test]
fn writers_at_once_lose_nothing_and_clear_what_a_killed_one_left() {
    let chatdock = Chatdock::new("");
    let left =
        [chatdock.write("plugins/.partial-x", "half"), chatdock.write(&format!("plugins/{}.wasm", "a".repeat(64)), "")];
    let operators = chatdock.write("plugins/mine.wasm", "");
    let names = ["p0", "p1", "p2", "p3"];
    thread::scope(|scope| {
        for name in names {
            let chatdock = &chatdock;
            scope.spawn(move || add(chatdock, &skill(name, "1", ""), &[]).ok().len());
        }
    });
    names.iter().for_each(|name| assert_eq!(greet(&chatdock, name).ok(), "hi\n"));
    assert!(operators.exists() && !left.iter().any(|path| path.exists()));
}

#[test]
fn a_one_shot_run_opens_no_other_plugins_file() {
    let chatdock = Chatdock::new("");
    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    let mut index = index(&chatdock);
    for number in 0..199 {
        let sha256 = format!("{number:064x}");
        // Whoever opens a named pipe waits for ever.
        let pipe = chatdock.home().join(format!("plugins/{sha256}.wasm"));
        assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
        let entry = json!({"name": format!("other{number}"), "version": "1", "world": "resolver", "sha256": sha256, "serves": [format!("c{number}")], "services": []});
        index["plugins"].as_array_mut().unwrap().push(entry);
    }
    chatdock.write(INDEX, index.to_string());
    chatdock
        .write("request.json", json!({"channel": "web", "attachments": [{"url": "/a"}, {"data": "aGk="}]}).to_string());

    for args in [&["run", "probe", "--json", r#"{"nothing": {}}"#][..], &["process", "request.json"]] {
        let mut child = chatdock.command(args).stdout(std::process::Stdio::null()).spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(120);
        while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        assert!(child.wait().unwrap().success(), "{args:?}");
    }
}

#[test]
fn a_broken_or_misconfigured_plugin_fails_alone() {
    let chatdock = Chatdock::new("");
    let lost = copy_of("image", "lost", "media_types = ['image/png']");
    add(&chatdock, &lost, &["--replace"]).ok();
    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    add(&chatdock, &skill("fussy", "1", "[services.acme]\nroutes = []"), &[]).ok();
    fs::remove_file(stored(&chatdock, &lost)).unwrap();

    let host = Host::new(config_of(&chatdock)).unwrap();
    assert!(host.plugins().iter().any(|plugin| plugin.name() == "probe") && host.plugin("lost").is_err());
    assert_eq!(host.plugin_faults().len(), 1);
    assert_holds(&chatdock.run(&["doctor"]).stdout, "the file of plugin \"lost\" cannot be read");

    chatdock.configure("services.acme = { url = 'http://127.0.0.1:9', tokn = 'x' }");
    greet(&chatdock, "fussy").assert_fails(2, "line 1: services.acme.tokn: unknown key");
    assert_eq!(greet(&chatdock, "probe").ok(), "hi\n");
    let result = chatdock.process(&json!({"attachments": [{"data": media::base64(&media::png(1))}]}));
    assert_eq!(result["outcomes"][0]["status"], "failed");
    assert_holds(&result["outcomes"][0].to_string(), "cannot be read");
    chatdock.run(&["plugin", "remove", "lost"]).ok();
}
