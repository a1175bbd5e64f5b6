//! Timestamps, and looking offsets up by them.

use kasen_wire::records::{Batch, Compression};

use super::*;

const MAX_TIMESTAMP: i64 = -3;
const NONE: (i64, i64) = (-1, -1);

fn stamped(times: &[i64]) -> TestBatch {
    TestBatch::of(times.iter().map(|time| TestRecord::new("value").at(*time)))
}

#[test]
fn a_lookup_names_the_exact_record() {
    let mut partition = Partition::with(&[("retention.ms", "-1")]);
    assert_eq!([partition.look_up(0), partition.look_up(MAX_TIMESTAMP)], [NONE, NONE]);
    partition.send(stamped(&[100, 900, 200]).compressed(Compression::Lz4).build()).unwrap();
    partition.send(stamped(&[300, 500, 400]).build()).unwrap();
    let times = [0, 100, 101, 900, 901, MAX_TIMESTAMP];
    assert_eq!(
        times.map(|time| partition.look_up(time)),
        [(0, 100), (0, 100), (1, 900), (1, 900), NONE, (1, 900)]
    );

    partition.delete_before(2).unwrap();
    partition.crash();
    let times = [0, 301, 501, MAX_TIMESTAMP];
    assert_eq!(times.map(|time| partition.look_up(time)), [(2, 200), (4, 500), NONE, (1, 900)]);
}

#[test]
fn a_batchs_largest_timestamp_is_recomputed() {
    let mut partition = Partition::with(&[("retention.ms", "-1")]);
    partition.send(without_max_timestamp(&stamped(&[100, 300, 200]).build())).unwrap();

    assert_eq!(partition.look_up(250), (1, 300));
    let fetched = partition.client.fetch(TOPIC, 0, 0);
    assert_eq!(Batch::parse(&bytes_of(&fetched)).unwrap().max_timestamp().0, 300);
    assert_eq!(records_of(&fetched).len(), 3);
}

#[test]
fn log_append_time_replaces_the_producers_and_a_retry_learns_it_too() {
    let mut partition = Partition::with(&[("message.timestamp.type", "LogAppendTime")]);
    let (sent, before) = (stamped(&[5, i64::MAX]).producer(1, 0, 0).build(), now());
    let time = partition.client.try_produce(TOPIC, 0, sent.clone()).log_append_time_ms;

    assert!((before..=now()).contains(&time));
    assert_eq!(partition.records().iter().map(|record| record.timestamp).collect::<Vec<_>>(), [time, time]);
    assert_eq!(partition.look_up(before), (0, time));
    assert_eq!(partition.client.try_produce(TOPIC, 0, sent).log_append_time_ms, time);
}

#[test]
fn create_time_is_kept_within_the_topics_bounds() {
    let mut partition = Partition::with(&[("message.timestamp.before.max.ms", "3600000")]);
    let (now, two_hours) = (now(), 7_200_000);
    let refused =
        partition.client.try_produce(TOPIC, 0, stamped(&[now - two_hours, now, now + two_hours]).build());
    let culprits: Vec<i32> = refused.record_errors.iter().map(|error| error.batch_index).collect();
    assert_eq!((refused.error_code, culprits), (ErrorCode::INVALID_TIMESTAMP, vec![0, 2]));

    let accepted = partition.client.try_produce(TOPIC, 0, stamped(&[now - 1000]).build());
    assert_eq!((accepted.base_offset, accepted.log_append_time_ms), (0, -1));
    assert_eq!(partition.records()[0].timestamp, now - 1000);
}
