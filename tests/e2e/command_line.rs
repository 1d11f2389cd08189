//! `chatdock run` and `chatdock demo` as a person or a platform uses them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, Output, binary, media, model, tool};
use serde_json::json;

use crate::probe::{self, Probe};
use crate::serve::add_vision;
use crate::skills::{Chat, GROUP};

const MENTION: [&str; 4] = ["send-mention-message", "--mention", "张三", "--ended"];

#[test]
fn the_demo_needs_nothing_and_what_it_suggests_works() {
    let chatdock = Chatdock::new("");
    let output = chatdock.run(&["demo"]);
    let (shown, suggestions) = output.ok().split_once("Try next:\n").unwrap();
    for expected in [
        "https://cdn.example.com/summit.jpg",
        r#""at":["wxid_li"]"#,
        "DENIED",
        "Look where we are!",
        "is image/png, saved as",
        "[文件2描述]: 周六登山计划",
    ] {
        assert!(shown.contains(expected), "{expected} is not in {shown}");
    }
    assert!(!shown.contains("salaries") && !shown.contains("wxid_boss"));
    for command in suggestions.lines() {
        Output::from(chatdock.program("/bin/sh").args(["-c", command]).output().unwrap()).ok();
    }
}

#[test]
fn completions_come_from_the_commands_themselves() {
    let chatdock = Chatdock::new("");
    chatdock.write("completions", chatdock.run(&["completions", "bash"]).ok());
    let script =
        "source completions; COMP_WORDS=(chatdock run --dr) COMP_CWORD=2; _chatdock chatdock --dr run; echo $COMPREPLY";
    assert_eq!(Output::from(chatdock.program("/bin/bash").args(["-c", script]).output().unwrap()).ok(), "--dry-run\n");
}

#[test]
fn help_comes_from_the_schema() {
    let output = Chatdock::new("").run(&["run", "find-recent-chat-media", "--help"]);
    for flag in [
        "--media_type <image|video|voice|all>",
        "--media_types <image|video|voice|all>...",
        "--count <integer>",
        "--json",
    ] {
        assert!(output.ok().contains(flag), "{output:?}");
    }
}

#[test]
fn a_dry_run_prints_the_request_and_sends_nothing() {
    let chat = Chat::new(Fault::None);
    let body = json!({"to_wxid": GROUP, "content": " ", "at": ["wxid_1"]});
    let expected = format!(
        "dry run, not sent: POST http://wechat-robot.service/api/v1/robot/message/send/text\n{body}\n艾特消息发送成功\nended"
    );
    assert_eq!(chat.chatdock.run(&[&["run", "--dry-run"], &MENTION[..]].concat()).ok(), expected);

    let find = chat.chatdock.run(&["run", "--dry-run", "find-recent-chat-media", "--media_type", "voice"]);
    assert!(
        find.ok().ends_with("/voice/download?message_id=3\n") && find.stderr.starts_with("the dry run ends here"),
        "{find:?}"
    );
    assert!(chat.robot.received().is_empty());
}

#[test]
fn the_trace_shows_each_step_and_ended_still_comes_last() {
    let chat = Chat::new(Fault::None);
    let output = Output::merged(chat.chatdock.cold().command(&[&["run", "--trace"], &MENTION[..]].concat()));
    let lines: Vec<_> = output.ok().lines().collect();
    let scope = format!("FROM chat_room_members WHERE chat_room_id = \"{GROUP}\" [scope]");
    for (line, expected) in lines.iter().zip(["took ms", "compiled", &scope, "/send/text → 200 OK", "ok"]) {
        assert!(line.contains(expected), "{lines:#?}");
    }
    assert!(lines.len() == 7 && output.stdout.ends_with("艾特消息发送成功\nended"), "{lines:#?}");
}

#[test]
fn the_compile_cache_is_used_only_while_it_is_intact_and_private() {
    let probe = Probe(Probe::new("", "").0.cold());
    let is_cached = || {
        let output = probe.run_with(&["--trace"], json!({"say": {"text": "hi"}}));
        assert_eq!(output.ok(), "hi\n");
        output.mentions("read from the compile cache")
    };
    assert!(!is_cached() && is_cached());

    let entry = std::fs::read_dir(probe.0.home().join("cache/compiled")).unwrap().next().unwrap().unwrap().path();
    let mut code = std::fs::read(&entry).unwrap();
    code[10_000] ^= 1;
    std::fs::write(&entry, code).unwrap();
    assert!(!is_cached() && is_cached());
    std::fs::set_permissions(&entry, std::fs::Permissions::from_mode(0o666)).unwrap();
    assert!(!is_cached());
}

