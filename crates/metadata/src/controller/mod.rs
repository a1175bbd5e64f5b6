//! The controller's decisions. Each is a pure function from an image and a request to the records that
//! would carry it out, and the answer to give once they are committed.

mod cluster;
mod placement;
mod topics;

pub use cluster::{
    FeatureUpdate, PRODUCER_ID_BLOCK, Registration, allocate_producer_ids, found_cluster,
    raise_leader_epochs, register_broker, set_configs, update_feature,
};
use kasen_wire::ApiError;
pub use topics::{
    Layout, MAX_NEW_PARTITIONS, NewTopic, add_partitions, check_new_partition_count, check_topic_is_new,
    check_topic_name, confirm_removal, create_topic, delete_topic,
};

use crate::{Image, MetadataRecord};

pub type Decision<T> = Result<(Vec<MetadataRecord>, T), ApiError>;

/// Decides a request whose items succeed or fail alone. Each item sees the effect of those before it.
pub fn each<I, T>(
    image: &Image,
    items: impl IntoIterator<Item = I>,
    mut decide: impl FnMut(&Image, I) -> Decision<T>,
) -> Decision<Vec<Result<T, ApiError>>> {
    let mut draft = image.clone();
    let mut all_records = Vec::new();
    let outcomes = items.into_iter().map(|item| {
        let (records, answer) = decide(&draft, item)?;
        records.iter().for_each(|record| draft.apply(record));
        all_records.extend(records);
        Ok(answer)
    });
    let outcomes = outcomes.collect();
    Ok((all_records, outcomes))
}
