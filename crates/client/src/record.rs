//! Records, on their way in and out.

use bytes::Bytes;
use kasen_wire::{Offset, Timestamp, TopicPartition};

/// A record to send. It only borrows its contents, which the producer copies straight into a batch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Where it goes.
    pub topic: &'a str,
    /// `None` leaves the choice to the [`Partitioner`](crate::Partitioner).
    pub partition: Option<i32>,
    /// `None` is the null key, which differs from an empty one.
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone, which deletes its key from a compacted topic.
    pub value: Option<&'a [u8]>,
    /// Kept in order. A name may repeat.
    pub headers: &'a [Header],
    /// `None` means the time of sending.
    pub timestamp: Option<Timestamp>,
}

impl<'a> Record<'a> {
    /// A record with a null key and a null value.
    pub fn new(topic: &'a str) -> Record<'a> {
        Record { topic, partition: None, key: None, value: None, headers: &[], timestamp: None }
    }

    /// Sets the key.
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Record<'a> {
        Record { key: Some(key.as_ref()), ..self }
    }

    /// Sets the value.
    pub fn value(self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Record<'a> {
        Record { value: Some(value.as_ref()), ..self }
    }

    /// Sets the headers.
    pub fn headers(self, headers: &'a [Header]) -> Record<'a> {
        Record { headers, ..self }
    }

    /// Chooses the partition.
    pub fn partition(self, partition: i32) -> Record<'a> {
        Record { partition: Some(partition), ..self }
    }

    /// Sets the timestamp.
    pub fn timestamp(self, timestamp: Timestamp) -> Record<'a> {
        Record { timestamp: Some(timestamp), ..self }
    }
}

/// A named value beside a record's key and value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// UTF-8 by convention, which not every producer keeps.
    pub key: Bytes,
    /// `None` is null.
    pub value: Option<Bytes>,
}

impl Header {
    /// A header whose value is not null.
    pub fn new(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Header {
        Header { key: key.into(), value: Some(value.into()) }
    }
}

/// A record that was read. Its bytes share the memory of the response that brought them, so copy
/// those that are kept for long.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerRecord {
    /// Where it is stored.
    pub partition: TopicPartition,
    /// Its place there.
    pub offset: Offset,
    /// The producer's time, or the broker's if the topic says so.
    pub timestamp: Timestamp,
    /// `None` is the null key.
    pub key: Option<Bytes>,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
    /// In the producer's order.
    pub headers: Vec<Header>,
}
