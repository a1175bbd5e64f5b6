//! The routes that show the cluster: its overview, findings, nodes, topics and groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Extension, Path, RawQuery};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kasen_http::{Access, Route, Routes, SubjectKind, Visitor, error_response};
use kasen_metadata::{Image, Partition, Topic};
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use kasen_wire::{NodeId, TopicId};
use serde::Serialize;
use serde_json::{Value, json};

use super::changes::{check_serving, status_of};
use super::gate::caller_of;
use crate::metrics::is_under_replicated;
use crate::monitor::{AskReading, Choice, GroupReading, Moment, Panorama, TopicReading};

const MAX_FINDINGS: usize = 500;

pub fn add_to(routes: Routes) -> Routes {
    let (own, describe) = (Access::AsVisitor, Access::Cluster(Operation::Describe));
    routes
        .with(Route::get("/api/v1/overview", describe, "The cluster's counts and recent traffic"), overview)
        .with(Route::get("/api/v1/findings", own, "What is wrong, with evidence and a remedy"), findings)
        .with(Route::get("/api/v1/nodes", describe, "The nodes, with their load and disks"), nodes)
        .with(Route::get(super::topics::PATH, own, "The topics that the caller may describe"), topics)
        .with(Route::get("/api/v1/topics/{topic}", own, "A topic's partitions, rate and groups"), topic)
        .with(
            Route::get("/api/v1/groups", own, "The groups that the caller may describe, with their lag"),
            groups,
        )
        .with(Route::get("/api/v1/group", own, "The offsets and lag of the group ?id="), group)
}

type Answer = Result<Response, Response>;

async fn look(
    visitor: &Visitor,
    topics: Choice<TopicId>,
    groups: Choice<String>,
) -> Result<(Panorama, Arc<Image>), Response> {
    let caller = caller_of(visitor);
    check_serving(caller).map_err(|error| error_response(status_of(error.code), &error.message))?;
    Ok((caller.broker.panorama(&AskReading { topics, groups }).await, caller.broker.quorum.image()))
}

fn sees(visitor: &Visitor, kind: ResourceType, name: &str) -> bool {
    visitor.may_quietly(Operation::Describe, kind, name)
}

fn denial(visitor: &Visitor, kind: ResourceType, name: &str) -> Option<Response> {
    let message =
        || format!("{} needs an ACL that allows Describe on the {kind} {name:?}", visitor.principal());
    (!visitor.may(Operation::Describe, kind, name)).then(|| error_response(StatusCode::FORBIDDEN, &message()))
}

async fn overview(Extension(visitor): Extension<Visitor>) -> Answer {
    let (all, image) = look(&visitor, Choice::None, Choice::All).await?;
    let count = |counts: fn(&Partition) -> bool| {
        image.topics().flat_map(|it| &it.partitions).filter(|it| counts(it)).count()
    };
    // The nodes' samples are less than an interval apart.
    let mut history = Vec::<Moment>::new();
    for (back, moment) in all.nodes.values().flat_map(|node| node.moments.iter().enumerate()) {
        let Some(sum) = history.get_mut(back) else {
            history.push(*moment);
            continue;
        };
        let slower = |a: Option<f32>, b: Option<f32>| a.into_iter().chain(b).reduce(f32::max);
        *sum = Moment {
            at: sum.at,
            bytes_in: sum.bytes_in + moment.bytes_in,
            bytes_out: sum.bytes_out + moment.bytes_out,
            records_in: sum.records_in + moment.records_in,
            requests: sum.requests + moment.requests,
            produce_p99_ms: slower(sum.produce_p99_ms, moment.produce_p99_ms),
            end_to_end_p99_ms: slower(sum.end_to_end_p99_ms, moment.end_to_end_p99_ms),
            lag: sum.lag + moment.lag,
        };
    }
    history.sort_by_key(|moment| moment.at);
    let fenced = image.brokers().filter(|broker| broker.fenced).count();
    let overview = json!({
        "cluster": image.cluster_id(),
        "brokers": image.brokers().len() - fenced,
        "fenced_brokers": fenced,
        "topics": image.topics().len(),
        "partitions": image.partition_count(),
        "offline_partitions": count(|partition| !partition.has_leader()),
        "under_replicated_partitions": count(is_under_replicated),
        "groups": all.groups.len(),
        "stored_bytes": all.nodes.values().flat_map(|node| &node.disks).map(|disk| disk.stored_bytes).sum::<u64>(),
        "history": history,
    });
    Ok(Json(overview).into_response())
}

