//! `producer_byte_rate`, and what a mute is.

use std::thread;
use std::time::Instant;

use super::*;
use crate::security::{log_in, node_with};

fn throttled_node(settings: &[(&str, &str)], rate: f64) -> Node {
    let node = node_with_topic(settings);
    set_quota(&mut node.connect(), APP, PRODUCE, rate);
    node
}

fn end_offset(node: &Node) -> i64 {
    node.connect().list_offset(TOPIC, 0, -1)
}

#[test]
fn a_produce_over_the_quota_is_answered_with_its_wait_and_then_the_connection_is_muted() {
    // With flushing, the answer leaves after the mute has begun.
    for settings in [&[][..], &[("log.flush.interval.messages", "1")]] {
        let node = throttled_node(settings, TRICKLE);
        assert_eq!(produce(&mut node.connect(), LARGE), 0, "another client has no quota");
        let mut producer = app(&node);
        let throttle_ms = produce(&mut producer, LARGE);
        assert!(is_debt_of(1, throttle_ms), "{throttle_ms}");
        assert!(is_muted(&mut producer));
        assert_eq!(end_offset(&node), 2);

        assert_eq!(node.metric(r#"kasen_throttles_total{quota="producer_byte_rate"}"#), 1);
        for name in [
            r#"kasen_throttle_milliseconds_total{quota="producer_byte_rate"}"#,
            r#"kasen_quota_debt_milliseconds{quota="producer_byte_rate",client_id="app"}"#,
        ] {
            assert!(is_debt_of(1, node.metric(name) as i32), "{name}");
        }
    }
}

#[test]
fn a_producer_within_its_quota_is_left_alone() {
    let node = throttled_node(&[], 10e6);
    let mut producer = app(&node);
    assert!((0..20).all(|_| produce(&mut producer, LARGE) == 0));
}

#[test]
fn neither_pipelining_nor_acks_0_gets_past_a_mute_and_nothing_is_lost_in_it() {
    for acks in [0, 1, -1] {
        let node = throttled_node(&[], 1.0);
        let mut producer = app(&node);
        // The first is over the quota by 1,000 seconds, and the rest arrive with it.
        for _ in 0..5 {
            producer.send(12, &write(1000, acks));
        }
        eventually("the first is appended", || end_offset(&node) > 0);
        thread::sleep(A_WHILE);
        assert_eq!(end_offset(&node), 1, "acks={acks}");

        set_quota(&mut node.connect(), APP, PRODUCE, None);
        eventually("the rest are appended", || end_offset(&node) == 5);
    }
}

#[test]
fn one_or_many_greedy_connections_do_not_outrun_their_quota() {
    const RATE: usize = 200_000;
    const REQUEST: usize = 2_000;
    const SECONDS: usize = 4;
    let node = node_with_topic(&[]);
    set_quota(&mut node.connect(), &[("client-id", None)], PRODUCE, RATE as f64);
    let run = |connections: usize| {
        let start = Instant::now();
        let send_share = || {
            let mut producer = named(node.connect(), &format!("{connections}-way"));
            let requests = SECONDS * RATE / REQUEST / connections;
            (0..requests).map(|_| produce(&mut producer, REQUEST)).max().unwrap()
        };
        let longest = thread::scope(|scope| {
            let senders: Vec<_> = (0..connections).map(|_| scope.spawn(send_share)).collect();
            senders.into_iter().map(|sender| sender.join().unwrap()).max().unwrap()
        });
        assert!(start.elapsed().as_secs_f64() > SECONDS as f64 / 1.1, "{:?}", start.elapsed());
        // Nor is one told to wait longer than a round of requests takes.
        assert!(longest as usize <= connections * (REQUEST + 200) * 1000 / RATE + 1, "{longest}");
    };
    thread::scope(|scope| {
        scope.spawn(|| run(1));
        scope.spawn(|| run(8));
    });
}

#[test]
fn a_changed_quota_reaches_open_and_muted_connections() {
    let node = node_with_topic(&[]);
    let (mut admin, mut producer) = (node.connect(), app(&node));
    assert_eq!(produce(&mut producer, LARGE), 0);
    set_quota(&mut admin, APP, PRODUCE, TRICKLE);
    assert!(is_debt_of(1, produce(&mut producer, LARGE)));

    let waiting = producer.send(12, &write(10, 1));
    set_quota(&mut admin, &[("client-id", Some("other"))], PRODUCE, 1.0);
    assert!(producer.is_silent_for(A_WHILE), "another's quota changes nothing");
    set_quota(&mut admin, APP, PRODUCE, 1e9);
    assert_eq!(producer.receive(waiting).throttle_time_ms, 0);
}

#[test]
fn a_mute_is_not_idleness_and_does_not_hold_up_a_shutdown() {
    let mut node = throttled_node(&[], TRICKLE);
    node.stop();
    node.set("connections.max.idle.ms", "2000");
    node.restart();
    let mut producer = app(&node);
    assert!(is_debt_of(1, produce(&mut producer, LARGE)), "the quota outlasts a restart");
    assert!(producer.is_silent_for(Duration::from_secs(3)));
    node.stop();
    producer.expect_close();
}

#[test]
fn a_muted_connection_that_is_closed_gives_up_its_place_but_not_its_debt() {
    let node = throttled_node(&[], TRICKLE);
    for requests in 1..=3 {
        assert!(is_debt_of(requests, produce(&mut app(&node), LARGE)));
    }
    eventually("the connections are gone", || node.metric("kasen_connections") == 0);
}

#[test]
fn a_muted_connection_that_is_closed_with_requests_unread_gives_up_its_place_and_loses_none() {
    let node = throttled_node(&[], 1.0);
    let mut producer = app(&node);
    for _ in 0..5 {
        producer.send(12, &write(1000, 0));
    }
    drop(producer);
    eventually("all are appended", || end_offset(&node) == 5);
    eventually("the connection is gone", || node.metric("kasen_connections") == 0);
}

#[test]
fn a_shutdown_serves_what_a_muted_connection_has_received() {
    let mut node = throttled_node(&[], 1.0);
    let mut producer = app(&node);
    for _ in 0..5 {
        producer.send(12, &write(1000, 0));
    }
    eventually("the first is appended", || end_offset(&node) > 0);
    assert!(producer.is_silent_for(A_WHILE));
    node.stop();
    node.restart();
    assert_eq!(end_offset(&node), 5);
}

#[test]
fn requests_that_were_sent_in_time_are_served_after_a_mute_that_outlasts_the_login() {
    let node = node_with(&[("connections.max.reauth.ms", "3000")]);
    let admin = || log_in(&node.address(), "admin");
    admin().create_topic(TOPIC, 1, &[]);
    set_quota(&mut admin(), APP, PRODUCE, 1.0);
    let mut producer = named(admin(), "app");
    for _ in 0..5 {
        producer.send(12, &write(1000, 0));
    }
    assert!(producer.is_silent_for(Duration::from_secs(4)));
    set_quota(&mut admin(), APP, PRODUCE, None);
    eventually("all are appended", || admin().list_offset(TOPIC, 0, -1) == 5);
}
