//! Deserializes the host's JSON rows. It adds two things to `serde_json`: a `bool` is read from an integer, which is
//! how the host writes every database's booleans, and an error names its column.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{Error, Result};

/// Parses `json`, an array that holds an array of the values of `columns` for each row.
pub(super) fn parse_rows<'de, Row: Deserialize<'de>>(json: &'de str, columns: &[&str]) -> Result<Vec<Row>> {
    let mut column_index = 0;
    let visitor = RowsVisitor(RowSeed { column_index: &mut column_index, row_type: PhantomData });
    serde_json::Deserializer::from_str(json).deserialize_seq(visitor).map_err(|error| {
        let column = columns.get(column_index).unwrap_or(&"?");
        let cause = crate::args::remove_position(&error);
        Error::failed(format!("the column `{column}` does not fit its field's type: {cause}"))
    })
}

struct RowsVisitor<'a, Row>(RowSeed<'a, Row>);

impl<'de, Row: Deserialize<'de>> Visitor<'de> for RowsVisitor<'_, Row> {
    type Value = Vec<Row>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<Vec<Row>, A::Error> {
        std::iter::from_fn(|| rows.next_element_seed(&mut self.0).transpose()).collect()
    }
}

struct RowSeed<'a, Row> {
    /// The index of the column that is being read.
    column_index: &'a mut usize,
    row_type: PhantomData<Row>,
}

impl<'de, Row: Deserialize<'de>> DeserializeSeed<'de> for &mut RowSeed<'_, Row> {
    type Value = Row;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Row, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, Row: Deserialize<'de>> Visitor<'de> for &mut RowSeed<'_, Row> {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, cells: A) -> Result<Row, A::Error> {
        *self.column_index = 0;
        Row::deserialize(SeqAccessDeserializer::new(Cells { cells, column_index: self.column_index }))
    }
}

struct Cells<'a, A> {
    cells: A,
    column_index: &'a mut usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Cells<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let value = self.cells.next_element_seed(Cell(seed))?;
        *self.column_index += 1;
        Ok(value)
    }
}

/// Wraps the seed, the deserializer and the visitor of one cell, so that a `bool` inside an `Option` or a newtype
/// also reaches [`Cell::deserialize_bool`].
struct Cell<T>(T);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Cell<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Cell(deserializer))
    }
}

macro_rules! forward_methods {
    ($($method:ident($($parameter:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($parameter: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.0.$method($($parameter,)* visitor)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Cell<D> {
    type Error = D::Error;

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_bool(i64::deserialize(self.0)? != 0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_option(Cell(visitor))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, Cell(visitor))
    }

    forward_methods! {
        deserialize_any() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128() deserialize_f32()
        deserialize_f64() deserialize_char() deserialize_str() deserialize_string() deserialize_bytes()
        deserialize_byte_buf() deserialize_unit() deserialize_seq() deserialize_map() deserialize_identifier()
        deserialize_ignored_any() deserialize_unit_struct(name: &'static str) deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Cell<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_none<E: de::Error>(self) -> Result<V::Value, E> {
        self.0.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Cell(deserializer))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        self.0.visit_newtype_struct(Cell(deserializer))
    }

    /// `serde_json`'s `RawValue` requests a newtype and receives a map.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(map)
    }
}

#[cfg(test)]
mod tests {
    use super::parse_rows;

    const COLUMNS: [&str; 3] = ["name", "is_admin", "is_muted"];

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Flag(bool);

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Row<'a> {
        name: &'a str,
        is_admin: bool,
        is_muted: Option<Flag>,
    }

    #[test]
    fn integers_are_read_as_booleans() {
        let expected = vec![
            Row { name: "a", is_admin: true, is_muted: Some(Flag(false)) },
            Row { name: "b", is_admin: false, is_muted: None },
        ];
        assert_eq!(parse_rows(r#"[["a",1,0],["b",0,null]]"#, &COLUMNS), Ok(expected));
    }

    #[test]
    fn a_type_error_names_its_column() {
        for (row, column) in [("[7,1,0]", "name"), (r#"["b",null,0]"#, "is_admin"), (r#"["b",1,"x"]"#, "is_muted")] {
            let error = parse_rows::<Row<'_>>(&format!(r#"[["a",1,0],{row}]"#), &COLUMNS).unwrap_err().to_string();
            assert!(error.starts_with(&format!("the column `{column}`")) && !error.contains("line"), "{error}");
        }
    }
}
