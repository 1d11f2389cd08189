//! A fake WeChat robot. Like the real one, its JSON routes answer HTTP 200 to failures too.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{Received, Response, Server, media, respond};

const UPLOAD_BYTES: usize = 52_428_800;

/// How the robot misbehaves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Not at all.
    None,
    /// HTTP 500 on every route.
    Http500,
    /// HTTP 200 with `code` 500, on send and upload.
    Code500,
    /// HTTP 500 for the download of this message.
    Download500(i64),
    /// HTTP 200 and no bytes for every download.
    DownloadEmpty,
    /// HTTP 200 and half of the bytes for every download.
    DownloadCut,
    /// Pictures whose type the robot cannot tell.
    DownloadUnknownType,
    /// HTTP 500 for every upload.
    UploadHttp500,
    /// An upload succeeds with no URL.
    UploadNoUrl,
}

/// Starts a robot whose `messages` table has these ids and types.
pub fn start(fault: Fault, messages: impl IntoIterator<Item = (i64, i64)>) -> Server {
    let messages: HashMap<_, _> = messages.into_iter().collect();
    Server::answering(move |request| {
        let route = request.path.strip_prefix("/api/v1/robot/").unwrap_or_default();
        let download = route.strip_prefix("chat/").and_then(|rest| rest.strip_suffix("/download"));
        match (request.method.as_str(), route, download) {
            _ if fault == Fault::Http500 => download_error("服务异常"),
            ("POST", "message/send/text", _) => send(fault, request),
            ("POST", "chat/media/upload", _) => upload(fault, request, &messages),
            ("GET", _, Some(kind)) => self::download(fault, request, kind, &messages),
            _ => respond::text(404, "404 page not found"),
        }
    })
}

/// The bodies of the text messages that a robot was sent.
pub fn sent(robot: &Server) -> Vec<Value> {
    robot.received().iter().filter(|request| request.path.ends_with("/send/text")).map(Received::json).collect()
}

/// The uploads that a robot was sent.
pub fn uploads(robot: &Server) -> Vec<Received> {
    robot.received().into_iter().filter(|request| request.path.ends_with("/media/upload")).collect()
}

/// The bytes that a robot has for a message.
pub fn media_of(kind: &str, id: i64) -> Vec<u8> {
    match kind {
        "image" => media::png(id as u8),
        "voice" => media::wav(id as u8),
        _ => media::mp4(id as u8),
    }
}

fn envelope(result: Result<Value, &str>) -> Response {
    respond::json(
        200,
        match result {
            Ok(data) => json!({"code": 200, "message": "", "data": data}),
            Err(message) => json!({"code": 500, "message": message, "data": null}),
        },
    )
}

fn download_error(message: &str) -> Response {
    respond::json(500, json!({"message": message}))
}

fn send(fault: Fault, request: &Received) -> Response {
    let body = request.json();
    let is_set = |key: &str| body[key].as_str().is_some_and(|text| !text.is_empty());
    envelope(match fault {
        _ if !(request.header("content-type").starts_with("application/json")
            && is_set("to_wxid")
            && is_set("content")) =>
        {
            Err("参数错误")
        }
        Fault::Code500 => Err("机器人已离线"),
        _ => Ok(Value::Null),
    })
}

/// The message's id, if it exists and is of that kind.
fn check(request: &Received, kind: &str, messages: &HashMap<i64, i64>) -> Result<i64, &'static str> {
    let id = request.parameter("message_id").parse().map_err(|_| "参数错误")?;
    match (messages.get(&id).ok_or("消息不存在")?, kind) {
        (3, "image") | (34, "voice") | (43, "video") => Ok(id),
        _ if request.method == "GET" => Err("消息类型错误"),
        (_, "image") => Err("消息类型不是图片"),
        (_, "voice") => Err("消息类型不是语音"),
        (_, "video") => Err("消息类型不是视频"),
        _ => Err("不支持的媒体类型"),
    }
}

fn download(fault: Fault, request: &Received, kind: &str, messages: &HashMap<i64, i64>) -> Response {
    let id = match check(request, kind, messages) {
        Ok(id) if fault == Fault::Download500(id) => return download_error("下载失败"),
        Ok(id) => id,
        Err(message) => return download_error(message),
    };
    let mut bytes = media_of(kind, id);
    match fault {
        Fault::DownloadEmpty => bytes.clear(),
        Fault::DownloadCut => bytes.truncate(bytes.len() / 2),
        Fault::DownloadUnknownType => bytes.reverse(),
        _ => {}
    }
    let (response, extension) = match kind {
        "image" if fault == Fault::DownloadUnknownType => (respond::bytes(200, "application/octet-stream", bytes), ""),
        "image" => (respond::bytes(200, "image/png", bytes), ".png"),
        "voice" => (respond::bytes(200, "audio/wav", bytes), ".wav"),
        _ => (respond::chunked("application/octet-stream", std::iter::once(bytes.into())), ".mp4"),
    };
    respond::with_header(response, "content-disposition", &format!("attachment; filename=\"{id}{extension}\""))
}

fn upload(fault: Fault, request: &Received, messages: &HashMap<i64, i64>) -> Response {
    if fault == Fault::UploadHttp500 {
        return respond::text(500, "Internal Server Error");
    }
    let kind = request.parameter("media_type");
    envelope(check(request, kind, messages).and_then(|id| {
        let extension = request.parameter("extension").trim_start_matches('.');
        match (fault, request.form.get("media").ok_or("获取上传文件失败")?) {
            (_, file) if file.content.len() > UPLOAD_BYTES => Err("文件大小不能超过50MB"),
            (Fault::Code500, _) => Err("OSS服务商未配置"),
            (Fault::UploadNoUrl, _) => Ok(json!({"message_id": id, "media_type": kind})),
            _ => Ok(json!({"message_id": id, "media_type": kind, "url": format!("https://cdn.example.com/{kind}/{id}.{extension}")})),
        }
    }))
}
