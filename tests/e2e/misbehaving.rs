//! A stranger's plugin misbehaves on the pooled host, and the calls beside it do not suffer.

use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use chatdock::{CallOptions, Config, ErrorKind, Host, Plugin, PluginFile, Result};
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::{Chatdock, Server, block_on, respond};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use wasm_encoder::{ComponentSection, Instruction};

use crate::probe::{self, CONVERSATION, Probe};

const ASKS: &str = "services.a.routes = ['GET /*', 'POST /*']";

/// A host with the probe, and a service that keeps each request for `/held` waiting until it is let go.
struct Arena {
    host: Host,
    probe: Plugin,
    service: Server,
    let_go: Arc<Semaphore>,
    _home: Chatdock,
}

impl Arena {
    fn new(config: &str) -> Self {
        let let_go = Arc::new(Semaphore::new(0));
        let gate = Arc::clone(&let_go);
        let service = Server::start(move |request| {
            let gate = Arc::clone(&gate);
            async move {
                if request.path == "/held" {
                    gate.acquire().await.unwrap().forget();
                }
                respond::text(200, "fine")
            }
        });
        let home = Chatdock::new("");
        let config = Config::parse(&format!("{config}\nservices.a.url = '{}'", service.url)).unwrap();
        let host = Host::new(config.with_home(home.home())).unwrap();
        let probe = host.grant(probe::file(ASKS)).unwrap();
        block_on(host.prepare(&probe)).unwrap();
        Self { host, probe, service, let_go, _home: home }
    }

    async fn call(&self, action: Value) -> Result<String> {
        Ok(self.host.run_skill(&self.probe, &action, &CallOptions::default()).await?.text)
    }

    async fn behave(&self) {
        let reply = self.call(json!({"send": {"method": "GET", "url": "http://a.service/well"}})).await;
        assert!(reply.as_ref().is_ok_and(|text| text.contains("fine")), "{reply:?}");
    }

    /// Both calls run on one thread, the wild one first.
    fn beside_a_good_call(&self, action: Value) -> Result<String> {
        block_on(async { tokio::join!(biased; self.call(action), self.behave()).0 })
    }

    fn requests_for(&self, path: &str) -> usize {
        self.service.received().iter().filter(|request| request.path == path).count()
    }
}

#[test]
fn a_plugin_that_never_ends_yields_to_others_and_is_stopped_at_its_deadline() {
    let (patient, strict) = (Arena::new(""), Arena::new("limits.call_seconds = 0.1"));
    for action in [json!({"spin": {}}), json!({"mischief": "sleep"})] {
        block_on(async {
            tokio::select! {
                biased;
                ended = join_all((0..4).map(|_| patient.call(action.clone()))) => panic!("{ended:?}"),
                () = patient.behave() => {}
            }
        });
        assert_eq!(block_on(strict.call(action)).unwrap_err().kind(), ErrorKind::Timeout);
    }
}

#[test]
fn each_kind_of_growth_is_stopped_beside_a_call_that_goes_well() {
    let arena = Arena::new("limits = { memory_mib = 32, attachment_mib = 1 }");
    for (action, cause) in [
        (json!({"mischief": "recurse"}), "nested too deep"),
        (json!({"allocate": {"mib": 40}}), "more than 32 MiB of memory"),
        (json!({"hold_handles": {}}), "more than 1024 handles"),
        (json!({"mischief": "hold_blobs"}), "more than 512 blobs"),
        (json!({"mischief": {"hoard_parts": "http://a.service/held"}}), "more than 512 blobs"),
        (json!({"mischief": {"header": 17}}), "size of fields exceeds limit"),
        (json!({"mischief": "churn_blobs"}), "took in more than 7.5 MiB"),
        (json!({"mischief": {"flood": "http://a.service/flood"}}), "more than 100 requests"),
        (json!({"mischief": {"answer": 1025}}), "answer is longer than 1 MiB"),
        (json!({"mischief": {"answer": 2000}}), "was stopped"),
    ] {
        let error = arena.beside_a_good_call(action.clone()).unwrap_err();
        assert!(error.message().contains(cause), "{action}: {error}");
    }
    assert_eq!(arena.requests_for("/flood"), 100);
}

