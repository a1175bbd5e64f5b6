//! Aggregates over windows of event time.

mod fixed;
mod keyed;
mod session;
mod sliding;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::aggregate::{Fold, counting, folding, reducing, summing};
use super::port::{Port, Record};
use super::rows::Rows;
use super::table::Publisher;
use super::{Shared, Stream, Table};
use crate::config::millis;
use crate::engine::Context;
use crate::error::Outcome;
use crate::state::{StateId, unstamp};
use crate::topology::{ClockId, NodeId};
use crate::{Data, Topic};

/// How many hopping windows one record may fall into.
const MAX_OVERLAP: i64 = 10_000;

/// A span of time, in milliseconds since 1970. Tumbling and hopping windows leave out their end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// Its first moment.
    pub start: i64,
    /// Its last moment, or the one after.
    pub end: i64,
}

/// A key within a window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Windowed<K> {
    /// The records' key.
    pub key: K,
    /// The window that they fell into.
    pub window: Window,
}

impl<K: Clone> Windowed<K> {
    /// For asking about a key whatever the window.
    pub(crate) fn anywhere(key: &K) -> Windowed<K> {
        Windowed { key: key.clone(), window: Window { start: 0, end: 0 } }
    }
}

/// Windows of one size.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    size: i64,
    /// `None` for sliding windows.
    advance: Option<i64>,
    grace: i64,
    retention: i64,
}

impl Windows {
    /// One after another, from 1970 on.
    pub fn tumbling(size: Duration) -> Windows {
        Windows::hopping(size, size)
    }

    /// One starts at every multiple of `advance`, so they overlap.
    pub fn hopping(size: Duration, advance: Duration) -> Windows {
        Windows { size: millis(size), advance: Some(millis(advance)), grace: 0, retention: 0 }
    }

    /// One for each set of a key's records that lie at most `size` apart: a window ends at each record, and one
    /// starts just after it.
    pub fn sliding(size: Duration) -> Windows {
        Windows { advance: None, ..Windows::tumbling(size) }
    }

    /// How long after its end a window still takes records. Default: not at all.
    pub fn grace(self, grace: Duration) -> Windows {
        Windows { grace: millis(grace), ..self }
    }

    /// How long after it has closed a window can still be queried. Default: not at all.
    pub fn retention(self, retention: Duration) -> Windows {
        Windows { retention: millis(retention), ..self }
    }

    fn describe(&self) -> String {
        let Windows { size, grace, .. } = self;
        match self.advance {
            None => format!("sliding windows of {size} ms with {grace} ms of grace"),
            Some(advance) if advance == *size => {
                format!("tumbling windows of {size} ms with {grace} ms of grace")
            }
            Some(advance) => format!("windows of {size} ms every {advance} ms with {grace} ms of grace"),
        }
    }
}

/// Windows that last for as long as a key's records keep coming.
#[derive(Clone, Copy, Debug)]
pub struct Sessions {
    gap: i64,
    grace: i64,
    retention: i64,
}

impl Sessions {
    /// Records that lie at most `gap` apart share a session.
    pub fn with_gap(gap: Duration) -> Sessions {
        Sessions { gap: millis(gap), grace: 0, retention: 0 }
    }

    /// How long after its gap a session still takes records. Default: not at all.
    pub fn grace(self, grace: Duration) -> Sessions {
        Sessions { grace: millis(grace), ..self }
    }

    /// How long after it has closed a session can still be queried. Default: not at all.
    pub fn retention(self, retention: Duration) -> Sessions {
        Sessions { retention: millis(retention), ..self }
    }

    fn describe(&self) -> String {
        format!("sessions with a gap of {} ms and {} ms of grace", self.gap, self.grace)
    }
}

/// A stream that is about to be aggregated by [`Windows`] or [`Sessions`].
pub struct WindowedStream<'a, K, V, W> {
    input: Stream<'a, K, V>,
    windows: W,
    late: Option<Topic<K, V>>,
}

/// The aggregates of windows: a [`Table`] of every change, and a stream of final results.
pub struct WindowedTable<'a, K, A> {
    table: Table<'a, Windowed<K>, A>,
    finals: Stream<'a, Windowed<K>, A>,
}

impl<'a, K: Data, V: Data> Stream<'a, K, V> {
    /// Groups each key's records into tumbling, hopping or sliding windows.
    pub fn window(&self, windows: Windows) -> WindowedStream<'a, K, V, Windows> {
        if let Windows { size, advance: Some(advance), .. } = windows {
            let rule = format_args!(
                "windows must advance by 1 ms or more, by at most their size, and by at least 1/{MAX_OVERLAP} of it"
            );
            self.builder.require((1..=size).contains(&advance) && size / advance <= MAX_OVERLAP, rule);
        }
        WindowedStream { input: self.clone(), windows, late: None }
    }

    /// Groups each key's records into sessions. When sessions merge, the table deletes the old ones.
    pub fn sessions(&self, sessions: Sessions) -> WindowedStream<'a, K, V, Sessions> {
        WindowedStream { input: self.clone(), windows: sessions, late: None }
    }
}

impl<'a, K: Data, V: Data, W> WindowedStream<'a, K, V, W> {
    /// Writes the records that no open window takes to a topic. They are counted either way.
    pub fn late_to(self, topic: &Topic<K, V>) -> Self {
        WindowedStream { late: Some(topic.clone()), ..self }
    }

