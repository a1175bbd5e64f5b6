//! Whether Kasen's costs grow faster than its work: a lone node with many of something, and with ten times as many.

mod connections;
mod groups;
mod partitions;
mod producers;
mod requests;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::server::Kind;
use super::table::{Rounds, Table, Target, number};
use super::{Bench, proc};
use crate::broker::Broker;

const GROWTH: usize = 10;
/// How much more each one may cost among ten times as many, of which fewer are in the processor's caches.
const TOLERANCE: f64 = 1.5;

/// Work leaves more to be done in the next seconds: saving high watermarks, and a round of compaction.
const REST_SECONDS: usize = 16;
/// The quietest stretch of this length counts as idle. The monitor takes one sample in it.
const IDLE_SECONDS: usize = 5;

/// Many of one thing on a node. Every answer is checked.
trait Population: Sized {
    const NAME: &str;
    const USUAL: u64;
    /// What a [pass](Population::pass) counts.
    const WORK: &str;
    const PASSES: usize;
    /// Unless they end with the node.
    const RESUME: Option<Resume<Self>>;

    /// Makes what they need, under this name. Its cost does not count.
    fn prepare(node: &Broker, name: &str, count: usize) -> Result<Self>;

    fn create(&mut self, node: &Broker) -> Result<()>;

    /// Has each of them do some work, and returns how much that was.
    fn pass(&mut self) -> Result<usize>;
}

/// Returns when a restarted node serves a sample of the population as it did before.
type Resume<P> = fn(&P, &Broker) -> Result<()>;

/// Each is for one of the population, or for one piece of its work.
#[derive(Default)]
struct Costs {
    create_seconds: f64,
    create_cpu_seconds: f64,
    work_cpu_seconds: f64,
    megabytes: f64,
    idle_cores: f64,
    restart_seconds: f64,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    compare::<connections::Connections>(bench, table)?;
    compare::<partitions::Partitions>(bench, table)?;
    compare::<groups::Groups<groups::Classic>>(bench, table)?;
    compare::<groups::Groups<groups::Modern>>(bench, table)?;
    compare::<producers::Idempotent>(bench, table)?;
    compare::<producers::Transactional>(bench, table)
}

fn compare<P: Population>(bench: &Bench, table: &mut Table) -> Result<()> {
    let few = (bench.scaled(P::USUAL) as usize).next_multiple_of(GROWTH);
    let counts = [few, few * GROWTH];
    let rounds = (0..bench.rounds).map(|_| round::<P>(bench, counts)).collect::<Result<Vec<_>>>();
    let rounds = rounds.context(P::NAME)?;

    // A figure is shown for each, or for all together.
    let mut row = |figure: &str, is_total: bool, cost: fn(&Costs) -> f64| {
        let value = |round: &[Costs; 2], size: usize| {
            cost(&round[size]) * if is_total { counts[size] as f64 } else { 1.0 }
        };
        let over_rounds = |figure: &dyn Fn(&[Costs; 2]) -> f64| {
            let mut all = Rounds::new();
            rounds.iter().for_each(|round| all.push(Kind::Kasen, figure(round)));
            all
        };
        let medians = [0, 1].map(|size| over_rounds(&|round| value(round, size)).median(Kind::Kasen));
        let [few, many] = medians.map(|median| median.map(number).unwrap_or_default());
        // A first figure of zero or less was too small to measure, and must not pass for a good ratio.
        let ratios = over_rounds(&|round| value(round, 1).abs() / value(round, 0).max(f64::MIN_POSITIVE));
        let target = Target::AtMost(TOLERANCE * if is_total { GROWTH as f64 } else { 1.0 });
        let workload = format!("{}, {} → {}", P::NAME, counts[0], counts[1]);
        table.row(&workload, &format!("{figure}: {few} → {many}"), target, &ratios, |&ratio| ratio);
    };
    row("s to create all", true, |it| it.create_seconds);
    row("CPU µs to create one", false, |it| it.create_cpu_seconds * 1e6);
    row(&format!("CPU µs/{}", P::WORK), false, |it| it.work_cpu_seconds * 1e6);
    row("resident KB for one", false, |it| it.megabytes * 1e3);
    row("% of a core, idle", true, |it| it.idle_cores * 100.0);
    if P::RESUME.is_some() {
        row("s to restart after kill -9", true, |it| it.restart_seconds);
    }
    Ok(())
}

