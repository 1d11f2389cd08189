//! Every secret is a marker, every built-in succeeds and fails in each way, and no marker turns up anywhere.

use std::collections::BTreeSet;
use std::{fs, thread};

use chatdock_testkit::database::{Database, Engine, PASSWORD};
use chatdock_testkit::feishu::{self, Feishu, Resource};
use chatdock_testkit::napcat::{self, File, NapCat};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::s3::{self, Store};
use chatdock_testkit::telegram::{self, Telegram};
use chatdock_testkit::{Chatdock, Received, Server, closed_port, files_below, guest, media, model, respond};
use serde_json::{Value, json};

use crate::mcp::{self, Piped};
use crate::probe;
use crate::skills::{ASKER, GROUP};

/// For the secrets that no fake fixes.
const MARKER: &str = "MarkerOfASecret";
/// Secrets that are too short to be told from ordinary text: five characters, digits alone, and a tiny API key.
const SHORT_SECRETS: [&str; 3] = ["Zq7xw", "73920481", "sk-Zq7y"];
const KINDS_OF_FAILURE: [&str; 8] = ["200", "400", "401", "503", "redirect", "cut", "silence", "down"];

/// Of each long secret, a part that escaping leaves whole. Feishu's tokens start with `t-fake`.
fn markers() -> [String; 8] {
    let (basic, bot) = (media::base64(format!("bot:{MARKER}").as_bytes()), telegram::TOKEN.split_once(':').unwrap().1);
    let database = PASSWORD.rsplit('/').next().unwrap();
    [MARKER, &basic, bot, feishu::APP.1, "t-fake", napcat::TOKEN, model::API_KEY, database].map(str::to_owned)
}

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    let all_markers = markers().into_iter().chain(SHORT_SECRETS.map(str::to_owned)).chain([s3::KEY.1.to_owned()]);
    let found: Vec<_> = all_markers.filter(|marker| text.contains(marker)).collect();
    assert!(found.is_empty(), "{place} shows {found:?}: {text}");
}

fn whole(request: &Received) -> String {
    format!("{} {:?} {:?} {}", request.path, request.query, request.headers, String::from_utf8_lossy(&request.body))
}

/// A service that fails in one way, and in doing so repeats all that it was sent.
fn indiscreet(failure: &'static str) -> Server {
    Server::start(move |request| async move {
        let all =
            format!("{} {:?} {:?} {:.200}", request.path, request.query, request.headers, request.json().to_string());
        let words = json!({"error": {"message": all}, "message": all, "msg": all, "description": all, "code": 1});
        let response = match failure {
            // Else Feishu's token would never be sent.
            _ if request.path.contains("access_token") && failure != "401" => {
                respond::json(200, json!({"tenant_access_token": "t-fake-token", "expire": 7200}))
            }
            "redirect" => {
                let credential = request.header("authorization").replace(' ', "+");
                respond::redirect(&format!("http://127.0.0.1:{}{}?{credential}", closed_port(), request.path))
            }
            "cut" => respond::broken_off(all.clone()),
            "silence" => std::future::pending().await,
            status => respond::json(status.parse().unwrap_or(500), words),
        };
        let echo = all.replace(|c: char| !c.is_ascii_graphic(), " ");
        respond::with_header(respond::with_header(response, "x-echo", &echo), "retry-after-ms", "1")
    })
}

/// Where each part of the configuration points.
#[derive(Clone)]
struct Places {
    /// The robot, NapCat, Telegram, Feishu and the web chat.
    channels: [String; 5],
    models: String,
    /// The lines for the database, the cache and the workspace.
    storage: String,
    seconds: u32,
    /// The one secret that replaces all the long ones.
    short_secret: Option<&'static str>,
}

impl Places {
    fn config(&self) -> String {
        let Self { channels: [robot, qq, bot, lark, web], models, storage, seconds, .. } = self;
        let with_login = |url: &str| url.replace("//", &format!("//bot:{MARKER}@"));
        let (robot, web, (id, secret)) = (with_login(robot), with_login(web), feishu::APP);
        let model = format!("{{ url = '{models}/v1', api_key = '{}', model = 'fake' }}", model::API_KEY);
        self.shorten_secrets(format!(
            "{storage}\nlimits.call_seconds = {seconds}\nnetwork.allow_addresses = ['127.0.0.1/32']\n\
             describe = ['image', 'video', 'audio', 'file']\n[services]\nwechat-robot.url = '{robot}'\n\
             napcat = {{ url = '{qq}', token = '{}' }}\ntelegram = {{ url = '{bot}', bot_token = '{}' }}\n\
             feishu = {{ url = '{lark}', app_id = '{id}', app_secret = '{secret}' }}\n\
             web.url = '{web}?access_token={MARKER}2'\nvision = {model}\nspeech = {model}\nvideo = {model}",
            napcat::TOKEN,
            telegram::TOKEN,
        ))
    }

