//! What clients are told about the cluster: brokers, topics, the quorum and features.

use kasen_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use kasen_wire::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::update_features_request::FeatureUpdateKey;
use kasen_wire::messages::{
    ApiVersionsRequest, DescribeClusterRequest, DescribeQuorumRequest, DescribeTopicPartitionsRequest,
    ListPartitionReassignmentsRequest, MetadataRequest, MetadataResponse, UpdateFeaturesRequest,
};
use kasen_wire::{ErrorCode, Uuid};

use crate::harness::*;

fn asking_for(names: &[&str], allow_auto_topic_creation: bool) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic { name: Some(name.to_string()), topic_id: Uuid::ZERO };
    MetadataRequest {
        topics: Some(names.iter().map(topic).collect()),
        allow_auto_topic_creation,
        ..Default::default()
    }
}

fn every_topic() -> MetadataRequest {
    MetadataRequest { topics: None, ..Default::default() }
}

fn summary(response: &MetadataResponse) -> Vec<(&str, ErrorCode, usize)> {
    let topics = response.topics.iter();
    topics.map(|it| (it.name.as_deref().unwrap_or("<null>"), it.error_code, it.partitions.len())).collect()
}

fn quorum_request(topic: &str) -> DescribeQuorumRequest {
    let partitions = vec![PartitionData { partition_index: 0 }];
    DescribeQuorumRequest { topics: vec![TopicData { topic_name: topic.into(), partitions }] }
}

#[test]
fn a_null_topic_list_means_all_and_an_empty_one_only_in_version_0() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 2, &[]);
    let all = [("orders", ErrorCode::NONE, 2)];
    assert_eq!(summary(&connection.call(0, &asking_for(&[], true))), all);
    for version in 1..=13 {
        assert_eq!(summary(&connection.call(version, &every_topic())), all, "version {version}");
        let response = connection.call(version, &asking_for(&[], true));
        assert_eq!((response.topics.len(), response.brokers.len(), response.controller_id), (0, 1, 1));
    }
}

#[test]
fn topics_are_created_on_first_use_when_client_and_broker_both_allow_it() {
    let mut node = Node::with(&[
        ("num.partitions", "2"),
        ("offsets.topic.num.partitions", "3"),
        ("transaction.state.log.num.partitions", "4"),
    ]);
    let mut connection = node.connect();
    let unknown = [("new", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0)];
    assert_eq!(summary(&connection.call(12, &asking_for(&["new"], false))), unknown);

    let names =
        ["new", "new", "not valid", "__consumer_offsets", "__transaction_state", "__cluster_metadata"];
    let response = connection.call(12, &asking_for(&names, true));
    let expected = [
        ("__cluster_metadata", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0),
        ("__consumer_offsets", ErrorCode::NONE, 3),
        ("__transaction_state", ErrorCode::NONE, 4),
        ("new", ErrorCode::NONE, 2),
        ("not valid", ErrorCode::INVALID_TOPIC_EXCEPTION, 0),
    ];
    assert_eq!(summary(&response), expected);
    assert!(response.topics[1].is_internal && !response.topics[3].is_internal);
    assert_eq!(connection.produce("new", 1, batch(&["first"])), 0);
    // Before version 4 a client cannot decline.
    assert_eq!(summary(&connection.call(3, &asking_for(&["old"], false))), [("old", ErrorCode::NONE, 2)]);

    node.set("auto.create.topics.enable", "false");
    node.restart();
    let response = node.connect().call(12, &asking_for(&["other"], true));
    assert_eq!(summary(&response), [("other", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0)]);
}

#[test]
fn topics_can_be_asked_for_by_id_from_version_12() {
    let node = Node::start();
    let mut connection = node.connect();
    let ids = [connection.create_topic("orders", 1, &[]), Uuid([0xff; 16])];
    let topics = ids.map(|topic_id| MetadataRequestTopic { topic_id, name: None }).to_vec();
    let request = MetadataRequest {
        topics: Some(topics),
        include_topic_authorized_operations: true,
        ..Default::default()
    };
    let response = connection.call(12, &request);
    assert_eq!(
        summary(&response),
        [("orders", ErrorCode::NONE, 1), ("<null>", ErrorCode::UNKNOWN_TOPIC_ID, 0)]
    );
    assert_eq!(response.topics[0].topic_authorized_operations, 3576);
    assert_eq!(summary(&connection.call(11, &request)), [("", ErrorCode::INVALID_REQUEST, 0); 2]);
}

