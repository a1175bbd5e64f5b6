//! One run: the clients' start, the rounds of faults, and the verdict.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{array, fs, mem, thread};

use anyhow::{Context, Error, Result, ensure};
use rustix::process::Signal;

use super::history::{self, Client};
use super::network::Network;
use super::schedule::{self, Action, Fault, Round};
use super::workload::{Ends, Workload};
use super::{segments, topic, transactional};
use crate::cluster::Cluster;
use crate::jvm::{Classes, Jars};
use crate::process::wait_for;
use crate::security::User;

pub const NODES: [u8; schedule::RANKS.len()] = [1, 2, 3];

/// How long a healed cluster may take over anything, however busy the machine is.
const PATIENCE: Duration = Duration::from_mins(5);

/// An attempt may ask the nodes about every partition, which would take time from the workloads.
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(100);

/// The transactional writers are killed as one round in this many begins.
const ROUNDS_PER_CLIENT_KILL: usize = 3;

pub struct Run<'a> {
    network: &'a Network,
    pub cluster: Cluster,
    workloads: Vec<Workload>,
    /// From the beginning of the run.
    transactional: Option<transactional::Workloads<'a>>,
    rounds: usize,
    pub inflicted: Vec<Fault>,
}

impl<'a> Run<'a> {
    pub fn new(network: &'a Network, cluster: Cluster) -> Self {
        Self {
            network,
            cluster,
            workloads: Vec::new(),
            transactional: None,
            rounds: 0,
            inflicted: Vec::new(),
        }
    }

    /// Starts the nodes and the clients, and waits until records flow.
    pub fn begin(
        &mut self,
        commands: Vec<(Client, Command)>,
        java: &'a Classes,
        older_java: &'a Jars,
        slowdown: f64,
    ) -> Result<()> {
        self.cluster.spawn()?;
        self.cluster.wait_until_ready()?;
        self.cluster.admit_users()?;
        let access = self.cluster.access(User::Application);
        let topic_id = self.retry("the topic", |run| {
            run.cluster.nodes[0].create_topic(topic::NAME, topic::PARTITIONS as i32, &[])
        })?;
        self.retry("the other topics", |run| transactional::create_topics(&run.cluster.nodes[0]))?;
        for (client, command) in commands {
            self.retry("a group", |run| topic::rewind_group(&run.cluster, topic_id, &format!("{client:?}")))?;
            self.workloads.push(Workload::start(client, command, &access, slowdown)?);
        }
        self.transactional = Some(transactional::Workloads::start(java, older_java, access, slowdown)?);
        self.await_progress()
    }

    /// The `spared` node gets every fault but a kill.
    pub fn play(&mut self, round: &Round, spared: Option<u8>) -> Result<()> {
        self.rounds += 1;
        if self.rounds.is_multiple_of(ROUNDS_PER_CLIENT_KILL) {
            self.replace_writers()?;
        }
        let leader = self.retry("the quorum's leader", |run| run.cluster.quorum())?.leader;
        let mut ranked = NODES;
        ranked.sort_by_key(|&node| i32::from(node) != leader);
        let mut round = round.clone();
        if let Some(rank) = ranked.iter().position(|&node| Some(node) == spared) {
            round.spare(rank);
        }
        for fault in &round.faults {
            let (node, Fault { action, hold, .. }) = (ranked[fault.rank], fault);
            say(&format!("{action:?} node {node} for {hold:.1?}, with node {leader} leading the quorum"));
            self.inflict(*action, node)?;
            self.inflicted.push(*fault);
            self.rest_until(Instant::now() + *hold)?;
        }

        self.network.heal()?;
        for fault in &round.faults {
            let node = self.cluster.node_mut(ranked[fault.rank].into())?;
            match fault.action {
                Action::Kill => node.spawn().map(drop)?,
                Action::Pause => node.process()?.signal(Signal::CONT)?,
                _ => {}
            }
        }
        let healed = Instant::now();
        say("healed");
        self.await_progress()?;
        self.rest_until(healed + round.calm)
    }

    /// Their transactions are still open when the round's first fault strikes.
    fn replace_writers(&mut self) -> Result<()> {
        self.transactional_mut().hold_writers()?;
        self.retry("the writers to hold", |run| run.transactional().ensure_writers_hold())?;
        say("Kill the transactional writers and copiers");
        self.transactional_mut().kill_victims()?;
        self.transactional_mut().start_victims()
    }

    fn inflict(&mut self, action: Action, victim: u8) -> Result<()> {
        let (network, node) = (self.network, self.cluster.node_mut(victim.into())?);
        // The next node comes first, so that any pair can be separated.
        let mut others =
            NODES.into_iter().cycle().skip_while(|&id| id != victim).skip(1).take(NODES.len() - 1);
        match action {
            Action::Kill => node.process()?.signal(Signal::KILL),
            Action::Pause => node.process()?.signal(Signal::STOP),
            Action::Isolate => others.try_for_each(|other| network.cut(victim, other)),
            Action::Separate => others.take(1).try_for_each(|other| network.cut(victim, other)),
            Action::Mute => others.try_for_each(|other| network.cut_calls(victim, other)),
            Action::Deafen => others.try_for_each(|other| network.cut_calls(other, victim)),
        }
    }