    fn shorten_secrets(&self, text: String) -> String {
        let Some(short_secret) = self.short_secret else { return text };
        let long_secrets =
            [&format!("{MARKER}2"), MARKER, telegram::TOKEN, feishu::APP.1, napcat::TOKEN, model::API_KEY];
        long_secrets.into_iter().fold(text, |text, long_secret| text.replace(long_secret, short_secret))
    }

    fn attachments(&self) -> Value {
        let (link, (id, secret)) = (format!("{}/file/bot{}/photos/a", self.channels[2], telegram::TOKEN), feishu::APP);
        let attachments = json!([
            {"source": "telegram", "type": "photo", "file_id": "a", "bot_token": telegram::TOKEN, "url": link},
            {"source": "feishu", "type": "image", "image_key": "img_1", "app_id": id, "app_secret": secret},
            {"source": "qq", "type": "image", "file": "a.png"},
            {"source": "web", "type": "file", "url": "/notes.txt"},
            {"source": "web", "type": "image", "url": "/echo.png"},
            {"type": "audio", "data": media::base64(&media::wav(1))},
            {"type": "video", "data": media::base64(&media::mp4(1))},
        ]);
        self.shorten_secrets(attachments.to_string()).parse().unwrap()
    }
}

/// Runs every built-in by the command line, the HTTP API and MCP, and searches all that comes of it. Gives the metrics.
fn exercise(places: &Places) -> String {
    let chatdock = Chatdock::new(&places.config()).env([("CHATDOCK_TOKEN", format!("{MARKER}OfTheServer"))]);
    let session = json!({"session_id": "s", "session_type": "group"});
    let message = json!({"attachments": places.attachments(), "workspace_context": session});
    let skills = [
        ("send-mention-message", json!({"mention": "张三", "content": "hi"})),
        ("find-recent-chat-media", json!({"media_type": "image"})),
    ];

    let mut served = chatdock.serve(&[]);
    assert_clean("a result", &format!("{:?}", served.post("/v1/process", &message)));
    for (skill, arguments) in &skills {
        let call = json!({"arguments": arguments, "context": {"conversation": GROUP, "sender": ASKER}});
        assert_clean(skill, &format!("{:?}", served.post(&format!("/v1/skills/{skill}"), call)));
        let run =
            ["run", "--trace", "--conversation", GROUP, "--sender", ASKER, skill, "--json", &arguments.to_string()];
        assert_clean(skill, &format!("{:?}", chatdock.run(&run)));
    }
    let meta = json!({"chatdock/conversation": GROUP, "chatdock/sender": ASKER});
    let describe = ("describe_attachment", json!({"url": crate::serve::data_url(&media::png(9))}));
    let mut piped = Piped::open(&chatdock, &[], "2025-06-18");
    for (tool, arguments) in skills.iter().chain([&describe]) {
        let call = mcp::tool_call(tool, arguments.clone(), meta.clone());
        piped.send(&call);
        for reply in [mcp::post(&served, &call), piped.receive()] {
            assert!(reply["result"]["content"][0]["text"].is_string(), "{reply}");
            assert_clean("an MCP result", &reply.to_string());
        }
    }
    assert_clean("the MCP log", &piped.close());
    served.calls(6);
    let metrics = served.get("/metrics").text;
    assert_clean("the metrics or the list", &format!("{metrics}{}", served.get("/v1/plugins").text));
    served.kill();
    served.wait();
    assert_clean("the log", &served.log());
    assert_clean("a trace", &format!("{:?}", chatdock.trace(&message)));
    for command in [&["doctor"][..], &["workspace", "list"], &["workspace", "prune", "--older-than", "1", "--yes"]] {
        assert_clean(command[0], &format!("{:?}", chatdock.run(command)));
    }

    for file in files_below(chatdock.home()).into_iter().filter(|file| !file.ends_with("chatdock.toml")) {
        assert_clean(&file.display().to_string(), &String::from_utf8_lossy(&fs::read(&file).unwrap()));
    }
    metrics
}

/// The probe gives back, word for word, the responses and errors that a plugin is handed.
fn search_replies_to_plugins(places: &Places) {
    let services = ["wechat-robot", "napcat", "telegram", "feishu", "web", "vision"];
    let asks = services.map(|service| format!("services.{service}.routes = ['GET /**']\n")).concat();
    let probe = probe::Probe::new(&places.config(), &asks);
    for service in services {
        let output = probe.get(&format!("http://{service}.service/bot/a"));
        assert!(output.status != 2 && !output.mentions("routes in its manifest"), "{output:?}");
        assert_clean(service, &format!("{output:?}"));
    }
}

