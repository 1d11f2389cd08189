//! One exported skill on disk. The launcher's last line holds the checksums of both files, so that a later export can
//! tell its own output from an edit.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{bail, error};
use crate::{Result, new_file};

pub(super) const HEADING: &str = "#!/bin/sh\n# Written by `chatdock skill export`.\n";
const CHECKSUM_PREFIX: &str = "# SHA-256 of the lines above, and of SKILL.md: ";

pub(super) struct SkillDirectory {
    path: PathBuf,
    launcher_path: PathBuf,
    /// The launcher without its line of checksums.
    script: String,
    instructions: String,
}

impl SkillDirectory {
    pub fn new(parent: &Path, name: &str, script: String, instructions: String) -> Self {
        Self { path: parent.join(name), launcher_path: get_launcher_path(parent, name), script, instructions }
    }

    /// Fails if `write` would overwrite anything but the unmodified output of an export.
    pub fn check_unmodified(&self) -> Result<()> {
        let launcher = read_if_present(&self.launcher_path)?;
        let (script, checksums) = launcher.as_deref().map(split_launcher).unzip();
        let (script_checksum, instructions_checksum) = checksums.flatten().unzip();
        let instructions_path = self.get_instructions_path();
        let instructions = read_if_present(&instructions_path)?;
        for (path, old, new, checksum) in [
            (&instructions_path, instructions.as_deref(), &self.instructions, instructions_checksum),
            (&self.launcher_path, script, &self.script, script_checksum),
        ] {
            if old.is_some_and(|old| old != new.as_bytes() && checksum != Some(&compute_checksum(old))) {
                bail!(
                    InvalidConfig,
                    "{} is not known to be the unmodified output of `skill export`; move it away, or overwrite it with --force",
                    path.display()
                );
            }
        }
        Ok(())
    }

    /// Gives the directory's path.
    pub fn write(self) -> Result<PathBuf> {
        let checksums = [&self.script, &self.instructions].map(compute_checksum).join(" ");
        let launcher = format!("{}{CHECKSUM_PREFIX}{checksums}\n", self.script);
        // In this order, the files of an interrupted export still pass `check_unmodified`.
        for (path, text, mode) in
            [(&self.get_instructions_path(), &self.instructions, 0o644), (&self.launcher_path, &launcher, 0o755)]
        {
            replace_file(path, text, mode)
                .map_err(|cause| error!(InvalidConfig, "cannot write {}: {cause}", path.display()))?;
        }
        Ok(self.path)
    }

    fn get_instructions_path(&self) -> PathBuf {
        self.path.join("SKILL.md")
    }
}

/// Whether an export wrote the directory `name` in `parent`.
pub(super) fn is_exported(parent: &Path, name: &str) -> bool {
    fs::read_to_string(get_launcher_path(parent, name)).is_ok_and(|script| script.lines().take(2).eq(HEADING.lines()))
}

fn get_launcher_path(parent: &Path, name: &str) -> PathBuf {
    parent.join(format!("{name}/scripts/{name}.sh"))
}

/// The script, and the two checksums in its last line if it has them.
fn split_launcher(launcher: &[u8]) -> (&[u8], Option<(&str, &str)>) {
    let split = str::from_utf8(launcher).ok().and_then(|text| text.strip_suffix('\n')?.rsplit_once(CHECKSUM_PREFIX));
    match split.filter(|(_, checksums)| !checksums.contains('\n')) {
        Some((script, checksums)) => (script.as_bytes(), checksums.split_once(' ')),
        None => (launcher, None),
    }
}

fn compute_checksum(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(content) => Ok(Some(content)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(error!(InvalidConfig, "cannot read {}: {cause}", path.display())),
    }
}

/// The replacement is atomic, because a platform may be running the old file.
fn replace_file(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    new_file::replace(path, text.as_bytes(), mode)?;
    // The platform may be another user, whatever our umask.
    fs::set_permissions(path, Permissions::from_mode(mode))
}