async fn findings(Extension(visitor): Extension<Visitor>) -> Answer {
    let caller = caller_of(&visitor);
    check_serving(caller).map_err(|error| error_response(status_of(error.code), &error.message))?;
    let (mut findings, silent) =
        caller.broker.findings(|id| sees(&visitor, ResourceType::TransactionalId, id)).await;
    let sees_cluster = sees(&visitor, ResourceType::Cluster, CLUSTER_NAME);
    // A group's evidence names its topics.
    let groups = match sees_cluster {
        true => BTreeMap::new(),
        false => BTreeMap::from_iter(caller.broker.group_topics().await),
    };
    findings.retain(|finding| {
        let name = &finding.subject.name;
        sees_cluster
            || match finding.subject.kind {
                SubjectKind::Topic => sees(&visitor, ResourceType::Topic, name),
                SubjectKind::Group => {
                    let sees_all = |topics: &Vec<String>| {
                        topics.iter().all(|it| sees(&visitor, ResourceType::Topic, it))
                    };
                    sees(&visitor, ResourceType::Group, name) && groups.get(name).is_some_and(sees_all)
                }
                _ => false,
            }
    });
    let omitted = findings.split_off(findings.len().min(MAX_FINDINGS)).len();
    Ok(Json(json!({ "findings": findings, "omitted": omitted, "silent_nodes": silent })).into_response())
}

async fn nodes(Extension(visitor): Extension<Visitor>) -> Answer {
    let (all, image) = look(&visitor, Choice::None, Choice::None).await?;
    let broker = &caller_of(&visitor).broker;
    let voters = Vec::from_iter(broker.quorum.status().voters.iter().map(|voter| voter.id));
    let mut shares: BTreeMap<NodeId, (usize, usize)> =
        image.brokers().map(|it| it.id).chain(voters.iter().copied()).map(|id| (id, (0, 0))).collect();
    for partition in image.topics().flat_map(|topic| &topic.partitions) {
        for replica in &partition.replicas {
            shares.entry(*replica).and_modify(|(leaders, replicas)| {
                (*leaders, *replicas) = (*leaders + usize::from(partition.leader == *replica), *replicas + 1);
            });
        }
    }
    let nodes = shares.into_iter().map(|(id, (leaders, replicas))| {
        let (info, reading) = (image.broker(id), all.nodes.get(&id));
        let address =
            info.and_then(|it| it.endpoints.get(&broker.settings.replication.inter_broker_listener));
        let latest = reading.and_then(|reading| reading.moments.first());
        json!({
            "id": id,
            "address": address.map(|at| format!("{}:{}", at.host, at.port)),
            "rack": info.and_then(|info| info.rack.as_ref()),
            "is_broker": info.is_some(),
            "is_voter": voters.contains(&id),
            "is_fenced": info.is_some_and(|info| info.fenced),
            "is_silent": all.silent.contains(&id),
            "leaders": leaders,
            "replicas": replicas,
            "bytes_in": latest.map(|moment| moment.bytes_in),
            "bytes_out": latest.map(|moment| moment.bytes_out),
            "disks": reading.map_or(&[][..], |reading| &reading.disks),
        })
    });
    let controller = broker.quorum.leadership().borrow().leader.as_ref().map(|leader| leader.id);
    Ok(Json(json!({ "controller": controller, "nodes": Value::from_iter(nodes) })).into_response())
}

#[derive(Serialize)]
struct TopicRow<'a> {
    name: &'a str,
    id: String,
    partitions: usize,
    replication_factor: usize,
    internal: bool,
    mirror: Option<&'a str>,
    bytes: Option<u64>,
    offsets: Option<i64>,
    records_in: Option<f64>,
    offline_partitions: usize,
    under_replicated_partitions: usize,
}

fn topic_row<'a>(image: &'a Image, topic: &'a Topic, reading: Option<&TopicReading>) -> TopicRow<'a> {
    let partitions = reading.map(|reading| reading.partitions.iter());
    TopicRow {
        name: &topic.name,
        id: topic.id.to_string(),
        partitions: topic.partitions.len(),
        replication_factor: topic.replication_factor(),
        internal: kasen_wire::service_topics::is_internal(&topic.name),
        mirror: image.mirror_of(topic.id),
        bytes: partitions.clone().map(|all| all.map(|it| it.bytes).sum()),
        offsets: partitions.clone().map(|all| all.map(|it| it.end - it.start).sum()),
        records_in: partitions.map(|all| all.map(|it| it.records_in).sum()),
        offline_partitions: topic.partitions.iter().filter(|it| !it.has_leader()).count(),
        under_replicated_partitions: topic.partitions.iter().filter(|it| is_under_replicated(it)).count(),
    }
}

async fn topics(Extension(visitor): Extension<Visitor>) -> Answer {
    let (all, image) = look(&visitor, Choice::All, Choice::None).await?;
    let visible = image.topics().filter(|topic| sees(&visitor, ResourceType::Topic, &topic.name));
    let rows = Vec::from_iter(visible.map(|topic| topic_row(&image, topic, all.topics.get(&topic.id))));
    Ok(Json(BTreeMap::from([("topics", rows)])).into_response())
}

