//! Runs the probe guest, a third party's file, under a manifest that the test writes.

use std::sync::LazyLock;

use chatdock::PluginFile;
use chatdock_testkit::{Chatdock, Output};
use serde_json::{Value, json};

pub const CONVERSATION: &str = "ours@chatroom";

pub static WASM: LazyLock<Vec<u8>> = LazyLock::new(|| chatdock_testkit::guest("probe"));

/// The probe, with these lines at the end of its manifest.
pub fn file(asks: &str) -> PluginFile {
    packed(WASM.clone(), asks)
}

/// Any component, with the probe's manifest and these lines.
pub fn packed(wasm: Vec<u8>, asks: &str) -> PluginFile {
    let manifest = format!("name = 'probe'\nversion = '1.0.0'\nworld = 'skill'\ndescription = 'A probe'\n{asks}");
    PluginFile::pack(wasm, &manifest, None).unwrap()
}

/// An installation with the probe in its home folder, as `probe.wasm`.
pub struct Probe(pub Chatdock);

impl Probe {
    pub fn new(config: &str, asks: &str) -> Self {
        let chatdock = Chatdock::new(config);
        chatdock.write("probe.wasm", file(asks).bytes());
        Self(chatdock)
    }

    pub fn run(&self, action: Value) -> Output {
        self.run_with(&["--conversation", CONVERSATION], action)
    }

    pub fn run_with(&self, flags: &[&str], action: Value) -> Output {
        self.0.run(&[&["run", "--grant"], flags, &["probe.wasm", "--json", &action.to_string()]].concat())
    }

    pub fn get(&self, url: &str) -> Output {
        self.run(json!({"send": {"method": "GET", "url": url}}))
    }
}
