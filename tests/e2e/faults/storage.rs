//! The disk fills, files are damaged, and the host dies as it writes.
//!
//! A limit on the size of files stands in for a full disk. Unless its signal is ignored, it also kills the
//! process in the very middle of a write, with no chance to tidy up.

use std::fs;
use std::process::Stdio;

use chatdock::{CallOptions, Request};
use chatdock_testkit::{Chatdock, Output, binary, block_on, files_below, media};
use serde_json::{Value, json};

use crate::pipeline::{Scene, caption, statuses};
use crate::probe::Probe;

const FULL_DISK: &str = "trap '' XFSZ";
const DEATH: &str = "ulimit -c 0";

fn with_small_files(chatdock: &Chatdock, prelude: &str, blocks: u32, args: &[&str]) -> Output {
    let script = format!("{prelude}; ulimit -f {blocks}; exec \"$@\"");
    chatdock.program("/bin/sh").args(["-c", &script, "sh"]).arg(binary()).args(args).output().unwrap().into()
}

/// Writes a request to save a file of 6 MiB, and gives the file's bytes.
fn large_request(chatdock: &Chatdock) -> Vec<u8> {
    let content = vec![7; 6 << 20];
    let attachment = json!({"type": "file", "data": media::base64(&content)});
    let session = json!({"session_id": "s", "session_type": "group"});
    chatdock.write("request.json", json!({"attachments": [attachment], "workspace_context": session}).to_string());
    content
}

#[test]
fn a_full_disk_or_a_death_while_saving_leaves_no_part_of_a_file() {
    let chatdock = Chatdock::new("");
    let (content, session) = (large_request(&chatdock), chatdock.home().join("workspace/group/s"));
    let process = ["process", "request.json"];

    let outcome = &with_small_files(&chatdock, FULL_DISK, 2000, &process).json()["outcomes"][0];
    assert_eq!(
        (&outcome["workspace_error"]["kind"], &outcome["workspace_path"]),
        (&json!("unavailable"), &Value::Null)
    );
    assert_eq!(with_small_files(&chatdock, DEATH, 2000, &process).status, -1);
    assert!(session.exists() && files_below(&session).is_empty());

    chatdock.run(&process).ok();
    assert!(files_below(&session).iter().map(|file| fs::read(file).unwrap()).eq([content]));
}

#[test]
fn a_full_disk_or_a_death_while_spooling_leaves_nothing() {
    let chatdock = Chatdock::new("limits.blob_memory_mib = 1");
    large_request(&chatdock);
    let result = with_small_files(&chatdock, FULL_DISK, 2000, &["process", "request.json"]).json();
    assert_eq!(statuses(&result), ["failed unavailable"]);
    assert_eq!(with_small_files(&chatdock, DEATH, 2000, &["process", "request.json"]).status, -1);
    assert!(chatdock.home().join("tmp").exists() && files_below(&chatdock.home().join("tmp")).is_empty());
}

#[test]
fn a_full_disk_or_a_death_while_caching_machine_code_leaves_nothing() {
    let chatdock = Probe::new("", "").0.cold();
    let say = ["run", "--trace", "probe.wasm", "--json", r#"{"say": {"text": "hi"}}"#];
    let output = with_small_files(&chatdock, FULL_DISK, 400, &say);
    assert!(output.ok() == "hi\n" && output.mentions("not cached"), "{output:?}");
    assert_eq!(with_small_files(&chatdock, DEATH, 400, &say).status, -1);
    assert!(files_below(&chatdock.home().join("cache")).is_empty());
}

#[test]
fn a_damaged_description_cache_heals_and_never_gives_a_wrong_description() {
    let scene = Scene::new("");
    let path = scene.chatdock.home().join("cache/descriptions.db");
    let host = scene.host("");
    let is_cached = || {
        let processed =
            block_on(host.process(Request::new("", vec![scene.picture(1).into()]), &CallOptions::default()));
        block_on(host.close());
        assert_eq!(processed.content, format!("[图片1描述]: {}", caption(1)));
        processed.outcomes[0].cached
    };
    assert!(!is_cached() && is_cached());

    let sound = fs::read(&path).unwrap();
    let place_of = |text: &str| memchr::memmem::find(&sound, text.as_bytes()).unwrap();
    let flipped = |place: usize| {
        let mut bytes = sound.clone();
        bytes[place] ^= 1;
        bytes
    };
    let meaningful = (0..sound.len()).filter(|&place| sound[place] != 0);
    let places = meaningful.step_by(23).chain([place_of(&caption(1)) + 8, place_of("description BYTEA")]);
    for damaged in places.map(flipped).chain([vec![], vec![0xab; 9000], sound[..5000].to_vec()]) {
        fs::write(&path, damaged).unwrap();
        is_cached();
        assert!(is_cached());
    }
}

#[test]
fn a_file_that_the_operator_named_as_the_cache_is_never_deleted() {
    let scene = Scene::new("cache.url = 'sqlite://notes.txt'");
    let notes = scene.chatdock.write("notes.txt", "not a database\n".repeat(100));
    assert_eq!(statuses(&scene.process(json!([scene.picture(1)]))), ["described"]);
    assert_eq!(fs::read_to_string(notes).unwrap(), "not a database\n".repeat(100));
}

fn all_at_once(chatdock: &Chatdock, count: usize, args: &[&str]) -> Vec<Output> {
    let start = |_| chatdock.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let children: Vec<_> = (0..count).map(start).collect();
    children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
}

#[test]
fn many_processes_share_one_new_home() {
    let cold = Probe::new("", "").0.cold();
    for output in all_at_once(&cold, 3, &["run", "probe.wasm", "--json", r#"{"say": {"text": "hi"}}"#]) {
        assert_eq!(output.ok(), "hi\n");
    }
    assert_eq!(files_below(&cold.home().join("cache")).len(), 1);

    let scene = Scene::new("");
    let host = scene.host("");
    block_on(host.prepare(&host.plugin("image").unwrap())).unwrap();
    let session = json!({"session_id": "s", "session_type": "group"});
    let request = json!({"attachments": [scene.picture(1), scene.picture(2)], "workspace_context": session});
    scene.chatdock.write("request.json", request.to_string());
    for output in all_at_once(&scene.chatdock, 24, &["process", "request.json"]) {
        let result = output.json();
        assert_eq!(result["content"], format!("[图片1描述]: {}\n[图片2描述]: {}", caption(1), caption(2)));
        assert_eq!(fs::read(result["outcomes"][1]["workspace_path"].as_str().unwrap()).unwrap(), media::png(2));
    }
    assert_eq!(files_below(&scene.chatdock.home().join("workspace/group")).len(), 2);
    assert_eq!(scene.chatdock.run(&["cache", "show", "--json"]).json()["descriptions"]["count"], 2);
}
