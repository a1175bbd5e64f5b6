//! The course of a SASL login on a connection: what may come before it, and how it is renewed.

use std::time::{Duration, Instant};

use kasen_wire::ErrorCode;
use kasen_wire::messages::*;

use super::tokens::issuer::Issuer;
use super::{log_in, memory_bytes, node_trusting, node_with, send_password};
use crate::harness::*;

const LOGIN_FRAME_LIMIT: usize = 512 * 1024;

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest { mechanism: mechanism.into() }
}

fn bare(token: &[u8]) -> Vec<u8> {
    [&(token.len() as u32).to_be_bytes(), token].concat()
}

fn versions() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "e2e".into(),
        client_software_version: "1".into(),
        ..Default::default()
    }
}

fn is_served(connection: &mut Connection) -> bool {
    connection.try_call(12, &MetadataRequest::default()).is_ok()
}

#[test]
fn after_handshake_version_0_tokens_are_bare_frames() {
    let node = node_with(&[]);
    for (password, is_right) in [("alice-secret", true), ("wrong", false)] {
        let mut connection = node.connect();
        assert_eq!(connection.call(0, &handshake("PLAIN")).error_code, ErrorCode::NONE);
        connection.send_bytes(&bare(format!("\0alice\0{password}").as_bytes()));
        if is_right {
            assert_eq!(connection.receive_frame(), "");
            assert!(is_served(&mut connection));
        } else {
            connection.expect_close();
        }
    }
}

#[test]
fn after_handshake_version_1_tokens_travel_only_in_requests() {
    let node = node_with(&[]);
    for version in 0..=2 {
        let mut connection = node.connect();
        connection.call(1, &handshake("PLAIN"));
        let token = SaslAuthenticateRequest { auth_bytes: "\0alice\0alice-secret".into() };
        let response = connection.call(version, &token);
        assert_eq!((response.error_code, response.session_lifetime_ms), (ErrorCode::NONE, 0));
        assert!(is_served(&mut connection));
    }
    let mut connection = node.connect();
    connection.call(1, &handshake("PLAIN"));
    connection.send_bytes(&bare(b"\0alice\0alice-secret"));
    connection.expect_close();
}

#[test]
fn before_a_login_only_one_api_versions_and_sasl_are_served() {
    let node = node_with(&[]);
    let mut connection = node.connect();
    assert_eq!(connection.call(3, &versions()).error_code, ErrorCode::NONE);
    assert!(connection.try_call(3, &versions()).is_err());

    assert!(!is_served(&mut node.connect()));
    node.wait_for_log("came before the login");

    let token = SaslAuthenticateRequest { auth_bytes: "\0alice\0alice-secret".into() };
    assert!(node.connect().try_call(2, &token).is_err());

    let mut connection = node.connect();
    connection.call(1, &handshake("PLAIN"));
    assert!(!is_served(&mut connection));
}

#[test]
fn a_client_that_is_too_new_may_ask_for_versions_again_but_not_for_ever() {
    let node = node_with(&[]);
    let too_new = bare(b"\0\x12\x7f\0\0\0\0\x07\xff\xff\0");
    let ask = |connection: &mut Connection| {
        connection.send_bytes(&too_new);
        assert_eq!(connection.receive_frame()[4..6], ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes());
    };
    let mut connection = node.connect();
    ask(&mut connection);
    assert_eq!(connection.call(3, &versions()).error_code, ErrorCode::NONE);
    assert_eq!(send_password(&mut connection, "alice", "alice-secret").error_code, ErrorCode::NONE);

    let mut connection = node.connect();
    (0..3).for_each(|_| ask(&mut connection));
    connection.send_bytes(&too_new);
    connection.expect_close();
}

