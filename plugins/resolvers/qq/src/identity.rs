//! Tells the attachment's own file from another. NapCat treats a key that it has forgotten as a name to
//! search for, in every chat, and answers with the first hit.

use chatdock_sdk::{Attachment, Blob, Error, MediaKind, Result};

use crate::napcat::Found;

/// What the attachment says of its file.
pub struct Wanted {
    pub key: String,
    pub size: Option<u64>,
    segment: Segment,
}

enum Segment {
    PictureOrVideo,
    Voice,
    File { name: Option<String> },
}

impl Wanted {
    pub fn new(key: String, attachment: &Attachment) -> Self {
        let size = attachment.text(&["file_size"]).and_then(|size| size.parse().ok()).filter(|&size| size > 0);
        let segment = match attachment.kind {
            MediaKind::Audio if !attachment.is_sent_as_file() => Segment::Voice,
            // Only a file's segment has an id.
            _ if attachment.is_sent_as_file() || attachment.text(&["file_id"]).is_some() => {
                Segment::File { name: attachment.text(&["file"]) }
            }
            _ => Segment::PictureOrVideo,
        };
        Self { key, size, segment }
    }

    /// Passes NapCat's answer on, unless it may be about another file.
    pub fn check(&self, found: Found) -> Result<Found> {
        match self.size.zip(found.size()) {
            Some((sent, size)) if sent != size => {
                Err(Error::not_found(format!("NapCat found another file, of {size} bytes and not {sent}")))
            }
            None if self.may_be_a_namesake(&found) => Err(Error::not_found(
                "NapCat may have found another file by its name; pass on the segment's file_size and any file_id",
            )),
            _ => Ok(found),
        }
    }

    fn may_be_a_namesake(&self, found: &Found) -> bool {
        let (name, key) = (found.file_name.to_lowercase(), self.key.to_lowercase());
        // A hit has its path in the place of a link. So has every voice note and file.
        found.url == found.file
            && match &self.segment {
                Segment::PictureOrVideo => true,
                // QQ makes up a voice note's name, so no other file has the very same.
                Segment::Voice => name.contains(&key) && name != key,
                Segment::File { name: sent } => {
                    let is_renamed = sent.as_ref().is_some_and(|sent| !name.is_empty() && sent.to_lowercase() != name);
                    name.contains(&key) || is_renamed
                }
            }
    }
}

/// Refuses a file that is half written, or was replaced since NapCat named it.
pub fn check_size(content: Blob, expected: Option<u64>) -> Result<Blob> {
    match (content.size(), expected) {
        (size, Some(expected)) if size != expected => Err(Error::failed(format!("{size} bytes came, not {expected}"))),
        _ => Ok(content),
    }
}
