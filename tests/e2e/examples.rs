//! The programs in `examples/` work as their comments say.

use chatdock_testkit::{Chatdock, Output, Server, binary, closed_port, media, model, repository, respond, tool};
use serde_json::{Value, json};

use crate::serve::{add_vision, data_url};

#[test]
fn the_rust_example_describes_a_file() {
    let (chatdock, example) = (Chatdock::new("\n"), binary().with_file_name("examples/embed"));
    assert!(
        example.exists(),
        "cargo builds examples for all tests, not for --test; run `cargo build --release --examples`"
    );
    let _vision = add_vision(&chatdock);
    let output = Output::from(chatdock.program(example).arg(chatdock.write("a.png", media::png(1))).output().unwrap());
    assert!(
        output.ok().starts_with("[图片1描述]: 内容") && output.ok().ends_with("\n\n用户消息: 这是什么？\n"),
        "{output:?}"
    );
}

fn message() -> Value {
    let note = json!({"type": "file", "name": "a.txt", "data": media::base64(b"hello")});
    json!({"channel": "demo", "content": "看", "attachments": [{"type": "image", "url": data_url(&media::png(1))}, note]})
}

fn preprocess(chatdock: &Chatdock, url: &str, message: &Value, variables: &[(&str, &str)]) -> Output {
    let mut python = chatdock.program(tool("python/bin/python"));
    // Without `site`, only the standard library can be imported.
    python.arg("-BS").arg(repository().join("tests/clients/nekobot.py")).arg(message.to_string());
    python.env("PYTHONPATH", repository().join("examples")).env("CHATDOCK_URL", url).envs(variables.iter().copied());
    python.output().unwrap().into()
}

#[test]
fn the_python_example_updates_the_message_in_place_with_python_tools() {
    let chatdock = Chatdock::new("\n");
    let _vision = add_vision(&chatdock);
    let served = chatdock.serve(&[]);
    let proxy = format!("http://127.0.0.1:{}", closed_port());
    let changed = preprocess(&chatdock, &served.url, &message(), &[("http_proxy", &proxy)]).json();
    let content = changed["content"].as_str().unwrap();
    assert!(content.starts_with("[图片1描述]: 内容") && content.ends_with("\n\n用户消息: 看"), "{content}");
    let [note] = &changed["attachments"].as_array().unwrap()[..] else { panic!("{changed}") };
    assert_eq!(std::fs::read(note["_workspace_path"].as_str().unwrap()).unwrap(), b"hello");
}

#[test]
fn the_python_example_reads_web_uploads_from_nekobots_workspaces_with_python_tools() {
    let chatdock = Chatdock::new("folders.uploads.path = 'workspaces'\n");
    let _vision = add_vision(&chatdock);
    chatdock.write("workspaces/web_s1/图 #1.png", media::png(1));
    chatdock.write("workspaces/web_s1/a.txt", "hello");
    let (inside, outside) =
        (chatdock.write("workspaces/web_s1/b.png", media::png(2)), chatdock.write("c.png", media::png(3)));
    let note = json!({"type": "text/plain", "name": "a.txt", "url": "/api/sessions/s1/workspace/files/a.txt"});
    // Earlier revisions of NekoBot give only the URL, and later ones the path. Either comes from the browser.
    let message = json!({"channel": "web", "content": "", "attachments": [
        {"type": "image/png", "url": "/api/sessions/s1/workspace/files/图 #1.png"},
        {"type": "image/png", "source": "web", "path": inside, "url": "/login-required", "data": ""},
        {"type": "image/png", "source": "web", "path": outside},
        note,
    ]});
    let (served, workspaces) = (chatdock.serve(&[]), chatdock.home().join("workspaces"));
    let mut changed =
        preprocess(&chatdock, &served.url, &message, &[("NBOT_WORKSPACE_DIR", workspaces.to_str().unwrap())]).json();

    let is_described = |seed| changed["content"].as_str().unwrap().contains(&model::caption(&media::png(seed)));
    assert_eq!([1, 2, 3].map(is_described), [true, true, false], "{changed}");
    let saved = changed["attachments"][1].as_object_mut().unwrap().remove("_workspace_path").unwrap();
    assert_eq!(std::fs::read(saved.as_str().unwrap()).unwrap(), b"hello");
    assert_eq!(changed["attachments"][1], note);
}

#[test]
fn the_python_example_leaves_the_message_alone_when_chatdock_is_down_with_python_tools() {
    let chatdock = Chatdock::new("");
    let served = chatdock.serve(&[]);
    let stranger = Server::answering(|_| respond::json(200, json!({"content": "x"})));
    let broken = Server::answering(|_| respond::broken_off("{"));
    for url in [&format!("http://127.0.0.1:{}", closed_port()), &served.url, &stranger.url, &broken.url] {
        let output = preprocess(&chatdock, url, &message(), &[("CHATDOCK_TOKEN", "wrong")]);
        assert_eq!(output.json(), message());
        assert!(output.stderr.contains("the message stays as it is"), "{output:?}");
    }
}
