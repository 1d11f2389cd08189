//! NapCat answers a key that it has forgotten with any file of that name, from any chat.

use chatdock_testkit::media;
use chatdock_testkit::napcat::{Cdn, FRESH, File, NapCat};
use serde_json::json;

use super::bytes;
use super::qq::{NAME, Rig, assert_fetched_by, picture, share};

#[test]
fn a_namesake_gives_way_to_the_attachments_own_link() {
    let cdn = Cdn { files: vec![File::picture(NAME, media::png(1))], ..Cdn::default() };
    let fake = NapCat { searchable: vec![File::picture(NAME, media::png(2))], base64: true, cdn, ..NapCat::default() };
    assert_fetched_by(&Rig::new(fake, "").run(&picture(FRESH)), "tier 3");
}

#[test]
fn a_file_that_is_known_only_by_name_needs_its_size() {
    let searchable = vec![File::document("report.txt", "a report"), File::voice("old-5f3a.amr", media::wav(1))];
    let rig = Rig::new(NapCat { searchable, ..NapCat::default() }, &share(""));
    rig.run(&json!({"type": "file", "file": "report.txt"})).assert_fails(1, "another file by its name");
    rig.run(&json!({"type": "record", "file": "5f3a.amr"})).assert_fails(1, "another file by its name");
    rig.run(&json!({"type": "file", "file": "report.txt", "file_size": 9})).assert_fails(1, "of 8 bytes and not 9");
    assert_eq!(bytes(&rig.run(&json!({"type": "file", "file": "report.txt", "file_size": "8"}))), b"a report");
}

#[test]
fn the_id_finds_a_file_whose_name_a_later_one_took_over() {
    let mut fake = NapCat::with(File::document("a.png", media::png(2)));
    fake.known.insert("/1f2e-id".to_owned(), File::document("a.png", media::png(1)));
    let attachment = json!({"type": "file", "file": "a.png", "file_id": "/1f2e-id", "name": "a.png"});
    assert_fetched_by(&Rig::new(fake, "").run(&attachment), "tier 1, stream download");
}

#[test]
fn a_file_of_another_size_in_the_shared_folder_is_passed_over() {
    let config = "folders.napcat = { path = 'other', remote = '/app/.config/QQ' }";
    let rig = Rig::new(NapCat::with(File::picture(NAME, media::png(1))), config);
    rig.chatdock.write(&format!("other/nt_data/{NAME}"), media::png_of_side(2, 8));
    assert_fetched_by(&rig.run(&picture(FRESH)), "tier 1, stream download");
}
