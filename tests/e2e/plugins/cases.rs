//! `chatdock plugin test`.

use std::fs;

use chatdock_testkit::{Chatdock, Output, Server, repository, respond};

use super::{assert_holds, skill};

const ASKS: &str = "public_web = true
services.acme = { routes = ['POST /notes'], auth = { bearer = 'token' }, pin = { '/to' = 'conversation' } }
tables.notes = { columns = ['id', 'made'], scope = { chat = 'conversation' } }";

fn test_with(chatdock: &Chatdock, cases: impl AsRef<[u8]>) -> Output {
    chatdock.write("probe.wasm", skill("probe", "1", ASKS).bytes());
    chatdock.write("cases.toml", cases);
    chatdock.run(&["plugin", "test", "probe.wasm", "cases.toml"])
}

fn test(cases: &str) -> Output {
    test_with(&Chatdock::new(""), cases)
}

#[test]
fn the_built_in_plugins_pass_their_own_cases() {
    let chatdock = Chatdock::new("");
    for folder in ["plugins/resolvers", "plugins/skills"] {
        for project in fs::read_dir(repository().join(folder)).unwrap() {
            // Run from a copy, so that no build in the checkout stands in for the embedded one.
            let cases =
                chatdock.write("cases.toml", fs::read(project.unwrap().path().join("tests/cases.toml")).unwrap());
            assert_holds(chatdock.run(&["plugin".as_ref(), "test".as_ref(), cases.as_os_str()]).ok(), " passed\n");
        }
    }
}

#[test]
fn the_samples_in_the_manual_are_sound() {
    let sample = |page: &str| {
        let page = fs::read_to_string(repository().join("docs").join(page)).unwrap();
        page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
    };
    let chatdock = Chatdock::new("");
    chatdock.write("cases.toml", format!("plugin = 'send-mention-message'\n{}", sample("plugin-tests.md")));
    assert_holds(chatdock.run(&["plugin", "test", "cases.toml"]).ok(), "1 passed");
    let file = chatdock::PluginFile::pack(crate::probe::WASM.clone(), &sample("manifest.md"), None).unwrap();
    assert!(file.manifest().asks().iter().all(|ask| !ask.broad));
}

#[test]
fn the_gate_is_real_and_the_operators_things_are_not_used() {
    let service = Server::answering(|_| respond::text(200, "the real one"));
    let cases = format!(
        r#"
        [[case]]
        name = "a granted request, whose secret is masked"
        conversation = 42
        services.acme = {{ url = "{url}", token = "token-of-the-case" }}
        arguments.send = {{ method = "POST", url = "http://acme.service/notes", body = '{{"to": "42"}}', headers.x-a = "b" }}
        http = [{{ request = "post http://acme.service/notes", headers.X-A = "b", sends.json.to = "42", reply.text = "token-of-the-case" }}]
        expect.text = '{{"body":"[secret-1]","echo":null,"status":200}}'

        [[case]]
        name = "a pin"
        conversation = "ours"
        arguments.send = {{ method = "POST", url = "http://acme.service/notes", body = '{{"to": "theirs"}}' }}
        expect = {{ error.kind = "denied", denials = ["/to"] }}

        [[case]]
        name = "an address rule"
        arguments.send = {{ method = "GET", url = "{loopback}" }}
        expect = {{ error.kind = "denied", denials = ["is refused"] }}

        [[case]]
        name = "a scope"
        conversation = "ours"
        rows.notes = [{{ id = 1, made = 2026-01-02 03:04:05 }}, {{ id = 2, chat = "theirs" }}, {{ id = 3, chat = "ours" }}]
        arguments.select = {{ table = "notes", columns = ["id", "made"] }}
        expect.text = '[[1,"2026-01-02 03:04:05"],[3,null]]'

        [[case]]
        name = "no context but the case's"
        arguments.select = {{ table = "notes", columns = ["id"] }}
        expect.error = {{ kind = "not-configured", message = "no conversation" }}
        "#,
        url = service.url,
        loopback = service.url,
    );
    let chatdock =
        Chatdock::new("not even TOML").env([("ROBOT_FROM_WX_ID", "ours"), ("ROBOT_WECHAT_CLIENT_PORT", "x")]);
    let as_notepad_saves_it = format!("\u{feff}{}", cases.replace('\n', "\r\n"));
    let utf16: Vec<_> = as_notepad_saves_it.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_holds(test_with(&chatdock, utf16).ok(), "5 passed");
    assert!(service.received().is_empty());
}

