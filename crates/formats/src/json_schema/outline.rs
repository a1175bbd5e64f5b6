//! A JSON Schema's outline, with the hints that Kafka Connect's converter leaves in it.

use super::Schema;
use crate::Value;
use crate::outline::{MILLISECOND, Member, Outline, Trail};

type Walk = Trail<*const Value>;

fn text<'a>(schema: &'a Value, key: &str) -> Option<&'a str> {
    schema.get(key)?.as_str()
}

fn list<'a>(schema: &'a Value, key: &str) -> Option<&'a [Value]> {
    if let Value::Array(items) = schema.get(key)? { Some(items) } else { None }
}

impl Schema {
    pub(crate) fn outline(&self) -> Outline {
        self.outline_of(&self.document, &self.document, &mut Trail::new())
    }

    /// With the document that it lies in.
    fn follow<'a>(&'a self, reference: &str, home: &'a Value) -> Option<(&'a Value, &'a Value)> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let home = if name.is_empty() { home } else { &self.referred.iter().find(|(it, _)| it == name)?.1 };
        let step = |at: &'a Value, key: &str| at.get(&key.replace("~1", "/").replace("~0", "~"));
        Some((pointer.split('/').skip(1).try_fold(home, step)?, home))
    }

    fn outline_of(&self, schema: &Value, home: &Value, trail: &mut Walk) -> Outline {
        trail.visit(schema, |trail| {
            if let Some(reference) = text(schema, "$ref") {
                let target = self.follow(reference, home);
                return target.map_or(Outline::Opaque("its $ref is no pointer"), |(it, home)| {
                    self.outline_of(it, home, trail)
                });
            }
            let parts =
                ["oneOf", "anyOf", "allOf"].iter().find_map(|key| list(schema, key)).unwrap_or_default();
            let mut parts = parts.iter().filter(|it| text(it, "type") != Some("null"));
            let kinds = list(schema, "type").map_or_else(
                || Vec::from_iter(text(schema, "type")),
                |kinds| kinds.iter().filter_map(Value::as_str).filter(|kind| *kind != "null").collect(),
            );
            match (&kinds[..], parts.next(), parts.next()) {
                ([kind], ..) => self.outline_of_kind(kind, schema, home, trail),
                ([], Some(only), None) => self.outline_of(only, home, trail),
                ([], None, _) if schema.get("properties").is_some() => {
                    self.outline_of_kind("object", schema, home, trail)
                }
                ([], None, _) if schema.get("enum").is_some() => Outline::String,
                _ => Outline::Opaque("it admits values of several types"),
            }
        })
    }

    fn outline_of_kind(&self, kind: &str, schema: &Value, home: &Value, trail: &mut Walk) -> Outline {
        let mut inner = |key| match schema.get(key) {
            Some(inner) => self.outline_of(inner, home, trail),
            None => Outline::Opaque("the type of its elements is not stated"),
        };
        let parameter = |name| schema.get("connect.parameters")?.get(name)?.to_integer().ok();
        let logical = text(schema, "title").and_then(|it| it.strip_prefix("org.apache.kafka.connect.data."));
        match (kind, logical, text(schema, "connect.type")) {
            (_, Some("Decimal"), _) => {
                Outline::Decimal(parameter("connect.decimal.precision"), parameter("scale").unwrap_or(0))
            }
            (_, Some("Date"), _) => Outline::Date,
            (_, Some("Time"), _) => Outline::Time(MILLISECOND),
            (_, Some("Timestamp"), _) => Outline::Timestamp(MILLISECOND),
            ("boolean", ..) => Outline::Boolean,
            ("integer", _, Some("int8" | "int16" | "int32")) => Outline::Int,
            ("integer", ..) => Outline::Long,
            ("number", ..) => Outline::Double,
            ("string", _, Some("bytes")) => Outline::Bytes,
            ("string", ..) => Outline::String,
            ("array", _, hint) => Outline::list(inner("items"), hint == Some("map")),
            ("object", ..) if let Some(Value::Struct(properties)) = schema.get("properties") => {
                let mut properties = Vec::from_iter(properties);
                properties.sort_by_key(|(_, it)| {
                    it.get("connect.index").and_then(|it| it.to_integer().ok()).unwrap_or(i32::MAX)
                });
                let member = |(name, it): &(std::sync::Arc<str>, Value)| Member {
                    name: name.clone(),
                    outline: self.outline_of(it, home, trail),
                    is_nullable: true,
                };
                Outline::Struct(properties.into_iter().map(member).collect())
            }
            ("object", ..) => Outline::Map([Outline::String, inner("additionalProperties")].into()),
            _ => Outline::Opaque("it is always null"),
        }
    }
}
