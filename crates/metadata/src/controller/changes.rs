//! Collects changes to single partitions into one record for each topic.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode, TopicId};

use crate::transition::Transition;
use crate::{Image, MetadataRecord, Partition, Topic};

/// The most partitions that one decision names, which keeps its records far below the size of an entry.
pub const MAX_PARTITION_CHANGES: usize = 10_000;

pub(super) struct Changes<'a> {
    image: &'a Image,
    changed: BTreeMap<TopicId, BTreeMap<i32, Arc<Partition>>>,
    count: usize,
}

impl<'a> Changes<'a> {
    pub fn new(image: &'a Image) -> Changes<'a> {
        Changes { image, changed: BTreeMap::new(), count: 0 }
    }

    /// For a request that names this many partitions.
    pub fn up_to(image: &'a Image, count: usize) -> Result<Changes<'a>, ApiError> {
        if count > MAX_PARTITION_CHANGES {
            let message = format!("One request may change {MAX_PARTITION_CHANGES} partitions; split it.");
            return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
        }
        Ok(Changes::new(image))
    }

    pub fn is_full(&self) -> bool {
        self.count >= MAX_PARTITION_CHANGES
    }

    /// Runs `change` on the partition as the changes so far have left it. A refusal changes nothing.
    pub fn change(
        &mut self,
        topic: Option<&Arc<Topic>>,
        index: i32,
        change: impl FnOnce(&mut Transition<'_>) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let unknown = |message: String| ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message);
        let topic = topic.ok_or_else(|| unknown("The topic does not exist.".into()))?;
        let changed = self.changed.get(&topic.id).and_then(|partitions| partitions.get(&index));
        let partition = changed.map(Arc::as_ref).or_else(|| topic.partition(index));
        let partition =
            partition.ok_or_else(|| unknown(format!("Topic '{}' has no partition {index}.", topic.name)))?;
        let mut transition = Transition::new(self.image, topic, partition);
        change(&mut transition)?;
        if let Some(next) = transition.finish() {
            self.changed.entry(topic.id).or_default().insert(index, Arc::new(next));
            self.count += 1;
        }
        Ok(())
    }

    /// Like `change`, for callers that learn the outcome from the image. A topic may have been deleted.
    pub fn change_if_present(
        &mut self,
        topic: TopicId,
        index: i32,
        change: impl FnOnce(&mut Transition<'_>),
    ) {
        let _absent = self.change(self.image.topic_by_id(topic), index, |transition| {
            change(transition);
            Ok(())
        });
    }

    pub fn into_records(self) -> Vec<MetadataRecord> {
        let record = |(topic, changed)| MetadataRecord::PartitionsChanged {
            topic,
            partitions: Vec::from_iter(changed),
        };
        self.changed.into_iter().map(record).collect()
    }
}
