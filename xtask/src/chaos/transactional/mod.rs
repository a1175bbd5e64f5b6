//! The workloads with transactions, a compacted topic and the consumer protocol. `interop/README.md` describes
//! their programs' lines.

mod ledger;
mod owners;
mod replay;
mod table;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use self::ledger::{COPIES, Intent, LEDGER, Reading};
use self::owners::SEATS;
use self::replay::Entry;
use self::table::TABLE;
use super::segments;
use super::workload::SLOWDOWN;
use crate::broker::Broker;
use crate::cluster::Cluster;
use crate::jvm::{Classes, Jars};
use crate::security::Access;
use crate::stability::{Stability, ensure_passed};
use crate::talker::Talker;

/// The topics that transactions write to.
pub const TOPICS: [&str; 4] = [LEDGER, COPIES, TABLE, "__consumer_offsets"];

/// In one life of `Victims`.
const WRITERS: usize = 2;

/// Creates the topics unless they exist.
pub fn create_topics(node: &Broker) -> Result<()> {
    node.create_topic(LEDGER, ledger::PARTITIONS as i32, &[])?;
    node.create_topic(COPIES, ledger::PARTITIONS as i32, &[])?;
    node.create_topic(TABLE, table::PARTITIONS as i32, table::CONFIGS)?;
    node.create_topic(SEATS, owners::PARTITIONS as i32, &[]).map(drop)
}

/// How far the workloads and their partitions had come at some time.
pub struct Mark {
    counts: Vec<(String, usize)>,
    offsets: Vec<Vec<Stability>>,
}

pub struct Workloads<'a> {
    classes: &'a Classes<'a>,
    older_client: &'a Jars,
    access: Access,
    slowdown: f64,
    witnesses: Talker,
    victims: Option<Talker>,
    kills: usize,
    log_of_the_dead: String,
    /// How many writers have stopped, the table's among them.
    flushed: usize,
    ledger: ledger::History,
    owners: owners::History,
    table: table::History,
}

impl<'a> Workloads<'a> {
    pub fn start(
        classes: &'a Classes,
        older_client: &'a Jars,
        access: Access,
        slowdown: f64,
    ) -> Result<Self> {
        let mut command = classes.program("Witnesses");
        access.grant(&mut command).env(SLOWDOWN, slowdown.to_string()).arg(&access.bootstrap);
        let witnesses = Talker::spawn(&mut command)?;
        let (ledger, owners, table, log_of_the_dead) = Default::default();
        let mut workloads = Self {
            classes,
            older_client,
            access,
            slowdown,
            witnesses,
            victims: None,
            kills: 0,
            log_of_the_dead,
            flushed: 0,
            ledger,
            owners,
            table,
        };
        workloads.start_victims()?;
        Ok(workloads)
    }

    /// Every other life uses the older protocols, so transactional ids and a group pass between the two.
    pub fn start_victims(&mut self) -> Result<()> {
        let is_older = self.kills % 2 == 1;
        let mut command = match is_older {
            true => self.classes.program_on(self.older_client, "Victims"),
            false => self.classes.program("Victims"),
        };
        self.access.grant(&mut command).env(SLOWDOWN, self.slowdown.to_string()).args([
            &self.access.bootstrap,
            &self.kills.to_string(),
            &is_older.to_string(),
        ]);
        self.victims = Some(Talker::spawn(&mut command)?);
        Ok(())
    }

    /// Has each writer stop in the middle of a transaction.
    pub fn hold_writers(&mut self) -> Result<()> {
        self.victims.as_mut().context("no writer runs")?.say("hold")
    }

    pub fn ensure_writers_hold(&self) -> Result<()> {
        ensure!(self.ledger.count(Intent::Killed) == WRITERS * (self.kills + 1), "a writer goes on");
        Ok(())
    }

    pub fn kill_victims(&mut self) -> Result<()> {
        let victims = self.victims.take().context("no writer runs")?;
        self.log_of_the_dead += &victims.process.stderr()?;
        self.kills += 1;
        victims.kill().iter().try_for_each(|line| self.note(line))
    }

    /// Takes in what the programs have reported.
    pub fn listen(&mut self) -> Result<()> {
        let programs = self.victims.iter_mut().chain([&mut self.witnesses]);
        let news = programs.map(Talker::news).collect::<Result<Vec<_>>>();
        let news = news.context("a transactional client failed")?.concat();
        news.iter().try_for_each(|line| self.note(line).with_context(|| format!("a client wrote {line:?}")))
    }

