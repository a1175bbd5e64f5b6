//! Real databases and message brokers on loopback. Each is installed on first use, speaks TLS as well as plain, and ends
//! with its data when it is dropped.

mod debezium;
mod mirror_maker;
mod mysql;
mod postgres;
mod prometheus;
mod queues;
mod stomp;
mod zookeeper;

use std::fs::{self, Permissions};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

pub use self::debezium::Debezium;
pub use self::mirror_maker::MirrorMaker;
pub use self::mysql::Mysql;
pub use self::postgres::Postgres;
pub use self::prometheus::Prometheus;
pub use self::queues::{ActiveMq, Mosquitto, RabbitMq};
pub use self::stomp::Stomp;
pub use self::zookeeper::ZooKeeper;
use crate::broker::TIMEOUT;
use crate::certificates::Authority;
use crate::host::Host;
use crate::process::{Process, wait_for};

pub const USER: &str = "kasen";
/// A database's user who must show [`Server::client_identity`].
pub const CERTIFIED_USER: &str = "certified";
pub const PASSWORD: &str = "server-secret";

/// A server's process, folder, ports and certificates.
pub struct Server {
    command: Command,
    // Declared before the folder, so that the process ends before its files go.
    process: Option<Process>,
    pub host: Host,
    /// Its key and certificate.
    identity: PathBuf,
    /// A client's key and certificate, from the same authority.
    pub client_identity: PathBuf,
    pub authority: PathBuf,
    more_ports: Host,
    folder: TempDir,
}

impl Server {
    /// Some give up root, and must still reach their folder.
    fn prepare() -> Result<Server> {
        let folder = TempDir::with_prefix("kasen-server-")?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let authority = Authority::new(folder.path())?;
        let identity = authority.certify("server", &["127.0.0.1".to_owned()])?;
        Ok(Server {
            command: Command::new("false"),
            process: None,
            host: Host::on_loopback()?,
            identity,
            client_identity: authority.certify(CERTIFIED_USER, &[])?,
            more_ports: Host::on_loopback()?,
            authority: authority.file,
            folder,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn port(&self) -> u16 {
        self.host.clients.port()
    }

    /// Where a message broker demands a client's certificate.
    pub fn mutual(&self) -> SocketAddr {
        self.more_ports.clients
    }

    fn launch<T>(&mut self, mut is_ready: impl FnMut() -> Option<T>) -> Result<()> {
        let process = self.process.insert(Process::spawn(&mut self.command, b"")?);
        wait_for("the server", TIMEOUT, || process.ensure_running().map(|()| is_ready())).map(drop)
    }

    fn launch_on(&mut self, addresses: &[SocketAddr]) -> Result<()> {
        self.launch(|| addresses.iter().all(|it| TcpStream::connect(it).is_ok()).then_some(()))
    }
}

/// What the tests do alike with each database, through its own client.
pub trait Database {
    fn server(&self) -> &Server;

    /// A program that runs the statements on its input, and prints rows with tabs between their cells.
    fn client(&self) -> Command;

    /// Crashes it, and starts it again.
    fn restart(&mut self) -> Result<()>;

    fn jdbc_url(&self) -> String;

    /// The settings of a connector that captures its changes.
    fn capture(&self) -> Value;

    fn sql(&self, statements: &str) -> Result<String> {
        use crate::process::Run;
        Ok(self.client().run_with_input(statements.as_bytes(), TIMEOUT)?.trim_end_matches('\n').to_owned())
    }
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}
