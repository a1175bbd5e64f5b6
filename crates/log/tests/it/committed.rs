use std::time::Duration;

use kasen_env::sim::Crash;
use kasen_log::LogConfig;
use kasen_wire::{LeaderEpoch, Offset};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_is_saved_within_seconds_without_a_sync_and_at_close() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put((0..5).map(item)).await;
    node.log.note_committed(Offset(3));
    node.log.note_committed(Offset(1));
    sleep(Duration::from_secs(6)).await;
    assert!(!node.disk().is_synced(&node.files(".log")[0]));
    node.crash(Crash::Kill).await;
    assert_eq!(node.log.committed(), Offset(3));

    node.restart().await;
    node.log.note_committed(ALL);
    node.directory.close().await.unwrap();
    node.crash(Crash::PowerLoss).await;
    assert_eq!(node.log.committed(), Offset(5));
}

#[tokio::test(start_paused = true)]
async fn an_idle_log_leaves_the_disk_alone() {
    let node = Node::start(LogConfig::default()).await;
    node.put([item("v")]).await;
    node.log.note_committed(ALL);
    sleep(5 * MINUTE).await;
    let before = node.disk().counters().operations;
    node.log.note_committed(ALL);
    sleep(5 * MINUTE).await;
    assert_eq!(node.disk().counters().operations, before);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_cover_records_that_took_the_place_of_lost_ones() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put((0..3).map(item)).await;
    node.log.note_committed(ALL);
    sleep(Duration::from_secs(6)).await;
    node.disk().crash(Crash::Kill);
    node.resize(&node.files(".log")[0], -1);
    node.reopen().await;
    assert_eq!((node.log.committed(), node.log.was_cut()), (Offset(2), true));

    node.log.append(&batch(&[item("other")]), LeaderEpoch(1)).await.unwrap();
    node.crash(Crash::Kill).await;
    assert_eq!((node.log.committed(), node.log.was_cut(), node.bounds()), (Offset(2), false, (0, 3)));
}

#[tokio::test(start_paused = true)]
async fn compaction_keeps_the_batch_that_a_truncation_would_make_its_producers_latest() {
    let config = LogConfig { compact: true, min_cleanable_dirty_ratio: 0.0, ..tiny_segments() };
    let (leader, follower) = (Node::start(config).await, Node::start(LogConfig::default()).await);
    let sent = |sequence| batch_with(producer(1, 0, sequence), &[keyed("a", sequence)]);
    for batch in [sent(0), batch(&[keyed("a", "later")]), sent(1)] {
        leader.append(&batch).await.unwrap();
    }
    leader.configure(|config| config.segment_bytes = 1000);
    committed(&leader.log, Offset(2)).compact().await.unwrap();
    assert_eq!(leader.offsets().await, [1, 2]);

    follower.follow(&[leader.log.read_bytes(Offset(0), Offset(2), 1000).await.unwrap()]).await.unwrap();
    assert_eq!(follower.send(0, 0).await.unwrap(), (0, true));
}