    fn note(&mut self, line: &str) -> Result<()> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["began", name, size] => self.ledger.begin(name, size.parse()?),
            ["committing", name] => self.ledger.intend(name, Intent::Commit)?,
            ["aborting", name] => self.ledger.intend(name, Intent::Abort)?,
            ["fenced", name] => self.ledger.intend(name, Intent::Zombie)?,
            ["holding", name] => self.ledger.intend(name, Intent::Killed)?,
            ["committed", name] => self.ledger.acknowledge(name)?,
            ["read", topic, partition, key] => {
                self.ledger.reading(topic, partition.parse()?)?.keys.push(key.into())
            }
            ["reached", topic, partition, offset] => {
                self.ledger.reading(topic, partition.parse()?)?.position = offset.parse()?;
            }
            ["put", key] => _ = self.table.put.insert(key.into()),
            ["deleted", key] => _ = self.table.deleted.insert(key.into()),
            ["ghost", key] => _ = self.table.ghosts.insert(key.into()),
            ["scanned", count] => self.table.scanned += count.parse::<usize>()?,
            ["flushed"] => self.flushed += 1,
            ref words => self.owners.note(words)?,
        }
        Ok(())
    }

    pub fn mark(&self, cluster: &Cluster) -> Result<Mark> {
        let offsets = TOPICS.iter().map(|topic| cluster.stability(topic)).collect::<Result<_>>()?;
        Ok(Mark { counts: self.counts(), offsets })
    }

    /// Fails until every workload has done something new, and every transaction of that time has ended.
    pub fn ensure_beyond(&self, mark: &Mark, cluster: &Cluster) -> Result<()> {
        let idle = self.counts().into_iter().zip(&mark.counts).find(|((_, now), (_, then))| now <= then);
        // An open transaction is the likelier cause, and so is named first.
        for (topic, before) in TOPICS.iter().zip(&mark.offsets) {
            ensure_passed(before, &cluster.stability(topic)?).context(*topic)?;
        }
        idle.map_or(Ok(()), |((what, _), _)| bail!("there is no new {what}"))
    }

    fn counts(&self) -> Vec<(String, usize)> {
        let mut counts = vec![("key in the table".to_owned(), self.table.put.len())];
        for (topic, readings) in self.readings() {
            let reads = readings.iter().map(|reading| reading.keys.len());
            counts
                .extend(reads.enumerate().map(|(index, count)| (format!("read of {topic}-{index}"), count)));
        }
        let owned = self.owners.last_owned().into_iter().enumerate();
        counts.extend(owned.map(|(index, tick)| (format!("commit by an owner of {SEATS}-{index}"), tick)));
        counts
    }

    fn readings(&self) -> [(&str, &[Reading]); 2] {
        [(LEDGER, &self.ledger.ledger), (COPIES, &self.ledger.copies)]
    }

    pub fn stop_writing(&mut self) -> Result<()> {
        self.victims.iter_mut().chain([&mut self.witnesses]).try_for_each(|program| program.say("flush"))
    }

    /// Fails until the writers have stopped, every transaction has ended, and all is copied and read.
    pub fn ensure_finished(&self, cluster: &Cluster) -> Result<()> {
        ensure!(self.flushed == WRITERS + 1, "a writer has not stopped");
        for topic in TOPICS {
            let now = cluster.stability(topic)?;
            ensure_passed(&now, &now).context(topic)?;
        }
        cluster.ensure_no_transactions()?;
        for (topic, readings) in self.readings() {
            for (Stability { end, .. }, Reading { position, .. }) in
                cluster.stability(topic)?.iter().zip(readings)
            {
                ensure!(position == end, "a partition of {topic} is read to {position} of {end}");
            }
        }
        for (original, copy) in self.ledger.ledger.iter().zip(&self.ledger.copies) {
            let (original, copy) = (original.keys.last(), copy.keys.last());
            ensure!(copy == original, "a partition is copied up to {copy:?}, and not to {original:?}");
        }
        Ok(())
    }

    /// Reads the stopped nodes' segments. Returns a line of figures, and all that is amiss.
    pub fn judge(&self, cluster: &Cluster) -> Result<(String, Vec<String>)> {
        let (ledger, copies) = (agreed_logs(cluster, LEDGER)?, agreed_logs(cluster, COPIES)?);
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for node in &cluster.nodes {
            for name in (0..table::PARTITIONS).map(|partition| format!("{TABLE}-{partition}")) {
                let entries = replay::entries(&segments::read(&node.log_dir().join(&name))?);
                let entries = entries.with_context(|| format!("{name} on node {}", node.id))?;
                tables.entry(node.id).or_default().extend(entries);
            }
        }

        let mut findings: Vec<_> =
            self.ledger.anomalies(&ledger, &copies).iter().map(ToString::to_string).collect();
        findings.extend(self.owners.anomalies().iter().map(ToString::to_string));
        findings.extend(self.table.anomalies(&tables).iter().map(ToString::to_string));

        let [commits, aborts, zombies, killed] =
            [Intent::Commit, Intent::Abort, Intent::Zombie, Intent::Killed].map(|it| self.ledger.count(it));
        let purged: Vec<_> = tables.values().map(|replica| self.table.purged(replica)).collect();
        let (handovers, deleted) = (self.owners.handovers(), self.table.deleted.len());
        let figures = format!(
            "{commits} commits, {aborts} aborts, {zombies} zombies, {killed} killed writers, \
             {handovers} handovers in the group, {deleted} deleted keys of which the nodes purged {purged:?}"
        );
        Ok((figures, findings))
    }

    /// Each program's standard error, by its name.
    pub fn logs(&self) -> Result<[(&str, String); 2]> {
        let living = self.victims.as_ref().map(|victims| victims.process.stderr()).transpose()?;
        let victims = format!("{}{}", self.log_of_the_dead, living.unwrap_or_default());
        Ok([("Victims", victims), ("Witnesses", self.witnesses.process.stderr()?)])
    }
}

/// Each partition of a topic that is not compacted, whose replicas must therefore be the same.
fn agreed_logs(cluster: &Cluster, topic: &str) -> Result<Vec<Vec<Entry>>> {
    let log = |name: String| {
        let replicas = segments::read_replicas(cluster, &name)?;
        segments::identical(&replicas).and_then(replay::entries).context(name)
    };
    (0..ledger::PARTITIONS).map(|partition| log(format!("{topic}-{partition}"))).collect()
}
