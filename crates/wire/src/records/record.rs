//! Reading the records of a batch without copying them.

use std::fmt;

use super::varint::{read_bytes, read_count, read_long, read_nullable};
use super::{BatchError, BatchHeader, TimestampType};
use crate::{Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Meant to be UTF-8, though no broker checks that.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    #[inline(always)]
    fn read(input: &mut &'a [u8]) -> Option<Header<'a>> {
        Some(Header { key: read_bytes(input)?, value: read_nullable(input)? })
    }
}

/// A record's headers, which are known to be well formed.
#[derive(Clone, Copy, Default, Eq)]
pub struct Headers<'a> {
    count: usize,
    bytes: &'a [u8],
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        self.count = self.count.checked_sub(1)?;
        Header::read(&mut self.bytes)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// The bytes may differ, since a number can be written in more ways than one.
impl PartialEq for Headers<'_> {
    fn eq(&self, other: &Self) -> bool {
        Iterator::eq(*self, *other)
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}

/// A record as it is stored: relative to its batch.
pub(super) struct Stored<'a> {
    pub size: usize,
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: Headers<'a>,
}

impl<'a> Stored<'a> {
    /// Takes one record from `input`, checking every length in it.
    #[inline(always)]
    pub fn read(input: &mut &'a [u8]) -> Option<Stored<'a>> {
        let bytes = read_bytes(input)?;
        let (_attributes, mut rest) = bytes.split_first()?;
        let record = Stored {
            size: bytes.len(),
            timestamp_delta: read_long(&mut rest)?,
            offset_delta: read_count(&mut rest)?,
            key: read_nullable(&mut rest)?,
            value: read_nullable(&mut rest)?,
            headers: Headers { count: read_count(&mut rest)? as usize, bytes: rest },
        };
        for _ in 0..record.headers.count {
            Header::read(&mut rest)?;
        }
        rest.is_empty().then_some(record)
    }
}

/// The records of one batch. It ends after its first error.
#[derive(Clone, Debug)]
pub struct RecordIter<'a> {
    rest: &'a [u8],
    index: i32,
    count: i32,
    base_offset: Offset,
    last_offset_delta: i32,
    base_timestamp: Timestamp,
    log_append_time: Option<Timestamp>,
}

impl<'a> RecordIter<'a> {
    /// `plain` is the batch's body, inflated if it was compressed.
    pub fn new(header: &BatchHeader, plain: &'a [u8]) -> RecordIter<'a> {
        let stamped = header.timestamp_type() == TimestampType::LogAppendTime;
        RecordIter {
            rest: plain,
            index: 0,
            count: header.record_count(),
            base_offset: header.base_offset(),
            last_offset_delta: header.last_offset_delta(),
            base_timestamp: header.base_timestamp(),
            log_append_time: stamped.then(|| header.max_timestamp()),
        }
    }

    #[inline]
    fn read(&mut self) -> Result<Record<'a>, BatchError> {
        if self.index >= self.count || self.rest.is_empty() {
            return Err(BatchError::RecordCount(self.count));
        }
        let Stored { timestamp_delta, offset_delta, key, value, headers, .. } =
            Stored::read(&mut self.rest).ok_or(BatchError::Record(self.index))?;
        if offset_delta > self.last_offset_delta {
            return Err(BatchError::OffsetDelta(self.index));
        }
        self.index += 1;
        let created = Timestamp(self.base_timestamp.0.wrapping_add(timestamp_delta));
        let timestamp = self.log_append_time.unwrap_or(created);
        Ok(Record { offset: self.base_offset + i64::from(offset_delta), timestamp, key, value, headers })
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.index == self.count && self.rest.is_empty() {
            return None;
        }
        let record = self.read();
        if record.is_err() {
            (self.index, self.rest) = (self.count, &[]);
        }
        Some(record)
    }
}
