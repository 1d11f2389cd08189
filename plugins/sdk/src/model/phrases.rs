//! Helpers for the patterns that recognise a model's stock phrases.

use regex_lite::Regex;

/// The traditional forms of the characters in the patterns, and the typographic apostrophe.
const VARIANT_CHARS: &str = "無圖視頻對為個語並沒這該張讀訪問識別處開載幫協請傳發檔遺們雖過顯議內損壞鏈連據從來級簡\
                             謝觀訂閱點讚贊轉賞鏡與欄歡優獨劇場區願製譯組編聽見詞關鈴鐺記網術後裡裏畫說暫時備麼’";
/// The replacement for each of `VARIANT_CHARS`.
const STANDARD_CHARS: &str = "无图视频对为个语并没这该张读访问识别处开载帮协请传发档遗们虽过显议内损坏链连据从来级简\
                              谢观订阅点赞赞转赏镜与栏欢优独剧场区愿制译组编听见词关铃铛记网术后里里画说暂时备么'";

/// Replaces variant characters, so that each pattern needs only one spelling.
pub(super) fn normalize_chars(text: &str) -> String {
    let normalize_char = |character: char| {
        let index = VARIANT_CHARS.chars().position(|variant| variant == character);
        index.and_then(|index| STANDARD_CHARS.chars().nth(index)).unwrap_or(character)
    };
    text.chars().map(normalize_char).collect()
}

/// Compiles a constant pattern. Whitespace in it is ignored, and so is ASCII letter case.
pub(super) fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?xi){pattern}")).expect("the patterns are constants that the unit tests compile")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variant_has_a_replacement() {
        assert_eq!(normalize_chars(VARIANT_CHARS), STANDARD_CHARS);
    }
}
