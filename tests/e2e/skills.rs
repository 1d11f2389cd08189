//! What the two skills must do beyond their worked cases.

use chatdock::{CallOptions, Config, Context, ErrorKind, Host};
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, Output, Response, Server, block_on, closed_port, media, respond};
use serde_json::{Value, json};

pub const GROUP: &str = "4400001@chatroom";
pub const ASKER: &str = "wxid_asker";
const DELIVERY_WARNING: &str = "消息可能已经送达，不要重试";

/// A group of two members, in which the asker has just sent a picture (1), a video (2) and a voice note (3).
pub struct Chat {
    pub database: Database,
    pub robot: Server,
    pub chatdock: Chatdock,
}

impl Chat {
    pub fn new(fault: Fault) -> Self {
        Self::with_robot(robot::start(fault, [(1, 3), (2, 43), (3, 34)]))
    }

    pub fn with_robot(robot: Server) -> Self {
        let database = Database::start(Engine::Sqlite);
        let member = |id, name, remark| json!({"id": id, "chat_room_id": GROUP, "wechat_id": format!("wxid_{id}"), "nickname": name, "remark": remark});
        database.fill("chat_room_members", &[member(1, "张三", ""), member(2, "李四", "老李")]);
        let message = |id, kind| json!({"id": id, "type": kind, "from_wxid": GROUP, "sender_wxid": ASKER, "age_s": 30});
        database.fill("messages", &[message(1, 3), message(2, 43), message(3, 34)]);
        let config = format!("{}services.wechat-robot.url = '{}'\n", database.config(), robot.url);
        let chatdock = Chatdock::new(&config).env([("ROBOT_FROM_WX_ID", GROUP), ("ROBOT_SENDER_WX_ID", ASKER)]);
        Self { database, robot, chatdock }
    }

    fn create_host(&self) -> Host {
        let config = Config::load(Some(&self.chatdock.home().join("chatdock.toml"))).unwrap();
        Host::new(config.with_home(self.chatdock.home())).unwrap()
    }

    fn find(&self, kind: &str) -> Output {
        self.chatdock.run(&["run", "find-recent-chat-media", "--media_type", kind, "--count", "99"])
    }

    /// Replaces the group's members with these (nickname, is_leaved) rows. Their ids are `wxid_1`, `wxid_2`, ….
    fn set_members(&self, members: &[(&str, u8)]) {
        let build_row = |(id, &(nickname, is_leaved)): (usize, &(&str, u8))| json!({"id": id, "chat_room_id": GROUP, "wechat_id": format!("wxid_{id}"), "nickname": nickname, "is_leaved": is_leaved});
        self.database.fill("chat_room_members", &Vec::from_iter((1..).zip(members).map(build_row)));
    }

    fn mention(&self, flags: &[&str]) -> Output {
        self.chatdock.run(&[&["run", "send-mention-message"], flags].concat())
    }
}

#[test]
fn each_kind_is_uploaded_whole_under_its_true_type() {
    let chat = Chat::new(Fault::None);
    let mut found = chat.find("all").json();
    found["items"].as_array_mut().unwrap().iter_mut().for_each(|item| assert!(item["created_at"].take().is_i64()));
    let [image, video, voice] =
        ["image/1.png", "video/2.mp4", "voice/3.wav"].map(|path| format!("https://cdn.example.com/{path}"));
    let item = |id, kind, url| json!({"message_id": id, "media_type": kind, "created_at": null, "url": url});
    let expected = json!({
        "media_urls": [image, video, voice], "image_urls": [image], "video_urls": [video], "voice_urls": [voice],
        "items": [item(1, "image", &image), item(2, "video", &video), item(3, "voice", &voice)],
    });
    assert_eq!(found, expected);

    let uploads = robot::uploads(&chat.robot);
    for (id, kind, mime_type) in [(1, "image", "image/png"), (2, "video", "video/mp4"), (3, "voice", "audio/wav")] {
        let file = &uploads.iter().find(|upload| upload.parameter("media_type") == kind).unwrap().form["media"];
        assert_eq!(
            (file.content_type.as_deref(), &file.content[..]),
            (Some(mime_type), &robot::media_of(kind, id)[..])
        );
    }
}

#[test]
fn items_go_in_parallel() {
    // No download is answered until all three have been asked for.
    let all_here = std::sync::Arc::new(tokio::sync::Barrier::new(3));
    let chat = Chat::with_robot(Server::start(move |_| {
        let all_here = all_here.clone();
        async move {
            all_here.wait().await;
            respond::json(500, json!({"message": "三个都到了"}))
        }
    }));
    chat.find("all").assert_fails(1, "下载或上传历史媒体失败: 下载失败: HTTP 500 {\"message\":\"三个都到了\"}");
}

