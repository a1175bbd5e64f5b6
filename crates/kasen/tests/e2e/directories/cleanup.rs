//! Retention and compaction on followers.

use super::*;

fn eager() -> ClusterBuilder {
    let intervals =
        ["log.initial.task.delay.ms", "log.retention.check.interval.ms", "log.cleaner.backoff.ms"];
    intervals.into_iter().fold(three_brokers(), |builder, key| builder.set(key, "20"))
}

#[track_caller]
fn wait_for_stored(cluster: &Cluster, id: i32, expected: &[&str]) {
    retry(&format!("node {id} stores {expected:?}"), || match cluster.stored_values(id, TOPIC, 0) {
        stored if stored == expected => Ok(()),
        stored => Err(format!("{stored:?}")),
    });
}

#[test]
fn followers_compact_but_not_above_the_high_watermark() {
    let mut cluster = eager().start();
    let compacted = [TINY_SEGMENTS, ("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
    cluster.create_topic(TOPIC, &[ALL], &compacted);
    let send = |cluster: &Cluster, acks, value: &str| {
        let request =
            produce_request(TOPIC, 0, acks, TestBatch::of([TestRecord::keyed("key", value)]).build());
        let response = cluster[1].connect().call(12, &request);
        assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    };
    ["a", "b"].into_iter().for_each(|value| send(&cluster, -1, value));
    cluster.pause(3);
    ["c", "d", "e"].into_iter().for_each(|value| send(&cluster, 1, value));
    wait_for_stored(&cluster, 2, &["b", "c", "d", "e"]);

    cluster.resume(3);
    ALL.iter().for_each(|&id| wait_for_stored(&cluster, id, &["d", "e"]));
}

#[test]
fn retention_reaches_the_followers_and_stops_at_the_high_watermark() {
    let mut cluster = with_topic(eager(), &[ALL], &[TINY_SEGMENTS]);
    cluster.pause(3);
    cluster[1].connect().call(12, &produce_request(TOPIC, 0, 1, batch(&["uncommitted"])));
    wait_for_stored(&cluster, 2, &["old", "uncommitted"]);
    cluster.set_topic_config(TOPIC, "retention.bytes", "0");
    [1, 2].into_iter().for_each(|id| wait_for_stored(&cluster, id, &["uncommitted"]));

    cluster.resume(3);
    ALL.iter().for_each(|&id| wait_for_stored(&cluster, id, &[]));
}
