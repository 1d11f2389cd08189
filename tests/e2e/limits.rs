//! A plugin that passes a limit is stopped, with a message that says which.

use chatdock::{CallOptions, Config, ErrorKind, Host};
use chatdock_testkit::{Chatdock, Server, block_on, respond};
use serde_json::json;

use crate::probe::{self, Probe};

#[test]
fn an_endless_loop_is_stopped_at_the_deadline() {
    let output = Probe::new("limits.call_seconds = 0.2", "").run(json!({"spin": {}}));
    output.assert_fails(1, "plugin \"probe\" was stopped: it did not finish within 200ms (limits.call_seconds)");
}

#[test]
fn a_service_that_never_answers_counts_against_the_same_deadline() {
    let silent = Server::start(|_| std::future::pending());
    let probe = Probe::new(
        &format!("limits.call_seconds = 0.2\nservices.a.url = '{}'", silent.url),
        "services.a.routes = ['GET /']",
    );
    probe.get("http://a.service/").assert_fails(1, "limits.call_seconds");
}

#[test]
fn too_much_memory_is_refused_by_default() {
    let probe = Probe::new("", "");
    assert_eq!(probe.run(json!({"allocate": {"mib": 8}})).ok(), "8388608\n");
    probe
        .run(json!({"allocate": {"mib": 600}}))
        .assert_fails(1, "it needed more than 512 MiB of memory (limits.memory_mib)");
}

#[test]
fn handles_and_logs_run_out() {
    let probe = Probe::new("", "");
    probe.run(json!({"hold_handles": {}})).assert_fails(1, "more than 1024 handles");
    let output = probe.run_with(&["--trace"], json!({"log": {"text": "a\u{1b}[2J\nb", "times": 100_000}}));
    assert!(output.stderr.contains(r"probe: a\u001b[2J\nb") && output.stderr.len() < 100_000, "{:.500}", output.stderr);
}

#[test]
fn a_response_without_end_is_cut_off() {
    let endless = Server::answering(|_| respond::chunked("text/plain", std::iter::repeat(vec![0; 1 << 16].into())));
    let probe = Probe::new(
        &format!("limits.attachment_mib = 2\nservices.a.url = '{}'", endless.url),
        "services.a.routes = ['GET /']",
    );
    probe.get("http://a.service/").assert_fails(1, "larger than 3 MiB (set by limits.attachment_mib)");
}

#[test]
fn a_panic_is_reported_in_the_plugins_own_words() {
    let output = Probe::new("", "").run(json!({"panic": {"text": "out of ideas"}}));
    output.assert_fails(1, "was stopped: it crashed");
    assert!(output.mentions("out of ideas") && output.stderr.lines().count() == 1, "{output:?}");
}

#[test]
fn the_pooled_host_refuses_past_its_concurrency_and_outlives_what_it_stops() {
    let home = Chatdock::new("");
    let config =
        Config::parse("limits = { call_seconds = 1, queue_seconds = 0, concurrent_calls = 1, memory_mib = 16 }")
            .unwrap();
    let host = Host::new(config.with_home(home.home())).unwrap();
    let plugin = host.grant(probe::file("")).unwrap();
    block_on(host.prepare(&plugin)).unwrap();
    let call = async |action| {
        host.run_skill(&plugin, &action, &CallOptions::default()).await.map(drop).map_err(|error| error.kind())
    };

    let together = block_on(async { tokio::join!(biased; call(json!({"spin": {}})), call(json!({"nothing": {}}))) });
    assert_eq!(together, (Err(ErrorKind::Timeout), Err(ErrorKind::Busy)));
    assert_eq!(block_on(call(json!({"allocate": {"mib": 32}}))), Err(ErrorKind::Stopped));
    assert_eq!(block_on(call(json!({"allocate": {"mib": 8}}))), Ok(()));
}
