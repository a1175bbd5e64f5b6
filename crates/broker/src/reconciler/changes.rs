//! What new metadata means for this node: the replicas to review, and the settings to put into effect.

use std::sync::Arc;

use kasen_metadata::{Image, Topic};

use super::Reconciler;

impl Reconciler {
    pub(super) fn follow(&mut self, image: Arc<Image>) {
        let earlier = std::mem::replace(&mut self.view.image, image.clone());
        for (before, after) in image.topic_changes(&earlier) {
            self.note_topic_change(before.map(Arc::as_ref), after.map(Arc::as_ref));
        }
        self.to_review.extend(
            image
                .tier_changes(&earlier)
                .chain(image.copy_changes(&earlier))
                .filter(|key| self.locals.contains_key(key)),
        );
        for topic in image.origin_changes(&earlier) {
            self.to_review.extend(self.locals.range((topic, 0)..=(topic, i32::MAX)).map(|(key, _)| key));
        }
        self.to_review.append(&mut self.unremedied);
        let node = self.broker.node_id;
        self.is_sweep_due |= image
            .deleted_topics()
            .any(|topic| topic.holders.contains(&node) && !self.owed.borrow().removals.contains(&topic.id));
        self.owed.send_if_modified(|owed| owed.forget_confirmed(&image, node));

        let (cluster, own) = (image.default_broker_configs(), image.broker_configs(node));
        if (cluster, own) != (earlier.default_broker_configs(), earlier.broker_configs(node)) {
            self.view.settings = Arc::new(self.view.settings.with_dynamic(cluster, own));
            self.configured.clear();
            self.to_review.extend(self.locals.keys());
            self.configure_directories();
        } else if image.has_transactions() != earlier.has_transactions() {
            self.configure_directories();
        }
    }

    fn note_topic_change(&mut self, before: Option<&Topic>, after: Option<&Topic>) {
        let Some(id) = after.or(before).map(|topic| topic.id) else { return };
        let is_reconfigured = before.map(|topic| &topic.configs) != after.map(|topic| &topic.configs);
        if is_reconfigured {
            self.configured.remove(&id);
        }
        match (before, after) {
            (Some(deleted), None) => {
                self.view.topics.remove(&deleted.name);
                self.destinations.retain(|(topic, _), _| *topic != id);
            }
            _ => drop(self.to_publish.entry(id).or_default()),
        }
        let none = kasen_metadata::Partitions::default();
        let [old, new] = [before, after].map(|topic| topic.map_or(&none, |topic| &topic.partitions));
        // New settings concern every partition.
        for index in new.differences(if is_reconfigured && after.is_some() { &none } else { old }) {
            let versions = [old.get(index), new.get(index)];
            let is_ours =
                versions.iter().flatten().any(|partition| partition.replicas.contains(&self.broker.node_id));
            if is_ours && self.is_hosting() {
                self.to_review.insert((id, index as i32));
            }
        }
    }
}
