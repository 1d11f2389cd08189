//! `chatdock doctor` finds each fault, says how to mend it, and sends nothing.

use chatdock_testkit::database::{Database, PASSWORD};
use chatdock_testkit::robot::Fault;
use chatdock_testkit::{Chatdock, Output, Server, closed_port, model, respond};
use serde_json::json;

use crate::serve::also_configure;
use crate::skills::Chat;

/// A model server that lists its models to the right key.
fn models() -> Server {
    Server::answering(|request| match (request.header("authorization").ends_with(model::API_KEY), &*request.path) {
        (false, _) => respond::json(401, json!({"error": request.header("authorization")})),
        (true, "/v1/models") => respond::json(200, json!({"data": []})),
        (true, _) => respond::text(404, ""),
    })
}

#[track_caller]
fn assert_line(output: &Output, start: &str, cure: &str) {
    assert!(
        output.stdout.lines().any(|line| line.starts_with(start) && line.contains(cure)),
        "{start}: {}",
        output.stdout
    );
}

#[test]
fn a_sound_installation_passes_and_nothing_is_sent() {
    let (chat, vision) = (Chat::new(Fault::None), models());
    also_configure(
        &chat.chatdock,
        &format!("folders.uploads.path = '.'\nservices.{}", model::config("vision", &vision)),
    );
    let output = chat.chatdock.run(&["doctor"]);
    output.ok();
    for subject in [
        "configuration",
        "workspace",
        "table messages",
        "service vision",
        "service wechat-robot",
        "folder uploads",
        "plugin image",
    ] {
        assert_line(&output, &format!("ok    {subject}: "), "");
    }
    assert_line(&output, "off   service speech", "set services.speech");
    let received = [chat.robot.received(), vision.received()].concat();
    let received: Vec<_> = received.iter().map(|request| format!("{} {}", request.method, request.path)).collect();
    assert_eq!(received, ["GET /", "GET /v1/models"]);
    assert_eq!(std::fs::read_dir(chat.chatdock.home().join("workspace")).unwrap().count(), 0);
}

#[test]
fn a_url_that_repeats_the_start_of_its_routes_is_pointed_out() {
    let chatdock =
        Chatdock::new(&format!("services.wechat-robot.url = 'http://127.0.0.1:{}/api/v1/robot/'", closed_port()));
    assert_line(&chatdock.run(&["doctor"]), "warn  service wechat-robot", "start with /api/v1/robot already");
}

#[test]
fn each_fault_comes_with_its_cure() {
    let (models, port) = (models(), closed_port());
    let chatdock = Chatdock::new(&format!(
        "database.url = 'mysql://bot:hunter2-secret@127.0.0.1:{port}/chat'\nworkspace.url = 'chatdock.toml/below'\n\
         folders.uploads.path = 'missing'\n[services]\nwechat-robot.url = 'http://127.0.0.1:{port}'\nweather.url = '{0}'\n\
         vision = [{1}, {{ url = '{0}/v1', api_key = 'hunter2-secret' }}]\nspeech = {{ url = '{0}', api_key = '{2}' }}",
        models.url,
        model::provider(&models),
        model::API_KEY,
    ));
    let output = chatdock.run(&["doctor"]);
    assert!(output.status == 2 && output.stderr.contains("6 of") && !output.mentions("hunter2"), "{output:#?}");
    assert_line(&output, "FAIL  database", "check that it is running");
    assert_line(&output, "FAIL  workspace", "check workspace.url");
    assert_line(&output, "FAIL  folder uploads", "mend folders.uploads.path");
    assert_line(&output, "FAIL  service wechat-robot", "mend services.wechat-robot.url");
    assert_line(&output, "ok    service vision (1)", "");
    assert_line(&output, "FAIL  service vision (2)", "mend services.vision.api_key");
    assert_line(&output, "FAIL  service speech", "check the path in services.speech.url");
    assert_line(&output, "warn  service weather", "no plugin uses it");

    chatdock.configure("databse.url = 'x'");
    chatdock.run(&["doctor"]).assert_fails(2, "line 1: unknown field `databse`");
}

#[test]
fn an_unlisted_model_is_a_warning_and_a_missing_transcription_route_is_a_failure() {
    let names =
        ["whisper-1", "qwen-vl-plus", "qwen-vl-max", "llava:latest", "models/gemini-flash", "text-embedding-v3"];
    let provider = Server::answering(move |request| match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/full/models" | "/chat-only/models") => {
            respond::json(200, json!({"object": "list", "data": names.map(|id| json!({"id": id}))}))
        }
        ("POST", "/full/audio/transcriptions") => respond::json(400, json!({"error": {"message": "file is required"}})),
        _ => respond::text(404, ""),
    });
    let providers = [
        ("vision", "full", "qwen-vl-mx"),
        ("vision", "full", "llava"),
        ("vision", "full", "gemini-flash"),
        ("vision", "unknown", "llava"),
        ("speech", "full", "whisper-1"),
        ("speech", "chat-only", "whisper-1"),
    ];
    let tables = providers.map(|(service, path, model)| {
        format!("[[services.{service}]]\nurl = '{}/{path}'\nmodel = '{model}'\n", provider.url)
    });
    let output = Chatdock::new(&tables.concat()).run(&["doctor"]);
    assert_eq!(output.status, 2);
    assert_line(&output, "warn  service vision (1)", "The nearest names are qwen-vl-max, qwen-vl-plus, ");
    assert_line(&output, "ok    service vision (2)", "");
    assert_line(&output, "ok    service vision (3)", "");
    assert_line(&output, "warn  service vision (4)", "check the path in services.vision.url");
    assert_line(&output, "ok    service speech (1)", "");
    assert_line(&output, "FAIL  service speech (2)", "it has no route POST /audio/transcriptions");
    assert!(provider.received().iter().all(|request| request.body.is_empty()));
}

#[test]
fn a_channels_refused_credential_is_found_and_not_shown() {
    let channel = Server::answering(|request| match request.method.as_str() {
        "POST" => respond::json(200, json!({"code": 10014, "msg": "app secret invalid"})),
        _ => respond::json(401, json!({"ok": false, "description": "Unauthorized"})),
    });
    let output = Chatdock::new(&format!(
        "[services]\ntelegram = {{ url = '{0}', bot_token = '1:hunter2-secret' }}\n\
         feishu = {{ url = '{0}', app_id = 'cli_a', app_secret = 'hunter2-secret' }}",
        channel.url
    ))
    .run(&["doctor"]);
    assert_line(&output, "FAIL  service telegram", "mend services.telegram.bot_token");
    assert_line(&output, "FAIL  service feishu", "check its app_id, app_secret");
    assert!(!output.mentions("hunter2"), "{output:#?}");
    assert!(channel.received().iter().any(|request| request.path == "/bot1:hunter2-secret/getMe"));
}

crate::on_each_database!(a_missing_table_or_column_is_named);
fn a_missing_table_or_column_is_named(database: Database) {
    let chatdock = Chatdock::new(&database.config());
    assert_line(&chatdock.run(&["doctor"]), "ok    table chat_room_members", "send-mention-message");
    database.execute("DROP TABLE messages; ALTER TABLE chat_room_members DROP COLUMN remark");
    let output = chatdock.run(&["doctor"]);
    assert!(output.status == 2 && !output.mentions(PASSWORD), "{output:#?}");
    assert_line(&output, "FAIL  table messages", "point database.url at");
    assert_line(&output, "FAIL  table chat_room_members", "remark");
}
