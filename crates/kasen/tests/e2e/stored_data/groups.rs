//! A group of each protocol, with its member and its offset.

use bytes::Bytes;
use kasen_wire::messages::consumer_protocol_subscription::ConsumerProtocolSubscription;
use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::*;

use crate::configs::{FROM_GROUP, SET, alter, assert_setting};
use crate::harness::*;
use crate::transactions::{NEVER_MS, OK};

const CLASSIC: &str = "classic";
const MODERN: &str = "modern";
const GROUP: i8 = 32;
const GENERATION: i32 = 1;
const MEMBER_EPOCH: i32 = 2;

fn subscription() -> Bytes {
    ConsumerProtocolSubscription { topics: vec!["events".into()], ..Default::default() }.to_versioned_bytes(3)
}

fn commit(connection: &mut Connection, group: &str, member: &str, epoch: i32, committed_offset: i64) {
    let partitions = vec![OffsetCommitRequestPartition {
        committed_offset,
        committed_leader_epoch: 7,
        committed_metadata: Some("note".into()),
        ..Default::default()
    }];
    let request = OffsetCommitRequest {
        group_id: group.into(),
        generation_id_or_member_epoch: epoch,
        member_id: member.into(),
        topics: vec![OffsetCommitRequestTopic { name: "events".into(), partitions, ..Default::default() }],
        ..Default::default()
    };
    assert_eq!(connection.call(9, &request).topics[0].partitions[0].error_code, OK, "{group}");
}

fn committed(connection: &mut Connection, group: &str) -> i64 {
    let request = OffsetFetchRequest { group_id: group.into(), topics: None, ..Default::default() };
    let topic = connection.call(7, &request).topics.remove(0);
    let [it] = &topic.partitions[..] else { panic!("{topic:?}") };
    assert_eq!(
        (&*topic.name, it.committed_leader_epoch, it.metadata.as_deref()),
        ("events", 7, Some("note"))
    );
    it.committed_offset
}

fn heartbeat(member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: MODERN.into(),
        member_id: "reader".into(),
        member_epoch,
        rebalance_timeout_ms: NEVER_MS,
        subscribed_topic_names: Some(vec!["events".into()]),
        topic_partitions: (member_epoch == 0).then(Vec::new),
        ..Default::default()
    }
}

pub fn write(node: &Node) {
    let mut connection = node.connect();
    let found = connection.call(3, &FindCoordinatorRequest { key: CLASSIC.into(), ..Default::default() });
    assert_eq!(found.error_code, OK);
    let join = JoinGroupRequest {
        group_id: CLASSIC.into(),
        group_instance_id: Some("static".into()),
        session_timeout_ms: NEVER_MS,
        rebalance_timeout_ms: NEVER_MS,
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "range".into(), metadata: subscription() }],
        ..Default::default()
    };
    let member_id = retry("the member joins", || {
        let joined = connection.call(9, &join);
        if joined.error_code == OK { Ok(joined.member_id) } else { Err(joined.error_code.to_string()) }
    });
    let sync = SyncGroupRequest {
        group_id: CLASSIC.into(),
        generation_id: GENERATION,
        member_id: member_id.clone(),
        assignments: vec![SyncGroupRequestAssignment {
            member_id: member_id.clone(),
            assignment: "all".into(),
        }],
        ..Default::default()
    };
    assert_eq!(connection.call(3, &sync).error_code, OK);
    commit(&mut connection, CLASSIC, &member_id, GENERATION, 4);

    alter(&mut connection, (GROUP, MODERN), ("consumer.session.timeout.ms", SET, Some("500000")));
    assert_eq!(connection.call(1, &heartbeat(0)).member_epoch, MEMBER_EPOCH);
    commit(&mut connection, MODERN, "reader", MEMBER_EPOCH, 6);
}

pub fn check(node: &Node) {
    let mut connection = node.connect();
    let request = DescribeGroupsRequest { groups: vec![CLASSIC.into()], ..Default::default() };
    let classic = connection.call(5, &request).groups.remove(0);
    let [member] = &classic.members[..] else { panic!("{classic:?}") };
    assert_eq!([&*classic.group_state, &*classic.protocol_data], ["Stable", "range"]);
    assert_eq!(
        (member.group_instance_id.as_deref(), &member.member_metadata, &member.member_assignment[..]),
        (Some("static"), &subscription(), &b"all"[..])
    );

    let request = ConsumerGroupDescribeRequest { group_ids: vec![MODERN.into()], ..Default::default() };
    let modern = connection.call(1, &request).groups.remove(0);
    let [reader] = &modern.members[..] else { panic!("{modern:?}") };
    let [assigned] = &reader.assignment.topic_partitions[..] else { panic!("{modern:?}") };
    assert_eq!((&*assigned.topic_name, &assigned.partitions[..]), ("events", &[0, 1, 2][..]));
    assert_setting(&mut connection, (GROUP, MODERN), "consumer.session.timeout.ms", "500000", FROM_GROUP);

    // Both members go on as they were, without joining again.
    assert_eq!([CLASSIC, MODERN].map(|group| committed(&mut connection, group)), [4, 6]);
    commit(&mut connection, CLASSIC, &member.member_id, GENERATION, 5);
    commit(&mut connection, MODERN, "reader", MEMBER_EPOCH, 7);
    assert_eq!(connection.call(1, &heartbeat(MEMBER_EPOCH)).error_code, OK);
    assert_eq!([CLASSIC, MODERN].map(|group| committed(&mut connection, group)), [5, 7]);
}
