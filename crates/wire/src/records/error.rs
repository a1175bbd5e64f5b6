//! What can be wrong with a batch.

use super::{Compression, MAX_INFLATED_BYTES};
use crate::{ApiError, ErrorCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the record batch is incomplete")]
    Truncated,
    #[error("the record batch gives its length as {0} bytes, which is less than its header")]
    Length(i32),
    #[error("the record batch has message format {0}, but only format 2 (Kafka 0.11 and later) is supported")]
    Magic(i8),
    #[error("the record batch is corrupt: its checksum is {computed:#010x}, but should be {stored:#010x}")]
    Checksum { stored: u32, computed: u32 },
    #[error("the record batch names compression type {0}, which does not exist")]
    UnknownCompression(u8),
    #[error("the records are not valid {0} data")]
    Inflate(Compression),
    #[error("the record batch inflates to more than {MAX_INFLATED_BYTES} bytes; send smaller batches")]
    InflatesTooFar,
    #[error("record {0} of the batch is malformed")]
    Record(i32),
    #[error("the record batch claims {0} records, which does not match its contents or its offsets")]
    RecordCount(i32),
    #[error("the offset of record {0} of the batch is out of order")]
    OffsetDelta(i32),
    #[error("the record batch has impossible offsets")]
    Offsets,
    #[error("a produced batch must have base offset 0, not {0}")]
    BaseOffset(i64),
    #[error("a produce request may carry only one record batch for each partition")]
    SecondBatch,
    #[error("clients may not write control records")]
    Control,
    #[error("a batch with a producer id needs a sequence number of at least 0, not {0}")]
    Sequence(i32),
    #[error(
        "a producer may not set the timestamp type to LogAppendTime; set message.timestamp.type on the topic"
    )]
    LogAppendTime,
}

impl BatchError {
    /// The code with which a broker refuses such a batch.
    pub fn code(&self) -> ErrorCode {
        match self {
            BatchError::Length(_) | BatchError::Magic(..0 | 3..) | BatchError::Checksum { .. } => {
                ErrorCode::CORRUPT_MESSAGE
            }
            BatchError::InflatesTooFar => ErrorCode::MESSAGE_TOO_LARGE,
            BatchError::LogAppendTime => ErrorCode::INVALID_TIMESTAMP,
            _ => ErrorCode::INVALID_RECORD,
        }
    }
}

impl From<BatchError> for ApiError {
    fn from(error: BatchError) -> ApiError {
        ApiError::new(error.code(), error.to_string())
    }
}
