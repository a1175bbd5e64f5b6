//! Kasen's catalogue of settings against the keys in Kafka's jars.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kasen_settings::catalogue::{BROKER, Catalogue, GROUP, TOPIC};
use kasen_settings::{Key, Scope, Support};

use super::Session;
use crate::broker::Broker;
use crate::jvm::Jars;
use crate::process::{Run, wait_for};

const TIMEOUT: Duration = Duration::from_mins(2);

/// For each kind of fact, the broker keys on which Kasen means to differ.
const DELIBERATE: &[(&str, &[&str])] = &[
    // A node needs no settings, and then stays on loopback.
    (
        "default",
        &[
            "controller.listener.names",
            "group.initial.rebalance.delay.ms",
            "listeners",
            "log.dir",
            "node.id",
            "process.roles",
        ],
    ),
    // The kernel sizes buffers, bursts of connections are not dropped, and the metadata log stays short.
    (
        "default",
        &[
            "metadata.log.max.record.bytes.between.snapshots",
            "replica.socket.receive.buffer.bytes",
            "socket.listen.backlog.size",
            "socket.receive.buffer.bytes",
            "socket.send.buffer.bytes",
        ],
    ),
    // Requests cannot fill the memory.
    ("default", &["queued.max.request.bytes"]),
    // Failures are noticed sooner.
    (
        "default",
        &[
            "broker.heartbeat.interval.ms",
            "broker.session.timeout.ms",
            "controller.quorum.election.timeout.ms",
            "controller.quorum.fetch.timeout.ms",
            "replica.lag.time.max.ms",
        ],
    ),
    ("changes", &["listener.security.protocol.map", "listeners"]),
    // Kafka's table of keys takes nonsense for these, which Kafka rejects later or never.
    (
        "takes",
        &[
            "broker.heartbeat.interval.ms",
            "broker.id",
            "broker.session.timeout.ms",
            "default.replication.factor",
            "group.initial.rebalance.delay.ms",
            "group.max.session.timeout.ms",
            "group.min.session.timeout.ms",
            "initial.broker.registration.timeout.ms",
            "log.cleaner.dedupe.buffer.size",
            "log.cleaner.io.max.bytes.per.second",
            "log.flush.interval.ms",
            "log.flush.scheduler.interval.ms",
            "log.retention.hours",
            "log.retention.minutes",
            "log.retention.ms",
            "log.roll.jitter.ms",
            "log.roll.ms",
            "max.connections.per.ip.overrides",
            "offset.metadata.max.bytes",
            "replica.fetch.min.bytes",
            "replica.fetch.wait.max.ms",
            "replica.lag.time.max.ms",
            "replica.socket.receive.buffer.bytes",
            "replica.socket.timeout.ms",
            "socket.receive.buffer.bytes",
            "socket.send.buffer.bytes",
        ],
    ),
    // Kasen checks these together with the listeners, not one by one.
    ("rejects", &["controller.quorum.bootstrap.servers", "controller.quorum.voters"]),
];

/// A line from `Keys.java`.
struct Fact<'a> {
    resource: &'a str,
    key: &'a str,
    kind: &'a str,
    value: &'a str,
}

pub fn run(session: &mut Session) -> Result<()> {
    let output = Jars::kafka()?.compile("interop/settings")?.program("Keys").run(TIMEOUT)?;
    let facts = output.lines().map(Fact::parse).collect::<Result<Vec<_>>>()?;
    for (resource, catalogue) in [("broker", &*BROKER), ("topic", &*TOPIC), ("group", &*GROUP)] {
        let facts: Vec<&Fact> = facts.iter().filter(|fact| fact.resource == resource).collect();
        session.record(&format!("every {resource} key is classified"), same_keys(&facts, catalogue));
        for kind in BTreeSet::from_iter(facts.iter().map(|fact| fact.kind)) {
            session.record(&format!("{resource} keys agree on: {kind}"), agree(&facts, catalogue, kind));
        }
    }
    let binary = session.kasen_binary()?;
    session.record("a node starts with Kafka's defaults spelled out", starts_with_defaults(&binary, &facts));
    Ok(())
}

