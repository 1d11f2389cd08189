//! `plugin inspect`, `add`, `list` and `remove`, and who may have a name or a channel.

use std::io::Write;
use std::process::Stdio;

use chatdock_testkit::{Chatdock, Output, Server, media, respond};
use serde_json::json;

use super::{add, assert_holds, copy_of, get, greet, skill, stored};

const TABLE: &str = "[tables.messages]\ncolumns = ['id']\nscope = { from_wxid = 'conversation' }\n";

#[test]
fn a_file_is_shown_then_installed_then_removed() {
    let site = Server::answering(|_| respond::text(200, "reached"));
    let chatdock = Chatdock::new("");
    let file = skill("probe", "1.0.0", &format!("hosts = ['127.0.0.1:{}']\n{TABLE}", site.port));
    chatdock.write("a.wasm", file.bytes());

    let shown = chatdock.run(&["plugin", "inspect", "a.wasm"]).ok().to_owned();
    assert_holds(&shown, "probe 1.0.0, a skill\n");
    assert_holds(&shown, &file.sha256());
    assert_holds(
        &shown,
        "  - read id from the table messages: only rows where from_wxid is the calling conversation\n",
    );
    assert_holds(&shown, "  ! send any request to 127.0.0.1");

    let unanswered = chatdock.run_with_input(&["plugin", "add", "a.wasm"], "y\n");
    assert_eq!((unanswered.status, &unanswered.stdout), (2, &shown));
    assert_holds(&unanswered.stderr, "add --yes");
    greet(&chatdock, "probe").assert_fails(2, "no plugin is named");

    assert_eq!(add(&chatdock, &file, &[]).ok(), format!("{shown}Installed probe 1.0.0.\n"));
    assert_eq!(get(&chatdock, "probe", &site.url).json()["body"], "reached");
    assert_eq!(chatdock.run(&["plugin", "inspect", "probe"]).ok(), shown);
    let list = chatdock.run(&["plugin", "list"]);
    assert_eq!(
        list.ok().lines().last().unwrap().split_whitespace().collect::<Vec<_>>(),
        ["probe", "1.0.0", "skill", "installed"]
    );

    assert_eq!(chatdock.run(&["plugin", "remove", "probe"]).ok(), "Removed probe.\n");
    greet(&chatdock, "probe").assert_fails(2, "no plugin is named");
    assert!(!stored(&chatdock, &file).exists());
    chatdock.run(&["plugin", "remove", "probe"]).assert_fails(2, "no plugin is named");
    chatdock.run(&["plugin", "remove", "telegram"]).assert_fails(2, "is built in");
}

/// util-linux's `script` gives the command a terminal.
#[test]
fn on_a_terminal_only_a_yes_installs() {
    let chatdock = Chatdock::new("");
    chatdock.write("a.wasm", skill("probe", "1", "").bytes());
    for (answer, status) in [("\n", 1), ("no\n", 1), (" Y\n", 0)] {
        let mut script = chatdock.program("script");
        let command = format!("'{}' plugin add a.wasm", chatdock_testkit::binary().display());
        script.args(["--quiet", "--return", "--command", &command, "/dev/null"]);
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(answer.as_bytes()).unwrap();
        let output: Output = child.wait_with_output().unwrap().into();
        assert!(output.status == status && output.mentions("[y/N]"), "{output:#?}");
        assert_eq!(greet(&chatdock, "probe").status == 0, status == 0);
    }
}

#[test]
fn an_upgrade_shows_what_is_newly_asked() {
    let chatdock = Chatdock::new("");
    add(&chatdock, &skill("probe", "1", TABLE), &[]).ok();
    assert_holds(
        add(&chatdock, &skill("probe", "2", &format!("public_web = true\n{TABLE}")), &[]).ok(),
        "It upgrades 1, and NEWLY asks to:\n  ! fetch from ANY address on the public web\nAs approved before, it asks to:\n  - read id",
    );
    assert_holds(add(&chatdock, &skill("probe", "1", TABLE), &[]).ok(), "It upgrades 2, and asks for nothing new.");
    assert_eq!(chatdock.run(&["plugin", "list"]).ok().matches("probe").count(), 1);
}

#[test]
fn an_upgrade_shows_a_channel_that_it_adds() {
    let chatdock = Chatdock::new("");
    let resolver = |channels: &str| copy_of("web", "pigeon", &format!("channels = [{channels}]"));
    add(&chatdock, &resolver("'pigeon'"), &[]).ok();
    assert_holds(add(&chatdock, &resolver("'pigeon', 'slack'"), &[]).ok(), "! be given the attachments of slack");
}

