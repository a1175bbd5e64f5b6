mod histories;
mod pacing;
mod transactions;

use futures_util::FutureExt;
use kasen_env::sim::{Crash, Machine, Operation, START_MS};
use kasen_log::{Cleanliness, Clearance, DirectoryConfig, LogConfig, Turn};
use kasen_wire::records::{Batch, BatchOptions, Compression};
use kasen_wire::{ErrorCode, Offset};

use crate::support::*;

fn compacted() -> LogConfig {
    LogConfig { compact: true, delete: false, min_cleanable_dirty_ratio: 0.0, ..tiny_segments() }
}

async fn compact(node: &Node) -> Vec<i64> {
    committed(&node.log, ALL).compact().await.unwrap();
    node.offsets().await
}

#[tokio::test(start_paused = true)]
async fn the_last_record_of_each_key_below_the_active_segment_and_the_high_watermark_stays() {
    let mut node = Node::start(compacted()).await;
    node.put(["a", "b", "a", "a", "b", "a"].map(|key| keyed(key, "v"))).await;
    node.configure(|config| config.segment_bytes = 10_000);

    committed(&node.log, Offset(3)).compact().await.unwrap();
    assert_eq!(node.offsets().await, [1, 2, 3, 4, 5]);
    assert_eq!(compact(&node).await, [3, 4, 5]);

    assert_eq!(node.files(".log").len(), 2, "small segments are merged");
    node.crash(Crash::PowerLoss).await;
    assert_eq!(decode(&node.log.read_bytes(Offset(0), ALL, 1).await.unwrap())[0].0, 3, "a read skips a gap");
    assert!(committed(&node.log, ALL).compact().now_or_never().is_some(), "it remembers that it is clean");
}

