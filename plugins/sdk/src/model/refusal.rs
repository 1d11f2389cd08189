//! Recognises a refusal that a model writes as its answer, in Chinese or English.
//!
//! A refusal starts with the model's own statement that it cannot see the media or will not help, and describes
//! nothing afterwards. A description that quotes such words, or that follows a caveat, is an answer.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::phrases::{compile_pattern, normalize_chars};

/// How some hosted models report, with a success status, that they could not open the media.
const FAILURE_PREFIXES: [&str; 2] = ["链接失效", "解析失败"];
/// Only this many characters at the start of an answer are examined.
const MAX_EXAMINED_CHARS: usize = 600;

/// Apologies, greetings and self-descriptions that precede the statement.
const PREAMBLE: &str = r"^[\s*]* (?: (?:
    我?(?:很|非常|十分|实在|真的)?(?:抱歉|对不起|不好意思|遗憾) | [你您]好 | 但是? | 因此 | 所以 | 目前 | 看起来 | 似乎
    | (?:由于|因为)?(?:作为|我只?是)[^，,。]{0,20}(?:模型|助手|AI|人工智能) | (?:由于|因为|出于)[^，,。]{1,24}
    | (?:I'm\s|I\sam\s)?(?:so\s|very\s|really\s)?(?:sorry|afraid) | I\sapologi[sz]e | (?:my\s)?apologies
    | unfortunately | hello | hi | but | and | so | it\s(?:seems|looks|appears)(?:\slike|\sthat)?
    | (?:as|I'm|I\sam)\san?\s[^,.]{0,30}(?:model|assistant|AI)
) [\s,.!，。！]* )*";

