//! Plugins that the first release built, in a home directory that it wrote. Nothing here is rebuilt.

use std::fs;
use std::path::PathBuf;

use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, Server, files_below, media, model, repository, respond};
use serde_json::{Value, json};

use crate::pipeline::statuses;
use crate::skills::{Chat, GROUP};

const STORED_FILE: &str = "data:,GIF89a-stored";

fn get_fixture_home() -> PathBuf {
    repository().join("tests/fixtures/released-1/home")
}

/// Copies the stored files, except the configuration, into `chatdock`'s home directory.
pub fn restore_home(chatdock: &Chatdock) {
    let home = get_fixture_home();
    for file in files_below(&home).iter().filter(|file| !file.ends_with("chatdock.toml")) {
        chatdock.write(file.strip_prefix(&home).unwrap().to_str().unwrap(), fs::read(file).unwrap());
    }
}

/// The whole installation. Its provider's fixed URL leads to `model`, through the proxy setting.
fn restore_installation(model: &Server) -> Chatdock {
    let config = fs::read_to_string(get_fixture_home().join("chatdock.toml")).unwrap();
    let chatdock = Chatdock::new(&config).env([("HTTP_PROXY", &model.url)]);
    restore_home(&chatdock);
    chatdock
}

fn save_and_describe(chatdock: &Chatdock, data: &str) -> Value {
    let session = json!({"session_id": 77, "session_type": "group"});
    chatdock.process(&json!({"attachments": [{"data": data}], "workspace_context": session}))
}

#[test]
fn the_released_skill_keeps_its_approval_and_runs() {
    let chat = Chat::new(Fault::None);
    restore_home(&chat.chatdock);
    let output = chat.chatdock.run(&["run", "released-skill", "--mention", "老李", "--content", "开会"]);
    assert_eq!(output.ok(), "艾特消息发送成功\n");
    assert_eq!(robot::sent(&chat.robot), [json!({"to_wxid": GROUP, "content": "开会", "at": ["wxid_2"]})]);
}

#[test]
fn the_released_resolver_keeps_its_approval_and_runs() {
    let cdn = Server::answering(|_| respond::bytes(200, "image/png", media::png(1)));
    let chatdock = Chatdock::new("network.allow_addresses = ['127.0.0.1/32']");
    restore_home(&chatdock);
    let result = chatdock.process(&crate::channels::message("released", &[json!({"link": cdn.url})]));
    assert_eq!(crate::channels::saved(&result, 0), media::png(1));
}

#[test]
fn the_released_cache_and_workspace_are_used_and_the_describer_runs() {
    let model = Server::answering(model::answer);
    let chatdock = restore_installation(&model);
    let stored_files = files_below(&chatdock.home().join("workspace/group/77"));

    let result = save_and_describe(&chatdock, STORED_FILE);
    assert_eq!(result["content"], "[图片1描述]: A stored description");
    assert_eq!(stored_files, [PathBuf::from(result["outcomes"][0]["workspace_path"].as_str().unwrap())]);
    assert!(model.received().is_empty());

    let result = save_and_describe(&chatdock, "data:,GIF89a-new");
    assert_eq!(statuses(&result), ["described"]);
    assert_eq!(result["content"], format!("[图片1描述]: {}", model::caption(b"GIF89a-new")));
}

#[test]
fn the_released_workspace_can_be_pruned_with_its_descriptions() {
    let model = Server::answering(model::answer);
    let chatdock = restore_installation(&model);
    let stored_file = files_below(&chatdock.home().join("workspace/group/77")).remove(0);
    chatdock.run(&["workspace", "prune", "--session", "group/77", "--yes"]).ok();
    assert!(!stored_file.exists());
    assert_eq!(save_and_describe(&chatdock, STORED_FILE)["outcomes"][0]["cached"], false);
}

#[test]
fn the_released_files_can_be_added_to_a_new_installation() {
    let chatdock = Chatdock::new("");
    let mut files = files_below(&get_fixture_home().join("plugins"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    assert_eq!(files.len(), 3);
    for file in files {
        chatdock.run(&["plugin", "add", "--yes", "--replace", file.to_str().unwrap()]).ok();
    }
}
