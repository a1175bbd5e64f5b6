//! How a node ends.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn sigterm_and_ctrl_c_exit_with_0_and_keep_the_data() {
    let mut node = Node::start();
    node.connect().create_topic("events", 1, &[]);
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
        node.connect().produce("events", 0, batch(&[name]));
        node.process().signal(signal);
        assert_eq!(node.wait().code(), Some(0));
        assert_mentions(&node.process().stderr(), &[name, "stopped"]);
        node.restart();
    }
    assert_eq!(values(&node.connect().fetch_all("events", 0)), ["SIGTERM", "SIGINT"]);
}

#[test]
fn waiting_and_half_sent_requests_do_not_hold_up_the_end() {
    let mut node = Node::start();
    let (mut waiting, mut half_sent) = (node.connect(), node.connect());
    waiting.create_topic("events", 1, &[]);
    let mut fetch = fetch_request("events", 0, 0);
    fetch.max_wait_ms = i32::MAX;
    waiting.send(12, &fetch);
    half_sent.send_bytes(&[0, 0, 0, 100, 0]);
    let mut http = Connection::open(node.http_url().unwrap().trim_start_matches("http://"));
    http.send_bytes(b"GET /live HT");
    node.stop();
    half_sent.expect_close();
    http.expect_close();
}
