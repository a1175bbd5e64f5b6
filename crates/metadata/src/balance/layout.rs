//! The model of the cluster that the planner's stages change. Nodes and partitions go by their positions.

use std::collections::{BTreeMap, BTreeSet};

use kasen_wire::NodeId;

use super::scales::Scales;
use super::{Circumstances, Key, Load, Move, NodePlan, NodeState, Plan, Reason, Share};
use crate::{Image, Partition};

/// For replicas, bytes on disk, and bytes written a second.
const REPLICA_FLOORS: [f64; 3] = [1.0, (16 << 20) as f64, (1 << 20) as f64];

pub(super) struct Layout<'a> {
    pub image: &'a Image,
    pub circumstances: Circumstances<'a>,
    pub nodes: Vec<Node<'a>>,
    pub items: Vec<Item<'a>>,
    obstacles: BTreeMap<NodeId, String>,
    steps: usize,
}

pub(super) struct Node<'a> {
    pub id: NodeId,
    pub rack: Option<&'a str>,
    pub state: NodeState,
    /// It may be leaving as well.
    pub is_lost: bool,
    pub held: BTreeSet<usize>,
    room: u64,
}

pub(super) struct Item<'a> {
    pub key: Key,
    pub topic: &'a str,
    pub partition: &'a Partition,
    pub load: Load,
    /// A reassignment that is under way counts as complete.
    pub from: Vec<usize>,
    pub to: Vec<usize>,
    /// Whether it may move for the sake of racks or loads.
    pub is_free: bool,
    /// With the number of the step that first changed it.
    reason: Option<(Reason, usize)>,
}

impl Item<'_> {
    pub fn replica_weight(&self) -> [f64; 3] {
        [1.0, self.load.bytes as f64, self.load.written_per_second as f64]
    }

    /// What its leader sends to consumers and followers.
    pub fn sent_per_second(&self) -> u64 {
        self.load.read_per_second + self.load.written_per_second * (self.to.len() as u64 - 1)
    }

    fn add_to(&self, share: &mut Share, leads: bool) {
        share.replicas += 1;
        share.bytes += self.load.bytes;
        share.bytes_in_per_second += self.load.written_per_second;
        share.leaders += u64::from(leads);
        share.bytes_out_per_second += if leads { self.sent_per_second() } else { 0 };
    }
}

impl<'a> Node<'a> {
    fn new(image: &'a Image, circumstances: Circumstances<'_>, id: NodeId) -> Node<'a> {
        let is_lost = image.broker(id).is_none_or(|it| it.fenced && circumstances.dead.contains(&id));
        let state = match image.departure(id) {
            Some(_) => NodeState::Leaving,
            None if is_lost => NodeState::Lost,
            None if image.is_active(id) => NodeState::Serving,
            None => NodeState::Down,
        };
        let rack = image.broker(id).and_then(|broker| broker.rack.as_deref());
        // A missing report must not keep replicas from being rebuilt.
        let room = circumstances.room.get(&id).copied().unwrap_or(u64::MAX);
        Node { id, rack, state, is_lost, held: BTreeSet::new(), room }
    }
}

