//! Every plugin through every door, on small and large inputs. No service here makes a call wait.

use std::fs;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chatdock::PluginFile;
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::feishu::{Feishu, Resource};
use chatdock_testkit::napcat::{self, NapCat};
use chatdock_testkit::telegram::{self, Telegram};
use chatdock_testkit::{Chatdock, guest, media};
use serde_json::json;

use crate::doors::{self, ASKER, Doors, GROUP, Work};
use crate::measure::{self, shown};
use crate::mention;
use crate::wire::Sink;

const HEADING: &str = "| Plugin | Input | Library | HTTP | MCP | CLI | The CLI's peak memory |";
const SIZES: [(&str, usize); 4] =
    [("1 KiB", 1 << 10), ("1 MiB", 1 << 20), ("10 MiB", 10 << 20), ("100 MiB", 100 << 20)];
const LOOPBACK: &str = "network.allow_addresses = ['127.0.0.1/32']\ncache.days = 0\n";

/// Times the work through each door. Every answer must hold `expected`.
fn time(doors: &Doors, plugin: &str, input: &str, work: &Work<'_>, expected: &str) {
    let check = |answer: String| assert!(answer.contains(expected), "{plugin}, {input}: {answer:.600}");
    let (mut command, call) = (doors.command(work), work.tool_call());
    check(doors.library(work));
    let started = Instant::now();
    check(doors.library(work));
    // About half a second of each door.
    let calls = (Duration::from_millis(500).div_duration_f64(started.elapsed()) as usize).clamp(3, 40);

    let [library, http, mcp, cli] = measure::medians(
        3,
        calls / 3,
        [
            &mut || check(doors.library(work)),
            &mut || check(doors.http(work)),
            &mut || call.iter().for_each(|call| check(doors.mcp_over_stdio(call))),
            &mut || check(doors::run(&mut command)),
        ],
    );
    let (mcp, memory) = (call.map_or(String::new(), |_| shown(mcp)), format!("{:.0} MiB", measure::peak_mib(&command)));
    measure::print(HEADING, &[plugin, input, &shown(library), &shown(http), &mcp, &shown(cli), &memory]);
}

pub fn skills() {
    let (database, robot) = (Database::start(Engine::MariaDb), Sink::start(&[]));
    let doors = Doors::open(Chatdock::new(&format!(
        "{}services.wechat-robot.url = 'http://{}'",
        database.config(),
        robot.address
    )));
    for members in [5, 50, 500, 5000] {
        let last = mention::fill_groups(&database, members);
        let work = Work::Skill("send-mention-message", json!({"mention": last["nickname"]}));
        time(&doors, "send-mention-message", &format!("{members} members"), &work, "发送成功");
    }

    // A message a second in 50 chats, a fifth of them the asker's and a tenth pictures; the newest is one of ours.
    for (rows, input) in [(1000, "1,000 messages"), (100_000, "100,000 messages"), (5_000_000, "5,000,000 messages")] {
        let indexes = [("from", "from_wxid"), ("type", "type"), ("sender", "sender_wxid"), ("created", "created_at")];
        let [drop, add] = [
            indexes.map(|(name, _)| format!("DROP INDEX messages_{name}")),
            indexes.map(|(name, column)| format!("ADD INDEX messages_{name} ({column})")),
        ];
        database.execute(&format!(
            "TRUNCATE messages; ALTER TABLE messages {};
             INSERT INTO messages (id, type, from_wxid, sender_wxid, attachment_url, created_at)
             SELECT seq, IF(seq % 10, 1, 3), IF(seq % 50, CONCAT(seq % 50, '@chatroom'), '{GROUP}'),
                    IF(seq % 5, CONCAT('wxid_', seq % 997), '{ASKER}'), IF(seq % 10, '', CONCAT('https://cdn.example.com/', seq)), UNIX_TIMESTAMP() - {rows} + seq
             FROM seq_1_to_{rows};
             ALTER TABLE messages {}; ANALYZE TABLE messages",
            drop.join(", "),
            add.join(", ")
        ));
        let work = Work::Skill("find-recent-chat-media", json!({"media_type": "all", "count": 5}));
        time(&doors, "find-recent-chat-media", input, &work, &format!("cdn.example.com/{rows}"));
    }
}

/// Each file is fetched, hashed and found in the workspace.
pub fn resolvers() {
    let content: Bytes = (0..SIZES[3].1).map(|index| (index % 251) as u8).collect();
    let files = || SIZES.iter().map(|&(_, size)| (size.to_string(), content.slice(..size)));
    let known = files().map(|(key, content)| (key, napcat::File::document("a.bin", content))).collect();
    let napcat = NapCat { known, ..NapCat::default() }.start();
    let telegram =
        Telegram { bots: [(telegram::TOKEN.to_owned(), files().collect())].into(), ..Telegram::default() }.start();
    let feishu = Feishu::start(files().map(|(key, content)| Resource::sent("om_1", &key, content)).collect());
    let qq = format!("napcat = {{ url = '{}', token = '{}' }}", napcat.url, napcat::TOKEN);
    let chatdock = Chatdock::new(&format!(
        "folders.uploads.path = '.'\n[services]\n{qq}\n{}\n{}",
        telegram::config(&telegram),
        feishu.config()
    ));
    files().for_each(|(key, content)| drop(chatdock.write(&key, content)));

    let doors = Doors::open(chatdock);
    for channel in ["qq", "telegram", "feishu", "web"] {
        for (input, size) in
            SIZES.into_iter().filter(|&(_, size)| channel != "telegram" || size <= telegram::LIMIT_BYTES)
        {
            let key = size.to_string();
            let attachment =
                json!({"type": "file", "source_ref": key, "file_size": size, "message_id": "om_1", "path": key});
            let request =
                json!({"channel": channel, "attachments": [attachment], "workspace_context": {"session_id": "a"}});
            time(&doors, channel, input, &Work::Process(request), "workspace_path");
        }
    }
}

