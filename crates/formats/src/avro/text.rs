//! The spellings of a schema by which two are compared.

use std::sync::Arc;

use super::parse::primitive;
use super::{Schema, defined_name, full_name, split_name};
use crate::{Members, Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Everything, with Avro's own keys in the order that Java's library writes them.
    Stored,
    /// The same, with other keys and aliases sorted.
    Normal,
    /// The specification's Parsing Canonical Form.
    Parsing,
}

/// Keys that Avro does not define go in place of the star.
const TYPE_KEYS: &[&str] = &[
    "type",
    "name",
    "namespace",
    "doc",
    "fields",
    "symbols",
    "items",
    "values",
    "size",
    "default",
    "*",
    "aliases",
];
const FIELD_KEYS: &[&str] = &["name", "type", "doc", "default", "order", "aliases", "*"];
const PARSING_KEYS: &[&str] = &["name", "type", "fields", "symbols", "items", "values", "size"];

impl Schema {
    pub(crate) fn text(&self, form: Form) -> String {
        json::encode(&Speller { schema: self, form }.spell(&self.document, ""))
    }
}

struct Speller<'a> {
    schema: &'a Schema,
    form: Form,
}

impl Speller<'_> {
    fn spell(&self, definition: &Value, enclosing: &str) -> Value {
        let mut members = match definition {
            Value::Array(branches) => {
                return Value::Array(branches.iter().map(|branch| self.spell(branch, enclosing)).collect());
            }
            Value::Struct(members) => members.clone(),
            name => return self.reference(name.as_str().unwrap_or_default(), enclosing),
        };
        let kind = definition.get("type").and_then(Value::as_str).unwrap_or_default();
        let mut rewrite = |key: &str, with: &dyn Fn(&Value) -> Value| {
            members.iter_mut().filter(|(name, _)| **name == *key).for_each(|(_, value)| *value = with(value));
        };
        match kind {
            "array" => rewrite("items", &|items| self.spell(items, enclosing)),
            "map" => rewrite("values", &|values| self.spell(values, enclosing)),
            "record" | "error" | "enum" | "fixed" => {
                let full = defined_name(definition, enclosing).unwrap_or_default();
                let (namespace, short) = split_name(&full);
                rewrite("name", &|_| {
                    Value::String(if self.form == Form::Parsing { &full } else { short }.into())
                });
                if matches!(kind, "record" | "error") {
                    rewrite("fields", &|fields| {
                        let fields = fields.items().unwrap_or_default();
                        Value::Array(fields.iter().map(|field| self.field(field, namespace)).collect())
                    });
                }
                members.retain(|(name, _)| &**name != "namespace");
                if namespace != enclosing {
                    members.push(("namespace".into(), Value::String(namespace.into())));
                }
            }
            _ if self.form == Form::Parsing || members.len() == 1 || primitive(kind).is_none() => {
                return self.reference(kind, enclosing);
            }
            _ => {}
        }
        self.ordered(members, TYPE_KEYS)
    }

    fn field(&self, field: &Value, namespace: &str) -> Value {
        let mut members = field.members().unwrap_or_default().to_vec();
        members.retain(|(name, value)| (&**name, value.as_str()) != ("order", Some("ascending")));
        for (_, definition) in members.iter_mut().filter(|(name, _)| &**name == "type") {
            *definition = self.spell(definition, namespace);
        }
        self.ordered(members, FIELD_KEYS)
    }

    fn reference(&self, name: &str, namespace: &str) -> Value {
        let full = full_name(name, namespace);
        let is_defined = || self.schema.nodes.iter().any(|node| *node.name == *full);
        Value::String(match split_name(&full) {
            _ if primitive(name).is_some() => name.to_owned(),
            (own, short) if self.form != Form::Parsing && own == namespace => short.to_owned(),
            _ if name.contains('.') || is_defined() => full,
            _ => name.to_owned(),
        })
    }

    fn ordered(&self, mut members: Members, keys: &[&str]) -> Value {
        let keys = if self.form == Form::Parsing { PARSING_KEYS } else { keys };
        let place = |name: &str| keys.iter().position(|key| *key == name);
        let rank = |name: &Arc<str>| place(name).or_else(|| place("*"));
        members.retain(|(name, _)| rank(name).is_some());
        if self.form == Form::Normal {
            members.sort_by(|(left, _), (right, _)| left.cmp(right));
            for (name, value) in &mut members {
                match (&**name, value) {
                    ("aliases", Value::Array(aliases)) => aliases.sort_by(|a, b| a.as_str().cmp(&b.as_str())),
                    (name, value) if place(name).is_none() => json::sort(value),
                    _ => {}
                }
            }
        }
        members.sort_by_key(|(name, _)| rank(name));
        Value::Struct(members)
    }
}

/// CRC-64-AVRO.
pub fn fingerprint(bytes: &[u8]) -> i64 {
    const EMPTY: u64 = 0xc15d_213a_a4d7_a795;
    let shift = |crc: u64, _| (crc >> 1) ^ (EMPTY & (crc & 1).wrapping_neg());
    bytes.iter().fold(EMPTY, |crc, byte| (0..8).fold(crc ^ u64::from(*byte), shift)).cast_signed()
}
