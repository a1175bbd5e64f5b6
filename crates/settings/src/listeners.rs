//! Where a node listens and what it advertises, which several keys decide together.

use std::fmt;
use std::net::IpAddr;

use crate::catalogue::prefixed;
use crate::layers::{Layers, Values};
use crate::protocol::MAP;
use crate::quorum::Roles;
use crate::{Protocol, SettingsError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Empty for all interfaces. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Option<Address> {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:%".contains(c));
        is_host.then_some(Address { host: host.to_owned(), port: port.parse().ok()? })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }

    pub(crate) fn can_be_called(&self) -> bool {
        !(self.host.is_empty() || self.is_wildcard() || self.port == 0)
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
    pub protocol: Protocol,
    pub bind: Address,
    /// An empty host stands for the machine's name, and port 0 for the port that was bound.
    pub advertised: Address,
    /// Not offered to clients. Other nodes call the first such listener.
    pub is_controller: bool,
    pub max_connections: usize,
    /// New connections a second.
    pub max_connection_rate: Option<u32>,
    /// How many connections the kernel holds until they are accepted.
    pub backlog: i32,
}

/// `as_voter` is where the list of voters says that this node is.
pub(crate) fn read(
    layers: &Layers,
    roles: Roles,
    as_voter: Option<&Address>,
) -> Result<Vec<Listener>, SettingsError> {
    let bound = named_addresses(layers, "listeners")?;
    let advertised = named_addresses(layers, "advertised.listeners")?;
    let controllers: Vec<_> =
        layers.list("controller.listener.names").iter().map(|name| name.to_uppercase()).collect();
    let mut is_secured = false;
    for (name, _) in &bound {
        is_secured |= Protocol::of(layers, name)?.is_some_and(|protocol| protocol != Protocol::Plaintext);
    }
    // `key` is the one that names the listener. Beside a secured listener, an open one must be asked for.
    let protocol_of = |key: &str, name: &String| match Protocol::of(layers, name)? {
        Some(protocol) => Ok(protocol),
        None if controllers.contains(name) && !is_secured => Ok(Protocol::Plaintext),
        None => {
            let example = if is_secured { Protocol::SaslSsl } else { Protocol::Plaintext };
            Err(layers.invalid(key, format_args!("add {name}:{example} to {MAP}")))
        }
    };
    let is_missing = |name: &&String| bound.iter().all(|(other, _)| other != *name);
    let not_bound =
        |key, name| layers.invalid(key, format_args!("add {name} to listeners, or remove it here"));
    if let Some(name) = advertised.iter().map(|(name, _)| name).find(is_missing) {
        return Err(not_bound("advertised.listeners", name));
    }
    if let Some(name) = controllers.iter().find(is_missing) {
        if roles.controller {
            return Err(not_bound("controller.listener.names", name));
        }
        // A broker calls the controllers with the protocol of that name.
        protocol_of("controller.listener.names", name)?;
    }

    let mut listeners: Vec<Listener> = Vec::new();
    for (name, bind) in bound {
        let is_controller = controllers.contains(&name);
        let protocol = protocol_of("listeners", &name)?;
        if bind.port != 0 && listeners.iter().any(|other| other.bind == bind) {
            return Err(layers.invalid("listeners", "give each listener a port of its own"));
        }
        let chosen = advertised.iter().find(|(other, _)| *other == name);
        let listed =
            as_voter.filter(|voter| is_controller && voter.port == bind.port && voter.can_be_called());
        let mut advertised = chosen.map(|(_, address)| address).or(listed).unwrap_or(&bind).clone();
        if advertised.is_wildcard() && is_controller {
            advertised.host.clear();
        } else if advertised.is_wildcard() {
            let key = if chosen.is_some() { "advertised.listeners" } else { "listeners" };
            let remedy = format_args!(
                "clients cannot connect to {advertised}; give {name} a host that they can reach in advertised.listeners"
            );
            return Err(layers.invalid(key, remedy));
        }
        listeners.push(Listener {
            max_connections: max_connections(layers, &name),
            max_connection_rate: connection_rate(layers, Some(&name)),
            backlog: layers.get("socket.listen.backlog.size"),
            name,
            protocol,
            bind,
            advertised,
            is_controller,
        });
    }
    check_roles(layers, roles, &listeners)?;
    let first = listeners.iter().position(|at| at.is_controller);
    if let (Some(first), Some(main)) =
        (first, listeners.iter().position(|at| controllers.first() == Some(&at.name)))
    {
        listeners.swap(first, main);
    }
    Ok(listeners)
}

fn check_roles(layers: &Layers, roles: Roles, listeners: &[Listener]) -> Result<(), SettingsError> {
    let for_clients = listeners.iter().find(|at| !at.is_controller);
    let for_controllers = listeners.iter().find(|at| at.is_controller);
    let remedy = match (for_clients, for_controllers) {
        (None, _) if roles.broker => {
            "add a listener for clients, such as PLAINTEXT://localhost:9092".to_owned()
        }
        (_, None) if !roles.broker => {
            "add a listener such as CONTROLLER://:9093, and its name to controller.listener.names".to_owned()
        }
        (Some(Listener { name, .. }), _) if !roles.broker => {
            format!(
                "{name} is for clients, which only a broker serves; remove it, or add broker to process.roles"
            )
        }
        (_, Some(Listener { name, .. })) if !roles.controller => {
            format!("{name} is a controller's listener; remove it, or add controller to process.roles")
        }
        _ => return Ok(()),
    };
    Err(layers.invalid("listeners", remedy))
}

pub(crate) fn max_connections(layers: &Layers, listener: &str) -> usize {
    layers.chosen(&prefixed(listener, None, "max.connections")).unwrap_or(i32::MAX as usize)
}

/// Of one listener, or of the node.
pub(crate) fn connection_rate(layers: &Layers, listener: Option<&str>) -> Option<u32> {
    const KEY: &str = "max.connection.creation.rate";
    let name = listener.map_or_else(|| KEY.to_owned(), |listener| prefixed(listener, None, KEY));
    layers.chosen(&name).filter(|&rate| rate != i32::MAX as u32)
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
