//! Two streams joined within a window of time.
//!
//! Each side's records are stored by segment of time, key, time and arrival, so that a segment expires as one range.

use std::sync::Arc;
use std::time::Duration;

use super::{Joiner, Kind, inner, left};
use crate::config::millis;
use crate::dsl::port::{Port, Record};
use crate::dsl::{Shared, Stream};
use crate::engine::Context;
use crate::error::Outcome;
use crate::state::{Key, Limit, PREFIX_BYTES, Reader, Space, Value, read_time};
use crate::topology::{ClockId, Drive, TimerId, Timing};
use crate::{Data, data};

/// Shorter segments would only add scans.
const MIN_SEGMENT: i64 = 100;

/// How far apart in time two records may be, and still be joined.
#[derive(Clone, Copy, Debug)]
pub struct JoinWindow {
    before: i64,
    after: i64,
    grace: i64,
    is_eager: bool,
}

impl JoinWindow {
    /// At most `distance`, either way.
    pub fn within(distance: Duration) -> JoinWindow {
        JoinWindow::between(distance, distance)
    }

    /// The right record lies from `before` the left one to `after` it.
    pub fn between(before: Duration, after: Duration) -> JoinWindow {
        JoinWindow { before: millis(before), after: millis(after), grace: 0, is_eager: false }
    }

    /// How much longer records are kept for matches that arrive out of order. Default: not at all.
    pub fn grace(self, grace: Duration) -> JoinWindow {
        JoinWindow { grace: millis(grace), ..self }
    }

    /// Left and outer joins emit a record without a match at once, and again with each that follows. By default
    /// they wait until none can come.
    pub fn eager(self) -> JoinWindow {
        JoinWindow { is_eager: true, ..self }
    }

    /// How long a side keeps a record.
    fn retention(&self) -> i64 {
        (self.before + self.after + self.grace).max(1)
    }

    fn segment(&self) -> i64 {
        (self.before + self.after).max(self.grace / 4).max(MIN_SEGMENT)
    }
}

impl<'a, K: Data, V: Data> Stream<'a, K, V> {
    /// A record for each pair that has the same key, and lies within the window.
    pub fn join<W: Data, J: Clone + 'static>(
        &self,
        other: &Stream<'a, K, W>,
        window: JoinWindow,
        join: impl Fn(V, W) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.join_within(other, window, Kind::Inner, inner(join))
    }

    /// Like [`join`](Self::join), and also a record for each of this stream's that finds no match.
    pub fn left_join<W: Data, J: Clone + 'static>(
        &self,
        other: &Stream<'a, K, W>,
        window: JoinWindow,
        join: impl Fn(V, Option<W>) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.join_within(other, window, Kind::Left, left(join))
    }

    /// Like [`join`](Self::join), and also a record for each of either stream's that finds no match.
    pub fn outer_join<W: Data, J: Clone + 'static>(
        &self,
        other: &Stream<'a, K, W>,
        window: JoinWindow,
        join: impl Fn(Option<V>, Option<W>) -> J + Shared,
    ) -> Stream<'a, K, J> {
        self.join_within(other, window, Kind::Outer, join)
    }

    fn join_within<W: Data, J: Clone + 'static>(
        &self,
        other: &Stream<'a, K, W>,
        window: JoinWindow,
        kind: Kind,
        join: impl Joiner<V, W, J>,
    ) -> Stream<'a, K, J> {
        let (builder, JoinWindow { before, after, grace, is_eager }) = (self.builder, window);
        let detail = format!("from {before} ms before to {after} ms after with {grace} ms of grace");
        let node = builder.node(kind.name(), &detail);
        let lefts = match &other.placement {
            Some(place) if self.placement.is_none() => self.beside(place, node, "left-repartition"),
            _ => self.in_place(node),
        };
        let rights = other.beside(lefts.place(), node, "right-repartition");
        let timing = lefts.timing.with(&rights.timing);
        let clock = builder.event_clock(node, &timing);
        let mut output = rights.output(node);
        let waits = kind != Kind::Inner && !is_eager;
        output.timing = timing.delayed(if waits { before.max(after) + grace } else { 0 });

        let kind_of = |side| format!("the {side} side of a {} {detail}", kind.name());
        let side = |state, label, own: &Timing, reach: (i64, i64), is_kept, tag| {
            // A watermark says nothing of records at its very time.
            let drive = Drive::Events { newest_of: own.sources.clone(), watermark: timing.delayed(1) };
            let (records, clock) = (Space(state, 0), builder.clock(node, label, drive));
            let expiry = builder.timer(records, clock, window.segment() + window.retention(), |_, _| Ok(()));
            Side { records, clock, expiry, reach, is_kept, tag }
        };
        let states = [
            rights.state::<V>(node, "-left".into(), kind_of("left")),
            rights.state::<W>(node, "-right".into(), kind_of("right")),
        ];
        let left = side(states[0], "left", &lefts.timing, (before, after), kind.keeps_left(), LEFT);
        let right = side(states[1], "right", &rights.timing, (after, before), kind.keeps_right(), RIGHT);

        let (join, out) = (Arc::new(join), output.port.clone());
        let unmatched = waits.then(|| {
            let (join, out) = (join.clone(), out.clone());
            let release = move |cx: &mut Context<'_>, time, tail: &[u8], stored: &[u8]| {
                let value = match tail[0] {
                    LEFT => join(Some(data::decode(stored)?), None),
                    _ => join(None, Some(data::decode(stored)?)),
                };
                out.emit(cx, Record { key: data::decode(&tail[1..])?, value, time })
            };
            Unmatched::new(builder, states[0], clock, window, release)
        });
        let (operator, flipped) = (Operator { window, clock, unmatched }, join.clone());
        lefts.feed(node, operator.side(left, right, out.clone(), move |own, other| join(Some(own), other)));
        rights.feed(node, operator.side(right, left, out, move |own, other| flipped(other, Some(own))));
        output
    }
}

