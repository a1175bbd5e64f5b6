//! The codecs that a batch's records may be compressed with.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use super::BatchError;

/// The most that the records of one batch may inflate to.
pub const MAX_INFLATED_BYTES: usize = 128 << 20;

/// A thread keeps its buffer for the next batch unless an unusual one made it larger than this.
const MAX_KEPT_BYTES: usize = 4 << 20;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    /// In the order of their ids.
    pub const ALL: [Compression; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    /// The plain records: `body` itself, or the start of `scratch`.
    pub(super) fn inflate<'a>(
        self,
        body: &'a [u8],
        scratch: &'a mut Vec<u8>,
        limit: usize,
    ) -> Result<&'a [u8], BatchError> {
        let inflate = match self {
            Self::None => return Ok(body),
            Self::Gzip => gzip::inflate,
            Self::Snappy => snappy::inflate,
            Self::Lz4 => lz4::inflate,
            Self::Zstd => zstd::inflate,
        };
        let mut output = Output { buffer: scratch, filled: 0, limit };
        match inflate(body, &mut output) {
            Ok(()) if output.filled <= limit => Ok(&output.buffer[..output.filled]),
            Ok(()) | Err(Failure::TooLarge) => Err(BatchError::InflatesTooFar),
            Err(Failure::Malformed) => Err(BatchError::Inflate(self)),
        }
    }

    /// Lends the plain records to `read`, from this thread's buffer.
    pub(super) fn with_inflated<T>(
        self,
        body: &[u8],
        limit: usize,
        read: impl FnOnce(&[u8]) -> Result<T, BatchError>,
    ) -> Result<T, BatchError> {
        let mut scratch = SCRATCH.take();
        let result = self.inflate(body, &mut scratch, limit).and_then(read);
        if scratch.len() <= MAX_KEPT_BYTES {
            SCRATCH.set(scratch);
        }
        result
    }

    /// Compresses what follows the first `kept` bytes.
    pub(super) fn deflate(self, bytes: Vec<u8>, kept: usize, level: Option<i32>) -> Vec<u8> {
        let deflate = match self {
            Self::None => return bytes,
            Self::Gzip => gzip::deflate,
            Self::Snappy => snappy::deflate,
            Self::Lz4 => lz4::deflate,
            Self::Zstd => zstd::deflate,
        };
        let mut out = bytes[..kept].to_vec();
        deflate(&bytes[kept..], level, &mut out).expect("compressing into memory cannot fail");
        out
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a compression type; use none, gzip, snappy, lz4 or zstd")]
pub struct UnknownCompression(String);

impl FromStr for Compression {
    type Err = UnknownCompression;

    /// Producers call no compression `none`, and topics call it `uncompressed`.
    fn from_str(text: &str) -> Result<Compression, UnknownCompression> {
        let name = if text == "uncompressed" { "none" } else { text };
        Self::ALL
            .into_iter()
            .find(|codec| codec.name() == name)
            .ok_or_else(|| UnknownCompression(text.to_owned()))
    }
}

enum Failure {
    Malformed,
    TooLarge,
}

/// Where a codec inflates to. The buffer never shrinks, so that a reused one is not zeroed again.
struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    filled: usize,
    limit: usize,
}

impl Output<'_> {
    fn room(&mut self) -> &mut [u8] {
        &mut self.buffer[self.filled..]
    }

    /// Makes room for exactly `bytes`.
    fn reserve(&mut self, bytes: usize) -> Result<&mut [u8], Failure> {
        if self.filled.saturating_add(bytes) > self.limit {
            return Err(Failure::TooLarge);
        }
        while self.room().len() < bytes {
            self.grow()?;
        }
        Ok(&mut self.room()[..bytes])
    }

    fn grow(&mut self) -> Result<(), Failure> {
        if self.buffer.len() > self.limit {
            return Err(Failure::TooLarge);
        }
        // One byte beyond the limit lets a codec tell reaching it from passing it.
        let size = (self.buffer.len() * 2).max(16 << 10).min(self.limit + 1);
        self.buffer.reserve_exact(size - self.buffer.len());
        self.buffer.resize(size, 0);
        Ok(())
    }
}
