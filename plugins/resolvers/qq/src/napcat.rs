//! NapCat's file actions, over its HTTP server.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use chatdock_sdk::http::{self, Response};
use chatdock_sdk::serde_json::{self, Value};
use chatdock_sdk::{Blob, BlobWriter, Error, ErrorKind, Result, files, json};
use serde::Deserialize;

use crate::link::{BROWSER_HEADERS, Link};

/// Where the operator has mounted NapCat's own files.
pub const FOLDER: &str = "napcat";
const READ_BYTES: usize = 256 << 10;

/// NapCat answers a failed action with HTTP 200.
#[derive(Deserialize)]
struct Envelope<T> {
    retcode: i64,
    data: Option<T>,
    #[serde(default)]
    message: String,
}

/// A file that NapCat has.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Found {
    /// A path on NapCat's machine.
    pub file: String,
    /// A fresh link, or the path again.
    pub url: String,
    pub file_name: String,
    pub base64: Option<String>,
    file_size: Value,
}

/// One envelope of a stream download.
#[derive(Deserialize)]
struct Packet {
    data: Option<String>,
    total_bytes: Option<u64>,
}

impl Found {
    /// The size of the original, if NapCat knows it.
    pub fn size(&self) -> Option<u64> {
        self.file_size.as_u64().or_else(|| self.file_size.as_str()?.parse().ok()).filter(|&size| size > 0)
    }
}

impl<T> Envelope<T> {
    fn open(self) -> Result<T> {
        let kind = if self.message.contains("not found") { ErrorKind::NotFound } else { ErrorKind::Failed };
        let refusal = || Error::new(kind, format!("NapCat answered {:?} (retcode {})", self.message, self.retcode));
        self.data.filter(|_| self.retcode == 0).ok_or_else(refusal)
    }
}

pub fn get_file(key: &str, time: Duration) -> Result<Found> {
    find("get_file", &json!({ "file": key }), time)
}

pub fn get_record(key: &str, time: Duration) -> Result<Found> {
    find("get_record", &json!({ "file": key, "out_format": "wav" }), time)
}

/// Has NapCat download a link into the shared folder.
pub fn download_file(link: &Link, time: Duration) -> Result<Blob> {
    let headers = BROWSER_HEADERS.map(|(name, value)| format!("{name}={value}"));
    files::open(FOLDER, &find("download_file", &json!({ "url": link.url(), "headers": headers }), time)?.file)
}

/// The reply waits in the host, and only one chunk of it is here at a time.
pub fn stream(key: &str, time: Duration) -> Result<Blob> {
    let reply = act("download_file_stream", &json!({ "file": key }), time)?.body;
    let mut content = BlobWriter::new();
    for line in BufReader::with_capacity(READ_BYTES, reply.reader()).lines() {
        let line = line?;
        if line.is_empty() {
            continue;
        }
        let packet = serde_json::from_str::<Envelope<Packet>>(&line)?.open()?;
        if let Some(chunk) = packet.data {
            append(&mut content, chunk)?;
        }
        if packet.total_bytes.is_some() {
            return crate::identity::check_size(content.finish()?, packet.total_bytes);
        }
    }
    Err(Error::new(ErrorKind::Unavailable, "the stream ended before the file did"))
}

pub fn decode(base64: String) -> Result<Blob> {
    let mut content = BlobWriter::new();
    append(&mut content, base64)?;
    content.finish()
}

fn append(content: &mut BlobWriter, base64: String) -> Result<()> {
    let mut buffer = base64.into_bytes();
    let bytes = base64_simd::forgiving_decode_inplace(&mut buffer);
    Ok(content.write_all(bytes.map_err(|_| Error::failed("NapCat's base64 is damaged"))?)?)
}

fn find(action: &str, parameters: &Value, time: Duration) -> Result<Found> {
    act(action, parameters, time)?.json::<Envelope<Found>>()?.open()
}

fn act(action: &str, parameters: &Value, time: Duration) -> Result<Response> {
    let response = http::post(format!("http://napcat.service/{action}")).json(parameters)?.timeout(time).send()?;
    response.success().map_err(|error| match error.kind() {
        ErrorKind::Denied => error.context("NapCat refused services.napcat.token"),
        _ => error,
    })
}
