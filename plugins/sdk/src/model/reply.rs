//! Finds the answer in a successful response, whole or streamed.

use serde_json::Value;

use super::failure::{excerpt, reason};
use super::reasoning::remove_reasoning;
use super::refusal::is_refusal;
use super::transcript::extract_speech;
use crate::{Error, ErrorKind, Result};

/// The values of `finish_reason`, in lower case, for a model that ended its answer itself.
const NORMAL_FINISH_REASONS: [&str; 8] =
    ["stop", "end_turn", "stop_sequence", "eos", "eos_token", "normal", "complete", "completed"];
/// Prefixes of the values of `finish_reason`, in lower case, for an answer that moderation stopped.
const FILTERED_FINISH_REASONS: [&str; 7] =
    ["content_filter", "sensitive", "safety", "recitation", "prohibited_content", "blocklist", "refusal"];

/// The text of a reply.
#[derive(Debug, Clone)]
pub(super) struct Answer {
    pub text: String,
    /// Why the end of `text` is missing, if it is.
    pub interruption: Option<Error>,
}

/// Parses a chat completion, or a stream of chunks.
pub(super) fn parse_chat(body: &str) -> Result<Answer> {
    let mut reply = Reply::default();
    if let Ok(envelope) = serde_json::from_str::<Value>(body) {
        let completion = unwrap_envelope(&envelope, "choices");
        if completion["choices"].is_null() {
            return Err(unexpected(body));
        }
        reply.add(completion, "message")?;
        return reply.into_answer(true);
    }

    if !body.lines().any(|line| line.starts_with("data:")) {
        return Err(unexpected(body));
    }
    for (field, value) in body.lines().filter_map(|line| line.split_once(':')) {
        match (field, value.trim()) {
            ("data", "[DONE]") => return reply.into_answer(true),
            ("data", event) if event.starts_with('{') => {
                // A malformed chunk held text, so the chunks after it would leave a gap in the answer.
                let Ok(envelope) = serde_json::from_str(event) else { break };
                reply.add(unwrap_envelope(&envelope, "choices"), "delta")?;
            }
            ("data" | "event", text) if text.to_ascii_lowercase().contains("error") => break,
            // Anything else is a comment or a gateway's keep-alive.
            _ => {}
        }
    }
    reply.into_answer(false)
}

/// Parses a transcription. The result is empty if the recording has no speech.
pub(super) fn parse_transcript(body: &str) -> Result<String> {
    let envelope: Value = serde_json::from_str(body).unwrap_or_default();
    unwrap_envelope(&envelope, "text")["text"].as_str().map(extract_speech).ok_or_else(|| unexpected(body))
}

/// Returns the object that has `key`: some gateways wrap the provider's reply in `data`.
fn unwrap_envelope<'a>(envelope: &'a Value, key: &str) -> &'a Value {
    if envelope[key].is_null() && !envelope["data"][key].is_null() { &envelope["data"] } else { envelope }
}

/// Gateways answer errors with status 200, and a wrong base URL often answers with a web page.
fn unexpected(body: &str) -> Error {
    Error::failed(serde_json::from_str(body).ok().as_ref().and_then(reason).unwrap_or_else(|| {
        format!("the reply is not of the OpenAI API, so check the service's `url`: {}", excerpt(body))
    }))
}

#[derive(Default)]
struct Reply {
    content: String,
    refusal: String,
    has_reasoning: bool,
    finish_reason: Option<String>,
}

