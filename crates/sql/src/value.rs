//! Values as queries hold them. What one means depends on its type, which is known when a query is compiled.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use ecow::{EcoString, EcoVec};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Clones are cheap. With a tag of a whole word, a move never reads across a narrower write, which stalls.
#[derive(Clone, Debug, Default)]
#[repr(u64)]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    /// Also a date's days since 1970, a time's milliseconds since midnight, and a timestamp's since 1970.
    Integer(i64),
    Double(f64),
    Decimal(Arc<BigDecimal>),
    String(EcoString),
    Bytes(EcoVec<u8>),
    /// An array's elements, or a struct's fields.
    List(EcoVec<Value>),
    /// In the order in which the keys were first added.
    Map(EcoVec<(Value, Value)>),
}

pub type Row = Vec<Value>;

/// `vec!` would clone each.
pub fn nulls(width: usize) -> Row {
    std::iter::repeat_with(Value::default).take(width).collect()
}

/// The accessors are for values whose type has been checked. For null they give what is empty.
impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Value::Boolean(true))
    }

    pub fn integer(&self) -> i64 {
        if let Value::Integer(integer) = self { *integer } else { 0 }
    }

    pub fn double(&self) -> f64 {
        if let Value::Double(double) = self { *double } else { 0.0 }
    }

    pub fn text(&self) -> &str {
        if let Value::String(text) = self { text } else { "" }
    }

    /// Of bytes, or of a string.
    pub fn bytes(&self) -> &[u8] {
        if let Value::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    pub fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { &[] }
    }

    pub fn into_items(self) -> EcoVec<Value> {
        if let Value::List(items) = self { items } else { EcoVec::new() }
    }

    pub fn item(&self, index: usize) -> &Value {
        self.items().get(index).unwrap_or(&Value::Null)
    }

    pub fn entries(&self) -> &[(Value, Value)] {
        if let Value::Map(entries) = self { entries } else { &[] }
    }

    /// A key that comes again keeps its place, and takes the later value.
    pub fn map(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
        let mut entries = Vec::from_iter(entries);
        let mut order = Vec::from_iter(0..entries.len());
        order.sort_by(|a, b| entries[*a].0.cmp(&entries[*b].0));
        let mut is_repeat = vec![false; entries.len()];
        let runs =
            Vec::from_iter(order.chunk_by(|a, b| entries[*a].0 == entries[*b].0).filter(|run| run.len() > 1));
        for run in runs {
            entries[run[0]].1 = std::mem::take(&mut entries[run[run.len() - 1]].1);
            run[1..].iter().for_each(|index| is_repeat[*index] = true);
        }
        Value::Map(entries.into_iter().zip(is_repeat).filter(|(_, it)| !it).map(|(entry, _)| entry).collect())
    }

    /// About what it takes when it is written out, counted no further than `limit`.
    pub fn weight(&self, limit: usize) -> usize {
        let sum = |parts: &mut dyn Iterator<Item = &Value>| {
            let add =
                |total: usize, part: &Value| (total <= limit).then(|| total + part.weight(limit - total));
            Iterator::try_fold(&mut { parts }, 0, add).unwrap_or(limit + 1)
        };
        size_of::<Value>()
            + match self {
                Value::String(_) | Value::Bytes(_) => self.bytes().len(),
                Value::List(items) => sum(&mut items.iter()),
                Value::Map(entries) => sum(&mut entries.iter().flat_map(|(key, value)| [key, value])),
                _ => 0,
            }
    }
}

/// A total order among the values of one type, with null first.
impl Value {
    /// Orders values of different kinds.
    fn rank(&self) -> u8 {
        match self {
            Value::Null => 0,
            Value::Boolean(_) => 1,
            Value::Integer(_) => 2,
            Value::Double(_) => 3,
            Value::Decimal(_) => 4,
            Value::String(_) => 5,
            Value::Bytes(_) => 6,
            Value::List(_) => 7,
            Value::Map(_) => 8,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Value) -> Ordering {
        fn sorted(entries: &[(Value, Value)]) -> Vec<&(Value, Value)> {
            itertools::sorted(entries).collect()
        }
        match (self, other) {
            (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
            (Value::String(a), Value::String(b)) => a.cmp(b),
            (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
            (Value::Double(a), Value::Double(b)) if a.is_nan() || b.is_nan() => a.is_nan().cmp(&b.is_nan()),
            (Value::Double(a), Value::Double(b)) => a.total_cmp(b),
            (Value::Decimal(a), Value::Decimal(b)) => a.cmp(b),
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            (Value::List(a), Value::List(b)) => a.cmp(b),
            (Value::Map(a), Value::Map(b)) => sorted(a).cmp(&sorted(b)),
            (a, b) => a.rank().cmp(&b.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

macro_rules! conversions {
    ($($from:ty => $variant:ident,)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Boolean,
    i32 => Integer,
    i64 => Integer,
    f64 => Double,
    BigDecimal => Decimal,
    &str => String,
    String => String,
    &[u8] => Bytes,
}

impl From<usize> for Value {
    fn from(count: usize) -> Value {
        Value::Integer(count as i64)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

/// The stored form, in state and between stages. MessagePack has no decimals, and SQL's maps may have any key, so
/// each of those is a map of one entry, whose key says which it is.
const DECIMAL: u8 = 0;
const MAP: u8 = 1;

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        fn tagged<S: Serializer>(out: S, tag: u8, content: &impl Serialize) -> Result<S::Ok, S::Error> {
            let mut map = out.serialize_map(Some(1))?;
            map.serialize_entry(&tag, content)?;
            map.end()
        }
        match self {
            Value::Null => out.serialize_unit(),
            Value::Boolean(truth) => out.serialize_bool(*truth),
            Value::Integer(integer) => out.serialize_i64(*integer),
            Value::Double(double) => out.serialize_f64(*double),
            Value::Decimal(decimal) => tagged(out, DECIMAL, &decimal.to_plain_string()),
            Value::String(text) => out.serialize_str(text),
            Value::Bytes(bytes) => out.serialize_bytes(bytes),
            Value::List(items) => out.collect_seq(items),
            Value::Map(entries) => tagged(out, MAP, &entries.as_slice()),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Value, D::Error> {
        input.deserialize_any(Stored)
    }
}

struct Stored;

macro_rules! visits {
    ($($method:ident($of:ty),)*) => {$(
        fn $method<E>(self, value: $of) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Stored {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored SQL value")
    }

    visits! {
        visit_bool(bool),
        visit_i64(i64),
        visit_f64(f64),
        visit_str(&str),
        visit_bytes(&[u8]),
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        value.try_into().map(Value::Integer).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = EcoVec::with_capacity(input.size_hint().unwrap_or(0).min(1024));
        while let Some(item) = input.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        match input.next_key()? {
            Some(DECIMAL) => input
                .next_value::<String>()?
                .parse::<BigDecimal>()
                .map(Value::from)
                .map_err(de::Error::custom),
            Some(MAP) => input.next_value().map(Value::Map),
            _ => Err(de::Error::custom("it is of a kind that this version does not know")),
        }
    }
}
