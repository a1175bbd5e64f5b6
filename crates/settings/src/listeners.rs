//! Where a node listens and what it advertises, which several keys decide together.

use std::fmt;
use std::net::IpAddr;

use crate::SettingsError;
use crate::layers::{Layers, Values};

const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Empty for all interfaces. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    fn parse(text: &str) -> Option<Address> {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:%".contains(c));
        is_host.then_some(Address { host: host.to_owned(), port: port.parse().ok()? })
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub bind: Address,
    /// An empty host stands for the machine's name, and port 0 for the port that was bound.
    pub advertised: Address,
    /// Not offered to clients.
    pub is_controller: bool,
    pub max_connections: usize,
    /// How many connections the kernel holds until they are accepted.
    pub backlog: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpSettings {
    pub listeners: Vec<Address>,
    /// Nobody chose the port, so a free one may stand in for it.
    pub any_port_will_do: bool,
}

pub(crate) fn read(layers: &Layers) -> Result<Vec<Listener>, SettingsError> {
    let bound = named_addresses(layers, "listeners")?;
    let advertised = named_addresses(layers, "advertised.listeners")?;
    let controllers: Vec<_> =
        layers.list("controller.listener.names").iter().map(|name| name.to_uppercase()).collect();
    let is_missing = |name: &&String| bound.iter().all(|(other, _)| other != *name);
    let not_bound =
        |key, name| layers.invalid(key, format_args!("add {name} to listeners, or remove it here"));
    if let Some(name) = advertised.iter().map(|(name, _)| name).find(is_missing) {
        return Err(not_bound("advertised.listeners", name));
    }
    if let Some(name) = controllers.iter().find(is_missing) {
        return Err(not_bound("controller.listener.names", name));
    }

    let mut listeners: Vec<Listener> = Vec::new();
    for (name, bind) in bound {
        let is_controller = controllers.contains(&name);
        check_protocol(layers, &name, is_controller)?;
        if bind.port != 0 && listeners.iter().any(|other| other.bind == bind) {
            return Err(layers.invalid("listeners", "give each listener a port of its own"));
        }
        let chosen = advertised.iter().find(|(other, _)| *other == name);
        let advertised = chosen.map_or(&bind, |(_, address)| address).clone();
        if advertised.is_wildcard() && !is_controller {
            let key = if chosen.is_some() { "advertised.listeners" } else { "listeners" };
            let remedy = format_args!(
                "clients cannot connect to {advertised}; give {name} a host that they can reach in advertised.listeners"
            );
            return Err(layers.invalid(key, remedy));
        }
        let max_connections = max_connections(layers, &name);
        let backlog = layers.get("socket.listen.backlog.size");
        listeners.push(Listener { name, bind, advertised, is_controller, max_connections, backlog });
    }
    if listeners.iter().all(|listener| listener.is_controller) {
        let remedy = "add a listener for clients, such as PLAINTEXT://localhost:9092";
        return Err(layers.invalid("listeners", remedy));
    }
    Ok(listeners)
}

pub(crate) fn max_connections(layers: &Layers, listener: &str) -> usize {
    layers
        .chosen(&format!("listener.name.{}.max.connections", listener.to_lowercase()))
        .unwrap_or(i32::MAX as usize)
}

fn named_addresses(layers: &Layers, key: &str) -> Result<Vec<(String, Address)>, SettingsError> {
    let mut found: Vec<(String, Address)> = Vec::new();
    for item in layers.list(key) {
        let (name, address) = item
            .split_once("://")
            .filter(|(name, _)| !name.is_empty())
            .and_then(|(name, address)| Some((name.to_uppercase(), Address::parse(address)?)))
            .ok_or_else(|| {
                layers.invalid(key, "expected NAME://HOST:PORT, such as PLAINTEXT://localhost:9092")
            })?;
        if found.iter().any(|(other, _)| *other == name) {
            return Err(
                layers.invalid(key, format_args!("{name} appears twice; give each listener its own name"))
            );
        }
        found.push((name, address));
    }
    Ok(found)
}

fn check_protocol(layers: &Layers, listener: &str, is_controller: bool) -> Result<(), SettingsError> {
    const KEY: &str = "listener.security.protocol.map";
    let mut mapped = None;
    for item in layers.list(KEY) {
        let item = item.to_uppercase();
        let (name, protocol) = item.split_once(':').unwrap_or_default();
        let protocol = PROTOCOLS.into_iter().find(|known| *known == protocol.trim()).ok_or_else(|| {
            layers.invalid(KEY, format_args!("expected NAME:PROTOCOL, with one of {}", PROTOCOLS.join(", ")))
        })?;
        // Were a name listed twice, the entry that asks for security must not be the one that is lost.
        if name.trim() == listener && mapped.is_none_or(|earlier| earlier == "PLAINTEXT") {
            mapped = Some(protocol);
        }
    }
    let named = PROTOCOLS.into_iter().find(|protocol| *protocol == listener);
    match mapped.or(named).or(is_controller.then_some("PLAINTEXT")) {
        Some("PLAINTEXT") => Ok(()),
        Some(protocol) => Err(layers.unsupported(
            "listeners",
            format_args!("{listener} uses {protocol}, and Kasen has no TLS or SASL; use PLAINTEXT listeners"),
        )),
        None => Err(layers.invalid("listeners", format_args!("add {listener}:PLAINTEXT to {KEY}"))),
    }
}

/// Refuses settings under which this node would be a part of a larger cluster.
pub(crate) fn check_alone(
    layers: &Layers,
    node_id: i32,
    listeners: &[Listener],
) -> Result<(), SettingsError> {
    const ALONE: &str = "Kasen runs as a cluster of one node";
    const VOTERS: &str = "controller.quorum.voters";
    const SERVERS: &str = "controller.quorum.bootstrap.servers";
    let roles = layers.list("process.roles");
    if !(roles.contains(&"broker") && roles.contains(&"controller")) {
        return Err(layers.unsupported("process.roles", format_args!("{ALONE}; use broker,controller")));
    }
    for voter in layers.list(VOTERS) {
        let (id, address) = voter
            .split_once('@')
            .and_then(|(id, address)| Some((id.parse::<i32>().ok()?, Address::parse(address)?)))
            .ok_or_else(|| layers.invalid(VOTERS, "expected ID@HOST:PORT"))?;
        if id != node_id {
            return Err(
                layers.unsupported(VOTERS, format_args!("{ALONE}; list only node {node_id}, or none"))
            );
        }
        // The host cannot be judged: a container's names for itself are known only to its network.
        let has_port = |at: &Listener| [at.bind.port, at.advertised.port].contains(&address.port);
        if !listeners.iter().any(|at| at.is_controller && has_port(at)) {
            let remedy = format_args!(
                "{ALONE}, and it has no controller listener on port {}; name that listener's port, or no voter",
                address.port
            );
            return Err(layers.unsupported(VOTERS, remedy));
        }
    }
    let servers = layers.list(SERVERS);
    for server in &servers {
        let server = Address::parse(server).ok_or_else(|| layers.invalid(SERVERS, "expected HOST:PORT"))?;
        let is_ours = |address: &Address| {
            let may_be_any_host = address.host.is_empty() || address.is_wildcard();
            address.port == server.port
                && (may_be_any_host || server.is_loopback() || address.host == server.host)
        };
        if servers.len() > 1 || !listeners.iter().any(|at| at.is_controller && is_ours(&at.advertised)) {
            let remedy =
                format_args!("{ALONE}; list only this node's advertised controller listener, or none");
            return Err(layers.unsupported(SERVERS, remedy));
        }
    }
    Ok(())
}

pub(crate) fn http(layers: &Layers, kafka: &[Listener]) -> Result<HttpSettings, SettingsError> {
    const KEY: &str = "http.listeners";
    let address = |url: &str| {
        if url.starts_with("https://") {
            return Err(layers.unsupported(KEY, "Kasen has no TLS; use http://"));
        }
        let address = url.strip_prefix("http://").and_then(|rest| Address::parse(rest.trim_end_matches('/')));
        address.ok_or_else(|| layers.invalid(KEY, "expected http://HOST:PORT, or nothing to turn HTTP off"))
    };
    let mut listeners: Vec<Address> = layers.list(KEY).into_iter().map(address).collect::<Result<_, _>>()?;
    let any_port_will_do = layers.given(KEY).is_none();
    if any_port_will_do && kafka.iter().any(|listener| listener.bind.port == listeners[0].port) {
        listeners[0].port = 0;
    }
    Ok(HttpSettings { listeners, any_port_will_do })
}
