//! Connections to the cache's database, which are reopened after a failure or when the SQLite file is replaced.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolOptions;
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, PgPool, SqlitePool};
use tokio::sync::Mutex;

use crate::config::{Database, build_postgres_options};
use crate::error::error;
use crate::{Result, home, new_file};

/// A table's name is its format's version. Both databases accept the same SQL.
///
/// A cache key cannot be computed from an attachment alone, so the second table maps each key to the SHA-256 of the
/// described bytes. It has no row for a description that chatdock 0.1.0 wrote.
const SCHEMA: [&str; 4] = [
    "CREATE TABLE IF NOT EXISTS chatdock_descriptions_v1 \
     (key TEXT PRIMARY KEY, description BYTEA NOT NULL, made_at_ms BIGINT NOT NULL)",
    "CREATE INDEX IF NOT EXISTS chatdock_descriptions_v1_age ON chatdock_descriptions_v1 (made_at_ms)",
    "CREATE TABLE IF NOT EXISTS chatdock_description_sources_v1 \
     (key TEXT PRIMARY KEY REFERENCES chatdock_descriptions_v1 (key) ON DELETE CASCADE, sha256 TEXT NOT NULL)",
    "CREATE INDEX IF NOT EXISTS chatdock_description_sources_v1_sha256 ON chatdock_description_sources_v1 (sha256)",
];
/// SQLite's codes for busy, locked, out of memory, an I/O error, a full disk, cannot open, and a race for a lock.
const TRANSIENT_CODES: [i32; 7] = [5, 6, 7, 10, 13, 14, 15];
const POSTGRES_CONNECTIONS: u32 = 4;

/// Opens the database on first use, and keeps it open.
pub(super) struct Connector {
    pub database: Database,
    /// False for a file that `cache.url` names, which may hold other data.
    may_delete_file: bool,
    current: Mutex<Option<Arc<Connection>>>,
}

/// An open database. In SQLite the two pools are separate, so a write that waits for the lock delays no read.
pub(super) struct Connection {
    pub reader: Pool,
    pub writer: Pool,
    file_id: Option<FileId>,
}

#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// A file's device and inode.
type FileId = (u64, u64);

/// Runs the same code on either pool.
macro_rules! on_pool {
    ($pool:expr, |$name:ident| $code:expr) => {
        match $pool {
            Pool::Sqlite($name) => $code,
            Pool::Postgres($name) => $code,
        }
    };
}

pub(super) use on_pool;

impl Connector {
    /// Without a `database`, it uses a SQLite file in `home`.
    pub fn new(database: Option<Database>, home: &Path) -> Self {
        Self {
            may_delete_file: database.is_none(),
            database: database.unwrap_or_else(|| Database::Sqlite(home.join("cache/descriptions.db"))),
            current: Mutex::default(),
        }
    }

    /// Runs `operation`, and after a failure once more on a new connection: the file may be corrupt, or a table gone.
    pub async fn run<T, F>(&self, timeout: Duration, operation: impl Fn(Arc<Connection>) -> F) -> Result<T>
    where
        F: Future<Output = sqlx::Result<T>>,
    {
        let attempt = || async {
            let connection = self.connect().await?;
            let result = operation(Arc::clone(&connection)).await;
            if let Err(cause) = &result {
                *self.current.lock().await = None;
                self.delete_if_corrupt(&connection, cause)?;
            }
            result
        };
        let attempts = async {
            if let Ok(value) = attempt().await {
                return Ok(value);
            }
            attempt().await
        };
        let result =
            tokio::time::timeout(timeout, attempts).await.map_err(|elapsed| sqlx::Error::Io(elapsed.into())).flatten();
        result.map_err(|cause| error!(Unavailable, "the description cache {} is out of use: {cause}", self.database))
    }

    pub async fn close(&self) {
        if let Some(connection) = self.current.lock().await.take() {
            on_pool!(&connection.reader, |pool| pool.close().await);
            on_pool!(&connection.writer, |pool| pool.close().await);
        }
    }

