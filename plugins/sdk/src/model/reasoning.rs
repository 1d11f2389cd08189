//! Removes the reasoning and the control tokens that a server without a reasoning parser leaves in `content`.

/// The opening and closing delimiters of reasoning, in lower case.
const REASONING_DELIMITERS: [(&str, &str); 15] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<thoughts>", "</thoughts>"),
    ("<reason>", "</reason>"),
    ("<reasoning>", "</reasoning>"),
    ("<reflection>", "</reflection>"),
    ("<analysis>", "</analysis>"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("[think]", "[/think]"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|start_thinking|>", "<|end_thinking|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

/// Tokens that enclose or end the answer, and are never part of it.
const CONTROL_TOKENS: [&str; 8] = [
    "<|begin_of_box|>",
    "<|end_of_box|>",
    "<|begin_of_solution|>",
    "<|end_of_solution|>",
    "<|START_RESPONSE|>",
    "<|END_RESPONSE|>",
    "<|return|>",
    "<|im_end|>",
];

/// Returns the answer in `content`, trimmed. It is empty if `content` has only reasoning.
pub(super) fn remove_reasoning(content: &str) -> String {
    // `<think>` blocks also occur between parts of the answer, and the last one may be unclosed.
    let (mut text, mut rest) = (String::new(), skip_leading_reasoning(content));
    while !rest.is_empty() {
        let (part, after) = split_at_tag(rest, "</think>").unwrap_or((rest, ""));
        text += split_at_tag(part, "<think>").map_or(part, |(answer, _)| answer);
        rest = after;
    }
    let text = CONTROL_TOKENS.iter().fold(text, |text, token| text.replace(token, ""));
    let text = text.trim();
    text.strip_prefix("<answer>").map_or(text, |answer| answer.trim_suffix("</answer>").trim()).to_owned()
}

/// Skips the reasoning blocks at the start of `content`. Later delimiters may be text that the answer quotes.
fn skip_leading_reasoning(content: &str) -> &str {
    // ASCII case conversion keeps byte offsets.
    let lowercase = content.to_ascii_lowercase();
    // The first opening delimiter may be in the server's prompt template, and so missing from `content`.
    let after_unopened_block = REASONING_DELIMITERS.iter().find_map(|(opening, closing)| {
        // An element of quoted XML may have attributes.
        let is_unopened = |(before, _): &(&str, &str)| !before.contains(opening.trim_suffix('>'));
        split_at_tag(&lowercase, closing).filter(is_unopened).map(|(_, after)| after)
    });
    let mut rest = after_unopened_block.unwrap_or(&lowercase).trim_start();
    while let Some((_, closing)) = REASONING_DELIMITERS.iter().find(|(opening, _)| rest.starts_with(opening)) {
        rest = rest.split_once(closing).map_or("", |(_, after)| after.trim_start());
    }
    &content[content.len() - rest.len()..]
}

/// Splits `text` at the first `tag` that is a delimiter. One between spaces or quotes is a word of the answer.
fn split_at_tag<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let is_quote = |character| " `'\"“”‘’「」".contains(character);
    let mut splits = text.match_indices(tag).map(|(start, _)| (&text[..start], &text[start + tag.len()..]));
    splits.find(|(before, after)| !(before.ends_with(is_quote) && after.starts_with(is_quote)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_reasoning_is_removed_with_either_delimiter_missing() {
        for (opening, closing) in REASONING_DELIMITERS {
            for content in [format!("\n{opening}嗯{closing}\nA Cat"), format!("嗯{closing}A Cat")] {
                assert_eq!(remove_reasoning(&content), "A Cat", "{content}");
            }
            assert_eq!(remove_reasoning(&format!("{opening}嗯")), "");
        }
        assert_eq!(remove_reasoning("[THINK]a[/THINK]<Thought>b</Thought><answer>猫</answer>"), "猫");
    }

    #[test]
    fn quoted_tags_are_kept() {
        for description in [
            "一段 XML：<reason>超时</reason> 和 <answer>42</answer>",
            "A screenshot of XML: <reason code=\"7\">timeout</reason>, with a red banner.",
            "代码截图，其中有 <think> 标签，下面是报错信息。",
            "截图讨论多了一个 </think> 的问题，金额 120 元。",
            "The log has `<think>` twice.",
        ] {
            assert_eq!(remove_reasoning(description), description);
        }
    }
}
