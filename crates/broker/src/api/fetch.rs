//! Fetch (key 1), versions 4-18, from consumers and from followers.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use kasen_log::Aborted;
use kasen_net::Connection;
use kasen_replication::{Bounds, Course, Guidance, Isolation, Mismatch, Reader, Report};
use kasen_wire::access::Operation;
use kasen_wire::messages::extended::fetch_request::{FetchTopic, ForgottenTopic};
use kasen_wire::messages::extended::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use kasen_wire::messages::extended::{FetchRequest, FetchResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, NodeId, Offset, Records, TopicId};
use tokio::time::Instant;

use crate::api::{Api, Caller};
use crate::fetch::{Fetch, Limits, Outcome, TopicRef, Wanted};
use crate::leader_hint::LeaderHint;
use crate::outbox::Outbox;
use crate::quotas::Throttle;
use crate::replication::FollowerSession;

pub const API: Api = Api::new(ApiKey::Fetch, 4..=18);

const FIRST_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_WITH_RACK: i16 = 11;
const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_LEADER_HINTS: i16 = 16;

/// What a connection remembers from one fetch to the next.
#[derive(Default)]
pub struct Fetcher {
    follower_session: Option<Box<FollowerSession>>,
    /// When the last one stopped waiting for the bucket, if it needed that.
    left_bucket_at: Option<Instant>,
}

/// The response's records are left with `outbox`, so it must be the next one put there.
pub async fn handle(
    caller: &Caller,
    request: FetchRequest,
    connection: &mut Connection,
    fetcher: &mut Fetcher,
    throttle: &mut Throttle,
    outbox: &mut Outbox,
) -> FetchResponse {
    let is_across_racks = is_across_racks(caller, &request);
    let mut reply = Reply { caller, outbox, is_across_racks, response: FetchResponse::default() };
    let session_id = if is_from_follower(&request) {
        serve_follower(request, connection, &mut fetcher.follower_session, &mut reply).await
    } else {
        serve_consumer(request, connection, fetcher, throttle, &mut reply).await
    };
    match session_id {
        Ok(session_id) => FetchResponse { session_id, ..reply.response },
        Err(error_code) => FetchResponse { error_code, ..Default::default() },
    }
}

/// By its own account.
pub fn is_from_follower(request: &FetchRequest) -> bool {
    request.replica_id.max(request.replica_state.replica_id) >= 0
}

/// Whether this node and the sender each name a rack, and not the same.
fn is_across_racks(caller: &Caller, request: &FetchRequest) -> bool {
    let Some(own) = caller.broker.settings.rack.as_deref() else { return false };
    if !is_from_follower(request) {
        return !request.rack_id.is_empty() && request.rack_id != own;
    }
    let follower = NodeId(request.replica_id.max(request.replica_state.replica_id));
    caller.broker.views.peek(|view| {
        view.image.broker(follower).and_then(|it| it.rack.as_deref()).is_some_and(|rack| rack != own)
    })
}

async fn serve_consumer(
    mut request: FetchRequest,
    connection: &mut Connection,
    fetcher: &mut Fetcher,
    throttle: &mut Throttle,
    reply: &mut Reply<'_>,
) -> Result<i32, ErrorCode> {
    let Caller { broker, version, .. } = reply.caller;
    let listed = each_once(listed(*version, std::mem::take(&mut request.topics)));
    let forgotten = forgotten(*version, std::mem::take(&mut request.forgotten_topics_data));
    let session = (request.session_id, request.session_epoch);
    let plan = broker.fetch_sessions.plan(
        reply.caller.principal(),
        session,
        *version >= FIRST_WITH_TOPIC_IDS,
        listed,
        forgotten,
    )?;
    if throttle.holds_fetch(reply.caller) {
        return Ok(plan.continued_session());
    }

    let (mut fetch, settings) = {
        let view = broker.view();
        let isolation = Isolation::of_level(request.isolation_level);
        let mut fetch = Fetch::new(reply.caller, &view, &plan.wanted, isolation, *version >= FIRST_WITH_RACK);
        if view.settings.replication.reads_from_rack && !request.rack_id.is_empty() {
            fetch.prefer_rack(&view.image, broker.node_id, &request.rack_id);
        }
        (fetch, view.settings.clone())
    };
    let limits = limits(&request, &settings);
    let has_bucket = broker.tiering.tier().is_some();
    let mut needs_bucket = has_bucket && fetch.find_remote();
    let away = fetcher.left_bucket_at.take().map_or(Duration::ZERO, |at| at.elapsed());
    let outcomes = loop {
        // A node that is stopping answers with what it has.
        if needs_bucket {
            // So does one with another request on this connection, which must not wait for the store.
            let interrupted = broker.draining.run_until_cancelled(connection.stirred()).map(drop);
            Box::pin(fetch.download(broker, limits, away, interrupted)).await;
            fetcher.left_bucket_at = Some(Instant::now());
        } else {
            let abandoned = broker.draining.run_until_cancelled(connection.closed()).map(drop);
            fetch.wait(limits.min_bytes, limits.max_wait, abandoned).await;
        }
        let outcomes = fetch.read(limits.max_bytes.min(throttle.fetch_allowance())).await;
        // The records may have been offloaded since the last look.
        needs_bucket = has_bucket && outcomes.iter().all(Outcome::is_empty) && fetch.find_remote();
        if !needs_bucket {
            break outcomes;
        }
    };

    let (slots, random) = (settings.fetch.session_slots, broker.env.random.as_ref());
    let (session_id, is_news) = broker.fetch_sessions.respond(&plan, &outcomes, slots, random)?;
    for ((wanted, outcome), _) in
        plan.wanted.iter().zip(outcomes).zip(is_news).filter(|(_, is_news)| *is_news)
    {
        reply.add(wanted, outcome, Guidance::NONE);
    }
    Ok(session_id)
}