    /// Lets the clients finish, stops the nodes, and returns all that is amiss.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.workloads.iter_mut().try_for_each(Workload::stop_producing)?;
        self.transactional_mut().stop_writing()?;
        self.retry("the clients to finish", |run| {
            let ends = run.ends();
            for Workload { client, flushed, read, .. } in &run.workloads {
                ensure!(*flushed, "{client:?} has sends that are not answered");
                ensure!(*read == ends, "{client:?} has read to {read:?} of {ends:?}");
            }
            Ok(())
        })?;
        self.retry("the transactions to finish", |run| run.transactional().ensure_finished(&run.cluster))?;
        self.transactional_mut().kill_victims()?;
        for topic in [topic::NAME].iter().chain(&transactional::TOPICS) {
            self.retry("every replica to be in sync", |run| run.cluster.ensure_in_sync(topic))?;
        }
        self.cluster.stop()?;

        let (mut logs, mut handovers) = (Vec::new(), 0);
        for partition in 0..topic::PARTITIONS {
            let name = format!("{}-{partition}", topic::NAME);
            let agreed = segments::agreed(&segments::read_replicas(&self.cluster, &name)?).context(name)?;
            handovers += agreed.epochs.saturating_sub(1);
            logs.push(agreed.records);
        }
        let records: usize = logs.iter().map(Vec::len).sum();
        say(&format!("{records} records, {} faults, {handovers} new leader epochs", self.inflicted.len()));

        let testimonies = self.workloads.iter_mut().map(|each| (each.client, mem::take(&mut each.testimony)));
        let mut findings: Vec<_> =
            history::anomalies(&testimonies.collect(), &logs).iter().map(ToString::to_string).collect();
        let (figures, more) = self.transactional().judge(&self.cluster)?;
        say(&figures);
        findings.extend(more);
        findings.extend((handovers == 0).then(|| "no partition changed its leader".to_owned()));
        let panicked = self.cluster.nodes.iter().filter(|node| node.log().contains("panicked at"));
        findings.extend(panicked.map(|node| format!("node {} panicked", node.id)));
        Ok(findings)
    }

    /// Replaces what `folder` held with the nodes' data and everybody's log.
    pub fn save_evidence(&mut self, folder: &Path) -> Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir(folder)?;
        for workload in &self.workloads {
            fs::write(folder.join(format!("{:?}.log", workload.client)), workload.program.process.stderr()?)?;
        }
        for (name, log) in
            self.transactional.as_ref().map(|all| all.logs()).transpose()?.into_iter().flatten()
        {
            fs::write(folder.join(format!("{name}.log")), log)?;
        }
        for node in &mut self.cluster.nodes {
            node.kill();
            fs::write(folder.join(format!("node-{}.log", node.id)), node.log())?;
            fs::rename(node.folder(), folder.join(format!("node-{}", node.id)))?;
        }
        Ok(())
    }

    /// Waits until every client has written and read, in every partition, beyond all that was seen so far.
    fn await_progress(&mut self) -> Result<()> {
        self.listen()?;
        let (before, started) = (self.ends(), Instant::now());
        let mut pass = |what, reached: fn(&Workload) -> Ends| {
            self.retry(what, |run| {
                run.workloads.iter().try_for_each(|workload| {
                    let (client, ends) = (workload.client, reached(workload));
                    let beyond = ends.iter().zip(before).all(|(&end, before)| end > before);
                    ensure!(beyond, "from {before:?}, {client:?} got only to {ends:?}");
                    Ok(())
                })
            })
            .map(|()| started.elapsed())
        };
        let (writes, reads) = (pass("writes", |each| each.written)?, pass("reads", |each| each.read)?);
        let mark = self.retry("the last stable offsets", |run| run.transactional().mark(&run.cluster))?;
        self.retry("transactions", |run| run.transactional().ensure_beyond(&mark, &run.cluster))?;
        let rest = started.elapsed();
        say(&format!(
            "writes flow after {writes:.1?}, reads after {reads:.1?}, and all the rest after {rest:.1?}"
        ));
        Ok(())
    }

    fn transactional(&self) -> &transactional::Workloads<'a> {
        self.transactional.as_ref().expect("the run has begun")
    }

    fn transactional_mut(&mut self) -> &mut transactional::Workloads<'a> {
        self.transactional.as_mut().expect("the run has begun")
    }

    fn ends(&self) -> Ends {
        let seen = self.workloads.iter().flat_map(|workload| [workload.written, workload.read]);
        array::from_fn(|partition| seen.clone().map(|ends| ends[partition]).max().unwrap_or(0))
    }

    /// Repeats `attempt` on a healed cluster until it succeeds. A node or a client that ends is a failure.
    pub fn retry<T>(&mut self, what: &str, attempt: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let mut last_error: Option<Error> = None;
        let outcome = wait_for(what, PATIENCE, || {
            last_error = None;
            self.cluster.ensure_running()?;
            self.listen()?;
            let answer = attempt(self).map_err(|error| last_error = Some(error)).ok();
            if answer.is_none() {
                thread::sleep(BETWEEN_ATTEMPTS);
            }
            Ok(answer)
        });
        outcome.map_err(|error| match last_error {
            Some(cause) => cause.context(error),
            None => error,
        })
    }

    pub fn rest_until(&mut self, time: Instant) -> Result<()> {
        wait_for("time to pass", Duration::MAX, || {
            self.listen().map(|()| (Instant::now() >= time).then_some(()))
        })
    }

    fn listen(&mut self) -> Result<()> {
        self.workloads.iter_mut().try_for_each(Workload::listen)?;
        self.transactional.iter_mut().try_for_each(transactional::Workloads::listen)
    }
}

/// With the time of day in UTC, as in the nodes' logs.
pub fn say(text: &str) {
    println!("{} {text}", jiff::Timestamp::now().strftime("%T%.3f"));
}