#[test]
fn a_restart_keeps_the_ids_and_starts_a_new_leader_epoch() {
    let mut node = Node::start();
    let id = node.connect().create_topic("orders", 1, &[]);
    let cluster_id = node.connect().call(12, &every_topic()).cluster_id;
    // One epoch is spent without a leader.
    for epoch in [0, 2, 4] {
        let response = node.connect().call(12, &every_topic());
        let partition = &response.topics[0].partitions[0];
        assert_eq!((&response.cluster_id, response.topics[0].topic_id), (&cluster_id, id));
        assert_eq!((partition.leader_id, partition.leader_epoch), (1, epoch));
        assert_eq!((&partition.replica_nodes[..], &partition.isr_nodes[..]), (&[1][..], &[1][..]));
        node.kill();
        node.restart();
    }
}

#[test]
fn each_listener_answers_with_its_own_advertised_address() {
    let ports = [reserve_port(), reserve_port(), reserve_port()];
    let [inside, outside, controller] = ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number));
    let node = Node::with(&[
        ("listeners", &format!("INSIDE://{inside},OUTSIDE://{outside},CONTROLLER://{controller}")),
        ("advertised.listeners", &format!("INSIDE://{inside},OUTSIDE://kasen.example:29092")),
        ("listener.security.protocol.map", "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT"),
        ("inter.broker.listener.name", "INSIDE"),
        ("controller.listener.names", "CONTROLLER"),
        ("broker.rack", "east"),
        ("cluster.id", "q1Sh-9_ISia_zwGINzRvyQ"),
    ]);
    assert_eq!(node.listener("OUTSIDE"), "kasen.example:29092");
    let describe = |endpoint_type| DescribeClusterRequest { endpoint_type, ..Default::default() };
    for (bound, advertised) in [(&inside, &*inside), (&outside, "kasen.example:29092")] {
        let mut connection = Connection::open(bound);
        let [broker] = &connection.call(12, &every_topic()).brokers[..] else { panic!("not one broker") };
        assert_eq!(format!("{}:{}", broker.host, broker.port), advertised);
        assert_eq!(broker.rack.as_deref(), Some("east"));
        for version in 0..=2 {
            let cluster = connection.call(version, &describe(1));
            assert_eq!(format!("{}:{}", cluster.brokers[0].host, cluster.brokers[0].port), advertised);
            assert_eq!((&*cluster.cluster_id, cluster.controller_id), ("q1Sh-9_ISia_zwGINzRvyQ", 1));
        }
        assert_eq!(connection.call(2, &describe(2)).error_code, ErrorCode::MISMATCHED_ENDPOINT_TYPE);
        assert_eq!(connection.call(2, &describe(9)).error_code, ErrorCode::UNSUPPORTED_ENDPOINT_TYPE);
    }

    let mut connection = Connection::open(&controller);
    assert_eq!(connection.call(2, &describe(1)).error_code, ErrorCode::MISMATCHED_ENDPOINT_TYPE);
    assert_eq!(connection.call(2, &describe(2)).brokers[0].port, i32::from(ports[2].number));
    let nodes = connection.call(2, &quorum_request("__cluster_metadata")).nodes;
    let listeners: Vec<_> =
        nodes[0].listeners.iter().map(|listener| (&*listener.name, listener.port)).collect();
    assert_eq!(listeners, [("CONTROLLER", ports[2].number)]);
}

