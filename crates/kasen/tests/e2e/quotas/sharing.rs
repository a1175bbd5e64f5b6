//! Who shares a quota, and how many buckets there can be.

use kasen_wire::messages::FetchRequest;

use super::*;
use crate::security::{log_in, node_with};

const BUCKETS: &str = "kasen_quota_buckets";
const OPEN: (&str, &str) = ("allow.everyone.if.no.acl.found", "true");

#[test]
fn users_and_client_ids_share_as_the_level_of_their_quota_says() {
    let callers = [("alice", "a"), ("alice", "b"), ("bob", "a"), ("bob", "b")];
    // For each caller in turn, how many requests its bucket then holds. The windows cover all of them.
    let cases: [(Entity, [i32; 4]); 6] = [
        (&[("user", Some("alice"))], [1, 2, 0, 0]),
        (&[("user", None)], [1, 2, 1, 2]),
        (&[("client-id", Some("a"))], [1, 0, 2, 0]),
        (&[("client-id", None)], [1, 1, 2, 2]),
        (&[("user", Some("bob")), ("client-id", Some("a"))], [0, 0, 1, 0]),
        (&[("user", None), ("client-id", None)], [1, 1, 1, 1]),
    ];
    for (entity, debts) in cases {
        let node = node_with(&[OPEN, ("quota.window.num", "5000")]);
        let mut admin = log_in(&node.address(), "admin");
        admin.create_topic(TOPIC, 1, &[]);
        set_quota(&mut admin, entity, PRODUCE, TRICKLE);
        for ((user, client_id), debt) in callers.into_iter().zip(debts) {
            let throttle_ms = produce(&mut named(log_in(&node.address(), user), client_id), LARGE);
            assert!(is_debt_of(debt, throttle_ms), "{entity:?}: {user} with {client_id} waits {throttle_ms}");
        }
    }
}

#[test]
fn a_connection_is_charged_to_the_client_id_of_each_request() {
    let node = node_with_topic(&[]);
    set_quota(&mut node.connect(), APP, PRODUCE, TRICKLE);
    let mut connection = node.connect();
    assert_eq!(produce(&mut connection, LARGE), 0);
    assert!(is_debt_of(1, produce(&mut named(connection, "app"), LARGE)));
}

#[test]
fn a_bucket_goes_once_it_is_paid_or_its_quota_is_removed() {
    let node = node_with_topic(&[]);
    set_quota(&mut node.connect(), &[("client-id", None)], PRODUCE, TRICKLE);
    produce(&mut named(node.connect(), "small"), 1);
    produce(&mut named(node.connect(), "a \"large\"\none"), LARGE);
    eventually("only the debtor is left", || node.metric(BUCKETS) == 1);
    let debt = r#"kasen_quota_debt_milliseconds{quota="producer_byte_rate",client_id="a \"large\"\none"}"#;
    assert!(node.metric(debt) > 0);
    set_quota(&mut node.connect(), &[("client-id", None)], PRODUCE, None);
    eventually("no bucket is left", || node.metric(BUCKETS) == 0);
}

fn secured_node(settings: &[(&str, &str)], entity: Entity, rate: f64) -> (Node, Connection) {
    let node = node_with(settings);
    let mut admin = log_in(&node.address(), "admin");
    admin.create_topic(TOPIC, 1, &[]);
    set_quota(&mut admin, entity, PRODUCE, rate);
    (node, admin)
}

#[test]
fn one_users_client_ids_without_end_come_to_share_a_bucket_of_that_user() {
    let (node, mut admin) = secured_node(&[OPEN], &[("client-id", None)], TRICKLE);
    set_quota(&mut admin, APP, PRODUCE, TRICKLE);
    let client = |user, id: &str| named(log_in(&node.address(), user), id);
    for ending in ["a", "b"] {
        let throttle_ms = produce(&mut client("alice", &format!("{ending:>32000}")), LARGE - 32_000);
        assert!(is_debt_of(1, throttle_ms), "long ids are told apart: {throttle_ms}");
    }

    // Each fetch leaves its id a debt of hours. Only the next one with that id would wait for it.
    set_quota(&mut admin, &[("client-id", None)], PRODUCE, None);
    set_quota(&mut admin, &[("client-id", None)], CONSUME, 1.0);
    let mut flood = client("alice", "");
    for number in 0..4_100 {
        flood.client_id = format!("id-{number}");
        let fetch = FetchRequest { max_wait_ms: 0, max_bytes: 1, ..fetch_request(TOPIC, 0, 0) };
        if flood.call(12, &fetch).throttle_time_ms > 0 {
            break;
        }
    }
    set_quota(&mut admin, &[("client-id", None)], PRODUCE, TRICKLE);
    produce(&mut client("alice", "late"), LARGE);
    assert!(produce(&mut client("alice", "later"), LARGE) > 1_500_000, "alice's further ids share a bucket");
    assert!(is_debt_of(1, produce(&mut client("bob", "new"), LARGE)), "another user has room");
    assert!(is_debt_of(1, produce(&mut client("alice", "app"), LARGE)), "a named id is not shared");
}

#[test]
fn a_user_passes_on_only_a_short_debt_to_others_with_its_client_id() {
    let (node, admin) = secured_node(&[], APP, TRICKLE);
    for requests in 1..=3 {
        let denied = named(log_in(&node.address(), "bob"), "app").call(12, &write(LARGE, 1));
        assert_eq!(
            denied.responses[0].partition_responses[0].error_code,
            ErrorCode::TOPIC_AUTHORIZATION_FAILED
        );
        assert!(is_debt_of(requests, denied.throttle_time_ms), "its own debt is whole");
    }
    // 11 s of bob's, and less than 2 s of its own.
    let throttle_ms = produce(&mut named(admin, "app"), 1);
    assert!(throttle_ms <= 13_000, "{throttle_ms}");
}
