//! Several nodes on loopback, and what can be done to their processes and to the network between them.

use std::collections::BTreeMap;
use std::io;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::links::{Front, Links};
use super::{Connection, Node, Opener, Port, reserve_port};

/// So long that no node is fenced, no follower dropped and no election held because the machine is busy.
/// A node that was killed is noticed all the same, by its connections.
const LONG_TIMEOUTS: &[(&str, &str)] = &[
    ("broker.session.timeout.ms", "120000"),
    ("replica.lag.time.max.ms", "120000"),
    ("controller.quorum.fetch.timeout.ms", "10000"),
    ("controller.quorum.request.timeout.ms", "10000"),
];
/// The others keep their defaults.
const SHORT_TIMEOUTS: &[(&str, &str)] = &[("replica.lag.time.max.ms", "2000")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    Combined,
    Controller,
    Broker,
}

#[derive(Default)]
pub struct ClusterBuilder {
    roles: BTreeMap<i32, Roles>,
    /// For one node or for all. Later ones win.
    settings: Vec<(Option<i32>, String, String)>,
    log_dirs: Option<usize>,
    lists_bootstrap_servers: bool,
    has_short_timeouts: bool,
    links: Option<Arc<Links>>,
    opener: Option<Opener>,
}

impl ClusterBuilder {
    pub fn combined(self, ids: &[i32]) -> Self {
        self.with_roles(ids, Roles::Combined)
    }

    pub fn controllers(self, ids: &[i32]) -> Self {
        self.with_roles(ids, Roles::Controller)
    }

    pub fn brokers(self, ids: &[i32]) -> Self {
        self.with_roles(ids, Roles::Broker)
    }

    fn with_roles(mut self, ids: &[i32], roles: Roles) -> Self {
        self.roles.extend(ids.iter().map(|&id| (id, roles)));
        self
    }

    /// On every node, also those that are added later.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push((None, key.to_owned(), value.to_owned()));
        self
    }

    pub fn set_all(self, settings: &[(&str, &str)]) -> Self {
        settings.iter().fold(self, |builder, (key, value)| builder.set(key, value))
    }

    /// For brokers that demand TLS or a login. See [`Node::opener`].
    pub fn opener(self, open: impl Fn(&str) -> io::Result<Connection> + Send + Sync + 'static) -> Self {
        ClusterBuilder { opener: Some(Arc::new(open)), ..self }
    }

    pub fn set_on(mut self, id: i32, key: &str, value: &str) -> Self {
        self.settings.push((Some(id), key.to_owned(), value.to_owned()));
        self
    }

    pub fn rack(self, id: i32, rack: &str) -> Self {
        self.set_on(id, "broker.rack", rack)
    }

    /// That many on each node, and one more for the metadata.
    pub fn log_dirs(self, count: usize) -> Self {
        ClusterBuilder { log_dirs: Some(count), ..self }
    }

    /// In place of `controller.quorum.voters`.
    pub fn bootstrap_servers(self) -> Self {
        ClusterBuilder { lists_bootstrap_servers: true, ..self }
    }

    /// For tests of what a timeout does. On a busy machine any of them may then pass at any moment.
    pub fn short_timeouts(self) -> Self {
        ClusterBuilder { has_short_timeouts: true, ..self }
    }

    /// Allows [`Cluster::cut`].
    pub fn cuttable(self) -> Self {
        ClusterBuilder { links: Some(Arc::default()), ..self }
    }

    /// Returns once every broker lists all of them.
    #[track_caller]
    pub fn start(self) -> Cluster {
        let mut cluster = self.build();
        cluster.restart_all(&cluster.ids());
        if !cluster.brokers().is_empty() {
            cluster.wait_for_brokers(&cluster.brokers());
        }
        cluster
    }

    /// Starts no node.
    pub fn build(self) -> Cluster {
        let mut nodes: BTreeMap<_, _> =
            self.roles.iter().map(|(&id, &roles)| (id, self.node(id, roles))).collect();
        let controllers = nodes.iter().filter(|(id, _)| self.roles[id] != Roles::Broker);
        let (voters, servers): (Vec<_>, Vec<_>) = controllers
            .map(|(id, node)| (format!("{id}@{}", node.controller_address()), node.controller_address()))
            .unzip();
        let (voters, servers) = (voters.join(","), servers.join(","));
        for (&id, node) in &mut nodes {
            if self.lists_bootstrap_servers {
                node.set("controller.quorum.bootstrap.servers", &servers);
            } else {
                node.set("controller.quorum.voters", &voters);
            }
            self.configure(id, node);
        }
        Cluster { nodes, first_controllers: servers, plan: self }
    }

    fn node(&self, id: i32, roles: Roles) -> Node {
        let (process_roles, names): (_, &[&str]) = match roles {
            Roles::Combined => ("broker,controller", &["PLAINTEXT", "CONTROLLER"]),
            Roles::Controller => ("controller", &["CONTROLLER"]),
            Roles::Broker => ("broker", &["PLAINTEXT"]),
        };
        let listeners: Vec<(&str, Port)> = names.iter().map(|&name| (name, reserve_port())).collect();
        let mut node = Node::member(listeners, self.links.clone().map(|links| Front::new(id, links)));
        node.set("node.id", &id.to_string());
        node.set("process.roles", process_roles);
        node.set("controller.listener.names", "CONTROLLER");
        node.set("group.initial.rebalance.delay.ms", "0");
        // Or the balancer would move nothing on a machine whose own disk is nearly full.
        node.set("auto.balance.min.free.percent", "0");
        if let Some(count) = self.log_dirs {
            node.use_log_dirs(count);
        }
        if let Some(opener) = &self.opener {
            node.opener = opener.clone();
        }
        node
    }

    fn configure(&self, id: i32, node: &mut Node) {
        for (key, value) in if self.has_short_timeouts { SHORT_TIMEOUTS } else { LONG_TIMEOUTS } {
            node.set(key, value);
        }
        for (_, key, value) in self.settings.iter().filter(|(only, ..)| only.is_none_or(|only| only == id)) {
            node.set(key, value);
        }
    }
}

