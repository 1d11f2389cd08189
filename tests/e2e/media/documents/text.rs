use chatdock_testkit::{Chatdock, media};
use serde_json::json;

use super::{CUT_MARK, read_file};

#[test]
fn plain_text_reads_the_same_in_each_encoding() {
    let text = "你好，八点\r\nOK 😀\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    for file in [
        text.into(),
        format!("\u{feff}{text}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        b"\xc4\xe3\xba\xc3\xa3\xac\xb0\xcb\xb5\xe3\r\nOK \x94\x39\xfc\x36".to_vec(),
    ] {
        assert_eq!(read_file(&file).text(), "你好，八点\nOK 😀", "{file:x?}");
    }
}

#[test]
fn a_bad_byte_or_another_countrys_encoding_does_not_make_garbage() {
    let text = "明天下午三点在会议室开会";
    assert_eq!(read_file(&text.as_bytes()[..text.len() - 1]).text(), "明天下午三点在会议室开\u{fffd}");
    assert_eq!(read_file(&[text.as_bytes(), b"\xff."].concat()).text(), format!("{text}\u{fffd}."));
    for (encoding, text) in [
        (encoding_rs::GBK, "明天下午三点在会议室开会，请大家准时参加。"),
        (encoding_rs::SHIFT_JIS, "明日の午後三時に会議室で打ち合わせをします。"),
        (encoding_rs::EUC_KR, "내일 오후 세 시에 회의실에서 회의를 합니다."),
    ] {
        assert_eq!(read_file(&encoding.encode(text).0).text(), text);
    }
}

#[test]
fn long_text_is_cut_and_the_cut_is_marked() {
    let kept = "山".repeat(8000);
    assert_eq!(read_file(kept.as_bytes()).text(), kept);
    assert_eq!(read_file("山".repeat(100_000).as_bytes()).text(), kept + CUT_MARK);
}

#[test]
fn a_short_text_is_decoded_correctly_or_marked_as_uncertain() {
    for (encoding, text) in [
        (encoding_rs::WINDOWS_1252, "Müller,Köln"),
        (encoding_rs::WINDOWS_1252, "21 °C"),
        (encoding_rs::BIG5, "會議室"),
        (encoding_rs::SHIFT_JIS, "会議室"),
        (encoding_rs::GBK, "状态"),
        (encoding_rs::GBK, "你好"),
    ] {
        let found = read_file(&encoding.encode(text).0).text();
        assert!(found == text || found.starts_with("[文本编码不确定"), "{text}: {found}");
    }
    for text in ["Müller,Köln", "21 °C", "状态", "да"] {
        assert_eq!(read_file(text.as_bytes()).text(), text);
    }
}

#[test]
fn control_codes_neither_join_words_nor_reach_the_model() {
    assert_eq!(read_file(b"12\x0c34 \x1b[31mfailed\x1b[0m\tnow\r\n\x1a").text(), "12\n34 failed\tnow");
    assert_eq!(read_file(b"one stray\0 byte\0\0\0").text(), "one stray byte");
}

#[test]
fn a_table_keeps_an_empty_first_cell_and_is_never_taken_for_media() {
    for text in ["\tQ1\tQ2\nTea\t1\t2", "BMI,age,sex\n22.5,31,F", "MOVIE,year\nUp,2009"] {
        assert_eq!(read_file(text.as_bytes()).text(), text);
    }
}

#[test]
fn typescript_labelled_as_video_is_text() {
    let attachment = json!({"name": "index.ts", "mime_type": "video/mp2t", "data": media::base64(b"let x = 1;")});
    let result = Chatdock::new("").process(&json!({"describe": ["file"], "attachments": [attachment]}));
    assert_eq!(result["content"], "[文件1描述]: let x = 1;", "{result}");
}
