//! The control plane: what a node asks of the active controller, and what it does while it is that.
//!
//! It runs on the thread that opened the node, like Raft, so a busy connection never delays it. Only
//! heartbeats run elsewhere, on a thread of their own.

mod ask;
mod first_users;
mod forward;
pub mod heartbeat;
mod liveness;
mod protocol;
mod refusals;
mod registration;
mod requests;
mod sessions;
mod upkeep;

use std::sync::Arc;

use kasen_metadata::QUORUM_API_KEY;
use kasen_net::Call;
use prometheus_client::metrics::counter::Counter;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use self::protocol::{ControllerRequest, encode, unreadable};
pub use self::refusals::Forwarded;
use crate::Broker;
use crate::api::Caller;

pub struct Control {
    runtime: Handle,
    links: ask::Links,
    forwards: Semaphore,
    pub liveness: liveness::Liveness,
    /// Terms in which this node has been the active controller.
    pub elections_won: Counter,
}

impl Control {
    pub fn new() -> Control {
        Control {
            runtime: Handle::current(),
            links: Default::default(),
            forwards: Semaphore::new(forward::MAX_AT_ONCE),
            liveness: Default::default(),
            elections_won: Counter::default(),
        }
    }
}

/// Whether it is one of the requests that only nodes send.
pub fn is_private(call: &Call) -> bool {
    matches!(call.key, QUORUM_API_KEY | protocol::API_KEY)
}

pub async fn answer(caller: &Caller, call: &Call) -> Vec<u8> {
    let (broker, version, body) = (&caller.broker, call.version, call.body.clone());
    if call.key == QUORUM_API_KEY {
        broker.quorum.serve(version, body).await
    } else {
        protocol::serve(broker, caller.peer, version, &body).await
    }
}

/// Does the active controller's own work, in each term in which this node is that.
pub async fn lead(broker: Arc<Broker>) {
    let mut leadership = broker.quorum.leadership();
    let mut counted = None;
    while let Ok(term) = leadership.wait_for(|now| now.is_active).await.map(|now| now.term) {
        if counted.replace(term) != Some(term) {
            broker.control.elections_won.inc();
        }
        tokio::select! {
            biased;
            _ = leadership.wait_for(|now| !now.is_active || now.term != term) => {}
            () = liveness::watch_brokers(&broker, term) => {}
            () = upkeep::run(&broker) => {}
            () = crate::balancer::run(&broker) => {}
        }
    }
}
