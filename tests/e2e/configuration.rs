//! The configuration file as people write it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use chatdock_testkit::{Chatdock, Output, Server, media, model, repository, respond};
use serde_json::json;

use crate::probe::Probe;

fn load_config(chatdock: &Chatdock) -> Output {
    chatdock.run_with_input(&["process", "-"], "{}")
}

/// Each case is the second line of a file, and the expected cause.
#[track_caller]
fn assert_rejected(cases: &[(&str, &str)]) {
    let chatdock = Chatdock::new("").env([("EMPTY", ""), ("BLANK", " \r"), ("QUOTED", "\"/srv\"")]);
    for (line, cause) in cases {
        chatdock.configure(&format!("# first line\n{line}\n"));
        let output = load_config(&chatdock);
        output.assert_fails(2, cause);
        assert!(output.mentions("chatdock.toml, line ") && !output.mentions("hunter2"), "{line}: {output:?}");
    }
}

#[test]
fn an_empty_path_or_url_is_an_error() {
    assert_rejected(&[
        ("folders.uploads.path = '${EMPTY}'", "line 2: folders.uploads.path: the variable EMPTY is empty"),
        ("folders.uploads.path = '${BLANK}/etc'", "the variable BLANK is empty"),
        ("folders.uploads.path = '/srv/${EMPTY}'", "the variable EMPTY is empty"),
        ("folders.uploads.path = ' '", "folders.uploads.path: the path is empty"),
        ("folders.napcat = { path = 'qq', remote = '' }", "folders.napcat.remote: the path is empty"),
        ("workspace.url = ''", "workspace.url: the path is empty"),
        ("workspace.url = 's3://bucket/${EMPTY}'", "the variable EMPTY is empty"),
        ("cache.url = ''", "cache.url: expected a URL"),
        ("cache.url = 'sqlite://'", "cache.url: the path is empty"),
        ("database.url = 'postgres://'", "names no host"),
        ("database.url = 'mysql:///chat'", "names no host"),
        ("database.url = 'mysql://bot:hunter2@127.0.0.1'", "names no database"),
        ("services.web.url = ''", "services.web.url: expected a URL"),
        ("services.web.url = 'http://127.0.0.1:${EMPTY}'", "the variable EMPTY is empty"),
    ]);
}

