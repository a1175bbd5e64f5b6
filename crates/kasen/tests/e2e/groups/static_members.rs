use super::*;

fn static_pair(node: &Node) -> (Member, Member) {
    pair(Member::instance(node, "first"), Member::instance(node, "second"))
}

#[test]
fn a_restarted_member_keeps_its_share_and_fences_its_old_self_also_after_a_crash() {
    let (mut node, _) = start(&[]);
    let (mut leader, mut old) = static_pair(&node);
    let mut new = Member::instance(&node, "second");
    assert_eq!(new.join().generation_id, 2);
    assert_ne!(new.id(), old.id());
    assert_eq!(old.heartbeat(), ErrorCode::FENCED_INSTANCE_ID);

    crash(&mut node);
    for member in [&mut leader, &mut old, &mut new] {
        member.connection = node.connect();
    }
    assert_eq!((leader.heartbeat(), new.heartbeat()), (OK, OK));
    assert_eq!(new.sync(), old.id());
    assert_eq!(
        [old.heartbeat(), old.commit("orders", 1), old.try_join()],
        [ErrorCode::FENCED_INSTANCE_ID; 3]
    );
}

#[test]
fn an_id_given_out_during_a_rebalance_is_not_fenced_after_a_crash() {
    let (mut node, _) = start(&[]);
    let (mut leader, mut old) = static_pair(&node);
    let pending = leader.start_join();
    old.await_rebalance();
    let mut new = Member::instance(&node, "second");
    new.join();
    leader.finish_join(pending);

    new.connection = crash(&mut node);
    assert_eq!(new.try_sync().error_code, ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(new.join().generation_id, 2);
}

#[test]
fn a_restart_while_completing_starts_the_rebalance_again() {
    let (node, _) = start(&[]);
    let (mut leader, mut old) = (Member::instance(&node, "first").alone(), Member::instance(&node, "second"));
    leader.rebalance_with(&mut old);

    let mut new = Member::instance(&node, "second");
    let pending = new.start_join();
    leader.await_rebalance();
    assert_eq!(leader.try_sync().error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    leader.join();
    assert_eq!(new.finish_join(pending).generation_id, 3);
    leader.sync();
    assert_eq!(new.sync(), new.id());
}

#[test]
fn a_returning_leader_is_kept_from_assigning() {
    let (node, _) = start(&[]);
    let (_, mut follower) = static_pair(&node);

    let modern = Member::instance(&node, "first").join().clone();
    assert_eq!((modern.skip_assignment, &modern.leader, modern.members.len()), (true, &modern.member_id, 2));

    let older = Member { join_version: 8, ..Member::instance(&node, "first") }.join().clone();
    assert_eq!((&older.leader, older.members.len()), (&modern.member_id, 0));
    assert_ne!(older.member_id, older.leader);
    assert_eq!(follower.heartbeat(), OK);
}

#[test]
fn an_operator_removes_members_by_instance_id() {
    let (node, mut admin) = start(&[]);
    let (mut leader, _) = static_pair(&node);
    let members = [("", "second"), ("", "third"), ("impostor", "first")].map(|(member, instance)| {
        MemberIdentity { member_id: member.into(), group_instance_id: Some(instance.into()), reason: None }
    });
    let request = LeaveGroupRequest { group_id: GROUP.into(), members: members.into(), ..Default::default() };
    let errors: Vec<_> = admin.call(5, &request).members.iter().map(|member| member.error_code).collect();
    assert_eq!(errors, [OK, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::FENCED_INSTANCE_ID]);
    assert_eq!(leader.heartbeat(), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(leader.join().members.len(), 1);
}
