//! `queued.max.request.bytes`.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use kasen_wire::messages::{DeleteTopicsRequest, FetchRequest};

use super::*;

const MIB: usize = 1 << 20;
/// What a connection has without the budget.
const READ_AHEAD: usize = 128 * 1024;
const BUDGET: (&str, &str) = ("queued.max.request.bytes", "1048576");
const HELD: &str = r#"kasen_request_memory_bytes{budget="clients"}"#;
const WAITERS: &str = r#"kasen_request_memory_waiters{budget="clients"}"#;
const RECALLS: &str = r#"kasen_request_memory_recalls_total{budget="clients"}"#;
const NEARLY_A_MIB: usize = 1_000_000;

/// The start of a produce of 90 MiB.
fn half_sent(bytes: usize) -> Vec<u8> {
    [&(90 * MIB as u32).to_be_bytes()[..], &vec![0; bytes]].concat()
}

/// A connection that holds the whole budget and the right to overdraw it.
fn stalled(node: &Node) -> Connection {
    let mut connection = node.connect();
    connection.send_bytes(&half_sent(3 * MIB));
    eventually("it is read", || node.metric(HELD) >= 3 * MIB);
    connection
}

#[test]
fn memory_is_counted_as_it_arrives_and_given_back_with_the_connection() {
    let node = Node::start();
    let (mut boastful, mut slow) = (node.connect(), node.connect());
    boastful.send_bytes(&half_sent(100));
    slow.send_bytes(&half_sent(3 * MIB));
    eventually("it is read", || node.metric(HELD) >= 3 * MIB);
    assert!(node.metric(HELD) <= 6 * MIB);
    drop(slow);
    eventually("it is given back", || node.metric(HELD) == 0);
}

#[test]
fn producers_that_together_exceed_the_budget_all_get_through() {
    // No request fits in the second.
    for limit in [MIB, 1] {
        let node = node_with_topic(&[(BUDGET.0, &limit.to_string())]);
        let request = write(NEARLY_A_MIB, 1);
        let send_some = || {
            // A producer that this machine stalls for seconds is cut off, and tries again.
            retry("a producer sends all", || {
                let mut producer = node.connect();
                (0..3)
                    .try_for_each(|_| producer.try_call(12, &request).map(drop))
                    .map_err(|it| it.to_string())
            })
        };
        thread::scope(|scope| {
            let senders: Vec<_> = (0..8).map(|_| scope.spawn(send_some)).collect();
            while !senders.iter().all(|sender| sender.is_finished()) {
                assert!(node.metric(HELD) <= limit + MIB);
            }
        });
        assert!(node.connect().list_offset(TOPIC, 0, -1) >= 24);
    }
}

#[test]
fn pressure_reaches_a_sender_through_its_socket_and_a_stalled_one_gives_way() {
    let node = node_with_topic(&[BUDGET]);
    let mut stalled = stalled(&node);
    assert_eq!(produce(&mut node.connect(), 1000), 0, "small requests need no budget");
    assert_eq!(node.metric(RECALLS), 0, "a stall is borne while nobody waits");

    // More than the sockets hold, so this returns only once the node reads on.
    let mut sender = TcpStream::connect(node.address()).unwrap();
    sender.set_write_timeout(Some(DEADLINE)).unwrap();
    sender.write_all(&half_sent(48 * MIB)).unwrap();
    assert_eq!(node.metric(RECALLS), 1);
    stalled.expect_close();
    node.wait_for_log(BUDGET.0);

    assert_eq!(produce(&mut node.connect(), NEARLY_A_MIB), 0);
    assert_eq!((node.metric(RECALLS), node.metric(WAITERS)), (2, 0));
}

