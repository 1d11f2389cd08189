//! List numbers in the formats that Word names.

mod counters;

use office_oxide::docx::NumberFormat;

pub use self::counters::ListCounters;

const CHINESE_DIGITS: [char; 10] = ['零', '一', '二', '三', '四', '五', '六', '七', '八', '九'];
const HEAVENLY_STEMS: [char; 10] = ['甲', '乙', '丙', '丁', '戊', '己', '庚', '辛', '壬', '癸'];
const ROMAN_NUMERALS: [(u32, &str); 13] = [
    (1000, "M"),
    (900, "CM"),
    (500, "D"),
    (400, "CD"),
    (100, "C"),
    (90, "XC"),
    (50, "L"),
    (40, "XL"),
    (10, "X"),
    (9, "IX"),
    (5, "V"),
    (4, "IV"),
    (1, "I"),
];

/// Writes `number` in `format`. A format or a number that has no other spelling here is decimal.
pub fn format_ordinal(format: &NumberFormat, number: u32) -> String {
    match (format, number) {
        (NumberFormat::None | NumberFormat::Bullet, _) => String::new(),
        (NumberFormat::LowerLetter, 1..1000) => format_letters(number),
        (NumberFormat::UpperLetter, 1..1000) => format_letters(number).to_uppercase(),
        (NumberFormat::LowerRoman, 1..4000) => format_roman(number).to_lowercase(),
        (NumberFormat::UpperRoman, 1..4000) => format_roman(number),
        (NumberFormat::Other(name), 1..1000) if name.contains("Counting") => format_chinese(number),
        (NumberFormat::Other(name), 1..=10) if name == "ideographTraditional" => {
            HEAVENLY_STEMS[number as usize - 1].into()
        }
        (NumberFormat::Other(name), 1..=20) if name.starts_with("decimalEnclosedCircle") => {
            ('①'..='⑳').skip(number as usize - 1).take(1).collect()
        }
        (NumberFormat::Other(name), _) if name == "decimalZero" => format!("{number:02}"),
        _ => number.to_string(),
    }
}

/// After `z`, Word continues with `aa`, `bb` and so on.
fn format_letters(number: u32) -> String {
    char::from(b'a' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26) as usize)
}

fn format_roman(mut number: u32) -> String {
    let mut text = String::new();
    for (value, numeral) in ROMAN_NUMERALS {
        text += &numeral.repeat((number / value) as usize);
        number %= value;
    }
    text
}

fn format_chinese(number: u32) -> String {
    let [hundreds, tens, ones] = [100, 10, 1].map(|unit| CHINESE_DIGITS[(number / unit % 10) as usize]);
    let text = match number {
        ..10 => ones.to_string(),
        10..20 => format!("十{ones}"),
        20..100 => format!("{tens}十{ones}"),
        _ if tens == '零' => format!("{hundreds}百零{ones}"),
        _ => format!("{hundreds}百{tens}十{ones}"),
    };
    text.trim_end_matches('零').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinals_are_spelled_as_word_shows_them() {
        let chinese = NumberFormat::Other("chineseCountingThousand".to_owned());
        let spelled = [3, 10, 12, 20, 100, 105, 110].map(|number| format_ordinal(&chinese, number));
        assert_eq!(spelled, ["三", "十", "十二", "二十", "一百", "一百零五", "一百一十"]);
        assert_eq!(format_ordinal(&NumberFormat::LowerRoman, 1994), "mcmxciv");
        assert_eq!(format_ordinal(&NumberFormat::UpperLetter, 28), "BB");
    }
}
