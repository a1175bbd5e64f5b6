//! The simulation runs one job at a time, so the locks are tested on real threads and files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use kasen_env::Env;
use kasen_log::{DirectoryConfig, Log, LogConfig, LogDirectory, LogError};
use kasen_wire::{LeaderEpoch, NodeId, Offset};
use tokio::sync::oneshot;

use crate::support::*;

const WRITERS: i64 = 4;
const BATCHES: i32 = 400;

fn on_io_thread(
    env: &Env,
    task: impl Future<Output = ()> + Send + 'static,
) -> impl Future<Output = ()> + 'static {
    let (done, is_done) = oneshot::channel();
    env.scheduler.spawn_io(Box::pin(async move {
        task.await;
        let _ = done.send(());
    }));
    async { is_done.await.expect("the task does not panic") }
}

async fn write(log: Arc<Log>, writer: i64) {
    for sequence in 0..BATCHES {
        let sent = batch_with(
            producer(writer, 0, sequence),
            &[keyed(format!("{writer}/{}", sequence % 20), sequence)],
        );
        let appended = log.append(&sent, LeaderEpoch(0)).await.unwrap();
        if sequence % 40 == 0 {
            log.sync(appended.last_offset).await.unwrap();
        }
    }
}

async fn open(env: &Env, folder: &Path) -> (Arc<Log>, Arc<LogDirectory>) {
    let settings = DirectoryConfig {
        max_open_files: 2,
        checkpoint_interval: Duration::from_millis(10),
        producer_id_expiration: Duration::MAX,
        ..DirectoryConfig::default()
    };
    let config = Arc::new(LogConfig {
        compact: true,
        delete: false,
        segment_bytes: 4000,
        min_cleanable_dirty_ratio: 0.0,
        timestamp_after_max: Duration::MAX,
        ..LogConfig::default()
    });
    let directory = LogDirectory::open(env, folder, NodeId(1), settings).await.unwrap();
    (directory.open_log(log_id("t", 0, 1), config).await.unwrap(), directory)
}

#[tokio::test]
async fn appends_reads_syncs_and_cleanup_run_side_by_side() {
    let (env, folder) = (Env::os(), tempfile::tempdir().unwrap());
    let (log, directory) = open(&env, folder.path()).await;
    let maintained = directory.clone();
    let maintenance = on_io_thread(&env, async move { maintained.maintain().await });

    let is_writing = AtomicBool::new(true);
    let writers = async {
        join_all((0..WRITERS).map(|writer| on_io_thread(&env, write(log.clone(), writer)))).await;
        is_writing.store(false, Relaxed);
    };
    let cleaner = async {
        while is_writing.load(Relaxed) {
            let (compacted, deleted) = tokio::join!(
                committed(&log, ALL).compact(),
                log.delete_before(Offset(log.offsets().end.0 / 50))
            );
            compacted.and(deleted).unwrap();
        }
    };
    let reader = async {
        while is_writing.load(Relaxed) {
            match read_all(&log).await {
                Ok(items) => assert!(items.is_sorted_by(|a, b| a.0 < b.0)),
                Err(error) => assert!(matches!(error, LogError::OutOfRange { .. }), "{error}"),
            }
            log.max_timestamp().await.unwrap();
        }
    };
    tokio::join!(writers, cleaner, reader);
    directory.close().await.unwrap();
    maintenance.await;

    let (log, _directory) = open(&env, folder.path()).await;
    assert_eq!(log.offsets().end.0, WRITERS * i64::from(BATCHES));
    let items = read_all(&log).await.unwrap().into_iter();
    let table: BTreeMap<String, i32> =
        items.map(|(_, item)| (item.key.unwrap(), item.value.unwrap().parse().unwrap())).collect();
    assert_eq!(table.len() as i64, WRITERS * 20);
    assert!(table.values().all(|sequence| *sequence >= BATCHES - 20));
}

async fn repeat(is_wanted: &AtomicBool, work: impl AsyncFn() -> Result<(), LogError>) {
    while is_wanted.load(Relaxed) {
        let outcome = work().await;
        assert!(
            matches!(outcome, Ok(()) | Err(LogError::OutOfRange { .. } | LogError::Truncated)),
            "{outcome:?}"
        );
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn truncation_runs_beside_reads_syncs_and_cleanup() {
    const ROUNDS: i64 = 25;
    let (env, folder) = (Env::os(), tempfile::tempdir().unwrap());
    let (log, directory) = open(&env, folder.path()).await;
    let maintained = directory.clone();
    let maintenance = on_io_thread(&env, async move { maintained.maintain().await });

    let is_following = AtomicBool::new(true);
    let follower = log.clone();
    // Each round keeps 20 records and withdraws 40.
    let follow = on_io_thread(&env, async move {
        for round in 0..ROUNDS {
            let (base, kept) = (20 * round, 20 * round + 20);
            let value = |offset| if offset < kept { offset } else { -1 };
            let fetched =
                (base..base + 60).map(|at| placed(&batch(&[keyed(at % 7, value(at))]), at, round as i32));
            follower
                .append_replicated(&fetched.collect::<Vec<_>>().concat().into(), LeaderEpoch(99))
                .await
                .unwrap();
            follower.note_committed(Offset(kept));
            assert_eq!(follower.truncate(Offset(kept)).await.unwrap(), Offset(kept));
        }
    });
    tokio::join!(
        async { (follow.await, is_following.store(false, Relaxed)) },
        repeat(&is_following, async || log.sync(ALL).await),
        repeat(&is_following, async || log.compact().await),
        repeat(&is_following, async || log.delete_before(Offset(log.committed().0 / 4)).await.map(drop)),
        repeat(&is_following, async || log.max_timestamp().await.map(drop)),
        repeat(&is_following, async || log
            .read_bytes(log.committed(), ALL, 1 << 20)
            .await
            .map(|bytes| drop(decode(&bytes)))),
    );
    assert!(!log.is_corrupt());
    directory.close().await.unwrap();
    maintenance.await;

    let (log, _directory) = open(&env, folder.path()).await;
    let items = read_all(&log).await.unwrap();
    assert!(items.iter().all(|(offset, item)| *item == keyed(offset % 7, offset)));
    assert_eq!(items.iter().rev().map(|(offset, _)| *offset).nth(6), Some(20 * ROUNDS - 7));
}
