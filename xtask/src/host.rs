//! Where a node runs and listens.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};

pub struct Host {
    pub clients: SocketAddr,
    pub controller: SocketAddr,
    pub http: SocketAddr,
    /// For a node whose followers have a listener of their own.
    pub brokers: SocketAddr,
    pub spare: SocketAddr,
    namespace: Option<String>,
    _reservations: Vec<Socket>,
}

impl Host {
    /// Free loopback ports, which stay bound but not listened on. Linux then hands them to nobody who asks
    /// for a free port, yet lets the node listen on them.
    pub fn on_loopback() -> Result<Self> {
        let mut reservations = Vec::new();
        let mut reserve = || {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
            let address = socket.local_addr()?.as_socket().context("the socket has no IP address");
            reservations.push(socket);
            address
        };
        let [clients, controller, http, brokers, spare] =
            [reserve()?, reserve()?, reserve()?, reserve()?, reserve()?];
        Ok(Self { clients, controller, http, brokers, spare, namespace: None, _reservations: reservations })
    }

    /// The usual ports, in a network namespace that the node has to itself.
    #[cfg(target_os = "linux")]
    pub fn in_namespace(namespace: String, address: Ipv4Addr) -> Self {
        let [clients, controller, http, brokers, spare] =
            [9092, 9093, 8080, 9094, 9095].map(|port| (address, port).into());
        Self {
            clients,
            controller,
            http,
            brokers,
            spare,
            namespace: Some(namespace),
            _reservations: Vec::new(),
        }
    }

    /// A command that runs `program` with `args` here. The process that it starts becomes that program.
    pub fn command<'a>(&self, program: &'a OsStr, args: impl IntoIterator<Item = &'a OsStr>) -> Command {
        let mut command = Command::new(program);
        if let Some(namespace) = &self.namespace {
            command = Command::new("ip");
            command.args(["netns", "exec", namespace]).arg(program);
        }
        command.args(args);
        command
    }
}