#[test]
fn a_url_needs_the_right_hash() {
    let file = skill("probe", "1", "");
    let (bytes, sha256) = (file.bytes().clone(), file.sha256());
    let site = Server::answering(move |request| match request.path.as_str() {
        "/latest" => respond::redirect("/1.wasm"),
        "/1.wasm" => respond::bytes(200, "application/wasm", bytes.clone()),
        "/endless" => respond::chunked("application/wasm", std::iter::repeat(vec![0; 1 << 20].into())),
        _ => respond::text(404, "no"),
    });
    let chatdock = Chatdock::new("");
    let add = |path: &str, flags: &[&str]| {
        chatdock.run(&[&["plugin", "add", "--yes", &format!("{}{path}", site.url)], flags].concat())
    };
    add("/latest", &[]).assert_fails(2, "a URL needs --sha256");
    add("/latest", &["--sha256", &"0".repeat(64)]).assert_fails(2, &format!("SHA-256 is {sha256}, not 000"));
    add("/gone", &["--sha256", &sha256]).assert_fails(1, "HTTP 404");
    add("/endless", &["--sha256", &sha256]).assert_fails(2, "larger than a plugin may be");
    greet(&chatdock, "probe").assert_fails(2, "no plugin is named");
    add("/latest", &["--sha256", &sha256.to_uppercase()]).ok();
    assert_eq!(greet(&chatdock, "probe").ok(), "hi\n");
}

#[test]
fn a_channel_is_taken_only_with_replace_and_goes_back_on_removal() {
    let chatdock = Chatdock::new("");
    let who_serves = || {
        let request = json!({"attachments": [{"source": "telegram", "data": media::base64(&media::png(1))}]});
        let trace = chatdock.trace(&request).stderr;
        trace.lines().find_map(|line| Some(line.split_once(" run ")?.1.trim().split_once(':')?.0.to_owned())).unwrap()
    };
    let [first, second] = ["first", "second"].map(|name| copy_of("web", name, "channels = ['Telegram']"));
    add(&chatdock, &first, &[])
        .assert_fails(2, "the channel telegram from plugin telegram; if you mean that, add it with --replace");
    assert_eq!(who_serves(), "telegram");

    assert_holds(add(&chatdock, &first, &["--replace"]).ok(), "It takes over:\n  ! the channel telegram");
    add(&chatdock, &second, &[]).assert_fails(2, "from plugin first");
    add(&chatdock, &second, &["--replace"]).ok();
    // An upgrade keeps its place, and so does not win the channel back.
    add(&chatdock, &first, &[]).ok();
    add(&chatdock, &copy_of("web", "first", "channels = ['telegram', 'qq']"), &[]).assert_fails(2, "the channel qq");
    for name in ["second", "first"] {
        assert_eq!(who_serves(), name);
        chatdock.run(&["plugin", "remove", name]).ok();
    }
    assert_eq!(who_serves(), "telegram");
}

#[test]
fn a_name_or_media_type_is_taken_only_with_replace() {
    let chatdock = Chatdock::new("");
    let png_only = copy_of("image", "png", "media_types = ['image/png']");
    add(&chatdock, &png_only, &[]).assert_fails(2, "the media type image/png from plugin image");

    let namesake = skill("send-mention-message", "1", "");
    add(&chatdock, &namesake, &[]).assert_fails(2, "the name of the built-in skill send-mention-message");
    add(&chatdock, &namesake, &["--replace"]).ok();
    assert_eq!(greet(&chatdock, "send-mention-message").ok(), "hi\n");
    assert_holds(chatdock.run(&["plugin", "list"]).ok(), "built-in   (replaced)");
    assert_holds(chatdock.run(&["plugin", "remove", "send-mention-message"]).ok(), "that it replaced is back");
    greet(&chatdock, "send-mention-message").assert_fails(1, "参数格式错误");

    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    let other_world = copy_of("web", "probe", "channels = ['x']");
    add(&chatdock, &other_world, &[]).assert_fails(2, "the name of the installed skill probe");
    add(&chatdock, &other_world, &["--replace"]).ok();
    chatdock.run(&["plugin", "remove", "probe"]).ok();
    assert_eq!(greet(&chatdock, "probe").ok(), "hi\n");
}

#[test]
fn a_name_near_a_built_in_one_is_no_slip_if_a_plugin_has_it() {
    let chatdock = Chatdock::new("plugins.images.size = 2\nservices.webs.url = 'http://127.0.0.1:9'");
    let file = skill("images", "1", "settings.size = 1\nservices.webs.routes = []");
    greet(&chatdock, "send-mention-message").assert_fails(2, "did you mean web?");
    chatdock.write("a.wasm", file.bytes());
    assert_eq!(greet(&chatdock, "a.wasm").ok(), "hi\n");
    add(&chatdock, &file, &[]).ok();
    assert_eq!(greet(&chatdock, "images").ok(), "hi\n");
    chatdock.run(&["plugin", "remove", "images"]).ok();
    chatdock.run(&["run", "send-mention-message", "--help"]).ok();
}
