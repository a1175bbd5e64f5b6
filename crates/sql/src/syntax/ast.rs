//! Statements as they were written. Names that were not quoted are in upper case.

use std::fmt::{self, Display};

use crate::catalog::{Role, SourceKind};
use crate::expr::{Arithmetic, Comparison};
use crate::plan::{JoinKind, WindowShape};
use crate::{Position, Type};

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub at: Position,
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug)]
pub enum Statement {
    Select(Box<Query>),
    Change(Box<Change>),
    InsertValues {
        target: Name,
        columns: Vec<Name>,
        values: Vec<Node>,
    },
    Show {
        what: Listing,
        is_extended: bool,
    },
    Describe {
        name: Name,
        is_extended: bool,
    },
    /// `DESCRIBE STREAMS` or `TABLES`.
    DescribeAll {
        kind: SourceKind,
        is_extended: bool,
    },
    DescribeFunction(Name),
    Explain(Box<Statement>),
    ExplainQuery(Name),
    Print(Print),
    Assert(Assertion),
    Set {
        key: Name,
        value: Option<String>,
    },
    Define {
        name: Name,
        value: Option<String>,
    },
    RunScript(String),
    Connector(AboutConnectors),
}

#[derive(Clone, Debug)]
pub enum AboutConnectors {
    Create {
        name: Name,
        is_source: bool,
        if_not_exists: bool,
        config: Vec<Property>,
    },
    Drop {
        name: Name,
        if_exists: bool,
    },
    Describe(Name),
    /// Perhaps only sources, or only sinks.
    List {
        are_sources: Option<bool>,
    },
    Plugins,
}

/// What changes the catalogue.
#[derive(Clone, Debug)]
pub enum Change {
    Create {
        head: Head,
        is_read_only: bool,
        columns: Vec<ColumnDefinition>,
    },
    CreateAs {
        head: Head,
        query: Query,
    },
    InsertInto {
        target: Name,
        properties: Vec<Property>,
        query: Query,
    },
    Alter {
        kind: SourceKind,
        name: Name,
        columns: Vec<ColumnDefinition>,
    },
    Drop {
        kind: SourceKind,
        name: Name,
        if_exists: bool,
        deletes_topic: bool,
    },
    CreateType {
        name: Name,
        if_not_exists: bool,
        of: TypeName,
    },
    DropType {
        name: Name,
        if_exists: bool,
    },
    /// Without an id, all queries.
    Control {
        action: Control,
        id: Option<Name>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Pause,
    Resume,
    Terminate,
}

#[derive(Clone, Debug)]
pub struct Head {
    pub kind: SourceKind,
    pub name: Name,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub properties: Vec<Property>,
}

#[derive(Clone, Debug)]
pub struct Property {
    pub key: Name,
    pub value: String,
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Name,
    pub of: TypeName,
    pub role: Role,
    pub is_primary: bool,
}

#[derive(Clone, Debug)]
pub enum TypeName {
    Plain(Type),
    Named(Name),
    Array(Box<TypeName>),
    Map(Box<[TypeName; 2]>),
    Struct(Vec<(Name, TypeName)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Sources(SourceKind),
    Topics { with_hidden: bool },
    Queries,
    Functions,
    Types,
    Properties,
    Variables,
}

#[derive(Clone, Debug)]
pub struct Print {
    pub topic: Name,
    pub from_beginning: bool,
    pub interval: u64,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Assertion {
    pub exists: bool,
    pub about: Asserted,
    pub timeout_ms: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum Asserted {
    Topic(Name, Vec<Property>),
    Schema { subject: Option<String>, id: Option<i32> },
}

#[derive(Clone, Debug)]
pub struct Query {
    pub at: Position,
    pub items: Vec<Item>,
    pub from: Relation,
    pub joins: Vec<Join>,
    pub window: Option<Window>,
    pub filter: Option<Node>,
    pub group_by: Vec<Node>,
    pub partition_by: Vec<Node>,
    pub having: Option<Node>,
    pub emit: Option<Emit>,
    pub limit: Option<(u64, Position)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    Changes,
    Final,
}

#[derive(Clone, Debug)]
pub enum Item {
    Single(Node, Option<Name>),
    /// `*`, or `source.*`.
    All(Option<Name>, Position),
    /// `struct->*`.
    Fields(Node),
}

#[derive(Clone, Debug)]
pub struct Relation {
    pub name: Name,
    pub alias: Name,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub relation: Relation,
    pub within: Option<Within>,
    pub on: Node,
}

/// Durations are in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Within {
    pub before: i64,
    pub after: i64,
    pub grace: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub at: Position,
    pub shape: WindowShape,
    pub retention: Option<i64>,
    pub grace: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    pub parts: Vec<Node>,
    pub at: Position,
    pub height: usize,
}

#[derive(Clone, Debug)]
pub enum Form {
    Null,
    Boolean(bool),
    Number(String),
    String(String),
    Column {
        source: Option<Name>,
        name: Name,
    },
    Field(Name),
    Index,
    Negate,
    Not,
    And,
    Or,
    Arithmetic(Arithmetic),
    Compare(Comparison),
    IsNull,
    /// The value, and its two bounds.
    Between,
    /// The value, and then the list.
    In,
    Like {
        escape: Option<char>,
    },
    /// Conditions and results in turn, and last what is otherwise.
    Case,
    Cast(Box<TypeName>),
    Array,
    /// Keys and values in turn.
    Map,
    Struct(Vec<Name>),
    Call(Name),
    Lambda(Vec<Name>),
}

impl Node {
    /// This node, or the first within it, for which `pick` gives something.
    pub fn find_map<'a, T>(&'a self, pick: &impl Fn(&'a Node) -> Option<T>) -> Option<T> {
        pick(self).or_else(|| self.parts.iter().find_map(|part| part.find_map(pick)))
    }
}
