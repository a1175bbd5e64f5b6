use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use kasen_env::Env;
use kasen_wire::messages::HeartbeatRequest;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::sleep;

use super::strict_broker::{Rules, Seen, StrictBroker};
use super::{Address, Dialer};
use crate::{Client, ClientConfig, Config, Sasl};

#[tokio::test]
async fn sockets_get_the_configured_buffer_sizes() {
    for (send, receive, expected) in [("1000", "-1", [Some(1000), None]), ("-1", "2000", [None, Some(2000)])]
    {
        let config =
            Config::from_properties([("send.buffer.bytes", send), ("receive.buffer.bytes", receive)]);
        let network = StrictBroker::new(Rules::default());
        let env = Env { net: Arc::new(network.clone()), ..Env::os() };
        Client::with_env(config.unwrap().client, env).unwrap().connect().await.unwrap();
        assert_eq!(network.seen().buffer_sizes, expected);
    }
}

const PATIENCE: Duration = Duration::from_secs(1);

/// Makes calls in bursts, pausing before each, and expects every one to get its own answer.
fn converse(rules: Rules, bursts: &[(u64, i32)]) -> Seen {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let broker = StrictBroker::new(rules);
        let mut config = ClientConfig::new("broker:9092");
        (config.request_timeout, config.sasl) = (PATIENCE, Some(Sasl::plain("alice", "secret")));
        let dialer = Dialer::new(config, Env { net: Arc::new(broker.clone()), ..Env::os() }).unwrap();
        let connection = dialer.open(&Address::parse("broker:9092").unwrap(), None).await.unwrap();
        let mut calls = Vec::new();
        for &(pause_ms, count) in bursts {
            sleep(Duration::from_millis(pause_ms)).await;
            for _ in 0..count {
                let request = HeartbeatRequest { generation_id: calls.len() as i32, ..Default::default() };
                calls.push(connection.call(&request, 4, PATIENCE));
            }
        }
        let order = Vec::from_iter(0..calls.len() as i32);
        try_join_all(calls).await.unwrap();
        let seen = broker.seen();
        assert_eq!(seen.served, order);
        seen
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn sessions_are_renewed_between_calls_that_keep_their_order(
        session_ms in 300..5000_u64,
        bursts in vec((0..2000_u64, 1..6), 10..20),
    ) {
        let seen = converse(Rules { session_ms, ..Rules::default() }, &bursts);
        let total_ms: u64 = bursts.iter().map(|(pause_ms, _)| pause_ms).sum();
        prop_assert!(total_ms < session_ms || seen.logins > 1);
    }

    #[test]
    fn a_mute_is_waited_out_and_takes_no_patience(
        throttle_ms in 1..60_000_u64,
        bursts in vec((0..2000_u64, 1..6), 1..10),
    ) {
        converse(Rules { throttle_ms, ..Rules::default() }, &bursts);
    }
}

#[test]
fn nothing_is_sent_during_a_mute() {
    let seen = converse(Rules { throttle_ms: 5000, ..Rules::default() }, &[(0, 1), (100, 1), (5500, 1)]);
    assert_eq!(seen.sent_while_muted, 0);
}

#[test]
fn a_session_that_ends_during_a_mute_is_renewed_after_it() {
    let seen = converse(Rules { throttle_ms: 5000, session_ms: 2000 }, &[(0, 1), (100, 1)]);
    assert_eq!((seen.logins, seen.sent_while_muted), (2, 0));
}
