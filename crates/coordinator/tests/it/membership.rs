use std::time::Duration;

use kasen_coordinator::GroupState::*;
use kasen_wire::ErrorCode;

use crate::rig::Act::{self, *};
use crate::rig::Heard::{self, *};
use crate::rig::{OPERATOR, REBALANCE, SESSION, check};

const REBALANCING: Heard = Refused(ErrorCode::REBALANCE_IN_PROGRESS);
const UNKNOWN: Heard = Refused(ErrorCode::UNKNOWN_MEMBER_ID);
const STALE: Heard = Refused(ErrorCode::ILLEGAL_GENERATION);
const FENCED: Heard = Refused(ErrorCode::FENCED_INSTANCE_ID);
const INCONSISTENT: Heard = Refused(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
const FULL: Heard = Refused(ErrorCode::GROUP_MAX_SIZE_REACHED);

/// Stable in generation 2, led by the first.
const DYNAMIC_PAIR: &[Act] = &[Join("a"), Join("b"), Join("a"), Sync("a"), Sync("b")];
const STATIC_PAIR: &[Act] = &[Join("A1"), Join("B1"), Join("A1"), Sync("A1"), Sync("B1")];

#[test]
#[rustfmt::skip]
fn forming_a_group() {
    const DELAY: Act = Configure(|config| config.initial_rebalance_delay = Duration::from_secs(3));
    check(&[], &[
        ("the first member leads at once", &[
            Join("a"), Hears("a", Leads(1, 1)), Is(CompletingRebalance, &["a"]),
            Sync("a"), Hears("a", Share), Is(Stable, &["a"])]),
        ("a join in two steps", &[
            AskId("a"), Hears("a", Id), Is(Empty, &[]), Join("a"), Hears("a", Leads(1, 1))]),
        ("a static member needs only one step", &[AskId("A1"), Hears("A1", Leads(1, 1))]),
        ("an unused id lapses", &[AskId("a"), Wait(SESSION), Join("a"), Hears("a", UNKNOWN)]),
        ("an unused id can be given back", &[AskId("a"), Leave("a"), Hears("a", Done), Join("a"), Hears("a", UNKNOWN)]),
        ("followers wait for the leader's assignments", &[
            Join("a"), Join("b"), Join("a"), Hears("a", Leads(2, 2)), Hears("b", Follows(2)),
            Sync("b"), Hears("b", Nothing), Sync("a"), Hears("b", Share)]),
        ("the initial delay", &[DELAY, Join("a"), Wait(2), Hears("a", Nothing), Wait(1), Hears("a", Leads(1, 1))]),
        ("each newcomer extends the delay", &[
            DELAY, Join("a"), Wait(2), Join("b"), Wait(3), Hears("a", Nothing), Wait(1), Hears("a", Leads(1, 2))]),
        ("but not past the rebalance timeout", &[
            Configure(|config| config.initial_rebalance_delay = Duration::from_secs(REBALANCE - 10)),
            Join("a"), Join("b"), Wait(REBALANCE - 1), Join("c"), Wait(1), Hears("a", Leads(1, 3))]),
        ("a session timeout below the range", &[
            Configure(|config| config.min_session_timeout = Duration::from_secs(SESSION + 1)),
            Join("a"), Hears("a", Refused(ErrorCode::INVALID_SESSION_TIMEOUT)), IsGone]),
        ("a session timeout above the range", &[
            Configure(|config| config.max_session_timeout = Duration::from_secs(SESSION - 1)),
            Join("a"), Hears("a", Refused(ErrorCode::INVALID_SESSION_TIMEOUT))]),
        ("no such group", &[Beat("a"), Hears("a", UNKNOWN), Sync("a"), Hears("a", UNKNOWN), Leave("a"), Hears("a", UNKNOWN)]),
        ("without spare memory, members come back but none is added", &[
            Join("A1"), Sync("A1"), Configure(|config| config.spare_member_bytes = 0),
            Join("b"), Hears("b", Refused(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)),
            Join("A2"), Hears("A2", LeadsWithoutAssigning(1)),
            Join("A2"), Sync("A2"), Hears("A2", Share), Is(Stable, &["A2"])]),
        ("assignments too large to store", &[
            Configure(|config| config.max_write_bytes = 200),
            Join("a"), Sync("a"), Hears("a", Refused(ErrorCode::UNKNOWN_SERVER_ERROR)), Is(PreparingRebalance, &["a"])]),
    ]);
}

#[test]
#[rustfmt::skip]
fn choosing_a_protocol() {
    const BOTH: &[&str] = &["range", "sticky"];
    const REVERSED: &[&str] = &["sticky", "range"];
    check(&[], &[
        ("the majority's favourite", &[
            Offer("a", "consumer", BOTH), Offer("b", "consumer", REVERSED), Offer("c", "consumer", REVERSED),
            Offer("a", "consumer", BOTH), Sync("a"), Chose("sticky")]),
        ("the leader breaks a tie", &[
            Offer("a", "consumer", BOTH), Offer("b", "consumer", REVERSED), Offer("a", "consumer", BOTH),
            Sync("a"), Chose("range")]),
        ("an upgrade takes effect when the last old member goes", &[
            Offer("a", "consumer", REVERSED), Join("b"), Offer("a", "consumer", REVERSED), Sync("a"), Chose("range"),
            Leave("b"), Offer("a", "consumer", REVERSED), Sync("a"), Chose("sticky")]),
        ("nothing in common", &[Join("a"), Offer("b", "consumer", &["sticky"]), Hears("b", INCONSISTENT)]),
        ("another protocol type", &[Join("a"), Offer("b", "connect", &["range"]), Hears("b", INCONSISTENT)]),
        ("an empty group may change its type", &[
            Join("a"), Leave("a"), Offer("b", "connect", &["default"]), Hears("b", Leads(3, 1))]),
        ("no protocols", &[Offer("a", "consumer", &[]), Hears("a", INCONSISTENT)]),
        ("too many protocols", &[Offer("a", "consumer", &["range"; 101]), Hears("a", INCONSISTENT)]),
        ("no protocol type", &[Offer("a", "", BOTH), Hears("a", INCONSISTENT)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn rebalancing() {
    check(DYNAMIC_PAIR, &[
        ("heartbeats keep members in", &[Live(&["a", "b"], 3 * SESSION), Hears("a", Done), Is(Stable, &["a", "b"])]),
        ("the wall clock evicts nobody", &[JumpWallClock(86_400), Wait(1), Is(Stable, &["a", "b"])]),
        ("a silent member is removed", &[
            Live(&["a"], SESSION - 1), Is(Stable, &["a", "b"]), Wait(1), Is(PreparingRebalance, &["a"]),
            Beat("a"), Hears("a", REBALANCING), Beat("b"), Hears("b", UNKNOWN), Join("a"), Hears("a", Leads(3, 1))]),
        ("the leader leaves", &[Leave("a"), Join("b"), Hears("b", Leads(3, 1))]),
        ("everyone leaves", &[Leave("a"), Leave("b"), Is(Empty, &[]), Leave("b"), Hears("b", UNKNOWN)]),
        ("a follower's repeated join changes nothing", &[Join("b"), Hears("b", Follows(2)), Is(Stable, &["a", "b"])]),
        ("the leader's join starts a rebalance", &[Join("a"), Hears("a", Nothing), Is(PreparingRebalance, &["a", "b"])]),
        ("so does new metadata, as in the second cooperative round", &[
            Subscribe("b", "refunds"), Hears("b", Nothing), Join("a"), Hears("b", Follows(3))]),
        ("a lost join response is repeated", &[Join("a"), Join("b"), Join("a"), Hears("a", Leads(3, 2))]),
        ("a sync while preparing", &[Join("c"), Sync("b"), Hears("b", REBALANCING)]),
        ("a newcomer ends the wait for assignments", &[Join("a"), Join("b"), Sync("b"), Join("c"), Hears("b", REBALANCING)]),
        ("heartbeats succeed while completing", &[Join("a"), Join("b"), Beat("b"), Hears("b", Done)]),
        ("a waiting member needs no heartbeats", &[
            Join("a"), Live(&["b"], 3 * SESSION), Join("b"), Hears("a", Leads(3, 2))]),
        ("a member that beats but does not join is removed", &[
            Join("a"), Live(&["b"], REBALANCE - 1), Hears("a", Nothing), Wait(1), Hears("a", Leads(3, 1))]),
        ("a leader that beats but does not sync is removed", &[
            Join("a"), Join("b"), Sync("b"), Live(&["a"], REBALANCE), Hears("b", REBALANCING), Is(PreparingRebalance, &["b"])]),
        ("and so is such a follower", &[
            Join("a"), Join("b"), Sync("a"), Live(&["a", "b"], REBALANCE), Is(PreparingRebalance, &["a"])]),
        ("a joiner vanishes with its id", &[
            AskId("c"), Join("a"), Join("b"), Wait(SESSION - 1), Hears("a", Nothing), Wait(1), Hears("a", Leads(3, 2))]),
        ("a joiner vanishes while it waits", &[
            Join("c"), Join("a"), Join("b"), Sync("a"), Sync("b"), Live(&["a", "b"], SESSION), Is(PreparingRebalance, &["a", "b"])]),
        ("a failover keeps the generation", &[
            Wait(SESSION - 1), Failover, Wait(SESSION - 1), Beat("a"), Hears("a", Done), Sync("b"), Hears("b", Share)]),
        ("and removes members that do not return", &[Failover, Wait(SESSION), Is(Empty, &[])]),
        ("a failover undoes a rebalance in progress", &[
            Join("c"), Join("a"), Join("b"), Failover, Is(Stable, &["a", "b"]),
            Sync("a"), Hears("a", STALE), Beat("a"), Hears("a", STALE), Sync("c"), Hears("c", UNKNOWN)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn limiting_the_size() {
    check(DYNAMIC_PAIR, &[
        ("a full group is left alone", &[
            Configure(|config| config.max_group_size = 2), Join("c"), Hears("c", FULL), Is(Stable, &["a", "b"])]),
        ("a lowered limit keeps those who join first", &[
            Configure(|config| config.max_group_size = 1), Failover, Is(PreparingRebalance, &["a", "b"]),
            Join("b"), Join("a"), Hears("a", FULL), Hears("b", Leads(3, 1))]),
    ]);
}

#[test]
#[rustfmt::skip]
fn static_members() {
    check(STATIC_PAIR, &[
        ("a restart keeps the share, and fences the old process", &[
            Join("B2"), Hears("B2", Follows(2)), Sync("B2"), Hears("B2", Share), Is(Stable, &["A1", "B2"]),
            Beat("B1"), Hears("B1", FENCED), Sync("B1"), Hears("B1", FENCED), Commit("B1", "orders", 1), Hears("B1", FENCED),
            Leave("B1"), Hears("B1", FENCED), Join("B1"), Hears("B1", FENCED)]),
        ("a returning leader must not assign", &[Join("A2"), Hears("A2", LeadsWithoutAssigning(2)), Is(Stable, &["A2", "B1"])]),
        ("a full group takes its own member back", &[
            Configure(|config| config.max_group_size = 2), Join("B2"), Hears("B2", Follows(2))]),
        ("the new id survives a failover", &[
            Join("B2"), Failover, Beat("B2"), Hears("B2", Done), Beat("B1"), Hears("B1", FENCED)]),
        ("also if it was given out during a rebalance", &[
            Join("A1"), Join("B2"), Hears("B2", Follows(3)), Failover, Sync("B2"), Hears("B2", STALE)]),
        ("also if the old one had been removed", &[
            RemoveInstance("B"), Join("B2"), Join("A1"), Failover, Sync("B2"), Hears("B2", STALE)]),
        ("a restart while completing starts the rebalance again", &[
            Join("A1"), Join("B1"), Sync("B1"), Join("B2"), Hears("B1", FENCED), Is(PreparingRebalance, &["A1", "B2"]),
            Sync("A1"), Hears("A1", REBALANCING), Join("A1"), Sync("A1"), Sync("B2"), Hears("B2", Share)]),
        ("a restart fences a waiting join", &[Join("A1"), Join("A2"), Hears("A1", FENCED), Join("B1"), Hears("A2", Leads(3, 2))]),
        ("a restart that changes the protocol rebalances", &[
            Offer("B2", "consumer", &["sticky", "range"]), Is(Stable, &["A1", "B2"]),
            Offer("A2", "consumer", &["sticky", "range"]), Is(PreparingRebalance, &["A2", "B2"])]),
        ("one that misses the rebalance keeps its place, but not the lead", &[
            Subscribe("B1", "refunds"), Live(&["A1"], REBALANCE), Hears("B1", Leads(3, 2))]),
        ("if all miss it, the group waits", &[
            Join("c"), Join("A1"), Join("B1"), Leave("c"), Live(&["A1", "B1"], 2 * REBALANCE), Is(PreparingRebalance, &["A1", "B1"]),
            Join("B1"), Join("A1"), Hears("A1", Leads(4, 2))]),
        ("its session still ends", &[Live(&["A1"], SESSION), Is(PreparingRebalance, &["A1"])]),
        ("an operator removes it by instance id", &[
            RemoveInstance("B"), Hears(OPERATOR, Done), Is(PreparingRebalance, &["A1"]),
            RemoveInstance("B"), Hears(OPERATOR, UNKNOWN), Beat("B1"), Hears("B1", UNKNOWN)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_request_that_comes_to_nothing_leaves_no_group() {
    check(&[], &[
        ("a join without a protocol type", &[Offer("a", "", &["range"]), Hears("a", INCONSISTENT), IsGone]),
        ("a join without protocols", &[Offer("a", "consumer", &[]), Hears("a", INCONSISTENT), IsGone]),
        ("an id that is never used", &[AskId("a"), Wait(SESSION), IsGone]),
        ("an id that is given back", &[AskId("a"), Leave("a"), IsGone]),
        ("a commit whose positions are all refused", &[
            Configure(|config| config.max_offset_metadata = 0),
            Commit(OPERATOR, "orders", 1), Hears(OPERATOR, Refused(ErrorCode::OFFSET_METADATA_TOO_LARGE)), IsGone]),
        ("a commit that is too large", &[
            Configure(|config| config.max_write_bytes = 50),
            Commit(OPERATOR, "orders", 1), Hears(OPERATOR, Refused(ErrorCode::INVALID_COMMIT_OFFSET_SIZE)), IsGone]),
        ("but a group that was there stays", &[
            Commit(OPERATOR, "orders", 1), Offer("a", "", &["range"]), Is(Empty, &[]), Has(&[("orders", 1)])]),
    ]);
}
