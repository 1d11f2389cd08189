//! Classifies sqlx's errors, and converts them into messages that name the cause and the fix.

use sqlx::mysql::MySqlDatabaseError;

use crate::Error;
use crate::config::Database;
use crate::error::error;

/// MySQL's and MariaDB's errors for a session that the server ends: shutdown, aborted, killed and idle timeout.
/// Their SQLSTATEs do not tell them from a statement timeout.
const MYSQL_DISCONNECTS: [u16; 4] = [1053, 1152, 1927, 4031];
/// MySQL's `ER_NEED_REPREPARE`.
const MYSQL_STALE_STATEMENT: u16 = 1615;
/// MySQL's `ER_SECURE_TRANSPORT_REQUIRED`.
const MYSQL_TLS_REQUIRED: u16 = 3159;
/// `SQLITE_BUSY` and `SQLITE_LOCKED`, which follow the busy timeout.
const SQLITE_TIMEOUTS: [i32; 2] = [5, 6];
const SQLITE_NOT_A_DATABASE: i32 = 26;

/// Whether a reused connection is the cause of `error`, so that the query can succeed on a new one.
/// A statement timeout or a cancellation is not: repeating that query would double the server's load.
pub(super) fn is_stale_connection(database: &Database, error: &sqlx::Error) -> bool {
    match database {
        // The file may have been replaced since it was opened.
        Database::Sqlite(_) => get_sqlite_code(error).is_none_or(|code| !SQLITE_TIMEOUTS.contains(&code)),
        _ => is_disconnect(error) || get_mysql_number(error) == Some(MYSQL_STALE_STATEMENT),
    }
}

/// Whether outdated column types can cause `error` on PostgreSQL.
pub(super) fn is_type_error(error: &sqlx::Error) -> bool {
    // The classes of SQLSTATE for an unsupported feature, invalid data and an invalid statement.
    matches!(error, sqlx::Error::Decode(_)) || has_sqlstate(error, &["0A", "22", "42"])
}

pub(super) fn convert_connect_error(database: &Database, error: &sqlx::Error) -> Error {
    let cause = get_cause(error);
    // The classes of SQLSTATE for a refused login and for an unknown or forbidden database. PgBouncer has one
    // SQLSTATE for all errors, so only its message tells.
    let is_login_error = has_sqlstate(error, &["28", "3D", "42"])
        || (has_sqlstate(error, &["08P01"])
            && ["authentication failed", "no such", "unsupported startup"].iter().any(|text| cause.contains(text)));
    let tls_options = match database {
        Database::Sqlite(_) => {
            return error!(NotConfigured, "cannot open the database {database}: {cause}; check its path");
        }
        Database::MySql(_) => "ssl-mode and ssl-ca",
        Database::Postgres(_) => "sslmode and sslrootcert",
    };
    match error {
        sqlx::Error::Configuration(_) => error!(NotConfigured, "the URL of the database {database} is wrong: {cause}"),
        _ if is_tls_error(error) => error!(
            NotConfigured,
            "TLS with the database {database} failed: {cause}; check the URL's host, its options {tls_options}, \
             and SSL_CERT_FILE"
        ),
        _ if is_login_error => error!(
            NotConfigured,
            "the database {database} refused the login: {cause}; check its name, user and password"
        ),
        sqlx::Error::Database(_) => error!(Unavailable, "the database {database} refused the connection: {cause}"),
        _ => error!(Unavailable, "cannot reach the database {database}: {cause}; check that it is running there"),
    }
}

pub(super) fn convert_query_error(database: &Database, error: &sqlx::Error) -> Error {
    match database {
        // SQLite reads the file's header only at the first query.
        Database::Sqlite(_) if get_sqlite_code(error) == Some(SQLITE_NOT_A_DATABASE) => {
            convert_connect_error(database, error)
        }
        _ if is_disconnect(error) => error!(Unavailable, "lost the database {database}: {}", get_cause(error)),
        _ => error!(Failed, "the database {database} could not answer: {}", get_cause(error)),
    }
}

fn is_disconnect(error: &sqlx::Error) -> bool {
    // The classes of SQLSTATE for a broken connection and for a session that PostgreSQL ends.
    matches!(error, sqlx::Error::Io(_))
        || has_sqlstate(error, &["08", "57P"])
        || get_mysql_number(error).is_some_and(|number| MYSQL_DISCONNECTS.contains(&number))
}

fn is_tls_error(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Tls(_) => true,
        // A failed handshake arrives as an I/O error.
        sqlx::Error::Io(error) => error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()),
        _ => get_mysql_number(error) == Some(MYSQL_TLS_REQUIRED),
    }
}

fn has_sqlstate(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    let state = error.as_database_error().and_then(|error| error.code());
    state.is_some_and(|state| prefixes.iter().any(|prefix| state.starts_with(prefix)))
}

fn get_mysql_number(error: &sqlx::Error) -> Option<u16> {
    error.as_database_error()?.try_downcast_ref().map(MySqlDatabaseError::number)
}

/// The primary result code, which is the low byte of the extended one.
fn get_sqlite_code(error: &sqlx::Error) -> Option<i32> {
    Some(error.as_database_error()?.code()?.parse::<i32>().ok()? & 0xff)
}

/// The error without sqlx's own preamble.
fn get_cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::Tls(error) | sqlx::Error::Configuration(error) => error.to_string(),
        _ => error.to_string(),
    }
}
