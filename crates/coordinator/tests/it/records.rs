use std::time::Duration;

use bytes::Bytes;
use kasen_coordinator::*;
use kasen_wire::{LeaderEpoch, Offset, Timestamp, TopicPartition, Uuid};

fn offset(expires_at: Option<Timestamp>) -> Record {
    let value = CommittedOffset {
        offset: Offset(42),
        leader_epoch: LeaderEpoch(7),
        metadata: "m".to_owned(),
        topic_id: Uuid(*b"0123456789abcdef"),
        committed_at: Timestamp(256),
        expires_at,
    };
    Record::Offset { group: "g".into(), partition: TopicPartition::new("t", 3), value: Some(value) }
}

fn generation() -> Record {
    let member = StoredMember {
        id: "m".to_owned(),
        profile: Profile {
            instance_id: None,
            client_id: "c".to_owned(),
            client_host: "h".to_owned(),
            session_timeout: Duration::from_millis(1),
            rebalance_timeout: Duration::from_millis(2),
        },
        metadata: Bytes::from("in"),
        assignment: Bytes::from("out"),
    };
    let value = Generation {
        number: 5,
        protocol_type: "x".to_owned(),
        protocol: Some("p".to_owned()),
        leader: Some("m".to_owned()),
        since: Timestamp(256),
        members: vec![member],
    };
    Record::Generation { group: "g".into(), value: Some(value) }
}

/// Logs outlive releases, so these bytes must never change.
#[test]
fn the_stored_layout_is_fixed() {
    type Layout = &'static [u8];
    let offset_key = b"\0\x01\0\x01g\0\x01t\0\0\0\x03";
    let position = b"\0\x04\0\0\0\0\0\0\0\x2a\0\0\0\x07\x02m\0\0\0\0\0\0\x01\0";
    let topic_id = b"\0\x100123456789abcdef";
    let header = b"\0\x03\0\x01x\0\0\0\x05\0\x01p\0\x01m\0\0\0\0\0\0\x01\0\0\0\0\x01";
    let member = b"\0\x01m\xff\xff\0\x01c\0\x01h\0\0\0\x02\0\0\0\x01\0\0\0\x02in\0\0\0\x03out";
    let cases: [(Record, Layout, &[Layout]); 3] = [
        (offset(None), offset_key, &[position, b"\x01", topic_id]),
        (
            offset(Some(Timestamp(9))),
            offset_key,
            &[position, b"\x02", topic_id, b"\x90\x4e\x08\0\0\0\0\0\0\0\x09"],
        ),
        (generation(), b"\0\x02\0\x01g", &[header, member]),
    ];
    for (record, key, value) in cases {
        let value = value.concat();
        assert_eq!((&record.key()[..], record.value().as_ref()), (key, Some(&value)));
        assert_eq!(Record::decode(key, Some(&value)), Ok(record));
    }
}

#[test]
fn newer_and_damaged_records_are_refused() {
    assert_eq!(Record::decode(b"\0\x09\0\x01g", None), Err(RecordError::UnknownKind(9)));
    for (record, known) in [(offset(Some(Timestamp(9))), 4), (generation(), 3)] {
        let (key, mut value) = (record.key(), record.value().unwrap());
        for length in 0..key.len() {
            assert_eq!(Record::decode(&key[..length], None), Err(RecordError::Malformed));
        }
        for length in 0..value.len() {
            assert_eq!(Record::decode(&key, Some(&value[..length])), Err(RecordError::Malformed));
        }
        assert_eq!(Record::decode(&key, Some(&[&value[..], b"?"].concat())), Err(RecordError::Malformed));
        value[1] += 1;
        assert_eq!(
            Record::decode(&key, Some(&value)),
            Err(RecordError::UnknownVersion { found: known + 1, known })
        );
    }
}

#[test]
fn groups_map_to_partitions_by_the_java_string_hash() {
    // The hashes are 0, 99162322, -2147483648, -403968617 and, from two UTF-16 units, 1772899.
    for (group, partition) in
        [("", 0), ("hello", 22), ("polygenelubricants", 0), ("orders-group", 17), ("😀", 49)]
    {
        assert_eq!(partition_for(group, 50), partition, "{group}");
    }
}
