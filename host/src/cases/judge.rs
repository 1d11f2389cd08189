//! Compares what a call did with what its case expects, and words each difference.

use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};
use similar::TextDiff;

use super::format::{Expect, Failure};
use crate::{Blob, Output, Result, text};

pub(super) async fn result(expect: &Expect, result: &Result<Output>, base: &Path) -> Result<Vec<String>> {
    let output = match (result, &expect.error) {
        (Ok(output), None) => output,
        (Ok(_), Some(expected)) => return Ok(vec![format!("the call succeeded, but should fail with {expected}")]),
        (Err(error), None) => return Ok(vec![format!("the call failed with {}: {error}", error.kind())]),
        (Err(error), Some(Failure { kind, message })) if error.kind() == *kind && error.message().contains(message) => {
            return Ok(Vec::new());
        }
        (Err(error), Some(expected)) => {
            return Ok(Vec::from_iter(diff("the error", &expected.to_string(), &format!("{}: {error}", error.kind()))));
        }
    };
    let text = |actual: &str| diff("the text", expect.text.as_ref()?, actual);
    let differences = match output {
        Output::Description(description) => vec![text(description)],
        Output::Reply(reply) => vec![
            text(&reply.text),
            expect.data.as_ref().and_then(|data| diff("the data", &pretty(&data.0), &pretty(&reply.data))),
            expect.ended.and_then(|ended| diff("`ended`", &ended.to_string(), &reply.ended.to_string())),
        ],
        Output::Media(media) => {
            let expected = expect.content.as_ref().map(|content| content.bytes(base)).transpose()?;
            let actual = media.content.bytes().await?;
            vec![
                expect.mime_type.as_ref().and_then(|expected| diff("the MIME type", expected, media.mime_type)),
                expected.and_then(|expected| bytes("the content", &expected, &actual)),
            ]
        }
    };
    Ok(differences.into_iter().flatten().collect())
}

/// Each expected text must be part of one denial, in order, and there must be no other denial.
pub(super) fn denials(expected: &[String], actual: &[&str]) -> Option<String> {
    let as_matched = expected.iter().enumerate().map(|(place, part)| {
        actual.get(place).copied().filter(|denial| denial.contains(part.as_str())).unwrap_or(part)
    });
    let lines = |denials: Vec<&str>| denials.iter().map(|denial| format!("denied: {denial}")).collect::<Vec<_>>();
    diff("the list of denials", &lines(as_matched.collect()).join("\n"), &lines(actual.to_vec()).join("\n"))
}

/// JSON is compared as JSON, whatever its spacing and the order of its keys.
pub(super) fn bytes(what: &str, expected: &[u8], actual: &[u8]) -> Option<String> {
    let shown = |bytes: &[u8]| match (serde_json::from_slice(bytes), str::from_utf8(bytes)) {
        (Ok(json), _) => pretty(&json),
        (_, Ok(text)) => text.to_owned(),
        _ => format!("{:?}, SHA-256 {}", Blob::from(bytes.to_vec()), hex::encode(Sha256::digest(bytes))),
    };
    diff(what, &shown(expected), &shown(actual))
}

pub(super) fn diff(what: &str, expected: &str, actual: &str) -> Option<String> {
    const SHOWN_BYTES: usize = 8 << 10;

    (expected != actual).then(|| {
        let ended = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
        let (expected, actual) = (ended(expected), ended(actual));
        let diff = TextDiff::from_lines(&expected, &actual).unified_diff().to_string();
        format!("{what} differs (- expected, + actual):\n{}", text::clip(diff.trim_end_matches('\n'), SHOWN_BYTES))
    })
}

fn pretty(json: &Value) -> String {
    let mut json = json.clone();
    json.sort_all_objects();
    format!("{json:#}")
}
