//! What an operator can reach while it handles one record or timer.

use kasen_client::{Header, Offset};

use super::outbox::{Draft, check_size};
use super::{Committed, Input, Lane, Site};
use crate::data::KeyGroup;
use crate::error::{Fault, Outcome};
use crate::state::{Cache, Entry, Key, Limit, Reader, Space, Value};
use crate::topology::{ClockId, NodeId, SinkId, TimerId};
use crate::{Error, Origin, Result, report};

/// With what an operator adds, it must stay below fjall's limit of 64 KiB.
pub(crate) const MAX_KEY_BYTES: usize = 60 << 10;

pub(crate) struct Context<'a> {
    pub(super) site: &'a Site,
    pub(super) lane: &'a mut Lane,
    pub(super) cache: &'a mut Cache,
    pub(super) input: Option<&'a Input>,
    pub group: KeyGroup,
}

pub(crate) fn check_key(key: &Key) -> Outcome {
    if key.len() <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(Fault::Record(format!("a key of {} bytes exceeds the limit of 60 KiB for state", key.len()).into()))
}

impl<'a> Context<'a> {
    /// Runs `work` as the operator `node`. After a failure, the lane still says which operator it was.
    #[inline]
    pub fn within(&mut self, node: NodeId, work: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        self.check_fan_out()?;
        self.lane.meters[node].records += 1;
        let caller = self.lane.turn_to(node);
        work(self)?;
        self.lane.turn_to(caller);
        Ok(())
    }

    #[inline]
    fn check_fan_out(&self) -> Outcome {
        if self.lane.outbox.bytes() + self.cache.bytes() <= self.lane.ceiling {
            return Ok(());
        }
        Err(self.overflow())
    }

    #[cold]
    fn overflow(&self) -> Fault {
        let place = self
            .origin(0)
            .position
            .map(|(partition, offset)| format!(", at offset {offset} of {partition},"));
        let (place, limit) = (place.unwrap_or_default(), self.site.job.config.max_fan_out_bytes);
        Error::Config(format!("one record{place} leads to more than the {limit} bytes that it may")).into()
    }

    fn headers(&self) -> &'a [Header] {
        self.input.map_or(&[], |input| &input.headers)
    }

    pub fn origin(&self, time: i64) -> Origin<'a> {
        let position = self.input.map(|input| (&self.site.partitions[input.source], Offset(input.offset)));
        Origin { time, position, headers: self.headers() }
    }

    pub fn is_stateful(&self) -> bool {
        self.site.stage().is_stateful
    }

    pub fn lane_number(&self) -> usize {
        self.lane.number
    }

    /// Rises with each call for one key, across restarts too.
    pub fn next_serial(&mut self) -> u64 {
        self.lane.serial += 1;
        self.lane.serial
    }

    pub fn count_late(&mut self) {
        self.lane.meters[self.lane.node].late += 1;
        if self.site.job.config.warns_of_late {
            report::warn("it is late, and its window has closed; a longer grace period would take it");
        }
    }

    pub fn partitions_of(&self, sink: SinkId) -> i32 {
        self.site.job.outputs[sink].partitions
    }

    pub fn draft(&mut self) -> Draft<'_> {
        Draft {
            headers: self.headers(),
            outbox: &mut self.lane.outbox,
            site: self.site,
            key: None,
            value: None,
        }
    }

    pub fn global(&self, index: usize) -> Committed {
        Committed::of_global(&self.site.job, index).expect("global tables are loaded before tasks run")
    }

    /// `None` deletes.
    pub fn set(&mut self, key: Key, value: Option<Value>) -> Outcome {
        self.check(&key, value.as_ref())?;
        Ok(self.cache.set(key, value)?)
    }

    /// Like `set`, for a key that has never been written.
    pub fn insert(&mut self, key: Key, value: Value) -> Outcome {
        self.check(&key, Some(&value))?;
        self.cache.insert(key, value);
        Ok(())
    }

    fn check(&self, key: &Key, value: Option<&Value>) -> Outcome {
        check_key(key).and_then(|()| self.check_fan_out())?;
        check_size(
            "an entry of state",
            key.len() + value.map_or(0, Value::len),
            self.site.job.config.max_record_bytes,
        )
    }

    pub fn time(&self, clock: ClockId) -> i64 {
        self.lane.times[clock]
    }

    /// Notes that the timer's space has an entry for `time`.
    pub fn wake(&mut self, timer: TimerId, time: i64) {
        self.lane.wake(self.site, timer, time);
    }

    pub fn schedule(&mut self, timer: TimerId, time: i64, tail: &[u8], value: Value) -> Outcome {
        self.wake(timer, time);
        self.set(self.timer_key(timer, time, tail), Some(value))
    }

    pub fn cancel(&mut self, timer: TimerId, time: i64, tail: &[u8]) -> Outcome {
        self.set(self.timer_key(timer, time, tail), None)
    }

    fn timer_key(&self, timer: TimerId, time: i64, tail: &[u8]) -> Key {
        self.key(self.site.job.graph.timers[timer].space).time(time).bytes(tail).grouped(self.group)
    }
}

impl Reader for Context<'_> {
    fn key(&self, space: Space) -> Key {
        self.site.job.graph.key(space)
    }

    fn group(&self) -> KeyGroup {
        self.group
    }

    fn get(&mut self, key: &Key) -> Result<Option<&[u8]>> {
        if key.len() > MAX_KEY_BYTES { Ok(None) } else { self.cache.get(key) }
    }

    fn scan(&mut self, from: &Key, to: &Key, limit: Limit) -> Result<Vec<Entry>> {
        if from.len() > MAX_KEY_BYTES { Ok(Vec::new()) } else { self.cache.scan(from, to, limit) }
    }
}
