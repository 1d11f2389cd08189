//! Feishu, whose token the host fetches and renews.

use chatdock::{CallOptions, Config, Host, Request};
use chatdock_testkit::feishu::{APP, Feishu, OTHER_APP, Resource};
use chatdock_testkit::{Chatdock, block_on, media, respond};
use serde_json::{Value, json};

use super::{bytes, message, paths, run, saved};

fn chatdock(feishu: &Feishu) -> Chatdock {
    Chatdock::new(&format!("[services]\n{}", feishu.config()))
}

fn picture(key: &str) -> Value {
    json!({"type": "image", "image_key": key, "message_id": "om_1"})
}

#[test]
fn each_channel_name_is_served() {
    let feishu = Feishu::start(vec![Resource::sent("om_1", "img_1", media::png(1))]);
    for channel in ["feishu", "feishu_ws"] {
        assert_eq!(saved(&chatdock(&feishu).process(&message(channel, &[picture("img_1")])), 0), media::png(1));
    }
}

#[test]
fn each_kind_of_key_takes_its_own_route_and_the_bytes_come_unchanged() {
    let users_json = json!({"code": 99_991_663, "msg": "a user's own file", "app": APP.0}).to_string().into_bytes();
    let cases = [
        (json!({"type": "image", "source_ref": "img_1"}), "img_1", media::png(1)),
        (json!({"type": "file", "file_key": "file_1", "name": "a.png"}), "file_1", media::png(2)),
        (json!({"type": "media", "file_key": "file_2", "image_key": "img_1"}), "file_2", media::mp4(1)),
        (json!({"type": "audio", "source_ref": "file_3"}), "file_3", media::wav(1)),
        (json!({"type": "file", "file_key": "file_4"}), "file_4", users_json),
    ];
    for message_id in [Some("om_1"), None] {
        let resources = cases.iter().map(|(_, key, content)| Resource::uploaded(key, content.clone()));
        let feishu = Feishu::start(resources.map(|resource| Resource { message_id, ..resource }).collect());
        for (mut attachment, _, content) in cases.clone() {
            attachment["message_id"] = message_id.into();
            assert!(bytes(&run(&chatdock(&feishu), "feishu", &attachment)) == content, "{attachment}");
        }
        assert_eq!(feishu.token_requests(), cases.len());
    }
}

#[test]
fn many_waiting_calls_share_one_token_and_one_renewal() {
    let key = |seed| format!("file_{seed}");
    let feishu = Feishu::start((0..12).map(|seed| Resource::sent("om_1", &key(seed), media::png(seed))).collect());
    let home = Chatdock::new("");
    let config = Config::parse(&format!("[services]\n{}", feishu.config())).unwrap();
    let host = Host::new(config.with_home(home.home())).unwrap();
    let files =
        Vec::from_iter((0..12).map(|seed| json!({"type": "file", "file_key": key(seed), "message_id": "om_1"})));
    let fetch_all = || {
        let request = Request::from_json(message("feishu", &files).to_string().as_bytes()).unwrap();
        let result = json!(block_on(host.process(request, &CallOptions::default())));
        (0..12).for_each(|seed| assert_eq!(saved(&result, seed.into()), media::png(seed)));
        feishu.token_requests()
    };

    assert_eq!([fetch_all(), fetch_all()], [1, 1]);
    feishu.expire_tokens();
    assert_eq!([fetch_all(), fetch_all()], [2, 2]);
    assert!(paths(&feishu.server).contains(&"/open-apis/im/v1/messages/om_1/resources/file_0".to_owned()));
}

#[test]
fn an_attachments_own_app_serves_it_alone_and_is_shown_nowhere() {
    let others = Resource { app_id: OTHER_APP.0, ..Resource::sent("om_1", "img_2", media::png(2)) };
    let feishu = Feishu::start(vec![Resource::sent("om_1", "img_1", media::png(1)), others]);
    let mut carrying = picture("img_2");
    (carrying["app_id"], carrying["app_secret"]) = (OTHER_APP.0.into(), OTHER_APP.1.into());

    let chatdock = chatdock(&feishu);
    let output = chatdock.trace(&message("feishu", &[carrying, picture("img_1"), picture("img_2")]));
    let result = output.json();
    assert_eq!([saved(&result, 0), saved(&result, 1)], [media::png(2), media::png(1)]);
    assert_eq!(result["outcomes"][2]["error"]["kind"], "denied");
    assert_eq!(result["attachments"][0], picture("img_2"));
    for secret in [APP.0, APP.1, OTHER_APP.0, OTHER_APP.1, "t-fake"] {
        assert!(!output.mentions(secret), "{output:#?}");
    }
}

#[test]
fn a_video_that_fails_as_a_file_is_downloaded_as_media() {
    let feishu = Feishu::start_with_faults(vec![], |request| match request.parameter("type") {
        "media" => Some(respond::bytes(200, "video/mp4", media::mp4(1))),
        _ => Some(respond::text(502, "Bad Gateway")),
    });
    let video = json!({"type": "video", "file_key": "file_1", "message_id": "om_1"});
    assert_eq!(bytes(&run(&chatdock(&feishu), "feishu", &video)), media::mp4(1));
    let requests = feishu.server.received();
    assert_eq!(Vec::from_iter(requests[1..].iter().map(|request| request.parameter("type"))), ["file", "media"]);
}

#[test]
fn a_refusal_names_the_way_out() {
    let feishu = Feishu::start(vec![Resource::sent("om_1", "img_1", media::png(1))]);
    let wrong_secret = json!({"image_key": "img_1", "app_id": APP.0, "app_secret": "notTheSecret"});
    for (attachment, advice) in [
        (json!({"type": "image", "image_key": "img_1"}), "needs its message_id"),
        (picture("img_9"), "the key is another message's"),
        (json!({"type": "video", "image_key": "img_1", "message_id": "om_1"}), "has no file_key"),
        (picture("../../om_2/resources/img_1"), "hides a slash"),
        (wrong_secret, "check its app_id, app_secret"),
    ] {
        run(&chatdock(&feishu), "feishu", &attachment).assert_fails(1, advice);
    }
}
