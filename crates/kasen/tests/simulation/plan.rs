//! What a seed fixes before its run starts: the nodes, and their settings.

use std::time::Duration;

use kasen_env::sim::SimRandom;
use kasen_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use kasen_settings::Settings;
use kasen_wire::{NodeId, TopicPartition};

use crate::clients::Topic;
use crate::mirror::Course;
use crate::plots::Plot;
use crate::transactions::{SOURCE, table};

pub const DATA_PORT: u16 = 9092;
pub const CONTROL_PORT: u16 = 9093;
const SITE: &str = "node";

/// Background work comes round often enough to be interrupted in a run of seconds.
const EVERYWHERE: &[(&str, &str)] = &[
    ("auto.create.topics.enable", "false"),
    ("group.min.session.timeout.ms", "1000"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("offsets.topic.num.partitions", "2"),
    ("offsets.topic.segment.bytes", "2000"),
    ("log.initial.task.delay.ms", "200"),
    ("log.retention.check.interval.ms", "500"),
    ("log.cleaner.backoff.ms", "500"),
    ("log.flush.offset.checkpoint.interval.ms", "1500"),
    ("metadata.log.max.record.bytes.between.snapshots", "1000"),
];

/// A failure is noticed in half a second, so that a run has time for many.
const IN_A_CLUSTER: &[(&str, &str)] = &[
    ("default.replication.factor", "3"),
    ("offsets.topic.replication.factor", "3"),
    ("min.insync.replicas", "2"),
    ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
    ("controller.listener.names", "CONTROLLER"),
    ("controller.quorum.fetch.timeout.ms", "500"),
    ("controller.quorum.election.timeout.ms", "200"),
    ("broker.heartbeat.interval.ms", "200"),
    ("broker.session.timeout.ms", "700"),
    ("replica.lag.time.max.ms", "600"),
    ("replica.fetch.wait.max.ms", "250"),
    ("replica.fetch.backoff.ms", "100"),
    ("replica.socket.timeout.ms", "1000"),
    ("offsets.commit.timeout.ms", "1000"),
    ("leader.imbalance.check.interval.seconds", "4"),
];

/// One partition of each internal topic, for the faults to aim at, and no long wait for anything.
const FOR_WORKERS: &[(&str, &str)] = &[
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.state.log.segment.bytes", "3000"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "700"),
    ("group.consumer.session.timeout.ms", "2000"),
    ("group.consumer.heartbeat.interval.ms", "150"),
    ("group.consumer.assignment.interval.ms", "200"),
    ("log.cleaner.backoff.ms", "200"),
    ("log.cleaner.delete.retention.ms", "200"),
];

const WITH_A_BUCKET: &[(&str, &str)] = &[
    ("remote.storage.url", "file:///simulated"),
    ("remote.log.manager.task.interval.ms", "150"),
    ("remote.log.manager.task.retry.backoff.ms", "50"),
    ("remote.log.manager.task.retry.backoff.max.ms", "400"),
    ("remote.fetch.max.wait.ms", "300"),
    ("auto.balance.interval.ms", "1000"),
    ("auto.balance.dead.node.timeout.ms", "1500"),
];

/// What the clients do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Idempotent producers, readers and a classic group.
    Records,
    /// Transactions over several partitions, which a group copies exactly once.
    Transactions,
    /// Changes and deletions in a compacted topic, in and between transactions.
    Table,
    /// A group of the consumer protocol, or of both.
    Owners,
}

impl Work {
    /// The faults begin with one of these, and may come back to any.
    pub fn plots(self, has_bucket: bool) -> &'static [Plot] {
        match (self, has_bucket) {
            (Work::Table, false) => &Plot::AGAINST_COMPACTION,
            (Work::Table, true) => &Plot::AGAINST_TIERED_COMPACTION,
            (_, false) => &Plot::ALL,
            (_, true) => &Plot::AGAINST_TIERING,
        }
    }

    /// The topics whose first partitions are worth plotting against.
    fn targets(self) -> &'static [&'static str] {
        match self {
            Work::Records => const { &[Topic::Plain.name()] },
            Work::Transactions => &[TRANSACTIONS_TOPIC, TRANSACTIONS_TOPIC, SOURCE, OFFSETS_TOPIC],
            Work::Table => &[table::TOPIC],
            Work::Owners => &[OFFSETS_TOPIC],
        }
    }
}

/// Nodes count from 1, and the voters come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Alone,
    /// Three nodes with both roles.
    Combined,
    /// Those, and a fourth broker.
    ExtraBroker,
    /// Three controllers and three brokers.
    Separate,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub seed: u64,
    pub work: Work,
    /// What the names of the nodes' hosts begin with.
    pub site: &'static str,
    /// What becomes of a second cluster that mirrors this one.
    pub mirror: Option<Course>,
    /// The topic whose first partition the plots are about.
    pub target: &'static str,
    pub layout: Layout,
    pub log_dirs: &'static [&'static str],
    /// Whether `flush.messages=1` is the nodes' default, and so also covers committed offsets.
    pub flushes: bool,
    /// Whether the operator moves things about.
    pub has_chores: bool,
    /// Whether the clients' topics are tiered, and the balancer is eager.
    pub has_bucket: bool,
    /// Whether tiering is turned on and off meanwhile.
    pub has_switches: bool,
    /// What the faults begin with.
    pub opening: Option<Plot>,
    pub trouble: Duration,
    /// Most of a run's cost is per tick, but a finer one allows more orders of events.
    pub tick: Duration,
}

pub fn rack(node: NodeId) -> String {
    format!("rack-{}", node.0 % 3)
}

