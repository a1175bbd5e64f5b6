//! The task that carries batches to one broker.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::messages::produce_response::PartitionProduceResponse;
use kasen_wire::messages::{ProduceRequest, ProduceResponse};
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, Timestamp, TopicPartition};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::delivery::Stored;
use super::queue::{Attempt, Queue};
use crate::connection::Connection;
use crate::error::check;
use crate::retry::{millis, sleep_until_some};
use crate::routing::by_topic;
use crate::{Acks, Error, Result};

struct Flight {
    attempts: Vec<Attempt>,
    overdue_at: Instant,
    /// `None` if no response was asked for.
    response: BoxFuture<'static, Result<Option<ProduceResponse>>>,
}

impl Flight {
    /// Whether waiting on would only keep its batches from their new leaders.
    fn is_futile(&self, shared: &Shared, broker: NodeId) -> bool {
        let has_left = |attempt: &Attempt| shared.buffer.lock().has_left(&attempt.partition, broker);
        self.overdue_at <= Instant::now() && self.attempts.iter().all(has_left)
    }
}

pub(super) async fn run(shared: Arc<Shared>, broker: NodeId, wake: Arc<Notify>) {
    let mut connection: Option<Arc<Connection>> = None;
    let mut flights: VecDeque<Flight> = VecDeque::new();
    let mut failures = 0;
    loop {
        if let Some(flight) = flights.pop_front_if(|flight| flight.is_futile(&shared, broker)) {
            let detail = Some("it fell silent, and no longer leads");
            let error = Error::refused(format_args!("broker {broker}"), ErrorCode::REQUEST_TIMED_OUT, detail);
            land(&shared, &flight.attempts, &Err(error));
            continue;
        }
        let open = connection.as_ref().filter(|connection| connection.is_open());
        // What was in flight on a lost connection is settled before anything goes out on a new one.
        let has_room = flights.is_empty() || (open.is_some() && flights.len() < shared.config.max_in_flight);
        let due = if has_room { shared.buffer.lock().next_send(broker, &shared.config) } else { None };
        if due.is_some_and(|due| due <= Instant::now()) {
            if let Some(open) = open {
                flights.push_back(launch(&shared, broker, open));
                continue;
            }
            // Without acks, a closed connection is the only sign that the broker no longer leads.
            if connection.take().is_some() {
                doubt_leadership(&shared, broker, None);
            }
            match shared.sending.connection(broker).await {
                Ok(opened) => (connection, failures) = (Some(opened), 0),
                Err(error) => {
                    tracing::debug!(%broker, %error, "cannot reach a leader");
                    if matches!(error, Error::Authentication { .. }) {
                        let is_its = |queue: &Queue| queue.leader == Some(broker);
                        shared.buffer.lock().fail_where(|queue, _| is_its(queue).then(|| error.clone()));
                    }
                    doubt_leadership(&shared, broker, Some(error));
                    failures += 1;
                    sleep_until(shared.client.retry_at(failures)).await;
                }
            }
            continue;
        }
        let oldest = OptionFuture::from(flights.front_mut().map(|flight| &mut flight.response));
        tokio::select! {
            biased;
            Some(response) = oldest => {
                let attempts = flights.pop_front().map(|flight| flight.attempts).unwrap_or_default();
                land(&shared, &attempts, &response);
            }
            () = wake.notified() => {}
            () = sleep_until_some(due) => {}
        }
    }
}