async fn serve_follower(
    mut request: FetchRequest,
    connection: &mut Connection,
    session: &mut Option<Box<FollowerSession>>,
    reply: &mut Reply<'_>,
) -> Result<i32, ErrorCode> {
    let Caller { broker, version, .. } = reply.caller;
    if !reply.caller.may_on_cluster(Operation::ClusterAction) {
        // A follower whose session is gone lists all its partitions again, and is then told why.
        *session = None;
        if request.session_epoch > 0 {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        for wanted in listed(*version, request.topics) {
            reply.add(&wanted, Outcome::Unread(ErrorCode::TOPIC_AUTHORIZATION_FAILED.into()), Guidance::NONE);
        }
        return Ok(0);
    }
    if request.session_epoch <= 0 {
        let follower = NodeId(request.replica_id.max(request.replica_state.replica_id));
        *session = Some(Box::new(FollowerSession::new(follower, request.replica_state.replica_epoch)));
    }
    let session = session.as_mut().ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
    let limits = {
        let view = broker.view();
        session.forget(&view, forgotten(*version, std::mem::take(&mut request.forgotten_topics_data)));
        session.list(&view, listed(*version, std::mem::take(&mut request.topics)));
        limits(&request, &view.settings)
    };
    session.wait(broker, limits, connection.stirred()).await;
    for (wanted, outcome, guidance) in
        session.answer(broker, limits.max_bytes, request.session_epoch < 0).await
    {
        reply.add(&wanted, outcome, guidance);
    }
    // The session belongs to the connection, so any id will do.
    Ok(i32::from(request.session_epoch >= 0))
}

fn size(declared: i32) -> usize {
    usize::try_from(declared).unwrap_or(0)
}

fn limits(request: &FetchRequest, settings: &kasen_settings::Settings) -> Limits {
    let max_bytes = size(request.max_bytes).min(settings.fetch.max_bytes);
    Limits {
        min_bytes: size(request.min_bytes).min(max_bytes),
        max_bytes,
        max_wait: Duration::from_millis(size(request.max_wait_ms) as u64).min(settings.network.max_idle),
    }
}

fn topic_ref(version: i16, name: String, id: TopicId) -> TopicRef {
    if version >= FIRST_WITH_TOPIC_IDS { TopicRef::Id(id) } else { TopicRef::Name(name.into()) }
}

fn listed(version: i16, topics: Vec<FetchTopic>) -> impl Iterator<Item = Wanted> {
    topics.into_iter().flat_map(move |FetchTopic { topic, topic_id, partitions }| {
        let topic = topic_ref(version, topic, topic_id);
        partitions.into_iter().map(move |partition| Wanted {
            topic: topic.clone(),
            partition: partition.partition,
            reader: Reader {
                epoch: LeaderEpoch(partition.current_leader_epoch).max(LeaderEpoch::NONE),
                offset: Offset(partition.fetch_offset),
                last_epoch: LeaderEpoch(partition.last_fetched_epoch),
            },
            max_bytes: size(partition.partition_max_bytes),
            report: Report {
                cleaned: Offset(partition.cleaned_offset),
                horizon: Offset(partition.horizon_offset),
                course: Course::of_code(partition.tier_course),
                offloaded: Offset(partition.offloaded_offset),
            },
            known: Bounds::between_replicas(
                Offset(partition.log_start_offset),
                Offset(partition.high_watermark),
            ),
        })
    })
}

fn forgotten(version: i16, topics: Vec<ForgottenTopic>) -> impl Iterator<Item = (TopicRef, i32)> {
    topics.into_iter().flat_map(move |ForgottenTopic { topic, topic_id, partitions }| {
        let topic = topic_ref(version, topic, topic_id);
        partitions.into_iter().map(move |partition| (topic.clone(), partition))
    })
}

/// As in Kafka, a partition that is listed again keeps its place and takes the later values.
fn each_once(listed: impl Iterator<Item = Wanted>) -> Vec<Wanted> {
    let (mut places, mut distinct) = (BTreeMap::new(), Vec::new());
    for wanted in listed {
        let place = *places.entry((wanted.topic.clone(), wanted.partition)).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some(earlier) => *earlier = wanted,
            None => distinct.push(wanted),
        }
    }
    distinct
}

