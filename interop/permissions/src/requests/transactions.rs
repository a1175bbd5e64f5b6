//! Requests about a scene's transactional id.

use kasen_wire::messages::*;

use super::Scene;

/// The most that a broker allows, so that none times out while the table runs.
const TRANSACTION_MS: i32 = 15 * 60_000;

pub fn find_transaction(scene: &Scene) -> FindCoordinatorRequest {
    let key = scene.transactional_id.clone();
    FindCoordinatorRequest { key: key.clone(), key_type: 1, coordinator_keys: vec![key] }
}

pub fn init_idempotence(_: &Scene) -> InitProducerIdRequest {
    InitProducerIdRequest {
        transactional_id: None,
        transaction_timeout_ms: TRANSACTION_MS,
        ..Default::default()
    }
}

pub fn init_transactions(scene: &Scene) -> InitProducerIdRequest {
    InitProducerIdRequest {
        transactional_id: Some(scene.transactional_id.clone()),
        ..init_idempotence(scene)
    }
}

pub fn add_partition(scene: &Scene) -> AddPartitionsToTxnRequest {
    use add_partitions_to_txn_request::*;
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: scene.transactional_id.clone(),
        producer_id: scene.producer.id.0,
        producer_epoch: scene.producer.epoch,
        verify_only: false,
        topics: vec![AddPartitionsToTxnTopic { name: scene.topic.clone(), partitions: vec![0] }],
    };
    AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: transaction.transactional_id.clone(),
        v3_and_below_producer_id: transaction.producer_id,
        v3_and_below_producer_epoch: transaction.producer_epoch,
        v3_and_below_topics: transaction.topics.clone(),
        transactions: vec![transaction],
    }
}

pub fn add_offsets(scene: &Scene) -> AddOffsetsToTxnRequest {
    AddOffsetsToTxnRequest {
        transactional_id: scene.transactional_id.clone(),
        producer_id: scene.producer.id.0,
        producer_epoch: scene.producer.epoch,
        group_id: scene.group.clone(),
    }
}

pub fn commit_offset_in_transaction(scene: &Scene) -> TxnOffsetCommitRequest {
    use txn_offset_commit_request::*;
    let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset: 42, ..Default::default() }];
    TxnOffsetCommitRequest {
        transactional_id: scene.transactional_id.clone(),
        group_id: scene.group.clone(),
        producer_id: scene.producer.id.0,
        producer_epoch: scene.producer.epoch,
        topics: vec![TxnOffsetCommitRequestTopic {
            name: scene.topic.clone(),
            topic_id: scene.topic_id,
            partitions,
        }],
        ..Default::default()
    }
}

pub fn end_transaction(scene: &Scene) -> EndTxnRequest {
    EndTxnRequest {
        transactional_id: scene.transactional_id.clone(),
        producer_id: scene.producer.id.0,
        producer_epoch: scene.producer.epoch,
        committed: true,
    }
}

pub fn abort_by_hand(scene: &Scene) -> WriteTxnMarkersRequest {
    use write_txn_markers_request::*;
    let marker = WritableTxnMarker {
        producer_id: scene.producer.id.0,
        producer_epoch: scene.producer.epoch,
        topics: vec![WritableTxnMarkerTopic { name: scene.topic.clone(), partition_indexes: vec![0] }],
        ..Default::default()
    };
    WriteTxnMarkersRequest { markers: vec![marker] }
}

pub fn describe_transaction(scene: &Scene) -> DescribeTransactionsRequest {
    DescribeTransactionsRequest { transactional_ids: vec![scene.transactional_id.clone()] }
}
