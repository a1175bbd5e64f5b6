//! Lets a Produce request's transactional batches into their partitions (KIP-890).
//!
//! A batch that would begin a transaction in a partition needs the coordinator's word that a marker is going
//! to follow it. One question covers all the partitions of a request.

use std::collections::BTreeMap;

use kasen_metadata::is_internal_topic;
use kasen_replication::{Gate, Replica, Ticket};
use kasen_wire::messages::ProduceRequest;
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::records::{BatchHeader, Producer};
use kasen_wire::{ApiError, ErrorCode, Records, TopicId, TopicPartition};

use crate::Broker;
use crate::transactions::Admission;
use crate::view::HostedTopic;

const FIRST_WITH_ABORTABLE: i16 = 11;
const FIRST_WITH_ENROLMENT: i16 = 12;

/// The numbers of a topic and of one of its partitions, in the order of the request.
pub type Place = (usize, usize);

/// What is known about a request's transactional batches before any is appended.
#[derive(Default)]
pub struct Verdicts {
    for_all: Option<ApiError>,
    /// These were not asked about, so they stay refused even if a permission has been granted since.
    by_topic: BTreeMap<usize, ErrorCode>,
    by_place: BTreeMap<Place, Result<Ticket, ApiError>>,
}

pub struct Question {
    transactional_id: String,
    producer: Producer,
    admission: Admission,
    version: i16,
    places: Vec<Place>,
    partitions: Vec<(TopicId, TopicPartition)>,
}

fn transactional_producer(partition: &PartitionProduceData) -> Option<Producer> {
    let Some(Records::Bytes(batch)) = &partition.records else { return None };
    BatchHeader::parse(batch).ok().filter(BatchHeader::is_transactional).map(|header| header.producer())
}

impl Verdicts {
    /// All that this node can tell by itself, and what it must ask.
    pub fn gather<'v>(
        request: &ProduceRequest,
        version: i16,
        permit_id: impl FnOnce(&str) -> Result<(), ApiError>,
        find: impl Fn(&TopicProduceData) -> Result<&'v HostedTopic, ErrorCode>,
    ) -> (Verdicts, Option<Box<Question>>) {
        let partitions = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
        let mut producers = partitions.filter_map(transactional_producer);
        let Some(producer) = producers.next() else { return (Verdicts::default(), None) };
        let refuse = |code, message: &str| {
            (Verdicts { for_all: Some(ApiError::new(code, message)), ..Verdicts::default() }, None)
        };
        let Some(transactional_id) = request.transactional_id.clone() else {
            let message = "a request with transactional batches must name their transactional id";
            return refuse(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, message);
        };
        if let Err(ApiError { code, message }) = permit_id(&transactional_id) {
            return refuse(code, &message);
        }
        if producers.any(|other| other != producer) {
            let message = "a request's transactional batches must all have one producer id and epoch";
            return refuse(ErrorCode::INVALID_PRODUCER_ID_MAPPING, message);
        }

        // Whatever transaction.version is now: a running producer does not notice that it was lowered.
        let admission = if version >= FIRST_WITH_ENROLMENT { Admission::Enrol } else { Admission::Verify };
        let (places, partitions) = (Vec::new(), Vec::new());
        let mut question = Question { transactional_id, producer, admission, version, places, partitions };
        let mut verdicts = Verdicts::default();
        for (topic_at, data) in request.topic_data.iter().enumerate() {
            let topic = match find(data) {
                // The append refuses it.
                Ok(topic) if is_internal_topic(&topic.metadata.name) => continue,
                Ok(topic) => topic,
                Err(code) => {
                    verdicts.by_topic.insert(topic_at, code);
                    continue;
                }
            };
            for (at, partition) in data.partition_data.iter().enumerate() {
                if transactional_producer(partition).is_some()
                    && let Ok(replica) = topic.replica(partition.index)
                    && let Some(verdict) = question.add((topic_at, at), replica).transpose()
                {
                    verdicts.by_place.insert((topic_at, at), verdict);
                }
            }
        }
        let must_ask = !question.places.is_empty() || verdicts.has_stale_epoch();
        (verdicts, must_ask.then(|| Box::new(question)))
    }

    fn has_stale_epoch(&self) -> bool {
        let mut refusals = self.by_place.values().filter_map(|verdict| verdict.as_ref().err());
        refusals.any(|error| error.code == ErrorCode::INVALID_PRODUCER_EPOCH)
    }

    /// Whether no batch has a ticket or a refusal waiting for it.
    pub fn are_empty(&self) -> bool {
        self.for_all.is_none() && self.by_topic.is_empty() && self.by_place.is_empty()
    }

    pub fn refuse_topic(&mut self, number: usize, code: ErrorCode) {
        self.by_topic.insert(number, code);
    }

    pub fn check_topic(&self, number: usize) -> Result<(), ErrorCode> {
        self.by_topic.get(&number).copied().map_or(Ok(()), Err)
    }

    /// The ticket for a batch, if it needs one.
    pub fn take(&mut self, place: Place) -> Result<Option<Ticket>, ApiError> {
        self.for_all.clone().map_or_else(|| self.by_place.remove(&place).transpose(), Err)
    }
}

impl Question {
    fn add(&mut self, place: Place, replica: &Replica) -> Result<Option<Ticket>, ApiError> {
        let Gate::Ask(ticket) = replica.transaction_gate(self.producer)? else { return Ok(None) };
        let log = replica.log().id();
        self.places.push(place);
        self.partitions.push((log.topic_id, log.partition.clone()));
        Ok(Some(if self.admission == Admission::Enrol { ticket.enrolled() } else { ticket }))
    }

    /// Takes the tickets of the partitions that the coordinator refuses out of `verdicts`.
    pub async fn ask(self, broker: &Broker, mut verdicts: Verdicts) -> Verdicts {
        let Question { transactional_id, producer, admission, version, places, partitions } = self;
        if verdicts.has_stale_epoch() {
            broker.report_outrun(&transactional_id, producer).await;
        }
        if places.is_empty() {
            return verdicts;
        }
        let answers = broker.admit_to_transaction(&transactional_id, producer, partitions, admission).await;
        assert_eq!(answers.len(), places.len(), "a ticket without an answer would pass for a good one");
        for (place, answer) in places.into_iter().zip(answers) {
            if let Err(error) = answer {
                verdicts.by_place.insert(place, Err(for_producer(error, version)));
            }
        }
        verdicts
    }
}

/// A producer expects none of a coordinator's codes in answer to Produce, and older ones fewer still.
fn for_producer(error: ApiError, version: i16) -> ApiError {
    let code = match error.code {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::TRANSACTION_ABORTABLE if version < FIRST_WITH_ABORTABLE => ErrorCode::INVALID_TXN_STATE,
        ErrorCode::NOT_COORDINATOR
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => {
            // Every client retries this one, and none refreshes its metadata for it.
            let message = format!("the transaction's coordinator could not be asked: {}", error.message);
            return ApiError::new(ErrorCode::NOT_ENOUGH_REPLICAS, message);
        }
        code => code,
    };
    ApiError { code, ..error }
}
