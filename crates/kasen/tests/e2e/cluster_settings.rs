//! The nodes of a cluster obey the honoured settings that no other subject's tests happen to use.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use kasen_wire::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kasen_wire::messages::{CreateTopicsRequest, FetchRequest, FindCoordinatorRequest};
use kasen_wire::{ApiKey, Decoder, RequestHeader, decode_request};

use crate::harness::*;

/// Takes another node's place, and never answers.
struct Silent(TcpListener);

impl Silent {
    fn new() -> Silent {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Silent(listener)
    }

    fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    /// The next connection with a request for that API, and the request.
    fn next_call(&self, key: i16) -> (TcpStream, Decoder) {
        retry("a node calls", || {
            let (mut stream, _) = self.0.accept().map_err(|error| error.to_string())?;
            stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            let mut size = [0; 4];
            stream.read_exact(&mut size).map_err(|error| error.to_string())?;
            let mut frame = vec![0; u32::from_be_bytes(size) as usize];
            stream.read_exact(&mut frame).unwrap();
            let is_wanted = frame.starts_with(&key.to_be_bytes());
            is_wanted.then(|| (stream, Decoder::new(frame.into()))).ok_or("another request came".into())
        })
    }
}

/// Node 2 follows a partition whose leader it looks for at `leader`.
fn following(leader: &Silent, settings: &[(&str, &str)]) -> Cluster {
    let builder = Cluster::builder().combined(&[2]).brokers(&[1]).set_on(
        1,
        "advertised.listeners",
        &format!("PLAINTEXT://{}", leader.address()),
    );
    let mut cluster = settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value)).build();
    cluster.restart_all(&[1, 2]);
    let assignments = vec![CreatableReplicaAssignment { partition_index: 0, broker_ids: vec![1, 2] }];
    let topic = CreatableTopic {
        name: "t".into(),
        num_partitions: -1,
        replication_factor: -1,
        assignments,
        ..Default::default()
    };
    let created =
        cluster[2].connect().call(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() });
    assert!(!created.topics[0].error_code.is_error(), "{created:?}");
    cluster
}

#[test]
fn a_follower_pauses_after_a_failure_no_longer_than_it_is_told() {
    let leader = Silent::new();
    let _cluster = following(&leader, &[("replica.fetch.backoff.ms", "5")]);
    // With the default, these would take longer than a test may.
    let mut calls = 0;
    eventually("it has called many times", || {
        while leader.0.accept().is_ok() {
            calls += 1;
            thread::sleep(Duration::from_millis(20));
            if calls == 100 {
                return true;
            }
        }
        false
    });
}

#[test]
fn a_followers_receive_buffer_limits_what_its_leader_can_send_ahead() {
    let leader = Silent::new();
    let mut cluster = following(&leader, &[("replica.socket.receive.buffer.bytes", "2048")]);
    let (mut stream, _) = leader.next_call(ApiKey::Fetch.code());
    cluster.pause(2);
    stream.set_nonblocking(true).unwrap();
    while stream.write(&[0; 1024]).is_ok() {}
    // With the kernel's own size, 64 KiB or more would wait.
    let port = format!(":{:04X}", stream.peer_addr().unwrap().port());
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let mut rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let leader_port = format!(":{:04X}", stream.local_addr().unwrap().port());
    let row = rows.find(|row| row[1].ends_with(&port) && row[2].ends_with(&leader_port)).unwrap();
    let queued = usize::from_str_radix(row[4].split_once(':').unwrap().1, 16).unwrap();
    assert!(queued < 40_000, "{queued} bytes wait to be read");
}

