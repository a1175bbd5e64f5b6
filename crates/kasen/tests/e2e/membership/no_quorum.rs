//! Without a majority of the controllers, a node says so and promises nothing that it cannot keep.

use std::net::TcpStream;

use kasen_wire::ErrorCode;

use super::*;

fn wait_for_http(node: &Node) {
    let address = node.http_url().unwrap().trim_start_matches("http://");
    eventually("HTTP is up", || TcpStream::connect(address).is_ok());
}

#[test]
fn a_node_that_waits_for_a_quorum_says_so_and_can_be_stopped() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).brokers(&[4]).build();
    for id in [1, 4] {
        cluster.spawn(id);
        wait_for_http(&cluster[id]);
    }
    for id in [1, 4] {
        wait_for_readiness(&cluster[id], 503, "waiting for a quorum");
        cluster[id].wait_for_log("the metadata quorum has no leader");
        assert_eq!(cluster[id].http_get("/live").0, 200);
        assert_mentions(&cluster[id].http_get("/metrics").1, &["\nkasen_quorum_leader -1\n"]);
        cluster.stop(id);
        assert_eq!(cluster[id].process().stdout(), "", "it never claimed to be ready");
    }
    cluster.restart_all(&[1, 2, 3, 4]);
}

#[test]
fn a_broker_gives_up_on_absent_controllers_in_the_time_that_it_was_given() {
    let limit = "initial.broker.registration.timeout.ms";
    let mut cluster = Cluster::builder().controllers(&[100]).brokers(&[1]).set(limit, "100").build();
    cluster.spawn(1);
    assert_eq!(cluster[1].wait().code(), Some(1));
    assert_mentions(
        cluster[1].logs().lines().last().unwrap(),
        &["error: ", limit, "controller.quorum.voters"],
    );
}

#[test]
fn the_last_of_three_refuses_changes_and_acknowledges_no_replicated_write() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).start();
    let last = led_by(cluster.quorum_leader())[1];
    cluster.create_topic(TOPIC, &[&led_by(last)], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["kept"]);
    let others = all_but(&cluster, last);
    others.iter().for_each(|&id| cluster.pause(id));
    others.iter().for_each(|&id| cluster.kill(id));
    wait_for_readiness(&cluster[last], 503, "waiting for a quorum");

    let mut connection = cluster[last].connect();
    let refused = connection.call(7, &creation("refused", 200)).topics.remove(0);
    assert_eq!(refused.error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert_mentions(&refused.error_message.unwrap(), &["no quorum"]);
    let mut produce = produce_request(TOPIC, 0, -1, batch(&["unconfirmed"]));
    produce.timeout_ms = 200;
    let unconfirmed = &connection.call(12, &produce).responses[0].partition_responses[0];
    assert_eq!(unconfirmed.error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(values(&connection.fetch_all(TOPIC, 0)), ["kept"]);

    cluster.stop(last);
    assert_mentions(&cluster[last].logs(), &["without handing over", "no quorum"]);
    cluster.restart_all(&[1, 2, 3]);
    assert_eq!(cluster.read_values(TOPIC, 0)[0], "kept");
    assert!(cluster.connect().partition("refused", 0).is_none());
}

#[test]
fn a_controller_that_loses_its_majority_midway_confirms_nothing() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).short_timeouts().start();
    let controller = cluster.quorum_leader();
    all_but(&cluster, controller).into_iter().for_each(|id| cluster.pause(id));
    let refused = cluster[controller].connect().call(7, &creation(TOPIC, 4000)).topics.remove(0);
    assert_eq!(refused.error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert_mentions(&refused.error_message.unwrap(), &["may still take effect"]);
    wait_for_readiness(&cluster[controller], 503, "waiting for a quorum");
}

#[test]
fn a_change_that_waits_for_a_quorum_is_made_when_there_is_one() {
    let mut cluster = Cluster::builder().controllers(&[100]).brokers(&[1]).start();
    cluster.kill(100);
    wait_for_readiness(&cluster[1], 503, "waiting for a quorum");
    let mut connection = cluster[1].connect();
    let pending = connection.send(7, &creation(TOPIC, DEADLINE.as_millis() as i32));
    cluster.restart(100);
    assert_eq!(connection.receive(pending).topics[0].error_code, ErrorCode::NONE);
    connection.produce(TOPIC, 0, batch(&["at once"]));
}
