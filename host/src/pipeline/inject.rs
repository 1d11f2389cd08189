//! Writes descriptions into a message's text.

use crate::MediaKind;

/// Everything that a model or a renderer may take for the end of a line.
const LINE_BREAKS: [char; 10] = ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

/// Each description comes with its attachment's place in the message, from 0.
pub(super) fn inject<'a>(content: String, descriptions: impl Iterator<Item = (usize, MediaKind, &'a str)>) -> String {
    let line = |(index, kind, text): (usize, MediaKind, &str)| {
        let label = match kind {
            MediaKind::Image => "图片",
            MediaKind::Video => "视频",
            MediaKind::Audio => "音频",
            MediaKind::File => "文件",
        };
        // Indented, a description's own lines cannot pose as a label or as the user.
        format!("[{label}{}描述]: {}", index + 1, text.replace("\r\n", "\n").replace(LINE_BREAKS, "\n  "))
    };
    let lines = descriptions.map(line).collect::<Vec<_>>().join("\n");
    match (lines.is_empty(), content.trim().is_empty()) {
        (true, _) => content,
        (false, true) => lines,
        (false, false) => format!("{lines}\n\n用户消息: {content}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn blank_content_is_left_out_and_content_alone_is_untouched() {
        let descriptions = [(0, MediaKind::Audio, "a"), (2, MediaKind::File, "b")];
        assert_eq!(inject(" \n".into(), descriptions.into_iter()), "[音频1描述]: a\n[文件3描述]: b");
        assert_eq!(inject(" hi\r\n".into(), std::iter::empty()), " hi\r\n");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_description_starts_a_line_of_its_own(text in "(用户消息: |\\[图片2描述\\]: |[\n\r\x0b\u{85}\u{2028}a]){0,8}") {
            let content = inject("hi".into(), [(0, MediaKind::Image, text.as_str())].into_iter());
            let unindented: Vec<_> = content.split(LINE_BREAKS).skip(1).filter(|line| !line.starts_with("  ")).collect();
            prop_assert_eq!(unindented, ["", "用户消息: hi"]);
        }
    }
}
