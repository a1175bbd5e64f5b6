//! The node obeys the honoured settings that no other subject's tests happen to use.

use kasen_wire::ErrorCode;
use kasen_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kasen_wire::messages::{ApiVersionsRequest, IncrementalAlterConfigsRequest, MetadataRequest};
use tempfile::TempDir;

use crate::harness::*;

const HOUR_MS: i64 = 3_600_000;

#[test]
fn the_older_keys_and_a_directory_for_metadata_alone() {
    let home = TempDir::new().unwrap();
    let overrides = [
        "broker.id=5",
        "log.dir=logs",
        "metadata.log.dir=meta",
        "listeners=PLAINTEXT://127.0.0.1:0",
        "http.listeners=",
    ];
    let overrides = overrides.map(|pair| format!("--override={pair}"));
    let mut node = Process::spawn(kasen().current_dir(&home).args(["serve", "--json"]).args(overrides));
    let ready: serde_json::Value = serde_json::from_str(&node.ready_line()).unwrap();
    let mut connection = Connection::open(ready["bootstrap_servers"].as_str().unwrap());
    assert_eq!(connection.call(12, &MetadataRequest::default()).brokers[0].node_id, 5);
    connection.create_topic("events", 2, &[]);
    for partition in 0..2 {
        connection.produce("events", partition, batch(&["a"]));
    }
    let paths = ["logs/events-0", "logs/events-1", "meta/__cluster_metadata", "logs/__cluster_metadata"];
    assert_eq!(paths.map(|path| home.path().join(path).exists()), [true, true, true, false]);
}

#[test]
fn one_address_may_have_a_connection_limit_of_its_own() {
    let node =
        Node::with(&[("max.connections.per.ip", "0"), ("max.connections.per.ip.overrides", "127.0.0.1:1")]);
    let mut first = node.connect();
    first.call(0, &ApiVersionsRequest::default());
    node.connect().expect_close();
}

#[test]
fn a_listener_may_have_a_connection_limit_of_its_own() {
    let node = Node::with(&[("listener.name.PLAINTEXT.max.connections", "1")]);
    let mut first = node.connect();
    first.call(0, &ApiVersionsRequest::default());
    node.connect().expect_close();
}

#[test]
#[cfg(target_os = "linux")]
fn the_backlog_bounds_the_connections_that_wait_for_a_stopped_node() {
    use std::net::TcpStream;
    use std::time::Duration;

    // A connection beyond the backlog is never answered, so no wait would be long enough for it.
    for (backlog, patience, all_fit) in [("100", DEADLINE, true), ("1", Duration::from_millis(100), false)] {
        let mut node = Node::with(&[("socket.listen.backlog.size", backlog)]);
        node.process().signal(rustix::process::Signal::STOP);
        let status = format!("/proc/{}/status", node.pid());
        eventually("the node stands still", || {
            std::fs::read_to_string(&status).unwrap().contains("(stopped)")
        });
        let address = node.address().parse().unwrap();
        let connections: Result<Vec<_>, _> =
            (0..50).map(|_| TcpStream::connect_timeout(&address, patience)).collect();
        assert_eq!(connections.is_ok(), all_fit, "a backlog of {backlog}");
    }
}

fn segment_count(node: &Node, topic: &str, partition: i32) -> usize {
    let files = std::fs::read_dir(node.data_dir().join(format!("{topic}-{partition}"))).unwrap();
    files.filter(|file| file.as_ref().unwrap().path().extension().is_some_and(|end| end == "log")).count()
}

#[test]
fn segments_are_as_large_as_the_broker_says_unless_their_topic_differs() {
    let node = Node::with(&[("log.segment.bytes", "1048576")]);
    let mut connection = node.connect();
    for (topic, own, segments) in [("plain", &[][..], 2), ("roomy", &[("segment.bytes", "2097152")], 1)] {
        connection.create_topic(topic, 1, own);
        for _ in 0..3 {
            connection.produce(topic, 0, batch(&[&"x".repeat(400_000)]));
        }
        assert_eq!(segment_count(&node, topic, 0), segments, "{topic}");
    }
}

#[test]
fn jitter_rolls_segments_before_their_time() {
    let node = Node::start();
    let mut connection = node.connect();
    let (record, hour) = (TestRecord::new("a"), &*HOUR_MS.to_string());
    for (topic, jitter, rolls) in [("steady", "0", false), ("jittery", hour, true)] {
        connection.create_topic(topic, 3, &[("segment.ms", hour), ("segment.jitter.ms", jitter)]);
        // A segment's age is that of its records, so these two stop just short of a roll.
        for partition in 0..3 {
            for age in [HOUR_MS, 0] {
                connection.produce(
                    topic,
                    partition,
                    TestBatch::of([record.clone().at(record.timestamp - age)]).build(),
                );
            }
        }
        // One partition's share of the jitter may be nothing, but not every one's.
        assert_eq!((0..3).any(|partition| segment_count(&node, topic, partition) > 1), rolls, "{topic}");
    }
}

fn set_live(connection: &mut Connection, key: &str, value: &str) {
    let configs = vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
    let resources = vec![AlterConfigsResource { resource_type: 4, resource_name: "1".into(), configs }];
    let response = connection.call(1, &IncrementalAlterConfigsRequest { resources, validate_only: false });
    assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
}

