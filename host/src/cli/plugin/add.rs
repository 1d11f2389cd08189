//! `chatdock plugin inspect` and `add`.

use std::io::{self, IsTerminal};
use std::path::Path;

use chatdock::{Installer, PluginFile};
use clap::Args;

use super::summary;
use crate::cli::output::{Failure, Outcome, note, print};

#[derive(Args)]
pub struct Inspect {
    /// A .wasm file, its URL, or the name of a built-in or installed plugin
    #[arg(value_name = "FILE|URL|NAME")]
    source: String,
}

#[derive(Args)]
pub struct Add {
    /// The .wasm file, or its URL
    #[arg(value_name = "FILE|URL")]
    source: String,
    /// Approve without being asked
    #[arg(long, short)]
    yes: bool,
    /// Let it take over another plugin's name, channel or media type, or define its own service anew
    #[arg(long)]
    replace: bool,
    /// Refuse any file but the one with this hash; a URL needs it
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
}

impl Inspect {
    pub async fn run(&self, installer: &Installer) -> Outcome {
        // A folder of that name is most likely the plugin's project.
        if !self.source.contains(['.', '/']) && !Path::new(&self.source).is_file() {
            let file = installer.file(&self.source)?;
            return print(summary::identity(&file) + &summary::asks(&file.manifest().asks()));
        }
        let file = fetch(&self.source).await?;
        let rest = match installer.review(&file, false) {
            Ok(review) => summary::review(&review),
            Err(refusal) => format!("{}It cannot be added here: {refusal}\n", summary::asks(&file.manifest().asks())),
        };
        print(summary::identity(&file) + &rest)
    }
}

impl Add {
    pub async fn run(&self, installer: &Installer) -> Outcome {
        if is_url(&self.source) && self.sha256.is_none() {
            return Err(Failure::usage("a URL needs --sha256, with the hash that the plugin's author published"));
        }
        let file = fetch(&self.source).await?;
        let (manifest, sha256) = (file.manifest(), file.sha256());
        if let Some(expected) = self.sha256.as_deref().filter(|hash| !hash.trim().eq_ignore_ascii_case(&sha256)) {
            return Err(Failure::usage(format!(
                "the file's SHA-256 is {sha256}, not {expected}; check the hash with the plugin's author"
            )));
        }

        let mut answer = Ok(());
        installer.add(&file, self.replace, |review| {
            answer = print(summary::identity(&file) + &summary::review(review)).and_then(|()| self.ask());
            answer.is_ok()
        })?;
        answer?;
        print(format!("Installed {} {}.\n", manifest.name, manifest.version))
    }

    fn ask(&self) -> Outcome {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Failure::usage("not installed, as there is no terminal to ask on; to approve it, add --yes"));
        }
        note("Approve all of this, and install it? [y/N]");
        match io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::failed("Not installed.")),
        }
    }
}

fn is_url(source: &str) -> bool {
    source.contains("://")
}

async fn fetch(source: &str) -> chatdock::Result<PluginFile> {
    if is_url(source) { Installer::download(source).await } else { PluginFile::read(Path::new(source)) }
}
