//! Passwords, tokens and certificates.

use std::time::{Duration, Instant};

use kasen_wire::messages::*;
use serde_json::json;

use super::{TOPICS, who_am_i};
use crate::harness::web::{Call, get};
use crate::harness::*;
use crate::security::audit::AuditFile;
use crate::security::tokens::issuer::{Issuer, Key, MODULE, claims, encode};
use crate::security::tokens::send_token;
use crate::security::{AUTHORIZER, log_in, node_trusting, node_with};

#[test]
fn whatever_is_not_a_public_route_asks_for_a_login_first() {
    let node = node_with(&[]);
    for path in ["/", "/nowhere", "/live/../metrics", "/live/", "//metrics", "/metrics?/live", "/%6detrics"] {
        let answer = get(path).on(&node);
        assert_eq!(answer.status, 401, "{path}");
        assert_mentions(&answer.head, &["www-authenticate: Basic"]);
    }
    for (method, path) in [("HEAD", "/metrics"), ("DELETE", TOPICS), ("OPTIONS", TOPICS), ("POST", "/live")] {
        assert_eq!(Call { method, ..get(path) }.on(&node).status, 401, "{method} {path}");
    }
    assert_eq!(Call { method: "HEAD", ..get("/metrics") }.by("bob").on(&node).status, 403);
    assert_eq!(get("/nowhere").by("bob").on(&node).status, 404);
    for header in ["", "Basic", "Basic !", "Basic YWRtaW4=", "Bearer ", "Negotiate YQ==", "Basic Og=="] {
        assert_eq!(who_am_i().with("authorization", header).on(&node).status, 401, "{header}");
    }
}

#[test]
fn a_failed_login_is_slow_and_does_not_show_whether_the_user_exists() {
    let audit = AuditFile::new();
    let node = node_with(&[("connection.failed.authentication.delay.ms", "300"), audit.setting()]);
    let bodies = ["alice", "nobody"].map(|user| {
        let start = Instant::now();
        let answer = who_am_i().password(user, "wrong").on(&node);
        assert!(start.elapsed() >= Duration::from_millis(300));
        audit.expect(json!({ "event": "login_failed", "listener": "HTTP", "user": user }));
        (answer.status, answer.body)
    });
    assert_eq!(bodies[0].0, 401);
    assert_eq!(bodies[0], bodies[1]);
}

#[test]
fn scram_users_log_in_until_they_are_deleted() {
    let node = node_with(&[
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512"),
        ("sasl.scram.initial.users", "SCRAM-SHA-512=[name=dävid,password=a:b]"),
    ]);
    for _ in 0..2 {
        assert_eq!(who_am_i().password("dävid", "a:b").on(&node).json()["principal"], "User:dävid");
        assert_eq!(who_am_i().password("dävid", "a").on(&node).status, 401);
    }
    let deletion =
        alter_user_scram_credentials_request::ScramCredentialDeletion { name: "dävid".into(), mechanism: 2 };
    let request = AlterUserScramCredentialsRequest { deletions: vec![deletion], upsertions: Vec::new() };
    log_in(&node.address(), "admin").call(0, &request);
    assert_eq!(who_am_i().password("dävid", "a:b").on(&node).status, 401);
}

#[test]
fn tokens_log_in_unless_they_are_expired_or_forged() {
    let issuer = Issuer::start();
    let node = node_trusting(&issuer);
    let bearing = |token: String| who_am_i().with("authorization", format!("Bearer {token}")).on(&node);
    assert_eq!(bearing(issuer.token("erin", 600.0)).json()["principal"], "User:erin");
    assert_eq!(bearing(issuer.token("erin", -5.0)).status, 401);
    assert_eq!(bearing(Key::new("first").sign(&claims("erin", 600.0))).status, 401);
}

