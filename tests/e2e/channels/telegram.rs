//! Telegram, whose token is in every path.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use chatdock_testkit::telegram::{self, LIMIT_BYTES, TOKEN, Telegram};
use chatdock_testkit::{Chatdock, Server, media, model, respond};
use serde_json::{Value, json};

use super::{bytes, message, paths, run, saved};

const FILE_ID: &str = "AgACfake01";

fn with_photo() -> Telegram {
    Telegram::with(FILE_ID, media::png(1))
}

fn photo() -> Value {
    json!({"type": "photo", "file_id": FILE_ID})
}

fn chatdock(server: &Server) -> Chatdock {
    Chatdock::new(&format!("[services]\n{}", telegram::config(server)))
}

/// The part of a token that no escaping changes.
fn secret(token: &str) -> &str {
    token.split_once(':').unwrap().1
}

#[test]
fn a_photo_comes_over_tls_and_is_described_and_saved() {
    let (server, vision) = (with_photo().start_tls(), Server::answering(|_| model::says("一只橘猫在窗台上晒太阳")));
    let config = format!("[services]\n{}{}", telegram::config(&server), model::config("vision", &vision));
    let chatdock = Chatdock::new(&config).env([("SSL_CERT_FILE", "ca.pem")]);
    chatdock.write("ca.pem", server.certificate.as_ref().unwrap());

    let result = chatdock.process(&json!({
        "channel": "telegram",
        "content": "你看这张照片怎么样？",
        "attachments": [
            {"type": "image", "source": "telegram", "source_ref": FILE_ID, "mime_type": "image/png", "name": "cat.png"}
        ],
        "workspace_context": {"session_id": "sess_123", "session_type": "private"},
    }));
    let expected = json!({
        "content": "[图片1描述]: 一只橘猫在窗台上晒太阳\n\n用户消息: 你看这张照片怎么样？",
        "attachments": [],
        "outcomes": [{
            "index": 0, "status": "described", "type": "image", "mime_type": "image/png", "cached": false,
            "workspace_path": result["outcomes"][0]["workspace_path"],
        }],
    });
    assert_eq!(result, expected);
    assert_eq!(saved(&result, 0), media::png(1));
    assert_eq!(paths(&server), [format!("/bot{TOKEN}/getFile"), format!("/file/bot{TOKEN}/photos/{FILE_ID}")]);
}

#[test]
fn a_video_over_the_limit_is_too_large_at_once_and_its_caption_stays() {
    let server = Telegram::with(FILE_ID, vec![0; LIMIT_BYTES + 1]).start();
    let video = json!({"type": "video", "source_ref": FILE_ID});
    let result = chatdock(&server).process(&message("telegram", std::slice::from_ref(&video)));
    assert_eq!((&result["content"], &result["attachments"]), (&json!("看"), &json!([video])));
    assert_eq!(result["outcomes"][0]["error"]["kind"], "too-large");
    assert_eq!(server.received().len(), 1);
}

#[test]
fn no_failure_shows_the_token() {
    // The deadline covers compiling, so that is done first.
    assert_eq!(bytes(&run(&chatdock(&with_photo().start()), "telegram", &photo())), media::png(1));
    for (fault, kind) in [("stall", "timeout"), ("404", "not-found"), ("reset", "unavailable"), ("page", "denied")] {
        let server = Server::start(move |request| async move {
            match fault {
                _ if request.path.ends_with("getFile") => with_photo().answer(&request),
                "stall" => std::future::pending().await,
                // Web servers quote the path that they did not find.
                "404" => respond::text(404, &format!("{} was not found", request.path)),
                "reset" => respond::broken_off(media::png(1)),
                _ => respond::text(200, &format!("<html>{} is blocked</html>", request.path)),
            }
        });
        let vision = model::start(Duration::ZERO);
        let services = telegram::config(&server) + &model::config("vision", &vision);
        let chatdock = Chatdock::new(&format!("limits.call_seconds = 3\n[services]\n{services}"));
        let mut attachment = photo();
        attachment["thumbnail_url"] = format!("{}/file/bot{TOKEN}/thumbnails/1.jpg", server.url).into();

        let output = chatdock.trace(&message("telegram", &[attachment]));
        assert_eq!(output.json()["outcomes"][0]["error"]["kind"], kind, "{output:#?}");
        assert!(!output.mentions(secret(TOKEN)) && vision.received().is_empty(), "{output:#?}");
    }
}

