//! One thread's share of a task: it runs records and timers, each of which takes effect whole or not at all.

use std::time::{Duration, Instant};

use kasen_client::{Header, Offset};

use super::outbox::header_bytes;
use super::{Admitted, Context, Input, NO_TIME, Outbox, Site, contained};
use crate::data::KeyGroup;
use crate::error::{Fault, Outcome};
use crate::report::{self, Reports};
use crate::state::{Cache, Entry, Key, Limit, PREFIX_BYTES, read_time};
use crate::topology::{ClockId, Graph, NodeId, SinkId, TimerId};
use crate::{Error, OnError, RecordError, Result};

/// One record in this many is timed. A prime, so that it falls in with no pattern of the input.
const SAMPLE_EVERY: u32 = 61;
/// More due timers than this are a backlog.
const BACKLOG: Limit = Limit { entries: 4096, bytes: 1 << 20 };
const MAX_CAUSE_BYTES: usize = 1000;
const NEVER: i64 = -NO_TIME;

#[derive(Clone, Copy, Default)]
pub(crate) struct Meter {
    pub records: u64,
    pub busy: Duration,
    pub late: u64,
    pub failed: u64,
}

impl Meter {
    pub fn add(&mut self, other: Meter) {
        self.records += other.records;
        self.busy += other.busy;
        self.late += other.late;
        self.failed += other.failed;
    }
}

pub(crate) struct Lane {
    pub(super) number: usize,
    pub(super) outbox: Outbox,
    /// For each of the topology's clocks.
    pub(super) times: Vec<i64>,
    /// For each of its timers.
    wakes: Vec<Wake>,
    /// Whether some timer may have to fire before the next step.
    pub(super) is_due: bool,
    pub(super) serial: u64,
    /// How large the outbox and the cache may grow with the record in hand.
    pub(super) ceiling: usize,
    pub(super) meters: Vec<Meter>,
    /// The operator that is running.
    pub(super) node: NodeId,
    /// When it began to, if this record is timed.
    stopwatch: Option<Instant>,
    until_sample: u32,
}

/// Where in a timer's space to look next. What lies before is deleted, and slow to scan.
#[derive(Clone)]
struct Wake {
    /// No entry is earlier.
    time: i64,
    /// Nor is any at or before this one.
    passed: Option<Key>,
}

fn dead_letter_box(site: &Site) -> (SinkId, i32) {
    let sink = site.job.graph.sinks.len();
    (sink, site.partition % site.job.outputs[sink].partitions)
}

impl Lane {
    pub(super) fn new(number: usize, graph: &Graph, times: Vec<i64>, serial: u64) -> Lane {
        Lane {
            number,
            outbox: Outbox::default(),
            times,
            wakes: vec![Wake { time: 0, passed: None }; graph.timers.len()],
            is_due: true,
            ceiling: 0,
            serial,
            meters: vec![Meter::default(); graph.nodes.len()],
            node: 0,
            stopwatch: None,
            until_sample: 0,
        }
    }

    /// Returns the operator that was running.
    #[inline]
    pub(super) fn turn_to(&mut self, node: NodeId) -> NodeId {
        if let Some(began) = &mut self.stopwatch {
            let now = Instant::now();
            self.meters[self.node].busy += (now - std::mem::replace(began, now)) * SAMPLE_EVERY;
        }
        std::mem::replace(&mut self.node, node)
    }

    #[inline]
    pub(super) fn process(
        &mut self,
        site: &Site,
        cache: &mut Cache,
        Admitted { input, decoded }: Admitted,
    ) -> Result<()> {
        let source = &site.job.graph.sources[input.source];
        self.meters[source.node].records += 1;
        match self.attempt(site, cache, source.node, Some(&input), |cx| (source.run)(cx, &input, decoded?))? {
            None => Ok(()),
            Some(cause) => self.fail(site, cause, Some(&input), [input.key(), input.value()]),
        }
    }

