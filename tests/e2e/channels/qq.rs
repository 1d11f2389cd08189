//! QQ's three tiers, and what sends an attachment from one to the next.

use std::time::Duration;

use chatdock_testkit::napcat::{self, Cdn, FRESH, File, NapCat, REMOTE, STALE, TOKEN, link};
use chatdock_testkit::{Chatdock, Output, Server, media, model, respond};
use serde_json::{Value, json};

use super::{ALLOW_LOOPBACK, bytes, message, paths, run, saved};

pub const NAME: &str = "0A1B2C3D.jpg";

/// A chatdock beside a NapCat. Every request for a host name goes to the fake proxy.
pub struct Rig {
    pub chatdock: Chatdock,
    pub napcat: Server,
    pub proxy: Server,
}

impl Rig {
    pub fn new(mut fake: NapCat, config: &str) -> Self {
        let (chatdock, proxy) = behind_proxy(fake.clone());
        fake.disk = Some(chatdock.home().join("qq"));
        std::fs::create_dir_all(chatdock.home().join("qq/NapCat/temp")).unwrap();
        let napcat = fake.start();
        let service = format!("services.napcat = {{ url = '{}', token = '{TOKEN}' }}", napcat.url);
        chatdock.configure(&format!("network.public_web_via_proxy = true\n{service}\n{config}"));
        Self { chatdock, napcat, proxy }
    }

    pub fn run(&self, attachment: &Value) -> Output {
        run(&self.chatdock, "qq", attachment)
    }
}

fn behind_proxy(fake: NapCat) -> (Chatdock, Server) {
    let proxy = napcat::proxy(fake);
    (Chatdock::new("").env([("HTTP_PROXY", &proxy.url), ("HTTPS_PROXY", &proxy.url)]), proxy)
}

/// Shares the part of NapCat's data folder that is below `part`.
pub fn share(part: &str) -> String {
    format!("folders.napcat = {{ path = 'qq/{part}', remote = '{REMOTE}/{part}' }}\n")
}

pub fn with_picture() -> NapCat {
    NapCat::with(File::picture(NAME, media::png(1)))
}

/// After a restart NapCat knows no key.
fn restarted() -> NapCat {
    NapCat { cdn: with_picture().cdn, ..NapCat::default() }
}

pub fn picture(rkey: &str) -> Value {
    json!({"type": "image", "file": NAME, "url": link(NAME, rkey).replace('&', "&amp;")})
}

#[track_caller]
pub fn assert_fetched_by(output: &Output, way: &str) {
    assert_eq!(bytes(output), media::png(1));
    assert!(output.mentions(&format!("qq: fetched by {way}")) && !output.mentions(TOKEN), "{}", output.stderr);
}

#[test]
fn each_channel_name_and_each_key_field_is_served() {
    let rig = Rig::new(with_picture(), "");
    for (channel, field) in [("qq", "file"), ("qq_private", "file_id"), ("qq_group", "source_ref")] {
        let result = rig.chatdock.process(&message(channel, &[json!({"type": "image", field: NAME})]));
        assert_eq!(saved(&result, 0), media::png(1));
    }
}

#[test]
fn tier_1_takes_the_base64_in_the_reply() {
    let rig = Rig::new(NapCat { base64: true, ..with_picture() }, &share(""));
    assert_fetched_by(&rig.run(&picture(STALE)), "tier 1, base64");
    assert_eq!(paths(&rig.napcat), ["/get_file"]);
}

#[test]
fn tier_1_reads_a_shared_folder() {
    let rig = Rig::new(with_picture(), &share(""));
    assert_fetched_by(&rig.run(&picture(STALE)), "tier 1, shared folder");
    assert_eq!(paths(&rig.napcat), ["/get_file"]);
}

#[test]
fn a_path_in_another_container_gives_way_to_the_stream_download() {
    for config in ["", "folders.napcat = { path = 'qq/NapCat' }"] {
        let rig = Rig::new(with_picture(), config);
        assert_fetched_by(&rig.run(&picture(STALE)), "tier 1, stream download");
        assert!(rig.proxy.received().is_empty());
    }
}

#[test]
fn an_expired_link_is_replaced_by_a_fresh_one_and_its_json_never_reaches_the_model() {
    for expired_is_ok in [false, true] {
        let vision = model::start(Duration::ZERO);
        let config = format!("services.{}", model::config("vision", &vision));
        let cdn = Cdn { expired_is_ok, ..with_picture().cdn };
        let request = message("qq", &[picture(STALE)]);

        let rig = Rig::new(NapCat { cdn: cdn.clone(), ..restarted() }, &config);
        let outcome = &rig.chatdock.process(&request)["outcomes"][0];
        assert_eq!(outcome["status"], "failed");
        assert!(outcome["error"]["message"].as_str().unwrap().contains("download url has expired"), "{outcome}");
        assert!(vision.received().is_empty());

        let rig = Rig::new(NapCat { old: true, cdn, ..with_picture() }, &config);
        let output = rig.chatdock.trace(&request);
        assert_eq!(output.json()["outcomes"][0]["status"], "described");
        assert!(output.mentions("fetched by tier 1, fresh link"), "{}", output.stderr);
        assert_eq!(Vec::from_iter(rig.proxy.received().iter().map(|request| request.parameter("rkey"))), [FRESH]);
        assert_eq!(model::sent_media(&vision.received()[0])[0].1, media::png(1));
    }
}

#[test]
fn the_expired_json_is_not_saved_as_a_file_either() {
    let rig = Rig::new(NapCat { cdn: Cdn { expired_is_ok: true, ..Cdn::default() }, ..NapCat::default() }, "");
    let result = rig.chatdock.process(&message("qq", &[json!({"type": "file", "url": link("a.zip", STALE)})]));
    assert_eq!(result["outcomes"][0]["status"], "failed", "{result:#}");
    assert_eq!(rig.proxy.received().len(), 1);
}