/// The probe with one more module, which runs `code` as it is instantiated.
fn with_start(code: &[Instruction]) -> PluginFile {
    use wasm_encoder::{CodeSection, Function, FunctionSection, Module, ModuleArg, RefType, TableSection, TypeSection};
    use wasmparser::Payload;

    let (mut types, mut start) = (TypeSection::new(), Function::new([]));
    types.ty().function([], []);
    code.iter().fold(&mut start, |start, instruction| start.instruction(instruction)).instruction(&Instruction::End);
    let table = wasm_encoder::TableType {
        element_type: RefType::FUNCREF,
        table64: false,
        minimum: 0,
        maximum: None,
        shared: false,
    };
    let mut module = Module::new();
    module.section(&types).section(FunctionSection::new().function(0)).section(TableSection::new().table(table));
    module.section(&wasm_encoder::StartSection { function_index: 0 }).section(CodeSection::new().function(&start));

    let mut wasm = probe::WASM.clone();
    let payloads = wasmparser::Parser::new(0).parse_all(&probe::WASM);
    let modules = payloads.filter(|payload| matches!(payload, Ok(Payload::ModuleSection { .. }))).count();
    wasm_encoder::ModuleSection(&module).append_to_component(&mut wasm);
    let no_imports: [(&str, ModuleArg); 0] = [];
    wasm_encoder::InstanceSection::new().instantiate(modules as u32, no_imports).append_to_component(&mut wasm);
    probe::packed(wasm, ASKS)
}

#[test]
fn a_table_that_grows_as_the_plugin_starts_is_stopped() {
    use Instruction::{Br, Drop, End, I32Const, Loop, RefNull, TableGrow};
    let (forever, null) = (Loop(wasm_encoder::BlockType::Empty), RefNull(wasm_encoder::HeapType::FUNC));
    let arena = Arena::new("");
    let plugin =
        arena.host.grant(with_start(&[forever, null, I32Const(1000), TableGrow(0), Drop, Br(0), End])).unwrap();
    let (action, options) = (json!({"nothing": {}}), CallOptions::default());
    let (stopped, ()) =
        block_on(async { tokio::join!(arena.host.run_skill(&plugin, &action, &options), arena.behave()) });
    assert!(stopped.as_ref().unwrap_err().message().contains("tables grew past 50000 elements"), "{stopped:?}");
}

#[test]
fn chatter_is_dropped_and_an_unsent_request_holds_little() {
    let arena = Arena::new("");
    assert_eq!(arena.beside_a_good_call(json!({"mischief": {"print": 1000}})).unwrap(), "1000");
    let kept: usize = arena.beside_a_good_call(json!({"mischief": "hoard_wasi"})).unwrap().parse().unwrap();
    assert!((32 << 10..=50 << 10).contains(&kept), "{kept}");
}

#[test]
fn nothing_is_carried_from_one_call_to_the_next() {
    // With one slot, each call gets the very memory that the last one had.
    let arena = Arena::new("limits.concurrent_calls = 1");
    for _ in 0..4 {
        assert_eq!(block_on(arena.call(json!({"mischief": "remember"}))).unwrap(), "0");
    }
}

#[test]
fn large_calls_take_turns_at_the_shared_memory_and_small_ones_never_wait() {
    let arena = Arena::new("limits.shared_memory_mib = 30");
    let large = join_all((0..5).map(|_| arena.call(json!({"mischief": {"occupy": [24, "http://a.service/held"]}}))));
    let watch = async {
        // One fits the budget, and one has the overdraft.
        while arena.requests_for("/held") < 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        for _ in 0..50 {
            arena.behave().await;
        }
        assert_eq!(arena.requests_for("/held"), 2);
        arena.let_go.add_permits(5);
    };
    let (sizes, ()) = block_on(async { tokio::join!(large, watch) });
    assert_eq!(sizes, vec![Ok((24 << 20).to_string()); 5]);
}