#[test]
fn a_follower_fetches_with_its_limits_and_gives_up_on_a_silent_leader() {
    let leader = Silent::new();
    let limits = [
        ("replica.fetch.wait.max.ms", "71"),
        ("replica.fetch.min.bytes", "72"),
        ("replica.fetch.max.bytes", "7300"),
        ("replica.fetch.response.max.bytes", "7400"),
        ("replica.socket.timeout.ms", "75"),
    ];
    let _cluster = following(&leader, &limits);
    let (mut stream, fetch) = retry("a fetch names the partition", || {
        let (stream, mut request) = leader.next_call(ApiKey::Fetch.code());
        let version = RequestHeader::decode(&mut request).unwrap().api_version;
        let fetch: FetchRequest = decode_request(&mut request, version).unwrap();
        if fetch.topics.is_empty() { Err(format!("{fetch:?}")) } else { Ok((stream, fetch)) }
    });
    let partition_max_bytes = fetch.topics[0].partitions[0].partition_max_bytes;
    assert_eq!(
        [fetch.max_wait_ms, fetch.min_bytes, partition_max_bytes, fetch.max_bytes],
        [71, 72, 7300, 7400]
    );
    stream.read_to_end(&mut Vec::new()).expect("the follower hangs up before the default timeout would end");
}

#[test]
fn a_voter_waits_for_another_and_pauses_after_a_failure_as_long_as_it_is_told() {
    const QUORUM_API: i16 = 32000;
    let other = Silent::new();
    let mut cluster = Cluster::builder()
        .combined(&[1])
        .set("controller.quorum.election.timeout.ms", "120000")
        .set("controller.quorum.request.timeout.ms", "120000")
        .set("controller.quorum.retry.backoff.ms", "120000")
        .build();
    let voters = format!("1@{},2@{}", cluster[1].controller_address(), other.address());
    cluster[1].set("controller.quorum.voters", &voters);
    cluster.spawn(1);

    // By default it would hang up after two seconds at most.
    let (mut stream, _) = other.next_call(QUORUM_API);
    stream.set_read_timeout(Some(Duration::from_secs(3))).unwrap();
    assert_eq!(stream.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    drop(stream);
    // A call that breaks is repeated at once, and a search follows the first look around. Then comes the pause.
    let calls = (0..100).filter(|_| {
        thread::sleep(Duration::from_millis(15));
        other.0.accept().is_ok()
    });
    assert!(calls.count() <= 3, "it kept calling");
}

#[test]
fn a_broker_whose_heartbeats_are_rarer_than_the_controllers_session_is_fenced() {
    let mut cluster = Cluster::builder()
        .controllers(&[1])
        .brokers(&[2])
        .set_on(1, "broker.session.timeout.ms", "1500")
        .set_on(2, "broker.heartbeat.interval.ms", "100000")
        .build();
    cluster.ids().into_iter().for_each(|id| cluster.spawn(id));
    cluster[1].wait_for_log(" fenced a broker");
}

#[test]
fn without_rebalancing_a_preferred_replica_that_returns_does_not_lead() {
    let mut cluster = Cluster::builder()
        .combined(&[1])
        .brokers(&[2])
        .set("auto.leader.rebalance.enable", "false")
        .set("leader.imbalance.check.interval.seconds", "1")
        .start();
    cluster.create_topic("orders", &[&[2, 1]], &[]);
    cluster.restart(2);
    cluster.wait_for_isr("orders", 0, &[1, 2]);
    thread::sleep(Duration::from_millis(2500));
    assert_eq!(cluster.leader("orders", 0), 1);
}

#[test]
fn the_offsets_topic_has_as_many_replicas_as_it_is_told_on_a_larger_cluster() {
    let cluster = Cluster::builder()
        .combined(&[1])
        .brokers(&[2, 3])
        .set("offsets.topic.replication.factor", "2")
        .set("offsets.topic.num.partitions", "1")
        .start();
    eventually("a group has a coordinator", || {
        !cluster
            .call(3, &FindCoordinatorRequest { key: "readers".into(), ..Default::default() })
            .error_code
            .is_error()
    });
    assert_eq!(cluster.partition("__consumer_offsets", 0).replicas.len(), 2);
}
