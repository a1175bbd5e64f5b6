//! OAUTHBEARER logins.

pub mod issuer;
mod keys;
mod nodes;

use aws_lc_rs::hmac;
use kasen_wire::ErrorCode;
use kasen_wire::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use serde_json::{Value, json};

use super::passwords::{Attempt, node_asking_for};
use crate::harness::{Connection, Node, assert_mentions};
use issuer::{AUDIENCE, Issuer, Key, claims, encode, now_seconds};

const MECHANISM: &str = "OAUTHBEARER";
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;
const KEYS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
const HANDLER: &str = "listener.name.sasl_plaintext.oauthbearer.sasl.server.callback.handler.class";
const JAAS: &str = "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config";

fn message(token: &str) -> String {
    format!("n,,\x01auth=Bearer {token}\x01\x01")
}

/// A token is refused with a challenge: no error code, and bytes that say why.
#[track_caller]
pub fn send_token(connection: &mut Connection, token: &str) -> SaslAuthenticateResponse {
    let handshake = connection.call(1, &SaslHandshakeRequest { mechanism: MECHANISM.into() });
    assert_eq!(handshake.error_code, ErrorCode::NONE, "{handshake:?}");
    connection.call(2, &SaslAuthenticateRequest { auth_bytes: message(token).into() })
}

fn start(issuer: &Issuer, more: &[(&str, &str)]) -> Node {
    let trust = issuer.settings();
    let settings = trust.iter().map(|(key, value)| (*key, value.as_str())).chain(more.iter().copied());
    node_asking_for(MECHANISM, &Vec::from_iter(settings))
}

fn is_accepted(node: &Node, token: &str) -> bool {
    let response = send_token(&mut Connection::open(&node.listener("SASL_PLAINTEXT")), token);
    response.error_code == ErrorCode::NONE && response.auth_bytes.is_empty()
}

#[track_caller]
fn expect_user(node: &Node, token: &str, user: &str) {
    let mut attempt = Attempt::begin(node, MECHANISM);
    assert_eq!(attempt.send(&message(token)).as_deref(), Ok(""), "{}", node.logs());
    attempt.expect_user(user);
}

/// Goes through the error exchange of RFC 7628.
#[track_caller]
fn expect_refusal(node: &Node, token: &str, reason: &str) {
    let mut attempt = Attempt::begin(node, MECHANISM);
    assert_eq!(attempt.send(&message(token)).as_deref(), Ok(INVALID_TOKEN), "{reason}");
    attempt.expect_audit(reason);
    assert_eq!(attempt.send("\x01").unwrap_err(), INVALID_TOKEN);
}

/// Alice's good claims with one changed, or removed if `value` is null.
fn claims_with(name: &str, value: Value) -> Value {
    let mut claims = claims("alice", 600.0);
    claims[name] = value;
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn without_signature(header: Value) -> String {
    format!("{}.{}", encode(header.to_string()), encode(claims("alice", 600.0).to_string()))
}

#[test]
fn a_token_must_be_current_and_meant_for_this_cluster() {
    let issuer = Issuer::start();
    let stock = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler";
    let node = start(&issuer, &[(HANDLER, stock), ("sasl.oauthbearer.expected.audience", "other, kasen")]);
    for (name, value) in [("aud", json!(AUDIENCE)), ("aud", json!(["web", AUDIENCE])), ("nbf", json!(1))] {
        expect_user(&node, &issuer.sign(&claims_with(name, value)), "alice");
    }
    let cases = [
        ("exp", json!(now_seconds() - 1.0), "has expired"),
        ("exp", json!(-1e300), "has expired"),
        ("exp", json!(null), "no time of expiry"),
        ("exp", json!("never"), "no time of expiry"),
        ("iat", json!(null), "no time of issue"),
        ("nbf", json!(now_seconds() + 600.0), "not valid yet"),
        ("nbf", json!("now"), "not valid yet"),
        ("iss", json!("https://issuer.example/other"), "another issuer"),
        ("iss", json!(null), "another issuer"),
        ("aud", json!(["web", "kasen2"]), "another audience"),
        ("aud", json!(null), "another audience"),
        ("sub", json!(" "), "names no user"),
        ("sub", json!(null), "names no user"),
    ];
    for (name, value, reason) in cases {
        expect_refusal(&node, &issuer.sign(&claims_with(name, value)), reason);
    }
    assert!(!node.logs().contains("eyJ"), "a token was logged: {}", node.logs());
}

#[test]
fn a_token_must_be_signed_by_a_published_key() {
    let issuer = Issuer::start();
    let node = start(&issuer, &[]);
    let (key, stranger, good) = (issuer.state().key.clone(), Key::new("first"), claims("alice", 600.0));
    let as_hmac = without_signature(json!({ "alg": "HS256", "kid": key.id }));
    let by_public_key =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.public_bytes()), as_hmac.as_bytes());
    let own_key = json!({ "alg": "ES256", "kid": key.id, "jwk": stranger.jwk() });
    let critical = json!({ "alg": "ES256", "kid": key.id, "crit": ["b64"] });
    let cases = [
        (stranger.sign(&good), "signature is wrong"),
        (stranger.sign_with_header(&own_key, &good), "signature is wrong"),
        (key.sign_with_header(&json!({ "alg": "RS256", "kid": key.id }), &good), "signature is wrong"),
        (format!("{}.", without_signature(json!({ "alg": "ES256", "kid": key.id }))), "signature is wrong"),
        (format!("{}.", without_signature(json!({ "alg": "none" }))), "public-key algorithm"),
        (format!("{as_hmac}.{}", encode(by_public_key)), "public-key algorithm"),
        (key.sign_with_header(&critical, &good), "extension"),
        (key.sign(&claims_with("padding", json!("x".repeat(70_000)))), "not a JWT"),
        ("opaque".into(), "not a JWT"),
    ];
    for (token, reason) in cases {
        expect_refusal(&node, &token, reason);
    }
    expect_user(&node, &key.sign_with_header(&json!({ "alg": "ES256" }), &good), "alice");
}

