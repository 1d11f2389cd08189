//! The command line: reads arguments, calls the library, and prints.

mod demo;
mod doctor;
mod housekeeping;
mod input;
mod notices;
mod output;
mod plugin;
mod process;
mod run;
mod serve;
mod skill;
mod timeline;

use std::path::PathBuf;
use std::process::ExitCode;

use chatdock::{Config, Context, wechat_robot};
use clap::{Args, CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::output::{Failure, Outcome};

#[derive(Parser)]
#[command(version, about, after_help = "Exit status: 0 success, 1 a plugin failed, 2 a wrong use or configuration.")]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Global {
    /// The configuration [default: $CHATDOCK_CONFIG, else chatdock.toml in $CHATDOCK_HOME or ~/.chatdock]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the built-in plugins on a sample chat; needs no configuration
    Demo,
    /// Run one plugin once
    Run(run::Run),
    /// Turn a message's attachments into text
    Process(process::Process),
    /// Serve the HTTP API, with MCP at /mcp
    Serve(serve::Serve),
    /// Serve MCP on standard input and output
    Mcp(serve::Mcp),
    /// Hand the skills to a platform that runs scripts
    #[command(subcommand)]
    Skill(skill::Skill),
    /// Check the configuration, the database, the services and the folders; sends no message
    Doctor,
    /// Write, test, review and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// List or delete saved attachments
    #[command(subcommand)]
    Workspace(housekeeping::Workspace),
    /// Show or empty the caches of descriptions and compiled plugins
    #[command(subcommand)]
    Cache(housekeeping::Cache),
    /// Print the third-party crates in this binary, and their licences
    Notices,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

/// The flags that name the chat.
#[derive(Args)]
struct ContextFlags {
    /// The chat to act for
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    conversation: Option<String>,
    /// Who asked
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    sender: Option<String>,
}

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let outcome = match command {
        Command::Demo => on_this_thread(demo::run()),
        Command::Run(run) => on_this_thread(run.run(&global)),
        Command::Process(process) => on_all_cores(process.run(&global)),
        Command::Serve(serve) => on_all_cores(serve.run(&global)),
        Command::Mcp(mcp) => on_all_cores(mcp.run(&global)),
        Command::Skill(skill) => on_this_thread(skill.run(&global)),
        Command::Doctor => on_this_thread(doctor::run(&global)),
        Command::Plugin(plugin) => on_this_thread(plugin.run(&global)),
        Command::Workspace(command) => on_this_thread(command.run(&global)),
        Command::Cache(command) => on_this_thread(command.run(&global)),
        Command::Notices => notices::print_notices(),
        Command::Completions { shell } => completions(shell),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "chatdock", &mut script);
    output::print(String::from_utf8_lossy(&script))
}

/// For one call at a time: starting worker threads would cost more than they save.
fn on_this_thread(command: impl Future<Output = Outcome>) -> Outcome {
    block_on(tokio::runtime::Builder::new_current_thread(), command)
}

fn on_all_cores(command: impl Future<Output = Outcome>) -> Outcome {
    // Each connection and each large blob takes a descriptor, and the usual soft limit is only 1024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _stays_as_it_was = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    block_on(tokio::runtime::Builder::new_multi_thread(), command)
}

fn block_on(mut builder: tokio::runtime::Builder, command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = builder.enable_all().build().map_err(|cause| Failure::usage(format!("cannot start: {cause}")))?;
    let outcome = runtime.block_on(command);
    // A name lookup that outlived its deadline must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

impl Global {
    fn config(&self) -> chatdock::Result<Config> {
        wechat_robot::complete(Config::load(self.config.as_deref())?)
    }
}

impl ContextFlags {
    fn context(&self) -> Context {
        Context::new(self.conversation.clone(), self.sender.clone()).or(&wechat_robot::context())
    }
}
