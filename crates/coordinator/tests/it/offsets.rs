use kasen_coordinator::GroupState::*;
use kasen_wire::ErrorCode;

use crate::rig::Act::{self, *};
use crate::rig::Heard::*;
use crate::rig::{OPERATOR, RETENTION, SESSION, check};

/// `a` consumes orders, and once consumed refunds.
const CONSUMING: &[Act] = &[Join("a"), Sync("a"), Commit("a", "orders", 5), Commit("a", "refunds", 6)];
const BOTH: Act = Has(&[("orders", 5), ("refunds", 6)]);
/// Passes time for retention, while sessions stand still.
const fn age(seconds: u64) -> Act {
    JumpWallClock(seconds as i64)
}

#[test]
#[rustfmt::skip]
fn committing() {
    check(CONSUMING, &[
        ("offsets survive a failover", &[Failover, BOTH]),
        ("a commit may go backwards", &[Commit("a", "orders", 1), Has(&[("orders", 1), ("refunds", 6)])]),
        ("while preparing", &[Join("b"), Commit("a", "orders", 9), Hears("a", Done)]),
        ("not while completing", &[
            Join("a"), Commit("a", "orders", 9), Hears("a", Refused(ErrorCode::REBALANCE_IN_PROGRESS)), BOTH]),
        ("not in another generation", &[
            Join("a"), Failover, Commit("a", "orders", 9), Hears("a", Refused(ErrorCode::ILLEGAL_GENERATION))]),
        ("not after its session", &[
            Wait(SESSION), Commit("a", "orders", 9), Hears("a", Refused(ErrorCode::UNKNOWN_MEMBER_ID)), BOTH]),
        ("an outsider needs an empty group", &[
            Commit(OPERATOR, "orders", 0), Hears(OPERATOR, Refused(ErrorCode::UNKNOWN_MEMBER_ID)),
            Leave("a"), Commit(OPERATOR, "orders", 0), Hears(OPERATOR, Done)]),
        ("a commit counts as a heartbeat", &[
            Wait(SESSION - 1), Commit("a", "orders", 9), Wait(SESSION - 1), Is(Stable, &["a"])]),
        ("a deleted group", &[
            Leave("a"), DeleteGroup, Commit("a", "orders", 9), Hears("a", Refused(ErrorCode::GROUP_ID_NOT_FOUND)), IsGone]),
        ("metadata over the limit", &[
            Configure(|config| config.max_offset_metadata = 0),
            Commit("a", "orders", 9), Hears("a", Refused(ErrorCode::OFFSET_METADATA_TOO_LARGE)), BOTH]),
        ("more than the log takes", &[
            Configure(|config| config.max_write_bytes = 50),
            Commit("a", "orders", 9), Hears("a", Refused(ErrorCode::INVALID_COMMIT_OFFSET_SIZE)), BOTH]),
    ]);
}

#[test]
#[rustfmt::skip]
fn expiring() {
    check(CONSUMING, &[
        ("a live group keeps the topics that it consumes", &[
            age(RETENTION - 1), Sweep, BOTH, age(1), Sweep, Has(&[("orders", 5)]), age(9 * RETENTION), Sweep, Has(&[("orders", 5)])]),
        ("nothing goes during a rebalance", &[Join("b"), age(RETENTION), Sweep, BOTH]),
        ("retention counts from emptiness", &[
            age(RETENTION), Leave("a"), age(RETENTION - 1), Sweep, BOTH, age(1), Sweep, IsGone]),
        ("also across a failover", &[
            age(RETENTION), Leave("a"), age(RETENTION - 1), Failover, Sweep, BOTH, age(1), Sweep, IsGone]),
        ("or from a later reset", &[
            Leave("a"), age(RETENTION - 1), Commit(OPERATOR, "orders", 0), age(1), Sweep, Has(&[("orders", 0)])]),
        ("members that are not consumers keep everything", &[
            Leave("a"), Offer("b", "connect", &["default"]), Sync("b"), age(RETENTION), Sweep, BOTH]),
    ]);
    check(&[], &[
        ("without members, from the commit", &[
            Commit(OPERATOR, "orders", 1), Is(Empty, &[]), age(1), Commit(OPERATOR, "refunds", 2),
            age(RETENTION - 1), Sweep, Has(&[("refunds", 2)]), age(1), Sweep, IsGone]),
        ("a retention of the client's choice", &[
            CommitFor(OPERATOR, "orders", 1, 5), CommitFor(OPERATOR, "refunds", 2, u64::MAX), Failover,
            age(5), Sweep, Has(&[("refunds", 2)]), age(RETENTION), Sweep, Has(&[("refunds", 2)])]),
        ("a group that someone is about to join stays", &[AskId("a"), Sweep, Join("a"), Hears("a", Leads(1, 1))]),
    ]);
}

#[test]
#[rustfmt::skip]
fn deleting() {
    check(CONSUMING, &[
        ("an offset in use", &[
            DeleteOffset("orders"), Hears(OPERATOR, Refused(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC)), BOTH]),
        ("an offset not in use", &[DeleteOffset("refunds"), Hears(OPERATOR, Done), Has(&[("orders", 5)])]),
        ("an offset that a joiner wants", &[
            Subscribe("b", "refunds"), DeleteOffset("refunds"), Hears(OPERATOR, Refused(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC))]),
        ("an offset that is not there", &[DeleteOffset("other"), Hears(OPERATOR, Done), BOTH]),
        ("any offset of an empty group", &[Leave("a"), DeleteOffset("orders"), Has(&[("refunds", 6)])]),
        ("none while other kinds of member run", &[
            Leave("a"), Offer("b", "connect", &["default"]), DeleteOffset("refunds"), Hears(OPERATOR, Refused(ErrorCode::NON_EMPTY_GROUP))]),
        ("a group with members", &[DeleteGroup, Hears(OPERATOR, Refused(ErrorCode::NON_EMPTY_GROUP))]),
        ("an empty group", &[
            Leave("a"), DeleteGroup, Hears(OPERATOR, Done), IsGone, Has(&[]),
            DeleteGroup, Hears(OPERATOR, Refused(ErrorCode::GROUP_ID_NOT_FOUND)),
            DeleteOffset("orders"), Hears(OPERATOR, Refused(ErrorCode::GROUP_ID_NOT_FOUND)),
            Join("b"), Hears("b", Leads(1, 1))]),
        ("a recreated topic starts afresh", &[Recreate("orders"), Has(&[("refunds", 6)]), Failover, Has(&[("refunds", 6)])]),
        ("and keeps what was committed since", &[
            Recreate("orders"), Commit("a", "orders", 1), ReportDeletions, Has(&[("orders", 1), ("refunds", 6)])]),
        ("a group goes with its last topic", &[Leave("a"), Recreate("orders"), Recreate("refunds"), ReportDeletions, Sweep, IsGone]),
        ("a deletion that was missed is left to expiry", &[
            Leave("a"), Recreate("orders"), Recreate("refunds"), Sweep, Has(&[]), Is(Empty, &[]), age(RETENTION), Sweep, IsGone]),
    ]);
}
