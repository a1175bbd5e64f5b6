//! What can go wrong, grouped by the caller's next move.

use kasen_wire::{ErrorCode, Offset, TopicPartition};

/// The result of a client call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed client call. Its text names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is invalid, or asks for something that this client cannot give.
    #[error("{0}")]
    Config(String),

    /// The call cannot succeed as it was made.
    #[error("{0}")]
    Usage(String),

    /// A broker could not be reached, or stopped answering.
    #[error("cannot talk to the broker at {address}: {reason}; check that it runs and listens there")]
    #[non_exhaustive]
    Connection {
        /// The broker's `host:port`.
        address: String,
        /// What happened.
        reason: String,
    },

    /// A login or a certificate was refused, or the listener wants another `security.protocol`.
    #[error("cannot authenticate with the broker at {address}: {reason}")]
    #[non_exhaustive]
    Authentication {
        /// The broker's `host:port`.
        address: String,
        /// What was refused, and why.
        reason: String,
    },

    /// The cluster answered with an error.
    #[error("{message} ({})", .code.name())]
    #[non_exhaustive]
    Broker {
        /// Kafka's code for it.
        code: ErrorCode,
        /// What was refused, and why.
        message: String,
    },

    /// A broker lacks a request that the call needs, or sent something that makes no sense.
    #[error("{0}")]
    Protocol(String),

    /// Retries ran out of time. A write may have taken effect nonetheless.
    #[error("{message}{}", .last.as_ref().map(|last| format!(": {last}")).unwrap_or_default())]
    #[non_exhaustive]
    TimedOut {
        /// Which limit was reached.
        message: String,
        /// Why the last attempt failed.
        last: Option<Box<Error>>,
    },

    /// A record is larger than the producer may send.
    #[error("a record of {bytes} bytes exceeds the producer's limit of {limit}; raise {setting}")]
    #[non_exhaustive]
    RecordTooLarge {
        /// The size of a batch that holds only this record.
        bytes: usize,
        /// The limit, in bytes.
        limit: usize,
        /// The Kafka key that sets the limit.
        setting: &'static str,
    },

    /// A fetched batch is damaged. The consumer stays in front of it until it seeks.
    #[error("the batch at offset {offset} of {partition} is damaged: {reason}; seek past it to go on")]
    #[non_exhaustive]
    DamagedBatch {
        /// Where the batch is stored.
        partition: TopicPartition,
        /// The first offset that could not be read.
        offset: Offset,
        /// What is wrong with it.
        reason: String,
    },

    /// There is nowhere to read from, and the reset policy is [`Fail`](crate::OffsetReset::Fail).
    #[error("{0} has no committed offset, or its position is out of range; seek, or set auto.offset.reset")]
    NoPosition(TopicPartition),

    /// The log lost records that the consumer had passed, and the reset policy is
    /// [`Fail`](crate::OffsetReset::Fail). The consumer stays where it is until it seeks.
    #[error(
        "{partition} has lost the records from offset {offset} on, and may hold others there now; seek, or set auto.offset.reset"
    )]
    #[non_exhaustive]
    Truncated {
        /// Whose log was cut.
        partition: TopicPartition,
        /// The first offset at which the log differs from what was read.
        offset: Offset,
    },

    /// A record was not delivered because its transaction was aborted first, for this reason.
    #[error("the record's transaction was aborted: {0}")]
    Aborted(Box<Error>),

    /// The producer or consumer was closed or dropped first.
    #[error("the client was closed")]
    Closed,
}

impl Error {
    /// Kafka's error code, if the cluster sent one, also for the last attempt before a timeout.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Error::Broker { code, .. } => Some(*code),
            Error::TimedOut { last, .. } => last.as_ref()?.code(),
            _ => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_retriable(&self) -> bool {
        match self {
            Error::Connection { .. } | Error::TimedOut { .. } => true,
            Error::Broker { code, .. } => code.is_retriable(),
            _ => false,
        }
    }

    /// Whether the cluster's ACLs forbid the call. The text names the resource.
    pub fn is_denied(&self) -> bool {
        self.code().and_then(denial).is_some()
    }

