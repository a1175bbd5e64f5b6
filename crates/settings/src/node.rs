//! The typed settings of a node. The catalogue says what each key means.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::catalogue::broker_key;
use crate::cluster::adapted_defaults;
use crate::key::list_items;
use crate::layers::{Layers, Values};
use crate::quorum::Roles;
use crate::{
    BalancerSettings, ElectionSettings, GroupSettings, HttpSettings, Listener, MembershipSettings, Notice,
    Overrides, QuorumSettings, ReplicationSettings, SecuritySettings, SettingsError, TieringSettings,
    TransactionSettings, listeners,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub node_id: i32,
    /// At least one of the two roles is held.
    pub is_broker: bool,
    pub is_controller: bool,
    pub cluster_id: Option<String>,
    pub rack: Option<String>,
    /// Never empty.
    pub log_dirs: Vec<PathBuf>,
    /// Directory ids.
    pub abandoned_log_dirs: Vec<String>,
    pub metadata_log_dir: PathBuf,
    pub metadata_snapshot_bytes: u64,
    /// A broker has at least one for clients, and only a controller has any that is not.
    pub listeners: Vec<Listener>,
    /// In upper case. The listener on which controllers are called, whether or not this node is one.
    pub controller_listener: Option<String>,
    pub security: SecuritySettings,
    pub quotas: QuotaSettings,
    pub quorum: QuorumSettings,
    pub membership: MembershipSettings,
    pub elections: ElectionSettings,
    pub balancer: BalancerSettings,
    pub monitor: crate::MonitorSettings,
    pub replication: ReplicationSettings,
    pub network: NetworkSettings,
    pub fetch: FetchSettings,
    pub topics: TopicPolicy,
    pub log: LogSettings,
    pub tiering: TieringSettings,
    pub groups: GroupSettings,
    pub offsets: OffsetSettings,
    pub transactions: TransactionSettings,
    pub http: HttpSettings,
    pub serves_registry: bool,
    pub serves_console: bool,
    /// `None` if the node does not run that service.
    pub sql: Option<SqlSettings>,
    /// The same.
    pub connect: Option<ConnectSettings>,
    pub logging: LoggingSettings,
    pub(crate) layers: Layers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectSettings {
    pub file_roots: Vec<PathBuf>,
    pub secret_roots: Vec<PathBuf>,
}

impl ConnectSettings {
    fn read(layers: &Layers, first_log_dir: &std::path::Path) -> ConnectSettings {
        let [mut file_roots, secret_roots] = ["connect.file.roots", "connect.secret.roots"]
            .map(|key| Vec::from_iter(layers.list(key).into_iter().map(PathBuf::from)));
        file_roots.extend(file_roots.is_empty().then(|| first_log_dir.join("files")));
        ConnectSettings { file_roots, secret_roots }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SqlSettings {
    pub query_memory_bytes: usize,
    pub max_persistent_queries: usize,
    pub max_push_queries: usize,
    pub push_stall: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkSettings {
    pub max_request_bytes: usize,
    /// None leaves the size to the kernel, which fits it to the connection.
    pub send_buffer_bytes: Option<usize>,
    pub receive_buffer_bytes: Option<usize>,
    /// `Duration::MAX` for never.
    pub max_idle: Duration,
    pub max_connections: usize,
    /// New connections a second.
    pub max_connection_rate: Option<u32>,
    pub max_queued_request_bytes: Option<usize>,
    max_connections_per_ip: usize,
    address_limits: BTreeMap<IpAddr, usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaSettings {
    pub window: Duration,
    pub windows: u32,
    /// A burst of topic changes may use this much time of its rate at once.
    pub mutation_window: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FetchSettings {
    pub max_bytes: usize,
    pub session_slots: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPolicy {
    pub auto_create: bool,
    pub allow_delete: bool,
    pub default_partitions: i32,
    pub default_replication_factor: i16,
    pub describe_partition_limit: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSettings {
    pub retention_check_interval: Duration,
    pub initial_task_delay: Duration,
    pub checkpoint_interval: Duration,
    pub cleaner_enabled: bool,
    pub cleaner_backoff: Duration,
    pub cleaner_buffer_bytes: u64,
    /// Bytes a second that compaction may read and write, on the whole node.
    pub cleaner_throttle: Option<u64>,
    pub producer_id_expiration: Duration,
    pub producer_id_check_interval: Duration,
    /// Bytes a second that may be copied between directories.
    pub move_throttle: Option<u64>,
    pub dir_failure_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetSettings {
    pub retention: Duration,
    pub retention_check_interval: Duration,
    pub metadata_max_bytes: usize,
    pub commit_timeout: Duration,
    pub topic_partitions: i32,
    /// None for as many as there are brokers, up to three.
    pub topic_replication_factor: Option<i16>,
    pub topic_segment_bytes: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggingSettings {
    /// From `error` to `trace`, in any case.
    pub level: String,
    pub json: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings::read(Layers::default(), &mut Vec::new()).expect("the defaults are valid")
    }
}

impl Settings {
    pub(crate) fn read(mut layers: Layers, notices: &mut Vec<Notice>) -> Result<Settings, SettingsError> {
        let node_id = node_id(&layers)?;
        // Kafka describes both names as set, whichever was.
        let both_names = ["node.id", "broker.id"].map(|name| (name.to_owned(), node_id.to_string()));
        Arc::make_mut(&mut layers.fixed).extend(both_names);
        let log_dirs = log_dirs(&layers)?;
        let roles = Roles::read(&layers)?;
        let quorum = QuorumSettings::read(&layers, node_id, roles, notices)?;
        let listeners = listeners::read(&layers, roles, quorum.voters.get(&node_id))?;
        if roles.controller {
            quorum.check_listeners(&layers, node_id, &listeners)?;
        }
        layers.adapted = Arc::new(adapted_defaults(&layers, !quorum.others(node_id, &listeners).is_empty()));
        let switch = TieringSettings::adapted_default(&layers);
        Arc::make_mut(&mut layers.adapted).extend(switch);
        let settings = Settings {
            node_id,
            is_broker: roles.broker,
            is_controller: roles.controller,
            cluster_id: layers.optional("cluster.id").map(str::to_owned),
            rack: layers.optional("broker.rack").map(str::to_owned),
            metadata_log_dir: layers.optional("metadata.log.dir").map_or(log_dirs[0].clone(), PathBuf::from),
            metadata_snapshot_bytes: layers.get("metadata.log.max.record.bytes.between.snapshots"),
            connect: layers
                .list("services")
                .contains(&"connect")
                .then(|| ConnectSettings::read(&layers, log_dirs[0].as_ref())),
            log_dirs,
            abandoned_log_dirs: layers.list("log.dirs.abandoned").into_iter().map(String::from).collect(),
            http: HttpSettings::read(&layers, &listeners)?,
            serves_registry: layers.list("services").contains(&"registry"),
            serves_console: layers.list("services").contains(&"console"),
            sql: layers.list("services").contains(&"sql").then(|| SqlSettings {
                query_memory_bytes: layers.get("sql.query.memory.bytes"),
                max_persistent_queries: layers.get("sql.max.persistent.queries"),
                max_push_queries: layers.get("sql.max.push.queries"),
                push_stall: Duration::from_millis(layers.get("sql.push.stall.ms")),
            }),
            controller_listener: layers
                .list("controller.listener.names")
                .first()
                .map(|name| name.to_uppercase()),
            security: SecuritySettings::read(&layers),
            quotas: QuotaSettings::read(&layers),
            quorum,
            membership: MembershipSettings::read(&layers),
            elections: ElectionSettings::read(&layers),
            balancer: BalancerSettings::read(&layers),
            monitor: crate::MonitorSettings::read(&layers),
            replication: ReplicationSettings::read(&layers, &listeners),
            listeners,
            network: NetworkSettings::read(&layers),
            fetch: FetchSettings {
                max_bytes: layers.get("fetch.max.bytes"),
                session_slots: layers.get("max.incremental.fetch.session.cache.slots"),
            },
            topics: TopicPolicy {
                auto_create: layers.get("auto.create.topics.enable"),
                allow_delete: layers.get("delete.topic.enable"),
                default_partitions: layers.get("num.partitions"),
                default_replication_factor: layers.get("default.replication.factor"),
                describe_partition_limit: layers.get("max.request.partition.size.limit"),
            },
            log: LogSettings::read(&layers),
            tiering: TieringSettings::read(&layers),
            groups: GroupSettings::read(&layers),
            transactions: TransactionSettings::read(&layers),
            offsets: OffsetSettings::read(&layers),
            logging: LoggingSettings {
                level: layers.get("logging.level"),
                json: layers.text("logging.format").eq_ignore_ascii_case("json"),
            },
            layers,
        };
        GroupSettings::check(&settings.layers, notices)?;
        settings.tiering.check(&settings.layers)?;
        settings.check_live_keys_agree()?;
        settings.check_cluster(notices)?;
        settings.check_security(notices)?;
        Ok(settings)
    }

    /// These settings under the ones that the cluster stores, in place of any earlier such ones.
    pub fn with_dynamic(&self, cluster: &Overrides, broker: &Overrides) -> Settings {
        let accepted = |(name, text): (&String, &String)| {
            let key = broker_key(name).filter(|key| key.live.is_some())?;
            let value = key.accept(name, text).ok()?;
            self.check_takes_effect(name, key, &value).ok().map(|()| (name.clone(), value))
        };
        let layer = |stored: &Overrides| Arc::new(stored.iter().filter_map(accepted).collect());
        let stored = Arc::new([cluster.clone(), broker.clone()]);
        let layers = Layers { broker: layer(broker), cluster: layer(cluster), stored, ..self.layers.clone() };
        let mut settings = self.clone();
        for listener in &mut settings.listeners {
            listener.max_connections = listeners::max_connections(&layers, &listener.name);
            listener.max_connection_rate = listeners::connection_rate(&layers, Some(&listener.name));
        }
        Settings {
            network: NetworkSettings::read(&layers),
            log: LogSettings::read(&layers),
            tiering: TieringSettings::read(&layers),
            groups: GroupSettings::read(&layers),
            elections: ElectionSettings::read(&layers),
            balancer: BalancerSettings::read(&layers),
            replication: ReplicationSettings::read(&layers, &self.listeners),
            layers,
            ..settings
        }
    }

    pub(crate) fn check_live_keys_agree(&self) -> Result<(), SettingsError> {
        if self.network.max_connections_per_ip == 0 && self.network.address_limits.is_empty() {
            let remedy = "nobody could connect; raise it, or set max.connections.per.ip.overrides";
            return Err(self.layers.invalid("max.connections.per.ip", remedy));
        }
        let (min, max) = ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms");
        check_order(&self.layers, min, max)
    }
}

/// Refuses a lower bound that lies above its upper one.
pub(crate) fn check_order(values: &impl Values, min: &str, max: &str) -> Result<(), SettingsError> {
    if values.get::<i64>(min) > values.get(max) {
        let remedy = format_args!("expected at most {max}, which is {}", values.shown(max, values.text(max)));
        return Err(SettingsError::invalid(min, values.shown(min, values.text(min)), remedy));
    }
    Ok(())
}

fn node_id(layers: &Layers) -> Result<i32, SettingsError> {
    let node_id = layers.get("node.id");
    match layers.get("broker.id") {
        -1 => Ok(node_id),
        broker_id if broker_id == node_id || layers.given("node.id").is_none() => Ok(broker_id),
        _ => Err(layers.invalid("broker.id", format_args!("node.id is {node_id}; remove broker.id"))),
    }
}

fn log_dirs(layers: &Layers) -> Result<Vec<PathBuf>, SettingsError> {
    let key = if layers.given("log.dirs").is_some() { "log.dirs" } else { "log.dir" };
    let dirs: Vec<PathBuf> = layers.list(key).into_iter().map(PathBuf::from).collect();
    if dirs.is_empty() || dirs.iter().collect::<BTreeSet<_>>().len() < dirs.len() {
        return Err(layers.invalid(key, "expected one or more different directories"));
    }
    Ok(dirs)
}

/// Reads `10.0.0.7:200,[::1]:5`.
pub(crate) fn address_limits(text: &str) -> Option<BTreeMap<IpAddr, usize>> {
    let limit = |item: &str| {
        let (ip, count) = item.rsplit_once(':')?;
        Some((ip.trim_matches(['[', ']', ' ']).parse().ok()?, count.trim().parse().ok()?))
    };
    list_items(text).map(limit).collect()
}

impl NetworkSettings {
    fn read(layers: &Layers) -> NetworkSettings {
        NetworkSettings {
            max_request_bytes: layers.get("socket.request.max.bytes"),
            send_buffer_bytes: layers.chosen("socket.send.buffer.bytes"),
            receive_buffer_bytes: layers.chosen("socket.receive.buffer.bytes"),
            max_idle: layers.limit("connections.max.idle.ms").map_or(Duration::MAX, Duration::from_millis),
            max_connections: layers.get("max.connections"),
            max_connection_rate: listeners::connection_rate(layers, None),
            max_queued_request_bytes: layers
                .text("queued.max.request.bytes")
                .parse()
                .ok()
                .filter(|&bytes| bytes > 0),
            max_connections_per_ip: layers.get("max.connections.per.ip"),
            address_limits: address_limits(layers.text("max.connections.per.ip.overrides"))
                .unwrap_or_default(),
        }
    }

    pub fn max_connections_from(&self, ip: IpAddr) -> usize {
        self.address_limits.get(&ip.to_canonical()).copied().unwrap_or(self.max_connections_per_ip)
    }
}

impl QuotaSettings {
    fn read(layers: &Layers) -> QuotaSettings {
        let mutation_windows: u64 = layers.get("controller.quota.window.num");
        QuotaSettings {
            window: Duration::from_secs(layers.get("quota.window.size.seconds")),
            windows: layers.get("quota.window.num"),
            mutation_window: Duration::from_secs(
                mutation_windows * layers.get::<u64>("controller.quota.window.size.seconds"),
            ),
        }
    }
}

impl LogSettings {
    fn read(layers: &Layers) -> LogSettings {
        let cleaner_rate: f64 = layers.get("log.cleaner.io.max.bytes.per.second");
        LogSettings {
            retention_check_interval: layers.millis("log.retention.check.interval.ms"),
            initial_task_delay: layers.millis("log.initial.task.delay.ms"),
            checkpoint_interval: layers.millis("log.flush.offset.checkpoint.interval.ms"),
            cleaner_enabled: layers.get("log.cleaner.enable"),
            cleaner_backoff: layers.millis("log.cleaner.backoff.ms"),
            cleaner_buffer_bytes: layers.get("log.cleaner.dedupe.buffer.size"),
            cleaner_throttle: (cleaner_rate < u64::MAX as f64).then(|| (cleaner_rate as u64).max(1)),
            producer_id_expiration: layers.millis("producer.id.expiration.ms"),
            producer_id_check_interval: layers.millis("producer.id.expiration.check.interval.ms"),
            move_throttle: layers.rate("replica.alter.log.dirs.io.max.bytes.per.second"),
            dir_failure_timeout: layers.millis("log.dir.failure.timeout.ms"),
        }
    }
}

impl OffsetSettings {
    fn read(layers: &Layers) -> OffsetSettings {
        OffsetSettings {
            retention: Duration::from_mins(layers.get("offsets.retention.minutes")),
            retention_check_interval: layers.millis("offsets.retention.check.interval.ms"),
            metadata_max_bytes: layers.get("offset.metadata.max.bytes"),
            commit_timeout: layers.millis("offsets.commit.timeout.ms"),
            topic_partitions: layers.get("offsets.topic.num.partitions"),
            topic_replication_factor: layers.chosen("offsets.topic.replication.factor"),
            topic_segment_bytes: layers.get("offsets.topic.segment.bytes"),
        }
    }
}
