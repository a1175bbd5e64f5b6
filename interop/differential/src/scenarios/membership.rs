//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use anyhow::Result;
use kasen_wire::ErrorCode;

use super::fixtures::with;
use super::member::Member;
use crate::probe::Probe;

pub fn join(probe: &mut Probe) -> Result<()> {
    let mut leader = Member::new(probe, "group");
    let mut answer = probe.check("a first join", &leader.join())?;
    if answer.error_code == ErrorCode::MEMBER_ID_REQUIRED {
        // Kafka gives the id before the new group is committed.
        probe.wait_until("the group exists", |probe| {
            Ok(probe.call(&leader.describe())?.groups.iter().any(|group| group.group_state == "Empty"))
        })?;
        probe.check("the group of a member that only has an id", &leader.describe())?;
        answer = probe.check("a join with the given id", &leader.after(&answer).join())?;
    }
    leader = leader.after(&answer);
    probe.check("a repeated join", &leader.join())?;
    probe.call(&leader.sync(&[&leader]))?;
    refused_joins(probe, &leader)?;

    let (follower, pending) = leader.newcomer(probe)?;
    leader = leader.after(&probe.check("the leader of two", &leader.join())?);
    let follower = follower.after(&probe.check_pending("the follower of two", pending)?);
    probe.call(&leader.sync(&[&leader, &follower]))?;
    probe.check("an unchanged follower", &follower.join())?;
    probe.check("the group after an unchanged follower", &leader.describe())?;

    let pending = probe.begin(&with(&follower.join(), |request| _ = request.protocols.remove(0)))?;
    probe.wait_until("the group rebalances", |probe| {
        Ok(probe.call(&leader.heartbeat())?.error_code.is_error())
    })?;
    probe.check("the leader when one protocol is left", &leader.join())?;
    probe.check_pending("a follower that drops a protocol", pending)?;

    let opaque = with(&Member::new(probe, "connect").fixed("worker").join(), |request| {
        request.protocol_type = "connect".into();
        request.protocols[0].metadata = "opaque".into();
    });
    probe.check("another protocol type", &opaque)?;
    if probe.version >= 5 { static_joins(probe) } else { Ok(()) }
}

fn refused_joins(probe: &mut Probe, member: &Member) -> Result<()> {
    let newcomer = Member { id: String::new(), ..member.clone() }.join();
    let founder = Member::new(probe, "unfounded").join();
    let cases = [
        ("an unknown member", with(&newcomer, |request| request.member_id = "stranger".into())),
        ("a member of an unknown group", with(&founder, |request| request.member_id = "stranger".into())),
        ("no group id", with(&founder, |request| request.group_id.clear())),
        ("a short session", with(&founder, |request| request.session_timeout_ms = 5999)),
        ("a long session", with(&founder, |request| request.session_timeout_ms = 1_800_001)),
        ("no protocols", with(&founder, |request| request.protocols.clear())),
        ("no protocol type", with(&founder, |request| request.protocol_type.clear())),
        ("a different protocol type", with(&newcomer, |request| request.protocol_type = "connect".into())),
        (
            "no common protocol",
            with(&newcomer, |request| request.protocols.iter_mut().for_each(|it| it.name += "2")),
        ),
    ];
    for (case, request) in cases {
        probe.check(case, &request)?;
    }
    probe
        .check("a group that only refused joins named", &Member::new(probe, "unfounded").describe())
        .map(drop)
}

fn static_joins(probe: &mut Probe) -> Result<()> {
    let fresh = Member::new(probe, "static").fixed("one");
    let first = fresh.after(&probe.check("a static member", &fresh.join())?);
    let second = fresh.after(&probe.check("a static member returns before its assignment", &fresh.join())?);
    probe.call(&second.sync(&[&second]))?;
    let third = fresh.after(&probe.check("a static leader returns", &fresh.join())?);
    probe.check("the returned leader's assignment", &third.sync(&[]))?;
    probe.check("a replaced static member", &first.join())?;
    probe.check("a known member under another instance", &third.clone().fixed("two").join())?;
    probe.check("the static group", &third.describe()).map(drop)
}

