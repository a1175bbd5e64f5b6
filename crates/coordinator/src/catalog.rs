//! What a group needs to know of the cluster.

use std::time::Duration;

use kasen_wire::TopicId;

use crate::{Assignor, Viewer};

/// A snapshot of the topics, of who may see them, and of the groups' settings.
pub trait Catalog: Send + Sync {
    /// Differs between any two snapshots whose topics or permissions differ.
    fn version(&self) -> u64;

    fn topic(&self, name: &str) -> Option<TopicShape>;

    fn topic_name(&self, id: TopicId) -> Option<&str>;

    fn topic_names(&self) -> Box<dyn Iterator<Item = &str> + '_>;

    fn may_describe(&self, viewer: &Viewer, topic: &str) -> bool;

    fn consumer_config(&self, group: &str) -> ConsumerConfig;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicShape {
    pub id: TopicId,
    pub partitions: i32,
}

/// The settings of one group under the consumer protocol.
#[derive(Clone, Debug)]
pub struct ConsumerConfig {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    /// The least time between two runs of the assignor.
    pub assignment_interval: Duration,
    pub max_size: usize,
    /// Never empty. The first is the default.
    pub assignors: Vec<Assignor>,
    /// Whether a group that has members may go from the classic protocol to this one, and back.
    pub may_upgrade: bool,
    pub may_downgrade: bool,
}
