//! Gets a URL for each message: the stored one, or else by way of the robot's download and its CDN.

use chatdock_sdk::http::{self, Batch, Request, Response};
use chatdock_sdk::{Blob, Error, ErrorKind, Result};
use serde::Deserialize;
use wechat_robot::Envelope;

use crate::kind::Kind;
use crate::{Message, mp4};

const CHAT: &str = "http://wechat-robot.service/api/v1/robot/chat";
/// The robot rejects a larger upload, and only after it has received all of it.
const MAX_UPLOAD_MIB: u64 = 50;

enum Step {
    Download,
    Upload,
}

/// A URL or a failure for each message, in their order. Each upload starts as its own download ends.
pub fn urls(messages: &[Message]) -> Vec<Result<String>> {
    let stored = |message: &Message| message.attachment_url.as_deref().unwrap_or_default().trim().to_owned();
    let mut urls: Vec<_> = messages.iter().map(|message| Ok(stored(message))).collect();
    let mut batch = Batch::new();
    for (index, message) in messages.iter().enumerate().filter(|(_, message)| stored(message).is_empty()) {
        let download = http::get(format!("{CHAT}/{}/download", message.kind.name()));
        batch.start((index, Step::Download), &download.query("message_id", &message.id.to_string()));
    }

    while let Some(((index, step), response)) = batch.next() {
        let message = &messages[index];
        match step {
            Step::Download => match response.and_then(|response| whole(message.kind, response)) {
                Ok(download) if download.body.size() > MAX_UPLOAD_MIB << 20 => {
                    let cause = format!("文件超过了机器人 {MAX_UPLOAD_MIB} MiB 的上传上限，请压缩或截短后重新发送");
                    urls[index] = Err(Error::new(ErrorKind::TooLarge, cause));
                }
                Ok(download) => batch.start((index, Step::Upload), &upload(message, &download)),
                Err(error) => urls[index] = Err(error.context("下载失败")),
            },
            Step::Upload => urls[index] = response.and_then(cdn_url).map_err(|error| error.context("上传失败")),
        }
    }
    urls
}

/// The download, unless it is empty or broke off: an upload would replace the message's URL for good.
fn whole(kind: Kind, response: Response) -> Result<Response> {
    let response = response.success()?;
    let media: &Blob = &response.body;
    if media.size() == 0 {
        return Err(Error::failed("机器人返回了空文件"));
    }
    // A panic in the robot answers HTTP 200 with its JSON envelope.
    if response.header("content-type").is_some_and(|value| value.starts_with("application/json")) {
        return Err(response.error());
    }
    if kind == Kind::Video && mp4::is_cut_short(media.size(), |offset, length| media.read(offset, length))? {
        return Err(Error::failed("视频不完整，下载中途断开了"));
    }
    Ok(response)
}

fn upload<'a>(message: &Message, download: &'a Response) -> Request<'a> {
    let (usual_extension, usual_type) = match message.kind {
        Kind::Image => ("jpg", "image/jpeg"),
        Kind::Video => ("mp4", "video/mp4"),
        Kind::Voice => ("wav", "audio/wav"),
    };
    // The CDN serves the file under the part's type, and the robot calls every video `octet-stream`.
    let sniffed = download.body.mime_type();
    let (extension, mime_type) = match (message.kind, sniffed.split_once('/')) {
        (Kind::Image, Some(("image", subtype))) if subtype != "jpeg" => (subtype, sniffed.as_str()),
        _ => (usual_extension, usual_type),
    };
    http::post(format!("{CHAT}/media/upload"))
        .form_text("message_id", message.id.to_string())
        .form_text("media_type", message.kind.name())
        .form_text("extension", format!(".{extension}"))
        .form_file("media", &format!("{}.{extension}", message.id), mime_type, &download.body)
}

fn cdn_url(response: Response) -> Result<String> {
    #[derive(Deserialize)]
    struct Uploaded {
        url: Option<String>,
    }

    let url = Envelope::<Uploaded>::parse(response)?.into_data()?.and_then(|uploaded| uploaded.url);
    url.map(|url| url.trim().to_owned())
        .filter(|url| !url.is_empty())
        .ok_or_else(|| Error::failed("机器人没有返回链接"))
}
