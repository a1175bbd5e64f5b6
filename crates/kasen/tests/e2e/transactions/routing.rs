//! Reaching a coordinator or a leader as a client does, through dead nodes and errors that may pass.

use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{FindCoordinatorRequest, MetadataRequest};
use kasen_wire::{ErrorCode, Request};

use crate::harness::*;

pub const TRANSACTION_KEY: i8 = 1;

/// A lone node, or a cluster.
pub trait Site {
    fn any_broker(&self) -> Connection;
    fn node(&self, id: i32) -> &Node;
}

impl Site for Node {
    fn any_broker(&self) -> Connection {
        self.connect()
    }

    fn node(&self, _: i32) -> &Node {
        self
    }
}

impl Site for Cluster {
    fn any_broker(&self) -> Connection {
        self.connect()
    }

    fn node(&self, id: i32) -> &Node {
        &self[id]
    }
}

fn reach(site: &dyn Site, id: i32) -> Attempt<Connection> {
    if id < 0 || !site.node(id).is_up() {
        return Err(format!("node {id} is not up"));
    }
    site.node(id).try_connect().map_err(|error| error.to_string())
}

fn call<R: Request>(mut connection: Connection, version: i16, request: &R) -> Attempt<R::Response> {
    connection.try_call(version, request).map_err(|error| error.to_string())
}

fn unless_passing<T>(response: T, code: impl Fn(&T) -> ErrorCode) -> Attempt<T> {
    let code = code(&response);
    let may_pass = code.is_retriable() || code == ErrorCode::CONCURRENT_TRANSACTIONS;
    if may_pass { Err(code.to_string()) } else { Ok(response) }
}

fn try_coordinator(site: &dyn Site, id: &str) -> Attempt<(i32, Connection)> {
    let request = FindCoordinatorRequest { key: id.into(), key_type: TRANSACTION_KEY, ..Default::default() };
    let found = unless_passing(call(site.any_broker(), 3, &request)?, |found| found.error_code)?;
    assert_eq!(found.error_code, ErrorCode::NONE, "{:?}", found.error_message);
    Ok((found.node_id, reach(site, found.node_id)?))
}

#[track_caller]
pub fn coordinator(site: &dyn Site, id: &str) -> (i32, Connection) {
    retry(&format!("{id} has a coordinator"), || try_coordinator(site, id))
}

#[track_caller]
pub fn ask_coordinator<R: Request>(
    site: &dyn Site,
    id: &str,
    version: i16,
    request: &R,
    code: impl Fn(&R::Response) -> ErrorCode,
) -> R::Response {
    retry(&format!("the coordinator of {id} answers"), || {
        unless_passing(call(try_coordinator(site, id)?.1, version, request)?, &code)
    })
}

#[track_caller]
pub fn ask_leader<R: Request>(
    site: &dyn Site,
    topic: &str,
    index: i32,
    version: i16,
    request: &R,
    code: impl Fn(&R::Response) -> ErrorCode,
) -> R::Response {
    let topics = Some(vec![MetadataRequestTopic { name: Some(topic.into()), ..Default::default() }]);
    let metadata = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    retry(&format!("the leader of {topic}-{index} answers"), || {
        let partitions = call(site.any_broker(), 12, &metadata)?.topics.remove(0).partitions;
        let partition = partitions.iter().find(|partition| partition.partition_index == index);
        let leader = reach(site, partition.ok_or("the partition is unknown")?.leader_id)?;
        unless_passing(call(leader, version, request)?, &code)
    })
}
