//! The web channel, whose paths and URLs come from anyone.

use chatdock_testkit::{Chatdock, Server, media, respond};
use serde_json::json;

use super::{ALLOW_LOOPBACK, bytes, message, paths, run, saved};

const UPLOADS: &str = "folders.uploads.path = 'uploads'\n";

fn picture_server() -> Server {
    Server::answering(|request| match request.query.get("to") {
        Some(location) => respond::redirect(location),
        None => respond::bytes(200, "image/png", media::png(1)),
    })
}

fn service(server: &Server) -> String {
    format!("services.web.url = '{}/chat'\n", server.url)
}

#[test]
fn data_a_path_a_relative_url_and_a_public_url_each_give_the_bytes() {
    let (site, public) = (picture_server(), picture_server());
    let chatdock = Chatdock::new(&format!("{ALLOW_LOOPBACK}{UPLOADS}{}", service(&site)));
    let path = chatdock.write("uploads/图 1.png", media::png(1));
    for (attachment, way) in [
        (json!({"data": media::base64(&media::png(1)), "path": "other.png"}), "inline data"),
        (json!({"path": "图 1.png"}), "uploads folder"),
        (json!({"path": path}), "uploads folder"),
        (json!({"url": format!("file://{}", path.display())}), "uploads folder"),
        (json!({"url": "/files/a.png?v=1"}), "relative URL"),
        (json!({"path": "gone.png", "download_url": "files/b.png"}), "relative URL"),
        (json!({"download_url": public.url}), "absolute URL"),
    ] {
        let output = run(&chatdock, "web", &attachment);
        assert!(bytes(&output) == media::png(1) && output.mentions(way), "{attachment}: {}", output.stderr);
    }
    assert_eq!(paths(&site), ["/chat/files/a.png", "/chat/files/b.png"]);
    assert_eq!(saved(&chatdock.process(&message("web", &[json!({"path": path})])), 0), media::png(1));
}

#[test]
fn spaces_around_a_file_name_are_part_of_the_path() {
    let chatdock = Chatdock::new(UPLOADS);
    for name in [" lead.txt", "trail.txt "] {
        chatdock.write(&format!("uploads/{name}"), name);
        assert_eq!(bytes(&run(&chatdock, "web", &json!({"type": "file", "path": name}))), name.as_bytes());
    }
}

#[test]
fn a_path_that_leaves_the_uploads_folder_is_refused() {
    let site = picture_server();
    let chatdock = Chatdock::new(&format!("{UPLOADS}{}", service(&site)));
    let outside = chatdock.write("private.png", media::png(2));
    chatdock.write("uploads/a.png", media::png(1));
    std::os::unix::fs::symlink(&outside, chatdock.home().join("uploads/link.png")).unwrap();

    let (absolute, file_url) = (outside.display().to_string(), format!("file://{}", outside.display()));
    let leaving = ["../private.png", "link.png", &absolute, &file_url];
    let mut attachments = leaving.map(|path| json!({"path": path, "download_url": "/a.png"})).to_vec();
    attachments.push(json!({"url": file_url}));
    assert_all_denied(&chatdock, &attachments);
    assert!(site.received().is_empty());
}

#[test]
fn a_url_can_neither_name_a_service_nor_climb_out_of_its_base_path() {
    let site = picture_server();
    let urls = [
        "http://web.service/a.png",
        "HTTP://WEB.SERVICE:80/a.png",
        "http://1.web.service/a.png",
        "http://user@web.service/a.png",
        "http://web%2eservice/a.png",
        "http://web。service/a.png",
        "http:web.service/a.png",
        "//web.service/a.png",
        "../admin",
        "/a/%2E%2e/../admin",
        r"..\admin",
        ".\t./admin",
        "/..%2fadmin",
        &format!("{}/chat/../admin", site.url),
    ];
    assert_all_denied(&Chatdock::new(&service(&site)), &urls.map(|url| json!({"url": url})));
    assert!(site.received().is_empty());
}

#[test]
fn a_redirect_to_a_url_that_is_not_allowed_is_not_followed() {
    let (site, inside) = (picture_server(), picture_server());
    let targets = [&inside.url, &format!("{}/admin", site.url), "http://web.service/a.png"];
    assert_all_denied(&Chatdock::new(&service(&site)), &targets.map(|to| json!({"url": format!("/go?to={to}")})));
    assert_eq!(paths(&site), ["/chat/go"; 3]);
    assert!(inside.received().is_empty());
}

#[track_caller]
fn assert_all_denied(chatdock: &Chatdock, attachments: &[serde_json::Value]) {
    let result = chatdock.process(&message("web", attachments));
    for (index, attachment) in attachments.iter().enumerate() {
        let outcome = &result["outcomes"][index];
        assert!(outcome["error"]["kind"] == "denied" && outcome["workspace_path"].is_null(), "{attachment}: {outcome}");
    }
}
