//! Seeded histories against what a consumer must see. Rounds in the bucket and in the log take turns with uploads,
//! offloads, returns, trims, failing requests, refused drafts, changes of policy and new leaders.

use std::collections::BTreeMap;

use kasen_env::sim::SimRandom;
use kasen_log::{Advance, Clearance, Round, Turn};
use kasen_wire::records::Compression;

use super::*;

const KEYS: u64 = 12;
const PRODUCERS: u64 = 3;

struct History {
    seed: u64,
    random: SimRandom,
    partition: Partition,
    /// Plain records, and those of committed transactions.
    accepted: BTreeMap<i64, Item>,
    open: BTreeMap<i64, Vec<(i64, Item)>>,
    /// The highest that compaction has been told.
    horizon: i64,
    local_round: Option<Round>,
}

/// The offset of each key's last record, and whether that has a value.
fn last_records<'a>(records: impl Iterator<Item = (&'a i64, &'a Item)>) -> BTreeMap<String, (i64, bool)> {
    records.map(|(offset, (key, value))| (key.clone(), (*offset, value.is_some()))).collect()
}

impl History {
    async fn start(seed: u64) -> History {
        let random = SimRandom::new(seed);
        let config = LogConfig { segment_bytes: 300 << random.below(3), ..compacted() };
        let partition = Partition::start(seed, config).await;
        let (accepted, open) = Default::default();
        History { seed, random, partition, accepted, open, horizon: 0, local_round: None }
    }

    async fn write(&mut self) {
        let random = &self.random;
        let item =
            |_| (random.below(KEYS).to_string(), (random.below(4) > 0).then(|| random.below(99).to_string()));
        let items: Vec<Item> = (0..=random.below(4)).map(item).collect();
        let (compression, producer) =
            (Compression::ALL[random.below(5) as usize], random.below(PRODUCERS) as i64);
        match random.below(6) {
            0 | 1 => {
                let base =
                    self.partition.append(BatchOptions { compression, ..Default::default() }, &items).await;
                self.accepted.extend((base..).zip(items));
            }
            2 | 3 => {
                let options = BatchOptions { compression, ..in_transaction(producer) };
                let base = self.partition.append(options, &items).await;
                self.open.entry(producer).or_default().extend((base..).zip(items));
            }
            _ => self.conclude(producer).await,
        }
    }

    async fn conclude(&mut self, producer: i64) {
        let records = self.open.remove(&producer).unwrap_or_default();
        let outcome = if self.random.below(3) == 0 { Outcome::Abort } else { Outcome::Commit };
        self.partition.conclude(producer, outcome).await;
        self.accepted.extend(records.into_iter().filter(|_| outcome == Outcome::Commit));
    }

    async fn step(&mut self) {
        let History { random, partition, .. } = self;
        // It is 0 whenever a replica has not reported.
        let horizon = if random.below(4) == 0 { 0 } else { partition.log.offsets().start.0 };
        self.horizon = self.horizon.max(horizon);
        let bytes_per_second = Some(200 << random.below(6));
        let rules =
            Rules { horizon: Offset(horizon), memory_bytes: 400 << random.below(5), bytes_per_second };
        partition.store.fails_in.store(random.below(40), Relaxed);
        match partition.archive.compact(&partition.log, &rules).await {
            Ok(Some(draft)) if random.below(8) > 0 => partition.archive.accept(draft),
            Ok(_) => {}
            Err(error) => {
                assert!(error.to_string().contains("the test says so"), "seed {}: {error}", self.seed)
            }
        }
        partition.store.fails_in.store(0, Relaxed);
    }

    /// One step. The other replicas hold nothing back, so only being tiered keeps tombstones and markers.
    async fn compact_locally(&mut self, max_bytes: u64) {
        let clearance = Clearance { horizon: self.partition.stable(), ..Clearance::NONE };
        let turn = Turn { memory_bytes: 1 << 20, rolls_early: false, clearance };
        let round = match self.local_round.take() {
            None => self.partition.log.begin_round(turn).await.unwrap(),
            begun => begun,
        };
        if let Some(round) = round
            && let (_, Advance::Paused(round)) = round.advance(max_bytes).await.unwrap()
        {
            self.local_round = Some(round);
        }
    }

    /// The end of one of the closed segments up to `limit`, with later ones preferred.
    fn some_segment_end(&self, limit: Offset) -> Option<Offset> {
        let ends = self.partition.log.closed_segments().into_iter().map(|segment| segment.end);
        ends.filter(|end| *end <= limit).rev().nth(self.random.below(3) as usize / 2)
    }

