//! The db capability, as a third party's plugin meets it on each database.

mod connecting;
mod pool;

use chatdock::{CallOptions, Config, Context, ErrorKind, Host};
use chatdock_testkit::database::{Database, Engine, PASSWORD};
use chatdock_testkit::{Chatdock, block_on, closed_port};
use serde_json::{Value, json};

use crate::probe::{self, CONVERSATION, Probe};

const ASKS: &str = "
    [tables.messages]
    columns = ['id', 'type', 'content', 'is_recalled', 'from_wxid', 'missing']
    scope = { from_wxid = 'conversation' }
    [tables.odd]
    columns = ['day', 'price', 'ratio', 'small', 'word']
    scope = { chat = 'conversation' }";

crate::on_each_database!(a_plugin_reads_what_it_declared_of_its_own_chat);

fn a_plugin_reads_what_it_declared_of_its_own_chat(database: Database) {
    let row = |id, chat: &str, content: Value, recalled: Value| json!({"id": id, "type": 1, "from_wxid": chat, "content": content, "is_recalled": recalled, "age_s": 0});
    let rows = [
        row(1, CONVERSATION, json!("it's \"100%\" \\ 好😀"), json!(0)),
        row(2, CONVERSATION, json!("b"), json!(1)),
        row(3, CONVERSATION, Value::Null, Value::Null),
        row(4, "theirs@chatroom", json!("private"), json!(0)),
        // MySQL's usual collations take each of these for ours.
        row(5, "OURS@chatroom", json!("private"), json!(0)),
        row(6, "ours@chatroom ", json!("private"), json!(0)),
        row(7, "öurs@chatroom", json!("private"), json!(0)),
    ];
    database.fill("messages", &rows);
    let probe = Probe::new(&database.config(), ASKS);

    the_scope_always_holds(&probe);
    what_is_not_declared_is_refused(&probe);
    conditions_and_order_mean_the_same_everywhere(&probe);
    each_column_type_can_be_read(&database, &probe);
    too_many_rows_are_an_error_and_never_a_cut(&database);
}

fn ids(conditions: Value) -> Value {
    json!({"select": {"table": "messages", "columns": ["id"], "conditions": conditions, "order": ["id"]}})
}

fn the_scope_always_holds(probe: &Probe) {
    assert_eq!(probe.run(ids(json!([]))).json(), json!([[1], [2], [3]]));
    for conditions in [
        json!([["id", "one_of", [4, 5, 6, 7]]]),
        json!([["from_wxid", "none_of", [CONVERSATION]]]),
        json!([["from_wxid", "at_least", ["t"]]]),
        json!([["content", "one_of", ["x' OR '1'='1", "private"]]]),
    ] {
        assert_eq!(probe.run(ids(conditions)).json(), json!([]));
    }
    let by_name = probe.run(ids(json!([["from_wxid", "one_of", ["theirs@chatroom"]]])));
    by_name.assert_fails(1, "plugin \"probe\" may not read another conversation's rows of messages");
    probe.run_with(&[], ids(json!([]))).assert_fails(2, "this call has no conversation");
    assert_eq!(probe.run_with(&["--conversation", "' OR ''='"], ids(json!([]))).json(), json!([]));
}

fn what_is_not_declared_is_refused(probe: &Probe) {
    let table = probe.run(json!({"select": {"table": "chat_room_members", "columns": ["id"]}}));
    table
        .assert_fails(1, "may not read the table \"chat_room_members\": the tables in its manifest are: messages, odd");
    for query in [
        json!({"table": "messages", "columns": ["sender_wxid"]}),
        json!({"table": "messages", "columns": ["id"], "conditions": [["sender_wxid", "above", ["a"]]]}),
        json!({"table": "messages", "columns": ["id"], "order": ["sender_wxid"]}),
    ] {
        probe.run(json!({"select": query})).assert_fails(1, "may not read the column \"sender_wxid\" of messages");
    }
    probe.run(json!({"select": {"table": "messages", "columns": ["missing"]}})).assert_fails(1, "missing");
}

