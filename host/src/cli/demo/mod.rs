//! `chatdock demo`: the real plugins on a sample chat, with no configuration, key or server.

mod sample;

use std::time::Instant;

use chatdock::skill::{self, Invocation};
use chatdock::{Attachment, CallOptions, Config, Context, EventKind, Host, Plugin, PluginFile, Request};

use super::output::{Failure, Outcome, print};
use super::timeline;

const NOSY: &[u8] = include_bytes!(env!("DEMO_PLUGIN"));
const CONVERSATION: &str = "hiking@chatroom";
const SENDER: &str = "wxid_alice";

pub async fn run() -> Outcome {
    let folder = Config::parse("")?.home().join("demo");
    let config = sample::write(&folder).await.map_err(|cause| {
        Failure::usage(format!(
            "cannot write the sample chat to {}: {cause}; set CHATDOCK_HOME to a writable folder",
            folder.display()
        ))
    })?;
    let host = Host::one_shot(Config::load(Some(&config))?)?;

    print(format!(
        "The sample database holds two groups. Each plugin below is called by {SENDER} in {CONVERSATION}.\n"
    ))?;
    print("\n1. \"What is in the picture that I just sent?\" She sent a newer one to another group.\n")?;
    call(&host, &host.plugin("find-recent-chat-media")?, &["--media_type", "image"]).await?;
    print("\n2. \"Remind 老李.\" Both groups have one. This is a dry run, so nothing is sent.\n")?;
    call(&host, &host.plugin("send-mention-message")?, &["--mention", "老李", "--content", "八点山脚集合"]).await?;
    print("\n3. A nosy plugin asks for the managers' messages, and then for the whole table.\n")?;
    call(&host, &host.grant(PluginFile::from_bytes(NOSY)?)?, &[]).await?;
    print("\n4. A message comes with a PNG that is named .jpg, and a PDF. Documents need no model.\n")?;
    process(&host).await?;
    host.close().await;

    let program = quoted(&std::env::args().next().unwrap_or("chatdock".to_owned()));
    let config = quoted(&config.to_string_lossy());
    print(format!(
        "\nTry next:\n  \
         {program} run send-mention-message --help\n  \
         {program} run --config {config} --conversation {CONVERSATION} --trace --dry-run send-mention-message --mention alice\n  \
         {program} --help\n"
    ))
}

async fn call(host: &Host, plugin: &Plugin, words: &[&str]) -> Outcome {
    print(format!("   $ {}\n{}\n", [&[plugin.name()], words].concat().join(" "), timeline::HEADING))?;
    let words: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
    let Invocation::Call(arguments) = skill::parse_flags(plugin.manifest(), &words)? else { return Ok(()) };
    host.prepare(plugin).await?;
    let reply = host.run_skill(plugin, &arguments, &narrated()).await?;
    print(indented(&reply.text))
}

async fn process(host: &Host) -> Outcome {
    print(format!("   $ process\n{}\n", timeline::HEADING))?;
    let mut request = Request::from_json(include_bytes!("message.json"))?;
    request.attachments.push(Attachment::from_blob("plan.pdf", include_bytes!("plan.pdf").to_vec().into()));
    let processed = host.process(request, &narrated()).await;
    for outcome in &processed.outcomes {
        let (place, mime_type) = (outcome.index + 1, outcome.mime_type.unwrap_or_default());
        let saved = outcome.workspace_path.as_ref().map(|path| format!(", saved as {path}")).unwrap_or_default();
        let error = outcome.error.as_ref().map(|error| format!("\n  not described: {error}")).unwrap_or_default();
        print(indented(&format!("Attachment {place} is {mime_type}{saved}{error}")))?;
    }
    print(indented(&format!("The agent's model reads:\n{}", processed.content)))
}

/// A dry run that prints its timeline.
fn narrated() -> CallOptions {
    let origin = Instant::now();
    let kinds = &[EventKind::Query, EventKind::Denied, EventKind::Unsent, EventKind::Run, EventKind::Progress];
    CallOptions::new(Context::of(CONVERSATION, SENDER)).dry_run(true).observe(kinds, move |event| {
        let line = timeline::line(origin, event).replace('\n', " ");
        let _reported_by_the_next_print = print(line + "\n");
    })
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("   {line}\n")).collect()
}

/// A word that a shell reads as it is.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or(word.into()).into_owned()
}