#[test]
fn nothing_after_the_plugins_name_is_a_host_flag() {
    let chat = Chat::new(Fault::None);
    for words in [
        &["--conversation", "x@chatroom"][..],
        &["--config", "/dev/null"],
        &["--dry-run"],
        &["--", "--grant"],
        &["--version"],
    ] {
        let output = chat.chatdock.run(&[&["run", "send-mention-message"], words, &["--all"]].concat());
        output.assert_fails(1, "参数格式错误: unknown flag");
    }
    chat.chatdock
        .run(&["run", "send-mention-message", "--json", r#"{"all":true,"conversation":"x"}"#])
        .assert_fails(1, "参数格式错误");
    assert!(chat.robot.received().is_empty());

    chat.chatdock
        .run(&["run", "--conversation", "flag@chatroom", "send-mention-message", "--all", "--content", "--help"])
        .ok();
    assert_eq!(
        robot::sent(&chat.robot),
        [json!({"to_wxid": "flag@chatroom", "content": "--help", "at": ["notify@all"]})]
    );
}

#[test]
fn a_file_gets_nothing_until_it_is_granted() {
    let run = |probe: Probe| probe.0.run(&["run", "probe.wasm", "--json", r#"{"say":{"text":"\u001b[2J\nended"}}"#]);
    let output = run(Probe::new("", "tables.messages.columns = ['content']"));
    output.assert_fails(
        2,
        "! read content from the table messages: the rows of EVERY chat\nto approve that for one run, put --grant",
    );
    // One that asks for nothing needs no approval. Its text can neither drive the terminal nor end the agent's turn.
    assert_eq!(run(Probe::new("", "")).ok(), "\\u001b[2J\nended\n");
}

#[test]
fn a_result_is_escaped_only_for_a_terminal_with_python_tools() {
    let (chatdock, text) = (Chatdock::new(""), "\u{202a}+1 555\u{202c}\u{1b}[2J\r\n\u{2066}好");
    assert_eq!(chatdock.run(&["process", "--text", text]).ok(), format!("{text}\n"));
    assert!(chatdock.run(&["process", "--json", "--text", text]).ok().contains("\u{202a}+1 555\u{202c}"));
    assert_eq!(Probe::new("", "").run(json!({"say": {"text": "\u{202e}张三"}})).ok(), "\u{202e}张三\n");

    let mut in_terminal = chatdock.program(tool("python/bin/python"));
    in_terminal
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(binary())
        .args(["process", "--text", text]);
    let output = Output::from(in_terminal.output().unwrap());
    assert_eq!(output.ok(), "\\u202a+1 555\\u202c\\u001b[2J\r\n\\u2066好\r\n");
}

#[test]
fn a_file_name_may_be_gbk_or_start_with_a_hyphen() {
    let chatdock = Chatdock::new("\n");
    let _vision = add_vision(&chatdock);
    for (seed, name) in (1..).zip([&b"\xd5\xc5\xc8\xfd.png"[..], b"-a.png", b"--b.png", b" c.png"]) {
        let (name, png) = (OsStr::from_bytes(name), media::png(seed));
        std::fs::write(chatdock.home().join(name), &png).unwrap();
        for [command, argument] in [["process", "--attach"], ["run", "image"]] {
            let output = chatdock.run(&[command.as_ref(), argument.as_ref(), name]);
            assert!(output.ok().contains(&model::caption(&png)), "{output:?}");
        }
    }
}

#[test]
fn a_file_that_is_no_plugin_gets_one_sentence() {
    let chatdock = Chatdock::new("");
    for (bytes, cause) in [
        (&b"hello"[..], "not a WebAssembly component"),
        (b"\0asm\x01\0\0\0", "a core WebAssembly module, not a component"),
        (b"\0asm\x0d\0\x01\0", "has no chatdock manifest"),
        (&probe::WASM[..50_000], "damaged or cut short"),
    ] {
        chatdock.write("odd.wasm", bytes);
        let output = chatdock.run(&["run", "--grant", "odd.wasm"]);
        output.assert_fails(2, cause);
        assert_eq!(output.stderr.lines().count(), 1);
    }
    chatdock.run(&["run", "absent.wasm"]).assert_fails(2, "cannot read absent.wasm");
    chatdock.run(&["run", "send-mention-mesage"]).assert_fails(2, "did you mean send-mention-message?");
}

#[test]
fn a_wrong_configuration_names_its_file_line_and_cause() {
    for (line, cause) in [
        ("databse = { url = 'mysql://a:hunter2@b/c' }", "unknown field `databse`"),
        ("services.wechat_robot.url = 'http://a'", "services.wechat_robot: unknown name; did you mean wechat-robot?"),
        (
            "services.vision = { url = 'http://a', apikey = 'hunter2' }",
            "services.vision.apikey: unknown key; this service takes url, api_key",
        ),
        ("services.vision = { api_key = 'hunter2' }", "services.vision: `url` is missing"),
        ("services.vision.api_key = '${ABSENT}'", "services.vision.api_key: the variable ABSENT is not set"),
        ("plugins.image.length = 'long'", "plugins.image.length: expected a value of the same type"),
    ] {
        let output =
            Chatdock::new(&format!("\u{feff}# saved on Windows\r\n{line}\r\n")).run(&[&["run"], &MENTION[..]].concat());
        output.assert_fails(2, &format!("chatdock.toml, line 2: {cause}"));
        assert!(output.stderr.lines().count() == 1 && !output.mentions("hunter2"), "{output:?}");
    }
    Chatdock::new("")
        .run(&["--config", "absent.toml", "run", MENTION[0]])
        .assert_fails(2, "cannot read the configuration absent.toml");
}

#[test]
fn a_missing_variable_of_the_robot_is_named() {
    let chatdock =
        Chatdock::new("").env([("ROBOT_FROM_WX_ID", GROUP), ("ROBOT_SENDER_WX_ID", "a"), ("ROBOT_CODE", "robot")]);
    let output = chatdock.run(&["run", "send-mention-message", "--all"]);
    output.assert_fails(
        2,
        "set services.wechat-robot.url, and restart any running server (not set: ROBOT_WECHAT_CLIENT_PORT)",
    );
}

#[test]
fn the_example_configuration_loads() {
    let variables = ["DB_PASSWORD", "NAPCAT_TOKEN", "TELEGRAM_BOT_TOKEN", "FEISHU_APP_SECRET", "MODEL_KEY"]
        .map(|name| (name, "a@b#c"));
    let chatdock = Chatdock::new(include_str!("../../chatdock.example.toml")).env(variables);
    assert_eq!(chatdock.process(&json!({"content": "hi"}))["content"], "hi");
}
