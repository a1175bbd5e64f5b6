//! Runs one task's operators over its records. It does no I/O but for its state, so the test driver shares it.
//!
//! Records and the moves of clocks form one series of steps. Each key group belongs to a lane, and every lane sees
//! every move, so a key's results are the same however many lanes there are, and whether or not they run at once.

mod checkpoint;
mod committed;
mod context;
mod input;
mod job;
mod lane;
mod outbox;
mod time;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::RwLock;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use committed::Committed;
pub(crate) use context::{Context, check_key};
pub(crate) use input::{Admitted, Input, contained, plain_records};
pub(crate) use job::{Job, Site, TopicInfo};
pub(crate) use lane::{Lane, Meter};
pub(crate) use outbox::{CHANGELOG, Outbox, Outgoing};
use time::Timekeeper;
pub(crate) use time::{NO_TIME, check_time};

use crate::state::{Prefix, State};
use crate::topology::{ClockId, Drive, Feed, SourceId, Target};
use crate::{Error, Result};

/// A lane that has this much to send makes way for the sending.
const OUTBOX_BYTES: usize = 256 << 10;

/// How many timers a lane may fire while it cannot stop.
const SHIFT_TIMERS: usize = 100_000;

pub(crate) enum Step {
    Record(Admitted),
    Tick(ClockId, i64),
    /// A source has come to this offset, past what is no record.
    Reach(SourceId, i64),
}

pub(crate) struct Engine {
    site: Arc<Site>,
    state: Arc<State>,
    lanes: Vec<Lane>,
    timekeeper: Timekeeper,
    steps: VecDeque<Step>,
    /// How many have been begun.
    step_count: u64,
    /// For each of the topology's sources, the next offset to process.
    positions: Vec<Option<i64>>,
    sizes: BTreeMap<Prefix, u64>,
}

/// What an engine has to show for its operators.
#[derive(Clone, Default)]
pub(crate) struct Gauges {
    pub times: Vec<i64>,
    pub sizes: BTreeMap<Prefix, u64>,
}

/// One lane's share of some steps, to be run on any thread.
pub(crate) struct Shift {
    site: Arc<Site>,
    state: Arc<State>,
    lane: Lane,
    /// With their numbers.
    steps: Vec<(u64, Step)>,
}