/// Indexed by node id.
pub struct Cluster {
    nodes: BTreeMap<i32, Node>,
    /// Where nodes that are added later look for the quorum.
    first_controllers: String,
    plan: ClusterBuilder,
}

impl Cluster {
    /// Nodes 1 to `count`, each a broker and a voter.
    #[track_caller]
    pub fn start(count: i32) -> Cluster {
        Cluster::builder().combined(&Vec::from_iter(1..=count)).start()
    }

    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// The node is not started yet.
    pub fn add(&mut self, id: i32, roles: Roles) -> &mut Node {
        assert!(self.plan.roles.insert(id, roles).is_none(), "the cluster has a node {id} already");
        let mut node = self.plan.node(id, roles);
        node.set("controller.quorum.bootstrap.servers", &self.first_controllers);
        self.plan.configure(id, &mut node);
        self.nodes.entry(id).or_insert(node)
    }

    pub fn ids(&self) -> Vec<i32> {
        self.nodes.keys().copied().collect()
    }

    pub fn brokers(&self) -> Vec<i32> {
        self.ids_without(Roles::Controller)
    }

    pub fn controllers(&self) -> Vec<i32> {
        self.ids_without(Roles::Broker)
    }

    fn ids_without(&self, roles: Roles) -> Vec<i32> {
        self.ids().into_iter().filter(|id| self.plan.roles[id] != roles).collect()
    }

    /// For a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        Vec::from_iter(self.brokers().into_iter().map(|id| self[id].address())).join(",")
    }

    pub fn kill(&mut self, id: i32) {
        self[id].kill();
    }

    #[track_caller]
    pub fn stop(&mut self, id: i32) {
        self[id].stop();
    }

    pub fn pause(&mut self, id: i32) {
        self[id].pause();
    }

    pub fn resume(&mut self, id: i32) {
        self[id].resume();
    }

    /// Does not wait for the node to serve.
    pub fn spawn(&mut self, id: i32) {
        self[id].spawn();
    }

    #[track_caller]
    pub fn restart(&mut self, id: i32) {
        self[id].restart();
    }

    /// For nodes that need each other to get ready.
    #[track_caller]
    pub fn restart_all(&mut self, ids: &[i32]) {
        ids.iter().for_each(|&id| self.spawn(id));
        for &id in ids {
            self[id].wait_until_ready();
        }
    }

    pub fn wipe(&mut self, id: i32) {
        self[id].wipe();
    }

    /// The connections that `from` opens to `to` carry nothing, in either direction, until [`Cluster::heal`].
    pub fn cut(&self, from: i32, to: i32) {
        self.links().cut(from, to);
    }

    pub fn isolate(&self, id: i32) {
        for other in self.ids().into_iter().filter(|&other| other != id) {
            self.cut(id, other);
            self.cut(other, id);
        }
    }

    pub fn heal(&self) {
        self.links().heal();
    }

    fn links(&self) -> &Links {
        self.plan.links.as_ref().expect("the cluster was built as cuttable")
    }

    /// Whether the node is up and not isolated, so that it can be expected to learn what happens.
    pub(super) fn is_in_touch(&self, id: i32) -> bool {
        let is_isolated = |links: &Arc<Links>| {
            self.nodes.len() > 1 && self.nodes.keys().all(|&other| other == id || links.is_cut(id, other))
        };
        self.nodes.get(&id).is_some_and(Node::is_up) && !self.plan.links.as_ref().is_some_and(is_isolated)
    }
}

impl Index<i32> for Cluster {
    type Output = Node;

    #[track_caller]
    fn index(&self, id: i32) -> &Node {
        self.nodes.get(&id).expect("the cluster has that node")
    }
}

impl IndexMut<i32> for Cluster {
    #[track_caller]
    fn index_mut(&mut self, id: i32) -> &mut Node {
        self.nodes.get_mut(&id).expect("the cluster has that node")
    }
}