impl Plan {
    pub fn alone(seed: u64) -> Plan {
        let flushes = SimRandom::new(seed).one_in(2);
        let trouble = Duration::from_secs(20);
        Plan {
            seed,
            work: Work::Records,
            site: SITE,
            mirror: None,
            target: Topic::Plain.name(),
            layout: Layout::Alone,
            log_dirs: &["/data"],
            flushes,
            has_chores: false,
            has_bucket: false,
            has_switches: false,
            opening: None,
            trouble,
            tick: Duration::from_millis(4),
        }
    }

    pub fn cluster(seed: u64) -> Plan {
        Plan::of(Work::Records, seed)
    }

    pub fn of(work: Work, seed: u64) -> Plan {
        let (random, plots, targets) = (SimRandom::new(!seed), work.plots(false), work.targets());
        let plan = Plan {
            seed,
            work,
            site: SITE,
            mirror: None,
            layout: match random.below(8) {
                0 => Layout::Separate,
                1 | 2 => Layout::ExtraBroker,
                _ => Layout::Combined,
            },
            log_dirs: if random.one_in(4) { &["/data", "/more"] } else { &["/data"] },
            flushes: random.one_in(3),
            has_chores: random.one_in(2),
            has_bucket: false,
            has_switches: false,
            // In turn, so that any short range of seeds has them all.
            opening: Some(plots[seed as usize % plots.len()]),
            trouble: Duration::from_secs(9),
            tick: Duration::from_millis(if random.one_in(4) { 4 } else { 10 }),
            target: targets[random.below(targets.len() as u64) as usize],
        };
        if work == Work::Records || !random.one_in(8) {
            return plan;
        }
        // A lone node keeps a transaction whole through a power loss only if it syncs every write.
        Plan { work, target: plan.target, flushes: true, trouble: plan.trouble, ..Plan::alone(seed) }
    }

    pub fn tiered(work: Work, seed: u64) -> Plan {
        let (plan, plots) = (Plan::of(work, seed), work.plots(true));
        let random = SimRandom::new(seed).fork().fork();
        let has_spare = plan.layout == Layout::Combined && random.one_in(3);
        Plan {
            has_bucket: true,
            has_switches: random.one_in(2),
            // The balancer needs somewhere to go.
            layout: if has_spare { Layout::ExtraBroker } else { plan.layout },
            opening: plan.opening.and(Some(plots[seed as usize % plots.len()])),
            target: if work == Work::Transactions { SOURCE } else { plan.target },
            ..plan
        }
    }

    pub fn host_name(self, node: NodeId) -> String {
        format!("{}-{node}", self.site)
    }

    pub fn bootstrap_servers(self) -> String {
        Vec::from_iter(self.brokers().map(|id| format!("{}:{DATA_PORT}", self.host_name(id)))).join(",")
    }

    pub fn focus(self) -> TopicPartition {
        TopicPartition::new(self.target, 0)
    }

    pub fn is_alone(self) -> bool {
        self.layout == Layout::Alone
    }

    pub fn nodes(self) -> impl Iterator<Item = NodeId> {
        let count = match self.layout {
            Layout::Alone => 1,
            Layout::Combined => 3,
            Layout::ExtraBroker => 4,
            Layout::Separate => 6,
        };
        (1..=count).map(NodeId)
    }

    pub fn brokers(self) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(move |node| self.is_broker(*node))
    }

    pub fn is_broker(self, node: NodeId) -> bool {
        self.layout != Layout::Separate || node.0 > 3
    }

    pub fn settings(self, node: NodeId) -> Settings {
        let host = self.host_name(node);
        let data = self.is_broker(node).then(|| ("broker", format!("PLAINTEXT://{host}:{DATA_PORT}")));
        let control = (node.0 <= 3).then(|| ("controller", format!("CONTROLLER://{host}:{CONTROL_PORT}")));
        let (roles, listeners): (Vec<_>, Vec<_>) =
            data.into_iter().chain(control.filter(|_| !self.is_alone())).unzip();
        let (id, rack, roles, listeners) =
            (node.to_string(), rack(node), roles.join(","), listeners.join(","));
        let log_dirs = self.log_dirs.join(",");
        let voters =
            [1, 2, 3].map(|id| format!("{id}@{}:{CONTROL_PORT}", self.host_name(NodeId(id)))).join(",");

        let mut pairs =
            [EVERYWHERE, &[("node.id", &id), ("listeners", &listeners), ("log.dirs", &log_dirs)]].concat();
        if !self.is_alone() {
            pairs.extend([IN_A_CLUSTER, &[("process.roles", &roles), ("broker.rack", &rack)]].concat());
            pairs.push(("controller.quorum.voters", &voters));
        }
        if self.work != Work::Records {
            pairs.extend(FOR_WORKERS);
            // With room for a few keys, one round of compaction covers only part of a segment.
            pairs.extend(self.seed.is_multiple_of(5).then_some(("log.cleaner.dedupe.buffer.size", "1000")));
        }
        if self.has_bucket {
            pairs.extend(WITH_A_BUCKET);
            // Safety must not rest on the grace period, nor on the cache.
            let grace = ["0", "300", "1500"][self.seed as usize % 3];
            pairs.push(("remote.storage.collection.grace.ms", grace));
            pairs.extend((self.seed % 4 == 1).then_some(("remote.storage.cache.bytes", "5000")));
        }
        pairs.extend(self.flushes.then_some(("log.flush.interval.messages", "1")));
        Settings::from_pairs(&pairs).unwrap()
    }
}
