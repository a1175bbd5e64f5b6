//! Looking up a table's rows, for joins and for queries.

use std::fmt;
use std::sync::Arc;

use super::Shared;
use super::placement::{Placement, Scheme};
use crate::error::Outcome;
use crate::state::{Entry, Key, Limit, Reader, Space, StateId, unstamp};
use crate::topology::SourceId;
use crate::{Data, Error, Windowed, data};

/// A row with the time of its last change.
pub(crate) type Stamped<V> = (V, i64);

pub(crate) type Page<K, V> = Vec<(K, Stamped<V>)>;

pub(crate) trait Rows<K, V>: Send + Sync {
    fn get(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Stamped<V>>>;

    /// Some more of them, or `None` at the end. `cursor` starts empty.
    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<K, V>>>;

    /// Of a windowed table, those that differ from `key` only in their window, in order of time.
    fn windows(&self, _reader: &mut dyn Reader, _key: &K) -> Outcome<Option<Page<K, V>>> {
        Ok(None)
    }
}

/// A page of the spaces from `first` to `last`.
pub(super) fn page_of<K, V>(
    reader: &mut dyn Reader,
    (first, last): (Space, Space),
    cursor: &mut Key,
    parse: impl Fn(&Entry) -> Outcome<(K, Stamped<V>)>,
) -> Outcome<Option<Page<K, V>>> {
    let from = cursor.clone().max(reader.key(first));
    let entries = reader.scan(&from, &reader.key(last).past(), Limit::PAGE)?;
    let Some(last) = entries.last() else { return Ok(None) };
    *cursor = last.key.clone().next();
    entries.iter().map(parse).collect::<Outcome<_>>().map(Some)
}

/// One entry for each key.
#[derive(Clone, Copy)]
pub(super) struct Plain(pub StateId);

impl Plain {
    pub fn key<K: Data>(self, reader: &(impl Reader + ?Sized), key: &K) -> Outcome<Key> {
        Ok(reader.key(Space(self.0, 0)).data(key)?.grouped(reader.group()))
    }
}

impl<K: Data, V: Data> Rows<K, V> for Plain {
    fn get(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Stamped<V>>> {
        let key = self.key(reader, key)?;
        reader.get(&key)?.map(unstamp).transpose()
    }

    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<K, V>>> {
        let parse = |entry: &Entry| Ok((data::decode(entry.key.middle())?, unstamp(&entry.value)?));
        page_of(reader, (Space(self.0, 0), Space(self.0, 0)), cursor, parse)
    }
}

/// Another table's rows, changed or left out as they are read.
pub(super) struct Derived<K, V, F> {
    pub parent: Arc<dyn Rows<K, V>>,
    pub derive: Arc<F>,
}

impl<K, V, F> Derived<K, V, F> {
    fn all<W>(&self, rows: Option<Page<K, V>>) -> Option<Page<K, W>>
    where
        F: Fn(&K, V) -> Option<W>,
    {
        let derive = |(key, (value, time))| (self.derive)(&key, value).map(|value| (key, (value, time)));
        Some(rows?.into_iter().filter_map(derive).collect())
    }
}

impl<K, V, W, F: Fn(&K, V) -> Option<W> + Send + Sync> Rows<K, W> for Derived<K, V, F> {
    fn get(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Stamped<W>>> {
        Ok(self.parent.get(reader, key)?.and_then(|(value, time)| Some(((self.derive)(key, value)?, time))))
    }

    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<K, W>>> {
        Ok(self.all(self.parent.page(reader, cursor)?))
    }

    fn windows(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Page<K, W>>> {
        Ok(self.all(self.parent.windows(reader, key)?))
    }
}

/// Another table's rows, with their times as part of their values.
struct Timed<K, V>(Arc<dyn Rows<K, V>>);

fn timed<K, V>(rows: Option<Page<K, V>>) -> Option<Page<K, Stamped<V>>> {
    Some(rows?.into_iter().map(|(key, (value, time))| (key, ((value, time), time))).collect())
}

pub(crate) fn without_times<K, V>(page: Page<K, V>) -> Vec<(K, V)> {
    page.into_iter().map(|(key, (value, _))| (key, value)).collect()
}

impl<K, V> Rows<K, Stamped<V>> for Timed<K, V> {
    fn get(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Stamped<Stamped<V>>>> {
        Ok(self.0.get(reader, key)?.map(|(value, time)| ((value, time), time)))
    }

    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<K, Stamped<V>>>> {
        Ok(timed(self.0.page(reader, cursor)?))
    }

    fn windows(&self, reader: &mut dyn Reader, key: &K) -> Outcome<Option<Page<K, Stamped<V>>>> {
        Ok(timed(self.0.windows(reader, key)?))
    }
}

/// A handle with which to query a table, or a store, of the topology that it came from.
pub struct View<K, V> {
    pub(crate) rows: Arc<dyn Rows<K, V>>,
    pub(crate) home: Home<K>,
}

/// Where a view's rows are.
#[derive(Clone)]
pub(crate) enum Home<K> {
    /// In the tasks that read this source.
    Tasks(SourceId, Scheme<K>),
    /// In this global table.
    Everywhere(usize),
}

impl<K: Data, V> View<K, V> {
    pub(super) fn new(rows: Arc<dyn Rows<K, V>>, placement: &Placement<K>) -> View<K, V> {
        View { rows, home: Home::Tasks(placement.sources[0], placement.scheme.clone()) }
    }
}

impl<K: Data, V: 'static> View<K, V> {
    /// The rows as `derive` changes them, or leaves them out, when they are asked for.
    pub fn derived<W>(&self, derive: impl Fn(&K, V) -> Option<W> + Shared) -> View<K, W> {
        let rows = Derived { parent: self.rows.clone(), derive: Arc::new(derive) };
        View { rows: Arc::new(rows), home: self.home.clone() }
    }

    /// The same rows, each with the time of its last change. That of a global table's is 0.
    pub fn timed(&self) -> View<K, (V, i64)> {
        View { rows: Arc::new(Timed(self.rows.clone())), home: self.home.clone() }
    }
}

impl<K, V> View<Windowed<K>, V> {
    pub(crate) fn windows(
        &self,
        reader: &mut dyn Reader,
        key: &Windowed<K>,
    ) -> Outcome<Vec<(Windowed<K>, V)>> {
        let unordered =
            "this table does not keep a key's windows together; scan it, or ask the aggregate itself";
        let page = self.rows.windows(reader, key)?.ok_or_else(|| Error::Config(unordered.into()))?;
        Ok(without_times(page))
    }
}

impl<K: Clone, V> Clone for View<K, V> {
    fn clone(&self) -> View<K, V> {
        View { rows: self.rows.clone(), home: self.home.clone() }
    }
}

impl<K, V> fmt::Debug for View<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").finish_non_exhaustive()
    }
}