/// At the same time, right records are released first, as in Kafka Streams.
const RIGHT: u8 = 0;
const LEFT: u8 = 1;

#[derive(Clone, Copy)]
struct Side {
    records: Space,
    /// Moves with this side's records alone, and decides which of them are still kept.
    clock: ClockId,
    expiry: TimerId,
    /// How far before and after one of its records a match may lie.
    reach: (i64, i64),
    is_kept: bool,
    tag: u8,
}

/// The records that wait to be emitted alone, by time, side, key and arrival.
///
/// Where the sides wait for different lengths, all first wait for the shorter. That releases them in order of time.
#[derive(Clone, Copy)]
struct Unmatched {
    shorter: TimerId,
    longer: Option<TimerId>,
}

impl Unmatched {
    fn new(
        builder: &crate::Builder,
        state: crate::state::StateId,
        clock: ClockId,
        JoinWindow { before, after, grace, .. }: JoinWindow,
        release: impl Fn(&mut Context<'_>, i64, &[u8], &[u8]) -> Outcome + Shared + Clone,
    ) -> Unmatched {
        let delay = move |tag: u8| grace + 1 + if tag == LEFT { after } else { before };
        let release_later = release.clone();
        let longer = (before != after).then(|| {
            builder.timer(Space(state, 2), clock, delay(LEFT).max(delay(RIGHT)), move |cx, entry| {
                let (time, tail) = read_time(entry.key.middle());
                release_later(cx, time, tail, &entry.value)
            })
        });
        let shorter =
            builder.timer(Space(state, 1), clock, delay(LEFT).min(delay(RIGHT)), move |cx, entry| {
                let (time, tail) = read_time(entry.key.middle());
                match longer.filter(|_| time + delay(tail[0]) > cx.time(clock)) {
                    Some(longer) => cx.schedule(longer, time, tail, entry.value.clone()),
                    None => release(cx, time, tail, &entry.value),
                }
            });
        Unmatched { shorter, longer }
    }
}

#[derive(Clone, Copy)]
struct Operator {
    window: JoinWindow,
    /// Moves with the records of both sides.
    clock: ClockId,
    unmatched: Option<Unmatched>,
}

impl Operator {
    fn side<K: Data, V: Data, W: Data, J: Clone + 'static>(
        self,
        own: Side,
        other: Side,
        out: Arc<Port<K, J>>,
        join: impl Fn(V, Option<W>) -> J + Shared,
    ) -> impl Fn(&mut Context<'_>, Record<K, V>) -> Outcome + Shared {
        let (segment, retention) = (self.window.segment(), self.window.retention());
        let waiting = |tag: u8, key: &[u8], arrival: &[u8]| Key::new(&[tag]).bytes(key).bytes(arrival);
        move |cx, Record { key, value, time }| {
            let encoded = Key::default().data(&key)?;
            let (first, last) =
                ((time - own.reach.0).max(cx.time(other.clock) - retention + 1).max(0), time + own.reach.1);
            let mut is_matched = false;
            for start in (first / segment * segment..=last).step_by(segment as usize) {
                let records = cx.key(other.records).time(start).bytes(&encoded);
                for entry in cx.scan(&records.clone().time(first), &records.time(last + 1), Limit::NONE)? {
                    let (other_time, arrival) = read_time(&entry.key[PREFIX_BYTES + 8 + encoded.len()..]);
                    if let Some(Unmatched { shorter, longer }) = self.unmatched.filter(|_| other.is_kept) {
                        let tail = waiting(other.tag, &encoded, &arrival[..8]);
                        longer
                            .into_iter()
                            .chain([shorter])
                            .try_for_each(|timer| cx.cancel(timer, other_time, &tail))?;
                    }
                    let joined = join(value.clone(), Some(data::decode(&entry.value)?));
                    out.emit(cx, Record { key: key.clone(), value: joined, time: time.max(other_time) })?;
                    is_matched = true;
                }
            }

            let (stored, arrival) =
                (data::encoded(&[], &value, Value::from_slice)?, cx.next_serial().to_be_bytes());
            if own.is_kept && !is_matched {
                // As in Kafka Streams, one that arrives after its window's end does not wait out the grace.
                match self.unmatched.filter(|_| last >= cx.time(self.clock)) {
                    Some(unmatched) => cx.schedule(
                        unmatched.shorter,
                        time,
                        &waiting(own.tag, &encoded, &arrival),
                        stored.clone(),
                    )?,
                    None => out.emit(cx, Record { key, value: join(value, None), time })?,
                }
            }
            if time + retention <= cx.time(own.clock) {
                cx.count_late();
                return Ok(());
            }
            let start = time / segment * segment;
            cx.wake(own.expiry, start);
            cx.insert(
                cx.key(own.records).time(start).bytes(&encoded).time(time).bytes(&arrival).grouped(cx.group),
                stored,
            )
        }
    }
}