#[test]
fn certificates_name_the_same_users_as_on_the_kafka_listener() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let (own, alice) = (ca.issue("CN=node"), ca.issue("CN=alice,O=Example"));
    let settings = [
        ("listener.security.protocol.map", "PLAINTEXT:SSL"),
        ("inter.broker.listener.name", "PLAINTEXT"),
        ("listener.name.plaintext.ssl.client.auth", "required"),
        ("ssl.principal.mapping.rules", "RULE:^CN=([^,]*).*$/$1/"),
        ("http.listeners", "https://127.0.0.1:0"),
        AUTHORIZER,
    ];
    let node = Node::with(&[&ca.settings(Some(&own)), &settings[..]].concat());
    assert!(node.http_url().unwrap().starts_with("https://"));
    assert_eq!(who_am_i().over(ca.client(Some(&alice))).on(&node).json()["principal"], "User:alice");
    assert_eq!(get("/metrics").over(ca.client(Some(&alice))).on(&node).status, 403);
    assert_eq!(who_am_i().over(ca.client(None)).on(&node).status, 401);
    assert_eq!(get("/live").over(ca.client(None)).on(&node).status, 200);
    for refused in [stranger.issue("CN=alice"), ca.issue_expired("CN=alice")] {
        let answer = who_am_i().over(ca.client(Some(&refused))).try_on(&node);
        assert!(answer.is_none_or(|answer| answer.status == 401));
    }
    assert!(who_am_i().try_on(&node).is_none());
}

#[test]
fn https_follows_a_changed_certificate() {
    let ca = Authority::new();
    let (first, second) = (ca.issue("CN=node"), ca.issue("CN=node"));
    let node =
        Node::with(&[&ca.settings(Some(&first)), &[("http.listeners", "https://127.0.0.1:0")][..]].concat());
    let address = node.http_url().unwrap().trim_start_matches("https://");
    let shown = || Stream::open(address, Some(&ca.client(None))).unwrap().server_certificate();
    assert_eq!(shown(), first.certificate_der);
    std::fs::rename(&second.keystore, &first.keystore).unwrap();
    eventually("the new certificate is shown", || shown() == second.certificate_der);
}

#[test]
fn one_listener_that_demands_a_login_is_enough() {
    let node = node_with(&[
        ("listeners", "OPEN://127.0.0.1:0,PLAINTEXT://127.0.0.1:0"),
        ("listener.security.protocol.map", "OPEN:PLAINTEXT,PLAINTEXT:SASL_PLAINTEXT"),
        ("inter.broker.listener.name", "OPEN"),
        (AUTHORIZER.0, ""),
    ]);
    assert_eq!(get("/metrics").on(&node).status, 401);
    assert_eq!(get("/metrics").by("bob").on(&node).status, 200);
}

#[test]
fn http_is_never_the_easier_way_to_a_user() {
    let ca = Authority::new();
    let own = ca.issue("CN=node");
    let only = |user| {
        format!(
            "org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}=\"{user}-secret\";"
        )
    };
    let (bob, carol, module) = (only("bob"), only("carol"), format!("{MODULE};"));
    let unsigned = "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler";
    let settings = [
        ("listeners", "PLAINTEXT://127.0.0.1:0,PUBLIC://127.0.0.1:0,STRICT://127.0.0.1:0"),
        ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,PUBLIC:SASL_PLAINTEXT,STRICT:SASL_SSL"),
        ("listener.name.public.sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER"),
        ("listener.name.public.plain.sasl.jaas.config", &bob),
        ("listener.name.public.oauthbearer.sasl.jaas.config", &module),
        ("listener.name.public.oauthbearer.sasl.server.callback.handler.class", unsigned),
        ("listener.name.strict.plain.sasl.jaas.config", &carol),
        ("listener.name.strict.ssl.client.auth", "required"),
    ];
    let mut node = node_with(&[&ca.settings(Some(&own)), &settings[..]].concat());
    let statuses = |node: &Node| ["admin", "bob", "carol"].map(|user| who_am_i().by(user).on(node).status);
    assert_eq!(statuses(&node), [401, 200, 401]);
    let token = format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(claims("admin", 600.0).to_string()));
    let response = send_token(&mut Connection::open(&node.listener("PUBLIC")), &token);
    assert!(!response.error_code.is_error() && response.auth_bytes.is_empty(), "{response:?}");
    assert_eq!(who_am_i().with("authorization", format!("Bearer {token}")).on(&node).status, 401);

    node.set("http.login.listeners", "strict");
    node.restart();
    assert_eq!(statuses(&node), [401, 401, 200]);
    node.set("http.login.listeners", "nowhere");
    assert_mentions(&node.restart_fails(), &["http.login.listeners", "NOWHERE"]);
}