    /// Reads as from this replica, and as from a new one. Says whether a tombstone has gone.
    async fn check(&self) -> bool {
        let (seed, partition, stable) = (self.seed, &self.partition, self.partition.stable());
        let mut has_purged = false;
        for local_start in [partition.log.offsets().start, partition.offsets.end] {
            let seen = partition.read(local_start..stable).await.items;
            for (offset, item) in &seen {
                assert_eq!(self.accepted.get(offset), Some(item), "seed {seed}, offset {offset}");
            }
            let seen = last_records(seen.iter().map(|(offset, item)| (offset, item)));
            for (key, last) in last_records(self.accepted.range(partition.offsets.start.0..stable.0)) {
                let is_purged = !last.1 && last.0 < self.horizon && !seen.contains_key(&key);
                assert!(
                    is_purged || seen.get(&key) == Some(&last),
                    "seed {seed}: key {key} is not at {last:?}"
                );
                has_purged |= is_purged;
            }
        }
        has_purged
    }

    async fn act(&mut self) {
        let offsets = self.partition.offsets.clone();
        match self.random.below(100) {
            0..24 => self.write().await,
            24..30 => {
                let end = self.some_segment_end(self.partition.stable());
                self.partition.upload_before(end.unwrap_or(offsets.end)).await;
            }
            30..35 => {
                if let Some(end) = self.some_segment_end(offsets.end) {
                    self.partition.offload_before(end).await;
                }
            }
            35..78 => self.step().await,
            78..85 => self.compact_locally(100 << self.random.below(8)).await,
            85..93 => self.partition.machine.clock.advance(MINUTE),
            93..95 => drop(self.partition.bring_back().await),
            95..97 => self.partition.configure(|config| config.compact = self.random.below(3) > 0),
            97 => drop(self.partition.collect().await),
            98 => self.partition.change_leader().await,
            _ => {
                let deleted = self.random.below((offsets.end - offsets.start) as u64 / 2 + 1);
                self.partition.trim(offsets.start + deleted as i64).await;
            }
        }
    }

    async fn stop_writing(&mut self) {
        for producer in Vec::from_iter(self.open.keys().copied()) {
            self.conclude(producer).await;
        }
        self.partition.configure(|config| (config.compact, config.max_compaction_lag) = (true, MINUTE));
        self.partition.upload().await;
        self.horizon = i64::MAX;
    }

    async fn settle_in_the_bucket(&mut self) -> Contents {
        self.partition.offload_before(self.partition.offsets.end).await;
        for _ in 0..5 {
            self.partition.compact(OFFLOADED).await;
            self.partition.machine.clock.advance(MINUTE);
        }
        self.partition.collect().await;
        self.partition.contents().await
    }

    /// With tiering turned off.
    async fn settle_in_the_log(&mut self) -> Contents {
        while self.partition.bring_back().await {
            self.compact_locally(100 << self.random.below(8)).await;
        }
        self.partition.configure(|config| config.is_tiered = false);
        for _ in 0..6 {
            self.partition.machine.clock.advance(2 * MINUTE);
            self.compact_locally(u64::MAX).await;
        }
        // The bucket has been cleared.
        let end = std::mem::replace(&mut self.partition.offsets.end, self.partition.offsets.start);
        self.partition.read(self.partition.offsets.start..end).await
    }

    /// In the end only each live key's last record is left, with the markers that those need.
    async fn check_settled(&self, left: Contents) {
        self.check().await;
        let (seed, start) = (self.seed, self.partition.offsets.start.0);
        let live = |from| last_records(self.accepted.range(from..)).values().filter(|last| last.1).count();
        assert_eq!((left.items.len(), left.hidden, left.aborted.len()), (live(start), 0, 0), "seed {seed}");
        assert!(left.markers.len() <= live(0), "seed {seed}: {:?}", left.markers);
    }
}

/// `KASEN_SEEDS=10000` runs more.
#[tokio::test(start_paused = true)]
async fn a_consumer_sees_the_same_table_after_every_step_of_every_round() {
    let seeds = std::env::var("KASEN_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let mut purged = 0;
    for seed in 0..seeds {
        let (mut history, mut has_purged) = (History::start(seed).await, false);
        for _ in 0..400 {
            history.act().await;
            has_purged |= history.check().await;
        }
        purged += u64::from(has_purged);
        history.stop_writing().await;
        let left = match seed % 2 {
            0 => history.settle_in_the_bucket().await,
            _ => history.settle_in_the_log().await,
        };
        history.check_settled(left).await;
    }
    assert!(purged > seeds / 4, "only {purged} histories lost a tombstone on the way");
}
