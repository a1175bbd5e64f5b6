//! A connector's schema as a JSON Schema, with the annotations that Confluent's converter writes and reads.

use serde_json::{Value as Json, json};

use super::outline::{Layout, annotate, annotated};
use crate::data::{Kind, Logical, Schema};

const KEYS: [&str; 3] = ["title", "connect.version", "connect.parameters"];

pub fn text(schema: &Schema) -> String {
    describe(&schema.clone().optional(false)).to_string()
}

fn describe(schema: &Schema) -> Json {
    let typed = |kind: &str| json!({ "type": kind, "connect.type": schema.kind.name() });
    let mut described = match &schema.kind {
        Kind::Bytes if schema.logical() == Some(Logical::Decimal) => typed("number"),
        Kind::Bytes => typed("string"),
        Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 => typed("integer"),
        Kind::Float32 | Kind::Float64 => typed("number"),
        Kind::Array(item) => json!({ "type": "array", "items": describe(item) }),
        Kind::Map(entry) => {
            json!({ "type": "object", "connect.type": "map", "additionalProperties": describe(entry) })
        }
        Kind::Struct(fields) => {
            // Closed, since an open object cannot gain a field and stay compatible.
            let mut described = json!({ "type": "object", "properties": {}, "additionalProperties": false });
            for (place, field) in fields.iter().enumerate() {
                let property = &mut described["properties"][&*field.name];
                *property = describe(&field.schema);
                property["connect.index"] = place.into();
            }
            described
        }
        other => json!({ "type": other.name() }),
    };
    annotate(&mut described, schema, KEYS);
    if schema.is_optional { json!({ "oneOf": [{ "type": "null" }, described] }) } else { described }
}

pub struct Annotations;

impl Layout for Annotations {
    fn resolve<'a>(&'a self, described: &'a Json) -> &'a Json {
        described["oneOf"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] != "null")
            .unwrap_or(described)
    }

    fn field<'a>(&self, described: &'a Json, name: &str) -> (&'a Json, Option<u64>) {
        let property = &described["properties"][name];
        (property, property["connect.index"].as_u64())
    }

    fn element<'a>(&self, described: &'a Json) -> &'a Json {
        described.get("items").unwrap_or(&described["additionalProperties"])
    }

    fn refine(&self, schema: Schema, described: &Json) -> Schema {
        let stated = described["connect.type"].as_str().and_then(Kind::scalar);
        annotated(stated.map_or(schema, Schema::of), described, KEYS)
    }
}
