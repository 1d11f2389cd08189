//! The session workspace.

mod bucket;
mod fake_s3;
mod ownership;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use chatdock_testkit::{Chatdock, Server, media, respond};
use serde_json::{Value, json};

use crate::pipeline::{Scene, caption, statuses};

fn save(scene: &Scene, session: Value, attachments: Value) -> Value {
    scene.chatdock.process(
        &json!({"attachments": attachments, "workspace_context": {"session_id": session, "session_type": "group"}}),
    )
}

fn paths(result: &Value) -> Vec<&Path> {
    result["outcomes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|outcome| Path::new(outcome["workspace_path"].as_str().unwrap()))
        .collect()
}

#[test]
fn unnamed_pictures_of_one_second_get_a_file_and_a_description_each() {
    let scene = Scene::new("");
    let result = save(&scene, json!("sess_123"), (1..=3).map(|seed| scene.picture(seed)).collect());
    assert_eq!(
        result["content"],
        format!("[图片1描述]: {}\n[图片2描述]: {}\n[图片3描述]: {}", caption(1), caption(2), caption(3))
    );
    for (seed, path) in (1..).zip(paths(&result)) {
        assert!(
            path.starts_with(scene.chatdock.home().join("workspace/group/sess_123"))
                && path.extension().unwrap() == "png"
        );
        assert_eq!(fs::read(path).unwrap(), media::png(seed));
    }
}

#[test]
fn nothing_crosses_sessions_or_leaves_the_workspace() {
    let scene = Scene::new("workspace.url = '存 档'");
    let sessions = [
        json!("12345678a"),
        json!("12345678b"),
        json!("12345678A"),
        json!(12345678),
        json!("../../x"),
        json!("群".repeat(300)),
    ];
    let folder = |session: &Value| {
        paths(&save(&scene, session.clone(), json!([scene.picture(1)])))[0].parent().unwrap().to_owned()
    };
    let folders: BTreeSet<_> = sessions.iter().map(folder).collect();
    assert_eq!(folders.len(), sessions.len());
    assert!(
        folders.iter().all(|folder| folder.canonicalize().unwrap().parent().unwrap().ends_with("存 档/group")),
        "{folders:?}"
    );
}

#[test]
fn one_content_is_saved_once_whatever_its_name_and_even_if_it_is_not_described() {
    let scene = Scene::new("");
    // Large enough to be kept on disk, and saved in parts.
    let large = || (0..40u8).map(|part| vec![part; 1 << 20].into());
    let server = Server::answering(move |_| respond::chunked("application/octet-stream", large()));
    let result = save(
        &scene,
        json!("a"),
        ["a.txt", "b.dat"].map(|name| json!({"type": "file", "name": name, "url": server.url})).into(),
    );
    let saved = paths(&result);
    assert_eq!((statuses(&result), saved[0]), (vec!["skipped not-configured".to_owned(); 2], saved[1]));
    assert_eq!(fs::read_dir(saved[0].parent().unwrap()).unwrap().count(), 1);
    assert!(fs::read(saved[0]).unwrap() == large().collect::<Vec<bytes::Bytes>>().concat());
}

#[test]
fn a_failed_save_is_reported_and_the_rest_goes_on() {
    let scene = Scene::new("workspace.url = 'chatdock.toml/below-a-file'");
    let outcome = &save(&scene, json!("a"), json!([scene.picture(1)]))["outcomes"][0];
    assert_eq!((&outcome["status"], &outcome["workspace_path"]), (&json!("described"), &Value::Null));
    assert!(
        outcome["workspace_error"]["message"].as_str().unwrap().starts_with("cannot save to the workspace"),
        "{outcome}"
    );
}

#[test]
fn text_is_saved_once_with_the_extension_of_its_name() {
    let scene = Scene::new("");
    let cases = [
        (json!({"name": "Scores.CSV"}), &b"name,score\nann,3\n"[..], "csv"),
        (json!({"file_name": "gbk.csv"}), b"\xd5\xc5\xc8\xfd,3\n", "csv"),
        (json!({"mime_type": "text/csv; charset=utf-8"}), b"a,b\n", "csv"),
        (json!({"name": "run.py"}), b"print(1)\n", "txt"),
        (json!({"name": "binary.csv"}), b"\x07\0\x07\0", "bin"),
        (json!({"name": "twice.md"}), b"# twice\n", "md"),
        (json!({"name": "twice.md.txt"}), b"# twice\n", "md"),
    ];
    for (mut attachment, content, expected) in cases {
        attachment["data"] = media::base64(content).into();
        let result = save(&scene, json!("a"), json!([attachment]));
        assert_eq!(paths(&result)[0].extension().unwrap(), expected, "{attachment}");
    }
    let same_text = ["a.csv", "b.log"].map(|name| json!({"name": name, "data": media::base64(b"x,y\n")}));
    let result = save(&scene, json!("a"), same_text.into());
    assert_eq!(paths(&result)[0], paths(&result)[1]);
    assert_eq!(scene.chatdock.run(&["workspace", "list", "--json"]).json()["group/a"]["count"], 7);
}

#[test]
fn a_workspace_that_is_deleted_under_a_server_is_listed_and_pruned_afterwards() {
    let chatdock = Chatdock::new("");
    let served = chatdock.serve(&[]);
    let send =
        |seed| served.post("/v1/process", crate::housekeeping::build_save_request("a", &media::png(seed))).json();
    send(1);
    fs::remove_dir_all(chatdock.home().join("workspace")).unwrap();
    let result = send(2);
    assert_eq!(chatdock.run(&["workspace", "list", "--json"]).json()["group/a"]["count"], 1);
    chatdock.run(&["workspace", "prune", "--session", "group/a", "--yes"]).ok();
    assert!(!paths(&result)[0].exists());
}

#[test]
fn a_mistyped_storage_location_is_a_configuration_error() {
    let endpoint = format!("http://127.0.0.1:{}", chatdock_testkit::closed_port());
    let options = |endpoint: &str| {
        format!("workspace.options = {{ endpoint = '{endpoint}', access_key_id = 'id', secret_access_key = 'key' }}")
    };
    let workspace_urls = ["", " ", "s3//b/p", "s3:/b", "s3://", "s3:///p", "s3://b:9000/p", "s3://b/p?x=1", "$HOME/ws"];
    let cases = workspace_urls
        .map(|url| (format!("workspace.url = '{url}'\n{}", options(&endpoint)), "workspace.url"))
        .into_iter()
        .chain(["", "sqlite://", "sqlite://$HOME/c.db"].map(|url| (format!("cache.url = '{url}'"), "cache.url")))
        .chain([(format!("workspace.url = 's3://b'\n{}", options("127.0.0.1:9")), "workspace.options.endpoint")]);
    for (config, key) in cases {
        let chatdock = Chatdock::new(&config);
        chatdock.run(&["workspace", "list"]).assert_fails(2, key);
        assert_eq!(fs::read_dir(chatdock.home()).unwrap().count(), 2, "{config}");
    }
}