impl Fact<'_> {
    fn parse(line: &str) -> Result<Fact<'_>> {
        match line.split('\t').collect::<Vec<_>>()[..] {
            [resource, key, kind, value] => Ok(Fact { resource, key, kind, value }),
            _ => bail!("cannot read {line:?}"),
        }
    }

    fn holds_for(&self, key: &Key) -> bool {
        let ours = match self.kind {
            "takes" => return key.parse(self.value).is_some(),
            "rejects" => return key.parse(self.value).is_none(),
            "type" => &format!("{:?}", key.kind).to_uppercase(),
            "default" => key.default.unwrap_or("null"),
            "hidden" => &key.hidden.to_string(),
            "synonyms" => &key.synonyms.join(","),
            "changes" => match key.live {
                None => "read-only",
                Some(Scope::Broker) => "per-broker",
                Some(Scope::Cluster) => "cluster-wide",
            },
            _ => return false,
        };
        ours == self.value
    }

    fn may_differ(&self) -> bool {
        match self.resource {
            "broker" => DELIBERATE.iter().any(|(kind, keys)| *kind == self.kind && keys.contains(&self.key)),
            // Kafka takes a size of 0 or less.
            _ => (self.kind, self.key) == ("takes", "internal.segment.bytes"),
        }
    }
}

fn same_keys(facts: &[&Fact], catalogue: &Catalogue) -> Result<()> {
    let kafkas = BTreeSet::from_iter(facts.iter().map(|fact| fact.key));
    let missing: Vec<_> = kafkas.iter().filter(|name| catalogue.get(name).is_none()).collect();
    ensure!(missing.is_empty(), "neither honoured, harmless nor refused: {missing:?}");
    let listed = catalogue.keys().filter(|key| !key.hidden).map(|key| key.name);
    let extra: Vec<_> = listed.filter(|name| !kafkas.contains(name)).collect();
    ensure!(extra.is_empty(), "described, but not Kafka's: {extra:?}");
    Ok(())
}

fn agree(facts: &[&Fact], catalogue: &Catalogue, kind: &str) -> Result<()> {
    let is_wrong = |fact: &Fact| catalogue.get(fact.key).is_some_and(|key| !fact.holds_for(key));
    let wrong = facts.iter().filter(|fact| fact.kind == kind && !fact.may_differ() && is_wrong(fact));
    let wrong: Vec<_> = wrong.map(|fact| format!("{}: {}", fact.key, fact.value)).collect();
    ensure!(wrong.is_empty(), "Kasen differs where Kafka has {wrong:?}");
    Ok(())
}

/// The real binary knows every key, and lists each one that it does not honour.
fn starts_with_defaults(binary: &Path, facts: &[Fact]) -> Result<()> {
    let is_default =
        |fact: &&Fact| (fact.resource, fact.kind) == ("broker", "default") && fact.value != "null";
    let fits_one_node = |fact: &&Fact| {
        !fact.may_differ()
            && !["offsets.topic.replication.factor", "transaction.state.log.replication.factor"]
                .contains(&fact.key)
    };
    let settings: Vec<_> =
        facts.iter().filter(is_default).filter(fits_one_node).map(|fact| (fact.key, fact.value)).collect();
    let mut broker = Broker::kasen(binary, &settings)?.start()?;
    let process = broker.process()?;
    let log = wait_for("the node to say that it is ready", TIMEOUT, || {
        Ok(Some(process.stderr()?).filter(|log| log.contains(" ready ")))
    })?;
    ensure!(!log.contains("WARN"), "the node warns: {log}");
    let (_, notice) = log.split_once("no difference to Kasen: ").context("no notice of harmless keys")?;
    let listed = BTreeSet::from_iter(notice.lines().next().unwrap_or_default().split(", "));
    for (name, _) in settings {
        let is_honoured = BROKER.get(name).is_some_and(|key| key.support == Support::Honoured);
        ensure!(is_honoured != listed.contains(name), "{name} must be either honoured or listed");
    }
    Ok(())
}
