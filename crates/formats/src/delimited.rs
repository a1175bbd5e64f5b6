//! One row of delimited text, quoted as in RFC 4180. An empty cell is null, and `""` an empty string.

use std::sync::Arc;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::error::fail;
use crate::primitive::utf8;
use crate::{Result, Type, Value};

pub fn decode(mut row: &[u8], delimiter: u8, columns: &[(Arc<str>, Type)]) -> Result<Value> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    // The reader drops a byte-order mark from the first thing that it is given, and here that is data.
    reader.read_field(b"\n", &mut [0]);
    let (mut cells, mut cell, mut filled) = (Vec::new(), vec![0; row.len() + 1], 0);
    let mut is_quoted = row.starts_with(b"\"");
    loop {
        let (outcome, read, written) = reader.read_field(row, &mut cell[filled..]);
        (row, filled) = (&row[read..], filled + written);
        match outcome {
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => continue,
            ReadFieldResult::Field { record_end } if record_end && !row.trim_ascii().is_empty() => {
                fail!("it has more than one row")
            }
            ReadFieldResult::Field { .. } if filled == 0 && !is_quoted => cells.push(Value::Null),
            ReadFieldResult::Field { .. } => cells.push(Value::Text(utf8(&cell[..filled])?.to_owned())),
            ReadFieldResult::End => break,
        }
        (filled, is_quoted) = (0, row.starts_with(b"\""));
    }
    if cells.is_empty() {
        cells.push(Value::Null);
    }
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
