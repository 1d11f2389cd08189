//! Which replies of a model count as an answer, and which of those are cached.

use chatdock_testkit::{Chatdock, Server, media, model, respond};
use serde_json::{Value, json};

use crate::pipeline::statuses;

const TRUNCATION_MARK: &str = "…（其后被截断）";

/// Starts a provider that replies with `body` to every request.
fn start_provider(body: impl ToString) -> Server {
    let body = body.to_string();
    Server::answering(move |_| respond::bytes(200, "application/json", body.clone()))
}

fn build_completion(content: &str, finish_reason: &str) -> Value {
    json!({"choices": [{"finish_reason": finish_reason, "message": {"content": content}}]})
}

fn build_chunk(content: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": {"content": content}}]}))
}

fn configure_providers(service: &str, providers: &[&Server]) -> Chatdock {
    let tables: Vec<_> = providers.iter().map(|server| model::provider(server)).collect();
    Chatdock::new(&format!("services.{service} = [{}]", tables.join(", ")))
}

fn process_file(chatdock: &Chatdock, file: &[u8]) -> Value {
    chatdock.process(&json!({"attachments": [{"data": media::base64(file)}]}))
}

fn transcribe_note(body: Value) -> Value {
    process_file(&configure_providers("speech", &[&start_provider(body)]), &media::wav(1))
}

#[track_caller]
fn get_description(result: &Value) -> &str {
    assert_eq!(statuses(result), ["described"], "{result}");
    result["content"].as_str().unwrap().split_once(": ").unwrap().1
}

#[test]
fn the_next_provider_is_tried_after_an_incomplete_answer_or_a_refusal() {
    let fallback = start_provider(build_completion("The total is 1280.", "stop"));
    for body in [
        build_completion("The total is 12", "length").to_string(),
        build_completion("The total is 12", "network_error").to_string(),
        build_completion("The total is 12", "content_filter: OTHER").to_string(),
        build_chunk("The total is 12"),
        build_completion("抱歉，我无法查看这张图片。", "stop").to_string(),
    ] {
        let first = start_provider(&body);
        let result = process_file(&configure_providers("vision", &[&first, &fallback]), &media::png(1));
        assert_eq!(get_description(&result), "The total is 1280.", "{body}");
    }
}

#[test]
fn the_longest_incomplete_answer_is_marked_and_not_cached() {
    let providers = [("The total", "error"), ("The total is 12", "length"), ("I can't help with that.", "stop")]
        .map(|(content, finish_reason)| start_provider(build_completion(content, finish_reason)));
    let chatdock = configure_providers("vision", &providers.each_ref());
    for request_count in 1..=2 {
        let result = process_file(&chatdock, &media::png(1));
        assert_eq!(get_description(&result), format!("The total is 12{TRUNCATION_MARK}"));
        assert_eq!(providers[1].received().len(), request_count);
    }
}

#[test]
fn a_refusal_fails_and_is_not_cached() {
    for refusal in ["抱歉，我无法查看这张图片。", "I'm sorry, but I can't view images.", "解析失败：超时"]
    {
        let provider = start_provider(build_completion(refusal, "stop"));
        let chatdock = configure_providers("vision", &[&provider]);
        for request_count in 1..=2 {
            let result = process_file(&chatdock, &media::png(1));
            assert_eq!(statuses(&result), ["failed failed"], "{refusal}");
            assert!(result["outcomes"][0]["error"]["message"].as_str().unwrap().contains(refusal), "{result}");
            assert_eq!((&result["content"], provider.received().len()), (&json!(""), request_count));
        }
    }
}

#[test]
fn a_description_that_quotes_a_refusal_is_cached() {
    let description = "聊天截图，对方说：“抱歉，我无法查看这张图片。”";
    let provider = start_provider(build_completion(description, "stop"));
    let chatdock = configure_providers("vision", &[&provider]);
    for _ in 0..2 {
        assert_eq!(get_description(&process_file(&chatdock, &media::png(1))), description);
    }
    assert_eq!(provider.received().len(), 1);
}

#[test]
fn the_answer_is_extracted_from_reasoning_envelopes_and_keep_alives() {
    for body in [
        build_completion("<thinking>嗯</thinking>\n一只猫", "stop").to_string(),
        build_completion("◁think▷嗯◁/think▷一只猫", "STOP").to_string(),
        build_completion("<think>嗯</think><answer>一只猫</answer>", "end_turn").to_string(),
        json!({"code": 0, "data": build_completion("一只猫", "stop")}).to_string(),
        format!("{}data: : waiting\n\n{}data: [DONE]\n\n", build_chunk("一只"), build_chunk("猫")),
    ] {
        let result = process_file(&configure_providers("vision", &[&start_provider(&body)]), &media::png(1));
        assert_eq!(get_description(&result), "一只猫", "{body}");
    }
}

#[test]
fn a_transcript_has_only_the_speakers_words() {
    for (body, expected) in [
        (json!({"text": "language Chinese<asr_text>明天见"}), "明天见"),
        (json!({"data": {"text": "明天见"}}), "明天见"),
        (json!({"text": "抱歉，我无法查看这张图片。"}), "抱歉，我无法查看这张图片。"),
        (json!({"text": "链接失效了，麻烦再发一次"}), "链接失效了，麻烦再发一次"),
        (json!({"text": "Thanks for watching my dog."}), "Thanks for watching my dog."),
    ] {
        assert_eq!(get_description(&transcribe_note(body)), expected);
    }
}

#[test]
fn a_document_may_start_like_a_failure_report() {
    let text = "解析失败的三种原因";
    let attachment = json!({"type": "file", "name": "a.txt", "data": media::base64(text.as_bytes())});
    let result = Chatdock::new("").process(&json!({"describe": ["file"], "attachments": [attachment]}));
    assert_eq!(get_description(&result), text);
}

#[test]
fn a_hallucinated_credit_is_not_speech() {
    for credit in ["字幕由Amara.org社区提供", "请不吝点赞 订阅 转发 打赏支持明镜与点点栏目", " Thanks for watching!"]
    {
        let result = transcribe_note(json!({"text": credit}));
        assert_eq!(result["outcomes"][0]["error"]["kind"], "not-found", "{result}");
        assert_eq!(result["content"], "");
    }
}