#[test]
fn each_kind_of_difference_fails_its_case_and_is_shown() {
    const POST: &str = r#"conversation = "c"
        arguments.send = { method = "POST", url = "http://acme.service/notes", body = '{"to": "c", "n": 1}' }"#;
    let say = "arguments.say.text = \"one\\ntwo\"";
    let canned = |more: &str| format!("http = [{{ request = 'POST http://acme.service/notes', {more} }}]");
    let cases = [
        (format!("{say}\nexpect.text = \"one\\n2\""), "         one\n        -2\n        +two\n"),
        (format!("{say}\nexpect.ended = true"), "-true\n        +false"),
        (format!("{say}\nexpect.data.a = 1"), "the data differs"),
        (format!("{say}\nexpect.error.kind = 'failed'"), "the call succeeded, but should fail"),
        (format!("{say}\nexpect.denials = ['x']"), "-denied: x"),
        (format!("{say}\nexpect = {{}}\n{}", canned("")), "expected, but not sent: POST http://acme.service/notes"),
        (
            format!("{POST}\nexpect.error.kind = 'unavailable'"),
            "sent, but not expected: POST http://acme.service/notes",
        ),
        (
            format!("{POST}\nexpect = {{}}\n{}", canned("sends.json = { n = 2, to = 'c' }")),
            "-  \"n\": 2,\n        +  \"n\": 1,",
        ),
        (format!("{POST}\nexpect = {{}}\n{}", canned("headers.accept = 'x'")), "the header accept of POST"),
        ("arguments.panic.text = 'oh'\nexpect = {}".to_owned(), "the call failed with stopped"),
        (
            "arguments.panic.text = 'oh'\nexpect.error = { kind = 'stopped', message = 'ah' }".to_owned(),
            "the error differs",
        ),
        ("arguments.open = { folder = 'a', path = 'b' }\nexpect.error.kind = 'denied'".to_owned(), "+denied: plugin"),
    ];
    let output = test(&cases.iter().map(|(lines, _)| format!("[[case]]\nname = 'it'\n{lines}\n")).collect::<String>());
    assert_eq!((output.status, output.stderr.as_str()), (1, "12 failed, 0 passed\n"), "{output:#?}");
    assert_holds(&output.stdout, "FAILED  it (cases.toml:2)\n");
    for (report, (_, difference)) in output.stdout.split("FAILED").skip(1).zip(cases) {
        assert_holds(report, difference);
    }
}

#[test]
fn a_case_that_is_written_wrongly_is_named_by_file_and_line() {
    test("# nothing yet").assert_fails(2, "cases.toml has no case");
    for (lines, cause) in [
        ("expect.txet = ''", "line 3: unknown field `txet`"),
        ("expect.error.kind = 'oops'", "line 3: unknown variant `oops`"),
        ("arguments = {}", "line 1: missing field `expect`"),
        ("expect.mime_type = 'a/b'", "line 2: case \"it\": a skill's answer has no `mime_type`"),
        ("expect = {}\nattachment = {}", "line 2: case \"it\": a skill's input is `arguments` alone"),
        ("expect = {}\nrows.notes = [{ di = 1 }]", "line 2: case \"it\": rows.notes: no column is named \"di\""),
        ("expect = {}\nservices.acne = false", "line 2: case \"it\": services.acne: the manifest's services are: acme"),
        ("expect = {}\nhttp = [{ request = '/a' }]", "line 2: case \"it\": the request \"/a\" must look like"),
        (
            "expect = {}\nhttp = [{ request = 'GET http://a', reply.file = 'b.png' }]",
            "line 2: case \"it\": cannot read b.png",
        ),
    ] {
        test(&format!("[[case]]\nname = 'it'\n{lines}")).assert_fails(2, &format!("cases.toml, {cause}"));
    }
}
