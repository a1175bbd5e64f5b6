//! Kills, torn writes, corruption and a full disk.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::*;

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Sends one record after another until the node dies, and notes the offset of each that was acknowledged.
fn produce_until_killed(
    mut client: Connection,
    producer: usize,
    offsets: &mut Vec<i64>,
    total: &AtomicUsize,
) {
    loop {
        let record = TestRecord::keyed(producer.to_string(), format!("{:500}", offsets.len()));
        let batch = TestBatch::of([record]).producer(producer as i64, 0, offsets.len() as i32).build();
        let Ok(mut response) = client.try_call(12, &produce_request(TOPIC, 0, -1, batch)) else { return };
        let response = response.responses.remove(0).partition_responses.remove(0);
        assert_eq!(response.error_code, ErrorCode::NONE);
        offsets.push(response.base_offset);
        total.fetch_add(1, Relaxed);
    }
}

#[test]
fn kills_under_load_lose_and_double_nothing() {
    for flush in ["1", &i64::MAX.to_string()] {
        let mut partition =
            Partition::with(&[("internal.segment.bytes", "20000"), ("flush.messages", flush)]);
        let (mut acknowledged, total) = ([const { Vec::new() }; 3], AtomicUsize::new(0));
        for round in 1..=4 {
            thread::scope(|scope| {
                for (producer, offsets) in acknowledged.iter_mut().enumerate() {
                    let (client, total) = (partition.node.connect(), &total);
                    scope.spawn(move || produce_until_killed(client, producer, offsets, total));
                }
                eventually("there is load", || total.load(Relaxed) >= round * 100);
                partition.node.kill();
            });
            partition.restart();

            let records = partition.records();
            for (producer, offsets) in acknowledged.iter().enumerate() {
                let own = records.iter().filter(|record| record.key == Some(producer.to_string().into()));
                let stored: Vec<(usize, i64)> =
                    own.map(|record| (record.text().trim().parse().unwrap(), record.offset)).collect();
                let expected: Vec<(usize, i64)> = offsets.iter().copied().enumerate().collect();
                // The record that was in flight may be there too. The next round retries it.
                assert!(stored.starts_with(&expected) && stored.len() <= expected.len() + 1, "round {round}");
            }
        }
    }
}

#[test]
fn a_torn_tail_is_cut_at_its_first_bad_batch_and_reported() {
    let short: fn(&mut Vec<u8>) = |bytes| bytes.truncate(bytes.len() / 2);
    let garbled: fn(&mut Vec<u8>) = |bytes| {
        let end_of_second = bytes.len() / 3 * 2 - 2;
        bytes[end_of_second] ^= 1;
    };
    for damage in [short, garbled] {
        let mut partition =
            Partition::on(Node::with(&[("log.flush.offset.checkpoint.interval.ms", "3600000")]), &[]);
        let sequenced = |sequence| TestBatch::of(numbered(1)).producer(7, 0, sequence).build();
        assert_eq!([0, 1, 2].map(|sequence| partition.send(sequenced(sequence))), [Ok(0), Ok(1), Ok(2)]);
        partition.node.kill();
        edit(&partition.file(0, "log"), damage);
        partition.restart();

        assert_eq!(partition.offsets(), [0]);
        assert_mentions(&partition.node.logs(), &["torn tail", "events-0"]);
        assert_eq!(partition.send(sequenced(1)), Ok(1));
        assert_eq!(partition.offsets(), [0, 1], "the lost batch does not pass for a duplicate");
    }
}

#[test]
fn corruption_in_flushed_data_is_reported_and_neither_served_nor_dropped() {
    let mut partition = Partition::with(&[]);
    partition.put((0..3).map(|_| TestRecord::new([b'v'; 100_000])));
    partition.node.stop();
    edit(&partition.file(0, "log"), |bytes| bytes[150_000] ^= 1);
    partition.restart();

    for _ in 0..2 {
        let fetched = [0, 1, 2].map(|offset| partition.client.fetch(TOPIC, 0, offset));
        let outcomes = fetched.map(|data| (data.error_code, records_of(&data).len()));
        assert_eq!(outcomes, [(ErrorCode::NONE, 1), (ErrorCode::CORRUPT_MESSAGE, 0), (ErrorCode::NONE, 1)]);
    }
    assert_mentions(&partition.node.logs(), &["corrupt", "events-0/00000000000000000000.log"]);
    assert_eq!(partition.send(batch(&["more"])), Ok(3));
}

#[test]
fn corruption_in_records_that_were_synced_before_a_kill_costs_no_later_ones() {
    let node = Node::with(&[("log.flush.offset.checkpoint.interval.ms", "3600000")]);
    let mut partition = Partition::on(node, &[("flush.messages", "1")]);
    assert_eq!(["a", "b", "c"].map(|value| partition.send(batch(&[value]))), [Ok(0), Ok(1), Ok(2)]);
    partition.node.kill();
    edit(&partition.file(0, "log"), |bytes| bytes[65] ^= 1);
    partition.restart();

    assert_eq!(partition.client.fetch(TOPIC, 0, 0).error_code, ErrorCode::CORRUPT_MESSAGE);
    assert_eq!(values(&records_of(&partition.client.fetch(TOPIC, 0, 1))), ["b", "c"]);
    assert_eq!(partition.send(batch(&["d"])), Ok(3));
}

#[test]
fn a_missing_index_is_rebuilt() {
    let mut partition = Partition::with(&[]);
    let start = now();
    partition.put((0..30).map(|number| TestRecord::new([b'v'; 20_000]).at(start + number)));
    partition.node.stop();
    let index = partition.file(0, "sparseindex");
    fs::remove_file(&index).unwrap();
    partition.restart();

    assert_eq!(partition.look_up(start + 20), (20, start + 20));
    assert_eq!(records_of(&partition.client.fetch(TOPIC, 0, 25))[0].offset, 25);
    eventually("the index is back", || index.exists());
}

/// Making a small volume takes root, so the next segment is a link to the device that is always full.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_writes_serves_reads_and_deletes_and_recovers() {
    let mut partition = Partition::with(&[TINY_SEGMENTS]);
    partition.put(numbered(3));
    let next_segment = partition.file(3, "log");
    std::os::unix::fs::symlink("/dev/full", &next_segment).unwrap();

    for _ in 0..2 {
        let refused = partition.client.try_produce(TOPIC, 0, batch(&["refused"]));
        assert!(refused.error_code == ErrorCode::KAFKA_STORAGE_ERROR && refused.error_code.is_retriable());
        assert_mentions(&refused.error_message.unwrap(), &["is full", "free space"]);
    }
    assert_eq!(partition.offsets(), [0, 1, 2]);
    assert_eq!(partition.delete_before(2), Ok(2));
    assert!(!partition.file(1, "log").exists());

    fs::remove_file(next_segment).unwrap();
    eventually("a retry is accepted", || partition.send(batch(&["accepted"])) == Ok(3));
    partition.crash();
    assert_eq!(values(&partition.records()), ["2", "accepted"]);
}
