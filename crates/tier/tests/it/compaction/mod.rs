mod histories;
mod partition;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kasen_log::LogConfig;
use kasen_store::Store;
use kasen_tier::Rules;
use kasen_wire::records::{BatchOptions, Outcome};
use kasen_wire::{Offset, ProducerId};
use tokio::time::Instant;

use self::partition::{Contents, Item, Partition};

const MINUTE: Duration = Duration::from_secs(60);
const OFFLOADED: Rules = Rules { horizon: Offset(i64::MAX), memory_bytes: 1 << 20, bytes_per_second: None };
/// One object to a step.
const SLOWLY: Rules = Rules { bytes_per_second: Some(50), ..OFFLOADED };

/// One small batch to an object, and any dirt is enough.
fn compacted() -> LogConfig {
    LogConfig {
        compact: true,
        delete: false,
        is_tiered: true,
        segment_bytes: 130,
        min_cleanable_dirty_ratio: 0.0,
        delete_retention: MINUTE,
        ..LogConfig::default()
    }
}

fn in_transaction(id: i64) -> BatchOptions {
    BatchOptions { producer_id: ProducerId(id), producer_epoch: 0, transactional: true, ..Default::default() }
}

/// From `key=value`, or from a bare key for a tombstone.
fn item(text: &str) -> Item {
    text.split_once('=').map_or((text.to_owned(), None), |(key, value)| (key.into(), Some(value.into())))
}

impl Partition {
    /// Uploads a batch for each word.
    async fn put(&mut self, words: &str) {
        for word in words.split(' ') {
            self.append(BatchOptions::default(), &[item(word)]).await;
        }
        self.upload().await;
    }

    /// The offsets of the records that are left once nothing is due.
    async fn survivors(&mut self, rules: Rules) -> Vec<i64> {
        self.compact(rules).await;
        self.contents().await.items.into_iter().map(|(offset, _)| offset).collect()
    }

    /// How many objects with records compaction reads until nothing is due.
    async fn downloads(&mut self, rules: Rules) -> u64 {
        let before = self.store.record_gets.load(Relaxed);
        self.compact(rules).await;
        self.store.record_gets.load(Relaxed) - before
    }
}

#[tokio::test(start_paused = true)]
async fn a_tombstones_clock_starts_once_no_replica_has_it_and_outlasts_the_leader() {
    let mut partition = Partition::start(1, compacted()).await;
    let below = |horizon| Rules { horizon: Offset(horizon), ..OFFLOADED };
    partition.put("a=1 a b c=1").await;
    assert_eq!(partition.survivors(below(1)).await, [1, 2, 3]);
    partition.machine.clock.advance(10 * MINUTE);
    assert_eq!(partition.survivors(below(2)).await, [1, 2, 3]);

    partition.change_leader().await;
    partition.machine.clock.advance(MINUTE / 2);
    assert_eq!(partition.survivors(below(4)).await, [1, 2, 3]);
    partition.machine.clock.advance(MINUTE / 2);
    assert_eq!(partition.survivors(below(4)).await, [2, 3]);
    partition.machine.clock.advance(MINUTE / 2);
    assert_eq!(partition.survivors(below(4)).await, [3]);
}

#[tokio::test(start_paused = true)]
async fn a_marker_waits_for_its_records_the_delay_and_the_horizon() {
    let mut partition = Partition::start(1, compacted()).await;
    for (word, outcome) in [("a=1", Outcome::Commit), ("a=2", Outcome::Abort), ("b=1", Outcome::Commit)] {
        partition.append(in_transaction(1), &[item(word)]).await;
        partition.conclude(1, outcome).await;
    }
    partition.upload().await;
    for (horizon, wait, markers) in [(6, false, &[1, 3, 5][..]), (3, true, &[1, 3, 5]), (6, true, &[1, 5])] {
        partition.machine.clock.advance(MINUTE * u32::from(wait));
        assert_eq!(partition.survivors(Rules { horizon: Offset(horizon), ..OFFLOADED }).await, [0, 4]);
        assert_eq!(partition.contents().await.markers, markers);
    }
}

#[tokio::test(start_paused = true)]
async fn a_producers_last_batch_and_the_buckets_last_stay_as_headers() {
    let mut partition = Partition::start(1, compacted()).await;
    for base_sequence in 0..2 {
        let options = BatchOptions { transactional: false, base_sequence, ..in_transaction(1) };
        partition.append(options, &[item("a=1")]).await;
    }
    partition.put("a=2 a").await;
    partition.configure(|config| config.segment_bytes = 10_000);
    partition.compact(OFFLOADED).await;
    partition.machine.clock.advance(MINUTE);
    assert!(partition.survivors(OFFLOADED).await.is_empty());
    assert_eq!((partition.contents().await.headers, partition.collect().await.len()), (vec![1, 3], 1));
}

