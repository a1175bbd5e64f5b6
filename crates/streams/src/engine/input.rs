//! Records as they were read.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use kasen_client::Header;
use kasen_wire::records::{Batch, BatchError, BatchHeader, HEADER_BYTES, RecordIter};

use super::{NO_TIME, Site, check_time};
use crate::error::{Fault, Outcome};
use crate::topology::{Decoded, Graph, SourceId};

/// Records without a key go to a lane in runs of this many.
const RUN: usize = 64;

pub(crate) struct Input {
    pub source: SourceId,
    pub offset: i64,
    pub time: i64,
    pub headers: Box<[Header]>,
    /// Its whole batch. It is moved a few times, so it is kept small.
    bytes: Arc<Bytes>,
    key: Option<Range<u32>>,
    value: Option<Range<u32>>,
}

/// A batch's header, and its records without compression.
pub(crate) fn plain_records(bytes: &Bytes) -> Result<(BatchHeader, Bytes), BatchError> {
    let batch = Batch::parse(bytes)?;
    Ok((batch.header(), batch.inflate()?.map_or_else(|| bytes.slice(HEADER_BYTES..), Bytes::from)))
}

impl Input {
    pub fn new(
        source: SourceId,
        offset: i64,
        time: i64,
        parts: [Option<&[u8]>; 2],
        headers: Vec<Header>,
    ) -> Input {
        let bytes = Bytes::from(parts.map(Option::unwrap_or_default).concat());
        let (middle, end) = (parts[0].map_or(0, <[u8]>::len) as u32, bytes.len() as u32);
        Input {
            source,
            offset,
            time,
            headers: headers.into(),
            bytes: Arc::new(bytes),
            key: parts[0].map(|_| 0..middle),
            value: parts[1].map(|_| middle..end),
        }
    }

    /// Gives `take` a batch's records from offset `first` on.
    pub fn decode(
        source: SourceId,
        batch: &Bytes,
        first: i64,
        mut take: impl FnMut(Input),
    ) -> Result<(), BatchError> {
        let (header, bytes) = plain_records(batch)?;
        let bytes = Arc::new(bytes);
        let range = |part: &[u8]| {
            let start = (part.as_ptr().addr() - bytes.as_ptr().addr()) as u32;
            start..start + part.len() as u32
        };
        for record in RecordIter::new(&header, &bytes) {
            let record = record?;
            if record.offset.0 >= first {
                let share = |part| bytes.slice_ref(part);
                let headers = record
                    .headers
                    .map(|header| Header { key: share(header.key), value: header.value.map(share) });
                take(Input {
                    source,
                    offset: record.offset.0,
                    time: record.timestamp.0,
                    headers: if headers.len() == 0 { Box::default() } else { headers.collect() },
                    bytes: bytes.clone(),
                    key: record.key.map(range),
                    value: record.value.map(range),
                });
            }
        }
        Ok(())
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.part(&self.key)
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.part(&self.value)
    }

    fn part(&self, range: &Option<Range<u32>>) -> Option<&[u8]> {
        range.as_ref().map(|range| &self.bytes[range.start as usize..range.end as usize])
    }
}

/// An input whose time is known, or which has failed already.
pub(crate) struct Admitted {
    pub input: Input,
    pub decoded: Outcome<Option<Decoded>>,
}

impl Admitted {
    #[inline]
    pub fn new(graph: &Graph, mut input: Input) -> Admitted {
        let decoded = match &graph.sources[input.source].event_time {
            None => check_time(input.time).map(|_| None),
            Some(event_time) => contained(|| event_time(&input)).and_then(|(time, decoded)| {
                input.time = check_time(time)?;
                Ok(Some(decoded))
            }),
        };
        Admitted { input, decoded }
    }

    pub fn time(&self) -> i64 {
        if self.decoded.is_ok() { self.input.time } else { NO_TIME }
    }

    /// One whose key cannot be read fails in whichever lane it gets.
    pub(super) fn lane(&self, site: &Site, lanes: usize) -> usize {
        if lanes == 1 {
            return 0;
        }
        if self.input.key.is_none() {
            return self.input.offset as usize / RUN % lanes;
        }
        contained(|| (site.job.graph.sources[self.input.source].group)(&self.input))
            .map_or(0, |group| group.lane(lanes))
    }
}

/// A panic in the application's code fails one record.
#[inline]
pub(crate) fn contained<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let words = |panic: Box<dyn Any + Send>| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Fault::Record(format!("it panicked: {}", text.unwrap_or("without a message")).into())
    };
    catch_unwind(AssertUnwindSafe(work)).map_err(words)?
}
