//! The ZooKeeper that comes with Apache Kafka 2.8.

use std::fs;
use std::net::SocketAddr;

use anyhow::Result;

use super::{Server, shown};
use crate::jvm::{Jars, SHORT_LIVED};

/// The admin server would listen on every interface.
const FLAGS: &[&str] = &["-Dzookeeper.admin.enableServer=false", "-Dzookeeper.jmx.log4j.disable=true"];

pub struct ZooKeeper(Server);

impl ZooKeeper {
    pub fn start() -> Result<ZooKeeper> {
        let mut server = Server::prepare()?;
        let (file, address) = (server.path("zoo.cfg"), server.host.clients);
        let (data, ip, port) = (shown(&server.path("data")), address.ip(), address.port());
        fs::write(
            &file,
            format!("dataDir={data}\nclientPortAddress={ip}\nclientPort={port}\ntickTime=1000\n"),
        )?;
        server.command = Jars::old_kafka()?
            .java(&[SHORT_LIVED, FLAGS].concat(), "org.apache.zookeeper.server.ZooKeeperServerMain");
        server.command.arg(file);
        server.launch_on(&[address])?;
        Ok(ZooKeeper(server))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.host.clients
    }
}
