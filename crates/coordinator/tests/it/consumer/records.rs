use std::net::Ipv6Addr;
use std::time::Duration;

use kasen_coordinator::*;
use kasen_wire::access::Principal;
use kasen_wire::{Timestamp, Uuid};

type Layout = &'static [u8];

/// Each record with its key, and with the parts of its value.
fn cases() -> [(ConsumerRecord, Layout, &'static [Layout]); 6] {
    const TOPIC: Uuid = Uuid(*b"0123456789abcdef");
    let metadata = MemberMetadata {
        instance_id: Some("i".to_owned()),
        rack_id: None,
        client_id: "c".to_owned(),
        client_host: "h".to_owned(),
        subscription: Subscription { topics: ["t".to_owned()].into(), pattern: "p".to_owned(), viewer: None },
        rebalance_timeout: Duration::from_millis(2),
        assignor: None,
        classic: Some(ClassicTerms {
            session_timeout: Duration::from_millis(1),
            protocols: vec![Protocol { name: "r".to_owned(), metadata: "in".into() }],
        }),
    };
    let viewer = Viewer { principal: Principal::user("a"), address: Ipv6Addr::LOCALHOST.into() };
    let subscription = Subscription { viewer: Some(viewer), pattern: "p".to_owned(), ..Default::default() };
    let restricted = MemberMetadata { subscription, ..Default::default() };
    let holding = Holding {
        epoch: 5,
        previous_epoch: 4,
        progress: Progress::Revoking,
        assigned: [((TOPIC, 1), 2)].into(),
        revoking: [((TOPIC, 3), 4)].into(),
    };
    [
        (
            ConsumerRecord::Epoch(Some(GroupEpoch { epoch: 5, fingerprint: 7, since: Timestamp(9) })),
            b"\0\x03\0\x01g",
            &[b"\0\0\0\x05\x02", b"\0\x08\0\0\0\0\0\0\0\x07", b"\x90\x4e\x08\0\0\0\0\0\0\0\x09"],
        ),
        (
            ConsumerRecord::Member("m".into(), Some(Box::new(metadata))),
            b"\0\x05\0\x01g\0\x01m",
            &[b"\x02i\0\x02c\x02h\x02\x02t\x02p\0\0\0\x02\0", b"\x01\0\x0d\x01\0\0\0\x01\x02\x02r\x03in\0\0"],
        ),
        (
            ConsumerRecord::Member("m".into(), Some(Box::new(restricted))),
            b"\0\x05\0\x01g\0\x01m",
            &[b"\0\0\x01\x01\x01\x02p\0\0\0\0\0", b"\x01\x90\x4e\x0b\x07User:a\x04::1"],
        ),
        (
            ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch: 5, assigned_at: Some(Timestamp(9)) })),
            b"\0\x06\0\x01g",
            &[b"\0\0\0\x05\x01\0\x08\0\0\0\0\0\0\0\x09"],
        ),
        (
            ConsumerRecord::Target("m".into(), Some([(TOPIC, 1), (TOPIC, 3)].into())),
            b"\0\x07\0\x01g\0\x01m",
            &[b"\x02", &TOPIC.0, b"\x03\0\0\0\x01\0\0\0\x03\0\0"],
        ),
        (
            ConsumerRecord::Holding("m".into(), Some(holding)),
            b"\0\x08\0\x01g\0\x01m",
            &[
                b"\0\0\0\x05\0\0\0\x04\x01\x02",
                &TOPIC.0,
                b"\x02\0\0\0\x01\x01\0\x05\x02\0\0\0\x02\x02",
                &TOPIC.0,
                b"\x02\0\0\0\x03\x01\0\x05\x02\0\0\0\x04\0",
            ],
        ),
    ]
}

/// Logs outlive releases, so these bytes must never change.
#[test]
fn the_stored_layout_is_fixed() {
    for (record, key, fields) in cases() {
        let (record, value) =
            (Record::Consumer { group: "g".into(), record }, [&[0, 0], &fields.concat()[..]].concat());
        assert_eq!((&record.key()[..], record.value().as_ref()), (key, Some(&value)));
        assert_eq!(Record::decode(key, Some(&value)), Ok(record));
    }
}

#[test]
fn newer_and_damaged_records_are_refused() {
    for (_, key, fields) in cases() {
        let mut value = [&[0, 0], &fields.concat()[..]].concat();
        for length in 0..key.len() {
            assert_eq!(Record::decode(&key[..length], None), Err(RecordError::Malformed));
        }
        for length in 0..value.len() {
            assert_eq!(Record::decode(key, Some(&value[..length])), Err(RecordError::Malformed));
        }
        value[1] = 1;
        assert_eq!(
            Record::decode(key, Some(&value)),
            Err(RecordError::UnknownVersion { found: 1, known: 0 })
        );
    }
}
