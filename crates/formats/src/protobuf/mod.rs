//! Protobuf. Descriptors are compiled to a table of messages, which reading and writing go by.

mod compatibility;
mod compile;
mod decode;
mod encode;
mod known;
mod outline;
mod source;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use compatibility::compare;
use known::Known;
use prost::encoding::WireType;
use prost_reflect::{Cardinality, FileDescriptor, Kind};
pub(crate) use source::is_descriptor;

use crate::avro::{read_long, write_long};
use crate::error::{fail, shortened};
use crate::{MAX_DEPTH, Result};

pub struct Schema {
    file: FileDescriptor,
    /// The file's own, outer ones first, and then those that they import.
    messages: Vec<Message>,
    own: usize,
    by_place: HashMap<Vec<i64>, usize>,
}

struct Message {
    name: String,
    /// Without the package.
    local_name: String,
    /// Its index in the file, and in each message around it.
    place: Vec<i64>,
    fields: Vec<Field>,
    /// Each field's number and index, in order.
    by_number: Vec<(u32, usize)>,
    known: Option<Known>,
}

struct Field {
    name: Arc<str>,
    json_name: String,
    number: u32,
    kind: Kind,
    /// If it is a message or a map, the index of that or of its entry.
    message: Option<usize>,
    cardinality: Cardinality,
    is_map: bool,
    is_packed: bool,
    has_presence: bool,
    oneof: Option<Arc<str>>,
}

impl Field {
    fn is_repeated(&self) -> bool {
        self.cardinality == Cardinality::Repeated
    }

    fn is_number(&self) -> bool {
        self.kind.wire_type() != WireType::LengthDelimited
    }
}

impl Message {
    fn index_of(&self, number: u32) -> Option<usize> {
        let found = self.by_number.binary_search_by_key(&number, |(number, _)| *number).ok()?;
        Some(self.by_number[found].1)
    }

    fn field(&self, number: u32) -> Option<&Field> {
        self.index_of(number).map(|index| &self.fields[index])
    }
}

impl Schema {
    pub(crate) fn serialized(&self) -> String {
        BASE64_STANDARD.encode(self.file.encode_to_vec())
    }

    pub(crate) fn message_count(&self) -> usize {
        self.own
    }

    pub(crate) fn message_name(&self, message: usize) -> &str {
        &self.messages[message].name
    }

    pub(crate) fn field_names(&self, message: usize) -> Vec<&str> {
        self.messages[message].fields.iter().map(|field| &*field.name).collect()
    }

    pub(crate) fn find(&self, name: Option<&str>) -> Result<usize> {
        let is_meant = |it: &Message| name.is_none_or(|name| name == it.name || name == it.local_name);
        match self.messages[..self.own].iter().position(is_meant) {
            Some(index) => Ok(index),
            None => fail!("the schema has no message {}", shortened(name.unwrap_or("at all"))),
        }
    }

    /// The first message's place is written as an empty list.
    pub(crate) fn write_place(&self, message: usize, bytes: &mut Vec<u8>) {
        let place = Some(&self.messages[message].place[..]).filter(|place| *place != [0]).unwrap_or_default();
        write_long(place.len() as i64, bytes);
        place.iter().for_each(|index| write_long(*index, bytes));
    }

    pub(crate) fn read_place<'a>(&self, mut rest: &'a [u8]) -> Result<(usize, &'a [u8])> {
        let place = match read_long(&mut rest)? {
            0 if self.own > 0 => return Ok((0, rest)),
            count if (0..MAX_DEPTH as i64).contains(&count) => {
                (0..count).map(|_| read_long(&mut rest)).collect::<Result<Vec<_>>>()?
            }
            count => fail!("{count} is not a number of message indexes"),
        };
        match self.by_place.get(&place) {
            Some(message) => Ok((*message, rest)),
            None => fail!("the schema has no message at the indexes {place:?}"),
        }
    }
}
