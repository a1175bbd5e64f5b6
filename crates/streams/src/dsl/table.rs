//! Tables: the latest value of each key, and the stream of its changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::port::{Port, Record};
use super::rows::{Derived, Plain, Rows, Stamped};
use super::{Shared, Stream, View};
use crate::engine::Context;
use crate::error::Outcome;
use crate::state::{Key, Reader, stamp, unstamp};
use crate::topology::NodeId;
use crate::{Data, Topic, data};

/// The latest value of each key. Every change flows on at once.
pub struct Table<'a, K, V> {
    /// Always in place.
    pub(super) changes: Stream<'a, K, Change<V>>,
    pub(super) rows: Arc<dyn Rows<K, V>>,
    pub(super) wants_old: Arc<AtomicBool>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "V: Data")]
pub(crate) struct Change<V> {
    /// Given only if some operator has asked for old values.
    #[serde(with = "data::presence")]
    pub old: Option<V>,
    #[serde(with = "data::presence")]
    pub new: Option<V>,
}

/// The end of a table at which its operator puts changes in.
pub(super) struct Publisher<K, V> {
    port: Arc<Port<K, Change<V>>>,
    wants_old: Arc<AtomicBool>,
}

impl<K, V> Clone for Publisher<K, V> {
    fn clone(&self) -> Self {
        Publisher { port: self.port.clone(), wants_old: self.wants_old.clone() }
    }
}

impl<K, V> Clone for Table<'_, K, V> {
    fn clone(&self) -> Self {
        Table { changes: self.changes.clone(), rows: self.rows.clone(), wants_old: self.wants_old.clone() }
    }
}

impl<K: Data, V: Data> Publisher<K, V> {
    fn wants_old(&self) -> bool {
        self.wants_old.load(Ordering::Relaxed)
    }

    /// Stores the row at `place`, or deletes it, and passes the change on.
    pub fn set(&self, cx: &mut Context<'_>, place: Key, record: Record<K, Option<V>>) -> Outcome {
        let old = if self.wants_old() { cx.get(&place)?.map(unstamp).transpose()? } else { None };
        cx.set(place, record.value.as_ref().map(|value| stamp(value, record.time)).transpose()?)?;
        self.port.emit(cx, record.map(|new| Change { old: old.map(|(old, _)| old), new }))
    }

    /// Replaces `old`, the row at `place`, by what `update` makes of it. Its time never goes back.
    pub fn update(
        &self,
        cx: &mut Context<'_>,
        (place, old): (Key, Option<Stamped<V>>),
        (key, time): (K, i64),
        update: impl FnOnce(Option<V>) -> V,
    ) -> Outcome {
        let (old, old_time) = old.unzip();
        let (kept, time) =
            (old.as_ref().filter(|_| self.wants_old()).cloned(), time.max(old_time.unwrap_or(time)));
        let new = update(old);
        cx.set(place, Some(stamp(&new, time)?))?;
        self.port.emit(cx, Record { key, value: Change { old: kept, new: Some(new) }, time })
    }
}

impl<'a, K: Data, V: Clone + 'static> Stream<'a, K, V> {
    /// An empty table for `node` to fill, which lies where this stream does.
    pub(super) fn empty_table<W: Data>(
        &self,
        node: NodeId,
        kind: &str,
    ) -> (Table<'a, K, W>, Plain, Publisher<K, W>) {
        let plain = Plain(self.state::<W>(node, String::new(), kind.into()));
        let (table, publisher) = Table::new(self.output(node), Arc::new(plain));
        (table, plain, publisher)
    }

    /// For a stream that is in place. Where `row` finds none, the key is deleted.
    pub(super) fn stored_by<W: Data>(&self, node: NodeId, row: fn(V) -> Option<W>) -> Table<'a, K, W> {
        let (table, plain, publisher) = self.empty_table(node, "a table");
        self.feed(node, move |cx, record| publisher.set(cx, plain.key(cx, &record.key)?, record.map(row)));
        table
    }
}

impl<'a, K: Data, V: Data> Stream<'a, K, Option<V>> {
    /// The latest value of each key, where `None` deletes it.
    pub fn to_table(&self) -> Table<'a, K, V> {
        let node = self.builder.node("table", "");
        if self.placement.is_some() {
            return self.stored_by(node, |row| row);
        }
        let changes = self.through(self.builder.part("changes", node, "changes"), |cx, record, out| {
            out.emit(cx, record.map(|new| Change { old: None, new }))
        });
        changes.in_place(node).stored_by(node, |change| change.new)
    }
}

impl<'a, K: Data, V: Clone + 'static> Table<'a, K, V> {
    pub(super) fn new(
        changes: Stream<'a, K, Change<V>>,
        rows: Arc<dyn Rows<K, V>>,
    ) -> (Self, Publisher<K, V>) {
        let publisher = Publisher { port: changes.port.clone(), wants_old: Arc::default() };
        (Table { changes, rows, wants_old: publisher.wants_old.clone() }, publisher)
    }

    /// Names the operator that made this table, for metrics, errors, and its state across upgrades.
    pub fn named(self, name: &str) -> Self {
        Table { changes: self.changes.named(name), ..self }
    }

    /// See [`Stream::threads`].
    pub fn threads(self, count: usize) -> Self {
        Table { changes: self.changes.threads(count), ..self }
    }

    /// A handle for [`Application::get`](crate::Application::get) and the like. It costs no further state.
    pub fn view(&self) -> View<K, V> {
        View::new(self.rows.clone(), self.changes.place())
    }

    /// The rows for which `keep` holds. One that stops passing is deleted.
    ///
    /// `keep` is called again for old values and lookups, and must give the same answer.
    pub fn filter(&self, keep: impl Fn(&K, &V) -> bool + Shared) -> Self {
        self.with_old();
        self.derive("filter", true, move |key, value| keep(key, &value).then_some(value))
    }

    /// Changes each value. `change` is called again for old values and lookups, and must give the same answer.
    pub fn map_values<W: Clone + 'static>(&self, change: impl Fn(&K, V) -> W + Shared) -> Table<'a, K, W> {
        self.derive("map-values", false, move |key, value| Some(change(key, value)))
    }

    /// Each change as a record, where `None` is a deletion.
    pub fn to_stream(&self) -> Stream<'a, K, Option<V>> {
        self.changes.same_keys("changes", |cx, record, out| out.emit(cx, record.map(|change| change.new)))
    }

    /// Writes each change to a topic, which is created if it is missing. A deletion has a null value.
    pub fn to(&self, topic: &Topic<K, V>) {
        self.changes.write(topic, |change| change.new.as_ref());
    }

    pub(super) fn with_old(&self) -> &Stream<'a, K, Change<V>> {
        self.wants_old.store(true, Ordering::Relaxed);
        &self.changes
    }

    fn derive<W: Clone + 'static>(
        &self,
        kind: &'static str,
        skips_empty_changes: bool,
        derive: impl Fn(&K, V) -> Option<W> + Shared,
    ) -> Table<'a, K, W> {
        let derive = Arc::new(derive);
        let rows = Arc::new(Derived { parent: self.rows.clone(), derive: derive.clone() });
        let changes =
            self.changes.same_keys(kind, move |cx, Record { key, value: Change { old, new }, time }, out| {
                let [old, new] = [old, new].map(|value| derive(&key, value?));
                if skips_empty_changes && old.is_none() && new.is_none() {
                    return Ok(());
                }
                out.emit(cx, Record { key, value: Change { old, new }, time })
            });
        Table { changes, rows, wants_old: self.wants_old.clone() }
    }
}
