//! Avro. A schema is a table of nodes that refer to each other by index, which makes recursion free.

mod compatibility;
mod decode;
mod encode;
pub(crate) mod logical;
mod outline;
mod parse;
mod text;

use std::sync::Arc;

pub use compatibility::compare;
pub(crate) use decode::read_long;
pub use encode::write_long;
use logical::Logical;
pub use text::{Form, fingerprint};

use crate::{Error, Value};

type Id = usize;

pub struct Schema {
    nodes: Vec<Node>,
    root: Id,
    document: Value,
    pub(crate) bad_default: Option<Error>,
}

struct Node {
    kind: Kind,
    logical: Option<Logical>,
    /// The full name of a named type, and otherwise that of the kind.
    name: Arc<str>,
    /// Full names.
    aliases: Vec<String>,
    /// Kafka Connect marks the records that stand for a map's entries.
    is_map_entry: bool,
}

enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum {
        symbols: Vec<String>,
        has_default: bool,
    },
    Array(Id),
    Map(Id),
    /// With several branches besides null, a value is a struct whose one field names its branch.
    Union {
        branches: Vec<Id>,
        is_tagged: bool,
    },
    Record(Vec<Field>),
}

struct Field {
    name: Arc<str>,
    aliases: Vec<String>,
    node: Id,
    /// As the schema spells it.
    default: Option<Value>,
}

impl Node {
    fn is_named(&self) -> bool {
        matches!(self.kind, Kind::Fixed(_) | Kind::Enum { .. } | Kind::Record(_))
    }
}

impl Schema {
    pub(crate) fn record_name(&self) -> Option<&str> {
        Some(&self.nodes[self.root]).filter(|root| root.is_named()).map(|root| &*root.name)
    }

    pub(crate) fn field_names(&self) -> Vec<&str> {
        let Kind::Record(fields) = &self.nodes[self.root].kind else { return Vec::new() };
        fields.iter().map(|field| &*field.name).collect()
    }
}

/// The namespace, which may be empty, and the rest.
fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}

fn full_name(name: &str, namespace: &str) -> String {
    match namespace.is_empty() || name.contains('.') {
        true => name.trim_start_matches('.').to_owned(),
        false => format!("{namespace}.{name}"),
    }
}

/// The full name that a definition gives itself.
fn defined_name(definition: &Value, enclosing: &str) -> Option<String> {
    let namespace = definition.get("namespace").and_then(Value::as_str).unwrap_or(enclosing);
    Some(full_name(definition.get("name")?.as_str()?, namespace))
}