fn launch(shared: &Shared, broker: NodeId, connection: &Connection) -> Flight {
    let attempts = shared.buffer.lock().take_request(broker, &shared.config);
    let partitions = attempts.iter().map(|attempt| {
        let records = Some(attempt.encode().into());
        (&attempt.partition, PartitionProduceData { index: attempt.partition.partition, records })
    });
    let patience = shared.client.config().request_timeout;
    let request = ProduceRequest {
        transactional_id: shared.config.transactional_id.clone(),
        acks: match shared.config.acks {
            Acks::None => 0,
            Acks::Leader => 1,
            Acks::All => -1,
        },
        timeout_ms: millis(patience),
        topic_data: by_topic(partitions)
            .map(|(name, partition_data)| TopicProduceData { name, partition_data, ..Default::default() })
            .collect(),
    };
    let response = match connection.version::<ProduceRequest>(..=shared.max_produce_version) {
        // Everything that was due has expired or moved since.
        Ok(_) if attempts.is_empty() => std::future::ready(Ok(None)).boxed(),
        Ok(version) if request.acks == 0 => {
            connection.tell(&request, version, patience).map(|written| written.map(|()| None)).boxed()
        }
        Ok(version) => {
            connection.call(&request, version, patience).map(|response| response.map(Some)).boxed()
        }
        Err(error) => std::future::ready(Err(error)).boxed(),
    };
    Flight { attempts, overdue_at: Instant::now() + shared.client.suspicion_delay(), response }
}

fn land(shared: &Shared, attempts: &[Attempt], response: &Result<Option<ProduceResponse>>) {
    let mut answers = BTreeMap::new();
    for topic in response.iter().flatten().flat_map(|response| &response.responses) {
        answers.extend(topic.partition_responses.iter().map(|answer| ((&*topic.name, answer.index), answer)));
    }
    for node in response.iter().flatten().flat_map(|response| &response.node_endpoints) {
        shared.client.note_broker(NodeId(node.node_id), &node.host, node.port);
    }
    let mut buffer = shared.buffer.lock();
    for attempt in attempts {
        let partition = &attempt.partition;
        let answer = answers.get(&(&*partition.topic, partition.partition)).copied();
        // A former leader names its successor (KIP-951).
        if let Some(hint) = answer.map(|answer| &answer.current_leader).filter(|hint| hint.leader_id >= 0) {
            let (epoch, broker) = (LeaderEpoch(hint.leader_epoch), NodeId(hint.leader_id));
            shared.client.sightings().lock().hint(partition, epoch, Some(broker));
        }
        let result = match response {
            Ok(Some(_)) => stored(partition, answer, shared.config.transactional_id.as_deref()),
            Ok(None) => Ok(Stored::default()),
            Err(error) => Err(error.clone()),
        };
        buffer.settle(attempt, result, &shared.config, &shared.client);
    }
}

fn stored(
    partition: &TopicPartition,
    answer: Option<&PartitionProduceResponse>,
    transactional_id: Option<&str>,
) -> Result<Stored> {
    let answer = answer.ok_or_else(|| Error::unanswered(partition))?;
    // The broker has the batch, but no longer knows where.
    if answer.error_code == ErrorCode::DUPLICATE_SEQUENCE_NUMBER {
        return Ok(Stored::default());
    }
    if let (code @ ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, Some(id)) =
        (answer.error_code, transactional_id)
    {
        return Err(Error::refused(format_args!("transactional id {id}"), code, None));
    }
    let of_record = answer.record_errors.first().and_then(|error| error.batch_index_error_message.as_deref());
    check(
        format_args!("partition {partition}"),
        answer.error_code,
        of_record.or(answer.error_message.as_deref()),
    )?;
    Ok(Stored {
        base_offset: (answer.base_offset >= 0).then_some(Offset(answer.base_offset)),
        append_time: (answer.log_append_time_ms >= 0).then_some(Timestamp(answer.log_append_time_ms)),
    })
}

/// Has the leaders of the broker's partitions looked up again.
fn doubt_leadership(shared: &Shared, broker: NodeId, error: Option<Error>) {
    for topic in shared.buffer.lock().topics.values_mut() {
        for queue in topic.queues.iter_mut().filter(|queue| queue.leader == Some(broker)) {
            queue.last_error = error.clone().or(queue.last_error.take());
            topic.stale = true;
        }
    }
    shared.signals.upkeep.notify_one();
}
