//! How fast connections may be opened.

use std::time::Instant;

use super::*;

const RATE: &str = "connection_creation_rate";

fn is_served(connection: &mut Connection) -> bool {
    connection.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

/// At 10 a second, the first 10 are a burst and the rest take two seconds.
#[track_caller]
fn assert_paced(node: &Node) {
    let start = Instant::now();
    assert!((0..30).all(|_| is_served(&mut node.connect())));
    assert!(start.elapsed() >= Duration::from_millis(1900), "{:?}", start.elapsed());
}

#[test]
fn connections_over_the_rate_of_the_node_or_the_listener_wait() {
    for key in ["max.connection.creation.rate", "listener.name.plaintext.max.connection.creation.rate"] {
        assert_paced(&Node::with(&[(key, "10")]));
    }
}

#[test]
fn the_rate_of_the_node_changes_live() {
    let cluster = Cluster::start(1);
    cluster.set_broker_config(None, "max.connection.creation.rate", "10");
    assert_paced(&cluster[1]);
}

#[test]
fn connections_over_the_quota_of_their_address_wait() {
    let node = Node::start();
    set_quota(&mut node.connect(), &[("ip", Some("127.0.0.1"))], RATE, 10.0);
    assert_paced(&node);
}

#[test]
fn a_flood_from_one_address_is_closed_and_the_controller_listener_is_spared() {
    let cluster = Cluster::start(1);
    let (node, mut admin) = (&cluster[1], cluster.connect());
    set_quota(&mut admin, &[("ip", None)], RATE, 1.0);
    let served_of_a_flood = |address: &str| {
        let mut flood: Vec<_> = (0..40).map(|_| Connection::open(address)).collect();
        flood.iter_mut().map(is_served).filter(|&is_served| is_served).count()
    };
    let start = Instant::now();
    let served = served_of_a_flood(&node.address());
    assert!((2..=2 + start.elapsed().as_secs() as usize).contains(&served), "{served}");
    node.wait_for_log(RATE);
    assert_eq!(served_of_a_flood(&node.controller_address()), 40);

    set_quota(&mut admin, &[("ip", Some("127.0.0.1"))], RATE, 1e6);
    assert_eq!(served_of_a_flood(&node.address()), 40);
}
