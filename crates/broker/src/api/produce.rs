//! Produce (key 0), versions 3-13.
//!
//! Batches are appended on the thread that read them, if they can be in a `joint` write. Waiting for their commit is a second step, so that
//! the connection can go on appending meanwhile. Transactional batches pass `verification` first.

use std::time::Duration;

use kasen_log::AppendError;
use kasen_metadata::is_internal_topic;
use kasen_replication::{Acks, Commit, Refusal, Replica, Written};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::produce_request::TopicProduceData;
use kasen_wire::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kasen_wire::messages::{ProduceRequest, ProduceResponse};
use kasen_wire::records::{BatchError, BatchHeader, Compression};
use kasen_wire::{ApiError, ApiKey, ErrorCode, LeaderEpoch, Records, Timestamp, TopicId};
use tokio::time::{Instant, timeout_at};

use crate::api::{Api, Caller};
use crate::fetch::TopicRef;
use crate::joint::{Offer, Taken};
use crate::leader_hint::LeaderHint;
use crate::retries::Retries;
use crate::verification::{Place, Question, Verdicts};
use crate::view::{HostedTopic, View};

pub const API: Api = Api::new(ApiKey::Produce, 3..=13);

const FIRST_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_LEADER_HINTS: i16 = 10;
const FIRST_WITH_CONCURRENT_TRANSACTIONS: i16 = 12;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// In one response. A few compressed bytes can hold a great many bad records.
const MAX_RECORD_ERRORS: usize = 1000;

/// Of one connection, for one joint write.
const MAX_OFFERS: usize = 1024;

/// A request whose batches are still to be appended.
pub struct Pending {
    request: ProduceRequest,
    verdicts: Verdicts,
    /// How many of its first batches.
    offered: usize,
    began: Instant,
}

impl Pending {
    pub fn new(request: ProduceRequest, verdicts: Verdicts) -> Pending {
        Pending { request, verdicts, offered: 0, began: Instant::now() }
    }
}

/// A request whose batches have been appended.
pub struct Appends {
    /// May be sent only once everything is committed.
    pub response: ProduceResponse,
    pub wants_response: bool,
    pub began: Instant,
    version: i16,
    /// How long followers are waited for.
    timeout: Duration,
    commits: Vec<(Place, Commit)>,
}

fn topic_ref(version: i16, name: &str, id: TopicId) -> TopicRef {
    if version >= FIRST_WITH_TOPIC_IDS { TopicRef::Id(id) } else { TopicRef::Name(name.into()) }
}

/// A topic that the caller may write to.
fn find<'a>(caller: &Caller, view: &'a View, data: &TopicProduceData) -> Result<&'a HostedTopic, ErrorCode> {
    let id = (caller.version >= FIRST_WITH_TOPIC_IDS).then_some(data.topic_id);
    view.topic(caller.permitted_topic(Operation::Write, &view.image, &data.name, id)?)
}

/// The question, if there is one, must be asked before `handle` gets the verdicts and the same view.
pub fn screen(caller: &Caller, view: &View, request: &ProduceRequest) -> (Verdicts, Option<Box<Question>>) {
    let permit = |id: &str| Ok(caller.require(Operation::Write, ResourceType::TransactionalId, id)?);
    Verdicts::gather(request, caller.version, permit, |data| find(caller, view, data))
}

/// Offers the request's batches for a joint write, up to the first that needs more, and says whether it offered all.
pub async fn offer(caller: &Caller, view: &View, pending: &mut Pending, offers: &mut Vec<Offer>) -> bool {
    let (Pending { request, verdicts, offered, .. }, now) = (pending, caller.broker.now());
    for (number, data) in request.topic_data.iter().enumerate() {
        let topic = match find(caller, view, data) {
            Ok(topic) if topic.validation.is_none() => topic,
            Ok(_) => return false,
            Err(code) => {
                // A denial is audited once.
                verdicts.refuse_topic(number, code);
                return false;
            }
        };
        for partition in &data.partition_data {
            // A request may hold thousands of batches, and other connections share this thread.
            tokio::task::coop::consume_budget().await;
            let vet = || {
                let Some(Records::Bytes(batch)) = &partition.records else { return None };
                let replica = topic.replica(partition.index).ok().filter(|_| offers.len() < MAX_OFFERS)?;
                let acks = check(caller.version, request.acks, replica, batch).ok()?;
                Some(Offer { batch: replica.log().vet(batch, now)?, replica: replica.clone(), acks })
            };
            let Some(offer) = vet() else { return false };
            offers.push(offer);
            *offered += 1;
        }
    }
    true
}

