//! Whatever is built can be scanned, read, patched and rebuilt.

use kasen_wire::records::*;
use kasen_wire::{LeaderEpoch, Offset, ProducerId, Timestamp};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::any_input;

type Nullable = Option<Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    timestamp: Timestamp,
    key: Nullable,
    value: Nullable,
    headers: Vec<(Vec<u8>, Nullable)>,
}

fn any_records() -> impl Strategy<Value = Vec<Owned>> {
    // Lengths whose varints take one, two and three bytes.
    let data =
        || (select(&[0, 1, 5, 63, 64, 200, 8192][..]), any::<u8>()).prop_map(|(size, byte)| vec![byte; size]);
    let timestamp = prop_oneof![4 => 1000..1005_i64, 1 => Just(-1), 1 => 0..i64::MAX];
    let record = (timestamp, option::of(data()), option::of(data()), vec((data(), option::of(data())), 0..3));
    let owned =
        |(timestamp, key, value, headers)| Owned { timestamp: Timestamp(timestamp), key, value, headers };
    vec(record.prop_map(owned), 1..12)
}

fn any_codec() -> impl Strategy<Value = Compression> {
    select(&Compression::ALL[..])
}

fn build(options: BatchOptions, records: &[Owned]) -> Vec<u8> {
    let mut builder = BatchBuilder::new(options);
    for Owned { timestamp, key, value, headers } in records {
        let headers: Vec<_> =
            headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        let bound = builder.size() + BatchBuilder::size_bound(key.as_deref(), value.as_deref(), &headers);
        builder.push(*timestamp, key.as_deref(), value.as_deref(), &headers);
        assert!(builder.size() <= bound);
    }
    builder.finish()
}

fn read(bytes: &[u8]) -> (Vec<i64>, Vec<Owned>) {
    let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    let batch = Batch::parse(bytes).unwrap();
    batch.scan().unwrap();
    let inflated = batch.inflate().unwrap();
    RecordIter::new(&batch, inflated.as_deref().unwrap_or(batch.body()))
        .map(|record| {
            let Record { offset, timestamp, key, value, headers } = record.unwrap();
            let headers = headers.map(|header| (header.key.to_vec(), own(header.value))).collect();
            (offset.0, Owned { timestamp, key: own(key), value: own(value), headers })
        })
        .unzip()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn records_come_back_as_they_went(records in any_records(), compression in any_codec()) {
        let bytes = build(BatchOptions { compression, ..Default::default() }, &records);
        prop_assert_eq!(read(&bytes), ((0..records.len() as i64).collect(), records.clone()));

        let times = || records.iter().map(|record| record.timestamp);
        let max_timestamp = times().max().unwrap();
        let (batch, scan) = check_produced(&bytes).unwrap();
        prop_assert_eq!((batch.compression(), batch.max_timestamp()), (compression, max_timestamp));
        prop_assert_eq!(scan, Scan {
            record_count: records.len() as i32,
            min_timestamp: times().filter(|time| *time != Timestamp::NONE).min().unwrap_or(Timestamp::NONE),
            max_timestamp,
            max_timestamp_delta: times().position(|time| time == max_timestamp).unwrap() as i32,
            first_keyless: records.iter().position(|record| record.key.is_none()).map(|index| index as i32),
            ..scan
        });
    }

    #[test]
    fn patching_a_header_equals_building_it_so(records in any_records(), compression in any_codec()) {
        let original = build(BatchOptions { compression, ..Default::default() }, &records);
        let batch = Batch::parse(&original).unwrap();
        let mut header = batch.header();
        header.set_base_offset(Offset(40));
        header.set_leader_epoch(LeaderEpoch(3));
        header.set_producer(ProducerId(9), 2, 17, batch.body());
        header.set_max_timestamp(TimestampType::LogAppendTime, Timestamp(77), batch.body());
        let patched = [header.as_bytes(), batch.body()].concat();

        let options = BatchOptions {
            compression,
            base_offset: Offset(40),
            leader_epoch: LeaderEpoch(3),
            producer_id: ProducerId(9),
            producer_epoch: 2,
            base_sequence: 17,
            log_append_time: Some(Timestamp(77)),
            ..Default::default()
        };
        prop_assert_eq!(&patched, &build(options, &records));
        prop_assert!(read(&patched).1.iter().all(|record| record.timestamp == Timestamp(77)));
    }

    #[test]
    fn a_filtered_batch_keeps_its_span_and_its_records(
        records in any_records(),
        compression in any_codec(),
        keep in prop_oneof![Just(0), any::<u16>()],
    ) {
        let options = BatchOptions { base_offset: Offset(100), base_sequence: 5, ..Default::default() };
        let original = build(options, &records);
        let batch = Batch::parse(&original).unwrap();
        let is_kept = |offset: i64| keep >> (offset - 100) & 1 == 1;

        let delete_horizon = Some(Timestamp(5000));
        let mut builder = BatchBuilder::new(BatchOptions { compression, delete_horizon, ..BatchOptions::like(&batch) });
        for record in batch.records(&mut Vec::new()).unwrap().flatten().filter(|record| is_kept(record.offset.0)) {
            builder.push_record(&record);
        }
        let filtered = builder.finish();
        let header = BatchHeader::parse(&filtered).unwrap();
        prop_assert_eq!(read(&filtered), (100..).zip(records).filter(|(offset, _)| is_kept(*offset)).unzip());
        prop_assert_eq!((header.next_offset(), header.last_sequence()), (batch.next_offset(), batch.last_sequence()));
        prop_assert_eq!(header.delete_horizon(), delete_horizon);
        prop_assert!(header.record_count() > 0 || header.max_timestamp() == batch.max_timestamp());
    }

    #[test]
    fn damage_is_noticed_and_does_no_harm(
        records in any_records(),
        compression in any_codec(),
        at in any::<Index>(),
        flip in 1..=u8::MAX,
    ) {
        let mut bytes = build(BatchOptions { compression, ..Default::default() }, &records);
        // The leader epoch, before the magic byte, is the one field that nothing protects.
        let at = 16 + at.index(bytes.len().min(200) - 16);
        bytes[at] ^= flip;
        prop_assert!(check_produced(&bytes).is_err());
        any_input::batch(&bytes);
    }
}

