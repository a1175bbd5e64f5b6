//! Several nodes of Kasen or of Apache Kafka, each of them both broker and controller.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::Signal;

use crate::broker::{Broker, Program, TIMEOUT};
use crate::host::Host;
use crate::process::wait_for;

/// The settings under which no acknowledged record is lost with one node of three.
pub const REPLICATED: &[(&str, &str)] = &[("default.replication.factor", "3"), ("min.insync.replicas", "2")];

pub struct Cluster {
    /// In the order of their ids, which count from 1.
    pub nodes: Vec<Broker>,
}

impl Cluster {
    /// Prepares three Kasen nodes on loopback.
    pub fn kasen(binary: &Path, settings: &[(&str, &str)]) -> Result<Self> {
        Self::prepare(Program::Kasen { binary }, three_on_loopback()?, settings)
    }

    /// Prepares three Apache Kafka nodes on loopback.
    pub fn kafka(jvm_flags: &[&str], settings: &[(&str, &str)]) -> Result<Self> {
        Self::prepare(Program::Kafka { jvm_flags }, three_on_loopback()?, settings)
    }

    /// Prepares three brokers of Apache Kafka 2.8 on loopback.
    pub fn old_kafka(zookeeper: SocketAddr, settings: &[(&str, &str)]) -> Result<Self> {
        Self::prepare(Program::OldKafka { zookeeper }, three_on_loopback()?, settings)
    }

    pub fn of(lone: Broker) -> Self {
        Self { nodes: vec![lone] }
    }

    /// Prepares a node on each host without starting it. Node N is in the rack `rack-N`.
    pub fn prepare(program: Program, hosts: Vec<Host>, settings: &[(&str, &str)]) -> Result<Self> {
        let voters: Vec<_> = hosts.iter().map(|host| host.controller).collect();
        let node = |(id, host)| {
            let rack = format!("rack-{id}");
            Broker::prepare(
                program,
                id,
                host,
                &voters,
                &[&[("broker.rack", rack.as_str())], settings].concat(),
            )
        };
        Ok(Self { nodes: (1..).zip(hosts).map(node).collect::<Result<_>>()? })
    }

    /// Starts one more node, which is only a broker, and waits until all know of it.
    pub fn add_broker(&mut self, program: Program, settings: &[(&str, &str)]) -> Result<i32> {
        let voters = Vec::from_iter(self.nodes.iter().map(|node| node.host.controller));
        let (id, host) = (self.nodes.len() as i32 + 1, Host::on_loopback()?);
        let listeners = format!("PLAINTEXT://{}", host.clients);
        let own = [("process.roles", "broker"), ("listeners", &listeners), ("broker.rack", "rack-added")];
        self.nodes.push(Broker::prepare(program, id, host, &voters, &[settings, &own].concat())?.start()?);
        self.wait_until_ready().map(|()| id)
    }

    /// Starts every node and waits until they serve.
    pub fn start(mut self) -> Result<Self> {
        self.spawn()?;
        self.wait_until_ready()?;
        self.admit_users()?;
        Ok(self)
    }

    /// Starts every node and returns at once.
    pub fn spawn(&mut self) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|node| node.spawn().map(drop))
    }

    /// Waits until every node lists every node as a broker.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        wait_for(&format!("{} to serve", self.name()), TIMEOUT, || {
            self.ensure_running()?;
            Ok(self.nodes.iter().all(|node| node.brokers_listed() == self.nodes.len()).then_some(()))
        })
    }

    /// Fails, quoting its output, if a node has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|node| {
            let id = node.id;
            node.process()?.ensure_running().with_context(|| format!("node {id} is down"))
        })
    }

    /// Sends all nodes SIGTERM at once, and waits until each has exited cleanly.
    pub fn stop(&mut self) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|node| node.process()?.signal(Signal::TERM))?;
        self.nodes.iter_mut().try_for_each(Broker::wait_until_stopped)
    }

    /// "kasen" or "kafka".
    pub fn name(&self) -> &'static str {
        self.nodes[0].name
    }

    pub fn ids(&self) -> Vec<i32> {
        self.nodes.iter().map(|node| node.id).collect()
    }

    pub fn node(&self, id: i32) -> Result<&Broker> {
        self.nodes.iter().find(|node| node.id == id).with_context(|| format!("there is no node {id}"))
    }

    pub fn node_mut(&mut self, id: i32) -> Result<&mut Broker> {
        self.nodes.iter_mut().find(|node| node.id == id).with_context(|| format!("there is no node {id}"))
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.nodes.iter().map(Broker::bootstrap).collect::<Vec<_>>().join(",")
    }
}

fn three_on_loopback() -> Result<Vec<Host>> {
    (0..3).map(|_| Host::on_loopback()).collect()
}
