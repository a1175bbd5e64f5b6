//! Tables of which every instance has the whole.

use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::{Joiner, Kind, inner, left};
use crate::codec::{Codec, decode_nullable};
use crate::data::{self, KeyGroup};
use crate::dsl::builder::push;
use crate::dsl::port::Record;
use crate::dsl::rows::{Home, Page, Rows, Stamped, page_of};
use crate::dsl::{Builder, Shared, Stream, View};
use crate::engine::{Committed, check_key};
use crate::error::Outcome;
use crate::layout::Shape;
use crate::state::{Entry, Key, Reader, Space};
use crate::topology::Global;
use crate::{BoxError, Data, Topic};

/// A global table has its state to itself, so any prefix will do.
const ROWS: Space = Space(0, 0);

/// A table that every instance reads whole before it starts, and then follows.
///
/// A stream can be joined with it by any key, with no repartition. Its changes are not ordered with the stream's
/// records, so a record that is processed again after a failure may find a newer row.
pub struct GlobalTable<K, V> {
    index: usize,
    topic: Arc<str>,
    rows: Arc<dyn Rows<K, V>>,
}

/// Values are kept as the topic has them.
struct Stored<V>(Arc<dyn Codec<V>>);

fn place<K: Data>(key: &K) -> Outcome<Key> {
    Ok(Committed::global_key().data(key)?.grouped(KeyGroup::default()))
}

impl<K: Data, V: 'static> Rows<K, V> for Stored<V> {
    fn get(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Stamped<V>>> {
        reader.get(&place(key)?)?.map(|bytes| Ok((self.0.decode(bytes)?, 0))).transpose()
    }

    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<K, V>>> {
        page_of(reader, (ROWS, ROWS), cursor, |Entry { key, value }| {
            Ok((data::decode(key.middle())?, (self.0.decode(value)?, 0)))
        })
    }
}

impl Builder {
    /// Reads a topic as a table that every instance has whole. A null value deletes its key.
    pub fn global_table<K: Data, V: 'static>(&self, topic: &Topic<K, V>) -> GlobalTable<K, V> {
        self.check_topic(&topic.name);
        let (keys, values) = (topic.key.clone(), topic.value.clone());
        let global = Global {
            topic: topic.name.clone(),
            signature: XxHash3_64::oneshot(
                format!("{} {} {}", keys.format(), Shape::of::<K>(), values.format()).as_bytes(),
            ),
            admit: Box::new(move |input| {
                let key = input
                    .key()
                    .ok_or_else(|| BoxError::from("the key is null, which a table's cannot be"))?;
                input.value().map(|value| decode_nullable(&*values, "value", Some(value))).transpose()?;
                let place = place(&decode_nullable(&*keys, "key", Some(key))?)?;
                check_key(&place).map(|()| place)
            }),
        };
        let index = push(&mut self.graph().globals, global);
        GlobalTable { index, topic: topic.name.clone(), rows: Arc::new(Stored(topic.value.clone())) }
    }
}

impl<K, V> GlobalTable<K, V> {
    /// A handle for [`Application::get`](crate::Application::get) and the like, which every instance can answer.
    pub fn view(&self) -> View<K, V> {
        View { rows: self.rows.clone(), home: Home::Everywhere(self.index) }
    }
}

impl<'a, K: Data, V: Clone + 'static> Stream<'a, K, V> {
    /// Joins each record with the row that `choose` names, and drops it if there is none.
    pub fn join_global<G: Data, W: 'static, J: Clone + 'static>(
        &self,
        table: &GlobalTable<G, W>,
        choose: impl Fn(&K, &V) -> Option<G> + Shared,
        join: impl Fn(V, W) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.look_up_global(table, choose, Kind::Inner, inner(join))
    }

    /// Joins each record with the row that `choose` names, or with `None`.
    pub fn left_join_global<G: Data, W: 'static, J: Clone + 'static>(
        &self,
        table: &GlobalTable<G, W>,
        choose: impl Fn(&K, &V) -> Option<G> + Shared,
        join: impl Fn(V, Option<W>) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.look_up_global(table, choose, Kind::Left, left(join))
    }

    fn look_up_global<G: Data, W: 'static, J: Clone + 'static>(
        &self,
        table: &GlobalTable<G, W>,
        choose: impl Fn(&K, &V) -> Option<G> + Shared,
        kind: Kind,
        join: impl Joiner<V, W, J>,
    ) -> Stream<'a, K, J> {
        let node = self.builder.node(kind.name(), format!("with global table {}", table.topic));
        let (index, rows) = (table.index, table.rows.clone());
        self.through(node, move |cx, Record { key, value, time }, out| {
            let row = choose(&key, &value)
                .map(|chosen| rows.get(&mut cx.global(index), &chosen))
                .transpose()?
                .flatten();
            if !kind.has_result(true, row.is_some()) {
                return Ok(());
            }
            out.emit(cx, Record { key, value: join(Some(value), row.map(|(row, _)| row)), time })
        })
    }
}
