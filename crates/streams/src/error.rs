//! What can go wrong, grouped by who must act.

use std::fmt;

use kasen_client::{ErrorCode, Offset, TopicPartition, TransactionError};

/// Any error of the application's own code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a call to this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an application does not start, or has stopped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is invalid, or the call cannot succeed as it was made.
    #[error("{0}")]
    Config(String),

    /// The operators do not fit each other, or their topics.
    #[error("{0}")]
    Topology(String),

    /// The stored state was written by a topology, or a version, that this one would misread.
    #[error("{0}")]
    Incompatible(String),

    /// A record could not be decoded or processed, and [`OnError::Stop`](crate::OnError::Stop) applies.
    #[error("{0}; mend the operator, move the group's offset past the record, or set on_error")]
    Record(Box<RecordError>),

    /// Records or state that the application needs are no longer in the cluster.
    #[error("{0}")]
    Lost(String),

    /// State that is kept in memory has outgrown the budget.
    #[error(
        "the state has outgrown the memory budget of {0} bytes; raise memory_budget, or use Storage::Disk"
    )]
    MemoryBudget(usize),

    /// The state directory cannot be used, even after its contents were discarded.
    #[error("cannot use the local state: {0}; check the state directory's disk")]
    LocalState(String),

    /// A snapshot or a savepoint cannot be read or written.
    #[error("{0}")]
    Snapshot(String),

    /// The call may succeed later.
    #[error("{0}")]
    Unavailable(String),

    /// The cluster refused something, or could not be reached.
    #[error(transparent)]
    Client(#[from] kasen_client::Error),

    /// The cluster refused a transaction.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
}

impl Error {
    /// Whether starting over from the last commit may mend it.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Error::Client(error) => error.is_retriable(),
            // Apache Kafka's coordinator answers so when its own write fails, as it does after a long pause.
            Error::Transaction(TransactionError::Rejected(error) | TransactionError::Fatal(error)) => {
                error.is_retriable() || error.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR)
            }
            Error::Transaction(_) | Error::Unavailable(_) => true,
            _ => false,
        }
    }
}

impl From<fjall::Error> for Error {
    fn from(error: fjall::Error) -> Error {
        Error::LocalState(match error {
            fjall::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        })
    }
}

/// A record that failed, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordError {
    /// The name of the operator that failed.
    pub operator: String,
    /// Where the record is stored. For a timer, the first input of its task.
    pub partition: TopicPartition,
    /// `None` if it was a timer that failed, or a window that was closing.
    pub offset: Option<Offset>,
    /// The error's text, or the panic's.
    pub cause: String,
    /// Whether the record was processed all the same: see [`report::warn`](crate::report::warn).
    pub is_warning: bool,
}

impl fmt::Display for RecordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RecordError { operator, partition: TopicPartition { topic, partition }, offset, cause, .. } =
            self;
        match offset {
            Some(offset) => write!(f, "{operator} failed on offset {offset} of")?,
            None => write!(f, "{operator} failed on a timer of")?,
        }
        write!(f, " topic {topic}, partition {partition}: {cause}")
    }
}

/// Why an operator did not finish.
#[derive(Debug)]
pub(crate) enum Fault {
    /// It is the record's, or the application's, and `OnError` decides.
    Record(BoxError),
    /// Skipping the record would not help.
    Task(Box<Error>),
}

pub(crate) type Outcome<T = ()> = Result<T, Fault>;

impl From<BoxError> for Fault {
    /// A processor passes on the library's errors among its own.
    fn from(error: BoxError) -> Fault {
        error.downcast().map_or_else(Fault::Record, Fault::Task)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Task(Box::new(error))
    }
}

impl Fault {
    pub fn into_boxed(self) -> BoxError {
        match self {
            Fault::Record(error) => error,
            Fault::Task(error) => error,
        }
    }

    /// For a caller that has no record to blame.
    pub fn into_error(self) -> Error {
        match self {
            Fault::Record(error) => Error::Config(error.to_string()),
            Fault::Task(error) => *error,
        }
    }
}
