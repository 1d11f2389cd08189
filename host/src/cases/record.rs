//! Writes a real call down as a case, less its secrets.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::format::{self, Case, CaseFile, Content, Exchange, Expect, Failure, Folder, Json};
use crate::call::{Answer, Secrets, Seen, Sent, Strength};
use crate::error::{bail, error};
use crate::manifest::ContextKey;
use crate::{Blob, CallOptions, Error, EventKind, Host, Input, Output, Plugin, Result, new_file, text};

/// Longer content goes into a file beside the cases.
const INLINE_BYTES: usize = 4 << 10;
/// Headers that are the connection's business, or a credential.
const UNRECORDED: [&str; 7] =
    ["connection", "content-length", "date", "keep-alive", "server", "set-cookie", "transfer-encoding"];
const PRIVACY_NOTICE: &str =
    "Secrets are masked, but names, ids, messages and media are not: review them before you commit or share the file.";

/// A file of cases that a call will be added to.
pub struct Recording {
    path: PathBuf,
    plugin: Plugin,
    host: Host,
    /// Every configured secret. A call's own are masked before the recording sees anything.
    secrets: Secrets,
}

impl Recording {
    /// Checks that the file can take a case of this plugin, as the call may be one that cannot be made twice.
    pub fn new(host: &Host, plugin: &Plugin, path: &Path) -> Result<Self> {
        let (secrets, registry) = (Secrets::default(), host.registry().with_services_of(plugin));
        registry.services().flat_map(|service| service.secrets()).for_each(|secret| secrets.add(secret));
        let recording = Self { path: path.to_owned(), plugin: plugin.clone(), host: host.clone(), secrets };
        recording.existing()?;
        let folder = Path::new(".").join(format::folder_of(path));
        let probe = fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        probe.map_err(|cause| recording.unwritable(&cause))?;
        Ok(recording)
    }

    /// Makes the call, and adds it to the file however it ends. The inner result is the call's.
    pub async fn run(&self, input: Input, options: &CallOptions) -> Result<Result<Output>> {
        let ((witness, seen), (observer, denials)) = (mpsc::channel(), mpsc::channel());
        let mut options =
            options.clone().observe(&[EventKind::Denied], move |event| drop(observer.send(event.text.clone())));
        options.witness = Some(Arc::new(move |seen| drop(witness.send(seen))));

        let mut case = self.blank_case(&options);
        let result = self.host.run(&self.plugin, input.clone(), &options).await;
        match input {
            Input::Arguments(arguments) => case.arguments = Some(self.json(arguments)),
            Input::Content(content) => case.content = Some(self.content(&content).await?),
            // It is seen below, once its credentials are off.
            Input::Attachment(_) => {}
        }
        for seen in seen.try_iter().collect::<Vec<_>>() {
            self.note(&mut case, seen).await?;
        }
        case.expect = self.expect(&result).await?;
        case.expect.denials = denials.try_iter().collect();
        self.note_services(&mut case);
        let contents = describe_contents(&case);
        self.append(case, &contents)?;
        options.emit(self.plugin.name(), EventKind::Warning, Instant::now(), || {
            format!("{} now holds real data: {contents}. {PRIVACY_NOTICE}", self.path.display())
        });
        Ok(result)
    }

