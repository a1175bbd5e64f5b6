//! The controller requests that are one decision each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use kasen_metadata::controller::{self, IsrChange, MAX_PARTITION_CHANGES, ReplicaReport, TierChange};
use kasen_metadata::{BrokerEpoch, Decision, Image};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId, ProducerId, TopicId};
use serde::{Deserialize, Serialize};

use super::protocol::ControllerRequest;
use crate::Broker;
use crate::restore::Restoration;

/// The run of a broker that sends a request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sender {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
}

macro_rules! decisions {
    ($($(#[$doc:meta])* $request:ident($($field:ident: $kind:ty),*) -> $answer:ty = |$image:ident| $decide:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Serialize, Deserialize)]
        pub struct $request {
            $($field: $kind),*
        }

        impl ControllerRequest for $request {
            type Answer = $answer;

            async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<$answer, ApiError> {
                let $request { $($field),* } = self;
                broker.quorum.decide(|$image| $decide).await
            }
        }
    )*};
}

decisions! {
    AlterPartitions(from: Sender, changes: Vec<IsrChange>) -> () =
        |image| controller::alter_partitions(image, from.node, from.epoch, changes);
    ReportReplicas(from: Sender, reports: Vec<ReplicaReport>) -> () =
        |image| controller::report_replicas(image, from.node, from.epoch, reports);
    ConfirmRemoval(from: Sender, topics: Vec<TopicId>) -> () =
        |image| if_current(image, from, || controller::confirm_removal(image, from.node, topics));
    RaiseLeaderEpochs(from: Sender, least: BTreeMap<TopicId, LeaderEpoch>) -> () =
        |image| if_current(image, from, || controller::raise_leader_epochs(image, least));
    AllocateProducerIds(in_use: BTreeSet<ProducerId>) -> Range<i64> =
        |image| controller::allocate_producer_ids(image, in_use);
    /// Not part of the registration, which nodes below kasen.version 3 must be able to read.
    ChooseTransactionReplicas(node: NodeId, factor: Option<i16>) -> () =
        |image| controller::choose_transaction_replicas(image, *node, *factor);
    ChangeTier(change: TierChange) -> () = |image| controller::change_tier(image, change);
    BeginPurge(topic: TopicId) -> bool = |image| controller::begin_purge(image, *topic);
    ConfirmPurge(topic: TopicId) -> () = |image| controller::confirm_purge(image, *topic);
    RestoreTopic(restoration: Restoration) -> () = |image| restoration.decide(image);
    SkipProducerIds(least: ProducerId) -> () = |image| controller::skip_producer_ids(image, *least);
    /// The first step of a controlled shutdown.
    HandOver(from: Sender) -> () = |image| controller::shut_down_broker(image, from.node, from.epoch);
    /// The last step of a controlled shutdown.
    Leave(from: Sender) -> () =
        |image| if_current(image, from, || controller::fence_brokers(image, &[from.node]));
}

/// A delayed request of an earlier run must not act for the present one.
fn if_current(image: &Image, from: &Sender, decide: impl FnOnce() -> Decision<()>) -> Decision<()> {
    controller::check_registration(image, from.node, from.epoch)?;
    decide()
}

impl Broker {
    pub(crate) async fn alter_partitions(&self, changes: Vec<IsrChange>) -> Result<(), ApiError> {
        for changes in changes.chunks(MAX_PARTITION_CHANGES).map(Vec::from) {
            self.ask_controller(AlterPartitions { from: self.sender()?, changes }).await?;
        }
        Ok(())
    }

    pub(crate) async fn report_replicas(&self, reports: Vec<ReplicaReport>) -> Result<(), ApiError> {
        for reports in reports.chunks(MAX_PARTITION_CHANGES).map(Vec::from) {
            self.ask_controller(ReportReplicas { from: self.sender()?, reports }).await?;
        }
        Ok(())
    }

    pub(crate) async fn confirm_removal(&self, topics: Vec<TopicId>) -> Result<(), ApiError> {
        self.ask_controller(ConfirmRemoval { from: self.sender()?, topics }).await
    }

    pub(crate) async fn raise_leader_epochs(
        &self,
        least: BTreeMap<TopicId, LeaderEpoch>,
    ) -> Result<(), ApiError> {
        self.ask_controller(RaiseLeaderEpochs { from: self.sender()?, least }).await
    }

    pub(crate) async fn allocate_producer_ids(
        &self,
        in_use: BTreeSet<ProducerId>,
    ) -> Result<Range<i64>, ApiError> {
        self.ask_controller(AllocateProducerIds { in_use }).await
    }

    pub(crate) async fn choose_transaction_replicas(&self) -> Result<(), ApiError> {
        match self.unrecorded_choice() {
            Some(request) => self.ask_controller(request).await,
            None => Ok(()),
        }
    }

    pub(super) fn unrecorded_choice(&self) -> Option<ChooseTransactionReplicas> {
        let (image, factor) = (self.quorum.image(), self.settings.transactions.topic_replication_factor);
        (image.has_transactions() && image.transaction_replicas(self.node_id) != factor)
            .then_some(ChooseTransactionReplicas { node: self.node_id, factor })
    }

    pub(crate) async fn change_tier(&self, change: TierChange) -> Result<(), ApiError> {
        self.ask_controller(ChangeTier { change }).await
    }

    pub(crate) async fn begin_purge(&self, topic: TopicId) -> Result<bool, ApiError> {
        self.ask_controller(BeginPurge { topic }).await
    }

    pub(crate) async fn confirm_purge(&self, topic: TopicId) -> Result<(), ApiError> {
        self.ask_controller(ConfirmPurge { topic }).await
    }

    pub(crate) async fn commit_restoration(&self, restoration: Restoration) -> Result<(), ApiError> {
        self.ask_controller(RestoreTopic { restoration }).await
    }

    pub(crate) async fn skip_producer_ids(&self, least: ProducerId) -> Result<(), ApiError> {
        self.ask_controller(SkipProducerIds { least }).await
    }

    /// Gives up each partition that another replica can lead.
    pub(crate) async fn hand_over(&self) -> Result<(), ApiError> {
        self.ask_controller(HandOver { from: self.sender()? }).await
    }

    /// Gives up the rest.
    pub(crate) async fn leave(&self) -> Result<(), ApiError> {
        self.ask_controller(Leave { from: self.sender()? }).await
    }

    fn sender(&self) -> Result<Sender, ApiError> {
        let unregistered =
            || ApiError::new(ErrorCode::BROKER_ID_NOT_REGISTERED, "This node is not registered yet.");
        Ok(Sender { node: self.node_id, epoch: self.epoch().ok_or_else(unregistered)? })
    }
}
