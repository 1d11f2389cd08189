//! One connection to the platform's database.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Executor, MySqlConnection, PgConnection, Row, SqliteConnection,
};
use tokio::time::timeout;

use super::errors::is_type_error;
use super::plan::Plan;
use super::rows::Rows;
use super::sql::{self, Column, Dialect};
use crate::Result;
use crate::config::{Database, build_mysql_options, build_postgres_options};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

const POSTGRES_COLUMNS: &str = "SELECT attname::text, format_type(atttypid, -1), NOT attnotnull FROM pg_attribute \
     WHERE attrelid = to_regclass(quote_ident($1)) AND attnum > 0 AND NOT attisdropped";

/// About a millisecond of SQLite's work.
const STEPS_BETWEEN_CHECKS: i32 = 50_000;

pub(super) enum Connection {
    /// Its thread goes on with a query only while the second part lives.
    Sqlite(SqliteConnection, #[expect(dead_code, reason = "it acts by being dropped")] Arc<()>),
    MySql(MySqlConnection, Tag),
    /// With the columns of each table that it has read.
    Postgres(PgConnection, Tag, HashMap<String, HashMap<String, Column>>),
}

/// A random SQL comment that starts each statement of one connection, by which another connection finds its query.
///
/// sqlx does not expose the session id, and asking for it costs a round trip. An id would also name another client's
/// session after a restart, or behind a pooler.
#[derive(Clone, Copy)]
pub(super) struct Tag(u64);

/// What to do about another connection's query.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Command {
    Find,
    Cancel,
}

impl Tag {
    fn generate() -> io::Result<Self> {
        getrandom::u64().map(Self).map_err(io::Error::other)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/* chatdock {:016x} */ ", self.0)
    }
}

impl Connection {
    /// Fails after [`CONNECT_TIMEOUT`].
    pub async fn open(database: &Database) -> sqlx::Result<Self> {
        timeout(CONNECT_TIMEOUT, Self::connect(database)).await.map_err(io::Error::from)?
    }

    async fn connect(database: &Database) -> sqlx::Result<Self> {
        Ok(match database {
            Database::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging();
                let (mut connection, wanted) = (options.connect().await?, Arc::new(()));
                let watch = Arc::downgrade(&wanted);
                connection
                    .lock_handle()
                    .await?
                    .set_progress_handler(STEPS_BETWEEN_CHECKS, move || watch.strong_count() > 0);
                Self::Sqlite(connection, wanted)
            }
            Database::MySql(url) => Self::MySql(build_mysql_options(url)?.connect().await?, Tag::generate()?),
            Database::Postgres(url) => {
                Self::Postgres(build_postgres_options(url)?.connect().await?, Tag::generate()?, HashMap::new())
            }
        })
    }

    /// `None` for SQLite, which has no server.
    pub fn get_tag(&self) -> Option<Tag> {
        match self {
            Self::Sqlite(..) => None,
            Self::MySql(_, tag) | Self::Postgres(_, tag, _) => Some(*tag),
        }
    }

    /// Fails as [`Rows::collect`] does.
    pub async fn fetch(&mut self, plan: &Plan<'_>, row_limit: u32) -> sqlx::Result<Result<Rows>> {
        // The text is safe: sea-query quotes the names, which the manifest lists, and every value is bound.
        macro_rules! fetch {
            ($connection:expr, $tag:expr, $dialect:expr) => {{
                let (sql, values) = sql::select(plan, $dialect, row_limit);
                let query = sqlx::query_with(AssertSqlSafe(format!("{}{sql}", $tag)), values);
                // `fetch` would pass each row through one more stream, which a large result feels.
                Rows::collect($connection.fetch_many(query), row_limit).await
            }};
        }

        match self {
            Self::Sqlite(connection, _) => fetch!(connection, "", Dialect::Sqlite),
            Self::MySql(connection, tag) => fetch!(connection, tag, Dialect::MySql),
            Self::Postgres(connection, tag, tables) => {
                let table = &plan.query.table;
                let failure = match tables.get(table) {
                    Some(columns) => match fetch!(connection, tag, Dialect::Postgres(columns)) {
                        Err(cause) if is_type_error(&cause) => Some(cause),
                        result => return result,
                    },
                    None => None,
                };
                let columns = read_columns(connection, *tag, table).await?;
                // The query is repeated only if the table has changed since its columns were cached.
                if let Some(cause) = failure.filter(|_| tables.get(table) == Some(&columns)) {
                    return Err(cause);
                }
                tables.insert(table.clone(), columns);
                fetch!(connection, tag, Dialect::Postgres(&tables[table]))
            }
        }
    }

    /// Applies `command` to the query of the connection with `tag`, and returns whether the server was running one.
    /// A database user needs no privilege to list and cancel its own queries.
    pub async fn send_command(&mut self, command: Command, tag: Tag) -> sqlx::Result<bool> {
        match self {
            Self::Sqlite(..) => Ok(false),
            Self::MySql(connection, _) => {
                let sql =
                    format!("SELECT CAST(ID AS SIGNED) FROM information_schema.PROCESSLIST WHERE INFO LIKE '{tag}%'");
                let Some(session) = connection.fetch_all(AssertSqlSafe(sql)).await?.pop() else { return Ok(false) };
                if command == Command::Cancel {
                    let id: i64 = session.try_get(0)?;
                    connection.execute(AssertSqlSafe(format!("KILL QUERY {id}"))).await?;
                }
                Ok(true)
            }
            Self::Postgres(connection, ..) => {
                let action = if command == Command::Cancel { "pg_cancel_backend(pid)" } else { "pid" };
                let sql =
                    format!("SELECT {action} FROM pg_stat_activity WHERE state = 'active' AND query LIKE '{tag}%'");
                Ok(!connection.fetch_all(AssertSqlSafe(sql)).await?.is_empty())
            }
        }
    }

    /// Reads what is left of the previous reply, and then exchanges one message with the server.
    pub async fn ping(&mut self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(connection, _) => connection.ping().await,
            Self::MySql(connection, _) => connection.ping().await,
            Self::Postgres(connection, ..) => connection.ping().await,
        }
    }

    /// Notifies the server, so that it logs no aborted connection. The socket is closed even if that fails.
    pub async fn close(self) {
        let close = async {
            match self {
                Self::Sqlite(connection, _) => connection.close().await,
                Self::MySql(connection, _) => connection.close().await,
                Self::Postgres(connection, ..) => connection.close().await,
            }
        };
        let _already_broken = timeout(CLOSE_TIMEOUT, close).await;
    }
}

async fn read_columns(connection: &mut PgConnection, tag: Tag, table: &str) -> sqlx::Result<HashMap<String, Column>> {
    let query = sqlx::query_as(AssertSqlSafe(format!("{tag}{POSTGRES_COLUMNS}")));
    let columns = query.bind(table).fetch_all(connection).await?;
    Ok(columns.into_iter().map(|(name, type_name, nullable)| (name, Column { type_name, nullable })).collect())
}