    fn blank_case(&self, options: &CallOptions) -> Case {
        let (config, manifest) = (self.host.config(), self.plugin.manifest());
        let folders = manifest.folders.iter().filter_map(|name| {
            let folder = config.folders.get(name)?;
            let remote = folder.remote.clone().unwrap_or_else(|| folder.path.display().to_string());
            Some((name.clone(), Folder { remote: Some(remote), ..Folder::default() }))
        });
        Case {
            name: Spanned::new(0..0, String::new()),
            conversation: options.context.get(ContextKey::Conversation).map(str::to_owned),
            sender: options.context.get(ContextKey::Sender).map(str::to_owned),
            now: SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|now| now.as_secs()),
            arguments: None,
            attachment: None,
            content: None,
            settings: self.masked(config.plugins.get(&manifest.name).cloned().unwrap_or_default()),
            services: Map::new(),
            rows: Default::default(),
            folders: folders.collect(),
            http: Vec::new(),
            expect: Expect::default(),
        }
    }

    async fn note(&self, case: &mut Case, seen: Seen) -> Result<()> {
        match seen {
            Seen::Attachment(attachment) => case.attachment = Some(self.json(attachment)),
            Seen::Exchange(sent, answer) => case.http.push(self.exchange(sent, answer).await?),
            Seen::File { folder, path, content } => {
                case.folders.entry(folder).or_default().files.insert(path, self.content(&content).await?);
            }
            Seen::Rows { table, rows } => {
                let kept = case.rows.entry(table).or_default();
                // Two queries may match the same row, while one query's equal rows are two.
                let mut earlier = kept.clone();
                for mut row in rows.into_iter().map(|row| self.masked(row)) {
                    row.retain(|_, value| !value.is_null());
                    match earlier.iter().position(|other| *other == row) {
                        Some(place) => drop(earlier.swap_remove(place)),
                        None => kept.push(row),
                    }
                }
            }
        }
        Ok(())
    }

    async fn exchange(&self, sent: Sent, answer: Result<Answer>) -> Result<Exchange> {
        let sends = (!sent.body.is_empty()).then(|| Content::Text(self.secrets.mask_text(&sent.body)));
        let exchange = Exchange { request: self.secrets.mask_text(&sent.line), sends, ..Exchange::default() };
        let Answer { status, headers, body } = match answer {
            Ok(answer) => answer,
            Err(error) => return Ok(Exchange { fails: Some(self.failure(&error)), ..exchange }),
        };
        let headers = headers.iter().filter(|(name, _)| !UNRECORDED.contains(&name.as_str()));
        let shown = |value: &http::HeaderValue| self.secrets.mask_text(&String::from_utf8_lossy(value.as_bytes()));
        Ok(Exchange {
            status: Some(status.as_u16()),
            reply_headers: headers.map(|(name, value)| (name.to_string(), shown(value))).collect(),
            reply: Some(self.content(&body).await?),
            ..exchange
        })
    }

    async fn expect(&self, result: &Result<Output>) -> Result<Expect> {
        let (blank, text) = (Expect::default(), |text| Some(self.secrets.mask_text(text)));
        Ok(match result {
            Ok(Output::Description(description)) => Expect { text: text(description), ..blank },
            Ok(Output::Reply(reply)) => {
                let data = (!reply.data.is_null()).then(|| self.json(reply.data.clone()));
                Expect { text: text(&reply.text), data, ended: Some(reply.ended), ..blank }
            }
            Ok(Output::Media(media)) => {
                let content = Some(self.content(&media.content).await?);
                Expect { mime_type: Some(media.mime_type.to_owned()), content, ..blank }
            }
            Err(error) => Expect { error: Some(self.failure(error)), ..blank },
        })
    }

    /// Keeps each provider's settings. Its URL may hold a password, so it is kept only where the call named it.
    fn note_services(&self, case: &mut Case) {
        let attachment = case.attachment.iter().map(|attachment| attachment.0.to_string());
        let named: String = attachment.chain(case.http.iter().map(|exchange| exchange.request.clone())).collect();
        for (name, service) in &self.plugin.grants().services {
            let tables = service.providers.iter().map(|provider| {
                let mut table = self.masked(serde_json::from_str(&provider.settings).unwrap_or_default());
                let url = provider.url.origin().ascii_serialization() + provider.url.path().trim_end_matches('/');
                table.extend(named.contains(&url).then(|| ("url".to_owned(), url.into())));
                table
            });
            let value = match tables.collect::<Vec<_>>().as_slice() {
                [] => false.into(),
                [table] if table.is_empty() => continue,
                [table] => table.clone().into(),
                tables => tables.to_vec().into(),
            };
            case.services.insert(name.clone(), value);
        }
    }

    async fn content(&self, blob: &Blob) -> Result<Content> {
        let bytes = blob.bytes().await?;
        // A short secret turns up by chance in binary data.
        let min_strength = if str::from_utf8(&bytes).is_ok() { Strength::Common } else { Strength::Strong };
        let bytes = self.secrets.mask_bytes(&bytes, min_strength).unwrap_or_else(|| bytes.to_vec());
        if bytes.len() > INLINE_BYTES {
            let (hash, extension) = (hex::encode(&Sha256::digest(&bytes)[..8]), blob.extension().unwrap_or("bin"));
            let name = PathBuf::from(format!("{hash}.{extension}"));
            let written = new_file::replace(&format::folder_of(&self.path).join(&name), &bytes, 0o666);
            return written.map(|()| Content::File(name)).map_err(|cause| self.unwritable(&cause));
        }
        Ok(String::from_utf8(bytes).map_or_else(
            |binary| Content::Base64(base64_simd::STANDARD.encode_to_string(binary.as_bytes())),
            Content::Text,
        ))
    }

    fn failure(&self, error: &Error) -> Failure {
        Failure { kind: error.kind(), message: self.secrets.mask_text(error.message()) }
    }

    fn json(&self, mut json: Value) -> Json {
        self.secrets.mask_strings(&mut json, Strength::Common);
        Json(json)
    }

    fn masked(&self, mut table: Map<String, Value>) -> Map<String, Value> {
        table.values_mut().for_each(|value| _ = self.secrets.mask_strings(value, Strength::Common));
        table
    }

    /// The file's text, and how many cases it has.
    fn existing(&self) -> Result<(String, usize)> {
        let name = self.plugin.name();
        if !self.path.exists() {
            return Ok((format!("plugin = \"{name}\"\n"), 0));
        }
        let (toml, file) = CaseFile::read(&self.path)?;
        if let Some(other) = file.plugin.filter(|other| other != name) {
            let (path, other) = (self.path.display(), text::one_line(&other));
            bail!(InvalidConfig, "{path} holds the cases of plugin {other}; record into another file");
        }
        Ok((toml, file.cases.len()))
    }

    fn append(&self, mut case: Case, contents: &str) -> Result<()> {
        // The folder is what is locked, as the file is replaced.
        let folder = std::path::absolute(&self.path).and_then(|path| fs::File::open(path.parent().unwrap_or(&path)));
        let _lock =
            folder.and_then(|folder| folder.lock().map(|()| folder)).map_err(|cause| self.unwritable(&cause))?;
        let (toml, count) = self.existing()?;
        *case.name.get_mut() = format!("recorded call {}", count + 1);
        let added = toml::to_string(&CaseFile { plugin: None, cases: vec![case] });
        let added = added.map_err(|cause| self.unwritable(&io::Error::other(cause)))?;
        let whole = format!("{}\n\n# Real data: {contents}.\n# {PRIVACY_NOTICE}\n{added}", toml.trim_end());
        if whole.parse::<toml::Table>().is_err() {
            return Err(
                self.unwritable(&io::Error::other("its cases are not [[case]] tables, so none can be appended"))
            );
        }
        // It holds a real chat's data.
        let mode = self.path.metadata().map_or(0o600, |old| old.permissions().mode());
        new_file::replace(&self.path, whole.as_bytes(), mode).map_err(|cause| self.unwritable(&cause))
    }

    fn unwritable(&self, cause: &io::Error) -> Error {
        error!(InvalidConfig, "cannot record into {}: {cause}", self.path.display())
    }
}

/// Lists the kinds of real data in `case`, on one line.
fn describe_contents(case: &Case) -> String {
    let rows = case.rows.iter().map(|(table, rows)| (rows.len(), format!("row(s) of the table {table}")));
    let files = case.folders.iter().map(|(name, folder)| (folder.files.len(), format!("file(s) of the folder {name}")));
    let requests = [(case.http.len(), "HTTP request(s) with their replies".to_owned())];
    let counted = rows.chain(files).chain(requests).filter(|(count, _)| *count > 0);
    let counted = counted.map(|(count, noun)| format!("{count} {noun}"));
    text::one_line(&text::list(["the call's input, context and result".to_owned()].into_iter().chain(counted)))
}
