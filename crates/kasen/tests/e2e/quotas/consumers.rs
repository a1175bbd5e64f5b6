//! `consumer_byte_rate`.

use std::thread;
use std::time::Instant;

use kasen_wire::messages::FetchRequest;
use kasen_wire::messages::fetch_request::FetchTopic;

use super::*;
use crate::security::{log_in, sasl_settings};

fn node_with_records(count: usize, bytes: usize, rate: f64) -> Node {
    let node = node_with_topic(&[]);
    let mut admin = node.connect();
    for _ in 0..count {
        produce(&mut admin, bytes);
    }
    set_quota(&mut admin, APP, CONSUME, rate);
    node
}

#[test]
fn a_throttled_fetch_is_empty_and_then_the_connection_is_muted() {
    let node = node_with_records(3, LARGE, TRICKLE);
    let mut consumer = app(&node);
    let first = consumer.call(12, &fetch_request(TOPIC, 0, 0));
    assert_eq!((first.throttle_time_ms, records_of(&first.responses[0].partitions[0]).len()), (0, 1));

    // Neither a new connection nor the wish for a new session helps.
    let opening = FetchRequest { session_epoch: 0, ..fetch_request(TOPIC, 0, 1) };
    for mut consumer in [consumer, app(&node)] {
        let held = consumer.call(12, &opening);
        assert!(is_debt_of(1, held.throttle_time_ms), "{held:?}");
        assert_eq!((held.error_code, held.session_id, held.responses.len()), (ErrorCode::NONE, 0, 0));
        assert!(is_muted(&mut consumer));
    }
    assert_eq!(node.connect().fetch_all(TOPIC, 0).len(), 3, "another client has no quota");
    assert_eq!(produce(&mut app(&node), LARGE), 0, "producing has a quota of its own");
}

#[test]
fn a_session_keeps_what_a_throttled_fetch_changed() {
    let node = node_with_records(2, LARGE, TRICKLE);
    node.connect().produce(TOPIC, 1, batch(&["added"]));
    let mut consumer = app(&node);
    let session_id =
        consumer.call(12, &FetchRequest { session_epoch: 0, ..fetch_request(TOPIC, 0, 0) }).session_id;
    assert_ne!(session_id, 0);
    let next = |session_epoch, topics: Vec<FetchTopic>| FetchRequest {
        session_id,
        session_epoch,
        topics,
        ..Default::default()
    };
    let moved_on = [fetch_request(TOPIC, 0, 1).topics, fetch_request(TOPIC, 1, 0).topics].concat();
    let held = consumer.call(12, &next(1, moved_on));
    assert!(held.throttle_time_ms > 0 && held.responses.is_empty(), "{held:?}");
    assert_eq!((held.error_code, held.session_id), (ErrorCode::NONE, session_id));

    set_quota(&mut node.connect(), APP, CONSUME, None);
    let served = consumer.call(12, &next(2, Vec::new()));
    let partitions = served.responses.iter().flat_map(|topic| &topic.partitions);
    let mut offsets: Vec<_> = partitions.map(|it| (it.partition_index, records_of(it)[0].offset)).collect();
    offsets.sort_unstable();
    assert_eq!(offsets, [(0, 1), (1, 0)]);
}

#[test]
fn greedy_consumers_get_every_record_and_do_not_outrun_their_quota() {
    const RATE: usize = 400_000;
    const RECORD: usize = 4_000;
    const SECONDS: usize = 5;
    let node = node_with_records(SECONDS * RATE / RECORD, RECORD, RATE as f64);
    for connections in [1, 4] {
        let (start, share) = (Instant::now(), (SECONDS * RATE / RECORD / connections) as i64);
        let read_share = || {
            let (mut consumer, mut next) = (app(&node), 0);
            while next < share {
                let response = consumer.call(12, &fetch_request(TOPIC, 0, next));
                assert_eq!(response.throttle_time_ms > 0, response.responses.is_empty(), "{response:?}");
                for record in response.responses.iter().flat_map(|topic| records_of(&topic.partitions[0])) {
                    assert_eq!(record.offset, next);
                    next += 1;
                }
            }
        };
        thread::scope(|scope| (0..connections).for_each(|_| drop(scope.spawn(read_share))));
        assert!(start.elapsed().as_secs_f64() > SECONDS as f64 / 1.1, "{:?}", start.elapsed());
    }
}

#[test]
fn replication_is_not_throttled() {
    let cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], &[("min.insync.replicas", "3")]);
    // Without logins, the nodes are the same user as every client.
    set_everywhere(&cluster, &[("user", None)], CONSUME, TRICKLE);
    set_everywhere(&cluster, &[("user", None)], "request_percentage", 1e-6);
    for _ in 0..3 {
        cluster.produce(TOPIC, 0, &[&"x".repeat(LARGE)]);
    }
    assert_eq!(cluster.stored_values(2, TOPIC, 0).len(), 3);
    for id in cluster.brokers() {
        assert_eq!(cluster[id].metric(r#"kasen_throttles_total{quota="consumer_byte_rate"}"#), 0);
    }
}

#[test]
fn only_a_caller_that_may_act_as_a_node_is_exempt_as_a_follower() {
    let node = Node::with(&sasl_settings());
    let mut admin = log_in(&node.address(), "admin");
    admin.create_topic(TOPIC, 1, &[]);
    set_quota(&mut admin, &[("user", None)], "request_percentage", 1e-6);
    let as_follower = FetchRequest { replica_id: 7, ..fetch_request(TOPIC, 0, 0) };
    assert_eq!(admin.call(12, &as_follower).throttle_time_ms, 0);
    assert!(log_in(&node.address(), "alice").call(12, &as_follower).throttle_time_ms > 0);
}
