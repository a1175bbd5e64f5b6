//! The recent writes of this node's replicas. Followers keep them too, so that an election changes no rate.

use std::collections::BTreeMap;

use kasen_replication::PartitionKey;
use kasen_wire::{NodeId, Offset};

use super::History;
use super::timeline::{KEPT, Timeline, Track, WINDOW};
use crate::view::View;

#[derive(Default)]
pub struct Partitions {
    /// Of the replicas that are in sync and have ever had a record.
    all: BTreeMap<PartitionKey, Course>,
    /// A second, by the partitions that it leads.
    pub records_in: f64,
}

#[derive(Default)]
struct Course {
    /// The high watermark, and the bytes written and served, at the latest sample.
    latest: Option<(Offset, u64, u64)>,
    records_in: f64,
    ends: Track<Offset>,
    written: Track<u64>,
}

/// The coordinators' and the services' own topics begin with an underscore. Their traffic follows from that of the others.
pub fn is_users(topic: &str) -> bool {
    !topic.starts_with('_')
}

impl Partitions {
    pub fn sample(&mut self, view: &View, timeline: &Timeline) {
        let (mut earlier, node) = (std::mem::take(&mut self.all), NodeId(view.settings.node_id));
        self.records_in = 0.0;
        for topic in view.topics.values() {
            for (replica, _) in topic.replicas() {
                let (key, end, meters) = (replica.key(), replica.high_watermark(), replica.meters());
                let Some(partition) =
                    topic.metadata.partition(key.1).filter(|it| it.isr.contains(&node) && end.0 > 0)
                else {
                    continue;
                };
                let mut course = earlier.remove(&key).unwrap_or_default();
                if let Some((before, _, served)) =
                    course.latest.replace((end, meters.written(), meters.served()))
                {
                    course.records_in = (end - before).max(0) as f64 / timeline.elapsed.as_secs_f64();
                    if served == meters.served() {
                        meters.stop_timing();
                    }
                }
                course.ends.note(timeline, end);
                course.written.note(timeline, meters.written());
                if partition.leader == node && is_users(&topic.metadata.name) {
                    self.records_in += course.records_in;
                }
                self.all.insert(key, course);
            }
        }
    }

    pub fn records_in(&self, key: PartitionKey) -> f64 {
        self.all.get(&key).map_or(0.0, |course| course.records_in)
    }

    /// Adds its records a second in each step, the newest first. Says whether it knows them all.
    pub fn add_rates(&self, key: PartitionKey, timeline: &Timeline, rates: &mut Vec<f32>) -> bool {
        let Some(Course { ends, .. }) = self.all.get(&key) else { return true };
        if !ends.is_constant() {
            rates.resize(KEPT, 0.0);
            for (back, rate) in rates.iter_mut().enumerate() {
                let step = |back| ends.at(timeline, back).zip(timeline.span(back));
                let Some(((after, near), (before, far))) = step(back).zip(step(back + 1)) else { break };
                *rate += (after - before).max(0) as f32 / (far - near).as_secs_f32();
            }
        }
        ends.at(timeline, KEPT).is_some()
    }
}

impl History {
    /// What the partition has been written on this node, over as much of a window as is known.
    pub(super) fn bytes_per_second(&self, key: PartitionKey) -> f64 {
        let pace = |back| {
            let (written, timeline) = (&self.partitions.all.get(&key)?.written, &self.timeline);
            let bytes = written.at(timeline, 0)?.saturating_sub(written.at(timeline, back)?);
            Some(bytes as f64 / timeline.span(back)?.as_secs_f64())
        };
        (1..=WINDOW).rev().find_map(pace).unwrap_or(0.0)
    }
}