pub fn sync(probe: &mut Probe) -> Result<()> {
    let leader = Member::new(probe, "group").joined(probe)?;
    for (case, impostor) in leader.impostors(probe) {
        // Before version 3 an instance id is not sent, and this would be the real member.
        if impostor.instance.is_none() || probe.version >= 3 {
            probe.check(case, &impostor.sync(&[]))?;
        }
    }
    let request = leader.sync(&[&leader]);
    probe.check(
        "another protocol type",
        &with(&request, |request| request.protocol_type = Some("connect".into())),
    )?;
    probe.check(
        "another protocol",
        &with(&request, |request| request.protocol_name = Some("sticky".into())),
    )?;
    probe.check(
        "no protocol",
        &with(&request, |request| (request.protocol_type, request.protocol_name) = (None, None)),
    )?;
    probe.check("the leader", &request)?;
    probe.check("a stable group ignores assignments", &leader.sync(&[]))?;

    let (follower, joining) = leader.newcomer(probe)?;
    probe.check("during a rebalance", &request)?;
    let leader = leader.after(&probe.call(&leader.join())?);
    let follower = follower.after(&probe.check_pending("the follower's join", joining)?);
    let waiting = probe.begin(&follower.sync(&[]))?;
    let stranger = Member { id: "stranger".into(), ..leader.clone() };
    probe.check("a leader that leaves itself out", &leader.sync(&[&stranger, &follower]))?;
    probe.check_pending("a follower", waiting).map(drop)
}

pub fn heartbeat(probe: &mut Probe) -> Result<()> {
    let member = Member::new(probe, "group").fixed("one").joined(probe)?;
    probe.check("before the assignment", &member.heartbeat())?;
    probe.call(&member.sync(&[&member]))?;
    probe.check("a stable group", &member.heartbeat())?;
    for (case, impostor) in member.impostors(probe) {
        probe.check(case, &impostor.heartbeat())?;
    }
    let successor = Member::new(probe, "group").fixed("one").joined(probe)?;
    probe.check("a replaced static member", &member.heartbeat())?;
    let (newcomer, _joining) = successor.newcomer(probe)?;
    probe.check("during a rebalance", &successor.heartbeat())?;
    probe.check("a member that is joining", &newcomer.heartbeat())?;

    let gone = Member::new(probe, "emptied").stable(probe)?;
    probe.call(&gone.leave())?;
    probe.check("an empty group", &gone.heartbeat()).map(drop)
}

pub fn leave(probe: &mut Probe) -> Result<()> {
    let member = Member::new(probe, "group").stable(probe)?;
    for (case, impostor) in member.impostors(probe) {
        // A leave names no generation, and no instance before version 3.
        if impostor.generation == member.generation && (impostor.instance.is_none() || probe.version >= 3) {
            probe.check(case, &impostor.leave())?;
        }
    }
    let (newcomer, joining) = member.newcomer(probe)?;
    probe.check("the member that a rebalance waits for", &member.leave())?;
    probe.check_pending("the newcomer then leads", joining)?;
    probe.check("the last member", &newcomer.leave())?;
    probe.check("a member that has left", &newcomer.leave())?;
    probe.check("the group afterwards", &member.describe())?;

    let unfinished = Member::new(probe, "unfinished");
    let unfinished = unfinished.after(&probe.call(&unfinished.join())?);
    probe.check("a member that only has an id", &unfinished.leave())?;
    if probe.version >= 3 {
        let fixed = Member::new(probe, "static").fixed("one").stable(probe)?;
        probe.check("no members", &with(&fixed.leave(), |request| request.members.clear()))?;
        probe.check(
            "an instance under another id",
            &Member { id: "stranger".into(), ..fixed.clone() }.leave(),
        )?;
        let by_instance = Member { id: String::new(), ..fixed.clone() }.leave();
        probe.check(
            "an instance alone, twice",
            &with(&by_instance, |request| request.members.extend_from_within(..)),
        )?;
        probe.check("the static group afterwards", &fixed.describe())?;
    }
    Ok(())
}
