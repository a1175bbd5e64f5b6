//! What an operator can ask of the balancer, through any node. Callers check permissions.

use std::net::SocketAddr;
use std::sync::Arc;

use kasen_metadata::balance::{Key, Move, NodePlan, Reason};
use kasen_metadata::controller;
use kasen_wire::{ApiError, NodeId};
use serde::{Deserialize, Serialize};

use super::rounds::voters;
use super::survey::{Aim, make_plan};
use crate::Broker;
use crate::control::ControllerRequest;

#[derive(Debug, Serialize, Deserialize)]
pub struct BalancePlan {
    pub nodes: Vec<NodePlan>,
    /// None of them has begun.
    pub moves: Vec<PlannedMove>,
    pub bytes: u64,
    /// Partitions.
    pub moving: usize,
    pub pinned: usize,
    pub obstacles: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedMove {
    pub topic: String,
    pub partition: i32,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
    pub bytes: u64,
    pub reason: Reason,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BalanceProgress {
    pub is_done: bool,
    pub moving: usize,
    pub waiting: usize,
    /// A replica that is being filled counts whole.
    pub bytes_left: u64,
    pub obstacles: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Decommission {
    pub node: NodeId,
    pub stage: Stage,
    pub replicas_at_start: u64,
    pub replicas_left: u64,
    pub bytes_left: u64,
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Moving,
    /// It is empty, but has yet to give up its vote and be unregistered.
    Leaving,
    Done,
}

#[derive(Serialize, Deserialize)]
pub struct AskPlan {
    is_dry_run: bool,
}

impl ControllerRequest for AskPlan {
    type Answer = BalancePlan;

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<BalancePlan, ApiError> {
        let (plan, image) = make_plan(broker, Aim::Preview).await?;
        if !self.is_dry_run {
            broker.quorum.decide(controller::ask_for_balance).await?;
        }
        let named = |Move { key: (topic, partition), from, to, bytes, reason }| {
            let topic = image.topic_by_id(topic)?.name.to_string();
            Some(PlannedMove { topic, partition, from, to, bytes, reason })
        };
        Ok(BalancePlan {
            nodes: plan.nodes,
            bytes: plan.moves.iter().map(|planned| planned.bytes).sum(),
            moves: plan.moves.into_iter().filter_map(named).collect(),
            moving: image.moving().len(),
            pinned: image.pinned().len(),
            obstacles: plan.obstacles.into_values().collect(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct AskProgress;

impl ControllerRequest for AskProgress {
    type Answer = BalanceProgress;

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<BalanceProgress, ApiError> {
        let (image, loads) = (broker.quorum.image(), broker.balancer.surveyor.loads());
        let unfilled = |key: Key| {
            let adding = image.partition_at(key)?.adding.iter();
            Some(loads.get(&key)?.bytes * adding.filter(|&&node| image.is_filling(key, node)).count() as u64)
        };
        let agenda = broker.balancer.agenda.lock();
        let (moving, waiting) = (image.moving().len(), agenda.waiting.len());
        Ok(BalanceProgress {
            is_done: image.balance_request().is_none() && moving + waiting == 0,
            moving,
            waiting,
            bytes_left: image
                .moving()
                .filter_map(unfilled)
                .chain(agenda.waiting.iter().map(|it| it.bytes))
                .sum(),
            obstacles: agenda.obstacles.values().cloned().collect(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Unpin {
    topic: Option<String>,
}

impl ControllerRequest for Unpin {
    type Answer = usize;

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<usize, ApiError> {
        broker.quorum.decide(|image| controller::unpin(image, self.topic.as_deref())).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct AskDecommission {
    node: NodeId,
    action: Action,
}

#[derive(Serialize, Deserialize)]
enum Action {
    Begin,
    Describe,
    Cancel,
}

impl ControllerRequest for AskDecommission {
    /// For a cancellation, how far it had got.
    type Answer = Decommission;

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<Decommission, ApiError> {
        let (node, quorum) = (self.node, &broker.quorum);
        if matches!(self.action, Action::Begin) {
            quorum.decide(|image| controller::decommission(image, node, &voters(broker))).await?;
        }
        let progress = describe(broker, node)?;
        if matches!(self.action, Action::Cancel) {
            quorum.decide(|image| controller::cancel_decommission(image, node)).await?;
        }
        Ok(progress)
    }
}

fn describe(broker: &Broker, node: NodeId) -> Result<Decommission, ApiError> {
    let (image, loads) = (broker.quorum.image(), broker.balancer.surveyor.loads());
    let departure = controller::find_departure(&image, node)?;
    let sizes = Vec::from_iter(image.held_by(node).map(|key| loads.get(&key).map_or(0, |load| load.bytes)));
    let stage = match (departure.is_complete(), sizes.is_empty()) {
        (true, _) => Stage::Done,
        (false, true) => Stage::Leaving,
        (false, false) => Stage::Moving,
    };
    let obstacle = broker.balancer.agenda.lock().obstacles.get(&node).cloned();
    Ok(Decommission {
        node,
        stage,
        replicas_at_start: departure.replicas_at_start,
        replicas_left: sizes.len() as u64,
        bytes_left: sizes.iter().sum(),
        obstacle: obstacle.filter(|_| stage != Stage::Done),
    })
}

impl Broker {
    pub(crate) async fn balance_plan(&self) -> Result<BalancePlan, ApiError> {
        self.ask_controller(AskPlan { is_dry_run: true }).await
    }

    /// Has the balancer go on until the cluster is even, enabled or not. It does not wait for that.
    pub(crate) async fn balance_now(&self) -> Result<BalancePlan, ApiError> {
        self.ask_controller(AskPlan { is_dry_run: false }).await
    }

    pub(crate) async fn balance_progress(&self) -> Result<BalanceProgress, ApiError> {
        self.ask_controller(AskProgress).await
    }

    /// Hands the partitions of one topic, or of all, to the balancer. Returns how many were pinned.
    pub(crate) async fn unpin(&self, topic: Option<String>) -> Result<usize, ApiError> {
        self.ask_controller(Unpin { topic }).await
    }

    pub(crate) async fn decommission(&self, node: NodeId) -> Result<Decommission, ApiError> {
        self.ask_controller(AskDecommission { node, action: Action::Begin }).await
    }

    pub(crate) async fn decommission_progress(&self, node: NodeId) -> Result<Decommission, ApiError> {
        self.ask_controller(AskDecommission { node, action: Action::Describe }).await
    }

    pub(crate) async fn cancel_decommission(&self, node: NodeId) -> Result<(), ApiError> {
        self.ask_controller(AskDecommission { node, action: Action::Cancel }).await.map(drop)
    }
}
