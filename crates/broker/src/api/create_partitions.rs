//! CreatePartitions (key 37), versions 0-3.
//!
//! Each topic gets its own result, unless together they gain too many partitions.

use kasen_metadata::{Image, controller};
use kasen_wire::ApiKey;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::create_partitions_request::CreatePartitionsTopic;
use kasen_wire::messages::create_partitions_response::CreatePartitionsTopicResult;
use kasen_wire::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use crate::admin::{Terms, code_and_message, drop_repeats, node_ids, refusals};
use crate::api::{Api, Caller};
use crate::quotas::Mutations;

pub const API: Api = Api::new(ApiKey::CreatePartitions, 0..=3);

const FIRST_WITH_STRICT_QUOTA: i16 = 3;

pub async fn handle(caller: &Caller, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let CreatePartitionsRequest { mut topics, timeout_ms, validate_only } = request;
    let repeats = drop_repeats(&mut topics, |topic| topic.name.clone());
    let refusals = refusals(topics.iter().map(|topic| &topic.name), &repeats, |name| {
        Ok(caller.require(Operation::Alter, ResourceType::Topic, name)?)
    });

    let check_total = |image: &Image| {
        let accepted = topics.iter().filter(|topic| !refusals.contains_key(&topic.name));
        controller::check_new_partition_count(accepted.filter_map(|topic| added(image, topic)).sum())
    };
    let mut mutations = Mutations::of(caller, FIRST_WITH_STRICT_QUOTA, validate_only);
    let grow = |image: &Image, topic: &CreatePartitionsTopic| {
        refusals.get(&topic.name).cloned().map_or(Ok(()), Err)?;
        let assignments: Option<Vec<_>> =
            topic.assignments.as_ref().map(|all| all.iter().map(|one| node_ids(&one.broker_ids)).collect());
        let decision = controller::add_partitions(image, &topic.name, topic.count, assignments.as_deref())?;
        mutations.admit(added(image, topic).unwrap_or(0)).map(|()| decision)
    };
    let outcomes =
        caller.broker.change_each(Terms { validate_only, timeout_ms }, &topics, check_total, grow).await;

    let results = topics.into_iter().zip(outcomes).map(|(topic, outcome)| {
        let (error_code, error_message) = code_and_message(&outcome);
        CreatePartitionsTopicResult { name: topic.name, error_code, error_message }
    });
    CreatePartitionsResponse { results: results.collect(), throttle_time_ms: mutations.throttle_time_ms() }
}

fn added(image: &Image, topic: &CreatePartitionsTopic) -> Option<usize> {
    usize::try_from(topic.count).ok()?.checked_sub(image.topic(&topic.name)?.partitions.len())
}
