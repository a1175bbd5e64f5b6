//! Running `kasen bench`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::server::{Kind, Server};
use crate::process::Run;

const TIMEOUT: Duration = Duration::from_mins(10);

/// What `kasen bench --json` prints.
#[derive(Deserialize)]
pub struct Report {
    pub seconds: f64,
    pub finished_at_ms: f64,
    pub requests: f64,
    pub batches: f64,
    pub records: f64,
    pub bytes: f64,
    pub broker_cpu_seconds: f64,
    pub latency_ms: Option<Latency>,
    pub produce_latency_ms: Option<Latency>,
}

#[derive(Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
}

pub struct Generator {
    kasen: PathBuf,
}

impl Generator {
    pub fn new(kasen: PathBuf) -> Generator {
        Generator { kasen }
    }

    /// Returns once the server has also removed the files of any topic that the run deleted.
    pub fn run(
        &self,
        server: &mut Server,
        workload: &str,
        requests: u64,
        options: &[&str],
    ) -> Result<Report> {
        let mut command = Command::new(&self.kasen);
        command.args(["bench", workload, "--json", "--bootstrap-server", &server.address()]).args(options);
        command.args([
            "--requests",
            &requests.to_string(),
            "--replication-factor",
            &server.replicas.to_string(),
        ]);
        if let Some(tls) = &server.tls {
            command.arg("--command-config").arg(&tls.command_config);
        }
        command.args(server.pids()?.iter().map(|pid| format!("--broker-pid={pid}")));
        let output = command.run(TIMEOUT).with_context(|| format!("{workload} on {:?}", server.kind))?;
        server.wait_for_removal_of("kasen-bench-")?;
        let mut report: Report = serde_json::from_str(&output)?;
        if server.kind == Kind::Floor {
            // It keeps one copy, and each replica must do at least as much.
            report.broker_cpu_seconds *= server.replicas as f64;
        }
        Ok(report)
    }
}
