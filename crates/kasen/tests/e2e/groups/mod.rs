//! Groups and their offsets. The helpers here speak the classic protocol.

mod admin;
mod consumer;
mod durability;
pub mod failover;
mod limits;
mod membership;
mod offsets;
mod static_members;

use bytes::Bytes;
use kasen_wire::messages::consumer_protocol_subscription::ConsumerProtocolSubscription;
use kasen_wire::messages::describe_groups_response::DescribedGroup;
use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::leave_group_request::MemberIdentity;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::*;
use kasen_wire::{ErrorCode, Message};

use crate::harness::*;

const GROUP: &str = "billing";
const OFFSETS_TOPIC: &str = "__consumer_offsets";
const OK: ErrorCode = ErrorCode::NONE;
/// A timeout that no test reaches.
const NEVER_MS: i32 = 600_000;

/// A node with the topics `orders` and `refunds`, two partitions each, and the offsets topic.
fn start(settings: &[(&str, &str)]) -> (Node, Connection) {
    let node = Node::with(&[&[("group.min.session.timeout.ms", "1")], settings].concat());
    let mut admin = node.connect();
    admin.create_topic("orders", 2, &[]);
    admin.create_topic("refunds", 2, &[]);
    let found = admin.call(3, &FindCoordinatorRequest { key: GROUP.into(), ..Default::default() });
    assert_eq!(found.error_code, OK);
    (node, admin)
}

/// Kills the node, and connects again once it is back.
fn crash(node: &mut Node) -> Connection {
    node.kill();
    node.restart();
    eventually("the groups are loaded", || node.http_get("/ready").0 == 200);
    node.connect()
}

fn subscription(topic: &str) -> Bytes {
    ConsumerProtocolSubscription { topics: vec![topic.into()], ..Default::default() }.to_versioned_bytes(3)
}

/// A commit for partition 0 from outside the group.
fn commit_request(group: &str, topic: &str, committed_offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: topic.into(), partitions, ..Default::default() }];
    OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }
}

fn commit_errors(response: &OffsetCommitResponse) -> Vec<ErrorCode> {
    response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
}

fn commit(connection: &mut Connection, group: &str, topic: &str, offset: i64) -> ErrorCode {
    commit_errors(&connection.call(9, &commit_request(group, topic, offset)))[0]
}

/// All of a group's offsets, each as `topic-partition=offset`.
fn committed(connection: &mut Connection, group: &str) -> Vec<String> {
    let response = connection
        .call(7, &OffsetFetchRequest { group_id: group.into(), topics: None, ..Default::default() });
    assert_eq!(response.error_code, OK);
    let mut offsets = Vec::new();
    for topic in response.topics {
        let partitions = topic.partitions.iter();
        offsets.extend(
            partitions.map(|at| format!("{}-{}={}", topic.name, at.partition_index, at.committed_offset)),
        );
    }
    offsets
}

fn describe(connection: &mut Connection, group: &str) -> DescribedGroup {
    connection
        .call(5, &DescribeGroupsRequest { groups: vec![group.into()], ..Default::default() })
        .groups
        .remove(0)
}

fn await_state(connection: &mut Connection, state: &str, size: usize) {
    eventually(&format!("the group is {state} with {size} members"), || {
        let group = describe(connection, GROUP);
        group.group_state == state && group.members.len() == size
    });
}

/// A consumer of `orders`, on a connection of its own.
struct Member {
    connection: Connection,
    join_version: i16,
    /// What it sends when it joins, which includes its ids.
    request: JoinGroupRequest,
    /// Its last successful join.
    joined: JoinGroupResponse,
}

impl Member {
    fn new(node: &Node) -> Member {
        let request = JoinGroupRequest {
            group_id: GROUP.into(),
            session_timeout_ms: NEVER_MS,
            rebalance_timeout_ms: NEVER_MS,
            protocol_type: "consumer".into(),
            protocols: vec![JoinGroupRequestProtocol {
                name: "range".into(),
                metadata: subscription("orders"),
            }],
            ..Default::default()
        };
        Member { connection: node.connect(), join_version: 9, request, joined: JoinGroupResponse::default() }
    }

    fn instance(node: &Node, instance_id: &str) -> Member {
        let mut member = Member::new(node);
        member.request.group_instance_id = Some(instance_id.into());
        member
    }

