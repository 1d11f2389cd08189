//! The description cache while it is pruned, locked or deleted.

use std::fs;

use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::{Chatdock, Served, eventually, files_below, media, repository};
use serde_json::json;

use super::build_save_request;
use crate::pipeline::{Scene, caption};

const EXPIRED_ROW_COUNT: u64 = 5000;

/// Whether any file of the default description cache holds `text`.
pub fn has_text_on_disk(chatdock: &Chatdock, text: &str) -> bool {
    let files = files_below(&chatdock.home().join("cache"));
    files.iter().any(|file| memchr::memmem::find(&fs::read(file).unwrap(), text.as_bytes()).is_some())
}

fn count_descriptions(chatdock: &Chatdock) -> u64 {
    chatdock.run(&["cache", "show", "--json"]).json()["descriptions"]["count"].as_u64().unwrap()
}

/// Sends a picture in a session, and returns whether its description came from the cache.
fn is_cached(served: &Served, session_id: &str, seed: u8) -> bool {
    let mut request = build_save_request(session_id, &media::png(seed));
    request["describe"] = json!(["image"]);
    let result = served.post("/v1/process", request).json();
    assert_eq!(result["content"], format!("[图片1描述]: {}", caption(seed)));
    result["outcomes"][0]["cached"] == true
}

/// Row `n` has the key `n`, and was made `n` milliseconds after 1970.
fn insert_expired_rows(chatdock: &Chatdock, database: &Database) {
    assert_eq!(count_descriptions(chatdock), 0);
    database.execute(&format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {EXPIRED_ROW_COUNT}) \
         INSERT INTO chatdock_descriptions_v1 SELECT CAST(n AS TEXT), '{}', n FROM numbers",
        "x".repeat(1000)
    ));
}

fn assert_pruning_deletes_descriptions(scene: &Scene) -> Served {
    let served = scene.chatdock.serve(&[]);
    assert!(!is_cached(&served, "a", 1) && !is_cached(&served, "b", 2));
    scene.chatdock.run(&["workspace", "prune", "--session", "group/a"]).ok();
    assert_eq!(count_descriptions(&scene.chatdock), 2);
    scene.chatdock.run(&["workspace", "prune", "--session", "group/a", "--yes"]).ok();
    assert_eq!((count_descriptions(&scene.chatdock), is_cached(&served, "b", 2)), (1, true));
    served
}

#[test]
fn pruning_a_session_erases_its_descriptions() {
    let scene = Scene::new("");
    let served = assert_pruning_deletes_descriptions(&scene);
    assert_eq!([1, 2].map(|seed| has_text_on_disk(&scene.chatdock, &caption(seed))), [false, true]);
    assert!(!is_cached(&served, "a", 1));
}

#[test]
fn pruning_a_session_deletes_its_descriptions_on_postgres() {
    let database = Database::start(Engine::Postgres);
    assert_pruning_deletes_descriptions(&Scene::new(&format!("cache.url = '{}'", database.url())));
}

#[test]
fn pruning_a_session_erases_descriptions_of_the_first_format() {
    let chatdock = Chatdock::new("");
    let fixture = fs::read(repository().join("tests/fixtures/stored/descriptions-1.db")).unwrap();
    chatdock.write("cache/descriptions.db", fixture);
    super::save(&chatdock, "a", &media::png(1));
    assert_eq!((count_descriptions(&chatdock), has_text_on_disk(&chatdock, "一只橘猫")), (1, true));
    chatdock.run(&["workspace", "prune", "--session", "group/a", "--yes"]).ok();
    assert_eq!((count_descriptions(&chatdock), has_text_on_disk(&chatdock, "一只橘猫")), (0, false));
}

#[test]
fn after_the_cache_file_is_deleted_every_process_uses_one_new_cache() {
    let scene = Scene::new("");
    let served = scene.chatdock.serve(&[]);
    let delete_cache = || fs::remove_file(scene.chatdock.home().join("cache/descriptions.db")).unwrap();
    let is_cached_in_new_process = |seed| scene.process(json!([scene.picture(seed)]))["outcomes"][0]["cached"] == true;
    assert!(!is_cached(&served, "a", 1) && is_cached(&served, "a", 1));

    // The server is the first to notice.
    delete_cache();
    assert!(!is_cached(&served, "a", 1) && is_cached_in_new_process(1));

    // Another process is the first to notice.
    delete_cache();
    assert_eq!(count_descriptions(&scene.chatdock), 0);
    assert!(!is_cached_in_new_process(2) && is_cached(&served, "a", 2));
    assert!(!is_cached(&served, "a", 1) && is_cached_in_new_process(1));
}

#[test]
fn reads_continue_while_another_process_holds_the_write_lock() {
    let database = Database::start(Engine::Sqlite);
    let scene = Scene::new(&format!("cache.url = '{}'", database.url()));
    let served = scene.chatdock.serve(&[]);
    assert!(!is_cached(&served, "a", 1));
    database.execute("BEGIN IMMEDIATE");
    assert!(!is_cached(&served, "a", 2) && is_cached(&served, "a", 1));
    assert_eq!(scene.process(json!([scene.picture(1)]))["outcomes"][0]["cached"], true);
}

#[test]
fn a_request_deletes_few_expired_rows_and_pruning_deletes_the_rest() {
    let database = Database::start(Engine::Sqlite);
    let scene = Scene::new(&format!("cache.url = '{}'", database.url()));
    insert_expired_rows(&scene.chatdock, &database);
    scene.process(json!([scene.picture(1)]));
    assert!((EXPIRED_ROW_COUNT - 100..EXPIRED_ROW_COUNT).contains(&count_descriptions(&scene.chatdock)));

    // The first run converts the file to incremental vacuuming, and the second uses that.
    let chatdock = scene.chatdock.cold();
    let get_file_size = || fs::metadata(database.url().trim_prefix("sqlite://")).unwrap().len();
    chatdock.run(&["cache", "prune"]).ok();
    assert!(count_descriptions(&chatdock) == 1 && get_file_size() < 1 << 20);
    chatdock.run(&["cache", "clear", "--yes"]).ok();
    insert_expired_rows(&chatdock, &database);
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)");
    assert!(get_file_size() > 4 << 20);
    chatdock.run(&["cache", "prune"]).ok();
    assert!(count_descriptions(&chatdock) == 0 && get_file_size() < 1 << 20);
}

#[test]
fn pruning_commits_in_batches_on_postgres() {
    let database = Database::start(Engine::Postgres);
    let chatdock = Chatdock::new(&format!("cache.url = '{}'", database.url())).cold();
    insert_expired_rows(&chatdock, &database);
    // One transaction for all rows would wait at this one, and commit nothing.
    database.execute(&format!(
        "BEGIN; SELECT 1 FROM chatdock_descriptions_v1 WHERE key = '{EXPIRED_ROW_COUNT}' FOR UPDATE"
    ));
    let mut prune = chatdock.command(&["cache", "prune"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("a batch is committed", || count_descriptions(&chatdock) < EXPIRED_ROW_COUNT);
    database.execute("COMMIT");
    assert!(prune.wait().unwrap().success());
    assert_eq!(count_descriptions(&chatdock), 0);
}
