//! The typed settings for heartbeats, elections, balancing and replication, and the checks that only a
//! cluster needs.

use std::time::Duration;

use crate::error::excerpt;
use crate::layers::{Layers, Values};
use crate::node::check_order;
use crate::{Listener, Notice, Overrides, Settings, SettingsError};

const INTER_BROKER: &str = "inter.broker.listener.name";
const HEARTBEAT: &str = "broker.heartbeat.interval.ms";
const SESSION: &str = "broker.session.timeout.ms";
const SELECTOR: &str = "replica.selector.class";
const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

/// Kafka gives these no range. A lone node takes the default in place of a lower value.
const LEAST: [(&str, i64); 7] = [
    (HEARTBEAT, 1),
    (SESSION, 1),
    ("initial.broker.registration.timeout.ms", 1),
    ("replica.lag.time.max.ms", 1),
    ("replica.fetch.wait.max.ms", 0),
    ("replica.fetch.min.bytes", 0),
    ("replica.socket.timeout.ms", 1),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MembershipSettings {
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    pub registration_timeout: Duration,
    pub controlled_shutdown: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElectionSettings {
    /// None if leadership does not return to preferred replicas by itself.
    pub rebalance_interval: Option<Duration>,
    /// For topics that do not say.
    pub unclean: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BalancerSettings {
    pub enabled: bool,
    pub interval: Duration,
    pub tolerance_percent: u32,
    pub bytes_per_second: u64,
    pub max_moves: usize,
    pub min_free_percent: u32,
    /// None if a broker is waited for however long it is down.
    pub dead_node_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicationSettings {
    /// In upper case. On a broker, one of its listeners for clients.
    pub inter_broker_listener: String,
    pub max_lag: Duration,
    pub fetch_wait: Duration,
    pub fetch_min_bytes: usize,
    pub fetch_max_bytes: usize,
    pub fetch_response_max_bytes: usize,
    pub fetch_backoff: Duration,
    pub socket_timeout: Duration,
    /// None leaves the size to the kernel.
    pub receive_buffer_bytes: Option<usize>,
    /// Bytes a second.
    pub leader_throttle: Option<u64>,
    pub follower_throttle: Option<u64>,
    pub reads_from_rack: bool,
    /// Without the live settings, which the cluster knows already.
    pub static_min_insync_replicas: i32,
}

impl MembershipSettings {
    pub(crate) fn read(layers: &Layers) -> MembershipSettings {
        MembershipSettings {
            heartbeat_interval: millis(layers, HEARTBEAT),
            session_timeout: millis(layers, SESSION),
            registration_timeout: millis(layers, "initial.broker.registration.timeout.ms"),
            controlled_shutdown: layers.get("controlled.shutdown.enable"),
        }
    }
}

impl ElectionSettings {
    pub(crate) fn read(layers: &Layers) -> ElectionSettings {
        let interval = Duration::from_secs(layers.get("leader.imbalance.check.interval.seconds"));
        ElectionSettings {
            rebalance_interval: layers.get::<bool>("auto.leader.rebalance.enable").then_some(interval),
            unclean: layers.get("unclean.leader.election.enable"),
        }
    }
}

impl BalancerSettings {
    pub(crate) fn read(layers: &Layers) -> BalancerSettings {
        BalancerSettings {
            enabled: layers.get("auto.balance.enable"),
            interval: layers.millis("auto.balance.interval.ms"),
            tolerance_percent: layers.get("auto.balance.tolerance.percent"),
            bytes_per_second: layers.get("auto.balance.throttled.rate"),
            max_moves: layers.get("auto.balance.max.moves"),
            min_free_percent: layers.get("auto.balance.min.free.percent"),
            dead_node_timeout: layers.limit("auto.balance.dead.node.timeout.ms").map(Duration::from_millis),
        }
    }
}

impl ReplicationSettings {
    pub(crate) fn read(layers: &Layers, listeners: &[Listener]) -> ReplicationSettings {
        ReplicationSettings {
            inter_broker_listener: inter_broker_listener(layers, listeners),
            max_lag: millis(layers, "replica.lag.time.max.ms"),
            fetch_wait: millis(layers, "replica.fetch.wait.max.ms"),
            fetch_min_bytes: usable(layers, "replica.fetch.min.bytes") as usize,
            fetch_max_bytes: layers.get("replica.fetch.max.bytes"),
            fetch_response_max_bytes: layers.get("replica.fetch.response.max.bytes"),
            fetch_backoff: layers.millis("replica.fetch.backoff.ms"),
            socket_timeout: millis(layers, "replica.socket.timeout.ms"),
            receive_buffer_bytes: layers.chosen("replica.socket.receive.buffer.bytes"),
            leader_throttle: layers.rate("leader.replication.throttled.rate"),
            follower_throttle: layers.rate("follower.replication.throttled.rate"),
            reads_from_rack: layers.optional(SELECTOR) == Some(RACK_AWARE),
            static_min_insync_replicas: layers.without_live().get("min.insync.replicas"),
        }
    }
}

fn usable(layers: &Layers, name: &str) -> u64 {
    let is_too_low = LEAST.iter().any(|&(key, least)| key == name && layers.get::<i64>(name) < least);
    if is_too_low { Layers::default().get(name) } else { layers.get(name) }
}

fn millis(layers: &Layers, name: &str) -> Duration {
    Duration::from_millis(usable(layers, name))
}

pub(crate) fn inter_broker_listener(layers: &Layers, listeners: &[Listener]) -> String {
    let protocol = layers.given("security.inter.broker.protocol");
    let wanted = layers.optional(INTER_BROKER).or(protocol).unwrap_or("PLAINTEXT").to_uppercase();
    let is_named = layers.optional(INTER_BROKER).is_some();
    let lacks_protocol = |at: &Listener| !is_named && protocol.is_some_and(|name| name != at.protocol.name());
    let for_clients = listeners.iter().filter(|at| !at.is_controller);
    for_clients
        .min_by_key(|at| (lacks_protocol(at), at.name != wanted))
        .map_or(wanted.clone(), |at| at.name.clone())
}

/// The defaults that depend on other settings.
pub(crate) fn adapted_defaults(layers: &Layers, has_others: bool) -> Overrides {
    /// So a heartbeat interval that was chosen for Kafka's longer session gets no node fenced.
    const HEARTBEATS_PER_SESSION: i32 = 4;
    let mut defaults = Overrides::new();
    let session = layers.get::<i32>(HEARTBEAT).saturating_mul(HEARTBEATS_PER_SESSION);
    if layers.given(SESSION).is_none() && session > layers.get(SESSION) {
        defaults.insert(SESSION.to_owned(), session.to_string());
    }
    if has_others {
        defaults.insert("group.initial.rebalance.delay.ms".to_owned(), "3000".to_owned());
    }
    defaults
}

impl Settings {
    /// What would keep the nodes from working together stops the start. A node that names no other is only
    /// warned, since it works as it is until others join it.
    pub(crate) fn check_cluster(&self, notices: &mut Vec<Notice>) -> Result<(), SettingsError> {
        let others = self.quorum.others(self.node_id, &self.listeners);
        if let Err(error) = self.check_replication() {
            if !others.is_empty() {
                return Err(error);
            }
            notices.push(Notice::Doubtful(format!("before another node joins this one, note that {error}")));
        }

        let for_controllers = self.listeners.iter().find(|at| at.is_controller);
        let for_brokers = self.listeners.iter().find(|at| at.name == self.replication.inter_broker_listener);
        let hidden = for_controllers.into_iter().chain(for_brokers).find(|at| at.advertised.is_loopback());
        let (Some(hidden), Some(other)) = (hidden, others.iter().find(|other| !other.is_loopback())) else {
            return Ok(());
        };
        let Listener { name, advertised, .. } = hidden;
        let problem = format!(
            "{name} is advertised as {advertised}, which nodes on other hosts, such as {}, cannot reach; \
             give it a host that they can reach in advertised.listeners",
            other.host
        );
        // The one host that is listed may be this one, and a broker may be the only one.
        if self.is_controller && self.quorum.spans_hosts() {
            let is_set = self.layers.given("advertised.listeners").is_some();
            return Err(self
                .layers
                .invalid(if is_set { "advertised.listeners" } else { "listeners" }, problem));
        }
        notices.push(Notice::Doubtful(problem));
        Ok(())
    }

    fn check_replication(&self) -> Result<(), SettingsError> {
        let layers = &self.layers;
        if let Some((name, least)) = LEAST.into_iter().find(|&(name, least)| layers.get::<i64>(name) < least)
        {
            return Err(layers.invalid(name, format_args!("expected at least {least}")));
        }
        if self.membership.heartbeat_interval >= self.membership.session_timeout {
            let heartbeat = layers.shown(HEARTBEAT, layers.text(HEARTBEAT));
            let remedy = format_args!("expected more than {HEARTBEAT}, which is {heartbeat}");
            return Err(layers.invalid(SESSION, remedy));
        }
        if layers.optional(SELECTOR).is_some_and(|class| class != RACK_AWARE) {
            let remedy = format_args!("Kasen cannot load Java plug-ins; use {RACK_AWARE}, which is built in");
            return Err(layers.unsupported(SELECTOR, remedy));
        }
        let chosen = self.layers.optional(INTER_BROKER);
        if chosen.is_some_and(|name| name.to_uppercase() != self.replication.inter_broker_listener) {
            let names = self.listeners.iter().filter(|at| !at.is_controller).map(|at| at.name.as_str());
            let names = excerpt(&names.collect::<Vec<_>>().join(", "));
            let remedy = format_args!("expected one of this node's listeners for clients: {names}");
            return Err(self.layers.invalid(INTER_BROKER, remedy));
        }
        check_order(&self.layers, "replica.fetch.wait.max.ms", "replica.lag.time.max.ms")?;
        check_order(&self.layers, "replica.fetch.wait.max.ms", "replica.socket.timeout.ms")
    }
}
