//! The notices for third-party crates, from the binary and from the script that adds their licence texts.

use std::process::Command;

use chatdock_testkit::{Chatdock, Output, binary, repository};

#[test]
fn the_binary_lists_the_crates_of_the_host_and_of_its_plugins() {
    let output = Chatdock::new("").run(&["notices"]);
    let find_crate = |name: &str| output.ok().lines().find(|line| line.starts_with(&format!("{name} v")));
    assert!(find_crate("wasmtime").unwrap().contains("Apache-2.0"));
    assert!(find_crate("symphonia").unwrap().ends_with("MPL-2.0"));
    assert_eq!([find_crate("proptest"), find_crate("chatdock-sdk")], [None, None]);
    assert!(output.mentions("Independent JPEG Group"));
}

#[test]
fn the_script_adds_a_licence_text_for_each_crate() {
    let output = Output::from(Command::new(repository().join("scripts/notices.py")).arg(binary()).output().unwrap());
    let (summary, texts) = output.ok().split_once("\n=====").unwrap();
    let crates: Vec<_> = summary.lines().filter_map(|line| line.split_once(": ")?.0.split_once(" v")).collect();
    assert!(crates.len() > 100, "{summary}");
    for (name, version) in crates {
        assert!(texts.contains(&format!("\n{name} {version}\n")), "{name} {version}");
    }
    assert!(texts.contains("Mozilla Public License Version 2.0"));
}
