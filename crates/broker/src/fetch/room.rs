//! Filling one response.

use std::ops::Range;

use bytes::Bytes;
use kasen_log::{Aborted, Log, Slice};
use kasen_wire::records::batches;
use kasen_wire::{ErrorCode, Offset};

/// Each file range in a response holds a descriptor until it is sent, so further ones are copied.
const MAX_FILES_PER_RESPONSE: usize = 64;

/// What is left of one response's limits. Its first batch is returned whole, whatever they are.
pub struct Room {
    max_bytes: usize,
    bytes: usize,
    files: usize,
}

impl Room {
    pub fn new(max_bytes: usize) -> Room {
        Room { max_bytes, bytes: 0, files: 0 }
    }

    pub fn is_used(&self) -> bool {
        self.bytes > 0
    }

    pub async fn read(
        &mut self,
        log: &Log,
        range: Range<Offset>,
        max_bytes: usize,
    ) -> Result<Slice, ErrorCode> {
        let read = log.read(range.start, range.end, self.limit(max_bytes), !self.is_used()).await;
        self.take(read.map_err(|error| error.code())?)
    }

    pub(super) async fn read_committed(
        &mut self,
        log: &Log,
        range: Range<Offset>,
        max_bytes: usize,
    ) -> Result<(Slice, Vec<Aborted>), ErrorCode> {
        let read = log.read_committed(range.start, range.end, self.limit(max_bytes), !self.is_used()).await;
        let (slice, aborted) = read.map_err(|error| error.code())?;
        Ok((self.take(slice)?, aborted))
    }

    /// The first of `bytes`' batches, as many as fit.
    pub(super) fn take_batches(&mut self, bytes: &Bytes, max_bytes: usize) -> Slice {
        let (limit, mut length) = (self.limit(max_bytes), 0);
        for batch in batches(bytes).map_while(Result::ok) {
            if length + batch.size() > limit && (length > 0 || self.is_used()) {
                break;
            }
            length += batch.size();
        }
        self.bytes += length;
        bytes.slice(..length).into()
    }

    fn limit(&self, max_bytes: usize) -> usize {
        max_bytes.min(self.max_bytes.saturating_sub(self.bytes))
    }

    fn take(&mut self, slice: Slice) -> Result<Slice, ErrorCode> {
        let slice = match slice {
            // The log hands out a file range only if it is cached, so this read does not wait for the disk.
            Slice::File(range) if self.files == MAX_FILES_PER_RESPONSE => {
                Slice::Memory(range.read().map_err(|_| ErrorCode::KAFKA_STORAGE_ERROR)?.into())
            }
            slice => slice,
        };
        self.bytes += slice.len();
        self.files += usize::from(matches!(slice, Slice::File(_)));
        Ok(slice)
    }
}
