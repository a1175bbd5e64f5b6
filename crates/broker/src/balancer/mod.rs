//! The driver of the balancer, whose planner is `kasen_metadata::balance`. `docs/balancing.md` has the rules.

mod agenda;
mod gauge;
mod loads;
mod requests;
mod rounds;
mod survey;

use std::collections::BTreeMap;

use kasen_replication::{CopyError, PartitionKey, Replica, Tenure, Throttle};
use kasen_wire::{NodeId, Offset};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub use self::loads::{ReportLoads, answer_surveys};
pub use self::requests::{AskDecommission, AskPlan, AskProgress, Unpin};
pub use self::rounds::run;
use crate::Broker;

#[derive(Default)]
pub struct Balancer {
    pub sending: Throttle,
    pub fetching: Throttle,
    /// See [`Broker::sync_filled`]. Syncing every time could keep a busy replica from catching up.
    synced: Mutex<BTreeMap<PartitionKey, Tenure>>,
    // The rest is used only on the active controller.
    surveyor: survey::Surveyor,
    agenda: Mutex<agenda::Agenda>,
    rounds: Counter,
    moves: Counter,
}

impl Broker {
    /// The balancer's rate, if it is the balancer that is filling this replica.
    pub(crate) fn balancing_rate(&self, key: PartitionKey, node: NodeId) -> Option<u64> {
        self.views
            .peek(|view| view.image.is_filling(key, node).then_some(view.settings.balancer.bytes_per_second))
    }

    /// Syncs a replica that the balancer fills when it first catches up, before it can tell its leader so.
    /// The one that it replaces may be the only copy that would survive a power cut.
    pub(crate) async fn sync_filled(
        &self,
        replica: &Replica,
        tenure: Tenure,
        goal: Offset,
    ) -> Result<(), CopyError> {
        let is_filling = |key| self.balancing_rate(key, self.node_id).is_some();
        let (key, log, synced) = (replica.key(), replica.log(), &self.balancer.synced);
        if is_filling(key) && log.offsets().end >= goal && synced.lock().get(&key) != Some(&tenure) {
            Box::pin(log.sync(log.offsets().end + -1)).await?;
            let mut synced = synced.lock();
            synced.retain(|&key, _| is_filling(key));
            synced.insert(key, tenure);
        }
        Ok(())
    }
}

pub fn register_metrics(broker: &Broker, registry: &mut Registry) {
    let Balancer { rounds, moves, .. } = &broker.balancer;
    registry.register(
        "kasen_balancer_rounds",
        "Plans that this node has made as the controller",
        rounds.clone(),
    );
    registry.register("kasen_balancer_moves", "Moves that it has begun, also of leaders", moves.clone());
    registry.register(
        "kasen_balancer_moving_partitions",
        "Partitions that the balancer is moving",
        ConstGauge::new(broker.view().image.moving().len() as i64),
    );
}
