//! Creating, growing and deleting topics, and what becomes of their logs.

use std::fs;
use std::path::Path;
use std::process::Command;

use kasen_wire::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use kasen_wire::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kasen_wire::messages::delete_topics_request::DeleteTopicState;
use kasen_wire::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest,
};
use kasen_wire::{ErrorCode, Uuid};

use crate::harness::*;

fn topic(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() }
}

fn creation(topics: Vec<CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest { topics, ..Default::default() }
}

fn deletion(topics: &[(Option<&str>, Uuid)]) -> DeleteTopicsRequest {
    let state =
        |&(name, topic_id): &(Option<&str>, Uuid)| DeleteTopicState { name: name.map(Into::into), topic_id };
    DeleteTopicsRequest { topics: topics.iter().map(state).collect(), ..Default::default() }
}

fn delete(connection: &mut Connection, name: &str) {
    assert_eq!(
        connection.call(6, &deletion(&[(Some(name), Uuid::ZERO)])).responses[0].error_code,
        ErrorCode::NONE
    );
}

/// Every topic as `name:partitions`.
fn listing(connection: &mut Connection) -> Vec<String> {
    let topics = connection.call(12, &MetadataRequest { topics: None, ..Default::default() }).topics;
    topics.into_iter().map(|topic| format!("{}:{}", topic.name.unwrap(), topic.partitions.len())).collect()
}

fn folders(dir: &Path, prefix: &str) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with(prefix)).collect()
}

fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

#[test]
fn minus_one_means_the_brokers_default_in_every_version() {
    let node = Node::with(&[("num.partitions", "3")]);
    let mut connection = node.connect();
    for version in 2..=7 {
        let name = format!("v{version}");
        let configs =
            vec![CreatableTopicConfig { name: "retention.ms".into(), value: Some("1234567".into()) }];
        let request = creation(vec![CreatableTopic { configs, ..topic(&name, -1, -1) }]);
        let created = connection.call(version, &request).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE);
        assert_eq!(connection.produce(&name, 2, batch(&["usable at once"])), 0);
        assert_eq!(created.topic_id.is_zero(), version < 7);
        if version >= 5 {
            assert_eq!((created.num_partitions, created.replication_factor), (3, 1));
            let configs = created.configs.unwrap();
            let find = |key| {
                configs.iter().find(|it| it.name == key).map(|it| (it.value.as_deref(), it.config_source))
            };
            assert_eq!(find("retention.ms"), Some((Some("1234567"), 1)));
            assert_eq!(find("cleanup.policy"), Some((Some("delete"), 5)));
        }
    }
}

#[test]
fn each_topic_of_a_request_has_its_own_result() {
    use ErrorCode as E;
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("taken.name", 1, &[]);
    let configured = |name, key: &str, value: Option<&str>| CreatableTopic {
        configs: vec![CreatableTopicConfig { name: key.into(), value: value.map(Into::into) }],
        ..topic(name, 1, 1)
    };
    let assigned = |topic, broker| CreatableTopic {
        assignments: vec![CreatableReplicaAssignment { partition_index: 0, broker_ids: vec![broker] }],
        ..topic
    };
    let (mut topics, expected): (Vec<_>, Vec<_>) = [
        (topic("fine", 2, 1), E::NONE),
        (assigned(topic("placed", -1, -1), 1), E::NONE),
        (topic("taken.name", 1, 1), E::TOPIC_ALREADY_EXISTS),
        (topic("taken_name", 1, 1), E::INVALID_TOPIC_EXCEPTION),
        (topic("../outside", 1, 1), E::INVALID_TOPIC_EXCEPTION),
        (topic("__cluster_metadata", 1, 1), E::INVALID_REQUEST),
        (topic("twice", 1, 1), E::INVALID_REQUEST),
        (topic("empty", 0, 1), E::INVALID_PARTITIONS),
        (topic("replicated", 1, 2), E::INVALID_REPLICATION_FACTOR),
        (assigned(topic("counted", 1, -1), 1), E::INVALID_REQUEST),
        (assigned(topic("elsewhere", -1, -1), 2), E::INVALID_REPLICA_ASSIGNMENT),
        (configured("unknown", "retention.mss", Some("1")), E::INVALID_CONFIG),
        (configured("bad", "retention.ms", Some("soon")), E::INVALID_CONFIG),
        (configured("long", "retention.ms", Some(&"9".repeat(32_767))), E::INVALID_CONFIG),
        (configured("null", "retention.ms", None), E::INVALID_CONFIG),
    ]
    .into_iter()
    .unzip();
    topics.push(topic("twice", 2, 1));

    for validate_only in [true, false] {
        let results =
            connection.call(4, &CreateTopicsRequest { validate_only, ..creation(topics.clone()) }).topics;
        assert_eq!(results.iter().map(|result| result.error_code).collect::<Vec<_>>(), expected);
        assert!(results.iter().all(|result| result.error_message.is_some() == result.error_code.is_error()));
        let created: &[&str] = if validate_only { &[] } else { &["fine:2", "placed:1"] };
        assert_eq!(listing(&mut connection), [created, &["taken.name:1"]].concat());
    }
}