    /// Returns why `work` failed, once all that it did is undone.
    #[inline]
    fn attempt(
        &mut self,
        site: &Site,
        cache: &mut Cache,
        node: NodeId,
        input: Option<&Input>,
        work: impl FnOnce(&mut Context<'_>) -> Outcome,
    ) -> Result<Option<String>> {
        self.until_sample = self.until_sample.checked_sub(1).unwrap_or(SAMPLE_EVERY - 1);
        (self.node, self.stopwatch) = (node, (self.until_sample == 0).then(Instant::now));
        let mark = self.outbox.mark();
        self.ceiling =
            (self.outbox.bytes() + cache.bytes()).saturating_add(site.job.config.max_fan_out_bytes);
        // Those of a query, or of finding a record's time or lane.
        report::take();
        let mut outcome =
            contained(|| work(&mut Context { site, lane: self, cache, input, group: KeyGroup::default() }));
        if let (Some(reports), Ok(())) = (report::take(), &outcome) {
            outcome = self.heed(site, input, *reports);
        }
        match outcome {
            Ok(()) => {
                self.turn_to(node);
                cache.keep_record();
                Ok(None)
            }
            Err(Fault::Record(cause)) => {
                self.outbox.truncate(mark);
                cache.undo_record();
                Ok(Some(cause.to_string()))
            }
            Err(Fault::Task(error)) => Err(*error),
        }
    }

    #[cold]
    fn heed(&mut self, site: &Site, input: Option<&Input>, reports: Reports) -> Outcome {
        if let Some(cause) = reports.rejection {
            return Err(Fault::Record(cause.into()));
        }
        for cause in reports.warnings {
            let error = RecordError { is_warning: true, ..self.describe(site, cause, input) };
            if !self.post_letter(site, &error) {
                tracing::warn!(%error, "a record has a flaw");
            }
        }
        Ok(())
    }

    fn describe(&self, site: &Site, mut cause: String, input: Option<&Input>) -> RecordError {
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        RecordError {
            operator: site.job.graph.nodes[self.node].name.clone(),
            partition: site.partitions[input.map_or(site.stage().sources[0], |input| input.source)].clone(),
            offset: input.map(|input| Offset(input.offset)),
            cause,
            is_warning: false,
        }
    }

    /// Says whether the application composes its own dead letters.
    fn post_letter(&mut self, site: &Site, error: &RecordError) -> bool {
        let (OnError::DeadLetter(_), Some(letter)) = (&site.job.config.on_error, &site.job.config.letter)
        else {
            return false;
        };
        self.outbox.push(dead_letter_box(site), None, Some(&letter.0(error)), None, Vec::new());
        true
    }

    #[cold]
    fn fail(
        &mut self,
        site: &Site,
        cause: String,
        input: Option<&Input>,
        [key, value]: [Option<&[u8]>; 2],
    ) -> Result<()> {
        self.meters[self.node].failed += 1;
        let error = self.describe(site, cause, input);
        if site.job.config.on_error == OnError::Stop {
            return Err(Error::Record(Box::new(error)));
        } else if self.post_letter(site, &error) {
            return Ok(());
        }
        tracing::warn!(%error, "a record is passed over");
        if let OnError::DeadLetter(_) = site.job.config.on_error {
            let RecordError { operator, partition, offset, cause, .. } = error;
            let mut headers = input.map_or_else(Vec::new, |input| input.headers.to_vec());
            let bytes =
                header_bytes(&headers) + [key, value].iter().flatten().map(|part| part.len()).sum::<usize>();
            let fits = bytes <= site.job.config.max_record_bytes;
            if !fits {
                headers = vec![Header::new("kasen.error.omitted", format!("{bytes} bytes"))];
            }
            let [key, value] = [key, value].map(|part| part.filter(|_| fits));
            headers.push(Header::new("kasen.error.topic", partition.topic.to_string()));
            headers.push(Header::new("kasen.error.partition", partition.partition.to_string()));
            headers.extend(offset.map(|offset| Header::new("kasen.error.offset", offset.to_string())));
            headers.extend([
                Header::new("kasen.error.operator", operator),
                Header::new("kasen.error.cause", cause),
            ]);
            // Its own time may be what is wrong with it.
            self.outbox.push(dead_letter_box(site), key, value, None, headers);
        }
        Ok(())
    }

    pub(super) fn tick(&mut self, site: &Site, clock: ClockId, time: i64) {
        self.times[clock] = time;
        self.is_due |= site.job.graph.clocks[clock].timers.iter().any(|timer| self.is_ripe(site, *timer));
    }

    pub(super) fn wake(&mut self, site: &Site, timer: TimerId, time: i64) {
        if time <= self.wakes[timer].time {
            self.wakes[timer] = Wake { time, passed: None };
            self.is_due |= self.is_ripe(site, timer);
        }
    }

    fn is_ripe(&self, site: &Site, timer: TimerId) -> bool {
        let spec = &site.job.graph.timers[timer];
        self.wakes[timer].time + spec.delay <= self.times[spec.clock]
    }

    /// Each that fires takes one from `budget`.
    #[inline]
    pub(super) fn fire_due(&mut self, site: &Site, cache: &mut Cache, budget: &mut usize) -> Result<()> {
        while self.is_due && *budget > 0 {
            match site.stage().timers.iter().find(|timer| self.is_ripe(site, **timer)) {
                Some(timer) => self.sweep(site, cache, *timer, budget)?,
                None => self.is_due = false,
            }
        }
        Ok(())
    }

    /// Fires all the timers of a clock that stands still.
    pub(super) fn flush(&mut self, site: &Site, cache: &mut Cache, clock: ClockId) -> Result<()> {
        self.times[clock] = 0;
        for timer in &site.job.graph.clocks[clock].timers {
            while self.is_ripe(site, *timer) {
                self.sweep(site, cache, *timer, &mut { usize::MAX })?;
            }
        }
        self.times[clock] = NO_TIME;
        Ok(())
    }

    fn next_key(&self, site: &Site, timer: TimerId) -> Key {
        let (Wake { time, passed }, graph) = (&self.wakes[timer], &site.job.graph);
        passed.clone().map_or_else(|| graph.key(graph.timers[timer].space).time(*time), Key::next)
    }

    /// Fires a page of a timer's entries, or else finds the time of the next.
    fn sweep(&mut self, site: &Site, cache: &mut Cache, timer: TimerId, budget: &mut usize) -> Result<()> {
        let (graph, spec) = (&site.job.graph, &site.job.graph.timers[timer]);
        let (space, last) = (graph.key(spec.space), self.times[spec.clock] - spec.delay);
        let limit = Limit { entries: Limit::PAGE.entries.min(*budget), ..Limit::PAGE };
        let (from, to) = (self.next_key(site, timer), space.clone().time(last + 1));
        let entries = cache.scan(&from, &to, limit)?;
        let time_of = |entry: &Entry| read_time(&entry.key[PREFIX_BYTES..]).0;
        if entries.is_empty() {
            let next = cache.scan(&to, &space.past(), Limit::ONE)?;
            self.wakes[timer] = Wake { time: next.first().map_or(NEVER, time_of), passed: None };
        }
        for entry in entries {
            *budget -= 1;
            self.wakes[timer] = Wake { time: time_of(&entry), passed: Some(entry.key.clone()) };
            let failure = self.attempt(site, cache, graph.clocks[spec.clock].node, None, |cx| {
                cx.group = KeyGroup::at_end_of(&entry.key);
                // An earlier one may have cancelled it.
                if !cx.cache.remove(&entry) {
                    return Ok(());
                }
                (spec.fire)(cx, &entry)?;
                spec.tidy.as_ref().map_or(Ok(()), |tidy| tidy(cx, &entry))
            })?;
            if let Some(cause) = failure {
                self.fail(site, cause, None, [Some(entry.key.middle()), Some(&entry.value)])?;
                self.attempt(site, cache, graph.clocks[spec.clock].node, None, |cx| {
                    cx.group = KeyGroup::at_end_of(&entry.key);
                    cx.cache.remove(&entry);
                    spec.tidy.as_ref().map_or(Ok(()), |tidy| tidy(cx, &entry))
                })?;
            }
            // It has set one that goes before the rest of the page.
            if self.wakes[timer].passed.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Whether many timers fire by the time that the clocks have reached `targets`.
    pub(super) fn has_backlog(&self, site: &Site, cache: &Cache, targets: &[i64]) -> Result<bool> {
        for timer in &site.stage().timers {
            let spec = &site.job.graph.timers[*timer];
            let to = site.job.graph.key(spec.space).time(targets[spec.clock] - spec.delay + 1);
            let due = cache.scan(&self.next_key(site, *timer), &to, BACKLOG)?;
            if due.len() >= BACKLOG.entries
                || due.iter().map(|it| it.key.len() + it.value.len()).sum::<usize>() >= BACKLOG.bytes
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
