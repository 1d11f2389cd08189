//! A plugin's test cases: run offline against the real host, or recorded from a real call.
//!
//! A case gets a host of its own, with the real gate and a real SQLite database. Only the network is
//! replaced. `docs/plugin-tests.md` describes the file.

mod format;
mod judge;
mod project;
mod record;
mod replies;
mod rows;
mod stage;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use self::format::{Case, CaseFile};
pub use self::project::Project;
pub use self::record::Recording;
use self::replies::Replies;
use crate::error::{bail, error};
use crate::{CallOptions, Config, Context, EventKind, Installer, PluginFile, Result, text};

/// A file of cases.
#[derive(Debug)]
pub struct Suite {
    path: PathBuf,
    toml: String,
    file: CaseFile,
}

/// How one case went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The case's name.
    pub name: String,
    /// The line of that name in its file.
    pub line: usize,
    /// Each way in which the call differed from the case. It passed if there is none.
    pub differences: Vec<String>,
    /// What the plugin queried, sent and logged.
    pub trace: Vec<String>,
}

impl Suite {
    /// Reads a file that has at least one case.
    pub fn read(path: &Path) -> Result<Self> {
        let (toml, file) = CaseFile::read(path)?;
        if file.cases.is_empty() {
            bail!(InvalidConfig, "{} has no case; start each with a [[case]] line", path.display());
        }
        Ok(Self { path: path.to_owned(), toml, file })
    }

    /// The plugin that the cases are for: the build of the project around the file, or else the built-in
    /// or installed one that the file names.
    pub fn plugin(&self) -> Result<PluginFile> {
        let named = self.file.plugin.as_deref();
        let project = Project::around(&self.path)?.filter(|project| named.is_none_or(|name| name == project.name()));
        if let Some(build) = project.as_ref().and_then(Project::built) {
            return project::check_fresh(&build).and_then(|()| PluginFile::read(&build));
        }
        match (project, named) {
            (_, Some(name)) => Installer::new(Config::parse("")?).file(name).map_err(|unknown| {
                error!(UnknownPlugin, "{}: {unknown}; to test a .wasm file, name it too", self.path.display())
            }),
            (Some(unbuilt), None) => bail!(
                InvalidPlugin,
                "plugin {:?} is not built; run `{}` or `chatdock plugin pack`, or name its .wasm file",
                unbuilt.name(),
                project::BUILD
            ),
            (None, None) => bail!(
                UnknownPlugin,
                "{} is in no plugin's project and names no `plugin`; name the .wasm file too",
                self.path.display()
            ),
        }
    }

    /// Runs every case. It fails only for a case that is written wrongly, or a plugin that cannot run.
    pub async fn run(&self, plugin: &PluginFile) -> Result<Vec<Verdict>> {
        let mut verdicts = Vec::new();
        for case in &self.file.cases {
            let line = text::line_at(&self.toml, case.name.span().start);
            let in_file = |error: crate::Error| {
                error!(InvalidConfig, "{}, line {line}: case {:?}: {error}", self.path.display(), case.name.get_ref())
            };
            let (differences, trace) = self.run_case(case, plugin).await.map_err(in_file)?;
            verdicts.push(Verdict { name: case.name.get_ref().clone(), line, differences, trace });
        }
        Ok(verdicts)
    }

    async fn run_case(&self, case: &Case, file: &PluginFile) -> Result<(Vec<String>, Vec<String>)> {
        use EventKind::{Denied, File, Log, Query, Request};

        let base = format::folder_of(&self.path);
        case.expect.check_fits(file.manifest().world)?;
        let input = case.input(file.manifest().world, base)?;
        let (host, _scratch) = stage::host(case, file.manifest(), base).await?;
        let plugin = host.grant(file.clone())?;
        host.prepare(&plugin).await?;

        let (replies, (sender, events)) = (Arc::new(Replies::new(case, base)?), mpsc::channel());
        let mut options = CallOptions::new(Context::new(case.conversation.clone(), case.sender.clone()))
            .observe(&[Query, Request, File, Denied, Log], move |event| drop(sender.send(event.clone())));
        options.stand_in = Some(replies.clone());
        let result = host.run(&plugin, input, &options).await;
        host.close().await;

        let events: Vec<_> = events.try_iter().collect();
        let denials: Vec<_> = events.iter().filter(|event| event.kind == Denied).map(|e| e.text.as_str()).collect();
        let mut differences = replies.differences();
        differences.extend(judge::result(&case.expect, &result, base).await?);
        differences.extend(judge::denials(&case.expect.denials, &denials));
        Ok((differences, events.iter().map(|event| format!("{}: {}", event.kind, event.text)).collect()))
    }
}
