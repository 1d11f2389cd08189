//! Logins, TLS and PgBouncer, against real servers.

use chatdock_testkit::database::{Certificates, Database, Engine, PASSWORD, PgBouncer};
use chatdock_testkit::{Chatdock, Output};
use serde_json::json;

use super::pool::{Client, assert_abandoned_queries_are_cancelled};
use super::{ASKS, ids};
use crate::probe::Probe;

fn select_with(url: &str, variables: &[(&str, &str)], files: &[(&str, &str)]) -> Output {
    // The file is not in the working directory, so relative paths show where they start.
    let chatdock =
        Probe::new("", ASKS).0.env(variables.iter().copied()).env([("CHATDOCK_CONFIG", "etc/chatdock.toml")]);
    chatdock.write("etc/chatdock.toml", format!("database.url = '{url}'"));
    files.iter().for_each(|(name, content)| drop(chatdock.write(name, content)));
    Probe(chatdock).run(ids(json!([])))
}

/// Opens the description cache at `url`.
fn show_cache(url: &str, ca_certificate: &str) -> Output {
    let chatdock = Chatdock::new(&format!("cache.url = '{url}'")).env([("SSL_CERT_FILE", "ca.pem")]);
    chatdock.write("ca.pem", ca_certificate);
    chatdock.run(&["cache", "show", "--json"])
}

#[test]
fn certificates_are_verified_as_the_url_says_on_mariadb() {
    assert_certificates_are_verified(Engine::MariaDb, ["required", "verify_ca", "verify_identity"]);
}

#[test]
fn certificates_are_verified_as_the_url_says_on_postgres() {
    let (database, ca) = assert_certificates_are_verified(Engine::Postgres, ["require", "verify-ca", "verify-full"]);
    let url = format!("{}?sslmode=verify-full", database.url());
    assert_eq!(show_cache(&url, &ca).json()["descriptions"]["count"], 0);
    select_with(&database.url(), &[("PGSSLMODE", "verify_full")], &[]).assert_fails(2, "PGSSLMODE");
}

fn assert_certificates_are_verified(
    engine: Engine,
    [required, verify_ca, verify_host]: [&str; 3],
) -> (Database, String) {
    let (database, ca) = Database::start_with_tls(engine);
    let other_ca = Certificates::generate().ca;
    // A system's store may hold entries that are not usable as roots.
    let bundle = format!("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n{other_ca}{ca}");
    let files = [("etc/ca.pem", ca.as_str()), ("etc/other.pem", &other_ca), ("bundle.pem", &bundle)];
    let select = |host: &str, options: &str, roots: &str| {
        let url = format!("{}?{options}", database.url().replace("127.0.0.1", host));
        select_with(&url, &[("SSL_CERT_FILE", roots)], &files)
    };
    // The certificate is for 127.0.0.1, and not for localhost.
    for (host, options, roots) in [
        ("127.0.0.1", format!("ssl-mode={verify_host}"), "bundle.pem"),
        ("localhost", format!("ssl-mode={verify_ca}"), "bundle.pem"),
        ("127.0.0.1", format!("ssl-mode={verify_host}&ssl-ca=ca.pem"), "etc/other.pem"),
        ("127.0.0.1", format!("ssl-mode={required}"), "etc/other.pem"),
    ] {
        assert_eq!(select(host, &options, roots).json(), json!([]), "{host} {options}");
    }
    for (host, options, roots, cause) in [
        ("127.0.0.1", format!("ssl-mode={verify_ca}"), "etc/other.pem", "failed: invalid peer certificate"),
        ("localhost", format!("ssl-mode={verify_host}"), "bundle.pem", "not valid for name"),
        ("127.0.0.1", "ssl-ca=other.pem".to_owned(), "bundle.pem", "failed: invalid peer certificate"),
        ("127.0.0.1", format!("ssl-mode={verify_ca}"), "missing.pem", "cannot load the root certificates"),
        ("127.0.0.1", "ssl-ca=missing.pem".to_owned(), "bundle.pem", "etc/missing.pem"),
        ("127.0.0.1", format!("ssl_mode={verify_host}"), "bundle.pem", "unknown option; did you mean ssl"),
    ] {
        let output = select(host, &options, roots);
        output.assert_fails(2, cause);
        assert!(!output.mentions("is running") && !output.mentions(PASSWORD), "{output:?}");
    }
    (database, ca)
}

#[test]
fn a_server_without_tls_is_named_as_the_cause_on_mariadb() {
    let database = Database::start(Engine::MariaDb);
    let url = format!("{}?ssl-mode=required", database.url());
    select_with(&url, &[], &[]).assert_fails(2, "server does not support TLS; check");
}

#[test]
fn a_password_from_a_variable_is_literal_on_postgres() {
    let (database, password) = (Database::start(Engine::Postgres), "100%41 &+?@/#密");
    database.execute(&format!("CREATE ROLE reader LOGIN PASSWORD '{password}'; GRANT SELECT ON messages TO reader"));
    let address = format!("127.0.0.1:{}/robot", database.get_port());
    let variables = [("PASSWORD", format!("{password}\r")), ("URL", database.escaped_url())];
    let variables = variables.each_ref().map(|(name, value)| (*name, value.as_str()));
    for url in [
        format!("postgres://reader:${{PASSWORD}}@{address}"),
        format!("postgres://{address}?user=reader&password=${{PASSWORD}}"),
        "${URL}".to_owned(),
    ] {
        assert_eq!(select_with(&url, &variables, &[]).json(), json!([]), "{url}");
    }
}

#[test]
fn queries_cancellation_and_the_cache_work_with_pgbouncer_on_postgres() {
    let database = Database::start(Engine::Postgres);
    let pgbouncer = PgBouncer::start(&database);
    let url = database.build_url(pgbouncer.get_port());
    assert_eq!(select_with(&url, &[], &[]).json(), json!([]));
    select_with(&url.replace(PASSWORD, "wrong"), &[], &[]).assert_fails(2, "refused the login");
    assert_abandoned_queries_are_cancelled(&database, &Client::new(&database, pgbouncer.get_port(), ""));
    assert_eq!(show_cache(&url, "").json()["descriptions"]["count"], 0);
}