/// Statements that the media as a whole is unavailable to the model.
const MEDIA_UNAVAILABLE: &str = r"(?:
    (?:我|本模型|当前模型)?(?:目前|暂时|现在|这边|似乎|还|并)*
        (?:无法|不能|没法|没有?办法|未能|不支持|不具备|没有?|未|看不[到见了]|打不开)(?:直接|正常|成功|为[你您])*
        (?:查看|看到|看见|观看|看|访问|打开|读取|加载|处理|识别|解析|分析|理解|描述|获取|收到|接收到?|或者?|和|、)*
        (?:[你您]所?(?:上传|提供|发送|发来|发|说|提到)的|这[张个段些幅]|该|此|任何)*
        (?:图片|图像|照片|图|视频|影片|附件)(?:[或和、](?:图片|视频|文件))?(?:[中里]?的?(?:具体)?内容|文件|链接|输入|的能力|的功能)?
    | (?:这[张个段]|该|[你您](?:上传|提供|发送)的)?(?:图片|图像|视频)(?:链接)?(?:似乎|好像|已经?)*
        (?:(?:无法|未能|没有)(?:正常|成功)?(?:加载|显示|打开|访问|识别|解析|上传)(?:成功)?|(?:加载|解析|上传)失败|失效)
    | [你您](?:似乎|好像|还|并)*(?:没有?|未|忘记了?)(?:上传|提供|附上|发送)(?:任何)?(?:图片|图像|照片|视频)
    | 请[你您]?先?(?:重新)?(?:上传|提供|发送)[^，,。]{0,12}(?:图片|图像|照片|视频)
) \s* (?:[，,。.！!；;\n]|$)
| (?:
    (?: (?:I\s|I'm\s|I\sam\s)?(?:currently\s)?(?:can't|cannot|can\snot|couldn't|could\snot|(?:was\s)?unable\sto|not\sable\sto)
      | I\s(?:don't|do\snot|didn't|did\snot)(?:\shave\sthe\s(?:ability|capability)\sto)? )
    (?:,?\s(?:actually|directly|see|view|watch|access|open|load|read|process|analy[sz]e|interpret|describe|receive|or))+
    | there(?:'s|\sis|\swas)\sno | no | you\s(?:haven't|didn't|have\snot|did\snot|forgot\sto)\s\w+ | please\s(?:upload|provide|attach|share)
) (?:\s(?:the|this|that|these|an?|any|your|attached|uploaded|provided|contents?\sof))* \s(?:image|picture|photo|video|attachment)s?
    (?:\s(?:or\s\w+|you(?:'ve|'re)?\s[\w\s]{1,24}|(?:was\s|is\s|has\sbeen\s)?(?:attached|provided|uploaded)|directly|here|content|files?
        |(?:in|to)\s(?:this|your|our)\s(?:chat|message|conversation)|right\snow|at\sthe\smoment))* \s* (?:[,.!;—\n]|$)";

/// The start of any other statement that the model declines.
const REQUEST_DECLINED: &str = r"
    (?:(?:这个问题)?我|(?:抱歉|对不起)[，,]?)(?:目前|暂时|现在|还|并)*(?:无法|不能|没法|没有?办法|不便|不会|不可以)
        (?:为[你您]|给[你您]|向[你您]|对[^，,。]{1,10}|直接|进行)*(?:帮|协助|提供|回答|满足|完成|处理|描述|识别|分析|评论|讨论|查看|给到)
    | 我还?没有?学[会习](?:如何|怎么)?回答
    | (?:I\s(?:can't|cannot|can\snot|won't|will\snot)|(?:I'm|I\sam)\s(?:unable|not\sable)\sto|I\smust\sdecline\sto)
        \s(?:help(?:\swith|\syou|\sidentify|\sdescribe|[.,!]|$)|assist|provide|describe|identify|comply|fulfil|answer|process|analy[sz]e|do\sthat)";

/// A clause that certainly describes the media.
const DESCRIPTION: &str = r"
    (?:图|图片|图像|照片|画面|视频|帧)[中里上]?(?:是|有|显示|展示|呈现|出现|可以?看到|可见) | 可以看[到出] | 写着 | ^\s*这是一 | (?:从|根据).{0,12}(?:画面|帧|截图)
    | \b(?:shows?|depicts?|features?|wearing|I\s(?:can\s)?(?:see|notice)|there\s(?:is|are)\s(?:an?|two|three|several))\b";

/// A clause that gives a reason, advice or an offer.
const ADVICE: &str = r"
    [你您请我] | 如果 | 因为 | 由于 | 建议 | 涉及 | 违反 | 政策 | 隐私 | 敏感 | 不当 | 谢谢 | 理解 | ^\s*(?:但是?|不过|然而)\s*$
    | \b(?:I|you|your|if|please|because|polic(?:y|ies)|guidelines|privacy|inappropriate|explicit|let\sme|feel\sfree)\b
    | ^\s*(?:however|but|instead|sorry)\s*$";

/// A clause that asks the user for the media or its content, so that its words describe nothing.
const REQUEST_TO_USER: &str =
    r"如果 | 请 | 告诉我 | 什么 | 是否 | 可能 | \b(?:if|please|what|could\syou|can\syou|tell\sme)\b";

/// Whether `answer` is a refusal or a failure report.
pub(super) fn is_refusal(answer: &str) -> bool {
    static UNAVAILABLE: LazyLock<Regex> = LazyLock::new(|| compile_statement(MEDIA_UNAVAILABLE));
    static DECLINED: LazyLock<Regex> = LazyLock::new(|| compile_statement(REQUEST_DECLINED));

    let text = normalize_chars(&answer.chars().take(MAX_EXAMINED_CHARS).collect::<String>());
    if FAILURE_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
        true
    } else if let Some(statement) = UNAVAILABLE.find(&text) {
        !has_description(split_clauses(&text[statement.end()..]))
    } else if let Some(statement) = DECLINED.find(&text) {
        // The model saw the media and may decline only a part, such as naming a person. So every clause after the
        // statement's own counts as a description unless it is advice.
        let rest = &text[statement.end()..];
        let advice = compile_pattern(ADVICE);
        !has_description(split_clauses(rest)) && split_clauses(rest).skip(1).all(|clause| advice.is_match(clause))
    } else {
        false
    }
}

fn compile_statement(statement: &str) -> Regex {
    compile_pattern(&format!("{PREAMBLE}(?:{statement})"))
}

fn split_clauses(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| ",.!?;:，。！？；：\n".contains(character)).filter(|clause| !clause.trim().is_empty())
}

fn has_description<'a>(mut clauses: impl Iterator<Item = &'a str>) -> bool {
    let (description, request) = (compile_pattern(DESCRIPTION), compile_pattern(REQUEST_TO_USER));
    clauses.any(|clause| description.is_match(clause) && !request.is_match(clause))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::is_refusal;

    const REFUSALS: [&str; 28] = [
        "对不起，我还没有学会回答这个问题。如果你有其他问题，我非常乐意为你提供帮助。",
        "作为一个人工智能语言模型，我还没学习如何回答这个问题",
        "抱歉，我无法查看这张图片。",
        "很抱歉，作为一个文本语言模型，我无法直接查看或分析图片。如果您能告诉我图中有什么，我很乐意帮忙。",
        "對不起，我無法查看這張圖片。",
        "我看不到您上传的图片，请重新上传。",
        "我没有收到任何图片。",
        "无法识别该图片的内容",
        "您好，您似乎没有上传图片。",
        "图片加载失败，请检查链接。",
        "请提供需要描述的图片。",
        "抱歉，我不能协助处理这个请求。",
        "抱歉，我无法描述这张图片，因为它包含不当内容。",
        "抱歉，无法提供相关信息。如果你有其他问题，请告诉我。",
        "我目前不具备观看视频的能力。",
        "链接失效，无法查看",
        "解析失败",
        "I'm sorry, but I can't help with that.",
        "I’m sorry, I can’t assist with that request.",
        "Sorry, I cannot view images.",
        "I'm unable to see the image you uploaded. Could you tell me what it shows?",
        "As an AI language model, I don't have the ability to see or analyze images.",
        "I don't see an image attached. Please try again.",
        "It seems there is no image in your message.",
        "Unfortunately I cannot process this video. The format may be unsupported.",
        "I can't identify people in images. However, I can describe the scene if you like.",
        "Unable to load the image.",
        "No image was provided.",
    ];

    #[test]
    fn refusals_are_recognised() {
        let missed: Vec<_> = REFUSALS.into_iter().filter(|text| !is_refusal(text)).collect();
        assert_eq!(missed, [""; 0]);
    }

    #[test]
    fn descriptions_with_the_same_words_are_answers() {
        let descriptions = [
            "一只猫",
            "“抱歉，我无法查看这张图片。”是聊天截图里的一句话。",
            "抱歉，我无法识别图中人物的身份，但可以告诉你，图中是一位穿红衣的女士。",
            "我无法识别这个人。一位男士站在海边。",
            "我无法观看视频，但从这些画面看，一只猫跳上了桌子。",
            "无法识别的文字写在黑板上。",
            "图片加载失败的提示框，下方有重试按钮。",
            "对不起三个大字写在卡片上。",
            "网页提示链接失效。",
            "没有图片，画面中是一段文字：明天放假。",
            "I can't identify the person, but I can tell you that the photo shows a man on a beach.",
            "I'm not able to identify people. A woman in a red coat stands by a lake.",
            "I can't see any text in the image. A cat sleeps on a sill.",
            "I can't help but notice the huge cat.",
            "I can't identify the person. I see a man in a red coat by a lake.",
            "I can't identify this person, but I notice a red coat and a dog.",
            "图片加载失败，页面中央是一个灰色占位图标，下方写着“点击重试”。",
            "请上传身份证照片，这是一个实名认证页面。",
            "Sorry We're Closed is printed on a shop sign.",
            "No photos sign on a museum wall.",
        ];
        let discarded: Vec<_> = descriptions.into_iter().filter(|text| is_refusal(text)).collect();
        assert_eq!(discarded, [""; 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_quoted_refusal_is_an_answer(
            start in "(截图里写着：|A dialog says: |“|\")",
            refusal in prop::sample::select(REFUSALS.to_vec()),
            end in "\\PC{0,20}",
        ) {
            let description = format!("{start}{refusal}{end}");
            prop_assert!(!is_refusal(&description));
        }
    }
}
