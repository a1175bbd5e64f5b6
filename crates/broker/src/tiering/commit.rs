//! Having the controller record a change of a partition's part in the bucket.

use kasen_metadata::controller::{TierChange, TierStep};
use kasen_metadata::is_tiering_enabled;
use kasen_replication::Replica;
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset};

use crate::Broker;

impl Broker {
    /// After `Ok`, this node's view shows the outcome, and the step can have no later effect. After an error it can.
    pub(super) async fn take_tier_step(
        &self,
        replica: &Replica,
        leader_epoch: LeaderEpoch,
        step: TierStep,
    ) -> Result<(), ApiError> {
        let (topic, partition) = replica.key();
        self.change_tier(TierChange { topic, partition, leader_epoch, step }).await?;
        let (index, mut views) = (self.quorum.image().index(), self.views.subscribe());
        views.wait_for(|view| view.image.index() >= index).await.expect("the broker holds the sender");
        Ok(())
    }

    /// Commits a DeleteRecords of a tiered partition, and returns its start. `None` if it is not tiered.
    pub(crate) async fn raise_tiered_start(
        &self,
        replica: &Replica,
        offset: Offset,
    ) -> Result<Option<Offset>, ErrorCode> {
        let (topic, partition) = replica.key();
        // Read first: once tiering has begun, the local start says nothing of the partition's.
        let local_start = replica.log().deleted_before();
        let image = self.quorum.image();
        let is_enabled = image.topic_by_id(topic).is_some_and(|it| is_tiering_enabled(&it.configs));
        let start = match image.tiered(topic, partition) {
            Some(tiered) if tiered.start >= offset => return Ok(Some(tiered.start)),
            Some(_) => offset,
            // Beginning here would give up more than was asked, if the bucket has uploads that were forgotten.
            None if is_enabled && offset < local_start && !image.was_ever_tiered(topic, partition) => {
                return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
            }
            None if is_enabled => offset.max(local_start),
            None => return Ok(None),
        };
        let epoch = replica.leader_epoch().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        self.take_tier_step(replica, epoch, TierStep::Start(start)).await.map_err(|error| error.code)?;
        match self.quorum.image().tiered(topic, partition) {
            Some(tiered) if tiered.start >= offset => Ok(Some(tiered.start)),
            _ => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }
}