#[test]
fn a_download_that_broke_off_is_never_uploaded() {
    let cut = Chat::new(Fault::DownloadCut);
    cut.find("video").assert_fails(1, "视频不完整");
    let dropped = Chat::with_robot(Server::answering(|_| respond::broken_off(robot::media_of("image", 1))));
    dropped.find("image").assert_fails(1, "broke off");
    let panicked =
        Chat::with_robot(Server::answering(|_| respond::json(200, json!({"code": 500, "message": "panic"}))));
    panicked.find("image").assert_fails(1, "panic");
    assert!([cut, dropped, panicked].iter().all(|chat| robot::uploads(&chat.robot).is_empty()));
}

#[test]
fn a_robot_that_stalls_fails_only_what_waits_for_it() {
    let chat = Chat::with_robot(Server::start(|_| std::future::pending()));
    chat.database.execute("UPDATE messages SET attachment_url = 'https://cdn.example.com/1' WHERE id = 1");
    chat.chatdock.configure(&format!(
        "{}services.wechat-robot.url = '{}'\nlimits.call_seconds = 4",
        chat.database.config(),
        chat.robot.url
    ));
    let output = chat.mention(&["--all"]);
    output.assert_fails(1, "艾特消息发送失败: no answer within");
    output.assert_fails(1, DELIVERY_WARNING);
    let found = chat.find("all").json();
    assert_eq!(
        (&found["media_urls"], found["errors"].as_array().unwrap().len()),
        (&json!(["https://cdn.example.com/1"]), 2)
    );
}

#[test]
fn a_picture_of_unknown_type_still_gets_an_extension() {
    assert_eq!(
        Chat::new(Fault::DownloadUnknownType).find("image").json()["image_urls"][0],
        "https://cdn.example.com/image/1.jpg"
    );
}

#[test]
fn a_failed_item_is_listed_beside_the_others() {
    let found = Chat::new(Fault::Download500(2)).find("all").json();
    assert_eq!(found["items"].as_array().unwrap().len(), 2);
    assert_eq!(found["errors"], json!([{"message_id": 2, "error": "下载失败: HTTP 500 {\"message\":\"下载失败\"}"}]));
}

#[test]
fn a_failure_under_http_200_is_a_failure_and_is_not_retried() {
    let chat = Chat::new(Fault::Code500);
    chat.mention(&["--mention", "张三", "--ended"]).assert_fails(1, "艾特消息发送失败: 机器人已离线");
    assert_eq!(robot::sent(&chat.robot).len(), 1);
    chat.find("image").assert_fails(1, "下载或上传历史媒体失败: 上传失败: OSS服务商未配置");
}

