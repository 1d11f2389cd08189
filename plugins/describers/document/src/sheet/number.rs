//! Numbers in their cell's format. Dates are in ISO form, which no reader's locale changes.

use std::collections::HashMap;

use office_oxide::xlsx::DateTimeValue;
use office_oxide::xlsx::date::{is_date_format_id, is_date_format_string};
use office_oxide::xlsx::numfmt::builtin_format_code;
use ssfmt::{FormatOptions, NumberFormat};

const ELAPSED_TIME_FORMAT_ID: u32 = 46;

pub struct NumberFormatter {
    is_1904: bool,
    formats: HashMap<String, Option<NumberFormat>>,
}

impl NumberFormatter {
    /// `is_1904` is whether the workbook counts days from 1904.
    pub fn new(is_1904: bool) -> Self {
        Self { is_1904, formats: HashMap::new() }
    }

    /// Writes `number` in the workbook's `custom_code`, else in the built-in format `format_id`.
    pub fn format(&mut self, number: f64, format_id: u32, custom_code: Option<&str>) -> String {
        let is_duration = custom_code.map_or(format_id == ELAPSED_TIME_FORMAT_ID, |code| {
            ["[h]", "[hh]", "[m]", "[mm]", "[s]", "[ss]"].iter().any(|unit| code.to_ascii_lowercase().contains(unit))
        });
        // The code without its quoted and bracketed parts.
        let parts = custom_code.or_else(|| builtin_format_code(format_id)).unwrap_or_default().split(['"', '[', ']']);
        let symbols = parts.step_by(2).collect::<String>().to_ascii_lowercase();
        // East Asian versions of Excel write the weekday as `aaa`.
        let has_day = symbols.contains('d') || symbols.contains("aaa");
        let is_date =
            symbols.contains("aaa") || custom_code.map_or_else(|| is_date_format_id(format_id), is_date_format_string);
        let is_time = symbols.contains(':') && !has_day && !symbols.contains('y');
        let text = if symbols == ";;;" {
            Some(String::new())
        } else if is_duration || (is_date && (number < 1.0 || is_time)) {
            let fraction = symbols.split_once("s.").map_or("", |(_, fraction)| fraction);
            Some(format_duration(number, fraction.bytes().take(3).take_while(|&digit| digit == b'0').count()))
        } else if is_date {
            let is_month = symbols.contains('y') && symbols.contains('m') && !has_day;
            DateTimeValue::from_serial(number, self.is_1904)
                .map(|date| if is_month { format!("{}-{:02}", date.year, date.month) } else { format_date(date) })
        } else {
            custom_code.or_else(|| builtin_format_code(format_id)).and_then(|code| self.apply_code(number, code))
        };
        text.unwrap_or_else(|| format_general(number))
    }

    fn apply_code(&mut self, number: f64, code: &str) -> Option<String> {
        // The library shortens a long number in these formats to its scientific form, as a narrow column would.
        if code.eq_ignore_ascii_case("General") || code == "@" || !number.is_finite() {
            return None;
        }
        let format =
            self.formats.entry(code.to_owned()).or_insert_with(|| NumberFormat::parse(&normalize_escapes(code)).ok());
        let text = format.as_ref()?.try_format(number, &FormatOptions::default()).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// East Asian versions of Excel escape a character with `!`, which the library does not know.
fn normalize_escapes(code: &str) -> String {
    let normalize = |(index, part): (usize, &str)| {
        if index % 2 == 0 { part.replace("\\!", "\"!\"").replace("!.", "\\.") } else { part.to_owned() }
    };
    code.split('"').enumerate().map(normalize).collect::<Vec<_>>().join("\"")
}

/// Excel keeps 15 digits, and so shows 0.1 + 0.2 as 0.3.
fn format_general(number: f64) -> String {
    match number.to_string() {
        text if text.len() <= 15 => text,
        _ => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
    }
}

/// `decimal_count` is the number of digits after the seconds, at most 3.
fn format_duration(days: f64, decimal_count: usize) -> String {
    let ticks_per_second = 10u64.pow(decimal_count as u32);
    let ticks = (days * 86_400.0 * ticks_per_second as f64).round() as i64;
    let (sign, ticks) = (if ticks < 0 { "-" } else { "" }, ticks.unsigned_abs());
    let seconds = ticks / ticks_per_second;
    let text = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if decimal_count == 0 { text } else { format!("{text}.{:0decimal_count$}", ticks % ticks_per_second) }
}

fn format_date(DateTimeValue { year, month, day, hour, minute, second, .. }: DateTimeValue) -> String {
    match (hour, minute, second) {
        (0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
        _ => format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_shown_as_excel_shows_them() {
        for (number, format_id, custom_code, expected) in [
            (0.15, 9, None, "15%"),
            (1234.5, 4, None, "1,234.50"),
            (123456789012345.0, 0, None, "123456789012345"),
            (45306.0, 31, None, "2024-01-15"),
            (45306.5, 164, Some("yyyy\"年\"m\"月\"d\"日\" h:mm"), "2024-01-15 12:00:00"),
            (1.5, 46, None, "36:00:00"),
            (62.57 / 86_400.0, 164, Some("mm:ss.00"), "00:01:02.57"),
            (1.0, 164, Some("h:mm"), "24:00:00"),
            (45292.0, 164, Some("aaaa"), "2024-01-01"),
            (45292.0, 164, Some("yyyy\"年\"m\"月\""), "2024-01"),
            (777.0, 164, Some(";;;"), ""),
            (501.0, 164, Some("00000"), "00501"),
            (-1234.5, 164, Some("[$¥-804]#,##0.00"), "-¥1,234.50"),
            (123456.0, 164, Some("0!.0,\"万\""), "12.3万"),
            (123456.0, 164, Some("0\\.0,\"万\""), "12.3万"),
            (12.0, 164, Some("[DBNum2][$-804]General"), "12"),
        ] {
            assert_eq!(NumberFormatter::new(false).format(number, format_id, custom_code), expected, "{custom_code:?}");
        }
    }
}
