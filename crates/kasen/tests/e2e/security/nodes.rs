//! Nodes log in to each other, for Raft, the controller, replication and transactions alike.

use std::io;
use std::sync::Arc;

use kasen_wire::ErrorCode;
use kasen_wire::access::Operation;
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::*;

use super::tokens::issuer::{Issuer, MODULE};
use super::{AUTHORIZER, PLAIN_USERS, acl, allow, log_in, sasl_settings, send_password};
use crate::harness::*;
use crate::transactions::{Protocol, Txn};

const NODE_KEYS: [i16; 3] = [32000, 32001, 32002];
const LISTENERS: [&str; 2] = ["plaintext", "controller"];

fn as_admin(connection: io::Result<Connection>) -> io::Result<Connection> {
    let mut connection = connection?;
    connection.try_call(1, &SaslHandshakeRequest { mechanism: "PLAIN".into() })?;
    connection.try_call(2, &SaslAuthenticateRequest { auth_bytes: "\0admin\0admin-secret".into() })?;
    Ok(connection)
}

fn by_password() -> ClusterBuilder {
    Cluster::builder().set_all(&sasl_settings()).opener(|address| as_admin(Connection::try_open(address)))
}

/// Over TLS. The tests themselves go on using PLAIN.
fn by_mechanism(ca: &Authority, own: &Issued, mechanism: &str, jaas: &str) -> ClusterBuilder {
    let tls = ca.client(None);
    let builder = by_password()
        .set_all(&ca.settings(Some(own)))
        .set("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL")
        .set("sasl.enabled.mechanisms", &format!("PLAIN,{mechanism}"))
        .set("sasl.mechanism.inter.broker.protocol", mechanism)
        .set("sasl.mechanism.controller.protocol", mechanism)
        .set("super.users", "User:admin;User:node")
        .opener(move |address| as_admin(Connection::try_open_tls(address, &tls)));
    LISTENERS.iter().fold(builder, |builder, listener| {
        builder.set(&format!("listener.name.{listener}.{}.sasl.jaas.config", mechanism.to_lowercase()), jaas)
    })
}

fn by_certificate(ca: &Authority, own: &Issued) -> ClusterBuilder {
    let tls = ca.client(Some(own));
    Cluster::builder()
        .set_all(&ca.settings(Some(own)))
        .set("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:SSL")
        .set("inter.broker.listener.name", "PLAINTEXT")
        .set_all(&[AUTHORIZER, ("super.users", "User:CN=node"), ("ssl.client.auth", "required")])
        .opener(move |address| Connection::try_open_tls(address, &tls))
}

/// Uses every kind of traffic between nodes, before and after all of them stop.
fn exercise(builder: ClusterBuilder) {
    let mut cluster =
        builder.combined(&[1, 2, 3]).brokers(&[4]).set("transaction.state.log.num.partitions", "1").start();
    // Whichever node coordinates, one of the leaders is another.
    cluster.create_topic("events", &[&[4, 1, 2], &[1, 2, 3]], &[("min.insync.replicas", "3")]);
    let mut txn = Txn::init(&cluster, "till", Protocol::V2);
    for partition in 0..2 {
        txn.send(&cluster, "events", partition, &["a"]);
    }
    txn.commit(&cluster);

    let ids = cluster.ids();
    ids.iter().for_each(|&id| cluster.kill(id));
    cluster.restart_all(&ids);
    cluster.wait_for_isr("events", 0, &[4, 1, 2]);
    cluster.produce("events", 0, &["b"]);
    cluster.wait_for_same_logs("events", 0);
    let values = cluster.read_values("events", 0);
    assert!(values.contains(&"a".to_owned()) && values.ends_with(&["b".to_owned()]), "{values:?}");
}

#[test]
fn nodes_log_in_by_certificate() {
    let ca = Authority::new();
    exercise(by_certificate(&ca, &ca.issue("CN=node")));
}

#[test]
fn nodes_log_in_by_plain() {
    exercise(by_password());
}

#[test]
fn nodes_log_in_by_scram_before_there_is_any_metadata() {
    let ca = Authority::new();
    let jaas =
        "org.apache.kafka.common.security.scram.ScramLoginModule required username=node password=\"s3\";";
    let builder = by_mechanism(&ca, &ca.issue("CN=node"), "SCRAM-SHA-512", jaas);
    exercise(builder.set("sasl.scram.initial.users", "SCRAM-SHA-512=[name=node,password=s3]"));
}

#[test]
fn nodes_log_in_by_token() {
    let (ca, issuer) = (Authority::new(), Issuer::start());
    let builder = by_mechanism(&ca, &ca.issue("CN=node"), "OAUTHBEARER", &format!("{MODULE};"));
    let settings = issuer.settings().into_iter().chain(issuer.client_settings("node"));
    exercise(settings.fold(builder, |builder, (key, value)| builder.set(key, &value)));
}

