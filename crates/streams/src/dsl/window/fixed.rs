//! Tumbling and hopping windows. Their entries are keyed by start and then key, so each is its own timer.

use super::{Window, Windowed, WindowedStream, WindowedTable, Windows};
use crate::dsl::aggregate::Fold;
use crate::dsl::rows::{Page, Rows, Stamped, page_of};
use crate::error::Outcome;
use crate::state::{Entry, Key, Limit, PREFIX_BYTES, Reader, Space, StateId, read_time, unstamp};
use crate::{Data, data};

const OPEN: u8 = 0;
/// Those that are kept for queries.
const CLOSED: u8 = 1;

pub(super) fn aggregate<'a, K: Data, V: Data, A: Data>(
    stream: &WindowedStream<'a, K, V, Windows>,
    kind: &'static str,
    advance: i64,
    fold: impl Fold<V, A>,
) -> WindowedTable<'a, K, A> {
    let Windows { size, grace, retention, .. } = stream.windows;
    let (input, operator, result) =
        stream.assemble((kind, stream.windows.describe(), size + grace), |state| Stored { state, size });
    let (open, closed, clock) = (Space(operator.state, OPEN), Space(operator.state, CLOSED), operator.clock);

    let expiry = input.builder.timer(closed, clock, size + grace + retention, |_, _| Ok(()));
    let closer = operator.clone();
    let closing = input.builder.timer(open, clock, size + grace, move |cx, entry| {
        let (start, key) = read_time(entry.key.middle());

        closer.conclude(cx, key, Window { start, end: start + size }, &entry.value)
    });
    if retention > 0 {
        input.builder.tidy_after(closing, move |cx, entry| {
            let (start, key) = read_time(entry.key.middle());
            cx.schedule(expiry, start, key, entry.value.clone())
        });
    }

    input.feed(operator.node, move |cx, record| {
        let first_open = record.time.max(cx.time(clock) - grace) - size + 1;
        let first = (first_open.max(0) + advance - 1) / advance * advance;
        if first > record.time {
            return operator.turn_away(cx, record);
        }
        let (encoded, count) = (Key::default().data(&record.key)?, (record.time - first) / advance + 1);
        let copies = std::iter::repeat_n((record.key, record.value), count as usize);
        for (start, (key, value)) in (first..).step_by(advance as usize).zip(copies) {
            let place = cx.key(open).time(start).bytes(&encoded).grouped(cx.group);
            let old = cx.get(&place)?.map(unstamp).transpose()?;
            cx.wake(closing, start);
            let key = Windowed { key, window: Window { start, end: start + size } };
            operator.publisher.update(cx, (place, old), (key, record.time), |old| fold(old, value))?;
        }
        Ok(())
    });
    result
}

struct Stored {
    state: StateId,
    size: i64,
}

impl Stored {
    fn window(&self, start: i64) -> Window {
        Window { start, end: start.saturating_add(self.size) }
    }

    fn read<K: Data, A: Data>(
        &self,
        reader: &mut dyn Reader,
        tag: u8,
        key: &K,
        start: i64,
    ) -> Outcome<Option<Stamped<A>>> {
        let place = reader.key(Space(self.state, tag)).time(start).data(key)?.grouped(reader.group());
        reader.get(&place)?.map(unstamp).transpose()
    }
}

impl<K: Data, A: Data> Rows<Windowed<K>, A> for Stored {
    fn get(
        &self,
        reader: &mut dyn Reader,
        Windowed { key, window }: &Windowed<K>,
    ) -> Outcome<Option<Stamped<A>>> {
        if *window != self.window(window.start) {
            return Ok(None);
        }
        let open = self.read(reader, OPEN, key, window.start)?;
        if open.is_some() { Ok(open) } else { self.read(reader, CLOSED, key, window.start) }
    }

    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<Windowed<K>, A>>> {
        page_of(reader, (Space(self.state, OPEN), Space(self.state, CLOSED)), cursor, |entry: &Entry| {
            let (start, key) = read_time(entry.key.middle());
            Ok((Windowed { key: data::decode(key)?, window: self.window(start) }, unstamp(&entry.value)?))
        })
    }

    /// Hops from each start that any key has to the next.
    fn windows(
        &self,
        reader: &mut dyn Reader,
        Windowed { key, .. }: &Windowed<K>,
    ) -> Outcome<Option<Page<Windowed<K>, A>>> {
        let mut found = Vec::new();
        for tag in [CLOSED, OPEN] {
            let space = reader.key(Space(self.state, tag));
            let (mut from, end) = (space.clone(), space.clone().past());
            while let Some(entry) = reader.scan(&from, &end, Limit::ONE)?.pop() {
                let (start, _) = read_time(&entry.key[PREFIX_BYTES..]);
                let row = |row| (Windowed { key: key.clone(), window: self.window(start) }, row);
                found.extend(self.read(reader, tag, key, start)?.map(row));
                from = space.clone().time(start + 1);
            }
        }
        Ok(Some(found))
    }
}
