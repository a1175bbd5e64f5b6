//! Windows whose bounds follow the records. They are stored by key and then end, with timers beside them.

use super::{Operator, Window, Windowed};
use crate::data::KeyGroup;
use crate::dsl::Builder;
use crate::dsl::rows::{Page, Rows, Stamped, page_of};
use crate::engine::Context;
use crate::error::Outcome;
use crate::state::{Entry, Key, Limit, Reader, Space, StateId, Value, read_time, unstamp};
use crate::topology::TimerId;
use crate::{Data, data};

const WINDOWS: u8 = 0;
const CLOSING: u8 = 1;
const EXPIRING: u8 = 2;

#[derive(Clone, Copy)]
pub(super) struct Stored(pub StateId);

impl Stored {
    /// `key` is encoded.
    pub fn place(self, reader: &(impl Reader + ?Sized), key: &[u8], window: Window) -> Key {
        reader
            .key(Space(self.0, WINDOWS))
            .bytes(key)
            .time(window.end)
            .time(window.start)
            .grouped(reader.group())
    }

    /// A key's windows that end within `ends`, in that order.
    pub fn ending<A: Data>(
        self,
        reader: &mut (impl Reader + ?Sized),
        key: &[u8],
        ends: std::ops::Range<i64>,
        limit: Limit,
    ) -> Outcome<Vec<(Window, Stamped<A>)>> {
        let start = reader.key(Space(self.0, WINDOWS)).bytes(key);
        let entries = reader.scan(&start.clone().time(ends.start), &start.time(ends.end), limit)?;
        entries.iter().map(|entry| Ok((window_of(entry), unstamp(&entry.value)?))).collect()
    }
}

fn window_of(Entry { key, .. }: &Entry) -> Window {
    let (end, rest) = read_time(&key[key.len() - KeyGroup::BYTES - 16..]);
    Window { start: read_time(rest).0, end }
}

/// Closes each window, and later removes it.
#[derive(Clone, Copy)]
pub(super) struct Closer(TimerId);

impl Closer {
    /// Both delays count from a window's end.
    pub fn new<K: Data, V: Data, A: Data>(
        builder: &Builder,
        operator: &Operator<K, V, A>,
        close: i64,
        expire: i64,
    ) -> Closer {
        let (operator, stored, clock) = (operator.clone(), Stored(operator.state), operator.clock);
        let expiry = builder.timer(Space(stored.0, EXPIRING), clock, expire, move |cx, entry| {
            let (window, key) = parse_timer(entry);
            cx.set(stored.place(cx, key, window), None)
        });
        let closing = builder.timer(Space(stored.0, CLOSING), clock, close, move |cx, entry| {
            let (window, key) = parse_timer(entry);
            let Some(value) = cx.get(&stored.place(cx, key, window))?.map(Value::from_slice) else {
                return Ok(());
            };
            operator.conclude(cx, key, window, &value)
        });
        builder.tidy_after(closing, move |cx, entry| match parse_timer(entry) {
            (window, key) if expire > close => {
                cx.schedule(expiry, window.end, &timer_tail(key, window), Value::new())
            }
            (window, key) => cx.set(stored.place(cx, key, window), None),
        });
        Closer(closing)
    }

    pub fn watch(self, cx: &mut Context<'_>, key: &[u8], window: Window) -> Outcome {
        cx.schedule(self.0, window.end, &timer_tail(key, window), Value::new())
    }

    pub fn forget(self, cx: &mut Context<'_>, key: &[u8], window: Window) -> Outcome {
        cx.cancel(self.0, window.end, &timer_tail(key, window))
    }
}

fn timer_tail(key: &[u8], window: Window) -> Key {
    Key::default().time(window.start).bytes(key)
}

fn parse_timer(entry: &Entry) -> (Window, &[u8]) {
    let (end, rest) = read_time(entry.key.middle());
    let (start, key) = read_time(rest);
    (Window { start, end }, key)
}

impl<K: Data, A: Data> Rows<Windowed<K>, A> for Stored {
    fn get(
        &self,
        reader: &mut dyn Reader,
        Windowed { key, window }: &Windowed<K>,
    ) -> Outcome<Option<Stamped<A>>> {
        let place = self.place(reader, &Key::default().data(key)?, *window);
        reader.get(&place)?.map(unstamp).transpose()
    }

    fn page(&self, reader: &mut dyn Reader, cursor: &mut Key) -> Outcome<Option<Page<Windowed<K>, A>>> {
        page_of(reader, (Space(self.0, WINDOWS), Space(self.0, WINDOWS)), cursor, |entry: &Entry| {
            Ok((
                Windowed { key: data::decode(entry.key.middle())?, window: window_of(entry) },
                unstamp(&entry.value)?,
            ))
        })
    }

    fn windows(
        &self,
        reader: &mut dyn Reader,
        Windowed { key, .. }: &Windowed<K>,
    ) -> Outcome<Option<Page<Windowed<K>, A>>> {
        let all = self.ending(reader, &Key::default().data(key)?, 0..i64::MAX, Limit::NONE)?;
        Ok(Some(all.into_iter().map(|(window, row)| (Windowed { key: key.clone(), window }, row)).collect()))
    }
}