#[test]
fn too_many_partitions_fail_the_whole_request() {
    let node = Node::start();
    let mut connection = node.connect();
    for counts in [[1, i32::MAX], [5000, 5001]] {
        let results =
            connection.call(7, &creation(vec![topic("a", counts[0], 1), topic("b", counts[1], 1)])).topics;
        assert_eq!(
            results.iter().map(|it| it.error_code).collect::<Vec<_>>(),
            [ErrorCode::POLICY_VIOLATION; 2]
        );
    }
    assert!(listing(&mut connection).is_empty());
}

#[test]
fn too_many_topics_fail_the_whole_request() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("0", 1, &[]);
    let topic_names = (0..10_001).map(|number| number.to_string()).collect();
    let responses = connection.call(5, &DeleteTopicsRequest { topic_names, ..Default::default() }).responses;
    assert_eq!(responses.iter().filter(|it| it.error_code == ErrorCode::POLICY_VIOLATION).count(), 10_001);
    assert_eq!(listing(&mut connection), ["0:1"]);
}

#[test]
fn a_topic_only_grows_and_keeps_its_records() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[]);
    connection.create_topic("__consumer_offsets", 1, &[("cleanup.policy", "compact")]);
    connection.produce("orders", 0, batch(&["kept"]));
    let mut grow = |version, name: &str, count, brokers: Option<&[i32]>, validate_only| {
        let assignment = |&broker| CreatePartitionsAssignment { broker_ids: vec![broker] };
        let assignments = brokers.map(|brokers| brokers.iter().map(assignment).collect());
        let topics = vec![CreatePartitionsTopic { name: name.into(), count, assignments }];
        let request = CreatePartitionsRequest { topics, validate_only, ..Default::default() };
        connection.call(version, &request).results[0].error_code
    };
    for version in 0..=3 {
        assert_eq!(grow(version, "orders", i32::from(version) + 2, None, false), ErrorCode::NONE);
    }
    assert_eq!(grow(3, "orders", 6, Some(&[1]), false), ErrorCode::NONE);
    assert_eq!(grow(3, "orders", 9, None, true), ErrorCode::NONE);
    assert_eq!(grow(3, "orders", 6, None, false), ErrorCode::INVALID_PARTITIONS);
    assert_eq!(grow(3, "orders", 8, Some(&[1]), false), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(grow(3, "orders", i32::MAX, None, false), ErrorCode::POLICY_VIOLATION);
    assert_eq!(grow(3, "absent", 2, None, false), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(grow(3, "__consumer_offsets", 2, None, false), ErrorCode::INVALID_REQUEST);
    connection.produce("orders", 5, batch(&["new"]));

    node.kill();
    node.restart();
    let mut connection = node.connect();
    assert_eq!(listing(&mut connection), ["__consumer_offsets:1", "orders:6"]);
    assert_eq!(values(&connection.fetch_all("orders", 0)), ["kept"]);
    assert_eq!(values(&connection.fetch_all("orders", 5)), ["new"]);
}

#[test]
fn topics_are_deleted_by_name_or_id_but_not_by_an_unclear_request() {
    let node = Node::start();
    let mut connection = node.connect();
    for version in 1..=5 {
        connection.create_topic("old", 1, &[]);
        let request =
            DeleteTopicsRequest { topic_names: vec!["old".into(), "absent".into()], ..Default::default() };
        let codes: Vec<_> =
            connection.call(version, &request).responses.iter().map(|it| it.error_code).collect();
        assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
    }

    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| connection.create_topic(name, 1, &[]));
    connection.produce("a", 0, batch(&["record"]));
    assert_eq!(folders(node.data_dir(), "a-"), ["a-0"]);
    let (none, unknown) = (Uuid::ZERO, Uuid([7; 16]));
    let asked = [
        (Some("a"), none),
        (None, b),
        (Some("c"), c),
        (Some("d"), none),
        (None, none),
        (None, unknown),
        (None, d),
    ];
    let responses = connection.call(6, &deletion(&asked)).responses;
    let results: Vec<_> =
        responses.iter().map(|it| (it.name.as_deref(), it.topic_id, it.error_code)).collect();
    let expected = [
        (Some("a"), a, ErrorCode::NONE),
        (Some("b"), b, ErrorCode::NONE),
        (Some("c"), c, ErrorCode::INVALID_REQUEST),
        (Some("d"), none, ErrorCode::INVALID_REQUEST),
        (None, none, ErrorCode::INVALID_REQUEST),
        (None, unknown, ErrorCode::UNKNOWN_TOPIC_ID),
    ];
    assert_eq!(results, expected);
    assert_eq!(listing(&mut connection), ["c:1", "d:1"]);
    eventually("the deleted log is gone", || folders(node.data_dir(), "a-").is_empty());
}

