//! Settings. Each field names the Kafka key that sets it, whose meaning and default it has.

mod properties;
mod references;
mod sasl;
mod security;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use kasen_wire::records::Compression;

pub use properties::Config;
pub use sasl::Sasl;
pub use tls::Tls;

use crate::{Error, Murmur2, OffsetSpec, Partitioner, Result};

/// The longest time that Kafka's protocol can carry, about 24 days.
pub(crate) const MAX_DURATION: Duration = Duration::from_millis(i32::MAX as u64);

/// Brokers remember this many of a producer's batches, and cannot recognise a retry of an older one.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

/// Settings for a [`Client`](crate::Client) and everything made from it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// `bootstrap.servers`: the `host:port` of some brokers, from which the others are learned.
    pub bootstrap_servers: Vec<String>,
    /// `client.id`: the name in brokers' logs and group descriptions.
    pub client_id: String,
    /// `socket.connection.setup.timeout.ms`: how long a broker may take to accept a connection.
    pub connect_timeout: Duration,
    /// `request.timeout.ms`: how long a broker may take to answer.
    pub request_timeout: Duration,
    /// `default.api.timeout.ms`: how long admin calls, commits and look-ups keep retrying.
    pub api_timeout: Duration,
    /// `retry.backoff.ms`: the pause after a first failure, which then doubles.
    pub retry_backoff: Duration,
    /// `retry.backoff.max.ms`: where that doubling stops.
    pub retry_backoff_max: Duration,
    /// `metadata.max.age.ms`: how soon added partitions are noticed.
    pub metadata_max_age: Duration,
    /// `send.buffer.bytes`: the size of each socket's buffer. Unlike in Java, the default leaves it to the kernel.
    pub send_buffer_bytes: Option<usize>,
    /// `receive.buffer.bytes`: the same for receiving.
    pub receive_buffer_bytes: Option<usize>,
    /// `ssl.*`, where `security.protocol` is `SSL` or `SASL_SSL`. Without it, nothing is encrypted.
    pub tls: Option<Tls>,
    /// `sasl.*`, where `security.protocol` is `SASL_SSL` or `SASL_PLAINTEXT`.
    pub sasl: Option<Sasl>,
}

impl ClientConfig {
    /// The defaults, for a comma-separated list of `host:port`.
    pub fn new(bootstrap_servers: &str) -> ClientConfig {
        ClientConfig {
            bootstrap_servers: list(bootstrap_servers).map(str::to_owned).collect(),
            client_id: env!("CARGO_PKG_NAME").into(),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            api_timeout: Duration::from_secs(60),
            retry_backoff: Duration::from_millis(100),
            retry_backoff_max: Duration::from_secs(1),
            metadata_max_age: Duration::from_secs(300),
            send_buffer_bytes: None,
            receive_buffer_bytes: None,
            tls: None,
            sasl: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(
            !self.bootstrap_servers.is_empty(),
            "bootstrap.servers is empty; name a broker as HOST:PORT",
        )?;
        require_short("client.id", &self.client_id)?;
        security::validate(self)?;
        require_countable(&[
            self.connect_timeout,
            self.request_timeout,
            self.api_timeout,
            self.retry_backoff,
            self.retry_backoff_max,
            self.metadata_max_age,
        ])
    }
}

impl Default for ClientConfig {
    fn default() -> ClientConfig {
        ClientConfig::new("localhost:9092")
    }
}

/// What a broker waits for before it confirms a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// Nothing is confirmed: a record counts as delivered once it is written to the socket.
    None,
    /// The leader has the batch.
    Leader,
    /// Every in-sync replica has the batch.
    All,
}

