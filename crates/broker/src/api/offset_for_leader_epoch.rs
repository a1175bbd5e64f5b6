//! OffsetForLeaderEpoch (key 23), versions 2-4.
//!
//! Names the largest epoch that is not above the requested one, and where it ended.

use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kasen_wire::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, Offset};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::OffsetForLeaderEpoch, 2..=4);

pub async fn handle(caller: &Caller, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let view = caller.broker.view();
    let is_node = caller.has_on_cluster(Operation::ClusterAction);
    let topics = request.topics.into_iter().map(|topic| {
        let permit = match is_node {
            true => Ok(()),
            false => caller
                .require(Operation::Describe, ResourceType::Topic, &topic.topic)
                .map_err(ErrorCode::from),
        };
        let partitions = topic.partitions.iter().map(|wanted| {
            let outcome = permit.and_then(|()| {
                let replica = view.replica(&topic.topic, wanted.partition)?;
                replica.check_leader(LeaderEpoch(wanted.current_leader_epoch))?;
                Ok(replica.log().end_of_epoch(LeaderEpoch(wanted.leader_epoch)))
            });
            let (epoch, end) = outcome.ok().flatten().unwrap_or((LeaderEpoch::NONE, Offset::NONE));
            EpochEndOffset {
                error_code: outcome.err().unwrap_or_default(),
                partition: wanted.partition,
                leader_epoch: epoch.0,
                end_offset: end.0,
            }
        });
        OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic }
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), throttle_time_ms: 0 }
}
