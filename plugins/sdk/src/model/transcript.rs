//! Separates the speaker's words from what a speech model adds to a transcript.
//!
//! Models that were trained on subtitles answer noise with a subtitle credit or a channel advertisement. A transcript
//! is discarded only if it consists of nothing else, so speech that mentions such words is kept unchanged.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::phrases::{compile_pattern, normalize_chars};

/// Qwen3-ASR's language header, control tokens such as `<|zh|>`, and whisper.cpp's marker for silence.
const MARKUP: &str = r"(?:language\s[a-z,\x20]{1,40})?<asr_text> | </asr_text> | <\|[\w.]{1,24}\|> | \[BLANK_AUDIO\]";

const SEPARATOR: &str = r"[\s,.!?;:，。！？；：、…—~()（）\[\]【】♪\-]*";

/// Phrases that a person does not send as a whole message.
const CREDIT: &str = r"
    (?:小编|本|中文|简体|繁体)*字幕(?:
        由\s?(?:[\w.\s]{2,30}(?:社区|社群|字幕组|技术)?|[^，,。\s]{1,12}(?:社区|社群|字幕组))\s?(?:提供|制作|生成)
        | (?:(?:志愿者|提供者?|制作人?|翻译|校对|组)\s?(?:[:：]|by)|\s?by)\s?[^，,。\s]{1,8}(?:\s?[\w.]{1,20})?
        | 志愿者\s?[^，,。\s]{2,3} | (?:提供|制作|翻译|校对)\s[^，,。\s了吗呢吧]{2,3} )
    | 由\s?[\w.]{2,30}\s?(?:社区|社群)提供的字幕 | (?:作?词|作?曲|编曲)+[\s:：][^，,。\s]{2,3}
    | 请不吝[点赞订阅转发打赏\s，,、]+(?:支持[^，,。\s]{2,12}栏目)? | (?:打赏)?支持明镜与点点栏目
    | 明镜需要您的支持 | 欢迎(?:订阅|收看)[^，,。\s]{0,8}(?:明镜|频道|栏目) | [^，,。\s]{2,4}独播剧场 | yoyo\stelevision\sseries\sexclusive
    | (?:谢谢|感谢|多谢)(?:大家|各位|[你您]们?)?的?(?:观看|收看)
    | (?:请|记得|欢迎|别忘了)?(?:大家)?(?:点赞[\s，,、并和]*)?(?:订阅|关注)(?:我们?的|本)频道
    | (?:请|记得|欢迎|别忘了)(?:大家)?(?:点赞[\s，,、并和]*订阅|订阅[\s，,、并和]*点赞)
    | (?:thanks|thank\syou)(?:\sall|\sso\smuch|\svery\smuch)?\sfor\swatching(?:\s(?:this|my|the)\svideo)?
    | (?:please\s|don't\sforget\sto\s)?(?:like,?\s(?:(?:comment|share),?\s)*(?:and\s)?subscribe(?:\sto\s(?:my|our|the)\schannel)?
        | subscribe\sto\s(?:my|our|the)\schannel) | please\ssubscribe
    | (?:english\s|closed\s)?(?:subtitle[sd]|subs|caption(?:s|ed|ing)|transcri(?:bed|ption|pt))(?:\s(?:provided|made|created))?\sby
        (?:\s(?:the\s)?(?:(?-i:[A-Z])[\w.,]*|[\w:/]+(?:\.\w+)+)){1,4}(?:\scommunity|\steam)?
    | (?:sous-titr|subtítulos|legendas|sottotitoli|untertitel|napisy|ondertitel)[^.]{0,60}(?:amara\.org(?:-community)?|radio-canada|zdf[^.]{0,20})
    | ご视聴(?:いただき)?ありがとうございま(?:した|す) | チャンネル登録[^。]{0,12}お願い(?:いた)?します | 시청해\s?주셔서\s감사합니다
    | (?:Субтитры\s(?:сделал|создавал|делал)|Редактор\sсубтитров)[^!?]{1,50} | Продолжение\sследует | Спасибо\sза\sпросмотр";

