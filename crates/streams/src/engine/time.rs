//! What time it is for each operator: that of the newest record, or a watermark.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Input, Site, Step};
use crate::config::millis;
use crate::data;
use crate::error::{Fault, Outcome};
use crate::topology::{ClockId, Drive, Feed, SourceId};

/// Before any time, and far enough from the end of the range for windows to be subtracted.
pub(crate) const NO_TIME: i64 = -(1 << 62);
const MAX_TIME: i64 = 1 << 61;

#[inline]
pub(crate) fn check_time(time: i64) -> Outcome<i64> {
    if (0..=MAX_TIME).contains(&time) {
        return Ok(time);
    }
    Err(Fault::Record(format!("the time {time} is not from 0 to 2^61 ms after 1970").into()))
}

/// A promise that no earlier record is to come, unless it is late.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Watermark {
    time: i64,
    is_idle: bool,
}

impl Watermark {
    const UNKNOWN: Watermark = Watermark { time: NO_TIME, is_idle: false };

    /// The slowest of those that are active. If none is, the one that has got furthest.
    fn of_all(marks: impl Iterator<Item = Watermark> + Clone) -> Watermark {
        match marks.clone().filter(|mark| !mark.is_idle).map(|mark| mark.time).min() {
            Some(time) => Watermark { time, is_idle: false },
            None => Watermark { time: marks.map(|mark| mark.time).max().unwrap_or(NO_TIME), is_idle: true },
        }
    }
}

pub(super) struct Timekeeper {
    /// For each of the topology's clocks, its time once all steps have been run.
    pub targets: Vec<i64>,
    idle: Vec<bool>,
    /// For each of its sources.
    sources: Vec<SourceTime>,
}

#[derive(Default)]
struct SourceTime {
    /// Those that its records move, when there are no watermarks.
    clocks: Vec<ClockId>,
    newest: i64,
    /// What `newest` was when every record until then had been run.
    settled: i64,
    /// When a record was last noticed. `None` if one has come since watermarks were last moved.
    quiet_since: Option<i64>,
    /// For a repartition, what each task that writes it has announced.
    upstream: Vec<Watermark>,
}

impl Timekeeper {
    pub fn new(site: &Site, checkpoint: &Checkpoint, now: i64) -> Timekeeper {
        let (job, graph) = (&site.job, &site.job.graph);
        let source = |source: SourceId| {
            let newest = checkpoint.newest.get(graph.source_name(source)).copied().unwrap_or(NO_TIME);
            let is_moved = |clock: &ClockId| matches!(&graph.clocks[*clock].drive, Drive::Events { newest_of, .. } if newest_of.contains(&source));
            let clocks = site.stage().clocks.iter().copied().filter(|_| job.config.watermarks.is_none());
            let writers = match &graph.sources[source].feed {
                Feed::Repartition(repartition) => job.task_count(graph.nodes[repartition.writer].stage),
                Feed::Topic { .. } => 0,
            };
            let upstream = vec![Watermark::UNKNOWN; writers as usize];
            SourceTime {
                clocks: clocks.filter(is_moved).collect(),
                newest,
                settled: newest,
                quiet_since: None,
                upstream,
            }
        };
        let target = |clock: ClockId| match graph.clocks[clock].drive {
            Drive::Wall => now,
            _ => checkpoint.times.get(&graph.clock_name(clock)).copied().unwrap_or(NO_TIME),
        };
        Timekeeper {
            targets: (0..graph.clocks.len()).map(target).collect(),
            idle: vec![false; graph.clocks.len()],
            sources: (0..graph.sources.len()).map(source).collect(),
        }
    }

    #[inline]
    pub fn observe(&mut self, source: SourceId, time: i64, steps: &mut VecDeque<Step>) {
        let source = &mut self.sources[source];
        (source.newest, source.quiet_since) = (source.newest.max(time), None);
        source.clocks.iter().for_each(|clock| advance(&mut self.targets, *clock, time, steps));
    }

    pub fn set_wall_clock(&mut self, site: &Site, now: i64, steps: &mut VecDeque<Step>) {
        let clocks = site
            .stage()
            .clocks
            .iter()
            .filter(|clock| matches!(site.job.graph.clocks[**clock].drive, Drive::Wall));
        clocks.for_each(|clock| advance(&mut self.targets, *clock, now, steps));
    }

    pub fn move_watermarks(
        &mut self,
        site: &Site,
        now: i64,
        caught_up: impl Fn(SourceId) -> Option<i64>,
        steps: &mut VecDeque<Step>,
    ) {
        let Some(settings) = site.job.config.watermarks else { return };
        let mut marks = vec![None; self.sources.len()];
        for id in site.sources() {
            let source = &mut self.sources[id];
            source.settled = source.newest;
            let since = *source.quiet_since.get_or_insert(now);
            let quiet = caught_up(id).map(|until| until - since);
            let idle_for =
                quiet.filter(|quiet| settings.idle_after.is_some_and(|after| *quiet >= millis(after)));
            let time = source.newest - millis(settings.out_of_order) + idle_for.unwrap_or(0);
            marks[id] = Some(match source.upstream.is_empty() {
                true => Watermark { time, is_idle: idle_for.is_some() },
                false => Watermark::of_all(source.upstream.iter().copied()),
            });
        }
        for clock in &site.stage().clocks {
            if let Drive::Events { watermark, .. } = &site.job.graph.clocks[*clock].drive {
                let mark = Watermark::of_all(watermark.sources.iter().filter_map(|source| marks[*source]));
                self.idle[*clock] = mark.is_idle;
                advance(&mut self.targets, *clock, mark.time.max(NO_TIME) - watermark.lag, steps);
            }
        }
    }

    /// The value of a record without a key, which tells a repartition's readers how far a task has come.
    pub fn announcement(&self, partition: i32, clock: ClockId) -> Vec<u8> {
        let mark = Watermark { time: self.targets[clock], is_idle: self.idle[clock] };
        rmp_serde::to_vec(&(partition, mark)).expect("a watermark is plain data")
    }

    pub fn hear(&mut self, announcement: &Input) {
        if let Ok((partition, mark)) =
            data::decode::<(usize, Watermark)>(announcement.value().unwrap_or_default())
            && let Some(known) = self.sources[announcement.source].upstream.get_mut(partition)
        {
            *known = mark;
        }
    }

    pub fn settled(&self, source: SourceId) -> i64 {
        self.sources[source].settled
    }
}

#[inline]
fn advance(targets: &mut [i64], clock: ClockId, time: i64, steps: &mut VecDeque<Step>) {
    if time > targets[clock] {
        targets[clock] = time;
        steps.push_back(Step::Tick(clock, time));
    }
}