#[test]
fn pages_of_any_size_cover_every_partition_once() {
    let node = Node::with(&[("max.request.partition.size.limit", "4")]);
    let mut connection = node.connect();
    for (name, partitions) in [("c", 1), ("a", 3), ("b", 2)] {
        connection.create_topic(name, partitions, &[]);
    }
    for names in [&[][..], &["c", "b", "a"]] {
        for (response_partition_limit, page_size) in [(0, 1), (1, 1), (2, 2), (3, 3), (2000, 4)] {
            let topics = names.iter().map(|name| TopicRequest { name: name.to_string() }).collect();
            let mut request =
                DescribeTopicPartitionsRequest { topics, response_partition_limit, cursor: None };
            let mut pages: Vec<Vec<String>> = Vec::new();
            while pages.is_empty() || request.cursor.is_some() {
                let response = connection.call(0, &request);
                let page = response.topics.iter().flat_map(|topic| {
                    let name = topic.name.as_ref().unwrap();
                    topic
                        .partitions
                        .iter()
                        .map(move |partition| format!("{name}{}", partition.partition_index))
                });
                pages.push(page.collect());
                request.cursor = response.next_cursor.map(|next| Cursor {
                    topic_name: next.topic_name,
                    partition_index: next.partition_index,
                });
            }
            assert_eq!(pages, ["a0", "a1", "a2", "b0", "b1", "c0"].chunks(page_size).collect::<Vec<_>>());
        }
    }

    let mut codes = |cursor: Option<(&str, i32)>| {
        let topics = ["a", "absent", "not valid"].map(|name| TopicRequest { name: name.into() }).to_vec();
        let cursor =
            cursor.map(|(name, partition_index)| Cursor { topic_name: name.into(), partition_index });
        let response =
            connection.call(0, &DescribeTopicPartitionsRequest { topics, cursor, ..Default::default() });
        response.topics.iter().map(|topic| topic.error_code).collect::<Vec<_>>()
    };
    let each = [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::INVALID_TOPIC_EXCEPTION];
    assert_eq!(codes(None), each);
    assert_eq!(codes(Some(("a", i32::MAX))), each);
    assert_eq!(codes(Some(("a", -1))), [ErrorCode::INVALID_REQUEST; 3]);
    assert_eq!(codes(Some(("b", 0))), [ErrorCode::INVALID_REQUEST; 3]);
}

#[test]
fn the_quorum_is_this_node_and_its_log_grows_with_each_change() {
    let node = Node::with(&[("node.id", "7")]);
    let mut connection = node.connect();
    let mut last_end = 0;
    for version in 0..=2 {
        connection.create_topic(&format!("topic-{version}"), 1, &[]);
        let log = connection
            .call(version, &quorum_request("__cluster_metadata"))
            .topics
            .remove(0)
            .partitions
            .remove(0);
        let [voter] = &log.current_voters[..] else { panic!("not one voter") };
        assert_eq!((log.error_code, log.leader_id, voter.replica_id), (ErrorCode::NONE, 7, 7));
        assert_eq!(voter.log_end_offset, log.high_watermark);
        assert_eq!(voter.replica_directory_id.is_zero(), version < 2);
        assert!(log.high_watermark > last_end);
        last_end = log.high_watermark;
    }
    let other = connection.call(2, &quorum_request("topic-0"));
    assert_eq!(other.topics[0].partitions[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

    let moving = connection.call(0, &ListPartitionReassignmentsRequest::default());
    assert_eq!((moving.error_code, moving.topics.len()), (ErrorCode::NONE, 0));
}

#[test]
fn features_that_kasen_lacks_cannot_be_finalized() {
    let node = Node::start();
    let mut connection = node.connect();
    for version in 0..=2 {
        let mut update = |feature: &str, max_version_level| {
            let key = FeatureUpdateKey { feature: feature.into(), max_version_level, ..Default::default() };
            let response = connection
                .call(version, &UpdateFeaturesRequest { feature_updates: vec![key], ..Default::default() });
            (response.error_code, response.results.len())
        };
        assert_eq!(update("kasen.version", 6), (ErrorCode::NONE, usize::from(version < 2)));
        for (feature, level) in
            [("kasen.version", 0), ("kasen.version", 7), ("transaction.version", 3), ("share.version", 1)]
        {
            assert_eq!(update(feature, level), (ErrorCode::INVALID_UPDATE_VERSION, 0));
        }
    }
    let (client_software_name, client_software_version) = ("test".into(), "1".into());
    let versions = connection
        .call(4, &ApiVersionsRequest { client_software_name, client_software_version, ..Default::default() });
    let finalized: Vec<_> =
        versions.finalized_features.iter().map(|it| (&*it.name, it.max_version_level)).collect();
    assert_eq!(finalized, [("group.version", 1), ("kasen.version", 6), ("transaction.version", 2)]);
    assert!(versions.finalized_features_epoch >= 0);
}
