//! Turns a database's URL into sqlx's options, for the platform's database and for the description cache.

use std::fs::File;

use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::database::{CA_OPTIONS, is_file_option};
use crate::{home, tls};

/// The options for a connection to PostgreSQL, directly or through PgBouncer.
pub(crate) fn build_postgres_options(url: &Url) -> sqlx::Result<PgConnectOptions> {
    // sqlx treats a misspelled mode in this variable as `prefer`, which verifies nothing.
    if home::variable("PGSSLMODE").is_some_and(|mode| mode.parse::<PgSslMode>().is_err()) {
        return Err(sqlx::Error::Configuration("the variable PGSSLMODE holds an unknown mode".into()));
    }
    check_files(url)?;
    // PgBouncer rejects `extra_float_digits` at login. Floats arrive in binary, so it has no effect on them.
    let options = PgConnectOptions::from_url(url)?.extra_float_digits(None).disable_statement_logging();
    let has_ca = has_ca_option(url) || home::variable("PGSSLROOTCERT").is_some();
    Ok(match options.get_ssl_mode() {
        PgSslMode::Prefer | PgSslMode::Require if has_ca_option(url) => options.ssl_mode(PgSslMode::VerifyCa),
        PgSslMode::VerifyCa | PgSslMode::VerifyFull if !has_ca => {
            options.ssl_root_cert_from_pem(tls::load_system_roots().map_err(sqlx::Error::Tls)?)
        }
        _ => options,
    })
}

/// The options for a connection to MySQL or MariaDB.
pub(crate) fn build_mysql_options(url: &Url) -> sqlx::Result<MySqlConnectOptions> {
    check_files(url)?;
    let options = MySqlConnectOptions::from_url(url)?;
    let options = options.pipes_as_concat(false).no_engine_substitution(false).disable_statement_logging();
    let is_loopback = matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
    Ok(match options.get_ssl_mode() {
        // A handshake would take longer than the rest of a one-shot call, and protects nothing on loopback.
        _ if is_loopback && url.query().is_none() => options.ssl_mode(MySqlSslMode::Disabled),
        MySqlSslMode::Preferred | MySqlSslMode::Required if has_ca_option(url) => {
            options.ssl_mode(MySqlSslMode::VerifyCa)
        }
        MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity if !has_ca_option(url) => {
            options.ssl_ca_from_pem(tls::load_system_roots().map_err(sqlx::Error::Tls)?)
        }
        _ => options,
    })
}

/// sqlx reports an unreadable certificate or key as an I/O error without a path, like an unreachable server.
fn check_files(url: &Url) -> sqlx::Result<()> {
    url.query_pairs().filter(|(name, _)| is_file_option(name)).try_for_each(|(name, path)| {
        let unreadable = |cause| sqlx::Error::Configuration(format!("{name}: cannot read {path}: {cause}").into());
        File::open(&*path).map(drop).map_err(unreadable)
    })
}

/// Whether `url` names a CA file. sqlx ignores the file unless the mode verifies, so naming one raises the mode.
fn has_ca_option(url: &Url) -> bool {
    url.query_pairs().any(|(name, _)| CA_OPTIONS.contains(&&*name))
}
