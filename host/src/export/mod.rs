//! Writes skills as Agent Skills folders: SKILL.md, and a launcher that runs the skill in this host.

mod directory;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::directory::{HEADING, SkillDirectory};
use crate::error::error;
use crate::{Host, Plugin, PluginFile, Result, World, text};

const LAUNCHER: &str = include_str!("launcher.sh");
/// The keys that an Agent Skill's front matter may have beside `name` and `description`.
const OPTIONAL_KEYS: [&str; 4] = ["license", "compatibility", "metadata", "allowed-tools"];

/// How to export.
#[derive(Debug, Clone, Copy)]
pub struct Export<'a> {
    /// The `chatdock` binary that launchers run.
    pub program: &'a Path,
    /// The configuration that they use, if it is not the home folder's.
    pub config: Option<&'a Path>,
    /// Whether to overwrite files that chatdock did not export, or that have changed since.
    pub force: bool,
}

impl Export<'_> {
    /// Writes a folder in `parent` for each of the host's skills, and gives their paths.
    pub fn write(&self, host: &Host, parent: &Path) -> Result<Vec<PathBuf>> {
        host.registry().check_index()?;
        let mut directories = Vec::new();
        for skill in list_skills(host) {
            let name = skill.name();
            let directory = SkillDirectory::new(parent, name, self.launcher(host, name)?, skill_md(skill.file()));
            if !self.force {
                directory.check_unmodified()?;
            }
            directories.push(directory);
        }
        directories.into_iter().map(SkillDirectory::write).collect()
    }

    fn launcher(&self, host: &Host, name: &str) -> Result<String> {
        let word = |path: &Path| {
            let absolute = std::path::absolute(path).ok();
            let word = absolute.and_then(|path| Some(shlex::try_quote(path.to_str()?).ok()?.into_owned()));
            word.ok_or_else(|| error!(InvalidConfig, "a script cannot name {}: it is not UTF-8", path.display()))
        };
        // The launcher uses the home folder only if it is there. If it cannot be made, another will do.
        let _unwritable = crate::home::create_private(host.config().home());
        let (program, home) = (word(self.program)?, word(host.config().home())?);
        let config = self.config.map(word).transpose()?.unwrap_or_default();
        Ok(format!("{HEADING}name={name}\nprogram={program}\nhome={home}\nconfig={config}\n\n{LAUNCHER}"))
    }
}

fn list_skills(host: &Host) -> Vec<Plugin> {
    host.plugins().into_iter().filter(|plugin| plugin.manifest().world == World::Skill).collect()
}

/// What an export into `parent` leaves out: each plugin that cannot be loaded, and each directory of an earlier
/// export whose skill is gone.
pub fn list_warnings(host: &Host, parent: &Path) -> Vec<String> {
    let registry = host.registry();
    // A plugin that cannot be loaded has its own warning.
    let is_removed = |name: &str| {
        !registry.contains(name) || registry.plugin(name).is_ok_and(|plugin| plugin.manifest().world != World::Skill)
    };
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| is_removed(name) && directory::is_exported(parent, name));
    names.sort();
    let stale = names.iter().map(|name| {
        let path = parent.join(name);
        format!("{} launches the skill {name}, which is not installed; delete that directory", path.display())
    });
    let broken = registry.faults().map(|fault| format!("a plugin cannot be loaded, and is not exported: {fault}"));
    broken.chain(stale).map(|warning| text::one_line(&warning)).collect()
}

/// A skill's SKILL.md, as Agent Skills wants it: the name and the description are the manifest's, and the front
/// matter has no unknown key. A skill that brought no text gets its flags.
pub fn skill_md(skill: &PluginFile) -> String {
    let (manifest, name) = (skill.manifest(), &skill.manifest().name);
    let (front_matter, body) = split_front_matter(skill.instructions().unwrap_or_default());
    let mut is_kept = false;
    let kept = front_matter.split_inclusive('\n').filter(|line| {
        if !line.starts_with(char::is_whitespace) {
            is_kept = line.split_once(':').is_some_and(|(key, _)| OPTIONAL_KEYS.contains(&key));
        }
        is_kept
    });
    let kept: String = kept.collect();
    let body = match body.trim() {
        "" => format!("```\n{}```", crate::skill::usage(manifest, &format!("scripts/{name}.sh"))),
        body => body.to_owned(),
    };
    format!("---\nname: {name}\ndescription: {}\n{kept}---\n\n{body}\n", yaml_text(manifest.description.trim()))
}

fn split_front_matter(text: &str) -> (&str, &str) {
    let split = text.trim_start().strip_prefix("---\n").and_then(|rest| {
        let end = rest.find("\n---")? + 1;
        Some((&rest[..end], &rest[end + "---".len()..]))
    });
    split.unwrap_or(("", text))
}

/// Bare where that is plainly safe, for readers that know little YAML. A JSON string is YAML too, but some
/// readers end the front matter at any `---`.
fn yaml_text(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " ,.()，。；：、（）“”@".contains(c);
    if text.starts_with(char::is_alphabetic) && text.len() > "false".len() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    text::printable(&Value::from(text).to_string()).replace("---", r"-\u002d-")
}
