use kasen_wire::Uuid;
use kasen_wire::messages::offset_fetch_request::*;

use super::*;

#[test]
fn offsets_are_committed_and_fetched_in_every_version() {
    let (_node, mut client) = start(&[]);
    let topic_id = client.create_topic("t", 2, &[]);
    let (name, partition_indexes) = (String::from("t"), vec![0, 1]);
    let old_topic =
        OffsetFetchRequestTopic { name: name.clone(), partition_indexes: partition_indexes.clone() };
    let topics = Some(vec![OffsetFetchRequestTopics { name, topic_id, partition_indexes }]);
    let fetch = OffsetFetchRequest {
        group_id: GROUP.into(),
        topics: Some(vec![old_topic]),
        groups: vec![OffsetFetchRequestGroup { group_id: GROUP.into(), topics, ..Default::default() }],
        require_stable: true,
    };
    for commit_version in 2..=10 {
        let mut request = commit_request(GROUP, "t", commit_version.into());
        request.topics[0].topic_id = topic_id;
        request.topics[0].partitions[0].committed_leader_epoch = 7;
        request.topics[0].partitions[0].committed_metadata = Some("note".into());
        assert_eq!(commit_errors(&client.call(commit_version, &request)), [OK]);

        for version in 1..=10 {
            let response = client.call(version, &fetch);
            let old = response.topics.iter().flat_map(|topic| &topic.partitions);
            let old = old.map(|at| {
                (at.error_code, at.committed_offset, at.committed_leader_epoch, at.metadata.as_deref())
            });
            let new = response.groups.iter().flat_map(|group| &group.topics[0].partitions);
            let new = new.map(|at| {
                (at.error_code, at.committed_offset, at.committed_leader_epoch, at.metadata.as_deref())
            });
            let epoch = if commit_version >= 6 && version >= 5 { 7 } else { -1 };
            let expected = [(OK, commit_version.into(), epoch, Some("note")), (OK, -1, -1, Some(""))];
            assert_eq!(
                old.chain(new).collect::<Vec<_>>(),
                expected,
                "versions {commit_version} and {version}"
            );
        }
    }
}

#[test]
fn a_fetch_by_id_lists_all_topics_and_refuses_unknown_ids() {
    let (_node, mut client) = start(&[]);
    let topic_id = client.create_topic("t", 1, &[]);
    assert_eq!(commit(&mut client, GROUP, "t", 3), OK);
    let unknown = OffsetFetchRequestTopics {
        topic_id: Uuid([9; 16]),
        partition_indexes: vec![0],
        ..Default::default()
    };
    let groups = [(GROUP, None), ("other", Some(vec![unknown])), (GROUP, None)];
    let groups = groups.map(|(id, topics)| OffsetFetchRequestGroup {
        group_id: id.into(),
        topics,
        ..Default::default()
    });
    let found = client.call(10, &OffsetFetchRequest { groups: groups.into(), ..Default::default() }).groups;
    let topics = found.iter().flat_map(|group| &group.topics);
    let found: Vec<_> = topics
        .map(|at| (at.topic_id, at.partitions[0].error_code, at.partitions[0].committed_offset))
        .collect();
    assert_eq!(found, [(topic_id, OK, 3), (Uuid([9; 16]), ErrorCode::UNKNOWN_TOPIC_ID, -1)]);
}