impl Engine {
    pub fn new(site: Site, state: Arc<State>, checkpoint: &Checkpoint, now: i64) -> Engine {
        let graph = &site.job.graph;
        let timekeeper = Timekeeper::new(&site, checkpoint, now);
        let lane = |number| Lane::new(number, graph, timekeeper.targets.clone(), checkpoint.serial);
        let size =
            |state: &crate::topology::StateSpec| Some((state.prefix, *checkpoint.sizes.get(&state.name)?));
        Engine {
            lanes: (0..state.lanes.len()).map(lane).collect(),
            steps: VecDeque::new(),
            step_count: 0,
            positions: vec![None; graph.sources.len()],
            sizes: graph.states.iter().filter_map(size).collect(),
            site: Arc::new(site),
            state,
            timekeeper,
        }
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    #[inline]
    pub fn enqueue(&mut self, admitted: Admitted) {
        let Input { source, offset, .. } = admitted.input;
        if admitted.input.key().is_none()
            && matches!(self.site.job.graph.sources[source].feed, Feed::Repartition(_))
        {
            self.timekeeper.hear(&admitted.input);
            return self.reach(source, offset + 1);
        }
        self.timekeeper.observe(source, admitted.time(), &mut self.steps);
        self.steps.push_back(Step::Record(admitted));
    }

    pub fn start_at(&mut self, source: SourceId, offset: i64) {
        self.positions[source] = Some(offset);
    }

    pub fn reach(&mut self, source: SourceId, offset: i64) {
        self.steps.push_back(Step::Reach(source, offset));
    }

    pub fn set_wall_clock(&mut self, now: i64) {
        self.timekeeper.set_wall_clock(&self.site, now, &mut self.steps);
    }

    /// Passes on the watermarks that have been reached, and works out the next. Nothing may be waiting to be run or
    /// sent. `caught_up` says when a source was last found to have nothing more, on the clock of `now`.
    pub fn move_watermarks(&mut self, now: i64, caught_up: impl Fn(SourceId) -> Option<i64>) -> Result<()> {
        // What is held back must not be overtaken.
        self.flush()?;
        begin_step(&mut self.step_count, &mut self.lanes);
        let job = &self.site.job;
        for (id, sink) in job.graph.sinks.iter().enumerate() {
            if job.graph.nodes[sink.node].stage == self.site.stage
                && let Target::Repartition(source) = sink.target
                && let Feed::Repartition(repartition) = &job.graph.sources[source].feed
                && let Some(clock) = repartition.clock
            {
                let (message, lane) =
                    (self.timekeeper.announcement(self.site.partition, clock), &mut self.lanes[0]);
                for partition in 0..job.outputs[id].partitions {
                    lane.outbox.push((id, partition), None, Some(&message), None, Vec::new());
                }
            }
        }
        self.timekeeper.move_watermarks(&self.site, now, caught_up, &mut self.steps);
        Ok(())
    }

    pub fn is_drained(&self) -> bool {
        self.steps.is_empty() && !self.lanes.iter().any(|lane| lane.is_due)
    }

    /// Runs one step at a time, until it has seen to `budget` records and timers, or has much to send. The work can
    /// be committed wherever it stops, even after [`Error::Record`](crate::Error::Record).
    ///
    /// Returns how many it saw to.
    pub fn run(&mut self, budget: usize) -> Result<usize> {
        let mut left = budget;
        let mut caches = Vec::from_iter(self.state.lanes.iter().map(RwLock::write));
        loop {
            for (lane, cache) in self.lanes.iter_mut().zip(&mut caches) {
                lane.fire_due(&self.site, cache, &mut left)?;
                if left == 0 || lane.outbox.bytes() >= OUTBOX_BYTES {
                    return Ok(budget - left);
                }
            }
            begin_step(&mut self.step_count, &mut self.lanes);
            match self.steps.pop_front() {
                None => return Ok(budget - left),
                Some(Step::Tick(clock, time)) => {
                    self.lanes.iter_mut().for_each(|lane| lane.tick(&self.site, clock, time))
                }
                Some(Step::Reach(source, offset)) => self.positions[source] = Some(offset),
                Some(Step::Record(record)) => {
                    let (Input { source, offset, .. }, number) =
                        (&record.input, record.lane(&self.site, caches.len()));
                    let (source, offset) = (*source, *offset);
                    self.positions[source] = Some(offset);
                    self.lanes[number].process(&self.site, &mut caches[number], record)?;
                    self.positions[source] = Some(offset + 1);
                    left -= 1;
                }
            }
        }
    }

    /// Hands out all steps, unless the lanes cannot gain by running at once. They cannot stop halfway then, so they
    /// do not if many timers are about to fire.
    pub fn split(&mut self) -> Result<Option<Vec<Shift>>> {
        let count = self.lanes.len();
        if count == 1 || self.steps.len() < 2 * count {
            return Ok(None);
        }
        for (lane, cache) in self.lanes.iter().zip(&self.state.lanes) {
            if lane.has_backlog(&self.site, &cache.read(), &self.timekeeper.targets)? {
                return Ok(None);
            }
        }
        let shift =
            |lane| Shift { site: self.site.clone(), state: self.state.clone(), lane, steps: Vec::new() };
        let mut shifts = Vec::from_iter(self.lanes.drain(..).map(shift));
        for step in self.steps.drain(..) {
            self.step_count += 1;
            let number = self.step_count;
            match step {
                Step::Tick(clock, time) => {
                    shifts.iter_mut().for_each(|shift| shift.steps.push((number, Step::Tick(clock, time))))
                }
                Step::Reach(source, offset) => self.positions[source] = Some(offset),
                Step::Record(record) => {
                    self.positions[record.input.source] = Some(record.input.offset + 1);
                    shifts[record.lane(&self.site, count)].steps.push((number, Step::Record(record)));
                }
            }
        }
        Ok(Some(shifts))
    }

    /// Takes the lanes back, in their order.
    pub fn rejoin(&mut self, lanes: Vec<Lane>) {
        self.lanes = lanes;
    }

    /// Emits what operators hold until a commit.
    pub fn flush(&mut self) -> Result<()> {
        begin_step(&mut self.step_count, &mut self.lanes);
        let graph = &self.site.job.graph;
        for clock in self
            .site
            .stage()
            .clocks
            .iter()
            .filter(|clock| matches!(graph.clocks[**clock].drive, Drive::Commit))
        {
            for (lane, cache) in self.lanes.iter_mut().zip(&self.state.lanes) {
                lane.flush(&self.site, &mut cache.write(), *clock)?;
            }
        }
        Ok(())
    }

    /// In the order of the steps that caused it, or a stage behind a repartition would find records late.
    pub fn output(&self) -> impl Iterator<Item = Outgoing<'_>> + Send {
        self.lanes
            .iter()
            .map(|lane| lane.outbox.records())
            .kmerge_by(|a: &Outgoing, b: &Outgoing| a.step < b.step)
    }