/// Settings for a [`Producer`](crate::Producer) or a [`TransactionalProducer`](crate::TransactionalProducer).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProducerConfig {
    /// `acks`.
    pub acks: Acks,
    /// `enable.idempotence`: retries neither repeat nor reorder records. Needs [`Acks::All`].
    pub idempotent: bool,
    /// `compression.type`.
    pub compression: Compression,
    /// `linger.ms`: how long a batch that is not full waits for more records.
    pub linger: Duration,
    /// `batch.size`: the size of a full batch, before compression.
    pub batch_bytes: usize,
    /// `buffer.memory`: how many bytes may await confirmation before `send` waits. Batches grow by doubling,
    /// so they can take up to twice that in memory.
    pub buffer_bytes: usize,
    /// `max.request.size`: the limit on the batches in one request, and so on one record.
    pub max_request_bytes: usize,
    /// `max.in.flight.requests.per.connection`: at most 5 with idempotence.
    pub max_in_flight: usize,
    /// `max.block.ms`: how long `send` waits for metadata and buffer space.
    pub max_block: Duration,
    /// `delivery.timeout.ms`: how long a batch is retried.
    pub delivery_timeout: Duration,
    /// `retries`: how often a batch is retried within that time.
    pub retries: u32,
    /// Places the records that name no partition.
    pub partitioner: Arc<dyn Partitioner>,
    /// `transactional.id`: names a [`TransactionalProducer`](crate::TransactionalProducer) across restarts.
    pub transactional_id: Option<String>,
    /// `transaction.timeout.ms`: how long a transaction may stay open before its coordinator aborts it.
    pub transaction_timeout: Duration,
    /// 2 follows the protocol of KIP-890 where the cluster has finalized it, and 1 always the older one.
    pub max_transaction_version: i16,
}

impl Default for ProducerConfig {
    fn default() -> ProducerConfig {
        ProducerConfig {
            acks: Acks::All,
            idempotent: true,
            compression: Compression::None,
            linger: Duration::from_millis(5),
            batch_bytes: 16 << 10,
            buffer_bytes: 32 << 20,
            max_request_bytes: 1 << 20,
            max_in_flight: MAX_IDEMPOTENT_IN_FLIGHT,
            max_block: Duration::from_secs(60),
            delivery_timeout: Duration::from_secs(120),
            retries: u32::MAX,
            partitioner: Arc::new(Murmur2),
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            max_transaction_version: 2,
        }
    }
}

impl ProducerConfig {
    fn allows_idempotence(&self) -> bool {
        self.acks == Acks::All && self.max_in_flight <= MAX_IDEMPOTENT_IN_FLIGHT && self.retries > 0
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(
            !self.idempotent || self.allows_idempotence(),
            "idempotence needs acks=all, retries, and at most 5 requests in flight; change those, or set \
             enable.idempotence=false",
        )?;
        require(self.max_in_flight > 0, "max.in.flight.requests.per.connection must be at least 1")?;
        require(self.delivery_timeout > self.linger, "delivery.timeout.ms must be longer than linger.ms")?;
        if let Some(id) = &self.transactional_id {
            require_name("transactional.id", id)?;
            require(
                self.idempotent,
                "transactions need idempotence; leave enable.idempotence and acks at their defaults",
            )?;
            require(self.transaction_timeout.as_millis() > 0, "transaction.timeout.ms must be at least 1")?;
            require(
                (1..=2).contains(&self.max_transaction_version),
                "max_transaction_version must be 1 or 2",
            )?;
        }
        require_countable(&[self.max_block, self.delivery_timeout, self.transaction_timeout])
    }
}

/// Where a consumer reads when it has no committed offset, or its position no longer exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetReset {
    /// From the oldest record.
    Earliest,
    /// From the next record to arrive.
    Latest,
    /// Nowhere: polling gives [`Error::NoPosition`].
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

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Config(otherwise.to_owned())) }
}

pub(crate) fn require_name(key: &str, name: &str) -> Result<()> {
    require(!name.is_empty(), &format!("{key} is empty; give it a name or leave it out"))?;
    require_short(key, name)
}

pub(crate) fn require_short(key: &str, text: &str) -> Result<()> {
    require(i16::try_from(text.len()).is_ok(), &format!("{key} must be shorter than 32768 bytes"))
}

fn require_countable(durations: &[Duration]) -> Result<()> {
    let holds = durations.iter().all(|duration| *duration <= MAX_DURATION);
    require(holds, "a timeout or interval is too long; the limit is 2147483647 ms, about 24 days")
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}
