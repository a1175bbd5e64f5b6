//! Which batches are accepted, and the form in which they are stored.

use kasen_wire::records::{Batch, Compression};

use super::*;

#[test]
fn a_bad_batch_is_refused_with_kafkas_error_and_takes_no_offset() {
    let mut partition = Partition::with(&[("cleanup.policy", "compact"), ("max.message.bytes", "1000")]);
    let keyed = || TestRecord::keyed("key", "value");
    let good = TestBatch::of([keyed(), keyed()]).build();
    let mut flipped = good.to_vec();
    flipped[70] ^= 1;
    let cases = [
        ("checksum", flipped.into(), ErrorCode::CORRUPT_MESSAGE),
        ("record count", forged(&good, 57, &3_i32.to_be_bytes()), ErrorCode::INVALID_RECORD),
        ("last offset delta", forged(&good, 23, &5_i32.to_be_bytes()), ErrorCode::INVALID_RECORD),
        ("control flag", forged(&good, 21, &0x20_i16.to_be_bytes()), ErrorCode::INVALID_RECORD),
        ("base offset", forged(&good, 0, &7_i64.to_be_bytes()), ErrorCode::INVALID_RECORD),
        ("second batch", [good.clone(), good.clone()].concat().into(), ErrorCode::INVALID_RECORD),
        ("keyless", TestBatch::of([keyed(), TestRecord::new("value")]).build(), ErrorCode::INVALID_RECORD),
        ("size", TestBatch::of([TestRecord::keyed("key", [0; 1000])]).build(), ErrorCode::MESSAGE_TOO_LARGE),
    ];
    for (name, batch, code) in cases {
        assert_eq!(partition.send(batch), Err(code), "{name}");
    }
    assert_eq!(partition.send(good), Ok(0));
}

#[test]
fn the_segment_file_holds_exactly_what_is_served() {
    let mut partition = Partition::with(&[]);
    partition.put(numbered(3));
    let served = bytes_of(&partition.client.fetch(TOPIC, 0, 0));
    assert_eq!(std::fs::read(partition.file(0, "log")).unwrap(), served);
    assert_eq!(partition.offsets(), [0, 1, 2]);
}

#[test]
fn the_topics_codec_replaces_the_producers() {
    let mut partition =
        Partition::with(&[("compression.type", "zstd"), ("max.decompressed.message.bytes", "100")]);
    let gzipped = |value: &str| TestBatch::of([TestRecord::new(value)]).compressed(Compression::Gzip).build();
    assert_eq!(partition.send(gzipped(&"v".repeat(101))), Err(ErrorCode::INVALID_RECORD));
    assert_eq!(partition.send(gzipped("small")), Ok(0));

    let fetched = partition.client.fetch(TOPIC, 0, 0);
    assert_eq!(Batch::parse(&bytes_of(&fetched)).unwrap().compression(), Compression::Zstd);
    assert_eq!(values(&records_of(&fetched)), ["small"]);
}
