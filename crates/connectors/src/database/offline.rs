//! The readers of what databases send, without a connection. The fuzzer comes in here.

use kasen_connect::data::Data;
use kasen_connect::plugin::Result;
use mysql_common::binlog::BinlogCtx;
use mysql_common::binlog::consts::{BinlogVersion, EventType};
use mysql_common::binlog::events::{FormatDescriptionEvent, TableMapEvent};
use mysql_common::io::ParseBuf;

pub use super::arrays::{join as join_array, split as split_array};
pub use super::form::{Decimals, Form, Modes};
use super::mysql::rows::{self, Charsets};
use super::postgres::pgoutput::{self, Message};

/// The cells in a message of PostgreSQL's log, old ones first.
pub fn postgres_cells(message: &[u8]) -> Result<Vec<Option<&[u8]>>> {
    Ok(match pgoutput::parse(message)? {
        Message::Insert(_, row) | Message::Delete(_, row) | Message::Update(_, None, row) => row.cells,
        Message::Update(_, Some(old), new) => [old.cells, new.cells].concat(),
        Message::Relation(_) | Message::Truncate(_) | Message::Other => Vec::new(),
    })
}

/// The values that are not null in one row of MySQL's log. `table_map` is the body of the event that describes it.
pub fn mysql_values(table_map: &[u8], row: &[u8], charsets: &Charsets, modes: &Modes) -> Result<Vec<Data>> {
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    let context = BinlogCtx::new(table_map.len(), &format, EventType::TABLE_MAP_EVENT as u8);
    let map: TableMapEvent<'_> = ParseBuf(table_map).parse(context)?;
    let (table, layout) = rows::describe(&map, charsets, false)?;
    let cells = table.columns.iter().zip(layout.read(&mut ParseBuf(row))?);
    cells
        .filter_map(|(column, cell)| Some((&column.form, cell?)))
        .map(|(form, cell)| Ok(Data::new(form.schema(modes)?, form.read(&cell, modes)?)))
        .collect()
}
