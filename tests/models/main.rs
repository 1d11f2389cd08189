//! What real models say through the whole pipeline. `just test-models` starts them and runs this.

use chatdock_testkit::Chatdock;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test with `./dev test-models`"))
}

/// Asserts that the description of a sample holds one word of each group.
fn assert_described(sample: &str, label: &str, words: &[&[&str]]) {
    let chatdock = Chatdock::new("").env([("CHATDOCK_CONFIG", variable("CHATDOCK_CONFIG"))]);
    let output = chatdock.run(&["process", "--attach", &format!("{}/{sample}", variable("MODEL_SAMPLES"))]);
    println!("{sample}: {}", output.ok());
    let text = output.stdout.to_lowercase();
    assert!(
        text.starts_with(label) && words.iter().all(|group| group.iter().any(|word| text.contains(word))),
        "{text}"
    );
}

#[test]
fn the_photo_shows_a_cat() {
    assert_described("photo.jpg", "[图片1描述]: ", &[&["cat", "kitten"]]);
}

#[test]
fn the_speech_is_transcribed() {
    assert_described("speech.wav", "[音频1描述]: ", &[&["remember"], &["milk"], &["bread"]]);
}

#[test]
fn the_frames_of_a_gif_show_the_cat() {
    assert_described("moving.gif", "[图片1描述]: ", &[&["cat", "kitten"]]);
}

#[test]
fn a_video_is_seen_and_heard_with_no_video_model() {
    assert_described("clip.mp4", "[视频1描述]: ", &[&["cat", "kitten"], &["语音内容："], &["milk"], &["bread"]]);
}

#[test]
fn a_pdf_from_a_real_writer_is_read() {
    assert_described("notes.pdf", "[文件1描述]: ", &[&["明天十点开会 in room 4"]]);
}
