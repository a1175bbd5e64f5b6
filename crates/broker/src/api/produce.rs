//! Produce (key 0), versions 3-13.
//!
//! Batches are appended on the task that read them. Waiting for their commit is a second step, so that
//! the connection can go on appending meanwhile.

use std::sync::Arc;

use bytes::Bytes;
use kasen_metadata::is_internal_topic;
use kasen_replication::{Acks, Commit, Refusal, Replica, Written};
use kasen_wire::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kasen_wire::messages::{ProduceRequest, ProduceResponse};
use kasen_wire::records::{BatchHeader, Compression};
use kasen_wire::{ApiError, ApiKey, ErrorCode, ProducerId, Records, Timestamp};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::Produce, 3..=13);

const FIRST_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// In one response. A few compressed bytes can hold a great many bad records.
const MAX_RECORD_ERRORS: usize = 1000;

/// A request whose batches have been appended.
pub struct Appends {
    /// May be sent only once everything is committed.
    pub response: ProduceResponse,
    pub wants_response: bool,
    /// An idempotent batch was refused by a log that is not open, and so cannot remember that. If it
    /// opened now, the producer's next batch would overtake this one.
    pub may_be_overtaken: bool,
    version: i16,
    /// Each with the place of its topic and partition in the response.
    commits: Vec<(usize, usize, Commit)>,
}

pub async fn handle(caller: &Caller, request: ProduceRequest) -> Appends {
    let view = caller.broker.view();
    let mut commits = Vec::new();
    let mut may_be_overtaken = false;
    let mut record_errors_left = MAX_RECORD_ERRORS;
    let mut responses = Vec::with_capacity(request.topic_data.len());
    for data in request.topic_data {
        let topic = if caller.version >= FIRST_WITH_TOPIC_IDS {
            view.topic_by_id(data.topic_id)
        } else {
            view.topic(&data.name)
        };
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        for partition in data.partition_data {
            let index = partition.index;
            let batch = partition.records.map(Records::into_bytes).unwrap_or_default();
            let replica = topic.and_then(|topic| topic.replica(index));
            let outcome = match replica {
                Ok(replica) => append(caller.version, request.acks, replica, &batch).await,
                Err(code) => {
                    may_be_overtaken |= code == ErrorCode::KAFKA_STORAGE_ERROR
                        && BatchHeader::parse(&batch)
                            .is_ok_and(|header| header.producer_id() >= ProducerId(0));
                    Err(ApiError::from(code).into())
                }
            };
            let log_start_offset = replica.map_or(-1, |replica| replica.log().offsets().start.0);
            let response = match outcome {
                Ok(Written { base_offset, log_append_time, commit, .. }) => {
                    commits.extend(commit.map(|commit| (responses.len(), partition_responses.len(), commit)));
                    PartitionProduceResponse {
                        index,
                        base_offset: base_offset.0,
                        log_append_time_ms: log_append_time.unwrap_or(Timestamp::NONE).0,
                        log_start_offset,
                        ..Default::default()
                    }
                }
                Err(mut refusal) => {
                    refusal.records.truncate(record_errors_left);
                    record_errors_left -= refusal.records.len();
                    refused(caller.version, index, log_start_offset, refusal)
                }
            };
            partition_responses.push(response);
        }
        responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses,
        });
    }
    let response = ProduceResponse { responses, ..Default::default() };
    Appends {
        response,
        wants_response: request.acks != 0,
        may_be_overtaken,
        version: caller.version,
        commits,
    }
}

async fn append(version: i16, acks: i16, replica: &Arc<Replica>, batch: &Bytes) -> Result<Written, Refusal> {
    let refuse = |code, message: &str| Err(ApiError::new(code, message).into());
    // The log reports a header that cannot be read.
    if version < FIRST_WITH_ZSTD
        && BatchHeader::parse(batch).is_ok_and(|header| header.compression() == Compression::Zstd)
    {
        return refuse(
            ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            "zstd needs Produce version 7; upgrade the client",
        );
    }
    let acks = match acks {
        -1 => Acks::All,
        0 | 1 => Acks::Leader,
        _ => return refuse(ErrorCode::INVALID_REQUIRED_ACKS, "acks must be 0, 1 or all"),
    };
    if is_internal_topic(&replica.log().id().partition.topic) {
        return refuse(ErrorCode::INVALID_TOPIC_EXCEPTION, "only the broker writes to an internal topic");
    }
    replica.append(batch, acks).await
}

fn refused(version: i16, index: i32, log_start_offset: i64, refusal: Refusal) -> PartitionProduceResponse {
    let Refusal { error: ApiError { code, message }, records } = refusal;
    // As in Kafka, the log start comes with the errors that arise from what the log holds or demands.
    let concerns_log = matches!(
        code,
        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_RECORD
            | ErrorCode::INVALID_TIMESTAMP
            | ErrorCode::NOT_ENOUGH_REPLICAS
    );
    let record_errors = records.into_iter().map(|(batch_index, message)| BatchIndexAndErrorMessage {
        batch_index,
        batch_index_error_message: Some(message),
    });
    let too_old = code == ErrorCode::KAFKA_STORAGE_ERROR && version < FIRST_WITH_STORAGE_ERROR;
    PartitionProduceResponse {
        index,
        error_code: if too_old { ErrorCode::NOT_LEADER_OR_FOLLOWER } else { code },
        base_offset: -1,
        log_start_offset: if concerns_log { log_start_offset } else { -1 },
        record_errors: record_errors.collect(),
        error_message: Some(message),
        ..Default::default()
    }
}

impl Appends {
    pub fn is_committed(&self) -> bool {
        self.commits.is_empty()
    }

    /// Waits for every commit, and turns the answer for each that fails into an error.
    pub async fn committed(mut self) -> Appends {
        for (topic, partition, commit) in std::mem::take(&mut self.commits) {
            if let Err(error) = commit.await {
                let answer = &mut self.response.responses[topic].partition_responses[partition];
                *answer = refused(self.version, answer.index, -1, error.into());
            }
        }
        self
    }

    pub fn first_error(&self) -> Option<ErrorCode> {
        let partitions = self.response.responses.iter().flat_map(|topic| &topic.partition_responses);
        partitions.map(|partition| partition.error_code).find(|code| code.is_error())
    }
}
