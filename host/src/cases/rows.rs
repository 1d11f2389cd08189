//! Puts a case's rows into a SQLite file, which the plugin then reads through the real `db` capability.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};

use super::format::Case;
use crate::error::{bail, error};
use crate::manifest::TableGrant;
use crate::{Context, Manifest, Result, text};

/// Makes every table that the manifest lists, with or without rows.
pub(super) async fn write(path: &Path, case: &Case, manifest: &Manifest) -> Result<()> {
    for (table, rows) in &case.rows {
        let Some(grant) = manifest.tables.get(table) else {
            bail!(InvalidConfig, "rows.{table}: the manifest's tables are: {}", text::list(manifest.tables.keys()));
        };
        let known = columns(grant);
        if let Some(column) = rows.iter().flat_map(Map::keys).find(|column| !known.contains(column)) {
            bail!(InvalidConfig, "rows.{table}: no column is named {column:?}; there are: {}", text::list(known));
        }
    }
    let write = async {
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
        let mut connection = options.synchronous(SqliteSynchronous::Off).connect().await?;
        let context = Context::new(case.conversation.clone(), case.sender.clone());
        for (table, grant) in manifest.tables.iter().filter(|(_, grant)| !grant.columns.is_empty()) {
            let mut rows = case.rows.get(table).cloned().unwrap_or_default();
            for row in &mut rows {
                for (column, &key) in &grant.scope {
                    row.entry(column).or_insert_with(|| context.get(key).into());
                }
            }
            fill(&mut connection, table, grant, &rows).await?;
        }
        connection.close().await
    };
    write.await.map_err(|cause| error!(Unavailable, "cannot write the rows to a temporary database: {cause}"))
}

fn columns(grant: &TableGrant) -> BTreeSet<&String> {
    grant.columns.iter().chain(grant.scope.keys()).collect()
}

/// The SQL is safe: a manifest's names hold only letters, digits and `_`, and the rows are bound as JSON.
async fn fill(
    connection: &mut SqliteConnection,
    table: &str,
    grant: &TableGrant,
    rows: &[Map<String, Value>],
) -> sqlx::Result<()> {
    let columns = columns(grant);
    // A type lets a condition compare text with a number, as it would on the platform's database.
    let typed = columns.iter().map(|&column| {
        let has_text = rows.iter().filter_map(|row| row.get(column)).any(|value| value.is_string());
        format!("\"{column}\" {}", if has_text { "TEXT" } else { "NUMERIC" })
    });
    let create = format!("CREATE TABLE \"{table}\" ({})", text::list(typed));
    sqlx::query(AssertSqlSafe(create)).execute(&mut *connection).await?;

    let cells = text::list((0..columns.len()).map(|place| format!("value ->> {place}")));
    let insert = format!("INSERT INTO \"{table}\" SELECT {cells} FROM json_each(?)");
    let rows = rows.iter().map(|row| Value::from_iter(columns.iter().map(|&column| cell(row.get(column)))));
    sqlx::query(AssertSqlSafe(insert)).bind(Value::from_iter(rows).to_string()).execute(connection).await.map(drop)
}

/// A TOML date arrives as a table around its text.
fn cell(value: Option<&Value>) -> Value {
    let value = value.cloned().unwrap_or_default();
    let date = serde_json::from_value::<toml::value::Datetime>(value.clone());
    date.map_or(value, |date| date.to_string().replacen('T', " ", 1).into())
}
