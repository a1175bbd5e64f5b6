//! A whole batch in a borrowed buffer.

use std::fmt;
use std::ops::Deref;

use super::header::CHECKSUMMED;
use super::{BatchError, BatchHeader, Compression, HEADER_BYTES, MAX_INFLATED_BYTES, RecordIter};

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    header: BatchHeader,
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The first batch in `bytes`. Neither its checksum nor its records are verified.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Batch<'a>, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        Ok(Batch { header, bytes: bytes.get(..header.size()).ok_or(BatchError::Truncated)? })
    }

    /// A copy, which may be patched and then written before [`Batch::body`].
    pub fn header(&self) -> BatchHeader {
        self.header
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The records as they are stored.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }

    pub fn verify_checksum(&self) -> Result<(), BatchError> {
        let (stored, computed) = (self.crc(), crc_fast::crc32_iscsi(&self.bytes[CHECKSUMMED..]));
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }

    /// Compressed records are inflated into `scratch`, which is best kept for the next batch.
    pub fn records<'s>(&self, scratch: &'s mut Vec<u8>) -> Result<RecordIter<'s>, BatchError>
    where
        'a: 's,
    {
        Ok(RecordIter::new(self, self.compression().inflate(self.body(), scratch, MAX_INFLATED_BYTES)?))
    }

    /// The records of a compressed batch, for [`RecordIter::new`]; `None` if the body will do as it is.
    pub fn inflate(&self) -> Result<Option<Vec<u8>>, BatchError> {
        match self.compression() {
            Compression::None => Ok(None),
            compression => {
                compression.with_inflated(self.body(), MAX_INFLATED_BYTES, |plain| Ok(Some(plain.to_vec())))
            }
        }
    }
}

impl Deref for Batch<'_> {
    type Target = BatchHeader;

    fn deref(&self) -> &BatchHeader {
        &self.header
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.header.fmt(f)
    }
}

/// The batches in a buffer. A cut-off last batch, which a fetch may end with, is left out.
pub fn batches(bytes: &[u8]) -> Batches<'_> {
    Batches { remainder: bytes, failed: false }
}

#[derive(Clone, Debug)]
pub struct Batches<'a> {
    remainder: &'a [u8],
    failed: bool,
}

impl<'a> Batches<'a> {
    /// What follows the last batch that was returned.
    pub fn remainder(&self) -> &'a [u8] {
        self.remainder
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let batch = Batch::parse(self.remainder);
        match &batch {
            Ok(batch) => self.remainder = &self.remainder[batch.size()..],
            Err(BatchError::Truncated) => return None,
            Err(_) => self.failed = true,
        }
        Some(batch)
    }
}
