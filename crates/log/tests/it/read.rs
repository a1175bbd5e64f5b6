use std::ops::Range;

use futures_util::FutureExt;
use kasen_env::sim::{START_MS, SimRandom};
use kasen_log::{LogConfig, Slice};
use kasen_wire::records::{BatchOptions, Compression};
use kasen_wire::{ErrorCode, Offset, Timestamp};

use crate::support::*;

fn bytes_of(slice: Slice) -> Vec<u8> {
    match slice {
        Slice::Empty => Vec::new(),
        Slice::Memory(bytes) => bytes.to_vec(),
        Slice::File(range) => range.read().unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn any_read_returns_the_batches_that_its_limits_allow() {
    let mut node = Node::start(LogConfig::default()).await;
    let random = SimRandom::new(3);
    let mut stored: Vec<(Range<i64>, Range<usize>)> = Vec::new();
    for _ in 0..900 {
        let size = random.below(if random.one_in(20) { 30_000 } else { 2000 });
        let sent = batch(&vec![item("v".repeat(size as usize)); 1 + random.below(3) as usize]);
        let position = node.log.size() as usize;
        let appended = node.append(&sent).await.unwrap();
        stored.push((appended.base_offset.0..appended.last_offset.0 + 1, position..position + sent.len()));
    }
    let (file, end) = (node.disk().contents(&node.files(".log")[0]), node.log.offsets().end.0 as u64);

    for round in 0..1500 {
        match round % 500 {
            250 => node.disk().evict_cache(),
            499 => node.restart().await,
            _ => {}
        }
        let from = random.below(end) as i64;
        let until = if random.one_in(2) { end as i64 } else { from + random.below(400) as i64 };
        let (max_bytes, at_least_one) =
            (random.below(1 << (4 + random.below(18))) as usize, random.one_in(2));

        let read =
            bytes_of(node.log.read(Offset(from), Offset(until), max_bytes, at_least_one).await.unwrap());

        let candidates = &stored[stored.partition_point(|(offsets, _)| offsets.end <= from)..];
        let start = candidates[0].1.start;
        let allowed = candidates.iter().take_while(|(offsets, bytes)| {
            offsets.end <= until && (bytes.end - start <= max_bytes || at_least_one && bytes.start == start)
        });
        let lengths: Vec<usize> = allowed.map(|(_, bytes)| bytes.end - start).collect();
        let is_rounded =
            max_bytes >= 512 << 10 && read.len() >= max_bytes / 3 && lengths.contains(&read.len());
        assert!(is_rounded || read.len() == lengths.last().copied().unwrap_or(0), "round {round}");
        assert!(read == file[start..][..read.len()], "round {round}");
        assert!(node.log.bytes_from(Offset(from)) >= (file.len() - start) as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_outside_the_log_are_refused_and_its_end_is_empty() {
    let node = Node::start(LogConfig::default()).await;
    node.put((0..3).map(item)).await;
    node.log.delete_before(Offset(1)).await.unwrap();
    let mut outcomes = Vec::new();
    for from in 0..5 {
        let read = node.log.read(Offset(from), Offset(2), 1000, true).await;
        outcomes.push(read.map(|slice| slice.is_empty()).map_err(|error| error.code()));
    }
    let outside = Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(outcomes, [outside, Ok(false), Ok(true), Ok(true), outside]);
    assert_eq!(node.log.bytes_from(Offset(3)), 0);
}

#[tokio::test(start_paused = true)]
async fn only_checked_and_cached_ranges_are_handed_out_as_files() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put((0..300).map(|_| item("v".repeat(10_000)))).await;
    let is_file = async |node: &Node| {
        matches!(node.log.read(Offset(0), ALL, 1 << 20, true).await.unwrap(), Slice::File(_))
    };

    let before = node.disk().counters().bytes_read;
    assert_eq!(is_file(&node).now_or_never(), Some(true), "written by this process");
    assert_eq!(node.disk().counters().bytes_read, before, "a backlog read looks at no header");

    let is_read_first = async |node: &Node| {
        let before = node.disk().counters().bytes_read;
        assert!(is_file(node).await);
        node.disk().counters().bytes_read - before > 750_000
    };
    node.log.sync(ALL).await.unwrap();
    node.disk().evict_cache();
    assert_eq!([is_read_first(&node).await, is_read_first(&node).await], [true, false], "cold");
    node.restart().await;
    assert_eq!([is_read_first(&node).await, is_read_first(&node).await], [true, false], "unchecked");
}

#[tokio::test(start_paused = true)]
async fn a_time_lookup_finds_the_first_record_at_or_after_the_time() {
    let mut node = Node::start(LogConfig { segment_bytes: 300_000, ..LogConfig::default() }).await;
    assert_eq!(node.log.max_timestamp().await.unwrap(), None);
    let random = SimRandom::new(5);
    let mut times = Vec::new();
    for step in 0..200 {
        let stamps = [(); 3].map(|()| START_MS + step * 10 + random.below(200) as i64);
        let compression = if step % 10 == 0 { Compression::Lz4 } else { Compression::None };
        let items = stamps.map(|time| item("v".repeat(1500)).at(time));
        node.append(&batch_with(BatchOptions { compression, ..Default::default() }, &items)).await.unwrap();
        times.extend(stamps);
    }
    for start in [0, 301] {
        node.log.delete_before(Offset(start)).await.unwrap();
        for time in (START_MS - 10..START_MS + 2300).step_by(23) {
            let found = node.log.offset_for_time(Timestamp(time)).await.unwrap();
            let expected =
                (0..).zip(times.iter().copied()).find(|&(offset, at)| offset >= start && at >= time);
            assert_eq!(found.map(|record| (record.offset.0, record.timestamp.0)), expected);
        }
        let largest = times.iter().position(|time| Some(time) == times.iter().max()).unwrap();
        assert_eq!(node.log.max_timestamp().await.unwrap().unwrap().offset, Offset(largest as i64));
        node.restart().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_read_holds_little_memory() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put((0..50).map(item)).await;
    for _ in ["cached", "verified"] {
        let bytes = node.log.read_bytes(Offset(0), Offset(1), 1 << 20).await.unwrap().try_into_mut().unwrap();
        assert!(bytes.capacity() <= 2 * bytes.len(), "{}", bytes.capacity());
        node.restart().await;
    }
}
