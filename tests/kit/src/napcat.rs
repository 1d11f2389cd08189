//! A fake NapCat, and QQ's download servers behind a fake proxy, so that their real names are never looked up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use serde_json::{Value, json};
use url::Url;

use crate::{Received, Response, Server, media, respond};

/// The token that it takes.
pub const TOKEN: &str = "fake-napcat-token";
/// Its data folder, as its own container sees it.
pub const REMOTE: &str = "/app/.config/QQ";
/// The `rkey` of a link that works.
pub const FRESH: &str = "CAQFRESH";
/// The `rkey` of a link that has expired.
pub const STALE: &str = "CAQSTALE";

const CDN_HOST: &str = "multimedia.nt.qq.com.cn";
const CHUNK_BYTES: usize = 65_536;

/// A file that QQ has.
#[derive(Clone)]
pub struct File {
    /// Its name, which is also its id in links.
    pub name: String,
    /// Its bytes.
    pub content: Bytes,
    /// Whether it is a picture or a video, which alone get a fresh link.
    pub has_link: bool,
    /// What `get_record` converts it to.
    pub converted: Option<Vec<u8>>,
}

/// How one NapCat is set up. The default is a recent release in a container of its own.
#[derive(Clone, Default)]
pub struct NapCat {
    /// The files whose keys it has in memory, by key.
    pub known: BTreeMap<String, File>,
    /// The files that only a search by name finds.
    pub searchable: Vec<File>,
    /// `enableLocalFile2Url`.
    pub base64: bool,
    /// A release before 4.8.115, with no stream download.
    pub old: bool,
    /// Where its data folder is on this machine.
    pub disk: Option<PathBuf>,
    /// Whether its fresh links are https, which the [`proxy`] cannot serve.
    pub https: bool,
    /// An action that never answers.
    pub stalls_on: Option<&'static str>,
    /// Whether only the first request for `stalls_on` stalls, as while QQ downloads the file.
    pub stalls_once: bool,
    /// What QQ's servers have, for `download_file`.
    pub cdn: Cdn,
}

/// QQ's download servers.
#[derive(Clone, Default)]
pub struct Cdn {
    /// What they have.
    pub files: Vec<File>,
    /// Whether they say that a link has expired with status 200, in place of 400.
    pub expired_is_ok: bool,
}

impl File {
    /// A picture or a video.
    pub fn picture(name: &str, content: impl Into<Bytes>) -> Self {
        Self { name: name.to_owned(), content: content.into(), has_link: true, converted: None }
    }

    /// A file that was sent as one.
    pub fn document(name: &str, content: impl Into<Bytes>) -> Self {
        Self { has_link: false, ..Self::picture(name, content) }
    }

    /// A voice note, which is SILK until it is converted.
    pub fn voice(name: &str, converted: Vec<u8>) -> Self {
        Self { converted: Some(converted), ..Self::document(name, &b"\x02#!SILK_V3\x0c\0voice"[..]) }
    }
}

/// The link to a file on QQ's servers.
pub fn link(name: &str, rkey: &str) -> String {
    format!("http://{CDN_HOST}/download?appid=1407&fileid={name}&rkey={rkey}")
}

/// A proxy for `HTTP_PROXY` and `HTTPS_PROXY`. It answers for QQ's servers, and for `napcat` under any other
/// name. A tunnel is dropped as soon as it is open, which breaks off the TLS handshake.
pub fn proxy(napcat: NapCat) -> Server {
    Server::answering(move |request| match (request.method.as_str(), request.header("host")) {
        ("CONNECT", _) => Response::default(),
        (_, CDN_HOST) => napcat.cdn.answer(request),
        _ => napcat.answer(request),
    })
}

impl Cdn {
    /// What a request for a link gets.
    pub fn answer(&self, request: &Received) -> Response {
        let (status, body) = self.serve(&request.query);
        respond::bytes(status, "application/octet-stream", body)
    }

    fn serve(&self, query: &BTreeMap<String, String>) -> (u16, Bytes) {
        let complaint = |status, retcode: i32, retmsg| {
            (status, json!({"retcode": retcode, "retmsg": retmsg, "retryflag": 0}).to_string().into())
        };
        let file = self.files.iter().find(|file| query.get("fileid") == Some(&file.name));
        match (query.get("rkey").map(String::as_str), file) {
            (None, _) => complaint(400, -5_503_010, "invalid rkey"),
            (Some(FRESH), Some(file)) => (200, file.content.clone()),
            _ => complaint(if self.expired_is_ok { 200 } else { 400 }, -5_503_007, "download url has expired"),
        }
    }
}

impl NapCat {
    /// One that has just received `file`, under its name.
    pub fn with(file: File) -> Self {
        let cdn = Cdn { files: vec![file.clone()], ..Cdn::default() };
        Self { known: [(file.name.clone(), file)].into(), cdn, ..Self::default() }
    }

