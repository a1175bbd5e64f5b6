//! Encoding a key or a value.

use std::sync::Arc;

use kasen_formats::{Outline, Schema, framing};

use super::json::Style;
use super::{Format, Part, Registry, bridge, delimited, derive, json, kafka};
use crate::error::Outcome;
use crate::{Field, Reason, Result, Type, Value, refuse};

pub struct Writer {
    part: Part,
    is_bare: bool,
    /// What comes before each payload.
    head: Vec<u8>,
    body: Body,
}

enum Body {
    Plain,
    Json(json::Writer),
    Schema { schema: Arc<Schema>, message: usize, outline: Outline },
}

impl Writer {
    /// A format with a registry needs the schema's id, and the columns must fit that schema.
    pub fn new(part: &Part, schema_id: Option<i32>, registry: &dyn Registry) -> Result<Writer> {
        let (format, of) = (part.encoding.format, part.stored_type());
        let (head, body) = match (format, schema_id) {
            (Format::Json, _) => (Vec::new(), Body::Json(json::Writer::new(&of, Style::Stored))),
            (Format::ProtobufNosr, _) => {
                let schema = Arc::new(derive::schema(part)?);
                (Vec::new(), Body::Schema { outline: schema.outline(0), schema, message: 0 })
            }
            (_, Some(id)) => {
                let Some(schema) = registry.by_id(id)?.filter(|it| Some(it.kind()) == format.schema_type())
                else {
                    refuse!(Registry, "the registry has no schema {id} for the format {format}");
                };
                let name = part.encoding.full_name.as_deref().filter(|_| format == Format::Protobuf);
                let message = schema.message(name).map_err(|error| Reason::Registry.because(error))?;
                let (head, outline) = (framing::head(id, &schema, message), schema.outline(message));
                if let Some(why) = bridge::objection(&of, &outline) {
                    refuse!(Registry, "the columns cannot be written with schema {id}: {why}");
                }
                match format {
                    Format::JsonSr => {
                        (head, Body::Json(json::Writer::new(&respelled(&of, &outline), Style::Stored)))
                    }
                    _ => (head, Body::Schema { schema, message, outline }),
                }
            }
            _ => (Vec::new(), Body::Plain),
        };
        Ok(Writer { part: part.clone(), is_bare: part.is_bare(), head, body })
    }

    /// Whether the row is stored as no bytes at all.
    pub fn is_null(&self, row: &[Value]) -> bool {
        row.is_empty() || (self.is_bare && row[0].is_null())
    }

    pub fn write(&self, row: &[Value], out: &mut Vec<u8>) -> Outcome<()> {
        let columns = &self.part.columns;
        out.extend_from_slice(&self.head);
        match &self.body {
            Body::Json(writer) if self.is_bare => writer.write(&row[0], out),
            Body::Json(writer) => writer.write_object(row, out),
            Body::Plain if self.is_bare => kafka::write(&row[0], &columns[0].of, out),
            Body::Plain => delimited::write(row, self.part.delimiter(), out),
            Body::Schema { schema, message, outline } => {
                let stored = match outline {
                    Outline::Struct(members) if !self.is_bare => bridge::write_fields(row, columns, members)?,
                    _ if self.is_bare => bridge::write(&row[0], &columns[0].of, outline)?,
                    _ => bridge::write(&row.iter().cloned().collect(), &self.part.stored_type(), outline)?,
                };
                schema.encode(*message, &stored, out)?;
            }
        }
        Ok(())
    }
}

/// With the names as the schema spells them.
fn respelled(of: &Type, outline: &Outline) -> Type {
    match (of, outline) {
        (Type::Array(item), Outline::Array(inner)) => Type::array(respelled(item, inner)),
        (Type::Map(key, value), Outline::Map(inner)) => {
            Type::map((**key).clone(), respelled(value, &inner[1]))
        }
        (Type::Struct(fields), Outline::Struct(members)) => {
            let field = |it: &Field| {
                bridge::member(members, &it.name)
                    .map(|member| Field::new(&*member.name, respelled(&it.of, &member.outline)))
            };
            Type::Struct(fields.iter().filter_map(field).collect())
        }
        _ => of.clone(),
    }
}
