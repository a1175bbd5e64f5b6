//! What has been defined: streams, tables, types and persistent queries. These are stored, so their forms must stay.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::suggestion;
use crate::format::{Encoding, Part};
use crate::plan::Plan;
use crate::syntax::ast::{Name, TypeName};
use crate::{Field, Result, Type, refuse};

#[derive(Clone, Default)]
pub struct Catalog {
    pub sources: BTreeMap<String, Arc<Source>>,
    pub types: BTreeMap<String, Arc<NamedType>>,
    pub queries: BTreeMap<String, Arc<Query>>,
    /// The applications of terminated queries, whose topics are yet to be deleted.
    pub retired: BTreeMap<String, ()>,
    /// How many queries there have been.
    pub query_count: u64,
}

/// One change. `None` removes what has that name.
#[derive(Clone)]
pub enum Entry {
    Source(String, Option<Arc<Source>>),
    Type(String, Option<Arc<NamedType>>),
    Query(String, Option<Arc<Query>>),
    Retired(String, Option<()>),
    QueryCount(u64),
}

/// Who made something, and from where, since an ACL may name a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub principal: String,
    pub host: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SourceKind {
    Stream,
    Table,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Key,
    Value,
    /// All of the record's headers.
    Headers,
    /// The last with this key.
    Header(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    #[serde(flatten)]
    pub field: Field,
    pub role: Role,
}

/// The windows that keys have. Sizes are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyWindow {
    Tumbling(i64),
    Hopping(i64),
    Session,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeColumn {
    pub name: String,
    pub pattern: Option<String>,
}

/// A stream or a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub kind: SourceKind,
    pub topic: String,
    pub columns: Vec<Column>,
    pub key_encoding: Encoding,
    pub value_encoding: Encoding,
    pub window: Option<KeyWindow>,
    pub time: Option<TimeColumn>,
    pub is_read_only: bool,
    /// Whether a `SELECT` defines it.
    pub is_derived: bool,
    pub statement: String,
    pub owner: Owner,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedType {
    #[serde(rename = "type")]
    pub of: Type,
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub id: String,
    /// Its place among all that there have been.
    pub number: u64,
    /// The id of its `kasen-streams` application.
    pub application: String,
    pub statement: String,
    /// The stream or table that it fills.
    pub target: String,
    /// Whether it is what defines its target, and not an `INSERT`.
    pub defines_target: bool,
    pub plan: Plan,
    /// Those of the session.
    pub properties: BTreeMap<String, String>,
    /// For each topic that is not read from its beginning, the first offset in each partition.
    pub starts: BTreeMap<String, Vec<i64>>,
    pub is_paused: bool,
    pub owner: Owner,
}

impl Catalog {
    pub fn apply(&mut self, entry: Entry) {
        fn set<T>(map: &mut BTreeMap<String, T>, name: String, value: Option<T>) {
            match value {
                Some(value) => map.insert(name, value),
                None => map.remove(&name),
            };
        }
        match entry {
            Entry::Source(name, source) => set(&mut self.sources, name, source),
            Entry::Type(name, named) => set(&mut self.types, name, named),
            Entry::Query(id, query) => set(&mut self.queries, id, query),
            Entry::Retired(application, is_due) => set(&mut self.retired, application, is_due),
            Entry::QueryCount(count) => self.query_count = count,
        }
    }

    pub fn source(&self, name: &Name) -> Result<&Arc<Source>> {
        match self.sources.get(&name.text) {
            Some(source) => Ok(source),
            None => {
                refuse!(
                    UnknownSource at name.at,
                    "there is no stream or table {name}{}",
                    suggestion(&name.text, self.sources.keys())
                )
            }
        }
    }

    pub fn query(&self, id: &Name) -> Result<&Arc<Query>> {
        match self.queries.get(&id.text) {
            Some(query) => Ok(query),
            None => {
                refuse!(UnknownSource at id.at, "there is no query {id}{}", suggestion(&id.text, self.queries.keys()))
            }
        }
    }

    pub fn defining_query(&self, source: &str) -> Option<&Arc<Query>> {
        self.queries.values().find(|query| query.defines_target && query.target == source)
    }

    pub fn resolve(&self, name: &TypeName) -> Result<Type> {
        let of = match name {
            TypeName::Plain(of) => of.clone(),
            TypeName::Named(name) => match self.types.get(&name.text) {
                Some(named) => named.of.clone(),
                None => {
                    let plain =
                        "BOOLEAN INT INTEGER BIGINT DOUBLE DECIMAL STRING VARCHAR BYTES DATE TIME TIMESTAMP";
                    let known = plain.split(' ').chain(self.types.keys().map(String::as_str));
                    refuse!(UnknownType at name.at, "there is no type {name}{}", suggestion(&name.text, known))
                }
            },
            TypeName::Array(item) => Type::array(self.resolve(item)?),
            TypeName::Map(parts) => Type::map(self.resolve(&parts[0])?, self.resolve(&parts[1])?),
            TypeName::Struct(fields) => {
                if let Some((name, _)) = fields.iter().duplicates_by(|(name, _)| &name.text).next() {
                    refuse!(DuplicateColumn at name.at, "the struct has two fields named {name}");
                }
                let mut all = Type::Struct(Vec::new());
                for (name, of) in fields {
                    let Type::Struct(known) = &mut all else { unreachable!("it was made one") };
                    known.push(Field::new(&name.text, self.resolve(of)?));
                    // As it grows, since each named type may be large.
                    if known.len().is_power_of_two() {
                        all.check_size()?;
                    }
                }
                all
            }
        };
        of.check_size().map(|()| of)
    }
}

impl Source {
    pub fn fields(&self, role: &Role) -> Vec<Field> {
        self.columns.iter().filter(|it| it.role == *role).map(|it| it.field.clone()).collect()
    }

    pub fn key(&self) -> Part {
        Part { columns: self.fields(&Role::Key), encoding: self.key_encoding.clone() }
    }

    pub fn value(&self) -> Part {
        Part { columns: self.fields(&Role::Value), encoding: self.value_encoding.clone() }
    }
}

impl KeyWindow {
    pub fn size(self) -> Option<i64> {
        match self {
            KeyWindow::Tumbling(size) | KeyWindow::Hopping(size) => Some(size),
            KeyWindow::Session => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            KeyWindow::Tumbling(_) => "TUMBLING",
            KeyWindow::Hopping(_) => "HOPPING",
            KeyWindow::Session => "SESSION",
        }
    }
}

impl Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == SourceKind::Stream { "stream" } else { "table" })
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role {
            Role::Value => write!(f, "{}", self.field),
            Role::Key => write!(f, "{} KEY", self.field),
            Role::Headers => write!(f, "{} HEADERS", self.field),
            Role::Header(key) => write!(f, "{} HEADER('{}')", self.field, key.replace('\'', "''")),
        }
    }
}
