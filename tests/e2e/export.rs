//! `chatdock skill export`: valid folders, whose launchers run as the WeChat robot runs scripts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use chatdock::PluginFile;
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::{Chatdock, Output, binary, tool};
use serde_json::json;

use crate::probe;
use crate::skills::{ASKER, Chat, GROUP};

const MENTION: &str = "send-mention-message";
const FIND: &str = "find-recent-chat-media";

fn export(chatdock: &Chatdock, flags: &[&str]) -> PathBuf {
    let output = chatdock.run(&[&["skill", "export", "我的 skills"], flags].concat());
    assert_eq!(output.ok(), format!("我的 skills/{FIND}\n我的 skills/{MENTION}\n"));
    chatdock.home().join("我的 skills")
}

/// The robot's way: `sh`, in the skill's folder, with the chat's variables and neither HOME nor PATH.
fn launcher(skills: &Path, name: &str, words: &[&str]) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg(format!("scripts/{name}.sh")).args(words).current_dir(skills.join(name)).stdin(Stdio::null());
    command.env_clear().envs([("ROBOT_FROM_WX_ID", GROUP), ("ROBOT_SENDER_WX_ID", ASKER)]);
    command
}

#[test]
fn the_robots_variables_are_enough_and_ended_comes_last_on_the_first_run_on_mariadb() {
    let (database, robot) = (Database::start(Engine::MariaDb), robot::start(Fault::None, [(1, 3)]));
    database.fill(
        "chat_room_members",
        &[json!({"id": 1, "chat_room_id": GROUP, "wechat_id": "wxid_1", "nickname": "张三"})],
    );
    database.fill("messages", &[json!({"id": 1, "type": 3, "from_wxid": GROUP, "sender_wxid": ASKER, "age_s": 9})]);
    let chatdock = Chatdock::new("").cold();
    let skills = export(&chatdock, &[]);
    let run = |name, words: &[&str]| {
        let mut command = launcher(&skills, name, words);
        command.envs(database.robot_variables()).env("ROBOT_WECHAT_CLIENT_PORT", robot.port.to_string());
        Output::merged(command)
    };

    assert!(!chatdock.home().join("cache/compiled").exists());
    let content = "$(id) `id` * 'a'  \"b\"";
    assert_eq!(run(MENTION, &["--mention", "张三", "--content", content, "--ended"]).ok(), "艾特消息发送成功\nended");
    assert_eq!(robot::sent(&robot), [json!({"to_wxid": GROUP, "content": content, "at": ["wxid_1"]})]);
    assert!(chatdock.home().join("cache/compiled").exists());
    assert_eq!(
        run(FIND, &["--media_type", "image"]).json()["image_urls"],
        json!(["https://cdn.example.com/image/1.png"])
    );
}

#[test]
fn no_argument_from_the_model_is_a_flag_of_the_host() {
    let chat = Chat::new(Fault::None);
    let skills = export(&chat.chatdock, &[]);
    for flags in [
        &["--conversation", "other@chatroom"][..],
        &["--conversation=other@chatroom"],
        &["--sender", "wxid_boss"],
        &["--config", "missing.toml"],
        &["--", "--config", "missing.toml"],
        &["--dry-run"],
        &["--trace"],
        &["--grant", "evil.wasm"],
        &["--version"],
    ] {
        for words in [[flags, &["--all"]].concat(), [&["--all"], flags].concat()] {
            let output = Output::merged(launcher(&skills, MENTION, &words));
            assert!(output.status == 1 && output.stdout.starts_with("参数格式错误: "), "{words:?}: {output:?}");
        }
    }
    assert!(chat.robot.received().is_empty());
    Output::merged(launcher(&skills, MENTION, &["--all", "--content", "--config"])).ok();
    assert_eq!(robot::sent(&chat.robot), [json!({"to_wxid": GROUP, "content": "--config", "at": ["notify@all"]})]);
}

