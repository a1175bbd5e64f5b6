//! Moving a log to another directory while it changes.

use std::path::Path;
use std::sync::Arc;

use kasen_env::sim::{Crash, Machine, SimRandom};
use kasen_log::{Log, LogConfig, LogDirectory, Transfer};
use kasen_wire::{LeaderEpoch, NodeId, Offset};

use crate::support::*;

const EPOCHS: i32 = 80;

async fn open_target(node: &Node) -> Arc<LogDirectory> {
    LogDirectory::open(&node.machine.env(), Path::new("/target"), NodeId(1), Default::default())
        .await
        .unwrap()
}

/// All that a client or a follower can learn of a log.
async fn observe(log: &Log) -> String {
    let epochs = Vec::from_iter((0..EPOCHS).map(|epoch| log.end_of_epoch(LeaderEpoch(epoch))));
    let (items, offsets) = (read_all(log).await.unwrap(), log.offsets());
    let summary = (offsets.start, log.position(), log.committed(), log.size(), log.producers());
    format!("{summary:?}\n{epochs:?}\n{items:?}")
}

/// Changes the log in some way, or copies some more of it.
async fn step(log: &Log, transfer: &mut Transfer, random: &SimRandom, epoch: i32) {
    let within = |from: Offset, to: Offset| from + random.below((to - from) as u64 + 1) as i64;
    let (start, end) = (log.offsets().start, log.offsets().end);
    match random.below(20) {
        0..=8 => {
            let sent = batch_with(producer(epoch.into(), 0, 0), &[keyed(random.below(3), random.below(10))]);
            log.append_replicated(&placed(&sent, end.0, epoch), LeaderEpoch(epoch)).await.unwrap();
        }
        9 | 10 => drop(log.truncate(within(log.committed(), end)).await.unwrap()),
        11 => committed(log, within(start, end)).compact().await.unwrap(),
        12 => drop(log.delete_before(within(start, log.committed())).await.unwrap()),
        13 if random.one_in(4) => log.restart_at(end + random.below(2) as i64).await.unwrap(),
        _ => drop(transfer.advance(1 + random.below(300)).await.unwrap()),
    }
}

#[tokio::test(start_paused = true)]
async fn the_copy_equals_the_log_whatever_happens_to_it_meanwhile() {
    for seed in 0..150 {
        let config = LogConfig {
            segment_bytes: 400,
            compact: true,
            min_cleanable_dirty_ratio: 0.0,
            ..LogConfig::default()
        };
        let node = Node::on(Machine::new(seed), Default::default(), config).await.unwrap();
        let (random, target, id) = (SimRandom::new(seed), open_target(&node).await, node.log.id());
        let mut transfer = Transfer::plan(id, node.directory.clone(), target.clone()).unwrap();
        transfer.begin().await.unwrap();
        for epoch in 0..random.below(EPOCHS as u64) {
            step(&node.log, &mut transfer, &random, epoch as i32).await;
        }

        let expected = observe(&node.log).await;
        assert_eq!(observe(&transfer.finish(1).await.unwrap()).await, expected, "seed {seed}");
        assert_eq!(target.spares(), []);
        node.disk().crash(Crash::PowerLoss);
        let target = open_target(&node).await;
        let stamp = target.stamp_of(id).unwrap();
        assert_eq!((stamp.generation, stamp.moved_from), (1, Some(node.directory.identity().directory_id)));
        let reopened = target.open_log(id.clone(), node.log.config()).await.unwrap();
        assert_eq!(observe(&reopened).await, expected, "seed {seed}");
        assert!(!reopened.was_cut() && !reopened.is_corrupt(), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_copied_ahead_is_not_copied_again() {
    let node = Node::start(LogConfig { segment_bytes: 50_000, ..LogConfig::default() }).await;
    node.put((0..20).map(|_| item("x".repeat(10_000)))).await;
    let mut transfer =
        Transfer::plan(node.log.id(), node.directory.clone(), open_target(&node).await).unwrap();
    transfer.begin().await.unwrap();
    assert_eq!(transfer.progress().missing_offsets, 20);
    while transfer.advance(30_000).await.unwrap() > 0 {}
    let progress = transfer.progress();
    assert_eq!(
        (progress.copied_bytes, progress.missing_bytes, progress.missing_offsets),
        (node.log.size(), 0, 0)
    );

    let before = node.disk().counters().bytes_written;
    transfer.finish(1).await.unwrap();
    assert!(node.disk().counters().bytes_written - before < 10_000);
}