/// Phrases that accompany a credit, but are ordinary speech without one.
const CLOSING_PHRASE: &str = r"
    (?:我们)?下[次期集]再?见 | 再见 | 拜拜 | 谢谢(?:大家)? | 点赞 | 订阅 | 转发 | 分享 | 打赏 | 并?[打开启]{2}小铃铛
    | and | bye | thank\syou | (?:I'll\s|we'll\s)?see\syou\s(?:next\stime|in\sthe\snext\s(?:video|one))";

/// Returns the speaker's words in `transcript`, trimmed. The result is empty if there are none.
pub(super) fn extract_speech(transcript: &str) -> String {
    static MARKUP_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_pattern(MARKUP));
    static CREDITS_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let (credit, closing) = (format!("(?:{CREDIT}){SEPARATOR}"), format!("(?:(?:{CLOSING_PHRASE}){SEPARATOR})*"));
        compile_pattern(&format!("^{SEPARATOR}{closing}(?:{credit}{closing})+$"))
    });

    let text = MARKUP_PATTERN.replace_all(transcript, "");
    let has_speech = text.contains(char::is_alphanumeric) && !CREDITS_PATTERN.is_match(&normalize_chars(&text));
    if has_speech { text.trim().to_owned() } else { String::new() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::extract_speech;

    const CREDITS: [&str; 18] = [
        "字幕由Amara.org社区提供",
        "小編字幕由 Amara.org 社區提供",
        "由 Amara.org 社群提供的字幕",
        "请不吝点赞 订阅 转发 打赏支持明镜与点点栏目",
        "明鏡需要您的支持 歡迎訂閱明鏡",
        "优优独播剧场——YoYo Television Series Exclusive",
        "中文字幕志愿者 杨茜茜",
        "(字幕製作:貝爾)",
        "字幕by索兰娅",
        "謝謝觀看，下次再見！",
        "请订阅我的频道",
        " Thanks for watching! Thanks for watching!",
        "Thank you for watching, and see you next time.",
        "Please like and subscribe.",
        "Subtitles by the Amara.org community",
        "Transcribed by https://otter.ai",
        "ご視聴ありがとうございました",
        "Untertitel der Amara.org-Community",
    ];

    #[test]
    fn credits_and_markers_are_not_speech() {
        let texts = CREDITS.into_iter().chain(["language None<asr_text>", "[BLANK_AUDIO]", " ♪♪ ..."]);
        let missed: Vec<_> = texts.filter(|text| !extract_speech(text).is_empty()).collect();
        assert_eq!(missed, [""; 0]);
    }

    #[test]
    fn speech_with_the_same_words_is_kept() {
        for speech in [
            "链接失效了，麻烦再发一次",
            "抱歉，我无法查看这张图片。",
            "字幕由我来做，你负责剪辑",
            "字幕制作完了吗",
            "字幕翻译 好了吗",
            "字幕：明天给你",
            "字幕志愿者还缺两个人",
            "谢谢大家，下次再见",
            "Thank you.",
            "Thanks for watching my dog last night.",
            "Subtitles by tomorrow would be great",
            "language Chinese is hard",
        ] {
            assert_eq!(extract_speech(speech), speech);
        }
    }

    #[test]
    fn markup_is_removed() {
        for transcript in ["language Chinese<asr_text>你好", "<|zh|><|NEUTRAL|> 你好", "你好 [BLANK_AUDIO]"] {
            assert_eq!(extract_speech(transcript), "你好");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn speech_before_a_credit_is_kept(
            speech in "(明天开会|他说|Call me)[a-z猫 ]{0,9}，",
            credit in prop::sample::select(CREDITS.to_vec()),
        ) {
            let transcript = speech + credit;
            prop_assert_eq!(extract_speech(&transcript), transcript);
        }
    }
}
