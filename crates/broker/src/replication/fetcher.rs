//! One connection over which this node copies all the partitions that one other broker leads.
//!
//! The leader answers once for each time that a partition is listed. So a partition whose disk is slow
//! simply stays unlisted, and delays no other. When it is ready, a second request cuts the leader's wait short.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use imbl::ordmap::DiffItem;
use kasen_net::{Connection, FrameError};
use kasen_replication::PartitionKey;
use kasen_settings::ReplicationSettings;
use kasen_wire::messages::extended::FetchRequest;
use kasen_wire::messages::extended::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use kasen_wire::messages::extended::fetch_response::PartitionData;
use kasen_wire::{DecodeError, Encoder, ErrorCode, NodeId, decode_response, encode_request};
use tokio::sync::{mpsc, watch};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep, timeout};

use super::leaders::{Assignment, Assignments};
use super::step::{self, Ready};
use crate::Broker;

const FETCH_VERSION: i16 = 18;
const CLIENT_ID: &str = "kasen-replica";
/// A request that is sent while the leader may be writing must fit in the socket's buffer, or both could block.
const MAX_LISTED_MEANWHILE: usize = 64;
const MAX_LISTED: usize = 10_000;
/// Short, so that replication resumes soon after a network partition heals.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const FAILURES_BEFORE_WARNING: u32 = 10;

#[derive(Debug, thiserror::Error)]
enum Break {
    #[error("it advertises no listener named {0}; give every broker the same inter.broker.listener.name")]
    NoListener(String),
    #[error("it has registered again")]
    Restarted,
    #[error("the login to it is about to end")]
    Stale,
    #[error("it closed the connection")]
    Closed,
    #[error("it did not answer in time")]
    Silent,
    #[error("it answered {0}")]
    Refused(ErrorCode),
    #[error("it answered another request")]
    OutOfTurn,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Malformed(#[from] DecodeError),
}

impl From<Elapsed> for Break {
    fn from(_: Elapsed) -> Break {
        Break::Silent
    }
}

/// A partition that the leader owes an answer for.
struct Listed {
    /// Answers to earlier requests are about an earlier role or position.
    request: u64,
    ready: Ready,
}

/// Each assigned partition is ready, listed, or in a step, which bounds all three.
struct Fetcher {
    broker: Arc<Broker>,
    leader: NodeId,
    changes: watch::Receiver<Assignments>,
    assignments: Assignments,
    ready: BTreeMap<PartitionKey, Ready>,
    listed: BTreeMap<PartitionKey, Listed>,
    step_ends: (mpsc::UnboundedSender<Ready>, mpsc::UnboundedReceiver<Ready>),
    /// Connections in a row that brought no answer.
    failures: u32,
}

struct Stream {
    connection: Connection,
    encoder: Encoder,
    sent: u64,
    answered: u64,
}

/// Runs until the sender of `changes` is dropped.
pub async fn run(broker: Arc<Broker>, leader: NodeId, changes: watch::Receiver<Assignments>) {
    let mut fetcher = Fetcher {
        broker,
        leader,
        changes,
        assignments: Assignments::new(),
        ready: BTreeMap::new(),
        listed: BTreeMap::new(),
        step_ends: mpsc::unbounded_channel(),
        failures: 0,
    };
    while let Err(cause) = fetcher.fetch().await {
        if matches!(cause, Break::Stale) {
            // Nothing is on its way, so each partition can be asked for again as it was.
            for (key, Listed { ready, .. }) in std::mem::take(&mut fetcher.listed) {
                fetcher.ready.insert(key, ready);
            }
            continue;
        }
        fetcher.failures = fetcher.failures.saturating_add(1);
        if fetcher.failures == FAILURES_BEFORE_WARNING {
            tracing::warn!(%leader, %cause, "cannot fetch from a leader; will go on trying");
        }
        for Assignment { replica, tenure } in fetcher.assignments.values() {
            replica.lose_contact(*tenure);
        }
        for Listed { ready, .. } in std::mem::take(&mut fetcher.listed).into_values() {
            fetcher.begin_step(ready.assignment, None, ready.failures);
        }
        sleep(step::pause_after(fetcher.failures, &fetcher.broker)).await;
        if fetcher.changes.has_changed().is_err() {
            return;
        }
    }
}

impl Fetcher {
    /// Serves one connection.
    async fn fetch(&mut self) -> Result<(), Break> {
        let settings = self.broker.view().settings.clone();
        let settings = &settings.replication;
        let patience = settings.fetch_wait.saturating_add(settings.socket_timeout).min(LONGEST_TIMEOUT);
        let leader_run = self.leader_run();
        let mut stream = self.connect(settings).await?;
        self.reassign();
        // Moved only when it rings, because moving a timer for each request is costly.
        let mut alarm = pin!(sleep(patience));
        let mut last_answer = Instant::now();
        loop {
            while let Ok(ready) = self.step_ends.1.try_recv() {
                self.end_step(ready);
            }
            let waiting = stream.sent - stream.answered;
            let is_stale = stream.connection.is_stale();
            if is_stale && waiting == 0 {
                return Err(Break::Stale);
            } else if waiting == 0 || waiting == 1 && !self.ready.is_empty() && !is_stale {
                self.encode_request(&mut stream, settings);
                let mut write = pin!(stream.connection.write_all(&stream.encoder.bytes));
                match write.as_mut().now_or_never() {
                    Some(written) => written?,
                    None => timeout(patience, write).await??,
                }
                continue;
            }
            tokio::select! {
                biased;
                frame = stream.connection.read_frame() => {
                    stream.answered += 1;
                    self.take_response(frame?.ok_or(Break::Closed)?, stream.answered)?;
                    (last_answer, self.failures) = (Instant::now(), 0);
                    if self.changes.has_changed().unwrap_or(false) {
                        self.reassign();
                    }
                }
                Some(ready) = self.step_ends.1.recv() => self.end_step(ready),
                changed = self.changes.changed() => match changed {
                    // A machine that lost power never closes its connections.
                    Ok(()) if self.leader_run() != leader_run => return Err(Break::Restarted),
                    Ok(()) => self.reassign(),
                    Err(_) => return Ok(()),
                },
                () = &mut alarm => {
                    if last_answer.elapsed() >= patience {
                        return Err(Break::Silent);
                    }
                    alarm.as_mut().reset(last_answer + patience);
                }
            }
        }
    }

