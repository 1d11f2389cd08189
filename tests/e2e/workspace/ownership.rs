//! In a directory, chatdock deletes and replaces only what it wrote and nobody has changed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::SystemTime;

use chatdock_testkit::{Chatdock, Output, eventually, files_below, media};

use crate::housekeeping::{build_save_request, save, saved_days_ago};

pub const PRUNE_OLD: [&str; 5] = ["workspace", "prune", "--older-than", "30", "--yes"];
pub const PRUNE_SESSION: [&str; 5] = ["workspace", "prune", "--session", "group/a", "--yes"];

pub fn spawn_chatdock(chatdock: &Chatdock, args: &[&str]) -> Child {
    chatdock.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Starts a process that saves `content` in the session `group/a`.
pub fn spawn_save(chatdock: &Chatdock, content: &[u8]) -> Child {
    let request = build_save_request("a", content).to_string();
    let (_, path) = tempfile::NamedTempFile::new_in(chatdock.home()).unwrap().keep().unwrap();
    fs::write(&path, request).unwrap();
    spawn_chatdock(chatdock, &["process", path.to_str().unwrap()])
}

pub fn wait_for_output(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}

/// Takes the lock that chatdock takes before it changes the existing file at `path`.
fn lock_session(path: &Path) -> File {
    let directory = File::open(path.parent().unwrap()).unwrap();
    directory.lock().unwrap();
    directory
}

fn wait_until_blocked(child: &Child) {
    let pid = child.id().to_string();
    let is_waiter = |line: &str| line.contains("->") && line.split_whitespace().any(|field| field == pid);
    eventually("the process waits for the lock", || fs::read_to_string("/proc/locks").unwrap().lines().any(is_waiter));
}

fn read_session_files(path: &Path) -> Vec<Vec<u8>> {
    let mut contents: Vec<_> = files_below(path.parent().unwrap()).iter().map(|file| fs::read(file).unwrap()).collect();
    contents.sort();
    contents
}

#[test]
fn pruning_keeps_edited_files_and_files_that_others_wrote() {
    let chatdock = Chatdock::new("");
    let [original, edited] = [1, 2].map(|seed| saved_days_ago(&chatdock, "a", seed, 40));
    let copy_in_directory = format!("workspace/group/a.backup/{}", original.file_name().unwrap().display());
    let kept = [
        (original.with_extension("txt"), b"the extracted text".to_vec()),
        (original.with_extension("bak"), media::png(1)),
        (chatdock.write(&copy_in_directory, ""), media::png(1)),
        (original.with_file_name(".partial-notes.txt"), b"notes".to_vec()),
        (edited, media::png(3)),
    ];
    let abandoned = original.with_file_name(".partial-a1B2c3");
    for (path, content) in kept.iter().chain([&(abandoned.clone(), Vec::new())]) {
        fs::write(path, content).unwrap();
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    let in_progress = chatdock.write("workspace/group/a/.partial-d4E5f6", "half");

    assert!(chatdock.run(&PRUNE_OLD[..4]).ok().ends_with(" 2      3.2 KiB  would be deleted\n"));
    assert!(chatdock.run(&PRUNE_OLD).ok().ends_with(" 2      3.2 KiB  deleted\n"));
    chatdock.run(&PRUNE_SESSION).ok();
    assert_eq!([original.exists(), abandoned.exists(), in_progress.exists()], [false, false, true]);
    for (path, content) in kept {
        assert!(fs::read(&path).is_ok_and(|actual| actual == content), "{path:?}");
    }
}

#[test]
fn unusual_entries_are_skipped() {
    let chatdock = Chatdock::new("");
    let [old, new] = [(1, 40), (2, 1)].map(|(seed, days)| saved_days_ago(&chatdock, "a", seed, days));
    for directory in new.ancestors().skip(1).take(3) {
        fs::write(directory.join(OsStr::from_bytes(b"\xd5\xc5\xc8\xfd.txt")), "").unwrap();
        fs::create_dir(directory.join(OsStr::from_bytes(b"\xd5\xc5"))).unwrap();
        fs::write(directory.join("Icon\r"), "").unwrap();
        symlink(".", directory.join("loop")).unwrap();
        symlink("missing", directory.join("dangling")).unwrap();
    }
    fs::create_dir(old.with_extension("jpg")).unwrap();
    symlink(&new, new.with_extension("jpg")).unwrap();

    let listed = chatdock.run(&["workspace", "list", "--json"]).json();
    assert_eq!(listed, serde_json::json!({"group/a": {"count": 2, "bytes": 2 * media::png(1).len()}}));
    chatdock.run(&PRUNE_OLD).ok();
    assert_eq!([old.exists(), new.exists()], [false, true]);
}

#[test]
fn two_processes_that_save_over_an_edit_keep_it() {
    let chatdock = Chatdock::new("");
    let path = saved_days_ago(&chatdock, "a", 1, 1);
    fs::write(&path, "edit").unwrap();
    let lock = lock_session(&path);
    let children = [(); 2].map(|()| spawn_save(&chatdock, &media::png(1)));
    children.iter().for_each(wait_until_blocked);
    drop(lock);
    for child in children {
        assert_eq!(wait_for_output(child).json()["outcomes"][0]["workspace_path"], path.to_str().unwrap());
    }
    assert_eq!(read_session_files(&path), [b"edit".to_vec(), media::png(1)]);
}

#[test]
fn two_edits_with_one_modification_time_are_both_kept() {
    let chatdock = Chatdock::new("");
    let path = saved_days_ago(&chatdock, "a", 1, 1);
    for edit in ["first", "second"] {
        fs::write(&path, edit).unwrap();
        File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        save(&chatdock, "a", &media::png(1));
    }
    assert_eq!(read_session_files(&path), [b"first".to_vec(), b"second".to_vec(), media::png(1)]);
}

#[test]
fn a_file_that_is_edited_while_it_is_pruned_stays() {
    let chatdock = Chatdock::new("");
    let path = saved_days_ago(&chatdock, "a", 1, 40);
    let lock = lock_session(&path);
    let prune = spawn_chatdock(&chatdock, &PRUNE_SESSION);
    wait_until_blocked(&prune);
    fs::write(&path, "edit").unwrap();
    drop(lock);
    wait_for_output(prune).ok();
    assert_eq!(fs::read(&path).unwrap(), b"edit");
}

#[test]
fn a_file_that_is_sent_again_while_it_is_pruned_stays() {
    for prune_index in 0..2 {
        let chatdock = Chatdock::new("");
        let path = saved_days_ago(&chatdock, "a", 1, 40);
        let lock = lock_session(&path);
        let children = [0, 1].map(|index| {
            let is_prune = index == prune_index;
            let child =
                if is_prune { spawn_chatdock(&chatdock, &PRUNE_OLD) } else { spawn_save(&chatdock, &media::png(1)) };
            wait_until_blocked(&child);
            child
        });
        drop(lock);
        for output in children.map(wait_for_output) {
            assert!(!output.ok().contains("workspace_error"), "{output:?}");
        }
        assert_eq!(read_session_files(&path), [media::png(1)]);
    }
}