/// Each file is fetched from a URL and described, with the cache off.
pub fn describers() {
    let model = Sink::start(&[]);
    let provider = format!("{{ url = 'http://{}', model = 'm' }}", model.address);
    let services = format!("[services]\nvision = {provider}\nspeech = {provider}\nvideo = {provider}");
    let doors =
        Doors::open(Chatdock::new(&format!("{LOOPBACK}describe = ['image', 'audio', 'video', 'file']\n{services}")));
    let request = |files: &[Vec<u8>]| {
        let links = files.iter().map(|file| json!({"url": format!("http://{}/", Sink::start(file).address)}));
        Work::Process(json!({"attachments": links.collect::<Vec<_>>()}))
    };

    for (input, size) in SIZES {
        let side = ((size - size / 500) as f64 / 3.0).sqrt() as u32;
        time(&doors, "image", &format!("{input} of PNG"), &request(&[media::png_of_side(1, side)]), "seen");
    }
    for (input, size) in &SIZES[1..3] {
        time(&doors, "audio", &format!("{input} of WAV"), &request(&[long_wav(*size)]), "seen");
    }
    for (input, size) in &SIZES[..2] {
        let mut video = media::mp4(1);
        video.resize(*size, 0);
        time(&doors, "video", &format!("{input}, sent as it is"), &request(&[video]), "seen");
    }
    for (input, size) in SIZES {
        let text = "A line of plain text, to be read\n".repeat(size / 33).into_bytes();
        time(&doors, "document", &format!("{input} of text"), &request(&[text]), "to be read");
    }
    for count in [1, 8, 32] {
        let pictures: Vec<_> = (0..count).map(|seed| media::png_of_side(seed, 260)).collect();
        let expected = if count == 1 { "seen".to_owned() } else { format!("[图片{count}描述]: seen") };
        time(&doors, "image", &format!("{count} x 200 KiB"), &request(&pictures), &expected);
    }
}

fn long_wav(size: usize) -> Vec<u8> {
    const HEADER: usize = 44;
    let second = media::wav(1);
    let mut wav: Vec<u8> = second[..HEADER].iter().chain(second[HEADER..].iter().cycle()).copied().take(size).collect();
    wav[4..8].copy_from_slice(&(size as u32 - 8).to_le_bytes());
    wav[HEADER - 4..HEADER].copy_from_slice(&((size - HEADER) as u32).to_le_bytes());
    wav
}

/// What the number of installed plugins costs, and what each built-in's very first run does.
pub fn host() {
    let probe = guest("probe");
    for count in [1, 200] {
        let chatdock = Chatdock::new("describe = []");
        for number in 0..count {
            let manifest = format!("name = 'probe-{number}'\nversion = '1'\nworld = 'skill'\ndescription = 'A probe'");
            chatdock.write("probe.wasm", PluginFile::pack(probe.clone(), &manifest, None).unwrap().bytes());
            chatdock.run(&["plugin", "add", "--yes", "probe.wasm"]).ok();
        }
        let work = Work::Skill("probe-0", json!({"say": {"text": "here"}}));
        time(&Doors::open(chatdock), "an installed skill", &format!("{count} installed"), &work, "here");
    }

    let chatdock = Chatdock::new("").cold();
    chatdock.write("a.txt", "text");
    for plugin in
        chatdock::Host::one_shot(chatdock::Config::parse("").unwrap().with_home(chatdock.home())).unwrap().plugins()
    {
        let input = match plugin.manifest().world {
            chatdock::World::Describer => &["a.txt"][..],
            _ => &["--json", "{}"],
        };
        // Most fail at once for want of input, and all are compiled first.
        let run =
            |origin| assert!(chatdock.run(&[&["run", "--trace", plugin.name()], input].concat()).mentions(origin));
        let first = [(); 3].map(|()| {
            let (_absent, started) = (fs::remove_dir_all(chatdock.home().join("cache")), Instant::now());
            run("compiled");
            started.elapsed()
        });
        let [later] = measure::medians(9, 1, [&mut || run("from the compile cache")]);
        let size = format!("{} KiB", plugin.file().bytes().len() >> 10);
        let cells = [plugin.name(), &size, &shown(measure::median(first.into())), &shown(later)];
        measure::print("| Plugin | Size | First run, which compiles it | A later run |", &cells);
    }
}