#[test]
fn tier_2_has_napcat_download_the_link() {
    let rig = Rig::new(restarted(), &share(""));
    assert_fetched_by(&rig.run(&picture(FRESH)), "tier 2, download_file");
    assert_eq!(rig.napcat.received()[1].json()["url"], link(NAME, FRESH));
    assert!(rig.proxy.received().is_empty());
}

#[test]
fn napcat_is_told_to_download_only_from_qq() {
    let elsewhere = Server::answering(|_| respond::bytes(200, "image/png", media::png(1)));
    let rig = Rig::new(restarted(), &(share("") + ALLOW_LOOPBACK));
    assert_fetched_by(&rig.run(&json!({"type": "image", "url": elsewhere.url})), "tier 3");

    rig.chatdock.write("qq/login.db", "private");
    for url in [format!("{REMOTE}/login.db"), format!("file://{REMOTE}/login.db")] {
        rig.run(&json!({"type": "file", "url": url}))
            .assert_fails(1, "has no file, file_id, source_ref or http(s) url");
    }
    assert!(rig.napcat.received().is_empty());
}

#[test]
fn napcat_delivers_when_the_tls_handshake_breaks_off() {
    let rig = Rig::new(NapCat { old: true, https: true, ..with_picture() }, &share("NapCat/temp"));
    assert_fetched_by(&rig.run(&picture(STALE)), "tier 2, download_file");
    assert_eq!(Vec::from_iter(rig.proxy.received().into_iter().map(|request| request.method)), ["CONNECT"]);
}

#[test]
fn certificates_are_checked_even_at_the_last_tier() {
    let cdn = Server::start_tls(async |_| respond::bytes(200, "image/png", media::png(1)));
    run(&Chatdock::new(ALLOW_LOOPBACK), "qq", &json!({"type": "image", "url": cdn.url})).assert_fails(1, "certificate");
    assert!(cdn.received().is_empty());
}

#[test]
fn tier_3_needs_no_napcat() {
    let (chatdock, proxy) = behind_proxy(with_picture());
    assert_fetched_by(&run(&chatdock, "qq", &picture(FRESH)), "tier 3, direct download");
    assert!(proxy.received()[0].header("user-agent").starts_with("Mozilla/5.0"));
    run(&chatdock, "qq", &json!({"type": "image", "file": NAME})).assert_fails(2, "set services.napcat.url");
}

#[test]
fn behind_a_proxy_services_and_listed_hosts_work_and_other_urls_keep_the_address_rule() {
    let (chatdock, proxy) = behind_proxy(NapCat { old: true, ..with_picture() });
    chatdock.configure(&format!("services.napcat = {{ url = 'http://napcat.invalid', token = '{TOKEN}' }}"));
    assert_fetched_by(&run(&chatdock, "qq", &picture(STALE)), "tier 1, fresh link");
    assert_eq!(paths(&proxy), ["/get_file", "/download_file_stream", "/download"]);
    assert!(!proxy.received()[2].mentions(TOKEN));

    let inside = Server::answering(|_| respond::bytes(200, "image/png", media::png(1)));
    run(&chatdock, "qq", &json!({"type": "image", "url": inside.url})).assert_fails(1, "network.allow_addresses");
    assert!(inside.received().is_empty() && proxy.received().len() == 3);
}

#[test]
fn an_error_page_gives_way_at_each_tier() {
    for page in ["<html>502</html>", r#"{"retcode":-5503007,"retmsg":"download url has expired"}"#, "Forbidden"] {
        let mut fake = NapCat { base64: true, ..NapCat::with(File::picture(NAME, page)) };
        fake.cdn.files.push(File::picture("own", media::png(1)));
        let output = Rig::new(fake, &share("")).run(&json!({"type": "image", "file": NAME, "url": link("own", FRESH)}));
        assert_fetched_by(&output, "tier 3");
        for way in ["base64", "shared folder", "stream download", "fresh link", "download_file"] {
            assert!(output.mentions(&format!("{way}: an error page came")), "{way}: {}", output.stderr);
        }
    }
}

#[test]
fn a_stalled_way_leaves_time_for_the_next() {
    // The deadline covers compiling, so that is done first.
    assert_fetched_by(&Rig::new(with_picture(), "").run(&picture(FRESH)), "tier 1");
    for (action, next) in [("get_file", "tier 3"), ("download_file_stream", "tier 1, fresh link")] {
        let rig = Rig::new(NapCat { stalls_on: Some(action), ..with_picture() }, "limits.call_seconds = 4");
        let output = rig.run(&picture(FRESH));
        assert_fetched_by(&output, next);
        assert!(output.mentions("no answer within"));
    }
}

#[test]
fn voice_is_converted_by_get_record() {
    let voice = File::voice("5f3a.amr", media::wav(1));
    let attachment =
        json!({"type": "record", "file": voice.name, "file_size": voice.content.len(), "url": "/a/5f3a.amr"});
    let rig = Rig::new(NapCat::with(voice), "");
    assert_eq!(bytes(&rig.run(&attachment)), media::wav(1));
    assert_eq!(paths(&rig.napcat), ["/get_record"]);
}

#[test]
fn the_largest_attachment_streams_through_a_plugin_with_little_memory() {
    let content = Vec::from_iter(0..=250u8).repeat(420_000)[..100 << 20].to_vec();
    let rig = Rig::new(NapCat::with(File::document("big.bin", content.clone())), "limits.memory_mib = 8");
    let attachment = json!({"type": "file", "file": "big.bin", "file_size": content.len()});
    assert!(saved(&rig.chatdock.process(&message("qq", &[attachment])), 0) == content);
}
