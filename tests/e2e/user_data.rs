//! Secrets are removed from errors, and never from a user's bytes or words.

use chatdock_testkit::{Chatdock, Server, media, model, respond};
use serde_json::json;

use crate::channels::{message, saved};
use crate::pipeline::statuses;

/// Keys that also occur in ordinary text.
const SHORT_KEYS: [&str; 5] = ["k7", "sk-1234", "12345678", "admin123", "password"];

fn configure_vision(model: &Server, key: &str) -> Chatdock {
    Chatdock::new(&format!("services.vision = {{ url = '{}/v1', api_key = '{key}', model = 'm' }}", model.url))
}

/// A web service with the password `key`, which serves `content`.
fn start_web_service(key: &str, content: Vec<u8>) -> (Chatdock, Server) {
    let web = Server::answering(move |_| respond::bytes(200, "text/plain", content.clone()));
    let config = format!("services.web.url = '{}'", web.url.replace("//", &format!("//bot:{key}@")));
    (Chatdock::new(&config), web)
}

#[test]
fn a_key_of_any_length_is_masked_in_an_error_inside_a_success() {
    for key in SHORT_KEYS {
        let bodies = [json!({"error": {"message": format!("bad key {key}")}}).to_string(), format!("bad key {key}")];
        for body in bodies {
            let model = Server::answering(move |_| respond::text(200, &body));
            let request = json!({"attachments": [{"data": media::base64(&media::png(1))}]});
            let output = configure_vision(&model, key).trace(&request);
            assert!(output.stdout.contains("bad key [secret-1]") && !output.mentions(key), "{output:?}");
        }
    }
}

#[test]
fn a_models_words_are_not_rewritten() {
    for key in SHORT_KEYS {
        let words = format!("电话 13812345678，口令 {key}");
        let expected = format!("[图片1描述]: {words}");
        let model = Server::answering(move |_| model::says(&words));
        let request = json!({"attachments": [{"data": media::base64(&media::png(1))}]});
        assert_eq!(configure_vision(&model, key).process(&request)["content"], expected);
    }
}

#[test]
fn a_users_file_is_not_rewritten() {
    for key in SHORT_KEYS {
        let text = format!("电话 13812345678，口令 {key}");
        let files = [
            text.clone().into_bytes(),
            json!({"error": text, "code": 1}).to_string().into_bytes(),
            [b"\xff\x00", text.as_bytes()].concat(),
            [vec![b' '; 2 << 20], text.clone().into_bytes()].concat(),
        ];
        for file in files {
            let (chatdock, _web) = start_web_service(key, file.clone());
            let result = chatdock.process(&message("web", &[json!({"type": "file", "url": "/a"})]));
            assert!(saved(&result, 0) == file, "{key}");
        }
    }
}

#[test]
fn a_file_that_holds_a_strong_secret_is_withheld_and_not_changed() {
    const KEY: &str = "Xq7-marker-of-a-key";
    for prefix in [&b"You sent "[..], b"\xff\x00"] {
        let (chatdock, _web) = start_web_service(KEY, [prefix, KEY.as_bytes()].concat());
        let result = chatdock.process(&message("web", &[json!({"type": "file", "url": "/a"})]));
        assert_eq!(statuses(&result), ["failed denied"]);
        assert!(result["outcomes"][0]["workspace_path"].is_null() && !result.to_string().contains(KEY));
    }
}

#[test]
fn an_attachments_fields_and_inline_data_are_not_rewritten() {
    let chatdock = Chatdock::new("services.feishu = { app_id = 'cli_helpdesk01', app_secret = '12345678' }");
    let attachment = json!({"type": "file", "name": "13812345678 cli_helpdesk01.txt", "data": "data:,12345678"});
    let result = chatdock.process(&message("web", std::slice::from_ref(&attachment)));
    assert_eq!((&result["attachments"][0], saved(&result, 0)), (&attachment, b"12345678".to_vec()));
}

#[test]
fn only_the_serving_channels_credentials_are_removed() {
    let (chatdock, web) = start_web_service("Xq7-marker-of-a-key", b"text".to_vec());
    let attachment = json!({"type": "file", "url": "/apps/helpdesk01/a.txt", "app_id": "helpdesk01"});
    let result = chatdock.process(&message("web", std::slice::from_ref(&attachment)));
    assert_eq!((&result["attachments"][0], web.received()[0].path.as_str()), (&attachment, "/apps/helpdesk01/a.txt"));

    let link = json!({"type": "file", "bot_token": "1:a", "url": format!("{}/bot1:a/x", web.url)});
    for channel in ["telegram", "unknown"] {
        let result = chatdock.process(&json!({"channel": channel, "attachments": [link]}));
        assert_eq!(result["attachments"][0], json!({"type": "file", "url": format!("{}/bot[secret-1]/x", web.url)}));
    }
}

#[test]
fn inline_bytes_are_read_in_every_usual_encoding() {
    // Its base64 has padding, and both of the characters that the URL-safe alphabet replaces.
    let picture = [media::png(1), vec![0xfb, 0xff, 0xbf, 0]].concat();
    let (chatdock, base64) = (Chatdock::new(""), media::base64(&picture));
    assert!(base64.ends_with("+/+/AA=="));
    for attachment in [
        json!({"data": base64.replace('+', "-").replace('/', "_")}),
        json!({"url": format!("data:image/png;base64,{}", base64.replace('=', "%3D"))}),
        json!({"source": "qq", "type": "image", "file": format!("base64://{base64}")}),
        json!({"source": "qq", "type": "image", "url": format!("base64://{base64}")}),
    ] {
        assert_eq!(saved(&chatdock.process(&message("none", &[attachment])), 0), picture);
    }
}