    fn leader_run(&self) -> Option<i64> {
        self.broker.view().image.broker(self.leader).map(|leader| leader.epoch.0)
    }

    async fn connect(&self, settings: &ReplicationSettings) -> Result<Stream, Break> {
        let listener = &settings.inter_broker_listener;
        let image = self.broker.view().image.clone();
        let endpoint = image.broker(self.leader).and_then(|leader| leader.endpoints.get(listener));
        let endpoint = endpoint.ok_or_else(|| Break::NoListener(listener.clone()))?;
        let net = &self.broker.security.to_brokers;
        let socket = timeout(CONNECT_TIMEOUT, net.connect(&endpoint.host, endpoint.port)).await??;
        let socket = net.introduce(&endpoint.host, socket).await?;
        socket.set_buffer_sizes(None, settings.receive_buffer_bytes)?;
        // The first batch comes whole, whatever its size.
        let connection = Connection::new(socket, i32::MAX as usize);
        Ok(Stream { connection, encoder: Encoder::default(), sent: 0, answered: 0 })
    }

    fn reassign(&mut self) {
        let now = self.changes.borrow_and_update().clone();
        let before = std::mem::replace(&mut self.assignments, now.clone());
        for change in before.diff(&now) {
            let (key, assignment) = match change {
                DiffItem::Add(key, new) | DiffItem::Update { new: (key, new), .. } => (key, Some(new)),
                DiffItem::Remove(key, _) => (key, None),
            };
            self.ready.remove(key);
            self.listed.remove(key);
            if let Some(assignment) = assignment {
                self.begin_step(assignment.clone(), None, 0);
            }
        }
    }

