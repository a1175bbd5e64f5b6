//! OffsetForLeaderEpoch (key 23), versions 2-4.
//!
//! Names the largest epoch that is not above the requested one, and where it ended.

use kasen_wire::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kasen_wire::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use kasen_wire::{ApiKey, LeaderEpoch, Offset};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::OffsetForLeaderEpoch, 2..=4);

pub async fn handle(caller: &Caller, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let view = caller.broker.view();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let outcome = view.replica(&topic.topic, wanted.partition).and_then(|replica| {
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
