//! The Python and JavaScript examples, from their toolchains' components to a call in the pooled host.
//!
//! `./dev examples` builds the components and then runs this.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use chatdock::{CallOptions, Config, Host};
use chatdock_testkit::{Chatdock, Server, block_on, repository, respond};
use serde_json::json;

fn runs_in_the_pooled_host(language: &str) {
    let github = Server::answering(|_| respond::json(200, json!({"tag_name": "v2-雪"})));
    let config = format!("services.github = {{ url = '{}', token = 'the-operators-token' }}", github.url);
    let chatdock = Chatdock::new(&config);
    let path = |path: String| repository().join(path).display().to_string();
    let (component, project) = (path(format!("target/examples/{language}.wasm")), path(format!("examples/{language}")));

    let manifest = format!("{project}/plugin.toml");
    chatdock.run(&["plugin", "pack", &component, "--manifest", &manifest, "--output", "packed.wasm"]).ok();
    assert!(chatdock.run(&["plugin", "test", "packed.wasm", &project]).ok().ends_with("3 passed\n"));
    chatdock.run(&["plugin", "add", "--yes", "packed.wasm"]).ok();

    let host = Host::new(Config::parse(&config).unwrap().with_home(chatdock.home())).unwrap();
    let skill = host.plugin(&format!("latest-release-{language}")).unwrap();
    let (arguments, options) = (json!({"repository": "octo/dock"}), CallOptions::default());
    for reply in block_on(futures::future::join_all((0..8).map(|_| host.run_skill(&skill, &arguments, &options)))) {
        assert_eq!(reply.unwrap().text, "The latest release of octo/dock is v2-雪.");
    }
    let requests = github.received();
    assert_eq!(requests.len(), 8);
    assert_eq!(requests[0].path, "/repos/octo/dock/releases/latest");
    assert_eq!(requests[0].header("authorization"), "Bearer the-operators-token");
}

#[test]
fn python() {
    runs_in_the_pooled_host("python");
}

#[test]
fn javascript() {
    runs_in_the_pooled_host("javascript");
}
