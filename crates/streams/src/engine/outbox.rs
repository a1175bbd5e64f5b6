//! Encoded records that wait to be sent.

use std::ops::Range;

use kasen_client::Header;

use crate::error::{Fault, Outcome};
use crate::topology::SinkId;

/// Stands for the task's changelog among the sinks.
pub(crate) const CHANGELOG: SinkId = SinkId::MAX;

#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    records: Vec<Slip>,
    /// The number of the step that is running, by which several lanes' records are put back in order.
    pub(super) step: u64,
}

struct Slip {
    step: u64,
    to: (SinkId, i32),
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    time: Option<i64>,
    headers: Vec<Header>,
}

pub(crate) struct Outgoing<'a> {
    pub(super) step: u64,
    pub sink: SinkId,
    pub partition: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// `None` is the time of sending.
    pub time: Option<i64>,
    pub headers: &'a [Header],
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.records.len() * size_of::<Slip>()
    }

    pub fn push(
        &mut self,
        to: (SinkId, i32),
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        time: Option<i64>,
        headers: Vec<Header>,
    ) {
        let [key, value] = [key, value].map(|part| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(part?);
            Some(start..self.bytes.len())
        });
        self.records.push(Slip { step: self.step, to, key, value, time, headers });
    }

    #[inline]
    pub fn records(&self) -> impl Iterator<Item = Outgoing<'_>> + Send {
        let part = |range: &Option<Range<usize>>| range.clone().map(|range| &self.bytes[range]);
        self.records.iter().map(move |Slip { step, to: (sink, partition), key, value, time, headers }| {
            Outgoing {
                step: *step,
                sink: *sink,
                partition: *partition,
                key: part(key),
                value: part(value),
                time: *time,
                headers,
            }
        })
    }

    pub fn clear(&mut self) {
        self.truncate((0, 0));
        // One record with very many results must not cost its memory for good.
        self.bytes.shrink_to(4 * super::OUTBOX_BYTES);
        self.records.shrink_to(4 * super::OUTBOX_BYTES / size_of::<Slip>());
    }

    pub(super) fn mark(&self) -> (usize, usize) {
        (self.bytes.len(), self.records.len())
    }

    pub(super) fn truncate(&mut self, (bytes, records): (usize, usize)) {
        self.bytes.truncate(bytes);
        self.records.truncate(records);
    }
}

/// A record that is encoded straight into an outbox: its key, then its value. What is not begun is null.
pub(crate) struct Draft<'a> {
    pub(super) outbox: &'a mut Outbox,
    pub(super) site: &'a super::Site,
    pub(super) headers: &'a [Header],
    pub(super) key: Option<usize>,
    pub(super) value: Option<usize>,
}

impl Draft<'_> {
    pub fn key(&mut self) -> &mut Vec<u8> {
        self.key = Some(self.outbox.bytes.len());
        &mut self.outbox.bytes
    }

    /// Before the value is begun.
    pub fn written_key(&self) -> Option<&[u8]> {
        self.key.map(|start| &self.outbox.bytes[start..])
    }

    pub fn value(&mut self) -> &mut Vec<u8> {
        self.value = Some(self.outbox.bytes.len());
        &mut self.outbox.bytes
    }

    /// Without a partition, it goes where all such records of this task do, and so keeps its order.
    pub fn send(self, sink: SinkId, partition: Option<i32>, time: i64) -> Outcome {
        let (end, job) = (self.outbox.bytes.len(), &self.site.job);

        check_size(
            "a record",
            end - self.key.or(self.value).unwrap_or(end) + header_bytes(self.headers),
            job.config.max_record_bytes,
        )?;
        self.outbox.records.push(Slip {
            step: self.outbox.step,
            to: (sink, partition.unwrap_or(self.site.partition % job.outputs[sink].partitions)),
            key: self.key.map(|start| start..self.value.unwrap_or(end)),
            value: self.value.map(|start| start..end),
            time: Some(time),
            headers: self.headers.to_vec(),
        });
        Ok(())
    }
}

/// With their lengths.
pub(super) fn header_bytes(headers: &[Header]) -> usize {
    headers.iter().map(|header| header.key.len() + header.value.as_ref().map_or(0, |it| it.len()) + 10).sum()
}

pub(super) fn check_size(what: &str, bytes: usize, limit: usize) -> Outcome {
    if bytes <= limit {
        return Ok(());
    }
    Err(Fault::Record(format!("{what} of {bytes} bytes exceeds max_record_bytes, which is {limit}").into()))
}