#[test]
fn producers_expire_sooner_after_a_live_change() {
    let node = Node::with(&[("producer.id.expiration.check.interval.ms", "5")]);
    let mut connection = node.connect();
    connection.create_topic("events", 1, &[]);
    let numbered = |sequence| TestBatch::of([TestRecord::new("a")]).producer(7, 0, sequence).build();
    connection.produce("events", 0, numbered(0));
    let skip_ahead = || node.connect().try_produce("events", 0, numbered(50)).error_code;
    assert_eq!(skip_ahead(), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    set_live(&mut connection, "producer.id.expiration.ms", "1");
    eventually("the producer is forgotten", || skip_ahead() == ErrorCode::NONE);
}

#[test]
fn a_higher_compression_level_stores_less() {
    let node = Node::start();
    let mut connection = node.connect();
    let records = (0..2000).map(|n| TestRecord::new(format!("order {} of customer {}", n * n % 977, n % 31)));
    let batch = TestBatch::of(records).build();
    for (codec, levels) in [("gzip", ["1", "9"]), ("zstd", ["-100", "9"])] {
        let [fast, small] = levels.map(|level| {
            let (topic, key) = (format!("{codec}{level}"), format!("compression.{codec}.level"));
            connection.create_topic(&topic, 1, &[("compression.type", codec), (&key, level)]);
            connection.produce(&topic, 0, batch.clone());
            bytes_of(&connection.fetch(&topic, 0, 0)).len()
        });
        assert!(small < fast, "{codec}: {small} and {fast} bytes");
    }
}

#[test]
fn a_timestamp_may_lie_as_far_ahead_as_the_broker_allows() {
    let node = Node::with(&[("log.message.timestamp.after.max.ms", &(3 * HOUR_MS).to_string())]);
    let mut connection = node.connect();
    connection.create_topic("events", 1, &[]);
    let record = TestRecord::new("a");
    let ahead = |hours| TestBatch::of([record.clone().at(record.timestamp + hours * HOUR_MS)]).build();
    assert_eq!(connection.try_produce("events", 0, ahead(2)).error_code, ErrorCode::NONE);
    assert_eq!(connection.try_produce("events", 0, ahead(4)).error_code, ErrorCode::INVALID_TIMESTAMP);
}

/// Writes three values for one key, each in a segment of its own unless `settings` say otherwise.
fn write_three_versions(connection: &mut Connection, topic: &str, settings: &[(&str, &str)]) {
    let mut all = vec![("cleanup.policy", "compact"), ("internal.segment.bytes", "100")];
    all.retain(|(key, _)| settings.iter().all(|(other, _)| other != key));
    connection.create_topic(topic, 1, &[&all, settings].concat());
    for value in ["1", "2", "3"] {
        connection.produce(topic, 0, TestBatch::of([TestRecord::keyed("key", value)]).build());
    }
}

fn is_compacted(connection: &mut Connection, topic: &str) -> bool {
    connection.fetch_all(topic, 0)[0].text() != "1"
}

#[test]
fn compaction_keeps_within_its_least_and_greatest_lag() {
    let node = Node::with(&[("log.cleaner.backoff.ms", "5")]);
    let mut connection = node.connect();
    let one_segment = ("internal.segment.bytes", "100000");
    write_three_versions(&mut connection, "too-young", &[("min.compaction.lag.ms", &HOUR_MS.to_string())]);
    write_three_versions(&mut connection, "unhurried", &[one_segment]);
    write_three_versions(&mut connection, "overdue", &[one_segment, ("max.compaction.lag.ms", "1")]);
    eventually("the overdue log is compacted", || is_compacted(&mut connection, "overdue"));
    // Created only now, so the cleaner comes to it in a later round.
    write_three_versions(&mut connection, "witness", &[]);
    eventually("another round has passed", || is_compacted(&mut connection, "witness"));
    assert!(!is_compacted(&mut connection, "too-young") && !is_compacted(&mut connection, "unhurried"));
}

#[test]
fn a_live_change_cuts_the_cleaners_pause_short() {
    let node = Node::with(&[("log.cleaner.backoff.ms", &HOUR_MS.to_string())]);
    let mut connection = node.connect();
    write_three_versions(&mut connection, "events", &[]);
    assert!(!is_compacted(&mut connection, "events"));
    set_live(&mut connection, "log.cleaner.backoff.ms", "5");
    eventually("the log is compacted", || is_compacted(&mut connection, "events"));
}

#[test]
fn the_cleaner_can_be_turned_off() {
    let mut node = Node::with(&[
        ("log.cleaner.enable", "false"),
        ("log.cleaner.backoff.ms", "1"),
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "100"),
    ]);
    let mut connection = node.connect();
    write_three_versions(&mut connection, "events", &[]);
    write_three_versions(
        &mut connection,
        "witness",
        &[("cleanup.policy", "delete"), ("retention.ms", "100")],
    );
    eventually("retention has had its turn", || connection.fetch_all("witness", 0).is_empty());
    assert!(!is_compacted(&mut connection, "events"));
    node.set("log.cleaner.enable", "true");
    node.restart();
    let mut connection = node.connect();
    eventually("the log is compacted", || is_compacted(&mut connection, "events"));
}