    async fn connect(&self) -> sqlx::Result<Arc<Connection>> {
        let mut current = self.current.lock().await;
        // SQLite would go on reading a deleted file through its open descriptor.
        if let Some(connection) = current.as_ref().filter(|connection| connection.file_id == self.get_file_id()) {
            return Ok(Arc::clone(connection));
        }
        *current = None;
        let connection = self.open()?;
        if let Err(cause) = connection.create_schema().await {
            self.delete_if_corrupt(&connection, &cause)?;
            return Err(cause);
        }
        Ok(Arc::clone(current.insert(Arc::new(connection))))
    }

    fn open(&self) -> sqlx::Result<Connection> {
        match &self.database {
            Database::Sqlite(path) => {
                let is_new = create_file_if_missing(path)?;
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Normal)
                    .pragma("secure_delete", "ON")
                    .disable_statement_logging();
                let writer = build_sqlite_pool(options.clone());
                // The reader connects first. This pragma takes the write lock, so it is not sent to an existing file.
                let options = if is_new { options.auto_vacuum(SqliteAutoVacuum::Incremental) } else { options };
                Ok(Connection { reader: build_sqlite_pool(options), writer, file_id: self.get_file_id() })
            }
            Database::Postgres(url) | Database::MySql(url) => {
                let options = build_postgres_options(url)?;
                let pool = PoolOptions::new().max_connections(POSTGRES_CONNECTIONS).connect_lazy_with(options);
                Ok(Connection { reader: Pool::Postgres(pool.clone()), writer: Pool::Postgres(pool), file_id: None })
            }
        }
    }

    fn get_file_id(&self) -> Option<FileId> {
        let Database::Sqlite(path) = &self.database else { return None };
        fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    /// Deletes the file that `connection` opened, unless another process has already replaced it.
    fn delete_if_corrupt(&self, connection: &Connection, cause: &sqlx::Error) -> io::Result<()> {
        match &self.database {
            Database::Sqlite(path) if self.may_delete_file && is_corruption(cause) => {
                let _lock = lock_parent_directory(path)?;
                if connection.file_id == self.get_file_id() { new_file::remove(path) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }
}

impl Connection {
    async fn create_schema(&self) -> sqlx::Result<()> {
        for statement in SCHEMA {
            let execute =
                || async { on_pool!(&self.reader, |pool| sqlx::raw_sql(statement).execute(pool).await.map(drop)) };
            // When two hosts create it at the same moment, one fails, and finds it there on the second attempt.
            if execute().await.is_err() {
                execute().await?;
            }
        }
        Ok(())
    }
}

/// The connection stays open, which keeps the file's inode number from being reused.
fn build_sqlite_pool(options: SqliteConnectOptions) -> Pool {
    let pool = PoolOptions::new().max_connections(1).test_before_acquire(false).idle_timeout(None).max_lifetime(None);
    Pool::Sqlite(pool.connect_lazy_with(options))
}

/// Returns whether this call created the file.
///
/// A deleted database leaves its `-wal` and `-shm` files, which other processes may still have open. Sharing them
/// with the new database would corrupt it, so they are unlinked first, under a lock that admits one creator.
fn create_file_if_missing(path: &Path) -> io::Result<bool> {
    if path.exists() {
        return Ok(false);
    }
    path.parent().map_or(Ok(()), home::create_private)?;
    let _lock = lock_parent_directory(path)?;
    if path.exists() {
        return Ok(false);
    }
    for suffix in ["-wal", "-shm"] {
        let mut sidecar = path.as_os_str().to_owned();
        sidecar.push(suffix);
        new_file::remove(sidecar.as_ref())?;
    }
    File::options().append(true).create(true).open(path).map(|_| true)
}

fn lock_parent_directory(path: &Path) -> io::Result<File> {
    new_file::lock_directory(path.parent().unwrap_or(path))
}

/// The statements are valid, so most errors mean a corrupt file: a flipped bit can even rename a column.
fn is_corruption(cause: &sqlx::Error) -> bool {
    let code = cause.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    code.is_some_and(|code| !TRANSIENT_CODES.contains(&(code & 0xff)))
}