fn conditions_and_order_mean_the_same_everywhere(probe: &Probe) {
    for (conditions, expected) in [
        (json!([["is_recalled", "one_of", [null, 0]]]), json!([[1], [3]])),
        (json!([["is_recalled", "none_of", [0]]]), json!([[2], [3]])),
        (json!([["content", "none_of", [null]]]), json!([[1], [2]])),
        (json!([["id", "one_of", []]]), json!([])),
        (
            json!([["id", "above", [1.5]], ["id", "at_most", ["2"]], ["type", "below", [5_000_000_000i64]]]),
            json!([[2]]),
        ),
    ] {
        assert_eq!(probe.run(ids(conditions.clone())).json(), expected, "{conditions}");
    }
    let sorted = |key| json!({"select": {"table": "messages", "columns": ["is_recalled", "content"], "order": [key], "limit": 2}});
    assert_eq!(probe.run(sorted("is_recalled")).json(), json!([[null, null], [0, "it's \"100%\" \\ 好😀"]]));
    assert_eq!(probe.run(sorted("-is_recalled")).json()[0], json!([1, "b"]));
}

fn each_column_type_can_be_read(database: &Database, probe: &Probe) {
    let (collation, price) = match database.engine {
        Engine::MariaDb => ("CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", json!("1.50")),
        Engine::Postgres => ("", json!("1.50")),
        Engine::Sqlite => ("", json!(1.5)),
    };
    database.execute(&format!(
        "CREATE TABLE odd (chat BIGINT, day DATE, price DECIMAL(5, 2), ratio FLOAT, small SMALLINT, word VARCHAR(9) {collation});
         INSERT INTO odd VALUES (12, '2024-02-29', 1.5, 0.25, -3, '好')"
    ));
    let query = json!({"select": {"table": "odd", "columns": ["day", "price", "ratio", "small", "word"]}});
    assert_eq!(
        probe.run_with(&["--conversation", "12"], query.clone()).json(),
        json!([["2024-02-29", price, 0.25, -3, "好"]])
    );
    // Each database reads this as the number 12.
    assert_eq!(probe.run_with(&["--conversation", "012"], query).json(), json!([]));
}

fn too_many_rows_are_an_error_and_never_a_cut(database: &Database) {
    let probe = Probe::new(&format!("{}limits.rows = 2", database.config()), ASKS);
    probe.run(ids(json!([]))).assert_fails(1, "more than 2 rows (limits.rows)");
    assert_eq!(probe.run(ids(json!([["id", "above", [1]]]))).json(), json!([[2], [3]]));
}

#[test]
fn a_wrong_password_and_a_restart_on_mariadb() {
    a_wrong_password_and_a_restart(Database::start(Engine::MariaDb));
}

#[test]
fn a_wrong_password_and_a_restart_on_postgres() {
    a_wrong_password_and_a_restart(Database::start(Engine::Postgres));
}

fn a_wrong_password_and_a_restart(mut database: Database) {
    let probe = Probe::new(&database.config().replace(PASSWORD, "wrong-password"), ASKS);
    let refused = probe.run_with(&["--trace", "--conversation", CONVERSATION], ids(json!([])));
    refused.assert_fails(2, "refused the login");
    assert!(!refused.mentions("wrong-password"));

    let host = Host::new(Config::parse(&database.config()).unwrap().with_home(probe.0.home())).unwrap();
    let plugin = host.grant(probe::file(ASKS)).unwrap();
    let options = CallOptions::new(Context::of(CONVERSATION, "a"));
    let select = || {
        block_on(host.run_skill(&plugin, &ids(json!([])), &options))
            .map(|reply| reply.text)
            .map_err(|error| error.kind())
    };
    assert_eq!(select(), Ok("[]".to_owned()));
    database.stop();
    database.resume();
    assert_eq!(select(), Ok("[]".to_owned()));
    database.stop();
    assert_eq!(select(), Err(ErrorKind::Unavailable));
}

#[test]
fn a_database_that_is_down_or_missing_gives_one_line_without_the_password() {
    let port = closed_port();
    for (url, status, cause) in [
        (
            format!("mysql://bot:{PASSWORD}@127.0.0.1:{port}/chat"),
            1,
            format!("cannot reach the database mysql://127.0.0.1:{port}/chat"),
        ),
        (format!("postgres://bot@127.0.0.1:{port}/chat?password=w%2Frd-secret"), 1, "Connection refused".to_owned()),
        ("sqlite://chatdock.toml".to_owned(), 2, "not a database".to_owned()),
        ("sqlite://nowhere.db".to_owned(), 2, "cannot open the database".to_owned()),
    ] {
        let chatdock = Chatdock::new(&format!("database.url = '{url}'"));
        let output =
            chatdock.run(&["run", "--conversation", CONVERSATION, "send-mention-message", "--mention", "张三"]);
        output.assert_fails(status, &cause);
        assert!(output.stderr.lines().count() == 1 && !output.mentions("rd-secret"), "{output:?}");
        assert!(!chatdock.home().join("nowhere.db").exists());
    }
}
