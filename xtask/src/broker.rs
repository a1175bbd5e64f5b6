//! One node of Kasen or of Apache Kafka, on free loopback ports and in a folder of its own.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::jvm::Jars;
use crate::process::{Process, Run, wait_for};
use crate::workspace;

const START_TIMEOUT: Duration = Duration::from_mins(5);
const CLUSTER_ID: &str = "a2FzZW4taW50ZXJvcC0wMQ";

/// What a lone Kafka node needs in order to behave as a lone Kasen node does by default.
const KAFKA_ALONE: &[(&str, &str)] = &[
    ("process.roles", "broker,controller"),
    ("controller.listener.names", "CONTROLLER"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
];

/// A node with id 1. Dropping it kills the process and removes the data.
pub struct Broker {
    /// "kasen" or "kafka".
    pub name: &'static str,
    pub address: SocketAddr,
    command: Command,
    // Declared before the folder, so that the process ends before its files go.
    process: Option<Process>,
    folder: TempDir,
    _ports: [Port; 2],
}

impl Broker {
    /// Prepares a Kasen node without starting it. `settings` win over the launcher's own.
    pub fn kasen(binary: &Path, settings: &[(&str, &str)]) -> Result<Self> {
        let ports = [Port::reserve()?, Port::reserve()?];
        let (address, http) = (ports[0].address, ports[1].address);
        let (listeners, http) = (format!("PLAINTEXT://{address}"), format!("http://{http}"));
        let own = [("listeners", listeners.as_str()), ("http.listeners", &http)];
        let mut command = Command::new(binary);
        command.arg("serve");
        Self::prepare("kasen", ports, command, &[&own, settings].concat())
    }

    /// Prepares an Apache Kafka node without starting it. `settings` win over the launcher's own.
    pub fn kafka(jvm_flags: &[&str], settings: &[(&str, &str)]) -> Result<Self> {
        let jars = Jars::kafka()?;
        let ports = [Port::reserve()?, Port::reserve()?];
        let (address, controller) = (ports[0].address, ports[1].address);
        let listeners = format!("PLAINTEXT://{address},CONTROLLER://{controller}");
        let voters = format!("1@{controller}");
        let own = [("listeners", listeners.as_str()), ("controller.quorum.voters", &voters)];
        let command = jars.java(jvm_flags, "kafka.Kafka");
        let broker = Self::prepare("kafka", ports, command, &[KAFKA_ALONE, &own, settings].concat())?;

        let mut format = jars.tool("kafka.tools.StorageTool");
        format.args(["format", "--cluster-id", CLUSTER_ID, "--config", "server.properties"]);
        format.current_dir(&broker.folder).run(START_TIMEOUT)?;
        Ok(broker)
    }

    /// Clients connect to the first of `ports`.
    fn prepare(
        name: &'static str,
        ports: [Port; 2],
        mut command: Command,
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let address = ports[0].address;
        let folder = workspace::scratch()?;
        let data = folder.path().join("data");
        let mut text =
            format!("node.id=1\nlog.dirs={}\nadvertised.listeners=PLAINTEXT://{address}\n", data.display());
        text.extend(settings.iter().map(|(key, value)| format!("{key}={value}\n")));
        let file = folder.path().join("server.properties");
        fs::write(&file, text)?;
        command.arg(file).current_dir(&folder);
        Ok(Self { name, address, command, process: None, folder, _ports: ports })
    }

    /// Gives the process another working directory than the node's own folder.
    pub fn working_in(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// Starts the node and waits until it serves.
    pub fn start(mut self) -> Result<Self> {
        self.spawn()?;
        self.wait_until_ready()?;
        Ok(self)
    }

    /// Starts the process and returns its id at once. One that already runs is first killed, as by `kill -9`.
    pub fn spawn(&mut self) -> Result<u32> {
        self.process = None;
        Ok(self.process.insert(Process::spawn(&mut self.command, b"")?).pid())
    }

    /// Waits until the node lists itself as a broker.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        let process = self.process.as_mut().context("the broker was not started")?;
        wait_for(&format!("{} to serve", self.name), START_TIMEOUT, || {
            process.ensure_running()?;
            Ok(count_brokers(self.address).ok().filter(|&brokers| brokers > 0).map(drop))
        })
    }

    pub fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().context("the broker was not started")
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.address.to_string()
    }

    /// The node's only entry in `log.dirs`.
    pub fn log_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }
}

/// A loopback port that is bound but not listened on. Linux then hands it to nobody who asks for a free
/// port, yet lets the node listen on it.
struct Port {
    address: SocketAddr,
    _reservation: Socket,
}

impl Port {
    fn reserve() -> Result<Port> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        let address = socket.local_addr()?.as_socket().context("the socket has no IP address")?;
        Ok(Port { address, _reservation: socket })
    }
}

/// Sends Metadata v1 for no topics, whose answer opens with the number of brokers.
fn count_brokers(address: SocketAddr) -> io::Result<i32> {
    const SIZE: &[u8] = &14i32.to_be_bytes();
    const KEY_AND_VERSION: &[u8] = &[0, 3, 0, 1];
    const ZERO_CORRELATION_ID_NO_CLIENT_ID_NO_TOPICS: &[u8] = &[0; 10];

    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(&[SIZE, KEY_AND_VERSION, ZERO_CORRELATION_ID_NO_CLIENT_ID_NO_TOPICS].concat())?;
    let mut answer = [[0; 4]; 3];
    stream.read_exact(answer.as_flattened_mut())?;
    let [_size, _correlation_id, brokers] = answer;
    Ok(i32::from_be_bytes(brokers))
}
