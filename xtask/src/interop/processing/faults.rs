//! Instances and brokers are killed, paused, added and removed while orders flow, and every total must come out exact.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kasen_client::{
    Admin, Client, ClientConfig, Consumer, Isolation, NewTopic, Producer, ProducerConfig, Record, Timestamp,
};
use kasen_wire::messages::AlterPartitionReassignmentsRequest;
use kasen_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::ledger::{CUSTOMERS, Ledger, Order};
use crate::broker::Program;
use crate::cluster::{Cluster, REPLICATED};
use crate::host::Host;
use crate::interop::Session;
use crate::process::Process;
use crate::workspace;

const PARTITIONS: i32 = 3;
/// The job has five stages.
const TASKS: usize = 5 * PARTITIONS as usize;
const ORDERS_PER_SECOND: f64 = 200.0;
const PATIENCE: Duration = Duration::from_mins(4);
const SETTINGS: &[(&str, &str)] = &[
    ("group.min.session.timeout.ms", "1000"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("offsets.topic.num.partitions", "3"),
    ("transaction.state.log.num.partitions", "3"),
    ("auto.balance.enable", "false"),
];

type Step<'a> = (&'static str, fn(&mut Story<'a>) -> Result<()>);

pub fn run(session: &mut Session) -> Result<()> {
    let jobs = workspace::dev_binary(super::JOBS)?;
    session.each_product(|session, program| {
        let mut faults: [Step; 6] = [
            ("an instance is killed, and comes back to its state", Story::kill_instance),
            ("an instance is paused until it has lost its tasks", Story::pause_instance),
            ("a broker is killed", Story::kill_broker),
            ("a broker is paused", Story::pause_broker),
            ("an instance without a disk is added, and removed", Story::visit),
            ("all instances and a broker are killed, and a disk is lost", Story::kill_everything),
        ];
        let mut steps: Vec<Step> = vec![
            ("one instance starts, and then another", Story::start),
            ("a broker is added", Story::add_broker),
        ];
        for round in 0..if session.full { 4 } else { 1 } {
            steps.extend(faults);
            faults.shuffle(&mut StdRng::seed_from_u64(round));
        }
        steps
            .extend([("a broker is removed", Story::remove_broker), ("the totals are exact", Story::finish)]
                as [Step; 2]);
        let mut story = Story::new(program, jobs.clone())?;
        for (title, step) in steps {
            let outcome = step(&mut story).with_context(|| story.evidence());
            let has_failed = outcome.is_err();
            session.record(title, outcome);
            if has_failed {
                break;
            }
        }
        Ok(())
    })
}

struct Story<'a> {
    program: Program<'a>,
    jobs: PathBuf,
    folder: TempDir,
    instances: BTreeMap<&'static str, Process>,
    producer: Producer,
    results: Consumer,
    client: Client,
    runtime: Runtime,
    cluster: Cluster,
    ledger: Ledger,
    /// `None` after the last order.
    feeding_since: Option<Instant>,
    /// Each fault of a broker takes the next.
    victim: i32,
}

impl<'a> Story<'a> {
    fn new(program: Program<'a>, jobs: PathBuf) -> Result<Story<'a>> {
        let hosts = (0..3).map(|_| Host::on_loopback()).collect::<Result<_>>()?;
        let cluster = Cluster::prepare(program, hosts, &[REPLICATED, SETTINGS].concat())?.start()?;
        let (folder, runtime) = (
            workspace::scratch()?,
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
        );
        let settings = format!("bootstrap.servers={}\nrequest.timeout.ms=5000\n", cluster.bootstrap());
        fs::write(folder.path().join("client.properties"), settings)?;
        fs::create_dir(folder.path().join("snapshots"))?;
        let mut config = ClientConfig::new(&cluster.bootstrap());
        config.request_timeout = Duration::from_secs(5);
        let (client, _entered) = (Client::new(config)?, runtime.enter());
        for topic in ["totals-orders", "totals-payments", "totals-results"] {
            runtime
                .block_on(Admin::new(&client).create_topic(
                    &NewTopic::new(topic).partitions(PARTITIONS).config("retention.ms", "-1"),
                ))?;
        }
        let mut config = ProducerConfig::default();
        config.delivery_timeout = PATIENCE;
        let (producer, results) = (
            Producer::new(&client, config)?,
            super::reader(&client, "totals-results", PARTITIONS, Isolation::ReadCommitted)?,
        );
        let (instances, ledger) = Default::default();
        Ok(Story {
            program,
            jobs,
            folder,
            instances,
            producer,
            results,
            client,
            runtime,
            cluster,
            ledger,
            feeding_since: Some(Instant::now()),
            victim: 0,
        })
    }

    fn launch(&mut self, name: &'static str) -> Result<()> {
        let mut command = Command::new(&self.jobs);
        command.args([
            "totals",
            "--id=totals",
            "--client=client.properties",
            "--session-ms=3000",
            "--snapshot-ms=2000",
        ]);
        command
            .args(["--threads=2", "--standbys=1", "--snapshots"])
            .arg(self.folder.path().join("snapshots"));
        // A budget this small keeps state moving between the cache and the disk.
        command.args(
            (name != "visitor")
                .then(|| [format!("--state={name}"), "--budget-mb=2".into()])
                .into_iter()
                .flatten(),
        );
        command.env("RUST_LIB_BACKTRACE", "0");
        self.instances.insert(name, Process::spawn(command.current_dir(&self.folder), b"")?);
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        self.launch("first")?;
        self.await_sharing(&["first"])?;
        self.launch("second")?;
        self.await_sharing(&["first", "second"])
    }

    fn kill_instance(&mut self) -> Result<()> {
        self.instances.remove("first");
        self.await_sharing(&["second"])?;
        self.launch("first")?;
        self.await_sharing(&["first", "second"])
    }

    fn pause_instance(&mut self) -> Result<()> {
        self.instance("second")?.signal(Signal::STOP)?;
        self.await_sharing(&["first"])?;
        self.instance("second")?.signal(Signal::CONT)?;
        self.await_sharing(&["first", "second"])
    }

    fn visit(&mut self) -> Result<()> {
        self.launch("visitor")?;
        self.await_sharing(&["first", "second", "visitor"])?;
        self.dismiss("visitor")?;
        self.await_sharing(&["first", "second"])
    }

    fn kill_broker(&mut self) -> Result<()> {
        let id = self.next_victim();
        self.cluster.node_mut(id)?.kill();
        self.await_new_output()?;
        self.cluster.node_mut(id)?.spawn()?;
        self.await_replicas()
    }

    fn pause_broker(&mut self) -> Result<()> {
        let id = self.next_victim();
        self.cluster.node_mut(id)?.process()?.signal(Signal::STOP)?;
        self.await_new_output()?;
        self.cluster.node_mut(id)?.process()?.signal(Signal::CONT)?;
        self.await_replicas()
    }

    fn kill_everything(&mut self) -> Result<()> {
        let id = self.next_victim();
        self.instances.clear();
        self.cluster.node_mut(id)?.kill();
        fs::remove_dir_all(self.folder.path().join("second"))?;
        self.launch("second")?;
        self.await_sharing(&["second"])?;
        self.cluster.node_mut(id)?.spawn()?;
        self.launch("first")?;
        self.await_replicas()?;
        self.await_sharing(&["first", "second"])
    }

    fn add_broker(&mut self) -> Result<()> {
        let id = self.cluster.add_broker(self.program, &[REPLICATED, SETTINGS].concat())?;
        self.move_replicas(3, id)
    }

    fn remove_broker(&mut self) -> Result<()> {
        self.move_replicas(4, 3)?;
        self.cluster.nodes.pop().context("there is no broker")?.stop()?;
        self.await_new_output()
    }

    fn finish(&mut self) -> Result<()> {
        self.feeding_since = None;
        for customer in 0..CUSTOMERS {
            self.runtime.block_on(send(&self.producer, self.ledger.last_order(customer)))?;
        }
        self.runtime.block_on(self.producer.flush())?;
        self.until("the totals", |story| story.ledger.check())?;
        ["first", "second"].into_iter().try_for_each(|name| self.dismiss(name))?;
        let read =
            |isolation| self.runtime.block_on(super::read_all(&self.client, "totals-results", isolation));
        let (committed, all) =
            (read(Isolation::ReadCommitted)?.len(), read(Isolation::ReadUncommitted)?.len());
        ensure!(
            committed == self.ledger.records,
            "{} results were read as they came, and {committed} afresh",
            self.ledger.records
        );
        println!(
            "{} orders gave {committed} results, and {} that were aborted",
            self.ledger.orders(),
            all - committed
        );
        ensure!(all > committed, "no fault struck an open transaction");
        Ok(())
    }

    fn instance(&mut self, name: &str) -> Result<&mut Process> {
        self.instances.get_mut(name).with_context(|| format!("{name} is not running"))
    }

    fn dismiss(&mut self, name: &str) -> Result<()> {
        self.instance(name)?.signal(Signal::TERM)?;
        self.instance(name)?.finish(PATIENCE)?;
        self.instances.remove(name);
        Ok(())
    }

    /// One of those that hold replicas while there are four.
    fn next_victim(&mut self) -> i32 {
        self.victim += 1;
        [1, 2, 4][self.victim as usize % 3]
    }

    fn move_replicas(&mut self, from: i32, to: i32) -> Result<()> {
        let mut topics = Vec::new();
        for topic in self.runtime.block_on(Admin::new(&self.client).list_topics())? {
            let partitions = topic.partitions.iter().map(|partition| ReassignablePartition {
                partition_index: partition.partition.partition,
                replicas: Some(
                    partition.replicas.iter().map(|node| if node.0 == from { to } else { node.0 }).collect(),
                ),
            });
            topics.push(ReassignableTopic { name: topic.name, partitions: partitions.collect() });
        }
        let request = AlterPartitionReassignmentsRequest { timeout_ms: 30_000, topics, ..Default::default() };
        self.until("the replicas to move", |story| {
            story.runtime.block_on(async {
                let topics = Admin::new(&story.client).list_topics().await?;
                let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
                let Some(unmoved) =
                    partitions.find(|partition| partition.replicas.iter().any(|node| node.0 == from))
                else {
                    return Ok(());
                };
                let answer = story.client.send_any(&request, ..).await?;
                anyhow::bail!("{unmoved:?} has not moved: {:?}", answer.error_code)
            })
        })?;
        self.await_replicas()
    }

    fn await_replicas(&mut self) -> Result<()> {
        self.until("every replica", |story| {
            let topics = story.runtime.block_on(Admin::new(&story.client).list_topics())?;
            let behind = topics
                .iter()
                .flat_map(|topic| &topic.partitions)
                .find(|partition| partition.in_sync.len() < 3);
            ensure!(behind.is_none(), "{behind:?} is not in sync");
            Ok(())
        })?;
        self.await_new_output()
    }

    /// Until these run all the tasks, and about as many each.
    fn await_sharing(&mut self, names: &[&str]) -> Result<()> {
        self.until("the tasks to be shared", |story| {
            let running = |name: &&str| {
                let output = story.instances[name].stdout()?;
                Ok(output
                    .lines()
                    .last()
                    .and_then(|line| line.strip_prefix("running ")?.parse().ok())
                    .unwrap_or(0))
            };
            let counts: Vec<usize> = names.iter().map(running).collect::<Result<_>>()?;
            ensure!(
                counts.iter().sum::<usize>() == TASKS
                    && counts.iter().all(|count| *count >= TASKS / names.len()),
                "they run {counts:?}"
            );
            Ok(())
        })?;
        self.await_new_output()
    }

    fn await_new_output(&mut self) -> Result<()> {
        let next = self.ledger.orders() + ORDERS_PER_SECOND as u64 / 2;
        self.until("new output", |story| {
            ensure!(
                story.ledger.latest_paid > next,
                "order {} is the latest, and {next} was due",
                story.ledger.latest_paid
            );
            Ok(())
        })
    }

    /// Keeps the orders flowing until `attempt` succeeds.
    fn until(&mut self, what: &str, attempt: impl Fn(&Self) -> Result<()>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            ensure!(!crate::interrupt::take(), "interrupted");
            self.instances.values_mut().try_for_each(Process::ensure_running)?;
            let due = self
                .feeding_since
                .map_or(0, |since| (since.elapsed().as_secs_f64() * ORDERS_PER_SECOND) as u64);
            while self.ledger.orders() < due {
                self.runtime.block_on(send(&self.producer, self.ledger.next_order()))?;
            }
            std::thread::sleep(Duration::from_millis(30));
            for batch in self.runtime.block_on(self.results.poll_batches(Duration::from_millis(20)))? {
                for (key, value) in batch.records()?.iter().map(super::as_text) {
                    self.ledger.note(&key, value.parse()?);
                }
            }
            match attempt(self) {
                Err(_) if Instant::now() < deadline => {}
                outcome => return outcome.with_context(|| format!("waited {PATIENCE:?} in vain for {what}")),
            }
        }
    }

    fn evidence(&self) -> String {
        String::from_iter(
            self.instances
                .iter()
                .map(|(name, process)| format!("{name}:\n{}\n", process.last_lines().unwrap_or_default())),
        )
    }
}

async fn send(producer: &Producer, order: &Order) -> Result<()> {
    let (key, value) = (order.customer.to_string(), order.number.to_string());
    for topic in ["totals-orders"].into_iter().chain(order.is_paid().then_some("totals-payments")) {
        producer.send(Record::new(topic).key(&key).value(&value).timestamp(Timestamp(order.time))).await?;
    }
    Ok(())
}