    /// Kafka calls a missing partition retriable, as the topic may be on its way, but usually the name is wrong.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_retriable() && self.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    /// The right broker was asked, and is only waiting for a transaction to end.
    pub(crate) fn awaits_markers(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::UNSTABLE_OFFSET_COMMIT))
    }

    /// Whether the request that failed so may still be on its way, or at work in a broker.
    pub(crate) fn leaves_doubt(&self) -> bool {
        self.code().is_none_or(|code| code == ErrorCode::REQUEST_TIMED_OUT)
    }

    /// The cluster's refusal for `subject`, such as "topic orders".
    pub(crate) fn refused(subject: impl std::fmt::Display, code: ErrorCode, detail: Option<&str>) -> Error {
        let message = match denial(code).or(detail.filter(|detail| !detail.is_empty())).or(meaning(code)) {
            Some(detail) => format!("{subject}: {}", detail.trim_end_matches('.')),
            None => format!("{subject}: refused by the broker"),
        };
        Error::Broker { code, message }
    }

    pub(crate) fn timed_out(message: String, last: Option<Error>) -> Error {
        Error::TimedOut { message, last: last.map(Box::new) }
    }

    pub(crate) fn unanswered(subject: impl std::fmt::Display) -> Error {
        Error::Protocol(format!("the broker's response leaves out {subject}"))
    }
}

/// Turns a response's error code into a result.
pub(crate) fn check(subject: impl std::fmt::Display, code: ErrorCode, detail: Option<&str>) -> Result<()> {
    if code.is_error() { Err(Error::refused(subject, code, detail)) } else { Ok(()) }
}

pub(crate) const TOPIC_DENIED: &str = "not allowed; this user needs an ACL on the topic";

/// Used in place of a broker's own words, which name no remedy, and in Kafka can be a dump of the request.
fn denial(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => TOPIC_DENIED,
        ErrorCode::GROUP_AUTHORIZATION_FAILED => "not allowed; this user needs an ACL on the group",
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => "not allowed; this user needs an ACL on the cluster",
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            "not allowed; this user needs an ACL on the transactional id"
        }
        _ => return None,
    })
}

/// Words for the errors that users meet and that brokers send without any.
fn meaning(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => "it does not exist; check the name, or create it",
        ErrorCode::INVALID_TOPIC_EXCEPTION => "use a name of up to 249 letters, digits, '.', '_' and '-'",
        ErrorCode::LEADER_NOT_AVAILABLE => "it has no leader; check that its brokers are running",
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
            "fewer replicas are in sync than min.insync.replicas asks for; check that its brokers are running"
        }
        ErrorCode::OFFSET_NOT_AVAILABLE => {
            "its new leader is waiting for followers; check that its brokers are running"
        }
        ErrorCode::MESSAGE_TOO_LARGE => "the batch is too large; raise the topic's max.message.bytes",
        ErrorCode::OFFSET_OUT_OF_RANGE => "the offset lies outside the partition",
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::TRANSACTIONAL_ID_NOT_FOUND => {
            "it does not exist; check the name"
        }
        ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION | ErrorCode::REBALANCE_IN_PROGRESS => {
            "this consumer is not a current member; poll to join"
        }
        ErrorCode::NON_EMPTY_GROUP => "it has members; stop them first",
        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => "the group is reading this topic; stop its members first",
        ErrorCode::FENCED_INSTANCE_ID => "another consumer took this group.instance.id; give each its own",
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            "its members share no assignor with this consumer; align partition.assignment.strategy"
        }
        ErrorCode::INVALID_SESSION_TIMEOUT => {
            "session.timeout.ms is outside the range that the broker allows"
        }
        ErrorCode::UNRELEASED_INSTANCE_ID => {
            "another consumer holds this group.instance.id; close it, or wait for its session to end"
        }
        ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
            "another producer took its place, or its transaction outlasted transaction.timeout.ms"
        }
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => "it has expired, or passed to another producer",
        ErrorCode::INVALID_TXN_STATE => {
            "the transaction is not open; it may have outlasted transaction.timeout.ms"
        }
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => {
            "transaction.timeout.ms is above the broker's transaction.max.timeout.ms"
        }
        ErrorCode::CONCURRENT_TRANSACTIONS => "its last transaction is still being ended",
        ErrorCode::UNSTABLE_OFFSET_COMMIT => "a transaction that is still open has an offset for it",
        ErrorCode::THROTTLING_QUOTA_EXCEEDED => {
            "too many partitions were changed; wait, or raise controller_mutation_rate"
        }
        ErrorCode::SECURITY_DISABLED => "the cluster checks no ACLs; set authorizer.class.name on its nodes",
        _ => return None,
    })
}
