//! Resolvers report transient failures so that the host retries them, and honour a wait that a service names.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chatdock_testkit::feishu::{self, Feishu, Resource};
use chatdock_testkit::telegram::{self, Telegram};
use chatdock_testkit::{Chatdock, Response, Server, media, respond};
use serde_json::{Value, json};

use super::{message, saved};

/// Starts a Bot API whose response to the request at each index is that of `inject_fault`, if it returns one.
fn start_telegram(inject_fault: impl Fn(usize) -> Option<Response> + Send + Sync + 'static) -> Server {
    let (fake, request_count) = (Telegram::with("AgAC1", media::png(1)), AtomicUsize::new(0));
    Server::answering(move |request| {
        inject_fault(request_count.fetch_add(1, Ordering::SeqCst)).unwrap_or_else(|| fake.answer(request))
    })
}

/// As [`start_telegram`], with the index counting only downloads.
fn start_feishu(inject_fault: impl Fn(usize) -> Option<Response> + Send + Sync + 'static) -> Feishu {
    let request_count = AtomicUsize::new(0);
    Feishu::start_with_faults(vec![Resource::sent("om_1", "file_1", media::png(1))], move |_| {
        inject_fault(request_count.fetch_add(1, Ordering::SeqCst))
    })
}

/// Returns the attachment's bytes, or the kind of its error.
fn fetch_attachment(service_config: &str, channel: &str, attachment: Value) -> Result<Vec<u8>, Value> {
    let chatdock = Chatdock::new(&format!("[services]\n{service_config}"));
    let result = chatdock.process(&message(channel, &[attachment]));
    let outcome = &result["outcomes"][0];
    if outcome["status"] == "failed" { Err(outcome["error"]["kind"].clone()) } else { Ok(saved(&result, 0)) }
}

fn fetch_from_telegram(server: &Server) -> Result<Vec<u8>, Value> {
    fetch_attachment(&telegram::config(server), "telegram", json!({"type": "photo", "file_id": "AgAC1"}))
}

fn fetch_from_feishu(feishu: &Feishu) -> Result<Vec<u8>, Value> {
    fetch_attachment(&feishu.config(), "feishu", json!({"type": "file", "file_key": "file_1", "message_id": "om_1"}))
}

fn build_feishu_rate_limit(seconds: &str) -> Response {
    respond::with_header(feishu::error(429, 99_991_400, "frequency limit"), "x-ogw-ratelimit-reset", seconds)
}

#[test]
fn telegram_is_retried_until_the_file_arrives() {
    let server = start_telegram(|index| match index {
        0 => Some(telegram::error(400, "Bad Request: wrong file_id or the file is temporarily unavailable")),
        1 | 3 => Some(respond::text(502, "<html>Bad Gateway</html>")),
        5 => Some(respond::broken_off(media::png(1))),
        _ => None,
    });
    assert_eq!(fetch_from_telegram(&server), Ok(media::png(1)));
    assert_eq!(server.received().len(), 8);
}

#[test]
fn feishu_is_retried_until_the_file_arrives() {
    // Request 3 is the try with `type=media`, which the fake rejects as a bad parameter.
    let feishu = start_feishu(|index| match index {
        0 => Some(respond::broken_off(media::png(1))),
        1 => Some(feishu::error(400, 234_019, "Scope check failed.")),
        2 => Some(respond::text(502, "Bad Gateway")),
        _ => None,
    });
    assert_eq!(fetch_from_feishu(&feishu), Ok(media::png(1)));
    assert_eq!(feishu.server.received().len() - feishu.token_requests(), 5);
}

#[test]
fn no_request_is_sent_before_a_named_wait_ends() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let limit_first_request = |build_response: fn() -> Response| {
        let arrivals = Arc::clone(&arrivals);
        move |index| {
            arrivals.lock().unwrap().extend((index < 2).then(Instant::now));
            (index == 0).then(build_response)
        }
    };
    let server = start_telegram(limit_first_request(|| telegram::too_many_requests(2)));
    assert_eq!(fetch_from_telegram(&server), Ok(media::png(1)));
    let feishu = start_feishu(limit_first_request(|| build_feishu_rate_limit("2")));
    assert_eq!(fetch_from_feishu(&feishu), Ok(media::png(1)));

    let arrivals = arrivals.lock().unwrap();
    let waits = [arrivals[1] - arrivals[0], arrivals[3] - arrivals[2]];
    assert!(waits.iter().all(|&wait| wait >= Duration::from_secs(2)), "{waits:?}");
}

#[test]
fn a_wait_past_the_deadline_or_a_permanent_failure_is_not_retried() {
    let server = start_telegram(|_| Some(telegram::too_many_requests(3600)));
    assert_eq!(fetch_from_telegram(&server), Err(json!("timeout")));
    assert_eq!(server.received().len(), 1);

    let server = start_telegram(|_| Some(telegram::error(400, "Bad Request: invalid file_id")));
    assert_eq!(fetch_from_telegram(&server), Err(json!("not-found")));
    assert_eq!(server.received().len(), 1);

    let feishu = start_feishu(|_| Some(build_feishu_rate_limit("3600")));
    assert_eq!(fetch_from_feishu(&feishu), Err(json!("timeout")));
    assert_eq!(feishu.server.received().len() - feishu.token_requests(), 1);
}
