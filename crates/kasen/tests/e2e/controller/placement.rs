//! Where new partitions go, and how the offsets topic follows a growing cluster.

use std::collections::BTreeSet;

use kasen_wire::ErrorCode;
use kasen_wire::messages::create_partitions_request::CreatePartitionsTopic;
use kasen_wire::messages::{CreatePartitionsRequest, FindCoordinatorRequest};

use super::*;

const OFFSETS: &str = "__consumer_offsets";

#[test]
fn each_partition_spans_the_racks_and_the_load_is_even() {
    let cluster = with_brokers(&[1, 2, 3, 4]).rack(1, "a").rack(2, "a").rack(3, "b").rack(4, "b").start();
    assert_eq!(cluster.call(7, &creation(TOPIC, 8, 2)).topics[0].error_code, ErrorCode::NONE);
    let topics = vec![CreatePartitionsTopic { name: TOPIC.into(), count: 16, assignments: None }];
    let grown = cluster.call(3, &CreatePartitionsRequest { topics, ..Default::default() });
    assert_eq!(grown.results[0].error_code, ErrorCode::NONE);

    let metadata = cluster.call(12, &asking_for(TOPIC, false));
    let rack_of =
        |id: &i32| metadata.brokers.iter().find(|it| it.node_id == *id).unwrap().rack.clone().unwrap();
    let partitions = &metadata.topics[0].partitions;
    for partition in partitions {
        assert_eq!(
            BTreeSet::from_iter(partition.replica_nodes.iter().map(rack_of)).len(),
            2,
            "{partition:?}"
        );
    }
    for id in 1..=4 {
        assert_eq!(partitions.iter().filter(|it| it.leader_id == id).count(), 4);
        assert_eq!(partitions.iter().filter(|it| it.replica_nodes.contains(&id)).count(), 8);
    }
    let refused = cluster.call(7, &creation("wide", 1, 5));
    assert_eq!(refused.topics[0].error_code, ErrorCode::INVALID_REPLICATION_FACTOR);
}

#[test]
fn a_topic_can_be_created_while_one_of_its_brokers_is_down() {
    let mut cluster = with_brokers(&[1, 2, 3]).set("min.insync.replicas", "2").start();
    kill_broker(&mut cluster, 3);
    assert_eq!(cluster.call(7, &creation(TOPIC, 1, 3)).topics[0].error_code, ErrorCode::NONE);
    let state = cluster.partition(TOPIC, 0);
    assert_eq!((state.isr, state.offline), (vec![1, 2], vec![3]));
    cluster.produce(TOPIC, 0, &["early"]);
    cluster.restart(3);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.stored_values(3, TOPIC, 0), ["early"]);
}

#[test]
fn a_default_minimum_is_capped_for_a_small_topic_but_its_own_is_refused() {
    let node = Node::with(&[("min.insync.replicas", "2")]);
    let mut connection = node.connect();
    connection.create_topic(TOPIC, 1, &[]);
    assert_eq!(connection.produce(TOPIC, 0, batch(&["alone"])), 0);

    let mut request = creation("fragile", 1, 1);
    request.topics[0].configs.push(Default::default());
    let config = &mut request.topics[0].configs[0];
    (config.name, config.value) = ("min.insync.replicas".into(), Some("2".into()));
    let refused = connection.call(7, &request).topics.remove(0);
    assert_eq!(refused.error_code, ErrorCode::INVALID_CONFIG);
    assert_mentions(&refused.error_message.unwrap(), &["min.insync.replicas=2", "replication factor of 1"]);
}

#[test]
fn the_offsets_topic_grows_to_three_replicas_as_brokers_arrive() {
    let mut cluster = Cluster::builder().combined(&[1]).set("offsets.topic.num.partitions", "3").start();
    let find = FindCoordinatorRequest { key: "readers".into(), ..Default::default() };
    eventually("the group has a coordinator", || cluster.call(3, &find).error_code == ErrorCode::NONE);
    assert_eq!(cluster.partition(OFFSETS, 0).replicas, [1]);

    for (id, replicas) in [(2, &[1, 2][..]), (3, &[1, 2, 3]), (4, &[1, 2, 3])] {
        cluster.add(id, Roles::Broker);
        cluster.restart(id);
        (0..3).for_each(|index| cluster.wait_for_isr(OFFSETS, index, replicas));
    }
    let preferred = Vec::from_iter((0..3).map(|index| cluster.partition(OFFSETS, index).replicas));
    assert_eq!(preferred, [[1, 2, 3], [2, 3, 1], [3, 1, 2]]);
}
