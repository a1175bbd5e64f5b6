//! MySQL's types as forms, and its values as text. A query and the log must give the same.

use std::io::Write;

use mysql_async::Value as Native;
use mysql_async::consts::{ColumnFlags, ColumnType};

use crate::database::Column;
use crate::database::form::{Form, JSON};

pub const BINARY: u16 = 63;
pub const ENUM: Form = Form::Named("io.debezium.data.Enum");
pub const SET: Form = Form::Named("io.debezium.data.EnumSet");

/// What both sources say of a column.
pub struct Declared {
    pub kind: ColumnType,
    pub is_unsigned: bool,
    pub is_binary: bool,
    /// A decimal's digits, or a number of bits.
    pub length: u32,
    pub decimals: u8,
}

impl Declared {
    pub fn form(&self) -> Form {
        use ColumnType::*;
        match (self.kind, self.is_unsigned) {
            (MYSQL_TYPE_TINY, _) | (MYSQL_TYPE_SHORT, false) => Form::Int16,
            (MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24, _) | (MYSQL_TYPE_LONG, false) => Form::Int32,
            (MYSQL_TYPE_LONG, true) | (MYSQL_TYPE_LONGLONG, false) => Form::Int64,
            (MYSQL_TYPE_LONGLONG, true) => Form::Unsigned64,
            (MYSQL_TYPE_FLOAT, _) => Form::Float32,
            (MYSQL_TYPE_DOUBLE, _) => Form::Float64,
            (MYSQL_TYPE_NEWDECIMAL, _) => Form::Decimal(Some((self.length, self.decimals.into()))),
            (MYSQL_TYPE_BIT, _) => Form::Bits(self.length),
            (MYSQL_TYPE_YEAR, _) => Form::Year,
            (MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE, _) => Form::Date,
            (MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2, _) => Form::Time(self.decimals.min(6)),
            (MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2, _) => Form::Timestamp(self.decimals.min(6)),
            (MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2, _) => Form::ZonedTimestamp(self.decimals.min(6)),
            (MYSQL_TYPE_JSON, _) => JSON,
            (MYSQL_TYPE_ENUM, _) => ENUM,
            (MYSQL_TYPE_SET, _) => SET,
            (MYSQL_TYPE_NULL, _) => Form::Text,
            (
                MYSQL_TYPE_TINY_BLOB
                | MYSQL_TYPE_MEDIUM_BLOB
                | MYSQL_TYPE_LONG_BLOB
                | MYSQL_TYPE_BLOB
                | MYSQL_TYPE_VARCHAR
                | MYSQL_TYPE_VAR_STRING
                | MYSQL_TYPE_STRING,
                _,
            ) => {
                if self.is_binary {
                    Form::Bytes
                } else {
                    Form::Text
                }
            }
            (other, _) => {
                Form::Unknown(format!("{other:?}").trim_start_matches("MYSQL_TYPE_").to_lowercase())
            }
        }
    }
}

pub fn of_result(column: &mysql_async::Column) -> Column {
    let has = |flag| column.flags().contains(flag);
    let (is_unsigned, decimals) = (has(ColumnFlags::UNSIGNED_FLAG), column.decimals());
    let (kind, length) = match column.column_type() {
        _ if has(ColumnFlags::ENUM_FLAG) => (ColumnType::MYSQL_TYPE_ENUM, 0),
        _ if has(ColumnFlags::SET_FLAG) => (ColumnType::MYSQL_TYPE_SET, 0),
        // Its length has room for the point and the sign.
        kind @ ColumnType::MYSQL_TYPE_NEWDECIMAL => {
            (kind, column.column_length().saturating_sub(u32::from(decimals > 0) + u32::from(!is_unsigned)))
        }
        kind => (kind, column.column_length()),
    };
    let form =
        Declared { kind, is_unsigned, is_binary: column.character_set() == BINARY, length, decimals }.form();
    Column { name: column.name_str().into_owned(), form, is_optional: !has(ColumnFlags::NOT_NULL_FLAG) }
}

/// As [`Form::read`] takes it.
pub fn spelled(value: Native, form: &Form) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    match (value, form) {
        (Native::NULL, _) => return None,
        (Native::Bytes(bytes), Form::Bits(count)) => write!(
            text,
            "{:01$b}",
            bytes.iter().fold(0, |all, it| all << 8 | u64::from(*it)),
            *count as usize
        ),
        (Native::Bytes(bytes), _) => return Some(bytes),
        (Native::Int(number), _) => write!(text, "{number}"),
        (Native::UInt(number), _) => write!(text, "{number}"),
        (Native::Float(number), _) => write!(text, "{number:?}"),
        (Native::Double(number), _) => write!(text, "{number:?}"),
        (Native::Date(year, month, day, hour, minute, second, micros), _) => {
            write!(text, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}")
        }
        (Native::Time(is_negative, days, hours, minutes, seconds, micros), _) => {
            write!(
                text,
                "{}{}:{minutes:02}:{seconds:02}.{micros:06}",
                if is_negative { "-" } else { "" },
                24 * days + u32::from(hours)
            )
        }
    }
    .expect("it is in memory");
    Some(text)
}