#[test]
fn nodes_take_a_new_connection_before_a_session_ends() {
    let cluster = by_password().combined(&[1, 2, 3]).set("connections.max.reauth.ms", "2500").start();
    cluster.create_topic("events", &[&[1, 2, 3]], &[("min.insync.replicas", "3")]);
    let logins = || cluster[1].logs().matches("client_id=\"kasen-node\"").count();
    let (before, mut written) = (logins(), Vec::new());
    eventually("the other nodes have logged in again and again", || {
        written.push(written.len().to_string());
        cluster.produce("events", 0, &[written.last().unwrap()]);
        logins() > before + 12
    });
    cluster.wait_for_same_logs("events", 0);
    assert_eq!(cluster.stored_values(3, "events", 0), written);
    assert_eq!(cluster.partition("events", 0).leader_epoch, 0);
}

#[test]
fn a_broker_that_names_no_controller_listener_still_logs_in_to_other_brokers() {
    let builder = by_password().combined(&[1]).brokers(&[2]).set_on(2, "controller.listener.names", "");
    let cluster = builder
        .set("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT")
        .set(AUTHORIZER.0, "")
        .start();
    cluster.create_topic("events", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    cluster.produce("events", 0, &["a"]);
    assert_eq!(cluster.stored_values(2, "events", 0), ["a"]);
}

#[test]
fn a_running_cluster_is_secured_in_three_rolling_restarts() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).start();
    cluster.create_topic("events", &[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    let places = [1, 2, 3].map(|id| (id, cluster[id].address(), reserve_port()));
    let mut written = Vec::new();
    for round in 1..=3 {
        for (id, open, port) in &places {
            let (open, secure) =
                (format!("PLAINTEXT://{open}"), format!("SECURE://127.0.0.1:{}", port.number));
            let node = &mut cluster[*id];
            // The test's own requests go to the first.
            let for_clients = [format!("{open},{secure}"), format!("{secure},{open}"), secure];
            let listeners = format!("{},CONTROLLER://{}", for_clients[round - 1], node.controller_address());
            for (key, value) in [
                ("listeners", &*listeners),
                ("advertised.listeners", &listeners),
                (
                    "listener.security.protocol.map",
                    "SECURE:SASL_PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
                ),
                ("inter.broker.listener.name", if round == 1 { "PLAINTEXT" } else { "SECURE" }),
                ("sasl.enabled.mechanisms", "PLAIN"),
                ("sasl.mechanism.inter.broker.protocol", "PLAIN"),
                ("listener.name.secure.plain.sasl.jaas.config", PLAIN_USERS),
            ] {
                node.set(key, value);
            }
            node.stop();
            written.push(format!("{round} {id}"));
            cluster.produce("events", 0, &[written.last().unwrap()]);
            if round == 2 {
                cluster[*id].opener = Arc::new(|address| as_admin(Connection::try_open(address)));
            }
            cluster.restart(*id);
            cluster.wait_for_isr("events", 0, &[1, 2, 3]);
        }
    }
    cluster.wait_for_same_logs("events", 0);
    assert_eq!(cluster.read_values("events", 0), written);
    assert!(places.iter().all(|(_, open, _)| Connection::try_open(open).is_err()));
}

#[test]
fn an_acl_for_a_host_meets_the_clients_address_at_the_controller() {
    let cluster = by_password().controllers(&[1]).brokers(&[2]).start();
    let creations = [("near", "127.0.0.1"), ("far", "127.0.0.2")].map(|(topic, host)| AclCreation {
        host: host.into(),
        ..acl("alice", Operation::Create, &format!("Topic:{topic}"))
    });
    cluster.call(3, &CreateAclsRequest { creations: creations.into() });
    let topics = ["near", "far"].map(|name| CreatableTopic {
        name: name.into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    });
    // The broker calls the controller from 127.0.0.1, and alice calls the broker from another address.
    let mut alice = Connection::open_from([127, 0, 0, 2].into(), &cluster[2].address());
    send_password(&mut alice, "alice", "alice-secret");
    let response = alice.call(7, &CreateTopicsRequest { topics: topics.into(), ..Default::default() });
    let created = response.topics.iter().filter(|topic| !topic.error_code.is_error());
    assert_eq!(Vec::from_iter(created.map(|topic| &topic.name)), ["far"]);
}

/// Starts a node beside a working cluster, and expects it to stay outside.
fn expect_shut_out(mut cluster: Cluster, id: i32, own_log: &str, others_log: &str) {
    let others = Vec::from_iter(cluster.ids().into_iter().filter(|&other| other != id));
    cluster.restart_all(&others);
    cluster.spawn(id);
    cluster[id].wait_for_log(own_log);
    eventually("a node has logged the refusal", || {
        others.iter().any(|&id| cluster[id].logs().contains(others_log))
    });
    assert_eq!(cluster[id].http_get("/ready").0, 503);
    let listed = cluster[1].connect().call(12, &MetadataRequest::default()).brokers;
    assert!(listed.iter().all(|broker| broker.node_id != id), "{listed:?}");
}

#[test]
fn a_node_with_a_wrong_password_is_shut_out() {
    let wrong = PLAIN_USERS.replace("password=\"admin-secret\"", "password=\"guess\"");
    let builder = by_password().combined(&[1]).brokers(&[2]);
    let builder = builder.set_on(2, "listener.name.controller.plain.sasl.jaas.config", &wrong);
    expect_shut_out(builder.build(), 2, "cannot log in to another node", "login_failed");
}

#[test]
fn a_node_with_an_untrusted_certificate_is_shut_out() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let own = stranger.issue("CN=node");
    let builder = by_certificate(&ca, &ca.issue("CN=node")).combined(&[1]).brokers(&[2]);
    let builder = builder.set_on(2, "ssl.keystore.location", &own.keystore);
    expect_shut_out(builder.build(), 2, "cannot log in to another node", "login_failed");
}

