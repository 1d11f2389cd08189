//! Extracts the cause from a provider's error response.

use serde_json::Value;

const EXCERPT_CHARS: usize = 200;

/// One short line for a response that is no success.
pub(super) fn message(status: u16, body: &str) -> String {
    let reason = serde_json::from_str(body).ok().as_ref().and_then(reason).unwrap_or_else(|| excerpt(body));
    format!("HTTP {status} {reason}").trim_end().to_owned()
}

/// The message and the code in any provider's error body.
pub(super) fn reason(body: &Value) -> Option<String> {
    let error = error_in(body);
    let message = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str).map(excerpt)?;
    Some(match &error["code"] {
        Value::String(code) => format!("{message} ({})", excerpt(code)),
        Value::Number(code) => format!("{message} ({code})"),
        _ => message,
    })
}

/// Gemini wraps its error in a list, and SiliconFlow has no `error` key.
fn error_in(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").unwrap_or(body)
}

/// The start of a provider's text, on one line.
pub(super) fn excerpt(text: &str) -> String {
    let mut line = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut excerpt: String = line.by_ref().take(EXCERPT_CHARS).collect();
    excerpt.extend(line.next().map(|_| '…'));
    excerpt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_error_body_becomes_one_line() {
        for (body, expected) in [
            (r#"{"error":{"message":"Slow down","type":"x","code":"rate_limit"}}"#, "Slow down (rate_limit)"),
            (r#"{"error":{"message":"invalid image input","code":null}}"#, "invalid image input"),
            (r#"{"error":{"code":503,"message":"Loading\n model"}}"#, "Loading model (503)"),
            (r#"[{"error":{"code":429,"message":"Quota","status":"RESOURCE_EXHAUSTED"}}]"#, "Quota (429)"),
            (r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#, "Overloaded"),
            (r#"{"code":20012,"message":"模型不存在","data":null}"#, "模型不存在 (20012)"),
            (r#"{"detail":"Unexpected keys"}"#, "Unexpected keys"),
            (r#"{"error":"no such model"}"#, "no such model"),
            (r#""Invalid token""#, "Invalid token"),
            ("<h1>Bad\r\nGateway</h1>", "<h1>Bad Gateway</h1>"),
        ] {
            assert_eq!(message(400, body), format!("HTTP 400 {expected}"));
        }
        assert_eq!(message(502, ""), "HTTP 502");
        assert_eq!(message(500, &"错".repeat(999)), format!("HTTP 500 {}…", "错".repeat(EXCERPT_CHARS)));
    }
}
