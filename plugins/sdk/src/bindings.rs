//! The code generated from the WIT. The rest of the crate wraps it, so that authors never meet it.
#![allow(missing_docs, unsafe_code, clippy::all, reason = "generated code")]

mod imports {
    wit_bindgen::generate!({ path: "wit", world: "capabilities" });
}

pub use imports::chatdock::plugin::{call, db, files, http, media, types};

macro_rules! world {
    ($module:ident, $world:tt) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit",
                world: $world,
                features: ["checkpoint"],
                pub_export_macro: true,
                with: {
                    "chatdock:plugin/call@0.1.0": crate::bindings::call,
                    "chatdock:plugin/db@0.1.0": crate::bindings::db,
                    "chatdock:plugin/files@0.1.0": crate::bindings::files,
                    "chatdock:plugin/http@0.1.0": crate::bindings::http,
                    "chatdock:plugin/media@0.1.0": crate::bindings::media,
                    "chatdock:plugin/types@0.1.0": crate::bindings::types,
                },
            });
        }
    };
}

world!(resolver, "resolver");
world!(describer, "describer");
world!(skill, "skill");
