//! `controller_mutation_rate`.

use kasen_wire::messages::create_partitions_request::CreatePartitionsTopic;
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, FindCoordinatorRequest,
    MetadataRequest,
};

use super::*;

const MUTATIONS: &str = "controller_mutation_rate";
/// Each partition takes 1,000 seconds to pay for.
const SLOW: f64 = 0.001;
const EXCEEDED: ErrorCode = ErrorCode::THROTTLING_QUOTA_EXCEEDED;

fn creation(names: &[&str], num_partitions: i32) -> CreateTopicsRequest {
    let topic = |&name: &&str| CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor: 1,
        ..Default::default()
    };
    CreateTopicsRequest { topics: names.iter().map(topic).collect(), ..Default::default() }
}

fn create(connection: &mut Connection, version: i16, request: &CreateTopicsRequest) -> (Vec<ErrorCode>, i32) {
    let response = connection.call(version, request);
    (response.topics.iter().map(|topic| topic.error_code).collect(), response.throttle_time_ms)
}

fn grow(connection: &mut Connection, version: i16, count: i32) -> (ErrorCode, i32) {
    let topics = vec![CreatePartitionsTopic { name: TOPIC.into(), count, assignments: None }];
    let response = connection.call(version, &CreatePartitionsRequest { topics, ..Default::default() });
    (response.results[0].error_code, response.throttle_time_ms)
}

fn delete(connection: &mut Connection, version: i16) -> (ErrorCode, i32) {
    let request = DeleteTopicsRequest { topic_names: vec![TOPIC.into()], ..Default::default() };
    let response = connection.call(version, &request);
    (response.responses[0].error_code, response.throttle_time_ms)
}

fn exists(connection: &mut Connection, name: &str, allow_auto_topic_creation: bool) -> bool {
    let topics = Some(vec![MetadataRequestTopic { name: Some(name.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation, ..Default::default() };
    !connection.call(12, &request).topics[0].partitions.is_empty()
}

#[test]
fn newer_clients_are_refused_while_they_owe() {
    let node = node_with_topic(&[]);
    set_quota(&mut node.connect(), APP, MUTATIONS, SLOW);
    let trial = CreateTopicsRequest { validate_only: true, ..creation(&["a", "b"], 3) };
    assert_eq!(create(&mut app(&node), 6, &trial), (vec![ErrorCode::NONE; 2], 0));

    // What fails anyway costs nothing, and the first change may be of any size.
    let mut admin = app(&node);
    let (codes, throttle_ms) = create(&mut admin, 6, &creation(&[TOPIC, "a", "b"], 3));
    assert_eq!(codes, [ErrorCode::TOPIC_ALREADY_EXISTS, ErrorCode::NONE, EXCEEDED]);
    assert!(is_debt_of(3, throttle_ms), "{throttle_ms}");
    assert!(is_muted(&mut admin));

    for (code, throttle_ms) in [grow(&mut app(&node), 3, 5), delete(&mut app(&node), 5)] {
        assert!(code == EXCEEDED && is_debt_of(3, throttle_ms), "{code} {throttle_ms}");
    }
    exists(&mut app(&node), "automatic", true);
    let found = [TOPIC, "a", "b", "automatic"].map(|name| exists(&mut node.connect(), name, false));
    assert_eq!(found, [true, true, false, false]);
}

#[test]
fn older_clients_are_served_and_then_muted() {
    let node = node_with_topic(&[]);
    set_quota(&mut node.connect(), APP, MUTATIONS, SLOW);
    let (codes, throttle_ms) = create(&mut app(&node), 5, &creation(&["a", "b"], 3));
    assert!(codes == [ErrorCode::NONE; 2] && is_debt_of(6, throttle_ms), "{codes:?} {throttle_ms}");
    let (code, throttle_ms) = grow(&mut app(&node), 2, 3);
    assert!(code == ErrorCode::NONE && is_debt_of(7, throttle_ms), "{code} {throttle_ms}");
    let mut admin = app(&node);
    let (code, throttle_ms) = delete(&mut admin, 4);
    assert!(code == ErrorCode::NONE && is_debt_of(10, throttle_ms), "{code} {throttle_ms}");
    assert!(is_muted(&mut admin));
}

#[test]
fn the_window_sets_the_burst_and_the_nodes_own_topics_are_free() {
    let window = [("controller.quota.window.num", "5"), ("controller.quota.window.size.seconds", "1100")];
    let node = Node::with(&window);
    set_quota(&mut node.connect(), &[("user", None)], MUTATIONS, SLOW);
    let find = FindCoordinatorRequest { key: "group".into(), ..Default::default() };
    eventually("the offsets topic is made", || node.connect().call(3, &find).error_code == ErrorCode::NONE);

    let (codes, _) = create(&mut node.connect(), 7, &creation(&["a", "b", "c", "d"], 2));
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::NONE, ErrorCode::NONE, EXCEEDED]);
}

#[test]
fn the_controller_counts_what_comes_through_any_broker() {
    let cluster = Cluster::builder().controllers(&[1]).brokers(&[2, 3]).start();
    set_everywhere(&cluster, APP, MUTATIONS, SLOW);
    assert_eq!(create(&mut app(&cluster[2]), 7, &creation(&["a"], 2)), (vec![ErrorCode::NONE], 0));
    let mut admin = app(&cluster[3]);
    let (codes, throttle_ms) = create(&mut admin, 7, &creation(&["b"], 1));
    assert!(codes == [EXCEEDED] && is_debt_of(2, throttle_ms), "{codes:?} {throttle_ms}");
    assert!(is_muted(&mut admin));
    assert_eq!(create(&mut cluster[3].connect(), 7, &creation(&["b"], 1)), (vec![ErrorCode::NONE], 0));
}