/// `taken` tells what became of the batches that were offered. It appends all the others.
pub async fn handle(
    caller: &Caller,
    view: &View,
    Pending { request, mut verdicts, offered, began }: Pending,
    taken: impl Iterator<Item = Option<Taken>>,
    retries: &mut Retries,
) -> Appends {
    let (mut taken, mut commits) = (taken.take(offered), Vec::new());
    let mut record_errors_left = MAX_RECORD_ERRORS;
    let mut responses = Vec::with_capacity(request.topic_data.len());
    for mut data in request.topic_data {
        let mut found = None;
        let partitions = std::mem::take(&mut data.partition_data);
        let named = || topic_ref(caller.version, &data.name, data.topic_id);
        let mut partition_responses = Vec::with_capacity(partitions.len());
        for partition in partitions {
            let index = partition.index;
            let batch = partition.records.map(Records::into_bytes).unwrap_or_default();
            let place = (responses.len(), partition_responses.len());
            let (outcome, log_start_offset) = if let Some(Taken { outcome, log_start }) =
                taken.next().flatten()
            {
                (outcome, log_start.0)
            } else {
                let topic = *found.get_or_insert_with(|| {
                    verdicts.check_topic(place.0).and_then(|()| find(caller, view, &data))
                });
                let replica = topic.and_then(|topic| topic.replica(index));
                let outcome = async {
                    let ticket = verdicts.take(place)?;
                    let replica = replica.map_err(ApiError::from)?;
                    if !retries.is_empty() {
                        retries.admit(named(), index, &batch, replica)?;
                    }
                    if let Ok(HostedTopic { metadata, validation: Some(rules), .. }) = topic {
                        // Only a leader's verdict is of use.
                        replica.leader_epoch().ok_or(ApiError::from(ErrorCode::NOT_LEADER_OR_FOLLOWER))?;
                        caller.broker.validate(&metadata.name, *rules, &batch).await?;
                    }
                    let acks = check(caller.version, request.acks, replica, &batch)?;
                    replica.append_transactional(LeaderEpoch::NONE, ticket, &batch, acks).await
                };
                (outcome.await, replica.map_or(-1, |replica| replica.start().0))
            };
            let response = match outcome {
                Ok(Written { base_offset, log_append_time, commit, .. }) => {
                    commits.extend(commit.map(|commit| (place, commit)));
                    PartitionProduceResponse {
                        index,
                        base_offset: base_offset.0,
                        log_append_time_ms: log_append_time.unwrap_or(Timestamp::NONE).0,
                        log_start_offset,
                        ..Default::default()
                    }
                }
                Err(mut refusal) => {
                    if passes(refusal.error.code) {
                        retries.expect(named(), index, &batch);
                    }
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
    Appends {
        response: ProduceResponse { responses, ..Default::default() },
        wants_response: request.acks != 0,
        began,
        version: caller.version,
        timeout: Duration::from_millis(request.timeout_ms.max(0).unsigned_abs().into()),
        commits,
    }
}

/// Whether a refusal is about the partition's present state, and not about the batch.
fn passes(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::CONCURRENT_TRANSACTIONS
            | ErrorCode::KAFKA_STORAGE_ERROR
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::UNKNOWN_TOPIC_ID
    )
}

/// What the protocol forbids, though a log would take it.
fn check(version: i16, acks: i16, replica: &Replica, batch: &[u8]) -> Result<Acks, Refusal> {
    let refuse = |code, message: &str| Err(ApiError::new(code, message).into());
    // The log reports a header that cannot be read.
    let header = BatchHeader::parse(batch).ok();
    if version < FIRST_WITH_ZSTD && header.is_some_and(|header| header.compression() == Compression::Zstd) {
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
    // The log takes such batches from a group's coordinator.
    if let Some(header) = header.filter(|header| header.is_transactional() && header.base_sequence() < 0) {
        return Err(AppendError::from(BatchError::Sequence(header.base_sequence())).into());
    }
    Ok(acks)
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
    // Older clients retry only the codes that they know.
    let error_code = match code {
        ErrorCode::KAFKA_STORAGE_ERROR if version < FIRST_WITH_STORAGE_ERROR => {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        }
        ErrorCode::CONCURRENT_TRANSACTIONS if version < FIRST_WITH_CONCURRENT_TRANSACTIONS => {
            ErrorCode::NOT_ENOUGH_REPLICAS
        }
        code => code,
    };
    PartitionProduceResponse {
        index,
        error_code,
        base_offset: -1,
        log_start_offset: if concerns_log { log_start_offset } else { -1 },
        record_errors: record_errors.collect(),
        error_message: Some(message),
        ..Default::default()
    }
}

fn unconfirmed() -> ApiError {
    let message = "not every in-sync replica confirmed the batch in time, and it may still be committed; \
                   if this goes on, check that the cluster has a quorum";
    ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message)
}

impl Appends {
    pub fn is_committed(&self) -> bool {
        self.commits.is_empty()
    }

    /// Waits for every commit, and turns the answer for each that fails into an error.
    pub async fn committed(mut self) -> Appends {
        let deadline = Instant::now() + self.timeout;
        for ((topic, partition), commit) in std::mem::take(&mut self.commits) {
            let outcome = match commit.awaits_followers {
                true => timeout_at(deadline, commit).await.unwrap_or_else(|_| Err(unconfirmed())),
                false => commit.await,
            };
            if let Err(error) = outcome {
                let answer = &mut self.response.responses[topic].partition_responses[partition];
                *answer = refused(self.version, answer.index, -1, error.into());
            }
        }
        self
    }

    pub fn hint_at_leaders(&mut self, caller: &Caller) {
        let ProduceResponse { responses, node_endpoints: nodes, .. } = &mut self.response;
        for TopicProduceResponse { name, topic_id, partition_responses } in responses {
            for answer in partition_responses {
                if answer.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER
                    && self.version >= FIRST_WITH_LEADER_HINTS
                    && let Some(LeaderHint { node_id, leader_epoch, host, port, rack }) =
                        LeaderHint::find(caller, &topic_ref(self.version, name, *topic_id), answer.index)
                {
                    answer.current_leader = LeaderIdAndEpoch { leader_id: node_id, leader_epoch };
                    if nodes.iter().all(|node| node.node_id != node_id) {
                        nodes.push(NodeEndpoint { node_id, host, port, rack });
                    }
                }
            }
        }
    }

    pub fn first_error(&self) -> Option<ErrorCode> {
        let partitions = self.response.responses.iter().flat_map(|topic| &topic.partition_responses);
        partitions.map(|partition| partition.error_code).find(|code| code.is_error())
    }
}
