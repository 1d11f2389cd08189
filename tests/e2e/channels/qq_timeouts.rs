//! NapCat is not waited for while a link works, and is not called when the call cannot succeed.

use chatdock_testkit::media;
use chatdock_testkit::napcat::{FRESH, NapCat, STALE, TOKEN, link};
use serde_json::json;

use super::qq::{NAME, Rig, assert_fetched_by, picture, share, with_picture};
use super::{bytes, paths};

#[test]
fn a_stalled_action_gets_a_short_timeout_when_a_link_works() {
    for (action, next) in [("get_file", "tier 3"), ("download_file_stream", "tier 1, fresh link")] {
        let rig = Rig::new(NapCat { stalls_on: Some(action), ..with_picture() }, &share("NapCat/temp"));
        let output = rig.run(&picture(FRESH));
        assert_fetched_by(&output, next);
        assert!(output.mentions("no answer within 3.0s"), "{}", output.stderr);
        assert_eq!(paths(&rig.napcat).last().unwrap(), &format!("/{action}"));
    }
}

#[test]
fn a_slow_napcat_is_asked_again_when_the_link_has_expired() {
    let rig = Rig::new(NapCat { stalls_on: Some("get_file"), stalls_once: true, ..with_picture() }, "");
    assert_fetched_by(&rig.run(&picture(STALE)), "tier 1, stream download");
    assert_eq!(paths(&rig.napcat), ["/get_file", "/get_file", "/download_file_stream"]);
}

#[test]
fn a_shop_sticker_is_fetched_by_its_link() {
    let rig = Rig::new(with_picture(), "");
    let sticker = json!({"type": "image", "file": "ab-ab12.gif", "emoji_id": "ab12", "url": link(NAME, FRESH)});
    assert_fetched_by(&rig.run(&sticker), "tier 3");
    assert!(rig.napcat.received().is_empty());
}

#[test]
fn a_rejected_token_is_not_sent_again() {
    let rig = Rig::new(with_picture(), &share(""));
    let config = std::fs::read_to_string(rig.chatdock.home().join("chatdock.toml")).unwrap();
    rig.chatdock.configure(&config.replace(TOKEN, "wrong-napcat-token"));
    assert_fetched_by(&rig.run(&picture(FRESH)), "tier 3");
    assert_eq!(paths(&rig.napcat), ["/get_file"]);
}

#[test]
fn a_file_over_the_size_limit_is_not_requested() {
    let rig = Rig::new(with_picture(), "");
    let file = json!({"type": "file", "file": "a.iso", "file_size": "2147483648", "url": link("a.iso", FRESH)});
    rig.run(&file).assert_fails(1, "limits.attachment_mib");
    assert!(rig.napcat.received().is_empty() && rig.proxy.received().is_empty());
}

#[test]
fn inline_base64_is_never_sent_to_napcat() {
    let rig = Rig::new(with_picture(), &share(""));
    let inline = format!("base64://{}", media::base64(&media::png(2)));
    for mut attachment in
        [json!({"file": inline}), json!({"file": NAME, "url": inline}), json!({"file": inline, "url": inline})]
    {
        attachment["type"] = "image".into();
        assert_eq!(bytes(&rig.run(&attachment)), media::png(2));
    }
    assert!(rig.napcat.received().is_empty());
}
