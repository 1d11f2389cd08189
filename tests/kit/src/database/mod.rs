//! Real databases with the WeChat robot's tables: SQLite in a file, or a server in a temporary folder.

mod proxy;
mod server;

use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection as _, MySqlConnection, PgConnection, SqliteConnection};
use tempfile::TempDir;

pub use self::proxy::Proxy;
use self::server::Process;
use crate::block_on;
pub use crate::tls::Certificates;

/// The name of the database, and of its user.
pub const NAME: &str = "robot";
/// That user's password, with characters that a URL treats specially.
pub const PASSWORD: &str = "p@ss#w/rd-secret";

/// Which database.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    /// SQLite.
    Sqlite,
    /// MariaDB; or MySQL, where `mysqld` is first on the path.
    MariaDb,
    /// PostgreSQL.
    Postgres,
}

/// A running database.
pub struct Database {
    /// Which it is.
    pub engine: Engine,
    // Before the folder, so that the server stops before its files go.
    process: Option<Process>,
    connection: Mutex<Option<Connection>>,
    folder: TempDir,
}

/// PgBouncer with its default settings, in front of a PostgreSQL server.
pub struct PgBouncer {
    process: Process,
    _directory: TempDir,
}

impl PgBouncer {
    /// Starts it for `database`, whose login it accepts.
    pub fn start(database: &Database) -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { process: Process::create_pgbouncer(directory.path(), database.get_port()), _directory: directory }
    }

    /// The port on 127.0.0.1 that it listens on.
    pub fn get_port(&self) -> u16 {
        self.process.port
    }
}

enum Connection {
    Sqlite(SqliteConnection),
    MySql(MySqlConnection),
    Postgres(PgConnection),
}

/// Evaluates the same expression for any kind of connection, and panics with the SQL if it fails.
macro_rules! run_sql {
    ($database:expr, $sql:expr, |$connection:ident| $expression:expr) => {
        match $database.connection.lock().unwrap().get_or_insert_with(|| block_on($database.connect()).unwrap()) {
            Connection::Sqlite($connection) => $expression,
            Connection::MySql($connection) => $expression,
            Connection::Postgres($connection) => $expression,
        }
        .unwrap_or_else(|cause| panic!("{cause} in {:.300}", $sql))
    };
}

impl Database {
    /// Starts one with empty `messages` and `chat_room_members` tables.
    pub fn start(engine: Engine) -> Self {
        Self::create(engine, None)
    }

    /// Starts a server that offers TLS, and also returns the certificate of its CA, in PEM.
    pub fn start_with_tls(engine: Engine) -> (Self, String) {
        let certificates = Certificates::generate();
        (Self::create(engine, Some(&certificates)), certificates.ca)
    }

    fn create(engine: Engine, certificates: Option<&Certificates>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = (engine != Engine::Sqlite).then(|| Process::create(engine, folder.path(), certificates));
        let database = Self { engine, process, connection: Mutex::new(None), folder };
        let options = if engine == Engine::MariaDb { " CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci" } else { "" };
        database.execute(&include_str!("robot.sql").replace(" /* options */", options));
        database
    }

    /// Its URL as a person would paste it, with the password unescaped.
    pub fn url(&self) -> String {
        match &self.process {
            Some(process) => self.build_url(process.port),
            None => format!("sqlite://{}/chat.db", self.folder.path().display()),
        }
    }

    /// Its server's URL with another `port`, such as a proxy's.
    pub fn build_url(&self, port: u16) -> String {
        let scheme = if self.engine == Engine::MariaDb { "mysql" } else { "postgres" };
        format!("{scheme}://{NAME}:{PASSWORD}@127.0.0.1:{port}/{NAME}")
    }

    /// The port on 127.0.0.1 that its server listens on.
    pub fn get_port(&self) -> u16 {
        self.process.as_ref().unwrap().port
    }

    /// Its URL for sqlx.
    pub fn escaped_url(&self) -> String {
        self.url().replace(PASSWORD, &url::form_urlencoded::byte_serialize(PASSWORD.as_bytes()).collect::<String>())
    }

    /// The line of a configuration that names it.
    pub fn config(&self) -> String {
        format!("database = {{ url = '{}' }}\n", self.url())
    }

    /// The variables by which the WeChat robot names it.
    pub fn robot_variables(&self) -> [(&'static str, String); 5] {
        let port = self.get_port().to_string();
        let [host, user, password, name] = ["127.0.0.1", NAME, PASSWORD, NAME].map(str::to_owned);
        [
            ("MYSQL_HOST", host),
            ("MYSQL_PORT", port),
            ("MYSQL_USER", user),
            ("MYSQL_PASSWORD", password),
            ("ROBOT_CODE", name),
        ]
    }

    /// Runs statements.
    pub fn execute(&self, sql: &str) {
        run_sql!(self, sql, |connection| block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection)).map(drop));
    }

    /// Runs a query of one 64-bit integer column, on the connection that [`execute`](Self::execute) uses.
    pub fn select_integers(&self, sql: &str) -> Vec<i64> {
        run_sql!(self, sql, |connection| block_on(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(connection)))
    }

    /// Replaces a table's rows with JSON objects that all have the same keys. `age_s` sets `created_at`.
    pub fn fill(&self, table: &str, rows: &[Value]) {
        self.execute(&format!("DELETE FROM {table}"));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        // As text, which each database turns into the column's type, booleans too.
        let literal = |(key, value): (&String, &Value)| match value {
            Value::Null => "NULL".to_owned(),
            age if key == "age_s" => (now - age.as_i64().unwrap()).to_string(),
            Value::String(text) if self.engine == Engine::MariaDb => {
                format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
            }
            Value::String(text) => format!("'{}'", text.replace('\'', "''")),
            number => format!("'{number}'"),
        };
        for rows in rows.chunks(1000) {
            let columns: Vec<_> =
                rows[0].as_object().unwrap().keys().map(|key| key.replace("age_s", "created_at")).collect();
            let values =
                rows.iter().map(|row| row.as_object().unwrap().iter().map(literal).collect::<Vec<_>>().join(", "));
            self.execute(&format!(
                "INSERT INTO {table} ({}) VALUES ({})",
                columns.join(", "),
                values.collect::<Vec<_>>().join("), (")
            ));
        }
    }

    /// Stops its server.
    pub fn stop(&mut self) {
        *self.connection.lock().unwrap() = None;
        self.process.as_mut().unwrap().stop();
    }

    /// Starts its server again, on the same port and files.
    pub fn resume(&mut self) {
        self.process.as_mut().unwrap().run();
    }

    async fn connect(&self) -> sqlx::Result<Connection> {
        let url = self.escaped_url();
        Ok(match self.engine {
            Engine::Sqlite => Connection::Sqlite(SqliteConnection::connect(&format!("{url}?mode=rwc")).await?),
            Engine::MariaDb => Connection::MySql(MySqlConnection::connect(&url).await?),
            Engine::Postgres => Connection::Postgres(PgConnection::connect(&url).await?),
        })
    }
}
