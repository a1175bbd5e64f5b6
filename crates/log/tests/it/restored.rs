//! Files that are put back after a start has gone on without them.

use std::path::PathBuf;

use kasen_env::sim::Crash;
use kasen_log::LogConfig;
use kasen_wire::Offset;
use tokio::time::sleep;

use crate::support::*;

type Backup = Vec<(PathBuf, Vec<u8>)>;

/// Two batches to a segment.
async fn node_with(count: i64) -> Node {
    let node = Node::start(LogConfig { segment_bytes: 150, flush_messages: 1, ..LogConfig::default() }).await;
    put_synced(&node, 0..count).await;
    node
}

async fn put_synced(node: &Node, values: std::ops::Range<i64>) {
    node.put(values.map(item)).await;
    node.log.sync(ALL).await.unwrap();
    sleep(MINUTE / 60).await;
}

fn back_up(node: &Node, paths: &[PathBuf]) -> Backup {
    paths.iter().map(|path| (path.clone(), node.disk().contents(path))).collect()
}

fn take_away(node: &Node, paths: &[PathBuf]) -> Backup {
    let backup = back_up(node, paths);
    paths.iter().for_each(|path| node.disk().fs().remove_file(path).unwrap());
    backup
}

async fn restore(node: &mut Node, backup: &[(PathBuf, Vec<u8>)]) {
    node.directory.close().await.unwrap();
    backup.iter().for_each(|(path, contents)| node.write(path, contents));
    node.reopen().await;
}

async fn assert_holds(node: &mut Node, offsets: std::ops::Range<i64>) {
    for _ in 0..2 {
        assert_eq!(node.items().await, offsets.clone().map(|at| (at, item(at))).collect::<Vec<_>>());
        node.crash(Crash::PowerLoss).await;
    }
}

/// Offsets 0 to 6, of which the first four have gone missing.
async fn without_the_oldest() -> (Node, Backup) {
    let mut node = node_with(6).await;
    node.directory.close().await.unwrap();
    let backup = take_away(&node, &node.files(".log")[..2]);
    node.reopen().await;
    put_synced(&node, 6..7).await;
    assert_eq!(node.log.offsets().start, Offset(4));
    (node, backup)
}

#[tokio::test(start_paused = true)]
async fn the_oldest_segments_come_back_but_for_what_was_deleted() {
    for deleted_before in [0, 1, 4] {
        let (mut node, backup) = without_the_oldest().await;
        node.log.delete_before(Offset(deleted_before)).await.unwrap();
        restore(&mut node, &backup).await;
        assert_holds(&mut node, deleted_before..7).await;
        assert_eq!(node.files(".log").len(), if deleted_before == 4 { 2 } else { 4 });
        assert_eq!(node.files(".cut").len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_does_not_reach_the_log_is_kept_until_its_neighbour_is_back() {
    let (mut node, backup) = without_the_oldest().await;
    restore(&mut node, &backup[..1]).await;
    assert_holds(&mut node, 4..7).await;
    assert_eq!(node.disk().contents(&node.files(".cut")[0]), backup[0].1);
    restore(&mut node, &backup).await;
    assert_holds(&mut node, 0..7).await;
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_overlaps_good_records_is_kept_aside() {
    let mut node = node_with(5).await;
    let first = node.files(".log").remove(0);
    let second_batch = node.disk().contents(&first).split_off(batch(&[item(0)]).len());
    restore(&mut node, &[(first.with_file_name(format!("{:020}.log", 1)), second_batch.clone())]).await;
    assert_holds(&mut node, 0..5).await;
    assert_eq!(node.disk().contents(&node.files(".cut")[0]), second_batch);
}

#[tokio::test(start_paused = true)]
async fn segments_that_no_checkpoint_listed_fill_their_hole() {
    for (missing, hole) in [(1..2, 2..4), (1..3, 2..6), (3..4, 6..8)] {
        let mut node = node_with(1).await;
        node.restart().await;
        let checkpoint = back_up(&node, &node.files(".checkpoint"));
        put_synced(&node, 1..8).await;
        node.disk().crash(Crash::Kill);
        node.write(&checkpoint[0].0, &checkpoint[0].1);
        let backup = take_away(&node, &node.files(".log")[missing]);
        node.reopen().await;
        put_synced(&node, 8..9).await;
        assert_eq!(corrupt_offsets(&node).await, hole.collect::<Vec<_>>());

        restore(&mut node, &backup).await;
        assert_holds(&mut node, 0..9).await;
    }
}

#[tokio::test(start_paused = true)]
async fn synced_batches_at_the_end_of_a_segment_are_readable_once_its_file_is_restored() {
    for damage in ["flip", "shorten", "remove"] {
        let mut node = node_with(2).await;
        node.disk().crash(Crash::Kill);
        let backup = back_up(&node, &node.files(".log"));
        let (path, contents) = &backup[0];
        match damage {
            "flip" => node.disk().flip_byte(path, contents.len() as u64 - 1),
            "shorten" => node.resize(path, -(contents.len() as i64) / 2),
            _ => node.disk().fs().remove_file(path).unwrap(),
        }
        node.reopen().await;
        put_synced(&node, 2..3).await;
        node.restart().await;
        assert!(node.log.read_bytes(Offset(1), ALL, 1).await.is_err(), "{damage}");

        restore(&mut node, &backup).await;
        assert_holds(&mut node, 0..3).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_compaction_merged_is_removed() {
    let mut node = Node::start(LogConfig { compact: true, ..tiny_segments() }).await;
    node.put((0..3).map(|value| keyed("k", value))).await;
    let backup = back_up(&node, &node.files(".log")[1..2]);
    node.configure(|config| config.segment_bytes = 1000);
    committed(&node.log, ALL).compact().await.unwrap();
    restore(&mut node, &backup).await;
    assert_eq!(
        (node.offsets().await, node.files(".log").len(), node.files(".cut").len()),
        (vec![1, 2], 2, 0)
    );
}
