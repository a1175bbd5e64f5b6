//! What can go wrong, and the Kafka error code for each.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use kasen_wire::records::BatchError;
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId};

use crate::ClusterIdentity;

/// Why a directory cannot be used. Each reads as one line with cause and remedy.
#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error(
        "the data directory {0} is locked by another process; stop that process or choose another \
         directory with log.dirs"
    )]
    Locked(PathBuf),

    #[error(
        "the data directory {0} belongs to Apache Kafka and was left untouched; choose an empty \
         directory with log.dirs"
    )]
    ApacheKafka(PathBuf),

    #[error(
        "{path} was written by a newer version of Kasen (format {version}) and was left untouched; run \
         that version or choose another directory with log.dirs"
    )]
    Newer { path: PathBuf, version: u16 },

    #[error(
        "{0} is missing or damaged, so the owner of the data beside it is unknown; restore the file or \
         choose another directory with log.dirs"
    )]
    Unidentified(PathBuf),

    #[error(
        "the data directory {path} belongs to node {owner}, but this is node {node_id}; set \
         node.id={owner} or choose another directory with log.dirs"
    )]
    OtherNode { path: PathBuf, owner: NodeId, node_id: NodeId },

    #[error(
        "the data directory {path} belongs to cluster {owner}, not to {cluster}; restore that cluster's \
         metadata or choose another directory with log.dirs"
    )]
    OtherCluster { path: PathBuf, owner: ClusterIdentity, cluster: ClusterIdentity },

    #[error(
        "the data directory {0} was removed or unmounted; mount it again, or restart the node without it"
    )]
    Vanished(PathBuf),

    #[error(
        "cannot use the data directory {path}: {cause}; check its permissions and free space, or choose \
         another directory with log.dirs"
    )]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    #[error("offset {offset} is outside the log, which runs from {start} to {end}")]
    OutOfRange { offset: Offset, start: Offset, end: Offset },

    #[error(
        "{path} is corrupt at byte {position}, which holds offsets {first} to {last}; restore the file, \
         or move past the damage by seeking or deleting records"
    )]
    Corrupt { path: PathBuf, position: u64, first: Offset, last: Offset },

    #[error("the volume that holds {0} is full; free space there, delete topics or lower their retention")]
    DiskFull(PathBuf),

    #[error("cannot {action} {path}: {cause}; check the disk")]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },

    #[error("the disk lost unflushed records of {0}; check the disk, then restart the node to cut them off")]
    Lost(PathBuf),

    #[error("{0} appeared while the node was running and was left untouched; restart the node to load it")]
    Occupied(PathBuf),

    #[error("{path} was written by a newer version of Kasen (format {version}); run that version")]
    Newer { path: PathBuf, version: u16 },

    #[error("what came from the bucket does not fit the log: {0}")]
    Unfit(&'static str),

    #[error("the records were truncated, because the partition has another leader")]
    Truncated,

    #[error("the log was closed or deleted")]
    Closed,
}

impl LogError {
    pub fn code(&self) -> ErrorCode {
        match self {
            LogError::OutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
            LogError::Corrupt { .. } => ErrorCode::CORRUPT_MESSAGE,
            LogError::DiskFull(_)
            | LogError::Io { .. }
            | LogError::Lost(_)
            | LogError::Occupied(_)
            | LogError::Unfit(_)
            | LogError::Newer { .. } => ErrorCode::KAFKA_STORAGE_ERROR,
            LogError::Truncated | LogError::Closed => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        }
    }
}

