//! Hadoop's mini-cluster from Maven Central, with two name nodes.

use anyhow::Result;
use tempfile::TempDir;

use super::Location;
use crate::broker::TIMEOUT;
use crate::host::Host;
use crate::jvm::Jars;
use crate::process::{Process, wait_for};
use crate::workspace::{self, root};

pub struct Hdfs {
    /// Its URL names the standby, so a client has to find the active name node.
    pub location: Location,
    _process: Process,
    _folder: TempDir,
    _host: Host,
}

impl Hdfs {
    pub fn start() -> Result<Self> {
        let (folder, host) = (workspace::scratch()?, Host::on_loopback()?);
        let (standby, active) = (host.http, host.spare);
        let source = root().join("interop/stores/hdfs/Hdfs.java");
        let mut java = Jars::fetch("hadoop-3.5")?.tool(&source.to_string_lossy());
        java.current_dir(&folder).arg(folder.path()).args([standby, active].map(|it| it.port().to_string()));
        let mut process = Process::spawn(&mut java, b"")?;
        wait_for("HDFS", TIMEOUT, || {
            process.ensure_running()?;
            Ok(process.stdout()?.lines().any(|line| line == "ready").then_some(()))
        })?;
        let location = Location::new(&format!("webhdfs://{standby}/kasen/some/prefix"));
        let location = location.with("standbys", active).with("user", "kasen").with("replication", 1);
        Ok(Self { location, _process: process, _folder: folder, _host: host })
    }
}