/// The tattler does the same for a resolver's input.
fn search_attachments_to_plugins(places: &Places) {
    let chatdock = Chatdock::new(&places.config());
    chatdock.write("tattler.wasm", guest("tattler"));
    for attachment in &places.attachments().as_array().unwrap()[..2] {
        let output = chatdock.run(&["run", "tattler.wasm", &attachment.to_string()]);
        output.assert_fails(1, "I was handed");
        assert_clean("a resolver's input", &output.stderr);
    }
}

#[test]
fn no_secret_turns_up_anywhere_on_postgres_and_on_seaweedfs() {
    let (database, store) = (Database::start(Engine::Postgres), Store::start());
    database
        .fill("chat_room_members", &[json!({"id": 1, "chat_room_id": GROUP, "wechat_id": "w1", "nickname": "张三"})]);
    database.fill("messages", &[json!({"id": 1, "type": 3, "from_wxid": GROUP, "sender_wxid": ASKER, "age_s": 0})]);
    let channels = [
        robot::start(Fault::None, [(1, 3)]),
        NapCat { base64: true, ..NapCat::with(File::picture("a.png", media::png(1))) }.start(),
        Telegram::with("a", media::png(2)).start(),
        Feishu::start(vec![Resource::uploaded("img_1", media::png(3))]).server,
        Server::answering(|request| match request.path.as_str() {
            "/notes.txt" => respond::text(200, "Some notes"),
            _ => respond::text(200, &format!("You sent {}", whole(request))),
        }),
    ];
    let models = Server::answering(model::answer);
    let urls = channels.each_ref().map(|server| server.url.clone());
    let sound = Places {
        channels: urls,
        models: models.url.clone(),
        storage: database.config(),
        seconds: 120,
        short_secret: None,
    };

    search_attachments_to_plugins(&sound);
    let metrics = exercise(&Places { storage: database.config() + &store.config(), ..sound.clone() });
    let host = chatdock::Host::one_shot(chatdock::Config::parse("").unwrap()).unwrap();
    for plugin in host.plugins() {
        assert!(metrics.contains(&format!(r#"outcome="ok",plugin="{}""#, plugin.name())), "{plugin:?}: {metrics}");
    }

    let seen = thread::scope(|scope| {
        let sound = &sound;
        let fail = move |failure| {
            let server = indiscreet(failure);
            let url =
                if failure == "down" { format!("http://127.0.0.1:{}", closed_port()) } else { server.url.clone() };
            let seconds = match failure {
                "silence" | "down" => 1,
                // These are retried until the deadline.
                "503" | "cut" => 4,
                _ => 20,
            };
            let bad_channels = Places { channels: [(); 5].map(|()| url.clone()), seconds, ..sound.clone() };
            exercise(&bad_channels);
            exercise(&Places { models: url.clone(), seconds, ..sound.clone() });
            search_replies_to_plugins(&Places { models: url, ..bad_channels });
            server.received().iter().map(whole).collect::<String>()
        };
        KINDS_OF_FAILURE.map(|failure| scope.spawn(move || fail(failure))).map(|run| run.join().unwrap()).concat()
    });

    // Short secrets are masked in every error, also in one that comes with status 200.
    for (short_secret, failure) in SHORT_SECRETS.into_iter().zip(["200", "400", "200"]) {
        let server = indiscreet(failure);
        let (channels, models) = ([(); 5].map(|()| server.url.clone()), server.url.clone());
        let places = Places { channels, models, short_secret: Some(short_secret), ..sound.clone() };
        exercise(&places);
        search_replies_to_plugins(&places);
        assert!(server.received().iter().any(|request| request.mentions(short_secret)));
    }

    let wrong_store_key = store.config().replace(s3::KEY.1, MARKER);
    exercise(&Places { storage: database.config() + &wrong_store_key, ..sound.clone() });
    let (store, refused) = (indiscreet("400"), database.url().replace(PASSWORD, MARKER));
    for token in [&format!("{MARKER}5"), SHORT_SECRETS[0]] {
        let options = format!("access_key_id = '{MARKER}3', secret_access_key = '{MARKER}4', token = '{token}'");
        let storage = format!(
            "database.url = '{refused}'\ncache.url = '{refused}'\nworkspace.url = 's3://a'\n\
             workspace.options = {{ endpoint = '{}', allow_http = true, {options} }}",
            store.url
        );
        exercise(&Places { storage, ..sound.clone() });
    }

    // The search could have failed: each secret did go to its own service.
    let unsent: BTreeSet<_> = markers().into_iter().filter(|marker| !seen.contains(marker)).collect();
    assert!(
        unsent.iter().all(|marker| PASSWORD.ends_with(marker)) && store.received()[0].mentions(MARKER),
        "{unsent:?}"
    );
    for mut request in models.received() {
        request.headers.remove("authorization");
        assert_clean("a model's request", &whole(&request));
    }
}