impl<'a> Layout<'a> {
    pub fn new(image: &'a Image, circumstances: Circumstances<'a>) -> Layout<'a> {
        let partitions = || {
            image.topics().flat_map(|topic| (0..).zip(&topic.partitions).map(move |(i, it)| (topic, i, it)))
        };
        let mut ids = BTreeSet::from_iter(image.brokers().map(|broker| broker.id));
        ids.extend(partitions().flat_map(|(.., partition)| &partition.replicas));
        let mut nodes = Vec::from_iter(ids.into_iter().map(|id| Node::new(image, circumstances, id)));
        let mut items = Vec::with_capacity(image.partition_count());
        for (topic, index, partition) in partitions() {
            let key = (topic.id, index);
            let load = circumstances.loads.get(&key).copied().unwrap_or_default();
            let from = Vec::from_iter(partition.target().map(|id| nodes.partition_point(|it| it.id < id)));
            for &position in &from {
                let node = &mut nodes[position];
                node.held.insert(items.len());
                if partition.adding.contains(&node.id) {
                    node.room = node.room.saturating_sub(load.bytes);
                }
            }
            let is_free = !image.is_pinned(key) && partition.is_at_rest();
            let (topic, to) = (&*topic.name, from.clone());
            items.push(Item { key, topic, partition, load, from, to, is_free, reason: None });
        }
        Layout { image, circumstances, nodes, items, obstacles: BTreeMap::new(), steps: 0 }
    }

    pub fn serving(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].state == NodeState::Serving)
    }

    /// The most replicas that a node has.
    pub fn most_held(&self) -> usize {
        self.nodes.iter().map(|node| node.held.len()).max().unwrap_or(0)
    }

    /// `weigh` is given a replica and whether it is the preferred leader.
    pub fn scales<const N: usize>(
        &self,
        floors: [f64; N],
        weigh: impl Fn(&Item<'_>, bool) -> [f64; N],
    ) -> Scales<N> {
        let mut loads = vec![[0.0; N]; self.nodes.len()];
        for item in &self.items {
            for &node in &item.to {
                let weight = weigh(item, node == item.to[0]);
                loads[node].iter_mut().zip(weight).for_each(|(load, weight)| *load += weight);
            }
        }
        Scales::new(&loads, self.serving().collect(), floors, self.circumstances.tolerance)
    }

    pub fn replica_scales(&self) -> Scales<3> {
        self.scales(REPLICA_FLOORS, |item, _| item.replica_weight())
    }

    /// How many replicas besides `without` are in the rack of `node`. Nodes without a rack share one.
    pub fn crowd(&self, item: &Item<'_>, without: usize, node: usize) -> usize {
        let shares_rack = |&&other: &&usize| self.nodes[other].rack == self.nodes[node].rack;
        item.to.iter().filter(|&&other| other != without).filter(shares_rack).count()
    }

    /// Whether the node has a log of it now, whatever is planned.
    pub fn has_log(&self, item: &Item<'_>, node: usize) -> bool {
        item.partition.replicas.contains(&self.nodes[node].id)
    }

    pub fn changes_leader(&self, item: &Item<'_>) -> bool {
        item.partition.leader != self.nodes[item.to[0]].id
    }

    pub fn can_take(&self, item: &Item<'_>, node: usize) -> bool {
        let Node { id, room, .. } = self.nodes[node];
        !item.to.contains(&node)
            && !item.partition.offline.contains(&id)
            && (self.has_log(item, node) || room > item.load.bytes)
    }

    pub fn has_given_up(&self, item: &Item<'_>, node: usize) -> bool {
        self.circumstances.given_up.contains(&(item.key, self.nodes[node].id))
    }

    pub fn relocate(&mut self, scales: &mut Scales<3>, index: usize, from: usize, to: usize, reason: Reason) {
        if !self.has_log(&self.items[index], to) {
            self.nodes[to].room -= self.items[index].load.bytes;
        }
        self.nodes[from].held.remove(&index);
        self.nodes[to].held.insert(index);
        let item = &mut self.items[index];
        item.to.iter_mut().filter(|node| **node == from).for_each(|node| *node = to);
        item.is_free &= !reason.is_urgent();
        scales.shift(item.replica_weight(), from, to);
        self.note_step(index, reason);
    }

    pub fn note_step(&mut self, index: usize, reason: Reason) {
        self.steps += 1;
        let noted = self.items[index].reason.get_or_insert((reason, self.steps));
        noted.0 = noted.0.min(reason);
    }

    /// Gives each replica that stays the place in the list that it had, however it got there.
    pub fn restore_order(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.reason.is_some()) {
            let mut arrivals = item.to.iter().copied().filter(|node| !item.from.contains(node));
            let successor =
                |&node: &usize| if item.to.contains(&node) { Some(node) } else { arrivals.next() };
            item.to = item.from.iter().filter_map(successor).collect();
            item.reason.take_if(|_| item.to == item.from);
        }
    }

    /// Keeps the first for each node.
    pub fn note_obstacle(&mut self, node: usize, describe: impl FnOnce() -> String) {
        self.obstacles.entry(self.nodes[node].id).or_insert_with(describe);
    }

    /// Returns whether there is a node whose load or future is unknown, which a plan would have to guess.
    pub fn note_absentees(&mut self) -> bool {
        let mut is_any_absent = false;
        for Node { id, state, .. } in &self.nodes {
            let problem = match state {
                NodeState::Down => "is down; start it, or decommission it",
                NodeState::Serving if !self.circumstances.room.contains_key(id) => {
                    "has not reported its load"
                }
                _ => continue,
            };
            self.obstacles.insert(*id, format!("Balancing waits for node {id}, which {problem}."));
            is_any_absent = true;
        }
        is_any_absent
    }

    pub fn into_plan(self, is_held: bool) -> Plan {
        let describe = |node: &Node<'_>| NodePlan {
            node: node.id,
            rack: node.rack.map(str::to_owned),
            state: node.state,
            now: Share::default(),
            planned: Share::default(),
        };
        let mut nodes = Vec::from_iter(self.nodes.iter().map(describe));
        for item in &self.items {
            let Partition { replicas, adding, leader, .. } = item.partition;
            for id in replicas.iter().filter(|id| !adding.contains(id)) {
                item.add_to(&mut nodes[self.nodes.partition_point(|it| it.id < *id)].now, id == leader);
            }
            item.to.iter().for_each(|&node| item.add_to(&mut nodes[node].planned, node == item.to[0]));
        }

        let changed = self.items.iter().filter(|item| item.to != item.from || self.changes_leader(item));
        let mut changed = Vec::from_iter(changed.filter_map(|item| Some((item, item.reason?))));
        changed.sort_by_key(|&(item, (reason, step))| {
            (reason, if reason.is_urgent() { item.partition.isr.len() } else { 0 }, step)
        });
        let ids = |positions: &[usize]| positions.iter().map(|&node| self.nodes[node].id).collect();
        let moves = changed.into_iter().map(|(item, (reason, _))| {
            let copies = item.to.iter().filter(|&&node| !self.has_log(item, node)).count();
            let bytes = item.load.bytes * copies as u64;
            Move { key: item.key, from: ids(&item.from), to: ids(&item.to), bytes, reason }
        });
        Plan { nodes, moves: moves.collect(), obstacles: self.obstacles, is_held }
    }
}
