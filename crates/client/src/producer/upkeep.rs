//! The producer's background work, other than sending: leaders, the producer id, and deadlines.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_wire::messages::InitProducerIdRequest;
use kasen_wire::{ErrorCode, NodeId, ProducerId};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::queue::{Queue, Sequence};
use super::{Shared, sender};
use crate::error::{TOPIC_DENIED, check};
use crate::{Error, Result};

pub(super) async fn run(shared: Arc<Shared>) {
    tokio::join!(keep_routes(&shared), watch_batches(&shared));
}

async fn keep_routes(shared: &Arc<Shared>) {
    let mut senders = JoinSet::new();
    let mut failures = 0;
    let mut first_sequence = None;
    loop {
        start_senders(shared, &mut senders);
        let numbered = number_queues(shared, &mut first_sequence).await;
        let stale = take_stale_topics(shared);
        if numbered && stale.is_empty() {
            failures = 0;
            shared.signals.upkeep.notified().await;
            continue;
        }
        if !stale.is_empty() {
            refresh_leaders(shared, &stale).await;
            start_senders(shared, &mut senders);
        }
        failures += 1;
        sleep_until(shared.client.retry_at(failures)).await;
    }
}

fn start_senders(shared: &Arc<Shared>, senders: &mut JoinSet<()>) {
    let mut buffer = shared.buffer.lock();
    let leaders: BTreeSet<NodeId> = buffer.queues().filter_map(|queue| queue.leader).collect();
    for broker in leaders {
        buffer.senders.entry(broker).or_insert_with(|| {
            let wake = Arc::new(Notify::new());
            senders.spawn(sender::run(shared.clone(), broker, wake.clone()));
            wake
        });
    }
}

/// Only sending makes a topic stale, so an idle producer is silent.
fn take_stale_topics(shared: &Shared) -> Vec<Arc<str>> {
    let is_leaderless = |queue: &Queue| queue.leader.is_none() && !queue.batches.is_empty();
    let mut stale = Vec::new();
    for (name, topic) in &mut shared.buffer.lock().topics {
        if std::mem::take(&mut topic.stale) || topic.queues.iter().any(is_leaderless) {
            stale.push(name.clone());
        }
    }
    stale
}

async fn refresh_leaders(shared: &Shared, topics: &[Arc<str>]) {
    let names: Vec<&str> = topics.iter().map(|name| &**name).collect();
    let routes = shared.client.routes(names, true).await;
    for name in topics {
        match routes.as_ref().map_err(Error::clone).and_then(|routes| routes.topic(name)) {
            Ok(leaders) => shared.buffer.lock().set_leaders(name, leaders, &shared.client),
            Err(error) => hold_up(shared, &error, |queue| queue.partition.topic == *name),
        }
    }
}

/// Gives a sequence to the queues that wait for one. Returns whether that worked.
///
/// Partitions count independently, so all start from one id. A queue that has used up that id's epochs
/// gets a new id, which `first` then holds.
async fn number_queues(shared: &Shared, first: &mut Option<Sequence>) -> bool {
    let waits = |queue: &Queue| queue.next_sequence.is_none() && !queue.batches.is_empty();
    // A transaction numbers its own.
    let is_numbered_here = shared.config.idempotent && shared.config.transactional_id.is_none();
    if !is_numbered_here || !shared.buffer.lock().queues().any(|queue| waits(queue)) {
        return true;
    }
    let used_up = shared.buffer.lock().queues().any(|queue| waits(queue) && queue.was_numbered);
    let sequence = match first.filter(|_| !used_up) {
        Some(sequence) => sequence,
        None => match new_producer_id(shared).await {
            Ok(sequence) => *first.insert(sequence),
            // The broker blames the cluster, but gives an id to anyone who may write to some topic.
            Err(Error::Broker { code: code @ ErrorCode::CLUSTER_AUTHORIZATION_FAILED, .. }) => {
                shared.buffer.lock().fail_where(|queue, _| {
                    let message = format!("partition {}: {TOPIC_DENIED}", queue.partition);
                    waits(queue).then_some(Error::Broker { code, message })
                });
                return false;
            }
            Err(error) => {
                hold_up(shared, &error, waits);
                return false;
            }
        },
    };
    let mut buffer = shared.buffer.lock();
    for queue in
        buffer.queues().filter(|queue| queue.next_sequence.is_none() && (used_up || !queue.was_numbered))
    {
        (queue.next_sequence, queue.was_numbered) = (Some(sequence), true);
    }
    buffer.wake_senders();
    true
}

async fn new_producer_id(shared: &Shared) -> Result<Sequence> {
    let request = InitProducerIdRequest {
        transactional_id: None,
        transaction_timeout_ms: i32::MAX,
        ..Default::default()
    };
    let response = shared.client.send_any(&request, ..=5).await?;
    check("the request for a producer id", response.error_code, None)?;
    Ok(Sequence { producer: ProducerId(response.producer_id), epoch: response.producer_epoch, number: 0 })
}

/// Fails the affected queues' batches, or if the error may pass, notes it as the reason for their delay.
fn hold_up(shared: &Shared, error: &Error, affects: impl Fn(&Queue) -> bool) {
    let mut buffer = shared.buffer.lock();
    if error.is_retriable() {
        buffer
            .queues()
            .filter(|queue| affects(queue))
            .for_each(|queue| queue.last_error = Some(error.clone()));
    } else {
        buffer.fail_where(|queue, _| affects(queue).then(|| error.clone()));
    }
}

/// Fails the batches whose time is up, and doubts the leaders of those that are late.
async fn watch_batches(shared: &Shared) {
    loop {
        let oldest =
            shared.buffer.lock().queues().filter_map(|queue| Some(queue.batches.front()?.deadline)).min();
        match oldest {
            Some(deadline) => {
                sleep_until(deadline.min(Instant::now() + shared.client.suspicion_delay())).await
            }
            None => shared.signals.batch_started.notified().await,
        }
        let now = Instant::now();
        shared
            .buffer
            .lock()
            .fail_where(|queue, batch| (batch.deadline <= now).then(|| expired(shared, queue)));
        doubt_slow_leaders(shared, now);
    }
}

/// A leader that hangs, or is cut off, never says that it has been replaced.
fn doubt_slow_leaders(shared: &Shared, now: Instant) {
    let allowed = shared.config.linger + shared.client.suspicion_delay();
    let is_late = |queue: &Queue| {
        queue
            .batches
            .front()
            .is_some_and(|batch| batch.deadline + allowed <= now + shared.config.delivery_timeout)
    };
    for topic in shared.buffer.lock().topics.values_mut().filter(|topic| topic.queues.iter().any(is_late)) {
        topic.stale = true;
        shared.signals.upkeep.notify_one();
    }
}

fn expired(shared: &Shared, queue: &Queue) -> Error {
    let Queue { partition, leader, last_error, .. } = queue;
    let limit = shared.config.delivery_timeout;
    let leaderless =
        || Error::refused(format_args!("partition {partition}"), ErrorCode::LEADER_NOT_AVAILABLE, None);
    Error::timed_out(
        format!("records for {partition} were not confirmed within {limit:?} (delivery.timeout.ms)"),
        last_error.clone().or_else(|| leader.is_none().then(leaderless)),
    )
}
