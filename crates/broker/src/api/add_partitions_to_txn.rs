//! AddPartitionsToTxn (key 24), versions 0-5.
//!
//! Clients send versions 0 to 3. Later ones, which Kafka's brokers send each other, carry many transactions
//! and may only verify. A transaction gets all its partitions, or none.

use futures_util::{StreamExt, stream};
use kasen_coordinator::transactions::{Enrolled, MAX_PARTITIONS};
use kasen_metadata::{Image, is_internal_topic};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kasen_wire::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kasen_wire::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use kasen_wire::records::Producer;
use kasen_wire::{ApiKey, ErrorCode, ProducerId, TopicPartition};

use crate::api::{Api, Caller};
use crate::transactions::{Admission, Admit, code_for};

pub const API: Api = Api::new(ApiKey::AddPartitionsToTxn, 0..=5);

const FIRST_BATCHED_VERSION: i16 = 4;
/// Of one request's transactions, so that they share their rounds of replication.
const MAX_AT_ONCE: usize = 256;

pub async fn handle(caller: &Caller, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    if caller.version >= FIRST_BATCHED_VERSION {
        if let Err(denial) = caller.require_on_cluster(Operation::ClusterAction) {
            return AddPartitionsToTxnResponse { error_code: denial.into(), ..Default::default() };
        }
        let results = stream::iter(request.transactions).map(|transaction| add(caller, transaction));
        let results_by_transaction = results.buffered(MAX_AT_ONCE).collect().await;
        return AddPartitionsToTxnResponse { results_by_transaction, ..Default::default() };
    }
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: request.v3_and_below_transactional_id,
        producer_id: request.v3_and_below_producer_id,
        producer_epoch: request.v3_and_below_producer_epoch,
        verify_only: false,
        topics: request.v3_and_below_topics,
    };
    let results_by_topic_v3_and_below = add(caller, transaction).await.topic_results;
    AddPartitionsToTxnResponse { results_by_topic_v3_and_below, ..Default::default() }
}

async fn add(caller: &Caller, transaction: AddPartitionsToTxnTransaction) -> AddPartitionsToTxnResult {
    let mut codes = codes(caller, &transaction).await.into_iter();
    let mut topic_results = Vec::new();
    for topic in transaction.topics {
        let results =
            topic.partitions.into_iter().zip(&mut codes).map(|(partition_index, partition_error_code)| {
                AddPartitionsToTxnPartitionResult { partition_index, partition_error_code }
            });
        topic_results.push(AddPartitionsToTxnTopicResult {
            name: topic.name,
            results_by_partition: results.collect(),
        });
    }
    AddPartitionsToTxnResult { transactional_id: transaction.transactional_id, topic_results }
}

/// One for each partition, in the request's order.
async fn codes(caller: &Caller, transaction: &AddPartitionsToTxnTransaction) -> Vec<ErrorCode> {
    let count = transaction.topics.iter().map(|topic| topic.partitions.len()).sum();
    if caller.version < FIRST_BATCHED_VERSION
        && let Err(denial) =
            caller.require(Operation::Write, ResourceType::TransactionalId, &transaction.transactional_id)
    {
        return vec![denial.into(); count];
    }
    if count > MAX_PARTITIONS {
        return vec![ErrorCode::POLICY_VIOLATION; count];
    }
    let image = caller.broker.view().image.clone();
    let mut found = Vec::new();
    for topic in &transaction.topics {
        let permit = permit(caller, &topic.name);
        let resolve = |&index| permit.and_then(|()| resolve(&image, &topic.name, index));
        found.extend(topic.partitions.iter().map(resolve));
    }
    if found.iter().any(Result::is_err) {
        return found.into_iter().map(|it| it.err().unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED)).collect();
    }
    let admit = Admit {
        transactional_id: transaction.transactional_id.clone(),
        producer: Producer { id: ProducerId(transaction.producer_id), epoch: transaction.producer_epoch },
        partitions: found.into_iter().flatten().collect(),
        admission: if transaction.verify_only { Admission::Verify } else { Admission::Enrol },
    };
    let code = |error| code_for(&error, caller.version >= 2);
    match caller.broker.admit_here(&admit).await {
        Ok(outcomes) => outcomes.into_iter().map(|it| it.err().map_or(ErrorCode::NONE, code)).collect(),
        Err(error) => vec![code(error); admit.partitions.len()],
    }
}

fn permit(caller: &Caller, topic: &str) -> Result<(), ErrorCode> {
    match caller.version {
        FIRST_BATCHED_VERSION.. => Ok(()),
        _ if is_internal_topic(topic) => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        _ => Ok(caller.require(Operation::Write, ResourceType::Topic, topic)?),
    }
}

fn resolve(image: &Image, name: &str, index: i32) -> Result<Enrolled, ErrorCode> {
    let topic = image.topic(name).filter(|topic| topic.partition(index).is_some());
    let topic = topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    Ok((topic.id, TopicPartition::new(topic.name.clone(), index)))
}
