//! The controller's decisions. Each is a pure function from an image and a request to the records that
//! would carry it out, and the answer to give once they are committed.

mod access;
mod balancing;
mod brokers;
mod changes;
mod cluster;
mod decommission;
mod elections;
mod features;
mod mirrors;
mod placement;
mod reassignment;
mod replicas;
mod tiers;
mod topics;
mod upkeep;

pub use access::{alter_quotas, create_acl, create_first_users, delete_acls, set_credential};
pub use balancing::{ask_for_balance, begin_moves, fulfil_balance, unpin, want_loads, wind_up_moves};
pub use brokers::{
    Registration, check_registration, fence_brokers, register_broker, shut_down_broker, unfence_broker,
    unregister_broker,
};
pub use changes::MAX_PARTITION_CHANGES;
pub use cluster::{
    PRODUCER_ID_BLOCK, allocate_producer_ids, choose_transaction_replicas, found_cluster,
    raise_leader_epochs, recover, set_configs, set_group_configs, skip_producer_ids,
};
pub use decommission::{cancel_decommission, complete_decommission, decommission, find_departure};
pub use elections::{ElectionType, elect_leaders};
pub use features::{
    FeatureUpdate, finish_upgrade, register_controller, unregister_controller, update_feature,
};
use kasen_wire::ApiError;
pub use mirrors::{
    Amendment, CopyChange, SourceTopic, alter_mirror, amend_mirror, begin_promotion, create_mirror,
    cut_tails, delete_mirror, find_mirror, report_copies,
};
pub use reassignment::{Reassignment, reassign};
pub use replicas::{IsrChange, ReplicaReport, ReplicaState, alter_partitions, report_replicas};
pub use tiers::{TierChange, TierStep, begin_purge, change_tier, confirm_purge, restore_topic};
pub use topics::{
    Layout, MAX_NEW_PARTITIONS, NewTopic, add_partitions, check_new_partition_count, check_topic_is_new,
    check_topic_name, confirm_removal, create_topic, delete_topic,
};
pub use upkeep::{INTERNAL_REPLICAS, Upkeep, upkeep};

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
