//! The topics that this node knows to have been deleted.
//!
//! A coordinator may be loading when a topic goes, or may die before the offsets' removal has committed.
//! So every node keeps a list, and each shard catches up with it when it can write.

use std::collections::{BTreeSet, VecDeque};

use kasen_metadata::Image;
use kasen_wire::TopicId;

/// The offsets of earlier ones stay hidden until they expire.
const MAX_TOPICS: usize = 10_000;

#[derive(Default)]
pub struct Deletions {
    /// Oldest first.
    recent: VecDeque<TopicId>,
    count: usize,
}

impl Deletions {
    pub fn learn(&mut self, earlier: &Image, image: &Image) {
        let gone = image.topic_changes(earlier).filter(|(_, after)| after.is_none());
        let seen_to_go = gone.filter_map(|(before, _)| Some(before?.id));
        // The metadata names a deleted topic until its logs are gone, which tells a node that was down.
        let named =
            image.deleted_topics().map(|topic| topic.id).filter(|id| earlier.deleted_topic(*id).is_none());
        let new: BTreeSet<TopicId> = seen_to_go.chain(named).collect();
        self.count += new.len();
        self.recent.extend(new);
        self.recent.drain(..self.recent.len().saturating_sub(MAX_TOPICS));
    }

    /// Those that came after the first `seen`, which is brought up to date.
    pub fn take_after(&self, seen: &mut usize) -> BTreeSet<TopicId> {
        let unseen = self.count - std::mem::replace(seen, self.count);
        self.recent.iter().rev().take(unseen).copied().collect()
    }
}
