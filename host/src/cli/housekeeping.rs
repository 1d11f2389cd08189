//! `chatdock workspace` and `chatdock cache`: what is stored, and its removal.

use std::collections::BTreeMap;
use std::time::Duration;

use chatdock::housekeeping::{self, Amount, Selection};
use chatdock::{Host, WorkspaceContext, text};
use clap::{ArgGroup, Args, Subcommand};

use super::Global;
use super::output::{Outcome, note, print, print_json};

#[derive(Subcommand)]
pub enum Workspace {
    /// Show each session's files and their size
    List {
        #[command(flatten)]
        filter: Filter,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show which unedited attachments would be deleted; with --yes, delete them and their cached descriptions
    #[command(group = ArgGroup::new("which").args(["older_than", "session"]).required(true).multiple(true))]
    Prune {
        #[command(flatten)]
        filter: Filter,
        /// Really delete
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Only files that were last sent more than this many days ago
    #[arg(long, value_name = "DAYS", value_parser = days)]
    older_than: Option<Duration>,
    /// Only this session's files, by the session_type and session_id of its requests
    #[arg(long, value_name = "TYPE/ID", value_parser = session)]
    session: Option<WorkspaceContext>,
}

#[derive(Subcommand)]
pub enum Cache {
    /// Show what the caches hold
    Show {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete expired descriptions, and machine code that no installed plugin uses
    Prune,
    /// Empty both caches; models are then asked, and paid, again
    Clear {
        /// Really delete
        #[arg(long, required = true)]
        yes: bool,
    },
}

impl Workspace {
    pub async fn run(self, global: &Global) -> Outcome {
        let config = global.config()?;
        match self {
            Self::List { filter, json } => {
                let sessions = housekeeping::list_attachments(&config, &filter.into()).await?;
                if json { print_json(&sessions) } else { print_sessions(&sessions, "in all") }
            }
            Self::Prune { filter, yes: true } => {
                print_sessions(&housekeeping::delete_attachments(&config, &filter.into()).await?, "deleted")
            }
            Self::Prune { filter, yes: false } => {
                let sessions = housekeeping::list_deletable_attachments(&config, &filter.into()).await?;
                print_sessions(&sessions, "would be deleted")?;
                note("nothing was deleted; add --yes to delete");
                Ok(())
            }
        }
    }
}

impl Cache {
    pub async fn run(self, global: &Global) -> Outcome {
        let config = global.config()?;
        match self {
            Self::Show { json: true } => return print_json(&housekeeping::caches(&config).await?),
            Self::Show { json: false } => {}
            Self::Prune => housekeeping::prune_caches(&Host::one_shot(config.clone())?).await?,
            Self::Clear { .. } => housekeeping::clear_caches(&config).await?,
        }
        let caches = housekeeping::caches(&config).await?;
        let descriptions = format!("descriptions, in {}", caches.descriptions_at);
        print(line(caches.descriptions, &descriptions) + &line(caches.compiled, "compiled plugins"))
    }
}

impl From<Filter> for Selection {
    fn from(Filter { older_than, session }: Filter) -> Self {
        Self { session, older_than }
    }
}

fn print_sessions(sessions: &BTreeMap<String, Amount>, total: &str) -> Outcome {
    let lines: String = sessions.iter().map(|(session, &amount)| line(amount, session)).collect();
    print(lines + &line(sessions.values().copied().sum(), total))
}

fn line(amount: Amount, what: &str) -> String {
    format!("{:8} {:>12}  {what}\n", amount.count, text::size(amount.bytes))
}

fn days(word: &str) -> Result<Duration, &'static str> {
    let days = word.strip_suffix('d').unwrap_or(word).parse::<f64>().ok();
    days.and_then(|days| Duration::try_from_secs_f64(days * 86_400.0).ok())
        .ok_or("expected a number of days, such as 90")
}

fn session(word: &str) -> Result<WorkspaceContext, &'static str> {
    let (kind, id) = word.split_once('/').ok_or("expected a type and an id, such as group/sess_123")?;
    Ok(WorkspaceContext { session_type: kind.to_owned(), session_id: id.to_owned() })
}
