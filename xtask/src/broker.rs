//! One node of Kasen or of Apache Kafka, in a folder of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kasen_wire::Uuid;
use kasen_wire::messages::MetadataRequest;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::host::Host;
use crate::jvm::{Jars, SHORT_LIVED};
use crate::process::{Process, Run, wait_for};
use crate::security::Security;
use crate::workspace;

/// For starting, and for stopping.
pub const TIMEOUT: Duration = Duration::from_mins(5);

/// The name of a node's settings in its [folder](Broker::folder).
pub const PROPERTIES: &str = "server.properties";

const CLUSTER_ID: &str = "a2FzZW4taW50ZXJvcC0wMQ";

/// How a JVM exits after an orderly shutdown on SIGTERM.
const JVM_TERMINATED: i32 = 143;

/// What a lone Kafka node needs in order to behave as a lone Kasen node does by default.
const KAFKA_ALONE: &[(&str, &str)] = &[
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
];

#[derive(Clone, Copy)]
pub enum Program<'a> {
    Kasen {
        binary: &'a Path,
    },
    Kafka {
        jvm_flags: &'a [&'a str],
    },
    /// Apache Kafka 2.8.
    OldKafka {
        zookeeper: SocketAddr,
    },
}

/// Dropping it kills the process and removes the data.
pub struct Broker {
    /// "kasen" or "kafka".
    pub name: &'static str,
    pub id: i32,
    pub address: SocketAddr,
    /// Only Kasen listens here.
    pub http: SocketAddr,
    pub security: Option<Arc<Security>>,
    /// A lone Kasen node is not, and has no listener for the quorum.
    pub is_listed_as_voter: bool,
    /// Whether it lacks the newest versions of requests.
    pub is_old: bool,
    command: Command,
    // Declared before the folder, so that the process ends before its files go.
    process: Option<Process>,
    log_of_earlier_runs: String,
    folder: TempDir,
    pub host: Host,
}

impl Broker {
    /// Prepares a lone Kasen node with id 1.
    pub fn kasen(binary: &Path, settings: &[(&str, &str)]) -> Result<Self> {
        Self::prepare(Program::Kasen { binary }, 1, Host::on_loopback()?, &[], settings)
    }

    /// Prepares a lone Apache Kafka node with id 1.
    pub fn kafka(jvm_flags: &[&str], settings: &[(&str, &str)]) -> Result<Self> {
        let host = Host::on_loopback()?;
        let voters = [host.controller];
        Self::prepare(Program::Kafka { jvm_flags }, 1, host, &voters, &[KAFKA_ALONE, settings].concat())
    }

    /// Prepares a node without starting it. `voters` are the controller listeners of nodes 1, 2 and so on,
    /// and `settings` win over the launcher's own.
    pub fn prepare(
        program: Program,
        id: i32,
        host: Host,
        voters: &[SocketAddr],
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let folder = workspace::scratch()?;
        let file = folder.path().join(PROPERTIES);
        let id_key = if let Program::OldKafka { .. } = program { "broker.id" } else { "node.id" };
        let mut lines = vec![format!("{id_key}={id}"), format!("log.dirs={}/data", folder.path().display())];
        lines.extend(network_settings(program, &host, voters));
        lines.extend(settings.iter().map(|(key, value)| format!("{key}={value}")));
        fs::write(&file, lines.join("\n") + "\n")?;

        let (name, mut command) = match program {
            Program::Kasen { binary } => ("kasen", host.command(binary.as_os_str(), [OsStr::new("serve")])),
            Program::Kafka { jvm_flags } => {
                let jars = Jars::kafka()?;
                format_for_kafka(&jars, folder.path(), id, voters)?;
                let java = jars.java(jvm_flags, "kafka.Kafka");
                ("kafka", host.command(java.get_program(), java.get_args()))
            }
            Program::OldKafka { .. } => {
                let java = Jars::old_kafka()?.java(SHORT_LIVED, "kafka.Kafka");
                ("kafka", host.command(java.get_program(), java.get_args()))
            }
        };
        command.arg(file).current_dir(&folder);
        Ok(Self {
            name,
            id,
            address: host.clients,
            http: host.http,
            security: None,
            is_listed_as_voter: !voters.is_empty(),
            is_old: matches!(program, Program::OldKafka { .. }),
            command,
            process: None,
            log_of_earlier_runs: String::new(),
            folder,
            host,
        })
    }

    /// They win over the earlier ones, from the next start.
    pub fn add_settings(&self, settings: &[(&str, String)]) -> Result<()> {
        let mut file = File::options().append(true).open(self.folder().join(PROPERTIES))?;
        Ok(settings.iter().try_for_each(|(key, value)| writeln!(file, "{key}={value}"))?)
    }

