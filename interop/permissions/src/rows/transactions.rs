//! Producer ids and transactions.

use kasen_wire::ErrorCode;
use kasen_wire::access::Operation::*;
use kasen_wire::messages::*;

use crate::fixtures::*;
use crate::requests::*;
use crate::row::*;

pub fn rows() -> Vec<Row> {
    vec![
        row(find_transaction, &[transaction(Describe)]).versions(1..),
        row(init_idempotence, &[topic(Write).denied_with(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)]),
        row(init_idempotence, &[cluster(IdempotentWrite)]),
        row(init_transactions, &[transaction(Write)])
            .despite(cluster(All))
            .given(&[a_producer])
            .changes(describe_transaction),
        row(add_partition, &[transaction(Write), topic(Write)])
            .versions(..4)
            .given(&[a_topic, a_producer])
            .changes(describe_transaction),
        row(add_partition, &[cluster(ClusterAction)])
            .versions(4..)
            .despite(transaction(All))
            .given(&[a_topic, a_producer])
            .changes(describe_transaction),
        row(add_offsets, &[transaction(Write), group(Read)])
            .given(&[a_coordinator, a_producer])
            .changes(describe_transaction),
        row(commit_offset_in_transaction, &[transaction(Write), group(Read), topic(Read)])
            .given(&[a_topic, a_transaction_for_offsets])
            .changes(fetch_offset),
        row(end_transaction, &[transaction(Write)])
            .given(&[a_topic, a_transaction])
            .changes(describe_transaction),
        row(abort_by_hand, &[cluster(Alter)])
            .despite(topic(All))
            .given(&[a_topic, an_uncommitted_record])
            .changes(end_offset),
        row(abort_by_hand, &[cluster(ClusterAction)])
            .given(&[a_topic, an_uncommitted_record])
            .changes(end_offset),
        row(describe_transaction, &[transaction(Describe), topic(Describe).filters()])
            .given(&[a_topic, a_transaction])
            .shows(|scene| scene.topic.clone()),
        row(|_| ListTransactionsRequest::default(), &[transaction(Describe).filters()])
            .given(&[a_producer])
            .shows(|scene| scene.transactional_id.clone()),
    ]
}
