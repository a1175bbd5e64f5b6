//! Idempotence.

use super::*;

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

/// Two records from producer 7.
fn pair(epoch: i16, sequence: i32) -> Bytes {
    TestBatch::of(numbered(2)).producer(7, epoch, sequence).build()
}

#[test]
fn any_of_the_last_five_batches_can_be_retried_across_restarts() {
    let mut partition = Partition::with(&[]);
    for sequence in (0..12).step_by(2) {
        assert_eq!(partition.send(pair(0, sequence)), Ok(sequence.into()));
    }
    for interruption in [|_: &mut Partition| {}, Partition::crash, Partition::restart] {
        interruption(&mut partition);
        let outcomes = [0, 2, 4, 6, 8, 10, 14].map(|sequence| partition.send(pair(0, sequence)));
        assert_eq!(outcomes, [OUT_OF_ORDER, Ok(2), Ok(4), Ok(6), Ok(8), Ok(10), OUT_OF_ORDER]);
    }
    assert_eq!(partition.bounds(), (0, 12));
}

#[test]
fn a_new_epoch_starts_at_0_and_fences_the_old_one() {
    let mut partition = Partition::with(&[]);
    let outcomes =
        [(0, 0), (1, 2), (1, 0), (0, 2)].map(|(epoch, sequence)| partition.send(pair(epoch, sequence)));
    assert_eq!(outcomes, [Ok(0), OUT_OF_ORDER, Ok(2), Err(ErrorCode::INVALID_PRODUCER_EPOCH)]);
}

#[test]
fn an_unknown_producer_may_start_anywhere_once_the_partition_was_written_and_sequences_wrap() {
    let mut partition = Partition::with(&[]);
    assert_eq!(partition.send(pair(0, i32::MAX)), OUT_OF_ORDER);
    partition.put(numbered(1));
    let outcomes = [i32::MAX, 0, 1, i32::MAX].map(|sequence| partition.send(pair(0, sequence)));
    assert_eq!(outcomes, [Ok(1), OUT_OF_ORDER, Ok(3), Ok(1)]);
}

#[test]
fn an_expired_producer_may_start_anywhere() {
    let node = Node::with(&[
        ("producer.id.expiration.ms", "50"),
        ("producer.id.expiration.check.interval.ms", "20"),
    ]);
    let mut partition = Partition::on(node, &[]);
    partition.send(pair(0, 0)).unwrap();
    eventually("the silent producer expires", || partition.send(pair(0, 50)).is_ok());
}

#[test]
fn a_producer_that_sends_no_maximum_timestamp_does_not_expire_early() {
    let node = Node::with(&[("producer.id.expiration.check.interval.ms", "1")]);
    let mut partition = Partition::on(node, &[]);
    partition.send(without_max_timestamp(&pair(0, 0))).unwrap();
    // A start sweeps for certain, and so does the timer between these tries.
    partition.restart();
    (0..100).for_each(|_| assert_eq!(partition.send(pair(0, 50)), OUT_OF_ORDER));
}

#[test]
fn a_retry_of_old_records_is_stored_once_after_a_crash() {
    let mut partition = Partition::with(&[("retention.ms", "-1")]);
    let old = TestBatch::of([TestRecord::new("old").at(1)]).producer(8, 0, 0).build();
    assert_eq!(partition.send(old.clone()), Ok(0));
    partition.crash();
    assert_eq!(partition.send(old), Ok(0));
}

#[test]
fn a_producer_outlives_its_records_and_a_crash() {
    for (configs, deleted) in [(&[TINY_SEGMENTS][..], 6), (&[TINY_SEGMENTS, ("retention.bytes", "0")], 0)] {
        let mut partition = Partition::on(Node::with(EAGER_CLEANUP), configs);
        for sequence in [0, 2] {
            partition.send(pair(0, sequence)).unwrap();
        }
        partition.send(batch(&["a", "b"])).unwrap();
        partition.delete_before(deleted).unwrap();
        eventually("the producer's segments are gone", || !partition.file(2, "log").exists());
        partition.crash();

        assert_eq!(
            [0, 2, 6, 4].map(|sequence| partition.send(pair(0, sequence))),
            [Ok(0), Ok(2), OUT_OF_ORDER, Ok(6)]
        );
    }
}
