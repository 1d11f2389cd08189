//! `chatdock skill export`: skills as folders, for platforms that run scripts.

use std::env;
use std::path::PathBuf;

use chatdock::Host;
use chatdock::export::{self, Export};
use clap::Subcommand;

use super::Global;
use super::output::{Failure, Outcome, note, print};

#[derive(Subcommand)]
pub enum Skill {
    /// Write an Agent Skills folder for each skill: its SKILL.md, and a launcher
    Export {
        /// Where the folders go, such as the platform's folder of skills
        #[arg(value_name = "DIR")]
        parent: PathBuf,
        /// Overwrite a SKILL.md or launcher that was edited, or that chatdock did not write
        #[arg(long)]
        force: bool,
    },
}

impl Skill {
    pub async fn run(&self, global: &Global) -> Outcome {
        let Self::Export { parent, force } = self;
        let host = Host::one_shot(global.config()?)?;
        // The path as it was typed, so that a link which later points at an upgrade is followed then.
        let typed = env::args_os().next().map(PathBuf::from).filter(|path| path.components().count() > 1);
        let program = typed.map_or_else(env::current_exe, std::path::absolute);
        let program = program.map_err(|cause| Failure::usage(format!("cannot find this program: {cause}")))?;
        let config = chatdock::Config::named_file(global.config.as_deref());
        let folders = Export { program: &program, config: config.as_deref(), force: *force }.write(&host, parent)?;
        export::list_warnings(&host, parent).iter().for_each(|warning| note(format_args!("warning: {warning}")));
        folders.iter().try_for_each(|folder| print(format!("{}\n", folder.display())))
    }
}
