//! A connector's schema as Avro, with the annotations that Confluent's converter writes and reads.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::identifier;
use super::outline::{Layout, annotate, annotated};
use crate::data::{Field, Kind, Logical, MILLISECOND, Schema};

const KEYS: [&str; 3] = ["connect.name", "connect.version", "connect.parameters"];
/// Confluent's, for a decimal that states none.
const PRECISION: u32 = 64;

pub fn text(schema: &Schema) -> String {
    describe(&schema.clone().optional(false), &mut Vec::new()).to_string()
}

/// `records` are those that have been defined, each with its name.
fn describe(schema: &Schema, records: &mut Vec<(Schema, String)>) -> Json {
    if schema.is_optional {
        return json!(["null", describe(&schema.clone().optional(false), records)]);
    }
    let mut described = match &schema.kind {
        Kind::Int8 | Kind::Int16 => json!({ "type": "int", "connect.type": schema.kind.name() }),
        Kind::Int32 => json!({ "type": "int" }),
        Kind::Int64 => json!({ "type": "long" }),
        Kind::Float32 => json!({ "type": "float" }),
        Kind::Float64 => json!({ "type": "double" }),
        Kind::Array(item) => json!({ "type": "array", "items": describe(item, records) }),
        Kind::Map(entry) => json!({ "type": "map", "values": describe(entry, records) }),
        Kind::Struct(_) if let Some((_, name)) = records.iter().find(|(it, _)| it == schema) => {
            return name.clone().into();
        }
        Kind::Struct(fields) => {
            let wanted = identifier(schema.name().unwrap_or("io.confluent.connect.avro.ConnectDefault"));
            // Without a namespace of its own, it would take that of the record around it.
            let wanted =
                if wanted.contains('.') || records.is_empty() { wanted } else { format!("connect.{wanted}") };
            let mut names = std::iter::once(wanted.clone()).chain((2..).map(|it| format!("{wanted}{it}")));
            let name = names.find(|name| records.iter().all(|(_, it)| it != name)).expect("they are endless");
            records.push((schema.clone(), name.clone()));
            let field = |Field { name, schema }: &Field| match schema.is_optional {
                true => json!({ "name": name, "type": describe(schema, records), "default": null }),
                false => json!({ "name": name, "type": describe(schema, records) }),
            };
            json!({ "type": "record", "name": name, "fields": Json::from_iter(fields.iter().map(field)) })
        }
        other => json!({ "type": other.name() }),
    };
    annotate(&mut described, schema, KEYS);
    let is_connects = schema.name().is_some_and(|it| it.starts_with("org.apache.kafka."));
    match schema.logical().filter(|_| is_connects) {
        Some(Logical::Decimal) if schema.scale() >= 0 => {
            (described["logicalType"], described["scale"]) = ("decimal".into(), schema.scale().into());
            described["precision"] = schema.precision().unwrap_or(PRECISION).into();
        }
        Some(Logical::Date) => described["logicalType"] = "date".into(),
        Some(Logical::Time(MILLISECOND)) => described["logicalType"] = "time-millis".into(),
        Some(Logical::Timestamp) => described["logicalType"] = "timestamp-millis".into(),
        _ => {}
    }
    if described.as_object().is_some_and(|it| it.len() == 1) { described["type"].take() } else { described }
}

/// A schema's records, by the last parts of their names.
pub(super) struct Records<'a>(BTreeMap<&'a str, Vec<&'a Json>>);

impl<'a> Records<'a> {
    pub fn of(document: &'a Json) -> Records<'a> {
        let (mut records, mut pending) = (BTreeMap::<_, Vec<_>>::new(), vec![document]);
        while let Some(part) = pending.pop() {
            if let Some(name) = part["name"].as_str().filter(|_| part["type"] == "record") {
                records.entry(last_part(name)).or_default().push(part);
            }
            pending.extend(part.as_array().into_iter().flatten());
            pending.extend(["type", "fields", "items", "values"].iter().filter_map(|key| part.get(key)));
        }
        Records(records)
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl Layout for Records<'_> {
    fn resolve<'a>(&'a self, described: &'a Json) -> &'a Json {
        match described {
            Json::Array(branches) => match Vec::from_iter(branches.iter().filter(|it| *it != "null"))[..] {
                [only] => self.resolve(only),
                _ => &Json::Null,
            },
            Json::String(name) if let Some([only]) = self.0.get(last_part(name)).map(|it| &it[..]) => only,
            _ => described,
        }
    }

    fn field<'a>(&self, described: &'a Json, name: &str) -> (&'a Json, Option<u64>) {
        let field = described["fields"].as_array().into_iter().flatten().find(|it| it["name"] == name);
        (field.map_or(&Json::Null, |it| &it["type"]), None)
    }

    fn element<'a>(&self, described: &'a Json) -> &'a Json {
        described.get("items").unwrap_or(&described["values"])
    }

    fn refine(&self, schema: Schema, described: &Json) -> Schema {
        let schema = match described["connect.type"].as_str().and_then(Kind::scalar) {
            Some(narrow @ (Kind::Int8 | Kind::Int16)) if schema.kind == Kind::Int32 => Schema::of(narrow),
            _ if *described == "float" || described["type"] == "float" => Schema::of(Kind::Float32),
            _ => schema,
        };
        let own_name = described["name"].as_str().filter(|_| described["type"] == "record").map(|name| {
            described["namespace"].as_str().map_or(name.to_owned(), |space| format!("{space}.{name}"))
        });
        annotated(own_name.iter().fold(schema, |schema, name| schema.named(name)), described, KEYS)
    }
}
