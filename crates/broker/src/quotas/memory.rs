//! Which budget a connection's large requests draw on.

use std::sync::Arc;

use kasen_net::{Budget, Holder, Lender};
use kasen_wire::ApiKey;
use kasen_wire::access::{Operation, Principal};

use crate::api::Caller;
use crate::peers;

/// The nodes' own budget is the clients' divided by this.
const NODES_DIVISOR: usize = 4;

pub struct Budgets {
    pub clients: Arc<Budget>,
    /// Replication never queues behind producers, whose records it must commit.
    pub nodes: Arc<Budget>,
}

impl Budgets {
    pub fn new(limit_bytes: usize) -> Budgets {
        Budgets { clients: Budget::new(limit_bytes), nodes: Budget::new(limit_bytes / NODES_DIVISOR) }
    }
}

impl Caller {
    /// Who answers for the memory that this caller takes up: its principal, or its address if it has none.
    pub(super) fn holder(&self) -> Holder {
        match self.principal() {
            principal if *principal == Principal::anonymous() => {
                self.peer.ip().to_canonical().to_string().into()
            }
            principal => principal.as_str().into(),
        }
    }

    /// None if its requests are not limited, as on the controller listener.
    pub fn lender(&self) -> Option<Lender> {
        let Budgets { clients, nodes } = self.broker.quotas.memory.as_ref()?;
        if self.on_controller_listener {
            return None;
        }
        let may_be_node = *self.listener == *self.broker.settings.replication.inter_broker_listener
            && self.has_on_cluster(Operation::ClusterAction);
        let (clients, nodes, holder) = (clients.clone(), nodes.clone(), self.holder());
        Some(Box::new(move |head| {
            let key = head.first_chunk().copied().map(i16::from_be_bytes);
            let is_node = may_be_node && [Some(ApiKey::Fetch.code()), Some(peers::API_KEY)].contains(&key);
            (if is_node { nodes.clone() } else { clients.clone() }, holder.clone())
        }))
    }
}
