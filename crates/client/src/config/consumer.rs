//! A consumer's settings.

use std::time::Duration;

use super::{require, require_countable, require_name, require_short};
use crate::{OffsetSpec, Result};

/// Where a consumer reads when it has no committed offset, or its position no longer exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetReset {
    /// From the oldest record.
    Earliest,
    /// From the next record to arrive.
    Latest,
    /// Nowhere: polling gives [`Error::NoPosition`](crate::Error::NoPosition).
    Fail,
}

/// A way to share partitions within a group. Both work in groups with Java consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignor {
    /// Splits each topic into runs, so that topics of equal width stay side by side. Every member gives
    /// up all its partitions during a rebalance.
    Range,
    /// Moves as few partitions as it can. If it is a member's only assignor, the member keeps reading the
    /// others during a rebalance.
    CooperativeSticky,
}

/// What a consumer sees of transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// Every record, whether its transaction is open, committed or aborted.
    ReadUncommitted,
    /// Committed records and those outside transactions, up to the oldest transaction that is still open.
    ReadCommitted,
}

impl Isolation {
    /// Where a partition ends for such a reader.
    pub fn end(self) -> OffsetSpec {
        match self {
            Isolation::ReadUncommitted => OffsetSpec::Latest,
            Isolation::ReadCommitted => OffsetSpec::LastStable,
        }
    }
}

/// How a consumer takes part in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// All members rejoin for each rebalance, and one of them assigns.
    Classic,
    /// The coordinator assigns, and disturbs only the members whose partitions move (KIP-848). It also sets
    /// the session timeout and the heartbeat interval.
    Consumer,
}

/// Settings for a [`Consumer`](crate::Consumer).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsumerConfig {
    /// `group.id`: needed to subscribe and to commit.
    pub group_id: Option<String>,
    /// `group.instance.id`: makes a static member, which can restart without a rebalance.
    pub group_instance_id: Option<String>,
    /// `partition.assignment.strategy`, in order of preference.
    pub assignors: Vec<Assignor>,
    /// `enable.auto.commit`: commits what earlier polls returned, at intervals, before giving up a
    /// partition, and on closing.
    pub auto_commit: bool,
    /// `auto.commit.interval.ms`.
    pub auto_commit_interval: Duration,
    /// `auto.offset.reset`.
    pub offset_reset: OffsetReset,
    /// `session.timeout.ms`: how long the group waits for a silent member.
    pub session_timeout: Duration,
    /// `heartbeat.interval.ms`: also how soon a member notices a rebalance.
    pub heartbeat_interval: Duration,
    /// `max.poll.interval.ms`: a member that goes this long without polling gives up its partitions.
    pub max_poll_interval: Duration,
    /// `max.poll.records`: the most records that one poll returns.
    pub max_poll_records: usize,
    /// `fetch.min.bytes`: how much a broker tries to gather before it answers.
    pub fetch_min_bytes: usize,
    /// `fetch.max.wait.ms`: how long it tries.
    pub fetch_max_wait: Duration,
    /// `fetch.max.bytes`: the limit on a response, unless its first batch is larger.
    pub fetch_max_bytes: usize,
    /// `max.partition.fetch.bytes`: the same for each partition.
    pub partition_max_bytes: usize,
    /// `client.rack`: lets a leader refer this consumer to a replica whose `broker.rack` is the same.
    pub rack: Option<String>,
    /// `isolation.level`.
    pub isolation: Isolation,
    /// `group.protocol`.
    pub group_protocol: GroupProtocol,
    /// `group.remote.assignor`: which of the coordinator's assignors to ask for, such as `uniform` or `range`.
    /// Only for [`GroupProtocol::Consumer`].
    pub remote_assignor: Option<String>,
}

impl Default for ConsumerConfig {
    fn default() -> ConsumerConfig {
        ConsumerConfig {
            group_id: None,
            group_instance_id: None,
            assignors: vec![Assignor::Range, Assignor::CooperativeSticky],
            auto_commit: true,
            auto_commit_interval: Duration::from_secs(5),
            offset_reset: OffsetReset::Latest,
            session_timeout: Duration::from_secs(45),
            heartbeat_interval: Duration::from_secs(3),
            max_poll_interval: Duration::from_secs(300),
            max_poll_records: 500,
            fetch_min_bytes: 1,
            fetch_max_wait: Duration::from_millis(500),
            fetch_max_bytes: 50 << 20,
            partition_max_bytes: 1 << 20,
            rack: None,
            isolation: Isolation::ReadUncommitted,
            group_protocol: GroupProtocol::Classic,
            remote_assignor: None,
        }
    }
}

impl ConsumerConfig {
    pub(crate) fn validate(&self) -> Result<()> {
        let names = [
            ("group.id", &self.group_id),
            ("group.instance.id", &self.group_instance_id),
            ("group.remote.assignor", &self.remote_assignor),
        ];
        for (key, name) in names {
            name.iter().try_for_each(|name| require_name(key, name))?;
        }
        self.validate_protocol()?;
        require_short("client.rack", self.rack.as_deref().unwrap_or_default())?;
        require(!self.assignors.is_empty(), "partition.assignment.strategy must name an assignor")?;
        require(self.max_poll_records > 0, "max.poll.records must be at least 1")?;
        require(
            !self.heartbeat_interval.is_zero() && self.heartbeat_interval < self.session_timeout,
            "heartbeat.interval.ms must be above 0 and below session.timeout.ms",
        )?;
        require(self.fetch_max_bytes <= 200 << 20, "fetch.max.bytes must be at most 209715200 (200 MiB)")?;
        require_countable(&[
            self.auto_commit_interval,
            self.session_timeout,
            self.max_poll_interval,
            self.fetch_max_wait,
        ])
    }

    /// Refuses the settings that only the other group protocol would obey.
    fn validate_protocol(&self) -> Result<()> {
        if self.group_protocol == GroupProtocol::Classic {
            return require(
                self.remote_assignor.is_none(),
                "group.remote.assignor needs group.protocol=consumer",
            );
        }
        let default = ConsumerConfig::default();
        let classic = [
            ("partition.assignment.strategy", self.assignors == default.assignors, "group.remote.assignor"),
            (
                "session.timeout.ms",
                self.session_timeout == default.session_timeout,
                "the group's consumer.session.timeout.ms",
            ),
            (
                "heartbeat.interval.ms",
                self.heartbeat_interval == default.heartbeat_interval,
                "the group's consumer.heartbeat.interval.ms",
            ),
        ];
        classic.into_iter().try_for_each(|(key, is_default, instead)| {
            require(
                is_default,
                &format!("{key} does not apply to group.protocol=consumer; set {instead} instead"),
            )
        })
    }
}
