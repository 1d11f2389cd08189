//! Detects a blob's MIME type and file extension from its content.

use std::io::{Read, Seek};

use file_format::FileFormat;

/// A detected file type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FileType {
    pub mime_type: &'static str,
    pub extension: &'static str,
}

/// Whether `head` starts a text file: it has a UTF-16 byte order mark, or none of the WHATWG's binary data bytes.
pub(super) fn is_text(head: &[u8]) -> bool {
    // DOS programs end a text file with Ctrl-Z.
    let head = head.strip_suffix(b"\x1a").unwrap_or(head);
    matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || !head.iter().any(|byte| matches!(byte, 0x00..=0x08 | 0x0b | 0x0e..=0x1a | 0x1c..=0x1f))
}

/// Returns the type of `content`, which starts with `head`. Plain text and unknown formats have none.
pub(super) fn detect_type(head: &[u8], mut content: impl Read + Seek) -> Option<FileType> {
    // The library has no signature for SILK.
    if head.strip_prefix(b"\x02").unwrap_or(head).starts_with(b"#!SILK") {
        return Some(FileType { mime_type: "audio/silk", extension: "silk" });
    }
    let format = match FileFormat::from_reader(&mut content).ok()? {
        FileFormat::ArbitraryBinaryData | FileFormat::Empty => return None,
        FileFormat::CompoundFileBinary => detect_office_stream(content).unwrap_or(FileFormat::CompoundFileBinary),
        format if is_text(head) && !is_plausible_as_text(format, head) => return None,
        format => format,
    };
    // The names that servers, browsers and describers' `media_types` expect, where the library has another.
    let (mime_type, extension) = match format {
        FileFormat::AnimatedPortableNetworkGraphics => ("image/png", "png"),
        FileFormat::AppleItunesAudio | FileFormat::Mpeg4Part14Audio => ("audio/mp4", "m4a"),
        FileFormat::Av1ImageFileFormatSequence => ("image/avif", "avif"),
        FileFormat::HighEfficiencyImageCoding => ("image/heif", "heif"),
        FileFormat::Id3v2 => ("audio/mpeg", "mp3"),
        FileFormat::Matroska3dVideo | FileFormat::MatroskaVideo => ("video/x-matroska", "mkv"),
        FileFormat::MatroskaAudio => ("audio/x-matroska", "mka"),
        FileFormat::Mpeg4Part14 => ("video/mp4", "mp4"),
        FileFormat::OggMultiplexedMedia => ("audio/ogg", "ogg"),
        FileFormat::OggOpus => ("audio/ogg", "opus"),
        FileFormat::TagImageFileFormat => ("image/tiff", "tif"),
        FileFormat::WaveformAudio => ("audio/wav", "wav"),
        format => {
            // The names borrow from the value, so a `'static` name needs the library's own `'static` value.
            let format = FileFormat::from_kind(format.kind()).iter().find(|known| **known == format)?;
            (format.media_type(), format.extension())
        }
    };
    Some(FileType { mime_type, extension })
}

/// Whether a file of `format` can lack binary bytes. Many signatures are also words, such as `MOVI` and `P1`.
fn is_plausible_as_text(format: FileFormat, head: &[u8]) -> bool {
    match format {
        FileFormat::AdaptiveMultiRate
        | FileFormat::ExtensibleMarkupLanguage
        | FileFormat::HypertextMarkupLanguage
        | FileFormat::PortableDocumentFormat
        | FileFormat::Postscript
        | FileFormat::RichTextFormat
        | FileFormat::ShellScript => true,
        // A truncated GIF, unless words or lines follow the signature.
        FileFormat::GraphicsInterchangeFormat => !head.iter().any(u8::is_ascii_whitespace),
        _ => false,
    }
}