impl Reply {
    fn add(&mut self, completion: &Value, key: &str) -> Result<()> {
        let choice = &completion["choices"][0];
        // Some servers send an error's `code` and `message` with no `error` key around them.
        let is_bare_error =
            choice.is_null() && !matches!(completion["code"].as_u64(), Some(0 | 200)) && !completion["code"].is_null();
        if is_bare_error || !completion["error"].is_null() {
            return Err(unexpected(&completion.to_string()));
        }
        if !choice["error"].is_null() {
            return Err(unexpected(&choice.to_string()));
        }
        let message = &choice[key];
        self.content.extend(message["content"].as_str());
        self.refusal.extend(message["refusal"].as_str());
        for part in message["content"].as_array().into_iter().flatten() {
            match part["type"].as_str() {
                Some("text") | None => self.content.extend(part["text"].as_str()),
                Some("refusal") => self.refusal.extend(part["refusal"].as_str()),
                Some(_) => {}
            }
        }
        self.has_reasoning |= ["reasoning_content", "reasoning"].into_iter().any(|key| filled(&message[key]).is_some());
        if let Some(finish_reason) = filled(&choice["finish_reason"]) {
            self.finish_reason = Some(finish_reason.to_owned());
        }
        Ok(())
    }

    /// `is_terminated` says whether the body had its proper end: that of the JSON document, or `[DONE]`.
    fn into_answer(self, is_terminated: bool) -> Result<Answer> {
        let text = remove_reasoning(&self.content);
        let refusal = if is_refusal(&text) { &text } else { self.refusal.trim() };
        if !refusal.is_empty() {
            return Err(Error::failed(format!("the model refused: {:?}", excerpt(refusal))));
        }
        let interruption = match self.finish_reason.map(|reason| reason.to_ascii_lowercase()) {
            None if is_terminated => None,
            None => Some(Error::new(ErrorKind::Unavailable, "the model's answer broke off")),
            Some(reason) if NORMAL_FINISH_REASONS.contains(&reason.as_str()) => None,
            Some(reason) if FILTERED_FINISH_REASONS.iter().any(|prefix| reason.starts_with(prefix)) => {
                return Err(Error::failed("the provider's content filter stopped the answer"));
            }
            Some(reason) => {
                Some(Error::failed(format!("the model's answer is incomplete (finish_reason: {})", excerpt(&reason))))
            }
        };
        match (text.is_empty(), interruption) {
            (false, interruption) => Ok(Answer { text, interruption }),
            (true, _) if self.has_reasoning || !self.content.trim().is_empty() => {
                Err(Error::failed("the model gave only its reasoning, and no answer"))
            }
            (true, cause) => Err(cause.unwrap_or_else(|| Error::failed("the model's answer is empty"))),
        }
    }
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    /// Parses `body`, and treats an incomplete answer as its error.
    fn parse_complete(body: &str) -> Result<String> {
        let Answer { text, interruption } = parse_chat(body)?;
        interruption.map_or(Ok(text), Err)
    }