    /// Gives the process a variable.
    pub fn with_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.env(name, value);
    }

    /// Keeps the terminal's Ctrl-C from the process, for an owner that stops it in its own way.
    pub fn shield_from_terminal(&mut self) {
        self.command.process_group(0);
    }

    /// Starts the node and waits until it serves.
    pub fn start(mut self) -> Result<Self> {
        self.spawn()?;
        self.wait_until_ready()?;
        Ok(self)
    }

    /// Starts the process and returns its id at once. One that already runs is first killed.
    pub fn spawn(&mut self) -> Result<u32> {
        self.kill();
        Ok(self.process.insert(Process::spawn(&mut self.command, b"")?).pid())
    }

    /// Ends the process as `kill -9` does.
    pub fn kill(&mut self) {
        self.log_of_earlier_runs = self.log();
        self.process = None;
    }

    /// Sends SIGTERM and waits for a clean exit.
    pub fn stop(&mut self) -> Result<()> {
        self.process()?.signal(Signal::TERM)?;
        self.wait_until_stopped()
    }

    pub fn wait_until_stopped(&mut self) -> Result<()> {
        let (id, clean) = (self.id, if self.name == "kafka" { JVM_TERMINATED } else { 0 });
        let process = self.process()?;
        let status = process.wait(TIMEOUT)?;
        ensure!(status.code() == Some(clean), "node {id} stopped with {status}\n{}", process.last_lines()?);
        self.kill();
        Ok(())
    }

    /// Waits until the node lists a broker.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        wait_for(&format!("{} to serve", self.name), TIMEOUT, || {
            self.process()?.ensure_running()?;
            Ok((self.brokers_listed() > 0).then_some(()))
        })
    }

    /// None are, while the node does not answer.
    pub fn brokers_listed(&self) -> usize {
        self.ask(&MetadataRequest::default()).map_or(0, |answer| answer.brokers.len())
    }

    pub fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().with_context(|| format!("node {} is not running", self.id))
    }

    /// The standard error of all the node's runs.
    pub fn log(&self) -> String {
        let current = self.process.as_ref().and_then(|process| process.stderr().ok());
        format!("{}{}", self.log_of_earlier_runs, current.unwrap_or_default())
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.address.to_string()
    }

    /// The value for `--url`, unless the node is secured.
    pub fn url(&self) -> String {
        format!("http://{}", self.http)
    }

    /// Holds the node's settings and data, and is its working directory.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The node's only entry in `log.dirs`, unless its settings name others.
    pub fn log_dir(&self) -> PathBuf {
        self.folder().join("data")
    }
}

fn network_settings(program: Program, host: &Host, voters: &[SocketAddr]) -> Vec<String> {
    let Host { clients, controller, http, .. } = host;
    let mut lines = vec![format!("advertised.listeners=PLAINTEXT://{clients}")];
    if let Program::Kasen { .. } = program {
        lines.push(format!("http.listeners=http://{http}"));
        // Or the balancer would move nothing on a machine whose own disk is nearly full.
        lines.push("auto.balance.min.free.percent=0".to_owned());
    }
    let plain = format!("listeners=PLAINTEXT://{clients}");
    if voters.is_empty() {
        lines.push(plain);
        return lines;
    }
    let quorum = match program {
        Program::Kasen { .. } => format!("voters={}", list(voters, |id, voter| format!("{id}@{voter}"))),
        // Kafka cannot add or remove the voters of a quorum that is listed by id.
        Program::Kafka { .. } => format!("bootstrap.servers={}", list(voters, |_, voter| voter.to_string())),
        Program::OldKafka { zookeeper } => {
            lines.extend([plain, format!("zookeeper.connect={zookeeper}")]);
            return lines;
        }
    };
    lines.extend([
        format!("listeners=PLAINTEXT://{clients},CONTROLLER://{controller}"),
        format!("controller.quorum.{quorum}"),
        "controller.listener.names=CONTROLLER".to_owned(),
        "process.roles=broker,controller".to_owned(),
    ]);
    lines
}

fn format_for_kafka(jars: &Jars, folder: &Path, id: i32, voters: &[SocketAddr]) -> Result<()> {
    let with_directory_ids = list(voters, |id, voter| format!("{id}@{voter}:{}", Uuid([id; 16])));
    let mut format = jars.tool("kafka.tools.StorageTool");
    format.args(["format", "--cluster-id", CLUSTER_ID, "--config", PROPERTIES]);
    match id as usize <= voters.len() {
        true => format.args(["--initial-controllers", &with_directory_ids]),
        false => format.arg("--no-initial-controllers"),
    };
    format.current_dir(folder).run(TIMEOUT).map(drop)
}

fn list(voters: &[SocketAddr], entry: impl Fn(u8, &SocketAddr) -> String) -> String {
    (1..).zip(voters).map(|(id, voter)| entry(id, voter)).collect::<Vec<_>>().join(",")
}
