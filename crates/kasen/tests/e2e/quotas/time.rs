//! `request_percentage`.

use std::time::Instant;

use kasen_wire::messages::{
    DescribeClusterRequest, FetchRequest, HeartbeatRequest, ListOffsetsRequest, MetadataRequest,
};

use super::*;

const TIME: &str = "request_percentage";
/// Any request takes longer than this allows in a minute.
const NEXT_TO_NOTHING: f64 = 1e-7;

#[test]
fn every_kind_of_response_names_a_wait_of_one_window_at_most() {
    let node = node_with_topic(&[("quota.window.size.seconds", "600")]);
    set_quota(&mut node.connect(), APP, TIME, NEXT_TO_NOTHING);
    let waits = [
        app(&node).call(1, &ApiVersionsRequest::default()).throttle_time_ms,
        app(&node).call(12, &MetadataRequest::default()).throttle_time_ms,
        app(&node).call(2, &ListOffsetsRequest::default()).throttle_time_ms,
        app(&node).call(4, &HeartbeatRequest::default()).throttle_time_ms,
        app(&node).call(0, &DescribeClusterRequest::default()).throttle_time_ms,
        app(&node).call(1, &DescribeClientQuotasRequest::default()).throttle_time_ms,
        app(&node).call(1, &AlterClientQuotasRequest::default()).throttle_time_ms,
        app(&node).call(3, &write(1, 1)).throttle_time_ms,
        app(&node).call(4, &fetch_request(TOPIC, 0, 0)).throttle_time_ms,
    ];
    assert!(waits.iter().all(|wait| (300_000..=600_000).contains(wait)), "{waits:?}");

    // This version has no room for a wait.
    let mut old = app(&node);
    assert_eq!(old.call(0, &ApiVersionsRequest::default()).error_code, ErrorCode::NONE);
    assert!(is_muted(&mut old));
    assert_eq!(node.connect().call(12, &MetadataRequest::default()).throttle_time_ms, 0);
}

#[test]
fn a_consumer_over_its_time_is_slowed_and_not_stopped() {
    let node = node_with_topic(&[]);
    node.connect().produce(TOPIC, 0, batch(&["a"]));
    set_quota(&mut node.connect(), APP, TIME, NEXT_TO_NOTHING);
    let (mut consumer, start, mut served) = (app(&node), Instant::now(), 0);
    for _ in 0..5 {
        served += consumer.call(12, &fetch_request(TOPIC, 0, 0)).responses.len();
    }
    assert!(served >= 3, "{served}");
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn time_spent_waiting_is_not_charged() {
    // Three seconds of a thread may be used at once, and next to nothing after that.
    let node = node_with_topic(&[("quota.window.size.seconds", "120000")]);
    set_quota(&mut node.connect(), APP, TIME, 0.01);
    let mut consumer = app(&node);
    let patient = FetchRequest { max_wait_ms: 4000, ..fetch_request(TOPIC, 0, 0) };
    assert_eq!(consumer.call(12, &patient).throttle_time_ms, 0);
    assert_eq!(consumer.call(12, &MetadataRequest::default()).throttle_time_ms, 0);
}
