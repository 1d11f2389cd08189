//! The SDK's request builder and row deserializer, through a real plugin.

use chatdock_testkit::database::Database;
use chatdock_testkit::{Server, respond};
use serde_json::json;

use crate::probe::{CONVERSATION, Probe};

crate::on_each_database!(a_boolean_column_is_read_into_a_bool);

fn a_boolean_column_is_read_into_a_bool(database: Database) {
    let build_row =
        |(id, is_leaved)| json!({"id": id, "chat_room_id": CONVERSATION, "wechat_id": "a", "is_leaved": is_leaved});
    database.fill("chat_room_members", &[(1, Some(1)), (2, Some(0)), (3, None)].map(build_row));
    let manifest =
        "[tables.chat_room_members]\ncolumns = ['id', 'is_leaved']\nscope = { chat_room_id = 'conversation' }";
    let output =
        Probe::new(&database.config(), manifest).run(json!({"select_booleans": {"table": "chat_room_members"}}));
    assert_eq!(output.json(), json!([{"is_leaved": true}, {"is_leaved": false}, {"is_leaved": null}]));
}

#[test]
fn a_body_of_both_parts_and_form_fields_is_not_sent() {
    let server = Server::answering(|_| respond::text(200, ""));
    let probe =
        Probe::new(&format!("services.api.url = '{}'", server.url), "[services.api]\nroutes = ['POST /upload']");
    let output = probe.run(json!({"send_mixed_body": {"url": "http://api.service/upload"}}));
    assert_eq!(output.ok().matches("both body parts").count(), 2, "{output:?}");
    assert!(server.received().is_empty());
}