#[test]
fn an_expired_path_is_replaced_once() {
    let count = AtomicUsize::new(0);
    let server = Server::answering(move |request| match count.fetch_add(1, Ordering::SeqCst) {
        1 => telegram::error(404, "Not Found"),
        _ => with_photo().answer(request),
    });
    assert_eq!(bytes(&run(&chatdock(&server), "telegram", &photo())), media::png(1));
    assert_eq!(server.received().len(), 4);
}

#[test]
fn a_self_hosted_server_without_local_mode_is_named_as_the_cause() {
    let server = Telegram { is_self_hosted: true, ..with_photo() }.start();
    run(&chatdock(&server), "telegram", &photo()).assert_fails(1, "start it with --local");
    assert_eq!(server.received().len(), 4);
}

#[test]
fn an_attachments_own_token_serves_it_alone_and_is_shown_nowhere() {
    const OTHER: &str = "987654321:BBfake-secret_of_another";
    let (server, vision) = (with_photo().and(OTHER, FILE_ID, media::png(2)).start(), model::start(Duration::ZERO));
    let chatdock =
        Chatdock::new(&format!("[services]\n{}{}", telegram::config(&server), model::config("vision", &vision)));
    let carrying = |file_id| json!({"type": "photo", "file_id": file_id, "bot_token": OTHER});

    let output = chatdock.trace(&message("telegram", &[carrying(FILE_ID), photo(), carrying("unknown")]));
    let result = output.json();
    assert_eq!([saved(&result, 0), saved(&result, 1)], [media::png(2), media::png(1)]);
    assert_eq!(result["attachments"], json!([{"type": "photo", "file_id": "unknown"}]));
    assert_eq!(vision.received().len(), 2);
    for secret in [secret(OTHER), secret(TOKEN)] {
        assert!(!output.mentions(secret) && !vision.received().iter().any(|request| request.mentions(secret)));
    }
}

#[test]
fn a_missing_or_wrong_token_is_named() {
    let server = Telegram::default().start();
    run(&chatdock(&server), "telegram", &photo()).assert_fails(1, "check bot_token");
    let chatdock = Chatdock::new(&format!("services.telegram.url = '{}'", server.url));
    run(&chatdock, "telegram", &photo()).assert_fails(2, "set services.telegram.bot_token");
}

#[test]
fn a_self_hosted_server_shares_a_folder_that_is_named_for_the_token() {
    for folder in [TOKEN.to_owned(), TOKEN.replace(':', "~")] {
        let server = Telegram { local_folder: Some(format!("/var/lib/bot-api/{folder}")), ..with_photo() }.start();
        let chatdock = chatdock(&server);
        let unshared = run(&chatdock, "telegram", &photo());
        unshared.assert_fails(2, "set folders.telegram.path");

        let shared = "folders.telegram = { path = 'shared', remote = '/var/lib/bot-api' }";
        chatdock.configure(&format!("{shared}\n[services]\n{}", telegram::config(&server)));
        chatdock.write(&format!("shared/{folder}/photos/{FILE_ID}"), media::png(1));
        let output = run(&chatdock, "telegram", &photo());
        assert_eq!(bytes(&output), media::png(1));
        assert!(!output.mentions(secret(TOKEN)) && !unshared.mentions(secret(TOKEN)), "{}", output.stderr);
    }
}