#[test]
fn a_variable_a_file_a_socket_anothers_secret_and_an_undeclared_host_are_denied_and_logged() {
    const SECRET: &str = "marker-of-a-secret";
    let (other, tcp) = (Server::answering(|_| respond::text(200, "")), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = tcp.local_addr().unwrap();
    let udp = UdpSocket::bind(address).unwrap();
    let config = format!("services.vision = {{ url = '{}', api_key = '${{KEY}}', model = 'm' }}", other.url);
    let probe = Probe(Probe::new(&config, "").0.env([("KEY", SECRET)]));
    let file = probe.0.write("private.txt", SECRET);

    let get = |url: &str| json!({"send": {"method": "GET", "url": url}});
    for (action, answer, logged) in [
        (json!({"mischief": {"variable": "KEY"}}), "None\n", &["denied: it asked for environment variables"][..]),
        (json!({"mischief": {"read_file": file}}), "None\n", &["denied: it asked for the file system"]),
        (
            json!({"mischief": {"sockets": address.port()}}),
            "false false false\n",
            &["may not open a TCP socket", "may not open a UDP socket", "may not look up a name"],
        ),
        (get("http://vision.service/models"), "", &["DENIED", "the services in its manifest are: none"]),
        (get(&other.url), "", &["DENIED", "the hosts in its manifest are: none"]),
    ] {
        let output = probe.run_with(&["--trace"], action);
        let is_logged = logged.iter().all(|line| output.stderr.contains(line));
        assert!(output.stdout == answer && is_logged && !output.mentions(SECRET), "{output:#?}");
    }
    assert_eq!(probe.run(json!({"introspect": {"service": "vision"}})).json()["providers"], json!([]));
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
    assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err() && other.received().is_empty());
}

#[test]
fn a_query_without_end_stops_with_its_call_on_sqlite() {
    let database = Database::start(Engine::Sqlite);
    database.fill("messages", &[json!({"id": 1, "type": 1, "age_s": 0})]);
    database.execute(
        "CREATE VIEW endless AS WITH RECURSIVE n(id) AS (SELECT id FROM messages UNION ALL SELECT id + 1 FROM n) \
         SELECT id FROM n WHERE id < 0",
    );
    let arena = Arena::new(&format!("{}limits.call_seconds = 0.5", database.config()));
    let plugin = arena.host.grant(probe::file("tables.endless.columns = ['id']")).unwrap();
    let query = json!({"select": {"table": "endless", "columns": ["id"]}});
    let options = CallOptions::new(chatdock::Context::of(CONVERSATION, "a"));
    let ended = block_on(arena.host.run_skill(&plugin, &query, &options));
    assert_eq!(ended.unwrap_err().kind(), ErrorKind::Timeout);
    // A query that went on would keep its lock, and the platform could write no more.
    database.execute("PRAGMA busy_timeout = 30000; DELETE FROM messages");
}

#[test]
fn each_test_that_the_security_page_names_exists() {
    let root = chatdock_testkit::repository();
    let files =
        ["host/src", "tests/e2e"].into_iter().flat_map(|folder| chatdock_testkit::files_below(&root.join(folder)));
    let code: String = files.filter_map(|file| std::fs::read_to_string(file).ok()).collect();
    let (_, promises) = include_str!("../../docs/security.md").split_once("## Promises").unwrap();
    let names: Vec<_> = promises.split('`').skip(1).step_by(2).filter(|name| name.split('_').count() > 4).collect();
    let missing: Vec<_> = names.iter().filter(|name| !code.contains(&format!("fn {name}("))).collect();
    assert!(names.len() > 30 && missing.is_empty(), "{missing:?}");
}
