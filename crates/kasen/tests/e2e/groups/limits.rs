use kasen_wire::{Encoder, encode_request};

use super::*;

#[test]
fn a_group_id_that_outgrows_a_string_when_its_bad_bytes_are_replaced_is_refused() {
    let (node, mut admin) = start(&[]);
    let commit_under_bad_bytes = |count| {
        let mut frame = Encoder::default();
        encode_request(&mut frame, 1, 7, CLIENT_ID, &commit_request(&"~".repeat(count), "orders", 1));
        let start = frame.bytes.windows(8).position(|bytes| bytes == b"~~~~~~~~").unwrap();
        frame.bytes[start..start + count].fill(0xff);
        let mut connection = node.connect();
        connection.send_bytes(&frame.bytes);
        connection
    };
    commit_under_bad_bytes(10_923).expect_close();
    commit_under_bad_bytes(10_922).receive_frame();
    assert_eq!(committed(&mut admin, &"\u{fffd}".repeat(10_922)), ["orders-0=1"]);
    assert!(!node.logs().contains("panicked"));
}

#[test]
fn protocols_too_large_to_store_are_refused_and_leave_nothing() {
    let (node, mut admin) = start(&[]);
    let mut member = Member::new(&node);
    let half = JoinGroupRequestProtocol { name: "large".into(), metadata: vec![0; 600_000].into() };
    member.request.protocols = vec![half; 2];
    assert_eq!(member.try_join(), ErrorCode::MESSAGE_TOO_LARGE);
    assert_eq!(describe(&mut admin, GROUP).group_state, "Dead");
    eventually("the remedy is logged", || node.logs().contains("raise max.message.bytes"));
}

#[test]
fn the_members_of_all_groups_share_256_mib() {
    const MEMBER_BYTES: usize = 1_000_000;
    let (node, _) = start(&[]);
    let mut resident = Member::new(&node).alone();
    let mut hoarder = Member { join_version: 3, ..Member::new(&node) };
    let unused = JoinGroupRequestProtocol { name: "unused".into(), metadata: vec![0; MEMBER_BYTES].into() };
    hoarder.request.protocols.push(unused);
    let mut join = |number: usize| {
        hoarder.request.group_id = format!("hoard-{number}");
        hoarder.try_join()
    };
    let refusal = (0..300).map(|number| (number, join(number))).find(|(_, error)| *error != OK);
    let (admitted, error) = refusal.expect("there is a limit");
    assert_eq!(error, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    assert!((250 << 20..=256 << 20).contains(&(admitted * MEMBER_BYTES)), "{admitted} were admitted");

    // A group that is already there can rebalance, but not grow.
    resident.join();
    let mut large = resident.sync_request();
    large.assignments[0].assignment = vec![0; MEMBER_BYTES + 40_000].into();
    assert_eq!(resident.connection.call(5, &large).error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(resident.sync(), resident.id());

    let mut admin = node.connect();
    for group_id in ["hoard-0", "hoard-1"] {
        let member_id = describe(&mut admin, group_id).members.remove(0).member_id;
        let leave = LeaveGroupRequest { group_id: group_id.into(), member_id, ..Default::default() };
        assert_eq!(admin.call(2, &leave).error_code, OK);
    }
    assert_eq!(join(admitted), OK);
}

#[test]
fn a_group_hands_out_only_so_many_unused_member_ids() {
    let (node, _) = start(&[]);
    let (mut first, mut others) = (Member::new(&node), Member::new(&node));
    first.ask_for_id();
    for _ in 1..1000 {
        assert_eq!(others.try_join(), ErrorCode::MEMBER_ID_REQUIRED);
    }
    assert_eq!(others.try_join(), ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    first.leave();
    assert_eq!(others.try_join(), ErrorCode::MEMBER_ID_REQUIRED);
}

#[test]
fn refused_requests_leave_no_group() {
    let (node, mut admin) = start(&[]);
    let mut member = Member::new(&node);
    member.request.protocol_type.clear();
    assert_eq!(member.try_join(), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    let mut request = commit_request("wordy", "orders", 1);
    request.topics[0].partitions[0].committed_metadata = Some("x".repeat(4097));
    assert_eq!(commit_errors(&admin.call(9, &request)), [ErrorCode::OFFSET_METADATA_TOO_LARGE]);
    assert_eq!(admin.call(4, &ListGroupsRequest::default()).groups, []);
}

#[test]
fn a_deletion_of_many_batches_is_stored_whole() {
    let (mut node, mut admin) = start(&[("offsets.topic.num.partitions", "1")]);
    let group = "g".repeat(32_000);
    admin.create_topic("wide", 70, &[]);
    for index in 0..70 {
        let mut request = commit_request(&group, "wide", 1);
        request.topics[0].partitions[0].partition_index = index;
        assert_eq!(commit_errors(&admin.call(9, &request)), [OK]);
    }
    let delete = DeleteGroupsRequest { groups_names: vec![group.clone()] };
    assert_eq!(admin.call(2, &delete).results[0].error_code, OK);
    assert_eq!(describe(&mut crash(&mut node), &group).group_state, "Dead");
}

#[test]
fn a_group_id_over_255_bytes_is_counted_in_the_metrics_but_not_named() {
    let (node, mut admin) = start(&[]);
    let (longest, too_long) = ("a".repeat(255), "b".repeat(256));
    for (group, topic) in [(&longest, "orders"), (&too_long, "orders"), (&too_long, "refunds")] {
        assert_eq!(commit(&mut admin, group, topic, 1), OK);
    }
    let (_, metrics) = node.http_get("/metrics");
    assert_eq!((metrics.matches(&longest).count(), metrics.matches(&too_long).count()), (3, 0));
    assert_eq!(node.metric("kasen_unreported_groups"), 1);
}
