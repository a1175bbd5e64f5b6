//! The cluster as groups see it.

use kasen_coordinator::{Assignor, Catalog, ConsumerConfig, TopicShape, Viewer};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::{ApiError, ErrorCode, TopicId};

use crate::security::is_allowed;
use crate::view::View;

impl Catalog for View {
    fn version(&self) -> u64 {
        self.topics_version
    }

    fn topic(&self, name: &str) -> Option<TopicShape> {
        self.image
            .topic(name)
            .map(|topic| TopicShape { id: topic.id, partitions: topic.partitions.len() as i32 })
    }

    fn topic_name(&self, id: TopicId) -> Option<&str> {
        self.image.topic_by_id(id).map(|topic| &*topic.name)
    }

    fn topic_names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.image.topics().map(|topic| &*topic.name))
    }

    fn may_describe(&self, viewer: &Viewer, topic: &str) -> bool {
        is_allowed(self, &viewer.principal, viewer.address, Operation::Describe, ResourceType::Topic, topic)
    }

    fn consumer_config(&self, group: &str) -> ConsumerConfig {
        let settings = self.consumer_group_settings(group);
        let assignors = settings.assignors.iter().map(|assignor| match assignor {
            kasen_settings::Assignor::Uniform => Assignor::Uniform,
            kasen_settings::Assignor::Range => Assignor::Range,
        });
        ConsumerConfig {
            session_timeout: settings.session_timeout,
            heartbeat_interval: settings.heartbeat_interval,
            assignment_interval: settings.assignment_interval,
            max_size: settings.max_size,
            assignors: assignors.collect(),
            may_upgrade: settings.migration.upgrade,
            may_downgrade: settings.migration.downgrade,
        }
    }
}

/// Checks that the consumer protocol is switched on.
pub fn check_consumer_protocol(view: &View) -> Result<(), ApiError> {
    let remedy = if !view.settings.groups.consumer.enabled {
        "add consumer to this broker's group.coordinator.rebalance.protocols"
    } else if view.image.group_version() < 1 {
        "raise the feature group.version to 1 once every node supports it"
    } else {
        return Ok(());
    };
    let message = format!("the consumer protocol is off; use group.protocol=classic, or {remedy}");
    Err(ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message))
}
