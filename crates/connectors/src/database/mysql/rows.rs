//! The rows of the binary log, by the description of their table that comes before them. So the tables' history need not
//! be kept.

use std::collections::HashMap;
use std::io;

use kasen_connect::fail;
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_formats::files::Encoding;
use mysql_async::Value as Native;
use mysql_async::binlog::events::{OptionalMetaExtractor, OptionalMetadataField, TableMapEvent};
use mysql_async::binlog::jsonb::{self, JsonContainer, JsonDom, JsonNumber, JsonScalar};
use mysql_async::binlog::value::BinlogValue;
use mysql_async::consts::ColumnType::{self, *};
use mysql_common::io::ParseBuf;

use super::types::{self, BINARY, Declared};
use crate::database::form::Form;
use crate::database::{Column, Table};

/// The server allows 100.
const MAX_JSON_DEPTH: usize = 128;

/// The names of character sets, by the ids of their collations.
pub type Charsets = HashMap<u16, String>;

pub struct Layout(Vec<Stored>);

struct Stored {
    kind: ColumnType,
    metadata: Vec<u8>,
    is_unsigned: bool,
    form: Form,
    /// Unless it is UTF-8 or no text.
    encoding: Option<&'static Encoding>,
    labels: Vec<Vec<u8>>,
}

/// `Err` for one that cannot be decoded.
fn encoding(charset: &str) -> std::result::Result<Option<&'static Encoding>, ()> {
    let label = match charset {
        "utf8" | "utf8mb3" | "utf8mb4" | "ascii" | "binary" => return Ok(None),
        "latin1" | "latin2" | "cp1250" | "cp1251" | "cp1256" | "cp1257" | "cp866" | "gbk" | "gb2312"
        | "gb18030" => charset,
        "cp932" => "shift_jis",
        "eucjpms" => "euc-jp",
        "euckr" => "euc-kr",
        "koi8r" => "koi8-r",
        "ucs2" | "utf16" => "utf-16be",
        "utf16le" => "utf-16le",
        _ => return Err(()),
    };
    Encoding::for_label(label.as_bytes()).map(Some).ok_or(())
}

/// The readers of values trust a column's metadata.
fn is_possible(kind: ColumnType, metadata: &[u8]) -> bool {
    match kind {
        MYSQL_TYPE_TIME2 | MYSQL_TYPE_DATETIME2 | MYSQL_TYPE_TIMESTAMP2 => matches!(metadata, [0..=6]),
        MYSQL_TYPE_NEWDECIMAL => matches!(metadata, [precision @ 1..=65, scale] if scale <= precision),
        MYSQL_TYPE_BIT => matches!(metadata, [0..8, 0..8] | [0, 8]),
        MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_STRING | MYSQL_TYPE_ENUM | MYSQL_TYPE_SET => {
            metadata.len() == 2
        }
        MYSQL_TYPE_TINY_BLOB
        | MYSQL_TYPE_MEDIUM_BLOB
        | MYSQL_TYPE_LONG_BLOB
        | MYSQL_TYPE_BLOB
        | MYSQL_TYPE_GEOMETRY
        | MYSQL_TYPE_VECTOR
        | MYSQL_TYPE_TYPED_ARRAY => !metadata.is_empty(),
        _ => true,
    }
}

