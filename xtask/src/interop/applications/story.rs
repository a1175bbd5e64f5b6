//! What befalls every example: orders flow in without a break while nodes and the program are killed.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};

use super::orders::{Order, PARTITIONS, Totals};
use super::{Example, Stage};
use crate::cluster::Cluster;
use crate::interop::Session;
use crate::interop::expect::eventually;
use crate::jvm::Classes;
use crate::process::{Process, Run};
use crate::security::User;
use crate::stability::{Stability, ensure_passed};
use crate::talker::Talker;
use crate::workspace;

/// For a JVM's start, a session's end and a transaction's timeout together, however busy the machine is.
const PATIENCE: Duration = Duration::from_mins(4);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
const ORDERS_PER_SECOND: u64 = 100;

/// The orders' times run from this long ago, and so stay in the past.
const FIRST_ORDER_AGE: SignedDuration = SignedDuration::from_hours(24);

/// A transaction that is seen open may still commit before the kill, or after it from a checkpoint.
const MOST_KILLS_FOR_AN_ABORT: usize = 10;

pub struct Story<'a, E> {
    example: &'a E,
    cluster: &'a mut Cluster,
    outside_classes: &'a Classes<'a>,
    outside: Talker,
    program: Option<Process>,
    standby: Option<Process>,
    lives: usize,
    /// Since when orders flow, while they do.
    feeding: Option<Instant>,
    first_time: Timestamp,
    orders: Vec<Order>,
    seen: Totals,
    // Declared last, so that the programs end before their folder goes.
    stage: Stage,
}

impl<'a, E: Example> Story<'a, E> {
    pub fn begin(example: &'a E, outside_classes: &'a Classes, cluster: &'a mut Cluster) -> Result<Self> {
        for topic in E::INPUTS.iter().chain([&E::OUTPUT]) {
            eventually(|| cluster.nodes[0].create_topic(topic, PARTITIONS as i32, &[]))?;
            eventually(|| cluster.ensure_in_sync(topic))?;
        }
        let stage = Stage { access: cluster.access(User::Application), folder: workspace::scratch()? };
        example.prepare(&stage, |lines| {
            outside::<E>(outside_classes, &stage).run_with_input(lines.as_bytes(), PATIENCE).map(drop)
        })?;
        Ok(Self {
            example,
            cluster,
            outside_classes,
            outside: Talker::spawn(&mut outside::<E>(outside_classes, &stage))?,
            program: None,
            standby: None,
            lives: 0,
            feeding: Some(Instant::now()),
            first_time: Timestamp::now() - FIRST_ORDER_AGE,
            orders: Vec::new(),
            seen: Totals::default(),
            stage,
        })
    }

