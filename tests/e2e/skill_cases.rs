//! The worked cases of both skills, through the binary. They are model-labelled, with invented names.

use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, Output, closed_port};
use serde_json::{Value, json};

crate::on_each_database!(every_case_passes);

fn every_case_passes(database: Database) {
    let cases: Vec<Value> = serde_json::from_str(include_str!("skill_cases.json")).unwrap();
    assert_eq!(cases.len(), 63);
    for case in &cases {
        run(&database, case);
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn run(database: &Database, case: &Value) {
    let text = |key: &str| case[key].as_str().unwrap();
    database.fill("messages", list(&case["messages"]));
    database.fill("chat_room_members", list(&case["members"]));
    let fault = match text("robot") {
        "ok" | "down" => Fault::None,
        "http500" => Fault::Http500,
        "download_empty" => Fault::DownloadEmpty,
        "upload_http500" => Fault::UploadHttp500,
        "upload_no_url" => Fault::UploadNoUrl,
        other => Fault::Download500(other.strip_prefix("download500:").unwrap().parse().unwrap()),
    };
    let messages =
        list(&case["messages"]).iter().map(|row| (row["id"].as_i64().unwrap(), row["type"].as_i64().unwrap()));
    let robot = robot::start(fault, messages);
    let port = if text("robot") == "down" { closed_port() } else { robot.port }.to_string();

    let chatdock = match database.engine {
        Engine::MariaDb => Chatdock::new("").env(database.robot_variables()),
        // The other two are named by the configuration, so that is what a case without a database lacks.
        _ if case["env"]["ROBOT_CODE"] == "" => Chatdock::new(""),
        _ => Chatdock::new(&database.config()),
    };
    let changes = case["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()));
    let chatdock = chatdock
        .env([
            ("ROBOT_FROM_WX_ID", text("conversation")),
            ("ROBOT_SENDER_WX_ID", text("sender")),
            ("ROBOT_WECHAT_CLIENT_PORT", &port),
        ])
        .env(changes);
    let args: Vec<_> =
        ["run", text("skill")].into_iter().chain(list(&case["args"]).iter().map(|arg| arg.as_str().unwrap())).collect();
    let output = Output::merged(chatdock.command(&args));

    let sent = robot::sent(&robot);
    let items = || list(&output.json()["items"]).to_vec();
    assert!(
        sent.len() <= 1 && sent.iter().all(|message| message["to_wxid"] == case["conversation"]),
        "{}: {sent:?}",
        case["name"]
    );
    for (key, expected) in case["expect"].as_object().unwrap() {
        let actual = match key.as_str() {
            "succeeds" => json!(output.status == 0),
            "output" => json!(output.stdout),
            "output_contains" if output.stdout.contains(expected.as_str().unwrap()) => continue,
            "message_ids" => items().iter().map(|item| item["message_id"].clone()).collect(),
            "uploads" => {
                let mut ids: Vec<i64> = robot::uploads(&robot)
                    .iter()
                    .map(|upload| upload.parameter("message_id").parse().unwrap())
                    .collect();
                ids.sort();
                json!(ids)
            }
            "at" | "content" => sent.first().map_or(Value::Null, |message| message[key].clone()),
            _ => json!("something else"),
        };
        assert_eq!(&actual, expected, "{key} of {}: {output:#?}", case["name"]);
    }
}
