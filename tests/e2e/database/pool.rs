//! The pool as the server sees it: the bound on connections, cancellation, fairness, and when a query is repeated.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use chatdock::{CallOptions, Config, Context, ErrorKind, Host, Plugin};
use chatdock_testkit::database::{Database, Engine, NAME, PASSWORD, Proxy};
use chatdock_testkit::{Chatdock, Output, block_on, eventually};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::probe::{self, CONVERSATION, Probe};

const ASKS: &str = "
    tables.messages = { columns = ['id', 'is_recalled', 'type'], scope = { from_wxid = 'conversation' } }
    tables.chat_room_members = { columns = ['id'], scope = { chat_room_id = 'conversation' } }
    tables.endless = { columns = ['total'], scope = { chat = 'conversation' } }";
/// The documented 8 connections, less the one for cancelling.
const MAX_QUERIES: i64 = 7;

macro_rules! on_each_server {
    ($($test:ident),+ $(,)?) => {
        $(crate::on_each_database!($test, on_mariadb: MariaDb, on_postgres: Postgres);)+
    };
}

on_each_server!(
    abandoned_queries_are_cancelled_within_eight_connections,
    a_command_that_times_out_cancels_its_scan_before_it_exits,
    one_chat_cannot_starve_another,
    silent_connections_are_replaced,
    a_slow_query_runs_once,
    a_query_that_the_server_aborts_runs_once,
    a_repeated_query_takes_one_round_trip,
);

/// A host that reaches a database through a [`Proxy`].
pub struct Client {
    proxy: Proxy,
    host: Host,
    plugin: Plugin,
    _installation: Chatdock,
}

type Call = JoinHandle<chatdock::Result<String>>;

impl Client {
    /// `port` is that of `database`, or of a pooler in front of it.
    pub fn new(database: &Database, port: u16, url_options: &str) -> Self {
        database.fill("messages", &[json!({"id": 1, "type": 3, "from_wxid": CONVERSATION, "age_s": 0})]);
        let (proxy, installation) = (Proxy::start(port), Chatdock::new(""));
        let config = format!("database.url = '{}{url_options}'", database.build_url(proxy.port));
        let host = Host::new(Config::parse(&config).unwrap().with_home(installation.home())).unwrap();
        let plugin = host.grant(probe::file(ASKS)).unwrap();
        let client = Self { proxy, host, plugin, _installation: installation };
        assert_eq!(client.select_column("id").unwrap(), "[[1]]");
        client
    }

    fn connect(database: &Database) -> Self {
        Self::new(database, database.get_port(), "")
    }

    fn start_call(&self, conversation: &str, table: &str, column: &str) -> Call {
        let (host, plugin) = (self.host.clone(), self.plugin.clone());
        let options = CallOptions::new(Context::of(conversation, "sender"));
        let arguments = json!({"select": {"table": table, "columns": [column]}});
        let call = async move { Ok(host.run_skill(&plugin, &arguments, &options).await?.text) };
        block_on(async { tokio::runtime::Handle::current() }).spawn(call)
    }

    fn start_calls(&self, count: i64) -> Vec<Call> {
        (0..count).map(|_| self.start_call(CONVERSATION, "messages", "id")).collect()
    }

    fn select_column(&self, column: &str) -> chatdock::Result<String> {
        join_call(self.start_call(CONVERSATION, "messages", column))
    }
}

fn join_call(call: Call) -> chatdock::Result<String> {
    block_on(call).unwrap()
}

/// Blocks every query of `messages` until [`unlock_messages`].
fn lock_messages(database: &Database) {
    let is_postgres = database.engine == Engine::Postgres;
    database.execute(if is_postgres { "BEGIN; LOCK TABLE messages" } else { "LOCK TABLES messages WRITE" });
}

fn unlock_messages(database: &Database) {
    database.execute(if database.engine == Engine::Postgres { "COMMIT" } else { "UNLOCK TABLES" });
}

/// The session ids of the other connections that are running a query of `table`.
fn list_queries(database: &Database, table: &str) -> Vec<i64> {
    database.select_integers(&if database.engine == Engine::Postgres {
        // Inside a transaction, PostgreSQL keeps showing the first snapshot of its activity.
        database.execute("SELECT pg_stat_clear_snapshot()");
        format!(
            "SELECT pid::int8 FROM pg_stat_activity \
             WHERE state = 'active' AND query LIKE '%FROM \"{table}\"%' AND pid <> pg_backend_pid()"
        )
    } else {
        format!(
            "SELECT CAST(ID AS SIGNED) FROM information_schema.PROCESSLIST \
             WHERE INFO LIKE '%FROM `{table}`%' AND ID <> CONNECTION_ID()"
        )
    })
}

#[track_caller]
fn wait_for_queries(database: &Database, table: &str, count: i64) {
    eventually(&format!("{count} queries of {table} run"), || list_queries(database, table).len() as i64 == count);
}

/// Several times, starts more calls than there are connections on a locked table, and drops them all.
pub fn assert_abandoned_queries_are_cancelled(database: &Database, client: &Client) {
    lock_messages(database);
    for _ in 0..4 {
        let calls = client.start_calls(12);
        wait_for_queries(database, "messages", MAX_QUERIES);
        calls.iter().for_each(JoinHandle::abort);
        wait_for_queries(database, "messages", 0);
    }
    unlock_messages(database);
    for call in client.start_calls(24) {
        assert_eq!(join_call(call).unwrap(), "[[1]]");
    }
    assert_eq!(client.proxy.count_connections(), 8);
}

