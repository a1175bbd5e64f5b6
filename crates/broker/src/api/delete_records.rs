//! DeleteRecords (key 21), versions 0-2.
//!
//! The new log start is on disk before it is acknowledged.

use kasen_wire::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kasen_wire::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use kasen_wire::{ApiKey, ErrorCode, Offset};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DeleteRecords, 0..=2);

pub async fn handle(caller: &Caller, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let view = caller.broker.view();
    let mut topics = Vec::new();
    for topic in request.topics {
        let mut partitions = Vec::new();
        for partition in topic.partitions {
            let outcome = match view.replica(&topic.name, partition.partition_index) {
                Ok(_) if kasen_metadata::is_internal_topic(&topic.name) => {
                    Err(ErrorCode::INVALID_TOPIC_EXCEPTION)
                }
                Ok(replica) => replica.delete_before(Offset(partition.offset)).await,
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
