//! An attachment's bytes, with the type that they turn out to have.

use crate::error::bail;
use crate::{Blob, MediaKind, Result, text};

/// A resolved attachment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Media {
    /// Its bytes.
    pub content: Blob,
    /// What they are, broadly.
    pub kind: MediaKind,
    /// The MIME type that they show, else `application/octet-stream`.
    pub mime_type: &'static str,
}

impl Media {
    /// Types bytes. `claimed` counts only where they cannot tell.
    ///
    /// Fails for no bytes, and for an error page in the place of a picture, video or sound.
    pub fn new(content: Blob, claimed: Option<MediaKind>) -> Result<Self> {
        let claimed = claimed.unwrap_or(MediaKind::File);
        if content.size() == 0 {
            bail!(Failed, "the attachment is empty");
        }
        let head = content.head().strip_prefix(b"\xef\xbb\xbf").unwrap_or(content.head()).trim_ascii_start();
        let detected_type = content.mime_type();
        let is_text = content.is_text() && (detected_type == Blob::UNKNOWN_TYPE || detected_type.starts_with("text/"));
        let has = |tag: &str| head.windows(tag.len()).any(|bytes| bytes.eq_ignore_ascii_case(tag.as_bytes()));
        let is_svg = || has("<svg") && !has("html");
        if claimed != MediaKind::File && is_text && !is_svg() {
            let page = String::from_utf8_lossy(head);
            bail!(Failed, "an error page came in place of the {claimed}: {:?}", text::clip(&page, 200));
        }
        let (kind, mime_type) = match (detected_type, claimed) {
            // Recorders put sound alone into these containers.
            ("video/mp4", MediaKind::Audio) => (claimed, "audio/mp4"),
            ("video/webm", MediaKind::Audio) => (claimed, "audio/webm"),
            ("video/3gpp", MediaKind::Audio) => (claimed, "audio/3gpp"),
            ("video/3gpp2", MediaKind::Audio) => (claimed, "audio/3gpp2"),
            (Blob::UNKNOWN_TYPE, _) if !is_text => (claimed, Blob::UNKNOWN_TYPE),
            (mime_type, _) => (MediaKind::from_word(mime_type).unwrap_or(MediaKind::File), mime_type),
        };
        Ok(Self { content, kind, mime_type })
    }

    /// The bytes as a `data:` URL, which unlike a channel's own holds no credential and never expires.
    pub async fn data_url(&self) -> Result<String> {
        let mut url = format!("data:{};base64,", self.mime_type);
        base64_simd::STANDARD.encode_append(self.content.bytes().await?, &mut url);
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MediaKind::{Audio, File, Image};

    fn typed(bytes: &[u8], claimed: MediaKind) -> Option<(MediaKind, &'static str)> {
        Media::new(bytes.to_vec().into(), Some(claimed)).ok().map(|media| (media.kind, media.mime_type))
    }

    #[test]
    fn the_bytes_decide() {
        assert_eq!(typed(b"\x89PNG\r\n\x1a\n", File), Some((Image, "image/png")));
        assert_eq!(typed(b"%PDF-1.7", Image), Some((File, "application/pdf")));
        assert_eq!(typed(b"\x02#!SILK_V3", File), Some((Audio, "audio/silk")));
        assert_eq!(typed(b"\0\0\0\x18ftypmp42\0\0\0\0", Audio), Some((Audio, "audio/mp4")));
        assert_eq!(typed(b"\0\0\0\x10ftyp3gp4\0\0\0\0", Audio), Some((Audio, "audio/3gpp")));
        assert_eq!(typed(b"BMI,age,sex\n22.5,31,F\n", File), Some((File, Blob::UNKNOWN_TYPE)));
        assert_eq!(typed(b"<svg xmlns=''/>", Image).unwrap().0, File);
    }

    #[test]
    fn an_error_page_is_no_picture_but_may_be_a_file() {
        for page in [
            &b"\xef\xbb\xbf\n<!DOCTYPE html><svg>"[..],
            br#"{"retcode":-5503007}"#,
            b"<?xml version='1.0'?><Error/>",
            b"Access denied",
        ] {
            assert_eq!(typed(page, Image), None);
            assert_eq!(typed(page, File).unwrap().0, File);
        }
        assert_eq!(typed(b"", File), None);
    }
}
