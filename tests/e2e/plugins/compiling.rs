//! The limits on compiling a plugin, and the compile cache on file systems that others change.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use chatdock::PluginFile;
use chatdock_testkit::{Chatdock, eventually, files_below};
use serde_json::json;
use wasm_encoder::{
    BlockType, CodeSection, ComponentSection, Function, FunctionSection, Module, ModuleSection, TypeSection, ValType,
};

use super::{add, assert_holds, greet, skill};

/// The probe, with an additional module that has `copy_count` copies of `function`.
fn add_functions(function: &Function, copy_count: usize) -> PluginFile {
    let mut types = TypeSection::new();
    types.ty().function([ValType::I32], []);
    let mut functions = FunctionSection::new();
    let mut code = CodeSection::new();
    for _ in 0..copy_count {
        functions.function(0);
        code.function(function);
    }
    let mut module = Module::new();
    module.section(&types).section(&functions).section(&code);
    let mut wasm = skill("probe", "1", "").bytes().to_vec();
    ModuleSection(&module).append_to_component(&mut wasm);
    PluginFile::from_bytes(wasm).unwrap()
}

/// A function with `branch_count` loops of 7 bytes each.
fn build_function(local_count: u32, branch_count: usize) -> Function {
    let mut function = Function::new([(local_count, ValType::I32)]);
    for _ in 0..branch_count {
        function.instructions().loop_(BlockType::Empty).local_get(0).br_if(0).end();
    }
    function.instructions().end();
    function
}

#[track_caller]
fn assert_refused(chatdock: &Chatdock, file: &PluginFile, cause: &str) {
    let output = add(chatdock, file, &[]);
    assert!(output.status == 2 && output.stderr.contains(cause), "{output:#?}");
    chatdock.run(&["run", "probe.wasm"]).assert_fails(2, cause);
}

fn trace_greeting(chatdock: &Chatdock) -> String {
    let output = chatdock.run(&["run", "--trace", "probe", "--json", r#"{"say": {"text": "hi"}}"#]);
    assert_eq!(output.ok(), "hi\n");
    output.stderr
}

#[test]
fn an_oversized_function_is_refused_before_it_is_compiled() {
    let chatdock = Chatdock::new("");
    for (function, cause) in [
        (build_function(1, 400_000), "a function has more than 2 MiB of code"),
        (build_function(40_000, 5_000), "a function has 40000 locals and 10000 branches"),
    ] {
        assert_refused(&chatdock, &add_functions(&function, 1), cause);
    }
    add(&chatdock, &add_functions(&build_function(40_000, 500), 1), &[]).ok();
}

#[test]
fn a_slow_compilation_is_refused_and_the_process_exits_without_finishing_it() {
    let chatdock = Chatdock::new("limits.compile_seconds = 0.05").cold();
    let cause = "did not compile within 50ms; build it in release mode, or raise limits.compile_seconds";
    assert_refused(&chatdock, &add_functions(&build_function(1, 50_000), 20), cause);
    assert!(!chatdock.home().join("cache/compiled").exists());
    greet(&chatdock, "probe").assert_fails(2, "no plugin is named");
}

#[test]
fn a_long_lived_host_uses_a_compilation_that_finished_after_its_timeout() {
    let chatdock = Chatdock::new("").cold();
    let config = chatdock::Config::parse("limits.compile_seconds = 0.001").unwrap().with_home(chatdock.home());
    let host = chatdock::Host::new(config).unwrap();
    let plugin = host.grant(skill("probe", "1", "")).unwrap();
    let prepare = || chatdock_testkit::block_on(host.prepare(&plugin));
    assert_holds(prepare().unwrap_err().message(), "did not compile within");
    eventually("the result is cached", || prepare().is_ok());
}

#[test]
fn a_group_writable_cache_is_made_private_and_its_entries_are_not_trusted() {
    let chatdock = Chatdock::new("").cold();
    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    let directory = chatdock.home().join("cache/compiled");
    let untrusted_entry = chatdock.write("cache/compiled/other.v1", "");
    let unrelated_file = chatdock.write("cache/compiled/notes.txt", "");
    fs::set_permissions(&directory, Permissions::from_mode(0o2770)).unwrap();

    assert_holds(&trace_greeting(&chatdock), "compiled, and cached");
    assert_holds(&trace_greeting(&chatdock), "read from the compile cache");
    assert_eq!(directory.metadata().unwrap().mode() & 0o022, 0);
    assert!(!untrusted_entry.exists() && unrelated_file.exists());
}

#[test]
fn an_unusable_cache_is_reported_with_its_cause() {
    let chatdock = Chatdock::new("").cold();
    chatdock.write("cache/compiled", "not a directory");
    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    assert_holds(&trace_greeting(&chatdock), "cache/compiled: File exists");
    // The limit keeps `doctor` from compiling every built-in plugin.
    chatdock.configure("limits.compile_seconds = 0.001");
    assert_holds(&chatdock.run(&["doctor"]).stdout, "warn  compile cache: cannot use");
}

#[test]
fn a_long_lived_host_survives_its_cache_entry_being_overwritten_in_place() {
    let chatdock = Chatdock::new("").cold();
    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    let [entry] = files_below(&chatdock.home().join("cache/compiled")).try_into().unwrap();
    let inode = entry.metadata().unwrap().ino();
    let server = chatdock.serve(&[]);
    let call = || server.post("/v1/skills/probe", json!({"arguments": {"say": {"text": "hi"}}})).json()["text"].clone();
    assert_eq!(call(), "hi");
    assert_eq!(entry.metadata().unwrap().ino(), inode, "the server compiled the plugin again");

    let length = entry.metadata().unwrap().len() as usize;
    for content in [Vec::new(), vec![0xff; length]] {
        fs::write(&entry, content).unwrap();
        assert_eq!(call(), "hi");
    }
}
