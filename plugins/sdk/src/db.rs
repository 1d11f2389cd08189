//! Reads the platform's database. The host adds the manifest's scope to each query.
//!
//! ```no_run
//! # use chatdock_sdk::db;
//! #[derive(serde::Deserialize)]
//! struct Member {
//!     nickname: Option<String>,
//! }
//!
//! let members: Vec<Member> = db::table("chat_room_members").equals("is_leaved", 0).order_by("id").fetch()?;
//! # Ok::<(), chatdock_sdk::Error>(())
//! ```

mod rows;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, Visitor};

use crate::Result;
pub use crate::bindings::db::Value;
use crate::bindings::db::{self, Condition, Order, Test};

/// Starts a query of one table.
pub fn table(name: &str) -> Query {
    Query(db::Query { table: name.to_owned(), columns: vec![], conditions: vec![], order: vec![], limit: None })
}

/// A query. All of its conditions must hold.
#[derive(Debug)]
#[must_use = "a query does nothing until it is fetched"]
pub struct Query(db::Query);

impl Query {
    /// Keeps the rows where `column` is `value`, which may be `None` for NULL.
    pub fn equals(self, column: &str, value: impl Into<Value>) -> Self {
        self.one_of(column, [value])
    }

    /// Keeps the rows where `column` is one of `values`. `None` matches NULL.
    pub fn one_of(self, column: &str, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.test(column, Test::OneOf(values.into_iter().map(Into::into).collect()))
    }

    /// Keeps the rows where `column` is none of `values`. NULL passes unless `None` is among them.
    pub fn none_of(self, column: &str, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.test(column, Test::NoneOf(values.into_iter().map(Into::into).collect()))
    }

    /// Keeps the rows where `column` is less than `value`.
    pub fn below(self, column: &str, value: impl Into<Value>) -> Self {
        self.test(column, Test::Below(value.into()))
    }

    /// Keeps the rows where `column` is `value` or less.
    pub fn at_most(self, column: &str, value: impl Into<Value>) -> Self {
        self.test(column, Test::AtMost(value.into()))
    }

    /// Keeps the rows where `column` is more than `value`.
    pub fn above(self, column: &str, value: impl Into<Value>) -> Self {
        self.test(column, Test::Above(value.into()))
    }

    /// Keeps the rows where `column` is `value` or more.
    pub fn at_least(self, column: &str, value: impl Into<Value>) -> Self {
        self.test(column, Test::AtLeast(value.into()))
    }

    /// Adds a sort key, smallest first.
    pub fn order_by(mut self, column: &str) -> Self {
        self.0.order.push(Order { column: column.to_owned(), descending: false });
        self
    }

    /// Adds a sort key, largest first.
    pub fn order_by_descending(mut self, column: &str) -> Self {
        self.0.order.push(Order { column: column.to_owned(), descending: true });
        self
    }

    /// Keeps only the first `rows`.
    pub fn limit(mut self, rows: u32) -> Self {
        self.0.limit = Some(rows);
        self
    }

    /// Runs the query. `Row` is a struct, and its field names are the columns to read.
    /// A `bool` field reads a boolean or integer column: 0 is false.
    pub fn fetch<Row: DeserializeOwned>(self) -> Result<Vec<Row>> {
        self.fetch_into(&mut String::new())
    }

    /// As [`fetch`](Self::fetch), for rows that borrow their text from `buffer`, which saves a copy of each.
    pub fn fetch_into<'a, Row: Deserialize<'a>>(self, buffer: &'a mut String) -> Result<Vec<Row>> {
        let mut columns: &[&str] = &[];
        // It always fails: it is here only to hear the names.
        let _ = Row::deserialize(FieldNames(&mut columns));
        *buffer = self.fetch_json(columns)?;
        rows::parse_rows(buffer, columns)
    }

    /// Runs the query for columns that are known only at run time: a JSON array with an array for each row.
    pub fn fetch_json(mut self, columns: &[&str]) -> Result<String> {
        self.0.columns = columns.iter().map(|&column| column.to_owned()).collect();
        Ok(db::select(&self.0)?)
    }

    fn test(mut self, column: &str, test: Test) -> Self {
        self.0.conditions.push(Condition { column: column.to_owned(), test });
        self
    }
}

/// Learns a struct's field names from the request that its derived `Deserialize` makes.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("no data"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

macro_rules! value_from {
    ($variant:ident: $($source:ty),+) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

value_from!(Integer: bool, i32, i64, u32);
value_from!(Real: f64);
value_from!(Text: &str, String);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
