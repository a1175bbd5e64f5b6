//! The three things that are compared.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::Bench;
use super::tls::TlsListener;
use crate::broker::Broker;
use crate::cluster::{Cluster, REPLICATED};
use crate::process::{Process, wait_for};
use crate::workspace;

const TIMEOUT: Duration = Duration::from_mins(2);

/// The heap and collector that `kafka-server-start.sh` asks for.
const KAFKA_FLAGS: &[&str] = &[
    "-Xmx1G",
    "-Xms1G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
];

const KAFKA_SETTINGS: &[(&str, &str)] = &[
    // By default Kafka would remove a deleted topic's files a minute later, and be charged for it in
    // another round.
    ("log.segment.delete.delay.ms", "100"),
    ("log.initial.task.delay.ms", "0"),
    // The kernel sizes the buffers, as it does Kasen's. Kafka's default fixes them at 100 KiB.
    ("socket.send.buffer.bytes", "-1"),
    ("socket.receive.buffer.bytes", "-1"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kasen,
    Kafka,
    Floor,
}

pub struct Server {
    pub kind: Kind,
    /// Of every partition, and so also the number of nodes. The floor is one process whatever this says.
    pub replicas: usize,
    /// If there is one, the load goes there.
    pub tls: Option<TlsListener>,
    program: Program,
}

enum Program {
    Brokers(Cluster),
    Floor { process: Process, address: String, folder: TempDir },
}

/// Not started yet.
pub fn three_nodes(kind: Kind, bench: &Bench) -> Result<Cluster> {
    match kind {
        Kind::Kasen => Cluster::kasen(&bench.kasen, REPLICATED),
        Kind::Kafka => Cluster::kafka(KAFKA_FLAGS, &[KAFKA_SETTINGS, REPLICATED].concat()),
        Kind::Floor => bail!("the floor forms no cluster"),
    }
}

impl Server {
    /// For one replica or three. Brokers then wait for [`Server::launch`]; the floor runs at once.
    pub fn prepare(kind: Kind, bench: &Bench, replicas: usize) -> Result<Server> {
        let program = match (kind, replicas) {
            (Kind::Floor, _) => {
                let (folder, floor) =
                    (workspace::scratch()?, bench.floor.as_ref().context("there is no floor")?);
                let mut process = Process::spawn(Command::new(floor).arg(folder.path()), b"")?;
                let address = wait_for("the floor's address", TIMEOUT, || {
                    process.ensure_running()?;
                    Ok(process.stdout()?.strip_suffix('\n').map(str::to_owned))
                })?;
                Program::Floor { process, address, folder }
            }
            (Kind::Kasen, 1) => Program::Brokers(Cluster::of(Broker::kasen(&bench.kasen, &[])?)),
            (Kind::Kafka, 1) => Program::Brokers(Cluster::of(Broker::kafka(KAFKA_FLAGS, KAFKA_SETTINGS)?)),
            _ => Program::Brokers(three_nodes(kind, bench)?),
        };
        Ok(Server { kind, replicas, tls: None, program })
    }

    pub fn start(kind: Kind, bench: &Bench, replicas: usize) -> Result<Server> {
        let mut server = Server::prepare(kind, bench, replicas)?;
        if kind != Kind::Floor {
            server.launch()?;
        }
        Ok(server)
    }

    pub fn start_with_tls(kind: Kind, bench: &Bench) -> Result<Server> {
        let mut server = Server::prepare(kind, bench, 1)?;
        server.tls = Some(TlsListener::add_to(&server.cluster()?.nodes[0])?);
        server.launch()?;
        Ok(server)
    }

    /// One node that serves.
    pub fn kasen_with(bench: &Bench, settings: &[(&str, &str)]) -> Result<Server> {
        let program = Program::Brokers(Cluster::of(Broker::kasen(&bench.kasen, settings)?));
        let mut server = Server { kind: Kind::Kasen, replicas: 1, tls: None, program };
        server.launch()?;
        Ok(server)
    }

    pub fn cluster(&mut self) -> Result<&mut Cluster> {
        let Program::Brokers(cluster) = &mut self.program else { bail!("the floor has no nodes") };
        Ok(cluster)
    }

    /// Starts the brokers, after `kill -9` if they are running, and waits until they serve.
    pub fn launch(&mut self) -> Result<()> {
        self.cluster()?.spawn()?;
        self.cluster()?.wait_until_ready()
    }

    pub fn address(&self) -> String {
        match (&self.program, &self.tls) {
            (_, Some(tls)) => tls.address.to_string(),
            (Program::Brokers(cluster), _) => cluster.bootstrap(),
            (Program::Floor { address, .. }, _) => address.clone(),
        }
    }

    pub fn pids(&mut self) -> Result<Vec<u32>> {
        let processes = match &mut self.program {
            Program::Brokers(cluster) => {
                cluster.nodes.iter_mut().map(Broker::process).collect::<Result<_>>()?
            }
            Program::Floor { process, .. } => vec![process],
        };
        processes.into_iter().map(|process| process.ensure_running().map(|()| process.pid())).collect()
    }

    pub fn wait_for_removal_of(&self, topic_prefix: &str) -> Result<()> {
        let folders = match &self.program {
            Program::Brokers(cluster) => cluster.nodes.iter().map(Broker::log_dir).collect(),
            Program::Floor { folder, .. } => vec![folder.path().to_owned()],
        };
        folders.iter().try_for_each(|folder| {
            wait_for("a deleted topic's files to go", TIMEOUT, || {
                let mut names = fs::read_dir(folder)?.flatten().map(|entry| entry.file_name());
                Ok((!names.any(|name| name.to_string_lossy().starts_with(topic_prefix))).then_some(()))
            })
        })
    }
}
