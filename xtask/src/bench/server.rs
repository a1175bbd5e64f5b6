//! The three things that are compared.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use tempfile::TempDir;

use crate::broker::Broker;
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
    program: Program,
}

enum Program {
    Broker(Box<Broker>),
    Floor { process: Process, address: String, folder: TempDir },
}

impl Server {
    /// A broker then waits for [`Server::launch`]; the floor runs at once.
    pub fn prepare(kind: Kind, binaries: &Path) -> Result<Server> {
        let program = match kind {
            Kind::Kasen => Program::Broker(Box::new(Broker::kasen(&binaries.join("kasen"), &[])?)),
            Kind::Kafka => Program::Broker(Box::new(Broker::kafka(KAFKA_FLAGS, KAFKA_SETTINGS)?)),
            Kind::Floor => {
                let folder = workspace::scratch()?;
                let mut process =
                    Process::spawn(Command::new(binaries.join("kasen-floor")).arg(folder.path()), b"")?;
                let address = wait_for("the floor's address", TIMEOUT, || {
                    process.ensure_running()?;
                    Ok(process.stdout()?.strip_suffix('\n').map(str::to_owned))
                })?;
                Program::Floor { process, address, folder }
            }
        };
        Ok(Server { kind, program })
    }

    pub fn start(kind: Kind, binaries: &Path) -> Result<Server> {
        let mut server = Server::prepare(kind, binaries)?;
        if kind != Kind::Floor {
            server.launch()?;
        }
        Ok(server)
    }

    /// Starts a broker, after `kill -9` if it is running, and waits until it serves.
    pub fn launch(&mut self) -> Result<()> {
        let Program::Broker(broker) = &mut self.program else { bail!("the floor cannot restart") };
        broker.spawn()?;
        broker.wait_until_ready()
    }

    pub fn address(&self) -> String {
        match &self.program {
            Program::Broker(broker) => broker.bootstrap(),
            Program::Floor { address, .. } => address.clone(),
        }
    }

    pub fn pid(&mut self) -> Result<u32> {
        let process = match &mut self.program {
            Program::Broker(broker) => broker.process()?,
            Program::Floor { process, .. } => process,
        };
        process.ensure_running()?;
        Ok(process.pid())
    }

    pub fn wait_for_removal_of(&self, topic_prefix: &str) -> Result<()> {
        let folder = match &self.program {
            Program::Broker(broker) => broker.log_dir(),
            Program::Floor { folder, .. } => folder.path().to_owned(),
        };
        wait_for("a deleted topic's files to go", TIMEOUT, || {
            let mut names = fs::read_dir(&folder)?.flatten().map(|entry| entry.file_name());
            Ok((!names.any(|name| name.to_string_lossy().starts_with(topic_prefix))).then_some(()))
        })
    }
}