fn abandoned_queries_are_cancelled_within_eight_connections(database: Database) {
    // The user on MariaDB has no global privilege, but the one on PostgreSQL is a superuser.
    let login = if database.engine == Engine::Postgres {
        database.execute(&format!(
            "CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 8; GRANT SELECT ON messages TO reader"
        ));
        "?user=reader"
    } else {
        ""
    };
    assert_abandoned_queries_are_cancelled(&database, &Client::new(&database, database.get_port(), login));
}

fn a_command_that_times_out_cancels_its_scan_before_it_exits(database: Database) {
    let rows: Vec<_> =
        (0..1000).map(|id| json!({"id": id, "type": 1, "from_wxid": CONVERSATION, "age_s": 0})).collect();
    database.fill("messages", &rows);
    database.execute(
        "CREATE VIEW endless AS SELECT a.from_wxid AS chat, SUM(a.id + b.id + c.id + d.id) AS total \
         FROM messages a, messages b, messages c, messages d GROUP BY a.from_wxid",
    );
    let probe = Probe::new(&format!("{}limits.call_seconds = 5", database.config()), ASKS);
    let arguments = json!({"select": {"table": "endless", "columns": ["total"]}}).to_string();
    let mut command = probe.0.command(&["run", "--grant", "--conversation", CONVERSATION, "probe.wasm", "--json"]);
    // Compiles the plugin, which has no time limit.
    probe.run(json!({"nothing": {}})).ok();
    let child = command.arg(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for_queries(&database, "endless", 1);
    Output::from(child.wait_with_output().unwrap()).assert_fails(1, "limits.call_seconds");
    wait_for_queries(&database, "endless", 0);
}

fn one_chat_cannot_starve_another(database: Database) {
    let client = Client::connect(&database);
    lock_messages(&database);
    let running_calls = client.start_calls(MAX_QUERIES);
    wait_for_queries(&database, "messages", MAX_QUERIES);
    // In arrival order, these would take every connection that becomes free and block on the lock.
    let queued_calls = client.start_calls(20);
    thread::sleep(Duration::from_secs(1));
    let other_chat = client.start_call("other@chatroom", "chat_room_members", "id");
    for call in &running_calls {
        thread::sleep(Duration::from_millis(500));
        call.abort();
    }
    eventually("the other chat has its rows", || other_chat.is_finished());
    assert_eq!(join_call(other_chat).unwrap(), "[]");
    assert!(!queued_calls.iter().any(JoinHandle::is_finished));
}

fn silent_connections_are_replaced(database: Database) {
    let client = Client::connect(&database);
    // The second time, the connection that checks on the others is silent too.
    for _ in 0..2 {
        lock_messages(&database);
        let calls = client.start_calls(3);
        wait_for_queries(&database, "messages", 3);
        unlock_messages(&database);
        calls.into_iter().for_each(|call| assert_eq!(join_call(call).unwrap(), "[[1]]"));

        client.proxy.silence_connections();
        assert_eq!(client.select_column("id").unwrap(), "[[1]]");
    }
}

fn a_slow_query_runs_once(database: Database) {
    let client = Client::connect(&database);
    lock_messages(&database);
    let call = client.start_call(CONVERSATION, "messages", "is_recalled");
    eventually("the host has checked on the query four times", || {
        client.proxy.count_requests("LIKE '/* chatdock") >= 4
    });
    unlock_messages(&database);
    assert_eq!(join_call(call).unwrap(), "[[0]]");
    assert_eq!(client.proxy.count_requests("is_recalled"), 1);
}

fn a_query_that_the_server_aborts_runs_once(database: Database) {
    let is_postgres = database.engine == Engine::Postgres;
    let client =
        Client::new(&database, database.get_port(), if is_postgres { "?options[lock_timeout]=100" } else { "" });
    lock_messages(&database);
    let call = client.start_call(CONVERSATION, "messages", "is_recalled");
    if !is_postgres {
        // This user cannot set `max_statement_time` for other sessions. The SQLSTATE is the same.
        wait_for_queries(&database, "messages", 1);
        database.execute(&format!("KILL QUERY {}", list_queries(&database, "messages")[0]));
    }
    let error = join_call(call).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Failed && error.message().contains(&format!("/{NAME} could not answer")),
        "{error}"
    );
    assert_eq!(client.proxy.count_requests("is_recalled"), 1);
}

fn a_repeated_query_takes_one_round_trip(database: Database) {
    let client = Client::connect(&database);
    // If the machine stalls, the host checks on the query through a second connection, so take the least.
    let request_counts = (0..5).map(|_| {
        let before = client.proxy.count_requests("");
        client.select_column("id").unwrap();
        client.proxy.count_requests("") - before
    });
    assert_eq!(request_counts.min(), Some(1));
}

#[test]
fn a_changed_column_type_is_read_on_a_reused_connection_on_postgres() {
    let database = Database::start(Engine::Postgres);
    let client = Client::connect(&database);
    assert_eq!(client.select_column("type").unwrap(), "[[3]]");
    database.execute("ALTER TABLE messages ALTER type TYPE numeric(5, 2)");
    assert_eq!(client.select_column("type").unwrap(), r#"[["3.00"]]"#);
}
