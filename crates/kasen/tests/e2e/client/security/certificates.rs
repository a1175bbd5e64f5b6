//! TLS, with and without a certificate of the client's own.

use super::*;
use crate::security::AUTHORIZER;

fn demanding_certificates(authority: &Authority) -> Node {
    let own = authority.issue("CN=node");
    let mutual = [
        ("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:SSL"),
        ("inter.broker.listener.name", "PLAINTEXT"),
        ("ssl.client.auth", "required"),
        AUTHORIZER,
        ("super.users", "User:CN=node;User:CN=admin"),
    ];
    Node::with(&[&authority.settings(Some(&own))[..], &mutual].concat())
}

fn admin_of(node: &Node, tls: Option<Tls>) -> Admin {
    Admin::new(&client_of(&node.address(), |config| config.tls = tls))
}

#[tokio::test]
async fn a_certificate_says_who_the_client_is() {
    let authority = Authority::new();
    let node = demanding_certificates(&authority);
    let trusting = Tls::new().trust_pem(&std::fs::read_to_string(&authority.truststore).unwrap());
    let (admin, alice) = (authority.issue("CN=admin"), authority.issue("CN=alice"));
    let admin = admin_of(&node, Some(trusting.clone().identity_pem(&admin.certificate_pem, &admin.key_pem)));
    let alice = admin_of(
        &node,
        Some(trusting.identity_pkcs12_file(authority.file(alice.pkcs12("changeit")), "changeit")),
    );

    assert_denied(&alice.create_topic(&NewTopic::new(TOPIC)).await.unwrap_err(), &["topic orders"]);
    admin
        .create_acls(&[Acl::allow("User:CN=alice", Operation::All, ResourceType::Topic, TOPIC)])
        .await
        .unwrap();
    alice.create_topic(&NewTopic::new(TOPIC)).await.unwrap();
}

#[tokio::test]
async fn a_certificate_that_either_side_refuses_is_not_tried_again() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let node = demanding_certificates(&authority);
    let trusting = || Tls::new().trust_pem_file(&authority.truststore);
    let cases = [
        (None, "expects TLS"),
        (Some(trusting()), "ssl.keystore.location"),
        (
            Some(trusting().identity_pem_file(stranger.issue("CN=admin").keystore)),
            "refused this side's certificate",
        ),
        (Some(trusting().identity_pem_file(authority.issue_expired("CN=admin").keystore)), "expired"),
        (Some(Tls::new().trust_pem_file(&stranger.truststore)), "trust"),
    ];
    for (tls, mention) in cases {
        assert_refused(&admin_of(&node, tls).list_topics().await.unwrap_err(), &[&node.address(), mention]);
    }
}

#[tokio::test]
async fn a_certificate_that_was_replaced_on_disk_takes_over_from_one_that_is_refused() {
    let authority = Authority::new();
    let node = demanding_certificates(&authority);
    let file = authority.issue_expired("CN=admin").keystore;
    let admin =
        admin_of(&node, Some(Tls::new().trust_pem_file(&authority.truststore).identity_pem_file(&file)));
    std::fs::rename(authority.issue("CN=admin").keystore, file).unwrap();
    admin.create_topic(&NewTopic::new(TOPIC)).await.unwrap();
}
