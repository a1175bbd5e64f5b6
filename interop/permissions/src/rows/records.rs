//! Finding, writing and reading partitions.

use kasen_wire::ErrorCode;
use kasen_wire::access::Operation::*;
use kasen_wire::messages::*;

use crate::fixtures::*;
use crate::requests::*;
use crate::row::*;

pub fn rows() -> Vec<Row> {
    let name = |scene: &Scene| scene.topic.clone();
    let as_replica = cluster(ClusterAction).denied_with(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let cluster_operations =
        |_: &Scene| MetadataRequest { include_cluster_authorized_operations: true, ..Default::default() };
    vec![
        row(produce, &[topic(Write)]).given(&[a_topic]).changes(end_offset),
        row(produce_in_transaction, &[transaction(Write), topic(Write)])
            .given(&[a_topic, a_transaction])
            .changes(end_offset),
        row(produce_in_transaction, &[transaction(Write), topic(Write)])
            .versions(12..)
            .given(&[a_topic, a_producer])
            .changes(describe_transaction),
        row(fetch, &[topic(Read)]).given(&[a_topic, a_record]).shows(|_| "high_watermark: 1,".into()),
        row(fetch_as_stranger, &[as_replica])
            .despite(topic(All))
            .given(&[a_topic, a_record])
            .then_fails_with(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        row(end_offset, &[topic(Describe)]).given(&[a_topic, a_record]).shows(|_| "offset: 1,".into()),
        row(end_of_epoch, &[topic(Describe)]).given(&[a_topic]),
        row(end_of_epoch, &[as_replica]).given(&[a_topic]),
        row(delete_records, &[topic(Delete)]).given(&[a_topic, a_record]).changes(start_offset),
        row(describe_producers, &[topic(Read)]).given(&[a_topic]),
        row(metadata, &[topic(Describe)]).versions(..8).given(&[a_topic]),
        row(metadata, &[topic(Describe)]).versions(8..).given(&[a_topic]).shows(only_describe),
        row(metadata_by_id, &[topic(Describe)]).versions(12..).given(&[a_topic]).shows(name),
        row(all_metadata, &[topic(Describe).filters()]).given(&[a_topic]).shows(name),
        row(first_use, &[topic(Describe), topic(Create)]).changes(describe_partitions),
        row(
            first_use,
            &[topic(Describe), cluster(Create).denied_with(ErrorCode::TOPIC_AUTHORIZATION_FAILED)],
        )
        .changes(describe_partitions),
        row(cluster_operations, &[cluster(Describe).filters()]).versions(8..=10).shows(only_describe),
        row(describe_partitions, &[topic(Describe)]).given(&[a_topic]).shows(only_describe),
        row(|_| DescribeTopicPartitionsRequest::default(), &[topic(Describe).filters()])
            .given(&[a_topic])
            .shows(name),
    ]
}

/// The bit field of a caller that may do nothing else.
pub fn only_describe(_: &Scene) -> String {
    format!("authorized_operations: {}", 1 << Describe.code())
}
