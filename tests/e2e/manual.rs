//! The manual's links, commands and samples. The tutorial and the pages on plugins have tests of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use chatdock_testkit::robot::{self, Fault};
use chatdock_testkit::telegram::{self, Telegram};
use chatdock_testkit::{Chatdock, Output, binary, files_below, media, repository};
use serde_json::Value;

use crate::serve::{add_vision, also_configure};
use crate::skills::Chat;

fn pages() -> Vec<PathBuf> {
    let top = fs::read_dir(repository()).unwrap().map(|entry| entry.unwrap().path());
    top.chain(files_below(&repository().join("docs")))
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .collect()
}

/// A page's code blocks in one language, if it has any.
fn read_blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.filter(|(info, _)| info.split(' ').next() == Some(language)).map(|(_, code)| code.to_owned()).collect()
}

/// The same for a page that must have some.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let blocks = read_blocks(&repository().join(page), language);
    assert!(!blocks.is_empty(), "{page} has no {language}");
    blocks
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let slug = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    fs::read_to_string(page)
        .unwrap()
        .lines()
        .any(|line| line.starts_with('#') && slug(line.trim_start_matches('#')) == anchor)
}

fn shell(chatdock: &Chatdock, script: &str) -> Output {
    let path = format!("{}:/usr/bin:/bin", binary().parent().unwrap().display());
    chatdock.program("/bin/sh").args(["-ec", script]).env("PATH", path).output().unwrap().into()
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split("```").step_by(2).collect::<String>();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0))
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading(&target, anchor)),
                "{} links to {link}",
                page.display()
            );
        }
    }
}

#[test]
fn every_sample_of_configuration_loads() {
    for page in ["channels", "deploying", "media", "nekobot", "wechat-robot"] {
        for sample in blocks(&format!("docs/{page}.md"), "toml") {
            assert_configuration_loads(&sample);
        }
    }
}

#[track_caller]
fn assert_configuration_loads(configuration: &str) {
    let names = configuration.split("${").skip(1).map(|rest| rest.split_once('}').unwrap().0);
    let variables = names.map(|name| (name, if name.ends_with("_URL") { "http://127.0.0.1:9" } else { "1:a" }));
    Chatdock::new(configuration).env(variables).run_with_input(&["process"], "{}").ok();
}

/// Each value of a configuration by its name, such as `services.vision` or `describe`.
fn parse_entries(configuration: &str) -> Option<BTreeMap<String, toml::Value>> {
    let mut entries = BTreeMap::new();
    for (section, value) in configuration.parse::<toml::Table>().ok()? {
        match value {
            toml::Value::Table(table) => {
                entries.extend(table.into_iter().map(|(name, value)| (format!("{section}.{name}"), value)));
            }
            value => entries.extend([(section, value)]),
        }
    }
    Some(entries)
}

#[test]
fn the_service_snippets_combine_into_one_configuration() {
    let mut snippets = Vec::new();
    for page in pages() {
        for text in read_blocks(&page, "toml") {
            let entries = parse_entries(&text).unwrap_or_else(|| panic!("{} has invalid TOML", page.display()));
            // A manifest's services have routes.
            if entries.iter().any(|(name, value)| name.starts_with("services.") && value.get("routes").is_none()) {
                snippets.push((page.clone(), text, entries));
            }
        }
    }
    assert!(snippets.len() > 5);

    // A snippet must mean the same below another table as at the top of a file.
    let mut failing_pages = BTreeSet::new();
    for (page, last_text, last_entries) in &snippets {
        let combined = "[services.first]\nurl = 'http://127.0.0.1:9'\n".to_owned();
        let mut expected = parse_entries(&combined).unwrap();
        expected.extend(last_entries.clone());
        if parse_entries(&format!("{combined}{last_text}")).as_ref() != Some(&expected) {
            failing_pages.insert(page);
        }
    }
    assert!(failing_pages.is_empty(), "snippets must consist of [section.NAME] tables: {failing_pages:#?}");

    // Snippets that set the same entry are alternatives, so each is combined with those that it does not exclude.
    for (_, last_text, last_entries) in &snippets {
        let mut combined = String::new();
        let mut expected = last_entries.clone();
        for (_, text, entries) in &snippets {
            if entries.keys().all(|name| !expected.contains_key(name)) {
                combined += text;
                expected.extend(entries.clone());
            }
        }
        combined += last_text;
        assert_eq!(parse_entries(&combined), Some(expected), "{combined}");
        assert_configuration_loads(&combined);
    }
}

#[test]
fn the_commands_of_both_readmes_work() {
    for page in ["README.md", "README.zh-CN.md"] {
        let chat = Chat::new(Fault::None);
        let vision = add_vision(&chat.chatdock);
        chat.chatdock.write("cat.jpg", media::png(1));
        shell(&chat.chatdock, &blocks(page, "sh")[1]).ok();
        assert_eq!((robot::sent(&chat.robot).len(), vision.received().last().unwrap().method.as_str()), (1, "POST"));
        assert!(
            ["skills/send-mention-message/SKILL.md", "my-channel/plugin.toml"].iter().all(|file| chat
                .chatdock
                .home()
                .join(file)
                .exists())
        );
        crate::probe::file(&blocks(page, "toml")[0]);
    }
}

#[test]
fn the_pipelines_commands_work_and_its_request_gives_a_result_of_the_form_shown() {
    let (chatdock, bot) =
        (Chatdock::new("# a model and a bot\n"), Telegram::with("AgACexample", media::png(1)).start());
    let _vision = add_vision(&chatdock);
    also_configure(&chatdock, &format!("services.{}", telegram::config(&bot)));
    let [request, shown] = blocks("docs/pipeline.md", "json").try_into().unwrap();
    chatdock.write("request.json", request);
    chatdock.write("cat.jpg", media::png(2));

    let output = shell(&chatdock, &blocks("docs/pipeline.md", "sh")[0]);
    let keys = |json: &str| {
        json.parse::<Value>().unwrap()["outcomes"][0].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(keys(output.ok().lines().next().unwrap()), keys(&shown));
}

#[test]
fn the_http_apis_sample_call_works() {
    let chat = Chat::new(Fault::None);
    let (served, sample) = (chat.chatdock.serve(&[]), blocks("docs/http-api.md", "sh").remove(0));
    let (path, body) =
        (sample.split_once(":7280").unwrap().1.split(' ').next().unwrap(), sample.split('\'').nth(1).unwrap());
    assert_eq!(served.post(path, body).json()["text"], "艾特消息发送成功");
}
