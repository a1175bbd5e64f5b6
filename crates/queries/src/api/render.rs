//! A query's rows, in each of the forms that a client can ask for.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kasen_sql::format::{self, Encoding, Format, Part, Registry, Side, derive, json};
use kasen_sql::{Error, Field, Reason, Result, Type, Value};
use serde_json::json;

use super::error_body;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// An array of objects, each a header, a row or an ending.
    Objects,
    /// The same, with each row in Protobuf.
    Protobuf,
    /// A line for the header, and an array on a line for each row.
    Lines,
    /// The same in one array.
    Array,
}

const MEDIA_TYPES: [(Style, &str); 4] = [
    (Style::Objects, "application/vnd.ksql.v1+json"),
    (Style::Protobuf, "application/vnd.ksql.v1+protobuf"),
    (Style::Lines, "application/vnd.ksqlapi.delimited.v1"),
    (Style::Array, "application/json"),
];

impl Style {
    /// For a route whose own this is.
    pub fn negotiated(self, headers: &HeaderMap) -> Style {
        let accepted = headers.get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let known = accepted
            .split(',')
            .find_map(|wanted| MEDIA_TYPES.iter().find(|(_, name)| wanted.trim().starts_with(name)));
        match (self, known) {
            (Style::Objects, Some((Style::Protobuf, _))) => Style::Protobuf,
            (Style::Lines, Some((style, _))) => *style,
            _ => self,
        }
    }

    pub fn media_type(self) -> &'static str {
        MEDIA_TYPES[self as usize].1
    }

    /// What can be sent between any two rows. Only a write shows that a client has gone.
    pub fn filler(self) -> &'static [u8] {
        if self == Style::Lines { b" " } else { b"\n" }
    }
}

pub enum Ending {
    /// Of a pull query of a table, which says nothing.
    Exhausted,
    Completed,
    LimitReached,
    Failed(Error),
}

pub struct Renderer {
    style: Style,
    /// Each with whether it is a part of the key.
    columns: Vec<(Field, bool)>,
    json: json::Writer,
    /// With its schema.
    protobuf: Option<(format::Writer, String)>,
}

impl Renderer {
    pub fn new(style: Style, columns: Vec<(Field, bool)>, registry: &dyn Registry) -> Result<Renderer> {
        let fields = Vec::from_iter(columns.iter().map(|(field, _)| field.clone()));
        let protobuf = (style == Style::Protobuf).then(|| {
            let part = Part { columns: fields.clone(), encoding: Encoding::of(Format::ProtobufNosr) };
            part.check(Side::Value)?;
            Ok((format::Writer::new(&part, None, registry)?, derive::text(&part).1))
        });
        Ok(Renderer {
            style,
            columns,
            protobuf: protobuf.transpose()?,
            json: json::Writer::new(&Type::Struct(fields), json::Style::Readable),
        })
    }

    pub fn begin(&self, id: &str, out: &mut Vec<u8>) {
        let header = match self.style {
            Style::Objects | Style::Protobuf => {
                let schema = self
                    .columns
                    .iter()
                    .map(|(field, is_key)| format!("{field}{}", if *is_key { " KEY" } else { "" }))
                    .join(", ");
                let names = Vec::from_iter(self.columns.iter().map(|(field, _)| &field.name));
                let mut header = json!({ "queryId": id, "schema": schema, "columnNames": names });
                self.protobuf.iter().for_each(|(_, schema)| header["protoSchema"] = schema.as_str().into());
                json!({ "header": header })
            }
            Style::Lines | Style::Array => {
                let (names, types): (Vec<_>, Vec<_>) =
                    self.columns.iter().map(|(it, _)| (&it.name, it.of.to_string())).unzip();
                json!({ "queryId": id, "columnNames": names, "columnTypes": types })
            }
        };
        out.extend(
            if self.style == Style::Lines { format!("{header}\n") } else { format!("[{header}") }.bytes(),
        );
    }

    /// The comma comes first, so that each item is whole as soon as it is sent.
    fn item(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let (before, after) = if self.style == Style::Lines { ("", "\n") } else { (",\n", "") };
        out.extend(before.bytes());
        write(out);
        out.extend(after.bytes());
    }

    /// Says whether it was written. The forms without objects have no way to show a tombstone.
    pub fn row(&self, row: &[Value], is_tombstone: bool, out: &mut Vec<u8>) -> Result<bool> {
        let mark: &[u8] = if is_tombstone { br#","tombstone":true}}"# } else { b"}}" };
        match (self.style, &self.protobuf) {
            (Style::Lines | Style::Array, _) if is_tombstone => return Ok(false),
            (Style::Lines | Style::Array, _) => self.item(out, |out| self.json.write_columns(row, out)),
            (_, None) => self.item(out, |out| {
                out.extend(br#"{"row":{"columns":"#);
                self.json.write_columns(row, out);
                out.extend(mark);
            }),
            (_, Some((writer, _))) => {
                let mut bytes = Vec::new();
                writer
                    .write(row, &mut bytes)
                    .map_err(|flaw| Reason::Format.because(format_args!("a row is no Protobuf: {flaw}")))?;
                let text = format!(r#"{{"row":{{"protobufBytes":"{}""#, BASE64_STANDARD.encode(bytes));
                self.item(out, |out| out.extend([text.as_bytes(), mark].concat()));
            }
        }
        Ok(true)
    }

    pub fn end(&self, ending: &Ending, out: &mut Vec<u8>) {
        let has_objects = matches!(self.style, Style::Objects | Style::Protobuf);
        let last = match ending {
            Ending::Failed(error) if has_objects => Some(json!({ "errorMessage": error_body(error, None) })),
            Ending::Failed(error) => Some(error_body(error, None)),
            Ending::Completed if has_objects => Some(json!({ "finalMessage": "Query Completed" })),
            Ending::LimitReached if has_objects => Some(json!({ "finalMessage": "Limit Reached" })),
            _ => None,
        };
        last.into_iter().for_each(|last| self.item(out, |out| out.extend(last.to_string().bytes())));
        if self.style != Style::Lines {
            out.extend(b"]\n");
        }
    }
}
