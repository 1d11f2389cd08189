//! Writes result rows as JSON, in one form whichever database they come from.

use std::fmt;

use futures::{Stream, TryStreamExt};
use serde::Serialize;
use sqlx::mysql::MySqlRow;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::types::chrono::{NaiveDate, NaiveDateTime};
use sqlx::{Column, Either, MySql, Row, Type, TypeInfo, ValueRef};

use crate::error::error;
use crate::{Limits, Result, text};

/// A JSON array of rows, less its closing bracket.
pub(super) struct Rows {
    json: Vec<u8>,
    count: u32,
}

/// Writes one cell.
type Writer<R> = fn(&R, usize, &mut Vec<u8>) -> sqlx::Result<()>;

pub(super) trait Cells: Row {
    /// How to write the cells of the column at `index`. It is asked once, of the first row.
    fn writer(&self, index: usize) -> Writer<Self>;
}

impl Rows {
    /// The outer error is the database's. The inner one is a limit, which leaves the connection mid-reply.
    pub async fn collect<Summary, R: Cells>(
        mut stream: impl Stream<Item = sqlx::Result<Either<Summary, R>>> + Unpin,
        most: u32,
    ) -> sqlx::Result<Result<Self>> {
        let mut rows = Self { json: vec![b'['], count: 0 };
        let mut writers = Vec::new();
        while let Some(step) = stream.try_next().await? {
            let Either::Right(row) = step else { continue };
            if rows.count == 0 {
                writers.extend((0..row.len()).map(|index| row.writer(index)));
            } else {
                rows.json.push(b',');
            }
            for (index, write) in writers.iter().enumerate() {
                rows.json.push(if index == 0 { b'[' } else { b',' });
                write(&row, index, &mut rows.json)?;
            }
            rows.json.push(b']');
            rows.count += 1;
            if rows.count > most || rows.json.len() > Limits::ROWS_BYTES {
                let bytes = text::size(Limits::ROWS_BYTES as u64);
                return Ok(Err(error!(
                    TooLarge,
                    "the query has more than {most} rows (limits.rows) or {bytes}; narrow it or give it a limit"
                )));
            }
        }
        Ok(Ok(rows))
    }

    pub fn into_json(mut self) -> String {
        self.json.push(b']');
        String::from_utf8(self.json).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned())
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} row{}", self.count, if self.count == 1 { "" } else { "s" })
    }
}

fn write(json: &mut Vec<u8>, value: Option<impl Serialize>) -> sqlx::Result<()> {
    serde_json::to_writer(json, &value).map_err(|cause| sqlx::Error::Decode(cause.into()))
}

/// A [`Writer`] that decodes a cell as the type, then maps it.
macro_rules! cell {
    (text) => {
        |row, index, json| write_text(json, row.try_get_unchecked(index)?)
    };
    ($type:ty) => {
        cell!($type, std::convert::identity)
    };
    ($type:ty, $map:expr) => {
        |row, index, json| write(json, row.try_get_unchecked::<Option<$type>, _>(index)?.map($map))
    };
}

/// Writes text as a JSON string. Most needs no escape and is copied; all of it is checked for UTF-8 at the end.
fn write_text(json: &mut Vec<u8>, text: Option<&[u8]>) -> sqlx::Result<()> {
    // Without an early exit, this loop runs on vectors.
    let needs_escape =
        |text: &[u8]| text.iter().fold(false, |found, &c| found | (c < b' ') | (c == b'"') | (c == b'\\'));
    match text {
        Some(text) if !needs_escape(text) => {
            json.push(b'"');
            json.extend_from_slice(text);
            json.push(b'"');
            Ok(())
        }
        text => write(json, text.map(String::from_utf8_lossy)),
    }
}

fn base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

impl Cells for MySqlRow {
    fn writer(&self, index: usize) -> Writer<Self> {
        let column = self.column(index).type_info();
        match column.name() {
            "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => cell!(i64),
            name if name.ends_with("UNSIGNED") || name == "BIT" || name == "YEAR" => cell!(u64),
            "FLOAT" | "DOUBLE" => cell!(f64),
            "DATETIME" | "TIMESTAMP" => cell!(NaiveDateTime, |time| time.to_string()),
            "DATE" => cell!(NaiveDate, |date| date.to_string()),
            "TIME" => cell!(sqlx::mysql::types::MySqlTime, |time| time.to_string()),
            "DECIMAL" | "JSON" | "SET" => cell!(text),
            _ if <str as Type<MySql>>::compatible(column) => cell!(text),
            _ => cell!(&[u8], base64),
        }
    }
}

impl Cells for PgRow {
    fn writer(&self, index: usize) -> Writer<Self> {
        match self.column(index).type_info().name() {
            "BOOL" => cell!(bool, u8::from),
            "INT2" | "INT4" | "INT8" => cell!(i64),
            "FLOAT4" => cell!(f32),
            "FLOAT8" => cell!(f64),
            "BYTEA" => cell!(&[u8], base64),
            "TEXT" | "VARCHAR" => cell!(text),
            // The query casts every other type to text, so it was generated from outdated column types.
            _ => |_, _, _| Err(sqlx::Error::Decode("a column has an unexpected type".into())),
        }
    }
}

impl Cells for SqliteRow {
    /// In SQLite each value has a type of its own.
    fn writer(&self, _: usize) -> Writer<Self> {
        |row, index, json| {
            let write: Writer<Self> = match row.try_get_raw(index)?.type_info().name() {
                "INTEGER" => cell!(i64),
                "REAL" => cell!(f64),
                "BLOB" => cell!(&[u8], base64),
                _ => cell!(text),
            };
            write(row, index, json)
        }
    }
}
