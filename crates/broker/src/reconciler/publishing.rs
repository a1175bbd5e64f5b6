//! Showing requests, and a start that waits, what has been put into effect.

use std::sync::Arc;

use super::health::Lane;
use super::local::Local;
use super::{Phase, Reconciler};
use crate::view::{HostedTopic, Hosting};

impl Reconciler {
    pub(super) fn has_changes_to_show(&self) -> bool {
        // A start opens thousands of logs, and nobody is served before the last.
        let is_starting = matches!(self.phase, Phase::Opening(_)) && !self.unsettled.is_empty();
        !is_starting && (!self.to_publish.is_empty() || self.view.is_deleting != self.is_deleting())
    }

    fn is_deleting(&self) -> bool {
        self.lanes.iter().any(Lane::is_clearing)
    }

    pub(super) fn publish(&mut self) {
        for (id, changed) in std::mem::take(&mut self.to_publish) {
            let Some(topic) = self.view.image.topic_by_id(id).cloned() else { continue };
            let earlier = self.view.topics.get(&topic.name);
            let mut partitions = earlier.map(|hosted| hosted.partitions.clone()).unwrap_or_default();
            partitions.resize(topic.partitions.len(), Hosting::Elsewhere);
            for index in changed {
                partitions[index as usize] =
                    self.locals.get(&(id, index)).map_or(Hosting::Elsewhere, Local::hosting);
            }
            let (name, validation) = (topic.name.clone(), topic.validation());
            self.view.topics.insert(name, Arc::new(HostedTopic { metadata: topic, partitions, validation }));
        }
        self.view.is_creating = self.unsettled.iter().any(|key| self.locals[key].is_being_created());
        self.view.is_deleting = self.is_deleting();
        self.broker.views.publish(self.view.clone());
    }

    pub(super) fn tell_if_settled(&mut self) {
        let is_settled = self.is_hosting() && self.unsettled.is_empty();
        self.broker.storage.set_settled(is_settled);
        if is_settled
            && !self.view.is_deleting
            && let Phase::Opening(opened) = std::mem::replace(&mut self.phase, Phase::Serving)
        {
            // The start may have been given up.
            let _ = opened.send(());
        }
    }
}
