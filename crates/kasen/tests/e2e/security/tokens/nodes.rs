//! Nodes as clients of a token endpoint.

use super::*;
use crate::harness::{Cluster, ClusterBuilder};

/// A controller and a broker, which is ready only once it has logged in there.
fn pair(issuer: &Issuer) -> ClusterBuilder {
    let mut builder = Cluster::builder()
        .controllers(&[1])
        .brokers(&[2])
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT")
        .set("sasl.enabled.mechanisms", MECHANISM)
        .set("sasl.mechanism.controller.protocol", MECHANISM)
        .set("sasl.oauthbearer.scope", "kafka admin");
    for (key, value) in [issuer.settings(), issuer.client_settings("node")].concat() {
        builder = builder.set(key, &value);
    }
    builder
}

#[test]
fn nodes_log_in_with_tokens_that_they_renew() {
    let issuer = Issuer::start();
    issuer.state().lifetime_seconds = 2.0;
    let cluster = pair(&issuer).start();
    cluster[1].wait_for_log("User:node");
    // Each needs the controller, so the last ones pass only with a later token.
    for number in 0.. {
        cluster[2].connect().create_topic(&format!("topic-{number}"), 1, &[]);
        if issuer.state().token_requests.len() >= 3 {
            break;
        }
        assert!(number < 200, "no token was renewed");
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    assert_eq!(issuer.state().token_requests[0], "grant_type=client_credentials&scope=kafka+admin");
}

#[test]
fn a_node_says_why_it_gets_no_token() {
    let issuer = Issuer::start();
    let mut cluster =
        pair(&issuer).set_on(2, "sasl.oauthbearer.client.credentials.client.secret", "hunter2").build();
    cluster.restart(1);
    cluster.spawn(2);
    cluster[2].wait_for_log("401 Unauthorized (invalid_client)");
    assert!(!cluster[2].logs().contains("hunter2"));
}
