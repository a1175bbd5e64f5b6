//! Writing a batch: for producers, for internal topics, and for compaction and recompression.

use super::header::Summary;
use super::varint::{self, MAX_INT_BYTES, MAX_LONG_BYTES};
use super::{BatchHeader, Compression, HEADER_BYTES, Header, Record, TimestampType};
use crate::{LeaderEpoch, Offset, ProducerId, Timestamp};

/// The part of a batch's header that does not follow from its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchOptions {
    pub base_offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub compression: Compression,
    /// For gzip and zstd; `None` is the codec's default. Snappy and lz4 have one level.
    pub level: Option<i32>,
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub transactional: bool,
    pub control: bool,
    /// Overrides the timestamp of every record.
    pub log_append_time: Option<Timestamp>,
    pub delete_horizon: Option<Timestamp>,
    /// What timestamps are relative to, unless a delete horizon takes its field. `None` is the first one.
    pub base_timestamp: Option<Timestamp>,
    /// `None` is that of the last record.
    pub last_offset_delta: Option<i32>,
    /// The maximum timestamp of a batch without records.
    pub empty_timestamp: Timestamp,
}

impl Default for BatchOptions {
    fn default() -> BatchOptions {
        BatchOptions {
            base_offset: Offset(0),
            leader_epoch: LeaderEpoch::NONE,
            compression: Compression::None,
            level: None,
            producer_id: ProducerId::NONE,
            producer_epoch: -1,
            base_sequence: -1,
            transactional: false,
            control: false,
            log_append_time: None,
            delete_horizon: None,
            base_timestamp: None,
            last_offset_delta: None,
            empty_timestamp: Timestamp::NONE,
        }
    }
}

impl BatchOptions {
    /// For a batch that takes the place of another: it spans the same offsets and sequences, whichever
    /// records it keeps, and none of them grows.
    pub fn like(header: &BatchHeader) -> BatchOptions {
        let stamped = header.timestamp_type() == TimestampType::LogAppendTime;
        BatchOptions {
            base_offset: header.base_offset(),
            leader_epoch: header.leader_epoch(),
            compression: header.compression(),
            level: None,
            producer_id: header.producer_id(),
            producer_epoch: header.producer_epoch(),
            base_sequence: header.base_sequence(),
            transactional: header.is_transactional(),
            control: header.is_control(),
            log_append_time: stamped.then(|| header.max_timestamp()),
            delete_horizon: header.delete_horizon(),
            base_timestamp: Some(header.base_timestamp()),
            last_offset_delta: Some(header.last_offset_delta()),
            empty_timestamp: header.max_timestamp(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct BatchBuilder {
    /// Records are written relative to `base_offset`, `delete_horizon` and `base_timestamp`, so those must
    /// not change after the first record. The others may.
    pub options: BatchOptions,
    /// Room for the header, then the records.
    bytes: Vec<u8>,
    record_count: i32,
    last_offset_delta: i32,
    first_timestamp: Timestamp,
    max_timestamp: Timestamp,
}

impl BatchBuilder {
    pub fn new(options: BatchOptions) -> BatchBuilder {
        BatchBuilder::with_capacity(options, 256)
    }

    pub fn with_capacity(options: BatchOptions, capacity: usize) -> BatchBuilder {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.resize(HEADER_BYTES, 0);
        BatchBuilder {
            options,
            bytes,
            record_count: 0,
            last_offset_delta: -1,
            first_timestamp: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
        }
    }

    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    /// The size of the batch before compression.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The most that [`BatchBuilder::push`] can add to the size.
    #[inline]
    pub fn size_bound(key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) -> usize {
        MAX_INT_BYTES + 1 + MAX_LONG_BYTES + MAX_INT_BYTES + payload_size(key, value, headers.iter().copied())
    }

    /// Adds a record at the next offset.
    pub fn push(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
    ) {
        self.write(self.last_offset_delta + 1, timestamp, key, value, headers.iter().copied());
    }

    /// Adds a record at its own offset.
    ///
    /// # Panics
    /// If that offset is below the base offset or more than `i32::MAX` above it.
    pub fn push_record(&mut self, record: &Record) {
        let delta = i32::try_from(record.offset - self.options.base_offset).ok().filter(|delta| *delta >= 0);
        let delta = delta.expect("a record's offset must be within reach of its batch's base offset");
        // The append time hides the record's own, so the shortest delta will do.
        let hidden = self.options.log_append_time.and(self.given_base_timestamp());
        self.write(delta, hidden.unwrap_or(record.timestamp), record.key, record.value, record.headers);
    }

    #[inline]
    fn write<'a>(
        &mut self,
        offset_delta: i32,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = Header<'a>> + Clone,
    ) {
        if self.is_empty() {
            self.first_timestamp = timestamp;
        }
        self.record_count += 1;
        self.last_offset_delta = offset_delta;
        self.max_timestamp = self.max_timestamp.max(timestamp);

        let timestamp_delta = timestamp.0.wrapping_sub(self.base_timestamp().0);
        let deltas_size = varint::size(timestamp_delta) + varint::size(offset_delta.into());
        let size = 1 + deltas_size + payload_size(key, value, headers.clone());
        let out = &mut self.bytes;
        out.reserve(MAX_INT_BYTES + size);
        varint::write(out, size as i64);
        out.push(0); // Records have no attributes yet.
        varint::write(out, timestamp_delta);
        varint::write(out, offset_delta.into());
        varint::write_nullable(out, key);
        varint::write_nullable(out, value);
        varint::write(out, headers.len() as i64);
        for header in headers {
            varint::write_nullable(out, Some(header.key));
            varint::write_nullable(out, header.value);
        }
    }

    fn given_base_timestamp(&self) -> Option<Timestamp> {
        self.options.delete_horizon.or(self.options.base_timestamp)
    }

    fn base_timestamp(&self) -> Timestamp {
        self.given_base_timestamp().unwrap_or(self.first_timestamp)
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.is_empty() {
            self.options.compression = Compression::None;
            self.options.base_timestamp = None;
            self.max_timestamp = self.options.empty_timestamp;
        }
        let summary = Summary {
            record_count: self.record_count,
            last_offset_delta: self.options.last_offset_delta.unwrap_or(self.last_offset_delta.max(0)),
            base_timestamp: self.base_timestamp(),
            max_timestamp: self.options.log_append_time.unwrap_or(self.max_timestamp),
        };
        let mut batch = self.options.compression.deflate(self.bytes, HEADER_BYTES, self.options.level);
        let (room, body) = batch.split_at_mut(HEADER_BYTES);
        let mut header = BatchHeader::new(&self.options, &summary, body.len());
        header.set_checksum(body);
        room.copy_from_slice(header.as_bytes());
        batch
    }
}

#[inline]
fn payload_size<'a>(
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl ExactSizeIterator<Item = Header<'a>>,
) -> usize {
    let fixed =
        varint::size_nullable(key) + varint::size_nullable(value) + varint::size(headers.len() as i64);
    headers.fold(fixed, |size, header| {
        size + varint::size_nullable(Some(header.key)) + varint::size_nullable(header.value)
    })
}
