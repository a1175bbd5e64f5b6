//! Settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use kasen_client::{Client, ClientConfig, Compression, Env, Offset, TopicPartition};

use crate::report::Letter;
use crate::{Error, Result};

const MIN_MEMORY_BUDGET: usize = 1 << 20;
const RECORD_LIMITS: std::ops::RangeInclusive<usize> = 1024..=64 << 20;

/// How an [`Application`](crate::Application) runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Names the group, and starts the names of the internal topics and transactional ids.
    pub application_id: String,
    /// The cluster, with its TLS and login.
    pub client: ClientConfig,
    /// What the client reaches the cluster through. Default: the operating system.
    pub env: Option<Env>,
    /// Default: exactly once.
    pub guarantee: Guarantee,
    /// How often work is committed. Default: 100 ms.
    pub commit_interval: Duration,
    /// How long output waits for more to share its batch. Default: 10 ms.
    pub buffer_time: Duration,
    /// For all that is written to topics. Default: none.
    pub compression: Compression,
    /// The limit on one output record, and on one entry of state. Default: 1 MiB.
    pub max_record_bytes: usize,
    /// The application stops if one record leads to more output and state than this. Default: no limit.
    pub max_fan_out_bytes: usize,
    /// Whether a record that comes too late is also a [warning](crate::report::warn). Default: false.
    pub warns_of_late: bool,
    /// How many threads process records, and the instance's weight when work is shared. Default: one per core.
    pub threads: usize,
    /// Default: on disk, under `kasen-state`.
    pub storage: Storage,
    /// What the instance may spend on state, with its caches and buffers. Default: 256 MiB.
    pub memory_budget: usize,
    /// Where snapshots and savepoints go. Default: none, so every restore reads the changelog.
    pub snapshots: Option<Snapshots>,
    /// How many other instances keep a copy of each task's state. Default: 0.
    pub standbys: usize,
    /// How long the local state of a task that has moved away is kept. Default: 10 minutes.
    pub keep_unused_state: Duration,
    /// Default: none, so each task's time is that of the newest record that it has read.
    pub watermarks: Option<Watermarks>,
    /// Default: stop.
    pub on_error: OnError,
    /// Default: none, so a dead letter is the record itself.
    pub letter: Option<Letter>,
    /// Where a partition is read from if the group has no offset for it. Default: the beginning.
    pub start: Start,
    /// Takes the place of `start` for these partitions. Default: none.
    pub first_offsets: BTreeMap<TopicPartition, Offset>,
    /// See [`Application::set_paused`](crate::Application::set_paused). Default: false.
    pub starts_paused: bool,
    /// Goes on from the oldest record if retention has deleted input that was not read. Default: stop instead.
    pub skip_expired_input: bool,
    /// What other instances learn as this one's [`Owner::address`](crate::Owner::address). Default: empty.
    pub address: String,
    /// How long a silent instance keeps its tasks. Default: 10 s.
    pub session_timeout: Duration,
    /// How long a transaction of a task that nobody takes over can hold up readers. Default: 60 s.
    pub transaction_timeout: Duration,
    /// How often topics are checked for added partitions, and repartition topics are trimmed. Default: 30 s.
    pub topic_check_interval: Duration,
    /// For the topics that the application creates. Default: the cluster's.
    pub replication_factor: Option<i16>,
}

/// What a failure can do to the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// Output appears at each commit, once, to readers with `isolation.level=read_committed`.
    ExactlyOnce,
    /// Output appears at once, and is repeated after a failure. So are records in repartition topics, which
    /// then count twice.
    AtLeastOnce,
}

/// Where state is kept between its changelog and the operators.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In this directory, which several instances may share, behind a cache.
    Disk(PathBuf),
    /// In memory alone. An application whose state outgrows the budget stops.
    Memory,
}

/// An object store for snapshots and savepoints.
#[derive(Clone)]
#[non_exhaustive]
pub struct Snapshots {
    /// `s3://bucket/prefix`, `gs://`, `az://`, `webhdfs://` or `file:///dir`.
    pub url: String,
    /// The store's options, such as `endpoint`, `region` and keys.
    pub options: BTreeMap<String, String>,
    /// How often each task whose state has changed takes a snapshot. Default: 10 minutes.
    pub interval: Duration,
}

impl Snapshots {
    /// The defaults, for the store at `url`.
    pub fn at(url: impl Into<String>) -> Snapshots {
        Snapshots { url: url.into(), options: BTreeMap::new(), interval: Duration::from_secs(600) }
    }
}

/// The options hold secrets.
impl fmt::Debug for Snapshots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshots").field("interval", &self.interval).finish_non_exhaustive()
    }
}

