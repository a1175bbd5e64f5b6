//! A network that exists for one run: a namespace for each node, and one for the bridge and the clients.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::host::Host;

/// The last byte of the clients' address. A node's is its id.
const CLIENTS: u8 = 100;

/// The last byte of a gateway that does not exist. Packets routed to it vanish, whereas a blackhole route
/// would tell the sender at once.
const NOWHERE: u8 = 254;

/// The routing table that leads nowhere.
const LOST: u32 = 100;

/// Far longer than a connection over the bridge takes, since the kernel alone makes it.
const SILENCE: Duration = Duration::from_millis(50);

/// Dropping it removes the namespaces, with their links and routes.
pub struct Network {
    hosts: Vec<u8>,
}

impl Network {
    pub fn create(nodes: &[u8]) -> Result<Self> {
        let mut network = Self { hosts: Vec::new() };
        network.add_namespace(CLIENTS).context(
            "cannot make a network namespace; chaos needs root, or CAP_SYS_ADMIN with CAP_NET_ADMIN",
        )?;
        ip_in(CLIENTS, "link add name bridge0 up type bridge")?;
        ip_in(CLIENTS, &format!("address add {}/24 dev bridge0", address(CLIENTS)))?;
        for &node in nodes {
            network.add_namespace(node)?;
            let peer = format!("peer name eth0 netns {}", namespace(node));
            ip_in(CLIENTS, &format!("link add name node{node} master bridge0 up type veth {peer}"))?;
            ip_in(node, &format!("address add {}/24 dev eth0", address(node)))?;
            ip_in(node, "link set dev eth0 up")?;
            ip_in(node, &format!("neighbour add {} lladdr 02:00:00:00:00:01 dev eth0", address(NOWHERE)))?;
            ip_in(node, &format!("route add default via {} table {LOST}", address(NOWHERE)))?;
        }
        Ok(network)
    }

    fn add_namespace(&mut self, host: u8) -> Result<()> {
        ip(&format!("netns add {}", namespace(host)))?;
        self.hosts.push(host);
        ip_in(host, "link set dev lo up")
    }

    pub fn host(&self, node: u8) -> Host {
        Host::in_namespace(namespace(node), address(node))
    }

    /// Moves this thread among the clients, and with it every thread and process that it starts from now on.
    pub fn enter(&self) -> Result<()> {
        enter(CLIENTS)
    }

    /// Loses every packet between two nodes.
    pub fn cut(&self, one: u8, other: u8) -> Result<()> {
        self.lose(one, other, "")?;
        self.lose(other, one, "")
    }

    /// Loses what `caller` sends to the listeners of `callee`, whose own calls are still answered. Losing
    /// all packets in one direction would stall TCP in both.
    pub fn cut_calls(&self, caller: u8, callee: u8) -> Result<()> {
        let Host { clients, controller, .. } = self.host(callee);
        self.lose(caller, callee, &format!("ipproto tcp dport {}-{}", clients.port(), controller.port()))
    }

    fn lose(&self, from: u8, to: u8, selector: &str) -> Result<()> {
        ip_in(from, &format!("rule add to {} {selector} lookup {LOST}", address(to)))?;
        ensure!(
            is_silent(from, self.host(to).controller)?,
            "node {from} still reaches node {to} after the cut"
        );
        Ok(())
    }

    pub fn heal(&self) -> Result<()> {
        self.hosts.iter().try_for_each(|&host| ip_in(host, &format!("rule flush table {LOST}")))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for &host in &self.hosts {
            if let Err(error) = ip(&format!("netns delete {}", namespace(host))) {
                eprintln!("a network namespace is left behind: {error:#}");
            }
        }
    }
}

fn namespace(host: u8) -> String {
    format!("kasen-chaos-{}-{host}", process::id())
}

/// In a block that is reserved for documentation.
fn address(host: u8) -> Ipv4Addr {
    [198, 51, 100, host].into()
}

fn enter(host: u8) -> Result<()> {
    let file = File::open(format!("/var/run/netns/{}", namespace(host)))?;
    move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))
        .context("cannot enter a namespace")
}

/// Whether a call from this node is neither accepted nor refused.
fn is_silent(from: u8, to: SocketAddr) -> Result<bool> {
    let call = thread::spawn(move || {
        enter(from)?;
        Ok(TcpStream::connect_timeout(&to, SILENCE).is_err_and(|error| error.kind() == ErrorKind::TimedOut))
    });
    call.join().expect("the call does not panic")
}

fn ip_in(host: u8, args: &str) -> Result<()> {
    ip(&format!("-netns {} {args}", namespace(host)))
}

/// Ctrl-C neither reaches `ip` nor cuts the wait short, so that no namespace is made or kept unnoticed.
fn ip(args: &str) -> Result<()> {
    let output = Command::new("ip").args(args.split_whitespace()).process_group(0).output();
    let output = output.context("cannot start ip")?;
    ensure!(output.status.success(), "ip {args}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
