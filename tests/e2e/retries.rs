//! Fetching an attachment is retried in one place, under the request's one deadline.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use chatdock_testkit::{Chatdock, Received, Response, Server, closed_port, media, respond};
use serde_json::{Value, json};

use crate::channels::{message, saved};
use crate::pipeline::{Scene, statuses};

/// A Telegram or Feishu whose download gives `fail`'s response `failure_count` times, and then a picture.
fn start_flaky_channel(failure_count: usize, fail: fn(usize) -> Response) -> (Chatdock, Server) {
    let download_count = AtomicUsize::new(0);
    let server = Server::answering(move |request| match request.path.rsplit('/').next().unwrap() {
        "internal" => respond::json(200, json!({"code": 0, "tenant_access_token": "t-fake-token", "expire": 7200})),
        "getFile" => respond::json(200, json!({"ok": true, "result": {"file_path": "photos/a"}})),
        _ => match download_count.fetch_add(1, Ordering::SeqCst) {
            index if index < failure_count => fail(index),
            _ => respond::bytes(200, "image/png", media::png(1)),
        },
    });
    let config = format!(
        "services.telegram = {{ url = '{0}', bot_token = '1:a' }}\n\
         services.feishu = {{ url = '{0}', app_id = 'cli_a', app_secret = 'fakeSecretOfTheApp' }}",
        server.url
    );
    (Chatdock::new(&config), server)
}

fn fetch_picture(chatdock: &Chatdock, channel: &str) -> Value {
    chatdock.process(&message(channel, &[json!({"type": "image", "source_ref": "img_1"})]))
}

#[test]
fn a_download_that_is_reset_or_answers_5xx_is_retried_past_a_few_attempts() {
    for channel in ["telegram", "feishu"] {
        let fail = |index| if index % 2 == 0 { respond::broken_off("\u{89}PNG") } else { respond::text(502, "") };
        let (chatdock, _server) = start_flaky_channel(5, fail);
        assert_eq!(saved(&fetch_picture(&chatdock, channel), 0), media::png(1), "{channel}");
    }
}

#[test]
fn a_permanent_failure_is_not_retried() {
    let (chatdock, server) = start_flaky_channel(usize::MAX, |_| respond::json(400, json!({"code": 234_003})));
    assert_eq!(statuses(&fetch_picture(&chatdock, "feishu")), ["failed not-found"]);
    assert_eq!(server.received().len(), 2);
}

#[test]
fn a_service_that_is_down_is_tried_only_a_few_times() {
    let config = format!("services.telegram = {{ url = 'http://127.0.0.1:{}', bot_token = '1:a' }}", closed_port());
    let output = Chatdock::new(&config).trace(&message("telegram", &[json!({"file_id": "a"})]));
    assert_eq!(statuses(&output.json()), ["failed unavailable"]);
    assert_eq!(output.stderr.matches("trying again in").count(), 2, "{output:?}");
}

#[test]
fn a_token_that_expires_inside_a_success_is_renewed_once() {
    let expired = |_| respond::json(200, json!({"code": 99_991_663, "msg": "Invalid access token"}));
    let (chatdock, server) = start_flaky_channel(1, expired);
    assert_eq!(saved(&fetch_picture(&chatdock, "feishu"), 0), media::png(1));
    let is_token_request = |request: &&Received| request.path.ends_with("internal");
    assert_eq!(server.received().iter().filter(is_token_request).count(), 2);
}

#[test]
fn a_resolvers_url_that_stalls_leaves_time_for_the_attachments_own_url() {
    let (scene, stalled) = (Scene::new(""), Server::start(|_| std::future::pending()));
    crate::released::restore_home(&scene.chatdock);
    // Compiling is not what the deadline below is for.
    scene.process(json!([{"source": "released", "link": scene.picture(9)["url"]}]));
    scene.chatdock.configure(&scene.config("limits.call_seconds = 12"));

    let attachment = json!({"source": "released", "link": stalled.url, "url": scene.picture(1)["url"]});
    assert_eq!(statuses(&scene.process(json!([attachment]))), ["described"]);
    assert_eq!(stalled.received().len(), 1);
}

#[test]
fn an_attachments_own_url_is_retried_after_the_delay_that_it_requests() {
    // Without a resolver, and after one that fails for good.
    for source in ["none", "telegram"] {
        let first_request = OnceLock::new();
        let cdn = Server::answering(move |_| match first_request.get_or_init(Instant::now).elapsed().as_secs() {
            0..2 => respond::with_header(respond::text(429, ""), "retry-after", "2"),
            _ => respond::bytes(200, "image/png", media::png(1)),
        });
        let chatdock = Chatdock::new("network.allow_addresses = ['127.0.0.1/32']");
        let result = chatdock.process(&message(source, &[json!({"url": cdn.url})]));
        assert_eq!((saved(&result, 0), cdn.received().len()), (media::png(1), 2));
    }
}
