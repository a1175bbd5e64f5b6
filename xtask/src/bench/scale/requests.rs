//! Requests that several populations send, and the connections that carry them.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::messages::*;
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{ErrorCode, Records, Request, Timestamp, Uuid};

use crate::ask::Conversation;
use crate::broker::{Broker, TIMEOUT};
use crate::process::wait_for;

/// Connections, with one request in flight on each.
pub const WIDTH: usize = 16;

const WAIT: Duration = Duration::from_mins(1);

pub struct Pool(Vec<Conversation>);

impl Pool {
    pub fn open(node: &Broker) -> Result<Pool> {
        (0..WIDTH).map(|_| Conversation::open(node.address)).collect::<Result<_>>().map(Pool)
    }

    /// Answers in the order of the requests. One that meets a passing error is sent again, and any other fails.
    pub fn ask_all<R: Request>(
        &mut self,
        requests: impl IntoIterator<Item = R>,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<Vec<R::Response>> {
        let (mut requests, mut answers) = (requests.into_iter().peekable(), Vec::new());
        while requests.peek().is_some() {
            let lot = Vec::from_iter(requests.by_ref().take(WIDTH));
            self.0.iter_mut().zip(&lot).try_for_each(|(connection, request)| connection.send(request))?;
            for (connection, request) in self.0.iter_mut().zip(&lot) {
                let mut first = Some(connection.receive::<R>()?);
                answers.push(wait_for(&format!("{} to succeed", R::KEY), TIMEOUT, || {
                    let answer = first.take().map_or_else(|| connection.ask(request), Ok)?;
                    match code(&answer) {
                        ErrorCode::NONE => Ok(Some(answer)),
                        code if code.is_retriable() => Ok(None),
                        code => bail!("{} fails with {code}", R::KEY),
                    }
                })?);
            }
        }
        Ok(answers)
    }

    pub fn create_topic(&mut self, name: &str, partitions: usize) -> Result<Uuid> {
        let topic = CreatableTopic {
            name: name.into(),
            num_partitions: partitions.try_into()?,
            replication_factor: 1,
            ..Default::default()
        };
        let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
        let answers = self.ask_all([request], |it| first_error(it.topics.iter().map(|it| it.error_code)))?;
        Ok(answers[0].topics[0].topic_id)
    }

    /// Has the node make its topic for groups (0) or for transactions (1).
    pub fn find_coordinator(&mut self, key_type: i8) -> Result<()> {
        let request =
            FindCoordinatorRequest { key_type, coordinator_keys: vec!["any".into()], ..Default::default() };
        self.ask_all([request], |it| first_error(it.coordinators.iter().map(|it| it.error_code))).map(drop)
    }

    /// Returns the offset of each batch.
    pub fn produce_all(&mut self, requests: impl IntoIterator<Item = ProduceRequest>) -> Result<Vec<i64>> {
        Ok(self.ask_all(requests, produce_error)?.iter().flat_map(offsets).collect())
    }
}

pub fn first_error(codes: impl IntoIterator<Item = ErrorCode>) -> ErrorCode {
    codes.into_iter().find(|code| code.is_error()).unwrap_or(ErrorCode::NONE)
}

/// With one record of 100 bytes.
pub fn batch(options: BatchOptions) -> Records {
    let mut batch = BatchBuilder::new(options);
    batch.push(Timestamp(jiff::Timestamp::now().as_millisecond()), None, Some(&[b'x'; 100]), &[]);
    Records::Bytes(batch.finish().into())
}

pub fn produce(topic_id: Uuid, batches: impl IntoIterator<Item = (usize, Records)>) -> ProduceRequest {
    let data = |(index, batch)| PartitionProduceData { index: index as i32, records: Some(batch) };
    let partition_data = batches.into_iter().map(data).collect();
    let topic_data = vec![TopicProduceData { topic_id, partition_data, ..Default::default() }];
    ProduceRequest { transactional_id: None, acks: -1, timeout_ms: WAIT.as_millis() as i32, topic_data }
}

fn produce_error(answer: &ProduceResponse) -> ErrorCode {
    first_error(answer.responses.iter().flat_map(|it| &it.partition_responses).map(|it| it.error_code))
}

pub fn offsets(answer: &ProduceResponse) -> impl Iterator<Item = i64> {
    answer.responses.iter().flat_map(|it| &it.partition_responses).map(|it| it.base_offset)
}

/// It waits for a record.
pub fn fetch(topic_id: Uuid, partitions: impl IntoIterator<Item = usize>, fetch_offset: i64) -> FetchRequest {
    let wanted = |partition| FetchPartition {
        partition: partition as i32,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..Default::default()
    };
    let partitions = partitions.into_iter().map(wanted).collect();
    let topics = vec![FetchTopic { topic_id, partitions, ..Default::default() }];
    FetchRequest { max_wait_ms: WAIT.as_millis() as i32, min_bytes: 1, topics, ..Default::default() }
}

/// Fails unless so many partitions each gave one such batch.
pub fn ensure_fetched(answer: &FetchResponse, partitions: usize, batch: &Records) -> Result<()> {
    let all = answer.responses.iter().flat_map(|topic| &topic.partitions);
    let whole = all.filter(|it| it.records.as_ref().is_some_and(|records| records.len() == batch.len()));
    ensure!(whole.count() == partitions, "a fetch gives {answer:?}");
    Ok(())
}
