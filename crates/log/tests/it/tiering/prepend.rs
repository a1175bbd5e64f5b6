//! Taking records back from the bucket.

use std::path::Path;

use kasen_env::sim::Operation;
use kasen_log::{LogDirectory, Prefix, Transfer};
use kasen_wire::NodeId;

use super::*;

async fn prefix(bucket: &Node, offsets: Range<i64>) -> Prefix {
    let batches = batches_in(&bucket.log, offsets.clone()).await.concat().into();
    Prefix {
        batches,
        aborted: bucket.log.aborted(span(offsets.clone())).await.unwrap(),
        offsets: span(offsets),
    }
}

async fn offloaded(seed: u64, start: i64) -> Node {
    let node = whole(seed).await;
    node.log.offload_before(Offset(start)).await.unwrap();
    node
}

async fn bring_back(node: &Node, bucket: &Node, piece: i64) {
    while let (start @ 1.., _) = node.bounds() {
        node.log.prepend(prefix(bucket, (start - piece).max(0)..start).await).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_gets_its_records_aborts_and_epochs_back_however_it_began() {
    let bucket = whole(0).await;
    for (start, piece) in (1..=END).flat_map(|start| [1, 3, END].map(|piece| (start, piece))) {
        let (with_snapshot, without) = (empty(1).await, empty(2).await);
        let snapshot = bucket.log.snapshot_at(Offset(start)).await.unwrap();
        with_snapshot.log.restart_from(Offset(start), snapshot).await.unwrap();
        without.log.restart_at(Offset(start)).await.unwrap();
        for (way, mut node) in [offloaded(3, start).await, with_snapshot, without].into_iter().enumerate() {
            let story = format!("way {way}, from {start}, by {piece}");
            catch_up(&node).await;
            bring_back(&node, &bucket, piece).await;
            for _ in 0..2 {
                assert_eq!(records_from(&node.log, 0).await, records_from(&bucket.log, 0).await, "{story}");
                let epochs = |log: &Log| Vec::from_iter((0..END).map(|offset| log.epoch_at(Offset(offset))));
                assert_eq!(epochs(&node.log), epochs(&bucket.log), "{story}");
                assert_eq!(node.log.size(), bucket.log.size(), "{story}");
                node.crash(Crash::PowerLoss).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_leaves_either_start_and_the_rest_can_follow() {
    let bucket = whole(0).await;
    // The start is at a base, within a segment whose name changes or stays, and at the end.
    for (from, start) in [(1, 8), (1, 5), (4, 5), (2, END)] {
        let check = async |node: &Node, is_done: bool, story: &str| {
            let (found, story) = (node.bounds().0, format!("{from}..{start}, {story}"));
            assert!(found == from || !is_done && found == start, "{story}: {found}");
            assert_eq!(
                records_from(&node.log, found).await,
                records_from(&bucket.log, found).await,
                "{story}"
            );
            bring_back(node, &bucket, END).await;
            assert_eq!(records_from(&node.log, 0).await, records_from(&bucket.log, 0).await, "{story}");
        };
        let act = async |log: &Log| log.prepend(prefix(&bucket, from..start).await).await;
        crash_at_each_step(async |seed| offloaded(seed, start).await, act, check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_is_as_harmless_where_the_start_lies_in_a_batch_of_the_active_segment() {
    let fill = async |seed| {
        let node = Node::on(Machine::new(seed), Default::default(), LogConfig::default()).await.unwrap();
        for _ in 0..4 {
            node.append(&batch(&[item("a"), item("b"), item("c")])).await.unwrap();
        }
        node
    };
    let bucket = fill(0).await;
    for from in [0, 4, 6] {
        let prepare = async |seed| {
            let node = fill(seed).await;
            node.log.offload_before(Offset(7)).await.unwrap();
            node
        };
        let check = async |node: &Node, is_done: bool, story: &str| {
            let found = node.bounds().0;
            assert!(found == from || !is_done && found == 7, "from {from}, {story}: {found}");
            assert_eq!(node.items().await, bucket.items().await[found as usize..], "from {from}, {story}");
        };
        crash_at_each_step(prepare, async |log| log.prepend(prefix(&bucket, from..7).await).await, check)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_the_disk_fails_can_be_repeated() {
    let bucket = whole(0).await;
    for operation in [Operation::Write, Operation::Sync, Operation::SyncDir, Operation::Rename] {
        let mut node = offloaded(1, 9).await;
        node.disk().fail_always(operation, "");
        assert!(node.log.prepend(prefix(&bucket, 4..9).await).await.is_err(), "{operation:?}");
        node.disk().heal();
        bring_back(&node, &bucket, END).await;
        node.crash(Crash::PowerLoss).await;
        assert_eq!(records_from(&node.log, 0).await, records_from(&bucket.log, 0).await, "{operation:?}");
        assert_eq!(node.log.size(), bucket.log.size(), "{operation:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn gaps_that_compaction_left_in_the_bucket_are_no_damage() {
    for kept in [&[][..], &[0], &[3], &[1, 5]] {
        let mut node = empty(0).await;
        let record = |offset| placed(&batch(&[item(offset)]), offset, 1);
        node.log.restart_at(Offset(6)).await.unwrap();
        node.follow(&[record(6)]).await.unwrap();
        let batches = Vec::from_iter(kept.iter().copied().map(record)).concat().into();
        node.log.prepend(Prefix { offsets: span(0..6), batches, aborted: Vec::new() }).await.unwrap();
        node.crash(Crash::PowerLoss).await;
        assert_eq!((node.bounds(), node.offsets().await), ((0, 7), [kept, &[6]].concat()));
        assert!(!node.log.is_corrupt());
        assert_eq!(node.log.cleanliness().purged, Offset(6), "tombstones may have gone too");
    }
}

#[tokio::test(start_paused = true)]
async fn a_prefix_that_does_not_fit_leaves_the_log_alone() {
    let (bucket, node, history) = (whole(0).await, offloaded(1, 6).await, history());
    let mut flipped = history[..6].concat();
    *flipped.last_mut().unwrap() ^= 1;
    let with = async |batches: Vec<u8>| Prefix { batches: batches.into(), ..prefix(&bucket, 0..6).await };
    let unreplicated = Aborted { marker_offset: Offset(END), ..prefix(&bucket, 0..6).await.aborted[0] };
    let cases = [
        ("leaves a hole", prefix(&bucket, 0..5).await),
        ("overlaps", prefix(&bucket, 0..7).await),
        ("has too many batches", with(history[..7].concat()).await),
        ("is damaged", with(flipped).await),
        ("is cut short", with(history[..6].concat()[..100].to_vec()).await),
        ("is out of order", with([&history[1][..], &history[0]].concat()).await),
        ("needs a later marker", Prefix { aborted: vec![unreplicated], ..prefix(&bucket, 0..6).await }),
    ];
    let files = node.files("");
    for (name, prefix) in cases {
        assert!(node.log.prepend(prefix).await.is_err(), "{name}");
        assert_eq!((node.bounds(), &node.files("")), ((6, END), &files), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_to_another_directory_follows_the_start_in_both_directions() {
    let (bucket, node) = (whole(0).await, whole(1).await);
    let target =
        LogDirectory::open(&node.machine.env(), Path::new("/target"), NodeId(1), Default::default()).await;
    let mut transfer = Transfer::plan(node.log.id(), node.directory.clone(), target.unwrap()).unwrap();
    transfer.begin().await.unwrap();
    while transfer.advance(100).await.unwrap() > 0 {}
    node.log.offload_before(Offset(9)).await.unwrap();
    node.log.prepend(prefix(&bucket, 4..9).await).await.unwrap();

    let moved = transfer.finish(1).await.unwrap();
    assert_eq!((moved.offsets().start, knowledge(&moved)), (Offset(4), knowledge(&bucket.log)));
    assert_eq!(records_from(&moved, 4).await, records_from(&bucket.log, 4).await);
}
