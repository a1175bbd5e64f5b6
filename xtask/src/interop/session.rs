//! What the suites of one run share: the clusters and the score.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

use super::Args;
use crate::broker::{Broker, Program};
use crate::cluster::{Cluster, REPLICATED};
use crate::jvm::SHORT_LIVED;
use crate::workspace::KasenBinary;

type Settings<'a> = &'a [(&'a str, &'a str)];

/// The clusters neither compact nor rebalance with much delay.
const SETTINGS: Settings = &[
    ("log.cleaner.backoff.ms", "200"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.consumer.min.heartbeat.interval.ms", "200"),
    ("group.consumer.heartbeat.interval.ms", "200"),
    ("group.consumer.assignment.interval.ms", "200"),
];

/// The balancer would move leaders and replicas under the checks.
const UNBALANCED: Settings = &[("auto.balance.enable", "false")];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Product {
    Kasen,
    Kafka,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Setup {
    product: Product,
    nodes: usize,
    is_secured: bool,
}

pub struct Session {
    /// Whether there is time for everything.
    pub full: bool,
    /// What the name of a scenario, an API or a test must contain.
    pub only: String,
    /// The suites that were asked for by name.
    named: Vec<String>,
    kasen: KasenBinary,
    setups: Vec<Setup>,
    shared: BTreeMap<Setup, Cluster>,
    /// The suite, and the cluster while one is under test.
    scope: String,
    passed: usize,
    failed: Vec<String>,
}

impl Session {
    pub(super) fn new(args: Args) -> Self {
        use Product::*;
        let usual: &[_] = match args {
            Args { full: true, .. } => {
                &[(Kasen, 1, false), (Kasen, 3, false), (Kasen, 3, true), (Kafka, 1, false)]
            }
            Args { control: true, .. } => &[(Kafka, 1, args.secured)],
            _ => &[(Kasen, 3, args.secured)],
        };
        let usual = Vec::from_iter(usual.iter().map(|&(product, nodes, is_secured)| Setup {
            product,
            nodes,
            is_secured,
        }));
        Self {
            full: args.full,
            only: args.only,
            named: args.suites,
            kasen: args.kasen,
            setups: resized(&usual, args.nodes),
            shared: BTreeMap::new(),
            scope: String::new(),
            passed: 0,
            failed: Vec::new(),
        }
    }

    /// Whether a suite is to run its slow parts too.
    pub fn is_thorough_in(&self, suite: &str) -> bool {
        self.full || self.named.iter().any(|name| name == suite)
    }

    /// Runs checks under a name of their own, unless `--only` leaves them out.
    pub fn part(&mut self, name: &str, checks: impl FnOnce(&mut Self) -> Result<()>) {
        if !name.contains(&self.only) {
            return;
        }
        let suite = self.scope.clone();
        self.scope = format!("{suite}, {name}");
        if let Err(error) = checks(self) {
            self.record("it runs to its end", Err(error));
        }
        self.scope = suite;
    }

    /// The program under test, built on first use.
    pub fn kasen_binary(&mut self) -> Result<PathBuf> {
        self.kasen.path()
    }

    /// For suites that found their own clusters: whether to run open, secured or both.
    pub fn securings(&self) -> BTreeSet<bool> {
        self.setups.iter().map(|setup| setup.is_secured).collect()
    }

    /// Builds or downloads all that the clusters need, so that they can start without a network.
    #[cfg(target_os = "linux")]
    pub fn fetch_products(&mut self) -> Result<()> {
        self.setups.clone().into_iter().try_for_each(|setup| match setup.product {
            Product::Kasen => self.kasen_binary().map(drop),
            Product::Kafka => crate::jvm::Jars::kafka().map(drop),
        })
    }

    /// Runs the same checks against each of the clusters that all suites share, which start on first use.
    pub fn each_cluster(&mut self, mut checks: impl FnMut(&mut Self, &Cluster)) -> Result<()> {
        for setup in self.setups.clone() {
            let replication = if setup.nodes > 1 { REPLICATED } else { &[] };
            let mut cluster =
                self.shared.remove(&setup).map_or_else(|| self.prepare(setup, replication)?.start(), Ok)?;
            if self.survives(&mut cluster, |session, cluster| checks(session, cluster)) {
                self.shared.insert(setup, cluster);
            }
        }
        Ok(())
    }

    /// Runs the same checks against three new nodes of each product. They may take nodes out of the cluster.
    pub fn each_new_cluster(
        &mut self,
        settings: Settings,
        checks: impl FnMut(&mut Self, &mut Cluster),
    ) -> Result<()> {
        self.each_adapted_cluster(settings, |_| Ok(()), checks)
    }

    /// The same, where `adapt` sees each cluster before it starts.
    pub fn each_adapted_cluster(
        &mut self,
        settings: Settings,
        adapt: impl Fn(&mut Cluster) -> Result<()>,
        mut checks: impl FnMut(&mut Self, &mut Cluster),
    ) -> Result<()> {
        for setup in resized(&self.setups, Some(3)) {
            let mut cluster = self.prepare(setup, settings)?;
            adapt(&mut cluster)?;
            let mut cluster = cluster.start()?;
            self.survives(&mut cluster, &mut checks);
        }
        Ok(())
    }

    /// Runs the same checks for each product, which they start themselves.
    pub fn each_product(&mut self, mut checks: impl FnMut(&mut Self, Program) -> Result<()>) -> Result<()> {
        for product in BTreeSet::from_iter(self.setups.iter().map(|setup| setup.product)) {
            let binary = (product == Product::Kasen).then(|| self.kasen_binary()).transpose()?;
            let (name, program) = match &binary {
                Some(binary) => ("kasen", Program::Kasen { binary }),
                None => ("kafka", Program::Kafka { jvm_flags: SHORT_LIVED }),
            };
            let suite = self.scope.clone();
            self.scope = format!("{suite} on {name}");
            if let Err(error) = checks(self, program) {
                self.record("the suite runs", Err(error));
            }
            self.scope = suite;
        }
        Ok(())
    }

    fn prepare(&mut self, setup: Setup, settings: Settings) -> Result<Cluster> {
        let settings = &[SETTINGS, settings].concat();
        let mut cluster = match (setup.product, setup.nodes) {
            (Product::Kasen, 1) => Cluster::of(Broker::kasen(&self.kasen_binary()?, settings)?),
            (Product::Kasen, _) => Cluster::kasen(&self.kasen_binary()?, &[UNBALANCED, settings].concat())?,
            (Product::Kafka, 1) => Cluster::of(Broker::kafka(SHORT_LIVED, settings)?),
            (Product::Kafka, _) => Cluster::kafka(SHORT_LIVED, settings)?,
        };
        if setup.is_secured {
            cluster.secure()?;
        }
        Ok(cluster)
    }

    /// Runs checks in the cluster's name, and tells whether all its nodes still run after them.
    fn survives(&mut self, cluster: &mut Cluster, checks: impl FnOnce(&mut Self, &mut Cluster)) -> bool {
        let suite = self.scope.clone();
        let secured = if cluster.security().is_some() { "secured " } else { "" };
        self.scope = format!("{suite} on {secured}{} x{}", cluster.name(), cluster.nodes.len());
        checks(self, cluster);
        let survived = cluster.ensure_running().map_err(|error| self.record("the nodes survive", Err(error)));
        self.scope = suite;
        survived.is_ok()
    }

    /// Counts and prints the outcome of one check.
    pub fn record(&mut self, check: &str, outcome: Result<()>) {
        let name = format!("{}: {check}", self.scope);
        match outcome {
            Ok(()) => {
                println!("PASS {name}");
                self.passed += 1;
            }
            Err(error) => {
                println!("FAIL {name}\n    {}", format!("{error:#}").replace('\n', "\n    "));
                self.failed.push(name);
            }
        }
    }

    pub(super) fn run_suite(&mut self, name: &str, suite: fn(&mut Self) -> Result<()>) {
        self.scope = name.to_owned();
        let (started, checks_before) = (Instant::now(), self.passed + self.failed.len());
        match suite(self) {
            Err(error) => self.record("the suite runs", Err(error)),
            Ok(()) if self.passed + self.failed.len() == checks_before => {
                self.record("the suite runs", Err(anyhow::anyhow!("it checked nothing")));
            }
            Ok(()) => {}
        }
        println!("{name} took {:.1} s\n", started.elapsed().as_secs_f64());
    }

    pub(super) fn finish(self) -> ExitCode {
        for name in &self.failed {
            println!("failed: {name}");
        }
        println!("{} passed, {} failed", self.passed, self.failed.len());
        if self.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn resized(setups: &[Setup], nodes: Option<usize>) -> Vec<Setup> {
    let mut setups: Vec<_> =
        setups.iter().map(|&setup| Setup { nodes: nodes.unwrap_or(setup.nodes), ..setup }).collect();
    setups.dedup();
    setups
}
