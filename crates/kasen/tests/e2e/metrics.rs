//! What a node reports about itself: metrics and log directories.

use kasen_wire::ErrorCode;
use kasen_wire::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::{DescribeLogDirsRequest, FindCoordinatorRequest, OffsetCommitRequest};

use crate::harness::*;

/// Of partition 0 of `t`, on a node that coordinates the group.
fn commit_first_record(connection: &mut Connection, group_id: &str) {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset: 1, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions, ..Default::default() }];
    let commit = OffsetCommitRequest { group_id: group_id.into(), topics, ..Default::default() };
    eventually("the offset is committed", || {
        connection.call(2, &FindCoordinatorRequest { key: group_id.into(), ..Default::default() });
        connection.call(8, &commit).topics[0].partitions[0].error_code == ErrorCode::NONE
    });
}

#[test]
fn a_coordinator_reports_the_lag_on_partitions_that_it_does_not_hold() {
    let cluster = Cluster::builder().combined(&[1]).brokers(&[2]).start();
    cluster.create_topic("__consumer_offsets", &[&[1]], &[]);
    cluster.create_topic("t", &[&[2]], &[]);
    cluster.produce("t", 0, &["a", "b", "c"]);
    commit_first_record(&mut cluster[1].connect(), "g");
    assert_eq!(cluster[1].metric(r#"kafka_consumergroup_lag{consumergroup="g",topic="t",partition="0"}"#), 2);
    assert_eq!(cluster[2].metric(r#"kafka_topic_partition_current_offset{topic="t",partition="0"}"#), 3);
}

#[test]
fn metrics_carry_the_common_names_and_escape_group_ids() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    let sent = batch(&["a", "b", "c"]);
    connection.produce("t", 0, sent.clone());
    let group_id = "a \"quoted\"\\\ngroup";
    commit_first_record(&mut connection, group_id);

    let (_, metrics) = node.http_get("/metrics");
    for line in [
        "kafka_brokers 1",
        r#"kafka_topic_partition_current_offset{topic="t",partition="0"} 3"#,
        r#"kafka_topic_partition_under_replicated_partition{topic="t",partition="0"} 0"#,
        r#"kafka_consumergroup_lag{consumergroup="a \"quoted\"\\\ngroup",topic="t",partition="0"} 2"#,
        &format!(r#"kasen_log_size_bytes{{topic="t",partition="0"}} {}"#, sent.len()),
        "kasen_connections 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in\n{metrics}");
    }
}

#[test]
fn partitions_spread_over_the_log_directories_and_stay_there() {
    let root = tempfile::tempdir().unwrap();
    let dirs = ["a", "b"].map(|name| root.path().join(name).display().to_string());
    let mut node = Node::with(&[("log.dirs", &dirs.join(","))]);
    let mut connection = node.connect();
    connection.create_topic("t", 4, &[]);
    let size = batch(&["x"]).len() as i64;
    (0..4).for_each(|partition| _ = connection.produce("t", partition, batch(&["x"])));

    let describe = |node: &Node, topics| -> Vec<(String, Vec<(i32, i64)>)> {
        let results = node.connect().call(4, &DescribeLogDirsRequest { topics }).results.into_iter();
        let listed = results.map(|dir| {
            assert!(dir.usable_bytes > 0 && dir.total_bytes >= dir.usable_bytes);
            let partitions = dir.topics.iter().flat_map(|topic| &topic.partitions);
            (
                dir.log_dir.clone(),
                partitions.map(|found| (found.partition_index, found.partition_size)).collect(),
            )
        });
        listed.collect()
    };
    let [a, b] = dirs.clone();
    let expected = [(a.clone(), vec![(0, size), (2, size)]), (b.clone(), vec![(1, size), (3, size)])];
    assert_eq!(describe(&node, None), expected);
    node.kill();
    node.restart();
    assert_eq!(describe(&node, None), expected);
    let chosen = vec![DescribableLogDirTopic { topic: "t".into(), partitions: vec![3] }];
    assert_eq!(describe(&node, Some(chosen)), [(a, vec![]), (b, vec![(3, size)])]);
}
