//! The planner, and its plans. A persistent query's plan is stored and run as it is, so that a later planner cannot
//! change what its state means. These forms must stay.

mod explain;
mod group;
mod join;
mod optimize;
mod projection;
mod pull;
mod relation;
mod select;

pub use pull::{Lookup, Pull, pull};
pub use select::{Purpose, Selection, select};
use serde::{Deserialize, Serialize};

use crate::catalog::{KeyWindow, SourceKind};
use crate::expr::Expr;
use crate::format::Part;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub root: Step,
    /// A source table's query has none.
    pub sink: Option<Sink>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub operator: Operator,
    pub inputs: Vec<Step>,
}

/// Each passes on records with a key and a row. A key is its columns, then a window's start, then a session's end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Read(Box<Read>),
    /// In a table, a row that fails is deleted.
    Filter(Expr),
    Project(Vec<Expr>),
    /// Adds a column for each table function.
    Explode(Vec<Expr>),
    /// `of_null` is for a record without a value.
    Rekey {
        key: Expr,
        of_null: Expr,
    },
    /// Makes a table of a table's changes. Behind a filter, the deletion of an absent row is not passed on.
    Store {
        is_filtered: bool,
    },
    /// The left row, and then the right.
    Join(JoinKind, JoinMethod),
    /// Without `key`, the records are keyed as they should be. The row is the results of the calls.
    Aggregate {
        key: Option<Vec<Expr>>,
        calls: Vec<Expr>,
        window: Option<Windowing>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Read {
    pub source: String,
    pub kind: SourceKind,
    pub topic: Stored,
    /// With their names.
    pub columns: Vec<(String, Taken)>,
    pub time: Option<Clock>,
}

/// How a topic holds rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub name: String,
    pub key: Part,
    pub window: Option<KeyWindow>,
    pub value: Part,
}

/// Where a column comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taken {
    Key(Expr),
    Value(usize),
    Headers,
    Header(String),
    Time,
    Partition,
    Offset,
}

/// What gives a record its time. A string has a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub column: Expr,
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sink {
    pub topic: Stored,
    /// The ids of the key's schema and the value's.
    pub schemas: [Option<i32>; 2],
    pub time: Option<Clock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinMethod {
    /// If it is eager, a row without a match is emitted at once.
    Streams {
        before: i64,
        after: i64,
        grace: i64,
        is_eager: bool,
    },
    /// A stream with a table.
    Lookup,
    Tables,
    /// With the right table's key, from the left row.
    Foreign(Expr),
}

/// Durations are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowShape {
    Tumbling { size: i64 },
    Hopping { size: i64, advance: i64 },
    Session { gap: i64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windowing {
    pub shape: WindowShape,
    pub grace: i64,
    /// How long a window is kept once it has closed.
    pub afterlife: i64,
    pub is_final: bool,
}

impl WindowShape {
    pub fn in_keys(self) -> KeyWindow {
        match self {
            WindowShape::Tumbling { size } => KeyWindow::Tumbling(size),
            WindowShape::Hopping { size, .. } => KeyWindow::Hopping(size),
            WindowShape::Session { .. } => KeyWindow::Session,
        }
    }
}

impl Step {
    fn then(self, operator: Operator) -> Step {
        Step { operator, inputs: vec![self] }
    }

    /// How many columns its rows have.
    pub fn width(&self) -> usize {
        let taken = self.inputs.iter().map(Step::width).sum::<usize>();
        match &self.operator {
            Operator::Read(read) => read.columns.len(),
            Operator::Project(columns) | Operator::Aggregate { calls: columns, .. } => columns.len(),
            Operator::Explode(calls) => taken + calls.len(),
            _ => taken,
        }
    }

    /// All that lead to it, and last itself.
    pub fn steps(&self) -> Vec<&Step> {
        self.inputs.iter().flat_map(Step::steps).chain([self]).collect()
    }

    pub fn reads(&self) -> Vec<&Read> {
        let reads = self.steps().into_iter().map(|step| &step.operator);
        reads.filter_map(|it| if let Operator::Read(read) = it { Some(&**read) } else { None }).collect()
    }

    pub fn has_state(&self) -> bool {
        matches!(self.operator, Operator::Store { .. } | Operator::Join(..) | Operator::Aggregate { .. })
    }
}
