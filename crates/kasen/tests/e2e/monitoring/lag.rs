//! Lag in records and seconds.

use super::*;
use crate::transactions::{Protocol, Txn, last_stable};

/// In the API and in the metrics.
#[track_caller]
fn lag(cluster: &Cluster, topic: &str, offset: i64) -> (u64, u64) {
    commit(cluster, topic, topic, 0, offset);
    let shown = &api(cluster, &format!("group?id={topic}"))["offsets"][0];
    let (coordinator, _) = crate::groups::failover::coordinator(cluster, topic);
    let metric = |name| {
        cluster[coordinator]
            .metric(&format!("{name}{{consumergroup=\"{topic}\",topic=\"{topic}\",partition=\"0\"}}"))
    };
    let (records, hours) = (shown["lag"].as_u64().unwrap(), shown["lag_seconds"].as_u64().unwrap() / 3600);
    assert_eq!(
        (metric("kafka_consumergroup_lag") as u64, metric("kasen_consumergroup_lag_seconds") as u64 / 3600),
        (records, hours)
    );
    (records, hours)
}

fn hours_ago(hours: i64, record: TestRecord) -> TestRecord {
    record.at(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - hours * 3_600_000)
}

#[test]
fn markers_aborted_records_and_open_transactions_are_no_lag() {
    let cluster = Cluster::builder().combined(&[1, 2]).set_all(WATCHFUL).start();
    cluster.create_topic("__consumer_offsets", &[&[2, 1]], &[]);
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    let mut producer = Txn::init(&cluster, "app", Protocol::V2);
    for (hours, commits) in [(9, true), (7, false), (5, true), (3, false)] {
        producer.send_records(&cluster, TOPIC, 0, ["a", "b"].map(|it| hours_ago(hours, TestRecord::new(it))));
        if commits { producer.commit(&cluster) } else { producer.abort(&cluster) }
    }
    producer.send(&cluster, TOPIC, 0, &["open"]);
    eventually("the markers are there", || last_stable(&cluster, TOPIC, 0) == 12);
    for (offset, expected) in
        [(0, (4, 9)), (1, (3, 9)), (2, (2, 5)), (4, (2, 5)), (8, (0, 0)), (12, (0, 0)), (99, (0, 0))]
    {
        assert_eq!(lag(&cluster, TOPIC, offset), expected, "from {offset}");
    }
}

#[test]
fn what_compaction_has_removed_is_no_lag() {
    let cluster = watched(&[("log.initial.task.delay.ms", "10"), ("log.cleaner.backoff.ms", "20")]);
    cluster.create_topic(TOPIC, &[&[1]], &[("cleanup.policy", "compact"), ("segment.ms", "100")]);
    for (hours, keys) in [(9, "abcabc"), (5, "abxaby"), (0, "z")] {
        let records = keys.chars().map(|key| hours_ago(hours, TestRecord::keyed(key.to_string(), "v")));
        cluster[1].connect().produce(TOPIC, 0, TestBatch::of(records).build());
    }
    eventually("it is compacted", || cluster.read_all(TOPIC, 0).len() == 6);
    for (offset, expected) in [(0, (6, 9)), (6, (5, 5)), (9, (4, 5)), (12, (1, 0))] {
        assert_eq!(lag(&cluster, TOPIC, offset), expected, "from {offset}");
    }
}

#[test]
fn a_backlog_too_long_to_read_is_exact_if_it_is_plain_and_close_otherwise() {
    let cluster = watched(&[]);
    let mut producer = Txn::init(&cluster, "app", Protocol::V2);
    for topic in [TOPIC, "plain"] {
        cluster.create_topic(topic, &[&[1]], &[]);
    }
    let value = "x".repeat(10_000);
    for round in 0..100 {
        cluster.produce("plain", 0, &[&*value; 10]);
        producer.send(&cluster, TOPIC, 0, &[&*value; 10]);
        if round % 2 == 0 { producer.commit(&cluster) } else { producer.abort(&cluster) }
    }
    eventually("the markers are there", || last_stable(&cluster, TOPIC, 0) == 1100);
    assert_eq!(lag(&cluster, "plain", 3).0, 997);
    assert!((480..=520).contains(&lag(&cluster, TOPIC, 0).0));
}

#[test]
fn records_in_the_bucket_have_their_age_and_their_time_left() {
    let bucket = tempfile::tempdir().unwrap();
    let url = format!("file://{}", bucket.path().display());
    let cluster = watched(&[("remote.storage.url", &url), ("remote.log.manager.task.interval.ms", "20")]);
    let configs = [
        ("remote.storage.enable", "true"),
        ("internal.segment.bytes", "200"),
        ("local.retention.bytes", "1"),
        ("retention.ms", "36000000"),
    ];
    cluster.create_topic(TOPIC, &[&[1]], &configs);
    for hours in [8, 6, 4, 0] {
        let record = hours_ago(hours, TestRecord::new("x".repeat(100)));
        cluster[1].connect().produce(TOPIC, 0, TestBatch::of([record]).build());
    }
    let local_bytes = || cluster[1].metric("kasen_log_size_bytes{topic=\"orders\",partition=\"0\"}");
    eventually("only the last is local", || local_bytes() < 200);
    for (offset, hours) in [(0, 8), (2, 4), (3, 0)] {
        commit(&cluster, "billing", TOPIC, 0, offset);
        retry("the manifest is read", || {
            let shown = &api(&cluster, "group?id=billing")["offsets"][0];
            let hours_of =
                |field: &str| shown[field].as_f64().map(|seconds| (seconds / 3600.0).round() as i64);
            let figures = (shown["lag"].as_i64(), hours_of("lag_seconds"), hours_of("expires_in_seconds"));
            (figures == (Some(4 - offset), Some(hours), Some(10 - hours)))
                .then_some(())
                .ok_or(shown.to_string())
        });
    }
}
