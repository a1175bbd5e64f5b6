//! Sliding windows (KIP-450).
//!
//! Records are not kept. A new window holds the same records as a neighbour, give or take the one in hand, and so
//! starts from that neighbour's aggregate.

use super::keyed::{Closer, Stored};
use super::{Window, Windowed, WindowedStream, WindowedTable, Windows};
use crate::Data;
use crate::dsl::aggregate::Fold;
use crate::dsl::port::Record;
use crate::dsl::rows::Stamped;
use crate::state::{Key, Limit};

/// What a record does to the window with this start.
#[derive(Clone, Copy)]
enum Effect {
    /// It is added to a window that exists, at this index among those nearby.
    Join(usize),
    /// A window is made of it, and perhaps of the records of the one at this index.
    Found(i64, Option<usize>),
    /// The window that starts just after it is made, of the records of the one at this index.
    Follow(usize),
}

pub(super) fn aggregate<'a, K: Data, V: Data, A: Data>(
    stream: &WindowedStream<'a, K, V, Windows>,
    kind: &'static str,
    fold: impl Fold<V, A>,
) -> WindowedTable<'a, K, A> {
    let Windows { size, grace, retention, .. } = stream.windows;
    let (input, operator, result) = stream.assemble((kind, stream.windows.describe(), size + grace), Stored);
    // A record that is only just in time looks at windows that closed two sizes ago.
    let closer = Closer::new(input.builder, &operator, grace + 1, grace + 1 + retention.max(2 * size));
    let stored = Stored(operator.state);

    input.feed(operator.node, move |cx, record| {
        let (time, oldest_open_end) = (record.time, cx.time(operator.clock) - grace);
        if time + size < oldest_open_end {
            return operator.turn_away(cx, record);
        }
        let encoded = Key::default().data(&record.key)?;
        let nearby = stored.ending::<A>(cx, &encoded, time - size..time + size + 2, Limit::NONE)?;
        let mut is_taken = false;
        for effect in effects(&nearby, time, size) {
            let (start, base) = match effect {
                Effect::Join(index) => (nearby[index].0.start, Some(index)),
                Effect::Found(start, base) => (start, base),
                Effect::Follow(index) => (time + 1, Some(index)),
            };
            let window = Window { start, end: start + size };
            if window.end < oldest_open_end {
                continue;
            }
            let (value, time) = match (effect, base.map(|index| nearby[index].1.clone())) {
                (Effect::Follow(_), Some(copied)) => copied,
                (Effect::Join(_), Some((old, newest))) => {
                    (fold(Some(old), record.value.clone()), newest.max(time))
                }
                (_, base) => (fold(base.map(|(base, _)| base), record.value.clone()), time),
            };
            is_taken |= !matches!(effect, Effect::Follow(_));
            if !matches!(effect, Effect::Join(_)) {
                closer.watch(cx, &encoded, window)?;
            }
            let row = Record { key: Windowed { key: record.key.clone(), window }, value: Some(value), time };
            operator.publisher.set(cx, stored.place(cx, &encoded, window), row)?;
        }
        if is_taken { Ok(()) } else { operator.turn_away(cx, record) }
    });
    result
}

/// In the order in which Kafka Streams emits them. `nearby` is sorted, and each has its newest record's time.
fn effects<A>(nearby: &[(Window, Stamped<A>)], time: i64, size: i64) -> Vec<Effect> {
    let index_of = |start: i64| nearby.iter().position(|(window, _)| window.start == start);
    let newest = |index: usize| nearby[index].1.1;
    // No window starts before 1970, so the first takes the place of all that would.
    let own_start = (time - size).max(0);
    let (own, is_early) = (index_of(own_start), time < size);
    let later = (0..nearby.len()).filter(|index| (own_start + 1..=time).contains(&nearby[*index].0.start));
    let earlier = nearby.iter().rposition(|(window, _)| window.start < own_start);

    let holds_what_follows = later.clone().next_back().or(own.filter(|_| is_early));
    let follow = holds_what_follows.filter(|index| newest(*index) > time && index_of(time + 1).is_none());
    let previous = earlier.or(own).map(newest).filter(|previous| *previous < time);
    let after_previous = previous
        .map(|previous| previous + 1)
        .filter(|start| index_of(*start).is_none() && start + size >= time);
    let (follow, after_previous) =
        (follow.map(Effect::Follow), after_previous.map(|start| Effect::Found(start, None)));
    let found_own = Effect::Found(own_start, earlier.filter(|index| newest(*index) >= own_start));

    if is_early {
        return later
            .map(Effect::Join)
            .chain(follow)
            .chain(after_previous)
            .chain([own.map_or(found_own, Effect::Join)])
            .collect();
    }
    let joined = later.rev().chain(own).map(Effect::Join);
    match own {
        // A record of the same time has made all the windows already.
        Some(own) if newest(own) >= time => joined.collect(),
        Some(_) => joined.chain(after_previous).chain(follow).collect(),
        None => joined.chain(after_previous).chain([found_own]).chain(follow).collect(),
    }
}
