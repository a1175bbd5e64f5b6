//! What a cluster tells of itself: lag, findings, and the routes that show it.

mod findings;
mod lag;
mod sessions;
mod views;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use kasen_wire::ErrorCode;
use kasen_wire::messages::OffsetCommitRequest;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use serde_json::{Value, json};

use crate::harness::web::{delete, get, post};
use crate::harness::*;

const TOPIC: &str = "orders";
const WATCHFUL: &[(&str, &str)] = &[
    ("monitor.interval.ms", "50"),
    ("monitor.window.ms", "1500"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
    // Whatever the machine's own disk has left.
    ("monitor.disk.horizon.ms", "0"),
];

fn watched(settings: &[(&str, &str)]) -> Cluster {
    Cluster::builder().combined(&[1]).set_all(WATCHFUL).set_all(settings).start()
}

fn api(cluster: &Cluster, path: &str) -> Value {
    let answer = get(&format!("/api/v1/{path}")).on(&cluster[*cluster.brokers().last().unwrap()]);
    assert_eq!(answer.status, 200, "{path}: {}", answer.body);
    answer.json()
}

fn commit_request(
    group: &str,
    topic: &str,
    partition_index: i32,
    committed_offset: i64,
) -> OffsetCommitRequest {
    let partitions =
        vec![OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: topic.into(), partitions, ..Default::default() }];
    OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }
}

fn commit(cluster: &Cluster, group: &str, topic: &str, partition: i32, offset: i64) {
    let (_, mut coordinator) = crate::groups::failover::coordinator(cluster, group);
    let answer = coordinator.call(8, &commit_request(group, topic, partition, offset));
    assert_eq!(answer.topics[0].partitions[0].error_code, ErrorCode::NONE);
}

/// Repeats `step` on another thread until `work` has ended, however that does.
fn meanwhile<T>(mut step: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !has_ended.load(Relaxed) {
                step();
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let _ending = Ending(&has_ended);
        work()
    })
}

/// Writes as many records as are due at that rate, so that a busy machine changes nothing but their batches.
fn steadily<'a>(cluster: &'a Cluster, topic: &'a str, per_second: u128) -> impl FnMut() + Send + 'a {
    let (began, mut sent) = (std::time::Instant::now(), 0);
    move || {
        let due = began.elapsed().as_millis() * per_second / 1000 - sent;
        if due > 0 {
            cluster.produce(topic, 0, &vec!["x"; due as usize]);
            sent += due;
        }
    }
}