#[test]
fn a_node_does_not_call_a_controller_that_it_does_not_trust() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let builder = by_certificate(&ca, &ca.issue("CN=node")).combined(&[1]).brokers(&[2]);
    let builder = builder.set_on(2, "listener.name.controller.ssl.truststore.location", &stranger.truststore);
    expect_shut_out(builder.build(), 2, "cannot log in to another node", "");
}

#[test]
fn a_node_that_logs_in_as_a_mere_user_is_shut_out() {
    let alice = PLAIN_USERS.replace("\"admin\" password=\"admin-", "\"alice\" password=\"alice-");
    let builder = by_password().combined(&[1]).brokers(&[2]);
    let builder = builder.set_on(2, "listener.name.controller.plain.sasl.jaas.config", &alice);
    expect_shut_out(builder.build(), 2, "", "User:alice may not act as a node");
}

#[test]
fn the_requests_of_nodes_need_a_login_and_cluster_action() {
    let cluster = by_password().combined(&[1]).start();
    let mut admin = cluster.connect();
    allow(&mut admin, "bob", Operation::ClusterAction, "Cluster:kafka-cluster");
    for operation in [Operation::Alter, Operation::AlterConfigs, Operation::Create] {
        allow(&mut admin, "alice", operation, "Cluster:kafka-cluster");
    }
    for key in NODE_KEYS {
        let address = if key == 32002 { cluster[1].address() } else { cluster[1].controller_address() };
        let call = [&[0, 0, 0, 10], &key.to_be_bytes()[..], &[0, 1, 0, 0, 0, 7, 0xff, 0xff]].concat();
        for mut connection in [Connection::open(&address), log_in(&address, "alice")] {
            connection.send_bytes(&call);
            connection.expect_close();
        }
        for user in ["admin", "bob"] {
            let mut connection = log_in(&address, user);
            connection.send_bytes(&call);
            assert_eq!(connection.receive_frame()[..4], [0, 0, 0, 7]);
        }
    }
}

#[test]
fn only_a_super_user_can_send_the_controller_a_large_request() {
    let node = super::node_with(&[]);
    let topic_names = Vec::from_iter((0..5000).map(|number| format!("{number:x>240}")));
    let request = DeleteTopicsRequest { topic_names, ..Default::default() };
    for (user, code) in
        [("alice", ErrorCode::POLICY_VIOLATION), ("admin", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)]
    {
        let results = log_in(&node.address(), user).call(5, &request).responses;
        assert!(
            results.len() == 5000 && results.iter().all(|topic| topic.error_code == code),
            "{:?}",
            results[0]
        );
    }
}

#[test]
fn a_controller_without_an_authorizer_still_checks_what_a_broker_with_one_forwards() {
    let cluster = by_password().controllers(&[1]).brokers(&[2]).set_on(1, AUTHORIZER.0, "").start();
    let topic = CreatableTopic {
        name: "events".into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
    for (user, code) in [("alice", ErrorCode::TOPIC_AUTHORIZATION_FAILED), ("admin", ErrorCode::NONE)] {
        let mut connection = Connection::open(&cluster[2].address());
        send_password(&mut connection, user, &format!("{user}-secret"));
        assert_eq!(connection.call(7, &request).topics[0].error_code, code);
    }
}
