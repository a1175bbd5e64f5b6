//! One row of delimited text, quoted as in RFC 4180. An empty cell is null, and `""` an empty string.

use std::cell::Cell;
use std::sync::Arc;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::error::fail;
use crate::primitive::utf8;
use crate::{Error, Result, Type, Value};

/// Shows `take` each cell. That which is empty and has no quotes is `None`.
pub fn cells<E: From<Error>>(
    mut row: &[u8],
    delimiter: u8,
    mut take: impl FnMut(Option<&str>) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    // Building one costs far more than reading a row.
    thread_local!(static LAST: Cell<Option<(u8, Box<Reader>)>> = const { Cell::new(None) });
    let known = LAST.take().filter(|(known, _)| *known == delimiter).map(|(_, reader)| reader);
    let mut reader = known.unwrap_or_else(|| ReaderBuilder::new().delimiter(delimiter).build().into());
    reader.reset();
    // The reader drops a byte-order mark from the first thing that it is given, and here that is data.
    reader.read_field(b"\n", &mut [0]);
    let (mut cell, mut filled, mut is_first) = (vec![0; row.len() + 1], 0, true);
    let mut is_quoted = row.starts_with(b"\"");
    let result = loop {
        let (outcome, read, written) = reader.read_field(row, &mut cell[filled..]);
        (row, filled) = (&row[read..], filled + written);
        let taken = match outcome {
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => continue,
            ReadFieldResult::Field { record_end } if record_end && !row.trim_ascii().is_empty() => {
                Err(Error::new("it has more than one row").into())
            }
            ReadFieldResult::Field { .. } if filled == 0 && !is_quoted => take(None),
            ReadFieldResult::Field { .. } => {
                utf8(&cell[..filled]).map_err(E::from).and_then(|it| take(Some(it)))
            }
            ReadFieldResult::End => break if is_first { take(None) } else { Ok(()) },
        };
        if taken.is_err() {
            break taken;
        }
        (filled, is_quoted, is_first) = (0, row.starts_with(b"\""), false);
    };
    LAST.set(Some((delimiter, reader)));
    result
}

pub fn decode(row: &[u8], delimiter: u8, columns: &[(Arc<str>, Type)]) -> Result<Value> {
    let mut cells = Vec::new();
    self::cells(row, delimiter, |cell| {
        cells.push(cell.map_or(Value::Null, |text| Value::Text(text.to_owned())));
        Result::Ok(())
    })?;
    if cells.len() != columns.len() {
        fail!("it has {} cells instead of {}", cells.len(), columns.len());
    }
    let convert = |((name, of), cell): (&(Arc<str>, Type), &Value)| {
        Ok((name.clone(), of.convert(cell).map_err(|error| error.within(name))?))
    };
    columns.iter().zip(&cells).map(convert).collect::<Result<_>>().map(Value::Struct)
}

/// Without a line end.
pub fn encode(row: &Value, delimiter: u8) -> Result<String> {
    let mut cells = Vec::new();
    for (name, value) in row.members()? {
        let is_special = |byte: u8| byte == delimiter || b"\"\r\n".contains(&byte);
        cells.push(match value.spelling() {
            Some(text) if text.is_empty() || text.bytes().any(is_special) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            Some(text) => text.into_owned(),
            None if *value == Value::Null => String::new(),
            None => return Err(value.is_not("something that a cell can hold").within(name)),
        });
    }
    Ok(cells.join(&char::from(delimiter).to_string()))
}