/// Identifies an Office 97 file by its main stream, as Office does. Many writers omit the class ID.
fn detect_office_stream(content: impl Read + Seek) -> Option<FileFormat> {
    let compound_file = cfb::CompoundFile::open(content).ok()?;
    let streams = [
        ("WordDocument", FileFormat::MicrosoftWordDocument),
        ("Workbook", FileFormat::MicrosoftExcelSpreadsheet),
        ("Book", FileFormat::MicrosoftExcelSpreadsheet),
        ("PowerPoint Document", FileFormat::MicrosoftPowerpointPresentation),
    ];
    streams.into_iter().find_map(|(name, format)| compound_file.is_stream(name).then_some(format))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use chatdock_testkit::documents::zip;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn detect(content: &[u8]) -> Option<(&'static str, &'static str)> {
        detect_type(content, Cursor::new(content)).map(|found| (found.mime_type, found.extension))
    }

    #[test]
    fn media_formats_have_their_usual_names() {
        for (content, mime_type, extension) in [
            (&b"#!AMR-WB\n\x04\x10"[..], "audio/amr", "amr"),
            (b"\x02#!SILK_V3", "audio/silk", "silk"),
            (b"\0\0\0\x10ftyp3gp4\0\0\0\0", "video/3gpp", "3gp"),
            (b"\0\0\0\x10ftypM4A \0\0\0\0", "audio/mp4", "m4a"),
            (b"\0\0\0\x10ftypisom\0\0\0\0", "video/mp4", "mp4"),
            (b"\xff\xf1\x60\x40\x01", "audio/aac", "aac"),
            (b"ID3\x04\0\0\0\0\0\0", "audio/mpeg", "mp3"),
            (b"RIFF\0\0\0\0WAVE", "audio/wav", "wav"),
            (b"\x1a\x45\xdf\xa3\x87\x42\x82\x84webm", "video/webm", "webm"),
            (b"II*\0\x08\0\0\0", "image/tiff", "tif"),
            (b"\0\0\0\x10ftypavif\0\0\0\0", "image/avif", "avif"),
            (b"\0\0\0\x10ftypheic\0\0\0\0", "image/heif", "heif"),
            (b"\0\0\x01\0\x01\0", "image/vnd.microsoft.icon", "ico"),
            (b"\xff\x0a\x01\0", "image/jxl", "jxl"),
            (b"\x89PNG\r\n\x1a\n", "image/png", "png"),
        ] {
            assert_eq!(detect(content), Some((mime_type, extension)));
        }
    }

    #[test]
    fn documents_are_identified_by_their_parts() {
        let padding = "x".repeat(50_000);
        for (entry, extension) in [
            (("word/document2.xml", ""), "docx"),
            (("xl/workbook.xml", ""), "xlsx"),
            (("ppt/presentation.xml", ""), "pptx"),
            (("mimetype", "application/vnd.oasis.opendocument.text"), "odt"),
            (("mimetype", "application/epub+zip"), "epub"),
            (("notes.txt", ""), "zip"),
        ] {
            assert_eq!(detect(&zip(&[("docProps/app.xml", &padding), entry])).unwrap().1, extension);
        }
        for (stream, extension) in [("WordDocument", "doc"), ("Workbook", "xls"), ("PowerPoint Document", "ppt")] {
            let mut compound_file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
            compound_file.create_stream(stream).unwrap();
            assert_eq!(detect(compound_file.into_inner().get_ref()).unwrap().1, extension);
        }
        assert_eq!(detect(br"{\rtf1 hello}"), Some(("application/rtf", "rtf")));
        assert_eq!(detect(b"%PDF-1.7"), Some(("application/pdf", "pdf")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_that_starts_like_a_signature_has_no_type(
            text in "(BMI|MOVIE|P1|ID3|MZ|true|GIF89a|The free|FLV|OggS|MAC|G),[ -~山]{0,300}\r\n\x1a?",
        ) {
            prop_assert_eq!(detect(text.as_bytes()), None);
            let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            prop_assert_eq!(detect(&utf16), None);
        }
    }
}
