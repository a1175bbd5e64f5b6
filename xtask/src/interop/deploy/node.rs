//! A deployed node, and what is asked of it however it was deployed.

use std::net::IpAddr;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Site;
use crate::host::Host;
use crate::interop::expect::{PATIENCE, eventually, same};
use crate::process::{Process, Run};
use crate::sandbox::{self, PROGRAMS, Sandbox};

/// How many a round trip sends.
pub const RECORDS: usize = 30;

pub struct Node {
    process: Process,
    pub sandbox: Sandbox,
    host: Host,
    forwarders: Vec<Process>,
}

impl Site {
    /// Of host 1, 2 or 3.
    pub fn address(&self, host: u8) -> IpAddr {
        self.network.host(host).clients.ip()
    }

    /// The lines of a hosts file that give the three hosts these names.
    pub fn hosts(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        (1..).zip(names).map(|(host, name)| format!("{} {}\n", self.address(host), name.as_ref())).collect()
    }

    /// A machine with the `kasen` command, which knows only these names.
    pub fn client(&self, hosts: &str) -> Result<Sandbox> {
        let mut client = Sandbox::new("client")?;
        client.show(&self.release.join("kasen"), &format!("{PROGRAMS}/kasen"));
        client.set_hosts(hosts)?;
        Ok(client)
    }

    pub fn start(&self, host: u8, sandbox: Sandbox, command: &[String]) -> Result<Node> {
        let host = self.network.host(host);
        let process = Process::spawn(&mut on(&host, &sandbox.command(command)), b"")?;
        Ok(Node { process, sandbox, host, forwarders: Vec::new() })
    }
}

impl Node {
    /// Makes one of its ports appear on the machine's loopback, as a container engine does.
    pub fn publish(&mut self, published: u16, port: u16) -> Result<()> {
        let mut socat = Command::new("socat");
        socat.arg(format!("TCP4-LISTEN:{published},bind=127.0.0.1,reuseaddr,fork,nodelay"));
        socat.arg(format!("TCP4:{}:{port},nodelay", self.host.clients.ip()));
        self.forwarders.push(Process::spawn(&mut socat, b"")?);
        Ok(())
    }

    pub fn unpublish(&mut self) {
        self.forwarders.clear();
    }

    /// Runs a program beside the node until it succeeds.
    pub fn passes(&mut self, probe: &[impl AsRef<str>]) -> Result<()> {
        let mut command = on(&self.host, &self.sandbox.command(probe));
        self.until(|| command.run(PATIENCE).map(drop))
    }

    /// Waits until a request from the machine to its address gets this status.
    pub fn answers(&mut self, port: u16, path: &str, status: u16) -> Result<()> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--noproxy", "*", "--output", "/dev/null"]);
        curl.args([
            "--write-out",
            "%{http_code}",
            &format!("http://{}:{port}{path}", self.host.clients.ip()),
        ]);
        self.until(|| same(curl.run(PATIENCE)?, status.to_string()))
    }

    /// Gives up at once if the node ends.
    fn until(&mut self, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let outcome = eventually(|| match self.process.ensure_running() {
            Ok(()) => check().map(Ok),
            ended => Ok(ended),
        });
        outcome.with_context(|| self.process.last_lines().unwrap_or_default())?
    }

    /// Fails unless a partition's log is in that volume.
    pub fn keeps(&self, partition: &str, volume: &str) -> Result<()> {
        let log = self.sandbox.outside(volume).join(partition);
        eventually(|| same(log.is_dir(), true)).with_context(|| format!("is {partition} in {volume}?"))
    }

    /// Fails unless SIGTERM ends it with 0, and it has understood all its settings.
    pub fn stop(&mut self, grace: Duration) -> Result<()> {
        let log = sandbox::stop(&mut self.process, grace)?;
        ensure!(!log.contains("has no effect"), "a setting is not understood:\n{log}");
        Ok(())
    }
}

fn on(host: &Host, command: &Command) -> Command {
    host.command(command.get_program(), command.get_args())
}

/// Makes the topic `greetings`, and passes records through it. `flags` say where the cluster is.
pub fn round_trip(client: &Sandbox, partitions: Option<u8>, flags: &str) -> Result<()> {
    let kasen = |args: &str| client.command(format!("kasen {args} {flags}").split_whitespace());
    let partitions = partitions.map(|count| format!("--partitions {count}")).unwrap_or_default();
    kasen(&format!("topic create greetings {partitions}")).run(PATIENCE)?;
    // With keys, so that they go to every leader.
    let sent = Vec::from_iter((0..RECORDS).map(|n| format!("{n:02}:hello\n")));
    kasen("produce greetings -k :").run_with_input(sent.concat().as_bytes(), PATIENCE)?;
    let received = kasen("consume greetings -k : --from-beginning --until-end").run(PATIENCE)?;
    let mut received = Vec::from_iter(received.split_inclusive('\n'));
    received.sort_unstable();
    same(received, sent)
}

/// A round trip, after which each of the nodes must have every partition in its volume.
pub fn replicates(client: &Sandbox, flags: &str, nodes: &[Node], volume: &str) -> Result<()> {
    round_trip(client, Some(3), flags)?;
    same(nodes.len(), 3)?;
    nodes.iter().try_for_each(|node| (0..3).try_for_each(|n| node.keeps(&format!("greetings-{n}"), volume)))
}

/// All at once, as when a deployment is taken down.
pub fn stop_all(nodes: &mut [Node], grace: Duration) -> Result<()> {
    thread::scope(|scope| {
        let stops = Vec::from_iter(nodes.iter_mut().map(|node| scope.spawn(move || node.stop(grace))));
        stops.into_iter().try_for_each(|stop| stop.join().expect("stopping does not panic"))
    })
}
