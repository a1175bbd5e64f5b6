//! Operators of the application's own, with stores and timers.

use std::marker::PhantomData;
use std::sync::Arc;

use super::port::{Port, Record};
use super::rows::{Plain, Rows};
use super::{Origin, Shared, Stream, View};
use crate::engine::{Context, check_time};
use crate::error::{Fault, Outcome};
use crate::state::{Entry, Key, Limit, Reader, Space, StateId, Value, read_time, stamp, unstamp};
use crate::topology::{ClockId, Drive, NodeId, TimerId};
use crate::{BoxError, Data, data};

type Result<T = ()> = std::result::Result<T, BoxError>;

/// An operator with stores and timers, which belong to the key in hand.
///
/// It cannot change itself: whatever must last goes into a store, and so is committed with the output.
pub trait Processor<K, V>: Send + Sync + 'static {
    /// The values that it emits.
    type Output: Clone + 'static;

    /// Takes one record. An error is dealt with as [`OnError`](crate::OnError) says.
    fn process(&self, context: &mut ProcessorContext<'_, '_, K, Self::Output>, value: V) -> Result;

    /// Called once for each timer that it has set, before any record that takes the time further.
    fn on_timer(&self, _context: &mut ProcessorContext<'_, '_, K, Self::Output>, _timer: Timer) -> Result {
        Ok(())
    }
}

/// A moment, in milliseconds since 1970. A key has at most one timer for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Fires when the operator's event time reaches it.
    EventTime(i64),
    /// Fires when the wall clock does, or as soon after as the application runs.
    WallClock(i64),
}

/// Holds one `T` for each key.
pub struct ValueStore<T>(Plain, PhantomData<fn() -> T>);

/// Holds a map from `E` to `T` for each key, whose entries are read and written singly.
pub struct MapStore<E, T>(Space, PhantomData<fn() -> (E, T)>);

/// Makes a processor's stores.
pub struct Stores<'a, K> {
    input: Stream<'a, K, ()>,
    node: NodeId,
}

impl<K: Data> Stores<'_, K> {
    /// A store of single values. Its name must differ from those of the processor's other stores.
    pub fn value<T: Data>(&self, name: &str) -> ValueStore<T> {
        ValueStore(Plain(self.state::<T>(name, "a store of values")), PhantomData)
    }

    /// A store of maps.
    pub fn map<E: Data, T: Data>(&self, name: &str) -> MapStore<E, T> {
        let kind = format!("a store of maps by {}", crate::layout::Shape::of::<E>());
        MapStore(Space(self.state::<T>(name, &kind), 0), PhantomData)
    }

    /// A handle for [`Application::get`](crate::Application::get) and the like.
    pub fn view<T: Data>(&self, store: &ValueStore<T>) -> View<K, T> {
        View::new(Arc::new(store.0), self.input.place())
    }

    fn state<T: Data>(&self, name: &str, kind: &str) -> StateId {
        self.input.builder.check_name("a store's name", name);
        self.input.state::<T>(self.node, format!("-{name}"), kind.into())
    }
}

/// What all calls to one processor share.
struct Wiring<K, O> {
    out: Arc<Port<K, O>>,
    state: StateId,
    event_clock: ClockId,
    wall_clock: ClockId,
    /// That for the wall clock follows it.
    event_timer: TimerId,
}

/// A processor's access to the key in hand.
pub struct ProcessorContext<'a, 'b, K, O> {
    cx: &'a mut Context<'b>,
    wiring: &'a Wiring<K, O>,
    key: K,
    time: i64,
}

fn boxed<T>(outcome: Outcome<T>) -> Result<T> {
    outcome.map_err(Fault::into_boxed)
}

