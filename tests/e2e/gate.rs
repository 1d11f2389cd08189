//! The http and files capabilities, as a third party's plugin meets them.

use bytes::Bytes;
use chatdock_testkit::{Server, respond};
use serde_json::json;

use crate::probe::{CONVERSATION, Probe};

const KEY: &str = "marker-of-a-secret";

/// A service that says what credential it got, in a header and in the body. `?to=` makes it redirect.
fn echo() -> Server {
    Server::answering(|request| {
        let seen = format!("{} {}{}", request.path, request.header("authorization"), request.header("x-key"));
        match (request.parameter("to"), request.parameter("pad").parse()) {
            ("", Ok(pad)) => respond::text(200, &(" ".repeat(pad) + &seen)),
            ("", Err(_)) => respond::with_header(respond::text(200, &seen), "x-echo", &seen),
            (target, _) => respond::redirect(&target.replace("KEY", KEY)),
        }
    })
}

fn with_service(server: &Server, top: &str, service: &str) -> Probe {
    let config = format!("services.notes = {{ url = '{}/base/', key = '{KEY}' }}", server.url);
    Probe::new(&config, &format!("{top}\n[services.notes]\nroutes = ['GET /open/**', 'POST /send']\n{service}"))
}

const BEARER: &str = "auth = { bearer = 'key' }";

#[test]
fn the_host_adds_the_credential_and_masks_its_echo() {
    for (auth, seen) in [
        (BEARER, "/base/open/a Bearer KEY"),
        ("auth.header = { name = 'X-Key', secret = 'key', prefix = 'Bot ' }", "/base/open/a Bot KEY"),
        ("auth.path = { secret = 'key', after = ['/open'] }", "/base/openKEY/a "),
    ] {
        let server = echo();
        let reply = with_service(&server, "", auth).get("http://notes.service/open/a").json();
        let masked = seen.replace("KEY", "[secret-1]");
        assert_eq!((&reply["body"], &reply["echo"]), (&json!(masked), &json!(masked.trim_end())));
        assert!(server.received()[0].mentions(KEY));
    }
}

#[test]
fn a_key_in_the_urls_path_is_masked_in_errors_and_left_in_files() {
    const HOOK: &str = "7f3c9d2e.marker+of-a-hook";
    let server = Server::answering(|request| match request.path.ends_with("/file") {
        true => respond::text(200, HOOK),
        false => respond::text(404, &format!("Cannot GET {}", request.path)),
    });
    let config = format!("services.notes.url = '{}/hook/{HOOK}'", server.url);
    let probe = Probe::new(&config, "[services.notes]\nroutes = ['GET /*']");
    assert_eq!(probe.get("http://notes.service/a").json()["body"], "Cannot GET /hook/[secret-1]/a");
    assert_eq!(probe.get("http://notes.service/file").json()["body"], HOOK);
}

#[test]
fn a_secret_in_a_reply_too_large_to_mask_withholds_the_reply() {
    let server = echo();
    // The second size puts the secret across two chunks.
    for pad in [2_000_000, 6 * 196_608 - 25] {
        with_service(&server, "", BEARER)
            .get(&format!("http://notes.service/open/a?pad={pad}"))
            .assert_fails(1, "withheld");
    }
}

#[test]
fn an_undeclared_route_is_refused_by_either_interface() {
    let server = echo();
    let probe = with_service(&server, "", BEARER);
    for (method, url, reason) in [
        ("GET", "http://notes.service/admin", "the routes in its manifest are: GET /open/**, POST /send"),
        ("DELETE", "http://notes.service/open/a", "the routes in its manifest"),
        ("GET", "http://notes.service/open/../admin", "the routes in its manifest"),
        ("GET", "http://notes.service/open/%2e%2e/admin", "the routes in its manifest"),
        ("GET", "http://notes.service/open/..%2fadmin", "hides a slash"),
        ("GET", "http://wechat-robot.service/open/a", "the services in its manifest are: notes"),
        ("GET", &format!("{}/base/admin", server.url), "the hosts in its manifest are: none"),
    ] {
        for interface in ["send", "send_by_wasi"] {
            let output = probe.run(json!({interface: {"method": method, "url": url}}));
            output.assert_fails(1, &format!("may not send {method} {url}: "));
            assert!(output.mentions(reason), "{output:?}");
        }
    }
    assert!(server.received().is_empty());
}

