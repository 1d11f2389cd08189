//! Turns a plan into SQL with bound values that means the same on each database.

use std::collections::HashMap;

use sea_query::{
    Alias, Cond, Expr, ExprTrait, MysqlQueryBuilder, NullOrdering, Order, PostgresQueryBuilder, SqliteQueryBuilder,
};
use sea_query_sqlx::{SqlxBinder, SqlxValues};

use super::plan::Plan;
use crate::capability::bindings::wit::db::{Test, Value};

/// The PostgreSQL types that are read as they are. Any other is read as its text.
const NATIVE_TYPES: [&str; 9] =
    ["boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea", "text", "character varying"];

#[derive(Clone, Copy)]
pub(super) enum Dialect<'a> {
    Sqlite,
    MySql,
    /// PostgreSQL compares only like with like, so it takes the table's own columns.
    Postgres(&'a HashMap<String, Column>),
}

#[derive(PartialEq)]
pub(super) struct Column {
    /// As the server quotes it for SQL.
    pub type_name: String,
    pub nullable: bool,
}

/// The statement asks for one row more than `most_rows`, so that too many can be told from enough.
pub(super) fn select(plan: &Plan<'_>, dialect: Dialect<'_>, most_rows: u32) -> (String, SqlxValues) {
    let query = plan.query;
    // With the table's name before it, SQLite cannot take a missing column for a string.
    let column = |name: &str| Expr::col((Alias::new(&query.table), Alias::new(name)));

    let mut select = sea_query::Query::select();
    select.from(Alias::new(&query.table));
    for name in &query.columns {
        select.expr(match dialect.column(name) {
            Some(known) if !NATIVE_TYPES.contains(&known.type_name.as_str()) => column(name).cast_as("text"),
            _ => column(name),
        });
    }

    let mut all = Cond::all();
    for &(name, id) in &plan.scope {
        // The first test can use an index. The second holds where the first is loose: collations that
        // ignore case, accents or trailing spaces, and numeric columns that read `12abc` as 12.
        let exact = |sql: &'static str| Expr::cust_with_exprs(sql, [column(name), Expr::val(id)]);
        all = all.add(column(name).eq(dialect.bind(name, &Value::Text(id.to_owned())))).add(match dialect {
            Dialect::Sqlite => exact("CAST(? AS TEXT) = ? COLLATE BINARY"),
            // Converting each row is slow, and needed only where the column is in another character set.
            Dialect::MySql => {
                exact("CONCAT(?) = CAST(? AS BINARY)").or(exact("CONVERT(? USING utf8mb4) = CAST(? AS BINARY)"))
            }
            Dialect::Postgres(_) => exact(r#"CAST($1 AS text) = $2 COLLATE "C""#),
        });
    }
    for condition in &query.conditions {
        let name = &condition.column;
        let bind = |value| dialect.bind(name, value);
        let is_null = |value: &&Value| matches!(value, Value::Null);
        let listed = |values: &'_ [Value]| {
            values.iter().filter(|value| !is_null(value)).map(|value| dialect.bind(name, value)).collect::<Vec<_>>()
        };
        let has_null = |values: &[Value]| values.iter().any(|value| is_null(&value));
        all = all.add(match &condition.test {
            Test::OneOf(values) if has_null(values) => column(name).is_in(listed(values)).or(column(name).is_null()),
            Test::OneOf(values) => column(name).is_in(listed(values)),
            Test::NoneOf(values) if has_null(values) => {
                column(name).is_not_in(listed(values)).and(column(name).is_not_null())
            }
            Test::NoneOf(values) => column(name).is_not_in(listed(values)).or(column(name).is_null()),
            Test::Below(value) => column(name).lt(bind(value)),
            Test::AtMost(value) => column(name).lte(bind(value)),
            Test::Above(value) => column(name).gt(bind(value)),
            Test::AtLeast(value) => column(name).gte(bind(value)),
        });
    }
    select.cond_where(all);

    for key in &query.order {
        let (order, nulls) =
            if key.descending { (Order::Desc, NullOrdering::Last) } else { (Order::Asc, NullOrdering::First) };
        // Only PostgreSQL puts NULL last, and saying otherwise where it cannot occur would cost it an index.
        match dialect.column(&key.column) {
            Some(known) if known.nullable => select.order_by_expr_with_nulls(column(&key.column), order, nulls),
            _ => select.order_by_expr(column(&key.column), order),
        };
    }
    select.limit(Ord::min(query.limit.unwrap_or(u32::MAX).into(), u64::from(most_rows) + 1));

    match dialect {
        Dialect::Sqlite => select.build_sqlx(SqliteQueryBuilder),
        Dialect::MySql => select.build_sqlx(MysqlQueryBuilder),
        Dialect::Postgres(_) => select.build_sqlx(PostgresQueryBuilder),
    }
}

impl<'a> Dialect<'a> {
    fn column(self, name: &str) -> Option<&'a Column> {
        if let Self::Postgres(columns) = self { columns.get(name) } else { None }
    }

    fn bind(self, column: &str, value: &Value) -> Expr {
        let plain = match value {
            Value::Null => return Expr::null(),
            Value::Integer(number) => Expr::val(*number),
            Value::Real(number) => Expr::val(*number),
            Value::Text(text) => Expr::val(text),
        };
        let Some(Column { type_name, .. }) = self.column(column) else { return plain };
        // sqlx keeps a prepared statement by its text, so each text must always bind the same types.
        let (value, type_name) = match (type_name.as_str(), value) {
            ("smallint" | "integer" | "bigint", Value::Integer(_)) => (plain, "int8"),
            ("smallint" | "integer" | "bigint", Value::Real(_)) => (plain, "float8"),
            (type_name, Value::Text(_)) => (plain, type_name),
            (type_name, number) => (Expr::val(number.to_string()), type_name),
        };
        Expr::cust_with_exprs(format!("CAST($1 AS {type_name})"), [value])
    }
}