    /// Stops at the first failure, since each step builds on the last.
    pub fn tell(mut self, session: &mut Session) {
        type Step<S> = (&'static str, fn(&mut S) -> Result<()>);
        let steps: [Step<Self>; 6] = [
            ("the example commits output", Self::start),
            ("it goes on when node 1 is killed during a transaction", |story| story.kill_node(1)),
            ("it is killed during a transaction, which is aborted", |story| story.kill_program(None)),
            ("it goes on when node 2 is killed during a transaction", |story| story.kill_node(2)),
            ("it and node 3 are killed during a transaction, which is aborted", |story| {
                story.kill_program(Some(3))
            }),
            ("the totals are exact, as read throughout and as read afresh", Self::finish),
        ];
        for (title, step) in steps {
            let outcome = step(&mut self).with_context(|| self.evidence());
            let failed = outcome.is_err();
            session.record(title, outcome);
            if failed {
                return;
            }
        }
        println!(
            "{} orders gave {} records, in {} lives",
            self.orders.len(),
            self.seen.records(),
            self.lives
        );
    }

    fn start(&mut self) -> Result<()> {
        self.program = Some(self.next_life()?);
        self.until("the deployment", |story| story.example.deploy(&story.stage))?;
        self.await_new_output()
    }

    fn kill_node(&mut self, id: i32) -> Result<()> {
        let open = self.await_open_transaction()?;
        self.cluster.node_mut(id)?.kill();
        self.await_end_of(&open)?;
        self.await_new_output()?;
        self.restart_node(id)
    }

    fn kill_program(&mut self, with_node: Option<i32>) -> Result<()> {
        for _ in 0..MOST_KILLS_FOR_AN_ABORT {
            if E::HAS_STANDBY {
                self.standby = Some(self.next_life()?);
                self.until("the standby", |story| story.example.ensure_standing_by(story.lives - 1))?;
            }
            // A transaction that has just begun is the furthest from its commit.
            let previous = self.await_open_transaction()?;
            self.await_end_of(&previous)?;
            self.await_open_transaction()?;
            self.program = None;
            let open = self.until("the output's offsets", |story| story.cluster.stability(E::OUTPUT))?;
            with_node.map(|id| self.cluster.node_mut(id).map(|node| node.kill())).transpose()?;
            self.program = Some(self.standby.take().map_or_else(|| self.next_life(), Ok)?);
            self.await_end_of(&open)?;
            self.await_new_output()?;
            with_node.map(|id| self.restart_node(id)).transpose()?;
            if self.until("a fetch", |story| story.cluster.has_aborted(E::OUTPUT, &open))? {
                return Ok(());
            }
        }
        bail!("{MOST_KILLS_FOR_AN_ABORT} kills aborted no transaction")
    }

    fn finish(&mut self) -> Result<()> {
        self.feeding = None;
        self.example.close(&mut self.outside, self.orders.last().context("there were no orders")?)?;
        let expected = E::expected(&self.orders);
        self.until("the totals", |story| story.seen.ensure_same(&expected))?;

        let last = self.until("the output's offsets", |story| story.cluster.stability(E::OUTPUT))?;
        self.await_end_of(&last)?;
        self.program = None;
        let mut afresh = Totals::default();
        let output = outside::<E>(self.outside_classes, &self.stage).run(PATIENCE)?;
        output.lines().try_for_each(|line| afresh.note(line))?;
        afresh.ensure_same(&expected).context("as read afresh")
    }

    fn next_life(&mut self) -> Result<Process> {
        let mut command = self.example.command(&self.stage, self.lives)?;
        // A killed JVM leaves its temporary files behind.
        let temporary = format!("-Djava.io.tmpdir=\"{}\"", self.stage.folder.path().display());
        command.env("JDK_JAVA_OPTIONS", temporary).current_dir(&self.stage.folder);
        self.lives += 1;
        Process::spawn(&mut command, b"")
    }

    fn restart_node(&mut self, id: i32) -> Result<()> {
        self.cluster.node_mut(id)?.spawn()?;
        let topics = [E::OUTPUT, "__consumer_offsets", "__transaction_state"];
        self.until("the node to catch up", |story| {
            topics.iter().try_for_each(|topic| story.cluster.ensure_in_sync(topic))
        })
    }

    fn await_open_transaction(&mut self) -> Result<Vec<Stability>> {
        self.until("an open transaction", |story| {
            let now = story.cluster.stability(E::OUTPUT)?;
            ensure!(now.iter().any(Stability::has_open_transaction), "the output is at {now:?}");
            Ok(now)
        })
    }

    fn await_end_of(&mut self, open: &[Stability]) -> Result<()> {
        self.until("the transaction to end", |story| {
            ensure_passed(open, &story.cluster.stability(E::OUTPUT)?)
        })
    }

    /// Waits until the reader has the result of an order that is yet to be written.
    fn await_new_output(&mut self) -> Result<()> {
        let possible = E::expected(&self.orders).records();
        self.until("new output", |story| {
            let seen = story.seen.records();
            ensure!(seen > possible, "{seen} records were read, of {possible} that were due before");
            Ok(())
        })
    }

    /// Keeps the orders flowing until `attempt` succeeds.
    fn until<T>(&mut self, what: &str, attempt: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.tend()?;
            match attempt(self) {
                Err(_) if Instant::now() < deadline => thread::sleep(BETWEEN_LOOKS),
                outcome => return outcome.with_context(|| format!("waited {PATIENCE:?} in vain for {what}")),
            }
        }
    }

    fn tend(&mut self) -> Result<()> {
        self.program
            .iter_mut()
            .chain(&mut self.standby)
            .try_for_each(Process::ensure_running)
            .context("the example ended")?;
        self.outside.news()?.iter().try_for_each(|line| self.seen.note(line))?;
        let due =
            self.feeding.map_or(0, |since| since.elapsed().as_millis() as u64 * ORDERS_PER_SECOND / 1_000);
        for number in self.orders.len() as u64..due {
            let order = Order::numbered(number, self.first_time)?;
            self.example.feed(&self.stage, &mut self.outside, &order)?;
            self.orders.push(order);
        }
        Ok(())
    }

    /// Keeps everybody's log, and says where.
    fn evidence(&self) -> String {
        let folder = workspace::cache(&format!("example-failure/{}-on-{}", E::OUTPUT, self.cluster.name()));
        let nodes = self.cluster.nodes.iter().map(|node| (format!("node-{}", node.id), node.log()));
        let programs = [("example", self.program.as_ref()), ("outside", Some(&self.outside.process))];
        let programs =
            programs.into_iter().filter_map(|(name, process)| Some((name.into(), process?.stderr().ok()?)));
        let saved = fs::create_dir_all(&folder).and_then(|()| {
            nodes.chain(programs).try_for_each(|(name, log)| fs::write(folder.join(name + ".log"), log))
        });
        match saved {
            Ok(()) => format!("see the logs in {}", folder.display()),
            Err(error) => format!("the logs could not be kept ({error})"),
        }
    }
}

fn outside<E: Example>(classes: &Classes, stage: &Stage) -> Command {
    let mut command = classes.program("Outside");
    stage.access.grant(&mut command).args([&stage.access.bootstrap, E::OUTPUT]);
    command
}