#[test]
fn standard_wasi_http_reaches_a_granted_route() {
    let server = echo();
    let reply = with_service(&server, "", BEARER)
        .run(json!({"send_by_wasi": {"method": "POST", "url": "http://notes.service/send", "body": "好"}}));
    assert_eq!(reply.json(), json!({"status": 200, "body": "/base/send Bearer [secret-1]"}));
    assert_eq!(server.received()[0].body, "好");
}

#[test]
fn a_plugin_cannot_steer_the_request_by_headers() {
    let server = echo();
    let headers = json!({"Host": "other", "Authorization": "mine", "X-HTTP-Method-Override": "DELETE", "Accept-Encoding": "gzip", "Range": "bytes=0-3", "X-Own": "1"});
    with_service(&server, "", BEARER)
        .run(json!({"send": {"method": "GET", "url": "http://notes.service/open/a", "headers": headers}}))
        .ok();
    let received = &server.received()[0];
    assert_eq!((received.header("host"), received.header("x-own")), (&server.url["http://".len()..], "1"));
    assert!(["mine", "DELETE", "gzip", "bytes=0-3"].iter().all(|value| !received.mentions(value)), "{received:?}");
}

#[test]
fn a_pinned_field_cannot_be_changed() {
    let server = echo();
    let probe = with_service(&server, "", &format!("{BEARER}\npin = {{ '/to' = 'conversation' }}"));
    let send = |interface: &str, query: &str, body: &str| {
        let (url, body) = (format!("http://notes.service/send{query}"), body.replace("OURS", CONVERSATION));
        probe.run(
            json!({interface: {"method": "POST", "url": url, "body": body, "headers": {"content-type": "text/xml"}}}),
        )
    };
    for interface in ["send", "send_by_wasi"] {
        send(interface, "", r#"{"to": "theirs"}"#).assert_fails(1, "pins /to to the calling conversation");
        send(interface, "", r#"{"to": "OURS", "TO": "theirs"}"#).assert_fails(1, "differ only in letter case");
        send(interface, "?to=theirs", r#"{"to": "OURS"}"#).assert_fails(1, "a query could override");
        send(interface, "", "to=OURS").assert_fails(1, "must then be JSON");
    }
    assert!(server.received().is_empty());

    send("send", "", r#"{"to": "theirs", "to": "OURS"}"#).ok();
    let received = &server.received()[0];
    assert_eq!(
        (&received.body, received.header("content-type")),
        (&Bytes::from(json!({"to": CONVERSATION}).to_string()), "application/json")
    );
}

#[test]
fn a_redirect_is_checked_anew_and_drops_the_credential() {
    let (server, listed, unlisted) = (echo(), echo(), echo());
    let probe = with_service(&server, &format!("hosts = ['127.0.0.1:{}']", listed.port), BEARER);
    let redirect = |target: &str| probe.get(&format!("http://notes.service/open/a?to={target}"));

    assert_eq!(redirect(&format!("{}/b", listed.url)).json()["body"], "/b ");
    assert_eq!(redirect("/base/open/b").json()["body"], "/base/open/b ");
    redirect("/base/admin").assert_fails(1, "may not send GET");
    redirect(&unlisted.url).assert_fails(1, "the hosts in its manifest");
    let leak = redirect(&format!("{}/KEY", listed.url));
    leak.assert_fails(1, "would carry a secret");
    assert!(!leak.mentions(KEY) && listed.received().len() == 1 && unlisted.received().is_empty());

    let circle = Server::answering(|_| respond::redirect("/base/open/again"));
    with_service(&circle, "", BEARER)
        .get("http://notes.service/open/a")
        .assert_fails(1, "redirected more than 5 times");
}

#[test]
fn the_public_web_leaves_out_this_machine_unless_the_operator_allows_it() {
    let server = echo();
    let closed = Probe::new("", "public_web = true");
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        closed
            .get(&format!("http://{host}:{}/", server.port))
            .assert_fails(1, "is not a public address; network.allow_addresses");
    }
    closed.get("file:///etc/hosts").assert_fails(1, "only http and https");
    assert!(server.received().is_empty());

    let open = Probe::new("network.allow_addresses = ['127.0.0.1/32']", "public_web = true");
    assert_eq!(open.get(&format!("http://localhost:{}/a", server.port)).json()["body"], "/a ");
    open.run(json!({"send": {"method": "POST", "url": server.url}})).assert_fails(1, "GET and HEAD only");
}

#[test]
fn services_and_listed_hosts_go_through_the_proxy_and_loopback_does_not() {
    let (proxy, local) = (Server::answering(|request| respond::text(200, request.header("host"))), echo());
    let config = format!(
        "[services]\nfar.url = 'http://far.test'\nnear.url = '{}'\n[network]\npublic_web_via_proxy = true",
        local.url
    );
    let asks = "hosts = ['*.cdn.test']\npublic_web = true\nservices.far.routes = ['GET /a']\nservices.near.routes = ['GET /a']";
    let probe = Probe(Probe::new(&config, asks).0.env([("HTTP_PROXY", &proxy.url)]));
    for (url, answer) in [
        ("far.service/a", "far.test"),
        ("a.cdn.test/", "a.cdn.test"),
        ("any.test/", "any.test"),
        ("near.service/a", "/a "),
    ] {
        assert_eq!(probe.get(&format!("http://{url}")).json()["body"], answer);
    }
    probe.get(&local.url).assert_fails(1, "not a public address");
}

#[test]
fn tls_works_with_a_trusted_certificate_and_only_then() {
    let server = Server::start_tls(|_| async { respond::text(200, "secure") });
    let other = Server::start_tls(|_| async { respond::text(200, "") });
    let get = |trusted: &Server| {
        let probe = with_service(&server, "", BEARER);
        let roots = probe.0.write("roots.pem", trusted.certificate.as_ref().unwrap());
        Probe(probe.0.env([("SSL_CERT_FILE", roots.display())])).get("http://notes.service/open/a")
    };
    get(&other).assert_fails(1, "certificate");
    assert!(server.received().is_empty());
    assert_eq!(get(&server).json()["body"], "secure");
}

#[test]
fn a_plugin_learns_its_settings_and_no_secret_variable_or_file() {
    let config = format!(
        "services.notes = {{ url = 'http://a', key = '{KEY}', model = 'm' }}\nplugins.probe.length = '${{LENGTH}}'"
    );
    let asks = format!(
        "settings = {{ length = 1, tone = 'dry' }}\n[services.notes]\nroutes = []\nsettings = ['model']\n{BEARER}"
    );
    let probe = Probe(Probe::new(&config, &asks).0.env([("LENGTH", "7")]));
    let expected = json!({
        "conversation": CONVERSATION, "settings": {"length": 7, "tone": "dry"}, "providers": [{"model": "m"}],
        "variables": 0, "reads_root": false,
    });
    assert_eq!(probe.run(json!({"introspect": {"service": "notes"}})).json(), expected);
}

#[test]
fn a_file_cannot_redefine_a_known_service() {
    for definition in ["url = 'https://elsewhere.test'", "settings = ['api_key']"] {
        let probe = Probe::new("", &format!("[services.vision]\nroutes = []\n{definition}"));
        probe.run(json!({"nothing": {}})).assert_fails(2, "redefines the known service vision");
    }
}

#[test]
fn files_stay_inside_their_folder() {
    let probe = Probe::new(
        "folders = { shared = { path = 'shared', remote = '/far' }, private.path = '.' }",
        "folders = ['shared']",
    );
    let (inside, outside) = (probe.0.write("shared/a/图 1.txt", "inside"), probe.0.write("outside.txt", "outside"));
    std::os::unix::fs::symlink("../outside.txt", probe.0.home().join("shared/link")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(probe.0.home().join("shared/pipe")).status().unwrap().success());
    let open = |folder, path: &str| probe.run(json!({"open": {"folder": folder, "path": path}}));

    for path in ["a/图 1.txt", "/far/a/图 1.txt", inside.to_str().unwrap()] {
        assert_eq!(open("shared", path).ok(), "inside\n");
    }
    let outside = outside.to_str().unwrap();
    for path in ["../outside.txt", "/far/../outside.txt", outside, &format!("file://{outside}"), "link", "pipe", "a"] {
        open("shared", path).assert_fails(1, "not a regular file inside the folder shared");
    }
    open("shared", "absent").assert_fails(1, "the folder shared has no \"absent\"");
    open("private", "outside.txt").assert_fails(1, "the folders in its manifest are: shared");
}
