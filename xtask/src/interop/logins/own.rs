//! Kasen as a Kerberos client: its command line, and its nodes among themselves.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Authorities;
use super::cases::{Case, Client, FORBIDDEN, Outcome};
use super::kdc::{CLOCK_SKEW, Kdc};
use super::node::{AUTHORIZER, Node, Settings, borrowed, client_file, join_realm, keytab_line, owned};
use crate::broker::{Broker, Program};
use crate::cluster::Cluster;
use crate::host::Host;
use crate::interop::expect::{PATIENCE, eventually, same};
use crate::process::Run;

/// The nodes' principal, and how long its tickets last.
pub const NODES: (&str, Duration) = ("node/127.0.0.1", Duration::from_secs(15));

/// The `kasen` command with a client's file.
pub struct Cli<'a> {
    pub binary: &'a Path,
    pub file: &'a Path,
    pub kdc: &'a Kdc,
}

impl Cli<'_> {
    pub fn command(&self, args: &str) -> Command {
        let mut kasen = Command::new(self.binary);
        kasen.envs(self.kdc.environment()).args(args.split(' ')).arg("--command-config").arg(self.file);
        kasen
    }

    fn run(&self, args: &str, input: &str) -> Result<String> {
        self.command(args).run_with_input(input.as_bytes(), PATIENCE)
    }

    fn read(&self, topic: &str) -> Result<Vec<String>> {
        let output = self.run(&format!("consume {topic} --from-beginning --until-end"), "")?;
        Ok(output.lines().map(str::to_owned).collect())
    }
}

/// The file is the one that the Java client gets.
pub fn attempt(binary: &Path, node: &Node, case: &Case) -> Result<Outcome> {
    let cli = Cli { binary, file: &client_file(&node.broker, &case.for_java(node)?)?, kdc: case.kdc(node) };
    let write = |topic| cli.run(&format!("produce {topic}"), &case.value(Client::Kasen)).err();
    if let Some(error) = write(case.user()) {
        return Ok(Outcome::Failed { error: error.to_string() });
    }
    let denial = write(FORBIDDEN).map(|error| error.to_string()).unwrap_or_default();
    Ok(Outcome::Served { read: cli.read(case.user())?.pop().unwrap_or_default(), denial })
}

/// Three nodes whose quorum and replication admit only their own principal.
pub struct Peers<'a> {
    cluster: Cluster,
    client: Settings,
    kdc: &'a Kdc,
    ready_since: Instant,
    _ports: Host,
}

impl<'a> Peers<'a> {
    pub fn start(program: Program, authorities: &'a Authorities) -> Result<Self> {
        let (kdc, ports) = (&authorities.kdc, Host::on_loopback()?);
        let internal = [ports.clients, ports.controller, ports.http];
        let hosts = [Host::on_loopback()?, Host::on_loopback()?, Host::on_loopback()?];
        let voters = hosts.each_ref().map(|host| host.controller);
        let (line, mut nodes) = (keytab_line(kdc, NODES.0), Vec::new());
        for ((id, host), internal) in (1..).zip(hosts).zip(internal) {
            let advertised = format!("PLAINTEXT://{},INTERNAL://{internal}", host.clients);
            let settings = owned(&[
                ("listeners", &format!("{advertised},CONTROLLER://{}", host.controller)),
                ("advertised.listeners", &advertised),
                (
                    "listener.security.protocol.map",
                    "PLAINTEXT:PLAINTEXT,INTERNAL:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
                ),
                ("inter.broker.listener.name", "INTERNAL"),
                // GSSAPI is the default of every setting that names a mechanism.
                ("listener.name.internal.gssapi.sasl.jaas.config", &line),
                ("listener.name.controller.gssapi.sasl.jaas.config", &line),
                ("sasl.kerberos.service.name", "node"),
                ("authorizer.class.name", AUTHORIZER),
                ("super.users", "User:node"),
                ("default.replication.factor", "3"),
                ("min.insync.replicas", "3"),
            ]);
            let mut node = Broker::prepare(program, id, host, &voters, &borrowed(&settings))?;
            join_realm(&mut node, kdc);
            nodes.push(node);
        }
        let client = owned(&[
            ("bootstrap.servers", &internal[0].to_string()),
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.kerberos.service.name", "node"),
            ("sasl.jaas.config", &line),
        ]);
        Ok(Self {
            cluster: Cluster { nodes }.start()?,
            client,
            kdc,
            ready_since: Instant::now(),
            _ports: ports,
        })
    }

    /// Node 1 stays up past its first tickets, and must then log in to two new processes.
    pub fn outlive_their_tickets(mut self, binary: &Path) -> Result<()> {
        let cli = Cli { binary, file: &client_file(&self.cluster.nodes[0], &self.client)?, kdc: self.kdc };
        thread::sleep((NODES.1 + CLOCK_SKEW).saturating_sub(self.ready_since.elapsed()));
        for id in [2, 3] {
            self.cluster.node_mut(id)?.stop()?;
            self.cluster.node_mut(id)?.spawn()?;
            self.cluster.wait_until_ready()?;
        }
        // Each node leads a partition, and a write is confirmed only once the other two have fetched it.
        eventually(|| cli.run("topic create shared --partitions 3 --if-not-exists", ""))?;
        let sent = Vec::from_iter((10..40).map(|number| number.to_string()));
        let keyed: String = sent.iter().map(|number| format!("{number}:{number}\n")).collect();
        cli.run("produce shared --key-separator :", &keyed).with_context(|| self.cluster.nodes[0].log())?;
        let mut read = cli.read("shared")?;
        read.sort();
        same(read, sent)?;
        self.cluster.ensure_running()
    }
}
