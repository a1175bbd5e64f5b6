//! What the suites of one run share: the brokers and the score.

use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

use super::Args;
use crate::broker::Broker;
use crate::{jvm, workspace};

/// The shared brokers differ from the defaults only in compacting without delay.
const SETTINGS: &[(&str, &str)] = &[("log.cleaner.backoff.ms", "200")];

pub struct Session {
    /// Whether Apache Kafka takes part.
    pub full: bool,
    with_kasen: bool,
    binary: Option<PathBuf>,
    brokers: Vec<Broker>,
    /// The suite, and the broker while one is under test.
    scope: String,
    passed: usize,
    failed: Vec<String>,
}

impl Session {
    pub(super) fn new(args: &Args) -> Result<Self> {
        Ok(Self {
            full: args.full || args.control,
            with_kasen: !args.control,
            binary: args.binary.as_ref().map(path::absolute).transpose()?,
            brokers: Vec::new(),
            scope: String::new(),
            passed: 0,
            failed: Vec::new(),
        })
    }

    /// The program under test, built on first use.
    pub fn kasen_binary(&mut self) -> Result<PathBuf> {
        match &self.binary {
            Some(binary) => Ok(binary.clone()),
            None => Ok(self.binary.insert(workspace::dev_binary("kasen")?).clone()),
        }
    }

    /// The brokers that all suites share, started on first use: Kasen, then Apache Kafka if it takes part.
    pub fn brokers(&mut self) -> Result<&[Broker]> {
        if self.with_kasen && !self.brokers.iter().any(|broker| broker.name == "kasen") {
            let kasen = Broker::kasen(&self.kasen_binary()?, SETTINGS)?.start()?;
            self.brokers.insert(0, kasen);
        }
        if self.full && !self.brokers.iter().any(|broker| broker.name == "kafka") {
            self.brokers.push(Broker::kafka(jvm::SHORT_LIVED, SETTINGS)?.start()?);
        }
        Ok(&self.brokers)
    }

    /// Runs the same checks against each of the shared brokers.
    pub fn each_broker(&mut self, mut checks: impl FnMut(&mut Self, &Broker)) -> Result<()> {
        self.brokers()?;
        let suite = self.scope.clone();
        for mut broker in std::mem::take(&mut self.brokers) {
            self.scope = format!("{suite} on {}", broker.name);
            checks(self, &broker);
            // A broker that died is left out, so that the next suite gets a new one.
            match broker.process().and_then(|process| process.ensure_running()) {
                Ok(()) => self.brokers.push(broker),
                Err(error) => self.record("the broker survives", Err(error)),
            }
        }
        self.scope = suite;
        Ok(())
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