#[tokio::test(start_paused = true)]
async fn a_thinned_batch_keeps_its_codec_offsets_and_timestamps() {
    for compression in Compression::ALL {
        let node =
            Node::start(LogConfig { segment_bytes: 10_000, segment_time: MINUTE, ..compacted() }).await;
        let items =
            [keyed("a", 1).at(START_MS + 9), keyed("b", 2).at(START_MS + 5), keyed("a", 3).at(START_MS + 1)];
        node.append(&batch_with(BatchOptions { compression, ..Default::default() }, &items)).await.unwrap();
        node.put([keyed("c", 4).at(START_MS + 100_000)]).await;
        committed(&node.log, ALL).compact().await.unwrap();

        let stored = node.log.read_bytes(Offset(0), ALL, 1).await.unwrap();
        assert_eq!(decode(&stored), [(1, items[1].clone()), (2, items[2].clone())]);
        let header = Batch::parse(&stored).unwrap();
        assert_eq!((header.compression(), header.max_timestamp().0), (compression, START_MS + 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tombstones_clock_starts_at_its_first_cleaning() {
    let mut node = Node::start(LogConfig { delete_retention: MINUTE, ..compacted() }).await;
    node.put([keyed("a", 1), tombstone("a"), keyed("b", 1)]).await;
    node.machine.clock.advance(10 * MINUTE);
    assert_eq!(compact(&node).await, [1, 2]);

    node.crash(Crash::PowerLoss).await;
    node.machine.clock.advance(MINUTE / 2);
    assert_eq!(compact(&node).await, [1, 2]);
    node.machine.clock.advance(MINUTE / 2);
    assert_eq!(compact(&node).await, [2], "it goes although nothing was written since");
    assert!(committed(&node.log, ALL).compact().now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_producers_last_batch_and_a_segments_last_stay_as_headers() {
    let node = Node::start(LogConfig { delete_retention: MINUTE, ..compacted() }).await;
    for sequence in 0..2 {
        node.append(&batch_with(producer(1, 0, sequence), &[keyed("a", "v")])).await.unwrap();
    }
    node.put([keyed("a", "v"), tombstone("a"), keyed("b", "v")]).await;
    node.configure(|config| config.segment_bytes = 10_000);
    compact(&node).await;
    node.machine.clock.advance(MINUTE);
    assert_eq!(compact(&node).await, [4]);

    let stored = node.log.read_bytes(Offset(0), ALL, 1000).await.unwrap();
    let headers = kasen_wire::records::batches(&stored).map(Result::unwrap);
    let headers: Vec<_> = headers.map(|batch| (batch.last_offset().0, batch.last_sequence())).collect();
    assert_eq!(headers, [(1, 1), (3, -1)]);
}

#[tokio::test(start_paused = true)]
async fn lags_and_the_dirty_ratio_decide_when() {
    let node =
        Node::start(LogConfig { min_compaction_lag: MINUTE, min_cleanable_dirty_ratio: 0.5, ..compacted() })
            .await;
    node.put(["a", "a", "b", "c", "d", "e", "a"].map(|key| keyed(key, "v"))).await;
    assert_eq!(compact(&node).await.len(), 7, "too young");
    node.machine.clock.advance(MINUTE);
    assert_eq!(compact(&node).await, [1, 2, 3, 4, 5, 6]);

    node.put([keyed("b", "v")]).await;
    assert_eq!(compact(&node).await, [1, 2, 3, 4, 5, 6, 7], "not dirty enough");
    node.configure(|config| config.max_compaction_lag = 2 * MINUTE);
    node.machine.clock.advance(2 * MINUTE);
    assert_eq!(compact(&node).await, [3, 4, 5, 6, 7], "overdue, and so is the active segment");
}

#[tokio::test(start_paused = true)]
async fn with_little_memory_it_takes_more_rounds() {
    let config = LogConfig { segment_bytes: 200, min_cleanable_dirty_ratio: 0.9, ..compacted() };
    let node = Node::start(config).await;
    let ten_keys: Vec<Item> = (0..10).map(|key| keyed(key, "v")).collect();
    for _ in 0..3 {
        node.append(&batch(&ten_keys)).await.unwrap();
    }
    let mut rounds = 0;
    while committed(&node.log, ALL).compact_in(Turn { memory_bytes: 100, ..ALONE }).await.unwrap() > 0 {
        rounds += 1;
    }
    assert!(rounds > 4, "only {rounds} rounds");
    assert_eq!(node.offsets().await, (10..30).collect::<Vec<_>>(), "the dirty ratio stops none of them");
}

#[tokio::test(start_paused = true)]
async fn the_policy_changes_live_and_older_keyless_records_stay() {
    let node = Node::start(LogConfig { compact: false, ..compacted() }).await;
    node.put([item("keyless"), keyed("a", 1), keyed("a", 2), keyed("b", 1)]).await;
    assert_eq!(compact(&node).await, [0, 1, 2, 3]);
    node.configure(|config| config.compact = true);
    assert_eq!(compact(&node).await, [0, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn no_merged_segment_spans_more_than_32_bit_offsets() {
    let node = Node::start(LogConfig { segment_bytes: 10_000, ..compacted() }).await;
    for step in 0..6 {
        let options = BatchOptions { base_offset: Offset(step * 1_000_000_000), ..Default::default() };
        node.follow(&[batch_with(options, &[keyed("a", "v")])]).await.unwrap();
    }
    let before = node.files(".log");
    assert_eq!(compact(&node).await, [4_000_000_000, 5_000_000_000]);
    assert_eq!((before.len(), node.files(".log")), (3, before));
}

#[tokio::test(start_paused = true)]
async fn corruption_stops_it_until_those_records_are_deleted() {
    let node = Node::start(compacted()).await;
    node.put((0..4).map(|value| keyed("a", value))).await;
    let damaged = &node.files(".log")[0];
    node.disk().flip_byte(damaged, 65);

    assert_eq!(committed(&node.log, ALL).compact().await.unwrap_err().code(), ErrorCode::CORRUPT_MESSAGE);
    assert!(committed(&node.log, ALL).compact().now_or_never().is_some());
    assert_eq!(node.files(".log").len(), 4);

    node.log.delete_before(Offset(1)).await.unwrap();
    assert_eq!(compact(&node).await, [2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_tombstone_waits_for_the_horizon_and_says_so() {
    let mut node = Node::start(LogConfig { delete_retention: MINUTE, ..compacted() }).await;
    node.put([tombstone("a"), tombstone("b"), keyed("c", 1), keyed("d", 1)]).await;
    compact(&node).await;
    node.machine.clock.advance(MINUTE);
    let below =
        |horizon| Turn { clearance: Clearance { horizon: Offset(horizon), ..Clearance::NONE }, ..ALONE };

    node.log.compact_in(below(0)).await.unwrap();
    node.crash(Crash::PowerLoss).await;
    assert_eq!((node.offsets().await, node.log.awaited()), (vec![0, 1, 2, 3], Offset(2)));
    assert_eq!(node.log.compact_in(below(0)).await.unwrap(), 0, "waiting costs nothing");

    node.log.compact_in(below(1)).await.unwrap();
    assert_eq!((node.offsets().await, node.log.cleanliness().purged), (vec![1, 2, 3], Offset(1)));
    node.log.compact_in(below(2)).await.unwrap();
    assert_eq!((node.offsets().await, node.log.awaited()), (vec![2, 3], Offset(0)));
}

#[tokio::test(start_paused = true)]
async fn what_the_leader_awaits_is_cleaned_even_if_it_is_in_the_active_segment() {
    let node =
        Node::start(LogConfig { segment_bytes: 10_000, min_cleanable_dirty_ratio: 1.0, ..compacted() }).await;
    let awaiting =
        |offset| Turn { clearance: Clearance { awaited: Offset(offset), ..Clearance::NONE }, ..ALONE };
    for end in [2, 4] {
        node.put([keyed(end, 1), keyed(end, 2)]).await;
        assert_eq!(committed(&node.log, ALL).compact_in(awaiting(end + 1)).await.unwrap(), 0, "not here yet");
        node.log.compact_in(awaiting(end)).await.unwrap();
        assert_eq!(node.log.cleaned(), Offset(end));
    }
    assert_eq!(node.offsets().await, [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn merging_does_not_keep_old_records_from_retention() {
    let config = LogConfig {
        delete: true,
        segment_bytes: 10_000,
        segment_time: MINUTE,
        retention_time: Some(5 * MINUTE),
        ..compacted()
    };
    let node = Node::start(config).await;
    for key in 0..10 {
        node.put([keyed(key, "v").at(START_MS + key * 120_000)]).await;
        compact(&node).await;
        node.log.enforce_retention().await.unwrap();
        node.machine.clock.advance(2 * MINUTE);
    }
    assert_eq!(node.offsets().await, [7, 8, 9]);
}

#[tokio::test(start_paused = true)]
async fn merging_does_not_keep_old_records_from_being_offloaded() {
    let config = LogConfig { is_tiered: true, segment_bytes: 10_000, segment_time: MINUTE, ..compacted() };
    let node = Node::start(config).await;
    for key in 0..10 {
        node.put([keyed(key, "v").at(START_MS + key * 120_000)]).await;
        compact(&node).await;
        node.machine.clock.advance(2 * MINUTE);
    }
    assert_eq!(node.log.expirable_before(Some(5 * MINUTE), None), Offset(8));
}

#[tokio::test(start_paused = true)]
async fn a_tiered_log_keeps_its_tombstones_until_tiering_is_off() {
    let node = Node::start(LogConfig { is_tiered: true, delete_retention: MINUTE, ..compacted() }).await;
    node.put([keyed("a", 1), tombstone("a"), keyed("b", 1)]).await;
    compact(&node).await;
    node.machine.clock.advance(MINUTE);
    assert_eq!((compact(&node).await, node.log.awaited()), (vec![1, 2], Offset(0)));
    node.configure(|config| config.is_tiered = false);
    assert_eq!(compact(&node).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn what_a_copy_inherits_is_saved_although_the_first_attempt_fails() {
    let mut node = Node::start(compacted()).await;
    let source = Cleanliness { cleaned: Offset(9), purged: Offset(5) };
    node.disk().fail_always(Operation::Rename, ".checkpoint");
    assert!(node.log.inherit(source).await.is_err());
    node.disk().heal();
    node.log.inherit(source).await.unwrap();
    node.crash(Crash::PowerLoss).await;
    assert_eq!(node.log.cleanliness().purged, Offset(5));
}

#[tokio::test(start_paused = true)]
async fn a_log_knows_that_tombstones_are_gone_after_a_checkpoint_of_version_2_and_after_a_restored_segment() {
    let upgrading = DirectoryConfig { is_upgrading: true, ..DirectoryConfig::default() };
    let config = LogConfig { delete: true, delete_retention: MINUTE, ..compacted() };
    let mut node = Node::on(Machine::new(1), upgrading, config).await.unwrap();
    node.put([keyed("a", 1), tombstone("b"), keyed("c", 1)]).await;
    compact(&node).await;
    node.machine.clock.advance(MINUTE);
    assert_eq!(compact(&node).await, [0, 2]);
    node.restart().await;
    assert_eq!(node.log.cleanliness().purged, Offset(2));

    let oldest = node.files(".log").remove(0);
    let contents = node.disk().contents(&oldest);
    node.directory.close().await.unwrap();
    node.disk().fs().remove_file(&oldest).unwrap();
    node.reopen().await;
    node.put([keyed("d", 1)]).await;
    node.directory.close().await.unwrap();
    node.write(&oldest, &contents);
    node.reopen().await;
    assert_eq!(node.log.cleanliness(), Cleanliness { cleaned: Offset(0), purged: Offset(2) });
}
