//! Holds a query to the plugin's manifest. Only a [`Plan`] can become SQL.

use std::fmt;

use crate::capability::bindings::wit::db::{Query, Test, Value};
use crate::error::{bail, error};
use crate::{Context, Manifest, Result, text};

/// Columns, conditions and sort keys together.
const MOST_TERMS: usize = 200;
const MOST_VALUES: usize = 1000;
const TEXT_BYTES: usize = 4 << 10;

/// A query that names only what its manifest lists, with the scope that it must stay in.
pub(super) struct Plan<'a> {
    pub query: &'a Query,
    /// Columns, and the ids that they must equal exactly.
    pub scope: Vec<(&'a str, &'a str)>,
}

impl<'a> Plan<'a> {
    pub fn new(query: &'a Query, manifest: &'a Manifest, context: &'a Context) -> Result<Self> {
        check_size(query)?;
        let Query { table, columns, conditions, order, .. } = query;
        let deny = |what: String, why: String| error!(Denied, "plugin {:?} may not read {what}: {why}", manifest.name);
        let Some(grant) = manifest.tables.get(table) else {
            return Err(deny(
                format!("the table {table:?}"),
                format!("the tables in its manifest are: {}", text::list(manifest.tables.keys())),
            ));
        };

        let mut scope = Vec::with_capacity(grant.scope.len());
        for (column, &key) in &grant.scope {
            let id = context.require(key)?;
            // The scope would leave such a query no rows anyway. Saying so puts the attempt on record.
            let mut wanted =
                conditions.iter().filter(|condition| condition.column == *column).flat_map(
                    |condition| match &condition.test {
                        Test::OneOf(values) => values.as_slice(),
                        _ => &[],
                    },
                );
            if wanted.any(|value| !value.is(id)) {
                return Err(deny(
                    format!("another {key}'s rows of {table}"),
                    format!("the host holds {column} to {id:?}"),
                ));
            }
            scope.push((column.as_str(), id));
        }

        let mut named =
            columns.iter().chain(conditions.iter().map(|c| &c.column)).chain(order.iter().map(|key| &key.column));
        if let Some(column) = named.find(|column| !grant.columns.contains(column)) {
            let why = format!("the columns in its manifest are: {}", text::list(&grant.columns));
            return Err(deny(format!("the column {column:?} of {table}"), why));
        }
        Ok(Self { query, scope })
    }
}

fn check_size(query: &Query) -> Result<()> {
    let values = || query.conditions.iter().flat_map(|condition| condition.test.values());
    if query.columns.is_empty() {
        bail!(InvalidInput, "a query must name at least one column");
    }
    if query.columns.len() + query.conditions.len() + query.order.len() > MOST_TERMS || values().count() > MOST_VALUES {
        bail!(TooLarge, "a query may have {MOST_TERMS} columns, conditions and sort keys, and {MOST_VALUES} values");
    }
    values().try_for_each(|value| match value {
        Value::Text(text) if text.len() > TEXT_BYTES => bail!(TooLarge, "a query's text may have {TEXT_BYTES} bytes"),
        Value::Text(text) if text.contains('\0') => bail!(InvalidInput, "a query's text cannot hold a NUL"),
        Value::Real(number) if !number.is_finite() => bail!(InvalidInput, "a query's number must be finite"),
        _ => Ok(()),
    })
}

impl Test {
    fn values(&self) -> &[Value] {
        match self {
            Self::OneOf(values) | Self::NoneOf(values) => values,
            Self::Below(value) | Self::AtMost(value) | Self::Above(value) | Self::AtLeast(value) => {
                std::slice::from_ref(value)
            }
        }
    }
}

impl Value {
    fn is(&self, id: &str) -> bool {
        match self {
            Self::Text(text) => text == id,
            Self::Integer(number) => number.to_string() == id,
            Self::Null | Self::Real(_) => false,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Integer(number) => number.fmt(f),
            Self::Real(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

/// For traces: it reads like SQL, but is the same for every database and is never run.
impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Query { table, columns, conditions, order, limit } = self.query;
        write!(f, "SELECT {} FROM {table}", columns.join(", "))?;
        let scope = self.scope.iter().map(|(column, id)| format!("{column} = {id:?} [scope]"));
        let conditions = conditions.iter().map(|condition| {
            let (column, values) = (&condition.column, text::list(condition.test.values()));
            match condition.test {
                Test::OneOf(_) => format!("{column} IN ({values})"),
                Test::NoneOf(_) => format!("{column} NOT IN ({values})"),
                Test::Below(_) => format!("{column} < {values}"),
                Test::AtMost(_) => format!("{column} <= {values}"),
                Test::Above(_) => format!("{column} > {values}"),
                Test::AtLeast(_) => format!("{column} >= {values}"),
            }
        });
        for (index, condition) in scope.chain(conditions).enumerate() {
            write!(f, " {} {condition}", if index == 0 { "WHERE" } else { "AND" })?;
        }
        for (index, key) in order.iter().enumerate() {
            write!(
                f,
                "{} {}{}",
                if index == 0 { " ORDER BY" } else { "," },
                key.column,
                if key.descending { " DESC" } else { "" }
            )?;
        }
        limit.map_or(Ok(()), |limit| write!(f, " LIMIT {limit}"))
    }
}
