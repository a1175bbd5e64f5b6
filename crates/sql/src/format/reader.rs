//! Decoding a key or a value. Columns that are not wanted are passed over.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiter::{Jiter, Peek};
use kasen_formats::{Outline, Schema, Selection, Value as Stored, framing};
use parking_lot::RwLock;

use super::{Format, Part, Registry, bridge, delimited, derive, json, kafka};
use crate::error::{Flaw, Outcome};
use crate::{Error, Field, Result, Row, Value};

/// A reader starts afresh after this many.
const MAX_KNOWN_SCHEMAS: usize = 1000;

pub enum Unreadable {
    Record(Flaw),
    /// The record may be fine, and must not be passed over.
    Registry(Error),
}

impl<T: Into<Flaw>> From<T> for Unreadable {
    fn from(flaw: T) -> Unreadable {
        Unreadable::Record(flaw.into())
    }
}

pub struct Reader {
    part: Part,
    is_bare: bool,
    /// For each column that is wanted, where it goes in the row.
    places: Vec<Option<usize>>,
    wanted: Vec<(Field, usize)>,
    /// Whether one key of JSON can stand for two of them.
    has_twins: bool,
    width: usize,
    registry: Arc<dyn Registry>,
    /// By id. A format without ids has just one, as 0.
    known: RwLock<HashMap<i32, Arc<Known>>>,
}

struct Known {
    schema: Arc<Schema>,
    selection: Selection,
    /// By message, once it has been met.
    outlines: RwLock<HashMap<usize, Arc<Outline>>>,
}

impl Reader {
    pub fn whole(part: &Part, registry: &Arc<dyn Registry>) -> Result<Reader> {
        Reader::new(part, (0..part.columns.len()).map(Some).collect(), part.columns.len(), registry)
    }

    pub fn new(
        part: &Part,
        places: Vec<Option<usize>>,
        width: usize,
        registry: &Arc<dyn Registry>,
    ) -> Result<Reader> {
        let wanted: Vec<_> = part
            .columns
            .iter()
            .zip(&places)
            .filter_map(|(it, place)| Some((it.clone(), (*place)?)))
            .collect();
        let (is_bare, registry, known) = (part.is_bare(), registry.clone(), RwLock::default());
        let has_twins = !wanted.iter().map(|(field, _)| field.name.to_uppercase()).all_unique();
        let reader =
            Reader { part: part.clone(), is_bare, places, wanted, has_twins, width, registry, known };
        if part.encoding.format == Format::ProtobufNosr {
            reader.learn(0, derive::schema(part)?.into());
        }
        Ok(reader)
    }

    /// `None` if the bytes stand for null.
    pub fn read(&self, bytes: &[u8]) -> std::result::Result<Option<Row>, Unreadable> {
        let mut row = crate::value::nulls(self.width);
        let is_present = match self.part.encoding.format {
            Format::None => true,
            Format::Kafka => self.fill(&mut row, |field| kafka::read(bytes, &field.of)).map(|()| true)?,
            Format::Delimited => {
                delimited::read(bytes, self.part.delimiter(), &self.part.columns, &self.places, &mut row)
                    .map(|()| true)?
            }
            // No JSON starts with a zero byte, so either format takes both.
            Format::Json | Format::JsonSr => {
                self.read_json(framing::split(bytes).map_or(bytes, |it| it.1), &mut row)?
            }
            Format::ProtobufNosr => self.read_by_schema(&*self.schema(0)?, (0, bytes), &mut row)?,
            Format::Avro | Format::Protobuf => {
                let (id, rest) = framing::split(bytes)?;
                let known = self.schema(id)?;
                self.read_by_schema(&known, known.schema.open(rest)?, &mut row)?
            }
        };
        Ok(is_present.then_some(row))
    }

    /// A key of one column, without a row around it.
    pub fn read_single(&self, bytes: &[u8]) -> std::result::Result<Value, Unreadable> {
        match self.part.encoding.format {
            Format::Kafka => Ok(kafka::read(bytes, &self.part.columns[0].of)?),
            _ => Ok(self.read(bytes)?.and_then(|mut row| row.pop()).unwrap_or_default()),
        }
    }

    fn fill(&self, row: &mut [Value], read: impl Fn(&Field) -> Outcome<Value>) -> Outcome<()> {
        self.wanted.iter().try_for_each(|(field, place)| read(field).map(|value| row[*place] = value))
    }

    fn read_json(&self, bytes: &[u8], row: &mut [Value]) -> Outcome<bool> {
        if bytes.first() != Some(&b'{') && bytes.trim_ascii() == b"null" {
            return Ok(false);
        } else if self.is_bare {
            return self.fill(row, |field| json::read_whole(bytes, &field.of)).map(|()| true);
        }
        let mut parser = Jiter::new(bytes);
        if parser.peek()? != Peek::Object {
            return Err(Flaw::new("it is no object"));
        }
        json::read_fields(
            &mut parser,
            self.wanted.iter().map(|(field, place)| (field, *place)),
            self.has_twins,
            row,
        )?;
        Ok(parser.finish().map(|()| true)?)
    }

    fn read_by_schema(
        &self,
        known: &Known,
        (message, payload): (usize, &[u8]),
        row: &mut [Value],
    ) -> Outcome<bool> {
        let (stored, found) = (
            known.schema.decode(message, payload, &known.selection)?,
            known.outlines.read().get(&message).cloned(),
        );
        let outline = found.unwrap_or_else(|| {
            known.outlines.write().entry(message).or_insert(known.schema.outline(message).into()).clone()
        });
        match stored {
            Stored::Null => return Ok(false),
            _ if self.is_bare => self.fill(row, |field| bridge::read(&stored, &outline, &field.of))?,
            _ => self.fill(row, |field| bridge::read_field(&stored, &outline, field))?,
        }
        Ok(true)
    }

    fn schema(&self, id: i32) -> std::result::Result<Arc<Known>, Unreadable> {
        if let Some(known) = self.known.read().get(&id) {
            return Ok(known.clone());
        }
        match self.registry.by_id(id) {
            Ok(Some(schema)) if Some(schema.kind()) == self.part.encoding.format.schema_type() => {
                Ok(self.learn(id, schema))
            }
            Ok(Some(schema)) => {
                Err(Flaw::new(format_args!("its schema {id} is of the type {}", schema.kind())).into())
            }
            Ok(None) => Err(Flaw::new(format_args!("the registry has no schema {id}")).into()),
            Err(error) if matches!(error.reason, crate::Reason::Unavailable | crate::Reason::Denied) => {
                Err(Unreadable::Registry(error))
            }
            Err(error) => Err(Flaw::new(error).into()),
        }
    }

    fn learn(&self, id: i32, schema: Arc<Schema>) -> Arc<Known> {
        let is_wanted =
            |name: &str| self.wanted.iter().any(|(field, _)| field.name.eq_ignore_ascii_case(name));
        let selection = if self.is_bare { Selection::ALL } else { schema.select_by(is_wanted) };
        let (known, mut all) =
            (Arc::new(Known { schema, selection, outlines: RwLock::default() }), self.known.write());
        if all.len() >= MAX_KNOWN_SCHEMAS {
            all.clear();
        }
        all.insert(id, known.clone());
        known
    }
}