#[tokio::test(start_paused = true)]
async fn lags_and_the_dirty_ratio_decide_when_and_waiting_costs_no_request() {
    let config = LogConfig { min_compaction_lag: MINUTE, min_cleanable_dirty_ratio: 0.5, ..compacted() };
    let mut partition = Partition::start(1, config).await;
    partition.put("a=1 a=2 b=1 c=1").await;
    assert_eq!(partition.survivors(OFFLOADED).await, [0, 1, 2, 3], "too young");
    partition.machine.clock.advance(MINUTE);
    partition.put("b=2").await;
    assert_eq!(partition.survivors(OFFLOADED).await, [1, 2, 3, 4]);

    partition.machine.clock.advance(MINUTE);
    assert_eq!(partition.survivors(OFFLOADED).await, [1, 2, 3, 4], "not dirty enough");
    let gets = partition.store.gets.load(Relaxed);
    assert_eq!((partition.compact(OFFLOADED).await, partition.store.gets.load(Relaxed)), (0, gets));
    partition.configure(|config| config.max_compaction_lag = MINUTE / 2);
    assert_eq!(partition.survivors(OFFLOADED).await, [1, 3, 4], "overdue");
}

#[tokio::test(start_paused = true)]
async fn clean_objects_are_not_written_and_removing_a_tombstone_reads_only_its_part() {
    let mut partition = Partition::start(1, compacted()).await;
    partition.put("a=1 b=1 c=1 d=1").await;
    let uploaded = partition.collect().await;
    assert_eq!(partition.downloads(OFFLOADED).await, 8);
    assert_eq!(partition.collect().await, uploaded);
    partition.change_leader().await;
    assert_eq!(partition.downloads(OFFLOADED).await, 0);

    for (tombstone, downloads) in [("x", 5), ("y", 1)] {
        partition.put(tombstone).await;
        partition.compact(OFFLOADED).await;
        partition.machine.clock.advance(MINUTE);
        assert_eq!(partition.downloads(OFFLOADED).await, downloads);
        assert_eq!(partition.survivors(OFFLOADED).await, [0, 1, 2, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn objects_of_several_pages_are_merged() {
    let mut partition = Partition::start(1, compacted()).await;
    partition.put(&Vec::from_iter((0..600).map(|at| format!("{}=1", at % 300))).join(" ")).await;
    partition.configure(|config| config.segment_bytes = 10_000);
    assert_eq!(partition.survivors(OFFLOADED).await, Vec::from_iter(300..600));
    assert_eq!(partition.collect().await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn merging_does_not_keep_old_records_from_retention() {
    let config = LogConfig { delete: true, segment_bytes: 10_000, segment_time: MINUTE, ..compacted() };
    let mut partition = Partition::start(1, config).await;
    for key in 0..6 {
        partition.put(&format!("{key}=1")).await;
        partition.compact(OFFLOADED).await;
        partition.machine.clock.advance(MINUTE);
    }
    assert_eq!(partition.collect().await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn with_little_memory_it_takes_more_rounds_whatever_the_dirty_ratio() {
    let config = LogConfig { segment_bytes: 200, min_cleanable_dirty_ratio: 0.9, ..compacted() };
    let mut partition = Partition::start(1, config).await;
    let ten_keys = Vec::from_iter((0..10).map(|key| item(&format!("{key}=1"))));
    for _ in 0..3 {
        partition.append(BatchOptions::default(), &ten_keys).await;
    }
    partition.upload().await;
    assert!(partition.compact(Rules { memory_bytes: 400, ..OFFLOADED }).await > 4);
    assert_eq!(partition.survivors(OFFLOADED).await, Vec::from_iter(20..30));
}

#[tokio::test(start_paused = true)]
async fn partitions_take_turns_and_share_the_rate() {
    let mut one = Partition::start(1, compacted()).await;
    let mut other = one.sibling().await;
    one.put("a=1 a=2 a=3").await;
    other.put("a=1 a=2 a=3").await;
    let (bytes, began) = (one.collect().await.iter().map(|(_, it)| it.len()).sum::<usize>(), Instant::now());

    assert!(one.archive.compact(&one.log, &SLOWLY).await.unwrap().is_none());
    assert!(other.archive.compact(&other.log, &SLOWLY).await.unwrap().is_none());
    assert!(one.archive.is_compacting() && other.archive.is_compacting());
    assert_eq!(one.store.record_gets.load(Relaxed), 1, "the other waits");
    assert_eq!((one.survivors(SLOWLY).await, other.survivors(SLOWLY).await), (vec![2], vec![2]));
    // Each is read twice, and the last step is paid for afterwards.
    assert!(began.elapsed().as_secs() as usize >= (2 * bytes - 200) / 50, "by the simulated clock");
}

#[tokio::test(start_paused = true)]
async fn a_missing_object_stops_it_until_those_records_are_deleted() {
    let mut partition = Partition::start(1, compacted()).await;
    partition.put("a=1 a=2 a=3").await;
    let (name, _) = partition.collect().await.remove(0);
    partition.store.delete(std::slice::from_ref(&name)).await.unwrap();

    let error = partition.archive.compact(&partition.log, &OFFLOADED).await.err().unwrap();
    assert!(error.to_string().contains(&name), "{error}");
    assert_eq!(partition.downloads(OFFLOADED).await, 0);
    partition.trim(Offset(1)).await;
    assert_eq!(partition.survivors(OFFLOADED).await, [2]);
}
