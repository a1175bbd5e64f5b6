use kasen_wire::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};

use super::*;

#[test]
fn a_description_shows_the_protocol_only_while_the_group_is_stable() {
    let (node, mut admin) = start(&[]);
    let mut member = Member::instance(&node, "one");
    member.join();
    let group = describe(&mut admin, GROUP);
    assert_eq!((&*group.group_state, &*group.protocol_data), ("CompletingRebalance", ""));
    assert_eq!(group.members[0].member_metadata, "");

    member.sync();
    let request = DescribeGroupsRequest {
        groups: vec![GROUP.into(), "missing".into()],
        include_authorized_operations: true,
    };
    for version in 0..=6 {
        let [group, missing] = &admin.call(version, &request).groups[..] else {
            panic!("two groups were asked for")
        };
        assert_eq!(
            (&*group.group_state, &*group.protocol_type, &*group.protocol_data),
            ("Stable", "consumer", "range")
        );
        assert_eq!(group.authorized_operations, if version >= 3 { 0b1101_0100_1000 } else { i32::MIN });
        let shown = &group.members[0];
        assert_eq!((&*shown.client_id, &*shown.client_host), (CLIENT_ID, "/127.0.0.1"));
        assert_eq!(shown.group_instance_id.as_deref(), (version >= 4).then_some("one"));
        assert_eq!(
            (&shown.member_metadata, &shown.member_assignment),
            (&subscription("orders"), &member.id().into())
        );

        let error = if version >= 6 { ErrorCode::GROUP_ID_NOT_FOUND } else { OK };
        assert_eq!((missing.error_code, &*missing.group_state), (error, "Dead"));
    }
}

#[test]
fn groups_are_listed_by_state_and_type() {
    let (node, mut admin) = start(&[]);
    Member::new(&node).alone();
    assert_eq!(commit(&mut admin, "manual", "orders", 1), OK);
    let mut list = |version, states: &[&str], types: &[&str]| {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let request = ListGroupsRequest { states_filter: owned(states), types_filter: owned(types) };
        let groups = admin.call(version, &request).groups.into_iter();
        let mut groups: Vec<_> = groups
            .map(|it| [it.group_id, it.protocol_type, it.group_state, it.group_type].join(","))
            .collect();
        groups.sort();
        groups
    };
    for version in 0..=3 {
        assert_eq!(list(version, &[], &[]), ["billing,consumer,,", "manual,,,"]);
    }
    assert_eq!(list(4, &["STABLE", "Dead"], &[]), ["billing,consumer,Stable,"]);
    assert_eq!(list(5, &["empty"], &["Classic"]), ["manual,,Empty,classic"]);
    assert_eq!(list(5, &[], &["consumer"]), [""; 0]);
}

#[test]
fn only_an_empty_group_is_deleted_and_it_stays_deleted() {
    let (mut node, mut admin) = start(&[]);
    let mut member = Member::new(&node).alone();
    assert_eq!(member.commit("orders", 1), OK);
    let request = DeleteGroupsRequest { groups_names: vec![GROUP.into(), "missing".into(), GROUP.into()] };
    let mut delete =
        |version| admin.call(version, &request).results.iter().map(|it| it.error_code).collect::<Vec<_>>();
    for version in 0..=3 {
        assert_eq!(delete(version), [ErrorCode::NON_EMPTY_GROUP, ErrorCode::GROUP_ID_NOT_FOUND]);
    }
    member.leave();
    assert_eq!(delete(3), [OK, ErrorCode::GROUP_ID_NOT_FOUND]);

    let mut admin = crash(&mut node);
    assert_eq!((&*describe(&mut admin, GROUP).group_state, committed(&mut admin, GROUP).len()), ("Dead", 0));
}

#[test]
fn a_group_with_more_offsets_than_fit_in_a_batch_is_deleted() {
    let (mut node, mut admin) = start(&[("message.max.bytes", "1000")]);
    admin.create_topic("wide", 60, &[]);
    let mut all = commit_request(GROUP, "wide", 1);
    all.topics[0].partitions.clear();
    for partition_index in 0..60 {
        let mut one = commit_request(GROUP, "wide", 1);
        one.topics[0].partitions[0].partition_index = partition_index;
        assert_eq!(commit_errors(&admin.call(9, &one)), [OK]);
        all.topics[0].partitions.append(&mut one.topics[0].partitions);
    }
    assert_eq!(commit_errors(&admin.call(9, &all)), [ErrorCode::INVALID_COMMIT_OFFSET_SIZE; 60]);
    assert_eq!(
        admin.call(3, &DeleteGroupsRequest { groups_names: vec![GROUP.into()] }).results[0].error_code,
        OK
    );
    assert_eq!(committed(&mut crash(&mut node), GROUP), [""; 0]);
}

#[test]
fn single_offsets_are_deleted_unless_a_member_consumes_them() {
    let (mut node, mut admin) = start(&[]);
    let topics = ["missing", "orders", "refunds"].map(|name| OffsetDeleteRequestTopic {
        name: name.into(),
        partitions: vec![OffsetDeleteRequestPartition { partition_index: 0 }],
    });
    let request = OffsetDeleteRequest { group_id: GROUP.into(), topics: topics.into() };
    assert_eq!(admin.call(0, &request).error_code, ErrorCode::GROUP_ID_NOT_FOUND);

    let mut member = Member::new(&node).alone();
    assert_eq!((member.commit("orders", 1), member.commit("refunds", 2)), (OK, OK));
    let errors: Vec<_> =
        admin.call(0, &request).topics.iter().map(|topic| topic.partitions[0].error_code).collect();
    assert_eq!(errors, [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC, OK]);
    assert_eq!(committed(&mut crash(&mut node), GROUP), ["orders-0=1"]);
}
