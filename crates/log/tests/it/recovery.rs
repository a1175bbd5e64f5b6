use kasen_env::sim::{Crash, START_MS};
use kasen_log::{LogConfig, LogError};
use kasen_wire::{ErrorCode, Offset, Timestamp};
use tokio::time::sleep;

use crate::support::*;

fn large(number: i64) -> Item {
    item(format!("{number:05000}")).at(START_MS + number)
}

/// For each offset, whether a read of it gives its record. Any other outcome must be a report of corruption.
async fn readable(node: &Node, expected: &[Item]) -> Vec<bool> {
    let mut readable = Vec::new();
    for offset in 0..expected.len() as i64 {
        match node.log.read_bytes(Offset(offset), ALL, 10_000).await {
            Ok(bytes) => {
                let items = decode(&bytes);
                let wanted =
                    (offset..).zip(expected[offset as usize..].iter().cloned()).take(items.len().max(1));
                assert_eq!(items, wanted.collect::<Vec<_>>());
                readable.push(true);
            }
            Err(error) => {
                assert!(matches!(error, LogError::Corrupt { .. }), "{error}");
                readable.push(false);
            }
        }
    }
    readable
}

#[tokio::test(start_paused = true)]
async fn only_what_was_not_flushed_is_read_again() {
    let mut node = Node::start(LogConfig { segment_bytes: 400_000, ..LogConfig::default() }).await;
    node.put((0..200).map(large)).await;
    sleep(2 * MINUTE).await;
    node.put((200..202).map(large)).await;

    let before = node.disk().counters().bytes_read;
    node.crash(Crash::Kill).await;
    assert!(node.disk().counters().bytes_read - before < 12_000);
    assert_eq!(node.items().await, (0..202).map(|number| (number, large(number))).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_rolled_segment_is_flushed_at_once() {
    let node = Node::start(tiny_segments()).await;
    node.put((0..2).map(item)).await;
    sleep(MINUTE / 60).await;
    assert!(node.log.offsets().synced >= Offset(1));
}

#[tokio::test(start_paused = true)]
async fn the_unflushed_tail_is_cut_at_any_damaged_byte_even_if_good_batches_follow() {
    let size = batch(&[item(0)]).len() as u64;
    // No checksum covers the leader epoch, and any value of it is possible.
    for byte in (0..size).filter(|byte| !(12..16).contains(byte)) {
        let mut node = Node::start(LogConfig::default()).await;
        node.put([item(0)]).await;
        node.restart().await;
        for sequence in 0..3 {
            node.append(&batch_with(producer(1, 0, sequence), &[item(sequence + 1)])).await.unwrap();
        }
        node.disk().flip_byte(&node.files(".log")[0], 2 * size + byte);
        node.crash(Crash::Kill).await;

        assert_eq!(node.items().await, [(0, item(0)), (1, item(1))], "byte {byte}");
        assert_eq!(node.disk().contents(&node.files(".log")[0]).len() as u64, 2 * size);
        let kept = node.disk().contents(&node.files(".cut")[0]);
        assert_eq!(decode(&kept[size as usize..]), [(3, item(3))]);
        let again = node.append(&batch_with(producer(1, 0, 1), &[item(2)])).await.unwrap();
        assert_eq!((again.duplicate, again.base_offset), (false, Offset(2)), "the producer is rewound too");
    }
}

#[tokio::test(start_paused = true)]
async fn damage_to_any_flushed_byte_is_reported_and_costs_only_its_batch() {
    let items: Vec<Item> = (0..4).map(item).collect();
    let size = batch(&items[..1]).len() as u64;
    for byte in (0..size).filter(|byte| !(12..16).contains(byte)) {
        let mut node = Node::start(LogConfig::default()).await;
        node.put(items[..3].to_vec()).await;
        node.restart().await;
        node.disk().flip_byte(&node.files(".log")[0], size + byte);
        node.crash(Crash::Kill).await;
        node.put([item(3)]).await;
        for _ in 0..2 {
            assert_eq!(readable(&node, &items).await, [true, false, true, true], "byte {byte}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rot_under_a_running_node_is_caught_once_the_cache_has_let_go() {
    let node = Node::start(LogConfig::default()).await;
    let items: Vec<Item> = (0..3).map(large).collect();
    node.put(items.clone()).await;
    node.log.sync(ALL).await.unwrap();
    node.disk().evict_cache();
    node.disk().flip_byte(&node.files(".log")[0], 7500);
    node.disk().evict_cache();
    for _ in 0..2 {
        assert_eq!(readable(&node, &items).await, [true, false, true]);
    }
    let lookup = node.log.offset_for_time(Timestamp(START_MS + 1)).await;
    assert_eq!(lookup.unwrap_err().code(), ErrorCode::CORRUPT_MESSAGE);
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_short_flushed_segment_is_an_error_to_read() {
    let mut node = Node::start(tiny_segments()).await;
    let items: Vec<Item> = (0..5).map(item).collect();
    node.put(items.clone()).await;
    node.directory.close().await.unwrap();
    let segments = node.files(".log");
    node.disk().fs().remove_file(&segments[1]).unwrap();
    node.resize(&segments[3], -1);
    node.reopen().await;
    assert_eq!(readable(&node, &items).await, [true, false, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_log_that_lost_its_flushed_ends_goes_on_with_the_rest() {
    let mut node = Node::start(LogConfig { segment_bytes: 150, ..LogConfig::default() }).await;
    let sent = |sequence| batch_with(producer(1, 0, sequence), &[item(sequence)]);
    for sequence in 0..6 {
        node.append(&sent(sequence)).await.unwrap();
    }
    node.directory.close().await.unwrap();
    let segments = node.files(".log");
    node.disk().fs().remove_file(&segments[0]).unwrap();
    node.resize(&segments[2], -1);
    node.reopen().await;

    assert_eq!(node.append(&sent(6)).await.unwrap().base_offset, Offset(6), "no offset is used again");
    for _ in 0..2 {
        assert_eq!(node.log.offsets().start, Offset(2));
        assert_eq!(corrupt_offsets(&node).await, [5]);
        node.crash(Crash::Kill).await;
    }
}

#[tokio::test(start_paused = true)]
async fn missing_and_damaged_indexes_are_rebuilt() {
    let mut node = Node::start(LogConfig { segment_bytes: 300_000, ..LogConfig::default() }).await;
    node.put((0..170).map(large)).await;
    node.directory.close().await.unwrap();
    let indexes = node.files(".sparseindex");
    let contents = |node: &Node| indexes.iter().map(|path| node.disk().contents(path)).collect::<Vec<_>>();
    let original = contents(&node);
    node.disk().fs().remove_file(&indexes[0]).unwrap();
    node.disk().flip_byte(&indexes[1], 20);
    node.resize(&indexes[2], -3);
    node.reopen().await;

    for number in [40, 100, 160] {
        let found = node.log.offset_for_time(Timestamp(START_MS + number)).await.unwrap().unwrap();
        assert_eq!(
            decode(&node.log.read_bytes(found.offset, ALL, 1).await.unwrap()),
            [(number, large(number))]
        );
    }
    node.restart().await;
    assert_eq!(contents(&node), original);
}

#[tokio::test(start_paused = true)]
async fn a_lost_checkpoint_is_rebuilt_without_dropping_anything() {
    for (damage, is_clean) in [("remove", true), ("flip", true), ("empty", true), ("flip", false)] {
        let config = LogConfig {
            compact: true,
            min_cleanable_dirty_ratio: 0.0,
            segment_bytes: 220,
            ..Default::default()
        };
        let mut node = Node::start(config).await;
        for (sequence, key) in (0..).zip(["a", "b", "a", "c", "d", "e", "f"]) {
            node.append(&batch_with(producer(1, 0, sequence), &[keyed(key, "v")])).await.unwrap();
        }
        committed(&node.log, ALL).compact().await.unwrap();
        if is_clean {
            node.directory.close().await.unwrap();
        }
        node.disk().crash(Crash::Kill);
        let checkpoint = &node.files(".checkpoint")[0];
        match damage {
            "remove" => node.disk().fs().remove_file(checkpoint).unwrap(),
            "flip" => node.disk().flip_byte(checkpoint, 4),
            _ => node.resize(checkpoint, -(node.disk().contents(checkpoint).len() as i64)),
        }
        node.disk().flip_byte(&node.files(".log")[1], 65);
        node.reopen().await;
        node.restart().await;

        let mut firsts = Vec::new();
        for offset in [0, 3, 4, 6] {
            firsts.push(
                node.log.read_bytes(Offset(offset), ALL, 1).await.map(|bytes| decode(&bytes)[0].0).ok(),
            );
        }
        assert_eq!(firsts, [Some(1), None, Some(4), Some(6)], "{damage}");
        assert_eq!(node.log.producers()[0].last_sequence, 6);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_synced_counts_as_synced_again_after_a_kill() {
    let mut node = Node::start(LogConfig { flush_messages: 1, ..LogConfig::default() }).await;
    node.put([item("v")]).await;
    node.log.sync(ALL).await.unwrap();
    node.crash(Crash::Kill).await;
    assert_eq!(node.log.offsets().synced, Offset(1));
}

#[tokio::test(start_paused = true)]
async fn damage_to_what_was_synced_since_the_checkpoint_is_corruption() {
    let size = batch(&[item(0)]).len() as u64;
    for (damaged, byte) in (0..3).flat_map(|damaged| [7, 11, 16, size - 1].map(|byte| (damaged, byte))) {
        for unsynced in [0, 1] {
            let mut node = Node::start(LogConfig { flush_messages: 1, ..LogConfig::default() }).await;
            node.put((0..3).map(item)).await;
            node.log.sync(ALL).await.unwrap();
            node.put((0..unsynced).map(item)).await;
            node.disk().flip_byte(&node.files(".log")[0], damaged * size + byte);
            node.crash(Crash::Kill).await;

            assert_eq!(node.append(&batch(&[item(4)])).await.unwrap().base_offset, Offset(3 + unsynced));
            node.log.sync(ALL).await.unwrap();
            for _ in 0..2 {
                assert_eq!(corrupt_offsets(&node).await, [damaged as i64], "byte {byte}");
                assert_eq!(node.log.offsets().end, Offset(4 + unsynced));
                node.crash(Crash::PowerLoss).await;
            }
            assert!(node.disk().contents(&node.files(".log")[0]).len() as u64 >= 3 * size);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tail_after_what_was_synced_is_still_cut_and_a_sync_stays_one_sync() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item(0)]).await;
    let before = node.disk().counters().syncs;
    node.log.sync(ALL).await.unwrap();
    assert_eq!(node.disk().counters().syncs, before + 1);
    node.put([item(1)]).await;
    node.resize(&node.files(".log")[0], -1);
    node.crash(Crash::Kill).await;
    assert_eq!((node.offsets().await, node.files(".cut").len()), (vec![0], 0));
}

#[tokio::test(start_paused = true)]
async fn other_files_prove_a_flush_when_a_crash_follows_the_loss_of_the_checkpoint() {
    for proof in ["index", "start", "second segment"] {
        let segment_bytes = if proof == "index" { 1 << 20 } else { 60_000 };
        let mut node = Node::start(LogConfig { segment_bytes, ..LogConfig::default() }).await;
        node.put((0..40).map(large)).await;
        if proof == "start" {
            node.log.delete_before(Offset(11)).await.unwrap();
        }
        sleep(2 * MINUTE).await;
        let checkpoint = &node.files(".checkpoint")[0];
        match proof {
            "second segment" => node.disk().fs().remove_file(checkpoint).unwrap(),
            _ => node.resize(checkpoint, -(node.disk().contents(checkpoint).len() as i64)),
        }
        node.disk().flip_byte(&node.files(".log")[0], 100);
        node.crash(Crash::Kill).await;

        let offsets = node.log.offsets();
        assert_eq!(
            (corrupt_offsets(&node).await, offsets.end),
            (vec![offsets.start.0], Offset(40)),
            "{proof}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_is_missing_along_with_the_checkpoint_is_an_error_to_read() {
    let mut node = Node::start(tiny_segments()).await;
    node.put((0..3).map(item)).await;
    node.directory.close().await.unwrap();
    for path in [&node.files(".log")[1], &node.files(".checkpoint")[0]] {
        node.disk().fs().remove_file(path).unwrap();
    }
    node.reopen().await;
    assert_eq!(corrupt_offsets(&node).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_log_that_is_only_compacted_keeps_its_start_when_the_oldest_segment_is_missing() {
    for (count, keeps_checkpoint) in [(3, true), (3, false), (1, true)] {
        let mut node = Node::start(LogConfig { compact: true, delete: false, ..tiny_segments() }).await;
        node.put((0..count).map(|key| keyed(key, "v"))).await;
        node.directory.close().await.unwrap();
        node.disk().fs().remove_file(&node.files(".log")[0]).unwrap();
        if !keeps_checkpoint {
            node.disk().fs().remove_file(&node.files(".checkpoint")[0]).unwrap();
        }
        node.reopen().await;
        node.put([keyed("new", "v")]).await;
        node.restart().await;
        assert_eq!((corrupt_offsets(&node).await, node.log.offsets().end), (vec![0], Offset(count + 1)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_base_offset_is_not_taken_for_a_gap_when_there_is_no_checkpoint() {
    let size = batch(&[keyed(0, "v")]).len();
    // Some lead past the next segment, and some stay within their own.
    for (damaged, jump) in (0..8).flat_map(|damaged| [1, 2, 1 << 40].map(|jump| (damaged, jump))) {
        for (compact, is_young) in [(false, false), (false, true), (true, false), (true, true)] {
            let config = LogConfig { compact, segment_bytes: 4 * size as u64, ..LogConfig::default() };
            let mut node = Node::start(config).await;
            node.put((0..9).map(|key| keyed(key, "v"))).await;
            node.log.sync(ALL).await.unwrap();
            sleep(MINUTE / 60).await;
            node.disk().crash(Crash::Kill);
            node.write(&node.files(".checkpoint")[0], if is_young { b"" } else { b"damaged" });
            let path = &node.files(".log")[damaged / 4];
            let mut bytes = node.disk().contents(path);
            bytes[damaged % 4 * size..][..8].copy_from_slice(&(damaged as i64 + jump).to_be_bytes());
            node.write(path, &bytes);
            node.reopen().await;

            let found = (corrupt_offsets(&node).await, node.log.offsets().end, node.files(".cut").len());
            assert_eq!(found, (vec![damaged as i64], Offset(9), 0), "{jump} {compact} {is_young}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_base_offset_in_the_last_batch_does_not_move_the_end_of_a_salvaged_log() {
    let mut node = Node::start(tiny_segments()).await;
    node.put((0..3).map(item)).await;
    node.log.sync(ALL).await.unwrap();
    node.directory.close().await.unwrap();
    node.write(&node.files(".checkpoint")[0], b"damaged");
    node.disk().flip_byte(&node.files(".log")[2], 3);
    node.reopen().await;
    assert_eq!((corrupt_offsets(&node).await, node.log.offsets().end), (vec![2], Offset(3)));
}