/// Why one record made its batch unacceptable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    pub index: i32,
    pub message: String,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum AppendError {
    #[error(transparent)]
    Malformed(#[from] BatchError),

    #[error(
        "a batch of {size} bytes exceeds the topic's limit of {limit}; send smaller batches or raise \
         max.message.bytes"
    )]
    TooLarge { size: usize, limit: usize },

    #[error(
        "a batch of {size} bytes does not fit a segment of {limit}; send smaller batches or raise \
         segment.bytes"
    )]
    LargerThanSegment { size: usize, limit: u64 },

    #[error(
        "a compressed record inflates to {size} bytes, over the topic's limit of {limit}; send smaller \
         records or raise max.decompressed.message.bytes"
    )]
    InflatesTooFar { size: usize, limit: usize },

    #[error("the batch was refused: {}", records.first().map_or("", |record| &record.message))]
    Records { code: ErrorCode, records: Vec<RecordError> },

    #[error("the batch is transactional, but its producer has no transaction open on this partition")]
    NoTransaction,

    #[error("producer {0} has a transaction open on this partition, so its batches must be transactional")]
    OutsideTransaction(ProducerId),

    #[error("the partition's leader changed while the transaction was being verified; send the batch again")]
    LeaderChanged,

    #[error(
        "the transaction that an earlier epoch of producer {producer} began at offset {first_offset} has \
         not ended yet; send the batch again"
    )]
    EarlierTransaction { producer: ProducerId, first_offset: Offset },

    #[error(
        "the partition has {limit} transactions open; send the batch again when one has ended, or spread \
         the producers over more partitions"
    )]
    TooManyTransactions { limit: usize },

    #[error("the marker comes from coordinator epoch {epoch}, which epoch {current} has replaced")]
    StaleCoordinator { epoch: i32, current: i32 },

    #[error("the marker is late: producer {producer} has begun its next transaction, in epoch {epoch}")]
    LateMarker { producer: ProducerId, epoch: i16 },

    #[error("producer {producer} sent epoch {epoch}, which epoch {current} has replaced")]
    StaleEpoch { producer: ProducerId, epoch: i16, current: i16 },

    #[error("producer {producer} sent sequence {sequence} where {expected} was expected")]
    OutOfSequence { producer: ProducerId, sequence: i32, expected: i32 },

    #[error("a replicated batch starts at offset {offset}, below the log's end of {end}")]
    Overlap { offset: Offset, end: Offset },

    #[error(
        "the replicated batch at offset {offset} has leader epoch {epoch}, which is not between {min} and {max}"
    )]
    UnexpectedEpoch { offset: Offset, epoch: LeaderEpoch, min: LeaderEpoch, max: LeaderEpoch },

    #[error(transparent)]
    Log(#[from] LogError),
}

impl AppendError {
    pub fn code(&self) -> ErrorCode {
        match self {
            AppendError::Malformed(error) => error.code(),
            AppendError::TooLarge { .. } => ErrorCode::MESSAGE_TOO_LARGE,
            AppendError::LargerThanSegment { .. } => ErrorCode::RECORD_LIST_TOO_LARGE,
            AppendError::InflatesTooFar { .. } => ErrorCode::INVALID_RECORD,
            AppendError::Records { code, .. } => *code,
            AppendError::NoTransaction | AppendError::OutsideTransaction(_) => ErrorCode::INVALID_TXN_STATE,
            AppendError::LeaderChanged => ErrorCode::NOT_LEADER_OR_FOLLOWER,
            AppendError::EarlierTransaction { .. } | AppendError::TooManyTransactions { .. } => {
                ErrorCode::CONCURRENT_TRANSACTIONS
            }
            AppendError::StaleCoordinator { .. } => ErrorCode::TRANSACTION_COORDINATOR_FENCED,
            AppendError::StaleEpoch { .. } | AppendError::LateMarker { .. } => {
                ErrorCode::INVALID_PRODUCER_EPOCH
            }
            AppendError::OutOfSequence { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            AppendError::Overlap { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
            AppendError::UnexpectedEpoch { .. } => ErrorCode::FENCED_LEADER_EPOCH,
            AppendError::Log(error) => error.code(),
        }
    }

    pub fn record_errors(&self) -> &[RecordError] {
        match self {
            AppendError::Records { records, .. } => records,
            _ => &[],
        }
    }
}

impl From<LogError> for ApiError {
    fn from(error: LogError) -> ApiError {
        ApiError::new(error.code(), error.to_string())
    }
}

impl From<AppendError> for ApiError {
    fn from(error: AppendError) -> ApiError {
        ApiError::new(error.code(), error.to_string())
    }
}
