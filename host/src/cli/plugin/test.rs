//! `chatdock plugin test`: runs files of cases, and prints how each went.

use std::path::{Path, PathBuf};

use chatdock::PluginFile;
use chatdock::cases::{Project, Suite, Verdict};
use clap::Args;

use crate::cli::output::{Failure, Outcome, print};

#[derive(Args)]
pub struct Test {
    /// Projects' folders or files of cases, and perhaps the .wasm file to test [default: the project here]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Test {
    pub async fn run(&self) -> Outcome {
        let is_wasm = |path: &&PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("wasm"));
        let (plugins, places): (Vec<_>, Vec<_>) = self.paths.iter().partition(is_wasm);
        let named = match plugins[..] {
            [] => None,
            [path] => Some(PluginFile::read(path)?),
            _ => return Err(Failure::usage("name one .wasm file at most")),
        };
        let mut files = Vec::new();
        for place in &places {
            files.extend(if place.is_dir() { case_files(&[place])? } else { vec![place.to_path_buf()] });
        }
        if places.is_empty() {
            files = case_files(&[plugins, vec![&PathBuf::from(".")]].concat())?;
        }

        let (here, mut verdicts) = (std::env::current_dir().unwrap_or_default(), Vec::new());
        for path in &files {
            let path = path.strip_prefix(&here).unwrap_or(path);
            let suite = Suite::read(path)?;
            for verdict in suite.run(&named.clone().map_or_else(|| suite.plugin(), Ok)?).await? {
                print(report(path, &verdict))?;
                verdicts.push(verdict.differences.is_empty());
            }
        }
        match verdicts.iter().filter(|&&passed| !passed).count() {
            0 => print(format!("{} passed\n", verdicts.len())),
            failed => Err(Failure::failed(format!("{failed} failed, {} passed", verdicts.len() - failed))),
        }
    }
}

/// Those of the first of `places` that is in a project.
fn case_files(places: &[&PathBuf]) -> Outcome<Vec<PathBuf>> {
    let project = places.iter().find_map(|place| Project::around(place).transpose()).transpose()?;
    let project = project.ok_or_else(|| {
        let place = places.first().map(|place| place.display().to_string()).unwrap_or_default();
        Failure::usage(format!("no plugin.toml is at or above {place}; name a plugin's folder, or a file of cases"))
    })?;
    Ok(project.case_files()?)
}

fn report(path: &Path, verdict: &Verdict) -> String {
    let Verdict { name, line, differences, trace, .. } = verdict;
    if differences.is_empty() {
        return format!("ok      {name}\n");
    }
    let trace = (!trace.is_empty()).then(|| format!("what the plugin did:\n  {}", trace.join("\n  ")));
    let lines = differences.iter().chain(&trace).flat_map(|text| text.lines());
    let details: String = lines.map(|line| format!("        {line}\n")).collect();
    format!("FAILED  {name} ({}:{line})\n{details}", path.display())
}
