//! `cluster status` on several nodes.

use kasen_wire::messages::AlterPartitionReassignmentsRequest;
use kasen_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use serde_json::json;

use super::*;

fn status(cluster: &Cluster, arguments: &[&str]) -> Output {
    kasen().args(["cluster", "status", "-b", &cluster.bootstrap()]).args(arguments).output().unwrap()
}

fn json_status(cluster: &Cluster) -> Value {
    serde_json::from_slice(&status(cluster, &["--json"]).stdout).unwrap()
}

#[test]
fn a_dead_broker_is_shown_with_all_that_it_affects() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2, 3]).start();
    cluster.create_topic("orders", &[&[1, 3]], &[]);
    cluster.create_topic("audit", &[&[3], &[2]], &[]);
    let healthy = status(&cluster, &[]);
    assert!(healthy.status.success(), "{healthy:?}");
    assert_mentions(str::from_utf8(&healthy.stdout).unwrap(), &["is healthy", "voters: 1; observers: 2,3"]);

    cluster.kill(3);
    cluster.wait_for_brokers(&[1, 2]);
    let partitions = vec![ReassignablePartition { partition_index: 1, replicas: Some(vec![3]) }];
    let topics = vec![ReassignableTopic { name: "audit".into(), partitions }];
    let moved = cluster.call(0, &AlterPartitionReassignmentsRequest { topics, ..Default::default() });
    assert!(!moved.responses[0].partitions[0].error_code.is_error(), "{moved:?}");
    cluster.wait_for_partition("audit", 1, "it is being moved", |state| state.replicas.len() == 2);

    let found = json_status(&cluster);
    assert_eq!(
        found["offline"],
        json!([{ "partition": "audit-0", "leader": null, "replicas": [3], "in_sync": [] }])
    );
    assert_eq!(
        found["under_replicated"],
        json!([{ "partition": "orders-0", "leader": 1, "replicas": [1, 3], "in_sync": [1] }])
    );
    assert_eq!(found["reassignments"], json!([{ "partition": "audit-1", "adding": [3], "removing": [2] }]));
    assert_eq!((&found["brokers"][2]["id"], &found["brokers"][2]["fenced"]), (&json!(3), &json!(true)));

    let sick = status(&cluster, &[]);
    assert_mentions(
        str::from_utf8(&sick.stdout).unwrap(),
        &["NOT healthy", "fenced", "OFFLINE", "UNDER-REPLICATED", "REASSIGNING"],
    );
    assert_fails(sick, &["1 partition offline", "1 partition under-replicated", "broker 3 is fenced"]);
}

#[test]
fn a_silent_voter_and_then_the_lack_of_a_quorum_are_stated() {
    let mut cluster = Cluster::builder().controllers(&[1, 2, 3]).brokers(&[4]).start();
    let leader = cluster.quorum_leader();
    cluster.kill(leader);
    let successor = cluster.quorum_leader();
    assert_fails(status(&cluster, &[]), &[&format!("does not hear from voter {leader}")]);

    cluster.kill(successor);
    let config = file_of(b"default.api.timeout.ms=3000");
    let output = status(&cluster, &["--command-config", config.path().to_str().unwrap()]);
    assert_mentions(str::from_utf8(&output.stdout).unwrap(), &["NOT healthy", &cluster[4].address()]);
    assert_fails(output, &["there is no quorum", "majority"]);
}
