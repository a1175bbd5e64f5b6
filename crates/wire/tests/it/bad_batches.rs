//! Each way in which a produced batch can be wrong, and the code that it earns.

use kasen_wire::records::{BatchBuilder, BatchError, BatchOptions, HEADER_BYTES, check_produced};
use kasen_wire::{ErrorCode, Offset, ProducerId, Timestamp};

use crate::any_input::sealed;

/// Each record is: length, attributes, timestamp delta, offset delta, 2, `k`, 2, `v`, header count.
const RECORD_BYTES: usize = 9;
const SECOND: usize = HEADER_BYTES + RECORD_BYTES;

fn two_records(options: BatchOptions) -> Vec<u8> {
    let mut builder = BatchBuilder::new(options);
    builder.push(Timestamp(1), Some(b"k"), Some(b"v"), &[]);
    builder.push(Timestamp(1), Some(b"k"), Some(b"v"), &[]);
    builder.finish()
}

fn edited(edits: &[(usize, u8)]) -> Vec<u8> {
    let mut batch = two_records(BatchOptions::default());
    edits.iter().for_each(|&(at, byte)| batch[at] = byte);
    batch
}

#[test]
fn inconsistent_batches_are_invalid_records() {
    use BatchError::*;
    let usual = BatchOptions::default();
    let good = two_records(usual);
    let with = |edits: &[(usize, u8)]| sealed(edited(edits));
    let cases = [
        ("nothing", Vec::new(), Truncated),
        ("a cut batch", good[..good.len() - 1].to_vec(), Truncated),
        ("two batches", good.repeat(2), SecondBatch),
        ("an old format", with(&[(16, 1)]), Magic(1)),
        ("an unknown codec", with(&[(22, 5)]), UnknownCompression(5)),
        ("a base offset", two_records(BatchOptions { base_offset: Offset(1), ..usual }), BaseOffset(1)),
        ("the last offset", two_records(BatchOptions { base_offset: Offset(i64::MAX), ..usual }), Offsets),
        ("the control flag", two_records(BatchOptions { control: true, ..usual }), Control),
        ("no sequence", two_records(BatchOptions { producer_id: ProducerId(1), ..usual }), Sequence(-1)),
        ("no records", BatchBuilder::new(usual).finish(), RecordCount(0)),
        ("a count unlike the offsets", with(&[(60, 3)]), RecordCount(3)),
        ("fewer records than counted", with(&[(60, 3), (26, 2)]), RecordCount(3)),
        ("more records than counted", with(&[(60, 1), (26, 0)]), RecordCount(1)),
        ("a repeated offset", with(&[(SECOND + 3, 0)]), OffsetDelta(1)),
        ("an offset beyond the batch", with(&[(SECOND + 3, 4)]), OffsetDelta(1)),
        ("a record beyond the batch", with(&[(SECOND, 18)]), Record(1)),
        ("a record with spare bytes", with(&[(HEADER_BYTES, 18)]), Record(0)),
        ("a value beyond its record", with(&[(HEADER_BYTES + 6, 8)]), Record(0)),
        ("a missing header", with(&[(SECOND + 8, 2)]), Record(1)),
        ("a negative header count", with(&[(SECOND + 8, 1)]), Record(1)),
    ];
    assert!(check_produced(&good).is_ok());
    for (name, batch, error) in cases {
        assert_eq!(check_produced(&batch).err(), Some(error), "{name}");
        assert_eq!(error.code(), ErrorCode::INVALID_RECORD, "{name}");
    }
}

#[test]
fn other_faults_have_codes_of_their_own() {
    let stamped = BatchOptions { log_append_time: Some(Timestamp(1)), ..Default::default() };
    let cases = [
        ("a flipped bit", edited(&[(SECOND + 7, b'w')]), ErrorCode::CORRUPT_MESSAGE),
        ("a format that never existed", edited(&[(16, 3)]), ErrorCode::CORRUPT_MESSAGE),
        ("a length below the header's", edited(&[(11, 10)]), ErrorCode::CORRUPT_MESSAGE),
        ("the broker's timestamp type", two_records(stamped), ErrorCode::INVALID_TIMESTAMP),
    ];
    for (name, batch, code) in cases {
        assert_eq!(check_produced(&batch).unwrap_err().code(), code, "{name}");
    }
}

#[test]
fn the_scan_ignores_the_maximum_timestamp_that_the_header_claims() {
    let unset: Vec<_> = (35..43).map(|at| (at, 0xff)).collect();
    let bytes = sealed(edited(&unset));
    let (batch, scan) = check_produced(&bytes).unwrap();
    assert_eq!((batch.max_timestamp(), scan.max_timestamp), (Timestamp::NONE, Timestamp(1)));
}
