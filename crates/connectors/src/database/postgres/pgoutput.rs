//! The messages of PostgreSQL's `pgoutput`, version 1, but for those that begin and end a transaction.

use bytes::Buf;
use kasen_connect::fail;
use kasen_connect::plugin::{Error, Result};

use crate::database::{Cell, TableName};

pub enum Message<'a> {
    Relation(Relation),
    Insert(u32, Tuple<'a>),
    Update(u32, Option<Tuple<'a>>, Tuple<'a>),
    Delete(u32, Tuple<'a>),
    Truncate(Vec<u32>),
    /// A type's name, or where a transaction came from.
    Other,
}

/// A table, as it was when the changes that follow were made.
pub struct Relation {
    pub id: u32,
    pub name: TableName,
    /// Whether all columns are logged as its identity, and so say nothing of its key.
    pub is_full: bool,
    pub columns: Vec<Attribute>,
}

pub struct Attribute {
    pub name: String,
    pub is_identity: bool,
    pub kind: u32,
    pub modifier: i32,
}

pub struct Tuple<'a> {
    pub cells: Vec<Cell<'a>>,
    /// The places of large values that the update has not touched, and the log does not repeat.
    pub unchanged: Vec<usize>,
    /// Whether only the identity's columns are there.
    pub is_key_only: bool,
}

pub fn parse(mut bytes: &[u8]) -> Result<Message<'_>> {
    let input = &mut bytes;
    Ok(match input.try_get_u8()? {
        b'R' => {
            let (id, name, identity) =
                (input.try_get_u32()?, TableName::new(text(input)?, text(input)?), input.try_get_u8()?);
            let attribute = |input: &mut &[u8]| {
                let (is_identity, name) = (input.try_get_u8()? & 1 == 1, text(input)?.to_owned());
                Ok(Attribute {
                    name,
                    is_identity,
                    kind: input.try_get_u32()?,
                    modifier: input.try_get_i32()?,
                })
            };
            let columns = (0..input.try_get_u16()?).map(|_| attribute(input)).collect::<Result<_>>()?;
            Message::Relation(Relation { id, name, is_full: identity == b'f', columns })
        }
        b'I' => Message::Insert(input.try_get_u32()?, tuple(input)?),
        b'U' => Message::Update(
            input.try_get_u32()?,
            (input.first() != Some(&b'N')).then(|| tuple(input)).transpose()?,
            tuple(input)?,
        ),
        b'D' => Message::Delete(input.try_get_u32()?, tuple(input)?),
        b'T' => {
            let (count, _options) = (input.try_get_u32()?, input.try_get_u8()?);
            Message::Truncate((0..count).map(|_| Ok(input.try_get_u32()?)).collect::<Result<_>>()?)
        }
        b'Y' | b'O' => Message::Other,
        other => fail!("the log has a message of the unknown kind {:?}", char::from(other)),
    })
}

fn cut_short() -> Error {
    Error::new("a message of the log is cut short")
}

fn text<'a>(input: &mut &'a [u8]) -> Result<&'a str> {
    let end = input.iter().position(|it| *it == 0).ok_or_else(cut_short)?;
    Ok(str::from_utf8(&input.split_off(..=end).ok_or_else(cut_short)?[..end])?)
}

fn tuple<'a>(input: &mut &'a [u8]) -> Result<Tuple<'a>> {
    let (is_key_only, count) = (input.try_get_u8()? == b'K', usize::from(input.try_get_u16()?));
    let (mut cells, mut unchanged) = (Vec::with_capacity(count), Vec::new());
    for place in 0..count {
        cells.push(match input.try_get_u8()? {
            b't' => {
                let length = input.try_get_u32()? as usize;
                Some(input.split_off(..length).ok_or_else(cut_short)?)
            }
            b'u' => {
                unchanged.push(place);
                None
            }
            b'n' => None,
            other => fail!("the log has a value of the unknown kind {:?}", char::from(other)),
        });
    }
    Ok(Tuple { cells, unchanged, is_key_only })
}