#[test]
fn frames_are_small_until_the_login() {
    let node = node_with(&[]);
    let mut connection = node.connect();
    connection.send_bytes(&(LOGIN_FRAME_LIMIT as u32 + 1).to_be_bytes());
    connection.expect_close();

    let mut connection = node.connect();
    connection.call(1, &handshake("PLAIN"));
    let largest = SaslAuthenticateRequest { auth_bytes: vec![b'x'; LOGIN_FRAME_LIMIT - 100].into() };
    assert_eq!(connection.call(2, &largest).error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);

    let mut connection = log_in(&node.address(), "admin");
    connection.create_topic("events", 1, &[]);
    assert_eq!(connection.produce("events", 0, batch(&[&"x".repeat(LOGIN_FRAME_LIMIT + 1)])), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_size_that_is_declared_before_a_login_reserves_no_memory() {
    const DECLARED: usize = 1_000_000_000;
    let node = node_with(&[("sasl.server.max.receive.size", &DECLARED.to_string())]);
    let before = memory_bytes(&node, "VmPeak");
    let mut claims = Vec::from_iter((0..100).map(|_| {
        let mut connection = node.connect();
        connection.call(0, &handshake("PLAIN"));
        connection.send_bytes(&[&(DECLARED as u32).to_be_bytes()[..], &[0; 5000]].concat());
        connection
    }));
    assert!(claims[99].is_silent_for(Duration::from_millis(100)));
    // Allocators and new threads reserve address space in large steps.
    assert!(memory_bytes(&node, "VmPeak") - before < claims.len() * DECLARED / 4);
}

#[test]
fn a_login_that_stalls_is_closed() {
    let node = node_with(&[("sasl.login.timeout.ms", "200")]);
    let mut connection = node.connect();
    connection.send_bytes(&[0, 0]);
    connection.expect_close();
}

#[test]
fn a_mechanism_that_is_off_is_refused_with_those_that_are_on() {
    let node = node_with(&[]);
    let mut connection = node.connect();
    let response = connection.call(1, &handshake("SCRAM-SHA-512"));
    assert_eq!(response.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(response.mechanisms, ["PLAIN"]);
    connection.expect_close();
}

#[test]
fn failed_logins_are_slowed_alike_and_end_the_connection() {
    let node = node_with(&[("connection.failed.authentication.delay.ms", "400")]);
    let answers = ["alice", "nobody"].map(|user| {
        let (mut connection, start) = (node.connect(), Instant::now());
        let response = send_password(&mut connection, user, "wrong");
        assert!(start.elapsed() >= Duration::from_millis(400));
        connection.expect_close();
        response
    });
    assert_eq!(answers[0].error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
    assert_eq!(answers[0], answers[1]);
}

#[test]
fn sasl_requests_are_out_of_place_without_a_session_to_renew() {
    let (open, secured) = (Node::start(), node_with(&[]));
    for mut connection in [open.connect(), log_in(&secured.address(), "alice")] {
        assert_eq!(connection.call(1, &handshake("PLAIN")).error_code, ErrorCode::ILLEGAL_SASL_STATE);
        let token = SaslAuthenticateRequest { auth_bytes: "\0admin\0admin-secret".into() };
        assert_eq!(connection.call(2, &token).error_code, ErrorCode::ILLEGAL_SASL_STATE);
        assert!(is_served(&mut connection));
    }
}

#[test]
fn a_session_that_has_ended_serves_nothing_but_its_renewal() {
    let node = node_with(&[("connections.max.reauth.ms", "300")]);
    let [mut renewed, mut lapsed] = ["alice", "bob"].map(|user| log_in(&node.address(), user));
    std::thread::sleep(Duration::from_millis(350));
    assert!(!is_served(&mut lapsed));
    let response = send_password(&mut renewed, "alice", "alice-secret");
    assert_eq!((response.error_code, response.session_lifetime_ms), (ErrorCode::NONE, 300));
}

#[test]
fn renewing_keeps_the_order_of_responses_and_the_callers_rights() {
    let node = node_with(&[("listener.name.plaintext.plain.connections.max.reauth.ms", "3600000")]);
    let mut connection = log_in(&node.address(), "admin");
    connection.create_topic("events", 1, &[("flush.messages", "1")]);
    let produce = connection.send(9, &produce_request("events", 0, -1, batch(&["a"])));
    let renewal = connection.send(1, &handshake("PLAIN"));
    assert_eq!(connection.receive(produce).responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    assert_eq!(connection.receive(renewal).error_code, ErrorCode::NONE);
    let token = SaslAuthenticateRequest { auth_bytes: "\0admin\0admin-secret".into() };
    assert_eq!(connection.call(2, &token).session_lifetime_ms, 3_600_000);
    assert_eq!(connection.produce("events", 0, batch(&["b"])), 1);
}

#[test]
fn renewing_cannot_change_the_principal_or_the_mechanism() {
    let node = node_with(&[
        ("connections.max.reauth.ms", "3600000"),
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256"),
    ]);
    for (user, password, message) in [("admin", "admin-secret", "principal"), ("alice", "wrong", "")] {
        let mut connection = log_in(&node.address(), "alice");
        let response = send_password(&mut connection, user, password);
        assert_eq!(response.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
        assert_mentions(&response.error_message.unwrap(), &[message]);
        connection.expect_close();
    }
    let mut connection = log_in(&node.address(), "alice");
    connection.call(1, &handshake("SCRAM-SHA-256"));
    let response = connection.call(2, &SaslAuthenticateRequest { auth_bytes: "n,,n=alice,r=abc".into() });
    assert_mentions(&response.error_message.unwrap(), &["cannot change the mechanism"]);
    connection.expect_close();
}

#[test]
fn a_session_ends_with_its_token() {
    let issuer = Issuer::start();
    let node = node_trusting(&issuer);
    let mut connection = retry("a token is used before it expires", || {
        let mut connection = node.connect();
        connection.call(1, &handshake("OAUTHBEARER"));
        let auth_bytes = format!("n,,\x01auth=Bearer {}\x01\x01", issuer.token("alice", 2.0)).into();
        let response = connection.call(2, &SaslAuthenticateRequest { auth_bytes });
        (1..=2000)
            .contains(&response.session_lifetime_ms)
            .then_some(connection)
            .ok_or(format!("{response:?}"))
    });
    eventually("the session ends", || !is_served(&mut connection));
}
