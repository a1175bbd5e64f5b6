//! Beginning in the middle of a partition.

use kasen_log::{AppendError, format};
use kasen_wire::ProducerId;

use super::*;

fn open(node: &Node) -> Vec<(i64, i64)> {
    node.log.open_transactions().iter().map(|open| (open.producer.id.0, open.first_offset.0)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_log_that_begins_anywhere_comes_to_know_what_its_source_does() {
    let bucket = whole(0).await;
    for start in 0..END {
        let offloaded = whole(0).await;
        offloaded.log.offload_before(Offset(start)).await.unwrap();
        for source in [&bucket, &offloaded] {
            let mut node = empty(1).await;
            let snapshot = source.log.snapshot_at(Offset(start)).await.unwrap();
            node.log.restart_from(Offset(start), snapshot).await.unwrap();
            assert_eq!(node.log.position(), (bucket.log.epoch_before(Offset(start)), Offset(start)));
            catch_up(&node).await;
            node.crash(Crash::PowerLoss).await;

            assert_eq!(knowledge(&node.log), knowledge(&bucket.log), "from {start}");
            assert_eq!(records_from(&node.log, start).await, records_from(&bucket.log, start).await);
            assert_eq!(node.send(0, 0).await.unwrap(), (0, true), "from {start}");
            assert!(matches!(node.send(0, 3).await, Err(AppendError::OutOfSequence { .. })));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_leaves_the_old_log_or_all_of_the_snapshot() {
    let bucket = whole(0).await;
    let snapshot = bucket.log.snapshot_at(Offset(6)).await.unwrap();
    for held in [0, 3] {
        let prepare = async |seed| {
            let node = empty(seed).await;
            node.follow(&history()[..held]).await.unwrap();
            node.log.sync(ALL).await.unwrap();
            node
        };
        let check = async |node: &Node, is_done: bool, story: &str| {
            match node.bounds() {
                (6, 6) => assert_eq!(open(node), [(2, 4)], "{story}: producer 3 is known to commit"),
                found => assert!(!is_done && found == (0, held as i64), "{story}: {found:?}"),
            }
            catch_up(node).await;
            assert_eq!(knowledge(&node.log), knowledge(&bucket.log), "{story}");
        };
        crash_at_each_step(prepare, async |log| log.restart_from(Offset(6), snapshot.clone()).await, check)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_does_not_fit_leaves_the_log_alone() {
    let node = whole(0).await;
    let snapshot = node.log.snapshot_at(Offset(6)).await.unwrap();
    let cases = [
        (7, snapshot.clone(), "another offset"),
        (6, snapshot.slice(..snapshot.len() - 1), "damaged"),
        (6, format::encode_as(2, &()).into(), "newer version"),
    ];
    for (offset, snapshot, cause) in cases {
        let error = node.log.restart_from(Offset(offset), snapshot).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(node.bounds(), (0, END));
    }
    node.log.offload_before(Offset(7)).await.unwrap();
    assert!(matches!(node.log.snapshot_at(Offset(6)).await, Err(LogError::OutOfRange { .. })));
}

#[tokio::test(start_paused = true)]
async fn another_topic_takes_the_epochs_but_not_the_producers() {
    let node = whole(0).await;
    let restored = node.directory.open_log(log_id("restored", 0, 2), node.log.config()).await.unwrap();
    restored.restart_from(Offset(9), node.log.snapshot_at(Offset(9)).await.unwrap()).await.unwrap();
    assert_eq!(restored.end_of_epoch(LeaderEpoch(2)), Some((LeaderEpoch(2), Offset(6))));
    assert!(node.log.knows_producer(ProducerId(1)) && restored.producers().is_empty());
}

/// Buckets outlive releases, and the format follows from types that checkpoints use too.
#[tokio::test(start_paused = true)]
async fn the_format_does_not_change() {
    const VERSION_1: &str = "\
        4b41534e0001010101010101410181010101010101010e03020000040606060c0c00030202000000000080f0cbf28365\
        0002020a0a80f0cbf283650080f0cbf28365000000000403000000020280f0cbf28365000202080880f0cbf283650004\
        040c0c80f0cbf283650080f0cbf283650100000480f0cbf283650000000601000000060680f0cbf283650080f0cbf283\
        6500000000000104000880f0cbf28365d7a640a6";
    let snapshot = whole(0).await.log.snapshot_at(Offset(7)).await.unwrap();
    assert_eq!(format!("{snapshot:x}"), VERSION_1);
}
