//! How a node gets and renews an issuer's keys.

use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::PrivateKeyDer;

use super::issuer::MODULE;
use super::*;
use crate::harness::{Process, eventually, kasen, reserve_port};
use crate::security::passwords::LISTENERS;

const REFRESH: &str = "sasl.oauthbearer.jwks.endpoint.refresh.ms";
const NO_RETRIES: (&str, &str) = ("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", "0");

#[test]
fn a_new_key_is_fetched_when_a_token_names_it() {
    let issuer = Issuer::start();
    let node = start(&issuer, &[]);
    expect_user(&node, &issuer.token("alice", 600.0), "alice");
    assert_eq!(issuer.key_requests(), 1);

    let next = Key::new("second");
    issuer.state().published.push(next.jwk());
    eventually("the new key is accepted", || is_accepted(&node, &next.sign(&claims("alice", 600.0))));
    expect_user(&node, &issuer.token("alice", 600.0), "alice");
}

#[test]
fn unknown_keys_cannot_flood_the_issuer() {
    let (issuer, began) = (Issuer::start(), Instant::now());
    let node = start(&issuer, &[]);
    std::thread::scope(|scope| {
        for number in 0..16 {
            let (address, token) =
                (node.listener("SASL_PLAINTEXT"), Key::new(&number.to_string()).sign(&claims("a", 600.0)));
            scope.spawn(move || {
                assert_eq!(send_token(&mut Connection::open(&address), &token).auth_bytes, INVALID_TOKEN)
            });
        }
    });
    node.wait_for_log("not in the key set");
    let requests = issuer.key_requests() as u64;
    assert!(requests <= 1 + began.elapsed().as_secs() / 2, "{requests} requests");
}

#[test]
fn keys_outlast_an_outage_but_not_their_withdrawal() {
    let issuer = Issuer::start();
    let node = start(&issuer, &[(REFRESH, "100")]);
    let token = issuer.token("alice", 600.0);
    issuer.state().fault = Some((503, String::new()));
    node.wait_for_log("cannot renew the token keys");
    expect_user(&node, &token, "alice");

    issuer.state().published.clear();
    issuer.state().fault = None;
    eventually("the withdrawn key is refused", || !is_accepted(&node, &token));
}

#[test]
fn an_issuer_on_loopback_is_reached_without_the_proxy() {
    let (issuer, proxy, home) = (Issuer::start(), reserve_port(), tempfile::tempdir().unwrap());
    let mut command = kasen();
    command.current_dir(&home).args(["serve", "--json"]).env_remove("NO_PROXY").env_remove("no_proxy");
    command.env("HTTP_PROXY", format!("http://127.0.0.1:{}", proxy.number));
    let own = [
        ("http.listeners", "http://127.0.0.1:0"),
        ("sasl.enabled.mechanisms", MECHANISM),
        ("log.dirs", "data"),
    ];
    let settings =
        LISTENERS.iter().chain(&own).map(|(key, value)| (*key, value.to_string())).chain(issuer.settings());
    command.args(settings.map(|(key, value)| format!("--override={key}={value}")));
    Process::spawn(&mut command).ready_line();
    assert_eq!(issuer.key_requests(), 1);
}

#[test]
fn keys_may_come_from_a_file() {
    let issuer = Issuer::start();
    let node = start(&issuer, &[(KEYS_URL, &issuer.keys_file_url())]);
    expect_user(&node, &issuer.token("alice", 600.0), "alice");
    expect_refusal(&node, &Key::new("first").sign(&claims("alice", 600.0)), "signature is wrong");
    assert_eq!(issuer.key_requests(), 0);
}

#[test]
fn a_node_does_not_start_without_keys() {
    let issuer = Issuer::start();
    let url = format!("{}?key=hunter2", issuer.keys_url());
    let mut node = start(&issuer, &[(KEYS_URL, &url), NO_RETRIES]);
    let cases = [
        (503, String::new(), "503"),
        (302, String::new(), "redirects are not followed"),
        (200, "<html>".into(), "not a JSON Web Key Set"),
        (200, " ".repeat(2 << 20), "larger than 1048576 bytes"),
    ];
    for (status, body, expected) in cases {
        issuer.state().fault = Some((status, body));
        let line = node.restart_fails();
        assert_mentions(&line, &[KEYS_URL, &issuer.keys_url(), expected]);
        assert!(!line.contains("hunter2"), "{line}");
    }

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    node.set(KEYS_URL, &format!("http://{}/keys", silent.local_addr().unwrap()));
    node.set("sasl.login.read.timeout.ms", "50");
    assert_mentions(&node.restart_fails(), &[KEYS_URL, "timed out"]);
}

#[test]
fn an_https_issuer_must_be_trusted_by_the_jaas_options() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let own = certify();
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let tls =
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key);
    let issuer = Issuer::serve(Some(Arc::new(tls.unwrap())));
    let store = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&store, own.cert.pem()).unwrap();
    let line = format!("{MODULE} ssl.truststore.type=PEM ssl.truststore.location={:?};", store.path());
    let mut node = start(&issuer, &[(JAAS, &line), NO_RETRIES]);
    expect_user(&node, &issuer.token("alice", 600.0), "alice");

    std::fs::write(&store, certify().cert.pem()).unwrap();
    assert_mentions(&node.restart_fails(), &[KEYS_URL, "certificate"]);
}
