//! Tiered storage on a faulty object store. The clients and their checks are those of the other runs.

mod bucket;
mod faults;
mod inspector;
mod survey;
mod switches;

use futures_util::FutureExt;
use futures_util::future::join;
use kasen_client::NewTopic;
use kasen_env::Env;
use kasen_env::sim::SimDisk;
use kasen_wire::NodeId;

pub use self::bucket::{Bucket, Service};
pub use self::faults::Activity;
use self::inspector::Inspector;
pub use self::survey::Survey;
use self::switches::Mode;
use crate::story::Story;

/// Only closed segments are uploaded.
pub fn segment_bytes(story: &Story, usual: &[&'static str]) -> &'static str {
    story.pick(if story.plan.has_bucket { &["1500", "2500"] } else { usual })
}

/// Where there is a bucket, tiers the topic: at once, or whenever the operator gets to it.
pub fn tier(story: &Story, name: &'static str, topic: NewTopic) -> NewTopic {
    if !story.plan.has_bucket {
        return topic;
    }
    story.tiered_topics.borrow_mut().push(name);
    if story.plan.has_switches && story.random.one_in(4) {
        return topic;
    }
    Mode::Copy.configs(story).into_iter().fold(topic, |topic, (key, value)| topic.config(key, value))
}

/// Does the clients' `work`, which includes their audit.
pub async fn run_beside(
    env: &Env,
    story: &Story,
    disks: &[(NodeId, SimDisk)],
    work: impl Future<Output = ()>,
) {
    if !story.plan.has_bucket {
        return work.await;
    }
    Inspector::new(env, story, disks).run_beside(join(work, switches::run(env, story)).map(drop)).await;
}