#[test]
fn a_mistyped_path_or_url_is_an_error() {
    assert_rejected(&[
        ("workspace.url = 's3//bucket/prefix'", "workspace.url: this looks like a mistyped"),
        ("workspace.url = '$HOME/ws'", "write a variable as ${NAME}"),
        ("folders.uploads.path = '/home/$USER/uploads'", "write a variable as ${NAME}"),
        ("folders.uploads.path = '%APPDATA%/uploads'", "write a variable as ${NAME}"),
        ("folders.uploads.path = '~bot/uploads'", "only `~/` is expanded"),
        ("folders.uploads.path = '${QUOTED}'", "starts with a quotation mark"),
        ("folders.uploads.path = 'https://bot:hunter2@127.0.0.1/uploads'", "unsupported URL"),
        (r"folders.uploads.path = 'D:\uploads'", "not a Windows path"),
        (r#"folders.napcat = { path = "qq", remote = "D:\napcat\temp" }"#, "between single quotes"),
        (r#"folders.napcat = { path = "qq", remote = "D:\QQ" }"#, "between single quotes"),
        (r#"folders.napcat = { path = "qq", remote = "C:\Users" }"#, "between single quotes"),
        ("database.url = 'sqlite://$HOME/chat.db'", "write a variable as ${NAME}"),
        ("database.url = 'postgres:/bot:hunter2@127.0.0.1/chat'", "expected a URL that starts with"),
        ("database.url = 'postgres://127.0.0.1/chat?password=a&hunter2'", "unknown option; the options are"),
        ("database.url = 'mysql://127.0.0.1/chat?ssl-mode=verify-full'", "must be one of disabled, preferred"),
        ("cache.url = 'postgres://127.0.0.1/chat?sslmod=verify-full'", "did you mean sslmode?"),
        ("services.web.url = 'http://http://127.0.0.1'", "its scheme twice"),
        ("services.web.url = 'http://$HOST/chat'", "write a variable as ${NAME}"),
        ("network.allow_addresses = ['127.0.0.1', 'localhost']", "item 2 must be an IP address"),
    ]);
}

#[test]
fn a_syntax_error_names_its_cause() {
    assert_rejected(&[
        ("services.napcat.token = “hunter2”", "line 2: `“` (U+201C) is a curly quotation mark"),
        ("services.napcat.token = \"hunter2，”", "line 2: `”` (U+201D) is a curly quotation mark"),
        ("describe = ['image'，'video']", "line 2: `，` (U+FF0C) is a full-width comma; replace it with the ASCII `,`"),
        ("describe = [\n'image'，\n'video',\n]", "line 3: `，` (U+FF0C)"),
        ("services.napcat = { token = 'hunter2'， url = 'http://127.0.0.1' }", "full-width comma"),
        ("cache.days＝3", "full-width equals sign"),
        ("cache.days =\u{3000}3", "(U+3000) is a non-ASCII space"),
        ("【limits】", "full-width bracket"),
        ("```toml", "a Markdown code fence"),
    ]);
}

#[test]
fn a_section_that_is_pasted_below_another_header_is_an_error() {
    assert_rejected(&[
        ("[services]\nservices.telegram = { bot_token = 'hunter2' }", "line 3: services.services: `services` is a top"),
        ("[services.services]", "`services` is a top-level key"),
        ("[services]\nfolders.uploads = { path = '/srv' }", "`folders` is a top-level key"),
        ("[plugins]\ndatabase = { url = 'mysql://bot:hunter2@127.0.0.1/chat' }", "below the header [plugins]"),
        ("[services.napcat]\nurl = 'http://127.0.0.1'\nservices.telegram.bot_token = 'hunter2'", "unknown key"),
    ]);
    load_config(&Chatdock::new("[services.cache]\nurl = 'http://127.0.0.1'")).ok();
}

#[test]
fn the_tables_of_the_example_and_the_reference_combine_in_any_order() {
    let read_file = |name| fs::read_to_string(repository().join(name)).unwrap();
    let reference = read_file("docs/configuration.md");
    let samples = reference.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    for text in [read_file("chatdock.example.toml"), samples.collect()] {
        let text = format!("\n{text}");
        let mut parts: Vec<_> = text.split("\n[").collect();
        assert!(parts.len() > 3, "{text}");
        parts[1..].reverse();
        let variables = text.split("${").skip(1).map(|rest| (rest.split_once('}').unwrap().0, "1:a"));
        load_config(&Chatdock::new(&parts.join("\n[")).env(variables)).ok();
    }
}

#[test]
fn a_dangling_link_is_not_an_absent_configuration() {
    let chatdock = Chatdock::new("");
    let link = chatdock.home().join("chatdock.toml");
    symlink("unmounted/chatdock.toml", &link).unwrap();
    load_config(&chatdock).assert_fails(2, "chatdock.toml is a symbolic link whose target is missing");
    let chatdock = chatdock.env([("CHATDOCK_HOME", link.display())]);
    load_config(&chatdock).assert_fails(2, "chatdock.toml is a symbolic link whose target is missing");
}

#[test]
fn variables_lose_a_trailing_carriage_return() {
    let vision = model::start(Duration::ZERO);
    let chatdock = Chatdock::new("").env([
        ("CHATDOCK_CONFIG", "other.toml\r".to_owned()),
        ("BASE", format!("{}\r", vision.url)),
        ("MODEL", "a-model\r".to_owned()),
        ("KEY", format!("{}\r\n", model::API_KEY)),
    ]);
    chatdock.write("other.toml", "[services.vision]\nurl = '${BASE}/v1'\napi_key = '${KEY}'\nmodel = '${MODEL}'");
    chatdock.write("a.png", media::png(1));
    chatdock.run(&["process", "--attach", "a.png"]).ok();
    assert_eq!(vision.received()[0].json()["model"], "a-model");
}

#[test]
fn a_single_address_is_allowed_without_a_prefix_length() {
    let server = Server::answering(|_| respond::bytes(200, "text/plain", b"minutes".to_vec()));
    let fetch = |address: &str| {
        let chatdock = Chatdock::new(&format!("network.allow_addresses = ['{address}', '::1']"));
        chatdock.run(&["run", "web", &json!({"url": server.url}).to_string()])
    };
    fetch("127.0.0.2").assert_fails(1, "network.allow_addresses");
    assert_eq!(media::from_data_url(fetch("127.0.0.1").json()["url"].as_str().unwrap()).1, b"minutes");
}

fn open_file(probe: &Probe, path: impl AsRef<Path>) -> Output {
    probe.run(json!({"open": {"folder": "shared", "path": path.as_ref()}}))
}

#[track_caller]
fn assert_private(probe: &Probe, path: impl AsRef<Path>) {
    open_file(probe, path).assert_fails(1, "home directory and databases are private");
}

#[test]
fn a_granted_home_directory_exposes_none_of_the_hosts_files() {
    let probe = Probe::new("folders.shared.path = '.'\ndatabase.url = 'sqlite://data/chat.db'", "folders = ['shared']");
    let home = probe.0.home();
    let files =
        ["token", "cache/descriptions.db", "plugins/a.wasm", "workspace/a/b.txt", "data/chat.db", "data/chat.db-wal"];
    for path in files {
        probe.0.write(path, "private");
        assert_private(&probe, path);
    }
    probe.0.write("uploads/token", "public");
    symlink("../chatdock.toml", home.join("uploads/link")).unwrap();
    symlink("../workspace/a", home.join("uploads/directory")).unwrap();
    fs::hard_link(home.join("token"), home.join("uploads/hard-link")).unwrap();
    for path in
        ["chatdock.toml", "uploads/../chatdock.toml", "uploads/link", "uploads/directory/b.txt", "uploads/hard-link"]
    {
        assert_private(&probe, path);
    }
    assert_eq!(open_file(&probe, "uploads/token").ok(), "public\n");

    probe.0.configure("folders.shared.path = 'uploads/directory'");
    assert_private(&probe, "b.txt");
}

#[test]
fn a_granted_parent_directory_exposes_neither_the_home_nor_the_configuration() {
    let elsewhere = tempfile::tempdir().unwrap();
    let (config, public) = (elsewhere.path().join("bot.toml"), elsewhere.path().join("a.txt"));
    fs::write(&config, "folders.shared.path = '/'").unwrap();
    fs::write(&public, "public").unwrap();
    let probe = Probe(Probe::new("", "folders = ['shared']").0.env([("CHATDOCK_CONFIG", config.display())]));
    assert_private(&probe, &config);
    assert_private(&probe, probe.0.write("chatdock.toml.bak", "private"));
    assert_private(&probe, "/proc/self/environ");
    assert_eq!(open_file(&probe, &public).ok(), "public\n");
}
