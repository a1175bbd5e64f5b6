//! Sessions.

use super::keyed::{Closer, Stored};
use super::{Sessions, Window, Windowed, WindowedStream, WindowedTable};
use crate::Data;
use crate::dsl::aggregate::Fold;
use crate::dsl::port::Record;
use crate::state::{Key, Limit};

/// Open sessions lie more than a gap apart, so a record can reach no more.
const NEIGHBOURS: Limit = Limit { entries: 2, ..Limit::NONE };

pub(super) fn aggregate<'a, K: Data, V: Data, A: Data>(
    stream: &WindowedStream<'a, K, V, Sessions>,
    kind: &'static str,
    add: impl Fold<V, A>,
    merge: impl Fold<A, A>,
) -> WindowedTable<'a, K, A> {
    let Sessions { gap, grace, retention } = stream.windows;
    let (input, operator, result) = stream.assemble((kind, stream.windows.describe(), gap + grace), Stored);
    let closer = Closer::new(input.builder, &operator, gap + grace + 1, gap + grace + 1 + retention);
    let stored = Stored(operator.state);

    input.feed(operator.node, move |cx, record| {
        let (encoded, time) = (Key::default().data(&record.key)?, record.time);
        let oldest_open_end = cx.time(operator.clock) - gap - grace;
        let mut reached =
            stored.ending::<A>(cx, &encoded, oldest_open_end.max(time - gap)..i64::MAX, NEIGHBOURS)?;
        reached.retain(|(session, _)| session.start <= time + gap);
        let alone = Window { start: time, end: time };
        let widen = |all: Window, (one, _): &(Window, _)| Window {
            start: all.start.min(one.start),
            end: all.end.max(one.end),
        };
        let window = reached.iter().fold(alone, widen);
        if window.end < oldest_open_end {
            return operator.turn_away(cx, record);
        }
        let mut total = None;
        for (session, (value, _)) in reached {
            total = Some(merge(total, value));
            // Kafka Streams deletes a session that keeps its bounds too, unless it is one moment long.
            if window != alone {
                closer.forget(cx, &encoded, session)?;
                let key = Windowed { key: record.key.clone(), window: session };
                let deletion = Record { key, value: None, time: session.end };
                operator.publisher.set(cx, stored.place(cx, &encoded, session), deletion)?;
            }
        }
        closer.watch(cx, &encoded, window)?;
        let row = Record {
            key: Windowed { key: record.key, window },
            value: Some(add(total, record.value)),
            time: window.end,
        };
        operator.publisher.set(cx, stored.place(cx, &encoded, window), row)
    });
    result
}
