//! The bearer token that every client of the server must present.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::error::{bail, error};
use crate::{Config, Result, home, new_file, text};

const VARIABLE: &str = "CHATDOCK_TOKEN";

/// Tells the right token from a wrong one. It keeps only a hash, and its `Display` says where the token is.
#[derive(Debug)]
pub struct Token {
    sha256: [u8; 32],
    file: Option<PathBuf>,
}

impl Token {
    /// `CHATDOCK_TOKEN`, else the file `token` in the home folder, which is made if it is missing.
    pub fn load(config: &Config) -> Result<Self> {
        let (token, file) = match home::variable(VARIABLE) {
            Some(token) => (token, None),
            None => {
                let file = config.home().join("token");
                let token = read_or_make(config.home(), &file).map_err(|cause| {
                    error!(InvalidConfig, "cannot use the token file {}: {cause}; or set {VARIABLE}", file.display())
                })?;
                (token, Some(file))
            }
        };
        let token = token.trim();
        let loaded = Self { sha256: Sha256::digest(token).into(), file };
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!(InvalidConfig, "{loaded} must hold one word of ASCII characters, as the token goes in a header");
        }
        Ok(loaded)
    }

    /// Whether an `Authorization` header presents the token. The time taken tells nothing about it.
    pub fn admits(&self, authorization: &[u8]) -> bool {
        authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && Sha256::digest(token.trim_ascii())[..].ct_eq(&self.sha256).into()
        })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => file.display().fmt(f),
            None => f.write_str(VARIABLE),
        }
    }
}

fn read_or_make(home: &Path, file: &Path) -> io::Result<String> {
    if !file.exists() {
        make(home, file)?;
    }
    if file.metadata()?.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it; run `chmod 600` on it"));
    }
    Ok(text::decode(&fs::read(file)?).map_err(io::Error::other)?.into_owned())
}

/// The file appears whole and private. Of two servers that start at once, both use the first one's.
fn make(home: &Path, file: &Path) -> io::Result<()> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    home::create_private(home)?;
    new_file::create(file, 0o600, |draft| writeln!(draft, "{}", hex::encode(random)).and_then(|()| draft.sync_all()))
}
