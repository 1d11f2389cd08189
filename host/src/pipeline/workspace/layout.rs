//! The names in a workspace: `<session type>/<session id>/<SHA-256>.<extension>`.

use std::time::{Duration, SystemTime};

use file_format::FileFormat;
use sha2::{Digest, Sha256};

use crate::pipeline::{Attachment, WorkspaceContext};
use crate::{Blob, new_file};

/// The bytes of plain text show no format, so the sender's name selects one of these. None is executable.
const TEXT_EXTENSIONS: [&str; 13] =
    ["txt", "csv", "tsv", "json", "jsonl", "md", "log", "yaml", "yml", "toml", "ini", "srt", "vtt"];
const UNKNOWN_EXTENSION: &str = "bin";
/// The extensions of saved files that [`FileFormat`] does not list.
const EXTRA_EXTENSIONS: [&str; 8] = ["ar", "midi", "obj", "par2", "pem", "qcow2", "silk", "tif"];
/// Follows the hash in the name of a pruning lock. It sorts before every attachment with that hash.
pub(super) const LOCK_INFIX: &str = "--pruning-";
/// A temporary file that is younger may belong to a running process.
const TEMPORARY_FILE_LIFETIME: Duration = Duration::from_secs(86_400);

/// A file whose path has a form that chatdock writes. Only its content shows whether chatdock wrote it.
#[derive(Clone)]
pub(crate) struct StoredFile {
    /// `<session type>/<session id>`.
    pub session: String,
    pub name: String,
    /// The hash in an attachment's name. `None` for a temporary file that a killed process left.
    pub sha256: Option<[u8; 32]>,
    pub size: u64,
    pub modified: SystemTime,
}

/// Where an attachment is to be saved.
#[derive(Clone)]
pub(super) struct Destination {
    /// `<session type>/<session id>`.
    pub session: String,
    pub sha256: [u8; 32],
    /// The extension of a new file.
    pub extension: &'static str,
    /// The other extensions that the same bytes may have been saved with.
    pub other_extensions: Vec<&'static str>,
}

impl StoredFile {
    /// `None` if chatdock writes no such name, or the file is a temporary one that may be in use.
    pub(super) fn parse(session: &str, name: &str, size: u64, modified: SystemTime) -> Option<Self> {
        let sha256 = parse_attachment_name(name).map(|(sha256, _)| sha256);
        let is_temporary = new_file::is_partial(name)
            || name.split_once(LOCK_INFIX).is_some_and(|(hash, _)| parse_hash::<32>(hash).is_some());
        let is_abandoned = is_temporary && modified.elapsed().is_ok_and(|age| age > TEMPORARY_FILE_LIFETIME);
        let is_session = session
            .split_once('/')
            .is_some_and(|(session_type, session_id)| is_directory_name(session_type) && is_directory_name(session_id));
        (is_session && (sha256.is_some() || is_abandoned)).then(|| Self {
            session: session.to_owned(),
            name: name.to_owned(),
            sha256,
            size,
            modified,
        })
    }
}

impl Destination {
    pub fn new(session: &WorkspaceContext, content: &Blob, sha256: [u8; 32], attachment: &Attachment) -> Self {
        let (extension, other_extensions) = match content.extension() {
            Some(extension) => (extension, Vec::new()),
            None if content.is_text() => {
                let extension = select_text_extension(attachment);
                let others = TEXT_EXTENSIONS.into_iter().filter(|&other| other != extension);
                (extension, others.chain([UNKNOWN_EXTENSION]).collect())
            }
            None => (UNKNOWN_EXTENSION, Vec::new()),
        };
        let session = format!("{}/{}", encode_id(&session.session_type), encode_id(&session.session_id));
        Self { session, sha256, extension, other_extensions }
    }

    /// [`Self::extension`], then the others.
    pub fn list_extensions(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.extension).chain(self.other_extensions.iter().copied())
    }

    /// `<SHA-256>.<extension>`, or `<SHA-256>-<copy_number>.<extension>` from the second copy on.
    pub fn format_name(&self, extension: &str, copy_number: usize) -> String {
        match copy_number {
            ..=1 => format!("{}.{extension}", hex::encode(self.sha256)),
            _ => format!("{}-{copy_number}.{extension}", hex::encode(self.sha256)),
        }
    }
}

