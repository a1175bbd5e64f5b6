//! What a connection may send, and what happens to one that misbehaves.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use kasen_wire::messages::{ApiVersionsRequest, ApiVersionsResponse, MetadataRequest, ProduceRequest};
use kasen_wire::{ApiKey, Encoder, ErrorCode, Request, decode_response, encode_request};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::*;

fn frame<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let mut encoder = Encoder::default();
    encode_request(&mut encoder, 7, version, "test", request);
    encoder.bytes
}

/// A request with no client id and the given body.
fn raw_frame(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let rest =
        [&key.to_be_bytes()[..], &version.to_be_bytes(), &7i32.to_be_bytes(), &[0xff, 0xff], body].concat();
    [&(rest.len() as i32).to_be_bytes()[..], &rest].concat()
}

fn hello() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "test".into(),
        client_software_version: "1.0".into(),
        ..Default::default()
    }
}

fn advertised(response: &ApiVersionsResponse, key: ApiKey) -> Option<(i16, i16)> {
    response
        .api_keys
        .iter()
        .find(|api| api.api_key == key.code())
        .map(|api| (api.min_version, api.max_version))
}

fn is_served(connection: &mut Connection) -> bool {
    connection.try_call(3, &hello()).is_ok()
}

#[test]
fn every_api_is_served_in_kafkas_whole_range() {
    let node = Node::start();
    let response = node.connect().call(3, &hello());
    for api in &response.api_keys {
        let key = ApiKey::from_i16(api.api_key).unwrap();
        let (&first, &last) = (key.versions().start(), key.versions().end());
        assert_eq!(
            (api.min_version, api.max_version),
            (if key == ApiKey::Produce { 0 } else { first }, last),
            "{key:?}"
        );
    }
    // The versions by which older librdkafka switches codecs, idempotence, groups, time lookup and SASL on.
    use ApiKey::*;
    let needed = [
        (Produce, 0),
        (Produce, 3),
        (Produce, 7),
        (Fetch, 4),
        (Fetch, 10),
        (InitProducerId, 0),
        (ListOffsets, 1),
        (SaslHandshake, 0),
        (SaslHandshake, 1),
        (SaslAuthenticate, 0),
    ];
    let for_groups = [(FindCoordinator, 0), (JoinGroup, 0), (SyncGroup, 0), (Heartbeat, 0), (LeaveGroup, 0)];
    for (key, version) in needed.into_iter().chain(for_groups).chain([(OffsetCommit, 2), (OffsetFetch, 1)]) {
        let (first, last) = advertised(&response, key).unwrap();
        assert!((first..=last).contains(&version), "{key:?} {version}");
    }
}

#[test]
fn an_unknown_api_versions_version_is_answered_in_version_0() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.send_bytes(&raw_frame(18, 99, b"\0whatever the future holds"));
    let (correlation_id, response) =
        decode_response::<ApiVersionsRequest>(connection.receive_frame(), 0).unwrap();
    assert_eq!((correlation_id, response.error_code), (7, ErrorCode::UNSUPPORTED_VERSION));
    assert_eq!(advertised(&response, ApiKey::ApiVersions), Some((0, 5)));

    // The header has no tagged fields: the error code follows the correlation id at once.
    connection
        .send_bytes(&frame(3, &ApiVersionsRequest { client_software_name: "no spaces!".into(), ..hello() }));
    assert_eq!(connection.receive_frame()[..6], [0, 0, 0, 7, 0, 42]);
}

#[test]
fn a_client_that_expects_another_node_is_told_to_bootstrap_again() {
    let node = Node::start();
    let mut connection = node.connect();
    let cluster = connection.call(12, &MetadataRequest::default()).cluster_id.unwrap();
    for (cluster_id, node_id, expected) in [
        (Some(cluster.as_str()), 1, ErrorCode::NONE),
        (Some(cluster.as_str()), 2, ErrorCode::REBOOTSTRAP_REQUIRED),
        (Some("another"), 1, ErrorCode::REBOOTSTRAP_REQUIRED),
        (None, 1, ErrorCode::INVALID_REQUEST),
    ] {
        let request = ApiVersionsRequest { cluster_id: cluster_id.map(String::from), node_id, ..hello() };
        assert_eq!(connection.call(5, &request).error_code, expected, "{cluster_id:?} {node_id}");
    }
}

