use bytes::Bytes;
use futures_util::FutureExt;
use kasen_env::sim::{Crash, Operation};
use kasen_log::{AppendError, LogConfig};
use kasen_wire::{LeaderEpoch, Offset};

use crate::support::*;

fn one(offset: i64, epoch: i32) -> Bytes {
    placed(&batch(&[item(offset)]), offset, epoch)
}

#[tokio::test(start_paused = true)]
async fn a_follower_keeps_the_leaders_offsets_epochs_and_producers() {
    let mut node = Node::start(LogConfig::default()).await;
    let at =
        |offset, epoch, sequence| placed(&batch_with(producer(1, 0, sequence), &[item("v")]), offset, epoch);
    let far = 1 << 33;
    let fetched = [at(0, 1, 0), at(5, 1, 5), at(far, 3, 6), at(far + 1, 3, 7).slice(..65)];

    let stored = node.follow(&fetched).await.unwrap();
    assert_eq!((stored.end, stored.bytes), (Offset(far + 1), 3 * fetched[0].len()));
    assert_eq!(node.follow(&fetched[3..]).await.unwrap().bytes, 0);

    node.crash(Crash::Kill).await;
    assert_eq!(node.offsets().await, [0, 5, far]);
    assert_eq!(node.position(), (3, far + 1));
    assert_eq!(node.send(0, 5).await.unwrap(), (5, true));
}

#[tokio::test(start_paused = true)]
async fn a_response_takes_one_write_on_the_callers_thread_and_rolls_as_the_leader_did() {
    let node =
        Node::start(LogConfig { segment_bytes: 10 * one(0, 0).len() as u64, ..Default::default() }).await;
    let fetched: Vec<Bytes> = (0..25).map(|offset| placed(&batch(&[item("v")]), offset, 1)).collect();
    node.follow(&fetched[..1]).await.unwrap();

    let before = node.disk().counters().operations;
    node.follow(&fetched[1..8]).now_or_never().expect("no hand-off").unwrap();
    assert_eq!(node.disk().counters().operations, before + 1);

    node.follow(&fetched[8..]).await.unwrap();
    let segments: Vec<Vec<u8>> = node.files(".log").iter().map(|path| node.disk().contents(path)).collect();
    assert_eq!(segments, fetched.chunks(10).map(|batches| batches.concat()).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_response_with_any_bad_batch_is_refused_whole() {
    let node = Node::start(LogConfig::default()).await;
    node.follow(&[one(0, 2), one(1, 2)]).await.unwrap();
    let mut damaged = one(3, 2).to_vec();
    *damaged.last_mut().unwrap() ^= 1;

    let refusal = async |batches: &[Bytes]| node.follow(batches).await.unwrap_err();
    assert!(matches!(refusal(&[one(2, 2), damaged.into()]).await, AppendError::Malformed(_)));
    assert!(matches!(refusal(&[one(2, 2), one(1 << 62, 2)]).await, AppendError::Malformed(_)));
    for overlapping in [[one(1, 2), one(2, 2)], [one(2, 2), one(2, 2)]] {
        assert!(matches!(refusal(&overlapping).await, AppendError::Overlap { .. }));
    }
    for out_of_turn in [[one(2, 1), one(3, 2)], [one(2, 4), one(3, 3)], [one(2, 9), one(3, 10)]] {
        assert!(matches!(refusal(&out_of_turn).await, AppendError::UnexpectedEpoch { .. }));
    }
    assert_eq!(node.position(), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_leaves_nothing_behind() {
    let mut node = Node::start(LogConfig::default()).await;
    node.follow(&[one(0, 1)]).await.unwrap();
    node.disk().fail_always(Operation::Write, ".log");
    assert!(matches!(node.follow(&[one(1, 1), one(2, 1)]).await, Err(AppendError::Log(_))));
    node.disk().heal();
    node.follow(&[one(1, 2)]).await.unwrap();
    node.crash(Crash::Kill).await;
    assert_eq!(node.position(), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn an_empty_log_takes_the_batch_that_its_start_lies_in() {
    let mut node = Node::start(LogConfig::default()).await;
    let straddling = [placed(&batch(&[5, 6, 7, 8].map(item)), 5, 1), one(9, 1)];
    node.log.restart_at(Offset(7)).await.unwrap();
    node.follow(&straddling).await.unwrap();

    node.crash(Crash::PowerLoss).await;
    assert_eq!((node.bounds(), node.offsets().await), ((7, 10), vec![7, 8, 9]));

    assert_eq!(node.log.truncate(Offset(8)).await.unwrap(), Offset(7), "deleted records stay deleted");
    node.follow(&straddling).await.unwrap();
    assert_eq!(node.offsets().await, [7, 8, 9]);
}

#[tokio::test(start_paused = true)]
async fn flush_messages_asks_for_a_sync() {
    let node = Node::start(LogConfig { flush_messages: 2, ..LogConfig::default() }).await;
    assert!(!node.follow(&[one(0, 1)]).await.unwrap().must_sync);
    assert!(node.follow(&[one(1, 1)]).await.unwrap().must_sync);
    assert!(node.follow(&[]).await.unwrap().must_sync, "until it has happened");
    node.log.sync(ALL).await.unwrap();
    assert!(!node.follow(&[]).await.unwrap().must_sync);
}

#[tokio::test(start_paused = true)]
async fn an_epoch_without_records_is_kept_but_gives_way_to_a_later_leaders() {
    // The next leader has more of epoch 2, or has compacted the rest of it away.
    for (next, end_of_2) in [(one(2, 2), 3), (one(6, 8), 6)] {
        let mut node = Node::start(LogConfig::default()).await;
        node.follow(&[one(0, 2), one(1, 2)]).await.unwrap();
        node.restart().await;
        node.log.begin_epoch(LeaderEpoch(6));
        node.log.begin_epoch(LeaderEpoch(7));
        node.restart().await;
        assert_eq!(node.log.end_of_epoch(LeaderEpoch(7)), Some((LeaderEpoch(7), Offset(2))));
        assert_eq!(node.position(), (2, 2));

        node.follow(&[next]).await.unwrap();
        node.crash(Crash::Kill).await;
        assert_eq!(node.log.epoch_at(Offset(0)), Some(LeaderEpoch(2)));
        assert_eq!(node.log.end_of_epoch(LeaderEpoch(2)), Some((LeaderEpoch(2), Offset(end_of_2))));
    }
}

#[tokio::test(start_paused = true)]
async fn the_position_outlasts_the_last_record() {
    let mut node = Node::start(LogConfig::default()).await;
    assert_eq!(node.position(), (-1, 0));
    node.follow(&[one(0, 2), one(1, 3)]).await.unwrap();
    node.log.begin_epoch(LeaderEpoch(4));
    node.log.delete_before(Offset(2)).await.unwrap();

    node.crash(Crash::PowerLoss).await;
    assert_eq!(node.position(), (3, 2));
    assert_eq!(
        node.log.end_of_epoch(LeaderEpoch(1)),
        Some((LeaderEpoch(1), Offset(2))),
        "below the earliest"
    );
}
