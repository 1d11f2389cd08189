//! Fuzzes what plugins make of a service's reply. A panic there would fail a call that might have succeeded.
#![no_main]
#![expect(dead_code, reason = "only a part of each included module is fuzzed")]

#[path = "../../plugins/sdk/src/model"]
mod model {
    mod failure;
    mod length;
    mod phrases;
    mod reasoning;
    mod refusal;
    mod reply;
    mod transcript;

    pub fn read(body: &str) {
        let _any_outcome = (reply::parse_chat(body), reply::parse_transcript(body), failure::message(500, body));
        let _any_text = (reasoning::remove_reasoning(body), transcript::extract_speech(body));
        let _any_verdict = (refusal::is_refusal(body), length::truncate_text(body, 1));
    }
}
#[path = "../../plugins/skills/find-recent-chat-media/src/mp4.rs"]
mod mp4;

use chatdock_sdk::{Error, ErrorKind, Result};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    model::read(&String::from_utf8_lossy(bytes));
    let read = |offset, length| Ok(bytes.iter().skip(offset as usize).take(length as usize).copied().collect());
    mp4::is_cut_short(bytes.len() as u64, read).expect("reading memory cannot fail");
});
