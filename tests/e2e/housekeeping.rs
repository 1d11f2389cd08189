//! `chatdock workspace` and `chatdock cache`, and the workspace's version mark.

mod cache;

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use chatdock_testkit::{Chatdock, files_below, media, repository};
use serde_json::{Value, json};

use crate::pipeline::Scene;

/// Saves a picture, and gives its outcome.
pub fn save(chatdock: &Chatdock, session: &str, content: &[u8]) -> Value {
    chatdock.process(&build_save_request(session, content))["outcomes"][0].take()
}

/// A request that saves `content` in the session `group/<session_id>`, and describes nothing.
pub fn build_save_request(session_id: &str, content: &[u8]) -> Value {
    let session = json!({"session_id": session_id, "session_type": "group"});
    json!({"attachments": [{"data": media::base64(content)}], "workspace_context": session, "describe": []})
}

pub fn saved_days_ago(chatdock: &Chatdock, session: &str, seed: u8, days: u64) -> PathBuf {
    let path = PathBuf::from(save(chatdock, session, &media::png(seed))["workspace_path"].as_str().unwrap());
    File::open(&path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    path
}

#[test]
fn only_what_is_named_and_confirmed_is_deleted() {
    let chatdock = Chatdock::new("");
    let [old, new, resent, other] = [("a", 1, 40), ("a", 2, 1), ("a", 3, 40), ("群 1", 1, 1)]
        .map(|(id, seed, days)| saved_days_ago(&chatdock, id, seed, days));
    save(&chatdock, "a", &media::png(3));
    let own = chatdock.write("workspace/group/a/notes.txt", "the agent's own");
    File::open(&own).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let left = || [&old, &new, &resent, &other, &own].map(|path| path.exists());

    let listed = chatdock.run(&["workspace", "list", "--json"]).json();
    assert_eq!(listed["group/a"], json!({"count": 3, "bytes": 3 * media::png(1).len()}));
    chatdock.run(&["workspace", "prune", "--yes"]).assert_fails(2, "--older-than");
    chatdock.run(&["workspace", "prune", "--older-than", "soon"]).assert_fails(2, "a number of days");
    let rehearsal = chatdock.run(&["workspace", "prune", "--older-than", "30"]);
    assert!(
        rehearsal.ok().ends_with("1      3.2 KiB  would be deleted\n") && rehearsal.mentions("--yes"),
        "{rehearsal:?}"
    );
    chatdock.run(&["cache", "clear"]).assert_fails(2, "--yes");
    assert_eq!(left(), [true; 5]);

    chatdock.run(&["workspace", "prune", "--older-than", "30", "--yes"]).ok();
    assert_eq!(left(), [false, true, true, true, true]);
    chatdock.run(&["workspace", "prune", "--session", "group/群 1", "--yes"]).ok();
    assert_eq!(left(), [false, true, true, false, true]);
    assert!(!other.parent().unwrap().exists());
}

#[test]
fn a_session_can_be_named_as_it_is_listed_and_nothing_foreign_is_pruned() {
    let (chatdock, hash) = (Chatdock::new(""), "0".repeat(64));
    let prune_all = || drop(chatdock.run(&["workspace", "prune", "--older-than", "0", "--yes"]).ok().to_owned());
    let unmarked = chatdock.write(&format!("workspace/ab/cd/{hash}.jpg"), "another program's");
    prune_all();
    assert!(unmarked.exists());

    let ours = saved_days_ago(&chatdock, "Sess_ABC", 1, 1);
    let listed = format!("group/{}", ours.parent().unwrap().file_name().unwrap().display());
    chatdock.run(&["workspace", "prune", "--session", &listed, "--yes"]).ok();
    assert!(!ours.exists());

    let outside = chatdock.write(&format!("outside/{hash}.jpg"), "behind a link");
    std::os::unix::fs::symlink(outside.parent().unwrap(), chatdock.home().join("workspace/ab/link")).unwrap();
    prune_all();
    assert!(outside.exists());
}

#[test]
fn a_file_that_was_edited_is_kept_aside_when_the_original_comes_again() {
    let chatdock = Chatdock::new("");
    let saved = || PathBuf::from(save(&chatdock, "a", b"hello")["workspace_path"].as_str().unwrap());
    fs::write(saved(), "XXXXX").unwrap();
    let path = saved();
    let contents: Vec<_> =
        files_below(path.parent().unwrap()).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert_eq!((fs::read_to_string(path).unwrap().as_str(), contents.len()), ("hello", 2));
    assert!(contents.contains(&"XXXXX".to_owned()));
}

#[test]
fn pruning_the_caches_keeps_what_is_in_use_and_clearing_does_not() {
    let scene = Scene::new("");
    scene.process(json!([scene.picture(1), scene.picture(2)]));
    let image = scene.host("").plugin("image").unwrap().file().sha256();
    let chatdock = scene.chatdock.cold();
    let [used, superseded, unused] = [format!("{image}-2.v1"), format!("{image}-1.v1"), "00-1.v1".to_owned()]
        .map(|name| chatdock.write(&format!("cache/compiled/{name}"), "code"));
    File::open(&superseded).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let foreign = chatdock.write("cache/compiled/README.txt", "the operator's own");
    let counts = || {
        let shown = chatdock.run(&["cache", "show", "--json"]).json();
        ["descriptions", "compiled"].map(|cache| shown[cache]["count"].as_u64().unwrap())
    };

    assert_eq!(counts(), [2, 3]);
    chatdock.run(&["cache", "prune"]).ok();
    assert_eq!((counts(), used.exists(), unused.exists()), ([2, 1], true, false));
    chatdock.run(&["cache", "clear", "--yes"]).ok();
    assert_eq!((counts(), foreign.exists()), ([0, 0], true));
    assert!(!cache::has_text_on_disk(&chatdock, &crate::pipeline::caption(1)));
}

#[test]
fn a_workspace_of_the_first_format_opens_and_one_of_a_later_format_is_left_alone() {
    let (chatdock, fixture) = (Chatdock::new(""), repository().join("tests/fixtures/stored/workspace-1"));
    let copy = |file: &PathBuf| {
        chatdock
            .write(&format!("workspace/{}", file.strip_prefix(&fixture).unwrap().display()), fs::read(file).unwrap())
    };
    let files: Vec<_> = files_below(&fixture).iter().map(copy).collect();
    for session in ["sess_123", "群 A"] {
        let path = save(&chatdock, session, b"GIF89a")["workspace_path"].as_str().map(PathBuf::from);
        assert!(files.contains(&path.unwrap()));
    }
    assert_eq!(
        chatdock.run(&["workspace", "list", "--json"]).json()["group/sess_123"],
        json!({"count": 1, "bytes": 6})
    );

    chatdock.write("workspace/.chatdock-workspace", "2\n");
    chatdock.run(&["workspace", "prune", "--older-than", "0", "--yes"]).assert_fails(1, "names format 2");
    assert!(save(&chatdock, "a", b"GIF89a")["workspace_error"].to_string().contains("upgrade chatdock"));
    assert_eq!(files_below(&chatdock.home().join("workspace")), files);

    let mark = chatdock.write("workspace/.chatdock-workspace", "1\n");
    chatdock.run(&["workspace", "prune", "--older-than", "0", "--yes"]).ok();
    assert_eq!(files_below(&chatdock.home().join("workspace")), [mark]);
}
