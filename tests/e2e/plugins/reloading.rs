//! A long-lived host follows the store, and drops no call.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use chatdock::{CallOptions, EventKind, Host, PluginFile};
use chatdock_testkit::{Chatdock, Server, block_on, eventually, respond};
use serde_json::{Value, json};

use super::{add, assert_holds, config_of, renamed, skill, stored};

/// A probe that knows its version.
fn probe(version: &str) -> PluginFile {
    skill("probe", version, &format!("settings.version = '{version}'"))
}

/// The version of the probe that answers, which must have been compiled before.
fn answering(host: &Host) -> chatdock::Result<String> {
    let options = CallOptions::default().observe(&[EventKind::Load], |_| panic!("a call had to compile"));
    let reply = block_on(host.run_skill(&host.plugin("probe")?, &json!({"introspect": {"service": ""}}), &options))?;
    Ok(version_in(&reply.text))
}

fn version_in(reply: &str) -> String {
    reply.parse::<Value>().unwrap()["settings"]["version"].as_str().unwrap().to_owned()
}

#[test]
fn a_server_picks_up_an_added_upgraded_and_removed_plugin_and_drops_no_call() {
    let chatdock = Chatdock::new("");
    let server = chatdock.serve(&[]);
    let call = || server.post("/v1/skills/probe", json!({"arguments": {"introspect": {"service": ""}}}));
    assert_eq!(call().status, 404);
    add(&chatdock, &probe("1"), &[]).ok();
    eventually("it is added", || call().status == 200);

    let mut versions = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| add(&chatdock, &probe("2"), &[]).ok().len());
        eventually("it is upgraded", || {
            let answer = call();
            assert_eq!(answer.status, 200, "{answer:?}");
            versions.push(version_in(answer.json()["text"].as_str().unwrap()));
            versions.last().unwrap() == "2"
        });
    });
    assert_eq!(versions[0], "1");
    eventually("it is logged", || server.log().contains(r#""event":"loaded","plugin":"probe","version":"2""#));

    chatdock.run(&["plugin", "remove", "probe"]).ok();
    eventually("it is removed", || call().status == 404);
    assert!(!server.get("/v1/plugins").text.contains("probe"));
}

#[test]
fn a_call_under_way_outlives_its_plugins_removal() {
    let released = Arc::new(AtomicBool::new(false));
    let gate = Arc::clone(&released);
    let site = Server::start(move |_| {
        let gate = Arc::clone(&gate);
        async move {
            while !gate.load(Ordering::Relaxed) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            respond::text(200, "late")
        }
    });
    let chatdock = Chatdock::new("");
    add(&chatdock, &skill("probe", "1", &format!("hosts = ['127.0.0.1:{}']", site.port)), &[]).ok();
    let host = Host::new(config_of(&chatdock)).unwrap();

    let action = json!({"send": {"method": "GET", "url": site.url}});
    let reply = thread::scope(|scope| {
        let call = scope.spawn(|| block_on(host.run_skill(&host.plugin("probe")?, &action, &CallOptions::default())));
        eventually("the call waits", || !site.received().is_empty());
        chatdock.run(&["plugin", "remove", "probe"]).ok();
        eventually("it is removed", || host.plugin("probe").is_err());
        released.store(true, Ordering::Relaxed);
        call.join().unwrap()
    });
    assert!(reply.unwrap().text.contains("late"));
}

#[test]
fn a_broken_file_never_replaces_a_working_one() {
    let chatdock = Chatdock::new("");
    let host = Host::new(config_of(&chatdock)).unwrap();
    add(&chatdock, &probe("1"), &[]).ok();
    eventually("it is added", || host.plugin("probe").is_ok());

    let (sender, news) = std::sync::mpsc::channel();
    host.on_reload(move |outcome| drop(sender.send(outcome.clone())));
    let unlinkable = PluginFile::from_bytes(renamed(probe("2").bytes(), "providers", "providerz")).unwrap();
    let path = chatdock.home().join("plugins/installed.json");
    let sound = fs::read_to_string(&path).unwrap();
    // `plugin add` would refuse both, so they come as from a bad disk or another release.
    for (marker, bytes) in [("p0", &b"cut short"[..]), ("p1", unlinkable.bytes())] {
        fs::write(stored(&chatdock, &unlinkable), bytes).unwrap();
        fs::write(&path, sound.replace(&probe("1").sha256(), &unlinkable.sha256())).unwrap();
        // Once the host has a later plugin, it has seen the broken one.
        add(&chatdock, &skill(marker, "1", ""), &[]).ok();
        eventually("the host has reloaded", || host.plugin(marker).is_ok());
        assert_eq!(answering(&host).unwrap(), "1");
    }
    let mut faults = String::new();
    eventually("both faults are reported", || {
        faults.extend(news.try_iter().filter_map(Result::err).map(|fault| fault.to_string()));
        faults.contains("has changed since it was approved") && faults.contains("cannot run on this host")
    });
}

#[test]
fn a_file_that_could_not_be_read_is_retried_without_a_change_to_the_index() {
    let (source, chatdock) = (Chatdock::new(""), Chatdock::new(""));
    add(&source, &probe("1"), &[]).ok();
    let index = fs::read(source.home().join("plugins/installed.json")).unwrap();
    let running_host = Host::new(config_of(&chatdock)).unwrap();
    let (sender, outcomes) = std::sync::mpsc::channel();
    running_host.on_reload(move |outcome| drop(sender.send(outcome.clone())));

    fs::rename(chatdock.write("plugins/index.new", index), chatdock.home().join("plugins/installed.json")).unwrap();
    let receive = || outcomes.recv_timeout(Duration::from_secs(120)).unwrap();
    assert!(receive().unwrap_err().message().contains("cannot be read"));
    let starting_host = Host::new(config_of(&chatdock)).unwrap();
    assert!(starting_host.plugin("probe").is_err());

    fs::rename(stored(&source, &probe("1")), stored(&chatdock, &probe("1"))).unwrap();
    assert_eq!(receive().unwrap().name(), "probe");
    eventually("the second host has retried", || starting_host.plugin("probe").is_ok());
    assert_eq!(answering(&running_host).unwrap(), "1");
}

#[test]
fn an_index_that_could_not_be_read_is_retried_though_its_metadata_is_unchanged() {
    let chatdock = Chatdock::new("");
    add(&chatdock, &probe("1"), &[]).ok();
    let path = chatdock.home().join("plugins/installed.json");
    let index = fs::read(&path).unwrap();
    let overwrite = |content: &[u8]| {
        let mut file = fs::File::options().write(true).open(&path).unwrap();
        file.write_all(content).and_then(|()| file.set_modified(std::time::UNIX_EPOCH)).unwrap();
    };
    overwrite(&vec![0; index.len()]);
    let host = Host::new(config_of(&chatdock)).unwrap();
    let (sender, outcomes) = std::sync::mpsc::channel();
    host.on_reload(move |outcome| drop(sender.send(outcome.clone())));
    assert!(outcomes.recv_timeout(Duration::from_secs(120)).unwrap().unwrap_err().message().contains("is damaged"));

    overwrite(&index);
    eventually("the index is read", || host.plugin("probe").is_ok());
    assert!(host.plugin_faults().is_empty());
}

#[test]
fn a_service_that_was_configured_after_the_start_asks_for_a_restart() {
    let chatdock = Chatdock::new("");
    let provider = Server::answering(|_| respond::text(200, "reached"));
    let server = chatdock.serve(&[]);
    chatdock.configure(&format!("[services.acme]\nurl = '{}'", provider.url));
    add(&chatdock, &skill("probe", "1", "services.acme.routes = ['GET /a']"), &[]).ok();

    let request = json!({"arguments": {"send": {"method": "GET", "url": "http://acme.service/a"}}});
    eventually("it is added", || server.get("/v1/plugins").text.contains("probe"));
    assert_holds(
        &server.post("/v1/skills/probe", &request).text,
        "set services.acme.url, and restart any running server",
    );
    assert_holds(&chatdock.serve(&[]).post("/v1/skills/probe", &request).text, "reached");
}