#[test]
fn a_bad_request_closes_its_own_connection_and_no_other() {
    let node = Node::with(&[("socket.request.max.bytes", "100000")]);
    let mut bystander = node.connect();
    bystander.create_topic("t", 1, &[]);
    let produce = frame(3, &produce_request("t", 0, 1, batch(&["x"])));
    let as_version = |version: i16| [&produce[..6], &version.to_be_bytes(), &produce[8..]].concat();
    let cases = [
        ("negative size", (-1i32).to_be_bytes().to_vec()),
        ("over the size limit", 100_001i32.to_be_bytes().to_vec()),
        ("empty frame", vec![0; 4]),
        ("TLS hello", vec![0x16, 3, 1, 2, 0, 1]),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("unknown API", raw_frame(9999, 0, &[])),
        ("API that is not advertised", raw_frame(ApiKey::ExpireDelegationToken.code(), 1, &[0; 16])),
        ("version too new", raw_frame(ApiKey::Metadata.code(), 99, &[0; 16])),
        ("Produce 0", as_version(0)),
        ("Produce 1", as_version(1)),
        ("Produce 2", as_version(2)),
        ("two billion topics", raw_frame(ApiKey::Metadata.code(), 1, &i32::MAX.to_be_bytes())),
        ("body cut short", raw_frame(ApiKey::Produce.code(), 3, &[0xff, 0xff, 0])),
    ];
    for (sent, (name, bytes)) in cases.iter().enumerate() {
        let mut connection = node.connect();
        connection.send_bytes(bytes);
        connection.expect_close();
        assert_eq!(bystander.produce("t", 0, batch(&[name])), sent as i64, "{name}");
    }
}

#[test]
fn requests_before_a_bad_one_are_still_answered() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[("flush.messages", "1")]);
    connection.send_bytes(
        &[frame(7, &produce_request("t", 0, -1, batch(&["x"]))), raw_frame(9999, 0, &[])].concat(),
    );
    let (_, response) = decode_response::<ProduceRequest>(connection.receive_frame(), 7).unwrap();
    assert_eq!(response.responses[0].partition_responses[0].base_offset, 0);
    connection.expect_close();
}

#[test]
fn mangled_requests_never_stop_the_node() {
    let node = Node::with(&[("auto.create.topics.enable", "false")]);
    let mut bystander = node.connect();
    bystander.create_topic("t", 1, &[]);
    let sound =
        [frame(9, &produce_request("t", 0, 1, batch(&["a", "b"]))), frame(12, &fetch_request("t", 0, 0))];
    let apis = bystander.call(3, &hello()).api_keys;
    let mut runner = TestRunner::deterministic();
    let small_bytes =
        prop::collection::vec(prop_oneof![4 => 0..3u8, 1 => Just(0xff), 1 => any::<u8>()], 0..60);
    for round in 0..2000 {
        let strategy = (any::<prop::sample::Index>(), any::<u8>(), &small_bytes);
        let (index, byte, body) = strategy.new_tree(&mut runner).unwrap().current();
        let bytes = if round % 2 == 0 {
            let mut bytes = sound[round / 2 % 2].clone();
            let at = 4 + index.index(bytes.len() - 4);
            bytes[at] = byte;
            bytes
        } else {
            let api = index.get(&apis);
            raw_frame(
                api.api_key,
                api.min_version + i16::from(byte) % (api.max_version - api.min_version + 1),
                &body,
            )
        };
        TcpStream::connect(node.address()).unwrap().write_all(&bytes).unwrap();
        if round % 50 == 0 {
            assert!(is_served(&mut node.connect()), "round {round}");
        }
    }
    bystander.produce("t", 0, batch(&["still here"]));
    assert!(!node.logs().contains("panic"));
}

#[test]
fn idle_and_half_sent_connections_time_out() {
    let node = Node::with(&[("connections.max.idle.ms", "300")]);
    node.connect().expect_close();

    let mut half_sent = node.connect();
    half_sent.send_bytes(&frame(3, &hello())[..10]);
    half_sent.expect_close();

    let mut trickling = TcpStream::connect(node.address()).unwrap();
    trickling.write_all(&1_000_000i32.to_be_bytes()).unwrap();
    eventually("a trickling request is cut off", || trickling.write_all(&[0]).is_err());
}

