//! A stream joined with a table.

use super::{Joiner, Kind, inner, left};
use crate::Data;
use crate::dsl::port::Record;
use crate::dsl::{Shared, Stream, Table};

impl<'a, K: Data, V: Data> Stream<'a, K, V> {
    /// Joins each record with the table's row for its key, and drops it if there is none.
    pub fn join_table<W: Clone + 'static, J: Clone + 'static>(
        &self,
        table: &Table<'a, K, W>,
        join: impl Fn(V, W) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.look_up(table, Kind::Inner, inner(join))
    }

    /// Joins each record with the table's row for its key, or with `None`.
    pub fn left_join_table<W: Clone + 'static, J: Clone + 'static>(
        &self,
        table: &Table<'a, K, W>,
        join: impl Fn(V, Option<W>) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.look_up(table, Kind::Left, left(join))
    }

    fn look_up<W: Clone + 'static, J: Clone + 'static>(
        &self,
        table: &Table<'a, K, W>,
        kind: Kind,
        join: impl Joiner<V, W, J>,
    ) -> Stream<'a, K, J> {
        let (node, rows) = (self.builder.node(kind.name(), "with a table"), table.rows.clone());
        let input = self.beside(table.changes.place(), node, "repartition");
        let joined = input.through(node, move |cx, Record { key, value, time }, out| {
            let row = rows.get(cx, &key)?.map(|(row, _)| row);
            if !kind.has_result(true, row.is_some()) {
                return Ok(());
            }
            out.emit(cx, Record { key, value: join(Some(value), row), time })
        });
        self.builder.graph().nodes[node].parents.push(table.changes.node);
        joined
    }
}
