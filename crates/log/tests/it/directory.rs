use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use kasen_env::sim::{Crash, Machine};
use kasen_log::{ClusterIdentity, DirectoryConfig, LogConfig, LogDirectory};
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Uuid};
use tokio::time::sleep;

use crate::support::*;

/// Expects opening to fail without changing anything, and returns the message.
async fn refusal(machine: &Machine, node_id: i32) -> String {
    let snapshot = || {
        machine.disk.files().into_iter().map(|path| (machine.disk.contents(&path), path)).collect::<Vec<_>>()
    };
    let before = snapshot();
    let opened =
        LogDirectory::open(&machine.env(), Path::new(ROOT), NodeId(node_id), Default::default()).await;
    let message = opened.err().expect("the directory is refused").to_string();
    assert!(snapshot() == before);
    assert!(message.contains(ROOT) && message.contains("log.dirs") && !message.contains('\n'), "{message}");
    message
}

fn make_newer(node: &Node, suffix: &str) {
    let path = &node.files(suffix)[0];
    let mut bytes = b"KASN\x00\x63anything".to_vec();
    bytes.extend((crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &bytes) as u32).to_be_bytes());
    node.disk().fs().replace(path, &bytes).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_directory_that_is_not_ours_to_use_is_refused_untouched() {
    let node = Node::start(LogConfig::default()).await;
    node.put([item("v")]).await;
    assert!(refusal(&node.machine, 1).await.contains("locked by another process"));
    node.directory.close().await.unwrap();
    assert!(refusal(&node.machine, 2).await.contains("set node.id=1"));

    let (fs, identity) = (node.disk().fs(), node.files(".identity").remove(0));
    node.disk().flip_byte(&identity, 5);
    assert!(refusal(&node.machine, 1).await.contains("missing or damaged"));
    make_newer(&node, ".identity");
    assert!(refusal(&node.machine, 1).await.contains("newer version"));
    fs.remove_file(&identity).unwrap();
    assert!(refusal(&node.machine, 1).await.contains("missing or damaged"));

    fs.remove_file(&node.files(".lock")[0]).unwrap();
    fs.replace(&Path::new(ROOT).join("meta.properties"), b"version=1\n").unwrap();
    assert!(refusal(&node.machine, 1).await.contains("Apache Kafka"));
}

#[tokio::test(start_paused = true)]
async fn a_newer_checkpoint_is_refused() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item("v")]).await;
    node.directory.close().await.unwrap();
    make_newer(&node, ".checkpoint");
    assert!(node.try_reopen().await.unwrap_err().contains("newer version"));
}

#[tokio::test(start_paused = true)]
async fn it_remembers_its_identity_and_how_it_was_left() {
    let mut node = Node::start(LogConfig::default()).await;
    let cluster =
        |founding| ClusterIdentity { founding_id: Uuid([founding; 16]), cluster_id: "c".to_owned() };
    node.directory.join_cluster(cluster(1)).await.unwrap();
    let identity = node.directory.identity();

    node.restart().await;
    assert!(node.directory.was_closed_cleanly());
    node.put([item("v")]).await;
    node.crash(Crash::PowerLoss).await;
    assert!(!node.directory.was_closed_cleanly());

    assert_eq!(node.directory.identity(), identity);
    node.directory.join_cluster(cluster(1)).await.unwrap();
    assert!(
        node.directory.join_cluster(cluster(2)).await.unwrap_err().to_string().contains("belongs to cluster")
    );
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_is_not_clean_while_a_log_awaits_recovery() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item("v")]).await;
    node.disk().crash(Crash::Kill);
    let env = node.machine.env();
    let directory = LogDirectory::open(&env, Path::new(ROOT), NodeId(1), Default::default()).await.unwrap();
    directory.close().await.unwrap();
    node.reopen().await;
    assert!(!node.directory.was_closed_cleanly());
}

#[tokio::test(start_paused = true)]
async fn folders_that_are_not_logs_are_left_alone() {
    let mut node = Node::start(LogConfig::default()).await;
    let fs = node.disk().fs();
    for name in ["__cluster_metadata", "files", "lost+found", "backup-1", "notes.deleted"] {
        let folder = Path::new(ROOT).join(name);
        fs.create_dir_all(&folder).unwrap();
        fs.replace(&folder.join("keep.log"), b"x").unwrap();
    }
    node.restart().await;
    assert_eq!((node.directory.found(), node.files("keep.log").len()), (vec![log_id("t", 0, 1)], 5));
}

#[tokio::test(start_paused = true)]
async fn empty_logs_cost_no_disk_work() {
    let node = Node::start(LogConfig::default()).await;
    let (config, before) = (Arc::new(LogConfig::default()), node.disk().counters());
    for partition in 0..10_000 {
        let log =
            node.directory.open_log(log_id("many", partition, 2), config.clone()).now_or_never().unwrap();
        log.unwrap().begin_epoch(LeaderEpoch(1));
    }
    sleep(30 * MINUTE).await;
    node.directory.delete_log(&log_id("many", 0, 2)).await.unwrap();
    assert_eq!(node.disk().counters().operations, before.operations);
    node.directory.close().await.unwrap();
    assert_eq!(node.disk().counters().syncs, before.syncs + 1, "only the mark of a clean shutdown");
}