    fn id(&self) -> String {
        self.request.member_id.clone()
    }

    fn ask_for_id(&mut self) {
        let response = self.connection.call(self.join_version, &self.request);
        assert_eq!(response.error_code, ErrorCode::MEMBER_ID_REQUIRED);
        self.request.member_id = response.member_id;
    }

    fn start_join(&mut self) -> Pending<JoinGroupRequest> {
        if self.join_version >= 4 && self.id().is_empty() && self.request.group_instance_id.is_none() {
            self.ask_for_id();
        }
        self.connection.send(self.join_version, &self.request)
    }

    #[track_caller]
    fn finish_join(&mut self, pending: Pending<JoinGroupRequest>) -> &JoinGroupResponse {
        self.joined = self.connection.receive(pending);
        assert_eq!(self.joined.error_code, OK);
        self.request.member_id = self.joined.member_id.clone();
        &self.joined
    }

    #[track_caller]
    fn join(&mut self) -> &JoinGroupResponse {
        let pending = self.start_join();
        self.finish_join(pending)
    }

    /// Sends one request, and returns only its error.
    fn try_join(&mut self) -> ErrorCode {
        self.connection.call(self.join_version, &self.request).error_code
    }

    /// A leader gives each member its own member id as its share.
    fn sync_request(&self) -> SyncGroupRequest {
        let shares = self.joined.members.iter().map(|member| SyncGroupRequestAssignment {
            member_id: member.member_id.clone(),
            assignment: member.member_id.clone().into(),
        });
        SyncGroupRequest {
            group_id: GROUP.into(),
            generation_id: self.joined.generation_id,
            member_id: self.id(),
            group_instance_id: self.request.group_instance_id.clone(),
            protocol_type: Some(self.request.protocol_type.clone()),
            protocol_name: self.joined.protocol_name.clone(),
            assignments: shares.collect(),
        }
    }

    fn try_sync(&mut self) -> SyncGroupResponse {
        self.connection.call(5, &self.sync_request())
    }

    #[track_caller]
    fn sync(&mut self) -> Bytes {
        let response = self.try_sync();
        assert_eq!(response.error_code, OK);
        response.assignment
    }

    fn heartbeat_request(&self) -> HeartbeatRequest {
        let SyncGroupRequest { group_id, generation_id, member_id, group_instance_id, .. } =
            self.sync_request();
        HeartbeatRequest { group_id, generation_id, member_id, group_instance_id }
    }

    fn heartbeat(&mut self) -> ErrorCode {
        self.connection.call(4, &self.heartbeat_request()).error_code
    }

    fn await_rebalance(&mut self) {
        eventually("a rebalance starts", || self.heartbeat() == ErrorCode::REBALANCE_IN_PROGRESS);
    }

    fn commit(&mut self, topic: &str, offset: i64) -> ErrorCode {
        let request = OffsetCommitRequest {
            generation_id_or_member_epoch: self.joined.generation_id,
            member_id: self.id(),
            group_instance_id: self.request.group_instance_id.clone(),
            ..commit_request(GROUP, topic, offset)
        };
        commit_errors(&self.connection.call(9, &request))[0]
    }

    fn leave_request(&self) -> LeaveGroupRequest {
        let members = vec![MemberIdentity { member_id: self.id(), ..Default::default() }];
        LeaveGroupRequest { group_id: GROUP.into(), member_id: self.id(), members }
    }

    fn leave(&mut self) {
        assert_eq!(self.connection.call(5, &self.leave_request()).members[0].error_code, OK);
    }

    /// Forms a stable group by itself.
    fn alone(mut self) -> Member {
        self.join();
        self.sync();
        self
    }

    /// Has `other` start a rebalance, and joins it. The group is left waiting for assignments.
    fn rebalance_with(&mut self, other: &mut Member) {
        let pending = other.start_join();
        self.await_rebalance();
        self.join();
        other.finish_join(pending);
    }
}

/// A stable group in generation 2, led by the first.
fn pair(leader: Member, mut follower: Member) -> (Member, Member) {
    let mut leader = leader.alone();
    leader.rebalance_with(&mut follower);
    leader.sync();
    follower.sync();
    (leader, follower)
}