#[test]
fn muted_and_waiting_connections_do_not_sit_on_memory() {
    let node = node_with_topic(&[(BUDGET.0, "2097152")]);
    set_quota(&mut node.connect(), APP, PRODUCE, TRICKLE);
    let (mut muted, mut waiting) = (app(&node), node.connect());
    assert!(produce(&mut muted, NEARLY_A_MIB) > 0);
    produce(&mut waiting, NEARLY_A_MIB);
    waiting.send(12, &FetchRequest { max_wait_ms: 500_000, ..fetch_request(TOPIC, 1, 0) });

    let _stalled = stalled(&node);
    eventually("only the stalled one holds any", || node.metric(HELD) == 4 * MIB - READ_AHEAD);
    assert!(muted.is_silent_for(A_WHILE) && waiting.is_silent_for(A_WHILE), "both are still open");
}

#[test]
fn followers_and_the_controller_listener_do_not_queue_behind_clients() {
    let cluster = Cluster::builder().combined(&[1]).set(BUDGET.0, BUDGET.1).start();
    let node = &cluster[1];
    let mut stalled = stalled(node);

    let mut fetch = FetchRequest { replica_id: 2, ..fetch_request(TOPIC, 0, 0) };
    fetch.topics[0].partitions = vec![fetch.topics[0].partitions[0].clone(); 10_000];
    node.connect().call(12, &fetch);
    let names = vec!["x".repeat(30_000); 10];
    let large = DeleteTopicsRequest { topic_names: names, ..Default::default() };
    Connection::open(&node.controller_address()).call(5, &large);

    // Had either needed the clients' memory, this one would have been cut off for it.
    assert!(stalled.is_silent_for(A_WHILE));
    assert_eq!(node.metric(RECALLS), 0);
}

#[test]
fn one_holders_half_sent_requests_do_not_hold_up_anothers() {
    let node = node_with_topic(&[(BUDGET.0, "16777216")]);
    let mut other = Connection::open_from([127, 0, 0, 2].into(), &node.address());
    let mut hoard: Vec<_> = (0..200).map(|_| node.connect()).collect();
    for connection in &mut hoard {
        connection.send_bytes(&half_sent(READ_AHEAD + 1000));
    }
    eventually("many wait", || node.metric(WAITERS) > 50);
    for _ in 0..20 {
        produce(&mut other, NEARLY_A_MIB);
    }
    assert!(node.metric(WAITERS) > 0, "it did not queue behind them");
}

#[test]
fn a_request_that_arrives_during_a_mute_outlasts_pressure() {
    let node = node_with_topic(&[(BUDGET.0, "2097152")]);
    set_quota(&mut node.connect(), APP, PRODUCE, TRICKLE);
    let mut muted = app(&node);
    assert!(produce(&mut muted, NEARLY_A_MIB) > 0);
    muted.send(12, &write(READ_AHEAD + 20_000, 0));

    let _stalled = stalled(&node);
    produce(&mut node.connect(), 1000);
    let mut sender = TcpStream::connect(node.address()).unwrap();
    sender.set_write_timeout(Some(DEADLINE)).unwrap();
    sender.write_all(&half_sent(48 * MIB)).unwrap();
    drop(sender);
    set_quota(&mut node.connect(), APP, PRODUCE, None);
    eventually("it is appended", || node.connect().list_offset(TOPIC, 0, -1) == 3);
}

#[test]
fn a_change_that_waits_for_the_controller_is_not_recalled() {
    let mut cluster = Cluster::builder().controllers(&[1]).brokers(&[2]).set(BUDGET.0, "1").start();
    cluster.pause(1);
    let node = &cluster[2];
    let mut admin = node.connect();
    let topic_names = (0..10).map(|number| format!("{number:x<30000}")).collect();
    let pending =
        admin.send(5, &DeleteTopicsRequest { topic_names, timeout_ms: 600_000, ..Default::default() });
    eventually("it is read", || node.metric(HELD) > READ_AHEAD);
    let mut other = node.connect();
    other.send_bytes(&half_sent(READ_AHEAD + 1000));
    eventually("another waits", || node.metric(WAITERS) == 1);

    assert!(admin.is_silent_for(Duration::from_secs(7)), "it is still open");
    assert_eq!(node.metric(RECALLS), 0);
    cluster.resume(1);
    assert_eq!(admin.receive(pending).responses.len(), 10);
}
