//! A workspace in an S3 store: edits, races with pruning, other vendors, and the source of settings.

use chatdock_testkit::s3::Store;
use chatdock_testkit::{Chatdock, Server, closed_port, eventually, media, respond};
use serde_json::{Value, json};

use super::fake_s3::{ACCESS_KEY_ID, BUCKET_URL, Dialect, FakeS3, build_config};
use super::ownership::{PRUNE_OLD, PRUNE_SESSION, spawn_chatdock, spawn_save, wait_for_output};
use crate::housekeeping::{build_save_request, save};
use crate::pipeline::{Scene, statuses};

/// A held request must outlast the start of another process on a slow machine.
const LONG_TIMEOUT: &str = ", timeout = '300s'";
const VIRTUAL_HOSTED: &str = ", virtual_hosted_style_request = true";

#[track_caller]
fn get_url(outcome: &Value) -> String {
    outcome["workspace_path"].as_str().unwrap_or_else(|| panic!("{outcome}")).to_owned()
}

#[track_caller]
fn get_key(outcome: &Value) -> String {
    get_url(outcome).trim_prefix(BUCKET_URL).to_owned()
}

/// A store that holds picture 1 in the session `group/a`, sent 40 days ago, and that object's key.
fn start_with_old_picture(dialect: Dialect) -> (FakeS3, Chatdock, String) {
    let store = FakeS3::start(dialect);
    let addressing = if dialect == Dialect::Oss { VIRTUAL_HOSTED } else { "" };
    let chatdock = Chatdock::new(&store.build_config(&format!("{LONG_TIMEOUT}{addressing}")));
    let key = get_key(&save(&chatdock, "a", &media::png(1)));
    store.put(&key, media::png(1), 40);
    (store, chatdock, key)
}

#[test]
fn an_edited_object_is_neither_replaced_nor_pruned_on_seaweedfs() {
    let store = Store::start();
    let chatdock = Chatdock::new(&store.config());
    // The second is uploaded in parts.
    for original in [media::png(1), vec![7; 6 << 20]] {
        let first_url = get_url(&save(&chatdock, "a", &original));
        let mut edit = original.clone();
        edit[100] ^= 1;
        store.write(&first_url, edit.clone());

        let second_url = get_url(&save(&chatdock, "a", &original));
        assert!(store.read(&second_url).unwrap() == original);
        assert_eq!(get_url(&save(&chatdock, "a", &original)), second_url);
        chatdock.run(&PRUNE_SESSION).ok();
        assert!(store.read(&first_url).unwrap() == edit && store.read(&second_url).is_none());
    }
}

#[test]
fn sending_an_old_object_again_protects_it_from_pruning() {
    for dialect in [Dialect::Aws, Dialect::Oss] {
        let (store, chatdock, key) = start_with_old_picture(dialect);
        assert_eq!(get_key(&save(&chatdock, "a", &media::png(1))), key);
        chatdock.run(&PRUNE_OLD).ok();
        assert_eq!(store.list_keys(), [key]);
    }
}

#[test]
fn an_edit_that_lands_during_a_save_is_kept() {
    // On OSS, the last request before the write is a check.
    for (dialect, method, seed) in [(Dialect::Aws, "PUT", 1), (Dialect::Aws, "PUT", 2), (Dialect::Oss, "HEAD", 1)] {
        let (store, chatdock, _) = start_with_old_picture(dialect);
        let hold = store.hold(method);
        let child = spawn_save(&chatdock, &media::png(seed));
        hold.wait_for_request();
        let path = store.server.received().pop().unwrap().path;
        let edited_key = path.trim_prefix("/chat").trim_prefix('/');
        store.put(edited_key, "edit", 0);
        drop(hold);
        let key = get_key(&wait_for_output(child).json()["outcomes"][0]);
        assert_eq!([store.get(edited_key), store.get(&key)], [Some(b"edit".to_vec()), Some(media::png(seed))]);
    }
}

#[test]
fn an_object_that_is_sent_again_while_it_is_pruned_stays() {
    for method in ["GET", "HEAD", "DELETE"] {
        let (store, chatdock, key) = start_with_old_picture(Dialect::Aws);
        let hold = store.hold(method);
        let prune = spawn_chatdock(&chatdock, &PRUNE_OLD);
        hold.wait_for_request();
        let request_count = store.server.received().len();
        let resend = spawn_save(&chatdock, &media::png(1));
        // By its fifth request, a save has either finished or is polling the lock.
        eventually("the save has made progress", || store.server.received().len() >= request_count + 5);
        drop(hold);
        wait_for_output(prune).ok();
        assert_eq!(get_key(&wait_for_output(resend).json()["outcomes"][0]), key);
        assert_eq!((store.get(&key), store.list_keys()), (Some(media::png(1)), vec![key]), "{method}");
    }
}

