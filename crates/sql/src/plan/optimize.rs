//! Making a plan cheaper: filters go before joins, and columns that nothing uses are never decoded or stored.

use std::collections::BTreeSet;

use super::{JoinKind, JoinMethod, Operator, Step};
use crate::Type;
use crate::expr::{Expr, Op};
use crate::functions::is_volatile;

type Columns = BTreeSet<usize>;

impl Step {
    pub(super) fn filtered(self, condition: Expr) -> Step {
        if !matches!(self.operator, Operator::Join(..)) {
            return self.then(Operator::Filter(condition));
        }
        condition.conjuncts().into_iter().fold(self, Step::with_condition)
    }

    /// It goes as far down as it can without changing the result. Each record of a stream is joined by itself, so one
    /// that fails may as well be left out first.
    fn with_condition(mut self, mut condition: Expr) -> Step {
        let (columns, left_width) = (condition.columns(), self.inputs.first().map_or(0, Step::width));
        let side = match &self.operator {
            _ if condition.any(&is_volatile) => None,
            Operator::Filter(_) | Operator::Rekey { .. } => Some(0),
            Operator::Join(JoinKind::Inner, JoinMethod::Streams { .. })
            | Operator::Join(_, JoinMethod::Lookup)
                if columns.iter().all(|it| *it < left_width) =>
            {
                Some(0)
            }
            Operator::Join(JoinKind::Inner, JoinMethod::Streams { .. })
                if columns.iter().all(|it| *it >= left_width) =>
            {
                Some(1)
            }
            _ => None,
        };
        let Some(side) = side else { return self.then(Operator::Filter(condition)) };
        if let Operator::Filter(earlier) = &mut self.operator
            && !matches!(self.inputs[0].operator, Operator::Join(..))
        {
            *earlier = both(earlier.clone(), condition);
            return self;
        }
        condition.move_columns(|position| position - side * left_width);
        let input = self.inputs.remove(side).with_condition(condition);
        self.inputs.insert(side, input);
        self.merged()
    }

    /// Two filters in a row as one, so that a long condition makes no deep plan.
    fn merged(mut self) -> Step {
        if let (Operator::Filter(later), Operator::Filter(earlier)) =
            (&self.operator, &self.inputs[0].operator)
        {
            let operator = Operator::Filter(both(later.clone(), earlier.clone()));
            return Step { operator, ..self.inputs.remove(0) };
        }
        self
    }

    pub(super) fn pruned(mut self) -> Step {
        self.narrow((0..self.width()).collect());
        self
    }

    /// Leaves exactly these columns.
    fn narrow(&mut self, needed: Columns) {
        let kept = self.prune(needed.clone());
        if kept.len() > needed.len() {
            let columns = needed.iter().map(|it| Expr::column(place(&kept, *it), &Type::Null)).collect();
            *self = self.clone().then(Operator::Project(columns));
        }
    }

    /// Returns the columns that are left, by their earlier positions. Those that are needed are among them.
    fn prune(&mut self, needed: Columns) -> Vec<usize> {
        let width = self.inputs.first().map_or(0, Step::width);
        let Step { operator, inputs } = self;
        let mut through = |exprs: Vec<&mut Expr>, mut also: Columns| {
            also.extend(exprs.iter().flat_map(|expr| expr.columns()));
            let kept = inputs[0].prune(also);
            exprs.into_iter().for_each(|expr| expr.move_columns(|position| place(&kept, position)));
            kept
        };
        match operator {
            Operator::Read(read) => {
                let time = read.time.iter().flat_map(|time| time.column.columns());
                let kept = Vec::from_iter(&needed | &time.collect());
                read.columns = kept.iter().map(|position| read.columns[*position].clone()).collect();
                read.time
                    .iter_mut()
                    .for_each(|time| time.column.move_columns(|position| place(&kept, position)));
                kept
            }
            Operator::Filter(expr) | Operator::Rekey { key: expr, .. } => through(vec![expr], needed),
            Operator::Project(columns) => {
                *columns = needed.iter().map(|position| columns[*position].clone()).collect();
                let kept = through(columns.iter_mut().collect(), Columns::new());
                if columns.iter().map(|it| it.op.clone()).eq((0..kept.len()).map(Op::Column)) {
                    *self = inputs.remove(0);
                }
                needed.into_iter().collect()
            }
            Operator::Explode(calls) => {
                let added = width..width + calls.len();
                through(calls.iter_mut().collect(), needed.range(..width).copied().collect())
                    .into_iter()
                    .chain(added)
                    .collect()
            }
            Operator::Aggregate { key, calls, .. } => {
                let count = calls.len();
                through(key.iter_mut().flatten().chain(calls).collect(), Columns::new());
                (0..count).collect()
            }
            Operator::Store { .. } => {
                inputs[0].narrow(needed.clone());
                needed.into_iter().collect()
            }
            Operator::Join(_, method) => {
                let mut needed = needed;
                if let JoinMethod::Foreign(key) = method {
                    needed.extend(key.columns());
                    key.move_columns(|position| needed.range(..position).count());
                }
                inputs[0].narrow(needed.range(..width).copied().collect());
                inputs[1].narrow(needed.range(width..).map(|position| position - width).collect());
                needed.into_iter().collect()
            }
        }
    }
}

fn both(first: Expr, second: Expr) -> Expr {
    Expr::new(Op::And, [first.conjuncts(), second.conjuncts()].concat(), Type::Boolean)
}

fn place(kept: &[usize], position: usize) -> usize {
    kept.binary_search(&position).expect("it was needed")
}