#[test]
fn deleting_can_be_turned_off() {
    let node = Node::with(&[("delete.topic.enable", "false")]);
    let mut connection = node.connect();
    connection.create_topic("kept", 1, &[]);
    let request = DeleteTopicsRequest { topic_names: vec!["kept".into()], ..Default::default() };
    assert_eq!(connection.call(2, &request).responses[0].error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!(connection.call(3, &request).responses[0].error_code, ErrorCode::TOPIC_DELETION_DISABLED);
    assert_eq!(listing(&mut connection), ["kept:1"]);
}

#[test]
fn a_recreated_topic_has_a_new_id_and_nothing_of_the_old() {
    let node = Node::start();
    let mut connection = node.connect();
    let old = connection.create_topic("orders", 1, &[("max.message.bytes", "100")]);
    connection.produce("orders", 0, batch(&["old"]));
    delete(&mut connection, "orders");
    let new = connection.create_topic("orders", 1, &[]);
    assert_ne!(new, old);
    assert_eq!(connection.produce("orders", 0, batch(&[&"x".repeat(200)])), 0);

    let mut fetch = |id| {
        let mut request = fetch_request("", 0, 0);
        request.topics[0].topic_id = id;
        connection.call(13, &request).responses.remove(0).partitions.remove(0)
    };
    assert_eq!(fetch(old).error_code, ErrorCode::UNKNOWN_TOPIC_ID);
    assert_eq!(records_of(&fetch(new)).len(), 1);
}

#[test]
fn a_deletion_cut_short_by_a_kill_is_finished_at_the_next_start() {
    const PARTITIONS: usize = 60;
    let mut node = Node::start();
    // The kill races the removal, so it is repeated until it lands in the middle.
    eventually("a kill lands between the commit and the last removal", || {
        let mut connection = node.connect();
        connection.create_topic("doomed", PARTITIONS as i32, &[]);
        for partition in 0..PARTITIONS {
            connection.produce("doomed", partition as i32, batch(&["record"]));
        }
        let intact = |node: &Node| {
            let is_log = |name: &&String| name["doomed-".len()..].parse::<u32>().is_ok();
            folders(node.data_dir(), "doomed-").iter().filter(is_log).count()
        };
        assert_eq!(intact(&node), PARTITIONS);
        let _unanswered = connection.send(6, &deletion(&[(Some("doomed"), Uuid::ZERO)]));
        eventually("the removal begins", || intact(&node) < PARTITIONS);
        node.kill();
        let was_interrupted = intact(&node) > 0;

        node.restart();
        assert!(listing(&mut node.connect()).is_empty());
        eventually("nothing is left, not even set aside", || folders(node.data_dir(), "doomed").is_empty());
        was_interrupted
    });
}

#[test]
fn a_log_that_the_metadata_does_not_know_is_set_aside_and_reported() {
    let mut node = Node::start();
    node.stop();
    let spare = tempfile::tempdir().unwrap();
    let (metadata, backup) = (node.data_dir().join("__cluster_metadata"), spare.path().join("metadata"));
    copy_folder(&metadata, &backup);
    node.restart();
    let mut connection = node.connect();
    connection.create_topic("forgotten", 1, &[]);
    connection.produce("forgotten", 0, batch(&["precious"]));
    node.stop();

    fs::remove_dir_all(&metadata).unwrap();
    copy_folder(&backup, &metadata);
    node.restart();
    let aside = folders(node.data_dir(), "forgotten-0");
    assert!(matches!(&aside[..], [name] if name.ends_with("-stray")), "{aside:?}");
    assert_mentions(&node.logs(), &[&aside[0]]);
    let segment = fs::read(node.data_dir().join(&aside[0]).join("00000000000000000000.log")).unwrap();
    assert!(segment.windows(8).any(|bytes| bytes == b"precious"));

    let mut connection = node.connect();
    connection.create_topic("forgotten", 1, &[]);
    assert!(connection.fetch_all("forgotten", 0).is_empty());
}

#[test]
fn damaged_or_missing_metadata_stops_the_start_and_costs_no_log() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 1, &[]);
    connection.produce("orders", 0, batch(&["precious"]));
    node.stop();
    let journal = node.data_dir().join("__cluster_metadata/quorum.journal");
    let good = fs::read(&journal).unwrap();

    let mut damaged = good.clone();
    damaged[good.windows(6).position(|bytes| bytes == b"orders").unwrap()] ^= 1;
    fs::write(&journal, damaged).unwrap();
    assert_mentions(&node.restart_fails(), &["quorum.journal", "damaged", "restore"]);
    fs::remove_file(&journal).unwrap();
    assert_mentions(&node.restart_fails(), &["__cluster_metadata", "restore"]);
    assert!(!journal.exists(), "a new cluster was founded over the old one's logs");

    fs::write(&journal, good).unwrap();
    node.restart();
    assert_eq!(values(&node.connect().fetch_all("orders", 0)), ["precious"]);
}