struct Reply<'a> {
    caller: &'a Caller,
    outbox: &'a mut Outbox,
    is_across_racks: bool,
    response: FetchResponse,
}

impl Reply<'_> {
    fn add(&mut self, wanted: &Wanted, outcome: Outcome, Guidance { source, clearance }: Guidance) {
        if let (true, Outcome::Records(_, slice) | Outcome::Stable(_, slice, _)) =
            (self.is_across_racks, &outcome)
        {
            self.caller.broker.traffic.note_between_racks(slice.len());
        }
        let mut data = partition_data(self.caller.version, outcome, self.outbox);
        data.partition_index = wanted.partition;
        (data.cleaned_offset, data.purged_offset) = (source.cleaned.0, source.purged.0);
        (data.horizon_offset, data.awaited_offset) = (clearance.horizon.0, clearance.awaited.0);
        if self.caller.version >= FIRST_WITH_LEADER_HINTS
            && matches!(data.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
        {
            self.hint_at_leader(wanted, &mut data);
        }
        let (topic, topic_id) = match &wanted.topic {
            TopicRef::Name(name) => (&**name, TopicId::ZERO),
            TopicRef::Id(id) => ("", *id),
        };
        let topics = &mut self.response.responses;
        match topics.last_mut() {
            Some(last) if last.topic_id == topic_id && last.topic == topic => last.partitions.push(data),
            _ => topics.push(FetchableTopicResponse {
                topic: topic.to_owned(),
                topic_id,
                partitions: vec![data],
            }),
        }
    }

    fn hint_at_leader(&mut self, wanted: &Wanted, data: &mut PartitionData) {
        let Some(hint) = LeaderHint::find(self.caller, &wanted.topic, wanted.partition) else { return };
        let LeaderHint { node_id, leader_epoch, host, port, rack } = hint;
        data.current_leader = LeaderIdAndEpoch { leader_id: node_id, leader_epoch };
        let nodes = &mut self.response.node_endpoints;
        if nodes.iter().all(|node| node.node_id != node_id) {
            nodes.push(NodeEndpoint { node_id, host, port, rack });
        }
    }
}

fn aborted_transaction(aborted: &Aborted) -> AbortedTransaction {
    AbortedTransaction { producer_id: aborted.producer.0, first_offset: aborted.first_offset.0 }
}

fn partition_data(version: i16, outcome: Outcome, outbox: &mut Outbox) -> PartitionData {
    let empty = PartitionData {
        high_watermark: -1,
        aborted_transactions: None,
        records: Some(Records::Bytes(Default::default())),
        ..Default::default()
    };
    let within = |Bounds { log_start, high_watermark, last_stable, .. }| PartitionData {
        high_watermark: high_watermark.0,
        last_stable_offset: last_stable.0,
        log_start_offset: log_start.0,
        ..empty.clone()
    };
    match outcome {
        Outcome::Records(bounds, slice) => {
            PartitionData { records: Some(outbox.records(slice)), ..within(bounds) }
        }
        Outcome::Stable(bounds, slice, aborted) => PartitionData {
            aborted_transactions: Some(aborted.iter().map(aborted_transaction).collect()),
            records: Some(outbox.records(slice)),
            ..within(bounds)
        },
        Outcome::Redirected(bounds, follower) => {
            PartitionData { preferred_read_replica: follower.0, ..within(bounds) }
        }
        Outcome::Offloaded(bounds, snapshot) => PartitionData {
            error_code: ErrorCode::OFFSET_MOVED_TO_TIERED_STORAGE,
            local_start_offset: bounds.local_start.0,
            records: Some(outbox.records(snapshot)),
            ..within(bounds)
        },
        // The follower asks again, and then gets its snapshot.
        Outcome::Unread(Mismatch::Offloaded(_)) => {
            PartitionData { error_code: ErrorCode::OFFSET_NOT_AVAILABLE, ..empty }
        }
        Outcome::Unread(Mismatch::OutOfRange(bounds)) => {
            PartitionData { error_code: ErrorCode::OFFSET_OUT_OF_RANGE, ..within(bounds) }
        }
        Outcome::Unread(Mismatch::Diverged(bounds, epoch, end)) => PartitionData {
            diverging_epoch: EpochEndOffset { epoch: epoch.0, end_offset: end.0 },
            ..within(bounds)
        },
        Outcome::Unread(Mismatch::Refused(ErrorCode::KAFKA_STORAGE_ERROR))
            if version < FIRST_WITH_STORAGE_ERROR =>
        {
            PartitionData { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..empty }
        }
        Outcome::Unread(Mismatch::Refused(
            error_code @ (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::UNKNOWN_TOPIC_ID
            | ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        )) => PartitionData { error_code, aborted_transactions: Some(Vec::new()), ..empty },
        Outcome::Unread(Mismatch::Refused(error_code)) => PartitionData { error_code, ..empty },
    }
}
