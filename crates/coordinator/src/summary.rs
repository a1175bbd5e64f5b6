//! What can be said of a group under either protocol.

use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    /// The targets are older than the members or the topics.
    Assigning,
    /// Some members have not reached their targets.
    Reconciling,
    Stable,
}

impl GroupState {
    pub fn name(self) -> &'static str {
        match self {
            GroupState::Empty => "Empty",
            GroupState::PreparingRebalance => "PreparingRebalance",
            GroupState::CompletingRebalance => "CompletingRebalance",
            GroupState::Assigning => "Assigning",
            GroupState::Reconciling => "Reconciling",
            GroupState::Stable => "Stable",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub id: Arc<str>,
    /// The protocol between the members and the coordinator.
    pub kind: &'static str,
    pub state: GroupState,
    pub members: usize,
    /// Its generation or epoch, which rises with each rebalance.
    pub epoch: i32,
    /// What the members use the group for, such as `consumer` or `connect`.
    pub protocol_type: String,
}
