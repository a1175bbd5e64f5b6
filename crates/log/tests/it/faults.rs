use std::sync::Arc;

use kasen_env::OpenMode;
use kasen_env::sim::{Crash, Machine, Operation};
use kasen_log::{AppendError, DirectoryConfig, LogConfig, LogError};
use kasen_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::support::*;

fn large() -> Item {
    item("v".repeat(100_000))
}

/// Forty segments of 100 KB, on a disk that has just refused a write.
async fn full_node() -> Node {
    let mut node = Node::start(LogConfig { segment_bytes: 150_000, ..LogConfig::default() }).await;
    node.disk().set_capacity(Some(4_290_000));
    node.restart().await;
    node.put((0..40).map(|_| large())).await;
    for refused in [large(), item("it would fit where the reserve was")] {
        let error = node.append(&batch(&[refused])).await.unwrap_err();
        assert!(matches!(error, AppendError::Log(LogError::DiskFull(_))), "{error}");
        assert!(error.code().is_retriable());
    }
    node
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_serves_reads_and_restarts_and_recovers_by_itself() {
    let mut node = full_node().await;
    assert_eq!(node.items().await.len(), 40);
    node.crash(Crash::Kill).await;
    assert_eq!(node.items().await.len(), 40);
    node.restart().await;

    node.disk().set_capacity(None);
    node.put([item("accepted")]).await;
    assert_eq!(node.items().await.pop(), Some((40, item("accepted"))));
    assert_eq!(node.files(".reserve").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn each_way_of_deleting_frees_a_full_disk() {
    for way in ["records", "all records", "retention", "topic"] {
        let mut node = full_node().await;
        match way {
            "records" => drop(node.log.delete_before(Offset(20)).await.unwrap()),
            "all records" => {
                node.log.delete_before(Offset(40)).await.unwrap();
                assert_eq!(node.log.size(), 0);
            }
            "retention" => {
                node.configure(|config| config.retention_bytes = Some(1));
                committed(&node.log, ALL).enforce_retention().await.unwrap();
            }
            _ => {
                node.directory.delete_log(node.log.id()).await.unwrap();
                node.log = node.directory.open_log(log_id("t", 0, 2), Arc::default()).await.unwrap();
            }
        }
        node.log.append(&batch(&[large()]), LeaderEpoch(0)).await.expect(way);
    }
}

#[tokio::test(start_paused = true)]
async fn deleting_works_even_when_something_else_has_eaten_the_reserve() {
    let mut node = full_node().await;
    node.disk().fill();
    node.log.delete_before(Offset(20)).await.unwrap();
    node.crash(Crash::PowerLoss).await;
    assert_eq!(node.offsets().await, (20..40).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_leaves_no_trace() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item("a")]).await;
    node.disk().fail_always(Operation::Write, ".log");
    assert_eq!(node.append(&batch(&[large()])).await.unwrap_err().code(), ErrorCode::KAFKA_STORAGE_ERROR);
    node.disk().heal();
    node.put([item("b")]).await;
    assert_eq!(node.disk().contents(&node.files(".log")[0]).len() as u64, node.log.size());
    node.crash(Crash::Kill).await;
    assert_eq!(node.items().await, [(0, item("a")), (1, item("b"))]);
}

async fn after_a_failed_sync() -> (Node, bytes::Bytes) {
    let node = Node::start(LogConfig { flush_messages: 1, ..LogConfig::default() }).await;
    node.put([item("synced")]).await;
    node.log.sync(ALL).await.unwrap();
    let sent = batch_with(producer(1, 0, 0), &[large()]);
    node.append(&sent).await.unwrap();
    node.disk().fail_next(Operation::Sync, ".log");
    assert_eq!(node.log.sync(ALL).await.unwrap_err().code(), ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(node.log.offsets().synced, Offset(1));
    (node, sent)
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_a_failed_sync_is_acknowledged_only_once_it_is_really_on_disk() {
    for is_killed in [false, true] {
        let (mut node, sent) = after_a_failed_sync().await;
        if is_killed {
            node.crash(Crash::Kill).await;
        }
        let retried = node.append(&sent).await.unwrap();
        assert!(retried.duplicate);
        if retried.must_sync {
            node.log.sync(retried.last_offset).await.unwrap();
        }
        node.crash(Crash::PowerLoss).await;
        assert_eq!(node.offsets().await, [0, 1], "killed: {is_killed}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_sync_lost_is_never_acknowledged_or_served() {
    let (mut node, sent) = after_a_failed_sync().await;
    node.disk().evict_cache();
    for _ in 0..2 {
        assert!(node.append(&sent).await.unwrap().must_sync);
        assert_eq!(node.log.sync(Offset(1)).await.unwrap_err().code(), ErrorCode::KAFKA_STORAGE_ERROR);
        assert_eq!(
            node.append(&batch(&[item("new")])).await.unwrap_err().code(),
            ErrorCode::KAFKA_STORAGE_ERROR
        );
        assert_eq!(
            node.log.read_bytes(Offset(1), ALL, 1).await.unwrap_err().code(),
            ErrorCode::CORRUPT_MESSAGE
        );
    }
    assert!(node.directory.close().await.is_err());
    node.reopen().await;
    assert!(!node.directory.was_closed_cleanly());
    assert!(!node.append(&sent).await.unwrap().duplicate);
}

#[tokio::test(start_paused = true)]
async fn a_new_producer_cannot_overtake_its_refused_batch() {
    let node = full_node().await;
    let send = async |id, epoch, sequence| {
        let appended = node.append(&batch_with(producer(id, epoch, sequence), &[item("v")])).await;
        appended.map(|appended| appended.base_offset.0).map_err(|error| error.code())
    };
    for id in [1, 2] {
        assert_eq!(send(id, 0, 0).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    }
    node.disk().heal();
    assert_eq!(send(1, 0, 1).await, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!([send(1, 0, 0).await, send(1, 0, 1).await], [Ok(40), Ok(41)]);
    assert_eq!(send(2, 1, 0).await, Ok(42), "a producer that gave up starts a new epoch");
}

#[tokio::test(start_paused = true)]
async fn a_file_that_was_closed_unsynced_is_verified_but_not_written_again() {
    for is_lost in [false, true] {
        let settings = DirectoryConfig { max_open_files: 1, ..DirectoryConfig::default() };
        let node = Node::on(Machine::new(1), settings, LogConfig::default()).await.unwrap();
        node.put([large()]).await;
        let other = node.directory.open_log(log_id("u", 0, 2), Arc::default()).await.unwrap();
        other.append(&batch(&[item("v")]), LeaderEpoch(0)).await.unwrap();
        if is_lost {
            // Writeback fails, and the kernel forgets both the pages and the error.
            let file = node.disk().fs().open(&node.files(".log")[0], OpenMode::Existing).unwrap();
            node.disk().fail_next(Operation::Sync, ".log");
            file.sync().unwrap_err();
            node.disk().evict_cache();
        }
        let before = node.disk().counters().bytes_written;
        assert_eq!(node.log.sync(ALL).await.is_err(), is_lost);
        assert!(node.disk().counters().bytes_written - before < 100);
    }
}