pub fn describe(map: &TableMapEvent<'_>, charsets: &Charsets, is_mariadb: bool) -> Result<(Table, Layout)> {
    let facts = OptionalMetaExtractor::new(map.iter_optional_meta())?;
    let names = facts.iter_column_name().map(|it| Ok(it?.name().into_owned())).collect::<Result<Vec<_>>>()?;
    if names.len() as u64 != map.columns_count() {
        fail!("the log does not name its columns; the server needs binlog_row_metadata=FULL");
    }
    let (mut enums, mut sets) = (Vec::new(), Vec::new());
    for field in map.iter_optional_meta() {
        match field? {
            OptionalMetadataField::EnumStrValue(all) => {
                enums = all
                    .iter_values()
                    .map(|it| Ok(Vec::from_iter(it?.values().iter().map(|it| it.value_raw().to_vec()))))
                    .collect::<Result<_>>()?
            }
            OptionalMetadataField::SetStrValue(all) => {
                sets = all
                    .iter_values()
                    .map(|it| Ok(Vec::from_iter(it?.values().iter().map(|it| it.value_raw().to_vec()))))
                    .collect::<Result<_>>()?
            }
            _ => {}
        }
    }
    let (mut signs, mut of_texts, mut of_labels) =
        (facts.iter_signedness(), facts.iter_charset(), facts.iter_enum_and_set_charset());
    let (mut enums, mut sets, mut columns, mut layout) =
        (enums.into_iter(), sets.into_iter(), Vec::new(), Vec::new());
    for (place, name) in names.iter().enumerate() {
        let kind = map.get_column_type(place)?.ok_or_else(|| Error::new("a column has no type"))?;
        let Some(metadata) = map.get_column_metadata(place).filter(|it| is_possible(kind, it)) else {
            fail!("the log describes the column {name} as no server would")
        };
        let metadata = metadata.to_vec();
        let is_unsigned = kind.is_numeric_type() && signs.next().unwrap_or(false);
        let (collation, labels) = match kind {
            MYSQL_TYPE_ENUM => (of_labels.next(), enums.next()),
            MYSQL_TYPE_SET => (of_labels.next(), sets.next()),
            _ if kind.is_character_type()
                || kind == MYSQL_TYPE_VECTOR
                || (kind == MYSQL_TYPE_GEOMETRY && is_mariadb) =>
            {
                (of_texts.next(), None)
            }
            MYSQL_TYPE_TIME | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
                fail!("the column {name} has an old format of times; rebuild its table")
            }
            _ => (None, None),
        };
        let (collation, byte) = (collation.transpose()?.unwrap_or(BINARY), |place: usize| {
            metadata.get(place).copied().unwrap_or(0)
        });
        let (length, decimals) = match kind {
            MYSQL_TYPE_NEWDECIMAL => (byte(0).into(), byte(1)),
            MYSQL_TYPE_BIT => (8 * u32::from(byte(1)) + u32::from(byte(0)), 0),
            _ => (0, byte(0)),
        };
        let charset = charsets.get(&collation).map_or("an unknown character set", String::as_str);
        let (form, encoding) = match encoding(charset) {
            Ok(encoding) => (
                Declared { kind, is_unsigned, is_binary: collation == BINARY, length, decimals }.form(),
                encoding,
            ),
            Err(()) => (Form::Unknown(format!("text in {charset}")), None),
        };
        columns.push(Column {
            name: name.clone(),
            form: form.clone(),
            is_optional: map.null_bitmask().get(place).is_none_or(|it| *it),
        });
        layout.push(Stored {
            kind,
            metadata,
            is_unsigned,
            form,
            encoding,
            labels: labels.unwrap_or_default(),
        });
    }
    let key = facts.iter_primary_key().map(|place| {
        names.get(place? as usize).cloned().ok_or_else(|| Error::new("its key has no such column"))
    });
    Ok((Table { columns, key: key.collect::<Result<_>>()? }, Layout(layout)))
}

impl Layout {
    /// Whether a column is stored as MariaDB's `INET4`, `INET6` or `UUID` would be.
    pub fn may_be_disguised(&self) -> bool {
        self.0.iter().any(|it| {
            it.kind == MYSQL_TYPE_STRING && it.form == Form::Bytes && matches!(it.metadata[..], [_, 4 | 16])
        })
    }

    /// One image of a row, which has all columns.
    pub fn read<'a>(&'a self, input: &mut ParseBuf<'a>) -> Result<Vec<Option<Vec<u8>>>> {
        let nulls: &[u8] = input.parse(self.0.len().div_ceil(8))?;
        let read = |(place, stored): (usize, &'a Stored)| {
            if nulls[place / 8] >> (place % 8) & 1 == 1 { Ok(None) } else { stored.read(input) }
        };
        self.0.iter().enumerate().map(read).collect()
    }
}

