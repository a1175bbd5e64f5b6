use std::time::Duration;

use kasen_env::sim::{Crash, Machine, Operation, START_MS};
use kasen_log::{AppendError, LogConfig, LogError, Slice};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};
use tokio::time::sleep;

use crate::support::*;

fn segments_of(bytes: u64) -> LogConfig {
    LogConfig { segment_bytes: bytes, ..LogConfig::default() }
}

/// Batches of two records, at offsets 0, 2, … 10, in epochs 1, 1, 2, 2, 3, 3 and three segments.
async fn six_batches(seed: u64) -> Node {
    let node = Node::on(Machine::new(seed), Default::default(), segments_of(200)).await.unwrap();
    for number in 0..6 {
        let items = [item("old"), item("old").at(START_MS + number)];
        node.follow(&[placed(&batch(&items), 2 * number, 1 + number as i32 / 2)]).await.unwrap();
    }
    node.log.note_committed(ALL);
    node.log.sync(ALL).await.unwrap();
    node
}

#[tokio::test(start_paused = true)]
async fn it_cuts_at_the_batch_boundary_and_rewinds_all_that_the_log_knows() {
    for (offset, end, epoch) in [(99, 12, 3), (11, 10, 3), (8, 8, 2), (7, 6, 2), (5, 4, 1), (1, 0, -1)] {
        let mut node = six_batches(1).await;
        assert_eq!(node.log.truncate(Offset(offset)).await.unwrap(), Offset(end));
        for _ in 0..2 {
            assert_eq!(node.offsets().await, Vec::from_iter(0..end));
            assert_eq!((node.position(), node.log.offsets().synced), ((epoch, end), Offset(end)));
            assert_eq!(node.log.latest_epoch().map_or(-1, |latest| latest.0), epoch);
            assert!(node.log.committed() <= Offset(end) && !node.log.was_cut());
            let newest = node.log.max_timestamp().await.unwrap().map(|record| record.timestamp);
            assert_eq!(newest, (end > 0).then_some(Timestamp(START_MS + end / 2 - 1)));
            node.crash(Crash::PowerLoss).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_restarts_above_below_or_within_its_old_offsets() {
    for offset in [0, 2, 8, 1000] {
        let mut node = six_batches(1).await;
        node.log.delete_before(Offset(5)).await.unwrap();
        match offset {
            ..5 => assert_eq!(node.log.truncate(Offset(offset)).await.unwrap(), Offset(offset)),
            _ => node.log.restart_at(Offset(offset)).await.unwrap(),
        }
        node.crash(Crash::PowerLoss).await;
        assert_eq!((node.bounds(), node.position()), ((offset, offset), (-1, offset)));
        assert_eq!((node.log.committed(), node.log.size(), node.files(".log").len()), (Offset(offset), 0, 1));
        node.put([item("new")]).await;
        assert_eq!(node.items().await, [(offset, item("new"))]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_without_files_gets_them_only_if_it_restarts_elsewhere() {
    let mut node = Node::start(LogConfig::default()).await;
    node.log.truncate(Offset(0)).await.unwrap();
    node.log.restart_at(Offset(0)).await.unwrap();
    assert!(matches!(node.log.truncate(Offset(-1)).await, Err(LogError::OutOfRange { .. })));
    assert!(node.files(".checkpoint").is_empty());

    node.log.restart_at(Offset(40)).await.unwrap();
    node.crash(Crash::PowerLoss).await;
    assert_eq!(node.bounds(), (40, 40));
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_leaves_the_old_log_or_the_new_and_nothing_comes_back() {
    let crashes = [Crash::Kill, Crash::PowerLoss, Crash::PowerLoss, Crash::PowerLoss];
    for (seed, crash) in (0..).zip(crashes) {
        for (start, end) in [(0, 6), (0, 4), (4, 4), (50, 50)] {
            for steps in 0.. {
                let mut node = six_batches(seed * 1000 + steps).await;
                node.disk().crash_after(steps, crash);
                let is_done = match start {
                    0 => node.log.truncate(Offset(end)).await.is_ok(),
                    _ => node.log.restart_at(Offset(start)).await.is_ok(),
                };
                node.disk().heal();
                node.crash(crash).await;

                let (story, found) = (format!("seed {seed}, {start}..{end}, step {steps}"), node.bounds());
                assert!(found == (start, end) || !is_done && found == (0, 12), "{story}: {found:?}");
                node.follow(&[placed(&batch(&[item("new")]), found.1, 4)]).await.unwrap();
                node.log.sync(ALL).await.unwrap();
                node.crash(Crash::PowerLoss).await;
                assert_eq!(node.offsets().await, Vec::from_iter(found.0..=found.1), "{story}");
                assert!(node.log.committed().0 <= found.1 && node.files(".cut").is_empty(), "{story}");
                let on_disk: usize =
                    node.files(".log").iter().map(|path| node.disk().contents(path).len()).sum();
                assert_eq!(on_disk as u64, node.log.size(), "{story}");
                if is_done {
                    assert!(steps > 10, "{story}");
                    break;
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_failed_is_finished_before_the_log_grows() {
    for operation in [Operation::Remove, Operation::Rename, Operation::Sync, Operation::SyncDir] {
        let mut node = six_batches(1).await;
        node.restart().await;
        node.disk().fail_always(operation, "");
        assert!(node.log.truncate(Offset(6)).await.is_err());
        assert!(node.log.truncate(Offset(6)).await.is_err());
        let next = [placed(&batch(&[item("new")]), 6, 4)];
        assert!(matches!(node.follow(&next).await, Err(AppendError::Log(_))));

        node.disk().heal();
        node.follow(&next).await.unwrap();
        node.crash(Crash::Kill).await;
        assert_eq!(node.position(), (4, 7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_range_that_is_being_sent_never_carries_other_records() {
    let node = Node::start(LogConfig::default()).await;
    let large = |letter: &str| (0..3).map(|_| item(letter.repeat(100_000))).collect::<Vec<_>>();
    let range_from = async |offset| match node.log.read(Offset(offset), ALL, 1 << 20, true).await.unwrap() {
        Slice::File(range) => range,
        _ => panic!("a large cached range is sent from its file"),
    };
    node.put(large("a")).await;
    let cut = range_from(1).await;
    node.log.truncate(Offset(2)).await.unwrap();
    node.put(large("b")).await;
    assert!(cut.read().is_err());

    let removed = range_from(2).await;
    let before = removed.read().unwrap();
    node.log.truncate(Offset(2)).await.unwrap();
    node.put(large("c")).await;
    assert!(removed.read().unwrap() == before);
}

#[tokio::test(start_paused = true)]
async fn indexes_of_removed_records_mislead_nobody() {
    let mut node = Node::start(segments_of(400_000)).await;
    node.put((0..80).map(|_| item("a".repeat(10_000)))).await;
    node.restart().await;
    node.log.truncate(Offset(39)).await.unwrap();
    node.log.truncate(Offset(20)).await.unwrap();
    node.put((20..70).map(|_| item("b".repeat(7000)))).await;
    node.crash(Crash::Kill).await;
    assert!(corrupt_offsets(&node).await.is_empty());

    node.log.truncate(Offset(15)).await.unwrap();
    node.write(&node.files(".checkpoint")[0], b"lost");
    node.crash(Crash::Kill).await;
    assert_eq!((node.bounds(), node.log.is_corrupt()), ((0, 15), false));
}

#[tokio::test(start_paused = true)]
async fn a_producers_last_five_batches_are_known_afterwards() {
    // Batches, how many are committed, the first that is not deleted, and how many stay.
    for (sent, settled, start, end) in [(18, 10, 10, 10), (18, 10, 8, 12), (90, 10, 0, 20), (30, 30, 2, 9)] {
        let mut node = Node::start(segments_of(150)).await;
        for sequence in 0..sent {
            node.send(0, sequence).await.unwrap();
            node.log.note_committed(Offset(i64::from(settled)));
        }
        node.log.delete_before(Offset(start)).await.unwrap();
        node.restart().await;
        node.log.truncate(Offset(end.into())).await.unwrap();
        node.crash(Crash::PowerLoss).await;

        for sequence in end - 5..end {
            assert_eq!(node.send(0, sequence).await.unwrap(), (sequence.into(), true));
        }
        for sequence in [end - 6, end + 1] {
            assert!(matches!(node.send(0, sequence).await, Err(AppendError::OutOfSequence { .. })));
        }
        assert_eq!(node.send(0, end).await.unwrap(), (end.into(), false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_producer_gets_its_earlier_epoch_back_or_is_forgotten() {
    let node = Node::start(LogConfig::default()).await;
    node.put([item("other")]).await;
    for (epoch, sequence) in [(0, 0), (0, 1), (1, 0)] {
        assert!(!node.send(epoch, sequence).await.unwrap().1);
    }
    node.log.truncate(Offset(3)).await.unwrap();
    assert_eq!(node.send(0, 1).await.unwrap(), (2, true));
    node.log.truncate(Offset(1)).await.unwrap();
    assert!(node.log.producers().is_empty());
}

#[tokio::test(start_paused = true)]
async fn compaction_looks_again_at_offsets_that_were_truncated() {
    let node =
        Node::start(LogConfig { compact: true, min_cleanable_dirty_ratio: 0.0, ..tiny_segments() }).await;
    node.put(["a", "b", "c", "d", "e"].map(|key| keyed(key, "v"))).await;
    committed(&node.log, ALL).compact().await.unwrap();
    node.log.truncate(Offset(2)).await.unwrap();
    node.put(["a", "b", "c"].map(|key| keyed(key, "v"))).await;

    node.log.compact().await.unwrap();
    assert_eq!(node.offsets().await, [0, 1, 2, 3, 4], "the new records are not committed");
    committed(&node.log, ALL).compact().await.unwrap();
    assert_eq!(node.offsets().await, [2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_cut_where_it_begins() {
    let mut node = Node::start(LogConfig::default()).await;
    node.follow(&[0, 10].map(|offset| placed(&batch(&[item("v")]), offset, offset as i32 / 2)))
        .await
        .unwrap();
    assert_eq!(node.log.truncate(Offset(5)).await.unwrap(), Offset(1));
    node.crash(Crash::PowerLoss).await;
    assert_eq!((node.offsets().await, node.log.latest_epoch()), (vec![0], Some(LeaderEpoch(0))));
}

#[tokio::test(start_paused = true)]
async fn a_log_is_corrupt_until_the_damage_is_truncated_or_deleted() {
    for remedy in ["truncate", "restart", "delete"] {
        let mut node = six_batches(1).await;
        node.restart().await;
        node.disk().flip_byte(&node.files(".log")[1], 65);
        assert!(!node.log.is_corrupt());
        assert!(read_all(&node.log).await.is_err());
        node.log.truncate(Offset(8)).await.unwrap();
        assert!(node.log.is_corrupt());
        match remedy {
            "truncate" => assert_eq!(node.log.truncate(Offset(6)).await.unwrap(), Offset(4)),
            "restart" => node.log.restart_at(Offset(0)).await.unwrap(),
            _ => drop(node.log.delete_before(Offset(6)).await.unwrap()),
        }
        assert!(read_all(&node.log).await.is_ok() && !node.log.is_corrupt(), "{remedy}");
    }
}

#[tokio::test(start_paused = true)]
async fn recovery_finds_a_log_corrupt_that_lacks_synced_records() {
    let mut node = six_batches(1).await;
    sleep(Duration::from_secs(1)).await;
    node.disk().crash(Crash::Kill);
    node.resize(&node.files(".log")[1], -1);
    node.reopen().await;
    assert!(node.log.is_corrupt() && node.log.was_cut());
}