#[test]
fn a_write_that_lands_just_before_the_delete_is_repeated() {
    let (store, chatdock, key) = start_with_old_picture(Dialect::Aws);
    let held_write = store.hold("PUT");
    let resend = spawn_save(&chatdock, &media::png(1));
    held_write.wait_for_request();
    let held_delete = store.hold("DELETE");
    let prune = spawn_chatdock(&chatdock, &PRUNE_OLD);
    held_delete.wait_for_request();

    let request_count = store.server.received().len();
    drop(held_write);
    eventually("the save has continued", || store.server.received().len() > request_count);
    drop(held_delete);
    wait_for_output(prune).ok();
    assert_eq!(get_key(&wait_for_output(resend).json()["outcomes"][0]), key);
    assert_eq!(store.get(&key), Some(media::png(1)));
}

#[test]
fn the_lock_of_a_killed_prune_expires_and_is_pruned() {
    let (store, chatdock, key) = start_with_old_picture(Dialect::Aws);
    store.put(&key.replace(".png", "--pruning-00000000000000ff"), "", 40);
    assert_eq!(get_key(&save(&chatdock, "a", &media::png(1))), key);
    chatdock.run(&PRUNE_OLD).ok();
    assert_eq!(store.list_keys(), [key]);
}

#[test]
fn unusual_keys_are_skipped() {
    let (store, chatdock, _) = start_with_old_picture(Dialect::Aws);
    save(&chatdock, "z", &media::png(2));
    let unusual_keys = ["saved/group//a", "saved/group/a/../b", "saved/group/a/Icon\r.png", "saved/group/b/"];
    for key in unusual_keys {
        store.put(key, "", 40);
    }
    let amount = json!({"count": 1, "bytes": media::png(1).len()});
    assert_eq!(chatdock.run(&["workspace", "list", "--json"]).json(), json!({"group/a": amount, "group/z": amount}));
    chatdock.run(&["workspace", "prune", "--older-than", "0", "--yes"]).ok();
    assert_eq!(store.list_keys(), unusual_keys);
}

#[test]
fn a_store_that_needs_virtual_hosted_style_and_single_deletes_works() {
    let (store, chatdock, _) = start_with_old_picture(Dialect::Oss);
    chatdock.run(&PRUNE_OLD).ok();
    assert_eq!(store.list_keys(), Vec::<String>::new());

    chatdock.configure(&store.build_config(""));
    let outcome = save(&chatdock, "a", &media::png(1));
    assert!(outcome["workspace_error"].to_string().contains("virtual_hosted_style_request = true"), "{outcome}");
}

#[test]
fn options_in_the_file_override_the_aws_variables() {
    let (store, other_store) = (FakeS3::start(Dialect::Aws), FakeS3::start(Dialect::Aws));
    let chatdock = Chatdock::new(&store.build_config(", default_region = 'file-region'")).env([
        ("AWS_ENDPOINT_URL_S3", other_store.server.url.as_str()),
        ("AWS_ACCESS_KEY_ID", "AKIAFROMTHEVARIABLE"),
        ("AWS_SECRET_ACCESS_KEY", "secretFromTheVariable"),
        ("AWS_SESSION_TOKEN", "tokenFromTheVariable"),
        ("AWS_REGION", "variable-region"),
    ]);
    let key = get_key(&save(&chatdock, "a", &media::png(1)));
    assert_eq!((store.get(&key), other_store.server.received().len()), (Some(media::png(1)), 0));
    for request in store.server.received() {
        assert!(request.mentions(ACCESS_KEY_ID) && request.mentions("/file-region/"), "{request:?}");
        assert_eq!(request.header("x-amz-security-token"), "");
    }
}

#[test]
fn a_stalled_store_fails_the_save_before_the_deadline() {
    let empty_listing = || respond::bytes(200, "application/xml", "<ListBucketResult/>");
    let silent = Server::start(|_| std::future::pending());
    let stalls_on_writes = Server::start(move |request| async move {
        match (request.method.as_str(), request.path.ends_with(".chatdock-workspace")) {
            ("GET", true) => {
                let mark = respond::with_header(respond::text(200, "1\n"), "etag", "\"1\"");
                respond::with_header(mark, "last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
            }
            ("GET", false) => empty_listing(),
            _ => std::future::pending().await,
        }
    });
    for store in [&silent, &stalls_on_writes] {
        let scene = Scene::new(&build_config(&store.url, ""));
        let mut request = build_save_request("a", b"");
        (request["attachments"], request["describe"]) =
            ((1..=9).map(|seed| scene.picture(seed)).collect(), Value::Null);
        let result = scene.chatdock.process(&request);
        assert_eq!(statuses(&result), ["described"; 9]);
        for outcome in result["outcomes"].as_array().unwrap() {
            let error = &outcome["workspace_error"];
            assert!(error["kind"] == "unavailable" && error.to_string().contains("did not answer"), "{outcome}");
        }
    }
}

#[test]
fn an_unreachable_store_is_reported_with_its_address() {
    let endpoint = format!("http://127.0.0.1:{}", closed_port());
    let outcome = save(&Chatdock::new(&build_config(&endpoint, LONG_TIMEOUT)), "a", &media::png(1));
    let error = &outcome["workspace_error"];
    assert!(error["kind"] == "unavailable" && error.to_string().contains(&endpoint), "{outcome}");
}
