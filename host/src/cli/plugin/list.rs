//! `chatdock plugin list` and `remove`.

use chatdock::{Installer, Listing, text};
use clap::Args;

use crate::cli::output::{Outcome, print, print_json};

#[derive(Args)]
pub struct List {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Remove {
    /// The plugin's name
    name: String,
}

impl List {
    pub fn run(&self, installer: &Installer) -> Outcome {
        let listings = installer.list()?;
        if self.json {
            return print_json(&listings);
        }
        let width = |of: fn(&Listing) -> usize| listings.iter().map(of).max().unwrap_or(0);
        let (names, versions) = (width(|plugin| plugin.name.len()), width(|plugin| plugin.version.len()));
        for Listing { name, version, world, built_in, replaced, serves, fault, .. } in &listings {
            let origin = if *built_in { "built-in" } else { "installed" };
            let state = match fault {
                Some(fault) => format!("BROKEN: {fault}"),
                None if *replaced => "(replaced)".to_owned(),
                None => serves.join(", "),
            };
            let line = format!("{name:names$}  {version:versions$}  {world:9}  {origin:9}  {state}");
            print(text::one_line(line.trim_end()) + "\n")?;
        }
        Ok(())
    }
}

impl Remove {
    pub fn run(&self, installer: &Installer) -> Outcome {
        installer.remove(&self.name)?;
        let back = installer.file(&self.name).map_or(String::new(), |file| {
            format!(" The {} {} that it replaced is back.", file.manifest().world, self.name)
        });
        print(format!("Removed {}.{back}\n", self.name))
    }
}
