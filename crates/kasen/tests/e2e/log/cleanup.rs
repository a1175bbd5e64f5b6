//! Retention, DeleteRecords and compaction.

use kasen_wire::messages::IncrementalAlterConfigsRequest;
use kasen_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kasen_wire::records::batches;

use super::*;

const ALWAYS_DIRTY: (&str, &str) = ("min.cleanable.dirty.ratio", "0");

impl Partition {
    fn set(&mut self, name: &str, value: &str) {
        let configs =
            vec![AlterableConfig { name: name.into(), config_operation: 0, value: Some(value.into()) }];
        let resources = vec![AlterConfigsResource { resource_type: 2, resource_name: TOPIC.into(), configs }];
        let response =
            self.client.call(1, &IncrementalAlterConfigsRequest { resources, validate_only: false });
        assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
    }

    fn shrinks_to(&mut self, offsets: &[i64]) {
        eventually(&format!("only {offsets:?} are left"), || self.offsets() == offsets);
    }
}

#[test]
fn retention_by_time_removes_old_segments_and_finally_the_active_one() {
    let mut partition =
        Partition::on(Node::with(EAGER_CLEANUP), &[TINY_SEGMENTS, ("retention.ms", "3600000")]);
    partition.put([7_200_000, 7_200_000, 1000].map(|age| TestRecord::new("value").at(now() - age)));
    partition.shrinks_to(&[2]);
    assert_eq!(partition.client.fetch(TOPIC, 0, 1).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);

    partition.set("retention.ms", "1");
    eventually("the last file is gone", || !partition.file(2, "log").exists());
    partition.crash();
    assert_eq!(partition.bounds(), (3, 3));
}

#[test]
fn retention_by_size_keeps_at_least_that_much() {
    let forever = ("retention.ms", &*i64::MAX.to_string());
    let mut partition =
        Partition::on(Node::with(EAGER_CLEANUP), &[TINY_SEGMENTS, forever, ("retention.bytes", "150")]);
    partition.put(numbered(6));
    partition.shrinks_to(&[3, 4, 5]);
}

#[test]
fn deleted_records_stay_deleted_after_an_immediate_kill() {
    let mut partition = Partition::with(&[TINY_SEGMENTS]);
    partition.put(numbered(1));
    partition.send(batch(&["a", "b", "c"])).unwrap();
    assert_eq!(partition.delete_before(5), Err(ErrorCode::OFFSET_OUT_OF_RANGE));

    assert_eq!(partition.delete_before(2), Ok(2));
    partition.crash();

    assert_eq!((partition.bounds(), partition.offsets()), ((2, 4), vec![2, 3]));
    assert_eq!(partition.client.fetch(TOPIC, 0, 1).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert!(!partition.file(0, "log").exists());
    assert_eq!([partition.delete_before(1), partition.delete_before(LATEST)], [Ok(2), Ok(4)]);
}

#[test]
fn compaction_keeps_each_keys_last_record_and_tombstones_for_a_while() {
    let mut partition = Partition::on(
        Node::with(EAGER_CLEANUP),
        &[TINY_SEGMENTS, ALWAYS_DIRTY, ("cleanup.policy", "compact")],
    );
    let long_ago = now() - 3 * 86_400_000;
    let records = [TestRecord::keyed("a", "1"), TestRecord::keyed("b", "1"), TestRecord::keyed("a", "2")];
    partition.put(
        records.into_iter().chain([TestRecord::tombstone("b").at(long_ago), TestRecord::keyed("a", "3")]),
    );
    // The active segment is not cleaned, and the tombstone's day starts now, whatever its timestamp.
    partition.shrinks_to(&[2, 3, 4]);
    partition.put([TestRecord::keyed("c", "1")]);
    partition.shrinks_to(&[3, 4, 5]);
    // Readers see a round before it is committed.
    partition.node.wait_for_log("until=5");
    partition.crash();
    assert_eq!(partition.offsets(), [3, 4, 5]);

    partition.set("delete.retention.ms", "1");
    partition.shrinks_to(&[4, 5]);
    assert_eq!(partition.bounds(), (0, 6));
}

#[test]
fn a_policy_change_takes_effect_live_and_a_fetch_skips_gaps_but_not_a_producers_last_header() {
    let mut partition = Partition::on(Node::with(EAGER_CLEANUP), &[TINY_SEGMENTS, ALWAYS_DIRTY]);
    let sequenced =
        |sequence| TestBatch::of([TestRecord::keyed("a", "old")]).producer(7, 0, sequence).build();
    partition.put([TestRecord::new("keyless")]);
    partition.send(sequenced(0)).unwrap();
    partition.send(sequenced(1)).unwrap();
    partition.put([TestRecord::keyed("a", "new"), TestRecord::keyed("b", "new")]);
    partition.set("internal.segment.bytes", "10000");

    partition.set("cleanup.policy", "compact");
    partition.shrinks_to(&[0, 3, 4]);

    let fetched = bytes_of(&partition.client.fetch(TOPIC, 0, 1));
    let headers =
        batches(&fetched).map(Result::unwrap).map(|batch| (batch.base_offset().0, batch.record_count()));
    assert_eq!(headers.collect::<Vec<_>>(), [(2, 0), (3, 1)]);
    assert_eq!(partition.send(sequenced(1)), Ok(2));
}
