//! Requests about a scene's group.

use kasen_wire::messages::*;

use super::Scene;

/// No member's session ends while the table runs.
const SESSION_MS: i32 = 20 * 60_000;
const PROTOCOL_TYPE: &str = "workers";
const PROTOCOL: &str = "any";

pub fn find_group(scene: &Scene) -> FindCoordinatorRequest {
    FindCoordinatorRequest {
        key: scene.group.clone(),
        key_type: 0,
        coordinator_keys: vec![scene.group.clone()],
    }
}

/// As a static member where the version allows, which needs no second step.
pub fn join(scene: &Scene) -> JoinGroupRequest {
    let protocol =
        join_group_request::JoinGroupRequestProtocol { name: PROTOCOL.into(), metadata: "wish".into() };
    JoinGroupRequest {
        group_id: scene.group.clone(),
        session_timeout_ms: SESSION_MS,
        rebalance_timeout_ms: SESSION_MS,
        group_instance_id: Some("instance".into()),
        protocol_type: PROTOCOL_TYPE.into(),
        protocols: vec![protocol],
        ..Default::default()
    }
}

pub fn sync(scene: &Scene) -> SyncGroupRequest {
    let member_id = scene.member.clone();
    let share = sync_group_request::SyncGroupRequestAssignment { member_id, assignment: "share".into() };
    SyncGroupRequest {
        group_id: scene.group.clone(),
        generation_id: 1,
        member_id: scene.member.clone(),
        group_instance_id: None,
        protocol_type: Some(PROTOCOL_TYPE.into()),
        protocol_name: Some(PROTOCOL.into()),
        assignments: vec![share],
    }
}

pub fn heartbeat(scene: &Scene) -> HeartbeatRequest {
    let (group_id, member_id) = (scene.group.clone(), scene.member.clone());
    HeartbeatRequest { group_id, member_id, generation_id: 1, group_instance_id: None }
}

pub fn leave(scene: &Scene) -> LeaveGroupRequest {
    let member =
        leave_group_request::MemberIdentity { member_id: scene.member.clone(), ..Default::default() };
    LeaveGroupRequest {
        group_id: scene.group.clone(),
        member_id: scene.member.clone(),
        members: vec![member],
    }
}

pub fn describe_group(scene: &Scene) -> DescribeGroupsRequest {
    DescribeGroupsRequest { groups: vec![scene.group.clone()], include_authorized_operations: true }
}

pub fn delete_group(scene: &Scene) -> DeleteGroupsRequest {
    DeleteGroupsRequest { groups_names: vec![scene.group.clone()] }
}

pub fn subscribe(scene: &Scene) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: scene.group.clone(),
        member_id: scene.member.clone(),
        rebalance_timeout_ms: SESSION_MS,
        subscribed_topic_names: Some(vec![scene.topic.clone()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    }
}

pub fn describe_consumers(scene: &Scene) -> ConsumerGroupDescribeRequest {
    ConsumerGroupDescribeRequest { group_ids: vec![scene.group.clone()], include_authorized_operations: true }
}

pub fn commit_offset(scene: &Scene) -> OffsetCommitRequest {
    use offset_commit_request::*;
    let partitions = vec![OffsetCommitRequestPartition { committed_offset: 42, ..Default::default() }];
    let topic = OffsetCommitRequestTopic { name: scene.topic.clone(), topic_id: scene.topic_id, partitions };
    OffsetCommitRequest { group_id: scene.group.clone(), topics: vec![topic], ..Default::default() }
}

pub fn fetch_offset(scene: &Scene) -> OffsetFetchRequest {
    use offset_fetch_request::*;
    let (name, topic_id) = (scene.topic.clone(), scene.topic_id);
    let mut request = all_offsets(scene);
    request.topics = Some(vec![OffsetFetchRequestTopic { name: name.clone(), partition_indexes: vec![0] }]);
    request.groups[0].topics =
        Some(vec![OffsetFetchRequestTopics { name, topic_id, partition_indexes: vec![0] }]);
    OffsetFetchRequest { require_stable: true, ..request }
}

pub fn all_offsets(scene: &Scene) -> OffsetFetchRequest {
    let group_id = scene.group.clone();
    let group =
        offset_fetch_request::OffsetFetchRequestGroup { group_id, topics: None, ..Default::default() };
    OffsetFetchRequest {
        group_id: scene.group.clone(),
        topics: None,
        groups: vec![group],
        require_stable: false,
    }
}

pub fn delete_offset(scene: &Scene) -> OffsetDeleteRequest {
    let (name, partitions) = (scene.topic.clone(), vec![Default::default()]);
    let topic = offset_delete_request::OffsetDeleteRequestTopic { name, partitions };
    OffsetDeleteRequest { group_id: scene.group.clone(), topics: vec![topic] }
}
