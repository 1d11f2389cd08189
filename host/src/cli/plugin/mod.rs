//! `chatdock plugin`: the commands for a plugin's author, and for the operator who installs it.

mod add;
mod list;
mod pack;
mod summary;
mod test;

use std::path::PathBuf;

use chatdock::{Installer, World, scaffold};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};

use super::Global;
use super::output::{Outcome, print};

#[derive(Subcommand)]
pub enum Command {
    /// Start a plugin in Rust: a project that builds and passes its tests as it is
    New(New),
    /// Put a manifest into a component from any toolchain
    Pack(pack::Pack),
    /// Run a plugin's test cases, offline
    Test(test::Test),
    /// Say what a plugin is and what it asks for, without running it
    Inspect(add::Inspect),
    /// Review a plugin, then install or upgrade it
    Add(add::Add),
    /// List the built-in and the installed plugins
    List(list::List),
    /// Remove an installed plugin
    Remove(list::Remove),
}

#[derive(Args)]
pub struct New {
    /// What kind of plugin
    #[arg(long, ignore_case = true, value_parser = world())]
    world: World,
    /// Its name, and the folder to make
    name: PathBuf,
}

impl Command {
    pub async fn run(&self, global: &Global) -> Outcome {
        let installer = || global.config().map(Installer::new);
        match self {
            Self::New(new) => new.run(),
            Self::Pack(pack) => pack.run(),
            Self::Test(test) => test.run().await,
            Self::Inspect(inspect) => inspect.run(&installer()?).await,
            Self::Add(add) => add.run(&installer()?).await,
            Self::List(list) => list.run(&installer()?),
            Self::Remove(remove) => remove.run(&installer()?),
        }
    }
}

impl New {
    fn run(&self) -> Outcome {
        scaffold::create(&self.name, self.world)?;
        let folder = self.name.to_string_lossy();
        print(format!(
            "Made a {} in {folder}. Next:\n  cd {}\n  cargo build --release --target wasm32-wasip2\n  chatdock plugin test\n",
            self.world,
            shlex::try_quote(&folder).unwrap_or_default()
        ))
    }
}

fn world() -> impl TypedValueParser<Value = World> {
    PossibleValuesParser::new(["resolver", "describer", "skill"])
        .try_map(|word| serde_json::from_value(word.to_lowercase().into()))
}
