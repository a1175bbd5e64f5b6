//! A node's entry into the cluster, and telling a restart from a second process with the same id.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::controller::{self, Registration};
use kasen_metadata::{BrokerEpoch, BrokerInfo, FeatureRanges, Image, supported_features};
use kasen_wire::{ApiError, ErrorCode, NodeId};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::ask::{IN_PROCESS, is_passing};
use super::protocol::{ControllerRequest, check_active};
use crate::{Broker, StartError};

const LOOK_AGAIN: Duration = Duration::from_millis(25);
/// One may have been on its way when its sender died.
const BEATS_THAT_PROVE_LIFE: u64 = 2;

#[derive(Serialize, Deserialize)]
pub struct RegisterController {
    node: NodeId,
    features: FeatureRanges,
}

impl ControllerRequest for RegisterController {
    type Answer = ();

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<(), ApiError> {
        broker
            .quorum
            .decide(|image| controller::register_controller(image, self.node, self.features.clone()))
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub struct RegisterBroker {
    registration: Registration,
    /// The last run that the sender knows of, so that a delayed request cannot oust a later run.
    replaces: Option<BrokerEpoch>,
}

impl ControllerRequest for RegisterBroker {
    type Answer = BrokerEpoch;

    async fn serve(&self, broker: &Arc<Broker>, peer: SocketAddr) -> Result<BrokerEpoch, ApiError> {
        if peer != IN_PROCESS && self.registration.id == broker.node_id {
            return Err(duplicate(broker.node_id));
        }
        // A controller keeps no session for its own id, so nothing else would end the run that had its old disk.
        let had_other_disk = |holder: &BrokerInfo| holder.directory_id != self.registration.directory_id;
        if peer == IN_PROCESS && self.holder(&broker.quorum.image()).is_some_and(had_other_disk) {
            broker.quorum.decide(|image| controller::fence_brokers(image, &[broker.node_id])).await?;
        }
        self.outwait_holder(broker).await?;
        let decision = broker.quorum.decide(|image| match self.holder(image) {
            Some(holder) if Some(holder.epoch) != self.replaces => {
                Err(ApiError::new(ErrorCode::STALE_BROKER_EPOCH, "Another run has registered meanwhile."))
            }
            _ => controller::register_broker(image, self.registration.clone()),
        });
        decision.await
    }
}

impl RegisterBroker {
    fn holder<'a>(&self, image: &'a Image) -> Option<&'a BrokerInfo> {
        image
            .broker(self.registration.id)
            .filter(|holder| holder.incarnation != self.registration.incarnation)
    }

    /// Waits until the run that has the id has either ended or shown that it is alive.
    async fn outwait_holder(&self, broker: &Broker) -> Result<(), ApiError> {
        let mut beats_before = None;
        loop {
            let image = broker.quorum.image();
            let Some(holder) = self.holder(&image) else { return Ok(()) };
            // Only one process can lock a directory, so short of a copy this is a restart.
            let is_restart = holder.directory_id == self.registration.directory_id;
            let has_ended = broker.control.liveness.with_sessions(check_active(broker)?, |sessions| {
                let Some(session) = sessions.get_mut((holder.id, holder.epoch)) else {
                    return Ok(is_restart || holder.fenced);
                };
                session.is_contested = true;
                if session.beats >= *beats_before.get_or_insert(session.beats) + BEATS_THAT_PROVE_LIFE {
                    return Err(duplicate(holder.id));
                }
                Ok(is_restart && session.line.is_none())
            })?;
            if has_ended {
                return Ok(());
            }
            sleep(LOOK_AGAIN).await;
        }
    }
}

fn duplicate(node: NodeId) -> ApiError {
    let message =
        format!("another running node has node.id {node}; stop it, or give this node an id of its own");
    ApiError::new(ErrorCode::DUPLICATE_BROKER_REGISTRATION, message)
}

impl Broker {
    /// Records the feature levels that this controller can run.
    pub(crate) async fn register_controller(&self) -> Result<(), StartError> {
        self.insist(|| RegisterController { node: self.node_id, features: supported_features() })
            .await
            .map_err(StartError::Register)
    }

    /// Returns once this node's image shows the registration, which is fenced.
    pub(crate) async fn register_broker(
        &self,
        registration: Registration,
    ) -> Result<BrokerEpoch, StartError> {
        let last_run = || self.quorum.image().broker(self.node_id).map(|info| info.epoch);
        let epoch = self
            .insist(|| RegisterBroker { registration: registration.clone(), replaces: last_run() })
            .await
            .map_err(StartError::Register)?;
        if let Some(choice) = self.unrecorded_choice() {
            self.insist(|| choice.clone()).await.map_err(StartError::Register)?;
        }
        Ok(epoch)
    }

    pub(super) async fn insist<R: ControllerRequest>(
        &self,
        request: impl Fn() -> R,
    ) -> Result<R::Answer, ApiError> {
        loop {
            match self.ask_controller(request()).await {
                Err(error) if is_passing(&error) || error.code == ErrorCode::STALE_BROKER_EPOCH => {
                    tracing::warn!(cause = error.message, "cannot register yet; will try again");
                }
                outcome => return outcome,
            }
        }
    }
}
