//! `examples/kafka-connect`.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use anyhow::Result;

use super::orders::Order;
use super::{Example, Session, Stage};
use crate::host::Host;
use crate::interop::expect::PATIENCE;
use crate::jvm::Jars;
use crate::process::Run;
use crate::talker::Talker;
use crate::{toolchains, workspace};

/// As `file-source.json` names it.
const FILE: &str = "target/lines.txt";

pub fn run(session: &mut Session) -> Result<()> {
    toolchains::debian_program("curl", "curl")?;
    let workers = [Host::on_loopback()?, Host::on_loopback()?];
    super::run(session, &Connect { jars: Jars::of_example("kafka-connect")?, workers })
}

struct Connect {
    jars: Jars,
    /// The lives take them in turn.
    workers: [Host; 2],
}

impl Connect {
    fn url(&self, life: usize) -> String {
        format!("http://{}", self.workers[life % self.workers.len()].http)
    }

    fn curl(&self, life: usize, path: &str, args: &[&str]) -> Result<()> {
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--silent", "--show-error", "--noproxy", "*"]).args(args);
        curl.current_dir(workspace::root().join("examples/kafka-connect"));
        curl.arg(format!("{}/{path}", self.url(life))).run(PATIENCE).map(drop)
    }
}

impl Example for Connect {
    const INPUTS: &[&str] = &[];
    const OUTPUT: &str = "lines";
    const RECORD_PER_ORDER: bool = true;
    const HAS_STANDBY: bool = true;

    fn prepare(&self, stage: &Stage, _: impl FnOnce(String) -> Result<()>) -> Result<()> {
        fs::create_dir(stage.path("target"))?;
        Ok(fs::write(stage.path(FILE), "")?)
    }

    fn command(&self, stage: &Stage, life: usize) -> Result<Command> {
        let listeners = format!("listeners={}", self.url(life));
        // The clients of a worker's tasks do not inherit its login.
        let logins = ["producer.", "consumer.", "admin."].map(|prefix| stage.access.lines(prefix)).concat();
        let mut command = self.jars.tool("org.apache.kafka.connect.cli.ConnectDistributed");
        command.arg(stage.properties("kafka-connect/worker.properties", &[listeners, logins])?);
        Ok(command)
    }

    fn ensure_standing_by(&self, life: usize) -> Result<()> {
        self.curl(life, "health", &[])
    }

    fn deploy(&self, _: &Stage) -> Result<()> {
        self.curl(0, "connectors/lines/config", &["--request", "PUT", "--json", "@file-source.json"])
    }

    fn feed(&self, stage: &Stage, _: &mut Talker, order: &Order) -> Result<()> {
        let line = format!("{} {}\n", Self::total_of(order), order.cents);
        Ok(File::options().append(true).open(stage.path(FILE))?.write_all(line.as_bytes())?)
    }

    fn total_of(order: &Order) -> String {
        format!("order-{}", order.number)
    }
}
