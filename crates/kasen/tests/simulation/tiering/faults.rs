//! Faults of the store, and leaders that lose their place while they change the bucket.

use std::time::Duration;

use kasen_env::sim::Crash;
use kasen_wire::{NodeId, TopicId, records};

use super::bucket::{Change, Service};
use crate::faults::Fault;
use crate::plots::{LONG, REACTION};
use crate::run::Run;
use crate::story::Event;

type Key = (TopicId, i32);

/// What a leader does to objects of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Upload,
    Compaction,
    Deletion,
}

impl Run {
    /// For that node, or for all.
    pub fn spoil_store(&mut self, service: Service, id: NodeId, duration: Duration) {
        let is_for_all = self.story.random.one_in(2);
        for node in self.story.plan.brokers().filter(|node| is_for_all || *node == id) {
            self.story.bucket.serve(node, service, duration * 2);
        }
    }

    /// It counts only if another node then leads the partition.
    pub fn interrupt(&mut self, activity: Activity) {
        let story = self.story.clone();
        // Until something can be compacted or deleted, which a slow store would put off.
        self.wait(1000..2000);
        story.plan.brokers().for_each(|node| story.bucket.serve(node, Service::Slow, LONG));
        self.wait_until(REACTION * 2, |run| run.busy_with(activity).is_some());
        story.bucket.heal();
        let Some((leader, key)) = self.busy_with(activity) else { return };
        tracing::info!(?activity, %leader, ?key, "a leader is interrupted");

        // Its requests then arrive among those of its successor.
        let service = story.pick(&[Service::Fine, Service::Slow, Service::Flaky, Service::Hanging]);
        story.bucket.serve(leader, service, story.millis(500..2500));
        if story.random.one_in(3) {
            self.crash(leader, story.pick(&[Crash::Kill, Crash::PowerLoss]), story.millis(0..1500));
        } else {
            self.part(leader, None);
            if story.random.one_in(3) {
                self.inflict(Fault::Pause, leader);
            }
        }
        let is_replaced =
            self.wait_until(REACTION, |run| run.leader_of(key).is_some_and(|now| now != leader));
        let event = match activity {
            Activity::Upload => Event::DeposedDuringUpload,
            Activity::Compaction => Event::DeposedDuringCompaction,
            Activity::Deletion => Event::DeposedDuringDeletion,
        };
        story.count(event, is_replaced.into());
        self.wait(200..2000);
    }

    /// A leader whose request of that kind is under way, and its partition.
    fn busy_with(&self, activity: Activity) -> Option<(NodeId, Key)> {
        self.story.bucket.under_way().into_iter().find_map(|(sender, change)| {
            let (key, found) = self.activity_of(&change)?;
            (found == activity && self.leader_of(key) == Some(sender)).then_some((sender, key))
        })
    }

    fn leader_of(&self, (topic, partition): Key) -> Option<NodeId> {
        let leader = self.story.image.borrow().topic_by_id(topic)?.partition(partition)?.leader;
        (leader != NodeId::NONE).then_some(leader)
    }

    fn activity_of(&self, change: &Change) -> Option<(Key, Activity)> {
        let (Change::Put(name, _) | Change::Delete(name)) = change;
        let mut parts = name.strip_suffix(".log")?.split('/').skip(1);
        let key: Key = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let Change::Put(_, bytes) = change else { return Some((key, Activity::Deletion)) };
        let end = self.story.image.borrow().tiered(key.0, key.1)?.end;
        let is_new = records::batches(bytes).flatten().all(|batch| batch.base_offset() >= end);
        Some((key, if is_new { Activity::Upload } else { Activity::Compaction }))
    }
}
