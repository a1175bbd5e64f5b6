//! DescribeTransactions (key 65), version 0.
//!
//! A transaction that is ending lists all its partitions, where Kafka drops those that have their marker.

use std::collections::{BTreeMap, BTreeSet};

use kasen_coordinator::transactions::Transaction;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::describe_transactions_response::{TopicData, TransactionState};
use kasen_wire::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeTransactions, 0..=0);

pub async fn handle(caller: &Caller, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse {
    let mut transaction_states = Vec::new();
    // A repeated id could make a small request cost any amount of memory.
    let mut seen = BTreeSet::new();
    for id in request.transactional_ids.iter().filter(|id| seen.insert(*id)) {
        let state = match find(caller, id).await {
            Ok(transaction) => describe(caller, &transaction),
            Err(error_code) => TransactionState { error_code, ..Default::default() },
        };
        transaction_states.push(TransactionState { transactional_id: id.clone(), ..state });
    }
    DescribeTransactionsResponse { transaction_states, throttle_time_ms: 0 }
}

async fn find(caller: &Caller, id: &str) -> Result<Transaction, ErrorCode> {
    caller.require(Operation::Describe, ResourceType::TransactionalId, id)?;
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    caller.broker.transactions.describe(id).await?.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)
}

fn describe(caller: &Caller, transaction: &Transaction) -> TransactionState {
    let mut topics = BTreeMap::<&str, BTreeSet<i32>>::new();
    for (_, at) in &*transaction.partitions {
        topics.entry(&at.topic).or_default().insert(at.partition);
    }
    topics.retain(|name, _| caller.may_quietly(Operation::Describe, ResourceType::Topic, name));
    let topic =
        |(name, indexes): (&str, _)| TopicData { topic: name.into(), partitions: Vec::from_iter(indexes) };
    TransactionState {
        transaction_state: transaction.state.name().into(),
        transaction_timeout_ms: transaction.timeout.as_millis().try_into().unwrap_or(i32::MAX),
        transaction_start_time_ms: transaction.started_at.0,
        producer_id: transaction.producer.id.0,
        producer_epoch: transaction.producer.epoch,
        topics: topics.into_iter().map(topic).collect(),
        ..Default::default()
    }
}
