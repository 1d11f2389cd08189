//! `chatdock plugin pack`: puts a manifest into a component.

use std::fs;
use std::path::PathBuf;

use chatdock::{PluginFile, text};
use clap::Args;

use crate::cli::output::{Failure, Outcome, print};

#[derive(Args)]
pub struct Pack {
    /// The component that your toolchain built
    #[arg(value_name = "FILE.wasm")]
    component: PathBuf,
    /// The manifest. A SKILL.md beside it is packed too
    #[arg(long, value_name = "FILE", default_value = "plugin.toml")]
    manifest: PathBuf,
    /// Where to write the plugin [default: NAME.wasm, beside the manifest]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Pack {
    pub fn run(&self) -> Outcome {
        let instructions = self.manifest.with_file_name("SKILL.md");
        let instructions = instructions.exists().then(|| text::read(&instructions)).transpose()?;
        let manifest = text::read(&self.manifest)?;
        let source = self.component.display();
        let wasm =
            fs::read(&self.component).map_err(|cause| Failure::usage(format!("cannot read {source}: {cause}")))?;
        let file = PluginFile::pack(wasm, &manifest, instructions.as_deref()).map_err(|error| error.context(source))?;

        let usual = || self.manifest.with_file_name(format!("{}.wasm", file.manifest().name));
        let output = self.output.clone().unwrap_or_else(usual);
        file.write(&output)?;
        print(format!("Wrote {}, with the SHA-256 {}\n", output.display(), file.sha256()))
    }
}