#[test]
fn a_launcher_from_another_machine_finds_the_binary_and_a_home() {
    let (chat, elsewhere) = (Chat::new(Fault::None), Chatdock::new(""));
    let config = chat.chatdock.home().join("chatdock.toml");
    let program = elsewhere.home().join("it's chatdock");
    fs::hard_link(binary(), &program).or_else(|_| fs::copy(binary(), &program).map(drop)).unwrap();
    let skills = chat.chatdock.home().join("checkout");
    let mut export = elsewhere.program("/bin/sh");
    export.args(["-c", r#""$0" skill export "$1" --config "$2""#]).args([&program, &skills, &config]);
    Output::merged(export).ok();
    drop(elsewhere);

    let mut without = launcher(&skills, MENTION, &["--all"]);
    without.env("PATH", &skills);
    assert!(Output::merged(without).stdout.contains("set CHATDOCK_BIN"));
    std::os::unix::fs::symlink(binary(), skills.join("chatdock")).unwrap();
    assert_eq!(Output::merged(launcher(&skills, MENTION, &["--all", "--ended"])).ok(), "艾特所有人消息发送成功\nended");
    assert!(skills.join(MENTION).join(".chatdock/cache").exists());
}

#[test]
fn another_skill_of_the_same_name_is_not_overwritten_unasked() {
    let chatdock = Chatdock::new("");
    let theirs = chatdock.write(&format!("我的 skills/{MENTION}/SKILL.md"), "theirs");
    chatdock.run(&["skill", "export", "我的 skills"]).assert_fails(2, "--force");
    assert_eq!(fs::read_to_string(&theirs).unwrap(), "theirs");
    assert!(!chatdock.home().join("我的 skills").join(FIND).exists());

    export(&chatdock, &["--force"]);
    export(&chatdock, &[]);
    assert_eq!(fs::read_to_string(theirs).unwrap(), include_str!("../../plugins/skills/send-mention-message/SKILL.md"));
}

#[test]
fn an_edited_file_is_not_overwritten_without_force() {
    let chatdock = Chatdock::new("");
    let directory = export(&chatdock, &[]).join(MENTION);
    let launcher = format!("scripts/{MENTION}.sh");
    let append_line: fn(&str) -> String = |text| format!("{text}# A note\n");
    let change_program: fn(&str) -> String = |text| text.replace("\nprogram=", "\nprogram=/opt");
    for (name, edit) in [("SKILL.md", append_line), (&launcher, append_line), (&launcher, change_program)] {
        let path = directory.join(name);
        let original = fs::read_to_string(&path).unwrap();
        fs::write(&path, edit(&original)).unwrap();
        let output = chatdock.run(&["skill", "export", "我的 skills"]);
        output.assert_fails(2, &format!("{name} is not known to be the unmodified output"));
        assert_eq!(fs::read_to_string(&path).unwrap(), edit(&original));
        export(&chatdock, &["--force"]);
        assert_eq!(fs::read_to_string(&path).unwrap(), original);
    }
}

fn install_probe(chatdock: &Chatdock, instructions: &str) -> PluginFile {
    let manifest = "name = 'probe'\nversion = '1'\nworld = 'skill'\ndescription = 'A probe'";
    let file = PluginFile::pack(probe::WASM.clone(), manifest, Some(instructions)).unwrap();
    chatdock.write("probe.wasm", file.bytes());
    chatdock.run(&["plugin", "add", "--yes", "probe.wasm"]).ok();
    file
}

#[test]
fn unmodified_files_are_updated_without_force() {
    let chatdock = Chatdock::new("");
    install_probe(&chatdock, "First edition");
    chatdock.run(&["skill", "export", "skills"]).ok();
    install_probe(&chatdock, "Second edition");
    chatdock.write("other.toml", "");
    chatdock.run(&["skill", "export", "skills", "--config", "other.toml"]).ok();
    let read = |name| fs::read_to_string(chatdock.home().join("skills/probe").join(name)).unwrap();
    assert!(read("SKILL.md").contains("Second edition") && read("scripts/probe.sh").contains("other.toml"));
}

#[test]
fn a_broken_plugin_and_a_removed_one_each_get_a_warning() {
    let chatdock = Chatdock::new("");
    let file = install_probe(&chatdock, "");
    chatdock.write("skills/foreign/scripts/foreign.sh", "#!/bin/sh\n");
    let export_warnings = || {
        let output = chatdock.run(&["skill", "export", "skills"]);
        output.ok();
        output.stderr.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    assert!(export_warnings().is_empty());

    fs::remove_file(chatdock.home().join(format!("plugins/{}.wasm", file.sha256()))).unwrap();
    let [warning] = export_warnings().try_into().unwrap();
    assert!(warning.contains("is not exported: the file of plugin \"probe\" cannot be read"), "{warning}");

    chatdock.run(&["plugin", "remove", "probe"]).ok();
    let [warning] = export_warnings().try_into().unwrap();
    assert!(warning.starts_with("warning: skills/probe launches the skill probe, which is not installed"), "{warning}");
    assert!(chatdock.home().join("skills/probe/SKILL.md").exists());
}

#[test]
fn the_reference_validator_accepts_each_folder_with_python_tools() {
    let chatdock = Chatdock::new("");
    let agentskills = |command, folder: &Path| {
        Output::from(chatdock.program(tool("python/bin/agentskills")).arg(command).arg(folder).output().unwrap())
    };
    let skills = export(&chatdock, &[]);
    for name in [MENTION, FIND] {
        agentskills("validate", &skills.join(name)).ok();
    }

    // A third party's text may be missing, or break the rules.
    let description = "Use: \"quotes\" ---- #1\nand lines";
    let manifest = format!("name = 'probe'\nversion = '1'\nworld = 'skill'\ndescription = {}", json!(description));
    for (text, kept) in [
        ("", "Usage: scripts/probe.sh"),
        ("# Title\n---\nBody", "# Title\n---\nBody"),
        (
            "\u{feff}---\r\nname: Other\r\nargument-hint:\r\n  - x\r\nlicense: MIT\r\n---\r\nBody",
            "license: MIT\n---\n\nBody",
        ),
    ] {
        let written =
            chatdock::export::skill_md(&PluginFile::pack(probe::WASM.clone(), &manifest, Some(text)).unwrap());
        assert!(written.contains(kept), "{written}");
        let file = chatdock.write("probe/SKILL.md", written);
        agentskills("validate", file.parent().unwrap()).ok();
        assert_eq!(agentskills("read-properties", file.parent().unwrap()).json()["description"], description);
    }
}