impl Stored {
    /// The library's values are mended where they differ from what a query gives.
    fn read<'a>(&'a self, input: &mut ParseBuf<'a>) -> Result<Option<Vec<u8>>> {
        if let (MYSQL_TYPE_TIME2, [digits]) = (self.kind, &self.metadata[..]) {
            return Ok(types::spelled(time(input.parse(3 + usize::from(*digits).div_ceil(2))?), &self.form));
        }
        let size_before = input.len();
        let value = match input.parse((self.kind, &self.metadata[..], self.is_unsigned, false))? {
            BinlogValue::Value(value) => value,
            BinlogValue::Jsonb(document) => {
                check_json(&document, 0, &mut (size_before - input.len()))?;
                return Ok(Some(json_text(document.parse()?).into()));
            }
            BinlogValue::JsonDiff(_) => unreachable!("none was asked for"),
        };
        let value = match (self.kind, value) {
            (MYSQL_TYPE_INT24, Native::Int(number)) if !self.is_unsigned => Native::Int(number << 40 >> 40),
            (MYSQL_TYPE_YEAR, Native::Bytes(year)) if year == b"1900" => Native::Int(0),
            (MYSQL_TYPE_TIMESTAMP2, Native::Bytes(text)) => {
                let text = String::from_utf8(text)?;
                let (seconds, micros) = text.split_once('.').unwrap_or((&text, "0"));
                // The library takes the seconds to have a sign. None at all is the date of zeros.
                let time = jiff::Timestamp::new(
                    (seconds.parse::<i64>()? as u32).into(),
                    micros.parse::<i32>()?.saturating_mul(1000),
                )?;
                Native::Bytes(if time == jiff::Timestamp::UNIX_EPOCH {
                    "0000-00-00".into()
                } else {
                    time.to_string().trim_end_matches('Z').into()
                })
            }
            (MYSQL_TYPE_ENUM, Native::Int(number)) => self.text(
                (number as usize)
                    .checked_sub(1)
                    .and_then(|it| self.labels.get(it))
                    .cloned()
                    .unwrap_or_default(),
            )?,
            (MYSQL_TYPE_SET, Native::Bytes(bits)) => {
                let chosen =
                    self.labels.iter().enumerate().filter(|(place, _)| {
                        bits.get(place / 8).is_some_and(|it| it >> (place % 8) & 1 == 1)
                    });
                self.text(Vec::from_iter(chosen.map(|(_, it)| &it[..])).join(&b','))?
            }
            // The log leaves out the zeros that fill it.
            (MYSQL_TYPE_STRING, Native::Bytes(mut bytes)) if self.form == Form::Bytes => {
                bytes.resize(bytes.len().max(self.metadata[1].into()), 0);
                Native::Bytes(bytes)
            }
            (_, Native::Bytes(bytes)) => self.text(bytes)?,
            (_, value) => value,
        };
        Ok(types::spelled(value, &self.form))
    }

    fn text(&self, bytes: Vec<u8>) -> Result<Native> {
        let Some(encoding) = self.encoding else { return Ok(Native::Bytes(bytes)) };
        let decoded = encoding
            .decode_without_bom_handling_and_without_replacement(&bytes)
            .ok_or_else(|| Error::new(format_args!("it is not {}", encoding.name())));
        Ok(Native::Bytes(decoded.within("a text of the log")?.into_owned().into()))
    }
}

/// One signed number with an offset: hours, minutes and seconds as bits, and then so many bytes of fraction.
fn time(bytes: &[u8]) -> Native {
    let (number, fraction_bytes) = (
        bytes.iter().fold(0, |all, it| all << 8 | i64::from(*it)) - (1 << (8 * bytes.len() - 1)),
        bytes.len() as u32 - 3,
    );
    let (clock, fraction) =
        (number.abs() >> (8 * fraction_bytes), number.abs() & ((1 << (8 * fraction_bytes)) - 1));
    let (hours, micros) = (clock >> 12, fraction * 100_i64.pow(3 - fraction_bytes));
    Native::Time(
        number < 0,
        (hours / 24) as u32,
        (hours % 24) as u8,
        (clock >> 6 & 63) as u8,
        (clock & 63) as u8,
        micros as u32,
    )
}

/// The library follows a document as deep as it goes, and reads parts that overlap again each time. Either could end
/// the whole node. No document has more values than bytes.
fn check_json(value: &jsonb::Value<'_>, depth: usize, values_left: &mut usize) -> Result<()> {
    if depth > MAX_JSON_DEPTH || *values_left == 0 {
        fail!("a JSON document of the log is nested too deeply, or its parts overlap");
    }
    *values_left -= 1;
    let mut check = |part: io::Result<jsonb::Value<'_>>| check_json(&part?, depth + 1, values_left);
    match value {
        jsonb::Value::SmallArray(items) => items.iter().try_for_each(check),
        jsonb::Value::LargeArray(items) => items.iter().try_for_each(check),
        jsonb::Value::SmallObject(members) => members.iter().try_for_each(|it| check(it.map(|it| it.1))),
        jsonb::Value::LargeObject(members) => members.iter().try_for_each(|it| check(it.map(|it| it.1))),
        _ => Ok(()),
    }
}

/// As the server prints it: shorter keys first, and a decimal as a number.
fn json_text(document: JsonDom) -> String {
    match document {
        JsonDom::Container(JsonContainer::Array(items)) => {
            format!("[{}]", Vec::from_iter(items.into_iter().map(json_text)).join(", "))
        }
        JsonDom::Container(JsonContainer::Object(members)) => {
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(name, _)| name.len());
            let members = members
                .into_iter()
                .map(|(name, it)| format!("{}: {}", serde_json::Value::from(name), json_text(it)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(decimal))) => decimal.to_string(),
        JsonDom::Scalar(scalar) => serde_json::Value::from(scalar).to_string(),
    }
}
