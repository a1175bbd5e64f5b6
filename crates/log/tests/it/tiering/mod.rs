//! A log whose older records are in a bucket. A second log that keeps everything stands in for the bucket.

mod offload;
mod prepend;
mod snapshot;

use std::ops::Range;

use bytes::Bytes;
use kasen_env::sim::{Crash, Machine, START_MS};
use kasen_log::{Aborted, DirectoryConfig, Log, LogConfig, LogError};
use kasen_wire::records::Outcome::{Abort, Commit};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};

use crate::support::*;
use crate::transactions::{Txn, transactional};

const END: i64 = 12;

/// A batch for each offset, and a leader epoch for each three, from 1 on.
fn history() -> Vec<Bytes> {
    let sequenced = |sequence| batch_with(producer(1, 0, sequence), &[item(sequence)]);
    let data = |id, sequence| transactional(Txn::new(id).producer, sequence, &[item(id)]);
    let marker = |id, outcome| Txn::new(id).marker(outcome, 0).to_batch(Timestamp(START_MS)).into();
    let batches: [Bytes; END as usize] = [
        sequenced(0),
        data(2, 0),
        marker(2, Abort),
        data(3, 0),
        data(2, 1),
        sequenced(1),
        data(2, 2),
        marker(2, Abort),
        marker(3, Commit),
        data(4, 0),
        marker(4, Abort),
        data(5, 0),
    ];
    (0..).zip(batches).map(|(offset, batch)| placed(&batch, offset, 1 + offset as i32 / 3)).collect()
}

/// A segment holds two batches, and a file of the aborted index one entry.
async fn empty(seed: u64) -> Node {
    let settings = DirectoryConfig { aborts_per_file: 1, ..DirectoryConfig::default() };
    let config = LogConfig { is_tiered: true, segment_bytes: 200, ..LogConfig::default() };
    Node::on(Machine::new(seed), settings, config).await.unwrap()
}

/// Copies, commits and syncs the rest of the history.
async fn catch_up(node: &Node) {
    node.follow(&history()[node.bounds().1 as usize..]).await.unwrap();
    committed(&node.log, ALL).sync(ALL).await.unwrap();
}

async fn whole(seed: u64) -> Node {
    let node = empty(seed).await;
    catch_up(&node).await;
    node
}

fn span(offsets: Range<i64>) -> Range<Offset> {
    Offset(offsets.start)..Offset(offsets.end)
}

async fn batches_in(log: &Log, offsets: Range<i64>) -> Vec<Bytes> {
    let mut batches = Vec::new();
    for offset in offsets {
        batches.push(log.read_bytes(Offset(offset), ALL, 1).await.unwrap());
    }
    batches.dedup();
    batches
}

/// What a reader learns from `start` on.
async fn records_from(log: &Log, start: i64) -> (Vec<Bytes>, Vec<Aborted>) {
    let end = log.offsets().end.0;
    (batches_in(log, start..end).await, log.aborted(span(start..end)).await.unwrap())
}

/// What a replica needs in order to lead.
fn knowledge(log: &Log) -> String {
    let epochs = Vec::from_iter((0..6).map(|epoch| log.end_of_epoch(LeaderEpoch(epoch))));
    format!("{:?}\n{epochs:?}\n{:?}", log.position(), log.producers())
}

/// Crashes `act` in each of its steps. `check` gets the reopened log, and whether `act` had succeeded.
async fn crash_at_each_step(
    prepare: impl AsyncFn(u64) -> Node,
    act: impl AsyncFn(&Log) -> Result<(), LogError>,
    check: impl AsyncFn(&Node, bool, &str),
) {
    for (seed, crash) in (0..).zip([Crash::Kill, Crash::PowerLoss, Crash::PowerLoss, Crash::PowerLoss]) {
        for steps in 0.. {
            let mut node = prepare(seed * 1000 + steps).await;
            node.disk().crash_after(steps, crash);
            let is_done = act(&node.log).await.is_ok();
            let has_crashed = node.disk().counters().crashes > 0;
            node.disk().heal();
            node.crash(crash).await;

            let story = format!("seed {seed}, step {steps}");
            assert!(!node.log.is_corrupt() && !node.log.was_cut() && !node.log.has_lost_start(), "{story}");
            let on_disk: usize = node.files(".log").iter().map(|path| node.disk().contents(path).len()).sum();
            assert_eq!(on_disk as u64, node.log.size(), "{story}");
            assert!(node.files(".cut").is_empty() && node.files(".cleaned").is_empty(), "{story}");
            check(&node, is_done, &story).await;
            if !has_crashed {
                assert!(is_done && steps > 5, "{story}");
                break;
            }
        }
    }
}
