//! What can go wrong with the bucket.

use std::sync::Arc;

use kasen_log::LogError;
use kasen_store::{Fault, StoreError};
use kasen_wire::{ErrorCode, Offset};

#[derive(Clone, Debug, thiserror::Error)]
pub enum TierError {
    #[error(transparent)]
    Store(#[from] StoreError),

    #[error(
        "the object {object} is damaged: {cause}; put back a sound copy, or give up its records with \
         DeleteRecords"
    )]
    Damaged { object: Arc<str>, cause: String },

    #[error("the object {object} has format version {version}, which a later Kasen wrote; upgrade this node")]
    Newer { object: Arc<str>, version: u16 },

    #[error("cannot read the local log for an upload: {0}")]
    Log(Arc<LogError>),

    #[error("refusing to store the records from offset {offset} in {home}: {cause}")]
    Unfit { home: Arc<str>, offset: Offset, cause: String },
}

impl From<LogError> for TierError {
    fn from(error: LogError) -> TierError {
        TierError::Log(Arc::new(error))
    }
}

impl TierError {
    pub(crate) fn damaged(object: &str, cause: impl ToString) -> TierError {
        TierError::Damaged { object: object.into(), cause: cause.to_string() }
    }

    /// The object may have been collected, if the manifest that named it is no longer the newest.
    pub fn is_missing(&self) -> bool {
        matches!(self, TierError::Store(error) if error.kind == Fault::Missing)
    }

    /// Whether the fault lies with one object, so that asking again will not help.
    pub fn is_loss(&self) -> bool {
        self.is_missing() || matches!(self, TierError::Damaged { .. })
    }

    /// Clients retry it, and never take it for a reason to skip records.
    pub fn code(&self) -> ErrorCode {
        ErrorCode::KAFKA_STORAGE_ERROR
    }
}
