//! The groups that this node coordinates, and how their lag has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_http::Finding;
use kasen_wire::{Offset, Timestamp, TopicPartition};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Measure;
use super::findings;
use super::timeline::{KEPT, Timeline, Track, WINDOW};
use crate::Broker;
use crate::groups::GroupOffsets;

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupReading {
    pub id: String,
    pub state: String,
    pub kind: String,
    pub members: usize,
    /// Rises with each rebalance.
    pub epoch: i32,
    pub topics: Vec<String>,
    pub lag: Option<u64>,
    pub age: Option<Duration>,
    /// These two are only in the answer about one group.
    pub offsets: Vec<OffsetReading>,
    pub history: Vec<(Timestamp, u64, Option<u32>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OffsetReading {
    pub partition: TopicPartition,
    pub committed: Offset,
    pub measure: Option<Measure>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Standing {
    pub lag: u64,
    pub age_seconds: Option<u32>,
    /// The sum of its offsets.
    pub committed: i64,
    /// The sum of their partitions' ends.
    pub ends: i64,
    pub epoch: i32,
}

#[derive(Default)]
struct Course {
    lag: Option<u64>,
    age: Option<Duration>,
    standings: Track<Standing>,
    /// The offsets that have records before them, and since when they have had.
    waiting: BTreeMap<TopicPartition, (Offset, Instant)>,
    findings: Vec<Finding>,
    is_far_behind: bool,
}

#[derive(Default)]
pub struct Groups(BTreeMap<String, Course>);

impl Groups {
    pub fn sample(&mut self, readings: Vec<GroupReading>, timeline: &Timeline) {
        let mut earlier = std::mem::take(&mut self.0);
        for group in readings {
            let mut course = earlier.remove(&group.id).unwrap_or_default();
            course.sample(&group, timeline);
            self.0.insert(group.id, course);
        }
    }

    pub fn total_lag(&self) -> u64 {
        self.0.values().flat_map(|course| course.lag).sum()
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.values().flat_map(|course| &course.findings)
    }

    pub fn far_behind(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, course)| course.is_far_behind).map(|(id, _)| id)
    }

    pub fn add_latest_lag(&self, group: &mut GroupReading) {
        (group.lag, group.age) =
            self.0.get(&group.id).map_or((None, None), |course| (course.lag, course.age));
    }

    pub fn add_history(&self, group: &mut GroupReading, timeline: &Timeline) {
        let point = |back| {
            let standing = self.0.get(&group.id)?.standings.at(timeline, back)?;
            Some((timeline.time(back)?, standing.lag, standing.age_seconds))
        };
        group.history = (0..=KEPT).rev().filter_map(point).collect();
    }
}

impl Course {
    fn sample(&mut self, group: &GroupReading, timeline: &Timeline) {
        (self.lag, self.age) = (group.lag, group.age);
        let measured = || group.offsets.iter().filter_map(|it| Some((it, it.measure?)));
        let earlier = std::mem::take(&mut self.waiting);
        for (offset, _) in measured().filter(|(_, measure)| measure.records > 0 && group.members > 0) {
            let unmoved = earlier.get(&offset.partition).filter(|(before, _)| *before == offset.committed);
            self.waiting.insert(
                offset.partition.clone(),
                unmoved.copied().unwrap_or((offset.committed, Instant::now())),
            );
        }
        // A silent leader would pass for a fall in the lag.
        if measured().count() == group.offsets.len() {
            let standing = Standing {
                lag: group.lag.unwrap_or(0),
                age_seconds: group.age.map(|age| age.as_secs() as u32),
                committed: measured().fold(0, |sum, (offset, _)| sum.wrapping_add(offset.committed.0)),
                ends: measured().fold(0, |sum, (_, measure)| sum.wrapping_add(measure.end.0)),
                epoch: group.epoch,
            };
            self.standings.note(timeline, standing);
        }
        let window = self.standings.window(timeline).zip(timeline.span(WINDOW));
        let waited =
            |partition: &TopicPartition| self.waiting.get(partition).map(|(_, since)| since.elapsed());
        self.findings =
            findings::groups::examine(group, window.as_ref().map(|(all, span)| (&all[..], *span)), waited);
        self.is_far_behind = window.is_some_and(|(standings, _)| findings::groups::is_far_behind(&standings));
    }
}

impl Broker {
    /// Of those that this node coordinates, without their lag.
    pub(super) fn list_groups(&self) -> Vec<GroupReading> {
        self.groups.committed_offsets(|_| true).iter().map(unmeasured).collect()
    }

    pub(crate) async fn measure_groups(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<GroupReading> {
        let groups = self.groups.committed_offsets(is_wanted);
        let places = groups
            .iter()
            .flat_map(|group| &group.offsets)
            .map(|(at, topic, offset)| ((*topic, at.partition), *offset));
        let mut measures = self.measure_lags(&Vec::from_iter(places)).await.into_iter();
        let readings =
            groups.into_iter().map(|group| {
                let reading = unmeasured(&group);
                let offsets = group.offsets.into_iter().zip(&mut measures);
                let offsets = Vec::from_iter(offsets.map(|((partition, _, committed), measure)| {
                    OffsetReading { partition, committed, measure }
                }));
                let known = || offsets.iter().flat_map(|offset| offset.measure);
                let (lag, age) = (
                    known().map(|it| it.records).reduce(u64::saturating_add),
                    known().flat_map(|it| it.age).max(),
                );
                GroupReading { lag, age, offsets, ..reading }
            });
        readings.collect()
    }
}

fn unmeasured(GroupOffsets { summary, offsets }: &GroupOffsets) -> GroupReading {
    let topics: BTreeSet<&Arc<str>> = offsets.iter().map(|(partition, ..)| &partition.topic).collect();
    GroupReading {
        id: summary.id.to_string(),
        state: summary.state.name().to_owned(),
        kind: summary.kind.to_owned(),
        members: summary.members,
        epoch: summary.epoch,
        topics: topics.into_iter().map(ToString::to_string).collect(),
        lag: None,
        age: None,
        offsets: Vec::new(),
        history: Vec::new(),
    }
}
