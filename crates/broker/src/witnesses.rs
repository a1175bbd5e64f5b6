//! Making sure that this node has not been replaced as a leader, before it says where a log ends or what a
//! group has committed. A write finds that out by itself, since no follower confirms it.
//!
//! Whoever could have taken over is asked how far its metadata goes, and this node catches up with that.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use kasen_metadata::{Image, Partition};
use kasen_wire::{ApiError, ErrorCode, NodeId, ProducerId};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::Broker;
use crate::peers::PeerRequest;
use crate::view::View;

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct AskMetadataIndex;

impl PeerRequest for AskMetadataIndex {
    type Answer = u64;

    const TIMEOUT: Duration = Duration::from_millis(500);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<u64, ApiError> {
        Ok(broker.quorum.image().index())
    }
}

impl Broker {
    /// A view in which this node leads none of the partitions for which another leader had stored anything
    /// when the call began.
    pub(crate) async fn confirmed_view(&self, partitions: &[(&str, i32)]) -> Result<Arc<View>, ErrorCode> {
        let confirm = async {
            let mut asked = BTreeSet::new();
            loop {
                let view = self.view();
                let witnesses = &self.possible_successors(&view.image, partitions) - &asked;
                if witnesses.is_empty() {
                    return Ok(view);
                }
                let index = self.newest_index(&witnesses).await?;
                drop(self.views.subscribe().wait_for(|view| view.image.index() >= index).await);
                asked.extend(witnesses);
            }
        };
        let view: Option<Result<_, ApiError>> = timeout(PATIENCE, confirm).await.ok();
        view.and_then(Result::ok).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    /// An unfenced replica counts though it is not in sync, because its joining may be under way.
    fn possible_successors(&self, image: &Image, partitions: &[(&str, i32)]) -> BTreeSet<NodeId> {
        let may_lead = |partition: &Partition, node| image.is_unfenced(node) || partition.elr.contains(&node);
        let known = partitions.iter().filter_map(|&(topic, index)| image.topic(topic)?.partition(index));
        let led = known.filter(|partition| partition.leader == self.node_id);
        led.flat_map(|it| it.replicas.iter().copied().filter(move |&node| may_lead(it, node)))
            .filter(|&node| node != self.node_id)
            .collect()
    }

    /// The quorum speaks for a witness that is silent. It is not asked first, so that reads go on without it.
    async fn newest_index(&self, witnesses: &BTreeSet<NodeId>) -> Result<u64, ApiError> {
        if let Ok(indexes) = try_join_all(witnesses.iter().map(|&node| self.testimony(node))).await {
            return Ok(indexes.into_iter().max().unwrap_or(0));
        }
        // This changes nothing, and a controller of any version confirms its own lead before it says so.
        self.skip_producer_ids(ProducerId(0)).await?;
        Ok(self.quorum.image().index())
    }

    /// Without a quorum a dead witness is passed over, so that the last node of a cluster can still be read.
    async fn testimony(&self, node: NodeId) -> Result<u64, ApiError> {
        match self.ask_peer(node, &AskMetadataIndex).await {
            Err(_) if self.quorum.leadership().borrow().leader.is_none() && self.is_dead(node).await => Ok(0),
            answer => answer,
        }
    }

    async fn is_dead(&self, node: NodeId) -> bool {
        let (image, listener) = (self.quorum.image(), &self.settings.replication.inter_broker_listener);
        let Some(at) = image.broker(node).and_then(|it| it.endpoints.get(listener)) else { return false };
        let attempt = timeout(AskMetadataIndex::TIMEOUT, self.env.net.connect(&at.host, at.port)).await;
        matches!(attempt, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused)
    }
}
