//! Who shares a quota, and how many buckets there can be.

use super::*;
use crate::security::{log_in, sasl_settings};

const BUCKETS: &str = "kasen_quota_buckets";

#[test]
fn users_and_client_ids_share_as_the_level_of_their_quota_says() {
    let callers = [("alice", "a"), ("alice", "b"), ("bob", "a"), ("bob", "b")];
    // For each caller in turn, how many requests its bucket then holds.
    let cases: [(Entity, [i32; 4]); 6] = [
        (&[("user", Some("alice"))], [1, 2, 0, 0]),
        (&[("user", None)], [1, 2, 1, 2]),
        (&[("client-id", Some("a"))], [1, 0, 2, 0]),
        (&[("client-id", None)], [1, 1, 2, 2]),
        (&[("user", Some("bob")), ("client-id", Some("a"))], [0, 0, 1, 0]),
        (&[("user", None), ("client-id", None)], [1, 1, 1, 1]),
    ];
    for (entity, debts) in cases {
        let node = Node::with(&[sasl_settings(), vec![("allow.everyone.if.no.acl.found", "true")]].concat());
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

#[test]
fn client_ids_without_end_come_to_share_one_bucket() {
    let node = node_with_topic(&[]);
    set_quota(&mut node.connect(), &[("client-id", None)], PRODUCE, 1.0);
    set_quota(&mut node.connect(), APP, PRODUCE, TRICKLE);
    for number in 0..600 {
        produce(&mut named(node.connect(), &format!("{number:32000}")), 1);
    }
    // 16 MiB holds 520 such names.
    assert!((500..530).contains(&node.metric(BUCKETS)), "{}", node.metric(BUCKETS));
    assert!(produce(&mut named(node.connect(), "late"), 1) > 1_000_000_000);
    assert!(is_debt_of(1, produce(&mut app(&node), LARGE)), "a quota of one's own is not shared");
}