    /// `hold` is how far a final result's time can lie behind the time at which its window closes.
    fn assemble<A: Data, R: Rows<Windowed<K>, A> + 'static>(
        &self,
        (kind, detail, hold): (&'static str, String, i64),
        rows: impl FnOnce(StateId) -> R,
    ) -> Parts<'a, K, V, A> {
        let builder = self.input.builder;
        let node = builder.node(kind, &detail);
        let input = self.input.in_place(node);
        let state = input.state::<A>(node, String::new(), format!("the {kind} of {detail}"));
        let clock = builder.event_clock(node, &input.timing);
        let placement = Some(input.place().windowed());
        let changes = Stream {
            builder,
            node,
            port: Port::new(),
            placement: placement.clone(),
            timing: input.timing.clone(),
        };
        let finals =
            Stream { builder, node, port: Port::new(), placement, timing: input.timing.delayed(hold) };
        let (table, publisher) = Table::new(changes, Arc::new(rows(state)));
        let late = input.output(node);
        self.late.iter().for_each(|topic| late.to(topic));
        let operator =
            Operator { node, state, clock, publisher, finals: finals.port.clone(), late: late.port };
        (input, operator, WindowedTable { table, finals })
    }
}

impl<'a, K: Data, V: Data> WindowedStream<'a, K, V, Windows> {
    /// How many records each window has.
    pub fn count(&self) -> WindowedTable<'a, K, u64> {
        self.fold("count", counting)
    }

    /// Combines each window's values into one.
    pub fn reduce(&self, combine: impl Fn(V, V) -> V + Shared) -> WindowedTable<'a, K, V> {
        self.fold("reduce", reducing(combine))
    }

    /// Folds each window's values into an aggregate, which starts as `initial`.
    pub fn aggregate<A: Data + Sync>(
        &self,
        initial: A,
        add: impl Fn(A, V) -> A + Shared,
    ) -> WindowedTable<'a, K, A> {
        self.fold("aggregate", folding(initial, add))
    }

    fn fold<A: Data>(&self, kind: &'static str, fold: impl Fold<V, A>) -> WindowedTable<'a, K, A> {
        match self.windows.advance {
            Some(advance) => fixed::aggregate(self, kind, advance, fold),
            None => sliding::aggregate(self, kind, fold),
        }
    }
}

impl<'a, K: Data, V: Data> WindowedStream<'a, K, V, Sessions> {
    /// How many records each session has.
    pub fn count(&self) -> WindowedTable<'a, K, u64> {
        session::aggregate(self, "count", counting, summing)
    }

    /// Combines each session's values into one.
    pub fn reduce(&self, combine: impl Fn(V, V) -> V + Shared) -> WindowedTable<'a, K, V> {
        let fold = reducing(combine);
        session::aggregate(self, "reduce", fold.clone(), fold)
    }

    /// Folds each session's values into an aggregate, which starts as `initial`. The sessions that a record joins
    /// are first folded into that with `merge`, earliest first.
    pub fn aggregate<A: Data + Sync>(
        &self,
        initial: A,
        add: impl Fn(A, V) -> A + Shared,
        merge: impl Fn(A, A) -> A + Shared,
    ) -> WindowedTable<'a, K, A> {
        session::aggregate(self, "aggregate", folding(initial.clone(), add), folding(initial, merge))
    }
}

impl<'a, K: Data, A: Data> WindowedTable<'a, K, A> {
    /// See [`Table::named`].
    pub fn named(self, name: &str) -> Self {
        WindowedTable { table: self.table.named(name), ..self }
    }

    /// See [`Stream::threads`].
    pub fn threads(self, count: usize) -> Self {
        WindowedTable { table: self.table.threads(count), ..self }
    }

    /// Each window's aggregate, once, when the window closes.
    pub fn final_results(&self) -> Stream<'a, Windowed<K>, A> {
        self.finals.clone()
    }
}

impl<'a, K, A> Deref for WindowedTable<'a, K, A> {
    type Target = Table<'a, Windowed<K>, A>;

    fn deref(&self) -> &Self::Target {
        &self.table
    }
}

/// An operator's input, which is in place; the operator; and its output.
type Parts<'a, K, V, A> = (Stream<'a, K, V>, Operator<K, V, A>, WindowedTable<'a, K, A>);

/// What the operators of all kinds of window have.
#[derive(Clone)]
struct Operator<K, V, A> {
    node: NodeId,
    state: StateId,
    clock: ClockId,
    publisher: Publisher<Windowed<K>, A>,
    finals: Arc<Port<Windowed<K>, A>>,
    late: Arc<Port<K, V>>,
}

impl<K: Data, V: Data, A: Data> Operator<K, V, A> {
    fn turn_away(&self, cx: &mut Context<'_>, record: Record<K, V>) -> Outcome {
        cx.count_late();
        self.late.emit(cx, record)
    }

    /// Takes the key and the aggregate as they are stored.
    fn conclude(&self, cx: &mut Context<'_>, key: &[u8], window: Window, stored: &[u8]) -> Outcome {
        if !self.finals.is_used() {
            return Ok(());
        }
        let (value, time) = unstamp(stored)?;
        self.finals.emit(cx, Record { key: Windowed { key: crate::data::decode(key)?, window }, value, time })
    }
}
