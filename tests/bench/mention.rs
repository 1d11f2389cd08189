//! The mention call in a group of 500: one query of MariaDB and one POST to the robot.

#[path = "../../plugins/skills/send-mention-message/src/names.rs"]
#[expect(dead_code, reason = "the native baseline only needs an exact match")]
mod names;

use std::net::TcpListener;
use std::process::{Command, Stdio};

use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::{Chatdock, memory_mib};
use serde_json::{Value, json};
use sqlx::mysql::MySqlRow;
use sqlx::{MySqlPool, Row};

use crate::doors::{self, Doors, GROUP, Work};
use crate::measure::{self, Aim};
use crate::wire::Sink;

const SKILL: &str = "send-mention-message";

/// Fills ten groups of that size, with names as people have them. Gives the last member of ours.
pub fn fill_groups(database: &Database, members: usize) -> Value {
    let member = |id: usize| {
        let (place, group) = (id / 10, id % 10);
        let nickname = [format!("小王{place}号"), format!("Alice Wu {place}"), format!("🌙晚风{place}号")];
        let remark = if place.is_multiple_of(4) { format!("运营-{place}") } else { String::new() };
        json!({"id": id, "chat_room_id": format!("440000{group}@chatroom"), "wechat_id": format!("wxid_{id:012}"),
               "nickname": nickname[place % 3], "remark": remark})
    };
    database.fill("chat_room_members", &(0..members * 10).map(member).collect::<Vec<_>>());
    database.execute("ANALYZE TABLE chat_room_members");
    member(members * 10 - 9)
}

pub fn run() {
    let (database, robot) = (Database::start(Engine::MariaDb), Sink::start(&[]));
    let wanted = fill_groups(&database, 500);
    let (name, url) = (wanted["nickname"].as_str().unwrap(), format!("http://{}", robot.address));
    let chatdock = Chatdock::new(&format!("{}services.wechat-robot.url = '{url}'", database.config()));
    let port = robot.address.rsplit(':').next().unwrap();
    let doors = Doors::open(chatdock.env(database.robot_variables()).env([("ROBOT_WECHAT_CLIENT_PORT", port)]));

    let flags = ["--mention", name, "--content", "开会"];
    doors.chatdock.run(&["skill", "export", "skills"]).ok();
    let [python, script] = measure::python("mention.py");
    let [mut one_shot, mut launcher, mut python] =
        [doors.chatdock.command(&["run", SKILL]), doors.chatdock.program("/bin/sh"), doors.chatdock.program(python)];
    one_shot.args(flags);
    launcher.arg(format!("skills/{SKILL}/scripts/{SKILL}.sh")).args(flags);
    python.arg(script).args(flags);
    let memory =
        [&one_shot, &launcher, &python].map(|command| (measure::peak_mib(command), measure::peak_mib(command)).1);

    let bare = Chatdock::new("").env(database.robot_variables()).env([("ROBOT_FROM_WX_ID", GROUP)]);
    let unshared =
        [&one_shot, &python].map(|command| unshared_mib(bare.program(command.get_program()).args(command.get_args())));

    let work = Work::Skill(SKILL, json!({"mention": name, "content": "开会"}));
    let (call, native) = (work.tool_call().unwrap(), doors.runtime.block_on(Native::connect(&database, &url)));
    let check = |answer: String| assert!(answer.contains("艾特消息发送成功"), "{answer}");
    let mut resident: [&mut dyn FnMut(); _] = [
        &mut || doors.runtime.block_on(native.mention(name, "开会")),
        &mut || check(doors.library(&work)),
        &mut || check(doors.http(&work)),
        &mut || check(doors.mcp_over_stdio(&call)),
        &mut || check(doors.mcp_over_http(&call)),
    ];
    let mut processes: [&mut dyn FnMut(); _] =
        [&mut || check(doors::run(&mut one_shot)), &mut || check(doors::run(&mut launcher)), &mut || {
            check(doors::run(&mut python))
        }];
    for contender in resident.iter_mut().chain(&mut processes) {
        assert_eq!(robot.capture(contender), json!({"to_wxid": GROUP, "content": "开会", "at": [wanted["wechat_id"]]}));
    }
    let [native, library, http, mcp_stdio, mcp_http] = measure::medians(40, 25, resident);
    let [one_shot, launcher, python] = measure::medians(15, 4, processes);

    let work = |door: &str| format!("The mention call in a group of 500, {door}");
    measure::compare(&work("through the library"), library, "native Rust", native, Aim::Within(1.25));
    for (door, time, aim) in [
        ("through HTTP", http, 100.0),
        ("through MCP over stdio", mcp_stdio, 100.0),
        ("through MCP over HTTP", mcp_http, 100.0),
        ("as one-shot `chatdock run`", one_shot, 20.0),
        ("through the exported launcher", launcher, 20.0),
    ] {
        measure::compare(&work(door), time, "a Python process", python, Aim::Faster(aim));
    }
    let [one_shot, launcher, python] = memory;
    for (work, ours, theirs, aim) in [
        ("The peak memory of one-shot `chatdock run`", one_shot, python, Aim::Within(0.5)),
        ("The peak memory of the launcher", launcher, python, Aim::Within(0.5)),
        ("The memory of a one-shot run that other copies cannot share", unshared[0], unshared[1], Aim::None),
    ] {
        measure::row(
            work,
            (format!("{ours:.1} MiB"), format!("a Python process: {theirs:.1} MiB")),
            ours / theirs,
            aim,
        );
    }
}