#[test]
fn a_node_that_is_not_the_coordinator_says_so_in_each_versions_way() {
    let node = Node::start();
    let mut client = node.connect();
    let topics = Some(vec![OffsetFetchRequestTopic { name: "t".into(), partition_indexes: vec![0] }]);
    let groups = vec![OffsetFetchRequestGroup::default()];
    let request = OffsetFetchRequest { topics, groups, ..Default::default() };
    assert_eq!(client.call(1, &request).topics[0].partitions[0].error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(client.call(2, &request).error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(client.call(8, &request).groups[0].error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(client.call(5, &ListGroupsRequest::default()), ListGroupsResponse::default());
}

#[test]
fn bad_partitions_are_refused_one_by_one() {
    let (_node, mut client) = start(&[("offset.metadata.max.bytes", "4")]);
    let mut request = commit_request(GROUP, "missing", 5);
    let partitions = [(2, ""), (0, "12345"), (1, "1234")].map(|(partition_index, metadata)| {
        OffsetCommitRequestPartition {
            partition_index,
            committed_offset: 5,
            committed_metadata: Some(metadata.into()),
            ..Default::default()
        }
    });
    request.topics.push(OffsetCommitRequestTopic {
        name: "orders".into(),
        partitions: partitions.into(),
        topic_id: Uuid([9; 16]),
    });
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(
        commit_errors(&client.call(9, &request)),
        [unknown, unknown, ErrorCode::OFFSET_METADATA_TOO_LARGE, OK]
    );
    assert_eq!(commit_errors(&client.call(10, &request)), [ErrorCode::UNKNOWN_TOPIC_ID; 4]);
    assert_eq!(committed(&mut client, GROUP), ["orders-1=5"]);
}

#[test]
fn commits_succeed_while_preparing_but_not_while_completing() {
    let (node, mut admin) = start(&[]);
    let (mut member, mut newcomer) = (Member::new(&node).alone(), Member::new(&node));
    let pending = newcomer.start_join();
    member.await_rebalance();
    assert_eq!(member.commit("orders", 1), OK);

    member.join();
    newcomer.finish_join(pending);
    assert_eq!(member.commit("orders", 2), ErrorCode::REBALANCE_IN_PROGRESS);
    member.sync();
    member.joined.generation_id -= 1;
    assert_eq!(member.commit("orders", 3), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(committed(&mut admin, GROUP), ["orders-0=1"]);
}

#[test]
fn an_outsider_may_commit_only_to_an_empty_group() {
    let (node, mut admin) = start(&[]);
    let with_generation =
        OffsetCommitRequest { generation_id_or_member_epoch: 1, ..commit_request(GROUP, "orders", 1) };
    assert_eq!(commit_errors(&admin.call(8, &with_generation)), [ErrorCode::ILLEGAL_GENERATION]);
    assert_eq!(commit_errors(&admin.call(9, &with_generation)), [ErrorCode::GROUP_ID_NOT_FOUND]);

    let mut member = Member::new(&node).alone();
    assert_eq!(commit(&mut admin, GROUP, "orders", 1), ErrorCode::UNKNOWN_MEMBER_ID);
    member.leave();
    assert_eq!(commit(&mut admin, GROUP, "orders", 1), OK);
    assert_eq!(commit(&mut admin, "", "orders", 1), OK);
}

#[test]
fn only_offsets_that_no_member_consumes_expire() {
    let (node, mut admin) = start(&[("offsets.retention.check.interval.ms", "20")]);
    let mut member = Member::new(&node).alone();
    for topic in ["orders", "refunds"] {
        let request = OffsetCommitRequest {
            generation_id_or_member_epoch: 1,
            member_id: member.id(),
            retention_time_ms: 0,
            ..commit_request(GROUP, topic, 5)
        };
        assert_eq!(commit_errors(&admin.call(4, &request)), [OK]);
    }
    eventually("the unused offset expires", || committed(&mut admin, GROUP) == ["orders-0=5"]);
    member.leave();
    await_state(&mut admin, "Dead", 0);
}

#[test]
fn a_recreated_topic_has_no_offsets_also_around_a_crash() {
    let (mut node, mut admin) = start(&[("offsets.topic.num.partitions", "1")]);
    let delete = |admin: &mut Connection, topic: &str| {
        let request = DeleteTopicsRequest {
            topic_names: vec![topic.into()],
            timeout_ms: NEVER_MS,
            ..Default::default()
        };
        assert_eq!(admin.call(5, &request).responses[0].error_code, OK);
    };
    assert_eq!((commit(&mut admin, GROUP, "orders", 5), commit(&mut admin, GROUP, "refunds", 6)), (OK, OK));
    delete(&mut admin, "orders");
    eventually("the offset is erased", || {
        admin.fetch_all(OFFSETS_TOPIC, 0).iter().any(|record| record.value.is_none())
    });
    admin.create_topic("orders", 1, &[]);
    assert_eq!(committed(&mut admin, GROUP), ["refunds-0=6"]);

    assert_eq!(commit(&mut admin, GROUP, "orders", 1), OK);
    delete(&mut admin, "refunds");
    let mut admin = crash(&mut node);
    admin.create_topic("refunds", 1, &[]);
    assert_eq!(committed(&mut admin, GROUP), ["orders-0=1"]);
}

#[test]
fn lag_is_a_metric() {
    let (node, mut client) = start(&[]);
    client.produce("orders", 0, batch(&["a", "b", "c"]));
    assert_eq!(commit(&mut client, GROUP, "orders", 1), OK);
    let lag = r#"kafka_consumergroup_lag{consumergroup="billing",topic="orders",partition="0"} 2"#;
    assert_mentions(&node.http_get("/metrics").1, &[lag]);
}