    fn whole(message: Value) -> String {
        json!({"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}).to_string()
    }

    fn event(delta: Value) -> String {
        format!("data: {}\r\n\r\n", json!({"choices": [{"delta": delta, "finish_reason": null}]}))
    }

    #[test]
    fn every_shape_of_answer_is_read() {
        for message in [
            json!({"content": " 一只猫\n", "refusal": null}),
            json!({"content": "一只猫", "reasoning_content": "First I…"}),
            json!({"content": [{"type": "text", "text": "一只"}, {"type": "thinking", "text": "hm"}, {"text": "猫"}]}),
            json!({"content": "<think>hm</think>\n\n一只猫"}),
            json!({"content": "hm\n</think>一只猫"}),
            json!({"content": "一只<think>hm</think>猫<think>and yet"}),
            json!({"content": "<|begin_of_box|>一只猫<|end_of_box|>"}),
        ] {
            assert_eq!(parse_complete(&whole(message.clone())).as_deref(), Ok("一只猫"), "{message}");
        }
    }

    #[test]
    fn what_is_no_answer_fails_with_its_cause() {
        let filtered = json!({"choices": [{"finish_reason": "content_filter", "message": {"content": "It shows"}}]});
        for (body, cause) in [
            (whole(json!({"content": null, "refusal": "I can't."})), "refused: \"I can't.\""),
            (whole(json!({"content": [{"type": "refusal", "refusal": "No."}]})), "refused: \"No.\""),
            (whole(json!({"content": null, "reasoning_content": "First I…"})), "only its reasoning"),
            (whole(json!({"content": "", "reasoning": "First I…"})), "only its reasoning"),
            (whole(json!({"content": "<think>First I"})), "only its reasoning"),
            (whole(json!({"content": " "})), "empty"),
            (json!({"choices": []}).to_string(), "empty"),
            (filtered.to_string(), "content filter"),
            (json!({"code": 20012, "message": "No such model"}).to_string(), "No such model (20012)"),
            ("<html>Welcome</html>".to_owned(), "check the service's `url`"),
            (event(json!({"content": "A"})) + r#"data: {"error":{"message":"Overloaded"}}"#, "Overloaded"),
            (event(json!({"content": "A c"})), "broke off"),
        ] {
            let error = parse_complete(&body).unwrap_err().to_string();
            assert!(error.contains(cause), "{body}: {error}");
        }
    }

    #[test]
    fn a_stream_that_fails_before_its_end_is_not_complete() {
        for failure in [
            r#"data: {"object":"error","message":"Out of memory","code":500}"#,
            r#"data: {"choices":[{"delta":{},"error":{"message":"Overloaded"}}]}"#,
            "event: error\ndata: {}",
            "data: [ERROR] upstream timeout",
        ] {
            let stream = event(json!({"content": "The total is 12"})) + failure + "\n\ndata: [DONE]";
            assert!(parse_complete(&stream).is_err(), "{failure}");
        }
    }

    #[test]
    fn a_stream_may_end_with_its_finish_reason() {
        let body = event(json!({"content": "A cat"})) + r#"data:{"choices":[{"delta":{},"finish_reason":"stop"}]}"#;
        assert_eq!(parse_complete(&body).as_deref(), Ok("A cat"));
    }

    #[test]
    fn a_malformed_chunk_ends_the_answer() {
        let stream = event(json!({"content": "12"})) + "data: {\"cho\n\n" + &event(json!({"content": "4"}));
        let answer = parse_chat(&(stream + "data: [DONE]"));
        assert!(matches!(&answer, Ok(Answer { text, interruption: Some(_) }) if text == "12"), "{answer:?}");
    }

    #[test]
    fn a_transcript_is_its_text() {
        assert_eq!(parse_transcript(r#"{"text":" 你好"}"#).as_deref(), Ok("你好"));
        assert_eq!(parse_transcript(r#"{"text":""}"#).as_deref(), Ok(""));
        assert_eq!(parse_transcript(r#"{"error":{"message":"Busy"}}"#), Err(Error::failed("Busy")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_stream_cut_into_any_chunks_gives_the_answer_alone(
            thinking in "[^<]{0,20}",
            answer in "猫[^<]{0,20}。",
            opening in "(<think>)?",
            chunk_chars in 1..9usize,
        ) {
            let content = format!("{opening}{thinking}</think>{answer}");
            let chars: Vec<_> = content.chars().collect();
            let chunks = chars.chunks(chunk_chars).map(|chunk| event(json!({"content": String::from_iter(chunk)})));
            let stream = format!(": ping\n\ndata: : waiting\n\n{}data: {{\"choices\":[]}}\n\ndata: [DONE]\n\n", String::from_iter(chunks));
            prop_assert_eq!(parse_complete(&stream), Ok(answer.clone()));
            prop_assert_eq!(parse_complete(&whole(json!({"content": content}))), Ok(answer));
        }

        #[test]
        fn a_reply_that_breaks_off_is_never_complete(answer in "[a-z猫]{1,9}", streamed: bool) {
            let message = json!({"content": answer});
            let body = if streamed { event(message) + "data: [DONE]" } else { whole(message) };
            for (length, _) in body.char_indices() {
                prop_assert!(parse_complete(&body[..length]).is_err(), "{length}");
            }
        }

        #[test]
        fn no_tag_is_left_in_an_answer(content in "(<think>|</think>|<\\|end_of_box\\|>|猫|\n){0,9}") {
            if let Ok(answer) = parse_complete(&whole(json!({"content": content}))) {
                prop_assert!(answer.starts_with('猫') && !answer.contains('<'), "{answer}");
            }
        }
    }
}
