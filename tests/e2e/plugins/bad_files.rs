//! A file that cannot be a plugin gets one sentence, with the cause and the cure.

use chatdock::PluginFile;
use chatdock_testkit::{Chatdock, Output};

use super::{add, assert_holds, copy_of, greet, renamed, skill, stored};

#[track_caller]
fn assert_one_sentence(output: &Output, cause: &str, cure: &str) {
    assert!(output.status == 2 && output.stderr.lines().count() == 1 && output.stderr.len() < 400, "{output:#?}");
    assert_holds(&output.stderr, cause);
    assert_holds(&output.stderr, cure);
}

#[test]
fn each_fault_is_named_by_inspect_add_and_run() {
    let sound = skill("probe", "1", "public_web = true\n#hannels = ['x']\n").bytes().to_vec();
    let as_resolver = renamed(
        &renamed(&sound, "#hannels", "channels"),
        "world = 'skill'\ndescription = 'A probe'",
        "world = 'resolver'\ndescription = 'A pr'",
    );
    let mut huge = sound.clone();
    huge.resize(PluginFile::MAX_BYTES as usize + 1, 0);
    let chatdock = Chatdock::new("");
    for (bytes, cause, cure) in [
        (b"\0asm\x01\0\0\0".to_vec(), "a core WebAssembly module", "build it for the target wasm32-wasip2"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "no chatdock manifest", "`chatdock plugin pack`"),
        (renamed(&sound, "public_web", "public_net"), "line 5: unknown field `public_net`", "upgrade chatdock"),
        (renamed(&sound, "web = true", "web = 1234"), "line 5: invalid type", "fix plugin.toml"),
        (
            renamed(&renamed(&sound, "public_web", "public_net"), "plugin/run@0.1.0", "plugin/run@0.1.9"),
            "version 0.1.9 of chatdock's WIT",
            "upgrade chatdock",
        ),
        (as_resolver, "it does not export chatdock:plugin/resolve", "correct `world`"),
        (
            renamed(&sound, "plugin/run@0.1.0", "plugin/run@0.2.0"),
            "version 0.2.0 of chatdock's WIT, and this chatdock serves 0.1.0",
            "upgrade chatdock",
        ),
        (
            renamed(&sound, "wasi:cli/stderr", "acme:gpu/shader"),
            "it imports acme:gpu/shader",
            "build it without that import",
        ),
        (
            renamed(&sound, "plugin/files", "plugin/shell"),
            "it imports chatdock:plugin/shell",
            "build it without that import",
        ),
        (huge, "larger than a plugin may be (64 MiB)", "build it in release mode"),
    ] {
        chatdock.write("odd.wasm", bytes);
        for command in [&["plugin", "inspect"][..], &["plugin", "add", "--yes"], &["run", "--grant"]] {
            assert_one_sentence(&chatdock.run(&[command, &["odd.wasm"]].concat()), cause, cure);
        }
    }
}

#[test]
fn a_file_that_does_not_link_never_replaces_one_that_works() {
    let chatdock = Chatdock::new("");
    add(&chatdock, &skill("probe", "1", ""), &[]).ok();
    let unlinkable = renamed(skill("probe", "2", "").bytes(), "providers", "providerz");
    let refusal = add(&chatdock, &PluginFile::from_bytes(unlinkable).unwrap(), &[]);
    assert_one_sentence(&refusal, "cannot run on this host", "build it again against this chatdock's WIT");
    assert_eq!(greet(&chatdock, "probe").ok(), "hi\n");
}

#[test]
fn an_export_of_the_wrong_type_is_refused_by_add() {
    let chatdock = Chatdock::new("");
    // Renaming a field changes the type of its record.
    for (file, field, export) in [
        (skill("probe", "1", ""), "\x05ended", "run"),
        (copy_of("web", "other", "channels = ['other']"), "\x06inline", "resolve"),
    ] {
        let file = PluginFile::from_bytes(renamed(file.bytes(), field, &field.replace('n', "x"))).unwrap();
        let cause = format!("its export `{export}` has the wrong type");
        assert_one_sentence(&add(&chatdock, &file, &[]), &cause, "build it again against this chatdock's WIT");
    }
    assert!(!chatdock.run(&["plugin", "list"]).ok().contains("installed"));
}

#[test]
fn a_file_that_changed_after_its_approval_is_not_run_until_it_is_added_again() {
    let (chatdock, file) = (Chatdock::new(""), skill("probe", "1", ""));
    add(&chatdock, &file, &[]).ok();
    std::fs::write(stored(&chatdock, &file), skill("probe", "1", "public_web = true").bytes()).unwrap();
    assert_one_sentence(&greet(&chatdock, "probe"), "has changed since it was approved", "`chatdock plugin add`");
    assert_holds(chatdock.run(&["plugin", "list"]).ok(), "BROKEN: the file of plugin \"probe\" has changed");
    add(&chatdock, &file, &[]).ok();
    assert_eq!(greet(&chatdock, "probe").ok(), "hi\n");
}

#[test]
fn pack_reads_a_manifest_as_editors_save_it_and_checks_it() {
    let chatdock = Chatdock::new("");
    chatdock.write("built.wasm", &*crate::probe::WASM);
    chatdock.write("SKILL.md", "\u{feff}Use it.\r\n");
    let pack = |world: &str| {
        let lines = ["\u{feff}name = 'packed'", "version = '3'", "description = '打包'", world];
        chatdock.write("plugin.toml", lines.join("\r\n"));
        chatdock.run(&["plugin", "pack", "built.wasm"])
    };
    assert_one_sentence(&pack("world = 'skil'"), "line 4: unknown variant `skil`", "fix plugin.toml");
    assert!(!chatdock.home().join("packed.wasm").exists());
    pack("world = 'skill'").ok();
    assert_eq!(PluginFile::read(&chatdock.home().join("packed.wasm")).unwrap().instructions(), Some("Use it.\n"));
    assert_eq!(greet(&chatdock, "packed.wasm").ok(), "hi\n");
}
