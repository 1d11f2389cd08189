//! A review shows `-` only for what is known to stay in the calling chat.

use chatdock_testkit::Chatdock;

use super::{add, assert_holds, skill};

/// The review's first line that holds `part`, for a skill with these manifest `lines`.
fn find_review_line(chatdock: &Chatdock, lines: &str, part: &str) -> String {
    chatdock.write("reviewed.wasm", skill("reviewed", "1", lines).bytes());
    let output = chatdock.run(&["plugin", "inspect", "reviewed.wasm"]);
    let line = output.ok().lines().find(|line| line.contains(part));
    line.unwrap_or_else(|| panic!("no {part:?} in {output:#?}")).trim().to_owned()
}

fn pin_route(service: &str, route: &str, pointer: &str) -> String {
    format!("[services.{service}]\nroutes = ['{route}']\npin = {{ '{pointer}' = 'conversation' }}\n")
}

#[test]
fn a_pin_holds_only_the_recipient_field_of_a_listed_route() {
    let chatdock = Chatdock::new("");
    for (service, route, pointer, expected_mark) in [
        ("wechat-robot", "POST /api/v1/robot/message/send/text", "/to_wxid", '-'),
        ("wechat-robot", "POST /api/v1/robot/message/send/text", "/content", '!'),
        ("wechat-robot", "PUT /api/v1/robot/message/send/text", "/to_wxid", '!'),
        ("wechat-robot", "POST /**", "/to_wxid", '!'),
        ("wechat-robot", "POST /api/v1/robot/message/send/*", "/to_wxid", '!'),
        ("wechat-robot", "POST /api/v1/robot/message/send/video/local", "/to_wxid", '!'),
        ("napcat", "POST /send_group_msg", "/group_id", '-'),
        ("napcat", "POST /send_group_msg", "/note", '!'),
        ("napcat", "POST /send_private_msg", "/group_id", '!'),
        ("telegram", "POST /bot/sendMessage", "/note", '!'),
    ] {
        let line = find_review_line(&chatdock, &pin_route(service, route, pointer), &format!("send {route} "));
        assert!(line.starts_with(expected_mark), "{line}");
        assert_eq!(line.ends_with("may still reach ANY chat"), expected_mark == '!', "{line}");
    }
}

#[test]
fn a_third_party_cannot_declare_the_recipient_field() {
    let chatdock = Chatdock::new("");
    let declare = |service| pin_route(service, "POST /send", "/to") + "recipients = { 'POST /send' = '/to' }";
    for service in ["acme", "napcat", "wechat-robot"] {
        assert!(find_review_line(&chatdock, &declare(service), "send POST /send").starts_with('!'), "{service}");
    }
    add(&chatdock, &skill("author", "1", &declare("napcat")), &["--replace"])
        .assert_fails(2, "its `recipients` differs");

    add(&chatdock, &skill("author", "1", &declare("acme")), &[]).ok();
    assert!(find_review_line(&chatdock, &pin_route("acme", "POST /send", "/to"), "send POST /send").starts_with('!'));
}

#[test]
fn a_column_that_may_hold_a_secret_stands_out_in_a_scoped_table() {
    let chatdock = Chatdock::new("");
    let review = |columns: &str| {
        let lines = format!("[tables.chat_room_settings]\ncolumns = {columns}\nscope.chat_room_id = 'conversation'");
        find_review_line(&chatdock, &lines, "from the table")
    };
    assert!(review("['tts_enabled']").starts_with('-'));
    let line = review("['tts_enabled', 'chat_api_key', 'tts_settings']");
    assert!(line.starts_with('!'), "{line}");
    assert_holds(&line, "; chat_api_key, tts_settings may hold a SECRET");
}
