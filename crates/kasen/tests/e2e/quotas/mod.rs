//! Quotas and limits. A debt that must still be there a moment later is one of many minutes.

mod arrivals;
mod consumers;
mod memory;
mod mutations;
mod producers;
mod sharing;
mod time;

use std::time::Duration;

use bytes::Bytes;
use kasen_wire::ErrorCode;
use kasen_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kasen_wire::messages::{
    AlterClientQuotasRequest, ApiVersionsRequest, DescribeClientQuotasRequest, ProduceRequest,
};

use crate::harness::*;

const TOPIC: &str = "events";
const PRODUCE: &str = "producer_byte_rate";
const CONSUME: &str = "consumer_byte_rate";
/// In bytes a second. One `LARGE` request then takes 1,000 seconds to pay for.
const TRICKLE: f64 = 100.0;
const LARGE: usize = 100_000;
/// Long enough for an answer that is wrongly sent to be seen on most runs.
const A_WHILE: Duration = Duration::from_millis(500);

/// Entity types with their names, where None is the default.
type Entity<'a> = &'a [(&'a str, Option<&'a str>)];

const APP: Entity = &[("client-id", Some("app"))];

fn node_with_topic(settings: &[(&str, &str)]) -> Node {
    let node = Node::with(settings);
    node.connect().create_topic(TOPIC, 2, &[]);
    node
}

fn named(mut connection: Connection, client_id: &str) -> Connection {
    connection.client_id = client_id.into();
    connection
}

fn app(node: &Node) -> Connection {
    named(node.connect(), "app")
}

/// It is in effect on that node when this returns.
#[track_caller]
fn set_quota(admin: &mut Connection, entity: Entity, key: &str, value: impl Into<Option<f64>>) {
    let value = value.into();
    let part = |&(kind, name): &(&str, Option<&str>)| EntityData {
        entity_type: kind.into(),
        entity_name: name.map(String::from),
    };
    let ops = vec![OpData { key: key.into(), value: value.unwrap_or(0.0), remove: value.is_none() }];
    let entries = vec![EntryData { entity: entity.iter().map(part).collect(), ops }];
    let result = admin.call(1, &AlterClientQuotasRequest { entries, validate_only: false }).entries.remove(0);
    assert_eq!(result.error_code, ErrorCode::NONE, "{result:?}");
}

/// For the cluster's first quota of that key.
fn set_everywhere(cluster: &Cluster, entity: Entity, key: &str, value: f64) {
    set_quota(&mut cluster.connect(), entity, key, value);
    for id in cluster.brokers() {
        eventually("each broker knows the quota", || {
            let described = cluster[id].connect().call(1, &DescribeClientQuotasRequest::default());
            described.entries.iter().flatten().flat_map(|entry| &entry.values).any(|it| it.key == key)
        });
    }
}

fn filler(bytes: usize) -> Bytes {
    TestBatch::of([TestRecord::new(vec![b'x'; bytes])]).build()
}

fn write(bytes: usize, acks: i16) -> ProduceRequest {
    produce_request(TOPIC, 0, acks, filler(bytes))
}

/// Returns the throttle time.
#[track_caller]
fn produce(connection: &mut Connection, bytes: usize) -> i32 {
    let response = connection.call(12, &write(bytes, -1));
    assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::NONE, "{response:?}");
    response.throttle_time_ms
}

/// Whether `throttle_ms` is what that many `LARGE` requests cost at a `TRICKLE`.
fn is_debt_of(requests: i32, throttle_ms: i32) -> bool {
    (requests * 1_000_000 - 500_000..=requests * 1_003_000).contains(&throttle_ms)
}

/// Leaves a request unanswered.
fn is_muted(connection: &mut Connection) -> bool {
    connection.send(0, &ApiVersionsRequest::default());
    connection.is_silent_for(A_WHILE)
}
