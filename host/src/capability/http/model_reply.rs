//! Classifies the reply of an OpenAI-compatible model server: whether it is an error, and whether to try again.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;

/// Requests to these routes have no effect but their cost, so the host may queue and repeat them.
const MODEL_ROUTES: [&str; 2] = ["/chat/completions", "/audio/transcriptions"];
/// The `code` or `type` that says that the account has no credit: OpenAI's, DashScope's, Zhipu's and Moonshot's.
const QUOTA_CODES: [&str; 4] = ["insufficient_quota", "Arrearage", "1113", "exceeded_current_quota_error"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ReplyClass {
    /// An answer, or an error that another attempt would repeat.
    Final,
    /// Too many requests: 429.
    Throttled,
    /// Overloaded, perhaps by our own requests: 503 or 529.
    Overloaded,
    /// A timeout or another server error: 408 or 5xx.
    Transient,
    /// The account has no credit.
    OutOfQuota,
}

pub(super) fn is_model_request(method: &Method, path: &str) -> bool {
    method == Method::POST && MODEL_ROUTES.iter().any(|route| path.ends_with(route))
}

/// The error object in a JSON body or in an event of a stream. Gateways send one with status 200.
pub(super) fn find_error(body: &[u8]) -> Option<Value> {
    memchr::memmem::find(body, br#""error""#).or_else(|| memchr::memmem::find(body, br#""code""#))?;
    let events = body.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    [body].into_iter().chain(events).find_map(|json| {
        let mut json: Value = serde_json::from_slice(json).ok()?;
        // SiliconFlow and vLLM have no `error` key.
        if json["code"].as_u64().is_some_and(|code| code >= 400) {
            return Some(json);
        }
        // Gemini wraps its error in a list, a gateway in `data`, and OpenRouter may put it inside the choice.
        let mut errors = ["/error", "/0/error", "/data/error", "/choices/0/error"].into_iter();
        errors.find_map(|pointer| Some(json.pointer_mut(pointer)?.take()).filter(|error| !error.is_null()))
    })
}

/// Inside a successful response, the error's `code` counts as the status.
pub(super) fn classify_reply(status: StatusCode, error: &Value) -> ReplyClass {
    let has_quota_code = |key: &str| error[key].as_str().is_some_and(|code| QUOTA_CODES.contains(&code));
    let inner_status = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
    match inner_status.filter(|_| status.is_success()).unwrap_or(status.as_u16().into()) {
        _ if has_quota_code("code") || has_quota_code("type") => ReplyClass::OutOfQuota,
        402 => ReplyClass::OutOfQuota,
        // OpenAI's answer to one request that exceeds the limit on tokens for a whole minute.
        429 if error["message"].as_str().is_some_and(|text| text.starts_with("Request too large")) => ReplyClass::Final,
        429 => ReplyClass::Throttled,
        503 | 529 => ReplyClass::Overloaded,
        408 | 500..600 => ReplyClass::Transient,
        _ => ReplyClass::Final,
    }
}

/// The delay that the headers request or, as with Gemini, the error's details.
pub(crate) fn get_retry_after(headers: &HeaderMap, error: &Value, now: SystemTime) -> Option<Duration> {
    let get_header = |name| headers.get(name)?.to_str().ok();
    let parse_seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let parse_date = |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default());
    let mut details = error["details"].as_array().into_iter().flatten();
    get_header("retry-after-ms")
        .and_then(|text| Some(parse_seconds(text)? / 1000))
        .or_else(|| get_header("retry-after").and_then(|text| parse_seconds(text).or_else(|| parse_date(text))))
        .or_else(|| details.find_map(|detail| parse_seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::ReplyClass::{Final, OutOfQuota, Overloaded, Throttled, Transient};
    use super::*;

    fn classify(status: u16, body: &str) -> ReplyClass {
        classify_reply(StatusCode::from_u16(status).unwrap(), &find_error(body.as_bytes()).unwrap_or_default())
    }

    #[test]
    fn the_status_or_the_code_inside_a_success_decides() {
        for (status, body, expected) in [
            (200, r#"{"choices":[{"message":{"content":"A cat"}}],"error":null}"#, Final),
            (200, r#"{"error":{"code":429,"message":"Slow down"}}"#, Throttled),
            (200, r#"{"error":{"code":"502"}}"#, Transient),
            (200, r#"{"error":{"code":"1302"}}"#, Final),
            (200, r#"{"choices":[{"error":{"code":408}}]}"#, Transient),
            (200, "data: {\"choices\":[]}\r\n\r\ndata: {\"error\":{\"code\":503}}\r\n\r\n", Overloaded),
            (400, r#"{"error":{"code":500}}"#, Final),
            (400, r#"{"error":{"code":"Arrearage"}}"#, OutOfQuota),
            (402, "", OutOfQuota),
            (429, r#"{"error":{"type":"insufficient_quota"}}"#, OutOfQuota),
            (429, r#"[{"error":{"code":429}}]"#, Throttled),
            (529, "<html>", Overloaded),
            (200, r#"{"code":429,"message":"Slow down"}"#, Throttled),
            (429, r#"{"error":{"message":"Request too large for gpt"}}"#, Final),
        ] {
            assert_eq!(classify(status, body), expected, "{status} {body}");
        }
    }

    #[test]
    fn the_delay_is_read_wherever_it_is_requested() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 10:00:00 GMT").unwrap();
        let get_millis = |headers: &[(&str, &str)], error| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            get_retry_after(&headers.collect(), &error, now).map(|delay| delay.as_millis())
        };
        assert_eq!(get_millis(&[("retry-after", "9"), ("retry-after-ms", "250")], Value::Null), Some(250));
        assert_eq!(get_millis(&[("retry-after", "1.5")], Value::Null), Some(1500));
        assert_eq!(get_millis(&[("retry-after", "Sat, 02 Jan 2027 10:00:07 GMT")], Value::Null), Some(7000));
        assert_eq!(get_millis(&[("retry-after", "Sat, 02 Jan 2027 09:00:00 GMT")], Value::Null), Some(0));
        assert_eq!(get_millis(&[], json!({"details": [{}, {"retryDelay": "13s"}]})), Some(13_000));
        for invalid in ["-1", "NaN", "1e99", "soon"] {
            assert_eq!(get_millis(&[("retry-after", invalid)], Value::Null), None);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_answer_that_quotes_an_error_is_final(text in r#"(\n|data: |\{"error":\{"code":503\}\}|"|\\){0,8}"#) {
            let chunk = json!({"choices": [{"delta": {"content": text}}]});
            prop_assert_eq!(classify(200, &chunk.to_string()), Final);
            prop_assert_eq!(classify(200, &format!("data: {chunk}\n\ndata: [DONE]\n\n")), Final);
        }
    }
}