    pub fn clear_output(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.outbox.clear());
    }

    /// The next offset to process in each source of which something is known.
    pub fn positions(&self) -> impl Iterator<Item = (SourceId, i64)> {
        self.positions.iter().enumerate().filter_map(|(source, position)| Some((source, (*position)?)))
    }

    pub fn has_changes(&self) -> bool {
        self.state.lanes.iter().any(|cache| cache.read().has_changes())
    }

    /// Adds the lanes' meters to `totals`, and sets them back.
    pub fn read_meters(&mut self, totals: &mut [Meter]) {
        for lane in &mut self.lanes {
            totals
                .iter_mut()
                .zip(&mut lane.meters)
                .for_each(|(total, meter)| total.add(std::mem::take(meter)));
        }
    }

    pub fn gauges(&self) -> Gauges {
        Gauges { times: self.lanes[0].times.clone(), sizes: self.sizes.clone() }
    }
}

#[inline]
fn begin_step(count: &mut u64, lanes: &mut [Lane]) {
    *count += 1;
    lanes.iter_mut().for_each(|lane| lane.outbox.step = *count);
}

impl Shift {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// After an error, the task's open transaction must be undone. [`Error::Unavailable`] asks for the steps to be
    /// run again one at a time, which can stop anywhere.
    pub fn run(self) -> (Lane, Result<()>) {
        let Shift { site, state, mut lane, steps } = self;
        let (mut cache, mut budget) = (state.lanes[lane.number].write(), SHIFT_TIMERS);
        let too_many = || Error::Unavailable("timers keep setting further timers".into());
        let result = lane.fire_due(&site, &mut cache, &mut budget).and_then(|()| {
            steps.into_iter().try_for_each(|(number, step)| {
                lane.outbox.step = number;
                match step {
                    Step::Tick(clock, time) => lane.tick(&site, clock, time),
                    Step::Record(record) => lane.process(&site, &mut cache, record)?,
                    Step::Reach(..) => {}
                }
                lane.fire_due(&site, &mut cache, &mut budget)?;
                if budget > 0 { Ok(()) } else { Err(too_many()) }
            })
        });
        let result = result.and(if budget > 0 { Ok(()) } else { Err(too_many()) });
        let result = result.map_err(|error| match error {
            Error::Record(error) => Error::Unavailable(error.to_string()),
            error => error,
        });
        (lane, result)
    }
}