#[test]
fn each_member_is_mentioned_once_and_everyone_has_a_second_flag() {
    let chat = Chat::new(Fault::None);
    chat.mention(&["--mention", "老李", "--mention", r#"["张三","李四"]"#]).ok();
    chat.mention(&["--mention-all"]).ok();
    chat.mention(&["--json", r#"{"mention": "张三", "mentions": null, "all": "false"}"#]).ok();
    let sent: Vec<Value> = robot::sent(&chat.robot).iter().map(|message| message["at"].clone()).collect();
    assert_eq!(sent, [json!(["wxid_2", "wxid_1"]), json!(["notify@all"]), json!(["wxid_1"])]);
}

#[test]
fn only_a_send_without_a_verdict_warns_against_a_retry() {
    let faults: [fn() -> Response; 3] =
        [|| respond::broken_off("{"), || respond::text(504, "Gateway Timeout"), || respond::text(200, "{")];
    for build_response in faults {
        let chat = Chat::with_robot(Server::answering(move |_| build_response()));
        chat.mention(&["--all"]).assert_fails(1, DELIVERY_WARNING);
        assert_eq!(robot::sent(&chat.robot).len(), 1);
    }
    let chat = Chat::new(Fault::Code500);
    let rejected = chat.mention(&["--all"]);
    chat.chatdock.configure(&format!("services.wechat-robot.url = 'http://127.0.0.1:{}'", closed_port()));
    for output in [rejected, chat.mention(&["--all"])] {
        output.assert_fails(1, "艾特消息发送失败");
        assert!(!output.mentions(DELIVERY_WARNING), "{output:?}");
    }
}

#[test]
fn a_repeated_flag_that_is_not_a_list_keeps_its_last_value() {
    let chat = Chat::new(Fault::None);
    let found = chat.chatdock.run(&["run", "find-recent-chat-media", "--media_type=all", "--count=1", "--count=2"]);
    assert_eq!(found.json()["items"].as_array().unwrap().len(), 2);
    chat.mention(&["--all", "--content", "first", "--content", r#"["last"]"#]).ok();
    assert_eq!(robot::sent(&chat.robot)[0]["content"], r#"["last"]"#);
}

#[test]
fn decorated_names_are_found_by_their_plain_form() {
    let chat = Chat::new(Fault::None);
    let stored = ["❤\u{fe0f}小美", "Ann\u{a0}Lee", "Bo  Wu", "Jose\u{301}", "O’Brien", "𝓐𝓵𝓲𝓬𝓮", "[666]"];
    chat.set_members(&stored.map(|nickname| (nickname, 0)));
    let requested = ["❤小美", "Ann Lee", "Bo Wu", "José", "O'Brien", "Alice", "[666]"];
    assert_eq!(chat.mention(requested.map(|name| ["--mention", name]).as_flattened()).ok(), "艾特消息发送成功\n");
    assert_eq!(robot::sent(&chat.robot)[0]["at"], Value::from_iter((1..=7).map(|id| format!("wxid_{id}"))));
}

#[test]
fn the_name_of_a_member_who_left_matches_nobody_else() {
    let chat = Chat::new(Fault::None);
    chat.set_members(&[("Ann", 1), ("Joanna", 0), ("Bo", 1), ("Bo", 0)]);
    for name in ["Ann", "@ann"] {
        chat.mention(&["--mention", name]).assert_fails(1, &format!("未找到当前群内未退群成员: {name}"));
    }
    assert!(robot::sent(&chat.robot).is_empty());
    assert_eq!(chat.mention(&["--mention", "@Bo", "--mention", "An"]).ok(), "艾特消息发送成功\n已艾特: Joanna\n");
    assert_eq!(robot::sent(&chat.robot)[0]["at"], json!(["wxid_4", "wxid_2"]));
}

#[test]
fn only_partial_and_tied_matches_are_named_in_the_output() {
    let chat = Chat::new(Fault::None);
    chat.set_members(&[("客服@小王子", 0), ("小王", 0), ("张伟", 0), ("张伟", 0), ("李雷\nended", 0)]);
    let output = chat.mention(&["--mentions", r#"["@小王", "张伟", "李", "雷"]"#, "--ended"]);
    assert_eq!(output.ok(), "艾特消息发送成功\n已艾特: 张伟, 李雷 ended\nended");
    assert_eq!(robot::sent(&chat.robot)[0]["at"], json!(["wxid_2", "wxid_3", "wxid_5"]));
}

#[test]
fn a_file_over_the_robots_limit_is_not_uploaded() {
    let chat = Chat::with_robot(Server::answering(|_| {
        // A `free` box with size 0 extends to the end of the file, so the video is complete.
        let mut video = [&media::mp4(1)[..], b"\0\0\0\0free"].concat();
        video.resize((50 << 20) + 1, 0);
        respond::bytes(200, "application/octet-stream", video)
    }));
    let host = chat.create_host();
    let (skill, options) =
        (host.plugin("find-recent-chat-media").unwrap(), CallOptions::new(Context::of(GROUP, ASKER)));
    let error = block_on(host.run_skill(&skill, &json!({"media_type": "video"}), &options)).unwrap_err();
    assert!(error.kind() == ErrorKind::TooLarge && error.message().contains("50 MiB"), "{error}");
    assert!(robot::uploads(&chat.robot).is_empty());
}

#[test]
fn the_library_says_who_was_matched() {
    let chat = Chat::new(Fault::None);
    let host = chat.create_host();
    let (skill, options) = (host.plugin("send-mention-message").unwrap(), CallOptions::new(Context::of(GROUP, ASKER)));
    let reply = block_on(host.run_skill(&skill, &json!({"mention": "李", "ended": true}), &options)).unwrap();
    let matches = json!([{"name": "李", "wechat_id": "wxid_2", "remark": "老李", "nickname": "李四"}]);
    assert_eq!(
        json!(reply),
        json!({"text": "艾特消息发送成功\n已艾特: 老李", "data": {"at": ["wxid_2"], "matches": matches}, "ended": true})
    );

    // The next call on the same host, and so on the same connection, is held to its own chat.
    let elsewhere = CallOptions::new(Context::of("4400002@chatroom", ASKER));
    let error = block_on(host.run_skill(&skill, &json!({"mention": "李"}), &elsewhere)).unwrap_err();
    assert_eq!(error.message(), "未找到当前群内未退群成员: 李");
    drop(chat.database);
}

#[test]
fn each_skill_md_agrees_with_its_manifest() {
    let host = Host::one_shot(Config::parse("").unwrap()).unwrap();
    for name in ["find-recent-chat-media", "send-mention-message"] {
        let skill = host.plugin(name).unwrap();
        let (text, manifest) = (skill.file().instructions().unwrap(), skill.manifest());
        assert!(text.starts_with(&format!(
            "---\nname: {name}\ndescription: {}\nmetadata:\n  argument-hint: ",
            manifest.description
        )));
        for argument in manifest.arguments_schema()["properties"].as_object().unwrap().keys() {
            assert!(text.contains(&format!("| `{argument}` |")), "{name} does not explain {argument}");
        }
    }
}
