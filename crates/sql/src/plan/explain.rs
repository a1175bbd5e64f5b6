//! Plans as text.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{JoinMethod, Operator, Plan, Step, WindowShape, Windowing};
use crate::expr::Expr;

impl Step {
    /// What its columns are, in terms of the sources' columns.
    pub(super) fn names(&self) -> Vec<String> {
        let taken = Vec::from_iter(self.inputs.iter().flat_map(Step::names));
        let shown = |exprs: &[Expr]| Vec::from_iter(exprs.iter().map(|it| it.shown(&taken).to_string()));
        match &self.operator {
            Operator::Read(read) => {
                read.columns.iter().map(|(name, _)| format!("{}.{name}", read.source)).collect()
            }
            Operator::Project(columns) if matches!(self.inputs[0].operator, Operator::Join(..)) => {
                shown(columns)
                    .into_iter()
                    .map(|name| if name == "KEY" { "ROWKEY".into() } else { name })
                    .collect()
            }
            Operator::Project(columns) | Operator::Aggregate { calls: columns, .. } => shown(columns),
            Operator::Explode(calls) => [taken.clone(), shown(calls)].concat(),
            _ => taken,
        }
    }

    fn line(&self) -> String {
        let (taken, columns) =
            (Vec::from_iter(self.inputs.iter().flat_map(Step::names)), self.names().join(", "));
        match &self.operator {
            Operator::Read(read) => {
                format!("Read {} {} from topic {}: {columns}", read.kind, read.source, read.topic.name)
            }
            Operator::Filter(condition) => format!("Filter {}", condition.shown(&taken)),
            Operator::Project(_) => format!("Project {columns}"),
            Operator::Explode(calls) => {
                format!("Explode {}", calls.iter().map(|it| it.shown(&taken)).join(", "))
            }
            Operator::Rekey { key, .. } => format!("Rekey by {}", key.shown(&taken)),
            Operator::Store { .. } => format!("Store {columns}"),
            Operator::Join(kind, method) => {
                let how = match method {
                    JoinMethod::Streams { before, after, grace, .. } => {
                        format!(
                            "of streams, from {before} ms before to {after} ms after, with {grace} ms of grace"
                        )
                    }
                    JoinMethod::Lookup => "with a table".to_owned(),
                    JoinMethod::Tables => "of tables".to_owned(),
                    JoinMethod::Foreign(key) => format!("of tables, by {}", key.shown(&taken)),
                };
                format!("{kind:?} join {how}: {columns}")
            }
            Operator::Aggregate { key, window, .. } => {
                let key = key
                    .as_ref()
                    .map_or("the key".to_owned(), |it| it.iter().map(|it| it.shown(&taken)).join(", "));
                format!("Aggregate by {key}{}: {columns}", window.iter().map(|it| format!(", {it}")).join(""))
            }
        }
    }

    fn write(&self, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:width$}{}", "", self.line(), width = 2 * depth)?;
        self.inputs.iter().try_for_each(|input| input.write(depth + 1, f))
    }

    /// What its offsets and its state mean. A plan with the same can take over from it. The result itself may be
    /// stored too, but only ever gains columns.
    pub fn foundation(&self) -> Vec<String> {
        let describe = |step: &Step| match &step.operator {
            Operator::Read(read) => Some(format!("Read {} {}", read.kind, read.source)),
            Operator::Store { .. } if std::ptr::eq(step, self) => Some("Store the result".to_owned()),
            Operator::Filter(_) if self.steps().iter().any(|it| it.holds_rows_behind(step)) => {
                Some(step.line())
            }
            Operator::Rekey { .. } => Some(step.line()),
            _ => step.has_state().then(|| step.line()),
        };
        self.steps().into_iter().filter_map(describe).collect()
    }

    /// Whether it aggregates a table's rows as they come from `filter`, and so must take back just what it has added.
    fn holds_rows_behind(&self, filter: &Step) -> bool {
        let reads_table =
            self.reads().first().is_some_and(|read| read.kind == crate::catalog::SourceKind::Table);
        reads_table
            && matches!(self.operator, Operator::Aggregate { .. })
            && std::ptr::eq(&self.inputs[0], filter)
    }
}

impl Display for Windowing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shape {
            WindowShape::Tumbling { size } => write!(f, "in windows of {size} ms")?,
            WindowShape::Hopping { size, advance } => {
                write!(f, "in windows of {size} ms every {advance} ms")?
            }
            WindowShape::Session { gap } => write!(f, "in sessions with a gap of {gap} ms")?,
        }
        write!(f, " with {} ms of grace{}", self.grace, if self.is_final { ", once each" } else { "" })
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(sink) = &self.sink {
            writeln!(f, "Write to topic {}: {}", sink.topic.name, sink.topic.columns().format(", "))?;
        }
        self.root.write(usize::from(self.sink.is_some()), f)
    }
}
