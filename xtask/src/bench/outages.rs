//! What a steady Java producer notices while nodes are killed or restarted.

use std::io::{BufRead, BufReader};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::server::{self, Kind};
use super::spread_topic::{self, PARTITIONS, bring_back, until};
use super::table::{Rounds, Table, Target};
use super::{Bench, Workload};
use crate::broker::TIMEOUT;
use crate::cluster::Cluster;
use crate::jvm::{Classes, Jars};
use crate::process::Process;

const LONGEST_PAUSE_SECONDS: f64 = 1.5;
/// Long enough for records to wait on every partition that the dead node led.
const LOAD_AFTER_KILL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
enum Outage {
    Kill { of_quorum_leader: bool },
    RollingRestart,
}

/// What `SteadyProducer.java` prints.
#[derive(Deserialize)]
struct Outcome {
    acknowledged: f64,
    failed: f64,
    lost: f64,
    misplaced: f64,
    longest_pause_ms: f64,
}

pub fn measure(bench: &Bench, workloads: &[Workload], table: &mut Table) -> Result<()> {
    let all = [
        (
            Workload::Failover,
            "failover",
            ", a quorum follower dies",
            Outage::Kill { of_quorum_leader: false },
        ),
        (
            Workload::Failover,
            "failover",
            ", the quorum's leader dies",
            Outage::Kill { of_quorum_leader: true },
        ),
        (Workload::Rolling, "rolling", "", Outage::RollingRestart),
    ];
    let chosen = all.into_iter().filter(|(workload, ..)| workloads.contains(workload));
    let mut cases: Vec<_> =
        chosen.map(|(_, name, detail, outage)| (name, detail, outage, Rounds::new())).collect();
    if cases.is_empty() {
        return Ok(());
    }
    let jars = Jars::kafka()?;
    let classes = jars.compile("interop/bench")?;
    for &kind in &bench.brokers {
        let mut cluster = server::three_nodes(kind, bench)?.start()?;
        for (case, (.., outage, rounds)) in cases.iter_mut().enumerate() {
            for round in 0..outage.rounds(kind, bench) {
                let outcome = outage.under_load(&classes, &mut cluster, &format!("outage-{case}-{round}"));
                rounds.push(kind, outcome.with_context(|| format!("{outage:?} on {kind:?}"))?);
            }
        }
    }
    for (name, detail, outage, rounds) in &cases {
        let target = match outage {
            Outage::Kill { .. } => Target::Always(LONGEST_PAUSE_SECONDS),
            Outage::RollingRestart => Target::None,
        };
        table.row(name, &format!("longest pause s{detail}"), target, rounds, |it| it.longest_pause_ms / 1e3);
        table.count(name, &format!("failed sends{detail}"), rounds, |it| it.failed);
        table.count(name, &format!("records lost, doubled or reordered{detail}"), rounds, |it| {
            it.lost + it.misplaced
        });
    }
    Ok(())
}

impl Outage {
    /// Kafka's rounds are slow, and no target depends on them.
    fn rounds(self, kind: Kind, bench: &Bench) -> usize {
        match (kind, self) {
            (Kind::Kafka, Outage::Kill { .. }) => bench.rounds.min(2),
            (Kind::Kafka, Outage::RollingRestart) => 1,
            _ => bench.rounds,
        }
    }

    /// Leaves every node running and in sync.
    fn under_load(self, classes: &Classes, cluster: &mut Cluster, topic: &str) -> Result<Outcome> {
        spread_topic::create(cluster, topic)?;
        let mut producer = classes.program("SteadyProducer");
        producer.args([&cluster.bootstrap(), topic, &PARTITIONS.to_string()]);
        let (mut producer, input, output) = Process::spawn_piped(&mut producer)?;
        let mut output = BufReader::new(output).lines();
        // The producer's own timeouts bound this wait.
        ensure!(output.next().transpose()?.is_some(), "the producer ended\n{}", producer.last_lines()?);

        let dead = self.cause(cluster, topic)?;
        drop(input);
        producer.finish(TIMEOUT)?;
        let outcome: Outcome = serde_json::from_str(&output.next().context("the producer gave no counts")??)?;
        ensure!(outcome.acknowledged > 0.0, "no send succeeded\n{}", producer.last_lines()?);
        if outcome.failed > 0.0 {
            eprintln!("sends to {} failed:\n{}", cluster.name(), producer.last_lines()?);
        }
        dead.map_or(Ok(()), |id| bring_back(cluster, id, topic))?;
        Ok(outcome)
    }

    /// Returns the node that stays down, so that the records are read back without its help.
    fn cause(self, cluster: &mut Cluster, topic: &str) -> Result<Option<i32>> {
        let Outage::Kill { of_quorum_leader } = self else {
            for id in cluster.ids() {
                cluster.node_mut(id)?.stop()?;
                bring_back(cluster, id, topic)?;
            }
            return Ok(None);
        };
        let quorum_leader = until("the quorum's leader", || cluster.quorum())?.leader;
        let mut leaders =
            cluster.nodes[0].topic(topic)?.partitions.into_iter().map(|partition| partition.leader_id);
        let victim = leaders.find(|&id| (id == quorum_leader) == of_quorum_leader);
        let victim = victim.context("leaders have moved though nothing failed; is the machine quiet?")?;
        cluster.node_mut(victim)?.kill();
        thread::sleep(LOAD_AFTER_KILL);
        Ok(Some(victim))
    }
}
