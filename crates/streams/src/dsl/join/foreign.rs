//! Two tables joined by a foreign key (KIP-213).
//!
//! Each left row subscribes to the right row that it names, in that row's partition. Answers travel back, and are
//! joined with the left row as it is by then, unless it has come to name another.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Joiner, Kind, inner, left};
use crate::dsl::port::{Port, Record};
use crate::dsl::table::Change;
use crate::dsl::{Shared, Stream, Table};
use crate::state::{Key, Limit, Reader, Space, Value};
use crate::topology::NodeId;
use crate::{Data, data};

/// From a left row to a right one.
#[derive(Clone, Serialize, Deserialize)]
struct Request<K> {
    subscriber: K,
    subscribes: bool,
    wants_answer: bool,
    /// The answer leads to a deletion only if there is a row to delete.
    is_quiet: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "F: Data, W: Data")]
struct Answer<F, W> {
    /// `None` answers a left row that no longer names any.
    #[serde(with = "data::presence")]
    foreign_key: Option<F>,
    #[serde(with = "data::presence")]
    row: Option<W>,
    is_quiet: bool,
}

fn same<F: Data>(a: &Option<F>, b: &Option<F>) -> crate::error::Outcome<bool> {
    Ok(a.is_some() == b.is_some() && Key::default().data(a)? == Key::default().data(b)?)
}

impl<'a, K: Data, V: Clone + 'static> Table<'a, K, V> {
    /// A row for each of this table's that names a row of `other`. A change on either side changes it.
    ///
    /// `foreign_key` is called again for old values, and must give the same answer.
    pub fn join_foreign<F: Data, W: Data, J: Data>(
        &self,
        other: &Table<'a, F, W>,
        foreign_key: impl Fn(&K, &V) -> Option<F> + Shared,
        join: impl Fn(V, W) -> J + Shared,
    ) -> Table<'a, K, J> {
        self.join_by_foreign_key(other, foreign_key, Kind::Inner, inner(join))
    }

    /// Like [`join_foreign`](Self::join_foreign), with a row for each of this table's.
    pub fn left_join_foreign<F: Data, W: Data, J: Data>(
        &self,
        other: &Table<'a, F, W>,
        foreign_key: impl Fn(&K, &V) -> Option<F> + Shared,
        join: impl Fn(V, Option<W>) -> J + Shared,
    ) -> Table<'a, K, J> {
        self.join_by_foreign_key(other, foreign_key, Kind::Left, left(join))
    }

    fn join_by_foreign_key<F: Data, W: Data, J: Data>(
        &self,
        other: &Table<'a, F, W>,
        foreign_key: impl Fn(&K, &V) -> Option<F> + Shared,
        kind: Kind,
        join: impl Joiner<V, W, J>,
    ) -> Table<'a, K, J> {
        let builder = self.changes.builder;
        let (node, foreign_key) = (builder.node(kind.name(), "by a foreign key"), Arc::new(foreign_key));
        let (table, plain, publisher) =
            self.changes.empty_table(node, &format!("the {} by a foreign key", kind.name()));

        let (rows, named_by) = (self.rows.clone(), foreign_key.clone());
        let resolve = Arc::new(
            move |cx: &mut crate::engine::Context<'_>,
                  Record { key, value, time }: Record<K, Answer<F, W>>| {
                let own = rows.get(cx, &key)?.map(|(own, _)| own);
                if !same(&own.as_ref().and_then(|own| named_by(&key, own)), &value.foreign_key)? {
                    return Ok(());
                }
                let result =
                    kind.has_result(own.is_some(), value.row.is_some()).then(|| join(own, value.row));
                let place = plain.key(cx, &key)?;
                if result.is_none() && value.is_quiet && cx.get(&place)?.is_none() {
                    return Ok(());
                }
                publisher.set(cx, place, Record { key, value: result, time })
            },
        );

        let (unlinked, resolve_here) = (Port::new(), resolve.clone());
        unlinked.attach(node, move |cx, record| resolve_here(cx, record));
        let requests =
            self.with_old().rekeyed(builder.part("subscribe", node, "subscribe"), move |cx, record, out| {
                let Record { key, value: Change { old, new }, time } = record;
                let [from, to] = [&old, &new].map(|row| foreign_key(&key, row.as_ref()?));
                let (is_same, had_key) = (same(&from, &to)?, from.is_some());
                let request = |subscribes, wants_answer, is_quiet| Request {
                    subscriber: key.clone(),
                    subscribes,
                    wants_answer,
                    is_quiet,
                };
                // A deletion waits for an answer only to learn the right row's time.
                let awaits_answer = had_key && to.is_none() && kind == Kind::Inner;
                if let Some(from) = from.filter(|_| !is_same) {
                    out.emit(cx, Record { key: from, value: request(false, awaits_answer, false), time })?;
                }
                match to {
                    Some(to) => out
                        .emit(cx, Record { key: to, value: request(true, true, is_same || !had_key), time }),
                    None if awaits_answer || (old.is_none() && new.is_none()) => Ok(()),
                    None => {
                        let is_quiet = !had_key && kind == Kind::Inner;
                        unlinked.emit(
                            cx,
                            Record { key, value: Answer { foreign_key: None, row: None, is_quiet }, time },
                        )
                    }
                }
            });

        let answers = other.serve(&requests.sent_to(other.changes.place(), node, "requests", false), node);
        answers
            .sent_to(self.changes.place(), node, "answers", false)
            .feed(node, move |cx, record| resolve(cx, record));
        builder.graph().nodes[node].parents.push(requests.node);
        table
    }
}

impl<'a, F: Data, W: Data> Table<'a, F, W> {
    /// Answers requests, and tells subscribers of each change.
    fn serve<K: Data>(
        &self,
        requests: &Stream<'a, F, Request<K>>,
        owner: NodeId,
    ) -> Stream<'a, K, Answer<F, W>> {
        let node = self.changes.builder.part("subscriptions", owner, "subscriptions");
        let kind = format!("subscriptions of {}", crate::layout::Shape::of::<K>());
        let (space, rows) = (Space(requests.state::<()>(node, String::new(), kind), 0), self.rows.clone());
        let answers = requests.rekeyed(node, move |cx, Record { key, value: request, time }, out| {
            let Request { subscriber, subscribes, wants_answer, is_quiet } = request;
            cx.set(
                cx.key(space).data(&key)?.data(&subscriber)?.grouped(cx.group),
                subscribes.then(Value::new),
            )?;
            if !wants_answer {
                return Ok(());
            }
            let (row, row_time) = rows.get(cx, &key)?.unzip();
            let answer =
                Answer { foreign_key: subscribes.then_some(key), row: row.filter(|_| subscribes), is_quiet };
            out.emit(cx, Record { key: subscriber, value: answer, time: time.max(row_time.unwrap_or(time)) })
        });
        let out = answers.port.clone();
        self.changes.feed(node, move |cx, Record { key, value: Change { new, .. }, time }| {
            let start = cx.key(space).data(&key)?;
            for entry in cx.scan(&start, &start.clone().past(), Limit::NONE)? {
                let answer = Answer { foreign_key: Some(key.clone()), row: new.clone(), is_quiet: false };
                out.emit(cx, Record { key: data::decode(&entry.key[start.len()..])?, value: answer, time })?;
            }
            Ok(())
        });
        answers
    }
}
