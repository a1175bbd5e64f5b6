//! SQL's types. Every one admits null.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Result, limits, refuse};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// Of the literal alone.
    Null,
    Boolean,
    Int,
    Bigint,
    Double,
    Decimal(Digits),
    String,
    Bytes,
    Date,
    Time,
    Timestamp,
    /// A word such as `HOURS` among a function's arguments. Its value is its milliseconds.
    Unit,
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<Field>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digits {
    pub precision: u32,
    pub scale: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub of: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, of: Type) -> Field {
        Field { name: name.into(), of }
    }
}

impl Digits {
    pub fn whole(self) -> u32 {
        self.precision - self.scale
    }

    pub fn of_parts(whole: u32, scale: u32) -> Digits {
        Digits { precision: (whole + scale).max(1), scale }
    }
}

impl Type {
    pub fn array(item: Type) -> Type {
        Type::Array(Box::new(item))
    }

    pub fn map(key: Type, value: Type) -> Type {
        Type::Map(Box::new(key), Box::new(value))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int | Type::Bigint | Type::Double | Type::Decimal(_))
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Type::Date | Type::Time | Type::Timestamp)
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Type::Array(_) | Type::Map(..) | Type::Struct(_))
    }

    /// The decimal that holds every value of an exact number.
    pub fn digits(&self) -> Option<Digits> {
        match self {
            Type::Int => Some(Digits::of_parts(10, 0)),
            Type::Bigint => Some(Digits::of_parts(19, 0)),
            Type::Decimal(digits) => Some(*digits),
            _ => None,
        }
    }

    pub fn parts(&self) -> Vec<&Type> {
        match self {
            Type::Array(item) => vec![item],
            Type::Map(key, value) => vec![key, value],
            Type::Struct(fields) => fields.iter().map(|field| &field.of).collect(),
            _ => Vec::new(),
        }
    }

    pub fn size(&self) -> usize {
        1 + self.parts().into_iter().map(Type::size).sum::<usize>()
    }

    /// This type, or the first within it, for which `test` holds.
    pub fn find(&self, test: &impl Fn(&Type) -> bool) -> Option<&Type> {
        if test(self) { Some(self) } else { self.parts().into_iter().find_map(|part| part.find(test)) }
    }

    /// Without its parameters.
    pub fn name(&self) -> &'static str {
        match self {
            Type::Null => "NULL",
            Type::Boolean => "BOOLEAN",
            Type::Int => "INTEGER",
            Type::Bigint => "BIGINT",
            Type::Double => "DOUBLE",
            Type::Decimal(_) => "DECIMAL",
            Type::String => "STRING",
            Type::Bytes => "BYTES",
            Type::Date => "DATE",
            Type::Time => "TIME",
            Type::Timestamp => "TIMESTAMP",
            Type::Unit => "UNIT",
            Type::Array(_) => "ARRAY",
            Type::Map(..) => "MAP",
            Type::Struct(_) => "STRUCT",
        }
    }

    /// Types are built from named types and from other queries' columns, so the size of a statement does not bound them.
    pub fn check_size(&self) -> Result<()> {
        let (mut level, mut count) = (vec![self], 0);
        for _ in 0..limits::DEPTH {
            count += level.len();
            if count > limits::TYPE_PARTS {
                refuse!(Limit, "a type has more than {} parts", limits::TYPE_PARTS);
            } else if level
                .iter()
                .any(|it| it.digits().is_some_and(|it| it.precision > limits::DECIMAL_DIGITS))
            {
                refuse!(Limit, "a decimal has more than {} digits; cast it to fewer", limits::DECIMAL_DIGITS);
            }
            level = level.into_iter().flat_map(Type::parts).collect();
            if level.is_empty() {
                return Ok(());
            }
        }
        refuse!(Limit, "a type is nested more than {} levels deep", limits::DEPTH)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Decimal(Digits { precision, scale }) => write!(f, "DECIMAL({precision}, {scale})"),
            Type::Array(item) => write!(f, "ARRAY<{item}>"),
            Type::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Type::Struct(fields) if fields.is_empty() => f.write_str("STRUCT< >"),
            Type::Struct(fields) => write!(f, "STRUCT<{}>", fields.iter().format(", ")),
            plain => f.write_str(plain.name()),
        }
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.name.replace('`', "``"), self.of)
    }
}
