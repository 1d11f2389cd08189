//! Writes the demo's sample chat into the home folder, where the user can go on trying things with it.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tempfile::NamedTempFile;

const CONFIG: &str = "database = { url = \"sqlite://chat.db\" }\nworkspace = { url = \"workspace\" }\n";

/// Gives the path of a configuration that names the sample.
pub async fn write(folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    fs::create_dir_all(folder)?;
    let database = NamedTempFile::new_in(folder)?;
    let mut connection = SqliteConnectOptions::new().filename(database.path()).connect().await?;
    sqlx::raw_sql(include_str!("chat.sql")).execute(&mut connection).await?;
    connection.close().await?;
    database.persist(folder.join("chat.db"))?;

    let config = folder.join("chatdock.toml");
    fs::write(&config, CONFIG)?;
    Ok(config)
}