    /// Starts its HTTP server.
    pub fn start(self) -> Server {
        let napcat = Arc::new(self);
        let has_stalled = AtomicBool::new(false);
        Server::start(move |request| {
            let napcat = Arc::clone(&napcat);
            let stalls = napcat.stalls_on == request.path.strip_prefix('/')
                && !(napcat.stalls_once && has_stalled.swap(true, Ordering::SeqCst));
            async move {
                if stalls {
                    std::future::pending::<()>().await;
                }
                napcat.answer(&request)
            }
        })
    }

    fn answer(&self, request: &Received) -> Response {
        if request.header("authorization") != format!("Bearer {TOKEN}") {
            return respond::json(403, json!({"message": "token verify failed!"}));
        }
        let parameters = request.json();
        let key = parameters["file"].as_str().or(parameters["file_id"].as_str()).unwrap_or_default();
        let data = match &request.path[1..] {
            "get_file" | "get_image" => self.get_file(key),
            "get_record" => self.get_record(key, parameters["out_format"].as_str()),
            "download_file" => self.download_file(parameters["url"].as_str().unwrap_or_default()),
            "download_file_stream" if !self.old => return self.stream(key),
            action => Err(format!("不支持的Api {action}")),
        };
        respond::json(200, envelope(data, "normal-action"))
    }

    /// The file, and whether its key was in memory.
    fn find(&self, key: &str) -> Result<(&File, bool), String> {
        let hit = || self.searchable.iter().find(|file| file.name.contains(key)).map(|file| (file, false));
        self.known.get(key).map(|file| (file, true)).or_else(hit).ok_or("file not found".to_owned())
    }

    fn get_file(&self, key: &str) -> Result<Value, String> {
        let (file, is_known) = self.find(key)?;
        let path = self.save(&format!("nt_data/{}", file.name), &file.content);
        let fresh = link(&file.name, FRESH).replace("http:", if self.https { "https:" } else { "http:" });
        let url = if is_known && file.has_link { &fresh } else { &path };
        let mut data =
            json!({"file": path, "url": url, "file_size": file.content.len().to_string(), "file_name": file.name});
        if self.base64 {
            data["base64"] = media::base64(&file.content).into();
        }
        Ok(data)
    }

    fn get_record(&self, key: &str, format: Option<&str>) -> Result<Value, String> {
        let format = format.filter(|format| ["mp3", "wav"].contains(format)).ok_or("out_format is wrong")?;
        let (file, _) = self.find(key)?;
        let converted = file.converted.as_ref().unwrap_or(&Vec::from(file.content.clone())).clone();
        let path = self.save(&format!("nt_data/{}.{format}", file.name), &converted);
        let (size, base64) = (file.content.len().to_string(), media::base64(&converted));
        Ok(json!({"file": path, "url": path, "file_size": size, "file_name": file.name, "base64": base64}))
    }

    fn download_file(&self, url: &str) -> Result<Value, String> {
        let query = Url::parse(url).map_err(|cause| cause.to_string())?.query_pairs().into_owned().collect();
        match self.cdn.serve(&query) {
            (200, body) => Ok(json!({"file": self.save(&format!("NapCat/temp/{:x}", crc32fast::hash(&body)), &body)})),
            _ => Err("下载文件失败: Bad Request".to_owned()),
        }
    }

    fn stream(&self, key: &str) -> Response {
        let packet = |data| Bytes::from(format!("{}\r\n\r\n", envelope(data, "stream-action")));
        let File { name, content, .. } = match self.find(key) {
            Ok((file, _)) => file.clone(),
            Err(reason) => return respond::bytes(200, "text/plain", packet(Err(format!("Download failed: {reason}")))),
        };
        let (size, count) = (content.len(), content.len().div_ceil(CHUNK_BYTES));
        let info = json!({"type": "stream", "data_type": "file_info", "file_name": name, "file_size": size});
        let chunks = (0..count).map(move |index| {
            let chunk = &content[index * CHUNK_BYTES..size.min((index + 1) * CHUNK_BYTES)];
            json!({"type": "stream", "data_type": "file_chunk", "index": index, "data": media::base64(chunk), "size": chunk.len()})
        });
        let end = json!({"type": "response", "data_type": "file_complete", "total_chunks": count, "total_bytes": size});
        respond::chunked("text/plain", [info].into_iter().chain(chunks).chain([end]).map(Ok).map(packet))
    }

    /// Puts a file on its disk, and gives the path in its container.
    fn save(&self, relative: &str, content: &[u8]) -> String {
        if let Some(path) = self.disk.as_ref().map(|disk| disk.join(relative)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        format!("{REMOTE}/{relative}")
    }
}

fn envelope(data: Result<Value, String>, stream: &str) -> Value {
    let (status, retcode, data, message) = match data {
        Ok(data) => ("ok", 0, data, String::new()),
        Err(message) => ("failed", 200, Value::Null, message),
    };
    json!({"status": status, "retcode": retcode, "data": data, "message": message, "wording": message, "echo": "k3x9", "stream": stream})
}
