//! Reading a frame without trusting any length in it.

use bytes::Bytes;

use super::Prefix;

/// A decoded message may take this much memory, plus [`MEMORY_PER_FRAME_BYTE`] for each byte of its frame.
const MEMORY_ALLOWANCE: usize = 16 << 20;
const MEMORY_PER_FRAME_BYTE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends before its last field")]
    Truncated,
    #[error("the message holds a variable-length integer of more than 32 bits")]
    Varint,
    #[error("the message holds null in a field that needs a value")]
    UnexpectedNull,
    #[error("the message holds a string of more than 32767 bytes, counting three for each that is not UTF-8")]
    StringTooLong,
    #[error("the size of a tagged field does not match its value")]
    TaggedSize,
    #[error("the message would need more memory than 16 MiB plus four times its size; send fewer items")]
    TooLarge,
    #[error("version {0} of the message is not supported")]
    UnsupportedVersion(i16),
}

/// A position in one frame.
#[derive(Debug)]
pub struct Decoder {
    frame: Bytes,
    position: usize,
    memory_left: usize,
}

impl Decoder {
    pub fn new(frame: Bytes) -> Decoder {
        let memory_left = frame.len().saturating_mul(MEMORY_PER_FRAME_BYTE).saturating_add(MEMORY_ALLOWANCE);
        Decoder { frame, position: 0, memory_left }
    }

    /// The bytes that have not been read yet.
    pub fn remaining(&self) -> &[u8] {
        &self.frame[self.position..]
    }

    pub(crate) fn take(&mut self, length: usize) -> Result<&[u8], DecodeError> {
        let bytes = self.frame[self.position..].get(..length).ok_or(DecodeError::Truncated)?;
        self.position += length;
        Ok(bytes)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = *self.remaining().first_chunk().ok_or(DecodeError::Truncated)?;
        self.position += N;
        Ok(bytes)
    }

    /// Takes bytes without copying them.
    pub(crate) fn share(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        self.take(length)?;
        Ok(self.frame.slice(self.position - length..self.position))
    }

    pub(crate) fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::Varint);
            }
        }
        Err(DecodeError::Varint)
    }

    fn nullable_length(&mut self, prefix: Prefix, flexible: bool) -> Result<Option<usize>, DecodeError> {
        let length = match prefix {
            Prefix::Presence => i64::from(i8::from_be_bytes(self.array()?)),
            _ if flexible => i64::from(self.varint()?) - 1,
            Prefix::Short => i64::from(i16::from_be_bytes(self.array()?)),
            Prefix::Long => i64::from(i32::from_be_bytes(self.array()?)),
        };
        Ok(usize::try_from(length).ok())
    }

    /// Consumes a null and says so, or moves to where the value's own encoding starts.
    pub(crate) fn null(&mut self, prefix: Prefix, flexible: bool) -> Result<bool, DecodeError> {
        let start = self.position;
        let null = self.nullable_length(prefix, flexible)?.is_none();
        if !null && prefix != Prefix::Presence {
            self.position = start;
        }
        Ok(null)
    }

    /// Reads a count of items that each take at least a byte here, and `item_bytes` in memory.
    pub(crate) fn length(
        &mut self,
        prefix: Prefix,
        flexible: bool,
        item_bytes: usize,
    ) -> Result<usize, DecodeError> {
        let length = self.nullable_length(prefix, flexible)?.ok_or(DecodeError::UnexpectedNull)?;
        if length > self.remaining().len() {
            return Err(DecodeError::Truncated);
        }
        let memory = length.saturating_mul(item_bytes);
        self.memory_left = self.memory_left.checked_sub(memory).ok_or(DecodeError::TooLarge)?;
        Ok(length)
    }
}
