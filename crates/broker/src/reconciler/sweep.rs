//! Removing what the directories hold and this node does not use. Only committed evidence deletes a log.

use std::collections::BTreeSet;

use kasen_log::{LogDirectory, LogError, LogId, Spare, SpareKind};
use kasen_replication::PartitionKey;
use kasen_wire::TopicId;
use tokio_util::task::AbortOnDropHandle;

use super::local::{Local, assigned};
use super::{Event, Reconciler, key_of};

enum Disposal {
    Delete(LogId),
    /// For good: the metadata does not know it.
    SetAside(LogId),
    /// Until the copy that is in use is in sync.
    Replace(LogId),
    Remove(Spare),
}

impl Disposal {
    fn folder(&self) -> String {
        match self {
            Disposal::Delete(id) | Disposal::SetAside(id) | Disposal::Replace(id) => id.partition.to_string(),
            Disposal::Remove(spare) => spare.folder.clone(),
        }
    }

    async fn carry_out(self, directory: &LogDirectory) -> Result<(), LogError> {
        match self {
            Disposal::Delete(id) => directory.delete_log(&id).await,
            Disposal::SetAside(id) => directory.set_aside(&id).await.map(drop),
            Disposal::Replace(id) => directory.replace_log(&id).await,
            Disposal::Remove(spare) => directory.remove_spare(&spare).await,
        }
    }
}

impl Reconciler {
    pub(super) fn sweep_if_due(&mut self) {
        if !(self.is_hosting() && std::mem::take(&mut self.is_sweep_due)) {
            return;
        }
        let mut topics_on_disk = BTreeSet::new();
        self.rebuilding.clear();
        let directories: Vec<_> = self.working().map(|(lane, directory)| (lane, directory.clone())).collect();
        for (lane, directory) in directories {
            for id in directory.found() {
                topics_on_disk.insert(id.topic_id);
                self.dispose_of(lane, &id);
            }
            for spare in directory.spares() {
                topics_on_disk.insert(spare.topic_id);
                self.sweep_spare(lane, spare);
            }
        }
        // A failed directory may come back, and then the permission to delete is needed.
        if !self.has_failed_directory() {
            let deleted =
                self.view.image.deleted_topics().filter(|topic| topic.holders.contains(&self.broker.node_id));
            let removed: BTreeSet<TopicId> = deleted.map(|topic| topic.id).collect();
            let removed = &removed - &topics_on_disk;
            self.owed
                .send_if_modified(|owed| std::mem::replace(&mut owed.removals, removed) != owed.removals);
        }
    }

    /// Leaves the log alone if a replica uses it, or may.
    pub(super) fn dispose_of(&mut self, lane: usize, id: &LogId) {
        let image = &self.view.image;
        // A folder that has lost its topic id is known by its name alone.
        let named = image.topic(&id.partition.topic).filter(|_| id.topic_id.is_zero());
        let key = (named.map_or(id.topic_id, |topic| topic.id), id.partition.partition);
        let disposal = if assigned(image, key, self.broker.node_id).is_some() {
            self.locals.get(&key).and_then(|local| self.disposal_of_rival(local, lane))
        } else if self.is_released(key_of(id)) {
            Some(Disposal::Delete(id.clone()))
        } else {
            Some(Disposal::SetAside(id.clone()))
        };
        if let Some(disposal) = disposal {
            self.clear(lane, disposal);
        }
    }

    fn disposal_of_rival(&self, local: &Local, lane: usize) -> Option<Disposal> {
        let home = local.home.filter(|&home| home != lane)?;
        if local.open()?.moving.as_ref().is_some_and(|moving| moving.is_switching) {
            return None;
        }
        let moved_from = self.lanes[home].directory.as_ref()?.stamp_of(&local.id)?.moved_from;
        Some(if moved_from == Some(self.lanes[lane].id) {
            Disposal::Delete(local.id.clone())
        } else {
            Disposal::Replace(local.id.clone())
        })
    }

    /// Whether a committed record deleted the topic, or took the replica from this node.
    fn is_released(&self, (topic, index): PartitionKey) -> bool {
        let image = &self.view.image;
        let partition = image.topic_by_id(topic).and_then(|topic| topic.partition(index));
        image.deleted_topic(topic).is_some()
            || partition.is_some_and(|partition| partition.has_retired(self.broker.node_id))
    }

    fn sweep_spare(&mut self, lane: usize, spare: Spare) {
        let key = (spare.topic_id, spare.partition);
        let local = self.locals.get(&key);
        let is_needed = match spare.kind {
            SpareKind::Future => local.and_then(Local::moving).is_some_and(|moving| moving.future == spare),
            SpareKind::Replaced => {
                self.rebuilding.insert(key);
                !(self.is_released(key) || local.is_some_and(|local| self.is_in_sync_with_another(local)))
            }
        };
        if !is_needed {
            self.clear(lane, Disposal::Remove(spare));
        }
    }

    /// Alone in the ISR, it may have been elected with less than the replaced copy holds.
    fn is_in_sync_with_another(&self, local: &Local) -> bool {
        let assignment = assigned(&self.view.image, key_of(&local.id), self.broker.node_id);
        local.open().is_some()
            && !local.is_in_doubt
            && assignment
                .is_some_and(|ours| ours.partition.isr.len() > 1 && ours.partition.isr.contains(&ours.node))
    }

    fn clear(&mut self, index: usize, disposal: Disposal) {
        let (lane, folder) = (&mut self.lanes[index], disposal.folder());
        let Some(directory) = lane.directory.clone() else { return };
        if lane.refused.contains(&folder) || lane.clearing.contains_key(&folder) {
            return;
        }
        let (turns, events, name) = (lane.turns.clone(), self.events.clone(), folder.clone());
        let task = tokio::spawn(async move {
            let _turn = turns.acquire().await;
            let outcome = disposal.carry_out(&directory).await;
            drop(events.send(Event::Cleared { lane: index, folder, outcome }));
        });
        lane.clearing.insert(name, AbortOnDropHandle::new(task));
    }

    pub(super) fn note_cleared(&mut self, index: usize, folder: &str, outcome: Result<(), LogError>) {
        let lane = &mut self.lanes[index];
        lane.clearing.remove(folder);
        if !lane.is_clearing() {
            self.is_sweep_due = true;
        }
        // A new topic may have waited for the name.
        if let Some((topic, index)) = folder.rsplit_once('-')
            && let (Some(topic), Ok(index)) = (self.view.image.topic(topic), index.parse())
            && self.locals.contains_key(&(topic.id, index))
        {
            self.to_review.insert((topic.id, index));
        }
        if let Err(error) = outcome {
            tracing::error!(folder, %error, "cannot remove a log that is not in use; will try again");
            lane.refused.insert(folder.to_owned());
            self.retry_later();
        }
    }
}
