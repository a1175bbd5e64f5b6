//! What the registry stores. The names are those of Confluent's records and of its API.

use std::sync::{Arc, OnceLock};

use aws_lc_rs::digest::{SHA256, digest};
use kasen_formats::{Policy, Schema, SchemaType};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

pub type Subject = Arc<str>;
/// A subject and a version.
pub type Place = (Subject, i32);

/// Clients send null for what they leave out.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: Subject,
    pub version: i32,
}

impl Reference {
    pub fn place(&self) -> Place {
        (self.subject.clone(), self.version)
    }
}

/// All that an id stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_avro")]
    pub schema_type: SchemaType,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Box<Value>>,
    /// Clients run these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule_set: Option<Box<Value>>,
    #[serde(default, deserialize_with = "or_default")]
    pub schema: String,
}

fn is_avro(kind: &SchemaType) -> bool {
    *kind == SchemaType::Avro
}

impl Definition {
    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.get("properties")?.get(key)?.as_str()
    }

    /// The same on every node and in every release.
    pub fn fingerprint(&self) -> String {
        hex::encode(digest(&SHA256, &serde_json::to_vec(self).expect("it is plain data")))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub subject: Subject,
    pub version: i32,
    pub id: i32,
    #[serde(flatten)]
    pub definition: Definition,
    #[serde(default)]
    pub deleted: bool,
    /// Of its text as Kasen would store it, and normalized. Another registry may have spelled it otherwise.
    #[serde(skip)]
    pub digests: OnceLock<Option<[u64; 2]>>,
    /// Kept only once records have been validated or read by it.
    #[serde(skip)]
    pub compiled: OnceLock<Arc<Schema>>,
}

impl Version {
    pub fn new((subject, version): Place, id: i32, definition: Definition) -> Version {
        Version {
            subject,
            version,
            id,
            definition,
            deleted: false,
            digests: OnceLock::new(),
            compiled: OnceLock::new(),
        }
    }

    pub fn place(&self) -> Place {
        (self.subject.clone(), self.version)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Level {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

impl Level {
    /// The new schema must read what earlier ones wrote.
    pub fn is_backward(self) -> bool {
        !matches!(self, Level::None | Level::Forward | Level::ForwardTransitive)
    }

    pub fn is_forward(self) -> bool {
        !matches!(self, Level::None | Level::Backward | Level::BackwardTransitive)
    }

    pub fn is_transitive(self) -> bool {
        matches!(self, Level::BackwardTransitive | Level::ForwardTransitive | Level::FullTransitive)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_level: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_policy: Option<Policy>,
    /// Only versions that agree in this property of their metadata are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize: Option<bool>,
    #[serde(flatten, skip_serializing)]
    pub unknown: Map<String, Value>,
}

impl Config {
    pub fn over(&self, other: &Config) -> Config {
        Config {
            compatibility_level: self.compatibility_level.or(other.compatibility_level),
            compatibility_policy: self.compatibility_policy.or(other.compatibility_policy),
            compatibility_group: self
                .compatibility_group
                .clone()
                .or_else(|| other.compatibility_group.clone()),
            normalize: self.normalize.or(other.normalize),
            unknown: Map::new(),
        }
    }

    /// The first setting that asks for something which Kasen does not do.
    pub fn unsupported(&self) -> Option<&str> {
        let is_set = |(key, value): &(&String, &Value)| {
            *key != "subject" && !matches!(value, Value::Null | Value::Bool(false))
        };
        self.unknown.iter().find(is_set).map(|(key, _)| key.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Mode {
    #[default]
    ReadWrite,
    ReadOnly,
    /// Of the whole registry, it also wins over each subject's own.
    #[serde(rename = "READONLY_OVERRIDE")]
    ReadOnlyOverride,
    Import,
}

/// A setting without a subject is the whole registry's. `None` for a value removes it.
#[derive(Clone)]
pub enum Change {
    Version(Place, Option<Arc<Version>>),
    Config(Option<Subject>, Option<Config>),
    Mode(Option<Subject>, Option<Mode>),
    /// Outlasts the permanent deletion of the schemas that had such ids.
    HighestId(i32),
    /// The fingerprint of what an id stood for until it was deleted permanently. Records may still carry that id.
    Retired(i32, String),
    /// Only Confluent's registry writes these two: a soft deletion up to a version, and forgetting such versions.
    SubjectDeleted(Place),
    SubjectCleared(Option<Subject>),
}
