//! Kafka Connect's schemas.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Logical, Value};

/// The type of a key, a value or a field.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    /// How it is stored.
    pub kind: Kind,
    /// Whether it may be null.
    pub is_optional: bool,
    /// The version of its name's meaning.
    pub version: Option<i32>,
    /// Such as a decimal's `scale`.
    pub parameters: BTreeMap<String, String>,
    name: Option<Arc<str>>,
    logical: Option<Logical>,
}

// So that two references to one schema are equal at a glance.
impl Eq for Schema {}

/// How a value is stored. The three smaller integers are [`Value::Int`].
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    Bytes,
    Array(Arc<Schema>),
    /// Its keys are strings.
    Map(Arc<Schema>),
    Struct(Vec<Field>),
}

/// One of a struct's.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Its name.
    pub name: Arc<str>,
    /// Its type.
    pub schema: Arc<Schema>,
}

impl Field {
    /// One of that name and type.
    pub fn new(name: impl Into<Arc<str>>, schema: impl Into<Arc<Schema>>) -> Field {
        Field { name: name.into(), schema: schema.into() }
    }
}

impl Kind {
    const SCALARS: [(&str, Kind); 9] = [
        ("boolean", Kind::Boolean),
        ("int8", Kind::Int8),
        ("int16", Kind::Int16),
        ("int32", Kind::Int32),
        ("int64", Kind::Int64),
        ("float32", Kind::Float32),
        ("float64", Kind::Float64),
        ("string", Kind::String),
        ("bytes", Kind::Bytes),
    ];

    pub(crate) fn scalar(name: &str) -> Option<Kind> {
        Kind::SCALARS.into_iter().find(|(it, _)| *it == name).map(|(_, kind)| kind)
    }

    /// As Kafka Connect calls it, in lower case.
    pub fn name(&self) -> &'static str {
        match self {
            Kind::Array(_) => "array",
            Kind::Map(_) => "map",
            Kind::Struct(_) => "struct",
            _ => Kind::SCALARS.into_iter().find(|(_, it)| it == self).expect("the rest are scalars").0,
        }
    }
}

impl Schema {
    /// One that is never null, and has no name.
    pub fn of(kind: Kind) -> Schema {
        Schema {
            kind,
            is_optional: false,
            version: None,
            parameters: BTreeMap::new(),
            name: None,
            logical: None,
        }
    }

    /// Says whether it may be null.
    pub fn optional(self, is_optional: bool) -> Schema {
        Schema { is_optional, ..self }
    }

    /// Names a struct, or gives another type its meaning.
    pub fn named(self, name: &str) -> Schema {
        Schema { logical: Logical::named(name, &self.kind), name: Some(name.into()), ..self }
    }

    /// Sets the version.
    pub fn versioned(self, version: i32) -> Schema {
        Schema { version: Some(version), ..self }
    }

    /// Adds a parameter.
    pub fn parameter(mut self, key: &str, value: impl ToString) -> Schema {
        self.parameters.insert(key.to_owned(), value.to_string());
        self
    }

    pub(crate) fn with_kind(&self, kind: Kind) -> Schema {
        let logical = self.name().and_then(|name| Logical::named(name, &kind));
        let Schema { is_optional, version, .. } = *self;
        Schema {
            kind,
            is_optional,
            version,
            parameters: self.parameters.clone(),
            name: self.name.clone(),
            logical,
        }
    }

    /// Its name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What its name means, if that is known.
    pub fn logical(&self) -> Option<Logical> {
        self.logical
    }

    /// Of a struct. Other types have none.
    pub fn fields(&self) -> &[Field] {
        if let Kind::Struct(fields) = &self.kind { fields } else { &[] }
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Arc<Schema>> {
        match &self.kind {
            Kind::Map(entry) => Some(entry),
            _ => self.fields().iter().find(|it| *it.name == *name).map(|it| &it.schema),
        }
    }

    /// A struct of these values, which are in the order of the fields.
    pub fn fill(&self, values: impl IntoIterator<Item = Value>) -> Value {
        let mut members = Vec::with_capacity(self.fields().len());
        members.extend(self.fields().iter().map(|it| it.name.clone()).zip(values));
        Value::Struct(members)
    }
}