/// Makes time follow the slowest partition that feeds an operator, through repartitions too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Watermarks {
    /// How far a partition's watermark stays behind its newest record.
    pub out_of_order: Duration,
    /// How often watermarks are worked out and passed on. Default: 200 ms.
    pub interval: Duration,
    /// A partition that has been read to its end and stays quiet for this long holds no others back. Where all
    /// are quiet, time goes on with the wall clock. Default: none, so a quiet partition holds time still.
    pub idle_after: Option<Duration>,
}

impl Watermarks {
    /// The defaults, for records that arrive at most `out_of_order` behind newer ones of their partition.
    pub fn behind(out_of_order: Duration) -> Watermarks {
        Watermarks { out_of_order, interval: Duration::from_millis(200), idle_after: None }
    }

    /// Sets [`idle_after`](Self::idle_after).
    pub fn idle_after(self, quiet: Duration) -> Watermarks {
        Watermarks { idle_after: Some(quiet), ..self }
    }
}

/// What becomes of a record that cannot be decoded, or on which an operator fails or panics.
///
/// Whatever the record had changed or emitted by then is undone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnError {
    /// The work before it is committed, and the application stops with [`Error::Record`].
    Stop,
    /// It is logged, counted and passed over.
    Skip,
    /// As with `Skip`, and it is written to this topic as it was read, with headers that say where and why.
    DeadLetter(String),
}

/// Where reading begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the oldest record.
    Beginning,
    /// At the next record to arrive. Tables, and partitions that are added later, are read from their beginning.
    End,
}

impl Config {
    /// The defaults, for a comma-separated list of `host:port`.
    pub fn new(application_id: &str, bootstrap_servers: &str) -> Config {
        let mut client = ClientConfig::new(bootstrap_servers);
        client.client_id = application_id.into();
        Config {
            application_id: application_id.into(),
            client,
            env: None,
            guarantee: Guarantee::ExactlyOnce,
            commit_interval: Duration::from_millis(100),
            buffer_time: Duration::from_millis(10),
            compression: Compression::None,
            max_record_bytes: 1 << 20,
            max_fan_out_bytes: usize::MAX,
            warns_of_late: false,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            storage: Storage::Disk("kasen-state".into()),
            memory_budget: 256 << 20,
            snapshots: None,
            standbys: 0,
            keep_unused_state: Duration::from_secs(600),
            watermarks: None,
            on_error: OnError::Stop,
            letter: None,
            start: Start::Beginning,
            first_offsets: BTreeMap::new(),
            starts_paused: false,
            skip_expired_input: false,
            address: String::new(),
            session_timeout: Duration::from_secs(10),
            transaction_timeout: Duration::from_secs(60),
            topic_check_interval: Duration::from_secs(30),
            replication_factor: None,
        }
    }

    pub(crate) fn connect(&self) -> Result<Client> {
        Ok(Client::with_env(self.client.clone(), self.env.clone().unwrap_or_else(Env::os))?)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_name("the application id", &self.application_id).map_err(Error::Config)?;
        let intervals = [
            Some(self.commit_interval),
            Some(self.session_timeout),
            Some(self.topic_check_interval),
            self.snapshots.as_ref().map(|snapshots| snapshots.interval),
            self.watermarks.map(|watermarks| watermarks.interval),
        ];
        let usable = Duration::from_millis(1)..=Duration::from_secs(24 * 24 * 3600);
        let rules = [
            (self.threads > 0, "threads must be at least 1"),
            (self.memory_budget >= MIN_MEMORY_BUDGET, "memory_budget must be at least 1 MiB"),
            (RECORD_LIMITS.contains(&self.max_record_bytes), "max_record_bytes must be from 1 KiB to 64 MiB"),
            (
                intervals.iter().flatten().all(|interval| usable.contains(interval)),
                "intervals and session_timeout must be from 1 ms to 24 days",
            ),
            (
                self.commit_interval.max(self.buffer_time) <= self.transaction_timeout / 2,
                "commit_interval and buffer_time must be at most half of transaction_timeout",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::Config((*rule).into())))
    }
}

/// Names go into those of topics, directories and objects.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_plain && (1..=100).contains(&name.len()) && !name.starts_with('.') {
        return Ok(());
    }
    Err(format!("{what} is {name:?}; use 1 to 100 letters, digits, '.', '_' and '-', and no dot first"))
}

/// A duration in the unit of timestamps.
pub(crate) fn millis(duration: Duration) -> i64 {
    // Sums of a few of them, and a timestamp, must not overflow.
    duration.as_millis().min(1 << 56) as i64
}