#[test]
fn a_partition_whose_log_cannot_be_opened_has_no_leader() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("orders", 2, &[]);
    connection.produce("orders", 0, batch(&["record"]));
    let second = tempfile::tempdir().unwrap();
    let both = format!("{},{}", node.data_dir().display(), second.path().display());
    node.set("log.dirs", &both);
    node.restart();
    node.stop();

    // With a copy in each directory, neither can be trusted.
    copy_folder(&node.data_dir().join("orders-0"), &second.path().join("orders-0"));
    node.restart();
    let topic =
        node.connect().call(12, &MetadataRequest { topics: None, ..Default::default() }).topics.remove(0);
    let states: Vec<_> =
        topic.partitions.iter().map(|it| (it.error_code, it.leader_id, &it.offline_replicas[..])).collect();
    assert_eq!(states, [(ErrorCode::LEADER_NOT_AVAILABLE, -1, &[1][..]), (ErrorCode::NONE, 1, &[])]);
    assert_eq!((node.http_get("/ready").0, node.metric("kasen_offline_replicas")), (200, 1));

    let mut connection = node.connect();
    for sent in [batch(&["x"]), TestBatch::of([TestRecord::new("x")]).producer(1, 0, 0).build()] {
        assert_eq!(connection.try_produce("orders", 0, sent).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    }
}