/// The hash and the extension in a name that [`Destination::format_name`] can return.
pub(super) fn parse_attachment_name(name: &str) -> Option<([u8; 32], &str)> {
    let (stem, extension) = name.split_once('.')?;
    let (hash, copy_number) = stem.split_once('-').unwrap_or((stem, "1"));
    let is_number = !copy_number.is_empty() && copy_number.bytes().all(|byte| byte.is_ascii_digit());
    // A copy such as `<SHA-256>.bak` has the right content, but someone else wrote it.
    let is_known = FileFormat::from_extension(extension).iter().any(|format| format.extension() == extension)
        || TEXT_EXTENSIONS.contains(&extension)
        || EXTRA_EXTENSIONS.contains(&extension);
    Some((parse_hash(hash).filter(|_| is_number && is_known)?, extension))
}

/// The directory of a session that an operator names, by its ids or by its directory as `workspace list` prints it.
pub(super) fn resolve_session_directory(session: &WorkspaceContext) -> String {
    let resolve = |id: &str| if is_directory_name(id) { id.to_owned() } else { encode_id(id) };
    format!("{}/{}", resolve(&session.session_type), resolve(&session.session_id))
}

/// Whether `name` has a form that [`encode_id`] returns.
pub(super) fn is_directory_name(name: &str) -> bool {
    match name.rsplit_once("_.") {
        Some((readable, hash)) => readable.chars().all(is_plain) && parse_hash::<16>(hash).is_some(),
        None => is_plain_id(name),
    }
}

/// A name that no other id has, on a file system that ignores letter case too. A plain id is its own name;
/// any other gets its hash after a dot, which a plain one never holds.
fn encode_id(id: &str) -> String {
    if is_plain_id(id) {
        return id.to_owned();
    }
    let readable: String =
        id.to_ascii_lowercase().chars().take(32).map(|c| if is_plain(c) { c } else { '_' }).collect();
    format!("{readable}_.{}", &hex::encode(Sha256::digest(id))[..32])
}

fn is_plain_id(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.chars().all(is_plain)
}

fn is_plain(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || "_-@".contains(c)
}

/// Reads lowercase hexadecimal only.
fn parse_hash<const BYTES: usize>(text: &str) -> Option<[u8; BYTES]> {
    let mut hash = [0; BYTES];
    hex::decode_to_slice(text, &mut hash).ok()?;
    (hex::encode(hash) == text).then_some(hash)
}

/// From the attachment's name, else from its MIME type, else `txt`.
fn select_text_extension(attachment: &Attachment) -> &'static str {
    let by_name = |field| {
        let (_, claimed) = attachment.text(field)?.rsplit_once('.')?;
        TEXT_EXTENSIONS.into_iter().find(|extension| extension.eq_ignore_ascii_case(claimed))
    };
    let by_mime_type = || {
        let claimed: mime_guess::Mime = attachment.text("mime_type")?.parse().ok()?;
        let is_claimed = |extension: &&str| mime_guess::from_ext(extension).first_raw() == Some(claimed.essence_str());
        TEXT_EXTENSIONS.into_iter().find(is_claimed)
    };
    by_name("name").or_else(|| by_name("file_name")).or_else(by_mime_type).unwrap_or(TEXT_EXTENSIONS[0])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

        #[test]
        fn two_ids_never_share_a_directory_and_none_leaves_its_parent(a in "[aA./_ 好]{0,3}", b in "[aA./_ 好]{0,3}") {
            let name = encode_id(&a);
            prop_assert_eq!(name.eq_ignore_ascii_case(&encode_id(&b)), a == b);
            prop_assert!(is_directory_name(&name) && !name.starts_with('.') && !name.contains(['/', '\\']));
        }

        #[test]
        fn every_saved_name_is_recognized(
            signature in prop::sample::select(vec![
                &b""[..], b"a,b", b"%PDF-1.7", b"GIF89a", b"#!SILK_V3", b"#!AMR\n", b"PK\x03\x04", b"<html>", b"<?xml ",
                b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", b"{\\rtf1", b"#!/bin/sh\n",
            ]),
            tail in prop::collection::vec(any::<u8>(), 0..16),
            name in "[a./ 好]{0,3}(\\.(CSV|md|exe|py))?",
            sha256: [u8; 32],
            copy_number in 1..4_usize,
        ) {
            let session = WorkspaceContext { session_id: name.clone(), session_type: "group".to_owned() };
            let content = Blob::from([signature, &tail].concat());
            let destination = Destination::new(&session, &content, sha256, &json!({"name": name}).into());
            let name = destination.format_name(destination.extension, copy_number);
            let file = StoredFile::parse(&destination.session, &name, 0, SystemTime::now());
            prop_assert_eq!(file.and_then(|file| file.sha256), Some(sha256));
        }
    }
}