/// The anonymous memory of a process when it has found the member and calls the robot.
fn unshared_mib(command: &mut Command) -> f64 {
    let robot = TcpListener::bind("127.0.0.1:0").unwrap();
    command.env("ROBOT_WECHAT_CLIENT_PORT", robot.local_addr().unwrap().port().to_string());
    let mut process = command.stderr(Stdio::null()).spawn().unwrap();
    let mib = robot.accept().map(|_waiting| memory_mib(process.id(), "RssAnon")).unwrap();
    process.wait().unwrap();
    mib
}

/// The same query, matching and request, with no sandbox and none of its checks.
struct Native {
    connection: tokio::sync::Mutex<sqlx::MySqlConnection>,
    client: reqwest::Client,
    url: reqwest::Url,
}

impl Native {
    async fn connect(database: &Database, robot: &str) -> Self {
        let pool = MySqlPool::connect(&database.escaped_url()).await.unwrap();
        let connection = pool.acquire().await.unwrap().detach().into();
        let url = format!("{robot}/api/v1/robot/message/send/text").parse().unwrap();
        Self { connection, client: reqwest::Client::builder().no_proxy().build().unwrap(), url }
    }

    async fn mention(&self, name: &str, content: &str) {
        const MEMBERS: &str = "SELECT wechat_id, remark, nickname FROM chat_room_members \
                               WHERE chat_room_id = ? AND (is_leaved = 0 OR is_leaved IS NULL) ORDER BY id";
        fn text(row: &MySqlRow, index: usize) -> Option<names::Text<'_>> {
            row.get_unchecked::<Option<&str>, _>(index).map(|text| names::Text(text.into()))
        }

        let rows = sqlx::query(MEMBERS).bind(GROUP).fetch_all(&mut *self.connection.lock().await).await.unwrap();
        let member = |row| names::Member { wechat_id: text(row, 0), remark: text(row, 1), nickname: text(row, 2) };
        let (members, asked): (Vec<_>, _) = (rows.iter().map(member).collect(), [name.to_owned()]);
        let found = names::find_member(names::distinct(asked.iter())[0], &members).unwrap();
        let body = json!({"to_wxid": GROUP, "content": content, "at": [found.wechat_id]}).to_string();
        let response =
            self.client.post(self.url.clone()).header("content-type", "application/json").body(body).send().await;
        let reply: Value = serde_json::from_slice(&response.unwrap().bytes().await.unwrap()).unwrap();
        assert_eq!(reply["code"], 200);
    }
}
