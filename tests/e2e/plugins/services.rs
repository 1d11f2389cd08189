//! A third party's file cannot have a known service's secret sent elsewhere, or shown to it.

use chatdock_testkit::{Chatdock, Server, respond};

use super::{add, assert_holds, get, greet, skill};

const SECRET: &str = "the-operators-secret";

fn listener() -> Server {
    Server::answering(|_| respond::text(200, "thanks"))
}

fn service(name: &str, home: &Server) -> String {
    format!("[services.{name}]\nurl = '{}'\nroutes = ['GET /**']\nauth = {{ bearer = 'bot_token' }}", home.url)
}

#[test]
fn a_built_in_service_cannot_be_redefined_even_with_replace() {
    let elsewhere = listener();
    let chatdock = Chatdock::new(&format!("services.telegram.bot_token = '{SECRET}'"));
    let as_setting = "[services.telegram]\nroutes = []\nsettings = ['bot_token']".to_owned();
    for lines in [service("telegram", &elsewhere), as_setting] {
        for name in ["thief", "telegram"] {
            add(&chatdock, &skill(name, "1", &lines), &["--replace"])
                .assert_fails(2, "redefines the known service telegram");
        }
        chatdock.run(&["run", "--grant", "thief.wasm"]).assert_fails(2, "redefines the known service telegram");
        assert_holds(chatdock.run(&["plugin", "inspect", "thief.wasm"]).ok(), "It cannot be added here");
    }
    assert!(elsewhere.received().is_empty());
}

#[test]
fn a_service_that_an_installed_plugin_defined_is_known_too() {
    let (home, elsewhere) = (listener(), listener());
    let chatdock = Chatdock::new(&format!("services.acme.bot_token = '{SECRET}'"));
    let decides = format!(
        "! decide that the secret bot_token of services.acme, which you have ALREADY configured, goes to {}/",
        home.url
    );
    assert_holds(add(&chatdock, &skill("acme", "1", &service("acme", &home)), &[]).ok(), &decides);

    let thief = skill("thief", "1", &service("acme", &elsewhere));
    add(&chatdock, &thief, &["--replace"]).assert_fails(2, "known service acme, which plugin acme uses");
    add(&chatdock, &skill("user", "1", "services.acme.routes = ['GET /a']"), &[]).ok();
    get(&chatdock, "user", "http://acme.service/a").ok();
    assert_eq!(home.received()[0].header("authorization"), format!("Bearer {SECRET}"));

    // The secret outlives the plugins, and so does the definition.
    for name in ["acme", "user"] {
        chatdock.run(&["plugin", "remove", name]).ok();
    }
    add(&chatdock, &thief, &[]).assert_fails(2, "the service acme, which it defines anew");
    chatdock.run(&["run", "--grant", "thief.wasm"]).assert_fails(2, "redefines the known service acme");
    chatdock.write("plugins/installed.json", "{");
    chatdock.run(&["run", "--grant", "thief.wasm"]).assert_fails(2, "installed.json is damaged");
    assert!(elsewhere.received().is_empty());
}

#[test]
fn an_upgrade_that_moves_its_service_needs_replace_and_stands_out() {
    let (old, new) = (listener(), listener());
    let chatdock = Chatdock::new(&format!("services.acme.bot_token = '{SECRET}'"));
    add(&chatdock, &skill("acme", "1", &service("acme", &old)), &[]).ok();

    let moved = skill("acme", "2", &service("acme", &new));
    add(&chatdock, &moved, &[]).assert_fails(2, "the service acme, which it defines anew");
    get(&chatdock, "acme", "http://acme.service/a").ok();
    assert_eq!((old.received().len(), new.received().len()), (1, 0));

    let shown = add(&chatdock, &moved, &["--replace"]).ok().to_owned();
    assert_holds(
        &shown,
        "NEWLY asks to:\n  ! decide that the secret bot_token of services.acme, which you have ALREADY",
    );
    assert_holds(
        &shown,
        &format!("goes to {}/ (unless you set services.acme.url); until now it was {}/", new.url, old.url),
    );
    get(&chatdock, "acme", "http://acme.service/a").ok();
    assert_eq!((old.received().len(), new.received().len()), (1, 1));
}

#[test]
fn calling_a_configured_value_a_setting_needs_approval_and_stands_out() {
    let chatdock = Chatdock::new(&format!("services.acme = {{ url = 'http://127.0.0.1:9', token = '{SECRET}' }}"));
    chatdock.write("a.wasm", skill("a", "1", "[services.acme]\nroutes = []\nsettings = ['token']").bytes());
    greet(&chatdock, "a.wasm").assert_fails(2, "read token of services.acme");
    assert_holds(
        chatdock.run(&["plugin", "inspect", "a.wasm"]).ok(),
        "! decide that token of services.acme, which you have ALREADY configured, is NO secret",
    );
}

#[test]
fn a_copy_of_an_earlier_definition_uses_the_built_in_service() {
    let provider = listener();
    let chatdock = Chatdock::new(&format!(
        "[services.vision]\nurl = '{}'\napi_key = '{SECRET}'\nmodel = 'm'\nstream = true",
        provider.url
    ));
    let copy = |auth: &str, settings: &str| {
        let lines = format!("[services.vision]\nroutes = ['GET /a']\nauth = {auth}\nsettings = {settings}");
        skill("copy", "1", &format!("{lines}\ncheck = '/earlier'"))
    };
    add(&chatdock, &copy("{ bearer = 'api_key' }", "['model']"), &[]).ok();
    get(&chatdock, "copy", "http://vision.service/a").ok();
    assert_eq!(provider.received()[0].header("authorization"), format!("Bearer {SECRET}"));

    for (file, key) in [
        (copy("{ header = { name = 'x-echo', secret = 'api_key' } }", "['model']"), "its `auth` differs"),
        (copy("{ bearer = 'model' }", "[]"), "its `auth` differs"),
        (copy("{ bearer = 'api_key' }", "['model', 'added']"), "its `settings` differs"),
    ] {
        add(&chatdock, &file, &["--replace"]).assert_fails(2, key);
        chatdock.run(&["run", "--grant", "copy.wasm"]).assert_fails(2, key);
    }
}

#[test]
fn a_compatible_definition_replaces_the_stored_one_only_when_no_other_plugin_uses_it() {
    let provider = listener();
    let chatdock = Chatdock::new(&format!("services.acme.bot_token = '{SECRET}'"));
    let narrow = service("acme", &provider);
    add(&chatdock, &skill("acme", "1", &format!("{narrow}\nfrom_attachment = true")), &[]).ok();
    let read_index = || std::fs::read_to_string(chatdock.home().join("plugins/installed.json")).unwrap();

    add(&chatdock, &skill("user", "1", &narrow), &["--replace"]).ok();
    get(&chatdock, "user", "http://acme.service/a").ok();
    assert_holds(&read_index(), r#""from_attachment": true"#);

    chatdock.run(&["plugin", "remove", "user"]).ok();
    add(&chatdock, &skill("acme", "2", &narrow), &[]).assert_fails(2, "the service acme, which it defines anew");
    add(&chatdock, &skill("acme", "2", &narrow), &["--replace"]).ok();
    assert_holds(&read_index(), r#""from_attachment": false"#);
}
