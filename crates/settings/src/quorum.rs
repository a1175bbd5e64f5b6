//! Where a node finds the metadata quorum, and how that must agree with its roles and listeners.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::layers::{Layers, Values};
use crate::{Address, Listener, Notice, SettingsError};

const VOTERS: &str = "controller.quorum.voters";
const SERVERS: &str = "controller.quorum.bootstrap.servers";
const AUTO_JOIN: &str = "controller.quorum.auto.join.enable";

#[derive(Clone, Copy)]
pub(crate) struct Roles {
    pub broker: bool,
    pub controller: bool,
}

impl Roles {
    pub fn read(layers: &Layers) -> Result<Roles, SettingsError> {
        let roles = layers.list("process.roles");
        if roles.is_empty() {
            return Err(layers.invalid("process.roles", "expected broker, controller or both"));
        }
        Ok(Roles { broker: roles.contains(&"broker"), controller: roles.contains(&"controller") })
    }
}

/// With neither voters nor bootstrap servers, the node founds a quorum of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumSettings {
    /// Unless it is empty, it holds this node exactly if that is a controller.
    pub voters: BTreeMap<i32, Address>,
    /// Empty unless `voters` is. This node may be among them.
    pub bootstrap_servers: Vec<Address>,
    pub auto_join: bool,
    pub fetch_timeout: Duration,
    pub election_timeout: Duration,
    pub request_timeout: Duration,
    pub retry_backoff: Duration,
}

impl QuorumSettings {
    pub(crate) fn read(
        layers: &Layers,
        node_id: i32,
        roles: Roles,
        notices: &mut Vec<Notice>,
    ) -> Result<QuorumSettings, SettingsError> {
        let voters = voters(layers, node_id)?;
        let mut bootstrap_servers = bootstrap_servers(layers)?;
        if !voters.is_empty() && !std::mem::take(&mut bootstrap_servers).is_empty() {
            notices.push(Notice::Doubtful(format!("{SERVERS} has no effect beside {VOTERS}; remove one")));
        }
        match (roles.controller, voters.contains_key(&node_id)) {
            (true, false) if !voters.is_empty() => {
                let remedy = format_args!(
                    "node {node_id} is a controller, yet not listed; list it, set process.roles=broker, \
                     or let it join a running quorum through {SERVERS}"
                );
                return Err(layers.invalid(VOTERS, remedy));
            }
            (false, true) => {
                let remedy = format_args!(
                    "node {node_id} is listed, yet is no controller; give it another node.id, \
                     or add controller to process.roles"
                );
                return Err(layers.invalid(VOTERS, remedy));
            }
            (false, false) if voters.is_empty() && bootstrap_servers.is_empty() => {
                let remedy = format_args!("a broker needs a controller; set {VOTERS} or {SERVERS}");
                return Err(layers.invalid("process.roles", remedy));
            }
            _ => {}
        }
        let auto_join = layers.get(AUTO_JOIN);
        if auto_join && !roles.controller {
            return Err(layers.invalid(AUTO_JOIN, "only a controller can vote; add it to process.roles"));
        }
        Ok(QuorumSettings {
            voters,
            bootstrap_servers,
            auto_join,
            fetch_timeout: layers.millis("controller.quorum.fetch.timeout.ms"),
            election_timeout: layers.millis("controller.quorum.election.timeout.ms"),
            request_timeout: layers.millis("controller.quorum.request.timeout.ms"),
            retry_backoff: layers.millis("controller.quorum.retry.backoff.ms"),
        })
    }

    /// Those of the voters, or the bootstrap servers.
    pub fn addresses(&self) -> Vec<Address> {
        self.voters.values().chain(&self.bootstrap_servers).cloned().collect()
    }

    /// Makes sure that a controller listens where the others will call it.
    pub(crate) fn check_listeners(
        &self,
        layers: &Layers,
        node_id: i32,
        listeners: &[Listener],
    ) -> Result<(), SettingsError> {
        let controllers = || listeners.iter().filter(|listener| listener.is_controller);
        // The host cannot be judged: a container's names for itself are known only to its network.
        if let Some(Address { port, .. }) = self.voters.get(&node_id)
            && !controllers().any(|at| [at.bind.port, at.advertised.port].contains(port))
        {
            let remedy = format_args!(
                "node {node_id} has no controller listener on port {port}; add one to listeners and \
                 controller.listener.names, or correct the port"
            );
            return Err(layers.invalid(VOTERS, remedy));
        }
        if !self.bootstrap_servers.is_empty() && controllers().next().is_none() {
            let remedy = "a controller needs a listener for other nodes; add one such as \
                          CONTROLLER://:9093 to listeners, and its name to controller.listener.names";
            return Err(layers.invalid(SERVERS, remedy));
        }
        Ok(())
    }

    /// The listed addresses, without any that may be this node's own.
    pub(crate) fn others(&self, node_id: i32, listeners: &[Listener]) -> Vec<&Address> {
        let is_own = |server: &Address| {
            let own = listeners.iter().filter(|at| at.is_controller).map(|at| &at.advertised);
            own.filter(|own| own.port == server.port)
                .any(|own| own.host.is_empty() || own.host == server.host || server.is_loopback())
        };
        let voters = self.voters.iter().filter(|(id, _)| **id != node_id).map(|(_, address)| address);
        let own_server = self.bootstrap_servers.iter().find(|server| is_own(server));
        voters.chain(self.bootstrap_servers.iter().filter(|server| Some(*server) != own_server)).collect()
    }

    pub(crate) fn spans_hosts(&self) -> bool {
        let addresses = self.addresses();
        let hosts = addresses.iter().map(|address| (!address.is_loopback()).then_some(&address.host));
        hosts.collect::<BTreeSet<_>>().len() > 1
    }
}

fn voters(layers: &Layers, node_id: i32) -> Result<BTreeMap<i32, Address>, SettingsError> {
    let mut voters = BTreeMap::new();
    for voter in layers.list(VOTERS) {
        let (id, address) = voter
            .split_once('@')
            .and_then(|(id, address)| Some((id.parse::<i32>().ok()?, Address::parse(address)?)))
            .filter(|(id, _)| *id >= 0)
            .ok_or_else(|| layers.invalid(VOTERS, "expected ID@HOST:PORT, such as 1@kasen-1:9093"))?;
        if id != node_id && !address.can_be_called() {
            return Err(
                layers.invalid(VOTERS, format_args!("give the host and port where node {id} is reached"))
            );
        }
        if voters.values().any(|other| *other == address) {
            return Err(
                layers.invalid(VOTERS, format_args!("{address} appears twice; give each voter its own"))
            );
        }
        if voters.insert(id, address).is_some() {
            return Err(layers.invalid(VOTERS, format_args!("node {id} appears twice; list each voter once")));
        }
    }
    Ok(voters)
}

fn bootstrap_servers(layers: &Layers) -> Result<Vec<Address>, SettingsError> {
    let mut servers = Vec::new();
    for server in layers.list(SERVERS) {
        let address = Address::parse(server)
            .ok_or_else(|| layers.invalid(SERVERS, "expected HOST:PORT, such as kasen-1:9093"))?;
        if servers.contains(&address) {
            return Err(layers.invalid(SERVERS, format_args!("{address} appears twice; list it once")));
        }
        servers.push(address);
    }
    Ok(servers)
}
