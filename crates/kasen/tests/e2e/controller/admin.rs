//! Admin requests work on whichever node they reach.

use kasen_wire::ErrorCode;
use kasen_wire::messages::create_partitions_request::CreatePartitionsTopic;
use kasen_wire::messages::{CreatePartitionsRequest, DeleteTopicsRequest, DescribeClusterRequest};

use super::*;
use crate::configs::{FROM_BROKER, FROM_CLUSTER, FROM_TOPIC, SET, alter, alteration, assert_setting};

const CONTROLLER_ENDPOINT: i8 = 2;

#[test]
fn each_broker_takes_every_change_and_shows_it_when_it_answers() {
    let cluster = Cluster::builder().combined(&[1, 2, 3]).brokers(&[4]).start();
    for id in cluster.brokers() {
        let mut connection = cluster[id].connect();
        let name = &format!("made-on-{id}");
        assert_eq!(connection.call(7, &creation(name, 1, 3)).topics[0].error_code, ErrorCode::NONE);
        let topics = vec![CreatePartitionsTopic { name: name.clone(), count: 2, assignments: None }];
        connection.call(3, &CreatePartitionsRequest { topics, ..Default::default() });
        let metadata = connection.call(12, &asking_for(name, false));
        assert_eq!((metadata.topics[0].partitions.len(), metadata.controller_id), (2, id));

        let value = &format!("{id}000000");
        for (resource, key, source) in [
            ((2, &**name), "max.message.bytes", FROM_TOPIC),
            ((4, ""), "message.max.bytes", FROM_CLUSTER),
            ((4, &id.to_string()), "message.max.bytes", FROM_BROKER),
        ] {
            alter(&mut connection, resource, (key, SET, Some(value)));
            assert_setting(&mut connection, resource, key, value, source);
        }

        connection.call(5, &DeleteTopicsRequest { topic_names: vec![name.clone()], ..Default::default() });
        let gone = connection.call(12, &asking_for(name, false));
        assert_eq!(gone.topics[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    }
}

#[test]
fn a_brokers_own_settings_decide_what_it_asks_of_the_controller() {
    let cluster = with_brokers(&[1, 2])
        .set_on(1, "num.partitions", "3")
        .set_on(1, "default.replication.factor", "2")
        .start();
    let created = retry("the topic is created on first use", || {
        let topic = cluster[1].connect().call(12, &asking_for(TOPIC, true)).topics.remove(0);
        if topic.error_code.is_error() { Err(format!("{topic:?}")) } else { Ok(topic) }
    });
    assert_eq!(Vec::from_iter(created.partitions.iter().map(|it| it.replica_nodes.len())), [2, 2, 2]);

    // The controller has neither listener.
    let limit = |key| [(key, SET, Some("500"))];
    let known = limit("listener.name.plaintext.max.connections");
    let unknown = limit("listener.name.absent.max.connections");
    let too_high = [("min.insync.replicas", SET, Some("3"))];
    let request =
        alteration(&[((4, "2"), &known), ((2, TOPIC), &too_high), ((4, ""), &unknown), ((4, "1"), &known)]);
    let responses = cluster[1].connect().call(1, &request).responses;
    let expected = [
        ("2", ErrorCode::INVALID_REQUEST),
        (TOPIC, ErrorCode::INVALID_CONFIG),
        ("", ErrorCode::INVALID_REQUEST),
        ("1", ErrorCode::NONE),
    ];
    assert_eq!(Vec::from_iter(responses.iter().map(|it| (&*it.resource_name, it.error_code))), expected);
}

#[test]
fn tools_can_speak_to_the_controllers_directly() {
    let cluster = Cluster::builder().controllers(&[100, 101, 102]).brokers(&[1]).start();
    let leader = cluster.quorum_leader();
    let describe = DescribeClusterRequest { endpoint_type: CONTROLLER_ENDPOINT, ..Default::default() };
    let voters =
        Vec::from_iter(cluster.controllers().into_iter().map(|id| (id, cluster[id].controller_address())));
    for (_, address) in &voters {
        let described = retry("the voter knows the leader", || {
            let described = Connection::open(address).call(2, &describe);
            if described.controller_id == leader { Ok(described) } else { Err(format!("{described:?}")) }
        });
        let listed = described.brokers.iter().map(|it| (it.broker_id, format!("{}:{}", it.host, it.port)));
        assert_eq!(Vec::from_iter(listed), voters);
    }

    let mut connection = Connection::open(&cluster[leader].controller_address());
    let (good, bad) = (("message.max.bytes", SET, Some("2000000")), ("message.max.bytes", SET, Some("big")));
    let request = alteration(&[((4, "1"), &[good]), ((4, ""), &[bad]), ((4, "9"), &[good])]);
    let codes = Vec::from_iter(connection.call(1, &request).responses.iter().map(|it| it.error_code));
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_REQUEST, ErrorCode::BROKER_ID_NOT_REGISTERED]);
    // An answer shows that the broker has seen everything before it.
    cluster.call(7, &creation(TOPIC, 1, 1));
    assert_setting(&mut cluster[1].connect(), (4, "1"), "message.max.bytes", "2000000", FROM_BROKER);
}

#[test]
fn a_fenced_broker_is_listed_only_on_request_and_until_it_is_unregistered() {
    let mut cluster = with_brokers(&[1, 2]).start();
    cluster.create_topic(TOPIC, &[&[2, 1]], &[]);
    kill_broker(&mut cluster, 2);
    let listed = |include_fenced_brokers| {
        let described =
            cluster.call(2, &DescribeClusterRequest { include_fenced_brokers, ..Default::default() });
        Vec::from_iter(described.brokers.iter().map(|it| (it.broker_id, it.is_fenced)))
    };
    assert_eq!((listed(false), listed(true)), (vec![(1, false)], vec![(1, false), (2, true)]));
    let partition = cluster.call(12, &asking_for(TOPIC, false)).topics.remove(0).partitions.remove(0);
    assert_eq!((partition.leader_id, partition.isr_nodes, partition.offline_replicas), (1, vec![1], vec![2]));
    let oldest = cluster.call(0, &asking_for(TOPIC, true));
    assert_eq!(oldest.topics[0].partitions[0].error_code, ErrorCode::REPLICA_NOT_AVAILABLE);

    assert_eq!(unregister(&cluster, 2), ErrorCode::NONE);
    assert_eq!(listed(true), [(1, false)]);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
}
