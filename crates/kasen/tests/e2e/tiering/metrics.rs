//! What tiering costs can be read from a node's metrics.

use std::time::Duration;

use kasen_wire::messages::FetchRequest;

use super::*;

const KINDS: [&str; 4] = ["put", "get", "list", "delete"];

/// Of a counter that has one value for each kind of request.
pub fn by_kind(node: &Node, name: &str) -> [usize; 4] {
    KINDS.map(|kind| node.metric(&format!("{name}{{kind=\"{kind}\"}}")))
}

#[test]
fn the_requests_counted_are_those_that_the_store_gets() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    // Counts from here, and so without the start's probe.
    bucket.set(Condition::Slow(Duration::from_millis(2)));
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 2);
    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));

    let node = &cluster[1];
    retry("every kind is counted and timed", || {
        let counted = by_kind(node, "kasen_tier_requests_total");
        let seen = bucket.requests();
        let is_exact = !counted.contains(&0) && counted.iter().sum::<usize>() == seen;
        if is_exact && by_kind(node, "kasen_tier_request_seconds_count") == counted {
            return Ok(());
        }
        Err(format!("the node counts {counted:?}, and the store {seen}"))
    });
    assert_eq!(by_kind(node, "kasen_tier_errors_total"), [0; 4]);
    assert_eq!(node.metric(r#"kasen_tier_request_seconds_bucket{le="0.001",kind="put"}"#), 0);
    let remote_bytes = node.metric(r#"kasen_tier_remote_bytes{topic="events"}"#);
    assert!(node.metric("kasen_tier_downloaded_bytes_total") > remote_bytes);
}

#[test]
fn bytes_between_racks_count_followers_and_consumers_elsewhere() {
    let bucket = Bucket::directory();
    let cluster = bucket.three_brokers().rack(1, "a").rack(2, "a").rack(3, "b").start();
    create_tiered(&cluster, TOPIC, &[&[1, 2, 3]], &[]);
    let crossed = |id| cluster[id].metric("kasen_cross_rack_bytes_total");
    fill_and_offload(&cluster, TOPIC, 0, 3);
    let batch_bytes = cluster.stored_batches(3, TOPIC, 0).last().unwrap().len();
    assert_eq!([1, 2, 3].map(crossed), [3 * batch_bytes, 0, 0]);

    for (rack, is_elsewhere) in [("a", false), ("", false), ("b", true)] {
        let before = crossed(1);
        let request = FetchRequest { rack_id: rack.into(), ..fetch_request(TOPIC, 0, 0) };
        let sent = retry("records come from the bucket", || {
            let response = cluster[1].connect().call(12, &request);
            let sent = bytes_of(&response.responses[0].partitions[0]).len();
            if sent > 0 { Ok(sent) } else { Err(format!("{response:?}")) }
        });
        assert_eq!(crossed(1) - before, if is_elsewhere { sent } else { 0 }, "rack {rack:?}");
    }
}
