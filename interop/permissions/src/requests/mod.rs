//! Requests about one scene. Each is filled in for all its versions, and encoding picks the fields.

mod admin;
mod groups;
mod records;
mod transactions;

use kasen_wire::records::Producer;
use kasen_wire::{ProducerId, TopicId, Uuid};

pub use self::admin::*;
pub use self::groups::*;
pub use self::records::*;
pub use self::transactions::*;

/// Of every name in a scene, so that one ACL serves them all.
pub(crate) const PREFIX: &str = "scene-";

const TIMEOUT_MS: i32 = 30_000;

/// The resources of one case, which no other case touches.
#[derive(Clone)]
pub struct Scene {
    number: usize,
    pub topic: String,
    pub topic_id: TopicId,
    pub group: String,
    pub member: String,
    pub transactional_id: String,
    pub producer: Producer,
    /// Whose ACLs, quotas and password are changed.
    pub subject: String,
    /// The broker.
    pub node: i32,
    pub(crate) version: i16,
}

impl Scene {
    /// Nothing in it exists yet.
    pub fn numbered(number: usize, node: i32, version: i16) -> Scene {
        let name = |kind| format!("{PREFIX}{number}-{kind}");
        Scene {
            number,
            topic: name("topic"),
            topic_id: Uuid([7; 16]),
            group: name("group"),
            member: name("member"),
            transactional_id: name("transaction"),
            producer: Producer { id: ProducerId(0), epoch: 0 },
            subject: name("subject"),
            node,
            version,
        }
    }
}
