//! The balancer's planner: a pure function from an image and measured loads to the moves that are due.
//!
//! It works in stages on a model of the cluster, and only the net change of each partition becomes a move.
//! No stage undoes an earlier one, and each step of a stage lowers a measure that has a least value. So
//! under steady loads planning ends, and never goes back.

mod layout;
mod leaders;
mod repair;
mod replicas;
mod scales;

use std::collections::{BTreeMap, BTreeSet};

use kasen_wire::{NodeId, TopicId, Uuid};
use serde::{Deserialize, Serialize};

use self::layout::Layout;
use crate::Image;

/// A topic and the number of one of its partitions.
pub type Key = (TopicId, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    /// An operator chose its replicas.
    Pinned,
    /// Its reassignment is the balancer's.
    Moving,
}

/// A decommission. It outlasts the node, so that one which a supervisor restarts is not filled again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub replicas_at_start: u64,
    /// The node's metadata directory when it was unregistered. One that brings another is a new node.
    pub left_with: Option<Uuid>,
}

impl Departure {
    pub fn is_complete(&self) -> bool {
        self.left_with.is_some()
    }
}

/// Of a partition, wherever its replicas are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// On the disk of one replica.
    pub bytes: u64,
    pub written_per_second: u64,
    /// By consumers.
    pub read_per_second: u64,
}

/// What the planner has to know beyond the metadata.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    pub loads: &'a BTreeMap<Key, Load>,
    /// The bytes that each broker can still take. One that is missing has not reported.
    pub room: &'a BTreeMap<NodeId, u64>,
    /// The brokers that have been down for too long.
    pub dead: &'a BTreeSet<NodeId>,
    /// Each partition that a node has lately given up, or ceased to lead. It does not get that back.
    pub given_up: &'a BTreeSet<(Key, NodeId)>,
    /// How far from the mean a node may be, as a fraction of it.
    pub tolerance: f64,
    /// Otherwise only decommissions are served.
    pub is_balancing: bool,
    /// Whether partitions also go back to their preferred leaders, which the controller's upkeep does in time.
    pub restores_leaders: bool,
}

/// The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Rebuild,
    Decommission,
    Racks,
    Load,
    Leaders,
}

impl Reason {
    /// Whether it applies to pinned partitions too, and while brokers are down.
    pub fn is_urgent(self) -> bool {
        self <= Reason::Decommission
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub key: Key,
    /// The replicas that it has, or is on its way to. The first is the preferred leader.
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
    /// To be copied.
    pub bytes: u64,
    pub reason: Reason,
}

impl Move {
    pub fn arrivals(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|node| !self.from.contains(node))
    }

    /// The nodes that lose their replica, or else the lead.
    pub fn givers(&self) -> impl Iterator<Item = NodeId> {
        let deposed = Some(self.from[0]).filter(|&it| self.reason == Reason::Leaders && it != self.to[0]);
        self.from.iter().copied().filter(move |&node| !self.to.contains(&node) || deposed == Some(node))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Serving,
    /// It is expected back.
    Down,
    /// It has been down for too long, or was unregistered.
    Lost,
    Leaving,
}

/// What one node carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub replicas: u64,
    pub leaders: u64,
    pub bytes: u64,
    pub bytes_in_per_second: u64,
    pub bytes_out_per_second: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePlan {
    pub node: NodeId,
    pub rack: Option<String>,
    pub state: NodeState,
    pub now: Share,
    /// Once these moves, and those under way, are complete.
    pub planned: Share,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub nodes: Vec<NodePlan>,
    /// In the order in which to begin them.
    pub moves: Vec<Move>,
    /// Why a node cannot be emptied, or keeps the others from being balanced.
    pub obstacles: BTreeMap<NodeId, String>,
    /// Whether loads were left as they are, because of a node that is down or silent.
    pub is_held: bool,
}

pub fn plan(image: &Image, circumstances: Circumstances<'_>) -> Plan {
    let mut layout = Layout::new(image, circumstances);
    repair::evacuate(&mut layout);
    let is_held = circumstances.is_balancing && layout.note_absentees();
    if circumstances.is_balancing && !is_held {
        repair::spread_over_racks(&mut layout);
        replicas::even_out(&mut layout);
        layout.restore_order();
        leaders::even_out(&mut layout);
        if circumstances.restores_leaders {
            leaders::restore(&mut layout);
        }
    }
    layout.into_plan(is_held)
}
