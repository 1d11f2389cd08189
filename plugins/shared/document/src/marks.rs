//! The bracketed marks that label content, or stand for content that is not read. Like the host's labels, they are Chinese.

/// Precedes a page header.
pub const HEADER: &str = "[页眉] ";
/// Precedes a page footer.
pub const FOOTER: &str = "[页脚] ";
/// Precedes a reviewer's comment.
pub const COMMENT: &str = "[批注] ";
/// Precedes a slide's speaker notes.
pub const SPEAKER_NOTES: &str = "[备注] ";
/// Precedes a chart's data.
pub const CHART: &str = "[图表] ";
/// Precedes a form field's name and value.
pub const FORM_FIELD: &str = "[表单] ";
/// Stands for an embedded object or drawing that is not read.
pub const OBJECT: &str = "[嵌入对象]";
/// Stands for a damaged part.
pub const DAMAGE: &str = "[部分内容已损坏，未能读取]";
/// Stands for glyphs that their font maps to no characters.
pub const UNMAPPED_GLYPHS: &str = "[无法识别的文字]";

const MAX_ALT_TEXT_CHARS: usize = 200;

/// Stands for a picture, with its alternative text if it has any.
pub fn format_picture(alt_text: Option<&str>) -> String {
    match alt_text.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ") {
        text if text.is_empty() => "[图片]".to_owned(),
        text => format!("[图片：{text:.MAX_ALT_TEXT_CHARS$}]"),
    }
}

/// Precedes a comment by `author`.
pub fn format_comment_label(author: Option<&str>) -> String {
    match author.map(str::trim) {
        None | Some("") => COMMENT.to_owned(),
        Some(author) => format!("{COMMENT}{author}："),
    }
}

/// Precedes slide `number`, from 1.
pub fn format_slide_label(number: usize) -> String {
    format!("[幻灯片 {number}]")
}

/// Stands for page `number`, which is mostly a picture.
pub fn format_scanned_page(number: u32) -> String {
    format!("[第{number}页是扫描件或图片，其中的内容未能读取]")
}

/// Precedes the invisible text that an OCR program laid over page `number`.
pub fn format_recognized_page(number: u32) -> String {
    format!("[第{number}页是扫描件，以下是其自带的识别文字，可能有误]")
}

/// Stands for what could not be parsed on page `number`.
pub fn format_damaged_page(number: u32) -> String {
    format!("[第{number}页已损坏，内容未能完整读取]")
}

/// Precedes text that was decoded as `encoding`, but is also plausible as `alternative`.
pub fn format_uncertain_encoding(encoding: &str, alternative: &str) -> String {
    format!("[文本编码不确定：按 {encoding} 读取，也可能是 {alternative}]")
}
