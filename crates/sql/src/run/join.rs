//! Joins. A side that has no match gives nulls.

use std::time::Duration;

use kasen_streams::{JoinWindow, Stream};

use super::flow::{Flow, Records};
use crate::eval::{self, Frame};
use crate::plan::{JoinKind, JoinMethod};
use crate::{Result, Row, Value};

pub(super) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

/// Those with a key, and those without, which match nothing. A record without a value is no row.
fn rows<'a>(records: &Records<'a>) -> (Stream<'a, Value, Row>, Stream<'a, Value, Row>) {
    records.flat_map_values(|row| row).branch(|key, _| !key.is_null())
}

pub(super) fn join<'a>(
    sides: [Flow<'a>; 2],
    widths: [usize; 2],
    kind: JoinKind,
    method: &JoinMethod,
    name: &str,
) -> Result<Flow<'a>> {
    let both = move |left: Option<Row>, right: Option<Row>| {
        let mut row = left.unwrap_or_else(|| vec![Value::Null; widths[0]]);
        row.reserve_exact(widths[1]);
        row.extend(right.into_iter().flatten());
        row.resize(widths[0] + widths[1], Value::Null);
        row
    };
    let with_unmatched = |mut joined: Records<'a>, [left, right]: [Option<Stream<'a, Value, Row>>; 2]| {
        if let Some(left) = left.filter(|_| matches!(kind, JoinKind::Left | JoinKind::Full)) {
            joined = joined.merge(&left.map_values(move |row| Some(both(Some(row), None))));
        }
        if let Some(right) = right.filter(|_| matches!(kind, JoinKind::Right | JoinKind::Full)) {
            joined = joined.merge(&right.map_values(move |row| Some(both(None, Some(row)))));
        }
        Flow::Stream(joined)
    };
    Ok(match (sides, method) {
        (
            [Flow::Stream(left), Flow::Stream(right)],
            &JoinMethod::Streams { before, after, grace, is_eager },
        ) => {
            let ((left, left_alone), (right, right_alone)) = (rows(&left), rows(&right));
            let window = |before, after| {
                let window = JoinWindow::between(duration(before), duration(after)).grace(duration(grace));
                if is_eager { window.eager() } else { window }
            };
            let joined = match kind {
                JoinKind::Inner => {
                    left.join(&right, window(before, after), move |l, r| Some(both(Some(l), Some(r))))
                }
                JoinKind::Left => {
                    left.left_join(&right, window(before, after), move |l, r| Some(both(Some(l), r)))
                }
                JoinKind::Right => {
                    right.left_join(&left, window(after, before), move |r, l| Some(both(l, Some(r))))
                }
                JoinKind::Full => {
                    left.outer_join(&right, window(before, after), move |l, r| Some(both(l, r)))
                }
            };
            with_unmatched(joined.named(name), [Some(left_alone), Some(right_alone)])
        }
        ([Flow::Stream(left), Flow::Table(right)], JoinMethod::Lookup) => {
            let (left, alone) = rows(&left);
            let joined = match kind {
                JoinKind::Inner => left.join_table(&right, move |l, r| Some(both(Some(l), Some(r)))),
                _ => left.left_join_table(&right, move |l, r| Some(both(Some(l), r))),
            };
            with_unmatched(joined.named(name), [Some(alone), None])
        }
        ([Flow::Table(left), Flow::Table(right)], JoinMethod::Tables) => Flow::Table(
            match kind {
                JoinKind::Inner => left.join(&right, move |l, r| both(Some(l), Some(r))),
                JoinKind::Left => left.left_join(&right, move |l, r| both(Some(l), r)),
                JoinKind::Right => right.left_join(&left, move |r, l| both(l, Some(r))),
                JoinKind::Full => left.outer_join(&right, both),
            }
            .named(name),
        ),
        ([Flow::Table(left), Flow::Table(right)], JoinMethod::Foreign(key)) => {
            let code = eval::compile(key)?;
            let named = move |key: &Value, row: &Row| {
                Some(Frame::with(key, row, |frame| frame.or_null(&code))).filter(|it| !it.is_null())
            };
            let joined = match kind {
                JoinKind::Inner => left.join_foreign(&right, named, move |l, r| both(Some(l), Some(r))),
                _ => left.left_join_foreign(&right, named, move |l, r| both(Some(l), r)),
            };
            Flow::Table(joined.named(name))
        }
        _ => unreachable!("the planner has matched the method to the sides"),
    })
}