#[test]
fn a_reader_that_takes_nothing_is_cut_off_and_delays_nobody() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    connection.produce("t", 0, batch(&[&"x".repeat(900_000)]));
    let fetches = frame(12, &fetch_request("t", 0, 0)).repeat(100);
    connection.send_bytes(&fetches);
    assert!(!connection.is_silent_for(DEADLINE));
    // Connections are dealt to the threads in turn, so one of these shares the stalled one's.
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        node.connect().produce("t", 0, batch(&["x"]));
    }

    node.set("connections.max.idle.ms", "1000");
    node.restart();
    let mut stalled = node.connect();
    stalled.send_bytes(&fetches);
    assert!(!stalled.is_silent_for(DEADLINE));
    eventually("the stalled reader is gone", || node.metric("kasen_connections") == 0);
}

#[test]
fn a_waiting_fetch_ends_when_its_client_hangs_up() {
    let node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    let request = kasen_wire::messages::FetchRequest {
        max_wait_ms: i32::MAX,
        min_bytes: 1,
        ..fetch_request("t", 0, 0)
    };
    let _never_answered = connection.send(12, &request);
    assert!(connection.is_silent_for(Duration::from_millis(100)));
    assert_eq!(node.metric("kasen_connections"), 1);
    drop(connection);
    eventually("the connection is released", || node.metric("kasen_connections") == 0);
}

#[test]
fn connections_over_a_limit_are_closed_until_there_is_room() {
    for key in ["max.connections", "max.connections.per.ip", "listener.name.plaintext.max.connections"] {
        let node = Node::with(&[(key, "2")]);
        let (mut first, mut second) = (node.connect(), node.connect());
        assert!(is_served(&mut first) && is_served(&mut second), "{key}");
        node.connect().expect_close();
        drop(first);
        eventually("a place is free again", || is_served(&mut node.connect()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn five_thousand_connections_are_served_at_once() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    assert!(maximum.is_none_or(|files| files >= 8192), "raise the hard limit on open files to 8,192");
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();

    let node = Node::start();
    let mut writer = node.connect();
    writer.create_topic("t", 1, &[]);
    let mut fetch = fetch_request("t", 0, 0);
    fetch.max_wait_ms = DEADLINE.as_millis() as i32;
    let wait = |_| {
        let mut reader = node.connect();
        // So that the listener's backlog never overflows, which would cost a second each time.
        assert!(is_served(&mut reader));
        (reader.send(12, &fetch), reader)
    };
    let waiting = Vec::from_iter((0..5_000).map(wait));
    assert_eq!(node.metric("kasen_connections"), 5_001);

    writer.produce("t", 0, batch(&["for all"]));
    let mut readers = Vec::new();
    for (pending, mut reader) in waiting {
        assert_eq!(values(&records_of(&reader.receive(pending).responses[0].partitions[0])), ["for all"]);
        readers.push(reader);
    }
    for (offset, reader) in (1..).zip(&mut readers) {
        assert_eq!(reader.produce("t", 0, batch(&["from each"])), offset);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_declared_size_reserves_no_memory() {
    let node = Node::with(&[("socket.request.max.bytes", "1000000000")]);
    let peak_kib = || -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmPeak:"))
            .unwrap()
            .trim_end_matches("kB")
            .trim()
            .parse()
            .unwrap()
    };
    let before = peak_kib();
    let mut claims: Vec<_> = (0..100).map(|_| node.connect()).collect();
    claims.iter_mut().for_each(|connection| {
        connection.send_bytes(&[&1_000_000_000i32.to_be_bytes()[..], &[0; 5000]].concat())
    });
    eventually("all are accepted", || node.metric("kasen_connections") == 100);
    assert!(is_served(&mut node.connect()));
    // A quarter of what was declared; allocators and new threads reserve address space in large steps.
    assert!(peak_kib() - before < 25_000_000, "grew from {before} to {} KiB", peak_kib());
}