    /// A step that must wait gets a task of its own, which also keeps it from being dropped midway.
    fn begin_step(&mut self, assignment: Assignment, answer: Option<PartitionData>, failures: u32) {
        let mut step = Box::pin(step::take(self.broker.clone(), assignment, answer, failures));
        match step.as_mut().now_or_never() {
            Some(ready) => ready.into_iter().for_each(|ready| self.end_step(ready)),
            None => {
                let ends = self.step_ends.0.clone();
                tokio::spawn(self.broker.until_stopped(async move {
                    step.await.into_iter().for_each(|ready| drop(ends.send(ready)));
                }));
            }
        }
    }

    fn end_step(&mut self, ready: Ready) {
        let key = ready.assignment.replica.key();
        if self.assignments.get(&key) == Some(&ready.assignment) {
            self.ready.insert(key, ready);
        }
    }

    fn encode_request(&mut self, stream: &mut Stream, settings: &ReplicationSettings) {
        let limit = if stream.sent == stream.answered { MAX_LISTED } else { MAX_LISTED_MEANWHILE };
        let session_epoch =
            if stream.sent == 0 { 0 } else { ((stream.sent - 1) % i32::MAX as u64) as i32 + 1 };
        stream.sent += 1;
        let mut topics: Vec<FetchTopic> = Vec::new();
        for ((topic_id, partition), ready) in std::iter::from_fn(|| self.ready.pop_first()).take(limit) {
            if topics.last().is_none_or(|topic| topic.topic_id != topic_id) {
                topics.push(FetchTopic { topic_id, ..Default::default() });
            }
            let position = ready.position;
            topics.last_mut().expect("the topic was pushed").partitions.push(FetchPartition {
                partition,
                current_leader_epoch: position.reader.epoch.0,
                fetch_offset: position.reader.offset.0,
                last_fetched_epoch: position.reader.last_epoch.0,
                log_start_offset: position.log_start.0,
                high_watermark: position.high_watermark.0,
                cleaned_offset: position.report.cleaned.0,
                horizon_offset: position.report.horizon.0,
                tier_course: position.report.course.code(),
                offloaded_offset: position.report.offloaded.0,
                partition_max_bytes: clamp(ready.portion.min(settings.fetch_max_bytes)),
                ..Default::default()
            });
            self.listed.insert((topic_id, partition), Listed { request: stream.sent, ready });
        }
        let replica_epoch = self.broker.epoch().map_or(-1, |epoch| epoch.0);
        let request = FetchRequest {
            replica_state: ReplicaState { replica_id: self.broker.node_id.0, replica_epoch },
            max_wait_ms: clamp(settings.fetch_wait.as_millis()),
            min_bytes: clamp(settings.fetch_min_bytes),
            max_bytes: clamp(settings.fetch_response_max_bytes),
            session_id: session_epoch.min(1),
            session_epoch,
            topics,
            ..Default::default()
        };
        stream.encoder.clear();
        encode_request(&mut stream.encoder, stream.sent as i32, FETCH_VERSION, CLIENT_ID, &request);
    }

    fn take_response(&mut self, frame: Bytes, request: u64) -> Result<(), Break> {
        let (correlation_id, response) = decode_response::<FetchRequest>(frame, FETCH_VERSION)?;
        if correlation_id != request as i32 {
            return Err(Break::OutOfTurn);
        }
        if response.error_code.is_error() {
            return Err(Break::Refused(response.error_code));
        }
        for topic in response.responses {
            for answer in topic.partitions {
                let key = (topic.topic_id, answer.partition_index);
                let owed = self.listed.extract_if(key..=key, |_, listed| listed.request <= request).next();
                if let Some((_, Listed { ready, .. })) = owed {
                    self.begin_step(ready.assignment, Some(answer), ready.failures);
                }
            }
        }
        Ok(())
    }
}

fn clamp(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
