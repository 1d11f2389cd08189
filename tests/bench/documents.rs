//! A docx beside python-docx, and an xlsx beside openpyxl.

use std::process::Command;

use chatdock::{Blob, CallOptions, Config, Host};
use chatdock_testkit::{Chatdock, block_on};

use crate::doors::Dialogue;
use crate::measure::{self, Aim};

pub fn run() {
    compare_reading("sample.docx", "A docx of 2,000 paragraphs, read whole", "python-docx");
    compare_reading("sample.xlsx", "An xlsx of 20,000 cells, read whole", "openpyxl");
}

/// `length` is raised, so that chatdock reads all of the file as its peer does.
fn compare_reading(file_name: &str, work: &str, peer_name: &str) {
    let home = Chatdock::new("");
    let path = home.write(file_name, "");
    let [python, script] = measure::python("documents.py");
    let mut peer = Dialogue::start(Command::new(python).args([&script, &path]));
    let last_value = peer.ask("read");

    let config = Config::parse("plugins.document.length = 1000000").unwrap();
    let host = Host::new(config.with_home(home.home())).unwrap();
    let (describer, file) = (host.plugin("document").unwrap(), Blob::from(std::fs::read(&path).unwrap()));
    let read_file = || block_on(host.run_describer(&describer, file.clone(), &CallOptions::default())).unwrap();
    assert!(read_file().trim_suffix(" |").ends_with(&last_value));

    let [ours, theirs] = measure::medians(15, 1, [&mut || drop(read_file()), &mut || drop(peer.ask("read"))]);
    measure::compare(work, ours, peer_name, theirs, Aim::Faster(2.0));
}
