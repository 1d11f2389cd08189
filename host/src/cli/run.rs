//! `chatdock run`: one call of one plugin.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Instant;

use chatdock::cases::Recording;
use chatdock::{CallOptions, Event, EventKind, Host, Manifest, PluginFile};
use clap::Args;

use super::input::{Words, shown};
use super::output::{Failure, Outcome, note, print, print_data};
use super::{ContextFlags, Global, timeline};

#[derive(Args)]
#[command(override_usage = "chatdock run [OPTIONS] <NAME | FILE.wasm> [INPUT]...")]
pub struct Run {
    /// Show each query, request and denial, with its duration
    #[arg(long)]
    trace: bool,
    /// Print each HTTP request instead of sending it
    #[arg(long)]
    dry_run: bool,
    /// Approve all that FILE.wasm asks for, for this run
    #[arg(long)]
    grant: bool,
    /// Add this call to a file of cases for `plugin test`, less its secrets
    #[arg(long, value_name = "CASES.toml", conflicts_with = "dry_run")]
    record: Option<PathBuf>,
    #[command(flatten)]
    context: ContextFlags,
    /// The plugin, then its input: a skill's flags (see NAME --help) or --json '{…}', a resolver's
    /// attachment as JSON, or a describer's file. All after the plugin is the plugin's, options too.
    #[arg(required = true, trailing_var_arg = true, value_name = "PLUGIN")]
    words: Vec<OsString>,
}

impl Run {
    pub async fn run(&self, global: &Global) -> Outcome {
        let origin = Instant::now();
        let (plugin_argument, input) = self.words.split_first().ok_or_else(|| Failure::usage("name a plugin"))?;
        let name = plugin_argument.to_string_lossy();
        // A name holds neither.
        let is_file = name.contains(['.', '/']);
        let (host, plugin) = if is_file {
            Host::one_shot_with(global.config()?, PluginFile::read(Path::new(plugin_argument))?)?
        } else {
            let host = Host::one_shot(global.config()?)?;
            host.plugin(&name).map(|plugin| (host, plugin))?
        };

        let input = match Words::read(&host, plugin.manifest(), input).await? {
            Words::Help(help) => return print(help),
            Words::Input(input) => input,
        };
        if is_file && !self.grant {
            refuse_unapproved(plugin.manifest())?;
        }
        let (sender, events) = mpsc::channel();
        let mut options = CallOptions::new(self.context.context()).dry_run(self.dry_run);
        options =
            options.observe(&[EventKind::Denied, EventKind::Unsent], move |event| drop(sender.send(event.clone())));
        if self.trace {
            note(timeline::HEADING);
            options = options.observe(timeline::KINDS, move |event| note(timeline::line(origin, event)));
        }
        let output = match &self.record {
            Some(path) => {
                let options =
                    options.observe(&[EventKind::Warning], |event| note(format_args!("warning: {}", event.text)));
                Recording::new(&host, &plugin, path)?.run(input, &options).await?
            }
            None => host.run(&plugin, input, &options).await,
        };
        let result = async { shown(output?).await }.await;
        host.close().await;
        // The process is about to end, which frees them sooner.
        std::mem::forget((host, plugin));
        self.conclude(result, events.try_iter().collect())
    }

    /// The result comes last, so that nothing follows a skill's `ended`.
    fn conclude(&self, result: chatdock::Result<String>, events: Vec<Event>) -> Outcome {
        let (unsent, denials): (Vec<_>, Vec<_>) = events.into_iter().partition(|event| event.kind == EventKind::Unsent);
        let failure = result.as_ref().err().map(ToString::to_string).unwrap_or_default();
        // A plugin may swallow a denial, and the operator should still hear of it.
        for denial in denials.iter().filter(|denial| !self.trace && !failure.contains(&denial.text)) {
            note(format_args!("denied: {}", denial.text));
        }
        for request in &unsent {
            print(format!("dry run, not sent: {}\n", request.text))?;
        }
        match result {
            Ok(output) => print_data(output),
            Err(error) if !unsent.is_empty() && denials.is_empty() => {
                note(format_args!(
                    "the dry run ends here, as the plugin could not go on without a real reply: {error}"
                ));
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn refuse_unapproved(manifest: &Manifest) -> Outcome {
    let asks: String = manifest.asks().iter().map(|ask| format!("\n  {ask}")).collect();
    if asks.is_empty() {
        return Ok(());
    }
    let name = &manifest.name;
    Err(Failure::usage(format!(
        "plugin {name:?} is not approved. It asks to:{asks}\nto approve that for one run, put --grant before the file; to install it, use `chatdock plugin add`"
    )))
}
