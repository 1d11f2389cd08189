//! The `db` capability: a select of one declared table, always inside the calling chat's rows.

mod connection;
mod errors;
mod monitor;
mod plan;
mod pool;
mod rows;
mod sql;

use std::time::Instant;

use self::plan::Plan;
pub(super) use self::pool::Pool;
use self::rows::Rows;
use super::bindings::wit;
use super::bindings::wit::db::Query;
use super::{Access, Resources, Session};
use crate::call::Seen;
use crate::error::error;
use crate::{EventKind, Result};

impl wit::db::Host for Session {
    async fn select(&mut self, query: Query) -> Result<String, wit::types::Error> {
        let Access { grants, call, .. } = &*self.access;
        let started = Instant::now();
        let plan = call.budget.request().and_then(|()| Plan::new(&query, &grants.manifest, &call.options.context));
        let rows = match &plan {
            Ok(plan) => fetch(&self.access, plan).await,
            Err(error) => Err(error.clone()),
        };
        if let (Some(witness), Ok(plan), Ok(_)) = (&call.options.witness, &plan, &rows) {
            // The call is a real one, so it goes on even if it cannot be recorded.
            match whole_rows(&self.access, plan).await {
                Ok(rows) => witness(rows),
                Err(cause) => call.emit(EventKind::Warning, started, || format!("its rows are not recorded: {cause}")),
            }
        }
        let action = || plan.as_ref().map_or("SELECT".to_owned(), Plan::to_string);
        Ok(call.conclude(EventKind::Query, started, rows, action, Rows::to_string)?.into_json())
    }
}

async fn fetch(access: &Access, plan: &Plan<'_>) -> Result<Rows> {
    access.resources.pool()?.fetch(plan, access.call.budget.limits.rows(), access.call.chat_key).await
}

impl Resources {
    /// Selects these columns from no row, which fails if one cannot be read.
    pub async fn check_table(&self, table: &str, columns: Vec<String>) -> Result<()> {
        let query = Query { table: table.to_owned(), columns, conditions: vec![], order: vec![], limit: Some(0) };
        self.pool()?.fetch(&Plan { query: &query, scope: vec![] }, 0, 0).await.map(drop)
    }

    fn pool(&self) -> Result<&Pool> {
        self.database.as_ref().ok_or_else(|| error!(NotConfigured, "no database is configured; set database.url"))
    }
}

/// Asks again for every declared column, as a replay must filter and sort by some that were not selected.
async fn whole_rows(access: &Access, plan: &Plan<'_>) -> Result<Seen> {
    let table = plan.query.table.clone();
    let query = Query { columns: access.grants.manifest.tables[&table].columns.clone(), ..plan.query.clone() };
    let json = fetch(access, &Plan { query: &query, scope: plan.scope.clone() }).await?.into_json();
    let rows: Vec<Vec<_>> = serde_json::from_str(&json).unwrap_or_default();
    let rows = rows.into_iter().map(|row| query.columns.iter().cloned().zip(row).collect()).collect();
    Ok(Seen::Rows { table, rows })
}
