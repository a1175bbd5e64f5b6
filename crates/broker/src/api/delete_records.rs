//! DeleteRecords (key 21), versions 0-2.
//!
//! The new log start is on the disk of every in-sync replica before it is acknowledged. That of a tiered
//! partition is committed to the metadata first.

use std::sync::Arc;
use std::time::Duration;

use kasen_replication::Replica;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::delete_records_request::DeleteRecordsPartition;
use kasen_wire::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kasen_wire::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use kasen_wire::{ApiKey, ErrorCode, Offset};
use tokio::time::{Instant, timeout_at};

use crate::Broker;
use crate::api::{Api, Caller};
use crate::view::View;

pub const API: Api = Api::new(ApiKey::DeleteRecords, 0..=2);

pub async fn handle(caller: &Caller, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let view = caller.broker.view();
    let deadline = Instant::now() + Duration::from_millis(request.timeout_ms.max(0).unsigned_abs().into());
    // All at the leader first, so that the followers catch up on them together.
    let mut deletions = Vec::new();
    for topic in &request.topics {
        let permit = caller.require(Operation::Delete, ResourceType::Topic, &topic.name);
        for partition in &topic.partitions {
            deletions.push(match permit {
                Ok(()) => delete_here(&caller.broker, &view, &topic.name, partition).await,
                Err(denial) => Err(denial.into()),
            });
        }
    }
    let mut deletions = deletions.into_iter();
    let mut topics = Vec::new();
    for topic in request.topics {
        let mut partitions = Vec::new();
        for (partition, deletion) in topic.partitions.iter().zip(&mut deletions) {
            let outcome = match deletion {
                Ok((replica, start)) => {
                    let everywhere = timeout_at(deadline, replica.deleted_everywhere(start)).await;
                    everywhere.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT)).map(|()| start)
                }
                Err(code) => Err(code),
            };
            partitions.push(DeleteRecordsPartitionResult {
                partition_index: partition.partition_index,
                low_watermark: outcome.unwrap_or(Offset::NONE).0,
                error_code: outcome.err().unwrap_or_default(),
            });
        }
        topics.push(DeleteRecordsTopicResult { name: topic.name, partitions });
    }
    DeleteRecordsResponse { topics, throttle_time_ms: 0 }
}

async fn delete_here<'a>(
    broker: &Broker,
    view: &'a View,
    topic: &str,
    partition: &DeleteRecordsPartition,
) -> Result<(&'a Arc<Replica>, Offset), ErrorCode> {
    let replica = view.replica(topic, partition.partition_index)?;
    if kasen_metadata::is_internal_topic(topic) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    let offset = replica.check_deletion(Offset(partition.offset))?;
    broker.raise_tiered_start(replica, offset).await?;
    let local_start = replica.delete_before(offset).await?;
    // Again, since tiering may have begun meanwhile.
    Ok((replica, broker.raise_tiered_start(replica, offset).await?.unwrap_or(local_start)))
}
