//! JSON, JSON Schema, XML and delimited text: in records, and in files.

use std::sync::Arc;

use kasen_connect::convert::json::{Converter, Decimals};
use kasen_formats::files::{self, Kind, Options};
use kasen_formats::{SchemaType, Type, Value, delimited, json, xml};

use super::{Target, choose, schemas};

pub const TARGET: Target = Target {
    name: "text",
    parsers: &[
        (b'j', json_record),
        (b'x', xml_record),
        (b'd', delimited_record),
        (b'f', file),
        (b'e', connect_envelope),
        (b's', |input| schemas::schema(SchemaType::Json, input)),
        (b'c', |input| schemas::pair(SchemaType::Json, input)),
        (b'p', |input| schemas::schema_and_payload(SchemaType::Json, input)),
    ],
};

/// A field of each type, named `a`, `b` and so on.
fn columns() -> Vec<(Arc<str>, Type)> {
    use Type::*;
    let scalars =
        [Boolean, Int, Long, Float, Double, Decimal, String, Bytes, Date, Time, Timestamp, LocalTimestamp];
    let types = scalars.into_iter().chain([Array(Int.into()), Map(Decimal.into())]);
    ('a'..).map(|name| name.to_string().into()).zip(types).collect()
}

fn json_record(input: &[u8]) -> Option<()> {
    let typed = json::decode(input, &Type::Struct(columns()));
    let value = json::decode(input, &Type::Any).ok()?;
    for value in typed.iter().chain([&value]) {
        let text = json::encode(value);
        if let Err(error) = serde_json::from_str::<&serde_json::value::RawValue>(&text) {
            panic!("{error}: {text}");
        }
    }
    Some(())
}

fn xml_record(input: &[u8]) -> Option<()> {
    drop(xml::decode(input, &Type::Struct(columns())));
    let value = xml::decode(input, &Type::Any).ok()?;
    // The reader takes names and characters that XML forbids, and the writer does not.
    if let Ok(text) = xml::encode(&value, "record") {
        xml::decode(text.as_bytes(), &Type::Any).unwrap_or_else(|error| panic!("{error}: {text}"));
    }
    Some(())
}

fn delimited_record(input: &[u8]) -> Option<()> {
    let (&delimiter, row) = choose(b",\t; ", input)?;
    drop(delimited::decode(row, delimiter, &columns()[..12]));
    let cells = |row: &[u8]| {
        let mut cells = Vec::new();
        delimited::cells(row, delimiter, |cell| {
            cells.push((Arc::from(""), cell.map_or(Value::Null, |text| Value::String(text.into()))));
            kasen_formats::Result::Ok(())
        })
        .map(|()| Value::Struct(cells))
    };
    let value = cells(row).ok()?;
    assert_eq!(cells(delimited::encode(&value, delimiter).unwrap().as_bytes()).unwrap(), value);
    Some(())
}

fn file(input: &[u8]) -> Option<()> {
    let given =
        Options { delimiter: Some(b';'), header_line: Some(2), element: Some("a".into()), encoding: None };
    let (&kind, rest) = choose(&[Kind::Csv, Kind::Json, Kind::JsonLines, Kind::Xml], input)?;
    let choices = [Options::default(), given];
    let (options, contents) = choose(&choices, rest)?;
    let (mut last_line, mut count) = (1, 0);
    let mut take = |line, _| {
        assert!(line >= last_line, "line {line} comes after {last_line}");
        (last_line, count) = (line, count + 1);
        assert!(count <= contents.len(), "there are more records than bytes");
        true
    };
    files::read(contents, kind, options, &mut take).ok()
}

/// Kafka Connect's `{"schema": …, "payload": …}`.
fn connect_envelope(input: &[u8]) -> Option<()> {
    let recoded = |bytes: &[u8]| {
        let (mut converter, mut out) = (Converter::of(true, Decimals::Bytes), Vec::new());
        let data = converter.decode(bytes).ok()?;
        drop(data.meaning());
        converter.encode(&data, &mut out).ok().map(|()| out)
    };
    serde_json::from_slice::<&serde_json::value::RawValue>(&recoded(input)?).expect("it writes JSON");
    Some(())
}