/// The two nodes work in turn, and rest together.
fn round<P: Population>(bench: &Bench, [few, many]: [usize; 2]) -> Result<[Costs; 2]> {
    let start = |count| Trial::<P>::start(bench, count, few / GROWTH);
    let trials = [start(few)?, start(many)?];
    let mut clocks = Vec::new();
    for _ in 0..REST_SECONDS {
        thread::sleep(Duration::from_secs(1));
        clocks.push([proc::cpu_seconds(trials[0].pid)?, proc::cpu_seconds(trials[1].pid)?]);
    }
    let idle_cores = |size: usize| {
        let stretches = clocks.windows(IDLE_SECONDS + 1).map(|it| it[IDLE_SECONDS][size] - it[0][size]);
        stretches.fold(f64::INFINITY, f64::min) / IDLE_SECONDS as f64
    };
    let [few, many] = trials;
    Ok([few.finish(idle_cores(0))?, many.finish(idle_cores(1))?])
}

/// A node whose population has done its work.
struct Trial<P> {
    node: Broker,
    pid: u32,
    population: P,
    /// It stays, so that its memory is not used again.
    _warm_up: P,
    count: f64,
    bare_megabytes: f64,
    costs: Costs,
}

impl<P: Population> Trial<P> {
    fn start(bench: &Bench, count: usize, warm_up: usize) -> Result<Self> {
        let mut node = Broker::kasen(&bench.kasen, &[])?.start()?;
        let pid = node.process()?.pid();
        // What only the first ones cost would flatter the ratios.
        let mut first = P::prepare(&node, "first", warm_up)?;
        first.create(&node)?;
        first.pass()?;

        let mut population = P::prepare(&node, "many", count)?;
        let (bare_megabytes, started) = (proc::resident_megabytes(pid)?, Instant::now());
        let (create_cpu_seconds, ()) = with_cpu_seconds(pid, || population.create(&node))?;
        let create_seconds = started.elapsed().as_secs_f64();
        let (work_cpu_seconds, work) =
            with_cpu_seconds(pid, || (0..P::PASSES).map(|_| population.pass()).sum::<Result<usize>>())?;
        let count = count as f64;
        let costs = Costs {
            create_seconds: create_seconds / count,
            create_cpu_seconds: create_cpu_seconds / count,
            work_cpu_seconds: work_cpu_seconds / work as f64,
            ..Costs::default()
        };
        Ok(Trial { node, pid, population, _warm_up: first, count, bare_megabytes, costs })
    }

    fn finish(mut self, idle_cores: f64) -> Result<Costs> {
        self.costs.idle_cores = idle_cores / self.count;
        self.costs.megabytes = (proc::resident_megabytes(self.pid)? - self.bare_megabytes) / self.count;
        if let Some(resume) = P::RESUME {
            self.node.kill();
            let started = Instant::now();
            self.node.spawn()?;
            self.node.wait_until_ready()?;
            resume(&self.population, &self.node).context("after the restart")?;
            self.costs.restart_seconds = started.elapsed().as_secs_f64() / self.count;
        }
        Ok(self.costs)
    }
}

fn with_cpu_seconds<T>(pid: u32, work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let before = proc::cpu_seconds(pid)?;
    let outcome = work()?;
    Ok((proc::cpu_seconds(pid)? - before, outcome))
}

/// One in a hundred, so that checking them takes the same share of a restart at both sizes.
fn sample<T>(all: &[T]) -> impl Iterator<Item = &T> {
    all.iter().rev().step_by(101)
}