#[tokio::test(start_paused = true)]
async fn open_files_stay_within_the_limit_and_idle_logs_have_none() {
    let settings = DirectoryConfig { max_open_files: 8, ..DirectoryConfig::default() };
    let mut node = Node::on(Machine::new(1), settings, LogConfig::default()).await.unwrap();
    let at_rest = node.disk().counters().open_files;
    let open = async |node: &Node, partition| {
        node.directory.open_log(log_id("many", partition, 2), Arc::default()).await
    };
    for partition in (0..50).chain(0..50) {
        open(&node, partition)
            .await
            .unwrap()
            .append(&batch(&[item(partition)]), LeaderEpoch(0))
            .await
            .unwrap();
        assert!(node.disk().counters().open_files <= at_rest + 8);
    }
    sleep(3 * MINUTE).await;
    let idle = node.disk().counters();
    sleep(60 * MINUTE).await;
    assert_eq!((idle.open_files, node.disk().counters().operations), (at_rest, idle.operations));

    node.crash(Crash::PowerLoss).await;
    let before = node.disk().counters().operations;
    for partition in 0..50 {
        let items = read_all(&open(&node, partition).await.unwrap()).await.unwrap();
        assert_eq!(items, [(0, item(partition)), (1, item(partition))]);
    }
    sleep(3 * MINUTE).await;
    let after = node.disk().counters();
    assert_eq!((after.open_files, after.operations), (at_rest, before), "opening and reading write nothing");
}

#[tokio::test(start_paused = true)]
async fn another_life_of_the_topic_is_set_aside_rather_than_served_or_deleted() {
    let node = Node::start(LogConfig::default()).await;
    node.put([item("old")]).await;
    node.directory.delete_log(&log_id("t", 0, 2)).await.unwrap();
    assert!(node.directory.found().contains(node.log.id()));

    let new = node.directory.open_log(log_id("t", 0, 2), Arc::default()).await.unwrap();
    new.append(&batch(&[item("new")]), LeaderEpoch(0)).await.unwrap();
    assert_eq!(read_all(&new).await.unwrap(), [(0, item("new"))]);
    assert_eq!(
        node.append(&batch(&[item("late")])).await.unwrap_err().code(),
        ErrorCode::NOT_LEADER_OR_FOLLOWER
    );

    let stray = node.directory.set_aside(new.id()).await.unwrap().unwrap();
    assert_eq!(decode(&node.disk().contents(stray.join("00000000000000000000.log"))), [(0, item("new"))]);
    assert_eq!((node.files(".log").len(), node.directory.found()), (2, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_crash_while_deleting_leaves_all_of_a_log_or_nothing() {
    for (seed, steps) in (0..).zip((0..8).cycle().take(40)) {
        let mut node = Node::on(Machine::new(seed), Default::default(), tiny_segments()).await.unwrap();
        node.put((0..3).map(item)).await;
        node.restart().await;
        node.disk().crash_after(steps, Crash::PowerLoss);
        let is_deleted = node.directory.delete_log(node.log.id()).await.is_ok();
        node.disk().heal();
        node.crash(Crash::PowerLoss).await;

        let left = (node.items().await.len(), node.files(".log").len());
        assert!(left == (0, 0) || left == (3, 3) && !is_deleted, "seed {seed}: {left:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_opens_no_log_keeps_the_mark_of_a_clean_shutdown() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item("v")]).await;
    node.directory.close().await.unwrap();
    drop(
        LogDirectory::open(&node.machine.env(), Path::new(ROOT), NodeId(1), Default::default())
            .await
            .unwrap(),
    );
    for is_clean in [true, false] {
        node.crash(Crash::PowerLoss).await;
        assert_eq!(node.directory.was_closed_cleanly(), is_clean);
    }
}

#[tokio::test(start_paused = true)]
async fn a_folder_that_appears_under_a_running_node_is_not_overwritten() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item("old")]).await;
    node.directory.close().await.unwrap();
    let (fs, folder, away) = (node.disk().fs(), Path::new("/data/t-0"), Path::new("/data/away"));
    fs.rename(folder, away).unwrap();
    node.reopen().await;
    fs.rename(away, folder).unwrap();

    let error = node.append(&batch_with(producer(1, 0, 0), &[item("new")])).await.unwrap_err();
    assert!(error.code().is_retriable() && error.to_string().contains("restart the node"), "{error}");
    node.restart().await;
    assert_eq!(node.items().await, [(0, item("old"))]);
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_appears_under_a_running_node_is_not_overwritten() {
    let node = Node::start(tiny_segments()).await;
    node.put([item("a")]).await;
    let next = Path::new("/data/t-0/00000000000000000001.log");
    node.disk().fs().replace(next, b"restored").unwrap();
    assert_eq!(node.append(&batch(&[item("b")])).await.unwrap_err().code(), ErrorCode::KAFKA_STORAGE_ERROR);
    sleep(2 * MINUTE).await;
    assert_eq!(node.disk().contents(next), b"restored");
}