async fn topic(Extension(visitor): Extension<Visitor>, Path(name): Path<String>) -> Answer {
    denial(&visitor, ResourceType::Topic, &name).map_or(Ok(()), Err)?;
    let absent = || error_response(StatusCode::NOT_FOUND, &format!("there is no topic {name:?}"));
    let topic = caller_of(&visitor).broker.quorum.image().topic(&name).ok_or_else(absent)?.clone();
    let (all, image) = look(&visitor, Choice::One(topic.id), Choice::All).await?;
    let reading = all.topics.get(&topic.id);
    let known =
        BTreeMap::from_iter(reading.into_iter().flat_map(|it| &it.partitions).map(|it| (it.index, it)));
    let layout = (0..).zip(&topic.partitions).map(|(index, partition)| {
        let known = known.get(&index);
        json!({
            "partition": index,
            "leader": partition.has_leader().then_some(partition.leader),
            "replicas": partition.replicas,
            "in_sync": partition.isr,
            "start": known.map(|it| it.start),
            "end": known.map(|it| it.end),
            "last_stable": known.map(|it| it.last_stable),
            "bytes": known.map(|it| it.bytes),
            "records_in": known.map(|it| it.records_in),
        })
    });
    let rate = |back| reading.and_then(|reading| reading.rates.get(back).copied()).unwrap_or(0.0);
    let history =
        all.steps().iter().enumerate().rev().map(|(back, at)| json!({ "at": at, "records_in": rate(back) }));
    let mut answer = json!(topic_row(&image, &topic, reading));
    (answer["layout"], answer["history"]) = (layout.collect(), history.collect());
    let readers = all.groups.values().filter(|group| group.topics.contains(&name));
    answer["groups"] = readers.filter_map(|group| group_row(&visitor, group)).collect();
    Ok(Json(answer).into_response())
}

/// The lag is hidden if it counts topics that are.
fn group_row(visitor: &Visitor, group: &GroupReading) -> Option<Value> {
    let topics =
        Vec::from_iter(group.topics.iter().filter(|topic| sees(visitor, ResourceType::Topic, topic)));
    let whole = (topics.len() == group.topics.len()).then_some(group);
    sees(visitor, ResourceType::Group, &group.id).then(|| {
        json!({
            "id": group.id,
            "state": group.state,
            "type": group.kind,
            "members": group.members,
            "topics": topics,
            "lag": whole.and_then(|group| group.lag),
            "lag_seconds": whole.and_then(|group| group.age).map(|age| age.as_secs()),
        })
    })
}

async fn groups(Extension(visitor): Extension<Visitor>) -> Answer {
    let (all, _) = look(&visitor, Choice::None, Choice::All).await?;
    let rows = Value::from_iter(all.groups.values().filter_map(|group| group_row(&visitor, group)));
    Ok(Json(json!({ "groups": rows })).into_response())
}

async fn group(Extension(visitor): Extension<Visitor>, RawQuery(query): RawQuery) -> Answer {
    let mut parameters = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes()).into_owned();
    let (_, id) = parameters
        .find(|(key, _)| key == "id")
        .ok_or_else(|| error_response(StatusCode::BAD_REQUEST, "name the group with ?id="))?;
    denial(&visitor, ResourceType::Group, &id).map_or(Ok(()), Err)?;
    let (all, _) = look(&visitor, Choice::None, Choice::One(id.clone())).await?;
    let Some((group, mut answer)) =
        all.groups.get(&id).and_then(|group| Some((group, group_row(&visitor, group)?)))
    else {
        return Err(match all.silent.first() {
            Some(node) => {
                error_response(StatusCode::SERVICE_UNAVAILABLE, &format!("broker {node} does not answer"))
            }
            None => error_response(StatusCode::NOT_FOUND, &format!("there is no group {id:?}")),
        });
    };
    let visible = Vec::from_iter(
        group.offsets.iter().filter(|it| sees(&visitor, ResourceType::Topic, &it.partition.topic)),
    );
    let history = group.history.iter().filter(|_| visible.len() == group.offsets.len());
    answer["history"] =
        history.map(|(at, lag, age)| json!({ "at": at, "lag": lag, "lag_seconds": age })).collect();
    let offsets = visible.iter().map(|offset| {
        let measure = offset.measure;
        json!({
            "topic": offset.partition.topic,
            "partition": offset.partition.partition,
            "committed": offset.committed,
            "start": measure.map(|it| it.start),
            "end": measure.map(|it| it.end),
            "lag": measure.map(|it| it.records),
            "lag_seconds": measure.and_then(|it| it.age).map(|age| age.as_secs()),
            "expires_in_seconds": measure.and_then(|it| it.time_left).map(|left| left.as_secs()),
        })
    });
    answer["offsets"] = offsets.collect();
    Ok(Json(answer).into_response())
}