#[test]
fn a_rebuilt_batch_never_grows() {
    let far = Some(Timestamp(1 << 62));
    for (log_append_time, delete_horizon) in
        [(None, None), (far, None), (None, Some(Timestamp(1))), (far, Some(Timestamp(1)))]
    {
        let mut builder =
            BatchBuilder::new(BatchOptions { log_append_time, delete_horizon, ..Default::default() });
        for timestamp in [0, 1 << 62].into_iter().chain([0; 20]) {
            builder.push(Timestamp(timestamp), None, None, &[]);
        }
        let original = builder.finish();
        let (batch, mut scratch) = (Batch::parse(&original).unwrap(), Vec::new());
        let records: Vec<_> = batch.records(&mut scratch).unwrap().flatten().collect();
        for removed in 0..=records.len() {
            let mut builder = BatchBuilder::new(BatchOptions::like(&batch));
            records[removed..].iter().for_each(|record| builder.push_record(record));
            let bytes = builder.finish();
            let rebuilt = Batch::parse(&bytes).unwrap();
            assert!(bytes.len() <= original.len(), "without {removed} records");
            assert!(
                rebuilt.records(&mut Vec::new()).unwrap().flatten().eq(records[removed..].iter().copied())
            );
            assert_eq!(rebuilt.delete_horizon(), delete_horizon);
            if removed == records.len() {
                assert_eq!(rebuilt.base_timestamp(), delete_horizon.unwrap_or(Timestamp::NONE));
            }
        }
    }
}

fn keyless(count: usize, options: BatchOptions) -> Vec<u8> {
    build(
        options,
        &vec![Owned { timestamp: Timestamp(1), key: None, value: None, headers: Vec::new() }; count],
    )
}

#[test]
fn sequences_wrap_to_zero() {
    for (base_sequence, last) in
        [(-1, -1), (0, 2), (i32::MAX - 2, i32::MAX), (i32::MAX - 1, 0), (i32::MAX, 1)]
    {
        let batch = keyless(3, BatchOptions { base_sequence, ..Default::default() });
        assert_eq!(BatchHeader::parse(&batch).unwrap().last_sequence(), last);
    }
}

#[test]
fn iteration_stops_quietly_at_a_cut_batch_and_loudly_at_a_bad_one() {
    let batch = keyless(2, BatchOptions::default());
    let mut bytes = batch.repeat(3);
    for cut in 0..=bytes.len() {
        let mut found = batches(&bytes[..cut]);
        assert_eq!(found.by_ref().map(Result::unwrap).count(), cut / batch.len());
        assert_eq!(found.remainder().len(), cut % batch.len());
    }
    bytes[batch.len() + 16] = 1;
    assert_eq!(batches(&bytes).map(Result::err).collect::<Vec<_>>(), [None, Some(BatchError::Magic(1))]);
}

#[test]
fn the_scan_finds_the_largest_record() {
    let mut builder = BatchBuilder::new(BatchOptions { compression: Compression::Lz4, ..Default::default() });
    for size in [10, 1000, 20] {
        builder.push(Timestamp(1), None, Some(&vec![0; size]), &[]);
    }
    // Five fields of one byte, and two bytes for the value's length.
    assert_eq!(check_produced(&builder.finish()).unwrap().1.largest_record, 1007);
}