#[test]
fn the_users_claim_and_the_clock_skew_can_be_chosen() {
    let issuer = Issuer::start();
    let chosen =
        [("sasl.oauthbearer.sub.claim.name", "email"), ("sasl.oauthbearer.clock.skew.seconds", "900")];
    let node = start(&issuer, &chosen);
    let mut late = claims("alice", -60.0);
    expect_refusal(&node, &issuer.sign(&late), "names no user");
    late["email"] = json!("ada@example.com");
    expect_user(&node, &issuer.sign(&late), "ada@example.com");
}

#[test]
fn extensions_are_ignored_and_another_identity_is_refused() {
    let issuer = Issuer::start();
    let node = start(&issuer, &[]);
    let token = issuer.token("alice", 600.0);
    let mut attempt = Attempt::begin(&node, MECHANISM);
    attempt
        .send(&format!("n,a=alice,\x01host=a.example\x01auth=bearer {token}\x01trace=a=b\x01\x01"))
        .unwrap();
    attempt.expect_user("alice");

    let cases = [
        (format!("n,a=admin,\x01auth=Bearer {token}\x01\x01"), "different from username"),
        (format!("n,,\x01auth=Basic {token}\x01\x01"), "malformed"),
        (format!("n,,\x01auth=Bearer {token}\x01"), "malformed"),
        (format!("n,,\x01auth=Bearer x\x01auth=Bearer {token}\x01\x01"), "malformed"),
        ("\x01".into(), "malformed"),
    ];
    for (message, expected) in cases {
        assert_mentions(&Attempt::begin(&node, MECHANISM).send(&message).unwrap_err(), &[expected]);
    }
    let mut attempt = Attempt::begin(&node, MECHANISM);
    assert_eq!(attempt.send(&message("bad")).as_deref(), Ok(INVALID_TOKEN));
    attempt.send(&message(&token)).expect_err("a connection has one try");
}

#[test]
fn unsigned_tokens_are_accepted_only_when_their_validator_is_named() {
    let validator = "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler";
    let mut node = node_asking_for(MECHANISM, &[(HANDLER, validator)]);
    node.wait_for_log("anyone can log in as any user");
    expect_user(&node, &format!("{}.", without_signature(json!({ "alg": "none" }))), "alice");

    node.set(HANDLER, "");
    assert_mentions(&node.restart_fails(), &[KEYS_URL]);
    node.set(HANDLER, "io.strimzi.kafka.oauth.server.JaasServerOauthValidatorCallbackHandler");
    assert_mentions(&node.restart_fails(), &["sasl.server.callback.handler.class", "io.strimzi"]);
}