impl<K: Data, O: Clone> ProcessorContext<'_, '_, K, O> {
    /// The record's key, or the timer's.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The record's time, or the timer's.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// Where the record came from.
    pub fn origin(&self) -> Origin<'_> {
        self.cx.origin(self.time)
    }

    /// How far event time has come here. It is negative until something has moved it.
    pub fn event_time(&self) -> i64 {
        self.cx.time(self.wiring.event_clock)
    }

    /// The wall clock, as it was read before this batch of records.
    pub fn wall_clock(&self) -> i64 {
        self.cx.time(self.wiring.wall_clock)
    }

    /// Passes a value on, with the key and the time in hand. Return its error: what follows has failed.
    pub fn emit(&mut self, value: O) -> Result {
        boxed(self.wiring.out.emit(self.cx, Record { key: self.key.clone(), value, time: self.time }))
    }

    /// The key's value in a store.
    pub fn get<T: Data>(&mut self, store: &ValueStore<T>) -> Result<Option<T>> {
        Ok(boxed(store.0.get(self.cx, &self.key))?.map(|(value, _)| value))
    }

    /// Sets the key's value in a store. `None` deletes it.
    pub fn set<T: Data>(&mut self, store: &ValueStore<T>, value: Option<&T>) -> Result {
        self.write(store.0.key(self.cx, &self.key), value)
    }

    /// One entry of the key's map.
    pub fn get_entry<E: Data, T: Data>(&mut self, store: &MapStore<E, T>, entry: &E) -> Result<Option<T>> {
        let place = boxed(self.place(store.0, entry))?;
        Ok(boxed(self.cx.get(&place)?.map(unstamp).transpose())?.map(|(value, _)| value))
    }

    /// Sets one entry of the key's map. `None` deletes it.
    pub fn set_entry<E: Data, T: Data>(
        &mut self,
        store: &MapStore<E, T>,
        entry: &E,
        value: Option<&T>,
    ) -> Result {
        self.write(self.place(store.0, entry), value)
    }

    /// The key's whole map. Unsigned numbers come in order, and other entries in none that is promised.
    pub fn entries<E: Data, T: Data>(&mut self, store: &MapStore<E, T>) -> Result<Vec<(E, T)>> {
        let start = boxed(self.cx.key(store.0).data(&self.key))?;
        let parse = |entry: Entry| Ok((data::decode(&entry.key[start.len()..])?, unstamp(&entry.value)?.0));
        boxed(self.cx.scan(&start, &start.clone().past(), Limit::NONE)?.into_iter().map(parse).collect())
    }

    /// Has [`Processor::on_timer`] called for this key. A timer that is due already fires after this call's record.
    pub fn set_timer(&mut self, timer: Timer) -> Result {
        let (place, id, time) = boxed(self.timer(timer))?;
        self.cx.wake(id, time);
        boxed(self.cx.set(place, Some(Value::new())))
    }

    /// Undoes [`set_timer`](Self::set_timer), if the timer has not fired.
    pub fn cancel_timer(&mut self, timer: Timer) -> Result {
        let (place, ..) = boxed(self.timer(timer))?;
        boxed(self.cx.set(place, None))
    }

    fn timer(&self, timer: Timer) -> Outcome<(Key, TimerId, i64)> {
        let (Timer::EventTime(time) | Timer::WallClock(time)) = timer;
        let kind = u8::from(matches!(timer, Timer::WallClock(_)));
        let place = self.cx.key(Space(self.wiring.state, kind)).time(check_time(time)?).data(&self.key)?;
        Ok((place.grouped(self.cx.group), self.wiring.event_timer + usize::from(kind), time))
    }

    fn place<E: Data>(&self, space: Space, entry: &E) -> Outcome<Key> {
        Ok(self.cx.key(space).data(&self.key)?.data(entry)?.grouped(self.cx.group))
    }

    fn write<T: Data>(&mut self, place: Outcome<Key>, value: Option<&T>) -> Result {
        let value = boxed(value.map(|value| stamp(value, self.time)).transpose())?;
        boxed(place.and_then(|place| self.cx.set(place, value)))
    }
}

impl<'a, K: Data, V: Data> Stream<'a, K, V> {
    /// Adds the processor that `make` returns. Its output keeps the keys.
    pub fn process<P: Processor<K, V>>(
        &self,
        make: impl FnOnce(&Stores<'a, K>) -> P,
    ) -> Stream<'a, K, P::Output> {
        let (builder, node) = (self.builder, self.builder.node("process", ""));
        let input = self.in_place(node);
        let processor = Arc::new(make(&Stores { input: input.output(node), node }));
        let output = input.output(node);
        let wiring = Arc::new(Wiring {
            out: output.port.clone(),
            state: input.state::<()>(node, String::new(), "a processor's timers".into()),
            // The wall clock moves first, so that it is right while event time's timers fire.
            wall_clock: builder.clock(node, "wall", Drive::Wall),
            event_clock: builder.event_clock(node, &input.timing),
            event_timer: builder.graph().timers.len(),
        });
        let kinds = [
            (wiring.event_clock, Timer::EventTime as fn(i64) -> Timer),
            (wiring.wall_clock, Timer::WallClock),
        ];
        for (tag, (clock, timer)) in (0..).zip(kinds) {
            builder.timer(
                Space(wiring.state, tag),
                clock,
                0,
                on_timer(processor.clone(), wiring.clone(), timer),
            );
        }
        input.feed(node, move |cx, Record { key, value, time }| {
            Ok(processor.process(&mut ProcessorContext { cx, wiring: &wiring, key, time }, value)?)
        });
        output
    }
}

fn on_timer<K: Data, V, P: Processor<K, V>>(
    processor: Arc<P>,
    wiring: Arc<Wiring<K, P::Output>>,
    timer: fn(i64) -> Timer,
) -> impl Fn(&mut Context<'_>, &Entry) -> Outcome + Shared {
    move |cx, entry| {
        let (time, key) = read_time(entry.key.middle());
        let key = data::decode(key)?;
        Ok(processor.on_timer(&mut ProcessorContext { cx, wiring: &wiring, key, time }, timer(time))?)
    }
}
