//! What the sandbox costs when a plugin does nothing.

use chatdock::{CallOptions, Config, Host, PluginFile};
use chatdock_testkit::{Chatdock, guest};
use serde_json::json;

use crate::measure::{self, Aim};

pub fn run() {
    let (home, runtime) = (Chatdock::new(""), measure::runtime());
    let file = PluginFile::from_bytes(guest("probe")).unwrap();
    let [mut pooled, mut on_demand] = [Host::new, Host::one_shot].map(|start| {
        let host = start(Config::parse("").unwrap().with_home(home.home())).unwrap();
        let (plugin, runtime) = (host.grant(file.clone()).unwrap(), &runtime);
        let (arguments, options) = (json!({"nothing": {}}), CallOptions::default());
        move || assert_eq!(runtime.block_on(host.run_skill(&plugin, &arguments, &options)).unwrap().text, "")
    });
    let [pooled, on_demand] = measure::medians(20, 500, [&mut pooled, &mut on_demand]);
    measure::compare(
        "A fresh instance and an empty call",
        pooled,
        "wasmtime's default allocator",
        on_demand,
        Aim::Faster(2.0),
    );
}
