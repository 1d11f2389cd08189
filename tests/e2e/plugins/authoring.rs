//! What a stranger does outside this repository, with cargo and the binary alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use chatdock_testkit::{Chatdock, Output, Server, binary, media, model, repository, respond};
use serde_json::json;

use super::assert_holds;

const BUILD: &str = "cargo build --release --target wasm32-wasip2";

/// One for all projects, so that the SDK's dependencies compile once.
fn target_dir() -> PathBuf {
    binary().ancestors().nth(2).unwrap().join("outside")
}

/// A shell in the installation's home folder, with cargo and chatdock on its path.
fn shell(chatdock: &Chatdock, script: &str) -> Command {
    let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-euc", script]).current_dir(chatdock.home()).env("PATH", path).env("CARGO_TARGET_DIR", target_dir());
    shell.env("CHATDOCK_HOME", chatdock.home()).env_remove("CHATDOCK_CONFIG").env_remove("RUSTFLAGS");
    shell.env("NO_PROXY", "127.0.0.1");
    shell
}

fn run(command: &mut Command) -> Output {
    command.output().unwrap().into()
}

/// The resolver is built by the tutorial.
#[test]
fn a_new_project_builds_without_warnings_and_passes_its_tests_unedited() {
    let chatdock = Chatdock::new("");
    for world in ["describer", "skill"] {
        let script =
            format!("chatdock plugin new --world {world} my-{world}; cd my-{world}; {BUILD}; chatdock plugin test");
        let output = run(&mut shell(&chatdock, &script));
        assert!(output.ok().ends_with("\n2 passed\n") && !output.stderr.contains("warning"), "{output:#?}");
    }
    let edited = run(&mut shell(&chatdock, "cd my-skill; echo >> plugin.toml; chatdock plugin test"));
    edited.assert_fails(2, "my-skill/plugin.toml has changed since the build");
}

#[test]
fn new_overwrites_nothing_and_test_asks_for_a_build() {
    let chatdock = Chatdock::new("");
    let new = |name| chatdock.run(&["plugin", "new", "--world", "Skill", name]);
    chatdock.write("taken/notes.txt", "mine");
    new("taken").assert_fails(2, "taken exists and is not an empty folder");
    new("My Plugin").assert_fails(2, "lower-case letters");
    new("serde").assert_fails(2, "choose another");
    chatdock.run(&["plugin", "new", "--world", "resolver", "web"]).assert_fails(2, "a built-in service");
    new("插件/fresh/").ok();
    chatdock.run(&["plugin", "test", "插件/fresh"]).assert_fails(2, "plugin \"fresh\" is not built; run `cargo build");
    chatdock.run(&["plugin", "test"]).assert_fails(2, "no plugin.toml is at or above .");
}

#[test]
fn the_slack_example_is_built_outside_installed_and_used_by_process() {
    const TOKEN: &str = "xoxb-token-of-the-test";
    let slack = Server::answering(|request| {
        let is_bot = request.header("authorization") == format!("Bearer {TOKEN}");
        let file =
            json!({"id": "F1", "url_private_download": "https://files.slack.com/files-pri/T1-F1/download/a.png"});
        match (request.path.as_str(), is_bot, request.parameter("file")) {
            ("/api/files.info", false, _) => respond::json(200, json!({"ok": false, "error": "not_authed"})),
            ("/api/files.info", true, "F1") => respond::json(200, json!({"ok": true, "file": file})),
            ("/api/files.info", true, _) => respond::json(200, json!({"ok": false, "error": "file_not_found"})),
            ("/files-pri/T1-F1/download/a.png", true, _) => respond::bytes(200, "image/png", media::png(5)),
            _ => respond::bytes(200, "text/html", "<!DOCTYPE html>"),
        }
    });
    let vision = model::start(std::time::Duration::ZERO);
    let table = format!("{{ url = '{}', bot_token = '{TOKEN}' }}", slack.url);
    let chatdock = Chatdock::new(&format!(
        "services.slack = {table}\nservices.slack-files = {table}\nservices.{}",
        model::config("vision", &vision)
    ));
    let request =
        json!({"channel": "slack", "attachments": [{"type": "image", "id": "F1"}, {"type": "image", "id": "F2"}]});
    assert_holds(&chatdock.process(&request).to_string(), "no resolver serves its channel (slack)");

    chatdock.run(&["plugin", "new", "--world", "resolver", "slack"]).ok();
    for file in ["plugin.toml", "src/lib.rs", "tests/cases.toml"].map(|file| Path::new("slack").join(file)) {
        chatdock.write(file.to_str().unwrap(), fs::read(repository().join("examples").join(&file)).unwrap());
    }
    let add = "chatdock plugin add --yes \"$CARGO_TARGET_DIR/wasm32-wasip2/release/slack.wasm\"";
    assert_holds(
        run(&mut shell(&chatdock, &format!("cd slack; {BUILD}; chatdock plugin test; {add}"))).ok(),
        "5 passed",
    );

    let result = chatdock.process(&request);
    let sent = model::sent_media(&vision.received()[0]);
    assert_eq!(sent[0].1, media::png(5));
    assert_holds(result["content"].as_str().unwrap(), &model::caption(&sent[0].1));
    assert_eq!(result["outcomes"][1]["error"]["kind"], "not-found");
}

/// Runs each `sh` block, writes each block that has a `title`, and looks for each `text` block's lines.
#[test]
fn the_tutorial_works_as_written() {
    let mattermost = Server::answering(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/api/v4/files/8fj3kq1x", "Bearer token-of-the-test") => respond::bytes(200, "image/png", media::png(1)),
        _ => respond::json(401, json!({"id": "api.context.session_expired.app_error", "status_code": 401})),
    });
    let page = fs::read_to_string(repository().join("docs/plugin-tutorial.md")).unwrap();
    let (mut script, mut shown) = ("exec 2>&1\n".to_owned(), Vec::new());
    for (info, body) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match (info, info.split('"').nth(1)) {
            ("sh", _) => script += &format!("{body}[ ! -e Cargo.toml ] || ln -sfn \"$CARGO_TARGET_DIR\" target\n"),
            ("text", _) => shown.extend(body.lines().flat_map(|line| line.split('…'))),
            (_, Some(path)) => {
                script += &format!("cat > {} <<'END'\n{body}END\n", path.replace("~/.chatdock", "$CHATDOCK_HOME"))
            }
            _ => panic!("this test does not follow a block marked {info:?}"),
        }
    }
    let chatdock = Chatdock::new("");
    let variables = [("MATTERMOST_URL", mattermost.url.as_str()), ("MATTERMOST_TOKEN", "token-of-the-test")];
    let output = run(shell(&chatdock, &script).envs(variables));
    assert!(shown.len() > 10);
    shown.iter().for_each(|line| assert_holds(output.ok(), line));
    assert_holds(output.ok(), &media::base64(&media::png(1)));
}
