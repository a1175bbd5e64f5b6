//! `DELIMITED`: one row of CSV. Cells are quoted where Apache Commons CSV quotes them, since keys must match byte for
//! byte those that ksqlDB has written.

use kasen_formats::delimited::cells;

use super::json::scalar;
use crate::error::{Outcome, flaw};
use crate::{Field, Type, Value, spell};

pub fn read(
    bytes: &[u8],
    delimiter: u8,
    columns: &[Field],
    places: &[Option<usize>],
    row: &mut [Value],
) -> Outcome<()> {
    let mut count = 0;
    cells(bytes, delimiter, |cell| {
        if let (Some(text), Some(Some(place))) = (cell.filter(|it| !it.is_empty()), places.get(count)) {
            let Field { name, of } = &columns[count];
            let text = if *of == Type::String { text } else { text.trim() };
            row[*place] = scalar(text, of).map_err(|flaw| flaw.within(name))?;
        }
        count += 1;
        Outcome::Ok(())
    })?;
    if count != columns.len() {
        flaw!("it has {count} cells instead of {}", columns.len());
    }
    Ok(())
}

pub fn write(row: &[Value], delimiter: u8, out: &mut Vec<u8>) {
    for (index, value) in row.iter().enumerate() {
        if index > 0 {
            out.push(delimiter);
        }
        let text = if value.is_null() { "".into() } else { spell::text(value, &Type::Null) };
        let needs_quotes = match text.as_bytes() {
            [] => index == 0 && !value.is_null(),
            [first, ..] if index == 0 && !first.is_ascii_alphanumeric() => true,
            [..=b'#', ..] | [.., ..=b' '] => true,
            bytes => bytes.iter().any(|byte| *byte == delimiter || b"\"\r\n".contains(byte)),
        };
        match needs_quotes {
            true => out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes()),
            false => out.extend(text.bytes()),
        }
    }
}
